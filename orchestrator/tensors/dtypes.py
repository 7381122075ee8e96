"""NumPy's side of the element types: their limits, and conversion between them."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.model.dtypes import DTYPES
from orchestrator.model.errors import SetupError
from orchestrator.process.beacon import importing

Array = NDArray[Any]
Dtype = np.dtype[Any]

FLOAT32: Dtype = np.dtype(np.float32)
FLOAT64: Dtype = np.dtype(np.float64)
COMPLEX128: Dtype = np.dtype(np.complex128)

_FEW = 1024  # elements, for which more steps would cost more than they save
_EXPONENT = np.uint64(0x7FF << 52)


class Traits(NamedTuple):
    """What a dtype can hold. Those of a complex type are those of its parts."""

    kind: str  # bool, int, float or complex
    bits: int
    inexact: bool
    low: Any
    high: Any
    precision: int = 0  # bits in the significand
    min_exponent: int = 0  # the smallest normal number is 2 ** min_exponent


@functools.cache
def numpy_dtype(name: str) -> Dtype:
    if hasattr(np, name):
        return np.dtype(name)
    with importing():
        import ml_dtypes  # slow to import, so only for the cases that need it

    return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]


def is_numpys_own(dtype: Dtype) -> bool:
    return hasattr(np, dtype.name)


@functools.cache
def traits(dtype: Dtype) -> Traits:
    if dtype.name not in DTYPES:
        raise SetupError(f"tensors of dtype {dtype} are not supported")
    _, kind, bits = DTYPES[dtype.name]
    if kind == "bool":
        return Traits(kind, bits, False, 0, 1)
    library: Any = np if is_numpys_own(dtype) else __import__("ml_dtypes")
    if kind == "int":
        whole = library.iinfo(dtype)
        return Traits(kind, bits, False, int(whole.min), int(whole.max))
    real = library.finfo(dtype)
    return Traits(kind, bits, True, float(real.min), float(real.max), real.nmant + 1, real.minexp)


@functools.cache
def unsigned_like(dtype: Dtype) -> Dtype:
    return np.dtype(f"u{dtype.itemsize}" if dtype.itemsize <= 8 else f"V{dtype.itemsize}")


def bits_of(array: Array) -> Array:
    """A view of the elements' bit patterns."""
    return array.view(unsigned_like(array.dtype))


@functools.cache
def wide_dtype(dtype: Dtype) -> Dtype:
    """The 64-bit type of the same kind, which holds every value of `dtype`."""
    kind = traits(dtype).kind
    if kind in ("bool", "int"):
        return dtype if dtype == np.uint64 else np.dtype(np.int64)
    return FLOAT64 if kind == "float" else COMPLEX128


def widen(array: Array) -> Array:
    return array if array.dtype is FLOAT64 else convert(array, wide_dtype(array.dtype))


def widened_copies(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """For a user's function, which may change them: floats as float64, the rest as they are."""
    return {name: x.astype(wide_dtype(x.dtype) if traits(x.dtype).inexact else x.dtype) for name, x in arrays.items()}


def as_float(array: Array) -> Array:
    return array if array.dtype is FLOAT64 else convert(array, COMPLEX128 if array.dtype.kind == "c" else FLOAT64)


def convert(array: Array, dtype: Dtype) -> Array:
    """Floats are rounded once, to nearest even; integers wrap."""
    return _converter(array.dtype, dtype)(array)


@functools.cache
def _converter(source: Dtype, target: Dtype) -> Callable[[Array], Array]:
    if source == target:
        return lambda array: array
    plain: Callable[[Array], Array] = operator.methodcaller("astype", target)
    own, other = traits(source), traits(target)
    if own.kind == other.kind == "float":
        # For these pairs, the libraries' own casts take several times as long.
        if (source.itemsize == 1 and other.bits >= 32) or (source == np.float16 and target == FLOAT32):
            with np.errstate(all="ignore"):
                table = plain(np.arange(1 << 8 * source.itemsize, dtype=unsigned_like(source)).view(source))
            return lambda array: table.take(bits_of(array), mode="wrap") if array.ndim else plain(array)
        if source == FLOAT64 and not is_numpys_own(target):
            return lambda array: _by_way_of_float32(array, target) if array.size > _FEW else plain(array)
    if target != wide_dtype(source) and (source.itemsize == 1 or not np.can_cast(source, target, "unsafe")):
        return lambda array: plain(widen(array))  # not every pair of small types has a conversion of its own
    return plain


def _by_way_of_float32(array: Array, dtype: Dtype) -> Array:
    single = array.astype(FLOAT32)
    narrow = single.astype(dtype)
    # Rounding twice goes wrong only where the first rounding lands on a tie.
    ties = (single.view(np.uint32) & np.uint32((1 << 23 - traits(dtype).precision) - 1) == 0) & (single != array)
    if ties.any():
        narrow[ties] = array[ties].astype(dtype)
    return narrow


@functools.cache
def lacks_infinity(dtype: Dtype) -> bool:
    return dtype.itemsize == 1 and not np.isinf(as_float(convert(np.array(np.inf), dtype)))


def at_least(values: Array, floor: float) -> Array:
    """NaN becomes the floor too. Looking first is several times as fast as `fmax`, which is seldom needed."""
    return values if values.item(values.argmin()) >= floor else np.fmax(values, floor)


def convert_exactly(array: Array, dtype: Dtype) -> Array:
    """Like `convert`, but refuses a value that an integer type cannot hold."""
    converted = convert(array, dtype)
    if converted is not array and not traits(dtype).inexact:
        lost = widen(converted) != widen(array)
        if lost.any():
            raise SetupError(f"{array[lost].item(0)} does not fit in {dtype}")
    return converted


def from_values(values: Any, dtype: Dtype) -> Array:
    """An array of numbers that a suite wrote out. Integers never pass through floats."""
    limits = traits(dtype)
    if limits.inexact:
        return convert(np.array(values, wide_dtype(dtype)), dtype)
    numbers = np.array(values, object)
    for number in numbers.flat:
        if not limits.low <= number <= limits.high or number != int(number):
            raise SetupError(f"{number} does not fit in {dtype}")
    return numbers.astype(wide_dtype(dtype)).astype(dtype)


def from_untyped(values: Any) -> Array:
    """Written-out numbers in a wide type that holds them exactly."""
    numbers = np.array(values, object)
    if not all(isinstance(number, int) and -(2**63) <= number < 2**64 for number in numbers.flat):
        return as_float(np.array(numbers.tolist()))
    return numbers.astype(np.uint64 if any(number >= 2**63 for number in numbers.flat) else np.int64)


def promote(*dtypes: Dtype) -> Dtype:
    """The type of a result of operands of these types."""
    if len(set(dtypes)) == 1:
        return dtypes[0]
    try:
        return np.result_type(*dtypes)
    except TypeError:  # two small floats, such as float16 and bfloat16
        return FLOAT32


def last_place(values: Array, dtype: Dtype) -> Array:
    """The distance between neighbouring numbers of `dtype` at each of the (float64) values."""
    limits = traits(dtype)
    if not limits.inexact:
        return np.ones(values.shape)
    # Keeping only the exponent's bits rounds a magnitude down to a power of two.
    binade = ((np.abs(values) if values.dtype.kind == "c" else values).view(np.uint64) & _EXPONENT).view(np.float64)
    return at_least(binade, 2.0**limits.min_exponent) * 2.0 ** (1 - limits.precision) if binade.size else binade
