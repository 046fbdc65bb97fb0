"""Showing messages and progress on stderr, in a terminal, a notebook or a log file."""

import os
import re
import sys
import threading
import time

LINE_EVERY = 10.0
_STEERS_TERMINAL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """The text on one line, with whatever would steer a terminal spelt out as an escape."""
    return _STEERS_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], text)


def plain_lines(text: str) -> str:
    """As `plain`, but line breaks are kept."""
    return "\n".join(plain(line) for line in text.rstrip("\n").split("\n"))


class Display:
    """Writes messages, and below them a line of progress. Any thread may use it."""

    def __init__(self) -> None:
        self._width = _rewritable_width()
        self._shown = ""
        self._next_line = time.monotonic() + LINE_EVERY
        self._lock = threading.Lock()

    def message(self, text: str) -> None:
        self._write(plain_lines(text) + "\n", stays="")

    def progress(self, text: str) -> None:
        """Replaces the line of progress. Where a line cannot be replaced, it writes one every ten seconds."""
        if self._width:
            line = plain(text)[: self._width - 1]
            if line != self._shown:
                self._write(line, stays=line)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + LINE_EVERY
            self.message(text)

    def clear(self) -> None:
        if self._shown:
            self._write("", stays="")

    def _write(self, text: str, stays: str) -> None:
        with self._lock:
            erase = f"\r{' ' * len(self._shown)}\r" if self._shown else ""
            self._shown = stays
            # A program without a console has no stderr.
            if sys.stderr is not None:
                sys.stderr.write(erase + text)
                sys.stderr.flush()


def _rewritable_width() -> int:
    """How long a line may be if it is to be replaced, or 0 if stderr cannot replace one."""
    if any(kind.__module__.startswith("ipykernel") for kind in type(sys.stderr).__mro__):
        return 200
    if os.environ.get("TERM") == "dumb":
        return 0
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        return 0
