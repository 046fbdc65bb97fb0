"""A job that `crawl` has run, and reading its records."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from ._display import plain
from ._errors import Degraded, Error, Finding, Unfinished
from ._process import Process, Store

# If one of these differs, the store's job is no longer the one that `crawl` has returned.
_IDENTITY = ("source", "started_at", "finished_at")


class Job:
    """A job as `crawl` has left it. Its records stay in the store until they are read."""

    def __init__(self, store: Store, details: Mapping[str, Any], parse_error: BaseException | None) -> None:
        self._store = store
        self._parse_error = parse_error
        self.details = details
        """All that `holdfast jobs show --json` prints."""
        self.id: int = details["id"]
        self.name: str = details["source"]
        self.status: str = details["status"]
        self.record_count: int = details["records"]
        self.reasons = _reasons(details)
        """Why the job is not verified. It is empty for one that is."""

    def __repr__(self) -> str:
        return f"<holdfast.Job {self.id} of {self.name!r}: {self.status}, {self.record_count} records>"

    @property
    def is_verified(self) -> bool:
        """Whether the job has finished and passed every check."""
        return self.status == "verified"

    def records(self, *, partial: bool = False) -> Iterator[dict[str, Any]]:
        """The records, read from the store as they are taken.

        Raises Degraded if the job is not verified, unless `partial` is true.
        """
        self._check(partial)
        return self._stream(partial)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        partial: bool = False,
        csv: Literal["safe", "raw", "excel"] | None = None,
    ) -> None:
        """Writes the records to a file, whole or not at all, in the format that its extension names.

        `csv` is the style of a CSV or TSV file, as in `holdfast export --csv`.
        Raises Degraded if the job is not verified, unless `partial` is true.
        """
        self._check(partial)
        arguments = ["export", str(self.id), "--quiet", f"--output={os.path.abspath(path)}"]
        if csv is not None:
            arguments.append(f"--csv={csv}")
        with Process(self._store, [*arguments, "--partial"] if partial else arguments) as process:
            process.run()
            if not partial and not process.has_succeeded:
                raise self._changed()

    def dead_requests(self) -> list[dict[str, Any]]:
        """The requests that have failed for good, each with its `url`, `reason` and `last_error`."""
        self._check(partial=True)
        with Process(self._store, ["urls", str(self.id), "--status=dead", "--json"]) as process:
            return list(process.stream())

    def retry(self) -> int:
        """Queues the dead requests again, and returns their number. The same call of `crawl` then fetches them."""
        self._check(partial=True)
        with Process(self._store, ["retry", str(self.id), "--json"]) as process:
            return int(process.run()["requeued"])

    def _stream(self, partial: bool) -> Iterator[dict[str, Any]]:
        # The job may have changed between the call of `records` and the first record.
        self._check(partial)
        with Process(self._store, ["export", str(self.id), "--output=-", "--format=jsonl"]) as process:
            yield from process.stream()
            if not partial and not process.has_succeeded:
                raise self._changed()

    def _check(self, partial: bool) -> None:
        if not partial and not self.is_verified:
            raise self._not_verified() from self._parse_error
        with Process(self._store, ["jobs", "show", str(self.id), "--json"]) as process:
            current = process.run()
        if any(current[member] != self.details[member] for member in _IDENTITY):
            raise self._changed()

    def _changed(self) -> Error:
        return Error(f"job {self.id} has changed since crawl() returned it; call crawl() again, and use that result")

    def _not_verified(self) -> Degraded:
        reasons = "".join(f"\n  {reason.code}: {plain(reason.message)}" for reason in self.reasons)
        partial = f"Pass partial=True to take the records that it has ({self.record_count})."
        if self.status == "degraded":
            remedy = "dead_requests() lists what failed, and retry() queues it again."
            return Degraded(f"job {self.id} is degraded:{reasons}\n{remedy} {partial}", self.reasons)
        if self.status == "cancelled":
            remedy = "Call crawl() with again=True to start a new job."
            return Degraded(f"job {self.id} was cancelled. {remedy} {partial}", self.reasons)
        return Unfinished(f"job {self.id} is unfinished:{reasons}\nThe same call resumes it. {partial}", self.reasons)


def _reasons(details: Mapping[str, Any]) -> tuple[Finding, ...]:
    status = details["status"]
    if status in ("verified", "degraded"):
        return tuple(Finding(reason["code"], reason["message"]) for reason in details["reasons"])
    if status == "cancelled":
        return (Finding(status, "the job was cancelled"),)
    if status == "paused":
        return (Finding(status, f"the job is paused until `holdfast jobs resume {details['id']}`"),)
    counts = details["counts"]
    message = f"requests left: {counts['queued'] + counts['processing'] + counts['failed']}"
    if details["next_attempt_at"]:
        message += f"; the next attempt is due at {details['next_attempt_at']}, or at once with retry_now=True"
    return (Finding("unfinished", message),)
