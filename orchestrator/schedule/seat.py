"""A worker at work on one unit: the cases that it holds, and what it means when it dies or goes quiet."""

import enum
import math
import time
from collections import deque
from dataclasses import replace

from orchestrator.model.result import Outcome, error
from orchestrator.process.beacon import Phase
from orchestrator.process.channel import Assignment
from orchestrator.schedule.history import History
from orchestrator.schedule.lane import Lane
from orchestrator.schedule.ticket import Ticket
from orchestrator.schedule.unit import Unit
from orchestrator.schedule.worker import OPEN_TIMEOUT, WorkerPool

# Seconds for the phases that a case's own timeout does not cover.
_LEAST_TIME = {Phase.BUILD: 3600, Phase.BUNDLE: 600, Phase.IMPORT: 60, Phase.WAIT: math.inf}
_LONG = 0.2  # seconds, after which a case must not keep others waiting
_IDLE_SLACK = 10  # seconds for a worker to take up a case, beyond that case's timeout


class Reach(enum.IntEnum):
    """What a case has to itself."""

    SLOT = 0
    UNIT = enum.auto()
    MACHINE = enum.auto()


class Seat:
    def __init__(self, lane: Lane, unit: Unit, pool: WorkerPool, assignment: Assignment) -> None:
        self.lane, self.unit, self.worker = lane, unit, pool.take(unit.setup.env)
        self.reach = Reach.SLOT  # of the case that it runs
        self.memory = 0  # the bytes granted to that case
        self.tickets: deque[Ticket] = deque()
        self.history = History()
        self._given = 0
        self.opened = self.has_finished_one = False
        self.last_heard = time.monotonic()
        self.worker.send(assignment.at(unit.setup))

    @property
    def is_idle(self) -> bool:
        return self.opened and not self.tickets

    def give(self, tickets: list[Ticket], reach: Reach = Reach.SLOT) -> None:
        self.reach = reach
        if not self.tickets:
            self.last_heard = time.monotonic()
        self.tickets += tickets
        self._given += len(tickets)
        self.worker.send([tuple(ticket.case) for ticket in tickets])  # plain tuples are quicker to pickle

    def finish(self) -> Ticket:
        self.reach, self.memory = Reach.SLOT, 0
        return self.tickets.popleft()

    def recall(self) -> list[Ticket]:
        """Take back the cases that wait behind a long one. Should the worker begin one even so, that does not count."""
        if not self.has_backlog or not self.is_held_up:
            return []
        self.worker.beacon.recalled = self._given
        first, *waiting = self.tickets
        self.tickets = deque([first, *(replace(ticket, recalled=True) for ticket in waiting)])
        return [ticket for ticket in waiting if not ticket.recalled]

    @property
    def queued_seconds(self) -> float:
        """About how long the cases that it holds will take. It must hold some."""
        return len(self.tickets) * self.tickets[0].progress.mean_seconds

    @property
    def has_backlog(self) -> bool:
        return len(self.tickets) > 1 and not self.tickets[-1].recalled

    @property
    def is_held_up(self) -> bool:
        return self.worker.beacon.elapsed > _LONG and self._phase() not in (Phase.IDLE, Phase.IMPORT)

    def _phase(self) -> Phase:
        """Of the oldest case that it holds."""
        beacon = self.worker.beacon
        return beacon.phase if self.tickets and beacon.position == self.tickets[0].case.position else Phase.IDLE

    def _limit(self, phase: Phase) -> float:
        return max(self.tickets[0].case.timeout, _LEAST_TIME.get(phase, 0))

    def is_overdue(self) -> bool:
        quiet = time.monotonic() - self.last_heard
        if not self.tickets:
            return not self.opened and quiet > OPEN_TIMEOUT
        phase = self._phase()
        if phase == Phase.IDLE:
            return quiet > self._limit(phase) + _IDLE_SLACK and self.worker.beacon.elapsed > _IDLE_SLACK
        return self.worker.beacon.elapsed > self._limit(phase)

    def describe_failed_opening(self, ending: str, printed: str, *, hung: bool) -> str:
        what = f"did not open it within {OPEN_TIMEOUT} s" if hung else f"{ending} while opening it"
        return f"the worker {what}\n{printed}".rstrip()

    def blame(self, ending: str, printed: str, *, hung: bool) -> Outcome | None:
        """The outcome of the case that the dead worker was running, or None if it had not begun one."""
        phase = self._phase()
        if not self.tickets or (phase == Phase.IDLE and self.has_finished_one):
            return None
        message = f"no result after {self._limit(phase):g} s" if hung else f"the worker {ending}"
        kind = {Phase.KERNEL: "timeout" if hung else "crash", Phase.IDLE: "device"}.get(phase, "setup")
        outcome = error(kind, f"{message} {phase.activity}", round(time.monotonic() - self.last_heard, 6))
        if printed:
            outcome["log"] = printed
        return outcome
