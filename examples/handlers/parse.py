"""Reads one page from each line of stdin, and answers with one line on stdout."""

import json
import re
import sys


def parse(body: str) -> dict[str, object]:
    if "</footer>" not in body:
        return {"failure": "the page has no footer"}
    offers = re.findall(r'<h2>(.*?)</h2><a href="(.*?)"', body)
    following = re.search(r'rel="next" href="(.*?)"', body)
    return {
        "records": [{"title": title, "url": url} for title, url in offers],
        "next": following and following[1],
        "empty": "no-results" in body,
    }


for line in sys.stdin:
    page = json.loads(line)
    print(json.dumps({"url": page["url"], **parse(page["body"])}), flush=True)
