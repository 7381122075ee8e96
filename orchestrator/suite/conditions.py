"""Expressions that select cases (`when` and `--where`), taken apart at `or` and `and`."""

import ast
import re
from collections.abc import Collection
from typing import Any

from orchestrator.expression import Expression, ExpressionError, Scope, expression
from orchestrator.model.errors import Place, Refused, refusal
from orchestrator.suite.nodes import Map, Problems, Seq
from orchestrator.suite.substitution import check_names, checked_expression, substitute

TIMED_NAMES = frozenset({"time", "gflops", "gbps", "fps"})
MEASURED_NAMES = TIMED_NAMES | {"info", "result", "results", "reference"}
_TIME_FIELDS = ("min", "median", "mean", "max", "clock", "p95", "interval", "batch", "samples")
_UNSUBSTITUTED = ("where", "when", "expect", "description")


class Condition:
    """A name that a case lacks does not select it, though another operand of an `or` may."""

    def __init__(self, source: Any, place: Place, *known: Collection[str]) -> None:
        whole = checked_expression(source, place, *known)
        self.place, self.names = place, whole.names
        self.clauses = _clauses(whole.tree(), place)

    def selects(self, scope: Scope) -> bool:
        return any(clause.holds(scope) for clause in self.clauses)


class Clause:
    """One operand of an `or`. It holds if the scope has the names that it `needs`, and all its terms hold."""

    def __init__(self, terms: list["Term"], needs: frozenset[str], place: Place) -> None:
        self.terms, self.needs, self.place = terms, needs, place
        self.names = needs.union(*(term.names for term in terms))

    def __str__(self) -> str:
        return " and ".join(f"({term.parsed.source})" if term.clauses else term.parsed.source for term in self.terms)

    def holds(self, scope: Scope) -> bool:
        try:
            return self.needs <= scope.keys() and all(term.holds(scope) for term in self.terms)
        except ExpressionError as error:
            raise refusal(self.place, str(error)) from None

    def may_hold(self, scope: Scope) -> bool:
        """For checks that try it where a run might not, and so must not refuse it for having no value."""
        try:
            return self.holds(scope)
        except Refused:
            return True


class Term:
    """One operand of an `and`. If it is an `or`, it has `clauses` of its own."""

    def __init__(self, tree: ast.expr, place: Place, *, is_last: bool) -> None:
        self.tree, self.parsed, self._is_last = tree, expression_of(tree), is_last
        self.names = self.parsed.names
        self.clauses = _clauses(tree, place) if isinstance(tree, ast.BoolOp) else []

    def holds(self, scope: Scope) -> bool:
        if self.clauses:
            return any(clause.holds(scope) for clause in self.clauses)
        # As in Python, only the last operand gives the value of an `and`.
        return self.parsed.holds(scope) if self._is_last else bool(self.parsed(scope))


def expression_of(tree: ast.expr) -> Expression:
    return expression(tree.id if isinstance(tree, ast.Name) else ast.unparse(tree))


def _clauses(tree: ast.expr, place: Place) -> list[Clause]:
    clauses = []
    for alternative in _operands(tree, ast.Or):
        operands = _operands(alternative, ast.And)
        terms = [Term(operand, place, is_last=operand is operands[-1]) for operand in operands]
        clauses.append(Clause(terms, frozenset().union(*(term.names for term in terms if not term.clauses)), place))
    return clauses


def _operands(tree: ast.expr, operator: type[ast.boolop]) -> list[ast.expr]:
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, operator):
        return [operand for value in tree.values for operand in _operands(value, operator)]
    return [tree]


def substituted(written: Map, constants: Scope, later: Collection[str], problems: Problems) -> Map:
    """A case or an override with its substitutions made or deferred. Expressions stand as they are."""
    result = Map(written.place)
    for key, value in written.items():
        with problems.collect():
            if key == "expect" and value is not None:
                value = _expectations(value, written.places[key], later, constants, MEASURED_NAMES)
            result.put(
                key, value if key in _UNSUBSTITUTED else substitute(value, constants, later), written.places[key]
            )
    return result


def _expectations(written: Any, place: Place, *known: Collection[str]) -> Seq:
    """Without their comments."""
    if not isinstance(written, Seq):
        written, lone = Seq(place), written
        written.put(lone, place)
    problems, checked = Problems(), Seq(written.place)
    for source, where in zip(written, written.places, strict=True):
        with problems.collect():
            if isinstance(source, str):
                source = checked_expression(source, where, *known).source
                check_names(re.findall(r"(?<![\w.])time\.(\w+)", source), where, _TIME_FIELDS)
            checked.put(source, where)
    problems.refuse_if_any()
    return checked
