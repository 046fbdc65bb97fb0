#!/usr/bin/env python3
"""Measures a monitor's store after many cycles of a listing that never changes, and the time of one large cycle.

Needs a release build, and Debian's nginx-light.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from serving import HOLDFAST, nginx

PAGE_SIZE = 20
RULE = """
[[page]]
items = "li"
next = "a[rel=next]"
fields.title = "h2"
fields.url = { select = "a@href", type = "url" }
fields.price = { select = "b", type = "number" }
"""


def write_listing(directory: Path, items: int) -> None:
    directory.mkdir()
    for start in range(0, items, PAGE_SIZE):
        offers = (f"<li><h2>Lamp {n}</h2><a href=/item/{n}></a><b>$30</b>" for n in range(start, start + PAGE_SIZE))
        more = f"<a rel=next href={start + PAGE_SIZE}.html>Next</a>" if start + PAGE_SIZE < items else ""
        (directory / f"{start}.html").write_text(f"<ul>{''.join(offers)}</ul>{more}")


def cycle(source: Path, items: int) -> float:
    """Runs one cycle in a process of its own, and gives its time."""
    started = time.monotonic()
    command = [str(HOLDFAST), "watch", str(source), "--once", "--json", "-q", "--db", str(source.with_suffix(".db"))]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["cycle"]
    if (report["discovered"], report["new"], report["changed"]) != (items, 0, 0):
        raise SystemExit(f"a cycle went wrong: {report}")
    return time.monotonic() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as name, nginx(root := Path(name)) as origin:
        for items, marks in [(100, [100, 1000]), (20_000, [2])]:
            write_listing(root / str(items), items)
            source = root / f"listing-{items}.toml"
            source.write_text(f'start = "{origin}/{items}/0.html"\n{RULE}')
            for number in range(1, marks[-1] + 1):
                seconds = cycle(source, items)
                if number in marks:
                    size = source.with_suffix(".db").stat().st_size // 1024
                    print(f"{items:,} items, cycle {number:,}: {seconds:.2f} s, store {size:,} KiB")


if __name__ == "__main__":
    main()
