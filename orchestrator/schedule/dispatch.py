"""Which worker gets which cases, and when."""

from orchestrator.schedule.crew import Crew
from orchestrator.schedule.lane import Lane
from orchestrator.schedule.seat import Reach, Seat
from orchestrator.schedule.ticket import Ticket


class Dispatcher:
    """No case passes the one at the head of its lane, so one that needs room to itself only waits for work to end."""

    def __init__(self, lanes: list[Lane], crew: Crew) -> None:
        self._lanes, self._crew = lanes, crew

    def claimant(self) -> Seat | None:
        """A worker that is free for a case that needs the machine. While there is one, no other gets work."""
        for seat in self._crew.seats:
            if seat.is_idle and (ticket := _next_for(seat)) and _reach(ticket, seat) == Reach.MACHINE:
                return seat
        return None

    def feed(self, seat: Seat) -> None:
        lane, unit = seat.lane, seat.unit
        if unit.slots != 1 or len(lane.units) > 1:
            lane.put_back(seat.recall())
        if not (first := _next_for(seat)):
            return
        if first.is_plain:
            self._give_batch(seat, first)
        elif seat.is_idle and (reach := _reach(first, seat)) != Reach.MACHINE and (not reach or unit.is_still):
            seat.give([lane.pop()], reach)

    def _give_batch(self, seat: Seat, first: Ticket) -> None:
        lane, progress = seat.lane, first.progress
        # Quick cases are sent ahead, but the last ones are shared out so that the workers finish together.
        size = min(progress.batch_size, max(lane.waiting // (2 * len(self._crew.seats)), 1))
        if len(seat.tickets) >= size or seat.is_held_up or (seat.tickets and seat.tickets[-1].progress is not progress):
            return
        batch: list[Ticket] = []
        while len(batch) < size and lane.waiting:
            ticket = lane.peek()
            if ticket.progress is not progress or not ticket.is_plain or lane.foregone_outcome(ticket):
                break
            batch.append(lane.pop())
        seat.give(batch)

    def dismiss_idle(self) -> None:
        for seat in list(self._crew.seats):
            if seat.is_idle and not seat.lane.waiting and not self._may_be_needed(seat):
                self._crew.remove(seat)

    def make_room_for_fresh_workers(self) -> None:
        """Dismiss an idle worker that keeps its lane from starting the fresh one that the next case needs."""
        for lane in self._lanes:
            seats = [seat for seat in self._crew.seats if seat.lane is lane] if lane.needs_fresh_worker else []
            if all(seat.history.count for seat in seats) and (idle := [seat for seat in seats if seat.is_idle]):
                self._crew.remove(idle[0])

    def _may_be_needed(self, idle: Seat) -> bool:
        """Cases may yet be recalled from its neighbours, and no other device is waiting for its place."""
        backlog = any(seat.lane is idle.lane and seat.has_backlog for seat in self._crew.seats)
        return backlog and not any(lane.waiting for lane in self._lanes)


def _next_for(seat: Seat) -> Ticket | None:
    """The case at the head of its lane, if that may run at its unit."""
    lane, unit = seat.lane, seat.unit
    if not (lane.waiting and seat.opened and unit.is_open) or lane.foregone_outcome(ticket := lane.peek()):
        return None
    if ticket.doubtful_crash:
        return None if seat.history.count else ticket
    if ticket.failed_on is not None and ticket.failed_on == unit.name:
        elsewhere = any(other is not unit and other.seats and not other.recovery for other in lane.units)
        return None if elsewhere else ticket
    return ticket


def _reach(ticket: Ticket, seat: Seat) -> Reach:
    if not ticket.case.exclusive:
        return Reach.UNIT if ticket.interrupted else Reach.SLOT  # so that it alone is to blame if the unit goes down
    if ticket.has_foreign_reference:
        return Reach.MACHINE
    unit, info = seat.unit, seat.lane.info
    if info and info["kind"] == "cost-model":  # it has no time to disturb
        return Reach.SLOT
    # Without a lock, another device of this run might be the same hardware.
    return Reach.UNIT if unit.claim and unit.nature and unit.nature.timed_off_host else Reach.MACHINE
