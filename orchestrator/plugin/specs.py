"""What plugins declare. A declaration is light: its implementation, given as `module:name`, loads on first use."""

import functools
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.model.case import Call
from orchestrator.model.errors import SetupError

# Parts for the schema of a `run` block. The core checks and resolves such values before the plugin sees them.
PATH = {"$ref": "#/$defs/path"}
CALLABLE = {"$ref": "#/$defs/callable"}
DTYPE = {"$ref": "#/$defs/dtype"}
COMMAND = {"$ref": "#/$defs/command"}
ARGS = {"$ref": "#/$defs/args"}


@dataclass(frozen=True)
class Spec:
    name: str
    implementation: str | Callable[..., Any]
    summary: str = ""

    def load(self) -> Any:
        target = self.implementation
        return pkgutil.resolve_name(target) if isinstance(target, str) else target


@dataclass(frozen=True)
class DeviceSpec(Spec):
    """A `Device` class. `run` is the JSON Schema of each key of its `run` block, and `options` of its own."""

    run: Mapping[str, Any] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    # How many workers may use the device at once, or a function of its target that says so; None for no limit.
    # With a limit it counts as hardware: runs take turns at it, unless its `DeviceInfo` says that it is software.
    slots: int | Callable[[str], int | None] | None = 1
    options: Mapping[str, Any] = field(default_factory=dict)
    # For a `PATH` key of the run block, a function from that file to the further files that it brings in, or its
    # `module:name`. The supervisor calls it, so it must be quick, load no vendor's library, and bear a broken file.
    companions: Mapping[str, str | Callable[[str], Iterable[str]]] = field(default_factory=dict, kw_only=True)

    def essence(self, block: Mapping[str, Any]) -> dict[str, Any]:
        """A `run` block without the keys that ask for nothing, or for their `default`."""
        given = ((key, value) for key, value in block.items() if value is not False and value not in ({}, []))
        return {key: value for key, value in given if value != self.run.get(key, {}).get("default")}

    def plain_call(self, block: Mapping[str, Any]) -> Call | None:
        """The function that a `run` block names, unless the block also changes how that computes."""
        call = block.get("call")
        return call if isinstance(call, Call) and self.essence(block).keys() <= {"call", "writes_outputs"} else None

    def names_code(self, block: Mapping[str, Any]) -> bool:
        """Whether a `run` block gives a kernel of the user's, rather than settings for the stock operator."""
        return bool(self.required) or any(_takes_code(self.run.get(key)) for key in block)


def _takes_code(schema: Any) -> bool:
    if isinstance(schema, Mapping):
        return {"$ref": schema.get("$ref")} in (PATH, CALLABLE, COMMAND, ARGS) or _takes_code(list(schema.values()))
    return isinstance(schema, list) and any(map(_takes_code, schema))


@dataclass(frozen=True)
class OperatorSpec(Spec):
    """An `Operator` class. `params` is the JSON Schema of each of its keyword arguments."""

    inputs: tuple[str, ...] = ("x",)
    optional_inputs: tuple[str, ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    variadic: bool = False  # any number of further inputs may follow
    # The value that fills an optional input which is left out before a later one, whose shape and dtype it gets.
    stand_ins: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def signature(self) -> str:
        return ", ".join([*self.inputs, *(f"[{name}]" for name in self.optional_inputs), *["..."] * self.variadic])

    def order_of(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Inputs that have the operator's names take those places, and the others the rest, in the order given.

        A place that stays empty before a later one has its own name, and needs a stand-in.
        """
        if self.variadic or names == self.inputs:
            return names
        ordered = _order_of(self.inputs, self.optional_inputs, names)
        if len(ordered) > len(names) and (missing := set(ordered) - set(names) - self.stand_ins.keys()):
            given = f"by their names, the inputs {', '.join(names)} lack '{min(missing)}'"
            raise SetupError(f"{self.name} takes {self.signature}; {given}. Add it, or rename them")
        return ordered

    def check_input_count(self, count: int) -> None:
        if count < len(self.inputs) or (count > len(self.inputs) + len(self.optional_inputs) and not self.variadic):
            raise SetupError(f"{self.name} takes the inputs {self.signature}, but the case has {count}")


@functools.lru_cache(1024)
def _order_of(required: tuple[str, ...], optional: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    roles = required + optional
    named = set(roles) & set(names)
    # One letter may agree by chance, as the bias does in a product of x, w and b.
    if len(names) > len(roles) or (len(named) == 1 and len(min(named)) == 1 and named != set(required)):
        return names
    others = (name for name in names if name not in named)
    ordered = [role if role in named else next(others, role) for role in roles]
    while ordered and ordered[-1] not in names:
        ordered.pop()
    return tuple(ordered)


class FillSpec(Spec):
    """`f(rng, shape, dtype, argument)` gives an input's data, for `fill: NAME` or `fill: {NAME: argument}`."""


class MetricSpec(Spec):
    """`f(actual, expected)` gives a figure that `tolerance: {NAME: limit}` requires to be at or above the limit."""


class FormatSpec(Spec):
    """`f(path)` gives the arrays, by name, of a tensor file whose suffix is this spec's name, such as `.h5`."""


@dataclass(frozen=True)
class ReporterSpec(Spec):
    """`f(summary, path)` writes the file of this name in the results folder."""

    on_request: bool = False  # if so, only `orchestrator export` writes it
