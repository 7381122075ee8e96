"""`orchestrator.diff`: what has changed between two stored runs."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.model.errors import Place, refusal, suggest
from orchestrator.model.result import BAD_STATUSES, STATUSES, Result, cost_of
from orchestrator.report import folder, summary_json
from orchestrator.report.difference import SORTS, Change, Difference
from orchestrator.report.text import headline
from orchestrator.timing.statistics import undisturbed

_GROWN = 2  # times the old error: another order of summation moves it by less
_RAN_RIGHT = (None, "regression", "expectation")  # the kinds of case whose speed means something


class _Speed(NamedTuple):
    metric: str
    clock: str | None
    value: float
    low: float
    high: float


class _Case(NamedTuple):
    """The little that is compared, since all the old run's cases are held."""

    status: str
    kind: str | None
    errors: tuple[tuple[str, float], ...]
    speed: _Speed | None

    @property
    def verdict(self) -> str:
        return f"{self.status} ({self.kind})" if self.kind else self.status


def diff(
    old: str | os.PathLike[str],
    new: str | os.PathLike[str],
    *,
    threshold: float = 0.1,
    fail_on: str | Iterable[str] = ("broken", "hidden", "slower"),
) -> Difference:
    """Compare two summaries, or results folders, as `orchestrator diff` does. Raises `Refused` for bad input."""
    gates = [fail_on] if isinstance(fail_on, str) else list(fail_on)
    for gate in gates:
        if gate not in SORTS:
            raise refusal(Place("--fail-on"), f"'{gate}' is no sort of change{suggest(gate, SORTS)}")
    if not 0 <= threshold < math.inf:
        raise refusal(Place("--threshold"), f"this must be 0 or more, such as 0.1 for 10%, and not {threshold}")
    before, after = _Stored(Path(old)), _Stored(latest := Path(new))
    folder.refuse_if_stale(latest if latest.is_dir() else latest.parent, latest)
    difference = Difference(before.outline, after.outline, notes=list(_notes(before, after)))
    earlier = {result["id"]: case for result, case in before.cases()}
    for result, case in after.cases():
        _compare(difference, result, earlier.pop(result["id"], None), case, threshold)
    gone = "removed" if after.outline["complete"] else "not-reached"
    for id, case in earlier.items():
        sort = "hidden" if gone == "removed" and case.status in BAD_STATUSES else gone
        difference.changes[sort].append(Change(id, "status", case.verdict, None))
    for sort, sign in (("slower", -1), ("less-accurate", -1), ("faster", 1)):
        difference.changes[sort].sort(key=lambda change: sign * (change.ratio or 0))
    if not after.outline["complete"] or any(difference.changes[gate] for gate in gates):
        difference.exit_status = 1
    elif not difference.compared:
        difference.exit_status = 5
    return difference


def _compare(difference: Difference, result: Result, old: _Case | None, new: _Case, threshold: float) -> None:
    def note(sort: str, metric: str, before: Any, after: Any, remark: str = "") -> None:
        difference.changes[sort].append(Change(result["id"], metric, before, after, remark))

    if sort := _change_of_status(old, new):
        note(sort, "status", old and old.verdict, new.verdict, headline(result) if "message" in result else "")
    if old is None or "skipped" in (old.status, new.status):
        return
    difference.compared += 1
    difference.still_failing += old.status in BAD_STATUSES and new.status in BAD_STATUSES
    if sort != "broken" and difference.old["seed"] == difference.new["seed"] and (grown := _grown(old, new)):
        note("less-accurate", "max_abs", *grown)
    was, now = old.speed, new.speed
    if was and now and (was.metric, was.clock) == (now.metric, now.clock):
        difference.timed += 1
        # The change must pass the threshold even between the nearest ends of the two intervals.
        if now.low > (1 + threshold) * was.high:
            note("slower", now.metric, was.value, now.value)
        elif was.low > (1 + threshold) * now.high:
            note("faster", now.metric, was.value, now.value)


def _change_of_status(old: _Case | None, new: _Case) -> str | None:
    if new.status in BAD_STATUSES and not (old and old.status in BAD_STATUSES):
        return "broken"
    if old is None:
        return "added"
    if new.status == "skipped" and old.status in BAD_STATUSES:
        return "hidden"
    if new.status == "passed" and old.status in (*BAD_STATUSES, "xfailed"):
        return "fixed"
    return None if old.verdict == new.verdict else "changed"


def _grown(old: _Case, new: _Case) -> tuple[float, float, str] | None:
    """Of the first output whose error has grown, which in a model is where the growth began."""
    before = dict(old.errors)
    grown = ((before[name], now, name) for name, now in new.errors if now > _GROWN * before.get(name, math.inf))
    return next(grown, None)


class _Stored:
    def __init__(self, path: Path) -> None:
        self._path = path
        head, self._results = summary_json.read(path)
        with summary_json.refusing_damage(path, "in its seed, counts or devices"):
            counts = {status: int(head["counts"][status]) for status in STATUSES}
            self.outline = {"path": str(path), "complete": head["complete"], "seed": head["seed"], "counts": counts}
            self.reason = str(head.get("reason", "no reason is given"))
            self.shard = head.get("shard")
            self.devices = {
                name: {"description": info["description"], **info["versions"]} for name, info in head["devices"].items()
            }
            self._models = {name for name, info in head["devices"].items() if info.get("kind") == "cost-model"}

    def cases(self) -> Iterator[tuple[Result, _Case]]:
        for result in self._results:
            with summary_json.refusing_damage(self._path, f"at {result['id']}"):
                if not all(isinstance(result.get(key, ""), str) for key in ("id", "status", "kind", "message")):
                    raise TypeError
                outputs = result.get("outputs", {}).items()
                errors = tuple((sys.intern(name), float(figures["max_abs"])) for name, figures in outputs)
                case = _Case(sys.intern(result["status"]), result.get("kind"), errors, self._speed(result))
            yield result, case

    def _speed(self, result: Result) -> _Speed | None:
        """A benchmark's time or a cost model's figure. The time of a few launches is too rough to compare."""
        if result.get("kind") not in _RAN_RIGHT:
            return None
        if "interval" in (time := result.get("time", {})):
            low, high = map(float, time["interval"])
            if samples := time.get("samples"):  # other work may have slowed all but a moment of the run
                low = min(low, undisturbed(samples))
            return _Speed("time", time["clock"], float(time["median"]), low, high)
        if result["device"] in self._models and (cost := cost_of(result.get("result", {}))):
            metric, value = cost
            return _Speed(metric, None, value, value, value)
        return None


def _notes(old: _Stored, new: _Stored) -> Iterator[str]:
    for name, run in (("old", old), ("new", new)):
        if not run.outline["complete"]:
            yield f"the {name} run is incomplete: {run.reason}"
        if run.shard and old.shard != new.shard:
            yield f"the {name} run is only shard {run.shard}"
    if old.outline["seed"] != new.outline["seed"]:
        yield f"the seeds differ, {old.outline['seed']} and {new.outline['seed']}, so errors are not compared"
    for device, now in new.devices.items():
        was = old.devices.get(device, now)
        for part in was | now:
            if was.get(part) != now.get(part):
                yield f"{device}: {part} was {was.get(part, 'absent')}, and is {now.get(part, 'absent')}"
