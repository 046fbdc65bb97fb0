"""What the benchmarks share: the binary, and nginx and PostgreSQL on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOLDFAST = Path(__file__).resolve().parent.parent / "target/release/holdfast"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def nginx(root: Path, addresses: list[str]) -> Iterator[None]:
    """Serves a directory from core 1."""
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "nginx.conf")
        listeners = "".join(f"listen {address};" for address in addresses)
        config.write_text(
            f"pid {directory}/pid; events {{ worker_connections 4096; }} http {{"
            " types { text/html html; } default_type application/octet-stream;"
            " access_log off; log_not_found off; sendfile on; keepalive_requests 1000000;"
            f" server {{ {listeners} root {root}; }} }}"
        )
        command = ["nginx", "-e", f"{directory}/errors", "-c", str(config)]
        subprocess.run(["taskset", "-c", "1", *command], check=True)
        try:
            yield
        finally:
            subprocess.run([*command, "-s", "stop"], check=True)


@contextmanager
def postgres() -> Iterator[str]:
    """Starts a PostgreSQL with its default settings, syncing to disk, and gives its URL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "--no-locale", "--encoding=UTF8", "--auth=trust", "--username=bench")
        run("pg_ctl", "start", "--log=log", "-o", f"-p {port} -h 127.0.0.1 -k ''")
        try:
            yield f"postgres://bench@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
