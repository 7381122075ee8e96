"""Proves, at the speed of memory, that a large array passes. What it cannot prove is left to `compare`.

Each test is cheaper and stricter than the rule that it stands for, and gives no figures.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.process.threads import map_in_threads
from orchestrator.tensors.blocks import Region, regions
from orchestrator.tensors.dtypes import FLOAT32, Array, Dtype, as_float, bits_of, convert, traits
from orchestrator.verify.bounds import Part, UnknownComputation, slack_for
from orchestrator.verify.elements import Block
from orchestrator.verify.tolerance import Tolerance

_BLOCK_BYTES = 1 << 19  # long enough steps for threads to overlap, and still within the cache
_STRIPES = 8
_MARGIN = 1 - 2.0**-20  # for the roundings of a test itself
_EXTREME = 2.0**100  # a limit beyond this, or below its inverse, could overflow or underflow in float32

_largest, _least = np.maximum.reduce, np.minimum.reduce

Test = Callable[[Array, Array], Any]


def surely_passes(actual: Array, tolerance: Tolerance, model: UnknownComputation) -> bool:
    """Whether `compare` would have neither a complaint nor a warning. Call this with NumPy's warnings off."""
    if tolerance.figures or tolerance.call or not actual.size or not actual.ndim:
        return False
    expected = model.expected

    def block_of(piece: Array) -> Block:
        return Block(Part((), piece), actual.dtype, tolerance, model, slack_for(expected))

    def is_judged_right(mine: Array, theirs: Array) -> bool:
        return not block_of(theirs).judge(mine)[1]

    def passes(stripe: list[Region]) -> bool:
        tests = Screen(actual.dtype, expected.dtype, tolerance, model).tests()
        for region in stripe:
            mine, theirs = actual[region], expected[region]
            if passed := next((test for test in tests if test(mine, theirs)), None):
                tests.sort(key=lambda test: test is not passed)  # the next block is likely to be alike
            elif not is_judged_right(mine, theirs):
                return False
        return True

    blocks = list(regions(actual.shape, limit=_BLOCK_BYTES // expected.itemsize))
    first = block_of(expected.flat[:256])
    if np.isnan(first.expected).all() or not first.plainly_rejects_zeros(thoroughly=True):
        return False
    length = max(-(-len(blocks) // _STRIPES), 8)
    stripes = [blocks[start : start + length] for start in range(0, len(blocks), length)]
    return passes(blocks) if len(stripes) == 1 else all(map_in_threads(passes, stripes))


class Screen:
    """The tests that suit two dtypes and a tolerance."""

    def __init__(self, actual: Dtype, expected: Dtype, tolerance: Tolerance, model: UnknownComputation) -> None:
        self._dtype, self._same = actual, actual == expected
        self._floats = traits(actual).kind == traits(expected).kind == "float"
        self._work = FLOAT32 if max(actual.itemsize, expected.itemsize) <= 4 else np.dtype(np.float64)
        self._native = actual == expected == self._work
        # What each of the tolerance's limits is sure to allow: rtol and atol, and a number of steps.
        limits: list[tuple[float, float, float]] = []
        if not self._floats or tolerance.exact or tolerance.bitwise:
            limits.append((0, 0, 0))
        elif tolerance.auto is not None:
            rtol, atol = model.least_allowed(actual, tolerance.arithmetic)
            limits.append((tolerance.auto * rtol, tolerance.auto * atol, min(tolerance.auto, 1)))
        if self._floats and tolerance.close:
            limits.append((*tolerance.close, _steps_within(actual, *tolerance.close)))
        if tolerance.ulp is not None:
            limits.append((0, 0, tolerance.ulp))
        rtol, atol, steps = map(min, zip(*limits or [(0, 0, 0)], strict=True))
        self._rtol, self._atol = _tamed(rtol), _tamed(atol)
        self._steps = int(min(steps, 2 ** (4 * actual.itemsize))) if self._floats and _counts_in_bits(actual) else 0

    def tests(self) -> list[Test]:
        """The cheapest first."""
        suitable = (
            (self._ratios_are_near_one, self._native and self._rtol),
            (self._bits_are_near, self._same and self._dtype.itemsize <= 8),
            (self._gaps_are_within_atol, self._atol),
            (self._gaps_are_within_both, self._rtol),
        )
        return [test for test, suits in suitable if suits]

    def _ratios_are_near_one(self, actual: Array, expected: Array) -> Any:
        ratios, reach = actual / expected, min(self._rtol, 0.5) - np.finfo(self._work).eps.item()
        return float(_largest(ratios, None)) - 1 <= reach and 1 - float(_least(ratios, None)) <= reach

    def _bits_are_near(self, actual: Array, expected: Array) -> Any:
        signed = f"i{actual.itemsize}"
        steps = actual.view(signed) - expected.view(signed)
        farthest = max(int(_largest(steps, None)), -int(_least(steps, None)))
        # In bits, infinity lies next to the largest number, and a NaN next to zero.
        return not farthest or (farthest <= self._steps and _is_finite(actual) and _is_finite(expected))

    def _gaps_are_within_atol(self, actual: Array, expected: Array) -> Any:
        gaps = convert(actual, self._work) - convert(expected, self._work)
        return float(_largest(gaps, None)) <= self._atol and -float(_least(gaps, None)) <= self._atol

    def _gaps_are_within_both(self, actual: Array, expected: Array) -> Any:
        expected = convert(expected, self._work)
        gaps, sizes = convert(actual, self._work) - expected, np.abs(expected)
        if not math.isfinite(_largest(np.abs(gaps, out=gaps), None)):
            return False
        sizes += _tamed(self._atol / self._rtol)
        # fmax passes over the NaN of 0 / 0.
        return not float(np.fmax.reduce(np.divide(gaps, sizes, out=gaps), None)) > self._rtol


def _tamed(limit: float) -> float:
    return 0.0 if limit < 1 / _EXTREME else min(limit, _EXTREME) * _MARGIN


def _steps_within(dtype: Dtype, rtol: float, atol: float) -> float:
    """How many steps from any number of `dtype` stay within the limits, among its subnormals too."""
    limits = traits(dtype)
    spacing = 2.0 ** (1 - limits.precision)
    return _MARGIN * min(math.log1p(rtol) / math.log1p(spacing), atol / (spacing * 2.0**limits.min_exponent))


def _counts_in_bits(dtype: Dtype) -> bool:
    """Whether the top bit is a sign, so that the others count up from zero on both sides."""
    top = np.array([1 << 8 * dtype.itemsize - 1], f"u{dtype.itemsize}")
    return traits(dtype).bits == 8 * dtype.itemsize and as_float(top.view(dtype)).item() == 0


def _is_finite(values: Array) -> bool:
    highest = int(bits_of(np.array(traits(values.dtype).high, values.dtype)))
    of_positives, of_negatives = (int(_largest(values.view(f"{kind}{values.itemsize}"), None)) for kind in "iu")
    return of_positives <= highest and of_negatives <= highest | 1 << 8 * values.itemsize - 1
