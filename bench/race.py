#!/usr/bin/env python3
"""Races holdfast against spider, wget2 and Scrapy, and then kills each. It installs what it needs.

Needs Linux, two cores and Debian's apt. Name parts to run only those: links, tls, rule, archive, kills.
"""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import crawlers
from chart import draw
from crawlers import Crawler, Run, measure, path_of
from serving import PROJECT, Transport, nginx
from sites import OPENJDK, has_its_fields, read_files, shop, shop_titles, with_gzip

RUNS = 3
SHOP_PAGES = 50_000
# Scrapy would take minutes for each run on the whole shop.
SMALL_SHOP_PAGES = 5_000
KILLS = 3

Titles = dict[str, str | None]


@contextmanager
def directory_for(crawler: Crawler) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/dev/shm" if crawler.name.startswith("wget2") else None) as directory:
        yield Path(directory)


def run_once(crawler: Crawler, titles: Titles, cores: str) -> Run:
    """A peer that misses pages is said to, and is still timed, which can only flatter it."""
    with directory_for(crawler) as directory:
        run = measure(crawler, directory, cores)
        if missed := {path_of(url) for url in titles if url.endswith(".html")} - set(crawler.kept(directory)):
            print(f"  {crawler.name} missed {len(missed)} pages, such as {min(missed)}")
        if crawler.name.startswith("holdfast"):
            found = [
                (record["_url"], record.get("title", record.get("name"))) for record in crawlers.records(directory)
            ]
            if dict(found) != titles or len(found) != len(titles):
                sys.exit(f"holdfast and the files disagree: {list(titles.items() ^ set(found))[:10]}")
        for record in crawlers.records(directory) if (directory / "pages.jsonl").exists() else []:
            if "name" in record and not has_its_fields(record):
                sys.exit(f"{crawler.name} has misread a page: {record}")
    return run


def race(title: str, titles: Titles, entries: list[tuple[Crawler, str]]) -> dict[str, float]:
    """Gives each entry's pages a second, and prints the first one's lead. An entry has the cores that it may use."""
    pages = sum(url.endswith(".html") for url in titles)
    rounds = [[run_once(crawler, titles, cores) for crawler, cores in entries] for _ in range(RUNS)]
    print(f"{title}, {pages:,} pages: medians of {RUNS} runs")
    rates: dict[str, float] = {}
    for (crawler, cores), runs in zip(entries, zip(*rounds)):
        name = crawler.name + (", both cores" if "," in cores else "")
        rates[name] = pages / statistics.median(run.seconds for run in runs)
        each = statistics.median(run.processor_seconds for run in runs) / pages * 1e6
        peak, ratio = statistics.median(run.megabytes for run in runs), next(iter(rates.values())) / rates[name]
        print(
            f"  {name:36} {rates[name]:6,.0f} pages/s {each:6,.0f} µs a page {peak:5.0f} MB   the first is {ratio:.2f} times this",
            flush=True,
        )
    return rates


def sites(transport: Transport) -> Iterator[tuple[str, str, Titles]]:
    """Serves each site in turn. Gives its name, its start URL and its pages' titles."""
    for name, root in [("OpenJDK API docs", OPENJDK), ("generated shop", shop(SHOP_PAGES))]:
        with nginx(root if transport == Transport.PLAIN else with_gzip(root), transport=transport) as origin:
            start = f"{origin}/index.html"
            yield name, start, read_files(root, start) if root == OPENJDK else shop_titles(origin, SHOP_PAGES)


def against_peers(transport: Transport) -> dict[str, dict[str, float]]:
    results = {}
    for name, start, titles in sites(transport):
        peers = [
            crawlers.spider(start, 8),
            crawlers.spider(start, 64),
            crawlers.wget2(start, 4),
            crawlers.wget2(start, 64),
        ]
        entries = [(crawler, "0") for crawler in [crawlers.holdfast(start), *peers]]
        results[name] = race(f"{name}, {transport.value}", titles, entries)
    return results


def links() -> None:
    (PROJECT / "docs/speed.svg").write_text(draw(against_peers(Transport.PLAIN)))


def tls() -> None:
    against_peers(Transport.TLS)
    against_peers(Transport.HTTP2)


def rule() -> None:
    with nginx(shop(SMALL_SHOP_PAGES)) as origin:
        start = f"{origin}/index.html"
        ours, theirs = crawlers.holdfast(start, has_fields=True), crawlers.scrapy(start, has_fields=True)
        entries = [(ours, "0"), (ours, "0,1"), (crawlers.holdfast(start), "0"), (theirs, "0")]
        race("three fields", shop_titles(origin, SMALL_SHOP_PAGES), entries)


def archive() -> None:
    for name, start, titles in sites(Transport.PLAIN):
        race(name, titles, [(crawlers.holdfast(start), "0"), (crawlers.holdfast(start, archives=True), "0")])


def kills() -> None:
    """Each is killed whenever it has made another quarter of the requests, and is given the same command again."""
    print(f"SIGKILLs in a crawl of {SMALL_SHOP_PAGES:,} pages")
    with tempfile.NamedTemporaryFile() as file, nginx(shop(SMALL_SHOP_PAGES), log := Path(file.name)) as origin:
        start, wanted = f"{origin}/index.html", set(map(path_of, shop_titles(origin, SMALL_SHOP_PAGES)))
        quarter = sum(len(path) + 1 for path in wanted) // (KILLS + 1)
        for crawler in [
            crawlers.holdfast(start),
            crawlers.spider(start, 64),
            crawlers.wget2(start, 4, resumes=True),
            crawlers.scrapy(start, resumes=True),
        ]:
            log.write_text("")
            killed = 0
            with directory_for(crawler) as directory:
                for _ in range(KILLS):
                    enough, process = log.stat().st_size + quarter, crawler.start(directory)
                    while process.poll() is None and log.stat().st_size < enough:
                        time.sleep(0.001)
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
                        killed += 1
                    process.wait()
                crawler.start(directory).wait()
                kept, asked = Counter(crawler.kept(directory)), Counter(log.read_text().split())
            lost, doubled = len(wanted - kept.keys()), sum(kept[path] > 1 for path in wanted)
            refetched = sum(max(0, asked[path] - 1) for path in wanted)
            print(
                f"  {crawler.name:22} {killed} kills {lost:5} lost {doubled:5} doubled {refetched:5} refetched",
                flush=True,
            )


if __name__ == "__main__":
    crawlers.install()
    for part in (links, tls, rule, archive, kills):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
