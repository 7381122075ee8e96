"""`overrides`, from a suite, its includes and the lab, and which of them apply to a case."""

import reprlib
from collections.abc import Callable, Collection, Set
from typing import Any

from orchestrator.expression import ExpressionError, MissingName, Scope
from orchestrator.model.case import Case
from orchestrator.model.errors import Place, refusal
from orchestrator.suite.comparisons import comparisons_in, lookalike, normalized
from orchestrator.suite.conditions import Clause, Condition, Term, substituted
from orchestrator.suite.conform import Rulebook, renderer
from orchestrator.suite.index import Index
from orchestrator.suite.nodes import Map, Problems
from orchestrator.suite.substitution import names_in


class Override:
    """`later` are the names whose values depend on the case."""

    def __init__(self, written: Map, constants: Scope, later: Collection[str], book: Rulebook) -> None:
        problems = Problems()
        changes = substituted(written, constants, later, problems)
        with problems.collect():
            self._render = renderer(book["override"].conform(changes, written.place, "an override"))
        if written.get("when") is not None:
            with problems.collect():
                self.when = Condition(written["when"], written.places["when"], later, constants, ["info"])
        problems.refuse_if_any()
        self.reads = names_in(changes)
        # Of what it changes, only a tolerance can name a file, and then only a substitution can vary that.
        self.may_name_other_files = bool(names_in(changes.get("tolerance")))
        self._keys = [str(key) for key in written if key != "when"]
        if not self._keys:
            raise refusal(
                written.place, "this override changes nothing; give tolerance, timeout, expect, skip or xfail"
            )

    def changes(self, scope: Scope) -> dict[str, Any]:
        """A key that is null goes back to its default."""
        rendered = self._render(scope)
        return {key: rendered.get(key, Case._field_defaults[key]) for key in self._keys}


class Overrides:
    """Those of one suite on one device, in the order in which they apply. No axis hides one of `variables`."""

    def __init__(self, listed: list[Override], variables: Scope, note: Callable[[Place, str], None]) -> None:
        self.variables, self.note = variables, note
        self.reading_info = [override for override in listed if "info" in override.when.names]
        self.listed = listed
        self._ties_of_changes = dict.fromkeys(each.when.names | each.reads for each in listed if each.reads)
        self.numbers = {clause: number for number, each in enumerate(listed) for clause in each.when.clauses}
        self.index = Index(self.numbers, variables)

    def ties(self, names: Set[str]) -> list[frozenset[str]]:
        """The sets of names that they read together, of cases that have `names`."""
        return [*self.index.within(names | {"info"}).ties(), *self._ties_of_changes]

    def matcher(self, shared: Scope, axes: Set[str]) -> "Matcher":
        return Matcher(self, shared, axes)


class Matcher:
    """Says which overrides apply to the cases of one sweep, which differ in `axes` and agree in `shared`."""

    def __init__(self, overrides: Overrides, shared: Scope, axes: Set[str]) -> None:
        self._overrides, self._axes = overrides, axes
        self._index = overrides.index.within(shared.keys() | axes)
        self._settled: dict[Term, bool] = {}  # the terms that read no axis

    def applying(self, scope: Scope) -> list[Override]:
        numbers = {self._overrides.numbers[each] for each in self._index.candidates(scope) if self._holds(each, scope)}
        return [self._overrides.listed[number] for number in sorted(numbers)]

    def _holds(self, clause: Clause, scope: Scope) -> bool:
        if not clause.needs <= scope.keys():
            return False
        for term in clause.terms:
            if (holds := self._settled.get(term)) is None:
                holds = self._term_holds(term, clause.place, scope)
                if term.names.isdisjoint(self._axes):
                    self._settled[term] = holds
            if not holds:
                return False
        return True

    def _term_holds(self, term: Term, place: Place, scope: Scope) -> bool:
        if term.clauses:
            return any(self._holds(clause, scope) for clause in term.clauses)
        try:
            holds = term.holds(scope)
        except ExpressionError as error:
            # Devices differ in their facts, so only a field that resembles one of this device's is a mistake.
            if not isinstance(error, MissingName) or "info" not in term.names or lookalike(error.field, error.present):
                raise refusal(place, str(error)) from None
            if error.field:
                lack = f"{scope['device']} has no '{error.field}' in its info"
                self._overrides.note(place, f"{lack}, so `{term.parsed.source}` in this override is false there")
            return False
        if "info" in term.names and term.names.isdisjoint(self._axes):
            self._check_spelling(term, place, scope)
        return holds

    def _check_spelling(self, term: Term, place: Place, scope: Scope) -> None:
        for subject, values, of_members, *_ in comparisons_in(term.tree, self._overrides.variables):
            try:
                said = subject(scope)
            except ExpressionError:  # in a branch that this device does not take
                continue
            present = said if of_members else [said]
            if isinstance(present, list | dict) and not any(value in values for value in present):
                spelt = {normalized(value): value for value in present}
                for value in values:
                    if normalized(value) in spelt:
                        has = f"{subject.source} {'holds' if of_members else 'is'} {spelt[normalized(value)]!r}"
                        raise refusal(place, f"on {scope['device']}, {has}, which never equals {value!r}")
                sorts = {_sort_of(value) for value in values} - {None}
                if not of_members and sorts and _sort_of(said) not in (None, *sorts):
                    has = f"{subject.source} is {_sort_of(said)}, {reprlib.repr(said)}"
                    raise refusal(place, f"on {scope['device']}, {has}, which never equals {values[0]!r}")


def _sort_of(value: Any) -> str | None:
    """Values of different sorts are never equal. Any field may be null."""
    sorts = ((str, "text"), (int | float, "a number"), (list | tuple, "a list"), (dict, "a map"))
    return next((name for kind, name in sorts if isinstance(value, kind)), None)
