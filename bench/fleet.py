#!/usr/bin/env python3
"""Measures what more workers gain on slow hosts, and what PostgreSQL costs on a fast one.

Needs a release build, and Debian's postgresql, nginx-light and openjdk-17-doc.
"""

import json
import statistics
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

from serving import HOLDFAST, nginx, postgres, start_slow_hosts
from sites import OPENJDK

HOSTS = 200
PAGES_EACH = 100
RUNS = 3

store_numbers = count()


def rate(db: str, crawl: list[str], workers: int) -> float:
    """Pages a second, from the start of the workers to the exit of the last."""
    holdfast = [str(HOLDFAST), "-q", "--db", db]
    subprocess.run([*holdfast, "crawl", *crawl, "--detach"], check=True)
    started = time.monotonic()
    for worker in [subprocess.Popen([*holdfast, "worker", "--until-idle"]) for _ in range(workers)]:
        worker.wait()
    seconds = time.monotonic() - started
    job = json.loads(subprocess.check_output([*holdfast, "jobs", "show", "--json"]))
    if job["status"] != "verified":
        raise SystemExit(f"the job did not end verified: {job}")
    return float(job["records"] / seconds)


def compare(title: str, crawl: list[str], contenders: dict[str, tuple[str, int]]) -> None:
    """Each contender is a number of workers, and a store's name with {} for what makes it a fresh one."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(RUNS):
        for name, (db, workers) in contenders.items():
            rates[name].append(rate(db.format(next(store_numbers)), crawl, workers))
    medians = {name: statistics.median(runs) for name, runs in rates.items()}
    first = next(iter(medians.values()))
    print(title)
    for name, median in medians.items():
        print(f"  {name:12} {median:6.0f} pages/s  {median / first:.2f} times the first", flush=True)


def main() -> None:
    with postgres() as url, tempfile.TemporaryDirectory() as directory:
        on_postgres, on_sqlite = url + "?schema=run_{}", directory + "/run_{}.db"
        with nginx(OPENJDK) as origin:
            crawl = [f"{origin}/index.html", "--per-host", "64"]
            compare("one worker, one fast host", crawl, {"SQLite": (on_sqlite, 1), "PostgreSQL": (on_postgres, 1)})

        urls = Path(directory, "urls.txt")
        ports = start_slow_hosts(HOSTS)
        urls.write_text("".join(f"http://127.0.0.1:{port}/{page}\n" for port in ports for page in range(PAGES_EACH)))
        contenders = {"1 worker": (on_postgres, 1), "4 workers": (on_postgres, 4)}
        compare(f"PostgreSQL, {HOSTS} slow hosts", [str(urls), "--concurrency", "32"], contenders)


if __name__ == "__main__":
    main()
