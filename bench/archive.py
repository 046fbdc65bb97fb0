#!/usr/bin/env python3
"""What archiving costs, and how quickly an archive is read again.

Needs a release build, and Debian's nginx-light and openjdk-17-doc.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from serving import HOLDFAST, nginx
from sites import OPENJDK

RUNS = 5


def pages_a_second(directory: str, cores: str, *arguments: str) -> float:
    started = time.monotonic()
    command = ["taskset", "-c", cores, str(HOLDFAST), *arguments, "-q", "--db", "s.db", "-o", "pages.jsonl"]
    subprocess.run(command, cwd=directory, check=True)
    return len(Path(directory, "pages.jsonl").read_bytes().splitlines()) / (time.monotonic() - started)


def main() -> None:
    rates: dict[str, list[float]] = {}
    with nginx(OPENJDK) as origin:
        crawl = ["crawl", f"{origin}/index.html", "--per-host", "64"]
        for cores in ["0", "0,1"] * RUNS:
            with tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as kept:
                for name, directory, arguments in [
                    ("plain", plain, crawl),
                    ("archived", kept, [*crawl, "--warc", "warc"]),
                    ("re-extracted", kept, ["reextract"]),
                ]:
                    rates.setdefault(f"{name}, cores {cores}", []).append(pages_a_second(directory, cores, *arguments))
                size = sum(file.stat().st_size for file in Path(kept, "warc").iterdir())
    for name, runs in rates.items():
        print(f"{name:24} {statistics.median(runs):6.0f} pages/s")
    print(f"the archive takes {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
