"""`orchestrator.merge`: the shards of a run become the run."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from orchestrator.api.reports import Coverage, describe_faults, reporting_refusal, write_reports, written_reports
from orchestrator.api.run import StrPath, texts
from orchestrator.api.setup import load_registry
from orchestrator.model.errors import Place, Problem, Refused, refusal
from orchestrator.model.fingerprint import differences
from orchestrator.model.result import strict
from orchestrator.model.shard import Shard
from orchestrator.process.digests import CHANGING
from orchestrator.report import folder, journal
from orchestrator.report.console import Console, open_console
from orchestrator.report.journal import JOURNAL, Header, Journal, Summary

_SHOWN = 10


def merge(
    *folders: StrPath | Iterable[StrPath],
    output: StrPath = "results",
    plugins: StrPath | Iterable[StrPath] = (),
    console: TextIO | None = None,
) -> Summary:
    """Merge results folders as `orchestrator merge` does. Raises `Refused` for a repeated or foreign shard."""
    given, target = [Path(path) for each in folders for path in texts(each)], Path(output).absolute()
    if any(target.resolve() == each.resolve() for each in given):
        raise refusal(Place(str(output)), "this is one of the folders to merge; choose another with -o")
    with folder.claimed(Path(output)):
        with reporting_refusal(target):
            registry = load_registry(texts(plugins))
            header, found, gaps = _survey(given)
            header["reports"] = written_reports(registry)
            folder.refuse_to_overwrite(target, [JOURNAL, *header["reports"]], header["reports"])
        folder.clear(target, header["reports"])
        sizes = {name: count for name, (count, _) in header["fingerprint"]["sweeps"].items()}
        with Journal.begin(target, header) as merged, contextlib.closing(open_console(console, sizes)) as shown:
            merger = _Merger(merged, shown)
            gaps += filter(None, map(merger.add, found))
            gaps += _differing_code(merged.summary)
            reasons = [*(_first(gaps) or merger.coverage.shortfalls(header)), *describe_faults(merged.summary)]
            summary = merged.end(strict("; ".join(reasons)) or None, merger.longest)
        write_reports(summary, registry)
        shown.finish(summary)
    return summary


def _survey(folders: Sequence[Path]) -> tuple[Header, list[Path], list[str]]:
    """The header of the whole run, the folders that hold its shards, and what is missing."""
    headers = {place: header for place in folders if (header := journal.read_header(place))}
    if not headers:
        raise refusal(Place("merge"), f"none of these folders has a {JOURNAL}: {', '.join(map(str, folders))}")
    found: dict[Shard, Path] = {}
    problems, (first, whole) = [], next(iter(headers.items()))
    for place in filter(headers.__contains__, folders):
        shard = _shard(headers[place])
        if causes := list(_foreign(whole, headers[place])):
            problems += [Problem(Place(str(place)), f"this is not the run in {first}: {cause}") for cause in causes]
        elif shard in found:
            problems.append(Problem(Place(str(place)), f"shard {shard} is repeated: {found[shard]} has it too"))
        found[shard] = place
    if problems:
        raise Refused(*problems)
    shards = (Shard(number + 1, _shard(whole).of) for number in range(_shard(whole).of))
    gaps = [f"{place} has no {JOURNAL}" for place in folders if place not in headers]
    gaps += [f"shard {shard} is missing" for shard in shards if shard not in found]
    whole = whole.copy()
    whole.pop("shard", None)
    whole.pop("unsettled", None)
    if any(header.get("environment") != whole.get("environment") for header in headers.values()):
        whole.pop("environment", None)
    whole["started"] = min(header["started"] for header in headers.values())
    return whole, [found[shard] for shard in sorted(found)], gaps


def _shard(header: Header) -> Shard:
    return Shard.parse(header.get("shard", "1/1"))


def _foreign(first: Header, other: Header) -> Iterator[str]:
    if _shard(first).of != _shard(other).of:
        yield f"it is shard {_shard(other)}, and that is {_shard(first)}"
    yield from differences(first["fingerprint"], other["fingerprint"])


def _differing_code(summary: Summary) -> list[str]:
    """The fingerprint misses what code imports by a computed name. Installed libraries may differ between hosts."""
    changed = (path for path, digest in summary.files_read.items() if digest == CHANGING)
    own = (path for path in changed if path.endswith(".py") and not path.startswith("/"))
    return [f"the shards ran different versions of {path}" for path in own]


def _first(gaps: list[str]) -> list[str]:
    return gaps if len(gaps) <= _SHOWN else [*gaps[:_SHOWN], f"and {len(gaps) - _SHOWN:,} more"]


def _has_faults(info: dict[str, Any]) -> bool:
    return any(unit.keys() & {"faults", "resets", "unavailable"} for unit in (info, *info.get("units", {}).values()))


class _Merger:
    def __init__(self, merged: Journal, console: Console) -> None:
        self._merged, self._console = merged, console
        self.coverage = Coverage()
        self.longest = 0.0

    def add(self, place: Path) -> str | None:
        """Gives what the shard in this folder lacks, if anything."""
        if not (part := journal.read(place)):
            return f"{place} has no {JOURNAL}"
        merged, shard = self._merged, _shard(part.header)
        for name, info in part.devices.items():
            known = merged.summary.devices.get(name, {})
            # One that was absent says nothing of itself, and faults in any shard's lab should show.
            if "kind" not in known or ("kind" in info and _has_faults(info) and not _has_faults(known)):
                merged.add_device(name, info)
        merged.add_reads(part.files_read)
        for fault in part.faults:
            merged.add_fault(fault)
        lacking = shard.mask(part.header["total"])
        for count, (position, result) in enumerate(part.positioned_cases()):
            if lacking[position]:
                lacking[position] = 0
                merged.add(position, result)
                self._console.add(position, result)
                self.coverage.add(result)
            if not count % 1000:
                merged.flush()
                self._console.tick(merged.summary.counts)
        folder.copy_case_folders(place, merged.summary.folder)
        self.longest = max(self.longest, part.duration)
        if folder.is_stale(place):
            return f"the last run in {place} was refused or never began, so its results are older"
        if 1 in lacking:
            return f"shard {shard} has no result for {lacking.count(1):,} of its cases ({part.reason})"
        return None if part.complete or part.faults else f"shard {shard} is incomplete: {part.reason}"
