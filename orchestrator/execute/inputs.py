"""A case's inputs: their types first, since a device loads before any data is made, and then their buffers."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Call, Case, TensorSpec
from orchestrator.model.errors import SetupError
from orchestrator.operators.base import Operator
from orchestrator.plugin.device import TensorType
from orchestrator.plugin.usercode import load_callable
from orchestrator.tensors.buffers import GuardedBuffer, guarded, layout_of
from orchestrator.tensors.dtypes import Array, convert_exactly, from_values, numpy_dtype, traits
from orchestrator.tensors.files import UNNAMED, interpret, read_tensor, read_tensors
from orchestrator.tensors.fills import call_fill, count_values, fill_array, split_fill
from orchestrator.tensors.foreign import to_array
from orchestrator.tensors.randomness import fresh


class Input:
    __slots__ = ("data", "spec", "type")

    def __init__(self, type: TensorType, spec: TensorSpec, data: Array | None = None) -> None:
        """`data` is None if it comes from a fill."""
        self.type, self.spec, self.data = type, spec, data

    @classmethod
    def of(cls, data: Array, spec: TensorSpec | None = None) -> "Input":
        traits(data.dtype)
        return cls(TensorType(data.shape, data.dtype), spec or {}, data)

    def is_plainly_random(self) -> bool:
        """Whether its scale is the operator's choice, or about 1."""
        return self.data is None and self.spec.get("fill") in (None, "uniform", "normal")

    def is_random(self) -> bool:
        return self.data is None and split_fill(self.spec.get("fill", "uniform"))[0] in ("uniform", "normal")

    def is_written_out(self) -> bool:
        """Whether the suite itself says what each element is."""
        return "values" in self.spec or isinstance(self.spec.get("fill"), int | float)


class InputSet(NamedTuple):
    inputs: dict[str, Input]
    by_name: bool = False  # their order means nothing
    file: str | None = None  # which one of a glob's files they are from


def input_sets(case: Case, bench: Workbench) -> Iterable[InputSet]:
    """One set, or one for each file of a glob."""
    written = case.inputs
    if written is None or isinstance(written, dict):
        specs = written or {}
        at_hand = _read_together(specs.values(), bench) if len(specs) > 2 else {}
        return [InputSet({name: _from_spec(name, spec, at_hand, bench) for name, spec in specs.items()})]
    if isinstance(written, Call):
        made = load_callable(written)(fresh(f"{bench.seed}/{case.stem}"), **case.axes)
        if not isinstance(made, dict):
            members = made if isinstance(made, tuple) else (made,)
            made = {f"in{number}": member for number, member in enumerate(members)}
        return [InputSet({str(name): _generated(str(name), item) for name, item in made.items()})]
    if isinstance(written, str):
        return [_from_file(written, case, bench)]
    return (_from_file(file, case, bench)._replace(file=file) for file in written)


def _generated(name: str, tensor: Any) -> Input:
    try:
        data = to_array(tensor)
        return Input.of(data, layout_of(data))
    except (SetupError, ValueError) as error:
        raise SetupError(f"input '{name}': {error}") from None


def _read_together(specs: Iterable[TensorSpec], bench: Workbench) -> dict[str, dict[str, Array]]:
    """The tensors of each file that several inputs share, so that its index is read once."""
    keys: dict[str, list[str]] = {}
    for spec in specs:
        if "key" in spec:
            keys.setdefault(spec["file"], []).append(spec["key"])
    shared = {file: wanted for file, wanted in keys.items() if len(wanted) > 1}
    return {file: read_tensors(file, bench.registry.formats, wanted, "inputs") for file, wanted in shared.items()}


def _from_spec(name: str, spec: TensorSpec, at_hand: Mapping[str, Mapping[str, Array]], bench: Workbench) -> Input:
    try:
        if "file" in spec:
            data = read_tensor(spec, bench.registry.formats, at_hand.get(spec["file"], {}))
            return Input.of(convert_exactly(data, numpy_dtype(spec["dtype"])) if "dtype" in spec else data, spec)
        dtype = numpy_dtype(spec.get("dtype", "float32"))
        if "values" in spec:
            data = from_values(spec["values"], dtype)
            return Input.of(data.reshape(spec.get("shape", data.shape)), spec)
        if "shape" in spec:
            return Input(TensorType(tuple(spec["shape"]), dtype), spec)
        if spec.get("fill") == "exhaustive" and traits(dtype).bits <= 16:
            return Input(TensorType((count_values(dtype),), dtype), spec)
        raise SetupError("it needs a shape, values or a file")
    except (SetupError, ValueError) as error:
        raise SetupError(f"input '{name}': {error}") from None


def _from_file(file: str, case: Case, bench: Workbench) -> InputSet:
    stored = read_tensors(file, bench.registry.formats, role="inputs")
    inputs = {"x" if name == UNNAMED else name: Input.of(interpret(data, file, None)) for name, data in stored.items()}
    if not case.op or len(inputs) == 1:
        return InputSet(inputs, by_name=len(inputs) != 1)
    operator = bench.registry.operators[case.op]
    roles = tuple(inputs) if operator.variadic else operator.inputs + operator.optional_inputs
    if not inputs or not inputs.keys() <= set(roles):
        raise SetupError(f"{file} holds {', '.join(inputs) or 'no tensor'}, but {case.op} takes {operator.signature}")
    return InputSet({name: inputs[name] for name in roles if name in inputs})


def with_declared(given: dict[str, Input], declared: Mapping[str, TensorType]) -> dict[str, Input]:
    """The inputs of a model that declares its own, in its order. Those that the case leaves out get default data."""
    if len(given) == len(declared) == 1:
        return dict(zip(declared, given.values(), strict=True))
    if unknown := given.keys() - declared.keys():
        raise SetupError(f"the model has no input '{min(unknown)}'; its inputs are {', '.join(declared)}")
    return {name: given.get(name) or Input(type, {}) for name, type in declared.items()}


def make_buffer(
    name: str, source: Input, position: int, operator: Operator | None, case: Case, bench: Workbench, writable: bool
) -> GuardedBuffer:
    try:
        data, fill, key = source.data, source.spec.get("fill"), f"{bench.seed}/{case.stem}/{name}"
        if fill and data is None and split_fill(fill)[0] == "call":
            data = _from_function(source, key)
        buffer = guarded(source.type, source.spec, writable)
        if data is None:
            data = buffer.array if type(buffer) is GuardedBuffer else np.empty(*source.type)
            if fill is not None or not operator:
                fill_array(data, "uniform" if fill is None else fill, key, bench.registry.fills)
            else:
                position = operator.binding.position(name) if operator.binding else position
                fill_array(data, operator.default_fill(position), key, bench.registry.fills)
                if data.size > 1:
                    operator.sharpen(position, data)
        if data is not buffer.array:
            buffer.store(data)
    except SetupError as error:
        raise SetupError(f"input '{name}': {error}") from None
    return buffer


def _from_function(source: Input, key: str) -> Array:
    """Its layout joins the input's spec, for the buffer and for a bundle, unless the suite gives one."""
    made = call_fill(source.spec["fill"]["call"], *source.type, key)
    if not (source.spec.keys() & {"strides", "offset"} or source.spec.get("packed")):
        source.spec = source.spec | layout_of(made)
    return convert_exactly(made, source.type.dtype)


def fresh_values(
    inputs: Mapping[str, Input], operator: Operator | None, case: Case, bench: Workbench
) -> dict[str, Array]:
    return {
        name: make_buffer(name, source, position, operator, case, bench, writable=False).values()
        for position, (name, source) in enumerate(inputs.items())
    }
