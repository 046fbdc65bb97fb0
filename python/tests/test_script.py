"""`@holdfast.handler`, in the script that a rule's `command` names."""

import holdfast
from conftest import fields, python, write

NOISY = """
    print("before the import")
    print('{"url": "like an answer"}')
    print("no line break", end="")
    import ctypes, os, subprocess, sys
    from concurrent.futures import ThreadPoolExecutor
    import holdfast

    libc = ctypes.CDLL(None)
    libc.puts(b"from C, before the decorator")
    early_child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, bufsize=0)

    @holdfast.handler
    def parse(page):
        print("from Python")
        libc.puts(b"from C")
        libc.fflush(None)
        os.system("echo from a child; cat")
        early_child.stdin.write(b"from a child that has the real stdout\\n")
        with ThreadPoolExecutor() as pool:
            yield {"title": pool.submit(defined_later, page).result()}
        if page.url.endswith("/"):
            yield page.follow("/next", carry={"category": "lämps"})

    def defined_later(page):
        return page.text[7:-8]

    print("after the decorator")
"""


def crawl_with(script, urls):
    write("parse.py", script)
    return holdfast.crawl(urls, settings={"retry": {"backoff": []}, "page": [{"command": ["python3", "parse.py"]}]})


def test_nothing_that_a_script_prints_breaks_the_protocol(site):
    job = crawl_with(NOISY, [site.url()])
    assert fields(job) == [{"category": "lämps", "title": "/next"}, {"title": "/"}]


def test_an_exception_fails_its_page_with_its_place_and_the_script_reads_on(site):
    script = """
        import holdfast

        @holdfast.handler
        def parse(page):
            return {"share": 1 / int(page.url[-1])}
    """
    job = crawl_with(script, site.items(3))
    assert "parse.py, line 6, in parse: ZeroDivisionError" in job.reasons[0].message
    assert fields(job, partial=True) == [{"share": 0.5}, {"share": 1}]


def test_a_script_that_fails_after_its_handler_reads_no_page(site):
    script = "import holdfast\nholdfast.handler(lambda page: {'a': 1})\nopen('prices.csv')"
    job = crawl_with(script, site.items(1))
    assert job.record_count == 0 and "FileNotFoundError" in job.reasons[0].message


def test_a_script_can_be_imported_and_its_handler_called():
    write("parse.py", "import holdfast\n@holdfast.handler\ndef parse(page):\n    yield page.follow(page.text)")
    ran = python("-c", "import holdfast, parse; print(*parse.parse(holdfast.Page('https://shop.example/', '/a')))")
    assert ran.stdout == "Link(url='/a', rule=None, carry=None)\n"
