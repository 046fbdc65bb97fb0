#!/usr/bin/env python3
"""Measures one process that watches 1,000 sources of a page each, every five minutes, until each has had two cycles.

Needs a release build, and Debian's nginx-light.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from serving import HOLDFAST, nginx

SOURCES = 1000
PARAGRAPH = "<p>" + "These terms apply to every order that is placed in the shop. " * 5


def process_figures(pid: int) -> tuple[float, float]:
    """Gives a process's peak memory in MB, and its CPU time in seconds."""
    peak = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return int(peak.split()[1]) / 1000, sum(map(int, ticks)) / 100


def main() -> None:
    period = sys.argv[1] if len(sys.argv) > 1 else "5m"
    with tempfile.TemporaryDirectory() as name, nginx(root := Path(name)) as origin:
        (folder := root / "watches").mkdir()
        (folder / "defaults.toml").write_text(f'schedule.every = "{period}"')
        for number in range(SOURCES):
            (root / f"{number}.html").write_text(f"<title>Terms {number}</title>{PARAGRAPH * 60}")
            (folder / f"terms-{number}.toml").write_text(f'start = "{origin}/{number}.html"')

        cycles: Counter[str] = Counter()
        by_second: Counter[int] = Counter()
        command = [str(HOLDFAST), "watch", str(folder), "--json", "-q", "--db", str(root / "store.db")]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
            try:
                for line in watch.stdout or []:
                    report = json.loads(line)
                    if report["status"] != "success":
                        raise SystemExit(f"a cycle went wrong: {report}")
                    cycles[report["service"]] += 1
                    by_second[int(time.monotonic() - started)] += 1
                    if len(cycles) == SOURCES and min(cycles.values()) >= 2:
                        break
                memory, cpu = process_figures(watch.pid)
            finally:
                watch.terminate()
        print(f"{cycles.total():,} cycles in {time.monotonic() - started:.0f} s, with {cpu:.0f} s of CPU")
        print(f"peak memory {memory:.0f} MB; at most {max(by_second.values())} cycles in one second")


if __name__ == "__main__":
    main()
