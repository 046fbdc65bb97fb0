#!/usr/bin/env python3
"""The memory of holdfast and its Chromium after 100 and 1,000 rendered pages.

Needs Linux, a release build, and Debian's nginx-light and chromium.
"""

import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from serving import HOLDFAST, nginx

PAGES = 1020
APP = """fetch('/items.json').then((response) => response.json()).then((items) => {
  document.body.innerHTML = items.map((item) => `<li><a href=${location.pathname}?${item}>Item ${item}</a>`).join('');
})"""


def family(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (task / "children").read_text().split())
    return [pid, *(member for child in children for member in family(child))]


def megabytes(pids: list[int]) -> float:
    """Pages that several processes share are counted once."""
    total = 0
    for pid in pids:
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return total * 1024 / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, nginx(Path(directory)) as origin:
        root = Path(directory)
        (root / "app.js").write_text(APP)
        (root / "items.json").write_text(json.dumps(list(range(20))))
        for number in range(PAGES):
            (root / f"{number}.html").write_text("<title>App</title><body><script src=/app.js></script>")
        (root / "urls.txt").write_text("".join(f"{origin}/{number}.html\n" for number in range(PAGES)))
        holdfast = [str(HOLDFAST), "--db", str(root / "s.db"), "-q"]
        rule = ["--browser", "--wait-for", "li", "--items", "li", "--field", "url:url=a@href", "--per-host", "8"]
        started, crawl = time.monotonic(), subprocess.Popen([*holdfast, "crawl", str(root / "urls.txt"), *rule])
        marks = [100, 1000]
        while marks and crawl.poll() is None:
            time.sleep(0.5)
            shown = subprocess.run([*holdfast, "jobs", "show", "--json"], capture_output=True, check=False).stdout
            if shown and json.loads(shown)["counts"]["succeeded"] >= marks[0]:
                own, *others = family(crawl.pid)
                pages, seconds = marks.pop(0), time.monotonic() - started
                print(
                    f"{pages:5} pages, {seconds:4.0f} s: {megabytes([own]):.0f} MB, Chromium {megabytes(others):.0f} MB"
                )
        raise SystemExit(crawl.wait())


if __name__ == "__main__":
    main()
