"""Element-wise functions of one float."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator.operators.base import Elementwise
from orchestrator.operators.overflow import may_overflow
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.dtypes import Array, as_float, last_place, traits
from orchestrator.verify.bounds import Arithmetic


class _Function(Elementwise):
    _domain: tuple[float, float] = (-4, 4)  # for default data: wide enough to show the function's shape

    def __init__(self, inputs: Sequence[TensorType]) -> None:
        super().__init__(inputs)
        self._require("float")

    def _of(self, x: Array) -> Array:
        raise NotImplementedError

    def _lost(self, x: Array, expected: Array, arithmetic: Arithmetic) -> Array:
        return 8 * arithmetic.unit * np.abs(expected)

    def reference(self, /, *operands: Array) -> Array:
        return self._of(as_float(operands[0]))

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        return self._lost(as_float(operands[0]), expected, arithmetic)

    def default_fill(self, position: int) -> Any:
        return self._uniform_within(position, *self._domain)


class _Transcendental(_Function):
    """OpenCL allows these two units in the last place of float16, so hardware may compute them in that type."""

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        lost = super().bound(expected, arithmetic, *operands)
        is_half = self.inputs[0].dtype == self.output.dtype == np.float16
        return lost + last_place(expected, self.output.dtype) if is_half else lost


class Exp(_Transcendental):
    _domain = (-1, 1)

    def _of(self, x: Array) -> Array:
        return np.exp(x)

    def _lost(self, x: Array, expected: Array, arithmetic: Arithmetic) -> Array:
        # Computed as a power of two, the rounding of x * log2(e) is magnified by x.
        return (8 + 2 * np.abs(x)) * arithmetic.unit * expected  # type: ignore[no-any-return]


class _OfPositive(_Function):
    def default_fill(self, position: int) -> Any:
        limits = traits(self.inputs[0].dtype)
        return self._uniform_within(position, max(2.0**-6, 2.0**limits.min_exponent), 4)


class Log(_OfPositive, _Transcendental):
    def _of(self, x: Array) -> Array:
        return np.log(x)


class Sqrt(_OfPositive):
    def _of(self, x: Array) -> Array:
        return np.sqrt(x)


class Rsqrt(_OfPositive):
    def _of(self, x: Array) -> Array:
        return 1 / np.sqrt(x)

    def _lost(self, x: Array, expected: Array, arithmetic: Arithmetic) -> Array:
        # Kernels may round the root to the output's type before they invert it.
        return (8 * arithmetic.unit + 2.0 ** -traits(self.output.dtype).precision) * expected


class Sin(_Transcendental):
    def _of(self, x: Array) -> Array:
        return np.sin(x)


class Cos(_Transcendental):
    def _of(self, x: Array) -> Array:
        return np.cos(x)


class Tanh(_Transcendental):
    def _of(self, x: Array) -> Array:
        return np.tanh(x)


class Sigmoid(_Function):
    def _of(self, x: Array) -> Array:
        small = np.exp(-np.abs(x))
        return np.where(x < 0, small, 1) / (1 + small)  # type: ignore[no-any-return]

    def _lost(self, x: Array, expected: Array, arithmetic: Arithmetic) -> Array:
        # The exponential's error counts only where it dominates, and where it overflows the result is 0.
        return (8 - 2 * np.minimum(x, 0)) * arithmetic.unit * np.abs(expected) + arithmetic.underflow  # type: ignore[no-any-return]


class _Gate(_Function):
    """x times a factor that rises from 0 to 1."""

    def _factor(self, x: Array) -> Array:
        raise NotImplementedError

    def _of(self, x: Array) -> Array:
        return np.where(x == -np.inf, 0, x * self._factor(x))

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        # The plain formula gives NaN at minus infinity, and may double x before it halves it.
        x, value = as_float(operands[0]), as_float(actual)
        return np.where(x == -np.inf, np.isnan(value), may_overflow(2 * x, actual) & (value == np.inf) & ~np.isnan(x))


class Silu(_Gate):
    _factor = Sigmoid._of

    def _lost(self, x: Array, expected: Array, arithmetic: Arithmetic) -> Array:
        relative = (9 - 2 * np.minimum(x, 0)) * arithmetic.unit
        return relative * np.abs(expected) + np.minimum(np.abs(x), 1000) * arithmetic.underflow  # type: ignore[no-any-return]


class Gelu(_Gate):
    def _factor(self, x: Array) -> Array:
        from scipy.special import ndtr  # slow to import

        return ndtr(x)

    def _lost(self, x: Array, expected: Array, arithmetic: Arithmetic) -> Array:
        # For negative x, 1 + erf cancels; far enough out, erf is exactly -1.
        return 8 * arithmetic.unit * np.abs(np.maximum(x, -16))
