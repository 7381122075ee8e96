"""`report.html`: the page's own style and script, and the journal's cases as they are already encoded."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from orchestrator.report.digest import describe_counts
from orchestrator.report.journal import Summary

ROOM = 64 << 20  # bytes of cases, about 140,000 passing ones: a browser still opens that in a moment

_ASSETS = os.path.join(os.path.dirname(__file__), "assets")
_SCRIPTS = "dom words run filter overview grid bounds list plot heat detail speed main"
_HEAD = ("seed", "started", "duration", "reason", "counts", "devices", "shared", "notes")
_BATCH = 64

_START = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; \
script-src 'unsafe-inline'; img-src data:; base-uri 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Test report</title>
<style>%b</style>
<p id="unscripted">%b. The rest of this page needs JavaScript; if a server forbids that, download the file.</p>
"""


def write(summary: Summary, path: Path, room: int = ROOM) -> None:
    head = {key: getattr(summary, key) for key in _HEAD} | {"shard": summary.shard and str(summary.shard)}
    head["earlier"] = summary.first_earlier_failures()
    verdict = ("" if summary.complete else "Incomplete: ") + describe_counts(summary.counts)
    with path.open("wb") as out:
        out.write(_START % (_asset("page.css"), verdict.encode()))
        _embed(out, "run", orjson.dumps(head))
        # Before the cases, so that the verdict shows while they load.
        out.write(b"<script>\n'use strict';\n%b</script>\n" % b"".join(_asset(f"{x}.js") for x in _SCRIPTS.split()))
        start = out.tell()
        left_out: list[dict[str, Any]] = []
        if not _embed_cases(out, summary.encoded_cases(), room):
            from orchestrator.report.excerpt import Excerpt

            out.truncate(out.seek(start))
            excerpt = Excerpt(summary, room)
            _embed_cases(out, excerpt, room)
            left_out = excerpt.left_out()
        _embed(out, "left-out", orjson.dumps(left_out))


def _asset(name: str) -> bytes:
    with open(os.path.join(_ASSETS, name), "rb") as file:
        return file.read()


def _embed_cases(out: BinaryIO, cases: Iterable[bytes], room: int) -> bool:
    """Whether all had room."""
    cases = iter(cases)
    while batch := list(itertools.islice(cases, _BATCH)):
        if (room := room - sum(map(len, batch))) < 0:
            return False
        _embed(out, "cases", b"[%b]" % b",\n".join(batch))
    return True


def _embed(out: BinaryIO, name: str, encoded: bytes) -> None:
    # Only `<` can end the element, and JSON has it only in strings.
    safe = encoded.replace(b"<", b"\\u003c")
    out.write(b'<script type="application/json" class="%b">%b</script>\n' % (name.encode(), safe))
