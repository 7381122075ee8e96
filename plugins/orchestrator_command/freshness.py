"""Tells what a launch wrote from what an earlier one left on the board."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator import traits

Tensors = Mapping[str, NDArray[Any]]
_SHUFFLES = 2


class Snapshot(NamedTuple):
    """The board's files at one moment."""

    digests: Mapping[str, bytes]
    tensors: Tensors


def other_inputs(inputs: Tensors) -> Iterator[Tensors]:
    """Inputs whose outputs should differ from the case's. Shuffled ones suit a program that refuses constants."""
    if not inputs:
        return
    yield {name: np.full_like(array, not array.any()) for name, array in inputs.items()}
    yield {name: np.ones_like(array) for name, array in inputs.items()}
    rng = np.random.default_rng(0)
    for _ in range(_SHUFFLES):
        yield {name: array.ravel()[rng.permutation(array.size)].reshape(array.shape) for name, array in inputs.items()}


def are_identical(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def _elements(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A row of bytes for each element, so that a NaN equals itself."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(array.size, array.itemsize)


class Unchanged:
    """The files and elements of a launch's answers that no launch has been seen to change."""

    def __init__(self, answers: Snapshot, inputs: Tensors) -> None:
        self._tensors, self._inputs = answers.tensors, inputs
        self._files = set(answers.digests)
        self._masks = {name: np.ones(array.size, bool) for name, array in answers.tensors.items()}
        self._in_place: set[str] = set()

    def compare(self, before: Snapshot, after: Snapshot) -> None:
        self._files -= {name for name, digest in after.digests.items() if before.digests.get(name) != digest}
        for name in self._masks.keys() & after.tensors.keys():
            old, new = before.tensors.get(name), after.tensors[name]
            if old is None or (old.shape, old.dtype) != (new.shape, new.dtype):
                self._masks[name][:] = False
            elif new.size == self._masks[name].size:
                self._masks[name] &= (_elements(old) == _elements(new)).all(axis=1)
                if any(are_identical(old, each) for each in self._inputs.values()):
                    self._in_place.add(name)

    def doubt(self) -> str | None:
        """Names what may be stale."""
        if self._files:
            return min(self._files)
        masks = {name: mask for name, mask in self._masks.items() if mask.size}
        if masks and all(mask.all() for mask in masks.values()):
            return f"output '{min(masks)}'"
        for name, mask in masks.items():
            if name not in self._in_place and (count := _count_doubtful(self._tensors[name], mask)):
                return f"{count:,} of the {mask.size:,} elements of output '{name}'"
        return None


def _count_doubtful(array: NDArray[Any], unchanged: NDArray[np.bool_]) -> int:
    """Right programs give zeros whatever the input, and in integers one more value, such as a zero point."""
    if not unchanged.any():
        return 0
    values = array.reshape(-1)
    doubtful = unchanged & (values != 0)
    if doubtful.any() and not traits(array.dtype).inexact:
        distinct, counts = np.unique(values[values != 0], return_counts=True)
        if counts.max() > 1 or array.dtype == bool:
            doubtful &= values != distinct[counts.argmax()]
    return int(doubtful.sum())
