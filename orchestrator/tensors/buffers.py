"""Tensors between guard bands, which show what a kernel did beside computing its result."""

import functools
import math

import numpy as np
import xxhash

from orchestrator.model.case import TensorSpec
from orchestrator.model.errors import SetupError
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.allocation import ALIGNMENT, aligned_memory
from orchestrator.tensors.blocks import STRIPE, over_stripes
from orchestrator.tensors.dtypes import Array, Dtype, bits_of, traits
from orchestrator.tensors.packing import pack, packed_size, unpack

MIN_GUARD, MAX_GUARD = 1024, 1 << 16

# Around an output lie ordinary numbers, which neither a copy of an input's guard nor arithmetic in place leaves as
# they are.
_OUTPUT_GUARD = bytes(0x30 + number * 7 % 13 for number in range(256)) * (MAX_GUARD // 256)
_BYTE = np.dtype(np.uint8)


def input_guard(dtype: Dtype) -> bytes:
    """NaN in most float types, so that reading too far spoils the result. Where it can, it differs from the poison."""
    return b"\xfe\xff" * (MAX_GUARD // 2) if traits(dtype).inexact and dtype.itemsize > 1 else b"\xff" * MAX_GUARD


@functools.lru_cache(64)
def _guard_band(dtype: Dtype, width: int, writable: bool) -> bytes:
    return (_OUTPUT_GUARD if writable else input_guard(dtype))[:width]


def digest(array: Array) -> int:
    return 0 if array.dtype.hasobject else xxhash.xxh3_128_intdigest(np.ascontiguousarray(bits_of(array)).data)


def _checksum(data: memoryview) -> object:
    if len(data) <= STRIPE:
        return xxhash.xxh3_128_digest(data)
    words = -(-len(data) // 8)  # stripes of bytes would be too brief for a thread
    return over_stripes(lambda start: xxhash.xxh3_128(data[8 * start : 8 * (start + STRIPE)]).digest(), words)


class GuardedBuffer:
    """Implements the plugins' `Buffer`, for contiguous elements."""

    __slots__ = ("_data", "_guard", "_sealed", "array", "start", "type")

    def __init__(self, type: TensorType, writable: bool) -> None:
        shape, dtype = self.type = type
        size = dtype.itemsize
        self._allocate(math.prod(shape) * size, shape[-1] * size if len(shape) > 1 else 0, writable)
        self.array: Array = np.ndarray(shape, dtype, self._data, self.start)

    def _allocate(self, size: int, row: int, writable: bool) -> None:
        # A guard holds a whole row where it can, so that one row too many is seen wherever it is written.
        width = self.start = MIN_GUARD if row <= MIN_GUARD else min(-(-row // ALIGNMENT) * ALIGNMENT, MAX_GUARD)
        size += 2 * width
        data = self._data = aligned_memory(size)
        data[:width] = data[-width:] = self._guard = _guard_band(self.type.dtype, width, writable)

    @property
    def memory(self) -> Array:
        return np.frombuffer(self._data, _BYTE)

    def values(self) -> Array:
        return self.array

    def store(self, values: Array) -> None:
        self.array[...] = values

    def seal(self) -> None:
        """Remember the contents, for `is_unchanged`."""
        self._sealed = _checksum(self._data)

    def is_unchanged(self) -> bool:
        return _checksum(self._data) == self._sealed

    def trespass(self) -> str | None:
        """Where something was written outside the elements, if anywhere."""
        guard = self._guard
        if (after := self._data[-len(guard) :].tobytes()) != guard:
            return f"up to {_reach(after, guard)} bytes past the end"
        if (before := self._data[: len(guard)].tobytes()) != guard:
            return f"up to {_reach(before[::-1], guard[::-1])} bytes before the start"
        return None


class _PackedBuffer(GuardedBuffer):
    def __init__(self, type: TensorType, writable: bool) -> None:
        super().__init__(TensorType((packed_size(type),), _BYTE), writable)
        self.type = type

    def values(self) -> Array:
        return unpack(self.array, self.type)

    def store(self, values: Array) -> None:
        self.array[...] = pack(np.broadcast_to(values, self.type.shape))


class _StridedBuffer(GuardedBuffer):
    def __init__(self, type: TensorType, spec: TensorSpec, writable: bool) -> None:
        shape, dtype = self.type = type
        steps, first, length = _strided_layout(shape, spec, writable)
        self._strides = [step * dtype.itemsize for step in steps]
        self._allocate(length * dtype.itemsize, abs(self._strides[-2]) if len(shape) > 1 else 0, writable)
        self.start += first * dtype.itemsize
        between = self.memory[len(self._guard) : -len(self._guard)]
        between[:] = np.resize(np.frombuffer(self._guard, _BYTE), between.size)
        self.array = self._elements(self.memory)
        self._gaps = self._digest_of_gaps()

    def _elements(self, memory: Array) -> Array:
        return np.ndarray(*self.type, memory, self.start, self._strides)

    def _digest_of_gaps(self) -> int:
        memory = self.memory.copy()
        self._elements(memory)[...] = np.zeros((), self.type.dtype)
        return digest(memory)

    def trespass(self) -> str | None:
        in_gaps = self._gaps != self._digest_of_gaps()
        return super().trespass() or ("in the gaps between the elements" if in_gaps else None)


def guarded(type: TensorType, spec: TensorSpec, writable: bool) -> GuardedBuffer:
    is_packed = spec.get("packed") and traits(type.dtype).bits < 8
    if "strides" in spec or "offset" in spec:
        if is_packed:
            raise SetupError("a packed tensor cannot have strides or an offset")
        return _StridedBuffer(type, spec, writable)
    return _PackedBuffer(type, writable) if is_packed else GuardedBuffer(type, writable)


def layout_of(array: Array) -> TensorSpec:
    """The `strides` and `offset` that give a buffer the layout of a view. The offset keeps only its alignment."""
    layout: TensorSpec = {}
    if not array.flags.c_contiguous:
        if any(stride % array.itemsize for stride in array.strides):
            raise SetupError(f"its strides of {list(array.strides)} bytes are not whole elements of {array.dtype}")
        layout["strides"] = [stride // array.itemsize for stride in array.strides]
    if isinstance(array.base, np.ndarray) and array.size:
        skipped = np.lib.array_utils.byte_bounds(array)[0] - np.lib.array_utils.byte_bounds(array.base)[0]
        if offset := skipped % ALIGNMENT // array.itemsize:
            layout["offset"] = offset
    return layout


def _reach(band: bytes, intact: bytes) -> int:
    return int(np.flatnonzero(np.frombuffer(band, _BYTE) != np.frombuffer(intact, _BYTE))[-1]) + 1


def _strided_layout(shape: tuple[int, ...], spec: TensorSpec, writable: bool) -> tuple[list[int], int, int]:
    """The strides, the place of the first element and the length of the storage, all in elements."""
    steps = spec.get("strides", [math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    if len(steps) != len(shape):
        raise SetupError(f"the strides {steps} do not have one entry for each axis of the shape {list(shape)}")
    offset = spec.get("offset", 0)
    if 0 in shape:
        return steps, offset, offset
    reaches = [step * (size - 1) for step, size in zip(steps, shape, strict=True)]
    covered = 0
    for step, reach in sorted(
        (abs(step), abs(reach)) for step, reach, n in zip(steps, reaches, shape, strict=True) if n > 1
    ):
        if writable and step <= covered:
            raise SetupError(f"with the strides {steps}, elements of an output of shape {list(shape)} overlap")
        covered += reach
    return steps, offset - sum(reach for reach in reaches if reach < 0), offset + covered + 1
