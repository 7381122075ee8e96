"""Refuses the overrides that can never apply, and notes those that do not apply in this run.

The verdict on a suite depends neither on the filters nor on the other suites of the run.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.expression import Scope
from orchestrator.model.errors import Place, Refused
from orchestrator.suite.comparisons import comparisons_in, is_contradiction, mistyped
from orchestrator.suite.conditions import Clause, Condition, Term
from orchestrator.suite.document import CASE_NAMES
from orchestrator.suite.index import Index
from orchestrator.suite.lab import NamedDevice
from orchestrator.suite.matrix import Matrix
from orchestrator.suite.nodes import Map, Notes, Problems, Text, place_in
from orchestrator.suite.spelling import OF_THE_DEVICE, Spelling
from orchestrator.suite.substitution import names_as_written
from orchestrator.suite.suite import Suite
from orchestrator.suite.template import DEFAULT_DEVICE, Template

_MAX_UNSAMPLED = 100_000  # combinations that are tried, of a matrix that is too large to be run whole
_LINES_SHOWN = 10


class _View(NamedTuple):
    """The combinations of a template on which clauses are tried. A term that reads an `ignored` name is true."""

    template: Template
    matrix: Matrix
    ignored: frozenset[str]


def check_conditions(suites: list[Suite], lab: Mapping[str, NamedDevice], notes: Notes) -> None:
    problems = Problems()
    selects: dict[tuple[Place, int], bool] = {}  # each clause of each override, in any suite
    for suite in suites:
        for template in suite.templates:
            _check_where(template, problems)
        if suite.templates[0].suite.overrides:
            for clause, has_cases in _Audit(suite, lab, problems, notes).run():
                selects[clause] = selects.get(clause, False) or has_cases
    problems.refuse_if_any()
    idle = sorted({place for (place, _), has_cases in selects.items() if not has_cases})
    for _, places in itertools.groupby(idle, lambda place: place.file):
        first, *others = places
        lines = ", ".join(str(place.line) for place in others[:_LINES_SHOWN])
        more = f" and {len(others) - _LINES_SHOWN:,} more" if len(others) > _LINES_SHOWN else ""
        also = f" (also at line {lines}{more})" if others else ""
        notes.add(first, f"this override's `when`, or a side of its `or`, selects no case of these suites{also}")


def _check_where(template: Template, problems: Problems) -> None:
    """A `where` may come from defaults that serve other cases, so only what is surely misspelt counts."""
    if template.matrix.where and "'" in (source := template.matrix.where[0].source).replace('"', "'"):
        condition = Condition(source, template.matrix.where[1])
        for place, cause in Spelling([template], Notes()).mistakes(condition, condition.names):
            problems.add(place, cause)


class _Audit:
    """The overrides of one suite. Those from other files also serve other suites, which may have what it lacks."""

    def __init__(self, suite: Suite, lab: Mapping[str, NamedDevice], problems: Problems, notes: Notes) -> None:
        self._suite, self._lab, self._problems, self._notes = suite, lab, problems, notes
        self._context = context = suite.templates[0].suite
        self._spelling = Spelling(suite.templates, notes)
        listed = (override for overrides in context.overrides.values() for override in overrides.listed)
        self._conditions = list(dict.fromkeys(override.when for override in listed))
        axes = (name for template in suite.templates for name in template.matrix.names)
        self._names = {*axes, *context.constants, *CASE_NAMES, "info"}
        self._for_some_device: set[str] = set()  # the parts of clauses that have been tried
        self._from_variables = set(_places_in(suite.document.variables))

    def run(self) -> Iterator[tuple[tuple[Place, int], bool]]:
        """Whether each clause selects a case, if the device and the variables that it reads allow."""
        views = [self._in_any_run(template) for template in self._suite.templates]
        varying = frozenset().union(*(view.ignored for view in views))
        sound = [condition for condition in self._conditions if self._is_well_spelt(condition, varying)]
        never = {clause for each in sound for clause in each.clauses if clause.terms[1:] and is_contradiction(clause)}
        idle = never | self._idle(sound, [_View(each, each.matrix, OF_THE_DEVICE) for each in self._suite.templates])
        suspects = [each for each in sound if self._is_own(each) and idle.issuperset(each.clauses)]
        impossible = never | self._idle(suspects, views)
        for condition in suspects:
            if impossible.issuperset(condition.clauses):
                cause = "this override can select no case, on any device and with any --set; mend it or remove it"
                self._problems.add(condition.place, cause)
        for condition in sound:
            for number, clause in enumerate(condition.clauses):
                yield (condition.place, number), clause not in idle
                if clause not in idle:
                    self._note_if_for_no_device(clause)

    def _is_own(self, condition: Condition) -> bool:
        return condition.place.file == self._context.file

    def _is_well_spelt(self, condition: Condition, varying: frozenset[str]) -> bool:
        if self._problems.are_enough():
            return False
        mistakes = list(self._spelling.mistakes(condition, varying if self._is_own(condition) else condition.names))
        causes = [cause for _, cause in mistakes] or [*self._misspelt_names(condition), *self._misplaced(condition)]
        for cause in causes:
            self._problems.add(condition.place, cause)
        return not causes

    def _misspelt_names(self, condition: Condition) -> Iterator[str]:
        """Only the lab's overrides may have unknown names. Names with _ are often alike, as k_len and kv_len are."""
        for name in sorted(name for name in condition.names if name not in self._names):
            if name.isalpha() and (meant := mistyped(name, self._names)):
                yield f"unknown name '{name}'; did you mean '{meant}'?"

    def _misplaced(self, condition: Condition) -> Iterator[str]:
        """An override in the lab applies only to the devices that list it."""
        owners = [self._lab[name].setup for name in self._lab if condition.place in self._lab[name].conditions]
        scopes = [{"device": setup.name, "plugin": setup.plugin} for setup in owners]
        for clause in condition.clauses:
            if not owners or any(map(_about_the_device(clause).may_hold, scopes)):
                return
        yield f"this override applies only to '{owners[0].name}', which its `when` rules out"

    def _note_if_for_no_device(self, clause: Clause) -> None:
        """Another machine may have a device that this one does not know, so this is no reason to refuse."""
        part, registry = _about_the_device(clause), self._context.registry
        if part.terms and str(part) not in self._for_some_device:
            comparisons = (found for term in part.terms for found in comparisons_in(term.tree, {}))
            whole = (found for found in comparisons if found.subject.source in OF_THE_DEVICE and not found.of_members)
            named = (str(value) for found in whole for value in found.values)
            known = itertools.chain(self._context.overrides, registry.named, registry.devices, registry.broken, named)
            if any(part.may_hold({"device": name, "plugin": registry.setup(name).plugin}) for name in known):
                self._for_some_device.add(str(part))
            else:
                self._notes.add(clause.place, f"`{part}` is true of no device that is known here")
        for inner in (inner for term in clause.terms for inner in term.clauses):
            self._note_if_for_no_device(inner)

    def _in_any_run(self, template: Template) -> _View:
        """Without all that variables, the device or the files that a glob finds can change."""
        written, top = template.written, self._suite.document.top
        titles = {"suite": top.get("suite"), "case": written.get("name"), "tags": written.get("tags")}
        varying = {name for name, text in titles.items() if names_as_written(text)}
        varying |= OF_THE_DEVICE | (self._context.constants.keys() - set(template.matrix.names))
        axes: Any = written.get("matrix")
        for axis in template.matrix.axes:
            spec = axes if isinstance(axes, Text) else axes[axis.name]
            places = {place_in(axes, axis.name, axis.place), *_places_in(spec)}
            is_glob = isinstance(spec, Map) and "files" in spec
            reads_more = not names_as_written(spec) <= axis.reads
            if is_glob or reads_more or not places.isdisjoint(self._from_variables):
                varying.update(axis.names)
        matrix = template.matrix.without(varying)
        return _View(template, matrix, frozenset(varying.union(template.matrix.names).difference(matrix.names)))

    def _idle(self, conditions: list[Condition], views: list[_View]) -> set[Clause]:
        """The clauses that hold for no combination in any view."""
        idle = {clause for condition in conditions for clause in condition.clauses}
        by_ignored: dict[frozenset[str], list[_View]] = {}
        for view in views:
            by_ignored.setdefault(view.ignored, []).append(view)
        for ignored, alike in by_ignored.items():
            whole = {self._without(clause, ignored): clause for clause in idle}
            index = Index(whole, self._spelling.variables)
            for view in alike:
                part = index.within({*view.template.constants, *view.template.matrix.names, *ignored})
                for held in _holding(part, view) if idle else ():
                    idle.discard(whole[held])
                    if not idle:
                        break
        return idle

    def _without(self, clause: Clause, ignored: frozenset[str]) -> Clause:
        terms = [term for term in clause.terms if term.names.isdisjoint(ignored) and not self._is_switch(term)]
        return Clause(terms, clause.needs, clause.place)

    def _is_switch(self, term: Term) -> bool:
        """It turns an override on or off as a whole."""
        if not term.names:
            return term.parsed.source.lower() == "false"
        return term.names <= self._spelling.variables.keys()


