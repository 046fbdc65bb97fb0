#!/usr/bin/env python3
"""Checks that costs are linear: runs each dimension of the work at one size and at ten times that.

Exits 1 if any takes over 15 times the processor time. Needs a release build, and Debian's nginx-light.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from serving import HOLDFAST, nginx

GROWTH = 10
MAX_RATIO = 15
PAGE_SIZE = 20
OFFER_RULE = """
[[page]]
items = "li"
next = "a[rel=next]"
fields.title = "h2"
fields.url = { select = "a@href", type = "url" }
fields.price = { select = "b", type = "number", required = false }
"""


class Trial:
    """One dimension at one size, with a store and a site of its own."""

    def __init__(self, binary: Path, directory: Path, base_url: str, timeout: float | None) -> None:
        self.binary, self.directory, self.base_url, self.timeout = binary, directory, base_url, timeout
        self.seconds = 0.0
        self.processor_seconds = 0.0

    def url(self, name: str) -> str:
        return f"{self.base_url}/{name}"

    def write(self, name: str, text: str) -> str:
        """Writes a file, which the site serves too. Gives its URL."""
        (self.directory / name).write_text(text)
        return self.url(name)

    def write_list(self, numbers: Iterable[int]) -> None:
        self.write("urls.txt", "".join(f"{self.url(f'item/{number}')}\n" for number in numbers))

    def run(self, *arguments: str) -> str:
        """Runs a command that is not measured, and gives its output."""
        command = [str(self.binary), "-q", *arguments]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=self.timeout, check=False
        )
        if done.returncode != 0:
            sys.exit(f"`holdfast {' '.join(arguments)}` exited {done.returncode}: {done.stderr}")
        return done.stdout

    def measure(self, *arguments: str) -> str:
        started, used = time.monotonic(), processor_seconds()
        output = self.run(*arguments)
        self.seconds += time.monotonic() - started
        self.processor_seconds += processor_seconds() - used
        return output

    def expect_job(self, records: int = 0, **counts: int) -> None:
        job = json.loads(self.run("jobs", "show", "--json"))
        expect((job["records"], {status: job["counts"][status] for status in counts}), (records, counts))


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def expect(found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"expected {expected}, and got {found}")


def offer(number: int, price: int = 30) -> str:
    return f"<li><h2>Lamp {number}</h2><a href=item/{number}></a><b>${price}</b></li>"


def write_listing(trial: Trial, size: int) -> str:
    """Writes a paged listing of so many items, and gives its source."""
    for start in range(0, size, PAGE_SIZE):
        offers = "".join(offer(number) for number in range(start, min(start + PAGE_SIZE, size)))
        more = f"<a rel=next href={start + PAGE_SIZE}.html>Next</a>" if start + PAGE_SIZE < size else ""
        trial.write(f"{start}.html", f"<ul>{offers}</ul>{more}")
    return f"start = '{trial.url('0.html')}'\n{OFFER_RULE}"


def write_feeds(trial: Trial, size: int, price: int) -> str:
    """Writes so many pages with one item each, and gives a source that starts from them all."""
    urls = [trial.write(f"{number}.html", offer(number, price)) for number in range(size)]
    return f"start = {json.dumps(urls)}\n{OFFER_RULE}"


def items(selector: str, tag: str, trial: Trial, size: int) -> None:
    body = "".join(f"<{tag}><b>Lamp {number}</b></{tag}>" for number in range(size))
    url = trial.write("page.html", f"<main><h2>Lamps</h2>{body}<footer>The shop</footer></main>")
    trial.write("s.toml", f"start = '{url}'\n[[page]]\nitems = '{selector}'\nfields.title = 'b'")
    trial.measure("crawl", "s.toml")
    trial.expect_job(records=size)


def links(trial: Trial, size: int) -> None:
    url = trial.write("page.html", "".join(f"<a href=item/{number}>Lamp</a>" for number in range(size)))
    trial.measure("crawl", url, "--max-pages", "1")
    trial.expect_job(records=1, skipped=size)


def pages(trial: Trial, size: int) -> None:
    for number in range(size):
        children = (f"<a href={child}.html>More</a>" for child in (2 * number + 1, 2 * number + 2) if child < size)
        trial.write(f"{number}.html", f"<title>Page {number}</title><h1>Page {number}</h1>{''.join(children)}")
    trial.measure("crawl", trial.url("0.html"))
    trial.expect_job(records=size)


def seeds(trial: Trial, size: int) -> None:
    trial.write_list(range(size))
    trial.measure("crawl", "urls.txt", "--detach")
    trial.expect_job(queued=size)


def starts(trial: Trial, size: int) -> None:
    trial.write("s.toml", write_feeds(trial, size, 30))
    trial.measure("crawl", "s.toml")
    trial.expect_job(records=size)


def feeds(trial: Trial, size: int) -> None:
    """The first cycle, and one in which every feed has news."""
    # The prices differ in length, since nginx's ETag tells only a file's size and the second in which it was written.
    for price, changed in [(30, 0), (9, size)]:
        trial.write("s.toml", write_feeds(trial, size, price))
        cycle = json.loads(trial.measure("watch", "s.toml", "--once", "--json").splitlines()[-1])["cycle"]
        expect((cycle["discovered"], cycle["changed"]), (size, changed))


def watched(trial: Trial, size: int) -> None:
    trial.write("s.toml", write_listing(trial, size))
    for _ in range(2):
        expect(json.loads(trial.measure("watch", "s.toml", "--once", "--json"))["cycle"]["discovered"], size)


def sources(trial: Trial, size: int) -> None:
    """Monitors are registered, run once by a worker, and shown."""
    for number in range(size):
        url = trial.write(f"{number}.html", offer(number))
        trial.write(f"s{number}.toml", f"start = '{url}'\nschedule.every = '1h'\n[watch]\n{OFFER_RULE}")
    trial.measure("sources", "sync", ".", "--apply")
    trial.measure("worker", "--until-idle", "--jobs", "100")
    expect(trial.measure("status", "--json").count('"status":"verified"'), size)


def jobs(trial: Trial, size: int) -> None:
    """One source's jobs are run, listed and pruned."""
    url = trial.write("page.html", "<title>Lamps</title>")
    for _ in range(size):
        trial.measure("crawl", url, "--again")
    expect(len(trial.measure("jobs", "list", "--json", "--limit", str(size)).splitlines()), size)
    trial.measure("db", "prune", "--keep", "1", "--apply")


