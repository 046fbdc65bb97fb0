"""The crawlers that are compared: installing each, running it, and reading what it has kept."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from serving import CACHE, CERTIFICATE, HOLDFAST, PROJECT
from sites import OPENJDK, SHOP_FIELDS

PEERS = PROJECT / "bench/peers"
SPIDER, SCRAPY = CACHE / "release/spider-peer", CACHE / "scrapy/bin/scrapy"
SCRAPY_SETTINGS = [
    "CONCURRENT_REQUESTS=64",
    "CONCURRENT_REQUESTS_PER_DOMAIN=64",
    "COOKIES_ENABLED=0",
    "TELNETCONSOLE_ENABLED=0",
    "LOG_LEVEL=ERROR",
]


@dataclass
class Crawler:
    name: str
    # It is run in a directory of its own, and its output goes to the file `out` there.
    command: list[str]
    # The path of each page that it has kept, as often as it has.
    kept: Callable[[Path], list[str]]

    def start(self, directory: Path, cores: str = "0") -> subprocess.Popen[bytes]:
        with (directory / "out").open("wb") as out:
            timed = ["taskset", "-c", cores, "time", "-f", "%U %S %M", "-o", "usage", *self.command]
            return subprocess.Popen(timed, cwd=directory, stdout=out, start_new_session=True)


@dataclass
class Run:
    seconds: float
    processor_seconds: float
    megabytes: float


def measure(crawler: Crawler, directory: Path, cores: str = "0") -> Run:
    started = time.monotonic()
    crawler.start(directory, cores).wait()
    seconds = time.monotonic() - started
    user, system, peak = map(float, (directory / "usage").read_text().split()[-3:])
    return Run(seconds, user + system, peak * 1024 / 1e6)


def install() -> None:
    os.environ.pop("HOLDFAST_DB", None)
    if not (all(map(shutil.which, ["nginx", "wget2", "time"])) and OPENJDK.exists()):
        subprocess.run([PROJECT / "scripts/install", "nginx-light", "wget2", "time", "openjdk-17-doc"], check=True)
    subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=PROJECT, check=True)
    subprocess.run(["cargo", "build", "--release", "--quiet", "--target-dir", CACHE], cwd=PEERS / "spider", check=True)
    if not SCRAPY.exists():
        subprocess.run([sys.executable, "-m", "venv", SCRAPY.parent.parent], check=True)
        subprocess.run([SCRAPY.with_name("pip"), "install", "--quiet", "scrapy==2.19.0"], check=True)


def path_of(url: str) -> str:
    return "/" + url.split("/", 3)[-1]


def records(directory: Path) -> list[dict[str, str | None]]:
    """A line that a kill has torn is no record."""
    lines = (directory / "pages.jsonl").read_bytes().splitlines()
    return [
        json.loads(line)
        for line in lines
        if line.count(b"{") == 1 and line.startswith(b"{") and line.endswith(b"}") or line.count(b'"_url"') == 1
    ]


def urls_in(key: str) -> Callable[[Path], list[str]]:
    return lambda directory: [path_of(str(record[key])) for record in records(directory)]


def holdfast(start: str, has_fields: bool = False, archives: bool = False) -> Crawler:
    command = [str(HOLDFAST), "crawl", start, "--per-host", "64", "-q", "-o", "pages.jsonl"]
    if start.startswith("https:"):
        command += ["--ca-file", str(CERTIFICATE)]
    if has_fields:
        return Crawler("holdfast, three fields", command + SHOP_FIELDS, urls_in("_url"))
    if archives:
        return Crawler("holdfast, archiving", [*command, "--warc", "warc"], urls_in("_url"))
    return Crawler("holdfast", command, urls_in("_url"))


def spider(start: str, concurrency: int) -> Crawler:
    def kept(directory: Path) -> list[str]:
        lines = (directory / "out").read_text(errors="replace").split("\n")
        return [path_of(line.split("\t")[0]) for line in lines if "\t" in line]

    return Crawler(f"spider, {concurrency} at once", [str(SPIDER), start, str(concurrency)], kept)


def is_whole(file: Path) -> bool:
    return file.read_bytes().rstrip().endswith(b"</html>")


def wget2(start: str, threads: int, resumes: bool = False) -> Crawler:
    """It saves into memory, so that the disk does not hold it back."""

    def kept(directory: Path) -> list[str]:
        return [f"/{file.relative_to(directory)}" for file in directory.rglob("*.html") if is_whole(file)]

    command = ["wget2", "-r", "-l", "inf", "-q", "-nH", "--max-threads", str(threads), *["-nc"] * resumes, start]
    if start.startswith("https:"):
        command += [f"--ca-certificate={CERTIFICATE}", "--no-ocsp"]
    return Crawler(f"wget2, {threads} threads", command, kept)


def scrapy(start: str, has_fields: bool = False, resumes: bool = False) -> Crawler:
    settings = [word for setting in SCRAPY_SETTINGS + ["JOBDIR=job"] * resumes for word in ("-s", setting)]
    command = [str(SCRAPY), "runspider", str(PEERS / "scrapy_spider.py"), "-o", "pages.jsonl", "-a", f"start={start}"]
    return Crawler("Scrapy", [*command, *["-a", "fields=1"] * has_fields, *settings], urls_in("url"))
