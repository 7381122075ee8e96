"""What some blocks of an output have shown. The surveys of consecutive runs of blocks merge."""

import numpy as np

from orchestrator.tensors.dtypes import Array
from orchestrator.verify.distance import equal_values
from orchestrator.verify.elements import Block
from orchestrator.verify.evidence import Evidence
from orchestrator.verify.tally import Tally


class Survey:
    """`wrong` is a mask of the whole output, which surveys share."""

    __slots__ = ("_actual", "_wrong", "constant", "evidence", "tally", "zeros")

    def __init__(self, actual: Array, wrong: Array, block: Block) -> None:
        self._actual, self._wrong = actual, wrong
        self.evidence: Evidence | None = None
        self.zeros: Tally | None = Tally()  # how an output of all zeros fares, until that is sure to fail
        self.constant: Array | None = block.rounded  # the reference's first element, until another differs
        self.tally = self._judge(block)

    def add(self, block: Block) -> None:
        self.tally.merge(self._judge(block))

    def _judge(self, block: Block) -> Tally:
        piece = self._actual[block.part.region] if block.part.region else self._actual
        tally, misses = block.judge(piece)
        if misses:
            self.evidence = self.evidence or Evidence(self._actual, self._wrong, misses)
            self.evidence.add(misses)
        if self.constant is not None and _varies(block.rounded, self.constant):
            self.constant = None
        if self.zeros is not None:
            if block.plainly_rejects_zeros():
                self.zeros = None
            else:
                self.zeros.merge(block.judge(np.zeros(piece.shape, piece.dtype))[0])
                if self.zeros.special_misses or self.zeros.misses > block.tolerance.outliers * self._actual.size:
                    self.zeros = None
        return tally

    def merge(self, later: "Survey") -> "Survey":
        self.tally.merge(later.tally)
        if self.evidence and later.evidence:
            self.evidence.merge(later.evidence)
        self.evidence = self.evidence or later.evidence
        if self.constant is None or later.constant is None or _varies(later.constant, self.constant):
            self.constant = None
        if self.zeros is None or later.zeros is None:
            self.zeros = None
        else:
            self.zeros.merge(later.zeros)
        return self


def _varies(values: Array, first: Array) -> bool:
    a, b = values.item(-1), first.item(0)
    if a != b and a == a:
        return True
    return not equal_values(values, first.reshape(-1)[:1]).all()
