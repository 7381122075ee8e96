import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orchestrator import (
    Buffer,
    Buffers,
    Device,
    DeviceInfo,
    Job,
    Kernel,
    NeedsFreshWorker,
    Readback,
    SetupError,
    Source,
    arguments,
    own_kernel,
)
from orchestrator_opencl.library import cl, find_device
from orchestrator_opencl.programs import Entry, Programs

_LEAST_BALLAST = 256 << 20  # drivers often give the size of a GPU's first cache, not its last


class OpenCl(Device):
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        super().__init__(target, options)
        self.unit = find_device(target)
        self.context = cl.Context([self.unit])
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.alignment: int = self.unit.mem_base_addr_align // 8
        self._programs = Programs(self.context)
        self._faulted = False

    def describe(self) -> DeviceInfo:
        unit = self.unit
        versions = {"opencl": unit.version.split()[1], "driver": unit.driver_version, "pyopencl": cl.VERSION_TEXT}
        facts = {
            "extensions": unit.extensions.split(),
            "compute_units": unit.max_compute_units,
            "max_work_group_size": unit.max_work_group_size,
            "local_memory": unit.local_mem_size,
        }
        name, is_host = f"{unit.name.strip()} ({unit.platform.name})", bool(unit.type & cl.device_type.CPU)
        return DeviceInfo(name, versions, facts=facts, shareable=is_host, timed_off_host=not is_host)

    def load(self, job: Job) -> Kernel:
        if self._faulted:
            raise NeedsFreshWorker
        run = own_kernel(job)
        return OpenClKernel(self, job, self._programs.entry(Source.of(run), run["kernel"]))

    def flush_caches(self) -> None:
        cl.enqueue_fill_buffer(self.queue, self._ballast, np.uint8(0), 0, self._ballast.size).wait()

    @functools.cached_property
    def _ballast(self) -> Any:
        size = max(2 * self.unit.global_mem_cache_size, _LEAST_BALLAST)
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, min(size, self.unit.max_mem_alloc_size))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """An error here is the kernel's, and leaves the context in no defined state."""
        try:
            yield
        except cl.Error:
            self._faulted = True
            raise


class _Mirror(NamedTuple):
    """A buffer's copy on the device. A sub-buffer must start on an aligned byte, hence the padding before it."""

    whole: Any
    padding: int
    tensor: Any


class OpenClKernel(Kernel):
    def __init__(self, device: OpenCl, job: Job, entry: Entry) -> None:
        self._device, self._job, self._entry = device, job, entry
        self._mirrors: dict[Buffer, _Mirror] = {}
        items, required = job.run["global"], entry.required_group
        group = job.run.get("local") or (required[: len(items)] if any(required) else None)
        if group and len(group) != len(items):
            raise SetupError(f"`global` {items} and `local` {group} differ in their number of dimensions")
        self._local = group
        self._global = [-(-size // step) * step for size, step in zip(items, group, strict=True)] if group else items

    def write(self, buffers: Buffers) -> None:
        kernel, queue = self._entry.kernel, self._device.queue
        values = arguments(self._job, buffers, local=cl.LocalMemory, parameters=self._entry.parameters)
        local = self._entry.static_local_memory + sum(x.size for x in values if isinstance(x, cl.LocalMemory))
        if local > (limit := self._device.unit.local_mem_size):
            raise SetupError(f"the kernel needs {local:,} bytes of local memory, and the device has {limit:,}")
        try:
            for index, value in enumerate(values):
                kernel.set_arg(index, self._for_opencl(value))
            _wait(
                cl.enqueue_copy(queue, mirror.whole, buffer.memory, dst_offset=mirror.padding, is_blocking=False)
                for buffer, mirror in self._mirrors.items()
            )
        except cl.Error as error:
            raise SetupError(f"the device does not take the arguments: {error}") from None

    def _for_opencl(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.tobytes()
        if isinstance(value, cl.LocalMemory):
            return value if value.size else cl.LocalMemory(1)  # OpenCL has no empty array
        if value not in self._mirrors:
            padding = -value.start % self._device.alignment
            whole = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, padding + value.memory.size)
            tensor = whole.get_sub_region(padding + value.start, value.memory.size - value.start)
            self._mirrors[value] = _Mirror(whole, padding, tensor)
        return self._mirrors[value].tensor

    def launch(self, count: int) -> float:
        if 0 in self._global:
            return 0.0
        with self._device.running():
            events = _wait(self._enqueue() for _ in range(count))
            return sum(event.profile.end - event.profile.start for event in events) / 1e9

    def _enqueue(self) -> Any:
        try:
            return cl.enqueue_nd_range_kernel(self._device.queue, self._entry.kernel, self._global, self._local)
        except cl.Error as error:
            kernel, required = self._entry.kernel, self._entry.required_group
            most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device.unit)
            # Some drivers say OUT_OF_RESOURCES of too large a work-group, but also after a fault in an earlier launch.
            if not isinstance(error, cl.LogicError) and math.prod(self._local or ()) <= most:
                raise
            rule = f"must be {required}" if any(required) else f"may hold {most} work-items"
            sizes = f"global {self._global} and local {self._local}"
            raise SetupError(f"the launch with {sizes} is refused ({error}); this kernel's work-group {rule}") from None

    def read(self, buffers: Buffers) -> Readback:
        queue = self._device.queue
        with self._device.running():
            _wait(
                cl.enqueue_copy(queue, buffer.memory, mirror.whole, src_offset=mirror.padding, is_blocking=False)
                for buffer, mirror in self._mirrors.items()
            )
        return Readback()

    def companions(self) -> list[Path]:
        return Source.of(self._job.run).headers()

    def close(self) -> None:
        self._mirrors.clear()


def _wait(commands: Iterable[Any]) -> list[Any]:
    """Once for all: the event of a copy would wait by itself as soon as it was dropped."""
    if events := list(commands):
        cl.wait_for_events(events)
    return events
