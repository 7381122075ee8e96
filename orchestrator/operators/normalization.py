"""Operators that scale each row by a figure of the whole row."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.operators.base import AlongAxis
from orchestrator.operators.overflow import finite_sizes, may_overflow
from orchestrator.operators.summation import row_sums, sum_error
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.dtypes import FLOAT64, Array, as_float, convert, traits
from orchestrator.verify.bounds import Arithmetic

_MAX_PEAK = 1024  # beyond this, a kernel must subtract the maximum before it does anything else


def exponent_roundings(below_peak: Array, peak: Array) -> Array:
    """The relative error of exp(x - peak), in roundings. Kernels may scale x and the peak before subtracting."""
    return 8 - 3 * below_peak + 2 * np.minimum(np.abs(peak), _MAX_PEAK)  # type: ignore[no-any-return]


class Softmax(AlongAxis):
    def __init__(self, inputs: Sequence[TensorType], axis: int = -1) -> None:
        super().__init__(inputs, axis)
        self._require("float")

    def _parts(self, x: Array) -> tuple[Array, Array, Array]:
        """As rows: the peak, x below it, and the exponentials of that."""
        rows = np.ascontiguousarray(as_float(self._rows(x)))
        peak = rows.max(-1, keepdims=True)
        below_peak = rows - peak
        return peak, below_peak, np.exp(below_peak)

    def reference(self, /, *operands: Array) -> Array:
        *_, powers = self._parts(operands[0])
        return self._rows(powers / powers.sum(-1, keepdims=True))

    def _relative_error(self, x: Array, arithmetic: Arithmetic) -> Array:
        peak, below_peak, powers = self._parts(x)
        of_sum = (sum_error(powers, arithmetic) / powers.sum(-1))[..., None]
        # Kernels may keep the exponentials, or their sum, in the output's type between two passes.
        parked = 2.0 ** -traits(self.output.dtype).precision
        return self._rows(arithmetic.unit * exponent_roundings(below_peak, peak) + of_sum + parked)

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        return expected * self._relative_error(operands[0], arithmetic) + arithmetic.underflow  # type: ignore[no-any-return]

    def flops(self) -> float:
        return 5 * math.prod(self.output.shape)  # maximum, subtraction, exponential, sum and division


class LogSoftmax(Softmax):
    def reference(self, /, *operands: Array) -> Array:
        _, below_peak, powers = self._parts(operands[0])
        return self._rows(below_peak - np.log(powers.sum(-1, keepdims=True)))

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        return self._relative_error(operands[0], arithmetic) + 3 * arithmetic.unit * math.log(self.terms)


class RmsNorm(AlongAxis):
    def __init__(self, inputs: Sequence[TensorType], eps: float = 1e-5) -> None:
        super().__init__(inputs)
        self._require("float")
        self._eps = eps
        for shape, _ in inputs[1:]:
            if shape != (self.terms,):
                raise SetupError(f"a weight or bias must have the shape [{self.terms}], not {list(shape)}")

    def _centre(self, x: Array) -> Array:
        return np.zeros(())

    def _parts(self, x: Array) -> tuple[Array, Array, Array]:
        """The centre of each row, the deviations from it, and their RMS with eps."""
        x = np.ascontiguousarray(as_float(x))
        centre = self._centre(x)
        deviations = x - centre
        return centre, deviations, np.sqrt(np.square(deviations).mean(-1, keepdims=True) + self._eps)

    def reference(self, /, *operands: Array) -> Array:
        x, *affine = operands
        _, deviations, spread = self._parts(_squarable(x))
        weight, bias = _weight_and_bias(affine)
        return deviations / spread * weight + bias

    def _centre_error(self, x: Array, centre: Array, spread: Array, arithmetic: Arithmetic) -> Array:
        return np.zeros(())

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        x, *affine = operands
        x = _squarable(x)
        centre, deviations, spread = self._parts(x)
        # The square root halves the variance's relative error.
        relative = 8 * arithmetic.unit + sum_error(np.square(deviations), arithmetic)[..., None] / (
            2 * self.terms * spread**2
        )
        if affine:  # many kernels round to the input's type before they apply the weight
            relative = relative + 2.0 ** -traits(x.dtype).precision
        shift = self._centre_error(x, centre, spread, arithmetic) / spread
        error = np.abs(deviations / spread) * (relative + shift * shift) + shift
        weight, bias = map(np.abs, _weight_and_bias(affine))
        return error * weight + 2 * arithmetic.unit * bias + arithmetic.underflow * weight  # type: ignore[no-any-return]

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        x, *affine = operands
        squares = row_sums(x, lambda piece: np.square(2 * finite_sizes(piece)))
        # An infinite mean gives NaN, and dividing by an infinite spread leaves only the bias.
        value, bias = as_float(actual), as_float(convert(_weight_and_bias(affine)[1], actual.dtype))
        is_lost = np.isnan(value) | (value == bias)
        return may_overflow(squares[..., None], actual) & is_lost & ~np.isnan(expected)  # type: ignore[no-any-return]

    def flops(self) -> float:
        return (2 + len(self.inputs)) * math.prod(self.output.shape)

    def default_fill(self, position: int) -> Any:
        return self._uniform_within(position, 0.5, 1.5) if position == 1 else "uniform"

    def sharpen(self, position: int, data: Array) -> None:
        # A row with a mean of its own, and one so small that eps matters.
        rows = data.reshape(-1, self.terms)
        if not position and len(rows) > 2 and traits(data.dtype).precision >= 8:
            rows[1], rows[2] = as_float(rows[1]) + 1, as_float(rows[2]) / 256


class LayerNorm(RmsNorm):
    def _centre(self, x: Array) -> Array:
        return x.mean(-1, keepdims=True)  # type: ignore[no-any-return]

    def _centre_error(self, x: Array, centre: Array, spread: Array, arithmetic: Arithmetic) -> Array:
        # A running mean, as in Welford's method, rounds at its own size and the terms' in each step.
        running = (8 + math.sqrt(self.terms)) * arithmetic.unit * (np.abs(centre) + spread)
        return np.maximum(sum_error(x, arithmetic)[..., None] / self.terms, running)  # type: ignore[no-any-return]

    def flops(self) -> float:
        return super().flops() + 2 * math.prod(self.output.shape)


def _squarable(x: Array) -> Array:
    """Rows whose squares would overflow even float64 are scaled down, which does not change their norm."""
    if x.dtype != FLOAT64:
        return x
    exponents = np.frexp(np.abs(x).max(-1, keepdims=True))[1]
    return np.ldexp(x, np.minimum(400 - exponents, 0)) if exponents.max() > 400 else x


def _weight_and_bias(given: Sequence[Array]) -> list[Array]:
    return [*map(as_float, given), *(np.ones(()), np.zeros(()))[len(given) :]]
