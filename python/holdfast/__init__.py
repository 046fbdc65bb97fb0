"""Run the holdfast crawler from Python, and write its handlers.

    job = holdfast.crawl("offers.toml")
    frame = pandas.DataFrame(job.records())

The package starts the `holdfast` binary, which does all the fetching, checking and storing.
"""

from ._crawl import crawl
from ._errors import Degraded, Error, Finding, Unfinished, UsageError
from ._job import Job
from ._page import Empty, Link, NextPage, Page, Reject
from ._script import handler

__all__ = [
    "Degraded",
    "Empty",
    "Error",
    "Finding",
    "Job",
    "Link",
    "NextPage",
    "Page",
    "Reject",
    "Unfinished",
    "UsageError",
    "crawl",
    "handler",
]

# Tracebacks show the public names.
for _exception in (Degraded, Error, Reject, Unfinished, UsageError):
    _exception.__module__ = __name__
