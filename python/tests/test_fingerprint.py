"""Which edits of a `parse` function make it another one."""

from pathlib import Path

import pytest
from holdfast._fingerprint import hash_code, hash_code_and_values

MODULE = """
import functools, re, threading, types
from dataclasses import dataclass
from datetime import date
from lxml.etree import XPath

SELECTORS = {"title": "h1"}
SINCE = date(2026, 1, 1)
PRICE = re.compile("[0-9]+")
find_code = re.compile("[A-Z]+").search
HEADING = XPath("//h3")
shop_code = types.ModuleType("shop_code")
shop_code.prices = types.ModuleType("shop_code.prices")
shop_code.prices.gross = lambda net: net * 1.19
LOCK = threading.Lock()
url = "unused"

@dataclass
class Shop:
    currency: str
    def label(self):
        return self.currency.upper()

@functools.cache
def clean(text):
    return clean(text[1:]) if text[0] in {" ", "-", "."} else text.strip()

def read(shop, page, limit=80):
    with LOCK:
        price = shop_code.prices.gross(shop.label())
        return [clean(page.url)[:limit], SELECTORS, SINCE, PRICE, find_code, HEADING, price]

parse = functools.partial(read, Shop("eur"))
"""


def hashes(text):
    namespace = {"__name__": "__main__"}
    exec(compile(text, f"<cell {hash(text)}>", "exec"), namespace)  # noqa: S102
    return hash_code(namespace["parse"]), hash_code_and_values(namespace["parse"])


@pytest.mark.parametrize(
    ("old", "new", "changes_code", "changes_values"),
    [
        ("import functools", "# A comment.\n\nimport functools", False, False),
        ('"unused"', '"other"', False, False),
        ('"h1"', '"h2"', False, True),
        ("2026", "2025", False, True),
        ("0-9", "1-9", True, True),
        ("A-Z", "a-z", False, True),
        ("80", "90", False, True),
        ('"eur"', '"usd"', False, True),
        ("//h3", "//h4", False, True),
        ("1.19", "1.07", True, True),
        ("upper", "lower", True, True),
        ("strip", "title", True, True),
        ('"-"', '"+"', True, True),
    ],
)
def test_an_edit_changes_the_hash_only_if_it_could_change_the_records(old, new, changes_code, changes_values):
    before, after = hashes(MODULE), hashes(MODULE.replace(old, new))
    assert (before[0] != after[0], before[1] != after[1]) == (changes_code, changes_values)


def test_a_constant_and_a_module_that_is_imported_late_are_part_of_the_code(tmp_path: Path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for selector, helper in [("h1", "A = 1"), ("h1", "A = 1"), ("h2", "A = 1"), ("h1", "A = 22")]:
        (tmp_path / "late_helper.py").write_text(helper)
        module = {"__name__": "__main__", "SELECTOR": selector}
        exec("def parse(page):\n    import json, late_helper\n    return SELECTOR", module)  # noqa: S102
        hashes.add(hash_code(module["parse"]))
    assert len(hashes) == 3
