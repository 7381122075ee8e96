"""Scaled dot-product attention."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.operators.base import Operator, broadcast
from orchestrator.operators.normalization import exponent_roundings
from orchestrator.operators.overflow import finite_sizes, may_overflow
from orchestrator.operators.summation import DotProducts, lift_subnormals, sum_error
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.blocks import Region, explicit_regions
from orchestrator.tensors.dtypes import Array, as_float, promote, traits
from orchestrator.verify.bounds import Arithmetic

_SCORES = 1 << 18  # in one block


class Attention(Operator):
    """Its operands are q, k, v, the queries' positions, and the mask if there is one."""

    def __init__(self, inputs: Sequence[TensorType], causal: bool = False, scale: float | None = None) -> None:
        super().__init__(inputs)
        self._require("float", positions=slice(3))
        self._require("float", "bool", positions=slice(3, None))
        q, k, v, *mask = (shape for shape, _ in inputs)
        if {len(q), len(k), len(v)} != {4} or k[:3] != v[:3] or (q[0], q[3]) != (k[0], k[3]) or not k[1] or q[1] % k[1]:
            shapes = f"{list(q)}, {list(k)} and {list(v)}"
            raise SetupError(f"q, k and v must be batch x heads x tokens x width, and agree; they are {shapes}")
        self._scores_shape = (*q[:3], k[2])
        if mask and broadcast(self._scores_shape, mask[0]) != self._scores_shape:
            raise SetupError(f"a mask of shape {list(mask[0])} does not fit scores of {list(self._scores_shape)}")
        self._causal, self._scale = causal, 1 / math.sqrt(q[3] or 1) if scale is None else scale
        self.terms = k[2]
        self.output = TensorType((*q[:3], v[3]), promote(*(dtype for _, dtype in inputs[:3])))

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        q, k, v, *mask = inputs
        masks = [np.broadcast_to(each, self._scores_shape) for each in mask]
        shared = np.arange(q.shape[1]) // (q.shape[1] // k.shape[1])  # the key head of each query head
        # One query for each head still needs all of that head's keys.
        limit = max(_SCORES // max(self.terms, 1) // (1 if q.shape[2] >= q.shape[3] else q.shape[3]), 1)
        for batch, heads, queries in explicit_regions(q.shape[:3], limit=limit):
            region, positions = (batch, heads, queries), np.arange(q.shape[2])[queries, None]
            keys, values = (x[batch, shared[heads]] for x in (k, v))
            yield (*region, slice(0, None)), (q[region], keys, values, positions, *(each[region] for each in masks))

    def _scores(self, q: Array, k: Array, v: Array, positions: Array, *mask: Array) -> tuple[DotProducts, Array]:
        added = mask[0] if mask and mask[0].dtype != bool else None
        products = DotProducts(q, k.swapaxes(-1, -2), added, self._scale)
        scores = products.value(self.output.dtype)
        if self._causal:
            scores = np.where(np.arange(self.terms) <= positions, scores, -np.inf)
        return products, np.where(mask[0], scores, -np.inf) if mask and added is None else scores

    @staticmethod
    def _weights(scores: Array) -> tuple[Array, Array]:
        """The peak of each row and its softmax, which is zeros for a row that sees no key."""
        peak = scores.max(-1, keepdims=True, initial=-np.inf)
        powers = np.exp(scores - np.where(peak == -np.inf, 0, peak))
        return peak, powers / np.where(peak == -np.inf, 1, powers.sum(-1, keepdims=True))

    def reference(self, /, *operands: Array) -> Array:
        scores, v = self._scores(*operands)[1], as_float(operands[2])
        _, weights = self._weights(scores)
        if (finite := np.isfinite(v)).all():
            return weights @ v
        # What a hidden key holds, such as an unused slot of a cache, does not reach the result.
        return np.where((scores != -np.inf) @ ~finite, weights @ v, weights @ np.where(finite, v, 0))

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        products, scores = self._scores(*operands)
        peak, weights = self._weights(scores)
        v = np.nan_to_num(as_float(operands[2]), posinf=0, neginf=0)
        seen = weights > 0
        slips = products.error(np.where(seen, scores, 0), arithmetic) + arithmetic.unit * exponent_roundings(
            scores - peak, peak
        )
        moved = np.where(seen, weights * np.expm1(np.minimum(slips, 30)), 0)
        # A score's error moves its own weight, and through the sum all the others; a lone weight stays 1.
        moved = moved * (1 - weights) + weights * (moved.sum(-1, keepdims=True) - moved)
        # Whatever the weights are, the result lies between the values.
        error = np.minimum(moved @ np.abs(v), np.ptp(v, axis=-2, keepdims=True) + np.abs(expected))
        error += DotProducts(weights, v).error(expected, arithmetic)
        error += np.abs(expected) * sum_error(weights, arithmetic)[..., None]
        # Kernels round the weights to the inputs' type before the second product. Those errors are random.
        limits = traits(operands[2].dtype)
        roundings = np.where(seen, np.maximum(weights, 2.0**limits.min_exponent) * 2.0**-limits.precision, 0)
        roundings = np.minimum(roundings, weights)
        random = 3 * np.sqrt(np.square(roundings) @ np.square(v)) + np.abs(roundings @ v)
        return error + np.minimum(roundings @ np.abs(v), random)  # type: ignore[no-any-return]

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        products, scores = self._scores(*operands)
        # The plain formula gives NaN for a query that sees no key, and multiplies hidden NaNs by 0.
        k, v = (~np.isfinite(as_float(x)) for x in operands[1:3])
        spoiled = (scores == -np.inf).all(-1, keepdims=True) | v.any(-2, keepdims=True) | k.any((-2, -1), keepdims=True)
        largest = products._replace(c=None).unscaled_sums(finite_sizes).max(-1, keepdims=True, initial=0)
        return (spoiled | may_overflow(largest, actual)) & np.isnan(as_float(actual))  # type: ignore[no-any-return]

    def flops(self) -> float:
        batch, heads, queries, keys = self._scores_shape
        diagonal = min(queries, keys)
        pairs = diagonal * (diagonal + 1) // 2 + (queries - diagonal) * keys if self._causal else queries * keys
        return 2 * batch * heads * pairs * (self.inputs[0].shape[3] + self.output.shape[3])

    def default_fill(self, position: int) -> Any:
        return "normal" if position < 3 else "uniform"  # with smaller scores, all the weights would be nearly alike

    def sharpen(self, position: int, data: Array) -> None:
        lift_subnormals(data)
