"""How far a right kernel may be from the reference: the interface behind `tolerance: auto`."""

import functools
import heapq
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from orchestrator.tensors.blocks import BLOCK, WHOLE, Region, regions
from orchestrator.tensors.dtypes import FLOAT32, FLOAT64, Array, Dtype, numpy_dtype, traits, wide_dtype
from orchestrator.verify.sizes import TypicalSizes, sample

FLUSHED = 2.0**-126  # float32 arithmetic may turn anything smaller into zero

Accuracy = Literal["exact", "rounded", "bounded"]
Piece = tuple[Region, tuple[Array, ...]]  # of an output, with the operands that it follows from


class Part(NamedTuple):
    """One block of a reference, with the pieces of the inputs that it follows from."""

    region: Region
    values: Array
    operands: tuple[Array, ...] = ()


def assembled(parts: Iterable[Part], shape: tuple[int, ...]) -> Array:
    """The whole reference, widened, from parts that cover it."""
    whole: Array | None = None
    for part in parts:
        whole = np.empty(shape, wide_dtype(part.values.dtype)) if whole is None else whole
        whole[part.region] = part.values
    return np.empty(shape) if whole is None else whole


class Arithmetic(NamedTuple):
    """The precision in which a kernel is taken to compute."""

    unit: float  # the relative error of one operation
    underflow: float  # what one operation may lose near zero
    factor_unit: float = 0  # the relative error of operands that are narrowed before they are multiplied
    truncates: bool = False
    # Set on a second try, for a block that missed the bound: now add the terms that are costly and rarely matter.
    thorough: bool = False

    @property
    def is_coarse(self) -> bool:
        return self.unit > 2**-20


def working_dtype(output: Dtype) -> Dtype:
    return FLOAT64 if traits(output).precision > 24 else FLOAT32


def unit_roundoff(name: str) -> float:
    return 2.0 ** -(11 if name == "tfloat32" else traits(numpy_dtype(name)).precision)


def arithmetic_for(output: Dtype, declared: Mapping[str, str]) -> Arithmetic:
    return _arithmetic(output, declared.get("accumulate"), declared.get("multiply"), declared.get("rounding"))


@functools.cache
def _arithmetic(output: Dtype, accumulate: str | None, multiply: str | None, rounding: str | None) -> Arithmetic:
    accumulate, truncates = accumulate or working_dtype(output).name, rounding == "truncate"
    limits = traits(FLOAT32 if accumulate == "tfloat32" else numpy_dtype(accumulate))
    # Only the small types are taken to keep their subnormals.
    lowest = limits.min_exponent + (1 - limits.precision if limits.min_exponent > -126 else 0)
    return Arithmetic(
        unit=unit_roundoff(accumulate) * (2 if truncates else 1),
        underflow=2.0**lowest,
        # Doubled, because matrix units may drop the low bits rather than round them.
        factor_unit=2 * unit_roundoff(multiply) if multiply else 0,
        truncates=truncates,
    )


