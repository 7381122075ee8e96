"""A case's `matrix`, `where` and `sample`: which combinations of values it has."""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from orchestrator.expression import Expression, ExpressionError, Scope
from orchestrator.model.errors import Place, Refused, refusal
from orchestrator.suite.axes import MAX_CASES, Axis, Choice, choice_of
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.document import CASE_NAMES
from orchestrator.suite.nodes import Problems, place_in
from orchestrator.suite.sampling import Pick, pairwise, scattered
from orchestrator.suite.substitution import substitute

MAX_AXES = 100
_SAMPLED_DEPENDENTS = 100_000  # a sample looks at no more cases of one pick


class Factor(NamedTuple):
    points: Iterator[Choice]  # in which the axes of one group vary, and no others
    size: int | None  # None if only going through them tells


class Matrix:
    """`scope` has the case's constants and its first device, on which dependent axes are tried for their names."""

    def __init__(self, written: Mapping[str, Any], place: Place, scope: Scope, book: Rulebook) -> None:
        self.place = place
        self.names: list[str] = []
        self.axes: list[Axis] = []
        self.where: tuple[Expression, Place] | None = None
        self.sample: str | int | None = None
        self._pairwise_picks: dict[str, list[dict[int, Choice]]] = {}
        if len(written) > MAX_AXES:
            raise refusal(place, f"a matrix may have at most {MAX_AXES} axes")
        problems = Problems()
        for key, spec in written.items():
            if spec is not None:
                with problems.collect():
                    spec = substitute(spec, scope, [*self.names, "device", "plugin"])
                    self._add(Axis(str(key), spec, place_in(written, key, place), book), scope)
        problems.refuse_if_any()

    def tables(self) -> list[str]:
        """The CSV files that its axes have read."""
        return [table for axis in self.axes for table in axis.tables]

    def _add(self, axis: Axis, scope: Scope) -> None:
        prefixes = itertools.islice(self._expand(scope, {}), 1000) if axis.reads else [Choice("", {})]
        choices = next(filter(None, (axis.choices({**scope, **prefix.values}) for prefix in prefixes)), None)
        rows = choices if isinstance(choices, list) else []
        axis.names = list(dict.fromkeys(name for row in rows for name in row.values)) or [axis.name]
        for name in axis.names:
            if name in self.names:
                raise refusal(axis.place, f"the axis '{name}' is defined twice")
            if name in CASE_NAMES or not name.isidentifier():
                raise refusal(axis.place, f"an axis cannot be called '{name}'; choose another name")
            self.names.append(name)
        self.axes.append(axis)

    def reads(self) -> frozenset[str]:
        return frozenset().union(*(axis.reads for axis in self.axes), self.where[0].names if self.where else ())

    def without(self, names: Set[str]) -> "Matrix":
        """Unsampled, and without the axes and the `where` that are or read any of `names`, however indirectly."""
        rest, gone = copy.copy(self), set(names)
        rest.axes, rest.sample = [], None
        for axis in self.axes:
            if gone.isdisjoint(axis.reads.union(axis.names)):
                rest.axes.append(axis)
            else:
                gone.update(axis.names)
        rest.names = [name for name in self.names if name not in gone]
        if self.where and (self.sample or not gone.isdisjoint(self.where[0].names)):
            rest.where = None
        return rest

    def size(self, scope: Scope) -> int:
        """How many combinations will be tried. Counting stops soon after the limit."""
        if isinstance(self.sample, int):
            return min(self.sample, MAX_CASES + 1)
        if not self.sample:
            return self._tried(scope, {})
        sizes = list(map(len, self._independent(scope).values()))
        pairs = sum(a * b for a, b in itertools.combinations(sizes, 2))
        return pairs if pairs > MAX_CASES else sum(self._tried(scope, pinned) for pinned in self._pairwise(scope))

    def _tried(self, scope: Scope, pinned: Mapping[int, Choice]) -> int:
        """An axis that reads others is asked for its values only if those before it stay within the limit."""
        for number, axis in enumerate(self.axes):
            if axis.length is None and (total := self._count(scope, pinned, stop=number)) > MAX_CASES:
                return total
        return self._count(scope, pinned)

    def _count(self, scope: Scope, pinned: Mapping[int, Choice], stop: int = MAX_AXES) -> int:
        """From `stop` on, an axis whose length is not known counts as one value."""
        lengths = [1 if number in pinned else axis.length for number, axis in enumerate(self.axes)]
        last = max((number for number, length in enumerate(lengths[:stop]) if length is None), default=-1)
        trailing = math.prod(1 if length is None else length for length in lengths[last + 1 :])
        asked = self.axes[: last + 1]
        read_from = [frozenset[str]().union(*(x.reads for x in asked[number:])) for number in range(last + 2)]
        known: dict[tuple[int, str], int] = {}

        def count_from(number: int, values: dict[str, Any]) -> int:
            """The count depends only on the values that the remaining axes read, so each is made once."""
            if number > last:
                return trailing
            values = {name: value for name, value in values.items() if name in read_from[number]}
            if (key := (number, repr(values))) not in known:
                choices = [pinned[number]] if number in pinned else asked[number].choices({**scope, **values})
                if read_from[number + 1].isdisjoint(asked[number].names):
                    known[key] = len(choices) * count_from(number + 1, values) if choices else 0
                else:
                    # Later values are usually larger, and reach the limit sooner.
                    known[key] = _sum_to_limit(count_from(number + 1, values | x.values) for x in reversed(choices))
            return known[key]

        return count_from(0, {})

    def points(self, scope: Scope) -> Iterator[Choice]:
        if isinstance(self.sample, int):
            return iter(self._scattered(scope, self.sample))
        return (
            point for pinned in (self._pairwise(scope) if self.sample else [{}]) for point in self._kept(scope, pinned)
        )

    def factors(self, scope: Scope, ties: Iterable[frozenset[str]]) -> list[Factor]:
        """Groups of axes that nothing reads together, and each of whose combinations therefore need be checked once.

        `ties` are the sets of names that the case reads together. The groups' sizes multiply to the matrix's.
        """
        if self.sample or len(self.axes) < 2 or not (base := next(self.points(scope), None)):
            return [Factor(self.points(scope), None if self.sample else self._known_size(scope, {}))]
        groups = [{number} for number in range(len(self.axes))]
        where = self.where[0].names if self.where else frozenset()
        every_tie = (*ties, where, *(axis.reads.union(axis.names) for axis in self.axes))
        for names in dict.fromkeys(tie.intersection(self.names) for tie in every_tie):
            if tied := [group for group in groups if any(names.intersection(self.axes[each].names) for each in group)]:
                groups = [group for group in groups if group not in tied] + [set[int]().union(*tied)]
        held = [choice_of({name: base.values[name] for name in x.names if name in base.values}) for x in self.axes]
        pins = ({number: choice for number, choice in enumerate(held) if number not in group} for group in groups)
        return [Factor(self._kept(scope, pinned), self._known_size(scope, pinned)) for pinned in pins]

    def _known_size(self, scope: Scope, pinned: Mapping[int, Choice]) -> int | None:
        free = [axis for number, axis in enumerate(self.axes) if number not in pinned]
        is_filtered = self.where and (not pinned or any(self.where[0].names.intersection(x.names) for x in free))
        may_repeat = any(axis.reads and axis.length is not None for axis in free)
        return None if is_filtered or may_repeat else self._count(scope, pinned)

    def nearest(self, target: Mapping[str, Any], scope: Scope) -> Choice | None:
        """The combination with these values, which need not be the axes' own, if `where` allows it.

        An axis that reads others takes the greatest of its values that is not above the target's.
        """
        values: dict[str, Any] = {}
        try:
            for axis in self.axes:
                wanted = {name: target[name] for name in axis.names if name in target}
                if axis.reads:
                    if not (choices := axis.choices({**scope, **values})):
                        return None
                    fitting = [choice.values for choice in choices if _is_within(choice.values, wanted)]
                    wanted = wanted if wanted in fitting else (fitting or [choices[0].values])[-1]
                values |= wanted
            return choice_of(values) if not self.where or self._holds({**scope, **values}) else None
        except Refused:  # such as a division by a value that the suite never has
            return None

    def _kept(self, scope: Scope, pinned: Mapping[int, Choice]) -> Iterator[Choice]:
        points = self._expand(scope, pinned)
        return (point for point in points if self._holds({**scope, **point.values})) if self.where else points

    def _holds(self, scope: Scope) -> bool:
        assert self.where
        condition, place = self.where
        try:
            return condition.holds(scope)
        except ExpressionError as error:
            given = ", ".join(f"{name}={scope[name]}" for name in self.names if name in condition.names & scope.keys())
            raise refusal(place, f"{error} (with {given})" if given else str(error)) from None

    def _expand(self, scope: Scope, pinned: Mapping[int, Choice]) -> Iterator[Choice]:
        """The cross product of the axes, where those in `pinned` have only that choice."""
        points: Iterator[Choice] = iter([Choice("", {})])
        for number, axis in enumerate(self.axes):
            points = _extended(points, axis, scope, [pinned[number]] if number in pinned else None)
        return points

    def _independent(self, scope: Scope) -> dict[int, Sequence[Choice]]:
        """Samples are drawn from these axes, without ever listing their whole product."""
        return {number: axis.choices(scope) for number, axis in enumerate(self.axes) if not axis.reads}

    def _scattered(self, scope: Scope, count: int) -> list[Choice]:
        free = self._independent(scope)

        def cases_of(pick: Pick) -> Iterator[Choice]:
            return itertools.islice(self._kept(scope, _pinned(free, pick)), max(_SAMPLED_DEPENDENTS, count))

        with self._refusing_overflow():
            return scattered(list(map(len, free.values())), cases_of, count)

    def _pairwise(self, scope: Scope) -> list[dict[int, Choice]]:
        if scope["device"] not in self._pairwise_picks:
            free = self._independent(scope)
            # Only the axes that something reads can make a combination impossible.
            bound = [not self.reads().isdisjoint(self.axes[number].names) for number in free]
            with self._refusing_overflow():
                picks = pairwise(
                    list(map(len, free.values())), bound, lambda pick: any(self._kept(scope, _pinned(free, pick)))
                )
            self._pairwise_picks[scope["device"]] = [_pinned(free, pick) for pick in picks]
        return self._pairwise_picks[scope["device"]]

    @contextlib.contextmanager
    def _refusing_overflow(self) -> Iterator[None]:
        try:
            yield
        except OverflowError as error:
            raise refusal(self.place, str(error)) from None


def _sum_to_limit(counts: Iterable[int]) -> int:
    total = 0
    for count in counts:
        if (total := total + count) > MAX_CASES:
            break
    return total


def _is_within(values: Mapping[str, Any], limits: Mapping[str, Any]) -> bool:
    pairs = ((value, limits.get(name)) for name, value in values.items())
    return all(value <= limit if type(value) is type(limit) is int else value == limit for value, limit in pairs)


def _pinned(axes: Mapping[int, Sequence[Choice]], pick: Pick) -> dict[int, Choice]:
    return {number: axes[number][index] for number, index in zip(axes, pick, strict=True)}


def _extended(points: Iterator[Choice], axis: Axis, scope: Scope, only: Sequence[Choice] | None) -> Iterator[Choice]:
    for label, values in points:
        prefix = f"{label}," if label else ""
        for text, more in only or axis.choices({**scope, **values} if axis.reads else scope):
            yield Choice(prefix + text, {**values, **more})
