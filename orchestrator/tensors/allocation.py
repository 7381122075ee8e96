"""Aligned memory for tensors. Small blocks are used again, since aligning one costs as much as filling it."""

import sys

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.process.system import usable_memory

ALIGNMENT = 256
_BLOCK_BYTES, _MAX_BLOCKS = 1 << 17, 16
_blocks: list[tuple[bytearray, int]] = []  # each with the offset of its first aligned byte
_never_used = bytearray(1), 0
_UNUSED = sys.getrefcount(_never_used[0])  # each view of a block adds a reference to this count


def aligned_memory(size: int) -> memoryview:
    """That many bytes, with any contents."""
    if size <= _BLOCK_BYTES:
        for entry in _blocks:
            if sys.getrefcount(entry[0]) == _UNUSED:
                block, start = entry
                return memoryview(block)[start : start + size]
        if len(_blocks) < _MAX_BLOCKS:
            block = bytearray(_BLOCK_BYTES + ALIGNMENT)
            _blocks.append((block, start := _first_aligned(memoryview(block))))
            return memoryview(block)[start : start + size]
    if size > (limit := usable_memory()):
        raise SetupError(f"a tensor needs {size / 2**30:,.1f} GiB, and there are only {limit / 2**30:,.1f}")
    memory = np.empty(size + ALIGNMENT, np.uint8).data  # in huge pages, if it is large
    start = _first_aligned(memory)
    return memory[start : start + size]


def _first_aligned(memory: memoryview) -> int:
    return -np.frombuffer(memory, np.uint8).ctypes.data % ALIGNMENT
