"""Keeps `np.empty` from handing a kernel memory that still holds an earlier, right answer."""

from collections.abc import Iterable

import numpy as np

_BYTE = np.dtype(np.uint8)
_SMALL = 1 << 10  # NumPy keeps up to seven freed blocks of each smaller size
_MAPPED = 32 << 20  # larger blocks always come fresh from the system


def poison_free_memory(sizes: Iterable[int]) -> None:
    """Take the blocks that the next allocations of these sizes would get, fill them with NaN and free them."""
    taken = [np.empty(size, _BYTE) for size in set(sizes) if size < _MAPPED for _ in range(8 if size < _SMALL else 3)]
    for block in taken:
        block.fill(0xFF)
    taken.clear()
