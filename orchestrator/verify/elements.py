"""Judges one block of an output, element by element."""

import functools
import math
from typing import NamedTuple

import numpy as np

from orchestrator.tensors.dtypes import Array, Dtype, as_float, bits_of, last_place, widen
from orchestrator.verify.auto import AutoRule
from orchestrator.verify.bounds import ErrorModel, Part
from orchestrator.verify.distance import capped, distance, equal_values, largest, rounded_to, ulps
from orchestrator.verify.similarity import Moments
from orchestrator.verify.tally import Tally
from orchestrator.verify.tolerance import Tolerance

_largest = np.maximum.reduce


class Misses(NamedTuple):
    """A block that has wrong elements."""

    block: "Block"
    actual: Array
    wrong: Array
    error: Array
    allowed: Array  # 0 where the element must equal the rounded reference
    shares: Array | None  # error / allowed, if it has been worked out


class Block:
    """One block of a reference under one tolerance. A scalar is treated as one element in a row."""

    __slots__ = ("auto", "dtype", "expected", "part", "rounded", "stated", "tolerance")

    def __init__(self, part: Part, dtype: Dtype, tolerance: Tolerance, model: ErrorModel, slack: float) -> None:
        self.part, self.dtype, self.tolerance = part, dtype, tolerance
        values = part.values if part.values.ndim else part.values.reshape(1)
        self.rounded, self.expected = rounded_to(values, dtype), widen(values)
        self.auto = None if tolerance.auto is None else AutoRule(part, self.expected, dtype, tolerance, model, slack)
        self.stated = _stated_bound(self.expected, *tolerance.close) if tolerance.close else None

    def judge(self, actual: Array) -> tuple[Tally, Misses | None]:
        actual = actual if actual.ndim else actual.reshape(1)
        tolerance, expected, wide = self.tolerance, self.expected, widen(actual)
        error = distance(wide, expected)
        peak = error.item(error.argmax())  # or NaN, and sooner than by `max`
        tally = Tally(actual.size, max_abs=peak)
        if tolerance.figures:
            tally.moments = Moments.of(wide, expected, error, centred="correlation" in tolerance.figures)
        all_finite = math.isfinite(peak)
        if all_finite and self._is_plainly_right(actual, peak):
            return tally, None

        if tolerance.bitwise and actual.dtype == self.rounded.dtype:
            equal = bits_of(actual) == bits_of(self.rounded)
        elif all_finite and actual.dtype.kind == "f" and actual.itemsize >= 4:
            equal = actual == self.rounded
        else:
            equal = equal_values(wide, self.rounded)
        tally.equal = bool(equal.all())
        wrong = self._breaks_a_stated_limit(wide, error, equal)
        if not all_finite:
            finite = np.isfinite(wide) & np.isfinite(expected)
            wrong = np.where(finite, wrong, False if self.auto else ~equal)
            tally.finite = int(np.count_nonzero(finite))
            tally.max_abs = float(_largest(error, None, initial=0.0, where=finite))
            tally.reference_specials = int(np.count_nonzero(~np.isfinite(widen(self.rounded))))
            tally.reference_nans = int(np.count_nonzero(np.isnan(expected)))
        if self.auto:
            accepted, unchecked = self.auto.accepts(actual, error, equal)
            wrong |= ~accepted
            if unchecked is not None:
                tally.unchecked = int(np.count_nonzero(unchecked))
                tally.unchecked_finite = int(np.count_nonzero(unchecked & np.isfinite(widen(self.rounded))))
        count, allowed = int(np.count_nonzero(wrong)), self._allowed()
        shares = error / allowed if isinstance(allowed, np.ndarray) else None
        if not count:
            # An element may pass for another reason than its limit.
            tally.share = 0.0 if shares is None else min(largest(shares * ~equal), 1)
            return tally, None
        tally.special_misses = 0 if all_finite else int(np.count_nonzero(wrong & ~finite))
        tally.misses = count - tally.special_misses
        tally.share = math.inf if shares is None or tally.special_misses else max(largest(shares * wrong), 1)
        return tally, Misses(self, actual, wrong, error, np.broadcast_to(allowed, wrong.shape), shares)

    def error_if_faultless(self, actual: Array) -> float | None:
        """The largest error of an output that is correctly rounded and earns no warning: the commonest by far."""
        rounded = self.rounded
        if actual.ndim and not self.tolerance.figures and self._is_plainly_right(actual, math.inf):
            error = distance(actual, self.expected)
            peak: float = error.item(error.argmax())
            if peak < math.inf and rounded.item(0) != rounded.item(-1) and self.plainly_rejects_zeros():
                return peak
        return None

    def plainly_rejects_zeros(self, *, thoroughly: bool = False) -> bool:
        """A shortcut that spares most cases a second comparison, against zeros. It tries one element, or all."""
        tolerance = self.tolerance
        if tolerance.figures and tolerance.figures.keys() & {"cosine", "correlation"}:
            return bool(widen(self.rounded).any())
        if tolerance.outliers:
            return False
        # All of a tolerance's limits must hold, so it is enough that one of them rejects zeros.
        if self.auto and self.auto.plainly_rejects_zeros(self.rounded):
            return True
        if self.rounded.item(-1):
            if tolerance.exact or tolerance.bitwise:
                return True
            if self.stated is not None and abs(self.expected.item(-1)) > self.stated.item(-1):
                return True
        return thoroughly and bool(self.judge(np.zeros(self.expected.shape, self.dtype))[1])

    def _is_plainly_right(self, actual: Array, peak: float) -> bool:
        if not peak and not self.tolerance.bitwise:
            return True
        # rtol and atol measure from the unrounded reference, so they may ask for more than rounding gives.
        same_type = actual.dtype == self.rounded.dtype
        return not self.tolerance.close and same_type and actual.tobytes() == self.rounded.tobytes()

    def _breaks_a_stated_limit(self, actual: Array, error: Array, equal: Array) -> Array:
        tolerance = self.tolerance
        if tolerance.exact or tolerance.bitwise:
            return ~equal
        wrong = np.zeros(actual.shape, bool) if self.stated is None else ~(error <= self.stated)
        if tolerance.ulp is not None:
            wrong |= ~(equal | (ulps(actual, self.expected, error, self.dtype) <= tolerance.ulp))
        return wrong

    def _allowed(self) -> Array | float:
        """The error that each element may have: 0 where it must equal the rounded reference."""
        limits: list[Array | float] = [] if self.stated is None else [self.stated]
        if self.auto:
            limits.append(0.0 if self.auto.is_strict else self.auto.allowed())
        if self.tolerance.ulp is not None:
            limits.append(self.tolerance.ulp * last_place(as_float(self.expected), self.dtype))
        return functools.reduce(np.minimum, limits) if limits else 0.0


def _stated_bound(expected: Array, rtol: float, atol: float) -> Array:
    bound: Array = np.abs(as_float(expected))
    bound *= rtol
    bound += atol
    return capped(bound)
