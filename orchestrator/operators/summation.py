"""The errors of sums and dot products, which most bounds are built from."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from orchestrator.tensors.blocks import BLOCK
from orchestrator.tensors.dtypes import Array, Dtype, as_float, bits_of, convert, numpy_dtype, traits, wide_dtype, widen
from orchestrator.verify.bounds import Arithmetic

_STRETCH = 512
_LANES = 1024
_HALF_EXPONENT = np.uint16(0x7C00)
_DEPTH = 2048  # terms of a dot product that are widened at a time


def accumulator_dtype(dtype: Dtype) -> Dtype:
    """Integer sums are int32, or 64 bits wide where their terms need that."""
    limits = traits(dtype)
    if limits.inexact or limits.bits == 64:
        return dtype
    return numpy_dtype("int32" if limits.high < 2**31 else "int64")


def safe_term(total: Dtype, terms: int) -> float:
    """How large random terms may be for their sum to fit in `total`."""
    limits = traits(total)
    return min(1, limits.high / (4 * math.sqrt(terms or 1))) if limits.inexact else max(limits.high // (terms or 1), 1)


def lift_subnormals(data: Array) -> None:
    """Makes the subnormals of contiguous float16 factors normal, since some matrix units read them as zero."""
    if data.dtype == np.float16:
        bits = bits_of(data).reshape(-1)
        for start in range(0, bits.size, 8 * BLOCK):
            block = bits[start : start + 8 * BLOCK]
            exponents = block & _HALF_EXPONENT
            if not exponents.item(exponents.argmin()):
                block[exponents == 0] |= 0x0400


def patterned_terms(rows: Array) -> Array:
    """Which terms lie in a constant, evenly rising or periodic stretch of their row. Their roundings add up."""
    length = rows.shape[-1]
    width = min(length, _STRETCH)
    if width < 16:
        return np.zeros(rows.shape, bool)
    # The last stretch overlaps the one before it.
    starts = np.minimum(np.arange(0, length, width), length - width)
    steps = np.diff(as_float(rows[..., starts[:, None] + np.arange(width)]).real)
    # A pattern has few distinct steps, even once it is rounded. So have coarse types, but theirs are in no order.
    found = np.count_nonzero(np.diff(np.sort(steps)), axis=-1) < width // 8
    few = steps[found]
    ordered = (few >= 0).all(-1) | (few <= 0).all(-1)
    for period in range(2, width // 8 + 1):
        likely = np.flatnonzero(~ordered & (few[:, period : period + 4] == few[:, :4]).all(-1))
        ordered[likely] = (few[likely, period:] == few[likely, :-period]).all(-1)
    found[found] = ordered
    return np.repeat(found, width, -1)[..., :length] & (as_float(rows) != 0)  # zeros add exactly  # type: ignore[no-any-return]


def _pieces(rows: Array) -> Iterator[Array]:
    return (widen(rows[..., start : start + BLOCK]) for start in range(0, rows.shape[-1], BLOCK))


def row_sums(rows: Array, prepare: Callable[[Array], Array] = np.ascontiguousarray) -> Array:
    """Along the last axis. NumPy sums only contiguous rows pairwise, which a float64 output needs."""
    return sum((prepare(piece).sum(-1) for piece in _pieces(rows)), np.zeros(rows.shape[:-1], np.uint8))


def roundings(terms: int | Array, arithmetic: Arithmetic) -> Array:
    """How many roundings' worth of error a sum may gather: six deviations, or all of them if they share a sign."""
    return np.asarray(terms + 4 if arithmetic.truncates else 1.5 * np.sqrt(terms) + 4)


def drift(rows: Array, peak: Array, arithmetic: Arithmetic) -> Iterator[Array]:
    """What each term loses in an accumulator of about the size of `peak`. It adds up where terms are alike or tiny."""
    step = np.ldexp(arithmetic.unit, np.frexp(peak)[1])[..., None]
    for fraction in (1, 0.5, 0.25):
        yield np.nan_to_num(np.rint(rows / (step * fraction)) * (step * fraction) - rows, posinf=0, neginf=0)


