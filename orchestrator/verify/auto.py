"""`tolerance: auto` for one block of a reference."""

import enum
import math
import sys

import numpy as np

from orchestrator.tensors.dtypes import (
    FLOAT32,
    Array,
    Dtype,
    as_float,
    at_least,
    convert,
    lacks_infinity,
    last_place,
    traits,
    widen,
)
from orchestrator.verify.bounds import FLUSHED, ErrorModel, Part, arithmetic_for, working_dtype
from orchestrator.verify.distance import capped, distance, equal_values, rounded_to
from orchestrator.verify.tolerance import Tolerance

_TAME_WIDENING = 8  # random data has none of the patterns that a thorough bound allows much for


class _Effort(enum.IntEnum):
    """How much of the bound is worked out. Each step allows more, and is taken only for a block that needs it."""

    LAST_PLACE = enum.auto()
    USUAL = enum.auto()
    THOROUGH = enum.auto()


class AutoRule:
    """`slack` widens the bound where the reference has errors of its own."""

    _effort = _Effort.USUAL
    _bound: Array | None = None
    _allowed: Array | None = None
    _place: Array  # one unit in the last place of each element, once there is a bound
    _beyond_last_place: Array | float = 0.0

    def __init__(
        self, part: Part, expected: Array, dtype: Dtype, tolerance: Tolerance, model: ErrorModel, slack: float
    ) -> None:
        self._part, self._dtype, self._tolerance, self._model, self._slack = part, dtype, tolerance, model, slack
        self._expected = expected
        self._factor = tolerance.auto or 1
        limits, is_plain = traits(dtype), self._factor <= 1 and not tolerance.arithmetic
        self.is_exact = model.accuracy == "exact" or not limits.inexact
        # Whether nothing but correct rounding will do.
        self.is_strict = self.is_exact or (model.accuracy == "rounded" and is_plain)
        # In a narrow type the last place is most of the bound, and unless the data is odd the rest is rarely needed.
        if is_plain and limits.precision < 24 and model.is_tame:
            self._effort = _Effort.LAST_PLACE

    def bound(self) -> Array:
        """The allowed error at a factor of 1, for an output that is not exact."""
        if self._bound is None:
            expected, declared = as_float(self._expected), self._tolerance.arithmetic
            place, arithmetic = last_place(expected, self._dtype), arithmetic_for(self._dtype, declared)
            self._place = place
            if self._model.accuracy != "bounded":
                coarser = (arithmetic.unit if "accumulate" in declared else 0) + 2 * arithmetic.factor_unit
                self._bound = place * (1 if arithmetic.truncates else 0.5) + coarser * np.abs(expected)
            elif self._effort == _Effort.LAST_PLACE:
                self._bound = place
            else:
                arithmetic = arithmetic._replace(thorough=True) if self._effort == _Effort.THOROUGH else arithmetic
                lost = self._model.bound(expected.reshape(self._part.values.shape), arithmetic, *self._part.operands)
                self._beyond_last_place = self._slack * at_least(np.asarray(lost), 0.0)
                if self._beyond_last_place.item(self._beyond_last_place.argmax()) == math.inf:
                    # The bound overflowed, but no partial result that float64 can hold loses more than this.
                    most = arithmetic.unit * (self._model.terms + 8) * sys.float_info.max
                    self._beyond_last_place = np.minimum(self._beyond_last_place, most)
                self._bound = place + self._beyond_last_place
        return self._bound

    def allowed(self) -> Array | float:
        if self.is_exact:
            return 0.0
        floor = FLUSHED if working_dtype(self._dtype) == FLOAT32 else 0.0
        if self.is_strict:
            return floor
        if self._allowed is None:
            self._allowed = capped(at_least(self.bound() if self._factor == 1 else self.bound() * self._factor, floor))
        return self._allowed

    def plainly_rejects_zeros(self, rounded: Array) -> bool:
        """Whether an element is sure to stand clear of zero by more than `accepts` would ever allow."""
        model = self._model
        if self.is_exact or (self.is_strict and model.is_tame):
            return bool(abs(rounded.item(-1)) > 2 * FLUSHED)
        limits = traits(self._dtype)
        if self._effort == _Effort.LAST_PLACE and limits.precision > 1 and rounded.size >= 32 and model.terms < 2**16:
            return bool(abs(rounded.item(-1)) > max(2.0**limits.min_exponent, 2 * FLUSHED))
        if self._tolerance.arithmetic or (not model.is_tame and self._flushed_operands()):
            return False
        self._spend(_Effort.USUAL)
        if model.is_tame and self._stands_clear(-1, rounded, _TAME_WIDENING):
            return True
        widening = min(model.widening(), _TAME_WIDENING) if model.is_tame else model.widening()
        return self._stands_clear(int(np.abs(self._expected).argmax()), rounded, widening)

    def _stands_clear(self, at: int, rounded: Array, widening: float) -> bool:
        size: float = abs(self._expected.item(at))
        if not math.isfinite(size):
            return True
        widest = 0.0 if self.is_strict else self.bound().item(at)
        if self._model.accuracy == "bounded":
            widest += widening * (widest - self._place.item(at))
        return size > max(self._factor * widest, 2 * FLUSHED) and bool(rounded.item(at))

    def _spend(self, effort: _Effort) -> None:
        if self._effort < effort:
            self._effort, self._bound, self._allowed = effort, None, None

    def _is_within(self, error: Array, equal: Array) -> Array:
        return equal | (error <= self.allowed())

    def accepts(self, actual: Array, error: Array, equal: Array) -> tuple[Array, Array | None]:
        """Which elements pass, and which of them only because no answer is defined there."""
        accepted = self._accepts_as_given(actual, error, equal)
        if accepted.all():
            return accepted, None
        if not self.is_exact and (flushed := self._with_subnormals_flushed()):
            expected = flushed._expected
            equal = equal_values(actual, rounded_to(expected, self._dtype))
            accepted |= flushed._accepts_as_given(actual, distance(actual, expected), equal)
        values, operands = self._part.values, self._part.operands
        unchecked = self._model.unchecked(actual.reshape(values.shape), values, *operands) if operands else None
        if unchecked is None:
            return accepted, None
        return accepted | unchecked, unchecked & ~accepted

    def _accepts_as_given(self, actual: Array, error: Array, equal: Array) -> Array:
        accepted = self._is_within(error, equal)
        if accepted.all():
            return accepted
        dtype, expected = self._dtype, self._expected
        if not self.is_exact and self._model.accuracy == "bounded":
            while self._effort < _Effort.THOROUGH:
                self._spend(_Effort(self._effort + 1))
                if (accepted := self._is_within(error, equal)).all():
                    return accepted
            if traits(dtype).kind == "float":
                # Within its error, a result at the edge of the output's range may be on either side of it.
                farthest = as_float(expected) + np.copysign(self._factor * self._beyond_last_place, as_float(expected))
                accepted |= np.isfinite(as_float(expected)) & equal_values(actual, convert(farthest, dtype))
        elif not self.is_exact and traits(dtype).precision < 24:
            # Rounding by way of float32 counts as correct.
            accepted |= equal_values(actual, convert(convert(expected, FLOAT32), dtype))
        if not self.is_exact and self._model.may_saturate and lacks_infinity(dtype):
            accepted |= as_float(actual) == np.clip(as_float(expected), traits(dtype).low, traits(dtype).high)
        if self._part.operands:
            excused = self._model.excuses(
                actual.reshape(self._part.values.shape), self._part.values, *self._part.operands
            )
            accepted |= False if excused is None else excused
        return accepted

    def _flushed_operands(self) -> tuple[Array, ...]:
        """The operands as hardware that takes float32 subnormals for zero reads them, or none if they hold none."""
        if not self._part.operands or working_dtype(self._dtype) != FLOAT32:
            return ()
        operands = tuple(map(_flushed, self._part.operands))
        return () if all(new is old for new, old in zip(operands, self._part.operands, strict=True)) else operands

    def _with_subnormals_flushed(self) -> "AutoRule | None":
        operands = self._flushed_operands()
        values = self._model.recompute(*operands) if operands else None
        if values is None:
            return None
        part = Part(self._part.region, values, operands)
        return AutoRule(part, widen(np.atleast_1d(values)), self._dtype, self._tolerance, self._model, self._slack)


def _flushed(operand: Array) -> Array:
    limits = traits(operand.dtype)
    if limits.kind != "float" or limits.min_exponent > -126:
        return operand
    values = as_float(operand)
    subnormal = (np.abs(values) < FLUSHED) & (values != 0)
    return convert(np.where(subnormal, values * 0, values), operand.dtype) if subnormal.any() else operand
