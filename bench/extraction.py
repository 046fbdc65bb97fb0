#!/usr/bin/env python3
"""Measures the pages a second of `--extract` on one core, beside trafilatura.

Give it a folder of articles and a folder of products, as `.html` or `.html.gz` files in UTF-8. holdfast's time includes
fetching each page from nginx and storing its record. trafilatura gets its pages from memory. Needs a release build,
and Debian's nginx-light.
"""

import gzip
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from serving import CACHE, HOLDFAST, nginx

RUNS = 3
# holdfast reads each page this often, under other URLs, so that its start does not count for much.
COPIES = 10
PYTHON = CACHE / "trafilatura/bin/python"
PEER = """
import pathlib, sys, time, trafilatura
pages = [path.read_text(errors="replace") for path in pathlib.Path(sys.argv[1]).glob("*.html")]
started = time.monotonic()
for page in pages:
    trafilatura.extract(page, with_metadata=True, output_format="markdown", include_comments=False)
print(len(pages) / (time.monotonic() - started))
"""


def holdfast_rate(kind: str, urls: list[str]) -> float:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "urls.txt").write_text("\n".join(urls))
        options = [
            "--extract",
            kind,
            "--per-host",
            "16",
            "--backoff",
            "none",
            "--max-dead",
            "100%",
            "--db",
            "store.db",
            "-q",
        ]
        started = time.monotonic()
        command = ["taskset", "-c", "0", str(HOLDFAST), "crawl", "urls.txt", *options]
        subprocess.run(command, cwd=name, check=True, stderr=subprocess.DEVNULL)
        return len(urls) / (time.monotonic() - started)


def main() -> None:
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", PYTHON.parent.parent], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "trafilatura", "lxml_html_clean"], check=True)
    for kind, folder in zip(["article", "product"], map(Path, sys.argv[1:]), strict=True):
        with tempfile.TemporaryDirectory() as name, nginx(root := Path(name)) as origin:
            files = sorted(folder.glob("*.html*"))
            for number, file in enumerate(files):
                content = file.read_bytes()
                (root / f"{number}.html").write_bytes(gzip.decompress(content) if file.suffix == ".gz" else content)
            urls = [f"{origin}/{number}.html?copy={copy}" for copy in range(COPIES) for number in range(len(files))]
            ours = statistics.median(holdfast_rate(kind, urls) for _ in range(RUNS))
            theirs = float(subprocess.check_output(["taskset", "-c", "0", PYTHON, "-c", PEER, name]))
            print(f"{kind}: holdfast {ours:,.0f} pages/s, trafilatura {theirs:,.1f}, {ours / theirs:.1f} times")


if __name__ == "__main__":
    main()
