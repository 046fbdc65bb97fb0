"""Turning the arguments of `crawl` into a command line, and into a name that only the same inputs share."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._errors import UsageError
from ._secrets import Secrets
from ._toml import normalise, to_toml

SourceArgument = str | os.PathLike[str] | Iterable[str] | Mapping[str, Any]

# These change how fast a job runs and how it is judged, but not its records. So a change of them resumes the job.
_NEUTRAL_TABLES = ("retry", "verify")
_NEUTRAL_FETCH_KEYS = ("concurrency", "per_host", "delay", "timeout", "tabs")
_MONITOR_KEYS = ("notify", "schedule", "watch")


@dataclass
class Source:
    """What to crawl. It has a `target` for the command line, or `urls`, or neither."""

    target: str | None = None
    urls: list[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, given: SourceArgument, settings: Mapping[str, Any] | None) -> "Source":
        source = cls()
        if isinstance(given, Mapping):
            if settings is not None:
                raise UsageError("a dict is already the source's settings; put `settings` into it")
            settings = given
        elif isinstance(given, str | os.PathLike):
            source.target = os.fsdecode(given)
        else:
            source.urls = _read_urls(given)
        if source.target == "-":
            raise UsageError("to crawl the URLs on stdin, pass sys.stdin")
        if settings and source.is_file():
            raise UsageError(f"`settings` cannot be added to a source file; put them into {source.target}")
        if settings is not None and not isinstance(settings, Mapping):
            raise TypeError(f"`settings` is a dict with the keys of a source file, not a {type(settings).__name__}")
        secrets = Secrets()
        source.settings = secrets.extract(normalise(settings or {}))
        source.secrets = secrets.variables
        for key in _MONITOR_KEYS:
            if key in source.settings:
                raise UsageError(f"`{key}` has no effect on one crawl; put it in a source file for `holdfast watch`")
        return source

    def is_file(self) -> bool:
        return self.target is not None and self.target.lower().endswith(".toml") and "://" not in self.target

    def arguments(self, has_parse: bool) -> list[str]:
        """The end of the command line."""
        if self.target is None:
            return ["--no-targets"]
        scope = self.settings.get("scope")
        follows = scope.get("follow") if isinstance(scope, dict) else None
        # The command follows a URL's links by default. A function says for itself which links it wants.
        if follows is False or (follows is None and has_parse and not self.is_file()):
            return ["--no-follow", "--", self.target]
        return ["--", self.target]

    def call(self) -> dict[str, str]:
        """The parts that go to the binary's stdin."""
        call = {"settings": to_toml(self.settings)}
        if self.urls is not None:
            call["list"] = "".join(json.dumps({"url": url}) + "\n" for url in self.urls)
        return call

    def variant(self, function_hash: str | None) -> str | None:
        """A hash of all that decides the records, apart from the target. None if there is nothing else."""
        settings = {key: value for key, value in self.settings.items() if key not in _NEUTRAL_TABLES}
        if isinstance(fetch := settings.get("fetch"), dict):
            settings["fetch"] = {key: value for key, value in fetch.items() if key not in _NEUTRAL_FETCH_KEYS}
            if not settings["fetch"]:
                del settings["fetch"]
        if not settings and self.urls is None and function_hash is None:
            return None
        inputs = json.dumps([settings, self.secrets, sorted(set(self.urls or [])), function_hash], sort_keys=True)
        # The hash is stored, and a slow one makes it hard to guess a password from it.
        return hashlib.pbkdf2_hmac("sha256", inputs.encode(), b"holdfast", 100_000)[:10].hex()


def _read_urls(given: Iterable[str]) -> list[str]:
    if isinstance(given, bytes) or not isinstance(given, Iterable):
        raise TypeError(f"cannot crawl a {type(given).__name__}; give a path, a URL, a list of URLs or a dict")
    if hasattr(given, "columns"):
        raise TypeError('cannot crawl a whole table; give its column of URLs, such as frame["url"]')
    urls = []
    for index, url in enumerate(given):
        if not isinstance(url, str):
            raise TypeError(f"entry {index} of the list is a {type(url).__name__}; each must be a URL, as a str")
        urls.append(url.strip())
    if not urls:
        raise UsageError("the list of URLs is empty")
    return urls
