"""What a worker keeps from one case to the next."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.execute.artifacts import Artifacts
from orchestrator.execute.builds import with_builds_done
from orchestrator.execute.demand import MemoryDemand
from orchestrator.model.errors import DeviceError
from orchestrator.model.lab import Nature
from orchestrator.model.result import strict
from orchestrator.operators import catalogue
from orchestrator.operators.base import Operator
from orchestrator.plugin.device import Device, Job, Kernel
from orchestrator.plugin.registry import Registry
from orchestrator.process.beacon import Beacon, Phase
from orchestrator.process.channel import Assignment, Reply
from orchestrator.process.floats import restore_float_modes


class OpenDevice:
    """A `Device` whose kernels wait until there is memory for their tensors."""

    def __init__(self, device: Device, memory: MemoryDemand) -> None:
        self._device, self._memory = device, memory

    def load(self, job: Job) -> Kernel:
        self._memory.note_tensors(job.inputs, job.outputs)
        kernel = self._device.load(job)
        if kernel.inputs or kernel.outputs:
            self._memory.note_tensors(kernel.inputs or job.inputs, kernel.outputs or job.outputs)
        return kernel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)


class Workbench:
    def __init__(self, assignment: Assignment, beacon: Beacon, ask: Callable[[Reply, Any], None]) -> None:
        """`ask` makes a request of the supervisor, and returns once that is granted."""
        np.seterr(all="ignore")
        sys.path += [folder for folder in assignment.import_path if folder not in sys.path]
        self.registry = Registry([catalogue], assignment.installed, assignment.plugins)
        self.registry.named = assignment.named
        self.beacon = beacon
        self.seed = assignment.seed
        self.artifacts = Artifacts(assignment)
        self.memory = MemoryDemand(lambda size: ask(Reply.NEEDS_MEMORY, size))
        self.natures: dict[str, Nature] = {}
        self._working_folder = os.getcwd()
        self._own, self._ask = assignment.device, ask
        self._devices: dict[str, tuple[OpenDevice, dict[str, Any]]] = {}
        self.operator = functools.cache(self._load_operator)

    def open(self, name: str) -> tuple[OpenDevice, dict[str, Any]]:
        """A device, and what it says of itself."""
        if name not in self._devices:
            _, plugin, target, options, *_ = self.registry.setup(name)
            if plugin not in self.registry.devices:
                raise DeviceError(self.registry.broken.get(plugin, f"no plugin named '{plugin}' is installed"))
            if callable(slots := self.registry.devices[plugin].slots):
                slots(target)  # the supervisor passes over what this raises
            self._borrow(name)
            device = self.registry.devices[plugin].load()(target, with_builds_done(options) if options else {})
            info = device.describe()
            said = {
                **info.facts,
                "description": str(info.description),
                "versions": dict(info.versions),
                "kind": info.kind,
            }
            is_software = bool(info.shareable) or info.kind != "hardware"
            self.natures[name] = Nature(str(info.identity or ""), is_software, bool(info.timed_off_host))
            self._borrow(name)  # now that it has said which hardware it is
            self._devices[name] = OpenDevice(device, self.memory), strict(said)
        return self._devices[name]

    def _borrow(self, name: str) -> None:
        """A reference's device may be in use, in this run or another."""
        if name != self._own and (slots := self.registry.slots(name)):
            self._ask(Reply.NEEDS_LOCKS, self.registry.setup(name).locks(slots, self.natures.get(name)))

    def has_lost_device(self) -> bool:
        """Whether hardware no longer answers. A plugin may not know that this is why its kernel failed."""
        if self.registry.slots(self._own) is None or self.natures[self._own].shareable:
            return False
        try:
            self._devices[self._own][0].describe()
        except Exception:
            return True
        return False

    def release(self, name: str) -> None:
        """Close a device that was opened for a reference, unless any number of workers may hold it."""
        if name in self._devices and self.registry.slots(name) is not None:
            self._devices.pop(name)[0].close()

    def restore_working_folder(self) -> None:
        """A kernel may have left it."""
        os.chdir(self._working_folder)

    def enter(self, phase: Phase) -> None:
        """Also undoes what the code before did to the handling of floats."""
        self.beacon.enter(phase)
        restore_float_modes()

    def _load_operator(self, name: str, inputs: int) -> type[Operator]:
        spec = self.registry.operators[name]
        spec.check_input_count(inputs)
        return spec.load()  # type: ignore[no-any-return]

    def close(self) -> None:
        for device, _ in self._devices.values():
            device.close()
