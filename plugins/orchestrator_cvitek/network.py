"""A case that runs a compiled model."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from orchestrator import Buffers, Job, Kernel, Quantization, Readback, SetupError, TensorType, suggest
from orchestrator_cvitek.conversion import check_shape, is_quantized, lowered
from orchestrator_cvitek.model import Model, Tensor


class Network(Kernel):
    round_trips = False  # the runtime lays out its memory itself, with no room for guard bands

    def __init__(self, job: Job, model: Model, release: Callable[[], None], *, counting: bool) -> None:
        """`counting` says whether the model was loaded with the performance counters on."""
        self._job, self._runtime, self._release, self._counting = job, model.runtime, release, counting
        self._forward = model.forward_async if job.run.get("async") else model.forward
        names = _names(model, job.run.get("rename", {}))
        self._inputs = {names[own]: tensor for own, tensor in model.inputs.items()}
        self._outputs = {names[own]: tensor for own, tensor in model.outputs.items()}
        self._kept_inputs = [names[own] for own in model.inputs if own not in model.program.overwritten]
        self._check_names()
        self.inputs = {name: TensorType(x.array.shape, _default_dtype(x)) for name, x in self._inputs.items()}
        self.outputs = {name: TensorType(x.array.shape, x.array.dtype) for name, x in self._outputs.items()}
        self.layers = {names[own] for own in model.outputs if own not in model.program.outputs}
        self.quantized = {
            names[own]: Quantization(1 / x.scale if own in model.inputs else x.scale, x.zero_point)
            for own, x in model.outputs.items()
            if is_quantized(x)
        }
        self._result: dict[str, Any] = {
            "chip": model.chip,
            "inputs": {name: _described(x) for name, x in self._inputs.items()},
            "outputs": {name: _described(x) for name, x in self._outputs.items() if name not in self.layers},
        }
        self.measurements = (*self._result, "pmu")
        self._lowered: dict[str, np.ndarray[Any, Any]] = {}

    def _check_names(self) -> None:
        given = self._job.inputs
        if given and (missing := [name for name in self._inputs if name not in given]) and len(self._inputs) > 1:
            takes, has = ", ".join(self._inputs), ", ".join(given)
            raise SetupError(f"input '{missing[0]}' is missing: the model takes {takes}, and the case has {has}")
        for name in self._job.output_names:
            implied = name == "out" and name not in self._job.outputs  # the core's name for what a function returns
            if name not in self._outputs and not implied:
                raise SetupError(f"the model has no output '{name}', only {', '.join(self._outputs)}; see `rename`")

    def write(self, buffers: Buffers) -> None:
        self._prepare(buffers)
        # The poison goes first, since an output may be a view of an input.
        for name, tensor in self._outputs.items():
            tensor.array[...] = buffers.outputs[name].values().reshape(tensor.array.shape)
        for name, tensor in self._inputs.items():
            tensor.array[...] = self._lowered[name]
        self._runtime.flush()
        if self._counting:
            os.environ["TPU_PMUBUF_OUTPUT_FILE"] = str(self._job.folder / "pmu")

    def _prepare(self, buffers: Buffers) -> None:
        for name, tensor in self._outputs.items():
            shape, dtype = buffers.outputs[name].type
            check_shape(f"output '{name}'", shape, tensor)
            if dtype != tensor.array.dtype:
                raise SetupError(f"output '{name}' is to be {dtype}, but the model's is {tensor.array.dtype}")
        for name, tensor in self._inputs.items():
            values, role = buffers.inputs[name].values(), f"input '{name}'"
            check_shape(role, values.shape, tensor)
            self._lowered[name] = lowered(role, values, tensor).reshape(tensor.array.shape)

    def launch(self, count: int) -> None:
        for _ in range(count):
            self._forward()

    def read(self, buffers: Buffers) -> Readback:
        for name, tensor in self._outputs.items():
            buffers.outputs[name].store(tensor.array.reshape(buffers.outputs[name].type.shape))
        for name in self._kept_inputs:
            if self._inputs[name].array.tobytes() != self._lowered[name].tobytes():
                # Conversion cannot be undone, so the change reaches the core as one of another bit.
                buffers.inputs[name].memory[buffers.inputs[name].start] ^= 1
        if self._job.run.get("pmu"):
            files = self._job.folder.glob("pmu*") if self._counting else ()
            self._result["pmu"] = sorted(file.name for file in files)
        # Returned as well, to give their order of execution.
        return Readback({name: buffers.outputs[name].values() for name in self._outputs}, self._result)

    def close(self) -> None:
        self._release()


def _names(model: Model, rename: Mapping[str, str]) -> dict[str, str]:
    """The case's name for each tensor."""
    for own in rename:
        if own not in model.program.tensors:
            raise SetupError(f"`rename`: the model has no tensor '{own}'{suggest(own, model.program.tensors)}")
    names = {own: rename.get(own, own) for own in (*model.inputs, *model.outputs)}
    name, count = Counter(names.values()).most_common(1)[0]
    if count > 1:
        raise SetupError(f"`rename` leaves {count} tensors with the name '{name}'")
    return names


def _default_dtype(tensor: Tensor) -> np.dtype[Any]:
    """Generated data is real numbers where the input stands for them, so that a float model can be the reference."""
    return np.dtype(np.float32) if tensor.array.dtype.name in ("int8", "bfloat16") else tensor.array.dtype


def _described(tensor: Tensor) -> dict[str, Any]:
    described = {"shape": list(tensor.array.shape), "dtype": tensor.array.dtype.name}
    return {**described, "scale": tensor.scale, "zero_point": tensor.zero_point} if is_quantized(tensor) else described
