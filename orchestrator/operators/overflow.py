"""What a right kernel may give where its arithmetic can overflow on the way to a result."""

from collections.abc import Callable

import numpy as np

from orchestrator.tensors.dtypes import FLOAT64, Array, as_float, lacks_infinity, traits
from orchestrator.verify.bounds import working_dtype

_HEADROOM = 2.0**64


def finite_values(values: Array) -> Array:
    """With 0 for NaN and the infinities."""
    wide = as_float(values)
    return np.where(np.isfinite(wide), wide, 0)


def finite_sizes(values: Array) -> Array:
    return np.abs(finite_values(values))


def may_overflow(magnitude: Array, actual: Array) -> Array:
    """Whether an intermediate result of this size is too large for the arithmetic behind `actual`."""
    return ~(magnitude < traits(working_dtype(actual.dtype)).high)  # type: ignore[no-any-return]


def overflowed_sums(actual: Array, expected: Array, sums: Callable[[Callable[[Array], Array]], Array]) -> Array | None:
    """Which elements hold an infinity that their terms can add up to, or the NaN that may follow from one.

    `sums` adds up each element's terms, after it has applied a function to the operands.
    """
    limits, value = traits(actual.dtype), as_float(actual)
    if limits.inexact and lacks_infinity(actual.dtype):  # there an overflow may saturate
        value = np.where(np.abs(value) == limits.high, value * np.inf, value)
    if np.isfinite(value).all():
        return None
    total = sums(finite_sizes)
    if limits.kind == "complex":
        return may_overflow(total, actual) & ~np.isfinite(value) & ~np.isnan(expected)
    signed = sums(finite_values)
    upward, downward = may_overflow(total / 2 + signed / 2, actual), may_overflow(total / 2 - signed / 2, actual)
    is_nan = (upward | downward) & np.isnan(value)
    return (is_nan | (upward & (value == np.inf)) | (downward & (value == -np.inf))) & ~np.isnan(expected)  # type: ignore[no-any-return]


def with_headroom(linear: Callable[[Array], Array], x: Array) -> Array:
    """A linear function of `x`. Only terms of float64 can overflow a reference, which then tries smaller ones."""
    result = linear(x)
    if x.dtype != FLOAT64 or np.isfinite(result).all():
        return result
    return np.where(np.isfinite(result), result, linear(x / _HEADROOM) * _HEADROOM)
