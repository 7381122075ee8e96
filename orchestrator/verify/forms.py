"""Shapes and dtypes, which are compared before any value."""

import functools
from collections.abc import Iterable

import numpy as np

from orchestrator.model.dtypes import DTYPES
from orchestrator.model.errors import CaseFailed
from orchestrator.tensors.dtypes import FLOAT32, Array, Dtype, as_float, numpy_dtype, traits
from orchestrator.verify.distance import equal_values, rounded_to
from orchestrator.verify.tolerance import Tolerance


def check_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...] | None) -> None:
    if expected is not None and shape != expected:
        raise CaseFailed("shape", f"{name} has the shape {list(shape)}, expected {list(expected)}")


def check_supported(name: str, dtype: Dtype) -> None:
    if not _is_supported(dtype):
        raise CaseFailed("dtype", f"{name} has the dtype {dtype}, which is not a supported one")


@functools.cache
def _is_supported(dtype: Dtype) -> bool:
    return dtype.name in DTYPES and dtype.isnative  # NumPy works out a name anew each time


def check_reference_is_fine_enough(name: str, dtype: Dtype, reference: Dtype) -> None:
    own, other = traits(dtype), traits(reference)
    if (other.inexact and other.precision < own.precision) or (other.kind == "complex") > (own.kind == "complex"):
        raise CaseFailed("dtype", f"{name} has the dtype {dtype}, but its reference is only {reference}")


def fits_reference(dtype: Dtype, reference: Dtype, *, typed: bool) -> bool:
    """Whether an output may have this dtype when only its reference implies one. Written-out values have no type."""
    own, other = traits(dtype), traits(reference)
    if not typed:
        return (own.inexact or not other.inexact) and (own.kind == "complex" or other.kind != "complex")
    return dtype == reference or (own.kind == other.kind and own.bits < other.bits)


def least_dtype(dtype: Dtype, inputs: Iterable[Dtype], tolerance: Tolerance) -> Dtype:
    """`dtype`, unless a kernel would loosen its own tolerance by choosing one so narrow: then the one that it needs."""
    if not _follows_dtype(tolerance) or not traits(dtype).inexact:
        return dtype
    # Floats of under 16 bits are for storage: what is computed from them is kept in a wider type.
    floats = [numpy_dtype("bfloat16") if is_small_float(each) else each for each in inputs if traits(each).inexact]
    coarsest = min(floats or [FLOAT32], key=lambda each: traits(each).precision)
    return coarsest if traits(dtype).precision < traits(coarsest).precision else dtype


def _follows_dtype(tolerance: Tolerance) -> bool:
    return tolerance.auto is not None or tolerance.ulp is not None or tolerance.exact or tolerance.bitwise


def why_too_narrow(actual: Array, reference: Array, tolerance: Tolerance) -> str | None:
    """For an output that is narrower than its reference, where no input says which dtype it should have."""
    if not actual.size or not traits(actual.dtype).inexact:
        return None
    limits, first = traits(actual.dtype), as_float(actual.flat[:1]).item()
    if not first or np.isinf(first):  # which spares most outputs a pass over the reference
        sizes = np.abs(as_float(reference))
        least, most = np.fmin.reduce(sizes, None), np.fmax.reduce(sizes, None)
        if limits.high < least < np.inf:
            return "in which every expected value overflows"
        if _follows_dtype(tolerance) and 0 < most <= 2.0 ** (limits.min_exponent + 1 - limits.precision):
            return "in which every expected value underflows"
    # One unit in the last place of a small float is 6 to 50 percent.
    is_loose = tolerance.auto is not None and is_small_float(actual.dtype)
    if is_loose and not equal_values(actual, rounded_to(reference, actual.dtype)).all():
        return "which is too coarse for `auto`, and is not the expected values rounded to it"
    return None


def is_small_float(dtype: Dtype) -> bool:
    return traits(dtype).inexact and traits(dtype).bits < 16


def is_lossless(actual: Array, reference: Array) -> bool:
    """Whether a small float equals its unrounded reference, as when data is only moved, and so needs no tolerance."""
    return is_small_float(actual.dtype) and bool(equal_values(actual, reference).all())
