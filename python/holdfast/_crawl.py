"""`holdfast.crawl`."""

import os
from collections.abc import Mapping
from typing import Any

from . import _fingerprint, _script
from ._answer import Handler, check_handler
from ._errors import UsageError
from ._job import Job
from ._process import Process, Store
from ._source import Source, SourceArgument
from ._worker import Worker


def crawl(
    source: SourceArgument,
    *,
    parse: Handler | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    db: str | os.PathLike[str] | None = None,
    again: bool = False,
    accept: bool = False,
    retry_now: bool = False,
    progress: bool = True,
) -> Job:
    """Runs a job to its end, as `holdfast crawl` does. However it is stopped, the same call resumes it.

    Args:
        source: A source file, a URL, a list of URLs or its file, or a dict with the keys of a source file.
        parse: A function that takes each Page, and yields or returns its records and links.
        settings: For a URL or a list, the keys of a source file.
        name: The source's name. Calls with the same name share a job, and their differences are applied as edits.
            Without one, a call with other inputs gets a job of its own.
        db: A SQLite file or a postgres:// URL. By default, HOLDFAST_DB or else holdfast.db.
        again: Start a new job if the last one has finished, and wait for every retry however long that takes.
        accept: Accept a large drop in records since the last job.
        retry_now: Make scheduled retries due at once.
        progress: Show progress and messages on stderr. Warnings and tracebacks are shown in any case.

    Raises:
        UsageError: If the source cannot be used.
        Error: If the store or the disk fails. Pages that fail are no error: they degrade the job.
    """
    if _script.IS_RUN_BY_HOLDFAST:
        raise UsageError("a handler's script cannot start a crawl; move the call to another file, or use parse=")
    inputs = Source.read(source, settings)
    call = inputs.call()
    function_hash = None
    if parse is not None:
        check_handler(parse)
        call["handler"] = f"parse-{_fingerprint.hash_code(parse)[:16]}"
    if name is None and "name" not in inputs.settings:
        function_hash = None if parse is None else _fingerprint.hash_code_and_values(parse)
        if variant := inputs.variant(function_hash):
            call["variant"] = variant

    flags = {"--again": again, "--accept": accept, "--retry-now": retry_now, "--quiet": not progress}
    arguments = ["crawl", "--json", *(flag for flag, is_given in flags.items() if is_given)]
    if name is not None:
        arguments.append(f"--name={name}")
    arguments += inputs.arguments(has_parse=parse is not None)
    store = Store(os.environ.get("HOLDFAST_DB", "") if db is None else os.fspath(db), os.getcwd())

    with Process(store, arguments, call, inputs.secrets) as process:
        if parse is None:
            return Job(store, process.run(), None)
        worker = Worker(parse, process)
        try:
            return Job(store, process.run(worker.submit), worker.first_error)
        finally:
            worker.stop()
            if function_hash is not None:
                _fingerprint.ignore_own_changes(parse, function_hash)
