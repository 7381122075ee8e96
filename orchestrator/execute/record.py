"""What the iterations of one case have shown."""

import math
import time
from typing import Any

from orchestrator.execute.faults import Ending, shortened
from orchestrator.execute.judge import Judgement
from orchestrator.execute.launcher import Observation
from orchestrator.model.result import Outcome, plain, strict
from orchestrator.timing.statistics import summarise
from orchestrator.verify.severity import LEAST, withdraw_offers, without_offers


class Record:
    missed_by = math.inf  # the factor by which an `expect` is not met

    _severity = LEAST  # of the failure

    def __init__(self, *, has_expect: bool) -> None:
        self.ran = self.passed = 0
        self.failure: Ending | None = None  # the worst
        self.results: list[dict[str, Any]] = []  # whole if `expect` is there to read them, else abridged
        self.checks: list[str] = []
        self.work: list[tuple[float, float]] = []  # the operations and bytes of one run, for each set of inputs
        self.clock: str | None = None
        self.benchmark: dict[str, Any] | None = None  # its time, which replaces that of the iterations
        self.reference_seconds: list[float] = []
        self.reference_time: dict[str, Any] | None = None
        self.baseline: dict[str, Any] | None = None
        self._has_expect = has_expect
        self._last_result: dict[str, Any] = {}  # abridged
        self._start = time.perf_counter()
        self._seconds: list[float] = []
        self._outputs: dict[str, dict[str, Any]] = {}
        self._warnings: dict[str, str] = {}  # each message's kind

    def warn(self, kind: str, message: str) -> None:
        self._warnings[message] = kind

    def add(self, seen: Observation, judgement: Judgement, failure: Ending | None) -> None:
        """An iteration."""
        self._seconds.append(seen.seconds)
        self.passed += not failure
        self.note(seen, judgement, failure)

    def note(self, seen: Observation, judgement: Judgement, failure: Ending | None) -> None:
        result = self._last_result = {}
        if seen.result or judgement.result:
            from orchestrator.execute.abridging import abridged  # other runs start sooner

            self._last_result = abridged(result := {**seen.result, **judgement.result})
        self.results.append(plain(result) if self._has_expect else self._last_result)
        for warning in judgement.vacuous:
            self.warn("vacuous", warning)
        if failure:
            if self.is_worst(judgement):
                self.failure, self._severity, self._outputs = failure, judgement.severity, dict(judgement.figures)
        elif not self.failure:
            for name, figures in judgement.figures.items():
                if name not in self._outputs or figures["max_abs"] > self._outputs[name]["max_abs"]:
                    self._outputs[name] = figures

    def is_worst(self, judgement: Judgement) -> bool:
        """Whether a failure with this judgement would be the one to report."""
        return not self.failure or judgement.severity > self._severity

    def cut_short(self, ending: Ending) -> Ending:
        """What to report of a case that an exception has ended. No tolerance would have prevented that."""
        if not (earlier := self.failure):
            return ending
        if ending.status == "skipped":
            return earlier
        withdraw_offers(self._outputs.values())
        message = f"{ending.message}\n\nBefore that, {earlier.kind}: {without_offers(earlier.message)}"
        return ending._replace(message=message)

    def add_timing(self, figures: Any) -> None:
        """`time` and the rates, as far as they are known."""
        if self.clock and self._seconds:
            times = figures["time"] = self.benchmark or summarise(self._seconds, self.clock)
            (flops, moved), seconds = self.work[0], times["median"]
            if len(self.work) > 1 and not self.benchmark:  # the sets may differ in size
                (flops, moved), seconds = map(sum, zip(*self.work, strict=True)), times["mean"] * len(self.work)
            if flops and seconds and (rate := flops / seconds / 1e9) < math.inf:
                figures["gflops"] = rate
            if moved and seconds and (rate := moved / seconds / 1e9) < math.inf:
                figures["gbps"] = rate

    def outcome(self, ending: Ending) -> Outcome:
        status, kind, message = ending
        outcome: Outcome = {"status": status, "duration": int((time.perf_counter() - self._start) * 1e6) / 1e6}
        if kind:
            outcome["kind"] = kind
            if self.missed_by < math.inf:
                outcome["missed_by"] = self.missed_by
        if message:
            outcome["message"] = strict(shortened(message))
        if self.ran:
            outcome["iterations"] = {"run": self.ran, "passed": self.passed}
            outcome["checks"] = self.checks
        if self._outputs:
            outcome["outputs"] = {strict(name): strict(figures) for name, figures in self._outputs.items()}
        self.add_timing(outcome)
        if self._last_result:
            outcome["result"] = strict(self._last_result)
        if self.benchmark and self.benchmark["median"]:
            outcome["fps"] = 1 / self.benchmark["median"]
        if self.reference_time:
            outcome["reference"] = {"time": self.reference_time}
        if self.baseline:
            outcome["baseline"] = strict(self.baseline)
        if self._warnings:
            outcome["warnings"] = [{"kind": kind, "message": strict(text)} for text, kind in self._warnings.items()]
        return outcome
