"""Judges the outputs of one iteration: names, shapes and dtypes first, and then values."""

import functools
import math
import reprlib
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from orchestrator.execute.expectations import reads_entry, reads_reference, reads_result, reads_values
from orchestrator.execute.launcher import Launcher, Observation
from orchestrator.execute.references import Reference
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Case
from orchestrator.model.errors import CaseFailed, SetupError
from orchestrator.plugin.device import Quantization
from orchestrator.tensors.dtypes import FLOAT32, Array, Dtype, traits
from orchestrator.tensors.entries import as_tensor, as_text, at_every_depth, members
from orchestrator.verify import forms
from orchestrator.verify.bounds import ErrorModel, InputSummary, UnknownComputation
from orchestrator.verify.compare import ALL_NAN, MOSTLY_UNCHECKED, Verdict, compare
from orchestrator.verify.distance import span_of
from orchestrator.verify.places import describe_span
from orchestrator.verify.severity import LEAST, Severity, withdraw_offers, without_offers
from orchestrator.verify.tolerance import Tolerance, parse_tolerance
from orchestrator.verify.whole import WholeCheck, needs_whole

_NO_NAMES: Set[str] = frozenset()


class Judgement:
    complaints: Sequence[str] = ()
    severity = LEAST  # of the worst output

    def __init__(self) -> None:
        self.figures: dict[str, dict[str, Any]] = {}
        self.vacuous: list[str] = []
        self.result: dict[str, Any] = {}  # what the user's checks returned

    def complain(self, wrong: dict[str, list[str]]) -> None:
        """Of the wrong outputs, the worst first. No tolerance is offered unless each of them has one."""
        severities = {name: Severity.of(self.figures.get(name, {})) for name in wrong}
        names = sorted(wrong, key=severities.__getitem__, reverse=True)
        self.severity = severities[names[0]]
        self.complaints = [f"{name}: {complaint}" for name in names for complaint in wrong[name]]
        if self.severity.has_no_offer:
            self.complaints = [without_offers(complaint) for complaint in self.complaints]
            withdraw_offers(self.figures.values())


