"""Operators that change a tensor's dtype."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.operators.base import Elementwise
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.dtypes import (
    Array,
    Dtype,
    as_float,
    bits_of,
    convert,
    last_place,
    numpy_dtype,
    traits,
    unsigned_like,
    wide_dtype,
    widen,
)
from orchestrator.verify.bounds import Arithmetic
from orchestrator.verify.distance import equal_values

# In these pairs the narrow type is the top half of the wide one.
_TOP_HALVES = {("float32", "bfloat16"), ("float16", "float8_e5m2")}


class _Conversion(Elementwise):
    def __init__(self, inputs: Sequence[TensorType], to: str) -> None:
        super().__init__(inputs)
        self.output = TensorType(inputs[0].shape, numpy_dtype(to))
        self._to = self.output.dtype
        if inputs[0].dtype.kind == "c" and self._to.kind != "c":
            raise SetupError(f"{inputs[0].dtype} cannot become {to}")


def _saturated_integers(whole: Array, dtype: Dtype) -> Array:
    """Whole float64 values as integers of `dtype`'s range; NaN becomes 0."""
    limits = traits(dtype)
    too_high = whole >= float(limits.high + 1)  # a power of two, and so exact where `high` is not
    inside = np.maximum(np.where(too_high | np.isnan(whole), 0, whole), limits.low).astype(wide_dtype(dtype))
    return np.where(too_high, np.array(limits.high, inside.dtype), inside)


class Cast(_Conversion):
    accuracy = "rounded"
    may_saturate = False  # its params say whether it does

    def __init__(
        self, inputs: Sequence[TensorType], to: str, saturate: bool = False, rounding: str | None = None
    ) -> None:
        super().__init__(inputs, to)
        self._source, self._target = traits(inputs[0].dtype), traits(self._to)
        self._saturate = saturate
        # By default floats become integers as they do in C, NumPy and ONNX.
        self._truncate = rounding == "truncate" if rounding else not self._target.inexact
        if self._target.kind == "complex" and (saturate or self._truncate):
            raise SetupError("a cast to a complex type neither saturates nor truncates")

    def reference(self, /, *operands: Array) -> Array:
        (x,) = operands
        target, wide = self._target, widen(x)
        if target.kind == "bool":
            return wide != 0  # type: ignore[no-any-return]
        if not target.inexact:
            if self._source.inexact:
                return _saturated_integers(np.trunc(wide) if self._truncate else np.rint(wide), self._to)
            low, high = max(target.low, self._source.low), min(target.high, self._source.high)
            return np.clip(wide, low, high) if self._saturate else wide
        if self._saturate:
            wide = np.clip(as_float(wide), target.low, target.high)
        elif self._truncate and (x.dtype.name, self._to.name) in _TOP_HALVES:
            return np.asarray(bits_of(x) >> target.bits).astype(unsigned_like(self._to)).view(self._to)
        return self._toward_zero(wide) if self._truncate else wide

    def _toward_zero(self, wide: Array) -> Array:
        values = as_float(wide)
        if wide.dtype.kind in "iu":  # float64 may already have rounded a long integer away from zero
            sizes = np.abs(wide).astype(np.uint64)
            rounded_up = (np.abs(values) >= 2.0**64) | (np.abs(values).astype(np.uint64) > sizes)
            values = np.where(rounded_up, np.nextafter(values, 0), values)
        step = last_place(values, self._to)
        cut = np.clip(np.trunc(values / step) * step, self._target.low, self._target.high)
        return np.where(np.isfinite(values), cut, values)

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        if self._saturate or self._target.kind != "int" or not self._source.inexact:
            return None
        # Without saturation, a float outside the integer's range has no defined result.
        whole = (np.trunc if self._truncate else np.rint)(widen(operands[0]))
        return ~((whole >= self._target.low) & (whole < float(self._target.high + 1)))  # type: ignore[no-any-return]

    def flops(self) -> float:
        return 0

    def default_fill(self, position: int) -> Any:
        source, target = self._source, self._target
        if target.kind == "bool" or (source.inexact and target.inexact and not self._saturate):
            return "uniform"
        # Floats stay small enough to have a fraction to round, and saturation gets values to act on.
        reach = 2.0 ** (source.precision - 3) if source.inexact and not target.inexact else math.inf
        beyond = 1.25 if self._saturate else 1
        return self._uniform_within(position, max(target.low * beyond, -reach), min(target.high * beyond, reach))

    def sharpen(self, position: int, data: Array) -> None:
        if self._source.kind == "float" and self._target.kind in ("int", "float"):
            _make_ties(data, last_place(as_float(_some(data)), self._to), self._target.high)


