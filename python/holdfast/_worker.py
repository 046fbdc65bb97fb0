"""Calling the function of `crawl(parse=...)` on a thread, so that a call that hangs costs only its page."""

import contextvars
import ctypes
import sys
import threading
import traceback
from queue import SimpleQueue
from typing import Any

from ._answer import Handler, answer, user_frames
from ._process import Process


class Worker:
    """Answers the pages that the binary sends, one at a time, and shows the function's exceptions."""

    def __init__(self, function: Handler, process: Process) -> None:
        self.first_error: BaseException | None = None
        self._function = function
        self._process = process
        self._shown: set[object] = set()
        self._pages: SimpleQueue[tuple[int, dict[str, Any]] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._is_busy = False
        self._lock = threading.Lock()

    def submit(self, call: int, page: dict[str, Any]) -> None:
        # The binary sends a page before the last is answered only if that one has timed out.
        if self._is_busy:
            self.stop()
        if self._thread is None:
            self._pages = SimpleQueue()
            arguments = (self._serve, self._pages)
            run = contextvars.copy_context().run
            self._thread = threading.Thread(target=run, args=arguments, name="holdfast parse", daemon=True)
            self._thread.start()
        self._is_busy = True
        self._pages.put((call, page))

    def stop(self) -> None:
        """Ends the thread. A call that is still running gets a SystemExit when it next runs Python code."""
        with self._lock:
            thread, was_busy = self._thread, self._is_busy
            self._thread, self._is_busy = None, False
        self._pages.put(None)
        if not was_busy or thread is None or thread.ident is None:
            return
        if frame := sys._current_frames().get(thread.ident):
            own = user_frames(traceback.extract_stack(frame))
            self._show_once(own, f"parse did not return in time, and was here:\n{''.join(traceback.format_list(own))}")
        if sys.implementation.name == "cpython":
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))

    def _serve(self, pages: "SimpleQueue[tuple[int, dict[str, Any]] | None]") -> None:
        while (request := pages.get()) is not None:
            call, page = request
            reply = answer(self._function, page, self._report)
            with self._lock:
                if self._thread is not threading.current_thread():
                    return
                self._is_busy = False
            self._process.send(b'{"reply":{"call":%d,"answer":%b}}' % (call, reply))

    def _report(self, error: BaseException) -> None:
        if self._thread is not threading.current_thread():
            return
        if self.first_error is None:
            self.first_error = error
        frames = user_frames(traceback.extract_tb(error.__traceback__))
        self._show_once(frames, "".join(traceback.format_exception(error)), kind=type(error))

    def _show_once(self, frames: list[traceback.FrameSummary], text: str, kind: type | None = None) -> None:
        """Shows a traceback, unless one of the same kind has come from the same place. The binary counts the rest."""
        key = (kind, *((frame.filename, frame.lineno) for frame in frames))
        if key not in self._shown:
            self._shown.add(key)
            self._process.display.message(text)
