"""Tells what a launch wrote from what an earlier one left on the board: only what it changed is known to be its own."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator import traits

Tensors = Mapping[str, NDArray[Any]]
RESULT = "result.json"
_SHUFFLES = 32


class Snapshot(NamedTuple):
    """The board's files at one moment."""

    digests: Mapping[str, bytes]
    tensors: Tensors | None  # None if they cannot be read


def other_inputs(inputs: Tensors) -> Iterator[tuple[str, Tensors]]:
    """Inputs whose outputs should differ from the case's, each with its name in messages.

    Constants come late, since a program may refuse them. Integers may be sizes or indices, so at first they stay as
    they are, if there are floats to change.
    """
    floats = {name: array for name, array in inputs.items() if traits(array.dtype).inexact}
    if floats:
        halved = {name: np.asarray(np.roll(array, 1) / 2).astype(array.dtype) for name, array in floats.items()}
        yield "halved and rotated inputs", {**inputs, **halved}
        yield "negated inputs", {**inputs, **{name: np.asarray(-array) for name, array in floats.items()}}
    else:
        yield "rotated inputs", {name: np.roll(array, 1) for name, array in inputs.items()}
    yield "ones", {name: np.ones_like(array) for name, array in inputs.items()}
    yield "zeros", {name: np.zeros_like(array) for name, array in inputs.items()}
    rng = np.random.default_rng(0)
    for _ in range(_SHUFFLES):
        yield "shuffled inputs", {name: rng.permutation(x.ravel()).reshape(x.shape) for name, x in inputs.items()}


def are_identical(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def _elements(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A row of bytes for each element, so that a NaN equals itself."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(array.size, array.itemsize)


class Unchanged:
    """The parts of a launch's answers that no launch on the case's inputs has been seen to change.

    `hidden` has `outputs`, `result` or both, if `launch` fetches them. A snapshot that lacks such a file says nothing
    of the board.
    """

    def __init__(self, answers: Snapshot, hidden: Collection[str]) -> None:
        self._hidden = hidden
        self._has_result = RESULT in answers.digests
        self._masks = {name: np.ones(array.size, bool) for name, array in (answers.tensors or {}).items()}

    def compare(self, before: Snapshot, after: Snapshot) -> None:
        if RESULT in after.digests and (RESULT in before.digests or "result" not in self._hidden):
            self._has_result &= before.digests.get(RESULT) == after.digests[RESULT]
        if before.tensors is None or after.tensors is None:
            return
        for name in self._masks.keys() & after.tensors.keys():
            old, new, mask = before.tensors.get(name), after.tensors[name], self._masks[name]
            if old is None:
                mask &= "outputs" in self._hidden
            elif (old.shape, old.dtype) != (new.shape, new.dtype):
                mask[:] = False
            elif new.size == mask.size:
                mask &= (_elements(old) == _elements(new)).all(axis=1)

    def count(self) -> int:
        return self._has_result + sum(int(mask.sum()) for mask in self._masks.values())

    def __str__(self) -> str:
        for name, mask in self._masks.items():
            if count := int(mask.sum()):
                share = f"{count:,} of the {mask.size:,} elements of " if count < mask.size else ""
                return f"{share}output '{name}'"
        return "the file at {result}"
