import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from orchestrator import Device, DeviceError, DeviceInfo, Job, Kernel, SetupError, suggest
from orchestrator_cvitek.cast import Cast, check_supported
from orchestrator_cvitek.failures import copy_syslog_to_stderr
from orchestrator_cvitek.model import Model
from orchestrator_cvitek.network import Network
from orchestrator_cvitek.release import VERSION
from orchestrator_cvitek.runtime import CHIPS, Installation, locate

_DEFAULT_CHIP = "cv183x"
_KEPT_BY_SIMULATOR = 3  # idle models, when another is loaded. A board has too little memory to keep any


class Tpu(Device):
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        super().__init__(target, options)
        if target and target not in CHIPS:
            raise DeviceError(f"cvitek has no chip '{target}'{suggest(target, CHIPS)}")
        copy_syslog_to_stderr()
        self._libraries = Installation.at(locate(options.get("runtime")))
        # Loaded models that no case is using, the longest unused first.
        self._idle: list[tuple[object, Model]] = []

    def describe(self) -> DeviceInfo:
        libraries = self._libraries
        versions = {"tpu-mlir": VERSION} if libraries.is_checked else {}
        facts = {"library": libraries.path, "chip": self.target or None}
        if libraries.is_simulator:
            return DeviceInfo(
                f"the CVITEK simulator of {self.target or ', '.join(CHIPS)}", versions, "simulator", facts
            )
        return DeviceInfo(f"a CVITEK {self.target or 'CV18xx'} TPU", versions, "hardware", facts, identity="cvitek")

    def load(self, job: Job) -> Kernel:
        if "model" in job.run:
            return self._load_network(job)
        if job.run or not job.op:
            raise SetupError("cvitek needs `model` in its run block, or an empty block and an `op`")
        check_supported(job, self._libraries)
        chip = self.target or _DEFAULT_CHIP
        return Cast(self._libraries.runtime(chip), chip)

    def _load_network(self, job: Job) -> Network:
        path, program, all_tensors = job.run["model"], job.run.get("program", 0), job.run.get("all_tensors", False)
        counting = job.run.get("pmu", False) and not self._libraries.is_simulator
        if job.run.get("pmu") and not counting:
            print("cvitek: the simulator has no performance counters, so `pmu` writes no file")
        file = os.stat(path)
        key = path, file.st_ino, file.st_size, file.st_ctime_ns, program, all_tensors, counting
        if entry := next((each for each in self._idle if each[0] == key), None):
            self._idle.remove(entry)
        else:
            self._free_idle(keep=_KEPT_BY_SIMULATOR if self._libraries.is_simulator else 0)
            os.environ["TPU_ENABLE_PMU"] = str(int(counting))  # read while a model loads; 1 aborts the simulator
            entry = key, Model(self._libraries, self.target, path, program, all_tensors)
        release = partial(self._idle.append, entry)
        try:
            return Network(job, entry[1], release, counting=counting)
        except BaseException:
            release()
            raise

    def _free_idle(self, keep: int) -> None:
        while len(self._idle) > keep:
            self._idle.pop(0)[1].close()

    def close(self) -> None:
        self._free_idle(keep=0)
