#!/usr/bin/env python3
"""Measures what more workers gain on slow hosts, with PostgreSQL near and far, and what PostgreSQL costs on a fast one.

Needs a release build, and Debian's postgresql, nginx-light and openjdk-17-doc.
"""

import json
import statistics
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

from serving import HOLDFAST, nginx, postgres, start_delay_proxy, start_slow_hosts
from sites import OPENJDK

HOSTS = 200
PAGES_EACH = 100
RUNS = 3
ROUND_TRIP = 0.02
# Far from the store, sharing out the hosts and finishing the last ones take as long as a short job's fetching.
PAGES_EACH_IN_LONG_JOB = 400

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


def compare(title: str, crawl: list[str], contenders: dict[str, tuple[str, int]], repeats: int = RUNS) -> None:
    """Each contender is a number of workers, and a store's name with {} for what makes it a fresh one."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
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
        far_off, distance = start_delay_proxy(on_postgres, ROUND_TRIP), f"{ROUND_TRIP * 1000:.0f} ms away"
        for where, db, pages, repeats in [
            ("on loopback", on_postgres, PAGES_EACH, RUNS),
            (distance, far_off, PAGES_EACH, 1),
            (distance, far_off, PAGES_EACH_IN_LONG_JOB, 1),
        ]:
            urls.write_text("".join(f"http://127.0.0.1:{port}/{page}\n" for port in ports for page in range(pages)))
            title = f"PostgreSQL {where}, {HOSTS} slow hosts of {pages} pages"
            compare(title, [str(urls), "--concurrency", "32"], {"1 worker": (db, 1), "4 workers": (db, 4)}, repeats)


if __name__ == "__main__":
    main()
