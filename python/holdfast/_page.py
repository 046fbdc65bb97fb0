"""What a handler is given, and what it may yield besides records."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urljoin

Reason = Literal[
    "check_failed",
    "invalid_record",
    "truncated",
    "challenge",
    "login_required",
    "forbidden",
    "not_found",
    "rate_limited",
    "server_error",
]


@dataclass(frozen=True)
class Link:
    """A page to fetch. `Page.follow` makes one."""

    url: str
    rule: str | None = None
    carry: Mapping[str, object] | None = None


@dataclass(frozen=True)
class NextPage:
    """The next page of a listing. `Page.next_page` makes one."""

    url: str


@dataclass(frozen=True)
class Empty:
    """A statement that a page has nothing to give. `Page.empty` makes one."""


class Reject(Exception):
    """Raised by a handler to fail a page that is not what it should be. The reason decides whether it is retried."""

    def __init__(self, message: str, reason: Reason = "check_failed") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Page:
    """A page that has passed its rule's `require` and `forbid`. To test a handler, make one: `Page(url, text)`."""

    url: str
    """Its canonical URL, after redirects."""
    text: str = field(default="", repr=False)
    """Its body, decoded."""
    body: bytes = field(default=b"", repr=False)
    """Its body as the server gave it, after decompression."""
    status: int = 200
    content_type: str = "text/html"
    rule: str = "page1"
    """The name of the rule that applies."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Its response headers, by their names in lower case."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """The columns that were kept from its list, and the fields that links have carried to it."""

    def json(self) -> Any:
        """Its body, parsed as JSON."""
        return json.loads(self.text)

    def urljoin(self, url: str) -> str:
        """An absolute URL for one that is relative to this page's."""
        return urljoin(self.url, _checked(url))

    def follow(self, url: str, *, rule: str | None = None, carry: Mapping[str, object] | None = None) -> Link:
        """Yield this to fetch another page. The fields in `carry` go into every record that the page leads to.

        The URL may be relative. Without a `rule`, the first rule that matches reads the page.
        """
        return Link(_checked(url), rule, None if carry is None else dict(carry))

    def next_page(self, url: str) -> NextPage:
        """Yield this to name a listing's next page. Unlike with `follow`, holdfast checks how the listing ends."""
        return NextPage(_checked(url))

    def empty(self) -> Empty:
        """Yield this if the page shows that there is nothing to find. Without it, a page that gives nothing fails."""
        return Empty()


def _checked(url: object) -> str:
    if not isinstance(url, str):
        raise TypeError(f"a URL must be a str, not {type(url).__name__}; check that the page has the link")
    return url
