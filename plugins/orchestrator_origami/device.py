import functools
import json
from collections.abc import Mapping
from typing import Any

from orchestrator import Device, DeviceError, DeviceInfo, Job, Kernel, SetupError, Unsupported, suggest
from orchestrator_origami import library
from orchestrator_origami.prediction import Prediction

_KIB, _MIB = 2**10, 2**20
# The library has no sizes or clocks of its own: it reads them from a GPU, or is told them.
# It takes the L2 of one die, and the LDS that one workgroup may use.
_DEFAULT_HARDWARE = {
    "gfx942": {"cus": 304, "lds_capacity": 64 * _KIB, "l2_capacity": 4 * _MIB, "clock_ghz": 2.1},  # MI300X
    "gfx950": {"cus": 256, "lds_capacity": 160 * _KIB, "l2_capacity": 4 * _MIB, "clock_ghz": 2.4},  # MI355X
    "gfx90a": {"cus": 110, "lds_capacity": 64 * _KIB, "l2_capacity": 8 * _MIB, "clock_ghz": 1.7},  # half an MI250X
    "gfx1100": {"cus": 96, "lds_capacity": 64 * _KIB, "l2_capacity": 6 * _MIB, "clock_ghz": 2.5},  # RX 7900 XTX
    "gfx1151": {"cus": 40, "lds_capacity": 64 * _KIB, "l2_capacity": 2 * _MIB, "clock_ghz": 2.9},  # Radeon 8060S
    "gfx1201": {"cus": 64, "lds_capacity": 64 * _KIB, "l2_capacity": 8 * _MIB, "clock_ghz": 2.5},  # RX 9070 XT
}


class Origami(Device):
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        super().__init__(target, options)
        self._architecture = target or "gfx942"
        if self._architecture not in _DEFAULT_HARDWARE:
            raise DeviceError(f"origami has no architecture '{target}'{suggest(target, _DEFAULT_HARDWARE)}")
        self._default_tie_band = library.default_tie_band()

    def _hardware(self, changes: Mapping[str, Any]) -> Any:
        written = {**_DEFAULT_HARDWARE[self._architecture], **self.options, **changes}
        return _shared_hardware(self._architecture, json.dumps(written))

    def describe(self) -> DeviceInfo:
        hardware = library.describe_hardware(self._hardware({}))
        description = f"AMD's GEMM cost model of a {self._architecture} with {hardware['cus']} CUs"
        if not self.target:
            description += f" (targets: {', '.join(_DEFAULT_HARDWARE)})"
        facts = {"architecture": self._architecture, "hardware": hardware, "tie_band": self._default_tie_band}
        return DeviceInfo(description, {"origami": library.VERSION}, "cost-model", facts)

    def load(self, job: Job) -> Kernel:
        if not job.run:
            raise Unsupported("origami is a cost model, and computes no tensors")
        if job.op or job.inputs or job.params:
            raise SetupError("origami reads only its run block, so this case's op, inputs or params would be ignored")
        library.use_tie_band(job.run.get("tie_band", self._default_tie_band))
        hardware = self._hardware(job.run.get("hardware", {}))
        if job.run.get("print_hardware"):
            library.print_hardware(hardware)
        return Prediction(job.run, self._architecture, hardware)


@functools.lru_cache(maxsize=64)
def _shared_hardware(architecture: str, written: str) -> Any:
    """Equal descriptions give one object, by which its candidates are remembered."""
    return library.make_hardware(architecture, json.loads(written))
