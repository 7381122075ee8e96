"""What a person watching a run sees: a live bar on a terminal, plain lines anywhere else."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, cast

from orchestrator.model.case import FAILURES, folder_name
from orchestrator.model.result import BAD_STATUSES, Finding, Result
from orchestrator.report.digest import Digest, Group, describe_counts, sweep_of
from orchestrator.report.journal import Summary
from orchestrator.report.text import clean, one_line

_HEARTBEAT = 30  # seconds between the lines that show a CI job to be alive
_MESSAGE_LINES, _LOG_LINES, _LINE_LENGTH = 30, 15, 400


class Console:
    """The plain form. With no stream it shows nothing. `sizes` has the number of cases in each sweep."""

    def __init__(self, stream: TextIO | None, sizes: Mapping[str, int]) -> None:
        self._stream, self._sizes, self._total = stream, sizes, sum(sizes.values())
        self._digest = Digest()
        self._last_line = time.monotonic()

    def _print(self, text: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        if self._stream:
            print(clean(text), file=self._stream, flush=True)

    def note(self, text: str) -> None:
        self._print(f"note {one_line(text)}", "yellow")

    def add(self, position: int, result: Result) -> None:
        sweep = sweep_of(result)
        size = self._sizes[sweep]
        if figures := self._digest.add(sweep, size, position, result):
            bad = any(figures.counts[status] for status in BAD_STATUSES)
            mark, style = (
                ("FAIL", "red") if bad else ("skip", "yellow") if figures.counts["skipped"] == size else ("ok", "")
            )
            self._print(f"{mark:<4} {sweep}: {figures.describe(result)}", style)
            for line in figures.describe_measured():
                self._print(f"       {line}")

    def tick(self, counts: dict[str, int]) -> None:
        if time.monotonic() - self._last_line > _HEARTBEAT:
            self._print(f"...  {sum(counts.values()):,} of {self._total:,}: {describe_counts(counts)}")

    def close(self) -> None:
        """End the display of progress."""

    def finish(self, summary: Summary) -> None:
        digest = self._digest
        for groups, style in ((digest.skips, "yellow"), (digest.warnings, "yellow"), (digest.failures, "bold red")):
            for group in groups.in_order():
                count = f" ({group.count:,} cases like this)" if group.count > 1 else ""
                self._print(f"\n{group.label}: {group.worst['id']}{count}", style)
                for line in (
                    _failure_lines(group, summary.folder) if groups is digest.failures else [f"| {group.message}"]
                ):
                    self._print(f"  {line}".rstrip())
            if groups.left_out:
                self._print(f"\n... and {groups.left_out:,} more of other sorts, which summary.json lists", style)
        for finding in summary.shared:
            self._print(_describe_shared(finding), "bold")
        ending = "; nothing ran" if summary.exit_status == 5 else ""
        if summary.reason:
            ending = "; incomplete: " + "\n  | ".join(clean(summary.reason).split("\n"))
        style = {0: "bold green", 5: "bold yellow"}.get(summary.exit_status, "bold red")
        shard = f"shard {summary.shard}: " if summary.shard else ""
        self._print(f"\n{shard}{describe_counts(summary.counts)} in {summary.duration:.1f} s{ending}", style)
        self._print(f"Reports are in {_shown(summary.folder)}")


def _failure_lines(group: Group, results: Path) -> Iterator[str]:
    result = group.worst
    # The bar keeps CI from reading a line that a kernel wrote as a command.
    yield from (f"| {line}" for line in _abridged(result["message"], _MESSAGE_LINES))
    if log := result.get("log", "").strip():
        yield "output:"
        yield from (f"| {line}" for line in _abridged(log, _LOG_LINES))
    yield from (f"also: {id}" for id in group.others)
    yield f"rerun: {result['rerun']}"
    if (bundle := results / FAILURES / folder_name(result["id"])).exists():
        yield f"bundle: {_shown(bundle)}"


def _shown(path: Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def _describe_shared(finding: Finding) -> str:
    others = f"; so do {finding['passing']:,} passing cases" if finding["passing"] else ", and no passing case does"
    quoted = finding["when"].replace("'", "''")
    text = f"{finding['sweep']}: all {finding['failures']:,} failures ({finding['kind']}) have {finding['condition']}"
    return f"\n{text}{others}\n  when: '{quoted}'"


def _abridged(text: str, limit: int) -> list[str]:
    lines = [line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}..." for line in clean(text).split("\n")]
    return lines if len(lines) <= limit else [*lines[: limit // 2], "...", *lines[-(limit // 2) :]]


class TerminalConsole(Console):
    def __init__(self, stream: TextIO, sizes: Mapping[str, int]) -> None:
        from rich import console, progress  # slow to import, and CI never needs it

        super().__init__(stream, sizes)
        self._rich = console.Console(file=stream, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        self._bar = progress.Progress(
            *columns, progress.TextColumn("{task.description}"), console=self._rich, transient=True
        )
        self._task = self._bar.add_task("", total=self._total)
        self._bar.start()

    def _print(self, text: str, style: str = "") -> None:
        self._rich.print(clean(text), style=style)

    def tick(self, counts: dict[str, int]) -> None:
        done = sum(counts.values())
        self._bar.update(self._task, completed=done, description=describe_counts(counts) if done else "")

    def close(self) -> None:
        self._bar.stop()


class _Forgiving:
    """A stream whose failures are passed over: the run and its reports matter more than a reader who has left."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()


def open_console(stream: TextIO | None, sizes: Mapping[str, int]) -> Console:
    if stream is None:
        return Console(None, sizes)
    live = stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
    return (TerminalConsole if live else Console)(cast(TextIO, _Forgiving(stream)), sizes)