class ErrorModel:
    """Says what `auto` allows in a floating-point output. Integer outputs are always exact, but for `excuses`."""

    # exact: the rounded reference. rounded: the same, or zero for a float32 subnormal.
    # bounded: within one unit in the last place, plus `bound`.
    accuracy: Accuracy = "bounded"
    may_saturate = True  # in a type without infinities, where an overflow would otherwise give NaN
    is_tame = False  # whether its inputs are plain random data, whose results stand well clear of the bound
    terms = 1  # how many terms are summed into one element

    def split(self, *inputs: Array) -> Iterable[Piece]:
        """Regions that cover the output, each with the operands that `reference` and `bound` get for it."""
        return [(WHOLE, inputs)]

    def part(self, piece: Piece, stored: Array | None = None) -> Part:
        """One block of the reference: the model's own, or a `stored` one to be judged by its bound."""
        region, operands = piece
        values = self.recompute(*operands) if stored is None else np.asarray(stored[region])
        assert values is not None
        return Part(region, values, operands)

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        """The error that the arithmetic may add to each element of one block, beyond the last place."""
        return 8 * arithmetic.unit * np.abs(expected)

    def excuses(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        """Which elements are right although they differ from the reference, where an answer is not unique."""
        return None

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        """Which elements a right kernel may give, as after an overflow, although they show nothing of its work."""
        return None

    def widening(self) -> float:
        """The most by which `thorough` multiplies a bound, in arithmetic of float32 or finer."""
        return 4 * self.terms + 4

    def recompute(self, *operands: Array) -> Array | None:
        """The reference for other operands, if it is known how."""
        return None


def slack_for(stored: Array | None, *, from_device: bool = False) -> float:
    """The factor on a bound for a reference that has errors of its own."""
    return 2 if stored is not None and (from_device or stored.itemsize < 8) else 1


class InputSummary:
    """What the inputs suggest about an unknown computation. It is worked out once, however many outputs there are."""

    def __init__(self, inputs: Collection[Array] = ()) -> None:
        self.arrays = inputs

    @functools.cached_property
    def shapes(self) -> Collection[tuple[int, ...]]:
        """Those that may suggest the longest sum. The runners-up count where the output has the leader's shape."""
        shapes = {x.shape for x in self.arrays}
        if len(shapes) <= 4:
            return shapes
        longest = heapq.nlargest(2, shapes, key=lambda shape: max(shape, default=1))
        return [*longest, *heapq.nlargest(2, shapes, key=math.prod)]

    @functools.cached_property
    def explains_nan(self) -> bool:
        """Whether an input holds a NaN or is empty, so that a reference of nothing but NaN is what a case is for."""
        return any(not x.size or (traits(x.dtype).inexact and np.isnan(x).any()) for x in self.arrays)

    @functools.cached_property
    def offset(self) -> float:
        """How many deviations an input lies from zero. Subtracting such a mean magnifies roundings that much."""
        samples = (sample(x) for x in self.arrays if traits(x.dtype).inexact and x.size >= 16)
        ratios = [abs(x.mean()) / x.std() for x in samples if (x != x[0]).any()]
        return float(np.fmin(np.nan_to_num(ratios).max(initial=0), 1024))


class UnknownComputation(ErrorModel):
    """For a user's reference with no `op`: nothing is known but its values and its inputs."""

    def __init__(self, expected: Array, inputs: Collection[Array] | InputSummary = ()) -> None:
        self.expected = expected
        self._inputs = inputs if isinstance(inputs, InputSummary) else InputSummary(inputs)
        self.terms = max((_longest_sum(shape, expected.shape) for shape in self._inputs.shapes), default=4096)

    @functools.cached_property
    def _sizes(self) -> TypicalSizes:
        return TypicalSizes(self.expected)

    def split(self, *inputs: Array) -> Iterable[Piece]:
        return ((region, ()) for region in regions(self.expected.shape, limit=8 * BLOCK))

    def _relative(self, arithmetic: Arithmetic) -> float:
        # Coarse arithmetic is given fewer roundings, or it would accept anything.
        roundings = 8 + 2 * math.sqrt(self.terms) if arithmetic.is_coarse else 64 + 10 * math.sqrt(self.terms)
        roundings += 4 * self._inputs.offset if arithmetic.thorough else 0
        return roundings * arithmetic.unit + 4 * arithmetic.factor_unit

    def least_allowed(self, output: Dtype, declared: Mapping[str, str]) -> tuple[float, float]:
        """An rtol and an atol that together never allow more than the bound."""
        half = self._relative(arithmetic_for(output, declared)) / 2
        return half, half * self._sizes.least

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        sizes = np.abs(expected)
        return self._relative(arithmetic) * np.maximum(sizes, self._sizes.at(sizes, by_lines=arithmetic.thorough))

    def widening(self) -> float:
        return 100  # at the largest element: the offset adds up to 65 times, and a line's own size 1.5 times


def _longest_sum(shape: tuple[int, ...], output: tuple[int, ...]) -> int:
    """A guess from one input's shape. One that the output keeps suggests little summing, unless it is square."""
    if shape == output and len(set(shape[-2:])) == len(shape[-2:]):
        return min(max(shape), 1024) if len(shape) > 1 else 1
    return max(*shape, 1, math.prod(shape) // max(math.prod(output), 1))
