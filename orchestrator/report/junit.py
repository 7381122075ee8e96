"""`junit.xml`, valid against Jenkins' schema. junit-xml builds the cases, a few at a time."""

import functools
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from junit_xml import TestCase, TestSuite

from orchestrator.model.result import BAD_STATUSES, Result, error
from orchestrator.report.journal import Summary
from orchestrator.report.text import clean, headline

_ROOM = 25_000_000  # GitLab refuses a file of 30 MB, and the last chunk may reach past this
_CHUNK, _PLAIN_CHUNK = 16, 500  # cases
_OPENING = 400  # bytes, about, for a suite's own tags
_COUNTED_AS = {"failed": "failures", "error": "errors", "skipped": "skipped", "xfailed": "skipped", "passed": "passed"}


class _Piece(NamedTuple):
    """Some neighbouring cases of one suite."""

    suite: str
    xml: bytes
    counts: Counter[str]
    seconds: float


def write(summary: Summary, path: Path, room: int = _ROOM) -> None:
    """What has no `room` goes to further files. Then the failures come first, in case CI reads only this one."""
    incomplete = [] if summary.reason is None else [_about_the_run("incomplete", summary.reason)]
    pieces = _pieces(itertools.chain(summary.cases(), incomplete))
    _write(pieces, path, room, summary.duration)
    if next(pieces, None):
        is_bad = any(summary.counts[status] for status in BAD_STATUSES)
        bad = (result for result in (summary.cases() if is_bad else ()) if result["status"] in BAD_STATUSES)
        others = (result for result in summary.cases() if result["status"] not in BAD_STATUSES)
        pieces = _pieces(itertools.chain(incomplete, bad, others))
        for number, first in enumerate(pieces, 1):
            part = path.with_name(f"junit.part{number}.xml") if number > 1 else path
            _write(itertools.chain([first], pieces), part, room)


def write_error(kind: str, message: str, path: Path) -> None:
    """A report of a run that has no results, so that CI never reads an earlier run's."""
    _write(_pieces([_about_the_run(kind, message)]), path, _ROOM)


def _about_the_run(kind: str, message: str) -> Result:
    names = {"id": "the run as a whole", "suite": "orchestrator", "name": "run", "device": ""}
    return {**names, "axes": {}, **error(kind, message)}  # type: ignore[typeddict-item]


def _pieces(results: Iterable[Result]) -> Iterator[_Piece]:
    for suite, run in itertools.groupby(results, itemgetter("suite")):
        while chunk := list(itertools.islice(run, _PLAIN_CHUNK)):
            is_plain = _are_plain_passes(chunk)
            for part in [chunk] if is_plain else (chunk[at : at + _CHUNK] for at in range(0, len(chunk), _CHUNK)):
                xml = _plain_passes(part) if is_plain or _are_plain_passes(part) else _test_cases(part)
                counts = Counter(map(_COUNTED_AS.__getitem__, map(itemgetter("status"), part)))
                yield _Piece(suite, xml.encode(), counts, sum(map(itemgetter("duration"), part)))


def _write(pieces: Iterator[_Piece], path: Path, room: int, seconds: float | None = None) -> None:
    """Takes pieces until `room` is used up. Counts come before the cases, which therefore wait in a file."""
    with tempfile.SpooledTemporaryFile(1 << 22) as body, path.open("wb") as out:
        taken: list[tuple[_Piece, int]] = []
        for piece in pieces:
            size = body.write(piece.xml)
            if taken and (last := taken[-1][0]).suite == piece.suite:
                piece = piece._replace(counts=last.counts + piece.counts, seconds=last.seconds + piece.seconds)
                size += taken.pop()[1]
            taken.append((piece._replace(xml=b""), size))
            if body.tell() + _OPENING * len(taken) > room:
                break
        counts = sum((suite.counts for suite, _ in taken), Counter[str]())
        seconds = sum(suite.seconds for suite, _ in taken) if seconds is None else seconds
        out.write(b'<?xml version="1.0" encoding="utf-8"?>\n')
        out.write(_opening("testsuites", "accel-orchestrator", counts, seconds, "failures", "errors"))
        body.seek(0)
        for suite, size in taken:
            out.write(_opening("testsuite", suite.suite, suite.counts, suite.seconds, "failures", "errors", "skipped"))
            out.writelines(body.read(min(size - done, 1 << 20)) for done in range(0, size, 1 << 20))
            out.write(b"</testsuite>\n")
        out.write(b"</testsuites>\n")


