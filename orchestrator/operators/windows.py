"""Operators on sliding windows over NCHW images."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.model.errors import SetupError
from orchestrator.operators.base import Operator
from orchestrator.operators.linear import Linear
from orchestrator.operators.overflow import overflowed_sums, with_headroom
from orchestrator.operators.summation import DotProducts, row_sums, sum_error
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.blocks import BLOCK, Region, explicit_regions, regions
from orchestrator.tensors.dtypes import Array, bits_of, traits, widen
from orchestrator.verify.bounds import Arithmetic

Pair = int | Sequence[int]

_COLUMNS = 1 << 20  # elements of a convolution's unrolled windows in one block


class _Window:
    def __init__(self, image: tuple[int, ...], size: Pair, stride: Pair, padding: Pair, dilation: Pair) -> None:
        if len(image) != 4:
            raise SetupError(f"the images must be batch x channels x height x width, not {list(image)}")
        self.size, self._stride, self.padding, self._dilation = (
            (each, each) if isinstance(each, int) else tuple(each) for each in (size, stride, padding, dilation)
        )
        self._span = [step * (size - 1) + 1 for step, size in zip(self._dilation, self.size, strict=True)]
        room = [side + 2 * pad - span for side, pad, span in zip(image[2:], self.padding, self._span, strict=True)]
        if min(room) < 0 or min(self.size) < 1:
            raise SetupError(f"a window of {self._span} does not fit images of {list(image[2:])} with their padding")
        self.steps = tuple(spare // stride + 1 for spare, stride in zip(room, self._stride, strict=True))

    def over(self, images: Array, padding_value: Any = 0) -> Array:
        """A view whose axes are the images', with the windows' rows and columns after them."""
        (top, left), (height, width) = self.padding, images.shape[-2:]
        if top or left:
            padded = np.full((*images.shape[:-2], height + 2 * top, width + 2 * left), padding_value, images.dtype)
            padded[..., top : top + height, left : left + width] = images
            images = padded
        (down, across), (row_step, column_step) = self._stride, self._dilation
        # As bits, because NumPy cannot make such views of every small type.
        windows = sliding_window_view(bits_of(images), self._span, axis=(-2, -1))
        return windows[..., ::down, ::across, ::row_step, ::column_step].view(images.dtype)


class Conv2d(Linear):
    def __init__(
        self, inputs: Sequence[TensorType], stride: Pair = 1, padding: Pair = 0, dilation: Pair = 1, groups: int = 1
    ) -> None:
        super().__init__(inputs)
        image, weight, *bias = (shape for shape, _ in inputs)
        if len(weight) != 4:
            raise SetupError(f"the weight must be outputs x inputs x height x width, not {list(weight)}")
        self._window, self._groups = _Window(image, weight[2:], stride, padding, dilation), groups
        if image[1] != weight[1] * groups or weight[0] % groups or bias not in ([], [weight[:1]]):
            shapes = ", ".join(str(list(shape)) for shape, _ in inputs)
            raise SetupError(f"the channels of the shapes {shapes} do not agree, with groups={groups}")
        self.terms = math.prod(weight[1:])
        self._set_output((image[0], weight[0], *self._window.steps))

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        x, *others = inputs
        windows = self._window.over(x)
        limit = max(_COLUMNS * self.output.shape[1] // max(self.terms * self._groups, self.output.shape[1]), 1)
        for region in explicit_regions(self.output.shape, whole=[1], limit=limit):
            yield region, (windows[region[0], :, *region[2:]], *others)

    def _products(self, *operands: Array) -> DotProducts:
        windows, weight, *bias = operands
        count, _, height, width, *_ = windows.shape
        columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(count, self._groups, self.terms, height * width)
        rows = weight.reshape(self._groups, len(weight) // self._groups, self.terms)
        added = bias[0].reshape(self._groups, -1, 1) if bias else None
        return DotProducts(np.broadcast_to(rows, (count, *rows.shape)), columns, added)

    def reference(self, /, *operands: Array) -> Array:
        count, _, height, width, *_ = operands[0].shape
        return super().reference(*operands).reshape(count, -1, height, width)


class _Pool(Operator):
    def __init__(
        self,
        inputs: Sequence[TensorType],
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
    ) -> None:
        super().__init__(inputs)
        shape, dtype = inputs[0]
        self._window = _Window(shape, kernel_size, stride or kernel_size, padding, dilation)
        if any(2 * pad > size for pad, size in zip(self._window.padding, self._window.size, strict=True)):
            raise SetupError("a pool's padding may be at most half of its window")
        self.terms = math.prod(self._window.size)
        self.output = TensorType((*shape[:2], *self._window.steps), dtype)

    def _rows(self, windows: Array) -> Iterable[tuple[Region, Array]]:
        """Blocks of the output, with each window's elements along one more axis."""
        for region in regions(self.output.shape, limit=max(BLOCK // self.terms, 1)):
            block = windows[region]
            yield region, block.reshape(*block.shape[:4], self.terms)

    def flops(self) -> float:
        return math.prod(self.output.shape) * self.terms


class MaxPool2d(_Pool):
    accuracy = "rounded"

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        self._require("float", "int")
        (x,) = inputs
        limits = traits(x.dtype)
        if limits.inexact and x.itemsize < 2:  # these may have no infinity to pad with
            x = x.astype(np.float32)
        windows = self._window.over(x, -np.inf if limits.inexact else limits.low)
        return ((region, (rows,)) for region, rows in self._rows(windows))

    def reference(self, /, *operands: Array) -> Array:
        return widen(operands[0]).max(-1)  # type: ignore[no-any-return]

    def default_fill(self, position: int) -> Any:
        # Mostly negative, so that padding with zeros shows.
        return {"normal": [-1, 1]} if traits(self.inputs[0].dtype).inexact else self._any_value(position)


class AvgPool2d(_Pool):
    def __init__(
        self,
        inputs: Sequence[TensorType],
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(inputs, kernel_size, stride, padding)
        self._require("float")
        self._counts_padding = count_include_pad

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        (x,) = inputs
        counts = self._window.over(np.ones(x.shape[2:], bool), self._counts_padding).sum((-2, -1))
        counts = np.broadcast_to(counts, self.output.shape)
        return ((region, (rows, counts[region])) for region, rows in self._rows(self._window.over(x)))

    def reference(self, /, *operands: Array) -> Array:
        rows, counts = operands
        return with_headroom(lambda terms: row_sums(terms) / counts, rows)

    def bound(self, expected: Array, arithmetic: Arithmetic, /, *operands: Array) -> Array:
        rows, counts = operands
        return sum_error(rows, arithmetic) / counts + self.terms * arithmetic.underflow

    def unchecked(self, actual: Array, expected: Array, /, *operands: Array) -> Array | None:
        return overflowed_sums(actual, expected, lambda prepare: row_sums(operands[0], prepare))
