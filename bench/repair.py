#!/usr/bin/env python3
"""Measures `holdfast repair` on generated redesigns of a shop.

Each case crawls the old design, switches to a new one in which a third of the items are replaced, and repairs the
source. It is right only if the next crawl gives exactly the shop's records. In one case of five the price has gone, or
only a former price is left, and the repair must be refused. Give the number of cases, and a binary other than the
release build, as arguments.
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from serving import HOLDFAST

PAGE_SIZE = 12
PAGES = 2
WORDS = ["oak", "steel", "canvas", "brass", "lamp", "stool", "shelf", "desk", "tall", "light", "round", "plain"]
CLASSES = ["tile", "unit", "entry", "label", "figure", "amount", "line", "info", "head", "note", "part", "slot", "zone"]
RULE = """
retry.backoff = []
[[page]]
require = ["#footer"]
items = ".offer"
next = "a.next"
total = ".count"
fields.title = "h2"
fields.url = { select = "h2 a@href", type = "url" }
fields.price = { select = ".price", type = "number" }
fields.brand = { select = ".brand", required = false }
"""


@dataclass
class Product:
    number: int
    title: str
    price: float
    brand: str | None


def product(number: int, chance: random.Random) -> Product:
    brand = chance.choice(["Norda", "Hemma", "Luxo", "Vika", None])
    return Product(number, f"{' '.join(chance.sample(WORDS, 3))} {number}", chance.randrange(500, 90_000) / 100, brand)


def old_page(products: list[Product], page: int) -> str:
    offers = (
        f"<div class=offer><h2><a href=/p/{it.number}>{it.title}</a></h2><b class=price>${it.price:.2f}</b>"
        + (f"<i class=brand>{it.brand}</i></div>" if it.brand else "</div>")
        for it in products[page * PAGE_SIZE :][:PAGE_SIZE]
    )
    more = f"<a class=next href=/?page={page + 2}>Next</a>" if page + 1 < PAGES else ""
    return f"<p class=count>{len(products)} results</p><main>{''.join(offers)}</main>{more}<p id=footer>Shop</p>"


class Design:
    """A random choice of class names, tags, wrappers, order and decoys."""

    def __init__(self, chance: random.Random, loss: str | None) -> None:
        roles = ["list", "item", "title", "price", "brand", "wrap", "other", "count", "pager", "side"]
        style = chance.choice(["renamed", "hashed", "module"])
        hashes = [f"{chance.choice('abcdef')}{chance.randrange(100, 999)}{chance.choice('xyz')}k" for _ in roles]
        words = chance.sample(CLASSES, len(roles))
        names = {
            "renamed": words,
            "hashed": [f"css-{tail}" for tail in hashes],
            "module": [f"Shop_{word}__{tail}" for word, tail in zip(words, hashes)],
        }
        self.names = dict(zip(roles, names[style]))
        self.tags = {role: chance.choice(["div", "span", "p"]) for role in roles}
        self.tags |= {"item": chance.choice(["li", "div", "article"]), "title": chance.choice(["h3", "div", "span"])}
        self.tags |= {"wrap": "div", "list": "ul" if self.tags["item"] == "li" else "div"}
        self.order = chance.sample(range(4), 4)
        self.wrapped = chance.sample(range(4), chance.randrange(3))
        self.decoys = {name for name in ["former", "delivery", "side"] if chance.random() < 0.5}
        self.next = chance.choice(["Next", "Next page", "›"])
        self.loss = loss

    def element(self, role: str, content: str) -> str:
        return f'<{self.tags[role]} class="{self.names[role]}">{content}</{self.tags[role]}>'

    def item(self, it: Product) -> str:
        price = self.element("price", f"${it.price:.2f}")
        if self.loss:
            price = {"gone": "", "higher": f"<s>${it.price + 5:.2f}</s>", "same": f"<del>${it.price:.2f}</del>"}[
                self.loss
            ]
        elif "former" in self.decoys and it.number % 3 == 0:
            price = f"<s>${it.price + 5:.2f}</s> {price}"
        parts = [
            self.element("title", f"<a href=/p/{it.number}>{it.title}</a>"),
            price,
            self.element("brand", it.brand) if it.brand else "",
            self.element("other", "$4.90") if "delivery" in self.decoys else "",
        ]
        ordered = (self.element("wrap", parts[at]) if at in self.wrapped else parts[at] for at in self.order)
        return self.element("item", "".join(ordered))

    def page(self, products: list[Product], page: int) -> str:
        items = self.element("list", "".join(map(self.item, products[page * PAGE_SIZE :][:PAGE_SIZE])))
        popular = [products[0], products[-1], Product(999, "gift card", 25, None)]
        side = (
            f"<aside>{self.element('list', ''.join(map(self.item, popular)))}</aside>" if "side" in self.decoys else ""
        )
        numbers = [f"<b>{at + 1}</b>" if at == page else f"<a href=/?page={at + 1}>{at + 1}</a>" for at in range(PAGES)]
        more = f"<a href=/?page={page + 2}>{self.next}</a>" if page + 1 < PAGES else ""
        count = self.element("count", f"{len(products)} results")
        return (
            f"{side}<main>{count}{items}{self.element('pager', ' '.join(numbers) + more)}</main><footer>Shop</footer>"
        )


class Shop(BaseHTTPRequestHandler):
    pages: tuple[str, ...] = ()

    def do_GET(self) -> None:
        page = int(self.path.partition("=")[2] or 1) - 1
        body = self.pages[page].encode() if self.path.split("?")[0] == "/" and page < PAGES else b""
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def outcome(seed: int, binary: str, origin: str, directory: Path) -> str:
    def holdfast(*arguments: str) -> subprocess.CompletedProcess[str]:
        command = [binary, *arguments, "--db", "store.db"]
        return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)

    chance = random.Random(seed)
    products = [product(number, chance) for number in range(PAGE_SIZE * PAGES)]
    (directory / "shop.toml").write_text(f'start = "{origin}/"{RULE}')
    Shop.pages = tuple(old_page(products, page) for page in range(PAGES))
    holdfast("crawl", "shop.toml").check_returncode()

    for at in chance.sample(range(len(products)), len(products) // 3):
        products[at] = product(100 + at, chance)
    design = Design(chance, chance.choice(["gone", "higher", "same"]) if seed % 5 == 4 else None)
    Shop.pages = tuple(design.page(products, page) for page in range(PAGES))
    holdfast("crawl", "shop.toml", "--again")
    repair = holdfast("repair", "shop.toml", "--apply")
    if repair.returncode == 3 and design.loss:
        return "rightly refused"
    if repair.returncode == 3:
        print(f"case {seed}: {repair.stderr.strip()}")
        return "declined"

    crawl = holdfast("crawl", "shop.toml", "-o", "-", "--format", "jsonl")
    records = [(it["title"], it["url"], it["price"], it["brand"]) for it in map(json.loads, crawl.stdout.splitlines())]
    wanted = [(it.title, f"{origin}/p/{it.number}", it.price, it.brand) for it in products]
    if crawl.returncode == 0 and records == wanted and not design.loss:
        return "repaired"
    print(f"case {seed} is wrong:\n{repair.stdout}{repair.stderr}{crawl.stderr}")
    return "wrong"


def main() -> None:
    cases = int(sys.argv[1]) if sys.argv[1:] else 500
    binary = str(Path(sys.argv[2]).resolve() if sys.argv[2:] else HOLDFAST)
    outcomes: Counter[str] = Counter()
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for seed in range(cases):
            with tempfile.TemporaryDirectory() as directory:
                outcomes[outcome(seed, binary, f"http://127.0.0.1:{server.server_port}", Path(directory))] += 1
        server.shutdown()
    print(", ".join(f"{outcomes[name]} {name}" for name in ["repaired", "declined", "rightly refused", "wrong"]))


if __name__ == "__main__":
    main()
