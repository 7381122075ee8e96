"""Gives an operator its inputs in its own order, where a case wrote them in another."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from orchestrator.plugin.specs import OperatorSpec
from orchestrator.tensors.dtypes import Array

T = TypeVar("T")


class Binding(NamedTuple):
    spec: OperatorSpec
    written: tuple[str, ...]  # the names of the case's inputs
    ordered: tuple[str, ...]  # the same in the operator's order, with those that need a stand-in

    @classmethod
    def of(cls, spec: OperatorSpec, names: Iterable[str]) -> "Binding | None":
        """None if the inputs are in the operator's order already."""
        written = tuple(names)
        ordered = spec.order_of(written)
        return None if ordered == written else cls(spec, written, ordered)

    def position(self, name: str) -> int:
        return self.ordered.index(name)

    def arranged(self, inputs: Iterable[T], stand_in: Callable[[T, float], T]) -> dict[str, T]:
        """`stand_in` makes an input that is left out, from the one that follows it and its value."""
        named = dict(zip(self.written, inputs, strict=True))
        following = named[self.ordered[-1]]
        for name in reversed(self.ordered):
            if name not in named:
                named[name] = stand_in(following, self.spec.stand_ins[name])
            following = named[name]
        return {name: named[name] for name in self.ordered}

    def types(self, types: Iterable[T]) -> list[T]:
        return list(self.arranged(types, lambda following, value: following).values())

    def values(self, arrays: Iterable[Array]) -> list[Array]:
        return list(self.arranged(arrays, np.full_like).values())
