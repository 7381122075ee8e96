"""What has changed between two runs, as a table, as Markdown and as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from orchestrator.model.result import describe_seconds, strict
from orchestrator.report.digest import describe_counts
from orchestrator.report.text import code_span, markdown_table, one_line

# Each sort of change, with its heading.
SORTS = {
    "broken": "New failures",
    "hidden": "Failures that no longer run",
    "slower": "Slower",
    "less-accurate": "Errors that have grown",
    "changed": "Other changes of status",
    "removed": "Removed",
    "not-reached": "Not reached",
    "fixed": "Fixed",
    "faster": "Faster",
    "added": "Added",
}

_ID_LENGTH, _NOTE_LENGTH = 200, 120
_COMMENT_LENGTH = 60_000  # GitHub refuses a comment of more than 65,536 characters


class Change(NamedTuple):
    id: str
    metric: str  # `status`, `max_abs`, `time`, `cycles` or `seconds`
    old: str | float | None  # None where that run lacks the case
    new: str | float | None
    note: str = ""  # a failure's first line, or an output's name

    @property
    def ratio(self) -> float | None:
        if isinstance(self.old, str | None) or isinstance(self.new, str | None):
            return None
        return self.new / self.old if self.old else float("inf")


@dataclass
class Difference:
    old: dict[str, Any]  # each run's `path`, `complete`, `seed` and `counts`
    new: dict[str, Any]
    changes: dict[str, list[Change]] = field(default_factory=lambda: {sort: [] for sort in SORTS})
    notes: list[str] = field(default_factory=list)
    compared: int = 0  # cases that ran in both
    timed: int = 0  # those of them whose speed could be compared
    still_failing: int = 0
    exit_status: int = 0


def as_json(difference: Difference) -> str:
    def entry(change: Change) -> Any:
        return {**change._asdict(), **({} if change.ratio is None else {"ratio": change.ratio})}

    changes = {sort: [strict(entry(change)) for change in each] for sort, each in difference.changes.items()}
    whole = {"format": 1, **strict({**vars(difference), "changes": None}), "changes": changes}
    return orjson.dumps(whole).decode()


def as_table(difference: Difference, limit: int) -> str:
    lines = [f"{name}: {one_line(run['path'])}: {describe_counts(run['counts'])}" for name, run in _runs(difference)]
    lines += [f"note: {one_line(note)}" for note in difference.notes]
    for heading, rows, more in _sections(difference, limit):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", heading]
        for row in rows:
            id, old, new, note = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            # The bar keeps CI from reading a case's name as a command.
            lines.append(f"| {id}  {old} -> {new}  {note}".rstrip())
        lines += [more] * bool(more)
    return "\n".join([*lines, "", _conclusion(difference)])


def as_markdown(difference: Difference, limit: int) -> str:
    lines = [f"### {_conclusion(difference)}", ""]
    lines += [
        f"- {name} ({code_span(run['path'])}): {describe_counts(run['counts'])}" for name, run in _runs(difference)
    ]
    lines += [f"- note: {code_span(note)}" for note in difference.notes[:limit]]
    for heading, rows, more in _sections(difference, limit):
        lines += ["", f"#### {heading}", *markdown_table(["Case", "Old", "New", ""], rows)]
        lines += ["", more] * bool(more)
    text = "\n".join(lines)
    listed = min(limit, max(len(difference.notes), *map(len, difference.changes.values())))
    return text if len(text) <= _COMMENT_LENGTH or listed <= 1 else as_markdown(difference, listed * 3 // 4)


def _runs(difference: Difference) -> list[tuple[str, dict[str, Any]]]:
    return [("old", difference.old), ("new", difference.new)]


def _sections(difference: Difference, limit: int) -> Iterator[tuple[str, list[list[str]], str]]:
    for sort, changes in difference.changes.items():
        if changes:
            more = f"... and {len(changes) - limit:,} more" if len(changes) > limit else ""
            yield f"{SORTS[sort]}: {len(changes):,}", [_row(change) for change in changes[:limit]], more


def _row(change: Change) -> list[str]:
    note = change.note
    if (ratio := change.ratio) is not None and 0 < ratio < float("inf"):
        note = f"{f'{ratio:,.1f}x' if ratio >= 2 else f'{ratio - 1:+.1%}'} {note}"
    values = (_value(change.metric, value) for value in (change.old, change.new))
    return [one_line(change.id, _ID_LENGTH), *values, one_line(note.strip(), _NOTE_LENGTH)]


def _value(metric: str, value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return one_line(value or "absent")
    if metric in ("time", "seconds"):
        return describe_seconds(value)
    return f"{value:,.0f} cycles" if metric == "cycles" else f"{value:.3g}"


def _conclusion(difference: Difference) -> str:
    parts = [f"{len(each):,} {sort.replace('-', ' ')}" for sort, each in difference.changes.items() if each]
    text = ", ".join(parts) or "No change"
    text += f"; {difference.still_failing:,} still failing" * bool(difference.still_failing)
    text += f"; compared {difference.compared:,} case{'s' * (difference.compared != 1)}, {difference.timed:,} for speed"
    return text + "".join(f"; the {name} run is incomplete" for name, run in _runs(difference) if not run["complete"])
