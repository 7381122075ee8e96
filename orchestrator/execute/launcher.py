"""A kernel loaded with one set of inputs, and the checks that surround each launch."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from orchestrator.execute.inputs import Input, InputSet, make_buffer, with_declared
from orchestrator.execute.order import order_for
from orchestrator.execute.outputs import OutputPlan
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Case, TensorSpec
from orchestrator.model.errors import CaseFailed, SetupError, Unsupported
from orchestrator.operators.base import Operator
from orchestrator.operators.binding import Binding
from orchestrator.plugin.device import Buffers, Job, Readback, TensorType
from orchestrator.plugin.specs import DeviceSpec
from orchestrator.process.beacon import Phase
from orchestrator.tensors.buffers import GuardedBuffer, guarded
from orchestrator.tensors.dtypes import Array
from orchestrator.tensors.entries import copied
from orchestrator.tensors.packing import packed_size, unpack
from orchestrator.tensors.poison import Memory, holding, holds_poison, poison

_LAYOUT = {"strides", "offset"}
_CLOCKS = {"cost-model": None, "simulator": "simulator"}


@dataclass(slots=True, eq=False, repr=False)
class Observation:
    """What one iteration gave."""

    tensors: dict[str, Array]
    result: Mapping[str, Any]
    seconds: float
    unwritten: dict[str, Array]  # masks, for the outputs that have such elements

    def copied(self) -> "Observation":
        """Safe from whatever runs next, which may use the same memory."""
        return replace(self, tensors={name: x.copy() for name, x in self.tensors.items()}, result=copied(self.result))


class Launcher:
    """Loads the kernel when made; `close` it afterwards. `as_reference` keeps its faults from the kernel under test."""

    def __init__(self, case: Case, given: InputSet, bench: Workbench, *, as_reference: bool = False) -> None:
        self._case, self._bench, self._as_reference = case, bench, as_reference
        self.inputs, self.by_name, _ = given
        types = {name: source.type for name, source in self.inputs.items()}
        self.operator = self._make_operator(case.op, types) if case.op else None
        plan = self.plan = OutputPlan(case, self.inputs, self.operator)
        bench.beacon.enter(Phase.REFERENCE if as_reference else Phase.LOAD)
        self._device, info = bench.open(case.device)
        self.device_kind = info["kind"]
        self.clock: str | None = None  # of the last launch; a cost model's running time means nothing
        self.run = run = case.run[bench.registry.setup(case.device).plugin] if case.run else {}
        # A stock operator takes its inputs in the operator's order, and a user's kernel mostly as they are written.
        binding = self.operator.binding if self.operator else None
        self._stock_binding = binding if binding and not self.spec.names_code(run) else None
        if self._stock_binding:
            types = self._stock_binding.arranged(types.values(), lambda following, value: following)
        returned = [name for name in plan.return_names() if name not in plan.inplace] if case.outputs else plan.names
        folder = partial(bench.artifacts.folder, case)
        params, known = case.params or {}, plan.known_types()
        job = Job(case.id, case.op, params, run, types, known, (*returned,), self.by_name, folder, bench.seed)
        self.kernel = self._device.load(job)
        self._inputs: dict[str, GuardedBuffer] = {}
        self._outputs: dict[str, GuardedBuffer] = {}
        self._originals: dict[str, Array] = {}  # of the inputs that are overwritten in place
        self.buffers = Buffers(self._inputs, self._outputs)

    @property
    def spec(self) -> DeviceSpec:
        registry = self._bench.registry
        return registry.devices[registry.setup(self._case.device).plugin]

    def _enter(self, phase: Phase) -> None:
        self._bench.enter(Phase.REFERENCE if self._as_reference else phase)

    def _make_operator(self, name: str, types: Mapping[str, TensorType]) -> Operator | None:
        try:
            make = self._bench.operator(name, len(types))
            binding = Binding.of(self._bench.registry.operators[name], types)
            inputs = binding.types(types.values()) if binding else list(types.values())
            operator = make(inputs, **self._case.params) if self._case.params else make(inputs)
        except SetupError:
            if self._case.raises is None:
                raise
            return None  # inputs that the operator refuses are what such a case is for
        operator.binding = binding
        return operator

    def make_inputs(self) -> None:
        self._enter(Phase.INPUTS)
        if self.kernel.inputs:
            if self.by_name and not self.inputs:
                raise SetupError(f"the file of inputs holds no tensor; the model takes {', '.join(self.kernel.inputs)}")
            self.inputs = with_declared(self.inputs, self.kernel.inputs)
            if self.operator and self._case.op:
                self.operator.binding = Binding.of(self._bench.registry.operators[self._case.op], self.inputs)
            self._stock_binding = None
        if self.kernel.outputs:
            self.plan.imply(self.kernel.outputs)
        if self.kernel.output_dtypes:
            self.plan.imply({name: (None, dtype) for name, dtype in self.kernel.output_dtypes.items()})
        overwritten, is_tame = {*self.plan.inplace.values()}, True
        for position, (name, source) in enumerate(self.inputs.items()):
            is_tame = is_tame and source.is_plainly_random()
            buffer = self._inputs[name] = make_buffer(
                name, source, position, self.operator, self._case, self._bench, name in overwritten
            )
            if name in overwritten:
                self._originals[name] = buffer.values().copy()
            else:
                buffer.seal()
        if self.operator:
            self.operator.is_tame = is_tame
        if self._stock_binding:
            self._rearrange(self._stock_binding.arranged(self._inputs.values(), self._stand_in))
        elif "call" in self.run:
            self._rearrange({name: self._inputs[name] for name in self.order_for(self.run["call"])})

    def order_for(self, call: object) -> tuple[str, ...]:
        """The inputs' names, in the order in which the kernel's function or the reference's takes them."""
        written = tuple(self.inputs)
        return (
            written if self.by_name or len(written) < 2 else order_for(call, written, self._case, self._bench.registry)
        )

    def _rearrange(self, inputs: dict[str, GuardedBuffer]) -> None:
        self._inputs.clear()
        self._inputs |= inputs

    def _stand_in(self, following: GuardedBuffer, value: float) -> GuardedBuffer:
        buffer = make_buffer("", Input(following.type, {"fill": value}), 0, None, self._case, self._bench, False)
        buffer.seal()
        return buffer

    def make_outputs(self) -> None:
        plan = self.plan
        types = plan.known_types() if self.kernel.writes_outputs else {}
        for name in plan.names:
            if name in plan.inplace:
                self._outputs[name] = self._inputs[plan.inplace[name]]
            elif name in types:
                self._outputs[name] = guarded(types[name], plan.spec(name), writable=True)
            elif self.kernel.writes_outputs and not plan.is_ignored(name):
                raise SetupError(f"the kernel writes output '{name}', so `outputs` must give its shape and dtype")

    def input_values(self) -> dict[str, Array]:
        """The inputs as they were before any launch, in the order written."""
        values = {}
        for name in self.inputs:
            values[name] = self._originals[name] if name in self._originals else self._inputs[name].values()
        return values

    def memory_of(self, name: str, seen: Observation) -> Memory:
        if name in seen.unwritten:
            return Memory.PARTLY_UNWRITTEN
        if name not in self._outputs:
            return Memory.ALLOCATED
        return Memory.UNKNOWN if name in self.plan.inplace else Memory.WRITTEN

    def checks(self) -> list[str]:
        """The checks around a launch that this kernel allows."""
        poisoned = ["poison"] if len(self._outputs) > len(self.plan.inplace) else []
        if not self.kernel.round_trips or not (self._inputs or self._outputs):
            return poisoned
        return [*poisoned, "guards", "inputs"]

    def warm_up(self) -> None:
        for _ in range(self._case.warmup):
            self.prepare()
            self.launch(1)
            self.read()  # or a second launch might undo what the first did to an input

    def observe(self, count: int = 1) -> Observation:
        self.prepare()
        seconds = self.launch(count) / count
        returned = self.read()
        tensors, suspects = {}, []
        for name, array in returned.tensors.items():
            tensors[name] = self._as_declared(name, np.asarray(array)) if self._case.outputs else np.asarray(array)
        for name, buffer in self._outputs.items():
            values = tensors[name] = buffer.values()
            if name not in self.plan.inplace and holds_poison(values) and self.plan.tolerance(name):
                suspects.append(name)
        seen = Observation(tensors, returned.result, seconds, {})
        if suspects:
            seen = seen.copied()
            seen.unwritten.update(self._find_unwritten(seen.tensors, suspects))
        return seen

    def _find_unwritten(self, tensors: dict[str, Array], suspects: list[str]) -> dict[str, Array]:
        """A kernel may rightly give the poison's value. It cannot also give that of a second poison."""
        self.prepare(second_poison=True)
        self.launch(1)
        self.read()
        unwritten = {}
        for name in suspects:
            first, again = tensors[name], self._outputs[name].values()
            mask = holding(first, poison(first.dtype)) & holding(again, poison(first.dtype, second=True))
            if mask.any():
                unwritten[name] = mask
        return unwritten

    def prepare(self, *, second_poison: bool = False) -> None:
        for name, buffer in self._outputs.items():
            source = self.plan.inplace.get(name)
            buffer.store(self._originals[source] if source else poison(buffer.type.dtype, second_poison))
        self._enter(Phase.KERNEL)
        try:
            self.kernel.write(self.buffers)
        except Unsupported as refusal:
            if not self._drop_generated_layouts():
                raise
            print(f"orchestrator: the generated inputs are passed dense, since {refusal}")
            self.prepare(second_poison=second_poison)

    def _drop_generated_layouts(self) -> bool:
        """A function may return a view by chance, which must not cost the check. Gives whether there were any."""
        written = self._case.inputs.values() if isinstance(self._case.inputs, dict) else ()
        views = [name for name, source in self.inputs.items() if _LAYOUT & source.spec.keys()]
        if not views or any(_LAYOUT & spec.keys() for spec in written):
            return False
        values = self.input_values()
        self.inputs = self.inputs | {name: Input.of(values[name].copy()) for name in views}
        self._inputs.clear()
        self.make_inputs()
        self.make_outputs()
        return True

    def flush_caches(self) -> None:
        self._enter(Phase.LOAD)
        self._device.flush_caches()

    def launch(self, count: int) -> float:
        self._bench.beacon.enter(Phase.REFERENCE if self._as_reference else Phase.KERNEL)
        start = time.perf_counter()
        seconds = self.kernel.launch(count)
        host_seconds = time.perf_counter() - start
        if seconds is not None and not 0 <= seconds < math.inf:
            raise SetupError(f"the device says that the launch took {seconds} seconds")
        self.clock = _CLOCKS.get(self.device_kind, "host" if seconds is None else "device")
        return host_seconds if seconds is None else float(seconds)

    def read(self) -> Readback:
        returned = self.kernel.read(self.buffers)
        self._enter(Phase.CHECK)
        for name, buffer in self._outputs.items():
            _check_guards(buffer, "output", name)
        changed = None
        for name, buffer in self._inputs.items():
            if name not in self._originals and not buffer.is_unchanged():
                _check_guards(buffer, "input", name)
                changed = changed or name
        if changed:
            hint = f"if it is meant to, declare it: outputs: {{out: {{inplace: {changed}}}}}"
            raise CaseFailed("input-modified", f"the kernel changed input '{changed}'; {hint}")
        return returned

    def _as_declared(self, name: str, array: Array) -> Array:
        """An array of the kernel's own making, unpacked, once it has the layout that `outputs` asks for."""
        spec, (shape, dtype) = self.plan.spec(name), self.plan.expected(name)
        if not self._as_reference and name not in self._outputs and (fault := _layout_fault(name, array, spec)):
            if not self.spec.names_code(self.run):
                raise Unsupported(fault)
            hint = "a kernel that writes into its output buffers gets them in that layout"
            raise SetupError(f"{fault}; {hint}") if spec.get("offset") else CaseFailed("shape", f"{fault}; {hint}")
        if array.dtype == np.uint8 and shape is not None and dtype is not None and spec.get("packed"):
            type = TensorType(shape, dtype)
            return unpack(array, type) if array.size == packed_size(type) else array
        return array

    def close(self) -> None:
        self.kernel.close()


def _layout_fault(name: str, array: Array, spec: TensorSpec) -> str | None:
    if spec.get("offset"):
        return f"the kernel makes output '{name}' itself, so it cannot be given an offset"
    if "strides" not in spec or not array.size:
        return None
    own, wanted = [stride // array.itemsize for stride in array.strides], spec["strides"]
    if len(own) == len(wanted) and all(a == b or n == 1 for a, b, n in zip(own, wanted, array.shape, strict=True)):
        return None
    return f"the kernel returned output '{name}' with the strides {own}, not {wanted}"


def _check_guards(buffer: GuardedBuffer, role: str, name: str) -> None:
    if where := buffer.trespass():
        raise CaseFailed("out-of-bounds", f"the kernel wrote {where} of {role} '{name}'")
