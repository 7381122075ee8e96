"""Finds the clauses that may hold for a case, without trying each of them."""

import ast
import bisect
import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Set
from typing import Any, NamedTuple

from orchestrator.expression import Expression, ExpressionError, Scope, expression
from orchestrator.suite.comparisons import comparison_of, key_of
from orchestrator.suite.conditions import Clause, Term, expression_of

_MAX_PRODUCT = 100  # of the lists, or the `or`s, in one clause, by all of whose combinations it is filed
_LITERAL_START = re.compile(
    r"""\^ ([\w/:-]{1,200}) (?![*?{])  # letters that are not optional, and then anything but an outermost |
    (?: [^|()\[\\] | \\. | \[[^]\\]+\] | \([^()\[\\#]*\) )*""",
    re.VERBOSE,
)


class _Group(NamedTuple):
    """Clauses that read the same names, and that ask about the same things."""

    needs: frozenset[str]
    names: frozenset[str]
    subjects: tuple[Expression, ...]  # each of which must have one of certain values
    has_tag: bool
    measure: Expression | None  # which must lie in a certain range


class _Entry(NamedTuple):
    low: float
    high: float
    clause: Clause


class _Bucket:
    """The clauses of a group that ask for the same values."""

    def __init__(self) -> None:
        self.entries: list[_Entry] = []

    @functools.cached_property
    def _in_order(self) -> tuple[list[_Entry], list[float]]:
        """Sorted by their lower ends, with the highest upper end so far."""
        entries = sorted(self.entries, key=lambda entry: entry.low)
        return entries, list(itertools.accumulate((entry.high for entry in entries), max))

    def around(self, value: Any) -> list[_Entry]:
        if type(value) not in (int, float):
            return self.entries
        entries, highest = self._in_order
        span = entries[bisect.bisect_left(highest, value) : bisect.bisect_right(entries, value, key=lambda x: x.low)]
        return [entry for entry in span if value <= entry.high]


class Index:
    """`variables` are the names that have one value for all cases."""

    def __init__(self, clauses: Iterable[Clause], variables: Scope) -> None:
        self._groups: dict[_Group, dict[tuple[Hashable, ...], _Bucket]] = {}
        for clause in clauses:
            for terms in _branches(clause):
                self._add(clause, [term for term in terms if "info" not in term.names], variables)
        self._by_name: dict[str, list[_Group]] = {}
        for group in self._groups:
            # Any name that it needs would do. The longest is least likely to be one that all cases have.
            self._by_name.setdefault(max(sorted(group.needs), key=len, default=""), []).append(group)

    def _add(self, clause: Clause, terms: list[Term], variables: Scope) -> None:
        required, tag = _required_values(terms, variables)
        measure, low, high = _required_range(terms)
        group = _Group(clause.needs, clause.names, tuple(required), bool(tag), measure)
        buckets = self._groups.setdefault(group, defaultdict(_Bucket))
        for key in itertools.product(*required.values(), *tag):
            buckets[key].entries.append(_Entry(low, high, clause))

    def within(self, names: Set[str]) -> "Index":
        """The part that can hold for cases with these names."""
        part, groups = Index((), {}), (group for name in ("", *names) for group in self._by_name.get(name, ()))
        part._groups = {group: self._groups[group] for group in groups if group.needs <= names}
        return part

    def ties(self) -> list[frozenset[str]]:
        """The sets of names that are read together."""
        return [group.names for group in self._groups]

    def clauses(self) -> Iterator[Clause]:
        return (x.clause for buckets in self._groups.values() for bucket in buckets.values() for x in bucket.entries)

    def candidates(self, scope: Scope) -> Iterator[Clause]:
        for group, buckets in self._groups.items():
            if not group.needs <= scope.keys():
                continue
            try:
                key = tuple([key_of(subject(scope)) for subject in group.subjects])
                keys = [(*key, tag) for tag in scope["tags"]] if group.has_tag else [key]
            except ExpressionError:  # each clause then says for itself whether that matters
                keys = list(buckets) if all(subject.names <= scope.keys() for subject in group.subjects) else []
            for key in keys:
                if key in buckets:
                    yield from (entry.clause for entry in buckets[key].around(_measured(group, scope)))


def _measured(group: _Group, scope: Scope) -> Any:
    try:
        return group.measure(scope) if group.measure else None
    except ExpressionError:
        return None


def _branches(clause: Clause) -> list[list[Term]]:
    """Lists of terms, of which one holds whenever the clause does."""
    branches = [[term for term in clause.terms if not term.clauses]]
    for term in clause.terms:
        ways = [terms for inner in term.clauses for terms in _branches(inner)]
        if ways and _is_affordable(len(branches), len(ways)):
            branches = [[*branch, *way] for branch in branches for way in ways]
    return branches


def _is_affordable(combinations: int, factor: int) -> bool:
    return min(combinations, factor) <= 1 or combinations * factor <= _MAX_PRODUCT


def _required_values(
    terms: list[Term], variables: Scope
) -> tuple[dict[Expression, set[Hashable]], list[set[Hashable]]]:
    """The values of which each subject must have one, and in a list of its own, a tag that the case must have."""
    required: dict[Expression, set[Hashable]] = {}
    tag: list[set[Hashable]] = []
    for term in terms:
        found = comparison_of(term.tree, variables)
        if not found or found.is_negated:
            required |= _required_start(term)
        elif found.of_members:
            tag = [{key_of(found.values[0])}] if found.subject.source == "tags" else tag
        elif _is_affordable(math.prod(map(len, required.values())), len(found.values)):
            required[found.subject] = set(map(key_of, found.values))
    return dict(sorted(required.items(), key=lambda item: item[0].source)), tag


def _required_start(term: Term) -> dict[Expression, set[Hashable]]:
    """`matches(name, "^abc.*")` requires that `name[:3] == "abc"`."""
    match term.tree:
        case ast.Call(ast.Name("matches"), [ast.Name(name), ast.Constant(str(pattern))]):
            if found := _LITERAL_START.fullmatch(pattern):
                return {expression(f"{name}[:{len(found[1])}]"): {found[1]}}
    return {}


def _required_range(terms: list[Term]) -> tuple[Expression | None, float, float]:
    """The first thing that is held against numbers, and its range with both ends included."""
    ranges: dict[Expression, list[float]] = {}
    for tree in (term.tree for term in terms if isinstance(term.tree, ast.Compare)):
        for sign, pair in zip(tree.ops, itertools.pairwise([tree.left, *tree.comparators]), strict=True):
            if isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                smaller, greater = pair if isinstance(sign, ast.Lt | ast.LtE) else reversed(pair)
                for end, (bound, measure) in enumerate([(smaller, greater), (greater, smaller)]):
                    if isinstance(bound, ast.Constant) and isinstance(bound.value, int | float):
                        ranges.setdefault(expression_of(measure), [-math.inf, math.inf])[end] = bound.value
    return next(((measure, low, high) for measure, (low, high) in ranges.items()), (None, -math.inf, math.inf))
