"""The tests run the real binary against a site on loopback. HOLDFAST_BINARY names it, unless a wheel is installed."""

import os
import subprocess
import sys
import textwrap
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import holdfast
import pytest

PATIENCE = 30


class Site(ThreadingHTTPServer):
    """Serves `pages`, and a page with its path as its title for any other path. A number in `pages` is a status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), SiteHandler)
        self.pages = {"/robots.txt": 404}
        self.hits = Counter()
        self.requests = []

    def url(self, path="/"):
        return f"http://127.0.0.1:{self.server_port}{path}"

    def items(self, count):
        return [self.url(f"/item/{number}") for number in range(count)]


class SiteHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/robots.txt":
            self.server.hits[self.path] += 1
            self.server.requests.append((self.path, self.headers, body))
        page = self.server.pages.get(self.path, f"<title>{self.path.partition('?')[0]}</title>")
        page = page() if callable(page) else page
        status, content = (page, b"") if isinstance(page, int) else (200, page.encode())
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(holdfast.__file__).parent.parent))
    monkeypatch.delenv("HOLDFAST_DB", raising=False)
    if binary := os.environ.get("HOLDFAST_BINARY"):
        monkeypatch.setenv("HOLDFAST_BINARY", os.path.abspath(binary))
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=PATIENCE, check=False)


def fields(job, **options):
    """A job's records without holdfast's own fields, in a fixed order."""
    records = job.records(**options)
    return sorted(({name: value for name, value in one.items() if name[0] != "_"} for one in records), key=str)


def titles(job, **options):
    return sorted(record["title"] for record in job.records(**options))
