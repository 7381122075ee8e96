"""What an operator defines."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from orchestrator.model.errors import SetupError
from orchestrator.operators.binding import Binding
from orchestrator.plugin.device import TensorType
from orchestrator.tensors.blocks import BLOCK, WHOLE, Region, regions
from orchestrator.tensors.dtypes import Array, convert, promote, traits
from orchestrator.verify.bounds import ErrorModel, assembled


class Operator(ErrorModel, ABC):
    """Made for each case from the types of its inputs and its `params`. Raise `SetupError` if they do not fit."""

    binding: Binding | None = None  # set by the core, where the case has its inputs in another order

    def __init__(self, inputs: Sequence[TensorType]) -> None:
        self.inputs = inputs
        self.output = inputs[0]

    @abstractmethod
    def reference(self, /, *operands: Array) -> Array:
        """One block of the output: in float64, or in any type that holds it exactly."""

    def in_order(self, inputs: Collection[Array]) -> Collection[Array]:
        """The case's inputs, as `split` takes them."""
        return self.binding.values(inputs) if self.binding else inputs

    def whole_reference(self, inputs: Collection[Array]) -> Array:
        pieces = self.split(*self.in_order(inputs)) if math.prod(self.output.shape) else ()
        return assembled(map(self.part, pieces), self.output.shape)

    def recompute(self, *operands: Array) -> Array:
        values, dtype = np.asarray(self.reference(*operands)), self.output.dtype
        is_whole = not traits(dtype).inexact and not traits(values.dtype).inexact
        return convert(values, dtype) if is_whole else values  # integer arithmetic wraps

    def flops(self) -> float:
        return math.prod(self.output.shape)

    def bytes(self) -> float:
        bits = 0
        for shape, dtype in (*self.inputs, self.output):
            bits += math.prod(shape) * traits(dtype).bits
        return bits / 8

    def default_fill(self, position: int) -> Any:
        """The `fill` of an input whose case gives none."""
        return "uniform"

    def sharpen(self, position: int, data: Array) -> None:
        """Change default data, in place, so that it shows bugs which random data would hide."""

    def _uniform_within(self, position: int, low: float, high: float) -> Any:
        limits = traits(self.inputs[position].dtype)
        return {"uniform": [max(low, limits.low), min(high, limits.high)]}

    def _any_value(self, position: int) -> Any:
        """A fill for an input that no arithmetic is done on: integers use their whole range."""
        limits = traits(self.inputs[position].dtype)
        return "uniform" if limits.inexact else self._uniform_within(position, limits.low, limits.high)

    def _require(self, *kinds: str, positions: slice = slice(None)) -> None:
        for _, dtype in self.inputs[positions]:
            if traits(dtype).kind not in kinds:
                raise SetupError(f"this operator needs {' or '.join(kinds)} inputs, not {dtype}")


class Elementwise(Operator):
    """Each element of the output follows from the same element of the inputs, after broadcasting."""

    def __init__(self, inputs: Sequence[TensorType]) -> None:
        super().__init__(inputs)
        self._uniform = inputs.count(inputs[0]) == len(inputs)
        if not self._uniform:
            self.output = TensorType(
                broadcast(*(shape for shape, _ in inputs)), promote(*(dtype for _, dtype in inputs))
            )

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        shape = self.output.shape
        if not self._uniform:
            inputs = tuple(np.broadcast_to(array, shape) for array in inputs)
        if math.prod(shape) <= BLOCK:
            return [(WHOLE, inputs)]
        return ((region, tuple([array[region] for array in inputs])) for region in regions(shape))


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise SetupError(f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast") from None


def axis_of(axis: int, shape: tuple[int, ...]) -> int:
    if not -len(shape) <= axis < len(shape):
        raise SetupError(f"the shape {list(shape)} has no axis {axis}")
    return axis % len(shape)


class AlongAxis(Operator):
    """The output has the input's shape, and each line along one axis is computed by itself."""

    def __init__(self, inputs: Sequence[TensorType], axis: int = -1) -> None:
        super().__init__(inputs)
        self._axis = axis_of(axis, self.output.shape)
        self.terms = self.output.shape[self._axis]

    def split(self, *inputs: Array) -> Iterable[tuple[Region, tuple[Array, ...]]]:
        x, *others = inputs
        if x.size <= BLOCK:
            return [(WHOLE, inputs)]
        return ((region, (x[region], *others)) for region in regions(self.output.shape, whole=[self._axis]))

    def _rows(self, block: Array) -> Array:
        """With the axis last. Doing it again undoes it."""
        return block.swapaxes(self._axis, -1)
