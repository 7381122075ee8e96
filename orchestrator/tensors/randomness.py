"""Random streams that are named by text, and alike in every NumPy."""

import functools
import struct
import threading
from typing import Any

import numpy as np
import xxhash

from orchestrator.tensors.blocks import BLOCK
from orchestrator.tensors.dtypes import Array

_STATE = struct.Struct("<4Q")
_OFFSETS = 256  # few, so that small tensors keep to a part of the table that stays in the cache
_threads = threading.local()


def fresh(key: str) -> "np.random.Generator":
    """For users' code, which may keep it or spawn from it."""
    return np.random.Generator(np.random.SFC64(xxhash.xxh3_128_intdigest(key.encode())))


def seeded(key: str) -> "np.random.Generator":
    """This thread's generator, set to the start of the stream that `key` names. Making a new one costs far more."""
    if not hasattr(_threads, "generator"):
        _threads.generator = np.random.Generator(np.random.SFC64(0))
    generator: np.random.Generator = _threads.generator
    name = key.encode()
    state = {"state": _STATE.unpack(xxhash.xxh3_128_digest(name) + xxhash.xxh3_128_digest(name, 1))}
    generator.bit_generator.state = {"bit_generator": "SFC64", "state": state, "has_uint32": 0, "uinteger": 0}
    return generator


def signed_words(key: str, count: int, bits: int) -> Array:
    """Up to a block of uniform integers, of which only the high bits should be relied on.

    The key picks a stretch of one table and an odd multiplier for it, which is several times as fast as a generator.
    """
    choice = xxhash.xxh3_64_intdigest(key.encode())
    offset, multiplier = choice >> 56, (choice & 0xFFFFFFFF if bits == 32 else choice) - (1 << bits - 1) | 1
    words: Array = _table(bits)[offset : offset + count] * multiplier
    return words


@functools.cache
def _table(bits: int) -> Array:
    """SplitMix64's first outputs."""
    words: Any = np.arange(1, BLOCK + _OFFSETS + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> shift) * multiplier
    table: Array = (words ^ words >> 31).astype(f"i{bits // 8}")
    return table
