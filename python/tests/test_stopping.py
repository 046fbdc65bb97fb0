"""Ctrl-C, kills and notebooks: the binary ends with Python, and the same call resumes."""

import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from conftest import PATIENCE, python, write
from holdfast._binary import find_binary
from jupyter_client.manager import start_new_kernel

# While the file `hold` exists, the function does not return from the last page.
SCRIPT = """
    import os, sys, time
    import holdfast

    LABELS = {"new", "used", "broken"}

    def parse(page):
        if page.url.endswith("/last") and os.path.exists("hold"):
            if os.fork() == 0:
                time.sleep(60)
                os._exit(0)
            print("holding", flush=True)
            time.sleep(60)
        yield {"labels": sorted(LABELS)}
        yield page.follow("/last")

    job = holdfast.crawl(sys.argv[1], parse=parse, settings={"retry": {"backoff": []}})
    print(job.id, len(list(job.records())), job.details["retries"])
"""

# The binary, as the only process that holds the named pipe `alive` open.
WRAPPER = '#!/bin/sh\nexec "{binary}" "$@" 9>alive\n'


def is_readable(file):
    return bool(select.select([file], [], [], PATIENCE)[0])


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGKILL)],
    ids=["Ctrl-C", "SIGINT to Python alone", "SIGKILL"],
)
def test_the_binary_ends_with_python_and_the_same_call_resumes(site, send, number):
    write("job.py", SCRIPT)
    write("hold", "")
    write("wrapper", WRAPPER.format(binary=find_binary()))
    os.chmod("wrapper", 0o755)
    os.mkfifo("alive")
    with (
        open(os.open("alive", os.O_RDONLY | os.O_NONBLOCK), "rb") as alive,
        open("messages", "w+") as messages,
        subprocess.Popen(
            [sys.executable, "job.py", site.url()],
            env={**os.environ, "HOLDFAST_BINARY": "./wrapper"},
            stdout=subprocess.PIPE,
            stderr=messages,
            start_new_session=True,
            # A shell that runs the tests in the background has them ignore SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        ) as process,
    ):
        try:
            assert is_readable(process.stdout) and process.stdout.readline() == b"holding\n"
            send(process.pid, number)
            assert process.wait(PATIENCE) == -number
            assert is_readable(alive) and alive.read() == b""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        messages.seek(0)
        assert number == signal.SIGKILL or "its work is saved" in messages.read()

    os.remove("hold")
    resumed = python("job.py", site.url())
    assert resumed.stdout == "1 2 0\n" and "resuming job 1" in resumed.stderr
    assert site.hits == {"/": 1, "/last": 2}


def test_a_notebook_shows_progress_is_interrupted_and_resumes(site, monkeypatch, tmp_path):
    for variable in ("JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    released = threading.Event()
    site.pages["/item/2"] = lambda: released.wait(PATIENCE) and "<title>late</title>"
    define = "import holdfast\ndef parse(page):\n    print('read a page')\n    yield {'text': page.text}"
    crawl = f"job = holdfast.crawl({site.items(3)}, parse=parse)\nprint(job.id, len(list(job.records())), 'records')"
    manager, client = start_new_kernel(startup_timeout=PATIENCE)

    def run_cell(code, interrupt_at=None):
        texts = []

        def on_output(message):
            nonlocal interrupt_at
            texts.append(message["content"].get("text", ""))
            if interrupt_at and interrupt_at in "".join(texts):
                interrupt_at = None
                manager.interrupt_kernel()

        reply = client.execute_interactive(code, timeout=PATIENCE, output_hook=on_output, stop_on_error=False)
        return reply["content"].get("ename"), "".join(texts)

    try:
        run_cell(define)
        error, shown = run_cell(crawl, interrupt_at="job 1: 2 of 3 done")
        assert error == "KeyboardInterrupt" and "read a page" in shown and "its work is saved" in shown
        released.set()
        run_cell(define)
        error, shown = run_cell(crawl)
        assert error is None and "resuming job 1" in shown and "1 3 records" in shown
    finally:
        released.set()
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert site.hits["/item/0"] == 1
