"""What the console keeps of a run, in bounded memory: figures for each sweep, and like failures as one group."""

import bisect
import math
import re
from collections import Counter
from dataclasses import dataclass, field

from orchestrator.model.result import BAD_STATUSES, STATUSES, Result, describe_seconds, time_unit
from orchestrator.report.text import headline

MAX_GROUPS = 20
_EXAMPLES = 3
_MEASURED = 20  # cases of a sweep that get a line each
_NUMBERS = re.compile(r"\[[^\]]*\]|\d[\w.,+-]*")


@dataclass
class Group:
    label: str
    message: str
    worst: Result  # of equally bad ones, the earliest in suite order
    rank: tuple[float, ...]  # of that one; a lower rank is worse
    count: int = 0
    others: list[str] = field(default_factory=list)


class Groups:
    """Results whose messages differ only in their numbers. If there are too many groups, the worst are kept."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, ...], Group] = {}
        self.left_out = 0

    def add(self, sweep: str, label: str, message: str, position: int, result: Result) -> None:
        key, rank = (sweep, label, _NUMBERS.sub("", message)), (*(-each for each in severity(result)), position)
        group = self._groups.get(key)
        if group is None:
            self._groups[key] = Group(label, message, result, rank, count=1)
            if len(self._groups) > MAX_GROUPS:
                self.left_out += self._groups.pop(max(self._groups, key=lambda key: self._groups[key].rank)).count
            return
        if rank < group.rank:
            group.message, group.rank, group.worst, result = message, rank, result, group.worst
        if len(group.others) < _EXAMPLES:
            group.others.append(result["id"])
        group.count += 1

    def in_order(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda group: group.rank)


def severity(result: Result) -> tuple[float, float]:
    """How many times its limit a failure misses by, and then its largest error. A failure with no limit is infinite."""
    if result["status"] not in BAD_STATUSES:
        return 0, 0
    if result["kind"] == "regression" and "baseline" in result:
        return float(result["baseline"]["ratio"]), 0
    if "missed_by" in result:
        return result["missed_by"], 0
    outputs = [(float(output.get("share", 0)), output) for output in result.get("outputs", {}).values()]
    wrong = [(share, output) for share, output in outputs if output["mismatches"] or share > 1]
    misses = ((share if share > 1 else math.inf, float(output["max_abs"])) for share, output in wrong)
    return max(misses, default=(math.inf, math.inf))


@dataclass
class SweepFigures:
    counts: Counter[str] = field(default_factory=Counter)
    done: int = 0
    gflops: float = 0.0
    measured: list[tuple[int, str]] = field(default_factory=list)  # the first, by position
    unlisted: int = 0

    def add_measured(self, position: int, result: Result) -> None:
        axes = result["id"][len(f"{result['suite']}/{result['name']}") : -len(f"@{result['device']}")]
        bisect.insort(self.measured, (position, f"{axes} {_describe_measurement(result)}"))
        self.unlisted += len(self.measured[_MEASURED:])
        del self.measured[_MEASURED:]

    def describe_measured(self) -> list[str]:
        """A lone case has its figures on the sweep's own line."""
        lines = [line for _, line in self.measured] if self.done > 1 else []
        return lines + [f"... and {self.unlisted:,} more, which summary.json lists"] * bool(self.unlisted)

    def describe(self, last: Result) -> str:
        parts = [describe_counts(self.counts)]
        if self.done == 1 and self.measured:
            parts.append(_describe_measurement(last))
        elif self.done == 1 and (times := last.get("time")) and last["iterations"]["run"] > 1:
            parts.append(", ".join(f"{key} {describe_seconds(times[key])}" for key in ("mean", "min", "max")))
        if self.gflops >= 0.1:
            parts.append(f"{'up to ' if self.done > 1 else ''}{self.gflops:,.1f} GFLOP/s")
        return "; ".join(parts)


class Digest:
    def __init__(self) -> None:
        self.failures, self.warnings, self.skips = Groups(), Groups(), Groups()
        self._sweeps: dict[str, SweepFigures] = {}

    def add(self, sweep: str, size: int, position: int, result: Result) -> SweepFigures | None:
        """Gives the sweep's figures once this was its last case."""
        status = result["status"]
        figures = self._sweeps.get(sweep) or self._sweeps.setdefault(sweep, SweepFigures())
        figures.counts[status] += 1
        figures.done += 1
        if "baseline" in result or "interval" in result.get("time", ()):
            figures.add_measured(position, result)
        if status == "passed":
            figures.gflops = max(figures.gflops, result.get("gflops", 0))
            for warning in result.get("warnings", ()):
                self.warnings.add(sweep, warning["kind"], warning["message"], position, result)
        elif status in BAD_STATUSES:
            self.failures.add(sweep, result["kind"], headline(result), position, result)
        elif status == "skipped":
            self.skips.add("", "skipped", headline(result), position, result)
        return self._sweeps.pop(sweep) if figures.done == size else None


def sweep_of(result: Result) -> str:
    return f"{result['suite']}/{result['name']}@{result['device']}"


def _describe_measurement(result: Result) -> str:
    parts = []
    if "interval" in (times := result.get("time", {})):
        scale, unit = time_unit(times["median"])
        median, low, high = (f"{seconds * scale:#.4g}".rstrip(".") for seconds in (times["median"], *times["interval"]))
        parts.append(f"median {median} {unit} ({low} to {high})")
    if baseline := result.get("baseline"):
        parts.append(f"{float(baseline['ratio']):.2f}x the baseline's {baseline['metric']}")
    return ", ".join(parts)


def describe_counts(counts: Counter[str] | dict[str, int]) -> str:
    words = {"error": "error" if counts["error"] == 1 else "errors"}
    return (
        ", ".join(f"{counts[status]:,} {words.get(status, status)}" for status in STATUSES if counts[status])
        or "no cases"
    )
