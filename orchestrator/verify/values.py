"""Patterns in what the wrong values are. Each is a statement that the data bears out, never a likeness alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from orchestrator.tensors.buffers import input_guard
from orchestrator.tensors.dtypes import Array, as_float, bits_of, last_place, traits
from orchestrator.tensors.poison import Memory, poison
from orchestrator.verify.evidence import Evidence, Sample
from orchestrator.verify.places import Pattern, axis_word

_ENOUGH = 8  # distinct values that must bear a pattern out
_MAX_SHIFT = 256
_PROBES = 4096
_POISON_IN = {
    Memory.UNKNOWN: Pattern("poison", "the wrong elements hold the NaN with which a suite poisons outputs"),
    Memory.ALLOCATED: Pattern(
        "never-written",
        "the wrong elements hold the poison of free memory: it was never written, or read before it was",
    ),
    Memory.WRITTEN: Pattern(
        "poison",
        "the wrong elements were written, but with the poison: the kernel may read its output before it writes",
    ),
}


def from_guard_band(evidence: Evidence) -> Pattern | None:
    actual = evidence.actual
    if traits(actual.dtype).kind != "float" or actual.itemsize == 1:
        return None
    bits = bits_of(actual)[evidence.wrong]
    guard = np.frombuffer(input_guard(actual.dtype), bits.dtype, 1)
    count = int(np.count_nonzero(bits << 1 == guard << 1))  # arithmetic may change the sign of a NaN
    if not count:
        return None
    which = "the wrong elements" if count == bits.size else f"{count:,} of the wrong elements"
    return Pattern("guard-band", f"{which} hold the NaN of an input's guard band: the kernel read outside an input")


def left_over(evidence: Evidence, memory: Memory) -> Pattern | None:
    """The wrong elements all hold what the memory may have held before."""
    actual, wrong = evidence.actual, evidence.wrong
    if np.unique(evidence.wrong_ones().actual).size > 1:  # a sample mostly settles it
        return None
    bits = bits_of(actual)[wrong]
    if (bits != bits[0]).any():
        return None
    if traits(actual.dtype).precision > 4 and bits[0] == bits_of(poison(actual.dtype)):
        return _POISON_IN.get(memory)
    if bits.size >= 4 and not any(bits[:1].tobytes()):
        return Pattern("zeros", "every wrong element is 0")
    return None


def saturated(evidence: Evidence) -> Pattern | None:
    actual, expected, *_ = evidence.wrong_ones()
    if np.unique(actual).size > 2:
        return None
    everything = as_float(evidence.actual)
    low, high = np.nanmin(everything), np.nanmax(everything)
    above, below = (actual == high) & (expected > high), (actual == low) & (expected < low)
    if low == high or not (above | below).all() or np.unique(expected).size < 4:
        return None
    # A clamp spares nothing beyond it, whereas a tail of zeros leaves right values on both sides.
    ends = [f"{end:.9g}" for end, used in ((low, below), (high, above)) if used.any()]
    if ends == ["0"] and not evidence.wrong.all() and _is_one_run(evidence.wrong):
        return None
    return Pattern("saturated", f"saturated: values beyond {' and '.join(ends)} are clamped there")


def _is_one_run(mask: Array) -> bool:
    flat = mask.reshape(-1)
    return bool(np.count_nonzero(flat[1:] != flat[:-1]) <= 2)


def truncated(evidence: Evidence) -> Pattern | None:
    actual, expected, _, wrong = evidence.spread
    step = last_place(expected, evidence.actual.dtype)
    if np.unique(expected[wrong]).size < _ENOUGH or wrong.mean() < 0.1:
        return None
    if traits(evidence.actual.dtype).inexact:
        cut = np.trunc(expected / step) * step == actual
        # A kernel that computes in float32 first may now and then land on the neighbour.
        if cut.mean() > 0.99 and (np.abs(actual - expected) <= 2 * step).all():
            return Pattern("truncated", "truncated toward zero rather than rounded to nearest")
    elif 0.3 < wrong.mean() < 0.7 and (np.abs(expected) - np.abs(actual) == 1)[wrong].all():
        return Pattern("truncated", "truncated rather than rounded: about half are one too near zero")
    return None


def rescaled(evidence: Evidence) -> Iterator[Pattern]:
    sample = evidence.spread
    actual, expected, leeway, wrong = sample
    if evidence.covered < evidence.actual.size or wrong.mean() < 0.5 or np.unique(expected).size < _ENOUGH:
        return
    rounding = last_place(actual, evidence.actual.dtype) / 2 * traits(evidence.actual.dtype).inexact
    if not traits(evidence.actual.dtype).inexact:
        leeway = leeway - 0.5
    large = np.abs(expected) >= np.median(np.abs(expected[expected != 0]))
    factor = np.mean(actual[large] / expected[large]).item()
    factor = factor.real if abs(factor.imag) < 1e-4 * abs(factor) else factor
    if factor and _explains(sample, factor * expected, 2 * (abs(factor) * leeway + rounding) + 1e-12 * np.abs(actual)):
        yield Pattern("factor", f"a constant factor: the output is {factor:.7g} times the reference")
    offset = np.median(actual - expected).item()
    if _explains(sample, expected + offset, leeway + rounding + np.median(leeway + rounding)):
        yield Pattern("offset", f"a constant offset: the output is the reference {offset:+.7g}")


def _explains(sample: Sample, model: Array, leeway: Array) -> bool:
    """Whether `model` fits everywhere, and far better than the reference does."""
    residue = np.abs(sample.actual - model)
    return bool((residue <= leeway).all() and 4 * residue.mean() < np.abs(sample.actual - sample.expected).mean())


def moved(evidence: Evidence) -> Pattern | None:
    """The right values in the wrong places."""
    if np.count_nonzero(evidence.wrong) < 0.4 * evidence.wrong.size or (reference := evidence.reference()) is None:
        return None
    actual, sample = evidence.actual, evidence.spread
    leeway = 2 * float(sample.leeway.max(initial=0)) if traits(actual.dtype).inexact else 0.0

    def near(a: Any, b: Any) -> Any:
        return (abs(a - b) <= leeway) | (a == b) | ((a != a) & (b != b))

    def same(one: Array, other: Array) -> bool:
        step = one.size // _PROBES | 1
        a, b = as_float(one.flat[::step]), as_float(other.flat[::step])
        distinct = np.unique(b[np.isfinite(b)])
        return bool(near(a, b).all() and distinct.size >= _ENOUGH and np.abs(distinct - distinct[0]).max() > 8 * leeway)

    if actual.ndim > 1:
        flipped = reference.swapaxes(-1, -2)
        if same(actual, flipped) or same(actual.swapaxes(-1, -2), reference):
            return Pattern("transposed", "transposed: the values are right, with the last two axes swapped")
    views = [(actual, reference, axis) for axis in reversed(range(actual.ndim))]
    views += [(actual.reshape(-1), reference.reshape(-1), 0)] * (actual.ndim > 1)
    for mine, theirs, axis in views:
        word = axis_word(axis, mine.ndim)
        mine, theirs = np.moveaxis(mine, axis, 0), np.moveaxis(theirs, axis, 0)
        for shift in range(1, min(len(mine) // 2, _MAX_SHIFT) + 1):
            for pair, side in (
                ((mine[shift:], theirs[:-shift]), "later"),
                ((mine[:-shift], theirs[shift:]), "earlier"),
            ):
                if near(pair[0].item(0), pair[1].item(0)) and same(*pair):
                    return Pattern(
                        "shifted", f"shifted: the values are right, {shift} {word}{'s' * (shift > 1)} {side}"
                    )
    return None
