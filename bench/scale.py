#!/usr/bin/env python3
"""Large jobs: many slow hosts, the dashboard on a million URLs, and ten times the URLs on a hundred times the hosts.

Needs Linux, a release build, and Debian's nginx-light and time. Name parts to run only those: polite, million, growth.
"""

import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from crawlers import Crawler, Run, measure
from serving import HOLDFAST, LATENCY, free_port, nginx, start_slow_hosts

WINDOW = 6.0
MILLION = 1_000_000
PAGES = ["/", "/jobs", "/jobs/1", "/jobs/1/urls", "/jobs/1/urls?status=dead", "/jobs/1/urls?q=absent", "/jobs/1/urls/500000",
         "/jobs/1/records", "/jobs/1/records?q=absent", "/jobs/1/report", "/outbox", "/metrics"]  # fmt: skip


class Job:
    """A list of URLs, in a store of its own."""

    def __init__(self, directory: Path, urls: Iterator[str]) -> None:
        self.directory = directory
        with (directory / "urls.txt").open("w") as file:
            file.writelines(f"{url}\n" for url in urls)

    def run(self, *arguments: str) -> Run:
        return measure(Crawler("holdfast", [str(HOLDFAST), "-q", *arguments], lambda _: []), self.directory, "0,1")

    def show(self) -> Any:
        return json.loads(subprocess.check_output([HOLDFAST, "jobs", "show", "--json"], cwd=self.directory))

    @contextmanager
    def running(self, *arguments: str, cores: str = "0", files: int = 20_000) -> Iterator[subprocess.Popen[bytes]]:
        command = ["taskset", "-c", cores, "prlimit", f"--nofile={files}", str(HOLDFAST), "-q", *arguments]
        with subprocess.Popen(command, cwd=self.directory) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGKILL)

    def rate(self, seconds: float = WINDOW) -> float:
        started, before = time.monotonic(), self.show()["records"]
        time.sleep(seconds)
        elapsed, after = time.monotonic() - started, self.show()
        if after["counts"]["dead"] or after["retries"] or after["status"] != "running":
            sys.exit(f"the job is not running cleanly: {after}")
        return float(after["records"] - before) / elapsed


@contextmanager
def listed(urls: int, hosts: int, log: Path | None = None) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as directory, nginx(None, log) as origin:
        port = origin.rsplit(":", 1)[1]
        yield Job(Path(directory), (f"http://h{n % hosts}.localhost:{port}/catalogue/item-{n}" for n in range(urls)))


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 / 1e6


def milliseconds(work: Callable[[], object]) -> float:
    def once() -> float:
        started = time.monotonic()
        work()
        return (time.monotonic() - started) * 1000

    return statistics.median(once() for _ in range(5))


def polite() -> None:
    """Loopback has no delay unless it is asked for, so the default is given."""
    ports, delay = start_slow_hosts(1000), 0.25
    for concurrency in (64, 256):
        with tempfile.TemporaryDirectory() as directory:
            job = Job(Path(directory), (f"http://127.0.0.1:{port}/{page}" for port in ports for page in range(100)))
            with job.running(
                "crawl", "urls.txt", "--delay", f"{delay}s", "--concurrency", str(concurrency), files=1024
            ):
                time.sleep(2)
                rate, allowed = job.rate(25), min(concurrency / LATENCY, len(ports) / delay)
        print(
            f"1,000 slow hosts, {concurrency} at once, 1,024 files: {rate:,.0f} pages/s, {rate / allowed:.0%} of what is allowed",
            flush=True,
        )


def million() -> None:
    with tempfile.NamedTemporaryFile() as file, listed(MILLION, 1000, log := Path(file.name)) as job:
        seeding = job.run("crawl", "urls.txt", "--detach")
        print(f"a million URLs: seeded in {seeding.seconds:.1f} s and {seeding.megabytes:.0f} MB")
        address = f"127.0.0.1:{free_port()}"
        with job.running("worker") as worker, job.running("serve", "--listen", address, cores="0,1"):
            time.sleep(1)
            alone, watched = zip(*((job.rate(3), rate_while_watched(job, address)) for _ in range(3)))
            print(
                f"  {statistics.median(alone):,.0f} pages/s, and {statistics.median(watched):,.0f} with the dashboard open"
            )
            print(f"  status: {milliseconds(lambda: job.run('status')):.0f} ms")
            for page in PAGES:
                print(f"  {page}: {milliseconds(urlopener(address, page)):.0f} ms")
            print(f"  the crawl's peak: {peak_megabytes(worker):.0f} MB", flush=True)
        time.sleep(0.2)
        asked, started = log.stat().st_size, time.monotonic()
        with job.running("crawl", "urls.txt") as crawl:
            while log.stat().st_size == asked:
                time.sleep(0.001)
            print(f"  first request after a kill: {time.monotonic() - started:.2f} s")
            while job.show()["status"] == "running":
                peak = peak_megabytes(crawl)
                time.sleep(0.5)
        print(f"  the resumed crawl's peak: {peak:.0f} MB")
        for name in ("pages.jsonl", "pages.csv", "pages.csv.zst", "pages.xlsx", "pages.parquet"):
            export = job.run("export", "-o", name)
            print(f"  export to {name}: {export.seconds:.1f} s and {export.megabytes:.0f} MB", flush=True)
        print(f"  finished, {store_bytes(job) / MILLION:.0f} bytes of store a URL", flush=True)


def urlopener(address: str, page: str) -> Callable[[], object]:
    return lambda: urlopen(f"http://{address}{page}").read()


def rate_while_watched(job: Job, address: str) -> float:
    """With the overview and the job's page each asked for as often as an open tab does."""
    timers = [threading.Timer(at, urlopener(address, page)) for at in (0.1, 2.1) for page in ("/", "/jobs/1")]
    for timer in timers:
        timer.start()
    return job.rate(3)


def store_bytes(job: Job) -> int:
    return sum(file.stat().st_size for file in job.directory.glob("holdfast.db*"))


def growth() -> None:
    for urls, hosts in [(MILLION, 1000), (MILLION, 100_000), (10 * MILLION, 100_000)]:
        with listed(urls, hosts) as job:
            seeding, size = job.run("crawl", "urls.txt", "--detach"), store_bytes(job) / urls
            with job.running("worker") as worker:
                time.sleep(2)
                rate, peak = statistics.mean(job.rate(12) for _ in range(2)), peak_megabytes(worker)
        print(
            f"{urls:>10,} URLs on {hosts:>7,} hosts: {rate:6,.0f} pages/s, {peak:3.0f} MB;"
            f" seeded in {seeding.processor_seconds:.0f} s of CPU; {size:.0f} bytes a queued URL",
            flush=True,
        )


if __name__ == "__main__":
    for part in (polite, million, growth):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
