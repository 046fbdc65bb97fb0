"""Writing a dict as a source file, with one key on each line so that an error can quote it."""

import datetime
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from ._errors import UsageError


def normalise(value: object, path: str = "") -> Any:
    """A copy that holds only dicts, lists, text, numbers and flags. A key whose value is None is left out."""
    if isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        # Leaving a member out of a request's body would change the request.
        keeps_none = "json" in path.split(".")
        return {key: normalise(item, f"{path}.{key}") for key, item in value.items() if item is not None or keeps_none}
    if isinstance(value, list | tuple):
        return [normalise(item, path) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.timedelta):
        return f"{round(value.total_seconds() * 1000)}ms"
    raise UsageError(
        f"the setting `{path[1:]}` cannot be of type {type(value).__name__}; "
        "give text, a number, a bool, a list, or a dict whose keys are text"
    )


def to_toml(table: Mapping[str, Any], path: str = "") -> str:
    """The TOML of a table that `normalise` has made."""
    lines = []
    sections = []
    for key, value in table.items():
        name = path + _key(key)
        if isinstance(value, dict):
            sections.append(f"[{name}]\n{to_toml(value, name + '.')}")
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            sections += [f"[[{name}]]\n{to_toml(item, name + '.')}" for item in value]
        else:
            lines.append(f"{_key(key)} = {_inline(value)}\n")
    return "".join(lines + sections)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _inline(key)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    # JSON writes scalars as TOML does, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
