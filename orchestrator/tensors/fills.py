"""Input data. Each block has a stream of its own, so that the data does not depend on the number of threads."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from orchestrator.expression import Expression, ExpressionError
from orchestrator.model.case import Call
from orchestrator.model.errors import SetupError
from orchestrator.plugin.specs import FillSpec
from orchestrator.plugin.usercode import load_callable
from orchestrator.tensors.blocks import BLOCK, STRIPE, over_stripes
from orchestrator.tensors.dtypes import (
    FLOAT32,
    FLOAT64,
    Array,
    Dtype,
    convert,
    convert_exactly,
    from_values,
    traits,
    unsigned_like,
    wide_dtype,
)
from orchestrator.tensors.foreign import to_array
from orchestrator.tensors.randomness import fresh, seeded, signed_words

Writer = Callable[[Array, int, Any, str], None]  # a block, its start, the argument, and the name of its stream

INTEGER_REACH = 100  # -1 to 1 would test little, so integers default to this range


def split_fill(fill: Any) -> tuple[str, Any]:
    """A fill's name and argument."""
    if isinstance(fill, str):
        return fill, None
    return next(iter(fill.items())) if isinstance(fill, dict) else ("constant", fill)


def fill_array(out: Array, fill: Any, key: str, extras: Mapping[str, FillSpec]) -> None:
    """Write the data that `fill` describes to the contiguous array `out`."""
    if fill == "uniform" and 0 < out.size <= BLOCK and out.dtype.kind != "c":  # the commonest, without ado
        return _uniform_writer(out.dtype)(out.ravel(), key)
    name, argument = split_fill(fill)
    if name in _BLOCKWISE:
        flat = out.ravel()
        if flat.dtype.kind == "c" and name in ("uniform", "normal"):
            flat = flat.view(flat.real.dtype)
        if flat.size > BLOCK:
            _fill_stripes(flat, _BLOCKWISE[name], argument, key)
        elif flat.size:
            _BLOCKWISE[name](flat, 0, argument, key)
    elif name == "constant":
        out[...] = from_values(argument, out.dtype)
    elif name == "specials":
        values, rng = specials(out.dtype), seeded(key)
        # Each value once, then at random, so that two inputs meet in many pairs.
        picks = np.concatenate([rng.permutation(values.size), rng.integers(0, values.size, out.size, np.uint8)])
        out[...] = values[picks[: out.size]].reshape(out.shape)
    elif name == "exhaustive":
        values = every_value(out.dtype)
        if out.size < values.size:
            raise SetupError(f"{out.dtype} has {values.size} values, and the shape holds only {out.size}")
        out[...] = np.resize(values, out.shape)
    elif name == "call":
        out[...] = convert_exactly(call_fill(argument, out.shape, out.dtype, key), out.dtype)
    else:
        made = extras[name].load()(fresh(key), out.shape, out.dtype, argument)
        out[...] = convert_exactly(_of_shape(made, out.shape), out.dtype)
    return None


def call_fill(call: Call, shape: tuple[int, ...], dtype: Dtype, key: str) -> Array:
    """What a user's function gives, in its own dtype and layout."""
    return _of_shape(load_callable(call)(fresh(key), shape, dtype), shape)


def _of_shape(made: Any, shape: tuple[int, ...]) -> Array:
    array = to_array(made)
    if array.shape != shape:
        raise SetupError(f"the fill gave the shape {list(array.shape)}, not {list(shape)}")
    return array


def _fill_stripes(flat: Array, write: Writer, argument: Any, key: str) -> None:
    def fill(first: int) -> None:
        for start in range(first, min(first + STRIPE, flat.size), BLOCK):
            write(flat[start : start + BLOCK], start, argument, f"{key}/{start}")

    over_stripes(fill, flat.size)


def _uniform(out: Array, start: int, bounds: list[Any] | None, key: str) -> None:
    _uniform_writer(out.dtype, *bounds or ())(out, key)


