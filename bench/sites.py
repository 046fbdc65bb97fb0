"""The sites that are crawled, and what a crawl of each must find."""

import gzip
import random
import re
import shutil
from collections.abc import Mapping
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from serving import CACHE

OPENJDK = Path("/usr/share/doc/openjdk-17-doc/api")
SHOP_FIELDS = ["--field", "name=h1", "--field", "price:number=.price", "--field", "sku=.sku"]
WORDS = ["oak", "steel", "canvas", "brass", "lamp", "stool", "shelf", "sturdy", "light", "for", "the", "with", "a"]


class Page(HTMLParser):
    """A page's title and links, by Python's parser and none of holdfast's code."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.title = ""
        self.links: list[str] = []
        self.in_title = False
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        found = {name: value or "" for name, value in attrs}
        self.in_title = tag == "title" and not self.title
        if tag in ("a", "area") or tag == "link" and found.get("rel") in ("next", "prev"):
            self.links.append(found.get("href", ""))
        elif tag in ("frame", "iframe"):
            self.links.append(found.get("src", ""))
        elif tag == "meta" and found.get("http-equiv", "").lower() == "refresh":
            self.links.append(re.sub(r"(?i)^[^;]*;\s*(url=)?", "", found.get("content", "")))

    def handle_endtag(self, tag: str) -> None:
        self.in_title = False

    def handle_data(self, data: str) -> None:
        if self.in_title:
            self.title += data


def read_files(root: Path, start: str) -> dict[str, str | None]:
    """The title of each file that links lead to from the start. A file that is not a page has none."""
    titles: dict[str, str | None] = {}
    seen, queue = {start}, [start]
    while queue:
        url = queue.pop()
        path = root / unquote(urlsplit(url).path).lstrip("/")
        if not path.is_file():
            continue
        page = Page(path.read_text(errors="replace") if path.suffix == ".html" else "")
        titles[url] = re.sub(r"[ \t\r\n\f]+", " ", page.title).strip(" ") or None
        links = {urldefrag(urljoin(url, link.strip())).url for link in page.links}
        fresh = {link for link in links - seen if urlsplit(link)[:2] == urlsplit(start)[:2]}
        seen |= fresh
        queue += fresh
    return titles


def shop(pages: int) -> Path:
    """Pages of 20 KB with 20 links each: two that make a tree of them, and the rest at random."""
    root, rng = CACHE / f"shop-{pages}", random.Random(1)
    if (root / "index.html").exists():
        return root
    (root / "p").mkdir(parents=True, exist_ok=True)

    def text(words: int) -> str:
        return " ".join(rng.choices(WORDS, k=words))

    reviews = [
        f'<div class="review" data-id="{number}"><h3>{text(4)}</h3><p class="body">{text(40)} <b>{text(2)}</b></p>'
        f'<span class="stars" title="{text(3)}">{number % 5 + 1}</span></div>\n'
        for number in range(5000)
    ]
    for number in reversed(range(pages)):
        targets = [(2 * number + 1) % pages, (2 * number + 2) % pages, *rng.sample(range(pages), 18)]
        links = "".join(f'<li class="related"><a href="{shop_path(to)}">{text(3)}</a></li>' for to in targets)
        html = (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Product {number}</title></head><body>'
            f'<main><h1>Product {number}</h1><p class="price">${number % 500}.99</p><p class="sku">SKU-{number}</p>'
            f"<ul>{links}</ul>"
        )
        while len(html) < 20_000:
            html += rng.choice(reviews)
        (root / shop_path(number)[1:]).write_text(html + "</main><footer>The shop</footer></body></html>")
    return root


def with_gzip(root: Path) -> Path:
    """A copy of a site in which each page has a compressed twin, for nginx to send as it is."""
    copy = CACHE / f"{root.name}-gzip"
    if not (copy / "done").exists():
        # nginx would serve a file that is already compressed under a second name.
        compressed = shutil.ignore_patterns("*.gz")
        shutil.copytree(root, copy, ignore=compressed, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        for page in list(copy.rglob("*.html")):
            page.with_name(f"{page.name}.gz").write_bytes(gzip.compress(page.read_bytes(), 6))
        (copy / "done").touch()
    return copy


def shop_path(number: int) -> str:
    return f"/p/{number}.html" if number else "/index.html"


def shop_titles(origin: str, pages: int) -> dict[str, str | None]:
    return {origin + shop_path(number): f"Product {number}" for number in range(pages)}


def has_its_fields(record: Mapping[str, object]) -> bool:
    number = int(str(record["name"]).split()[-1])
    return (record["price"], record["sku"]) == (float(f"{number % 500}.99"), f"SKU-{number}")
