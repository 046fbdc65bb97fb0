"""What the benchmarks share: the binary, and nginx, slow hosts and PostgreSQL on loopback."""

import asyncio
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

PROJECT = Path(__file__).resolve().parent.parent
HOLDFAST = PROJECT / "target/release/holdfast"
# Peers and generated sites are kept here between runs.
CACHE = PROJECT / "target/bench"
CERTIFICATE, KEY = CACHE / "tls/certificate.pem", CACHE / "tls/key.pem"
LATENCY = 0.1
PAGE = "<!doctype html><title>Item</title>" + "<p>Some words about the item." * 100
ANSWER = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(PAGE)}\r\n\r\n{PAGE}".encode()


class Transport(Enum):
    """How a site is served. Over TLS, pages are gzipped in advance, as a CDN holds them."""

    PLAIN = "plain HTTP"
    TLS = "TLS and gzip, HTTP/1.1"
    HTTP2 = "TLS and gzip, HTTP/2"


def make_certificate() -> None:
    """Makes a certificate for 127.0.0.1, which the crawlers are told to trust."""
    CERTIFICATE.parent.mkdir(parents=True, exist_ok=True)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(KEY)]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    command = ["openssl", "req", "-x509", "-subj", "/CN=127.0.0.1", *key, *extensions, "-out", str(CERTIFICATE)]
    subprocess.run(command, check=True, capture_output=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def nginx(root: Path | None, log: Path | None = None, transport: Transport = Transport.PLAIN) -> Iterator[str]:
    """Serves a directory from core 1, or with none the same page at every path. Gives its origin."""
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "nginx.conf")
        content = (
            f"root {root};"
            if root
            else f"default_type text/html; location = /robots.txt {{ return 404; }} location / {{ return 200 '{PAGE}'; }}"
        )
        protocols = {Transport.PLAIN: "", Transport.TLS: "ssl", Transport.HTTP2: "ssl http2"}[transport]
        if protocols:
            make_certificate()
            content += f" ssl_certificate {CERTIFICATE}; ssl_certificate_key {KEY}; ssl_protocols TLSv1.3;"
            content += " gzip_static on;"
        config.write_text(
            f"user {getpass.getuser()}; pid {directory}/pid; events {{ worker_connections 4096; }} http {{"
            " types { text/html html; } default_type application/octet-stream;"
            f" log_format paths $uri; access_log {f'{log} paths' if log else 'off'};"
            " log_not_found off; sendfile on; keepalive_requests 1000000;"
            f" server {{ listen {address} {protocols} backlog=4096; {content} }} }}"
        )
        command = ["nginx", "-e", f"{directory}/errors", "-c", str(config)]
        subprocess.run(["taskset", "-c", "1", *command], check=True)
        try:
            yield f"{'https' if protocols else 'http'}://{address}"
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


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """Copies a stream, with each piece arriving `delay` seconds late."""
    loop = asyncio.get_running_loop()
    pieces: deque[bytes] = deque()
    with suppress(ConnectionError):
        while piece := await reader.read(1 << 16):
            pieces.append(piece)
            loop.call_later(delay, lambda: writer.write(pieces.popleft()))
    await asyncio.sleep(2 * delay)
    writer.close()


def start_delay_proxy(url: str, round_trip: float) -> str:
    """Puts a server on loopback at a distance of `round_trip` seconds, and gives its URL there."""
    port = urlsplit(url).port

    async def serve(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            relay(from_client, to_server, round_trip / 2), relay(from_server, to_client, round_trip / 2)
        )

    loop = asyncio.new_event_loop()
    proxy = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return url.replace(f":{port}/", f":{proxy.sockets[0].getsockname()[1]}/")


class SlowHost(asyncio.Protocol):
    """Gives the same page for every request, after the latency."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if data.endswith(b"\r\n\r\n"):
            asyncio.get_running_loop().call_later(LATENCY, self.transport.write, ANSWER)


def start_slow_hosts(count: int) -> list[int]:
    loop = asyncio.new_event_loop()
    servers = [loop.run_until_complete(loop.create_server(SlowHost, "127.0.0.1", 0)) for _ in range(count)]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return [server.sockets[0].getsockname()[1] for server in servers]
