"""Every call into mlir-aie, with its failures told apart: the suite's, the design's or the device's."""

import contextlib
import glob
import importlib.metadata
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator import DeviceError, KernelFault, SetupError

NODES = "/dev/accel/accel*"
_KEPT_DESIGNS = 2  # a case's and its reference's
_HOW = "install the amdxdna driver, XRT and mlir-aie as https://github.com/Xilinx/mlir-aie describes"


class Runtime:
    def __init__(self) -> None:
        # Without an NPU the library goes on trying to open one for ten seconds.
        if not glob.glob(NODES):
            raise DeviceError(f"there is no Ryzen AI NPU (no {NODES}); on a machine that has one, {_HOW}")
        try:
            import aie.utils
            from aie.utils.hostruntime.hostruntime import HostRuntimeError

            self._runtime = aie.utils.DefaultNPURuntime
        except ImportError as error:
            raise DeviceError(f"mlir-aie cannot be imported ({error}); {_HOW}") from None
        except Exception as error:
            raise DeviceError(f"mlir-aie cannot open the NPU: {error}") from None
        if self._runtime is None:
            raise DeviceError("mlir-aie has no runtime, because pyxrt cannot be imported; source XRT's setup.sh")
        self._library, self._refusal = aie.utils, HostRuntimeError
        self.generation = self._find_generation()
        self._loaded: set[str] = set()
        self.has_views = self._can_make_views()

    def _find_generation(self) -> str:
        """Only XRT's runtime has `npu_str`. Every one gives a device whose class is named after the generation."""
        name = getattr(self._runtime, "npu_str", None) or type(self._runtime.device()).__name__
        found = re.match(r"npu\d", name.lower())
        return found[0] if found else "unknown"

    def _can_make_views(self) -> bool:
        try:
            self.tensor(np.zeros(4096, np.uint8)).subview(0, (4096,))
        except (AttributeError, NotImplementedError):
            return False
        return True

    def versions(self) -> dict[str, str]:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # a build from source has no metadata
            return {"mlir_aie": importlib.metadata.version("mlir_aie")}
        return {}

    def tensor(self, data: NDArray[np.uint8]) -> Any:
        try:
            return self._library.tensor(data, dtype=np.uint8)  # left out, the dtype would be uint32
        except RuntimeError as error:
            raise SetupError(f"the NPU cannot allocate {data.size:,} bytes: {error}") from None

    def load(self, run: Mapping[str, Any]) -> Any:
        """A handle on a design. The runtime caches its context, and may evict that at the next `load`."""
        design = self._library.NPUKernel(run["xclbin"], run["instructions"], kernel_name=run.get("kernel", "MLIR_AIE"))
        # The runtime would keep all of the machine's contexts, and some releases fail on XRT_CONTEXT_CACHE_SIZE.
        if run["xclbin"] not in self._loaded and len(self._loaded) >= _KEPT_DESIGNS:
            self.release()
        self._loaded.add(run["xclbin"])
        try:
            return self._runtime.load(design)
        except (self._refusal, RuntimeError, ValueError) as error:
            if "IOCTL" in str(error):
                raise DeviceError(f"the NPU's driver gives no context for {run['xclbin']}: {error}") from None
            raise SetupError(f"cannot load {run['xclbin']} with {run['instructions']}: {error}") from None

    def run(self, handle: Any, tensors: Sequence[Any]) -> float:
        """The seconds that the runtime measured, from submitting the run to its end."""
        try:
            result = self._runtime.run(handle, list(tensors), fail_on_error=False)
        except self._refusal as error:
            raise SetupError(f"mlir-aie refuses these args: {error}") from None
        except RuntimeError as error:  # XRT's, for a call that the driver failed
            raise DeviceError(f"the NPU's driver failed: {error}") from None
        if not result.is_success():
            self.release()  # or the next case would get this context, stuck as it is
            state = str(getattr(result, "ret", "failed"))
            hint = f"; it deadlocked, or was not compiled for this {self.generation}" if "TIMEOUT" in state else ""
            raise KernelFault(f"the run ended in the state {state}{hint}")
        return float(result.npu_time) / 1e9

    def release(self) -> None:
        """Free the hardware contexts, of which the whole machine has only 6 or 16."""
        self._loaded.clear()
        self._runtime.cleanup()
