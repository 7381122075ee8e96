"""The typical size of a reference's elements, which is what an element that cancels to near zero is measured by.

It is the RMS, unless that is large. Then it may come from values such as a mask's, which say nothing of the others and
must not excuse their errors. Those form groups of their own.
"""

import math

import numpy as np

from orchestrator.tensors.blocks import BLOCK, regions
from orchestrator.tensors.dtypes import Array, as_float

_LARGE = 64.0  # a typical size up to this excuses little, wherever it comes from
_ZERO = 2.0**-30  # beside large values, anything smaller is a zero with the reference's own rounding error
_OF_ZEROS = 1024.0  # the largest typical size for a zero, which may be a mask's
_FILL_WIDTH = 2.0**-8  # the share by which a fill value may vary, where it was added to the data
_STEP = 2048.0  # within a group, doubling the rank of a size multiplies it by less than this
_COMMON = 16.0  # values have a size in common if a quarter of them lie within this factor
_ENOUGH = 256  # sizes in a sample


def sample(values: Array) -> Array:
    return as_float(values.flat[:: values.size // BLOCK | 1])


class TypicalSizes:
    """Sorts the elements into groups by their size. Most references have only one."""

    def __init__(self, values: Array) -> None:
        sizes = _enough(values, _sorted_sizes(sample(values)), 0.0, math.inf)
        typical = _typical(sizes)
        # A reference whose own zeros have rounding errors shows that they come from its large values.
        zeros_cancel = bool(sizes.size and sizes[0] <= _ZERO)
        self._groups = _groups(values, sizes, zeros_cancel) if typical > _LARGE else [(0.0, typical)]
        self._of_zeros = math.inf if zeros_cancel else _OF_ZEROS
        self.of_smallest = self._groups[-1][1]
        self.least = min(self._of_zeros, *(typical for _, typical in self._groups))

    def at(self, sizes: Array, *, by_lines: bool) -> Array | float:
        """For each element of a block. With `by_lines`, a row or column of larger values has a size of its own."""
        typical: Array | float = self.of_smallest
        for floor, of_group in reversed(self._groups[:-1]):
            typical = np.where(sizes >= floor, of_group, typical)
        if by_lines and sizes.ndim > 1:
            for axis in (-2, -1):
                if sizes.shape[axis] >= 8:
                    typical = np.maximum(typical, _of_lines(sizes.swapaxes(axis, -1)).swapaxes(axis, -1))
        if by_lines or self.of_smallest > self._of_zeros:
            typical = np.where(sizes <= _ZERO, np.minimum(typical, self._of_zeros), typical)
        return typical


def _groups(values: Array, sizes: Array, zeros_cancel: bool) -> list[tuple[float, float]]:
    """The least and the typical size of each group, the largest first. `sizes` is a sorted sample."""
    groups, sizes = [], sizes[sizes > _ZERO]
    while (typical := _typical(sizes)) > _LARGE:
        if _is_sampled(values) and sizes[0] > typical / _ENOUGH:
            # These sizes stop well short of zero, so whatever the sample has missed below them may be of another kind.
            sizes = np.concatenate([_from_every_block(values, _ZERO, sizes[0]), sizes])
        floor = _floor_of_top_group(sizes)
        group = sizes[sizes >= floor]
        groups.append((floor, _typical(group) if _have_common_size(_eighths(group)) else _LARGE))
        if not floor:
            return groups
        sizes = _enough(values, sizes[sizes < floor], _ZERO, floor)
    if not sizes.size:
        typical = groups[-1][1] if zeros_cancel else _LARGE  # zeros alone have no size to go by
    return [*groups, (0.0, typical)]


def _is_sampled(values: Array) -> bool:
    return values.size >= 2 * BLOCK


def _sorted_sizes(values: Array, low: float = 0.0, high: float = math.inf) -> Array:
    sizes: Array = np.abs(values)
    sizes = sizes[(sizes > low) & (sizes < high)]
    sizes.sort()
    return sizes


def _enough(values: Array, sizes: Array, low: float, high: float) -> Array:
    """`sizes`, or a better sample of those between `low` and `high` if they are few."""
    return _from_every_block(values, low, high) if sizes.size < _ENOUGH and _is_sampled(values) else sizes


def _from_every_block(values: Array, low: float, high: float) -> Array:
    """The few elements that a mask leaves may all lie between those of an even sample."""
    found = []
    for region in regions(values.shape):
        sizes = _sorted_sizes(as_float(values[region]), low, high)
        found.append(sizes[:: sizes.size // _ENOUGH + 1].copy())
    return np.sort(np.concatenate(found))


def _typical(sizes: Array) -> float:
    """The RMS, capped near the median so that a few huge elements do not excuse all the others."""
    if not sizes.size:
        return 0.0
    peak, median = sizes.item(-1), sizes.item(sizes.size // 2) / 2 + sizes.item((sizes.size - 1) // 2) / 2
    relative = sizes / peak
    return float(min(peak * math.sqrt(np.einsum("i,i", relative, relative) / sizes.size), 8 * median))


def _floor_of_top_group(sizes: Array) -> float:
    """The size that parts the largest of the sorted `sizes` from those that they say nothing of, or else 0."""
    if (fill := _fill(_eighths(sizes), sizes.size)) > 0:
        return float(fill / 2)
    if not (steps := np.flatnonzero(_steps(sizes))).size:
        return 0.0
    near = sizes[steps[-1] : 2 * steps[-1] + 2]
    widest = int((near[1:] / near[:-1]).argmax())
    return math.sqrt(near[widest]) * math.sqrt(near[widest + 1])


def _ranks(count: Array | int) -> Array:
    """Where the eighths of so many sorted sizes lie."""
    ranks: Array = np.multiply.outer(np.maximum(count, 1) - 1, np.arange(9)) // 8
    return ranks


def _eighths(lines: Array, count: Array | None = None) -> Array:
    """Nine evenly spaced quantiles of each sorted line, or of its first `count` sizes."""
    return np.take_along_axis(lines, _ranks(lines.shape[-1] if count is None else count), -1)


def _fill(eighths: Array, count: Array | int) -> Array:
    """The highest of the large values that repeat from one eighth of a line to the next, or 0."""
    low, high = eighths[..., :-1], eighths[..., 1:]
    repeats = (high - low <= _FILL_WIDTH * low) & (np.diff(_ranks(count)) > 0)
    fill: Array = np.where(repeats & (low > _LARGE), low, 0.0).max(-1)
    return fill


def _steps(sizes: Array) -> Array:
    """For each k, whether the kth of the sorted sizes is too far below the 2kth for both to be of one distribution."""
    half = sizes.shape[-1] // 2
    low, high = sizes[..., :half], sizes[..., 1::2]
    # Values that cancel lie evenly around zero, and then a ratio r has a chance of about r**-k.
    by_chance = np.maximum(1e5 ** (1 / np.arange(1, half + 1)), _STEP)
    # Small values without a size in common, as after a gate, are the tail of the large ones.
    is_tail = low > _COMMON * sizes[..., np.arange(half) // 2]
    return (high > _LARGE) & (high > low * by_chance) & ~is_tail


def _have_common_size(eighths: Array) -> Array:
    """Values that spread over many orders of magnitude, as those of an exponential do, have none."""
    return np.asarray((eighths[..., 2:] <= _COMMON * eighths[..., :-2]).any(-1))


def _of_lines(sizes: Array) -> Array:
    """The typical size along the last axis, or 0 for a line that is mostly zeros or has several groups."""
    finite = np.isfinite(sizes)
    counted = finite & (sizes > _ZERO)
    lines, count = np.sort(np.where(counted, sizes, np.nan)), counted.sum(-1)
    eighths = _eighths(lines, count)
    median = eighths[..., 4]
    is_one_group = (_fill(eighths, count) == 0) & ~_steps(lines).any(-1) & _have_common_size(eighths)
    has_size = (is_one_group | (median <= _LARGE)) & (count >= 4) & (2 * count > finite.sum(-1))
    return np.where(has_size, 1.5 * median, 0.0)[..., None]
