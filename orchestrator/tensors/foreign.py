"""Other libraries' tensors, as NumPy arrays."""

from typing import Any

import numpy as np

from orchestrator.model.dtypes import DTYPES
from orchestrator.model.errors import SetupError
from orchestrator.tensors.dtypes import Array, numpy_dtype, unsigned_like

_PACKED = {"float4_e2m1fn_x2"}  # two elements in each byte


def to_array(tensor: Any) -> Array:
    """Takes NumPy, PyTorch and DLPack arrays, from any device, and Python numbers."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
        name = str(tensor.dtype).rpartition(".")[2]
        if (name in DTYPES or name in _PACKED) and not hasattr(np, name):  # NumPy can take only the bits of these
            import torch

            dtype = numpy_dtype("uint8" if name in _PACKED else name)
            return np.asarray(tensor.view(getattr(torch, unsigned_like(dtype).name))).view(dtype)
    elif hasattr(tensor, "__dlpack_device__") and not isinstance(tensor, np.ndarray):
        if tensor.__dlpack_device__()[0] != 1:  # not in the host's memory
            return np.from_dlpack(tensor, device="cpu")
        if not hasattr(tensor, "__array__"):
            return np.from_dlpack(tensor)
    elif isinstance(tensor, np.ndarray) and hasattr(tensor, "mask") and np.ma.is_masked(tensor):
        raise SetupError("a masked array is no tensor, since its mask would be lost; use `.filled(value)` or `.data`")
    array = np.asarray(tensor)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
