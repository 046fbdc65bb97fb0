"""`crawl(parse=...)`."""

import json
import threading
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import holdfast
import pytest
from conftest import PATIENCE, fields, python, titles, write

NO_RETRIES = {"retry": {"backoff": []}}


@dataclass
class Offer:
    price: Decimal
    since: date


def test_a_function_gives_records_and_links_and_may_print(site, capsys):
    site.pages["/"] = "<a href=/not-asked-for>Lamps</a>"

    def parse(page):
        print("reading", page.url)
        if page.url == site.url():
            yield page.follow("/a", carry={"category": "lamps"})
            yield page.follow("/none")
        elif page.url.endswith("/none"):
            yield page.empty()
        else:
            record = {}
            for record["n"] in (page.data["category"], page.body.decode()):
                yield record
            yield Offer(Decimal("1.10"), date(2026, 1, 2))

    assert fields(holdfast.crawl(site.url(), parse=parse)) == [
        {"category": "lamps", "n": "<title>/a</title>"},
        {"category": "lamps", "n": "lamps"},
        {"category": "lamps", "price": "1.10", "since": "2026-01-02"},
    ]
    assert set(site.hits) == {"/", "/a", "/none"}
    assert f"reading {site.url('/a')}" in capsys.readouterr().out


def test_a_source_files_rule_checks_and_types_the_functions_records(site):
    write("s.toml", f"start = ['{site.url()}']\n[[page]]\nhandler = 'parse'\nfields.price = {{ type = 'number' }}")
    assert fields(holdfast.crawl("s.toml", parse=lambda page: {"price": "$1.50"})) == [{"price": 1.5}]


def test_another_function_or_another_value_in_its_closure_gets_another_job(site):
    def labelled(label):
        return lambda page: {"title": label}

    functions = [labelled("a"), labelled("b"), lambda page: {"title": "c"}, labelled("a")]
    jobs = [holdfast.crawl(site.url(), parse=function) for function in functions]
    assert [(job.id, titles(job)) for job in jobs] == [(1, ["a"]), (2, ["b"]), (3, ["c"]), (1, ["a"])]


def test_a_function_that_keeps_state_keeps_its_job(site):
    seen = []

    def parse(page):
        seen.append(page.url)
        return {"title": "a"}

    assert [holdfast.crawl(site.url(), parse=parse).id for _ in range(2)] == [1, 1]
    assert seen == [site.url()]


def test_an_exception_is_shown_once_and_with_a_name_the_corrected_function_reads_only_the_failed_pages(site, capsys):
    def faulty(page):
        if not page.url.endswith("0"):
            raise ValueError("no price in \x1b[31m")
        return {"title": "old"}

    job = holdfast.crawl(site.items(3), parse=faulty, settings=NO_RETRIES, name="shop")
    shown = capsys.readouterr().err
    assert shown.count("Traceback") == 1 and "in faulty" in shown and "ValueError: no price in \\x1b" in shown
    with pytest.raises(holdfast.Degraded, match="handler_failed") as raised:
        job.records()
    assert isinstance(raised.value.__cause__, ValueError) and "\x1b" not in shown + str(raised.value)

    job = holdfast.crawl(site.items(3), parse=lambda page: {"title": "new"}, settings=NO_RETRIES, name="shop")
    assert titles(job) == ["new", "new", "old"]


def test_each_mistake_costs_only_its_page_and_names_its_remedy(site):
    def reject(page):
        raise holdfast.Reject("sold out", reason="not_found")

    def leave(page):
        raise SystemExit(3)

    mistakes = [
        (reject, "not_found", "sold out"),
        (leave, "handler_failed", "SystemExit: 3"),
        (lambda page: None, "check_failed", "page.empty()"),
        (lambda page: "/next", "handler_failed", "the handler gave a str"),
        (lambda page: page.follow(None), "handler_failed", "must be a str, not NoneType"),
        (lambda page: {"a": {1}}, "handler_failed", "cannot hold a set"),
        (lambda page: {"a": float("inf")}, "handler_failed", "float Infinity"),
        (lambda page: {"a": "\ud800"}, "handler_failed", "surrogates"),
        (lambda page: [page.next_page("/1"), page.next_page("/2")], "handler_failed", "one next page"),
    ]
    urls = site.items(len(mistakes))
    functions = {url: mistake[0] for url, mistake in zip(urls, mistakes)}
    functions[site.url("/good")] = lambda page: {"title": "good"}
    job = holdfast.crawl(list(functions), parse=lambda page: functions[page.url](page), settings=NO_RETRIES)
    dead = {request["url"]: request for request in job.dead_requests()}
    for url, (_, reason, complaint) in zip(urls, mistakes):
        assert dead[url]["reason"] == reason and complaint in dead[url]["last_error"], dead[url]
    assert titles(job, partial=True) == ["good"]


def test_a_call_that_hangs_is_ended_and_the_pages_that_waited_for_it_pass(site, capsys):
    has_ended = threading.Event()

    def parse(page):
        if page.url.endswith("/0"):
            try:
                while True:
                    time.sleep(0.01)
            finally:
                has_ended.set()
        return {"title": page.url}

    job = holdfast.crawl(site.items(5), parse=parse, settings={**NO_RETRIES, "fetch": {"timeout": "2s"}})
    assert titles(job, partial=True) == site.items(5)[1:]
    assert "no answer within 2s" in job.reasons[0].message
    assert "time.sleep(0.01)" in capsys.readouterr().err and has_ended.wait(PATIENCE)


def test_an_async_function_is_refused(site):
    async def parse(page):
        yield {}

    with pytest.raises(TypeError, match="cannot be async"):
        holdfast.crawl(site.url(), parse=parse)


def test_the_recipe_that_ports_a_scrapy_spider(site):
    for number, path, pager in [(1, "/offers", "<a rel=next href='?page=2'>Next</a>"), (2, "/offers?page=2", "")]:
        offer = f"<article class=offer><h2>Lamp {number}</h2><a href=/offers/{number}>See</a></article>"
        site.pages[path] = f"{offer}{pager}<footer></footer>"
        site.pages[f"/offers/{number}"] = f"<h1>Desk lamp {number}</h1><b class=price>${number}.50</b>"
    recipe = Path(__file__).parents[2] / "examples/recipes/scrapy_port.py"
    write("port.py", recipe.read_text().replace("https://shop.example", site.url("")))
    ran = python("port.py")
    assert ran.returncode == 0, ran.stderr
    records = map(json.loads, Path("offers.jsonl").read_text().splitlines())
    assert sorted((record["label"], record["title"], record["price"]) for record in records) == [
        ("Lamp 1", "Desk lamp 1", "$1.50"),
        ("Lamp 2", "Desk lamp 2", "$2.50"),
    ]
