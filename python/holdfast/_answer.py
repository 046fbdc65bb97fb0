"""Calling a handler for one page, and writing what it gives as an answer in holdfast's protocol."""

import base64
import dataclasses
import datetime
import decimal
import enum
import inspect
import json
import os
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._page import Empty, Link, NextPage, Page, Reject

Handler = Callable[[Page], object]


def check_handler(function: Handler) -> None:
    """Refuses what could not read any page."""
    if not callable(function):
        raise TypeError(f"a handler is a function that takes a page, not a {type(function).__name__}")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a handler cannot be async; write it with `def`, and leave the fetching to holdfast")


def answer(function: Handler, sent: Mapping[str, Any], on_error: Callable[[BaseException], None]) -> bytes:
    """The JSON that answers a page. An exception fails the page, and is passed to `on_error`."""
    page = Page(
        url=sent["url"],
        text=sent["body"],
        body=base64.b64decode(sent["body_base64"]),
        status=sent["status"],
        content_type=sent["content_type"],
        rule=sent["rule"],
        headers=sent["headers"],
        data=sent["data"],
    )
    try:
        return _to_json({"url": page.url, **_collect(function(page))}).encode()
    except Reject as rejection:
        message, reason = str(rejection), str(rejection.reason)
    except BaseException as error:  # noqa: BLE001, since even `sys.exit` must cost only this page
        on_error(error)
        message, reason = _summary(error), "handler_failed"
    return _to_json({"url": page.url, "failure": {"message": message, "reason": reason}}).encode(errors="replace")


def user_frames(frames: traceback.StackSummary) -> list[traceback.FrameSummary]:
    """The frames after the one that has called the handler, without this package's."""
    start = next((index for index, frame in enumerate(frames) if frame.filename == __file__), len(frames))
    package = os.path.dirname(__file__)
    return [frame for frame in frames[start:] if os.path.dirname(frame.filename) != package]


def _summary(error: BaseException) -> str:
    """An exception on one line, with the place in the handler's own file that led to it."""
    text = f"{type(error).__name__}: {error}"
    frames = user_frames(traceback.extract_tb(error.__traceback__))
    if not frames:
        return text
    last = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{os.path.basename(last.filename)}, line {last.lineno}, in {last.name}: {text}"


def _collect(result: object) -> dict[str, Any]:
    if result is None:
        result = []
    is_one_item = isinstance(result, Mapping | str | bytes) or _is_model(result)
    items = result if isinstance(result, Iterable) and not is_one_item else [result]
    members: dict[str, Any] = {"records": [], "links": []}
    for item in items:
        if isinstance(item, Link):
            members["links"].append({"url": item.url, "page": item.rule, "carry": _copy(item.carry)})
        elif isinstance(item, NextPage):
            if members.setdefault("next", item.url) != item.url:
                raise ValueError("a page has one next page; use page.follow() for its other links")
        elif isinstance(item, Empty):
            members["empty"] = True
        elif isinstance(item, Mapping) or _is_model(item):
            # It is copied now, since a generator may fill the same dict again for its next record.
            members["records"].append(_copy(item))
        else:
            raise TypeError(
                f"the handler gave a {type(item).__name__}; give a dict for each record, "
                "or page.follow(), page.next_page() or page.empty()"
            )
    return members


def _is_model(value: object) -> bool:
    """Whether it is an instance of a dataclass, or of a Pydantic model."""
    return not isinstance(value, type) and (dataclasses.is_dataclass(value) or hasattr(value, "model_dump"))


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_convert)


def _copy(value: object) -> object:
    """A copy in JSON's own types. NaN becomes None, since pandas and NumPy give it for a missing value."""

    def read_constant(name: str) -> None:
        if name != "NaN":
            raise ValueError(f"a record cannot hold the float {name}; give None, or text")

    return json.loads(json.dumps(value, ensure_ascii=False, default=_convert), parse_constant=read_constant)


def _convert(value: Any) -> object:
    """A value that JSON can hold, for one of a type that the `json` module does not know."""
    # These are the other missing values of pandas.
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if _is_model(value) and hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if _is_model(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    # NumPy's numbers and arrays.
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a record cannot hold a {type(value).__name__}; convert it to text, a number, a list or a dict")
