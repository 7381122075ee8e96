"""One run, from its claimed results folder to the last report."""

import contextlib
import os
import signal
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from orchestrator.api import earlier
from orchestrator.api.header import home_of
from orchestrator.api.options import RunOptions
from orchestrator.api.preparation import Preparation, prepare
from orchestrator.api.reports import Coverage, describe_faults, reporting_refusal, write_reports
from orchestrator.api.rerun import rerun_command
from orchestrator.api.setup import make_assignment
from orchestrator.api.signals import deferred_signals
from orchestrator.model.case import ARTIFACTS, FAILURES, Case, folder_name
from orchestrator.model.events import Event, Fault, FilesRead
from orchestrator.model.folders import JUNIT, is_installed, remove_bundle
from orchestrator.model.result import BAD_STATUSES, Outcome, Result, strict
from orchestrator.model.selection import Selection
from orchestrator.process.digests import stamp_of
from orchestrator.process.system import usable_cores
from orchestrator.report import folder, journal, junit
from orchestrator.report.console import Console, open_console
from orchestrator.report.files import publish
from orchestrator.report.journal import Journal, JournalError, Summary
from orchestrator.schedule.lane import Lane
from orchestrator.schedule.supervisor import Limits, Supervisor
from orchestrator.schedule.worker import WorkerPool
from orchestrator.suite.sweep import Sweep

if TYPE_CHECKING:
    from orchestrator.schedule.backlog import Backlog
    from orchestrator.schedule.cluster import Cluster

_MAX_NOTES = 100


def conduct(selection: Selection, options: RunOptions, pool: WorkerPool, stream: TextIO | None) -> Summary:
    output = options.output.absolute()
    with contextlib.ExitStack() as held:
        with reporting_refusal(output):
            prepared, client = prepare(selection, options, pool), None
            if options.scheduler:
                from orchestrator.api.cluster import connected

                pool.close()
                client = held.enter_context(connected(options.scheduler))
        if prepared.last and prepared.last.exit_status == 1 and not prepared.header["total"]:
            return _leave_last_run(prepared, prepared.last, stream)
        with deferred_signals() as caught:
            with (
                _open_journal(output, prepared) as written,
                contextlib.closing(open_console(stream, prepared.sizes)) as console,
            ):
                run = _Run(prepared, written, console, caught)
                try:
                    summary = written.end(run.execute(_supervisor(prepared, pool, client)))
                except JournalError as error:
                    summary = _salvage(output, error)
            pool.close()  # before a signal ends this process
            _remove_fixed_bundles(summary, prepared)
            summary.notes = strict(prepared.notes)
            write_reports(summary, prepared.registry)
            console.finish(summary)
            held.close()
    return summary


def _leave_last_run(prepared: Preparation, last: Summary, stream: TextIO | None) -> Summary:
    """A run that selects nothing has nothing to put in the place of a failing run's reports."""
    folder.withdraw_junit(last.folder)
    publish(last.folder / JUNIT, lambda path: junit.write(last, path))
    summary = Summary(last.folder, prepared.header, reason=None)
    summary.notes = strict([*prepared.notes, "no case is selected, so the last run's reports stay"])
    console = Console(stream, {})
    for note in summary.notes:
        console.note(note)
    console.finish(summary)
    return summary


def _open_journal(output: Path, prepared: Preparation) -> Journal:
    """Clears the folder of all but the files of the results that are kept."""
    last, header, spared = prepared.last, prepared.header, set(prepared.needed)

    def spare(results: Iterable[Result], *parents: str) -> None:
        paths = (f"{parent}/{folder_name(result['id'])}" for result in results for parent in parents)
        spared.update(path for path in paths if (output / path).exists())

    if last and prepared.is_resumed:
        spare(last.cases(), ARTIFACTS, FAILURES)
        spare(last.kept_failures(), ARTIFACTS, FAILURES)
        folder.clear(output, header["reports"], spared)
        return Journal.resume(last, header)
    if not last:
        folder.clear(output, header["reports"], spared)
        return Journal.begin(output, header)
    kept = partial(earlier.failures_to_keep, last, prepared.plan, header)
    spare((result for result in kept() if not result.get("selected")), ARTIFACTS)
    folder.clear(output, header["reports"], spared.union(folder.bundles(output)))  # those of `shrink` too
    return Journal.begin(output, header, kept())


def _remove_fixed_bundles(summary: Summary, prepared: Preparation) -> None:
    """An earlier failure keeps its bundle until its case has run again."""
    fixed = {result["id"] for result in summary.kept_failures() if result.get("selected")}
    if fixed:
        fixed.difference_update(result["id"] for result in earlier.failures(summary))
    for path in {f"{FAILURES}/{folder_name(id)}" for id in fixed} - prepared.needed:
        remove_bundle(summary.folder / path)


def _salvage(output: Path, error: JournalError) -> Summary:
    """The results that reached the disk."""
    if not (summary := journal.read(output)):
        raise error
    summary.reason = f"the journal could not be written ({error.strerror}); fix that, and go on with --resume"
    return summary


