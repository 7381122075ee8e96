"""Decides whether an attempt is a case's last, and collects the cases that have finished."""

from typing import NamedTuple

from orchestrator.model.case import MAX_CRASH_BUNDLES, Case
from orchestrator.model.events import Event
from orchestrator.model.result import FOREIGN_KINDS, Outcome, error
from orchestrator.schedule.lane import Lane, lost_during
from orchestrator.schedule.policy import is_unexpected, settle
from orchestrator.schedule.ticket import Source, Ticket

_FOREGONE_PER_TICK = 2000


class Finished(NamedTuple):
    source: Source
    case: Case
    outcome: Outcome


class Ledger:
    def __init__(self, retries: int, events: list[Event], *, strict: bool, bundles: bool) -> None:
        self._events = events
        self.finished: list[Finished] = []
        self._retries, self._strict = retries, strict
        self._bundles_left = MAX_CRASH_BUNDLES if bundles else 0

    def settle_foregone(self, lane: Lane) -> None:
        for _ in range(min(lane.waiting, _FOREGONE_PER_TICK) if lane.is_ready else 0):
            if not (outcome := lane.foregone_outcome(lane.peek())):
                return
            ticket = lane.pop()
            # A retry that cannot run changes nothing.
            outcome = ticket.doubtful_crash or (ticket.earlier[-1] if ticket.earlier else outcome)
            if not ticket.case.bundle_only:
                self.finished.append(Finished(ticket.progress.source, ticket.case, outcome))

    def conclude(self, lane: Lane, ticket: Ticket, outcome: Outcome, *, lost: bool = False) -> None:
        """`lost` says that the worker died or hung."""
        if ticket.case.bundle_only or ticket.recalled:
            return
        if ticket.ran_after and not ticket.doubtful_crash:
            ticket.doubtful_crash = outcome
            lane.put_back([ticket])
            return
        outcome = self._weigh_doubtful_crash(ticket, outcome)
        unexpected = is_unexpected(ticket.case, outcome)
        if unexpected and len(ticket.earlier) < self._retries:
            ticket.earlier += (outcome,)
            ticket.failed_on = outcome.get("unit")
            lane.put_back([ticket])
            return
        ticket.progress.note(outcome["duration"], lost=unexpected and outcome["kind"] == "device")
        if lost and unexpected and outcome["kind"] not in FOREIGN_KINDS:
            self._ask_for_bundle(ticket, lane)
        earlier = ticket.earlier
        if (seen := ticket.interrupted) and seen["kind"] != "device":
            # The kernel may be what brought the unit down, so a pass is `flaky`.
            earlier = (seen | error("device", lost_during(seen["message"])), *earlier)
        outcome = settle(ticket.case, outcome, earlier, fail_on_warnings=self._strict)
        self.finished.append(Finished(ticket.progress.source, ticket.case, outcome))

    def _weigh_doubtful_crash(self, ticket: Ticket, outcome: Outcome) -> Outcome:
        """If a case crashed only after other cases, its own outcome stands, and the run fails unless it has retries."""
        crash, history = ticket.doubtful_crash, ticket.ran_after
        if not (crash and history):
            return outcome
        ticket.doubtful_crash = ticket.ran_after = None
        if outcome["status"] == "skipped":
            return crash
        headline, has_passed = crash["message"].partition("\n")[0], outcome["status"] == "passed"
        if has_passed:
            ticket.earlier += (crash | {"message": f"{headline}, after {history.describe()}"},)
        if outcome.get("kind") != crash["kind"] and not (has_passed and self._retries):
            again = "passed" if has_passed else f"gave {outcome['kind']}"
            said = f"{ticket.case.id}, which then {again} in a fresh worker, first ended with: {headline}"
            fault = history.fault(said, crash.get("log", ""))
            self._events.append(fault._replace(sweeps=[*fault.sweeps, ticket.case.sweep]))
        return outcome

    def excuse(self, lane: Lane, ticket: Ticket, outcome: Outcome, *, lost: bool, last: bool) -> None:
        """Of a case whose unit went down. It runs once more: at once, or `last`, in case it is what ruins units."""
        if ticket.case.bundle_only or ticket.recalled:
            return
        if not ticket.doubtful_crash:
            ticket.ran_after = None  # the unit explains the crash
        if not ticket.interrupted:
            ticket.interrupted, ticket.failed_on = outcome, outcome.get("unit")
            if last:
                lane.put_last(ticket)
            else:
                lane.put_back([ticket])
        elif outcome["kind"] in ("device", ticket.interrupted["kind"]):  # the same twice is no accident
            self.conclude(lane, ticket, outcome, lost=lost)
        else:
            self.conclude(lane, ticket, outcome | error("device", lost_during(outcome["message"]), outcome["duration"]))

    def _ask_for_bundle(self, ticket: Ticket, lane: Lane) -> None:
        """A dead worker wrote none, so the next one makes the inputs again. Of a glob, nobody knows which."""
        if self._bundles_left and not isinstance(ticket.case.inputs, list):
            self._bundles_left -= 1
            lane.put_back([Ticket(ticket.progress, ticket.case._replace(bundle_only=True))])
