"""Follows links with Scrapy, and keeps each page's title, or with `-a fields=1` the shop's three fields."""

from collections.abc import Iterator
from typing import Any

import scrapy  # type: ignore[import-not-found]


class Spider(scrapy.Spider):  # type: ignore[misc]
    name = "peer"

    def __init__(self, start: str, fields: str = "") -> None:
        super().__init__()
        self.start_urls, self.has_fields = [start], bool(fields)
        self.prefix, self.seen = start.rsplit("/", 1)[0], {start}

    def parse(self, response: Any) -> Iterator[Any]:
        if not isinstance(response, scrapy.http.HtmlResponse):
            return
        if self.has_fields:
            price, sku = float(response.css(".price::text").get()[1:]), response.css(".sku::text").get()
            yield {"url": response.url, "name": response.css("h1::text").get(), "price": price, "sku": sku}
        else:
            yield {"url": response.url, "title": response.css("title::text").get()}
        # A set is much quicker than making a request only for the duplicate filter to drop it.
        for href in {href.split("#")[0] for href in response.css("a::attr(href)").getall()}:
            url = response.urljoin(href)
            if url.startswith(self.prefix) and url not in self.seen:
                self.seen.add(url)
                yield scrapy.Request(url)
