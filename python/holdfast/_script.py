"""`@holdfast.handler`, which turns the script that a rule's `command` names into a handler."""

import dis
import json
import os
import sys
import traceback
from types import FrameType
from typing import BinaryIO, TypeVar

from ._answer import Handler, answer, check_handler
from ._errors import UsageError

HandlerT = TypeVar("HandlerT", bound=Handler)

# holdfast sets this variable for a rule's command. It is removed, so that the script's children are not handlers too.
IS_RUN_BY_HOLDFAST = os.environ.pop("HOLDFAST_HANDLER", None) is not None

_handlers: list[Handler] = []


def handler(function: HandlerT) -> HandlerT:
    """Marks the function that reads pages in a handler's script.

    If holdfast has started the script, the function is called for each page once the script has run to its last line.
    Anywhere else this does nothing, so a test or a notebook can import the function and call it.
    """
    check_handler(function)
    if not IS_RUN_BY_HOLDFAST:
        return function
    if _handlers:
        raise UsageError("a script has one @holdfast.handler; to read several kinds of page, look at page.rule")
    _handlers.append(function)
    pages, answers = _take_standard_streams()
    script = _script_frame()

    # `atexit` would be too late: by then Python starts no threads, and it also runs after a script that has failed.
    def serve_when_script_ends(frame: FrameType, event: str, _: object) -> None:
        if frame is script and event == "return":
            sys.setprofile(None)
            if dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
                _serve(function, pages, answers)

    sys.setprofile(serve_when_script_ends)
    return function


def _script_frame() -> FrameType:
    """The frame that runs the main module's top level."""
    script = vars(sys.modules["__main__"])
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is script]
    if not frames:
        raise UsageError("@holdfast.handler must be used in the script's main thread")
    return frames[-1]


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keeps stdin and stdout for the protocol. Other code, even a child, gets no input and prints to stderr."""
    pages = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return pages, answers


def _serve(function: Handler, pages: BinaryIO, answers: BinaryIO) -> None:
    def send(line: bytes) -> None:
        # The first line break ends any line that was left open before the streams were taken.
        answers.write(b"\n" + line + b"\n")
        answers.flush()

    with pages, answers:
        send(b'{"ready":true}')
        for line in pages:
            # After each answer, holdfast sends a space.
            if line.strip():
                send(answer(function, json.loads(line), traceback.print_exception))
