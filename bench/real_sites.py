#!/usr/bin/env python3
"""Crawls two real sites, checks each against an independent reading of its files, and races wget2.

Needs two cores, a release build, and Debian's nginx-light, wget2, postgresql-doc-15 and openjdk-17-doc.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from serving import HOLDFAST, free_port, nginx

SITES = {
    "postgresql-doc-15": Path("/usr/share/doc/postgresql-doc-15/html"),
    "openjdk-17-doc": Path("/usr/share/doc/openjdk-17-doc/api"),
}
RUNS = 5


class Page(HTMLParser):
    """A page's title and links, by Python's parser and none of holdfast's code."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.title = ""
        self.links: list[str] = []
        self.in_title = False
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        found = {name: value or "" for name, value in attrs}
        self.in_title = tag == "title" and not self.title
        if tag in ("a", "area") or tag == "link" and found.get("rel") in ("next", "prev"):
            self.links.append(found.get("href", ""))
        elif tag in ("frame", "iframe"):
            self.links.append(found.get("src", ""))
        elif tag == "meta" and found.get("http-equiv", "").lower() == "refresh":
            self.links.append(re.sub(r"(?i)^[^;]*;\s*(url=)?", "", found.get("content", "")))

    def handle_endtag(self, tag: str) -> None:
        self.in_title = False

    def handle_data(self, data: str) -> None:
        if self.in_title:
            self.title += data


def read_files(root: Path, start: str) -> dict[str, str | None]:
    """The title of each file that links lead to from the start. A file that is not a page has none."""
    titles: dict[str, str | None] = {}
    seen, queue = {start}, [start]
    while queue:
        url = queue.pop()
        path = root / unquote(urlsplit(url).path).lstrip("/")
        if not path.is_file():
            continue
        page = Page(path.read_text(errors="replace") if path.suffix == ".html" else "")
        titles[url] = re.sub(r"[ \t\r\n\f]+", " ", page.title).strip(" ") or None
        links = {urldefrag(urljoin(url, link.strip())).url for link in page.links}
        fresh = {link for link in links - seen if urlsplit(link)[:2] == urlsplit(start)[:2]}
        seen |= fresh
        queue += fresh
    return titles


@dataclass
class Run:
    seconds: float
    megabytes: float


def measure(command: list[str], directory: str) -> Run:
    started = time.monotonic()
    crawler = subprocess.Popen(["taskset", "-c", "0", "time", "-f", "%M", "-o", "peak", *command], cwd=directory)
    crawler.wait()
    return Run(time.monotonic() - started, int(Path(directory, "peak").read_text().split()[-1]) * 1024 / 1e6)


def run_holdfast(start: str, expected: dict[str, str | None]) -> Run:
    with tempfile.TemporaryDirectory() as directory:
        run = measure([str(HOLDFAST), "crawl", start, "--per-host", "64", "-q", "-o", "pages.jsonl"], directory)
        records = [json.loads(line) for line in Path(directory, "pages.jsonl").read_bytes().splitlines()]
    titles = {record["url"]: record["title"] for record in records}
    if titles != expected or len(records) != len(expected):
        sys.exit(f"holdfast and the files disagree: {list(titles.items() ^ expected.items())[:10]}")
    return run


def run_wget2(start: str, threads: int, pages: int) -> Run:
    # It saves into memory, so that the disk does not hold it back.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        run = measure(["wget2", "-r", "-l", "inf", "-q", "--max-threads", str(threads), start], directory)
        if len(list(Path(directory).rglob("*.html"))) < pages:
            sys.exit("wget2 missed some pages")
    return run


def main() -> None:
    os.environ.pop("HOLDFAST_DB", None)
    for name, root in SITES.items():
        port = free_port()
        start = f"http://127.0.0.1:{port}/index.html"
        expected = read_files(root, start)
        pages = sum(url.endswith(".html") for url in expected)
        runs: dict[str, list[Run]] = {}
        with nginx(root, [f"127.0.0.1:{port}"]):
            for _ in range(RUNS):
                runs.setdefault("holdfast", []).append(run_holdfast(start, expected))
                for threads in (4, 64):
                    runs.setdefault(f"wget2, {threads} threads", []).append(run_wget2(start, threads, pages))
        print(f"{name}: {pages} pages and {len(expected) - pages} other files; every URL and title agrees")
        for crawler, results in runs.items():
            seconds = statistics.median(run.seconds for run in results)
            peak = max(run.megabytes for run in results)
            print(f"  {crawler:18} {seconds:5.2f} s  {pages / seconds:6.0f} pages/s  {peak:4.0f} MB")


if __name__ == "__main__":
    main()
