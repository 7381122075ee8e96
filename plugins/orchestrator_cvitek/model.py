"""One program of a model, loaded into the runtime."""

import ctypes
import math
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator import SetupError, Unsupported, numpy_dtype
from orchestrator_cvitek.container import inspect
from orchestrator_cvitek.failures import check_log, log_size
from orchestrator_cvitek.runtime import Installation

_DTYPES = ("float32", "int32", "uint32", "bfloat16", "int16", "uint16", "int8", "uint8")  # by CVI_FMT
_OUTPUT_ALL_TENSORS, _PROGRAM_INDEX = 4, 9


class _CviTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dim", c_int * 6),
        ("dim_size", c_size_t),
        ("fmt", c_int),
        ("count", c_size_t),
        ("mem_size", c_size_t),
        ("sys_mem", c_void_p),
        ("paddr", c_uint64),
        ("mem_type", c_int),
        ("qscale", c_float),
        ("zero_point", c_int),
        ("pixel_format", c_int),
        ("aligned", c_bool),
        ("mean", c_float * 3),
        ("scale", c_float * 3),
        ("owner", c_void_p),
        ("reserved", c_char * 32),
    )


class Tensor(NamedTuple):
    array: NDArray[Any]  # the runtime's own memory, so invalid once the model is closed
    scale: float  # of an input, q = x * scale; of any other tensor, x = q * scale
    zero_point: int
    padded: bool  # an image whose rows are aligned for the video hardware; `array` is then flat


class Model:
    """With a `chip`, a model for any other is unsupported."""

    def __init__(self, libraries: Installation, chip: str, path: str, program: int, all_tensors: bool) -> None:
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise SetupError(f"{path} cannot be read: {error.strerror}") from None
        self.chip, programs = inspect(data, path)
        if program >= len(programs):
            raise SetupError(f"there is no program {program} in {path}, which has {len(programs)}, counted from 0")
        if chip and chip != self.chip:
            raise Unsupported(f"the model is for {self.chip}, and this device is {chip}")
        self.program = programs[program]
        self.runtime = runtime = libraries.runtime(self.chip)
        self._handle = handle = c_void_p()
        runtime.call("CVI_NN_RegisterModelFromBuffer", data, len(data), byref(handle), fault=SetupError)
        try:
            runtime.call("CVI_NN_SetConfig", handle, _PROGRAM_INDEX, c_int(program))
            runtime.call("CVI_NN_SetConfig", handle, _OUTPUT_ALL_TENSORS, c_int(all_tensors))
            self._lists = inputs, input_count, outputs, output_count = (
                POINTER(_CviTensor)(),
                c_int(),
                POINTER(_CviTensor)(),
                c_int(),
            )
            runtime.call("CVI_NN_GetInputOutputTensors", handle, *map(byref, self._lists), fault=SetupError)
            self.inputs = {each.name.decode(): _view(each) for each in inputs[: input_count.value]}
            by_name = {each.name.decode(): _view(each) for each in outputs[: output_count.value]}
            # The runtime sorts all tensors by name.
            self.outputs = {name: by_name[name] for name in self.program.tensors if name in by_name}
        except BaseException:
            self.close()
            raise

    def forward(self) -> None:
        start = log_size()
        self.runtime.call("CVI_NN_Forward", self._handle, *self._lists)
        check_log(start)

    def forward_async(self) -> None:
        task, start = c_void_p(), log_size()
        self.runtime.call("CVI_NN_ForwardAsync", self._handle, *self._lists, byref(task))
        self.runtime.call("CVI_NN_ForwardWait", self._handle, task, success=1)  # it passes on a C++ `true`
        check_log(start)

    def close(self) -> None:
        self.runtime.call("CVI_NN_CleanupModel", self._handle)


def _view(tensor: _CviTensor) -> Tensor:
    if not tensor.sys_mem:
        raise SetupError(f"the runtime gives tensor '{tensor.name.decode()}' no memory")
    shape, dtype = tensor.dim[: tensor.dim_size], numpy_dtype(_DTYPES[tensor.fmt])
    flat = np.frombuffer((c_char * tensor.mem_size).from_address(tensor.sys_mem), np.uint8).view(dtype)
    padded = flat.size != math.prod(shape)
    # Tensors that were not quantized may have a scale of 0.
    return Tensor(flat if padded else flat.reshape(shape), tensor.qscale or 1.0, tensor.zero_point, padded)
