"""Hashes that tell one `parse` function from another, and that stay the same from one process to the next.

A function's hash covers its code and the user's own functions and classes that it refers to. It leaves out names of
files and numbers of lines, which change each time a notebook's cell is run.
"""

import dis
import enum
import functools
import hashlib
import importlib.machinery
import io
import pickle
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ._answer import Handler

MAX_DEPTH = 60
_ADDRESS = re.compile("[0-9a-fA-F]{8,}")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_SCALARS = (type(None), bool, int, float, complex, str, bytes)

# For a function that has changed its own values in a crawl: its hash after that crawl, and the one before.
_earlier_hashes: dict[str, str] = {}


def hash_code(function: Handler) -> str:
    return _Hasher(function, with_values=False).hash(function).hex()


def hash_code_and_values(function: Handler) -> str:
    """Also covers the values that it reads from its closure, its defaults and its globals."""
    current = _Hasher(function, with_values=True).hash(function).hex()
    return _earlier_hashes.get(current, current)


def ignore_own_changes(function: Handler, before: str) -> None:
    """Makes a function keep its hash though a crawl has changed its values, as happens to a counter or a cache."""
    _earlier_hashes[_Hasher(function, with_values=True).hash(function).hex()] = before


@dataclass
class _Constant:
    """A value that counts as part of the code. A dict or a list may be a cache, and never does."""

    value: object

    def __post_init__(self) -> None:
        if not isinstance(self.value, (*_SCALARS, tuple, re.Pattern)):
            self.value = None


class _Hasher:
    def __init__(self, function: Handler | None, with_values: bool) -> None:
        self._home = getattr(function, "__module__", None)
        self._with_values = with_values
        self._depth = 0
        # Each object is kept beside its hash, so that its id is not given to another.
        self._known: dict[int, tuple[object, bytes]] = {}

    def hash(self, value: object) -> bytes:
        if type(value) in _SCALARS:
            return _hash_constant(value) if self._with_values else b""
        if isinstance(value, _Constant):
            return _Hasher(None, with_values=True).hash(value.value)
        if id(value) in self._known:
            return self._known[id(value)][1]
        if self._depth == MAX_DEPTH:
            return b"deep"
        self._known[id(value)] = (value, b"cycle")
        self._depth += 1
        digest = hashlib.sha256(b"|".join(self._parts(value))).digest()
        self._depth -= 1
        self._known[id(value)] = (value, digest)
        return digest

    def _parts(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, FunctionType):
            yield _hash_constant(value.__code__)
            yield from map(self.hash, self._referred_to_by(value))
        elif isinstance(value, MethodType):
            yield from map(self.hash, [value.__func__, value.__self__])
        elif isinstance(value, BuiltinMethodType):
            yield from [value.__qualname__.encode(), self.hash(value.__self__)]
        elif isinstance(value, functools.partial):
            yield from map(self.hash, [value.func, *value.args, *value.keywords.values(), list(value.keywords)])
        elif isinstance(value, property | functools.cached_property):
            yield self.hash(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, ModuleType):
            yield value.__name__.encode()
        elif isinstance(value, type):
            yield from self._parts_of_class(value)
        elif hasattr(type(value), "cache_info") or isinstance(value, staticmethod | classmethod):
            yield self.hash(value.__wrapped__)
        else:
            yield self.hash(type(value))
            if self._with_values:
                yield from self._parts_of_data(value)

    def _parts_of_class(self, kind: type) -> Iterator[bytes]:
        yield kind.__qualname__.encode()
        for base in kind.__mro__:
            if self._is_users(base.__module__):
                for name, member in list(vars(base).items()):
                    if not name.startswith("__") or isinstance(member, FunctionType):
                        yield from [name.encode(), self.hash(member)]

    def _parts_of_data(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, enum.Enum):
            yield from [str(value.name).encode(), self.hash(value.value)]
        elif isinstance(value, dict):
            yield from (self.hash(key) + self.hash(item) for key, item in list(value.items()))
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.hash, list(value)))
        elif isinstance(value, list | tuple):
            yield from map(self.hash, list(value))
        elif self._is_users(type(value).__module__):
            slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
            yield from map(self.hash, [getattr(value, "__dict__", None), *(getattr(value, s, None) for s in slots)])
        # A library's object is a value if it can be compared, as a date or a table can and a connection cannot.
        elif any("__eq__" in vars(base) for base in type(value).__mro__[:-1]):
            yield _pickled(value)
        elif callable(value):
            # A compiled selector, for example, shows its text.
            yield _ADDRESS.sub("", ascii(value)).encode()

    def _referred_to_by(self, function: FunctionType) -> Iterator[object]:
        yield from function.__defaults__ or ()
        yield from (function.__kwdefaults__ or {}).values()
        yield from (_contents(cell) for cell in function.__closure__ or ())
        if not self._is_users(function.__globals__.get("__name__")):
            return
        instructions = list(_instructions(function.__code__))
        attributes = sorted({one.argval for one in instructions if one.opname in ("LOAD_ATTR", "LOAD_METHOD")})
        names = sorted({one.argval for one in instructions if one.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        pending = [function.__globals__.get(name) for name in names]
        if not self._with_values:
            yield from (_Constant(value) for name, value in zip(names, pending) if name.isupper())
        for module in sorted({one.argval for one in instructions if one.opname == "IMPORT_NAME"}):
            yield _Constant(_source_of_users_module(module))
        modules = set()
        while pending:
            value = pending.pop()
            yield value
            if isinstance(value, ModuleType) and value not in modules and self._is_users(value.__name__):
                modules.add(value)
                pending += [vars(value).get(attribute) for attribute in attributes]

    def _is_users(self, module: str | None) -> bool:
        """Whether a module is the user's own code, and not Python's or an installed library's."""
        if module is None or module.partition(".")[0] in (*sys.stdlib_module_names, "holdfast"):
            return False
        folders = PurePath(getattr(sys.modules.get(module), "__file__", None) or "").parts
        return module in (self._home, "__main__") or not _LIBRARY_FOLDERS.intersection(folders)


def _source_of_users_module(name: str) -> bytes | None:
    """The text of a module that a function imports when it runs, unless that is Python's or an installed library's."""
    spec = None
    for part in name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(
            part, None if spec is None else spec.submodule_search_locations or []
        )
        if spec is None:
            return None
    if spec is None or spec.origin is None or name.partition(".")[0] in (*sys.stdlib_module_names, "holdfast"):
        return None
    path = Path(spec.origin)
    return path.read_bytes() if path.is_file() and not _LIBRARY_FOLDERS.intersection(path.parts) else None


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        # The variable has not been assigned yet.
        return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _hash_constant(value: object) -> bytes:
    """The hash of a scalar, or of anything else that compiled code can hold."""
    if isinstance(value, CodeType):
        value = (value.co_code, value.co_consts, value.co_names, getattr(value, "co_exceptiontable", None))
    if isinstance(value, frozenset):
        data = b"{" + b"".join(sorted(map(_hash_constant, value)))
    elif isinstance(value, tuple):
        data = b"(" + b"".join(map(_hash_constant, value))
    else:
        data = (hex(value) if type(value) is int else ascii(value)).encode()
    return hashlib.sha256(data).digest()


def _pickled(value: object) -> bytes:
    """A value's pickle, or nothing for an object that holds a file, a lock or the like."""
    output = io.BytesIO()
    pickler = pickle.Pickler(output, protocol=4)
    # Otherwise equal values could give different bytes, depending on which of their parts are one object.
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:  # noqa: BLE001, since a class may refuse with any exception
        return b""
    return output.getvalue()
