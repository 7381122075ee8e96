"""`journal.jsonl`: each result as its case ends. Every report is streamed from it."""

import contextlib
import itertools
import time
import weakref
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict

import orjson

from orchestrator.model.errors import Place, refusal
from orchestrator.model.events import Fault
from orchestrator.model.fingerprint import Fingerprint
from orchestrator.model.folders import JOURNAL as JOURNAL
from orchestrator.model.result import BAD_STATUSES, STATUSES, Finding, Result, strict
from orchestrator.model.shard import Shard
from orchestrator.process.digests import CHANGING
from orchestrator.report.files import publish

FORMAT = 1

_CASE = b',"case":'
_REMEMBERED = 16 << 20  # bytes of a journal that is read only once for all the reports
_SHOWN_EARLIER = 100
_RESULT_KEYS = {"id", "suite", "name", "device", "axes", "status", "duration"}
_FAILURE_KEYS = {"kind", "message", "rerun"}


class Header(TypedDict):
    """The first line. It describes the whole run, also in a shard's journal."""

    format: int
    seed: int
    started: str
    total: int
    required: list[str]  # the devices that must run something
    fingerprint: Fingerprint
    shard: NotRequired[str]
    only: NotRequired[list[str]]  # the ids that --failed chose
    baseline: NotRequired[str]  # its digest
    reports: NotRequired[list[str]]  # the files that the run writes
    environment: NotRequired[dict[str, str]]  # left out if it is not known what the run depends on
    suites: NotRequired[list[str]]  # of this run and those whose failures it keeps, from the results folder
    unsettled: NotRequired[dict[str, list[str]]]  # sweeps that --failed must still run, but for these ids


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(eq=False)
class Summary:
    """A run's results. The cases stay on disk until they are asked for."""

    folder: Path
    header: Header = field(repr=False)
    duration: float = 0.0
    reason: str | None = "the run has not ended"  # why it is not complete
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATUSES, 0))
    devices: dict[str, dict[str, Any]] = field(default_factory=dict)
    shared: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on the last run in its folder, and on a cluster's hosts

    def __post_init__(self) -> None:
        self.seed, self.started = self.header["seed"], self.header["started"]
        self.shard = Shard.parse(self.header["shard"]) if "shard" in self.header else None
        self._offsets = array("q", [0]) * self.header["total"]
        self.faults: list[Fault] = []
        self.files_read: dict[str, str] = {}  # a digest of each, by its path from the suites' folder
        self.has_ended = False
        self.lacks_records = False  # whether a line is damaged that may not have been a result
        self._earlier = array("q")  # the offsets of the failures that were kept from earlier runs
        self._size = 0  # of the journal's whole lines
        self._remembered: tuple[object, list[bytes]] = None, []
        # Held open, so that this run's cases stay readable after another run has replaced the journal.
        self._journal = (self.folder / JOURNAL).open("rb")
        weakref.finalize(self, self._journal.close)

    @property
    def complete(self) -> bool:
        return self.reason is None

    @property
    def missing(self) -> int:
        """How many of its cases have no result."""
        total = self.header["total"]
        return (self.shard.mask(total).count(1) if self.shard else total) - sum(self.counts.values())

    @property
    def exit_status(self) -> int:
        if not self.complete or any(self.counts[status] for status in BAD_STATUSES):
            return 1
        is_empty_shard = self.shard and self.header["total"] and not any(self.counts.values())
        return 0 if self.counts["passed"] or self.counts["xfailed"] or is_empty_shard else 5

    def cases(self) -> Iterator[Result]:
        """Each case's entry in `summary.json`, in suite order."""
        return map(orjson.loads, self.encoded_cases())

    def encoded_cases(self) -> Iterator[bytes]:
        cases = map(self._encoded, filter(None, self._offsets))
        if self._size > _REMEMBERED:
            return cases
        if self._remembered[0] != (state := (self._size, sum(self.counts.values()))):
            self._remembered = state, list(cases)
        return iter(self._remembered[1])

    def positioned_cases(self) -> Iterator[tuple[int, Result]]:
        return ((position, orjson.loads(self._encoded(at))) for position, at in enumerate(self._offsets) if at)

    def earlier_failures(self) -> Iterator[Result]:
        """The failures of earlier runs in its folder that it has not run again."""
        selected = {result["id"] for result in self.kept_failures() if result.get("selected")}
        results = self.cases() if selected else ()
        settled = selected.intersection(result["id"] for result in results if result["status"] != "skipped")
        return (result for result in self.kept_failures() if not (result.get("selected") and result["id"] in settled))

    def kept_failures(self) -> Iterator[Result]:
        """All that it began with."""
        for offset in self._earlier:
            self._journal.seek(offset)
            yield orjson.loads(self._journal.readline())["earlier"]

    def first_earlier_failures(self) -> list[Result]:
        return list(itertools.islice(self.earlier_failures(), _SHOWN_EARLIER))

    def forget_all(self) -> None:
        self._offsets = array("q", [0]) * len(self._offsets)
        self.counts, self.files_read, self.faults = dict.fromkeys(STATUSES, 0), {}, []

    def forget(self, position: int) -> None:
        """Leave out the result at this position, if there is one."""
        if offset := self._offsets[position]:
            self.counts[orjson.loads(self._encoded(offset))["status"]] -= 1
            self._offsets[position] = 0

    def _encoded(self, offset: int) -> bytes:
        self._journal.seek(offset)
        return self._journal.readline().partition(_CASE)[2][:-2]

    def _take(self, entry: dict[str, Any]) -> None:
        """Account for the line that comes next in the journal."""
        if "case" in entry:
            position = entry["position"]
            if self._offsets[position]:
                self.forget(position)
            self.counts[entry["case"]["status"]] += 1
            self._offsets[position] = self._size
        elif "device" in entry:
            self.devices[entry["device"]] = entry["info"]
        elif "read" in entry:
            for path, digest in entry["read"].items():
                if self.files_read.setdefault(path, digest) != digest:
                    self.files_read[path] = CHANGING
        elif "fault" in entry:
            self.faults.append(Fault(entry["fault"], entry["sweeps"]))
        elif "earlier" in entry:
            self._earlier.append(self._size)
        elif "end" in entry:
            self.has_ended = True
            self.reason, self.duration = entry["end"]["reason"], entry["end"]["duration"]
        elif "resumed" in entry:
            self.reason, self.has_ended = Summary.reason, False


