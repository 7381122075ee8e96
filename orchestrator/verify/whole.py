"""The limits that need whole tensors: plugins' metrics, and a check of the user's own."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any, Literal

import numpy as np

from orchestrator.model.case import Call
from orchestrator.model.errors import SetupError
from orchestrator.plugin.specs import MetricSpec
from orchestrator.plugin.usercode import file_of_raise_statement, import_user_module, load_callable
from orchestrator.tensors.dtypes import Array, traits, widened_copies
from orchestrator.tensors.entries import as_tensor, at_every_depth
from orchestrator.tensors.fills import fill_array
from orchestrator.verify.similarity import FIGURES
from orchestrator.verify.tolerance import Tolerance

_FEW_INPUTS = 64

_Answer = Literal["accepts", "rejects", "breaks"]


def below_limits(measured: Mapping[str, float], limits: Mapping[str, float]) -> list[str]:
    return [
        f"{name} is {'undefined' if math.isnan(measured[name]) else f'{measured[name]:.9g}'}, and must reach {limit}"
        for name, limit in limits.items()
        if not measured[name] >= limit
    ]


def share_of_miss(measured: Mapping[str, float], limits: Mapping[str, float]) -> float:
    """How many times the allowed error the figures show: above 1, or 0 if all reach their limits."""
    shares = (_share(name, measured[name], limit) for name, limit in limits.items() if not measured[name] >= limit)
    return max((math.inf if math.isnan(x) else max(x, math.nextafter(1, 2)) for x in shares), default=0.0)


def _share(name: str, figure: float, limit: float) -> float:
    if name == "snr_db":
        return float(np.power(10.0, (limit - figure) / 20))
    if name not in FIGURES:
        return 1 + (limit - figure) / (abs(limit) or 1)  # nothing is known of the scale of a plugin's metric
    ratio = (1 - figure) / (1 - limit) if limit < 1 else math.inf
    return ratio if name == "euclidean" else math.sqrt(ratio)  # 1 - cosine grows with the square of the error


def needs_whole(tolerance: Tolerance) -> bool:
    return bool(tolerance.call or (tolerance.figures and tolerance.figures.keys() - FIGURES))


class WholeCheck:
    """`is_expected` says whether the case's `expect` judges an entry that the user's check returned."""

    def __init__(
        self,
        tolerance: Tolerance,
        metrics: Mapping[str, MetricSpec],
        inputs: Mapping[str, Array],
        params: Mapping[str, Any],
        is_expected: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.result: dict[str, Any] = {}  # what the user's check returned
        self._call, self._metrics, self._inputs, self._params = tolerance.call, metrics, inputs, params
        self._limits = {name: limit for name, limit in tolerance.figures.items() if name not in FIGURES}
        self._has_limits, self._is_expected = tolerance.has_limits, is_expected
        self._call_accepts_zeros = True

    def __call__(self, actual: Array, expected: Array | None) -> tuple[dict[str, float], list[str]]:
        """The figures and the complaints. Without a reference there is only the user's check."""
        figures = {} if expected is None else self._measure(actual, expected)
        complaints = [] if expected is None else below_limits(figures, self._limits)
        if self._call:
            returned, complaint = self._ask(self._call, actual, expected)
            self.result = returned if isinstance(returned, dict) else {}
            if complaint:
                complaints.append(complaint)
            elif actual.size:
                self._try_wrong_outputs(self._call, actual, expected, returned)
        return figures, complaints

    def accepts_zeros(self, actual: Array, expected: Array) -> bool:
        """Ask this once `actual` has passed. A metric need not cope with zeros."""
        try:
            return self._call_accepts_zeros and not below_limits(
                self._measure(np.zeros_like(actual), expected), self._limits
            )
        except Exception:
            return False

    def _measure(self, actual: Array, expected: Array) -> dict[str, float]:
        return {name: float(self._metrics[name].load()(actual.copy(), expected.copy())) for name in self._limits}

    def _ask(self, call: Call, actual: Array, expected: Array | None) -> tuple[Any, str | None]:
        """What the user's check returned, and its complaint."""
        check, name = load_callable(call), call.function
        inputs = widened_copies(self._inputs) if len(self._inputs) <= _FEW_INPUTS else _CopiedOnUse(self._inputs)
        try:
            returned = check(actual.copy(), copy(expected), inputs, **self._params)
        except AssertionError as error:
            return None, f"{name} failed: {error or 'an assertion does not hold'}"
        if returned is None:
            return None, None
        if isinstance(returned, dict):
            entries = at_every_depth({str(key): entry for key, entry in returned.items()})
            false = [key for key, entry in entries if _is_false(entry) and not self._is_expected(key)]
            return returned, f"{name} returned False for '{false[0]}'" if false else None
        if not isinstance(returned, bool | np.generic | np.ndarray) or np.asarray(returned).dtype != bool:
            said = f"{name} returned {reprlib.repr(returned)}"
            raise SetupError(f"{said}; a check asserts, and returns nothing, a dict, or true or false")
        return returned, None if np.all(returned) else f"{name} returned False"

    def _answer(self, call: Call, wrong: Array, expected: Array | None) -> _Answer:
        try:
            return "rejects" if self._ask(call, wrong, expected)[1] else "accepts"
        except Exception as error:
            is_meant = file_of_raise_statement(error) == getattr(import_user_module(call.module), "__file__", "")
            return "rejects" if is_meant else "breaks"

    def _try_wrong_outputs(self, call: Call, actual: Array, expected: Array | None, returned: Any) -> None:
        """A check that cannot fail, such as one that lacks its `assert`, must not pass for one that held."""
        to_zeros = self._answer(call, np.zeros_like(actual), expected)
        self._call_accepts_zeros = to_zeros == "accepts"
        adds_to_limits = returned is not None and self._has_limits and expected is not None
        if to_zeros == "rejects" or adds_to_limits or any(self._is_expected(str(key)) for key in self.result):
            return
        answers = (self._answer(call, wrong, expected) for wrong in _wrong_outputs(actual))
        to_random = next(answers)
        # A check may leave the raising to a function that it calls. That must then happen on ordinary data, since
        # much code breaks on a NaN or on zeros alone.
        if not (to_random == "rejects" or to_zeros == to_random == "breaks" or "rejects" in answers):
            raise SetupError(
                f"the check {call.function} rejects neither zeros, random data, the extremes of {actual.dtype} nor its "
                "special values, so it checks nothing; it must assert, or return true or false"
            )


class _CopiedOnUse(Mapping[str, Array]):
    """Copying all of many inputs for each of many outputs would take quadratic time."""

    def __init__(self, inputs: Mapping[str, Array]) -> None:
        self._inputs = inputs
        self._copies: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._copies:
            self._copies |= widened_copies({name: self._inputs[name]})
        return self._copies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._inputs)

    def __len__(self) -> int:
        return len(self._inputs)


def _is_false(entry: Any) -> bool:
    truths = as_tensor(entry)
    return truths is not None and truths.dtype == bool and not truths.all()


def _wrong_outputs(like: Array) -> Iterator[Array]:
    limits = traits(like.dtype)
    for fill in ("uniform", limits.low, limits.high, "specials", *([math.nan] if limits.inexact else [])):
        wrong = np.empty(like.shape, like.dtype)
        fill_array(wrong, fill, "a wrong output", {})
        yield wrong
