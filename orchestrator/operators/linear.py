"""Matrix products."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.operators.base import Operator, broadcast
from orchestrator.operators.overflow import overflowed_sums
from orchestrator.operators.summation import DotProducts, accumulator_dtype, lift_subnormals, safe_term
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.blocks import BLOCK, WHOLE, Region, explicit_regions
from orchestrator.tensors.dtypes import Array, promote, traits
from orchestrator.verify.bounds import Arithmetic

_TILE = 512  # rows and columns of a block of the output
_LONG = 4096  # terms beyond which a right sum may lose about as much as narrowing the factors does


class Linear(Operator):
    """Each element of the output is a dot product of `terms` terms."""

    _gain: float = 1  # the most that a product is multiplied by

    def _set_output(self, shape: tuple[int, ...]) -> None:
        self.output = TensorType(shape, accumulator_dtype(promote(*(dtype for _, dtype in self.inputs))))

    def _products(self, *operands: Array) -> DotProducts:
        raise NotImplementedError

    def reference(self, /, *operands: Array) -> Array:
        return self._products(*operands).value(self.output.dtype)

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        products = self._products(*operands)
        return products.error(expected.reshape(*products.a.shape[:-1], -1), arithmetic).reshape(expected.shape)

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        def sums(prepare: Callable[[Array], Array]) -> Array:
            return self._products(*operands).unscaled_sums(prepare).reshape(expected.shape)

        return overflowed_sums(actual, expected, sums)

    def widening(self) -> float:
        return 3 * math.sqrt(self.terms) + 1

    def flops(self) -> float:
        return 2 * math.prod(self.output.shape) * self.terms

    def default_fill(self, position: int) -> Any:
        limits = traits(self.output.dtype)
        product = safe_term(self.output.dtype, self.terms + len(self.inputs) - 2)
        reach = product**0.5 if limits.inexact else math.isqrt(max(int(product / self._gain), 1))
        return self._uniform_within(position, -reach if limits.low < 0 else 0, reach)

    def sharpen(self, position: int, data: Array) -> None:
        lift_subnormals(data)


class Matmul(Linear):
    def __init__(
        self,
        inputs: Sequence[TensorType],
        transpose_a: bool = False,
        transpose_b: bool = False,
        alpha: float = 1,
        beta: float = 1,
    ) -> None:
        super().__init__(inputs)
        self._transposed, self._alpha, self._beta = (transpose_a, transpose_b), alpha, beta
        self._gain = max(abs(alpha), abs(beta), 1)
        a, b, *c = (shape for shape, _ in inputs)
        if len(a) < 2 or len(b) < 2:
            raise SetupError(f"matmul needs matrices, not the shapes {list(a)} and {list(b)}")
        rows, self.terms = a[:-3:-1] if transpose_a else a[-2:]
        terms, columns = b[:-3:-1] if transpose_b else b[-2:]
        if terms != self.terms:
            raise SetupError(f"matmul cannot multiply {rows}x{self.terms} by {terms}x{columns}")
        shape = (*broadcast(a[:-2], b[:-2]), rows, columns)
        if c and broadcast(shape, c[0]) != shape:
            raise SetupError(f"c has the shape {list(c[0])}, which does not fit the product's {list(shape)}")
        self._set_output(shape)
        if not traits(self.output.dtype).inexact and (alpha != int(alpha) or beta != int(beta)):
            raise SetupError("alpha and beta of an integer matmul must be integers")

    def sharpen(self, position: int, data: Array) -> None:
        """A few rows of a and columns of b keep 16 terms, so that one term's error is not lost in a long sum's."""
        super().sharpen(position, data)
        if position < 2 and self.terms > _LONG and traits(data.dtype).inexact:
            lines = data if self._transposed[position] == (position == 1) else data.swapaxes(-1, -2)
            dropped = np.ones(self.terms, bool)
            dropped[np.linspace(0, self.terms - 1, 16, dtype=int)] = False
            lines[..., 1:-1:3, :][..., :16, dropped] = 0  # not the first or last, where edge tiles go wrong

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        *batch, rows, columns = shape = self.output.shape
        a, b = [x.swapaxes(-1, -2) if flipped else x for x, flipped in zip(inputs, self._transposed, strict=False)]
        c = [np.broadcast_to(x, shape) for x in inputs[2:]]
        if not batch and max(rows, columns) <= _TILE:
            return [(WHOLE, (a, b, *c))]
        return self._tiles(*(np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)), *c)

    def _tiles(self, a: Array, b: Array, *c: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        *batch, rows, columns = self.output.shape
        each = max(rows * columns, (rows + columns) * self.terms, 1)
        for matrices in explicit_regions(tuple(batch), limit=max(BLOCK // each, 1)):
            for top in range(0, rows, _TILE):
                for left in range(0, columns, _TILE):
                    down, across = slice(top, top + _TILE), slice(left, left + _TILE)
                    region = (*matrices, down, across)
                    yield region, (a[*matrices, down], b[*matrices, :, across], *(x[region] for x in c))

    def _products(self, *operands: Array) -> DotProducts:
        a, b, *c = operands
        return DotProducts(a, b, c[0] if c else None, self._alpha, self._beta)