class Journal:
    """Adds to the journal of a summary, and keeps the summary up with it."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self._start = summary, time.monotonic() - summary.duration
        self._file = (summary.folder / JOURNAL).open("ab", buffering=0)
        self._file.truncate(summary._size)
        self._unwritten = bytearray()

    @classmethod
    def begin(cls, folder: Path, header: Header, earlier: Iterable[Result] = ()) -> Self:
        """Replace the folder's journal with that of a new run, which keeps these `earlier` failures."""
        return cls._replacing(folder, itertools.chain([dict(header)], ({"earlier": each} for each in earlier)))

    @classmethod
    def resume(cls, last: Summary, header: Header) -> Self:
        """The results that `last` has forgotten are left out, so that no later damage can bring them back."""
        entries = itertools.chain[dict[str, Any]](
            [dict(header)],
            ({"earlier": result} for result in last.kept_failures()),
            ({"device": name, "info": info} for name, info in last.devices.items()),
            [{"read": last.files_read}],
            ({"position": position, "case": result} for position, result in last.positioned_cases()),
            [{"resumed": now()}],
        )
        journal = cls._replacing(last.folder, entries)
        journal._start -= last.duration
        return journal

    @classmethod
    def _replacing(cls, folder: Path, entries: Iterable[dict[str, Any]]) -> Self:
        def write(path: Path) -> None:
            with path.open("wb") as file:
                file.writelines(map(_line, entries))

        publish(folder / JOURNAL, write)
        summary = read(folder)
        assert summary
        return cls(summary)

    def _write(self, entry: dict[str, Any]) -> None:
        line = _line(entry)
        self._unwritten += line
        self.summary._take(entry)
        self.summary._size += len(line)

    def add_device(self, name: str, info: dict[str, Any]) -> None:
        if self.summary.devices.get(name) != info:
            self._write({"device": name, "info": info})

    def add(self, position: int, result: Result) -> None:
        self._write({"position": position, "case": result})

    def add_reads(self, digests: dict[str, str]) -> None:
        known = self.summary.files_read
        if new := {path: digest for path, digest in digests.items() if known.get(path) != digest}:
            self._write({"read": new})

    def add_fault(self, fault: Fault) -> None:
        self._write({"fault": fault.message, "sweeps": fault.sweeps})

    def add_export(self, name: str, digest: str) -> None:
        self._write({"exported": name, "digest": digest})

    def flush(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: self._file.write(self._unwritten)]
        except OSError as error:
            raise JournalError(error.errno, error.strerror, self._file.name) from None

    def end(self, reason: str | None, duration: float | None = None) -> Summary:
        duration = round(time.monotonic() - self._start, 3) if duration is None else duration
        self._write({"end": {"complete": reason is None, "reason": reason, "duration": duration}})
        self.flush()
        return self.summary

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()


