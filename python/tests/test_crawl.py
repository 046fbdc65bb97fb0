"""`crawl` with each kind of source, and the job that it returns."""

import os
from datetime import timedelta
from pathlib import Path

import holdfast
import pytest
from conftest import fields, python, titles, write


def test_a_source_file_and_a_url_share_their_jobs_with_the_command(site, capsys):
    site.pages["/"] = "<title>Home</title><a href=/a>A</a>"
    write("offers.toml", f"start = ['{site.url('/b')}']")
    for source, expected in [(Path("offers.toml"), ["/b"]), (site.url(), ["/a", "Home"])]:
        assert python("-m", "holdfast", "crawl", str(source)).returncode == 0
        job = holdfast.crawl(source)
        assert job.is_verified and titles(job) == expected
        assert "to crawl again, pass again=True" in capsys.readouterr().err
    assert set(site.hits.values()) == {1}
    assert holdfast.crawl("offers.toml", again=True, progress=False).id == 3
    assert capsys.readouterr().err == ""


def test_a_list_has_one_job_in_any_order_and_another_list_has_another(site):
    urls = site.items(3)
    site.pages["/item/0"] = "<title>/item/0</title><a href=/item/9>not followed</a>"
    first = holdfast.crawl(urls)
    other = holdfast.crawl(urls[1:])
    assert holdfast.crawl(reversed(urls), settings={"fetch": {"delay": timedelta(0)}}).id == first.id
    assert titles(first) == ["/item/0", "/item/1", "/item/2"]
    assert titles(other) == ["/item/1", "/item/2"]
    assert site.hits["/item/0"] == 1


def test_a_named_list_is_edited_and_the_earlier_job_object_refuses_to_give_the_new_records(site):
    first = holdfast.crawl(site.items(2), name="mine")
    unread = first.records()
    second = holdfast.crawl(site.items(3)[1:], name="mine")
    assert (second.id, titles(second), site.hits["/item/1"]) == (first.id, ["/item/1", "/item/2"], 1)
    with pytest.raises(holdfast.Error, match="has changed since"):
        next(unread)


def test_a_dict_is_a_source_file_and_another_dict_is_another_job(site):
    site.pages["/"] = '<h1>Lämp "1"</h1><h2>Desk</h2>'

    def source(selector):
        field = {"select": selector, "regex": r"\S.*", "null_if": None}
        return {"start": [site.url()], "page": [{"fields": {'a "b".\U0001f4a1': field}}]}

    first, second = holdfast.crawl(source("h1")), holdfast.crawl(source("h2"))
    assert fields(first) == [{'a "b".\U0001f4a1': 'Lämp "1"'}]
    assert fields(second) == [{'a "b".\U0001f4a1': "Desk"}]
    assert holdfast.crawl(source("h1")).id == first.id


def test_secrets_in_a_dict_reach_the_site_but_neither_the_store_nor_the_messages(site, capsys):
    def source(token):
        headers = {"Authorization": f"Bearer {token}", "Cookie": "a=hunter2-b; c=hunter2-d", "X-Api-Key": "hunter2=="}
        start = {"url": site.url("/?q=lamp&api_key=hunter2%2Fe"), "json": {"q": "lamp", "password": "hunter2-f"}}
        return {"start": [start], "fetch": {"headers": headers}}

    job = holdfast.crawl(source("hunter2-a"))
    path, headers, body = site.requests[0]
    assert (path, body) == ("/?q=lamp&api_key=hunter2%2Fe", b'{"q":"lamp","password":"hunter2-f"}')
    assert {name: headers[name] for name in ("Authorization", "Cookie", "X-Api-Key")} == (
        source("hunter2-a")["fetch"]["headers"]
    )
    assert holdfast.crawl(source("hunter2-a")).id == job.id
    assert holdfast.crawl(source("hunter2-of-another-account")).id != job.id
    stored = b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())
    assert b"q=lamp" in stored and b"hunter2" not in stored
    assert "hunter2" not in capsys.readouterr().err


def test_a_degraded_job_gives_its_records_only_as_partial_until_it_is_retried(site):
    site.pages["/item/1"] = 404
    job = holdfast.crawl(site.items(2))
    with pytest.raises(holdfast.Degraded, match="not_found") as raised:
        job.records()
    assert [reason.code for reason in raised.value.reasons] == ["not_found"]
    with pytest.raises(holdfast.Degraded):
        job.export("out.csv")
    assert not list(Path().glob("out*"))
    job.export("out.csv", partial=True)
    assert "/item/0" in Path("out.csv").read_text() and titles(job, partial=True) == ["/item/0"]
    assert [request["url"] for request in job.dead_requests()] == [site.url("/item/1")]

    del site.pages["/item/1"]
    assert job.retry() == 1
    assert titles(holdfast.crawl(site.items(2))) == ["/item/0", "/item/1"]


def test_an_entry_that_is_no_url_degrades_the_job(site):
    job = holdfast.crawl(["# not a URL", "", site.url("/a")])
    assert [reason.code for reason in job.reasons] == ["bad_list_lines"]
    assert titles(job, partial=True) == ["/a"]


def test_an_unfinished_job_does_not_pass_for_whole(site):
    site.pages["/item/1"] = 503
    settings = {"retry": {"backoff": ["1h"]}}
    job = holdfast.crawl(site.items(2), settings=settings)
    with pytest.raises(holdfast.Unfinished, match="requests left: 1; the next attempt is due"):
        job.records()
    assert titles(job, partial=True) == ["/item/0"]
    del site.pages["/item/1"]
    assert holdfast.crawl(site.items(2), settings=settings, retry_now=True).is_verified


def test_a_job_finds_its_store_from_another_directory_and_can_be_read_in_part(site):
    job = holdfast.crawl(site.items(2), db="mine.db")
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    assert next(job.records())["status"] == 200
    job.export("out.jsonl")
    assert os.listdir() == ["out.jsonl"]


@pytest.mark.parametrize(
    ("source", "options", "error", "complaint"),
    [
        ("missing.toml", {}, holdfast.UsageError, "cannot read missing.toml"),
        ("a.toml", {"settings": {"fetch": {}}}, holdfast.UsageError, "put them into a.toml"),
        ({"strat": []}, {}, holdfast.UsageError, "did you mean `start`"),
        ({}, {}, holdfast.UsageError, "nothing to fetch"),
        ({"start": {"a"}}, {}, holdfast.UsageError, "`start` cannot be of type set"),
        ({"watch": {}}, {}, holdfast.UsageError, "holdfast watch"),
        ({}, {"name": "7"}, holdfast.UsageError, "add a letter"),
        ({"page": [{"fields": {"a": "b"}}]}, {"parse": len}, holdfast.UsageError, 'handler = "parse"'),
        ([], {}, holdfast.UsageError, "is empty"),
        ([float("nan")], {}, TypeError, "entry 0 of the list is a float"),
        (7, {}, TypeError, "cannot crawl"),
    ],
)
def test_bad_input_is_refused_before_a_store_is_made(source, options, error, complaint):
    with pytest.raises(error, match=complaint):
        holdfast.crawl(source, **options)
    assert os.listdir() == []


def test_a_store_or_a_binary_that_cannot_be_used_is_an_error(site, monkeypatch):
    write("notes.txt", "not a database\n" * 100)
    with pytest.raises(holdfast.Error, match=r"notes\.txt"):
        holdfast.crawl(site.url(), db="notes.txt")
    monkeypatch.setenv("HOLDFAST_BINARY", "./missing")
    with pytest.raises(holdfast.Error, match="HOLDFAST_BINARY names"):
        holdfast.crawl(site.url())
