"""Patterns that outputs hold before a launch, so that an element which is never written cannot pass."""

import enum
import functools

import numpy as np

from orchestrator.tensors.blocks import BLOCK, regions
from orchestrator.tensors.dtypes import Array, Dtype, bits_of, traits, unsigned_like


class Memory(enum.Enum):
    """What is known of the memory that an output lies in, which says what poison in it means."""

    UNKNOWN = enum.auto()
    ALLOCATED = enum.auto()  # by the kernel, from free memory that may have been poisoned
    WRITTEN = enum.auto()  # a poisoned buffer, all of which was written
    PARTLY_UNWRITTEN = enum.auto()


@functools.cache
def poison(dtype: Dtype, second: bool = False) -> Array:
    """A 0-d array. The first poison is NaN wherever all ones mean that, so that sums into it fail too."""
    # The second is small as a float, so that adding to it leaves a trace.
    byte = (0x1A if second else 0xFF) if traits(dtype).inexact else (0x5A if second else 0xA5)
    byte &= (1 << min(traits(dtype).bits, 8)) - 1
    return np.full(dtype.itemsize, byte, np.uint8).view(dtype).reshape(())


def holding(values: Array, pattern: Array) -> Array:
    """Which elements have exactly the bits of `pattern`."""
    return np.asarray(bits_of(values) == bits_of(pattern))


def holds_poison(values: Array) -> bool:
    """Whether any element has the bits of the first poison."""
    if values.size and values.itemsize <= 8:
        bits = values.view(unsigned_like(values.dtype))
        highest = bits.item(bits.argmax()) if values.size <= BLOCK else int(bits.max())
        if highest < _as_integer(values.dtype):  # for all ones this settles it, in one pass
            return False
    pattern = poison(values.dtype)
    return any(np.count_nonzero(holding(values[region], pattern)) for region in regions(values.shape))


@functools.cache
def _as_integer(dtype: Dtype) -> int:
    return int(bits_of(poison(dtype)))
