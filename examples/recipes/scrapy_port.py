from collections.abc import Iterator

import holdfast
from parsel import Selector


def parse(page: holdfast.Page) -> Iterator[object]:
    response = Selector(page.text)
    if page.rule == "offer":
        yield {"title": response.css("h1::text").get(), "price": response.css(".price::text").get()}
        return
    for offer in response.css("article.offer"):
        label = offer.css("h2::text").get()
        yield page.follow(offer.css("a").attrib["href"], rule="offer", carry={"label": label})
    if next_url := response.css("a[rel=next]::attr(href)").get():
        yield page.next_page(next_url)


source = {
    "start": ["https://shop.example/offers"],
    "page": [
        {"name": "offer", "match": r"/offers/\d+", "handler": "parse"},
        {"name": "listing", "require": ["footer"], "handler": "parse"},
    ],
}
holdfast.crawl(source, parse=parse).export("offers.jsonl")
