"""Operators that reduce or accumulate along axes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.operators.base import AlongAxis, Operator, axis_of
from orchestrator.operators.overflow import overflowed_sums, with_headroom
from orchestrator.operators.summation import (
    accumulator_dtype,
    drift,
    patterned_terms,
    roundings,
    row_sums,
    safe_term,
    sum_error,
)
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.blocks import BLOCK, Region, regions
from orchestrator.tensors.dtypes import Array, as_float, numpy_dtype, traits, widen
from orchestrator.verify.bounds import Arithmetic
from orchestrator.verify.distance import equal_values


class _Reduction(Operator):
    """Its operand has the output's shape and one more axis, which holds the terms."""

    def __init__(
        self, inputs: Sequence[TensorType], axis: int | list[int] | None = None, keepdims: bool = False
    ) -> None:
        super().__init__(inputs)
        shape, dtype = inputs[0]
        named = range(len(shape)) if axis is None else [axis] if isinstance(axis, int) else axis
        self._axes = sorted({axis_of(each, shape) for each in named})
        if len(self._axes) != len(named):
            raise SetupError(f"the axes {axis} repeat")
        self.terms = math.prod(shape[each] for each in self._axes)
        kept = [
            1 if each in self._axes else size for each, size in enumerate(shape) if keepdims or each not in self._axes
        ]
        self.output = TensorType(tuple(kept), dtype)
        self._specialize()

    def _specialize(self) -> None:
        raise NotImplementedError

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        rows = np.moveaxis(inputs[0], self._axes, range(-len(self._axes), 0)).reshape(*self.output.shape, self.terms)
        for region in regions(self.output.shape, limit=max(BLOCK // (self.terms or 1), 1)):
            yield region, (rows[region],)

    def flops(self) -> float:
        return math.prod(self.inputs[0].shape)


def _summable(operator: Operator) -> Any:
    """Default data whose sums fit the operator's output."""
    reach = safe_term(operator.output.dtype, operator.terms)
    return operator._uniform_within(0, -reach if traits(operator.output.dtype).low < 0 else 0, reach)


class Sum(_Reduction):
    def _specialize(self) -> None:
        self.output = self.output._replace(dtype=accumulator_dtype(self.output.dtype))

    def reference(self, /, *operands: Array) -> Array:
        return with_headroom(row_sums, operands[0])

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        return sum_error(operands[0], arithmetic)

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        return overflowed_sums(actual, expected, lambda prepare: row_sums(operands[0], prepare))

    def default_fill(self, position: int) -> Any:
        return _summable(self)


class Mean(Sum):
    def _specialize(self) -> None:
        self._require("float", "complex")

    def reference(self, /, *operands: Array) -> Array:
        return with_headroom(lambda rows: row_sums(rows) / self.terms, operands[0])

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        # Kernels may scale each term before they add it, and may flush what that gives.
        return sum_error(operands[0], arithmetic) / self.terms + self.terms * arithmetic.underflow

    def default_fill(self, position: int) -> Any:
        return "uniform"


class Max(_Reduction):
    accuracy = "rounded"

    def _specialize(self) -> None:
        self._require("float", "int")
        if not self.terms:
            raise SetupError("there is no maximum of no elements")

    def reference(self, /, *operands: Array) -> Array:
        return widen(operands[0]).max(-1)  # type: ignore[no-any-return]

    def default_fill(self, position: int) -> Any:
        # In a coarse type, the maximum of a long uniform row would always be the same.
        limits = traits(self.inputs[0].dtype)
        return "normal" if limits.inexact else {"normal": [(limits.low + limits.high) // 2, limits.high / 6]}

    def sharpen(self, position: int, data: Array) -> None:
        # Rows whose maximum is last, first or below zero, for kernels that lose an end or start from 0.
        rows = np.moveaxis(data, self._axes, range(-len(self._axes), 0))
        for number, index in zip(range(3), np.ndindex(rows.shape[: data.ndim - len(self._axes)]), strict=False):
            row = rows[index]
            if number < 2:
                ends = [int(widen(row).argmax()), number - 1]
                row.flat[ends] = row.flat[ends[::-1]]
            elif traits(data.dtype).low < 0:
                row[...] = np.maximum(-1 - np.abs(as_float(row)), traits(data.dtype).low / 2)


class Argmax(Max):
    def _specialize(self) -> None:
        super()._specialize()
        self.output = self.output._replace(dtype=numpy_dtype("int64"))

    def reference(self, /, *operands: Array) -> Array:
        return widen(operands[0]).argmax(-1)  # type: ignore[no-any-return]

    def excuses(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        rows, index = widen(operands[0]), widen(actual)
        chosen = np.take_along_axis(rows, np.clip(index, 0, self.terms - 1).astype(np.int64)[..., None], -1)
        is_maximum = equal_values(chosen, rows.max(-1, keepdims=True))[..., 0]
        return is_maximum & (index >= 0) & (index < self.terms)


class Cumsum(AlongAxis):
    def __init__(self, inputs: Sequence[TensorType], axis: int = -1) -> None:
        super().__init__(inputs, axis)
        self.output = self.output._replace(dtype=accumulator_dtype(self.output.dtype))

    def reference(self, /, *operands: Array) -> Array:
        return with_headroom(lambda x: widen(x).cumsum(self._axis), operands[0])

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        rows = self._rows(as_float(operands[0]))
        sizes, counts = np.abs(rows), np.arange(1, self.terms + 1)
        total, peak = sizes.cumsum(-1), np.maximum.accumulate(np.abs(self._rows(expected)), -1)
        reach = np.minimum(total, peak + 3 * np.sqrt((sizes * sizes).cumsum(-1)))
        error = arithmetic.unit * roundings(counts, arithmetic) * reach
        if arithmetic.thorough and self.terms > 16:
            # Each term meets an accumulator of the size that the sum has reached by then.
            error += sum(np.abs(lost[..., 0].cumsum(-1)) for lost in drift(rows[..., None], peak, arithmetic))
            alike = patterned_terms(rows)
            error += arithmetic.unit * alike.cumsum(-1) * np.minimum(total, reach + (sizes * alike).cumsum(-1))
        return self._rows(error + counts * arithmetic.underflow)

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        return overflowed_sums(actual, expected, lambda prepare: prepare(operands[0]).cumsum(self._axis))

    def default_fill(self, position: int) -> Any:
        return _summable(self)
