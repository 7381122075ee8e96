"""The kinds of reference other than an operator's own."""

import reprlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from orchestrator.execute.expectations import COSTS, reads_reference
from orchestrator.execute.inputs import Input
from orchestrator.execute.launcher import Launcher
from orchestrator.execute.outputs import OutputPlan
from orchestrator.execute.peer import Peer
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Case
from orchestrator.model.errors import CaseFailed, SetupError
from orchestrator.plugin.device import TensorType
from orchestrator.plugin.usercode import bind, is_same_function, load_callable, unpack_returned
from orchestrator.process.beacon import Phase
from orchestrator.process.floats import restore_float_modes
from orchestrator.tensors.dtypes import FLOAT32, FLOAT64, Array, from_untyped, promote, traits, widened_copies
from orchestrator.tensors.entries import MAX_DEPTH, as_tensor, as_text, members
from orchestrator.tensors.files import UNNAMED, interpret, is_typed, read_tensors
from orchestrator.tensors.foreign import to_array


class Reference(NamedTuple):
    tensors: dict[str, Array]  # all that is compared. Text is a scalar of NumPy's string type
    result: Mapping[str, Any] = {}
    typed: bool = True  # false for written-out values, which suit an output of any dtype
    peer: Peer | None = None  # if it comes from a device
    entries: Collection[str] = ()  # those of the tensors that a kernel gives in its `result`, never in a buffer

    def outputs(self) -> dict[str, Array]:
        return {name: x for name, x in self.tensors.items() if name not in self.entries}


def make_reference(case: Case, launcher: Launcher, set_number: int, bench: Workbench) -> Reference:
    assert isinstance(case.reference, dict)
    bench.enter(Phase.REFERENCE)
    written = case.reference
    if "call" in written:
        reference = _called(case, launcher)
    elif "file" in written:
        reference = _stored(case, launcher.plan, set_number, bench)
    elif "values" in written:
        reference = Reference({name: from_untyped(values) for name, values in written["values"].items()}, typed=False)
    else:
        return _from_device(case, launcher, bench)
    _require_something(case, reference)
    return reference


def _require_something(case: Case, reference: Reference) -> None:
    expect = case.expect or ()
    is_only_timed = case.tolerance == "none" and reads_reference(expect, "time")
    if not (reference.tensors or is_only_timed or (reference.result and reads_reference(expect, "result"))):
        hint = "; if only its time is wanted, add `tolerance: none`" if reads_reference(expect, "time") else ""
        raise SetupError(f"the reference gave no tensor, so nothing would be compared{hint}")


def _called(case: Case, launcher: Launcher) -> Reference:
    assert isinstance(case.reference, dict)
    call, plan = case.reference["call"], launcher.plan
    if (tested := launcher.spec.plain_call(launcher.run)) and is_same_function(tested, call):
        raise SetupError(f"the reference {call} is the kernel under test, by another name; give it another function")
    values, order = launcher.input_values(), launcher.order_for(call)
    function = load_callable(call)  # last, since that makes its folder's modules the active ones
    restore_float_modes()
    inputs = widened_copies({name: values[name] for name in order})
    returned = bind(function, inputs, case.params or {}, by_name=launcher.by_name)()
    try:
        tensors, result = unpack_returned(returned, plan.return_names(), lambda tensor: to_array(tensor).copy())
    except CaseFailed as failure:
        raise SetupError(f"the reference {call}: {failure}") from None
    for array in tensors.values():
        traits(array.dtype)
    if not result:
        return Reference(dict(tensors))
    entries = _entries(case, plan, result, tensors)
    # A number, such as a loss, may also be written into a buffer.
    unbuffered = {name for name, array in entries.items() if name not in result or array.dtype.kind == "U"}
    return Reference({**tensors, **entries}, result, entries=unbuffered)


def _from_device(case: Case, launcher: Launcher, bench: Workbench) -> Reference:
    peer = Peer(case, launcher, bench)
    try:
        tensors, result = peer.first.tensors, peer.first.result
        entries = _entries(case, launcher.plan, _answers(case, peer), tensors)
        reference = Reference({**tensors, **entries}, result, peer=peer, entries=entries.keys())
        _require_something(case, reference)
    except BaseException:
        peer.close()
        raise
    if not case.exclusive:
        peer.close()  # its time is not wanted
    return reference


