"""Explains a mismatch: how many and where, the pattern if there is one, the worst elements, and what would pass."""

import math
from typing import Any

import numpy as np

from orchestrator.model.flow import flow
from orchestrator.tensors.dtypes import traits
from orchestrator.tensors.poison import Memory
from orchestrator.verify import values
from orchestrator.verify.bounds import ErrorModel
from orchestrator.verify.distance import span_of
from orchestrator.verify.evidence import Element, Evidence
from orchestrator.verify.heat import heat_map
from orchestrator.verify.places import Pattern, describe_span, place_pattern
from orchestrator.verify.precision import narrow_precision
from orchestrator.verify.severity import OFFER
from orchestrator.verify.sizes import TypicalSizes
from orchestrator.verify.tally import Tally
from orchestrator.verify.tolerance import Tolerance

# A wider tolerance is offered only for a near miss, since otherwise it would hide a bug.
_NEAR = 99  # times the allowed error, or times a rounding where none is allowed
_SLIGHT = 1 / 32  # of an element's size, or of the typical size if that is larger


def diagnose(
    evidence: Evidence, tally: Tally, tolerance: Tolerance, model: ErrorModel, *, scalar: bool, memory: Memory
) -> tuple[str, dict[str, Any]]:
    """The text for people, and the same as figures. The values of unwritten elements mean nothing."""
    unwritten = memory == Memory.PARTLY_UNWRITTEN
    count, low_high = tally.misses + tally.special_misses, span_of(evidence.wrong)
    headline = f"{count:,} of {evidence.actual.size:,} elements are wrong"
    figures: dict[str, Any] = {}
    if not scalar:
        headline += f", within {describe_span(*low_high)}"
        figures["ranges"] = [list(ends) for ends in zip(*low_high, strict=True)]
        figures["heat"] = heat_map(evidence.wrong, *low_high)
    if tally.special_misses:
        headline += f"; NaN or infinite on one side only: {tally.special_misses:,}"
    elif tolerance.outliers:
        headline += f"; outliers allows {tally.spare(tolerance.outliers):,}"
    patterns = _patterns(evidence, tally, model, memory)
    lines = [headline, *(f"pattern: {pattern.text}" for pattern in patterns)]
    lines += [_describe(element, scalar) for element in evidence.worst]
    figures["patterns"] = [pattern.name for pattern in patterns] + ["never-written"] * unwritten
    figures["worst"] = [
        {
            "index": [] if scalar else list(each.place),
            "actual": each.actual,
            "expected": each.expected,
            "allowed": each.allowed,
        }
        for each in evidence.worst
    ]
    if not unwritten and (passing := _would_pass(evidence, tally, tolerance)):
        lines.append(OFFER + " or ".join(map(flow, passing)))
        figures["would_pass"] = passing
    return "\n".join(lines), figures


def _patterns(evidence: Evidence, tally: Tally, model: ErrorModel, memory: Memory) -> list[Pattern]:
    kind, place = traits(evidence.actual.dtype).kind, place_pattern(evidence.wrong)
    if memory == Memory.PARTLY_UNWRITTEN:
        return [place] if place else []
    cause = None
    if tally.special_misses:
        cause = values.from_guard_band(evidence)
    elif kind != "complex":
        cause = values.saturated(evidence) or values.truncated(evidence)
    if cause := cause or values.left_over(evidence, memory):
        return [place, cause] if place else [cause]
    # Where the values are right but moved, which of them land on themselves says nothing.
    found = [values.moved(evidence) or place]
    if not tally.special_misses:
        found += values.rescaled(evidence)  # a ramp that is shifted has an offset too: all that is true is said
    if kind == "float" and not any(found) and tally.finite == evidence.actual.size:
        found.append(narrow_precision(evidence, model))
    return [pattern for pattern in found if pattern]


def _describe(element: Element, scalar: bool) -> str:
    def number(value: Any) -> str:
        return f"{value:.9g}" if isinstance(value, float) and len(element.actual_bits) <= 10 else str(value)

    text = f"got {number(element.actual)} ({element.actual_bits}), "
    text += f"expected {number(element.expected)} ({element.expected_bits})"
    error = element.severity[1]
    if 0 < error < math.inf:
        text += f"; off by {error:.3g}, " + (f"allowed {element.allowed:.3g}" if element.allowed else "must be equal")
    return text if scalar else f"at {list(element.place)}: {text}"


def _would_pass(evidence: Evidence, tally: Tally, tolerance: Tolerance) -> list[dict[str, Any]]:
    """The tolerance's own element-wise limits, each widened just enough, and a plain `atol`. None for a gross error."""
    needed = evidence.needed
    excess = tally.share if tally.share < math.inf else needed.get("auto", needed.get("ulp", math.inf))
    if tally.special_misses or not tally.max_abs or not excess < _NEAR:
        return []
    actual, expected, leeway, _ = evidence.spread
    typical = TypicalSizes(expected).of_smallest
    sizes = np.maximum(np.abs(expected), typical)
    if (np.abs(actual - expected) > _SLIGHT * sizes).any():
        return []
    widened: dict[str, Any] = {}
    if "auto" in needed and not tolerance.arithmetic:
        widened["auto"] = max(_just_above(needed["auto"]), tolerance.auto or 1, 1.1)
    if tolerance.close:
        widened |= {"rtol": tolerance.close[0], "atol": max(_just_above(needed["atol"]), tolerance.close[1])}
    if "ulp" in needed:
        widened["ulp"] = max(_just_above(needed["ulp"]), tolerance.ulp or 0)
    if widened.keys() & {"auto", "ulp"} and excess * np.median(leeway / sizes) > _SLIGHT:
        widened = {}  # this output is near enough, but others that it would then accept are not
    plain = {"atol": _just_above(tally.max_abs)}
    choices = [widened] if widened.get("rtol") == 0 and len(widened) == 2 else [widened, plain]
    finite = (choice for choice in choices if choice and np.isfinite(list(choice.values())).all())
    return [choice for choice in finite if choice.get("atol", 0) <= _SLIGHT * typical]


def _just_above(number: float) -> float:
    """The next number of two significant digits."""
    if not 0 < number < 1e300:
        return number
    mantissa, exponent = f"{number:.8e}".split("e")
    above = float(f"{math.floor(float(mantissa) * 10 + 1) / 10}e{exponent}")
    return int(above) if above.is_integer() and above < 1e12 else above
