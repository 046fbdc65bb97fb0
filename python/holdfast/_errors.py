"""The package's exceptions."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One reason why a job is not whole. `code` is a word for programs, and `message` a sentence for people."""

    code: str
    message: str


class Error(Exception):
    """holdfast could not do what was asked. The message names the cause, and no saved work is lost."""


class UsageError(Error):
    """An argument, a setting, a source file or a list is wrong."""


class Degraded(Error):
    """The job is not verified, so records may be missing. `reasons` says why."""

    def __init__(self, message: str, reasons: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.reasons = tuple(reasons)


class Unfinished(Degraded):
    """The job has work left. The same call of `crawl` resumes it."""
