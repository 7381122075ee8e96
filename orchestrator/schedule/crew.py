"""Which workers there are, and at which units.

Nothing here waits for a lock, and a unit keeps its locks only while it has workers or is recovering. A unit that is
refused one loses its workers, and so the locks that it had. That is why runs cannot deadlock.
"""

import time

from orchestrator.model.events import Event
from orchestrator.process.channel import Assignment
from orchestrator.schedule.claim import describe_lock_error
from orchestrator.schedule.lane import Lane
from orchestrator.schedule.notices import notify
from orchestrator.schedule.seat import Seat
from orchestrator.schedule.unit import Unit
from orchestrator.schedule.worker import WorkerPool

_SILENT_WAIT = 1  # seconds
_REMINDER = 300


class Crew:
    def __init__(
        self, lanes: list[Lane], pool: WorkerPool, assignment: Assignment, jobs: int, events: list[Event]
    ) -> None:
        self._events = events
        self._watched: list[Seat] = []  # whose workers are exiting, and should do so cleanly
        self.pool = pool
        self.seats: list[Seat] = []
        self.units = [unit for lane in lanes for unit in lane.units]
        self._lanes, self._assignment, self._jobs = lanes, assignment, jobs
        self._next_notice: dict[Lane, float] = {}  # of those that wait for another run

    @property
    def room(self) -> int:
        return self._jobs - sum(unit.jobs for unit in self.units)

    def hire(self) -> None:
        room = self.room
        for lane in self._lanes:
            seats = [seat for seat in self.seats if seat.lane is lane and seat.unit.is_open]
            if lane.needs_fresh_worker:
                seats = [seat for seat in seats if not seat.history.count]
            if room <= 0 or any(seat.is_idle for seat in seats):
                continue
            wanted = min(lane.waiting - sum(not seat.opened for seat in seats), room)
            units = [unit for unit in lane.units if unit.is_open and unit.has_room] if wanted > 0 else []
            while units and wanted:
                unit = min(units, key=lambda unit: (len(unit.seats), unit.faults_in_a_row, not unit.claim))
                if unit.has_room and self.lock(lane, unit):
                    self.seat(lane, unit)
                    wanted, room = wanted - 1, room - 1
                else:
                    units.remove(unit)
            self._tell_of_waiting(lane)

    def seat(self, lane: Lane, unit: Unit) -> Seat:
        seat = Seat(lane, unit, self.pool, self._assignment)
        self.seats.append(seat)
        unit.seats.append(seat)
        return seat

    def lock(self, lane: Lane, unit: Unit) -> bool:
        """Take the locks that the unit needs now, or else take its workers away."""
        try:
            if unit.take_locks():
                return True
        except OSError as error:
            self.set_aside(lane, unit, describe_lock_error(error))
        self.clear(unit)
        return False

    def _tell_of_waiting(self, lane: Lane) -> None:
        refused = [unit for unit in lane.units if unit.claim.refused and unit.unavailable is None]
        now = time.monotonic()
        if not refused or not lane.waiting or any(unit.seats for unit in lane.units):
            self._next_notice.pop(lane, None)
        elif now > self._next_notice.setdefault(lane, now + _SILENT_WAIT):
            self._next_notice[lane] = now + _REMINDER
            units = ", ".join(unit.setup.label + " or its reference's device" * bool(unit.loan) for unit in refused)
            notify(f"waiting for {units}, which another run is using (it holds {refused[0].claim.refused})")

    def remove(self, seat: Seat, *, damaged: bool = False) -> None:
        """Its worker is dead or about to exit. The cases that it held go back to the queue.

        A worker that dies as it exits fails the run, unless it is known to be `damaged`.
        """
        self.seats.remove(seat)
        seat.unit.seats.remove(seat)
        seat.lane.put_back(seat.tickets)
        if not seat.worker.stopped:
            seat.worker.dismiss()
            seat.unit.leaving.append(seat.worker)
            if seat.history.count and not (damaged or seat.unit.recovery):
                seat.worker.is_exit_checked = True
                self._watched.append(seat)

    def evict(self, seat: Seat) -> None:
        """Whatever it was running starts again elsewhere, and nothing is held against that case."""
        if not seat.is_idle:
            seat.worker.kill()
        self.remove(seat)

    def clear(self, unit: Unit) -> None:
        for seat in list(unit.seats):
            self.evict(seat)

    def set_aside(self, lane: Lane, unit: Unit, cause: str) -> None:
        self.clear(unit)
        unit.unavailable = cause
        lane.review()
        if unit.name is not None or lane.info:  # of a device that is simply absent, its cases tell
            notify(f"{unit.setup.label} is set aside: {cause}")

    def see_off(self) -> None:
        for unit in self.units:
            if unit.leaving:
                unit.leaving = [worker for worker in unit.leaving if not worker.has_left()]
        for seat in [seat for seat in self._watched if seat.worker.stopped]:
            self._watched.remove(seat)
            if seat.worker.bad_exit:
                ending, printed = seat.worker.bad_exit
                self._events.append(seat.history.fault(f"a worker {ending} as it closed", printed))

    def release_locks(self) -> None:
        for lane in self._lanes:
            for unit in lane.units:
                if unit.loan and not _needs_loan(lane, unit):
                    unit.loan = frozenset()
                    if unit.claim and unit.seats:
                        self.lock(lane, unit)
                if unit.claim and not (unit.seats or unit.leaving or unit.recovery):
                    unit.claim.close()


def _needs_loan(lane: Lane, unit: Unit) -> bool:
    tickets = [seat.tickets[0] for seat in unit.seats if seat.tickets] + ([lane.peek()] if lane.waiting else [])
    return bool(unit.leaving) or any(ticket.progress is unit.borrower for ticket in tickets)
