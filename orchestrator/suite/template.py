"""One entry of `cases`, checked once and then expanded lazily, as often as needed."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from orchestrator.expression import Scope, expression
from orchestrator.model.case import Case
from orchestrator.model.errors import Refused, refusal
from orchestrator.plugin.registry import Registry
from orchestrator.suite.axes import Choice
from orchestrator.suite.conditions import substituted
from orchestrator.suite.conform import Rulebook, renderer
from orchestrator.suite.consistency import Consistency
from orchestrator.suite.matrix import Factor, Matrix
from orchestrator.suite.nodes import Map, Problems, Text
from orchestrator.suite.substitution import Hole, checked_expression, names_in, substitute, ties_in

if TYPE_CHECKING:
    from orchestrator.suite.overrides import Overrides

DEFAULT_DEVICE = "cpu"

_HEAD = ("name", "description", "tags", "matrix", "where", "sample")  # these shape the sweep, not its cases
_REMEMBERED = 4096

# Whether to keep a case, given its id without the device, and its scope.
Filter = Callable[[str, Scope], bool]


@dataclass
class SuiteContext:
    """What the cases of one suite share."""

    name: str
    file: str
    constants: Scope
    devices: Sequence[str]
    book: Rulebook
    registry: Registry
    overrides: "dict[str, Overrides]" = field(default_factory=dict)  # for each device that has any


class Template:
    def __init__(self, written: Map, suite: SuiteContext, inherited: Collection[str] = ()) -> None:
        self.suite, self.place = suite, written.place
        self.written, self._inherited = written, inherited
        problems = Problems()
        with problems.collect():
            suite.book["case"].check_keys(written, written.place)
        with problems.collect():
            self._load(problems)
        problems.refuse_if_any()

    def _load(self, problems: Problems) -> None:
        self.name: str = self._head("name")
        if not self.name or not self.name.isprintable() or re.search(r"\[.*=.*\]$", self.name):
            raise refusal(self.place, "a case needs a name, on one line and without [axis=value] at its end")
        tags = self._head("tags") or []
        self.tags: list[str] = [tags] if isinstance(tags, str) else tags
        self.constants = {**self.suite.constants, "suite": self.suite.name, "case": self.name, "tags": self.tags}
        self.plugins = self._plugins()
        listed = self.suite.devices or self.plugins or [DEFAULT_DEVICE]
        setups = map(self.suite.registry.setup, listed)
        self.devices = [setup.name for setup in setups if not self.plugins or setup.plugin in self.plugins]
        try:
            self.matrix = self._matrix(self.scope(listed[0]))
            axes = self.matrix.names
        except Refused as refused:
            # The rest is still checked, with any word in it taken for an axis.
            problems.absorb(refused)
            self.matrix = Matrix({}, self.place, self.constants, self.suite.book)
            axes = list(set(re.findall(r"\w+", repr(self.written))) - self.constants.keys())
        self._compile([*axes, "device", "plugin"], problems)

    def _head(self, key: str) -> Any:
        value = self.written.get(key)
        if value is None:
            return None
        rule = self.suite.book["case"].member(key)
        return rule.conform(substitute(value, self.suite.constants), self.written.places[key], f"'{key}'")

    def _plugins(self) -> list[str]:
        run = self.written.get("run")
        run = substitute(run, self.constants) if isinstance(run, Text) else run
        return [str(plugin) for plugin, block in run.items() if block is not None] if isinstance(run, dict) else []

    def _matrix(self, scope: Scope) -> Matrix:
        written = self.written.get("matrix")
        axes = substitute(written, self.constants) if isinstance(written, Text) else {} if written is None else written
        place = self.written.places.get("matrix", self.place)
        if not isinstance(axes, dict):
            raise refusal(place, "'matrix' must be a map from each axis to its values")
        return Matrix(axes, place, scope, self.suite.book)

    def _compile(self, later: list[str], problems: Problems) -> None:
        written, book = self.written, self.suite.book
        with problems.collect():
            self.matrix.sample = self._head("sample")
        if written.get("where") is not None:
            with problems.collect():
                place = written.places["where"]
                source = book["expression"].conform(written["where"], place, "'where'")
                self.matrix.where = checked_expression(source, place, later, self.constants), place
        body = substituted(written.subset(written.keys() - _HEAD), self.constants, later, problems)
        with problems.collect():
            self._render = renderer(book["case"].conform(body, self.place, "a case"))
        problems.refuse_if_any()

        read = names_in(body).union(
            *(axis.reads for axis in self.matrix.axes),
            *(expression(str(source)).names for source in body.get("expect") or ()),
        )
        unread = [name for name in self.matrix.names if name not in read]
        self._consistency = Consistency(written, unread, book, self.suite.registry, self._inherited)
        # Cases that agree on these names are consistent or not alike, so only the first is checked.
        inputs = body.get("inputs")
        tensors = inputs.values() if isinstance(inputs, dict) else [inputs]
        keys = body.subset(("op", "params", "reference", "run", "benchmark"))
        deciding = [keys, *(x for x in tensors if isinstance(x, Hole))]
        self._deciding = sorted(frozenset().union(*map(names_in, deciding)))
        self._ties = [frozenset(self._deciding), *ties_in(body)]

    def factors(self, device: str) -> list[Factor]:
        scope, overrides = self.scope(device), self.suite.overrides.get(device)
        ties = overrides.ties({*scope, *self.matrix.names}) if overrides else []
        return self.matrix.factors(scope, [*self._ties, *ties])

    def scope(self, device: str) -> dict[str, Any]:
        return {**self.constants, "device": device, "plugin": self.suite.registry.setup(device).plugin}

    def cases(
        self,
        device: str,
        keep: Filter | None = None,
        first: int = 0,
        info: Mapping[str, Any] | None = None,
        points: Iterable[Choice] | None = None,
    ) -> Iterator[Case]:
        """Numbered from `first`; `points` replace the matrix's. A case that cannot be made has only its `problems`."""
        suite, constants = self.suite, self.scope(device)
        shared = constants if info is None else {"info": info, **constants}
        title, known = f"{suite.name}/{self.name}", dict[Any, dict[str, Any]]()
        overrides = suite.overrides.get(device)
        matcher = overrides.matcher(shared, set(self.matrix.names)) if overrides else None
        position = first
        for label, axes in self.matrix.points(constants) if points is None else points:
            stem, scope = f"{title}[{label}]" if label else title, {**shared, **axes}
            if keep and not keep(stem, scope):
                continue
            try:
                fields = dict(self._render(scope))
                applied = matcher.applying(scope) if matcher else ()
                for override in applied:
                    fields |= override.changes(scope)
                key = (*[repr(axes.get(name)) for name in self._deciding], *applied)
                if key not in known:
                    if len(known) >= _REMEMBERED:
                        known.clear()
                    known[key] = self._consistency.derive(fields, axes, constants)
                fields |= known[key]
                if "build" in suite.book.formats_seen:
                    fields["has_builds"] = True
            except Refused as refused:
                fields = {"problems": refused.problems}
            yield Case(position, stem, suite.name, self.name, device, axes, **fields)
            position += 1
