"""The values of one entry of a `matrix`."""

import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from orchestrator.expression import Scope
from orchestrator.model.errors import Place, refusal
from orchestrator.model.result import plain
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.formats import matching_files
from orchestrator.suite.labels import label
from orchestrator.suite.nodes import Text, place_of
from orchestrator.suite.substitution import filled, names_in

if TYPE_CHECKING:
    from fractions import Fraction

MAX_CASES = 10_000_000
_MAX_MULTIPLES = 2000
_KEPT_RANGE = 4096

Exact: TypeAlias = "int | Fraction"


class Choice(NamedTuple):
    """One value of an axis or one row of several. Choices joined from the whole matrix make a case."""

    label: str
    values: dict[str, Any]


def choice_of(values: dict[str, Any]) -> Choice:
    return Choice(",".join(f"{name}={label(value)}" for name, value in values.items()), values)


class Axis:
    def __init__(self, name: str, written: Any, place: Place, book: Rulebook) -> None:
        self.name, self.place = name, place
        self.reads = names_in(written)
        self.tables: list[str] = []  # the CSV files that it has read
        self._written, self._book = written, book
        self._from_files: dict[str, Sequence[Choice]] = {}  # read once, so that both expansions agree
        self._fixed = None if self.reads else self._choices(written)
        self.names: list[str] = []  # its own, or its rows' columns
        listed = self._fixed if self._fixed is not None else written if isinstance(written, list) else None
        self.length = None if listed is None else len(listed)  # at most; None if earlier axes decide

    def choices(self, scope: Scope) -> Sequence[Choice]:
        return self._choices(filled(self._written, scope)) if self._fixed is None else self._fixed

    def _choices(self, written: Any) -> Sequence[Choice]:
        if not isinstance(written, dict):
            return self._listed(written if isinstance(written, list) else [written])
        spec = self._book["generator"].conform(written, self.place, f"'{self.name}'")
        if spec.keys() in ({"from", "to"}, {"from", "to", "step"}):
            return self._stepped(*self._exact(spec["from"], spec["to"], spec.get("step", 1)))
        if spec.keys() == {"from", "to", "times"}:
            return self._multiplied(*self._exact(spec["from"], spec["to"], spec["times"]))
        if spec.keys() not in ({"csv"}, {"csv", "columns"}, {"files"}):
            raise refusal(self.place, "an axis is a list, {from, to, step or times}, {csv, columns} or {files}")
        if repr(spec) not in self._from_files:
            self._from_files[repr(spec)] = self._listed(self._read(spec, place_of(written.get("files"), self.place)))
        return self._from_files[repr(spec)]

    def _read(self, spec: dict[str, Any], place: Place) -> list[Any]:
        if "csv" in spec:
            from orchestrator.suite.table import read_table  # a suite without a table starts sooner

            self.tables.append(spec["csv"])
            return read_table(os.path.relpath(spec["csv"]), spec.get("columns"))
        try:
            return [Text(file, place) for file in matching_files(spec["files"], place)]
        except ValueError as error:
            raise refusal(place, str(error)) from None

    def _listed(self, values: list[Any]) -> list[Choice]:
        rows = values if all(isinstance(value, dict) for value in values) else [{self.name: value} for value in values]
        nested = [{"csv"}, {"files"}] if rows is values else [{"from", "to"}, {"csv"}, {"files"}]
        if any(isinstance(x, dict) and x.keys() - {"step", "times", "columns"} in nested for x in values):
            raise refusal(self.place, "a range, csv or files must be the whole axis, not an entry of a list")
        columns = list(dict.fromkeys(str(column) for row in rows for column in row))
        choices: dict[str, Choice] = {}
        for row in rows:
            choice = choice_of({column: row[column] for column in columns if column in row})
            first = choices.setdefault(choice.label, choice)
            if first is not choice and repr(plain(first.values)) != repr(plain(choice.values)):
                raise refusal(self.place, f"two different values both read '{choice.label}' in a case's id")
        return list(choices.values())

    def _exact(self, *numbers: float) -> list[Exact]:
        """As written in decimal, so that three steps of 0.1 reach 0.3."""
        if len(whole := [number for number in numbers if isinstance(number, int)]) == len(numbers):
            return list(whole)
        from fractions import Fraction  # slow to import, and to compute with

        if any(isinstance(number, float) and not math.isfinite(number) for number in numbers):
            raise refusal(self.place, "a range needs finite numbers")
        return [Fraction(str(number)) for number in numbers]

    def _stepped(self, first: Exact, last: Exact, step: Exact) -> Sequence[Choice]:
        if not step:
            raise refusal(self.place, "the step of a range cannot be 0")
        count = max((last - first) // step + 1, 0)
        if count > MAX_CASES:
            raise refusal(self.place, f"this range has more than {MAX_CASES:,} values")
        if first.denominator == step.denominator == 1:
            at: Callable[[int], Any] = range(int(first), int(first + step * count), int(step)).__getitem__
        else:

            def at(index: int) -> float:
                return float(first + step * index)

        values = _Computed(self.name, count, at)
        return list(values) if count <= _KEPT_RANGE and not self.reads else values

    def _multiplied(self, first: Exact, last: Exact, factor: Exact) -> list[Choice]:
        if first <= 0 or last <= 0 or factor == 1:
            raise refusal(self.place, "with times, from and to must be above 0, and times cannot be 1")
        values: list[float] = []
        while first <= last if factor > 1 else first >= last:
            if len(values) == _MAX_MULTIPLES:
                raise refusal(self.place, f"this range has more than {_MAX_MULTIPLES:,} values")
            values.append(int(first) if first.denominator == 1 else float(first))
            first *= factor
        return self._listed(values)


class _Computed(Sequence[Choice]):
    """A range, whose choices are made as they are asked for."""

    def __init__(self, name: str, count: int, at: Callable[[int], Any]) -> None:
        self._name, self._count, self._at = str(name), count, at

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if index >= self._count:
            raise IndexError(index)
        value = self._at(index)
        return Choice(f"{self._name}={value}", {self._name: value})