def _some(data: Array) -> Array:
    return data.reshape(-1)[:4096:16]


def _make_ties(data: Array, step: Array | float, limit: float) -> None:
    """Random data almost never lies halfway between two results, where ways of rounding differ."""
    values = as_float(_some(data))
    ties = (np.floor(values / step) + 0.5) * step
    _some(data)[...] = np.where(np.abs(ties) < min(limit, traits(data.dtype).high), ties, values)


class Quantize(_Conversion):
    accuracy = "rounded"

    def __init__(
        self,
        inputs: Sequence[TensorType],
        to: str = "int8",
        scale: float = 1,
        zero_point: int = 0,
        rounding: str = "half_even",
    ) -> None:
        super().__init__(inputs, to)
        self._require("float")
        self._scale, self._zero_point, self._half_away = scale, zero_point, rounding == "half_away"
        if traits(self._to).inexact and self._half_away:
            raise SetupError(f"half_away rounds to integers, not to {to}")

    def reference(self, /, *operands: Array) -> Array:
        return self._quantized(as_float(operands[0]) / self._scale)

    def _quantized(self, steps: Array) -> Array:
        limits = traits(self._to)
        if limits.inexact:
            return np.clip(steps + self._zero_point, limits.low, limits.high)  # type: ignore[no-any-return]
        whole = np.rint(steps)
        if self._half_away:
            whole = np.where(np.abs(steps - whole) == 0.5, steps + np.copysign(0.5, steps), whole)
        return _saturated_integers(whole + self._zero_point, self._to)

    def excuses(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        steps = as_float(operands[0]) / self._scale
        excused = np.zeros(steps.shape, bool)
        # A kernel may land on either side of a near tie. Only a power of two divides exactly, and keeps exact ties.
        slip = 2.0 ** -(51 if operands[0].dtype == np.float64 else 22) * (np.abs(steps) + abs(self._zero_point))
        if math.frexp(self._scale)[0] == 0.5:
            slip = np.where((steps % 1 == 0.5) | (not self._zero_point), 0, slip)
        for side in (steps - slip, steps + slip):
            excused = excused | equal_values(actual, convert(np.asarray(self._quantized(side)), actual.dtype))
        return excused

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        return None if traits(self._to).inexact else np.isnan(as_float(operands[0]))

    def sharpen(self, position: int, data: Array) -> None:
        if not traits(self._to).inexact:
            _make_ties(data, self._scale, math.inf)

    def default_fill(self, position: int) -> Any:
        limits = traits(self._to)
        low, high = (1.1 * (end - self._zero_point) * self._scale for end in (limits.low, limits.high))
        return self._uniform_within(position, low, high)


class Dequantize(_Conversion):
    def __init__(
        self, inputs: Sequence[TensorType], to: str = "float32", scale: float = 1, zero_point: int = 0
    ) -> None:
        super().__init__(inputs, to)
        self._scale, self._zero_point = scale, zero_point
        if traits(self._to).kind != "float":
            raise SetupError(f"dequantize gives floats, not {to}")

    def reference(self, /, *operands: Array) -> Array:
        return (as_float(operands[0]) - self._zero_point) * self._scale  # type: ignore[no-any-return]

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        # Kernels may fold the zero point into a bias, which then cancels.
        return 4 * arithmetic.unit * (np.abs(expected) + abs(self._zero_point * self._scale))

    def default_fill(self, position: int) -> Any:
        reach = traits(self._to).high / self._scale
        return self._uniform_within(position, self._zero_point - reach, self._zero_point + reach)