def exported(trial: Trial, size: int) -> None:
    url = trial.write("page.html", "".join(offer(number) for number in range(size)))
    trial.write("s.toml", f"start = '{url}'\n{OFFER_RULE}")
    trial.run("crawl", "s.toml")
    expect(len(trial.measure("export", "--format", "csv").splitlines()), 1 + size)


def listed(trial: Trial, size: int) -> None:
    trial.write_list(range(size))
    trial.run("crawl", "urls.txt", "--detach")
    expect(len(trial.measure("urls", "--json").splitlines()), size)


def edited(trial: Trial, size: int) -> None:
    """The scope is narrowed, and then half of the list is taken out."""
    trial.write_list(range(size))
    trial.run("crawl", "urls.txt", "--detach")
    trial.measure("crawl", "urls.txt", "--detach", "--exclude", "[13579]$")
    trial.write_list(range(0, size, 2))
    trial.measure("crawl", "urls.txt", "--detach", "--exclude", "[13579]$")
    trial.expect_job(queued=(size + 1) // 2, skipped=0)


def pruned(trial: Trial, size: int) -> None:
    trial.write_list(range(size))
    trial.run("crawl", "urls.txt", "--detach")
    trial.run("jobs", "cancel", "1")
    trial.write_list([0])
    trial.run("crawl", "urls.txt", "--detach", "--again")
    expect(len(trial.measure("db", "prune", "--keep", "1", "--apply", "--json").splitlines()), 1)


Work = Callable[[Trial, int], None]
# Each dimension's description, work and smaller size.
DIMENSIONS: dict[str, tuple[str, Work, int]] = {
    "items": ("items on a page", partial(items, "p", "p"), 10_000),
    "siblings": ("items by `h2 ~ p`", partial(items, "h2 ~ p", "p"), 5000),
    "negation": (
        "items by `article:not(footer ~ article)`",
        partial(items, "article:not(footer ~ article)", "article"),
        5000,
    ),
    "links": ("links on a page", links, 20_000),
    "pages": ("pages of a crawl", pages, 3000),
    "seeds": ("seeds in a list", seeds, 30_000),
    "starts": ("start URLs of a crawl", starts, 1000),
    "feeds": ("start URLs of a monitor", feeds, 1000),
    "watched": ("items of a monitor", watched, 2000),
    "sources": ("registered monitors", sources, 100),
    "jobs": ("jobs of a source", jobs, 20),
    "exported": ("rows of an export", exported, 20_000),
    "listed": ("rows of a list of URLs", listed, 20_000),
    "edited": ("URLs of an edited job", edited, 20_000),
    "pruned": ("URLs of a pruned job", pruned, 20_000),
}


def compare(name: str, binary: Path, scale: float) -> bool:
    """Prints a dimension's times and their ratio. Gives whether it is linear."""
    description, work, size = DIMENSIONS[name]
    size = max(2, round(size * scale))
    with tempfile.TemporaryDirectory() as root, nginx(Path(root)) as origin:

        def run(size: int, timeout: float | None) -> Trial:
            trial = Trial(binary, Path(root, str(size)), f"{origin}/{size}", timeout)
            trial.directory.mkdir()
            work(trial, size)
            return trial

        started = time.monotonic()
        small = run(size, None)
        print(f"{description:<42}{size:>7,}: {small.processor_seconds:5.2f} s {GROWTH * size:>9,}: ", end="")
        try:
            large = run(GROWTH * size, timeout=5 + 2 * MAX_RATIO * (time.monotonic() - started))
        except subprocess.TimeoutExpired as expired:
            print(f"stopped after {expired.timeout:.0f} s  NOT LINEAR", flush=True)
            return False
    ratio = large.processor_seconds / small.processor_seconds
    verdict = "" if ratio <= MAX_RATIO else "  NOT LINEAR"
    print(f"{large.processor_seconds:5.2f} s ({large.seconds:5.2f} s in all) {ratio:5.1f} times{verdict}", flush=True)
    return ratio <= MAX_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="DIMENSION", help=f"run only these: {', '.join(DIMENSIONS)}")
    parser.add_argument("--binary", type=Path, default=HOLDFAST, help="the holdfast to measure")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    options = parser.parse_args()
    if unknown := set(options.names) - set(DIMENSIONS):
        parser.error(f"no such dimension: {', '.join(sorted(unknown))}")
    are_linear = [compare(name, options.binary.resolve(), options.scale) for name in options.names or DIMENSIONS]
    sys.exit(0 if all(are_linear) else 1)


if __name__ == "__main__":
    main()