class Judge:
    """With no `reference` the operator's own is used, and with neither only the outputs' forms are checked."""

    def __init__(self, case: Case, launcher: Launcher, reference: Reference | None, bench: Workbench) -> None:
        self._case, self._launcher, self._reference, self._bench = case, launcher, reference, bench
        self._plan = launcher.plan
        self._operator = None if case.reference == "none" else launcher.operator
        self._stored = dict(reference.tensors) if reference else {}
        self._peer = reference.peer.launcher.kernel if reference and reference.peer else None
        own = {self._plan.operator_output: None} if self._operator and self._plan.operator_output else {}
        self._referenced = dict.fromkeys(self._stored) if reference else own
        self._compares = bool(reference or self._operator)
        self._inputs = launcher.input_values()

    @functools.cached_property
    def _summary(self) -> InputSummary:
        return InputSummary(self._inputs.values())

    @functools.cached_property
    def _input_dtypes(self) -> list[Dtype]:
        return list(dict.fromkeys(x.dtype for x in self._inputs.values()))

    @functools.cached_property
    def _inputs_are_random(self) -> bool:
        sources = self._launcher.inputs.values()
        return any(source.is_random() for source in sources) and all(0 not in source.type.shape for source in sources)

    def judge(self, seen: Observation) -> Judgement:
        judgement = Judgement()
        layers = self._launcher.kernel.layers
        has_layers = layers or (self._peer and self._peer.layers)
        one_sided = self._one_sided_layers(seen) if has_layers else _NO_NAMES
        wrong: dict[str, list[str]] = {}
        matched = self._match(seen, one_sided)
        for name, (actual, tolerance) in matched.items():
            check = self._whole_check(tolerance) if needs_whole(tolerance) else None
            complaints = [_describe_unwritten(seen.unwritten[name])] if name in seen.unwritten else []
            if self._compares:
                verdict = self._compare(name, actual, tolerance, check, seen)
                judgement.figures[name] = verdict.figures | {"share": math.inf} if complaints else verdict.figures
                complaints += verdict.complaints
                if verdict.accepts_zeros or verdict.degenerate or verdict.is_all_nan or verdict.is_mostly_unchecked:
                    judgement.vacuous += self._weaknesses(name, verdict, has_passed=not complaints)
            else:
                self._require_a_check(name, tolerance)
                complaints += check(actual, None)[1] if check else []
            if complaints:
                wrong[name] = complaints
            if check:
                judgement.result.update(check.result)
        if wrong:
            judgement.complain(wrong)
        if self._compares and not judgement.figures:
            self._note_that_nothing_is_compared(judgement, one_sided)
        if layers and self._compares:
            self._sum_up_layers(judgement, list(matched), list(wrong), one_sided)
        return judgement

    def _whole_check(self, tolerance: Tolerance) -> WholeCheck:
        is_expected = functools.partial(reads_entry, self._case.expect or ())
        return WholeCheck(tolerance, self._bench.registry.metrics, self._inputs, self._case.params or {}, is_expected)

    def _weaknesses(self, name: str, verdict: Verdict, *, has_passed: bool) -> list[str]:
        if verdict.is_all_nan and has_passed and not self._is_nan_meant and name not in self._launcher.kernel.layers:
            raise SetupError(f"{name}: {ALL_NAN}; if that is meant, write it out under `reference: {{values}}`")
        found = []
        if verdict.accepts_zeros:
            found.append(f"the tolerance of '{name}' would accept an output of all zeros")
        if verdict.degenerate and self._inputs_are_random:
            found.append(f"random inputs gave a reference for '{name}' that is {verdict.degenerate}")
        if verdict.is_mostly_unchecked:
            found.append(f"{name}: {MOSTLY_UNCHECKED}")
        return found

    @functools.cached_property
    def _is_nan_meant(self) -> bool:
        if self._summary.explains_nan or (self._reference and not self._reference.typed):
            return True
        # A user's reference may be broken, so it needs an infinity to go with the inputs that the suite chose.
        has_cause = not self._reference or any(np.isinf(x).any() for x in self._inputs.values())
        return has_cause and all(source.is_written_out() for source in self._launcher.inputs.values())

    def _require_a_check(self, name: str, tolerance: Tolerance) -> None:
        """Of an output that has no reference. `expect` cannot read it, but may read figures that come from it."""
        if self._case.reference is not None:
            return
        is_default = tolerance is parse_tolerance("auto")
        if (tolerance.call and not tolerance.has_limits) or (is_default and reads_values(self._case.expect or ())):
            return
        cause = "nothing checks the values of" if is_default else "there is no reference for the tolerance of"
        advice = "give the case an op or a reference; or if that is meant, `reference: none`"
        raise SetupError(f"{cause} output '{name}'; {advice}")

    def _note_that_nothing_is_compared(self, judgement: Judgement, one_sided: Set[str]) -> None:
        expect = self._case.expect or ()
        if any(self._plan.tolerance(name) for name in one_sided):
            raise CaseFailed("missing-output", "the kernel and the reference have no tensor of the same name")
        if not (reads_result(expect) or reads_reference(expect, "time")):
            judgement.vacuous.append("no output is compared")

    def _one_sided_layers(self, seen: Observation) -> set[str]:
        """Compilers fuse and add intermediate tensors, so one that only one side has is no fault unless it is named."""
        own, theirs = self._launcher.kernel.layers, self._peer.layers if self._peer else self._stored
        one_sided = (set(own) - self._stored.keys()) | (set(theirs) - seen.tensors.keys())
        return one_sided - (self._case.outputs or {}).keys() - set(self._reference.entries if self._reference else ())

    def _sum_up_layers(self, judgement: Judgement, compared: list[str], wrong: list[str], one_sided: Set[str]) -> None:
        summary: dict[str, Any] = {"compared": len(compared), "one_sided": len(one_sided), "diverging": len(wrong)}
        judgement.result["layers"] = summary
        if not any(name in self._launcher.kernel.layers for name in compared):
            judgement.vacuous.append("no intermediate tensor is compared: the reference has none of their names")
        if wrong:
            summary["first_diverging"] = wrong[0]
            place = f"number {compared.index(wrong[0]) + 1} of the {len(compared)} compared"
            headline = f"the first layer that diverges is '{wrong[0]}', {place}; {len(wrong)} diverge in all"
            judgement.complaints = [headline, *(x for x in judgement.complaints if x.startswith(f"{wrong[0]}: "))]

    def _match(self, seen: Observation, ignored: Set[str]) -> dict[str, tuple[Array, Tolerance]]:
        """The outputs to compare, once their names, shapes and dtypes are right."""
        plan = self._plan
        if not (self._reference or self._case.outputs) and len(seen.tensors) == len(plan.names) == 1:
            ((name, actual),) = seen.tensors.items()  # the commonest by far: just the operator's output
            is_as_planned = name in self._referenced and plan.expected(name) == (actual.shape, actual.dtype)
            if is_as_planned and (tolerance := plan.tolerance(name)):
                return {name: (actual, tolerance)}
        in_order_of_execution = seen.tensors if self._launcher.kernel.layers else ()
        names = dict.fromkeys((*in_order_of_execution, *self._referenced, *plan.names, *seen.tensors))
        entries = dict(at_every_depth(seen.result)) if seen.result and names.keys() - seen.tensors.keys() else {}
        names |= dict.fromkeys(self._extra_members(entries) if entries else ())
        if plan.globs:
            plan.require_globs_to_match(names)
        matched = {}
        for name in names:
            if (name in ignored and name not in entries) or (tolerance := plan.tolerance(name)) is None:
                continue
            if not (name in seen.tensors or name in entries) or (self._compares and name not in self._referenced):
                raise CaseFailed("missing-output", self._describe_missing(name, seen))
            actual = seen.tensors[name] if name in seen.tensors else self._from_entry(name, entries[name], tolerance)
            matched[name] = actual, tolerance
        for name, (actual, tolerance) in matched.items():
            if self._is_text(name):
                continue
            shape, dtype = plan.expected(name)
            forms.check_shape(name, actual.shape, shape)
            if name in self._stored:
                forms.check_shape(name, actual.shape, self._stored[name].shape)
                if (real := self._dequantize(name, actual)) is not actual:
                    matched[name] = real, tolerance
                    continue
            self._check_dtype(name, actual, dtype, tolerance)
        return matched

    def _is_text(self, name: str) -> bool:
        return name in self._stored and self._stored[name].dtype.kind == "U"

    def _extra_members(self, entries: dict[str, Any]) -> list[str]:
        """What the kernel has beside the reference's members, in a dict or a tuple that both have."""
        parents = {name[:dot] for name in self._referenced for dot, letter in enumerate(name) if letter == "."}
        shared = (name for name in entries if name in parents)
        return [member for name in shared for member in members(name, entries[name]) if member not in parents]

    def _from_entry(self, name: str, entry: Any, tolerance: Tolerance) -> Array:
        if self._is_text(name):
            return np.array(as_text(entry) or reprlib.repr(entry))
        if (tensor := as_tensor(entry)) is None:
            raise CaseFailed("dtype", f"{name} is {reprlib.repr(entry)}, not a number or a tensor")
        # Python's floats do not show the precision in which they were computed, which is taken to be the inputs'.
        precisions = [traits(dtype).precision for dtype in self._input_dtypes if traits(dtype).inexact]
        is_single = tolerance.auto and 0 < max(precisions, default=0) <= 24 and self._plan.expected(name)[1] is None
        if is_single and tensor.dtype.kind == "f" and not hasattr(entry, "dtype"):
            single = tensor.astype(FLOAT32)
            return single if np.array_equal(single, tensor, equal_nan=True) else tensor
        return tensor

    def _dequantize(self, name: str, actual: Array) -> Array:
        """Turns both sides into real numbers, unless their integers stand for the same. Gives the kernel's side."""
        stored = self._stored[name]
        own = self._launcher.kernel.quantized.get(name)
        theirs = self._peer.quantized.get(name) if self._peer else None
        if theirs and theirs != own:
            stored = self._stored[name] = _real(stored, theirs)
        return _real(actual, own) if own and traits(stored.dtype).inexact else actual

    def _describe_missing(self, name: str, seen: Observation) -> str:
        sides = [*seen.tensors, *seen.result], self._referenced or self._plan.names
        given, wanted = (", ".join(names) or "none" for names in sides)
        text = f"output '{name}' is on one side only: the kernel gave {given}; expected {wanted}"
        if self._reference and name in self._reference.entries:
            text += f". To leave it out, write outputs: {{{name}: {{tolerance: none}}}}"
        elif list(seen.tensors) == ["out"] and len(self._referenced) == 1:
            text += f". To name a lone output, write outputs: {{{wanted}: {{}}}}"
        return text

    def _check_dtype(self, name: str, actual: Array, wanted: Dtype | None, tolerance: Tolerance) -> None:
        dtype, stored, typed = actual.dtype, self._stored.get(name), bool(self._reference and self._reference.typed)
        if wanted is None:
            forms.check_supported(name, dtype)
            if stored is None or dtype == stored.dtype:
                return
            fits = forms.fits_reference(dtype, stored.dtype, typed=typed)
            wanted = forms.least_dtype(dtype, self._input_dtypes, tolerance) if fits else stored.dtype
            if fits and dtype != wanted and forms.is_lossless(actual, stored):
                return
        if dtype != wanted:
            hint = f"if that is right, declare it: outputs: {{{name}: {{dtype: {dtype}}}}}"
            raise CaseFailed("dtype", f"{name} has the dtype {dtype}, expected {wanted}; {hint}")
        if stored is not None and typed:
            forms.check_reference_is_fine_enough(name, dtype, stored.dtype)

    def _compare(
        self, name: str, actual: Array, tolerance: Tolerance, check: WholeCheck | None, seen: Observation
    ) -> Verdict:
        stored, memory = self._stored.get(name), self._launcher.memory_of(name, seen)
        model: ErrorModel
        if self._operator and name == self._plan.operator_output:
            model, inputs = self._operator, self._operator.in_order(self._inputs.values())
        elif self._is_text(name):
            return _compare_text(actual, self._stored[name])
        else:
            model, inputs = UnknownComputation(self._stored[name], self._summary), ()
        return compare(
            actual, stored, inputs, tolerance, model, from_device=bool(self._peer), whole_check=check, memory=memory
        )


def _compare_text(actual: Array, expected: Array) -> Verdict:
    if actual.dtype.kind == "U" and actual.shape == () and actual == expected:
        return Verdict({"mismatches": 0, "max_abs": 0.0}, [], False, None)
    figures = {"mismatches": 1, "max_abs": 0.0, "share": math.inf}
    return Verdict(figures, [f"got {actual}, expected {expected}"], False, None)


def _real(values: Array, quantization: Quantization) -> Array:
    return ((values.astype(np.float64) - quantization.zero_point) * quantization.scale).astype(np.float32)


def _describe_unwritten(mask: Array) -> str:
    mask = np.atleast_1d(mask)
    where = describe_span(*span_of(mask))
    return f"{np.count_nonzero(mask):,} of {mask.size:,} elements were never written, within {where}"
