"""Finding the `holdfast` binary, and the environment to run it in."""

import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

from ._errors import Error

NAME = "holdfast.exe" if sys.platform == "win32" else "holdfast"


def find_binary() -> str:
    """The binary that HOLDFAST_BINARY names, or else the one that was installed with this package."""
    if chosen := os.environ.get("HOLDFAST_BINARY"):
        if found := shutil.which(chosen):
            return os.path.abspath(found)
        raise Error(f"HOLDFAST_BINARY names {chosen}, which is not a program; correct the variable, or unset it")
    for path in _installed_paths():
        if path.is_file():
            return str(path.resolve())
    raise Error("the holdfast binary is missing; install the wheel again, or put the binary's path in HOLDFAST_BINARY")


def _installed_paths() -> list[Path]:
    packages = Path(__file__).parent.parent
    paths = []
    for distribution in metadata.distributions(name="holdfast", path=[str(packages), *sys.path]):
        paths += [Path(file.locate()) for file in distribution.files or [] if file.name == NAME]
    # `pip install --target` moves the binary after it has recorded its path.
    return [packages / "bin" / NAME, *paths]


def environment() -> dict[str, str]:
    """This process's variables, with this Python first on the PATH, so that a rule's `python3` has its packages."""
    directories = [os.path.dirname(sys.executable), *os.get_exec_path()]
    return {**os.environ, "PATH": os.pathsep.join(filter(None, directories))}
