"""A loaded case: a user's function, or a stock operator."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch

from orchestrator import Buffers, Job, Kernel, KernelFault, Readback, SetupError, Unsupported, UserFunction, to_array
from orchestrator_torch import compilers, settings, stock
from orchestrator_torch.backends import CPU_FALLBACK, Backend
from orchestrator_torch.memory import DeviceMemory

# How PyTorch says that it has no kernel, where it does not raise NotImplementedError.
_NO_KERNEL = re.compile(
    r"not implemented for|not (currently |yet )?supported|(does not|doesn't) support", re.IGNORECASE
)


class _TorchKernel(Kernel):
    """Runs under the `strict` settings with the module's `own` and the case's on top, and then restores them."""

    _call: Callable[[], Any]
    _cpu_fallback: type[Exception]

    def __init__(self, job: Job, backend: Backend, strict: settings.Settings, own: settings.Settings) -> None:
        self._job, self._backend, self._strict = job, backend, strict
        self._settings = {**strict, **own, **settings.asked_for(job.run)}
        self._memory = DeviceMemory(backend.device)
        self._returned: Any = None
        self._likely_sizes = [
            math.prod(x.shape) * x.dtype.itemsize for x in (*job.inputs.values(), *job.outputs.values())
        ]

    @abstractmethod
    def _bind(self, buffers: Buffers) -> Callable[[], Any]: ...

    def write(self, buffers: Buffers) -> None:
        self._returned = None
        settings.apply(self._settings)  # a reference may have run since the last launch
        self._backend.forbid_cpu_fallback()
        self._memory.upload(buffers)
        self._call = self._bind(buffers)
        self._backend.synchronize()
        self._backend.poison_free_memory(self._likely_sizes)
        self._backend.synchronize()

    def launch(self, count: int) -> float | None:
        def repeat() -> None:
            for _ in range(count):
                self._returned = self._call()

        try:
            return self._backend.run(repeat)
        except torch.OutOfMemoryError as error:
            raise SetupError(str(error)) from None
        except UserWarning as warning:
            if not CPU_FALLBACK.match(str(warning)):
                raise
            raise self._cpu_fallback(f"PyTorch ran an operator on the CPU: {warning}") from None

    def close(self) -> None:
        self._returned = None
        self._memory.free()
        settings.apply(self._strict)  # the next case's inputs may be made with PyTorch, before it loads


class UserKernel(_TorchKernel):
    _cpu_fallback = KernelFault

    def __init__(
        self, job: Job, backend: Backend, strict: settings.Settings, own: settings.Settings, function: UserFunction
    ) -> None:
        super().__init__(job, backend, strict, own)
        self._function = function
        self.writes_outputs = function.writes_outputs

    def _bind(self, buffers: Buffers) -> Callable[[], Any]:
        self._buffers, self._autotunings = buffers, compilers.autotunings()
        return self._function.bind(buffers, self._memory.view)

    def launch(self, count: int) -> float | None:
        try:
            seconds = super().launch(count)
            if compilers.autotunings() != self._autotunings:
                # Every configuration wrote the same output, so one that is right would cover for the chosen one.
                self.write(self._buffers)
                seconds = super().launch(count)
        except Exception as error:
            if compilers.is_compile_error(error):
                raise SetupError(f"the kernel does not compile: {compilers.explain(error)}") from None
            raise
        return seconds

    def read(self, buffers: Buffers) -> Readback:
        self._settings |= settings.current()  # what a kernel sets in its first call holds for the rest of its case
        self._memory.download()
        tensors, result = self._function.unpack(self._returned, to_array)
        self._likely_sizes = list({*self._likely_sizes, *(array.nbytes for array in tensors.values())})
        return Readback(tensors, {name: to_array(x)[()] if torch.is_tensor(x) else x for name, x in result.items()})


class StockKernel(_TorchKernel):
    _cpu_fallback = Unsupported

    def _bind(self, buffers: Buffers) -> Callable[[], Any]:
        if any(x.array.dtype != x.type.dtype for x in (*buffers.inputs.values(), *buffers.outputs.values())):
            raise Unsupported("torch has no stock operators on packed tensors")
        # There is no output if the inputs are invalid, as a case with `raises` makes them.
        output = buffers.outputs.get("out") or next(iter(buffers.outputs.values()), None)
        self._out = self._memory.view(output) if output else None
        inputs = [self._memory.view(buffer) for buffer in buffers.inputs.values()]
        return stock.bind(str(self._job.op), inputs, self._job.params, self._out)

    def launch(self, count: int) -> float | None:
        try:
            return super().launch(count)
        except RuntimeError as error:
            is_missing = isinstance(error, NotImplementedError) or _NO_KERNEL.search(str(error))
            if is_missing and self._out is not None and not isinstance(error, torch.AcceleratorError):
                raise Unsupported(f"torch has no such {self._job.op}: {str(error).splitlines()[0]}") from None
            raise

    def read(self, buffers: Buffers) -> Readback:
        if self._out is not None and self._returned is not self._out:
            if self._returned.shape != self._out.shape:  # copying would broadcast
                raise ValueError(f"torch gave the shape {list(self._returned.shape)}, not {list(self._out.shape)}")
            self._out.copy_(self._returned)
        self._memory.download()
        return Readback()