def _answers(case: Case, peer: Peer) -> dict[str, Any]:
    """The entries of a device's result, without those that describe its run and that the case does not list."""
    launcher, result = peer.launcher, peer.first.result
    is_stock = case.op and not launcher.spec.names_code(launcher.run)
    only_measures = is_stock or launcher.device_kind == "cost-model"
    measured = result if only_measures else {*COSTS, *launcher.kernel.measurements}
    return {name: x for name, x in result.items() if name not in measured or name in (case.outputs or ())}


def _entries(case: Case, plan: OutputPlan, result: Mapping[str, Any], taken: Collection[str]) -> dict[str, Array]:
    """What a reference gave beside its tensors, to be compared like them unless `expect` is there to judge it."""
    entries: dict[str, Array] = {}
    for name, entry in _leaves(result, plan):
        if name in entries or name in taken:
            raise SetupError(f"the reference gave two entries that are both called '{name}'")
        is_plain = not hasattr(entry, "dtype") and name not in plan.names
        if is_plain and reads_reference(case.expect or (), "result", *name.split(".")):
            continue
        if (text := as_text(entry)) is not None:
            entries[name] = np.array(text)
        elif (tensor := as_tensor(entry)) is not None:
            entries[name] = tensor.copy()
        elif not plan.tolerance(name):
            entries[name] = np.array(reprlib.repr(entry))  # only so that `outputs` finds its name
        elif members(name, entry):
            raise SetupError(f"the reference's '{name}' holds several entries; under `outputs`, write \"{name}.*\"")
        else:
            hint = f"to leave it out, write outputs: {{{name}: {{tolerance: none}}}}"
            raise SetupError(f"the reference's '{name}' is a {type(entry).__name__}, which cannot be compared; {hint}")
    return entries


def _leaves(entries: Mapping[str, Any], plan: OutputPlan, depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, entry in entries.items():
        inner = members(name, entry)
        is_one_tensor = isinstance(entry, list) and as_tensor(entry) is not None
        if not inner or is_one_tensor or name in plan.names:
            yield name, entry
        elif depth > MAX_DEPTH or len(inner) < len(entry):
            raise SetupError(f"the reference's '{name}' is nested too deeply, or has two keys of the same text")
        else:
            yield from _leaves(inner, plan, depth + 1)


def _stored(case: Case, plan: OutputPlan, set_number: int, bench: Workbench) -> Reference:
    assert isinstance(case.reference, dict)
    file, key = case.reference["file"], case.reference.get("key")
    if isinstance(file, list):
        sets = len(case.inputs) if isinstance(case.inputs, list) else 1
        if len(file) != sets:
            raise SetupError(f"there are {len(file)} reference files for {sets} sets of inputs")
        file = file[set_number]
    tensors = {}
    for name, array in read_tensors(file, bench.registry.formats, key).items():
        if name in (UNNAMED, key):
            name = plan.lone_name()
        shape, dtype = plan.expected(name)
        if dtype is None and not is_typed(array):
            raise SetupError(f"{file} does not say which dtype '{name}' has; give it under `outputs`")
        tensors[name] = interpret(array, file, dtype, shape, packed=plan.spec(name).get("packed", False))
    return Reference(tensors)


def implied_types(reference: Reference, inputs: Mapping[str, Input]) -> dict[str, TensorType]:
    """The types of the buffers to make for outputs that only the reference describes."""
    dtypes = [source.type.dtype for source in inputs.values()]
    floats = [dtype for dtype in dtypes if traits(dtype).kind == "float"]
    of_inputs = promote(*floats or dtypes or [FLOAT32])
    types = {}
    for name, array in reference.outputs().items():
        was_widened = array.dtype == FLOAT64 and floats
        types[name] = TensorType(array.shape, of_inputs if was_widened or not reference.typed else array.dtype)
    return types
