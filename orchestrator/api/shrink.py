"""Lowers a failing case's integer axes for as long as it fails in the same way."""

import contextlib
import itertools
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.api.setup import load_registry, make_assignment
from orchestrator.model.case import FAILURES, Case
from orchestrator.model.errors import Place, refusal
from orchestrator.model.result import BAD_STATUSES, Outcome
from orchestrator.model.selection import Selection
from orchestrator.report import folder
from orchestrator.schedule.supervisor import Limits, Supervisor
from orchestrator.schedule.worker import WorkerPool
from orchestrator.suite.axes import Choice, choice_of
from orchestrator.suite.plan import Sweep, make_plan

_EVERY_VALUE_TO = 64

Axes = dict[str, Any]
Knob = tuple[str, int | None]  # an axis, and for a shape, which of its sizes


class Failure(NamedTuple):
    case: Case
    outcome: Outcome

    @property
    def way(self) -> tuple[str, str]:
        """What must stay the same: the kind and, of an error, what it says apart from numbers and shapes."""
        headline = self.outcome["message"].partition("\n")[0] if self.outcome["status"] == "error" else ""
        return self.outcome["kind"], re.sub(r"\[[^\]]*\]|\([^)]*\)|-?\d[\d.,]*", "", headline)


class Shrunk(NamedTuple):
    first: Outcome
    smallest: Failure | None  # None if the case does not fail
    tried: int = 0
    bundle: Path | None = None


def shrink(selection: Selection, seed: int, output: Path, on_progress: Callable[[Failure], object]) -> Shrunk:
    """The smallest case's bundle is added to the results folder, whose reports stay as they are."""
    sweeps = make_plan(selection, load_registry(selection.plugins))
    if (count := sum(sweep.count for sweep in sweeps)) != 1:
        raise refusal(Place("--case"), f"shrink needs exactly one case, but {count} are selected; give its whole id")
    (sweep,) = sweeps
    with WorkerPool() as pool, tempfile.TemporaryDirectory() as scratch:
        search = _Search(sweep, pool, seed, scratch)
        ((case, first),) = search.outcomes([choice_of(next(sweep.cases()).axes)])
        if first["status"] not in BAD_STATUSES:
            return Shrunk(first, None)
        smallest = search.smallest(Failure(case, first), on_progress)
        list(search.outcomes([choice_of(smallest.case.axes)], bundles=True))
        made, kept = Path(scratch, FAILURES, smallest.case.folder_name), None
        if made.exists():
            with folder.claimed(output):
                kept = shutil.copytree(made, output / FAILURES / made.name, dirs_exist_ok=True)
    return Shrunk(first, smallest, len(search.tried), kept)


class _Trials:
    """A source for the supervisor: one sweep's case at points of our own choosing."""

    def __init__(self, sweep: Sweep, points: list[Choice]) -> None:
        self.device, self.count, self.required = sweep.device, len(points), True
        self._sweep, self._points = replace(sweep, keep=None), points

    def cases(self, info: Mapping[str, Any] | None = None) -> Iterator[Case]:
        return (case._replace(xfail=None) for case in self._sweep.cases(info, self._points))


class _Search:
    def __init__(self, sweep: Sweep, pool: WorkerPool, seed: int, scratch: str) -> None:
        self.tried: set[str] = set()
        self._sweep, self._pool = sweep, pool
        registry = sweep.template.suite.registry
        self._assignment = make_assignment(registry, seed, scratch)
        self._limits = Limits(1, {sweep.device: registry.slots(sweep.device)})

    def outcomes(self, points: list[Choice], *, bundles: bool = False) -> Generator[tuple[Case, Outcome], None, None]:
        """One worker runs them, so they come in order."""
        assignment = self._assignment._replace(bundles=bundles)
        with contextlib.closing(self._pool):
            for finished in Supervisor([_Trials(self._sweep, points)], self._pool, assignment, self._limits).run():
                for _, case, outcome in finished:
                    self.tried.add(choice_of(case.axes).label)
                    yield case, outcome

    def smallest(self, best: Failure, on_progress: Callable[[Failure], object]) -> Failure:
        improved = True
        while improved:
            improved = False
            for knobs in self._knob_sets(best.case.axes):
                while better := self._lower(best, knobs):
                    best, improved = better, True
                    on_progress(best)
        return best

    def _knob_sets(self, axes: Axes) -> list[list[Knob]]:
        """Each size alone, and then in proportion with others, since `where` or the operator may tie them."""
        knobs: list[Knob] = []
        for name, value in axes.items():
            if type(value) is int:
                knobs.append((name, None))
            elif isinstance(value, list) and all(type(size) is int for size in value):
                knobs += [(name, index) for index in range(len(value))]
        together = [*map(list, itertools.combinations(knobs, 2)), *[knobs] * (len(knobs) > 2)]
        return [[knob] for knob in knobs] + together

    def _lower(self, best: Failure, knobs: list[Knob]) -> Failure | None:
        axes = best.case.axes
        sizes = [_read(axes, knob) for knob in knobs]
        common = math.gcd(*sizes) if min(sizes) > 0 else 0
        template = self._sweep.template
        scope = template.scope(self._sweep.device)
        lowered = ([size // common * value for size in sizes] for value in _values_below(common))
        near = (template.matrix.nearest(_with(axes, knobs, values), scope) for values in lowered)
        points = {point.label: point for point in near if point and point.label not in self.tried}
        with contextlib.closing(self.outcomes(list(points.values()))) as outcomes:
            for case, outcome in outcomes:
                is_lower = all(_read(case.axes, knob) < _read(axes, knob) for knob in knobs)
                if is_lower and outcome["status"] in BAD_STATUSES and Failure(case, outcome).way == best.way:
                    return Failure(case, outcome)
        return None


def _read(axes: Axes, knob: Knob) -> int:
    name, index = knob
    return axes[name] if index is None else axes[name][index]  # type: ignore[no-any-return]


def _with(axes: Axes, knobs: list[Knob], values: list[int]) -> Axes:
    changed = dict(axes)
    for (name, index), value in zip(knobs, values, strict=True):
        changed[name] = value if index is None else [*changed[name][:index], value, *changed[name][index + 1 :]]
    return changed


def _values_below(current: int) -> list[int]:
    """From 1 up. Failures come and go with alignment, so halving alone would miss the smallest."""
    powers = [1 << bits for bits in range(current.bit_length())]
    values = {*range(1, _EVERY_VALUE_TO + 1), *(current - step for step in (*range(1, 17), *powers))}
    values |= {power + step for power in powers for step in (-1, 0, 1)} | {current // power for power in powers}
    # Fractions of the current value keep to conditions such as n % 100 == 0.
    values |= {
        current // parts * kept for parts in range(2, _EVERY_VALUE_TO) if not current % parts for kept in (1, parts - 1)
    }
    return sorted(value for value in values if 1 <= value < current)
