import math
import platform
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from orchestrator import (
    Buffers,
    Device,
    DeviceError,
    DeviceInfo,
    Job,
    Kernel,
    Readback,
    SetupError,
    Unsupported,
    UserFunction,
    flush_host_caches,
    host_processor,
    to_array,
)
from orchestrator_cpu.stale import poison_free_memory
from orchestrator_cpu.stock import find_operator

_NOTHING = Readback()


class Cpu(Device):
    def describe(self) -> DeviceInfo:
        if self.target:
            raise DeviceError(f"cpu takes no target, but was given '{self.target}'")
        versions = {"numpy": np.__version__, "python": platform.python_version()}
        return DeviceInfo(host_processor(), versions)

    def flush_caches(self) -> None:
        flush_host_caches()

    def load(self, job: Job) -> Kernel:
        if "call" in job.run:
            return UserKernel(job)
        if job.run or not job.op:
            raise SetupError("cpu needs `call` in its run block, or an empty block and an `op`")
        if not (operator := find_operator(job.op)):
            raise Unsupported(f"cpu has no stock {job.op}")
        return StockKernel(operator, job.params)


class UserKernel(Kernel):
    _call: Callable[[], Any]
    _returned: Any
    _returned_sizes: ClassVar[list[int]] = []  # of the arrays that the last kernel returned, whichever case it was

    def __init__(self, job: Job) -> None:
        self._job = job
        self._function = UserFunction(job)
        self.writes_outputs = self._function.writes_outputs

    def write(self, buffers: Buffers) -> None:
        # Views, so that a kernel which reshapes its argument does not reshape ours.
        self._call = self._function.bind(buffers, lambda buffer: buffer.array.view())
        self._returned = None
        if not self.writes_outputs:
            types = (*self._job.inputs.values(), *self._job.outputs.values())
            poison_free_memory([*self._returned_sizes, *(math.prod(shape) * dtype.itemsize for shape, dtype in types)])

    def launch(self, count: int) -> None:
        for _ in range(count):
            self._returned = self._call()

    def read(self, buffers: Buffers) -> Readback:
        readback = self._function.unpack(self._returned, _as_array)
        self._returned_sizes[:] = [array.nbytes for array in readback.tensors.values()]
        return readback


def _as_array(returned: Any) -> np.ndarray[Any, Any]:
    # `to_array` refuses a masked array, whose mask `asarray` would drop.
    return to_array(returned) if hasattr(returned, "mask") else np.asarray(returned)


class StockKernel(Kernel):
    def __init__(self, operator: Callable[..., None], params: Mapping[str, Any]) -> None:
        self._operator, self._params = operator, params

    def write(self, buffers: Buffers) -> None:
        self._inputs = [buffer.values() for buffer in buffers.inputs.values()]
        self._output = buffers.outputs.get("out") or next(iter(buffers.outputs.values()), None)
        # There is no output if the inputs are invalid, as a case with `raises` makes them.
        self._values = self._output.values() if self._output else np.empty_like(self._inputs[0])

    def launch(self, count: int) -> None:
        for _ in range(count):
            self._operator(self._values, *self._inputs, **self._params)

    def read(self, buffers: Buffers) -> Readback:
        if self._output and self._values is not self._output.array:
            self._output.store(self._values)
        return _NOTHING