def _supervisor(prepared: Preparation, pool: WorkerPool, client: Any) -> "Supervisor | Cluster":
    sweeps, options, registry = prepared.to_run, prepared.options, prepared.registry
    slots = {sweep.device: registry.slots(sweep.device) for sweep in sweeps}
    limits = Limits(options.jobs or (0 if client else usable_cores()), slots, options.retries, options.strict)
    assignment = make_assignment(registry, options.seed or 0, str(options.output), keep=options.keep)
    assignment = assignment._replace(bundles=not prepared.is_replay)
    if prepared.last and not prepared.is_resumed:
        assignment = assignment._replace(older_bundles=frozenset(folder.bundles(options.output)))
    if client:
        from orchestrator.api.cluster import on_cluster

        return on_cluster(client, prepared, assignment, limits)
    return Supervisor(sweeps, pool, assignment, limits)


class _Run:
    """Carries results from the supervisor to the journal and the console, and decides when to stop."""

    def __init__(self, prepared: Preparation, journal: Journal, console: Console, caught: list[signal.Signals]) -> None:
        self._prepared, self._journal, self._console, self._caught = prepared, journal, console, caught
        self._coverage, self._home = Coverage(), home_of(prepared.plan)
        self._failures = 0  # without those that it was resumed with

    def execute(self, supervisor: "Supervisor | Cluster") -> str | None:
        """Gives why the run is incomplete, if it is."""
        summary, total = self._journal.summary, sum(self._prepared.sizes.values())
        stamps = {file: stamp_of(file) for file in self._prepared.dependencies.files}
        noted = len(self._prepared.plan.notes)
        for note in self._prepared.notes:
            self._console.note(note)
        for position, result in summary.positioned_cases() if self._prepared.is_resumed else ():
            self._show(position, result)
        try:
            cause = self._follow(supervisor, total)
        except ConnectionError as error:
            cause = str(error)
        for note in self._prepared.plan.notes[noted:]:  # on what the devices have said of themselves
            self._note(note)
        for file, stamp in stamps.items():
            if stamp_of(file) != stamp:
                self._note(
                    f"{os.path.relpath(file)} changed during the run, so some results may be of its old contents"
                )
        if kept := earlier.describe_kept(summary):
            self._note(kept)
        if left := total - sum(summary.counts.values()):
            reasons = [f"stopped by {cause}, with {left:,} of {total:,} cases not run", *describe_faults(summary)]
        elif cause:
            reasons = [f"stopped by {cause} while its workers were closing", *describe_faults(summary)]
        else:
            reasons = [*describe_faults(summary), *self._coverage.shortfalls(summary.header)]
        return strict("; ".join(reasons)) or None

    def _follow(self, supervisor: "Supervisor | Cluster", total: int) -> str | None:
        """Gives what stopped it, if anything."""
        counts = self._journal.summary.counts
        for finished in supervisor.run():
            for lane in supervisor.lanes:
                if lane.is_ready:
                    self._journal.add_device(lane.device, self._describe(lane))
            for event in supervisor.events:
                self._handle(event)
            supervisor.events.clear()
            for sweep, case, outcome in finished:
                assert isinstance(sweep, Sweep)
                self._record(sweep, case, outcome)
            self._journal.flush()
            self._console.tick(counts)
            if (self._caught or sum(counts.values()) < total) and (cause := self._cause_to_stop()):
                return cause
        return None

    def _cause_to_stop(self) -> str | None:
        if self._caught:
            return self._caught[0].name
        maxfail = self._prepared.options.maxfail
        return f"--maxfail {maxfail}" if maxfail and self._failures >= maxfail else None

    def _describe(self, lane: "Lane | Backlog") -> dict[str, Any]:
        if lane.unavailable is None:
            return lane.info or {}
        info = lane.info or self._journal.summary.devices.get(lane.device)
        return {**(info or {"description": "not available", "versions": {}}), "unavailable": lane.unavailable}

    def _handle(self, event: Event) -> None:
        if isinstance(event, FilesRead):
            # Relative paths let the checkout move.
            paths = (path if is_installed(path) else os.path.relpath(path, self._home) for path in event.digests)
            self._journal.add_reads(strict(dict(zip(paths, event.digests.values(), strict=True))))
        elif isinstance(event, Fault):
            self._journal.add_fault(event._replace(message=strict(event.message)))
        else:
            self._note(event.text)

    def _note(self, text: str) -> None:
        if len(self._prepared.notes) < _MAX_NOTES:
            self._prepared.notes.append(text)
            self._console.note(text)

    def _record(self, sweep: Sweep, case: Case, outcome: Outcome) -> None:
        result: Any = {"id": case.id, "suite": case.suite, "name": case.name, "device": case.device}
        result["axes"] = case.axes
        result |= outcome
        if outcome["status"] in BAD_STATUSES:
            result["rerun"] = rerun_command(sweep, case, self._prepared.selection, self._prepared.options)
            self._failures += 1
        self._journal.add(case.position, result)
        self._show(case.position, result)

    def _show(self, position: int, result: Result) -> None:
        self._coverage.add(result)
        self._console.add(position, result)