@functools.lru_cache(256, typed=True)
def _uniform_writer(dtype: Dtype, *bounds: Any) -> Callable[[Array, str], None]:
    limits = traits(dtype)
    reach = 1 if limits.inexact else INTEGER_REACH
    low, high = bounds or (max(-reach, limits.low), min(reach, limits.high))
    if not limits.low <= low <= high <= limits.high:
        raise SetupError(f"uniform: [{low}, {high}] is not a range of {dtype} ({limits.low} to {limits.high})")
    if not limits.inexact and math.floor(high) < math.ceil(low):
        raise SetupError(f"uniform: [{low}, {high}] holds no integer")
    # A whole signed word becomes each number, so that those near zero have full precision too.
    bits, work = (64, FLOAT64) if limits.bits == 64 else (32, FLOAT32)
    scale = 2.0 ** (1 - bits)

    def integers(out: Array, key: str) -> None:
        count = math.floor(high) - math.ceil(low) + 1
        if count <= 1 << 16:
            whole = (signed_words(key, out.size, 64).view(np.uint64) >> 32) * count >> 32
        else:
            whole = seeded(key).bit_generator.random_raw(out.size)
            whole = whole % np.uint64(count) if count < 2**64 else whole
        whole += _wrapped(math.ceil(low))
        out[...] = whole.view(wide_dtype(dtype))

    def anywhere(out: Array, key: str) -> None:
        values = signed_words(key, out.size, bits) * scale * (high / 2 - low / 2) + (high / 2 + low / 2)
        out[...] = convert(values.clip(low, high, values), dtype)

    def around_zero(out: Array, key: str) -> None:
        values = out if dtype is work else np.empty(out.size, work)
        values[...] = signed_words(key, out.size, bits)
        np.multiply(values, factor, values)
        if values is not out:
            out[...] = values

    if not limits.inexact:
        return integers
    factor = np.array(scale * high, work)
    return around_zero if low == -high and high >= 2.0**-64 and high == float(work.type(high)) else anywhere


def _normal(out: Array, start: int, moments: list[float] | None, key: str) -> None:
    limits, values = traits(out.dtype), seeded(key).standard_normal(out.size)
    if moments:
        values = values * moments[1] + moments[0]
    values = (values if limits.inexact else np.rint(values)).clip(limits.low, limits.high)
    out[...] = convert(values, out.dtype) if limits.inexact else values


def _arange(out: Array, start: int, first: Any, key: str) -> None:
    first = first or 0
    if traits(out.dtype).inexact:
        out[...] = np.arange(start, start + out.size, dtype=np.float64) + first
    elif first != int(first):
        raise SetupError(f"arange cannot start at {first} in {out.dtype}")
    else:
        whole = np.arange(start, start + out.size, dtype=np.uint64) + _wrapped(int(first))
        out[...] = whole & np.uint64(1) if out.dtype == bool else whole.view(wide_dtype(out.dtype))


def _wrapped(number: int) -> np.uint64:
    return np.uint64(number % 2**64)


def _bits(out: Array, start: int, formula: Any, key: str) -> None:
    try:
        patterns = np.asarray(
            Expression(str(formula), _wrapped)({"i": np.arange(start, start + out.size, dtype=np.uint64)})
        )
    except ExpressionError as error:
        raise SetupError(str(error)) from None
    if patterns.dtype.kind not in "uib" or out.dtype.itemsize > 8:
        raise SetupError(f"bits: '{formula}' must give integers (divide with //), for a type of up to 64 bits")
    out.view(unsigned_like(out.dtype))[...] = patterns.astype(np.uint64) & np.uint64(count_values(out.dtype) - 1)


_BLOCKWISE: dict[str, Writer] = {
    "uniform": _uniform,
    "normal": _normal,
    "arange": _arange,
    "bits": _bits,
}


def count_values(dtype: Dtype) -> int:
    return 2 if dtype == np.bool_ else 1 << traits(dtype).bits


def every_value(dtype: Dtype) -> Array:
    if traits(dtype).bits > 16:
        raise SetupError(f"exhaustive needs a type of 16 bits or fewer, not {dtype}")
    return np.arange(count_values(dtype)).astype(unsigned_like(dtype)).view(dtype)


def specials(dtype: Dtype) -> Array:
    """The values at which kernels tend to go wrong."""
    limits = traits(dtype)
    if not limits.inexact:
        edges = {limits.low, limits.low + 1, -1, 0, 1, limits.high // 2, limits.high - 1, limits.high}
        return from_values(sorted(edge for edge in edges if edge >= limits.low), dtype)
    normal, step = 2.0**limits.min_exponent, 2.0 ** (1 - limits.precision)
    magnitudes = [0, normal * step, normal * (1 - step), normal, 1 - step / 2, 1, 1 + step, limits.high, math.inf]
    magnitudes += [0.5, 1.5, 2.5]  # ties for rounding to an integer
    # Ties for rounding to each narrower float, below an even and an odd neighbour.
    magnitudes += [1 + odd * 2.0**-bits for bits in (3, 4, 8, 11, 24) if bits < limits.precision for odd in (1, 3)]
    return convert(np.array([*magnitudes, *(-float(size) for size in magnitudes), math.nan]), dtype)
