"""What a case says about its outputs, in `outputs` and through its operator."""

import functools
from collections.abc import Callable, Collection, Mapping

from orchestrator.execute.globs import Globs
from orchestrator.execute.inputs import Input
from orchestrator.model.case import Case, TensorSpec
from orchestrator.model.errors import SetupError, suggest
from orchestrator.operators.base import Operator
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.dtypes import Array, Dtype, numpy_dtype, traits
from orchestrator.verify.tolerance import Tolerance, parse_tolerance

Form = tuple[tuple[int, ...] | None, Dtype | None]  # a shape and a dtype, as far as they are known


def has_own_reference(case: Case) -> bool:
    return isinstance(case.reference, dict) and case.raises is None


class OutputPlan:
    def __init__(self, case: Case, inputs: Mapping[str, Input], operator: Operator | None) -> None:
        self._case = case
        self._written = case.outputs or {}
        self.globs: list[str] = []
        self.names: dict[str, None] = {}  # an ordered set
        for key in self._written:
            if "*" in key or "?" in key:
                self.globs.append(key)
            else:
                self.names[key] = None
        self.inplace: dict[str, str] = {}  # output -> the input that it overwrites
        self._implied: dict[str, Form] = {}
        for name in self.names:
            if source := self._written[name].get("inplace"):
                if source not in inputs:
                    raise SetupError(f"output '{name}' is in place of '{source}', no input{suggest(source, inputs)}")
                self.inplace[name] = source
                self._implied[name] = inputs[source].type
        self._operator = operator
        self.operator_output: str | None = None
        self._known: Mapping[str, TensorType] | None = None  # kept until an output is added or taken away
        if operator and (chosen := self._choose_for(operator) if self._written else "out"):
            self._assign(operator, chosen)

    def _choose_for(self, operator: Operator) -> str | None:
        """Which of the listed outputs is the operator's, or None if only the reference can tell."""
        compared = [name for name in self.names if not self.is_ignored(name)]
        fitting = [name for name in compared if self.expected(name)[0] in (None, operator.output.shape)]
        if len(compared) < 2 or "out" in self.names or not fitting:
            return self.lone_name()
        return None if has_own_reference(self._case) else fitting[0]

    def _assign(self, operator: Operator, name: str) -> None:
        self.operator_output, self._known = name, None
        self._implied.setdefault(name, operator.output)
        self.names[name] = None
        if self._written:
            shape, dtype = self.expected(name)
            if shape != operator.output.shape:
                shapes = f"{list(operator.output.shape)}, not {list(shape or ())}"
                raise SetupError(f"{self._case.op} gives the shape {shapes}")
            if dtype is not None and dtype is not operator.output.dtype:
                operator.output = TensorType(operator.output.shape, dtype)

    def follow(self, reference: Mapping[str, Array]) -> None:
        """Unless the case named the operator's output, it is the reference's `out`, or its only one of that form."""
        operator, assumed = self._operator, self.operator_output
        if not operator or assumed in reference or assumed in self._written:
            return
        if assumed:
            del self.names[assumed], self._implied[assumed]
            self.operator_output, self._known = None, None
        shape, is_float = operator.output.shape, traits(operator.output.dtype).inexact
        fitting = [name for name, x in reference.items() if x.shape == shape and traits(x.dtype).inexact == is_float]
        if "out" in reference or len(fitting) == 1:
            self._assign(operator, "out" if "out" in reference else fitting[0])

    def is_ignored(self, name: str) -> bool:
        return name in self._written and self._written[name].get("tolerance") == "none"

    def lone_name(self) -> str:
        """What to call an output that comes alone and has no name."""
        compared = [name for name in self.names if not self.is_ignored(name)] if self._written else [*self.names]
        return compared[0] if len(compared) == 1 else "out"

    def return_names(self) -> list[str]:
        """What to call the members of a returned tuple."""
        lone = self.operator_output or self.lone_name()
        only_extras = self._written and lone not in self._written and all(map(self.is_ignored, self._written))
        return [lone, *(name for name in self.names if name != lone)] if only_extras else [*self.names]

    def imply(self, types: Mapping[str, Form]) -> None:
        """Add outputs, with the types that they have unless the case or an earlier call said otherwise."""
        self._known = None
        for name, type in types.items():
            self._implied.setdefault(name, type)
            self.names[name] = None

    def spec(self, name: str) -> TensorSpec:
        """What matching globs say, in order, and then the output's own entry."""
        merged: TensorSpec = {}
        if self._written:
            for key in (*self._matching(name), name) if self.globs else (name,):
                merged |= self._written.get(key, {})
        return merged

    @functools.cached_property
    def _matching(self) -> Callable[[str], list[str]]:
        return functools.cache(Globs(self.globs).matching)

    def require_globs_to_match(self, names: Collection[str]) -> None:
        used = {glob for name in names for glob in self._matching(name)}
        for glob in self.globs:
            if glob not in used:
                raise SetupError(f"'{glob}' under `outputs` matches none of: {', '.join(names)}")

    def expected(self, name: str) -> Form:
        shape, dtype = implied = self._implied.get(name) or (None, None)
        if not self._written:
            return implied
        spec = self.spec(name)
        shape = tuple(spec["shape"]) if "shape" in spec else shape
        return shape, numpy_dtype(spec["dtype"]) if "dtype" in spec else dtype

    def known_types(self) -> Mapping[str, TensorType]:
        if self._known is not None:
            return self._known
        types = {}
        for name in self.names:
            if type(form := self.expected(name)) is TensorType:
                types[name] = form
            elif form[0] is not None and form[1] is not None:
                types[name] = TensorType(form[0], form[1])
        self._known = types
        return types

    def is_complete(self) -> bool:
        """Whether the outputs and their types are known without the reference."""
        is_undecided = self._operator and not self.operator_output
        return not is_undecided and len(self.known_types()) >= (len(self.names) or 1)

    def tolerance(self, name: str) -> Tolerance | None:
        shared = self._case.tolerance
        return parse_tolerance(self.spec(name).get("tolerance", shared) if self._written else shared)
