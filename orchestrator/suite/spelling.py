"""Finds the values in a condition that no case has, and tells a misspelt one from one that another run may have."""

import itertools
import reprlib
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from orchestrator.model.dtypes import DTYPES
from orchestrator.model.errors import Problem
from orchestrator.suite.comparisons import (
    Comparison,
    as_dtype,
    comparisons_in,
    key_of,
    lookalike,
    mistyped,
    normalized,
)
from orchestrator.suite.conditions import Clause, Condition
from orchestrator.suite.nodes import Notes
from orchestrator.suite.template import Template

TITLES = frozenset({"suite", "case", "tags"})  # the names that tell one entry of `cases` from another
OF_THE_DEVICE = frozenset({"device", "plugin", "info"})

_KINDS = ("hardware", "simulator", "cost-model")
_MAX_VALUES = 100_000  # of one axis, that are looked at
_SHOWN = 8


@dataclass
class _Values:
    """Those that one name has, each with the templates in which it does."""

    templates: dict[Hashable, list[Template]] = field(default_factory=dict)
    spellings: dict[str, dict[Hashable, Any]] = field(default_factory=dict)  # by their normalized text
    is_complete: bool = True
    has_dtypes: bool = False

    def add(self, values: Iterable[Any], template: Template) -> None:
        for value in values:
            if (key := key_of(value)) not in self.templates:
                self.spellings.setdefault(normalized(value), {})[key] = value
                self.has_dtypes = self.has_dtypes or bool(as_dtype(value))
            self.templates.setdefault(key, []).append(template)

    def __str__(self) -> str:
        values = (value for spelt in self.spellings.values() for value in spelt.values())
        shown = ", ".join(map(reprlib.repr, itertools.islice(values, _SHOWN)))
        return f"{shown}, ..." if len(self.templates) > _SHOWN else shown or "none"