def _opening(tag: str, name: str, counts: Counter[str], seconds: float, *counted: str) -> bytes:
    totals = {"tests": str(counts.total()), **{key: str(counts[key]) for key in counted}}
    element = ElementTree.Element(tag, {"name": clean(name), **totals, "time": f"{seconds:.3f}"})
    return ElementTree.tostring(element, "unicode").removesuffix(" />").encode() + b">\n"


def _rendered(tests: Iterable[TestCase], flaky: Iterable[str | None] = ()) -> str:
    suite = TestSuite("", list(tests)).build_xml_doc()
    suite.attrib.clear()  # Jenkins refuses junit-xml's own
    for element, message in itertools.zip_longest(suite, flaky):
        element.tail = "\n"
        if message:  # as Maven's Surefire marks a late pass
            mark = ElementTree.Element("flakyFailure", type="flaky", message=message)
            ElementTree.SubElement(mark, "stackTrace").text = message
            element.insert(0, mark)
    return ElementTree.tostring(suite, "unicode").removeprefix("<testsuite>").removesuffix("</testsuite>")


def _are_plain_passes(results: list[Result]) -> bool:
    """Whether they have nothing to say and nothing to escape."""
    ids = [result["id"] for result in results if result["status"] == "passed" and "warnings" not in result]
    text = "".join(ids)
    return len(ids) == len(results) and text.isprintable() and not any(mark in text for mark in '<>&"')


def _test_cases(results: list[Result]) -> str:
    return _rendered(map(_test_case, results), map(_flakiness, results))


def _plain_passes(results: Iterable[Result]) -> str:
    return "".join(
        [_PASS % (result["id"], _seconds(result), _class(result["suite"], result["name"])) for result in results]
    )


def _flakiness(result: Result) -> str | None:
    warnings = result.get("warnings", ()) if result["status"] == "passed" else ()
    return next((clean(warning["message"]) for warning in warnings if warning["kind"] == "flaky"), None)


# Filling in what junit-xml makes of one pass is ten times as fast as having it make each.
_PASS = _rendered([TestCase("%s", "%s", 1)]).replace("1.000000", "%f")


@functools.lru_cache(16)
def _class(suite: str, name: str) -> str:
    """Jenkins splits it at its last dot into a package and a class."""
    return f"{suite.replace('.', '_')}.{name.replace('.', '_')}"


def _seconds(result: Result) -> float:
    """junit-xml leaves out a time of zero, which some readers require."""
    return result["duration"] or 1e-6


def _test_case(result: Result) -> TestCase:
    test = TestCase(clean(result["id"]), _class(result["suite"], result["name"]), _seconds(result))
    status = result["status"]
    if "warnings" in result:
        test.stderr = clean("\n".join(f"{warning['kind']}: {warning['message']}" for warning in result["warnings"]))
    if status == "passed":
        return test
    # Neither may be empty, or junit-xml writes a failure as a pass.
    title = clean(headline(result)) or status
    body = clean(result.get("message", "") + (f"\n\nrerun: {result['rerun']}" if "rerun" in result else "")) or title
    if status == "failed":
        test.add_failure_info(title, body, result["kind"])
    elif status == "error":
        test.add_error_info(title, body, result["kind"])
    else:
        test.add_skipped_info(f"xfail: {title}" if status == "xfailed" else title, body)
    test.stdout = clean(result.get("log", ""))
    return test
