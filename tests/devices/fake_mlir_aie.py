"""A fake of mlir-aie's host runtime, after its python/utils/hostruntime. Load it with `-p`. It proves nothing of an NPU.

It keeps the real one's traps: host and device memory agree only where they are synced; a tensor's dtype defaults to
uint32; `load` evicts old contexts; and a context whose run failed stays stuck. An "xclbin" holds the name of a function
below. $FAKE_AIE chooses another installation: no-views, no-pyxrt, no-driver, no-library, hrx, busy (other processes
hold every context) or shared (they hold all but two).
"""

import os
import sys
import types
from pathlib import Path

import numpy as np

import orchestrator
import orchestrator_aie.runtime

MODE = os.environ.get("FAKE_AIE")
CONTEXTS = 16 if MODE == "shared" else 1  # that it would keep
FREE_CONTEXTS = {"busy": 0, "shared": 2}.get(MODE, 16)


class HostRuntimeError(Exception):
    pass


class OldTensor:
    def __init__(self, data, dtype=np.uint32):
        self.data = np.array(data, dtype)
        self.on_npu = self.data.copy()
        self.dirty = np.zeros(self.data.size, bool)
        self.allocation, self.offset = self.on_npu, 0

    def __setitem__(self, index, value):
        self.numpy()[index] = value
        self.dirty[:] = True

    def to(self, device):
        assert device == "npu"
        self.on_npu[self.dirty] = self.data[self.dirty]
        self.dirty[:] = False

    def numpy(self):
        self.data[~self.dirty] = self.on_npu[~self.dirty]
        return self.data

    def words(self, count, first=0):
        """What the NPU sees from this tensor's address on, whatever the tensor's size."""
        return np.ndarray(count, np.int32, self.allocation, self.offset + 4 * first)


class Tensor(OldTensor):
    def subview(self, offset, shape):
        end = offset + shape[0]
        if end > self.data.size or offset % 64 or (shape[0] % 64 and end != self.data.size):
            raise ValueError("the subview is out of bounds, or not aligned to the coherence granule")
        view = Tensor.__new__(Tensor)
        view.data, view.on_npu, view.dirty = self.data[offset:end], self.on_npu[offset:end], self.dirty[offset:end]
        view.allocation, view.offset = self.allocation, offset
        return view


class NPUKernel:
    def __init__(self, xclbin_path, insts_path, device_index=0, kernel_name="MLIR_AIE"):
        self.xclbin_path, self.insts_path, self.kernel_name = Path(xclbin_path), Path(insts_path), kernel_name


class NPU1:
    pass


class Runtime:
    def __init__(self):
        self.contexts = {}
        if MODE != "hrx":
            self.npu_str = "npu2"

    def device(self):
        return NPU1()

    def load(self, npu_kernel):
        if npu_kernel.insts_path.suffix not in (".bin", ".elf"):
            raise HostRuntimeError("Unsupported file extension for instruction file")
        if npu_kernel.kernel_name != "MLIR_AIE":
            raise HostRuntimeError(f"Kernel {npu_kernel.kernel_name} not found in xclbin")
        path = npu_kernel.xclbin_path
        if path not in self.contexts:
            if (design := DESIGNS.get(path.read_text())) is None:
                raise RuntimeError("Invalid xclbin")
            if len(self.contexts) >= CONTEXTS:
                self.cleanup()
            if len(self.contexts) >= FREE_CONTEXTS:
                raise RuntimeError("DRM_IOCTL_AMDXDNA_CREATE_HWCTX IOCTL failed (err=-22): Invalid argument")
            self.contexts[path] = types.SimpleNamespace(design=design, runs=0, stuck=False)
        return self.contexts[path]

    def run(self, handle, args, trace_config=None, fail_on_error=True):
        if not all(isinstance(each, OldTensor) for each in args):
            raise HostRuntimeError("The runtime can only take tensors as arguments")
        if len(args) > 5:
            raise HostRuntimeError(f"The xclbin declares 5 host buffer argument(s) but {len(args)} were passed")
        for each in args:
            each.to("npu")
        handle.runs += 1
        handle.stuck = handle.stuck or handle.design(handle.runs, *args) == "deadlock"
        state = "ert_cmd_state.ERT_CMD_STATE_" + ("TIMEOUT" if handle.stuck else "COMPLETED")
        if handle.stuck and fail_on_error:
            raise HostRuntimeError(f"Kernel returned {state}")
        completed = not handle.stuck
        return types.SimpleNamespace(ret=state, npu_time=handle.runs * 11_000_000, is_success=lambda: completed)

    def cleanup(self):
        for handle in self.contexts.values():
            del handle.design
        self.contexts.clear()


def scale(run, x, factor, out):
    if factor.words(1) == 13:
        return "deadlock"
    out.words(4096)[:] = x.words(4096) * factor.words(1)
    return None


def scale_by_adding(run, x, factor, out):
    out.words(4096)[:] = sum([x.words(4096)] * int(factor.words(1)[0]))


def scale_once(run, x, factor, out):
    if run == 1:
        scale(run, x, factor, out)


def add(run, x, factor, out):
    out.words(4096)[:] = x.words(4096) + factor.words(1)


def overrun(run, x, factor, out):
    out.words(4097)[:] = x.words(4097) * factor.words(1)


def underrun(run, x, factor, out):
    scale(run, x, factor, out)
    out.words(1, first=-1)[:] = 0


def clobber(run, x, factor, out):
    scale(run, x, factor, out)
    x.words(1)[:] = 0


def unplug(run, x, factor, out):
    raise RuntimeError("DRM_IOCTL_AMDXDNA_EXEC_CMD IOCTL failed (err=19): No such device")


DESIGNS = {f.__name__: f for f in (scale, scale_by_adding, scale_once, add, overrun, underrun, clobber, unplug)}


def _lazy_attribute(name):
    if name != "DefaultNPURuntime":
        raise AttributeError(name)
    if MODE == "no-driver":
        raise RuntimeError("No such device with index '0'")
    return None if MODE == "no-pyxrt" else Runtime()


def _install():
    names = ["aie", "aie.utils", "aie.utils.hostruntime", "aie.utils.hostruntime.hostruntime"]
    aie, utils, _, hostruntime = modules = [types.ModuleType(name) for name in names]
    aie.utils, hostruntime.HostRuntimeError = utils, HostRuntimeError
    utils.NPUKernel, utils.__getattr__ = NPUKernel, _lazy_attribute
    utils.tensor = OldTensor if MODE == "no-views" else Tensor
    sys.modules.update(dict.fromkeys(names) if MODE == "no-library" else zip(names, modules, strict=True))
    orchestrator_aie.runtime.NODES = __file__


_install()


@orchestrator.hookimpl
def orchestrator_devices():
    return []
