"""Keeps the workers fed and watches over them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.model.events import Event
from orchestrator.model.lab import Nature
from orchestrator.model.result import Outcome
from orchestrator.process.channel import Assignment, Reply
from orchestrator.process.system import usable_cores, wait_for
from orchestrator.schedule.crew import Crew
from orchestrator.schedule.dispatch import Dispatcher
from orchestrator.schedule.lane import Lane
from orchestrator.schedule.ledger import Finished, Ledger
from orchestrator.schedule.memory import MemoryBudget
from orchestrator.schedule.recovery import Recovery, Suspect
from orchestrator.schedule.seat import Reach, Seat
from orchestrator.schedule.ticket import Source
from orchestrator.schedule.unit import Unit
from orchestrator.schedule.worker import WorkerPool

__all__ = ["Finished", "Limits", "Supervisor"]

_TICK_MS = 20
_QUIET_TICK_MS = 250  # while a case has the machine
_BRISK_TICK_MS = 2  # while all wait for a worker to exit
_NAP = 0.015  # seconds


@dataclass(frozen=True)
class Limits:
    jobs: int
    slots: Mapping[str, int | None]  # for each unit of each device
    retries: int = 0
    strict: bool = False


class Supervisor:
    def __init__(self, sources: Sequence[Source], pool: WorkerPool, assignment: Assignment, limits: Limits) -> None:
        self.lanes = [
            Lane(
                device,
                [Unit(setup, limits.slots[device], pool) for setup in assignment.setup(device).units],
                [source for source in sources if source.device == device],
            )
            for device in dict.fromkeys(source.device for source in sources)
        ]
        self.events: list[Event] = []  # for the caller to take, before the results that were yielded with them
        self._crew = Crew(self.lanes, pool, assignment, limits.jobs, self.events)
        self._dispatcher = Dispatcher(self.lanes, self._crew)
        self._ledger = Ledger(limits.retries, self.events, strict=limits.strict, bundles=assignment.bundles)
        self._memory = MemoryBudget()
        self._cores = min(limits.jobs, usable_cores())

    def run(self) -> Iterator[list[Finished]]:
        """Yields what has finished, at least every tick. To stop early, stop iterating and close the pool."""
        crew, ledger = self._crew, self._ledger
        while self._has_work():
            if not self._is_quiet():
                self._arrange()
            self._memory.grant(crew.seats)
            self._share_cores()
            if not ledger.finished and self._has_work():
                self._wait()
            for seat in list(crew.seats):
                if seat in seat.unit.seats:  # a neighbour's fault may have cost it its place
                    self._attend(seat)
            finished, ledger.finished = ledger.finished, []
            yield finished

    def _has_work(self) -> bool:
        return any(lane.waiting for lane in self.lanes) or any(
            unit.seats or unit.leaving or unit.recovery or unit.claim for unit in self._crew.units
        )

    def _is_quiet(self) -> bool:
        """While a case has the machine, the supervisor only watches."""
        return any(seat.reach == Reach.MACHINE for seat in self._crew.seats)

    def _arrange(self) -> None:
        crew = self._crew
        crew.see_off()
        for lane in self.lanes:
            self._ledger.settle_foregone(lane)
        for unit in crew.units:
            if unit.recovery:
                unit.recovery.advance()
        self._dispatcher.dismiss_idle()
        if claimant := self._dispatcher.claimant():
            # What has finished is written first, so that this too is out of the way.
            if all(unit.is_still for unit in crew.units) and not self._ledger.finished:
                claimant.give([claimant.lane.pop()], Reach.MACHINE)
        else:
            for seat in crew.seats:
                self._dispatcher.feed(seat)
            crew.hire()
            self._dispatcher.make_room_for_fresh_workers()
        crew.release_locks()

    def _share_cores(self) -> None:
        """Cores that no worker is using go to threads in the others."""
        busy = [seat for seat in self._crew.seats if seat.tickets and not self._memory.is_waiting(seat)]
        for seat in busy:
            seat.worker.beacon.cores = max(self._cores // len(busy), 1)

    def _wait(self) -> None:
        seats = self._crew.seats
        if seats and all(len(seat.tickets) > 32 and seat.queued_seconds > 2 * _NAP for seat in seats):
            time.sleep(_NAP)  # lets replies gather, so that each does not cost a wake-up
        is_seeing_off = not any(seat.tickets for seat in seats) and any(unit.leaving for unit in self._crew.units)
        tick = _QUIET_TICK_MS if self._is_quiet() else _BRISK_TICK_MS if is_seeing_off else _TICK_MS
        workers = [seat.worker for seat in seats]
        wait_for([each.replies for each in workers], [each.requests for each in workers if each.unsent], tick)

    def _attend(self, seat: Seat) -> None:
        worker = seat.worker
        if worker.unsent:
            worker.flush()
        gone = worker.is_gone()  # asked first, so that all that it sent before dying is read below
        for reply, payload in worker.receive():
            seat.last_heard = time.monotonic()
            if reply == Reply.DONE:
                self._take_outcome(seat, payload)
                continue
            self._answer(seat, reply, payload)
            if seat not in seat.unit.seats:
                return
        if gone or seat.is_overdue():
            ending, printed = worker.kill(hung=not gone)
            if seat.opened:
                if not (outcome := seat.blame(ending, printed, hung=not gone)) and seat.history.count:
                    what = f"{ending} between cases" if gone else "hung between cases"
                    self.events.append(seat.history.fault(f"a worker {what}", printed))
                self._replace(seat, outcome, lost=True, hung=not gone)
            else:
                self._note_failed_opening(seat, seat.describe_failed_opening(ending, printed, hung=not gone))

    def _take_outcome(self, seat: Seat, outcome: Outcome | None) -> None:
        unit, reach, ticket = seat.unit, seat.reach, seat.finish()
        if not outcome:
            return None
        seat.has_finished_one, unit.faults_in_a_row = True, 0
        if not ticket.case.bundle_only:
            seat.history.add(ticket.case)
        if unit.name is not None:
            outcome["unit"] = unit.name
        if reach == Reach.UNIT and ticket.case.exclusive and outcome.get("time", {}).get("clock") == "host":
            # Busy cores may have spoiled this time, whatever the device said. Any other failure stands.
            unit.nature = unit.nature and unit.nature._replace(timed_off_host=False)
            if outcome.get("kind") in (None, "regression"):
                return seat.lane.put_back([ticket])
        return self._ledger.conclude(seat.lane, ticket, outcome)

    def _answer(self, seat: Seat, reply: Reply, payload: Any) -> None:
        if reply == Reply.OPENED:
            self._note_opening(seat, *payload)
        elif reply == Reply.UNAVAILABLE:
            self._note_failed_opening(seat, payload)
        elif reply == Reply.RETIRING:
            self._replace(seat, payload)
        elif reply == Reply.EXHAUSTED:
            self._replace(seat, payload, exhausted=True)
        elif reply == Reply.EVENT:
            self.events.append(payload)
        elif reply == Reply.NEEDS_MEMORY:
            self._memory.ask(seat, payload)
        elif reply == Reply.NEEDS_LOCKS:
            seat.unit.loan, seat.unit.borrower = payload, seat.tickets[0].progress
            if self._crew.lock(seat.lane, seat.unit):
                seat.worker.beacon.grant()

    def _note_opening(self, seat: Seat, said: dict[str, Any], nature: Nature) -> None:
        unit = seat.unit
        seat.opened, unit.nature = True, unit.nature or nature
        seat.lane.note_opening(unit, said)
        if unit.recovery and unit.recovery.probe is seat:
            unit.recovery.note_opening()
            if seat in unit.seats and self._crew.room < 0:  # another unit has taken over its job
                self._crew.remove(seat)
        if unit.seats and not unit.recovery:
            self._crew.lock(seat.lane, unit)  # now that it has said what it is

    def _note_failed_opening(self, seat: Seat, cause: str) -> None:
        unit = seat.unit
        self._crew.remove(seat)
        if unit.recovery:
            if unit.recovery.probe is seat:
                unit.recovery.note_failed_opening(cause)
        elif unit.seats:
            unit.slots = len(unit.seats)  # a unit that takes no further worker goes on with those that it has
        else:
            Recovery(seat.lane, unit, self._crew, self._ledger).note_failed_opening(cause)

    def _replace(
        self, seat: Seat, outcome: Outcome | None, *, lost: bool = False, hung: bool = False, exhausted: bool = False
    ) -> None:
        """Its worker is of no more use. `outcome` is that of the case that it was running, if any."""
        lane, unit = seat.lane, seat.unit
        ticket = seat.finish() if outcome else None
        # A failure that `xfail` covers must not hide what the earlier cases have done to the worker.
        self._crew.remove(seat, damaged=bool(ticket and (exhausted or not ticket.case.xfail)))
        if not (outcome and ticket):
            return
        if (exhausted or (lost and not hung)) and seat.history.count:
            ticket.ran_after = seat.history
        if unit.name is not None:
            outcome["unit"] = unit.name
        if unit.can_fail:
            recovery = unit.recovery or Recovery(lane, unit, self._crew, self._ledger)
            recovery.add(Suspect(ticket, outcome, lost), hung=hung)
        else:
            self._ledger.conclude(lane, ticket, outcome, lost=lost)
