"""All that a run settles before it changes the results folder. Any of it may refuse the run."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from orchestrator.api import earlier, resume
from orchestrator.api.header import baseline_file, dependencies_of, home_of, make_header
from orchestrator.api.options import RunOptions
from orchestrator.api.setup import load_registry, make_assignment
from orchestrator.model.case import ARTIFACTS, FAILURES, REPLAY
from orchestrator.model.errors import Place, Refused, refusal
from orchestrator.model.selection import Selection
from orchestrator.plugin.registry import Registry
from orchestrator.report import folder, journal
from orchestrator.report.baseline import Baseline
from orchestrator.report.journal import Header, Summary
from orchestrator.schedule.worker import WorkerPool
from orchestrator.suite.dependencies import Dependencies
from orchestrator.suite.plan import Plan, load_plan
from orchestrator.suite.sweep import Sweep


@dataclass
class Preparation:
    selection: Selection
    options: RunOptions
    registry: Registry
    plan: Plan
    header: Header
    dependencies: Dependencies
    sizes: dict[str, int]  # of each sweep, in this shard
    to_run: list[Sweep]
    needed: set[str]  # what this run reads in the results folder, as `folder.paths_within` gives it
    last: Summary | None = None  # the run before, if this one takes anything from it
    is_resumed: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def is_replay(self) -> bool:
        return _is_replay(self.needed)


def _is_replay(needed: set[str]) -> bool:
    """Whether the run replays a bundle of its own results folder."""
    return any(path.startswith(f"{FAILURES}/") and path.endswith(f"/{REPLAY}") for path in needed)


def prepare(selection: Selection, options: RunOptions, pool: WorkerPool) -> Preparation:
    options.check()
    last = journal.read(options.output) if options.failed or options.resume else None
    if options.failed and not last:
        raise refusal(Place("--failed"), f"there is no earlier run in {options.output}")
    # With both options, a run of the failures is begun or continued.
    may_resume = last and options.resume and (not options.failed or "only" in last.header)
    resumed = last if last and may_resume and resume.is_unfinished(last) else None
    registry = load_registry(selection.plugins)
    if last and options.seed is None and (resumed or options.failed):
        options = options._replace(seed=last.seed if resumed else earlier.seed_of_failures(last))
    if last and options.failed:
        selection = earlier.as_then(selection, last) if resumed else earlier.only_failures(selection, last, registry)
    plan = load_plan(selection, registry)
    prepared = _from_plan(plan, selection, options, registry)
    if resumed:
        _resume(prepared, resumed, pool)
    else:
        if last and options.failed:
            prepared.notes += earlier.explain_failed(last, prepared.header, plan, selection.only or ())
        elif options.resume:
            what = "the last run had finished" if last else f"there is no run to resume in {options.output}"
            prepared.notes.append(f"{what}, so this one starts from the first case")
        _keep_other_failures(prepared, last)
    return prepared


def _from_plan(plan: Plan, selection: Selection, options: RunOptions, registry: Registry) -> Preparation:
    if options.baseline:
        baseline = Baseline(options.baseline)
        for sweep in plan.sweeps:
            sweep.amend = baseline.attach
    dependencies, sweeps = dependencies_of(plan, options), plan.narrowed(plan.mask())
    header = make_header(plan, selection, options, dependencies, registry)
    read = [*dependencies.files, *plan.tables, *filter(None, [baseline_file(options)])]
    needed = folder.paths_within(options.output, read)
    written = [journal.JOURNAL, *header["reports"]]
    folder.refuse_if_needed(options.output, needed.intersection(written))
    folder.refuse_to_overwrite(options.output, written, header["reports"])
    if parents := needed & ({ARTIFACTS} if _is_replay(needed) else {ARTIFACTS, FAILURES}):
        own = (f"{parent}/{case.folder_name}" for sweep in sweeps for case in sweep.cases() for parent in parents)
        folder.refuse_if_needed(options.output, needed.intersection(own))
    sizes = {sweep.name: sweep.count for sweep in sweeps}
    return Preparation(
        selection, options, registry, plan, header, dependencies, sizes, sweeps, needed, notes=plan.notes[:]
    )


def _resume(prepared: Preparation, last: Summary, pool: WorkerPool) -> None:
    header, options, plan = prepared.header, prepared.options, prepared.plan
    mask = plan.mask()
    resume.check_is_same_run(last, header)
    ask = partial(_ask_device, prepared, pool)
    notes = resume.drop_doubtful_results(last, header, home_of(plan), ask, assume_unchanged=options.assume_unchanged)
    for position, _ in last.positioned_cases():
        mask[position] = 0
    header["started"], header["suites"] = last.started, last.header.get("suites", header["suites"])
    if "unsettled" in last.header:
        header["unsettled"] = last.header["unsettled"]
    prepared.last, prepared.is_resumed, prepared.to_run = last, True, plan.narrowed(mask)
    prepared.notes += [f"resumed with {sum(last.counts.values()):,} results kept and {mask.count(1):,} to run", *notes]
    for sweep in prepared.to_run:
        # An optional device may be absent, but not get lost.
        sweep.required |= "kind" in last.devices.get(sweep.device, {})


def _ask_device(prepared: Preparation, pool: WorkerPool, device: str) -> Mapping[str, Any] | None:
    from orchestrator.schedule.probe import probe

    if prepared.options.scheduler:
        return None  # the devices are on other hosts
    registry, answer = prepared.registry, None
    for unit in registry.setup(device).units:
        said = probe(unit, registry.slots(device), pool, make_assignment(registry))
        if isinstance(said, dict) and "kind" in (answer := said):  # one that is in use says nothing of itself
            break
    return answer


def _keep_other_failures(prepared: Preparation, last: Summary | None) -> None:
    output, header = prepared.options.output, prepared.header
    with contextlib.suppress(Refused):  # a journal that cannot be read has nothing to keep
        before = journal.read_header(output)
        if before and (prepared.is_replay or earlier.is_partial(prepared.selection, header, before, output)):
            prepared.last = last or journal.read(output)
    if prepared.last:
        earlier.keep_open_questions(prepared.last, header)
