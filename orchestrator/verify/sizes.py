"""The typical size of a reference's elements, which is what an element that cancels to near zero is measured by.

Values of another order of magnitude, such as a mask's, say nothing of the others and must not excuse their errors.
"""

import math

import numpy as np

from orchestrator.tensors.blocks import BLOCK, regions
from orchestrator.tensors.dtypes import Array, as_float

_ORDINARY = 1024.0  # values up to this size may have been computed together with much smaller ones
_TINY = 2.0**-24  # beside larger values than ordinary, anything smaller is taken for a zero with a rounding error
_FILL_GAP = 16  # a fill value is at least this many times as large as the values below it
_FILL_WIDTH = 2.0**-8  # the share by which it may vary, where it was added to the data
_STEP = 64  # within a group, doubling the rank of a size multiplies it by less than this
_ENOUGH = 256  # sizes in a sample


def sample(values: Array) -> Array:
    return as_float(values.flat[:: values.size // BLOCK | 1])


class TypicalSizes:
    """Sorts the elements into groups by their size. Most references have only one."""

    def __init__(self, values: Array) -> None:
        self._groups: list[tuple[float, float]] = []  # the least and the typical size of each, the largest first
        sizes, ceiling = _sorted_sizes(sample(values), math.inf), math.inf
        while ceiling:
            if sizes.size < _ENOUGH and values.size >= 2 * BLOCK:
                sizes = _sample_below(values, ceiling)
            if not sizes.size:
                # Zeros alone have no size to go by.
                self._groups.append((0.0, min(self._groups[-1][1], 1.0) if self._groups else 0.0))
                break
            ceiling = _floor_of_top_group(sizes)
            start = int(sizes.searchsorted(ceiling))
            self._groups.append((ceiling, _typical(sizes[start:])))
            sizes = sizes[:start]
        self.of_smallest = self._groups[-1][1]
        self.least = min(_ORDINARY, *(typical for _, typical in self._groups))

    def at(self, sizes: Array, *, by_lines: bool) -> Array | float:
        """For each element of a block. With `by_lines`, a row or column of larger values has a size of its own."""
        typical: Array | float = self.of_smallest
        for floor, of_group in reversed(self._groups[:-1]):
            typical = np.where(sizes >= floor, of_group, typical)
        if by_lines and sizes.ndim > 1:
            for axis in (-2, -1):
                if sizes.shape[axis] >= 8:
                    typical = np.maximum(typical, _of_lines(sizes.swapaxes(axis, -1)).swapaxes(axis, -1))
        if by_lines or self.of_smallest > _ORDINARY:
            typical = np.where(sizes <= _TINY, np.minimum(typical, _ORDINARY), typical)
        return typical


def _sorted_sizes(values: Array, ceiling: float) -> Array:
    sizes: Array = np.abs(values)
    sizes = sizes[(sizes > 0) & (sizes < ceiling)]
    sizes.sort()
    return sizes


def _sample_below(values: Array, ceiling: float) -> Array:
    """From every block, since the few elements that a mask leaves may all lie between those of an even sample."""
    found = []
    for region in regions(values.shape):
        sizes = _sorted_sizes(as_float(values[region]), ceiling)
        found.append(sizes[:: sizes.size // _ENOUGH + 1].copy())
    return np.sort(np.concatenate(found))


def _typical(sizes: Array) -> float:
    """The RMS, capped near the median so that a few huge elements do not excuse all the others."""
    peak, median = sizes.item(-1), sizes.item(sizes.size // 2) / 2 + sizes.item((sizes.size - 1) // 2) / 2
    relative = sizes / peak
    return float(min(peak * math.sqrt(np.einsum("i,i", relative, relative) / sizes.size), 8 * median))


def _floor_of_top_group(sizes: Array) -> float:
    """The size that parts most of the sorted `sizes` from much smaller ones, or 0 if they belong together."""
    middle, reach = sizes.size // 2, max(sizes.size // 8 - 1, 0)
    median: float = sizes.item(middle)
    # A fill value repeats at least this far on one side of the median, which most data is soon seen not to do.
    nearest = min(median - sizes.item(middle - reach), sizes.item(middle + reach) - median)
    if nearest <= _FILL_WIDTH * median and _is_fill(sizes, median, sizes.size):
        return median / _FILL_GAP
    if sizes[-1] <= _ORDINARY:
        return 0.0
    steps = np.flatnonzero(_steps(sizes))
    if sizes[7 * sizes.size // 8] < _STEP * sizes[5 * sizes.size // 8]:
        # The large values have a size in common. Small ones that have none, as after a gate, are their tail.
        steps = steps[sizes[steps] < _STEP / 8 * sizes[steps // 2]]
    if not steps.size:
        return 0.0
    near = sizes[steps[-1] // 2 : 2 * steps[-1] + 2]
    near = near[near > _TINY]
    widest = int((near[1:] / near[:-1]).argmax())
    return math.sqrt(near[widest]) * math.sqrt(near[widest + 1])


def _is_fill(sizes: Array, median: Array | float, count: Array | int) -> Array:
    """Whether the median of each line is one value, repeated, far from any smaller one."""
    relative = sizes / median
    repeats = (np.abs(relative - 1) <= _FILL_WIDTH).sum(-1)
    in_gap = (relative > 1 / _FILL_GAP) & (relative < 0.9)
    is_fill: Array = (repeats >= 2) & (4 * repeats >= count) & ~in_gap.any(-1)
    return is_fill


def _steps(sizes: Array) -> Array:
    """For each k, whether the kth of the sorted sizes is too far below the 2kth for both to be of one distribution."""
    half = sizes.shape[-1] // 2
    low, high = sizes[..., :half], sizes[..., 1::2]
    # Values that cancel lie evenly around zero, and then a ratio r has a chance of less than (4 / r)**k.
    by_chance = np.maximum(4 * 1e6 ** (1 / np.arange(1, half + 1)), _STEP)
    return (high > _ORDINARY) & (low > _TINY) & (high > low * by_chance)


def _of_lines(sizes: Array) -> Array:
    """The typical size along the last axis, or 0 for a line that is mostly zeros or has several groups."""
    finite = np.isfinite(sizes)
    counted = finite & (sizes > 0)
    lines, count = np.sort(np.where(counted, sizes, np.nan)), counted.sum(-1)
    median = np.take_along_axis(lines, np.maximum(count - 1, 0)[..., None] // 2, -1)
    is_one_group = ~_is_fill(lines, median, count) & ~_steps(lines).any(-1)
    has_size = is_one_group & (count >= 4) & (2 * count > finite.sum(-1))
    return np.where(has_size[..., None], 1.5 * median, 0.0)