class Spelling:
    """Holds conditions against the values that names have in some templates."""

    def __init__(self, templates: list[Template], notes: Notes) -> None:
        self._templates, self._notes = templates, notes
        self._values: dict[str, _Values] = {}
        self._with_axis: dict[str, list[Template]] = {}
        for template in templates:
            for name in template.matrix.names:
                self._with_axis.setdefault(name, []).append(template)
        first = templates[0].suite
        is_one_suite = all(template.suite is first for template in templates)
        self.variables = {
            name: x for name, x in first.constants.items() if is_one_suite and name not in self._with_axis
        }

    def mistakes(self, condition: Condition, varying: Collection[str] = ()) -> Iterator[Problem]:
        """The names in `varying` may have other values in other runs. What may be meant goes to the notes."""
        for clause in condition.clauses:
            comparisons = [found for term in clause.terms for found in comparisons_in(term.tree, self.variables)]
            for comparison in comparisons:
                for cause in self._causes(comparison, clause, condition, varying):
                    yield Problem(condition.place, cause)

    def _causes(
        self, comparison: Comparison, clause: Clause, condition: Condition, varying: Collection[str]
    ) -> Iterator[str]:
        name, causes = comparison.subject.source, list[str | None]()
        if comparison.of_members != (name == "tags"):
            if name == "tags" and isinstance(comparison.values[0] if comparison.values else None, str):
                causes = [f"tags is a list; write {comparison.values[0]!r} in tags"]
        elif name == "info.kind":
            unknown = (value for value in comparison.values if value not in _KINDS)
            causes = [f"info.kind is never {value!r}; choose from {', '.join(_KINDS)}" for value in unknown]
        elif name in ("device", "plugin"):
            causes = [self._unknown_device(name, str(value), clause) for value in comparison.values]
        elif name.isidentifier():
            for value in comparison.values:
                cause = self._spelt_otherwise(name, value, clause, condition)
                if not cause and comparison.is_literal:
                    cause = self._absent(comparison, value, clause, is_varying=name in varying)
                causes.append(cause)
        return filter(None, causes)

    def _spelt_otherwise(self, name: str, value: Any, clause: Clause, condition: Condition) -> str | None:
        """The cases have the value that is meant, but in a form that is not equal to it."""
        values, key = self._values_of(name), key_of(value)
        # Where some cases have this very form, only another name of a dtype is surely the same thing.
        if key in values.templates and (not as_dtype(value) or clause.names & TITLES):
            return None
        for other_key, other in values.spellings.get(normalized(value), {}).items():
            if other_key == key or other_key in self._named(name, condition):
                continue
            for template in set(values.templates[other_key]).difference(values.templates.get(key, ())):
                if _is_about(clause, template, name):
                    where = f"in {template.suite.name}, {'a tag' if name == 'tags' else name}"
                    return f"{where} is {other!r}, which never equals {value!r}; write both alike, or list both"
        return None

    def _named(self, name: str, condition: Condition) -> set[Hashable]:
        terms = (term for clause in condition.clauses for term in clause.terms)
        comparisons = (found for term in terms for found in comparisons_in(term.tree, self.variables))
        return {key_of(value) for each in comparisons if each.subject.source == name for value in each.values}

    def _absent(self, comparison: Comparison, value: Any, clause: Clause, *, is_varying: bool) -> str | None:
        name = comparison.subject.source
        values = self._values_of(name)
        if key_of(value) in values.templates or not values.is_complete:
            return None
        if values.has_dtypes and not as_dtype(value) and (meant := mistyped(value, DTYPES)):
            return f"{value!r} is not a dtype; did you mean '{meant}'?"
        cause = f"no case has the tag {value!r}" if name == "tags" else f"no case has {name} == {value!r}"
        meant = mistyped(value, values.templates)
        if not meant and name in TITLES and not is_varying:
            meant = lookalike(str(value), map(str, values.templates))
        hint = f"; did you mean '{meant}'?" if meant else f" (the values are {values})"
        if is_varying or name in self.variables:
            if meant:
                self._notes.add(clause.place, cause + hint)
        elif meant or (name in TITLES and not comparison.is_negated):
            return cause + hint
        else:
            self._notes.add(clause.place, cause + hint)
        return None

    def _unknown_device(self, name: str, value: str, clause: Clause) -> str | None:
        """A name that is not known here may be that of another machine's lab, or of a plugin that it has."""
        registry = self._templates[0].suite.registry
        plugin, installed = registry.setup(value).plugin, [*registry.devices, *registry.broken]
        if name == "plugin" and plugin != value:
            return f"'{value}' is a device, whose plugin is '{plugin}'"
        listed = self._values_of(name).templates
        if value in listed or (name == "device" and value in registry.named):
            return None
        if plugin in installed:
            meant = next(iter(self._values_of(name).spellings.get(normalized(value), {})), None)
            meant = meant or mistyped(value, listed)
        else:
            known = [*map(str, listed), *installed, *registry.named]
            if not (meant := lookalike(value, known) or lookalike(plugin, known)):
                self._notes.add(clause.place, f"no {name} is called '{value}' here")
        return f"unknown {name} '{value}'; did you mean '{meant}'?" if meant else None

    def _values_of(self, name: str) -> _Values:
        if name not in self._values:
            self._values[name] = values = _Values()
            for template in self._with_axis.get(name, ()):
                axis = next(axis for axis in template.matrix.axes if name in axis.names)
                choices = () if axis.reads else axis.choices({})
                rows = (choice.values for choice in itertools.islice(choices, _MAX_VALUES))
                values.add((row[name] for row in rows if name in row), template)
                values.is_complete &= 0 < len(choices) <= _MAX_VALUES
            for template in self._templates:
                if name in ("device", "plugin"):
                    values.add((template.scope(device)[name] for device in template.devices), template)
                elif name in template.constants and name not in template.matrix.names:
                    values.add(template.tags if name == "tags" else [template.constants[name]], template)
        return self._values[name]


def _is_about(clause: Clause, template: Template, name: str) -> bool:
    """Whether the template has the clause's names, and the suite, case and tags that it asks for, `name` apart."""
    terms = [term for term in clause.terms if term.names <= TITLES - {name}]
    return Clause(terms, clause.needs - OF_THE_DEVICE, clause.place).may_hold(
        dict.fromkeys(template.matrix.names) | template.constants
    )
