"""Runs one case and says what became of it."""

from typing import Any

import numpy as np

from orchestrator.execute.builds import with_builds_done
from orchestrator.execute.expectations import unmet
from orchestrator.execute.faults import Ending, classify
from orchestrator.execute.inputs import input_sets
from orchestrator.execute.record import Record
from orchestrator.execute.references import Reference
from orchestrator.execute.trial import Trial
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Case
from orchestrator.model.errors import NeedsFreshWorker
from orchestrator.model.result import Outcome, plain
from orchestrator.process.beacon import Phase

_PASSED = Ending("passed")


def run_case(case: Case, bench: Workbench) -> Outcome:
    record = Record(has_expect=bool(case.expect))
    try:
        ending = _run(case, record, bench)
    except NeedsFreshWorker:
        raise
    except BaseException as exception:  # a kernel may call sys.exit
        np.seterr(all="ignore")  # as in `Trial`, which did not get that far
        ending = record.cut_short(classify(exception, bench.beacon.phase))
    outcome = record.outcome(ending)
    if made := bench.artifacts.take_made():
        outcome["artifacts"] = made
    return outcome


def _run(case: Case, record: Record, bench: Workbench) -> Ending:
    if case.has_builds:
        bench.beacon.begin(case.position, Phase.BUILD)
        case = with_builds_done(case)
    bench.beacon.begin(case.position, Phase.INPUTS)
    for number, given in enumerate(input_sets(case, bench)):
        trial = Trial(case, given, record, bench, number)
        trial.run()
        bench.enter(Phase.INPUTS)
    if record.failure or case.bundle_only:
        return record.failure or _PASSED
    regression = None
    if case.baseline is not None:
        from orchestrator.execute.timed import against_baseline  # other runs start sooner

        regression = against_baseline(case, record, bench)
    if case.expect:
        measured = _measured(case, record, trial.reference, bench)
        if misses := unmet(case.expect, measured, xfail=bool(case.xfail)):
            record.missed_by = misses[0][0]
            return Ending("failed", "expectation", "\n".join(message for _, message in misses))
    return regression or _PASSED


def _measured(case: Case, record: Record, reference: Reference | None, bench: Workbench) -> dict[str, Any]:
    """What `expect` can read."""
    scope = {**(case.scope or {}), **case.axes, "results": record.results, "info": bench.open(case.device)[1]}
    record.add_timing(timing := dict[str, Any]())
    scope |= timing
    if timing and timing["time"]["median"]:
        scope["fps"] = 1 / timing["time"]["median"]
    if reference:
        time = {"time": record.reference_time} if record.reference_time else {}
        scope["reference"] = {"result": plain(reference.result), **time}
    return scope