def sum_error(rows: Array, arithmetic: Arithmetic) -> Array:
    """The error of summing along the last axis, in any order."""
    terms = rows.shape[-1]
    running = total = norm = peak = np.zeros(rows.shape[:-1])
    for piece in map(as_float, _pieces(rows)):
        sizes = np.abs(piece)
        if arithmetic.thorough:
            peak = np.maximum(peak, np.abs(running[..., None] + piece.cumsum(-1)).max(-1))
        running, total = running + piece.sum(-1), total + sizes.sum(-1)
        norm = np.hypot(norm, np.sqrt(np.einsum("...k,...k", sizes, sizes)))
    # Errors grow with the partial sums, which for terms of both signs stay far below the total of their sizes.
    reach = np.minimum(total, np.maximum(peak, np.abs(running)) + 3 * norm)
    error = arithmetic.unit * roundings(terms, arithmetic) * reach
    if arithmetic.thorough and terms > 16:
        drifts = sum(np.array([lost.sum(-1) for lost in drift(piece, peak, arithmetic)]) for piece in _pieces(rows))
        alike = patterned_terms(rows)
        alike_reach = np.minimum(total, reach + row_sums(np.where(alike, np.abs(as_float(rows)), 0)))
        error = np.maximum(error, _error_in_lanes(rows, arithmetic))
        error += np.abs(drifts).sum(0) + arithmetic.unit * alike.sum(-1) * alike_reach
    return error + terms * arithmetic.underflow  # type: ignore[no-any-return]


def _error_in_lanes(rows: Array, arithmetic: Arithmetic) -> Array:
    """For every 2nd, 4th... term summed by itself: such lanes may each grow large, although together they cancel."""
    terms = rows.shape[-1]
    count = min(1 << terms.bit_length() - 3, _LANES)
    lanes = as_float(rows[..., : terms // count * count]).reshape(*rows.shape[:-1], -1, count).sum(-2)
    worst = np.zeros(rows.shape[:-1])
    while count > 1:
        worst = np.maximum(worst, roundings(terms // count, arithmetic) * np.hypot.reduce(np.abs(lanes), -1))
        count //= 2
        lanes = lanes[..., :count] + lanes[..., count:]
    return arithmetic.unit * worst


class DotProducts(NamedTuple):
    """alpha * a @ b + beta * c, for matrices that come in their own dtypes."""

    a: Array
    b: Array
    c: Array | None = None
    alpha: float = 1
    beta: float = 1

    def _product(self, prepare: Callable[[Array], Array]) -> Array:
        total: Array = prepare(self.a[..., :_DEPTH]) @ prepare(self.b[..., :_DEPTH, :])
        for start in range(_DEPTH, self.a.shape[-1], _DEPTH):
            total += prepare(self.a[..., start : start + _DEPTH]) @ prepare(self.b[..., start : start + _DEPTH, :])
        return total

    def _added(self) -> Array:
        return self.beta * as_float(self.c) if self.c is not None and self.beta else np.zeros(())

    def value(self, output: Dtype) -> Array:
        a, b, c, alpha, beta = self
        if traits(output).inexact:
            product = self._product(as_float)
            return product if alpha == 1 and c is None else alpha * product + self._added()
        whole = wide_dtype(output)
        if a.shape[-1] << traits(a.dtype).bits + traits(b.dtype).bits < 2**53:  # float64 is exact, and has BLAS
            product = self._product(as_float).astype(np.int64).astype(whole)
        else:
            product = self._product(lambda x: convert(x, whole))
        scales = np.array([alpha, beta], np.int64).astype(whole)
        return scales[0] * product + (0 if c is None else scales[1] * convert(c, whole))  # type: ignore[no-any-return]

    def unscaled_sums(self, prepare: Callable[[Array], Array]) -> Array:
        """Of the prepared operands, as large as they get: a kernel may apply a small alpha only at the end."""
        factor = float(prepare(np.array(math.copysign(max(abs(self.alpha), 1), self.alpha))))
        return factor * self._product(prepare) + prepare(self._added())

    def error(self, expected: Array, arithmetic: Arithmetic) -> Array:
        terms, scale, added = self.a.shape[-1], abs(self.alpha), np.abs(self._added())
        total = scale * self._product(lambda x: np.abs(as_float(x))) + added
        reach = total
        if arithmetic.is_coarse or arithmetic.factor_unit:  # then a closer figure is worth its cost
            norm = scale * np.sqrt(self._product(lambda x: np.abs(as_float(x)) ** 2))
            reach = np.minimum(total, np.abs(expected) + added + 3 * norm)
        lost = roundings(terms, arithmetic) * reach if arithmetic.is_coarse else (math.sqrt(terms) / 2 + 4) * total
        # Matrix units truncate as they accumulate.
        lost += terms / (1 if arithmetic.truncates else 12) * np.abs(expected)
        if arithmetic.thorough and (self.b.itemsize <= 2 or arithmetic.factor_unit):
            # They also truncate each product as they align it with the sum, which adds up where one sign prevails.
            lost += terms / 2 * np.abs(expected) * np.fmin(np.abs(expected) / total, 1)
        if arithmetic.thorough and (in_a := patterned_terms(self.a)).any():
            alike = in_a.astype(np.float32) @ patterned_terms(self.b.swapaxes(-1, -2)).swapaxes(-1, -2)
            lost, reach = lost + alike * total, reach + alike / terms * total
        return arithmetic.unit * lost + 2 * arithmetic.factor_unit * reach + terms * arithmetic.underflow  # type: ignore[no-any-return]
