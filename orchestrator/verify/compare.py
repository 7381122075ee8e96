"""Judges one output against its reference. Suites, `compare` and `assert_matches` all come here."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from orchestrator.process.threads import map_in_threads
from orchestrator.tensors.blocks import STRIPE
from orchestrator.tensors.dtypes import Array, traits
from orchestrator.tensors.poison import Memory
from orchestrator.verify.bounds import ErrorModel, Part, Piece, UnknownComputation, assembled, slack_for
from orchestrator.verify.elements import Block
from orchestrator.verify.similarity import FIGURES, Moments
from orchestrator.verify.survey import Survey
from orchestrator.verify.tally import Tally
from orchestrator.verify.tolerance import Tolerance
from orchestrator.verify.whole import WholeCheck, below_limits, share_of_miss

ALL_NAN = "the reference is all NaN, so it checks nothing"
MOSTLY_UNCHECKED = "most elements pass only because the inputs leave their answer undefined, as by an overflow"
_NOTHING_CHECKED = (
    "no element has a finite value of the reference. Each may come from an overflow, a NaN or a value out of range "
    "among the inputs, but then nothing is checked; give inputs for which the answer is defined"
)


class Verdict(NamedTuple):
    figures: dict[str, Any]
    complaints: list[str]  # none if the output is right
    accepts_zeros: bool  # although the reference is not all zeros
    degenerate: str | None  # what makes the reference a poor test of a kernel with random inputs
    is_all_nan: bool = False  # the reference, which then says nothing of what the kernel computes
    is_mostly_unchecked: bool = False  # most elements pass only because no answer is defined for them


def compare(
    actual: Array,
    stored: Array | None,
    inputs: Collection[Array],
    tolerance: Tolerance,
    model: ErrorModel | None = None,
    *,
    from_device: bool = False,
    whole_check: WholeCheck | None = None,
    memory: Memory = Memory.UNKNOWN,
) -> Verdict:
    """Against a `stored` reference, or else the `model`'s own. Call this with NumPy's floating-point warnings off."""
    if not actual.size:
        return Verdict({"mismatches": 0, "max_abs": 0.0}, [], False, None)
    model = model or UnknownComputation(cast(Array, stored), inputs)
    slack, pieces = slack_for(stored, from_device=from_device), iter(model.split(*inputs))
    first = Block(model.part(next(pieces), stored), actual.dtype, tolerance, model, slack)
    if not (first.part.region or whole_check) and (error := first.error_if_faultless(actual)) is not None:
        return Verdict({"mismatches": 0, "max_abs": error}, [], False, None)
    survey, parts = _survey(actual, stored, first, pieces, model, slack, keep_parts=bool(whole_check))
    tally, evidence, zeros = survey.tally, survey.evidence, survey.zeros

    figures: dict[str, Any] = {"mismatches": tally.misses + tally.special_misses, "max_abs": tally.max_abs}
    if tally.share:
        figures["share"] = tally.share
    complaints = _judge_similarity(tally, tolerance, figures)
    has_misses = tally.has_too_many_misses(tolerance.outliers)
    if evidence and has_misses:
        from orchestrator.verify.diagnosis import diagnose  # a run without failures starts sooner

        text, findings = diagnose(evidence, tally, tolerance, model, scalar=not actual.ndim, memory=memory)
        complaints.insert(0, text)
        figures |= findings
    if not complaints and tally.checks_nothing(actual.size):
        complaints.append(_NOTHING_CHECKED)
        figures |= {"mismatches": tally.unchecked, "share": math.inf}
    accepts_zeros = zeros is not None and _would_pass(zeros, tolerance, actual.size)
    if whole_check:
        whole = assembled(parts, actual.shape)
        more_figures, more_complaints = whole_check(actual, whole)
        figures |= more_figures
        complaints += more_complaints
        accepts_zeros = accepts_zeros and not complaints and whole_check.accepts_zeros(actual, whole)
    # Equal tensors pass our own figures, even where those are undefined.
    limits = {name: limit for name, limit in tolerance.figures.items() if not (tally.equal and name in FIGURES)}
    if complaints and (share := share_of_miss(figures, limits)):
        figures["share"] = max(share, tally.share) if has_misses else share
    degenerate = None
    if tally.reference_specials > actual.size / 2:
        degenerate = "mostly NaN or infinite"
    elif survey.constant is not None and actual.size >= (2 if traits(actual.dtype).precision > 11 else 32):
        degenerate = "constant"  # among a few coarse numbers, that may be chance
    is_all_nan, is_mostly_unchecked = tally.reference_nans == actual.size, tally.unchecked > actual.size / 2
    return Verdict(figures, complaints, accepts_zeros, degenerate, is_all_nan, is_mostly_unchecked)


def _survey(
    actual: Array,
    stored: Array | None,
    first: Block,
    pieces: Iterator[Piece],
    model: ErrorModel,
    slack: float,
    *,
    keep_parts: bool,
) -> tuple[Survey, list[Part]]:
    """Of the `first` block and all the others. The parts of the reference are for a check that needs it whole."""
    wrong, parts = np.zeros(actual.shape or 1, bool), [first.part._replace(operands=())] * keep_parts

    def block_of(piece: Piece) -> Block:
        part = model.part(piece, stored)
        if keep_parts:
            parts.append(part._replace(operands=()))
        return Block(part, actual.dtype, first.tolerance, model, slack)

    def survey_of(stripe: list[Piece]) -> Survey:
        survey = Survey(actual, wrong, block_of(stripe[0]))
        for piece in stripe[1:]:
            survey.add(block_of(piece))
        return survey

    survey = Survey(actual, wrong, first)
    if first.part.region:
        stripes = _stripes(pieces, actual)
        leading = list(itertools.islice(stripes, 2))
        surveys = (map_in_threads if len(leading) > 1 else map)(survey_of, itertools.chain(leading, stripes))
        survey = functools.reduce(Survey.merge, surveys, survey)
    return survey, parts


def _stripes(pieces: Iterable[Piece], actual: Array) -> Iterator[list[Piece]]:
    """Runs of blocks, each worth a thread. They do not depend on how many threads there are, so no result does."""
    stripe: list[Piece] = []
    size = 0
    for region, operands in pieces:
        stripe.append((region, operands))
        size += actual[region].size + sum(operand.size for operand in operands)
        if size >= STRIPE:
            yield stripe
            stripe, size = [], 0
    if stripe:
        yield stripe


def _would_pass(zeros: Tally, tolerance: Tolerance, size: int) -> bool:
    if zeros.equal or zeros.has_too_many_misses(tolerance.outliers) or zeros.checks_nothing(size):
        return False
    return not _judge_similarity(zeros, tolerance, {})


def _judge_similarity(tally: Tally, tolerance: Tolerance, figures: dict[str, Any]) -> list[str]:
    """The complaints about the whole-tensor figures, which it adds to `figures`."""
    if not tolerance.figures:
        return []
    measured = (tally.moments or Moments()).figures()
    limits = {name: limit for name, limit in tolerance.figures.items() if name in FIGURES}
    figures |= {name: measured[name] for name in limits}
    return [] if tally.equal else below_limits(measured, limits)
