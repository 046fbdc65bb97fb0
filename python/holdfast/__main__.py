"""`python -m holdfast` runs the command, for an environment whose scripts are not on the PATH."""

import os
import subprocess
import sys

from ._binary import environment, find_binary
from ._errors import Error

try:
    command = [find_binary(), *sys.argv[1:]]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command, env=environment()))
    os.execve(command[0], command, environment())
except (Error, OSError) as error:
    sys.exit(f"error: {error}")