class JournalError(OSError):
    """The journal takes no more, and its summary is now ahead of it."""


def _line(entry: dict[str, Any]) -> bytes:
    """Only an entry that orjson refuses, or in which it may have written NaN as null, is converted first."""
    try:
        if b"null" not in (line := orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)):
            return line
    except TypeError:
        pass
    return orjson.dumps(strict(entry), option=orjson.OPT_APPEND_NEWLINE)


def read_header(folder: Path) -> Header | None:
    """None if no run has begun in `folder`."""
    path = folder / JOURNAL
    try:
        with path.open("rb") as journal:
            first = journal.readline()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise refusal(Place(str(path)), f"this journal cannot be read: {error.strerror}") from None
    return _header(first, path) if first.endswith(b"\n") else None


def read(folder: Path) -> Summary | None:
    """The run in `folder`, as far as it got. A damaged line is passed over, so that its case has no result."""
    if not (header := read_header(folder)):
        return None
    summary = Summary(folder.absolute(), header)
    with (folder / JOURNAL).open("rb") as journal:
        for line in journal:
            if line.endswith(b"\n"):  # a run that was killed may have left half of one
                _take_if_sound(summary, line)
                summary._size += len(line)
    if summary.complete and summary.missing:
        summary.reason = f"the journal is damaged, and lacks {summary.missing:,} of the results"
    return summary


def exports(folder: Path) -> Iterator[tuple[str, str]]:
    """The name and the digest of each file that `export` has written."""
    with (folder / JOURNAL).open("rb") as journal:
        for line in journal:
            if line.startswith(b'{"exported":'):
                with contextlib.suppress(ValueError, KeyError):
                    entry = orjson.loads(line)
                    yield entry["exported"], entry["digest"]


def _header(line: bytes, path: Path) -> Header:
    try:
        header: Header = orjson.loads(line)
        if header["format"] > FORMAT:
            raise refusal(Place(str(path)), "a later release wrote this journal; upgrade to read it")
        fingerprint = header["fingerprint"]
        whole = header.keys() >= Header.__required_keys__ and fingerprint.keys() >= Fingerprint.__required_keys__
        if whole and header["total"] == sum(count for count, _ in fingerprint["sweeps"].values()):
            return header
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise refusal(Place(str(path)), "this is not the journal of a run, or its first line is damaged")


def _take_if_sound(summary: Summary, line: bytes) -> None:
    try:
        entry = orjson.loads(line)
        if "earlier" in entry and not entry["earlier"].keys() > _RESULT_KEYS | _FAILURE_KEYS:
            raise ValueError
        if "case" not in entry or (
            entry["case"].keys() >= _RESULT_KEYS
            and (entry["case"]["status"] not in BAD_STATUSES or entry["case"].keys() >= _FAILURE_KEYS)
            and entry["position"] >= 0
            and line.startswith(b'{"position":%d%b' % (entry["position"], _CASE))
            and line.endswith(b"}}\n")
        ):
            summary._take(entry)
            return
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    summary.lacks_records |= not line.startswith(b'{"position":')