def _about_the_device(clause: Clause) -> Clause:
    terms = [term for term in clause.terms if term.names and term.names <= {"device", "plugin"}]
    return Clause(terms, frozenset(), clause.place)


def _holding(index: Index, view: _View) -> Iterator[Clause]:
    """Each clause that holds for some combination, once."""
    found: set[Clause] = set()
    for scope in _scopes(view, index.ties()):
        for clause in index.clauses() if scope is None else index.candidates(scope):
            if clause not in found and (scope is None or clause.may_hold(scope)):
                found.add(clause)
                yield clause


def _scopes(view: _View, ties: list[frozenset[str]]) -> Iterator[Scope | None]:
    """Every combination of the names that are read together. None stands for those that cannot be listed."""
    template, matrix, ignored = view
    devices = template.devices or template.suite.devices or [DEFAULT_DEVICE]
    limit = _MAX_UNSAMPLED if template.matrix.sample and not matrix.sample else None
    for device in (devices if matrix.reads() & OF_THE_DEVICE else devices[:1]) if ties else ():
        scope = template.scope(device)
        shared = dict.fromkeys(ignored) | scope
        try:
            for points, _ in matrix.factors(scope, ties):
                yield from (shared | point.values for point in itertools.islice(points, limit))
                if any(points):
                    yield None
        except Refused:  # an axis has no value in a combination that the sample leaves out
            yield None


def _places_in(node: Any) -> Iterable[Place]:
    if isinstance(node, Map):
        yield from node.places.values()
    for member in node.values() if isinstance(node, dict) else ():
        yield from _places_in(member)
