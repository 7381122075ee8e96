"""What differs between torch devices: waiting, timing and the allocator."""

import contextlib
import ctypes
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from orchestrator import DeviceError, flush_host_caches, host_processor

_BALLAST = 512 << 20  # bytes; twice the last cache of any GPU so far
_POISON = 0xFF  # NaN in most float types
# These run some operators on the CPU whatever the environment says, with only a warning.
_FALL_BACK = ("mps", "xpu")
CPU_FALLBACK = re.compile(r"(?is).*\bfall(s|ing)? ?back\b.*\bCPU\b")


class Backend:
    """Any torch device. It has no clock, and an allocator of which nothing is known."""

    def __init__(self, device: Any, module: Any, name: str) -> None:
        self.device, self._module, self.name = device, module, name
        self.facts: dict[str, Any] = {"type": device.type}
        self.identity = ""

    def synchronize(self) -> None:
        self._module.synchronize()

    def is_healthy(self) -> bool:
        """After a fault such as an illegal address, every call to a GPU fails until the process ends."""
        try:
            self.synchronize()
        except RuntimeError:
            return False
        return True

    def reset(self, seed: int) -> None:
        """Undo what an earlier case did to the device's state."""
        seed %= 2**64  # PyTorch takes no larger one.
        torch.default_generator.manual_seed(seed)
        if hasattr(self._module, "manual_seed"):
            self._module.manual_seed(seed)

    def forbid_cpu_fallback(self) -> None:
        if self.device.type in _FALL_BACK:
            torch.set_warn_always(True)  # Otherwise only the first such operator in the process warns.
            warnings.filterwarnings("error", CPU_FALLBACK.pattern, UserWarning)

    def flush_caches(self) -> None:
        torch.zeros(_BALLAST, dtype=torch.uint8, device=self.device)
        self.synchronize()

    def run(self, work: Callable[[], None]) -> float | None:
        """Do the work and wait for it. Gives the seconds that it took, if there is a clock."""
        work()
        self.synchronize()
        return None

    def poison_free_memory(self, likely_sizes: Iterable[int]) -> None:
        """Keep `torch.empty` from handing a kernel memory that still holds an earlier, right answer."""
        sizes = [*set(likely_sizes)] * 4
        taken = [torch.full((size,), _POISON, dtype=torch.uint8, device=self.device) for size in sizes]
        taken.clear()


class Host(Backend):
    def __init__(self) -> None:
        super().__init__(torch.device("cpu"), torch.cpu, host_processor())
        self._fills_junk = _junk_fill_flag()
        self._is_poisoning = False
        # These decide which of PyTorch's kernels run, and so which of its faults show.
        self.facts |= {"instructions": torch.backends.cpu.get_cpu_capability(), "onednn_dtypes": _onednn_dtypes()}

    def poison_free_memory(self, likely_sizes: Iterable[int]) -> None:
        self._is_poisoning = True
        if self._fills_junk is None:
            super().poison_free_memory(likely_sizes)

    def flush_caches(self) -> None:
        flush_host_caches()

    def run(self, work: Callable[[], None]) -> None:
        # Which block malloc gives next cannot be foreseen, so PyTorch's allocator fills each one as it goes out.
        flag = ctypes.c_bool() if self._fills_junk is None else self._fills_junk
        flag.value, self._is_poisoning = self._is_poisoning, False  # a benchmark's further launches are spared
        try:
            work()
        finally:
            flag.value = False


def _onednn_dtypes() -> list[str]:
    if not torch.backends.mkldnn.is_available():
        return []
    onednn = torch.ops.mkldnn
    halves = {"bfloat16": onednn._is_mkldnn_bf16_supported(), "float16": onednn._is_mkldnn_fp16_supported()}
    return ["float32", *(name for name, supported in halves.items() if supported)]


def _junk_fill_flag() -> ctypes.c_bool | None:
    for library in Path(torch.__file__).parent.glob("lib/libc10.*"):
        with contextlib.suppress(OSError, ValueError):
            return ctypes.c_bool.in_dll(ctypes.CDLL(str(library)), "FLAGS_caffe2_cpu_allocator_do_junk_fill")
    return None


class Gpu(Backend):
    """CUDA, ROCm or XPU, which have streams, events and a caching allocator."""

    def __init__(self, device: Any, module: Any, name: str) -> None:
        super().__init__(device, module, name)
        self.identity = str(getattr(module.get_device_properties(device), "uuid", "")).replace("-", "")
        self._stream = module.current_stream(device)
        self._start, self._end = module.Event(enable_timing=True), module.Event(enable_timing=True)

    def synchronize(self) -> None:
        self._module.synchronize(self.device)  # every stream

    def reset(self, seed: int) -> None:
        self._module.set_device(self.device)
        self._module.set_stream(self._stream)
        super().reset(seed)

    def run(self, work: Callable[[], None]) -> float:
        self._start.record(self._stream)
        work()
        self.synchronize()  # before the event, or work left on another stream would seem to take no time
        self._end.record(self._stream)
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) / 1000

    def poison_free_memory(self, likely_sizes: Iterable[int]) -> None:
        try:
            segments = self._module.memory_snapshot()
        except RuntimeError:  # cudaMallocAsync and custom allocators do not list their blocks
            return super().poison_free_memory(likely_sizes)
        for segment in segments:
            # The other pools belong to graphs, which keep data in blocks that count as free.
            if segment["device"] == self.device.index and not any(segment["segment_pool_id"]):
                address = segment["address"]
                for block in segment["blocks"]:
                    if block["state"] != "active_allocated":  # the device is idle, so none awaits a stream
                        torch._C._construct_storage_from_data_pointer(address, self.device, block["size"]).fill_(
                            _POISON
                        )
                    address += block["size"]
        return None


def open_backend(target: str) -> Backend:
    try:
        device = torch.device(target)
        module = torch.get_device_module(device)
    except RuntimeError:
        raise DeviceError(
            f"'{target}' is no torch device; use cpu, cuda (for ROCm too), mps or xpu, as in cuda:1"
        ) from None
    count = module.device_count() if module.is_available() else 0
    if not count:
        hint = "it needs the hardware, its driver, and a build of PyTorch for it"
        raise DeviceError(f"PyTorch {torch.__version__} finds no {device.type} device; {hint}")
    device = torch.device(device.type, device.index or 0)
    if device.index >= count:
        raise DeviceError(f"there is no {target}: the last {device.type} device is number {count - 1}")
    if device.type == "cpu":
        return Host()
    if device.type == "mps":  # its events can hang, and report short intervals as reversed
        return Backend(device, module, torch.backends.mps.get_name())
    if device.type not in ("cuda", "xpu"):
        module.set_device(device)
        return Backend(device, module, str(device))
    return Gpu(device, module, module.get_device_name(device))
