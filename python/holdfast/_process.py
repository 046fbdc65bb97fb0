"""One run of the binary, which never outlives this process. The other end is `src/cli/python.rs`."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import IO, Any

from ._binary import environment, find_binary
from ._display import Display, plain_lines
from ._errors import Error, UsageError

# The binary gives itself ten seconds to stop.
STOP_TIMEOUT = 15.0
# On Windows, Ctrl-C is seen only between two waits.
POLL_INTERVAL = 0.1

EXIT_USAGE = 2
EXIT_INTERRUPTED = 130
# Done, degraded and unfinished: the command has worked, and its code describes the job.
EXITS_OF_JOBS = (0, 3, 4)

# The descriptors of the running binaries' stdin. A binary stops when the last copy of its descriptor is closed.
_open_inputs: set[int] = set()


def _close_inputs_after_fork() -> None:
    for descriptor in _open_inputs:
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _open_inputs.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inputs_after_fork)


@dataclass(frozen=True)
class Store:
    """A store as `crawl` was given it, and the working directory of that time."""

    location: str = field(repr=False)
    directory: str


class Process:
    """A running command. Use it in a `with` block, whose end kills it if it is still running."""

    def __init__(
        self,
        store: Store,
        arguments: Sequence[str],
        call: Mapping[str, str] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        first_line = json.dumps(call or {}, ensure_ascii=False).encode()
        self.display = Display()
        self._errors: list[str] = []
        self._inputs: SimpleQueue[bytes | None] = SimpleQueue()
        # Each line that the binary has printed, with the stream that it came from.
        self._outputs: SimpleQueue[tuple[IO[bytes], bytes]] = SimpleQueue()
        self._open_outputs: set[IO[bytes]] = set()
        self._child = _start(store, arguments, variables or {})
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdout = self._child.stdout
        _open_inputs.add(self._child.stdin.fileno())
        _in_background(self._write, self._child.stdin)
        self._start_reading(self._child.stderr)
        self.send(first_line)

    def __enter__(self) -> "Process":  # noqa: PYI034, since `Self` needs Python 3.11
        return self

    def __exit__(self, *_: object) -> None:
        self._inputs.put(None)
        self._child.kill()
        self._child.wait(STOP_TIMEOUT)
        if self._stdout not in self._open_outputs:
            self._stdout.close()
        self.display.clear()

    def send(self, line: bytes) -> None:
        """Queues a line for the binary's stdin. Any thread may call it."""
        self._inputs.put(line + b"\n")

    def run(self, on_page: Callable[[int, dict[str, Any]], None] | None = None) -> dict[str, Any]:
        """Shows the command's messages until it ends, and returns the object that it has printed, if any.

        After an exception, such as KeyboardInterrupt, the binary gets time to save its work. A second one kills it.
        """
        printed: dict[str, Any] = {}

        def on_line(line: bytes) -> None:
            value = json.loads(line)
            if on_page and "call" in value:
                on_page(value["call"], value["page"])
            else:
                printed.update(value)

        self._start_reading(self._stdout)
        try:
            self._dispatch(on_line, timeout=float("inf"))
        except BaseException:
            self.send(b'"stop"')
            self._dispatch(on_line, timeout=STOP_TIMEOUT)
            raise
        self._check_exit()
        return printed

    def stream(self) -> Iterator[dict[str, Any]]:
        """Yields each object that the command prints, no faster than they are taken."""
        for line in self._stdout:
            # Only a binary that was killed leaves a line unfinished, and its exit code tells of that.
            if line.endswith(b"\n"):
                yield json.loads(line)
        self._dispatch(None, timeout=STOP_TIMEOUT)
        self._check_exit()

    @property
    def has_succeeded(self) -> bool:
        return self._child.returncode == 0

    def _dispatch(self, on_line: Callable[[bytes], None] | None, timeout: float) -> None:
        """Handles the binary's output until it ends or the time is up. The binary bounds its own waits."""
        deadline = time.monotonic() + timeout
        while (self._open_outputs or not self._outputs.empty()) and time.monotonic() < deadline:
            try:
                stream, line = self._outputs.get(timeout=POLL_INTERVAL)
            except Empty:
                # A program that the binary has started may hold a pipe open.
                if self._child.poll() is not None:
                    deadline = min(deadline, time.monotonic() + STOP_TIMEOUT)
                continue
            if stream is not self._stdout:
                self._log(line.decode(errors="replace"))
            elif on_line and line.endswith(b"\n"):
                on_line(line)

    def _log(self, line: str) -> None:
        try:
            entry = json.loads(line)
            level, context, message = entry["logLevel"], entry["context"], entry["message"]
        except (ValueError, TypeError, KeyError):
            # A panic, or a command line that was refused.
            level, context, message = "error", "general", line.strip().removeprefix("error: ")
        if context == "progress":
            self.display.progress(message)
        elif level == "error" and message:
            self._errors.append(message)
        elif context == "general" and message:
            self.display.message(f"warning: {message}" if level == "warn" else message)

    def _check_exit(self) -> None:
        try:
            code = self._child.wait(STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            raise Error("holdfast closed its output but did not end, and was killed; repeat the call") from None
        errors = plain_lines("\n".join(self._errors))
        if code in EXITS_OF_JOBS:
            if errors:
                self.display.message(f"error: {errors}")
            return
        if code == EXIT_INTERRUPTED:
            raise KeyboardInterrupt
        if code == EXIT_USAGE:
            raise UsageError(errors)
        cause = f"signal {-code}" if code < 0 else f"exit code {code}"
        raise Error(errors or f"holdfast was stopped ({cause}); its work is saved, so repeat the call")

    def _start_reading(self, stream: IO[bytes]) -> None:
        self._open_outputs.add(stream)
        _in_background(self._read, stream)

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._outputs.put((stream, line))
        self._open_outputs.discard(stream)
        # This wakes `_dispatch`, which then sees that the stream has ended.
        self._outputs.put((stream, b""))

    def _write(self, stdin: IO[bytes]) -> None:
        # Writing fails only if the binary has ended, and its exit code says why.
        with suppress(OSError), stdin:
            try:
                while (line := self._inputs.get()) is not None:
                    stdin.write(line)
                    stdin.flush()
            finally:
                _open_inputs.discard(stdin.fileno())


def _start(store: Store, arguments: Sequence[str], variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    # The store is not an argument, since other users can read those and its URL may hold a password.
    variables = {**environment(), **variables, "HOLDFAST_DB": store.location}
    command = [find_binary(), "--from-python", "--log-format=json", *arguments]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=store.directory, env=variables)
    except (OSError, ValueError) as error:
        raise Error(f"cannot run {command[0]}: {error}") from error


def _in_background(work: Callable[[IO[bytes]], None], stream: IO[bytes]) -> None:
    threading.Thread(target=work, args=(stream,), name="holdfast pipe", daemon=True).start()
