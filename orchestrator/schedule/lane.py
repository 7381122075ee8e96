"""One device: the queue of its cases, and its units."""

import itertools
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.model.result import Outcome, error, skipped, strict
from orchestrator.schedule.notices import notify
from orchestrator.schedule.ticket import MAX_LOSSES_IN_A_ROW, Progress, Source, Ticket
from orchestrator.schedule.unit import Unit

__all__ = ["Lane", "Source"]


class Lane:
    def __init__(self, device: str, units: list[Unit], sources: Sequence[Source]) -> None:
        self.device, self.units = device, units
        self.waiting = sum(source.count for source in sources)  # cases that no worker holds
        self.info: dict[str, Any] | None = None  # for the reports; replaced when it changes
        self.unavailable: str | None = None
        self._said: dict[str, Any] | None = None  # by the first unit to open
        self._front: deque[Ticket] = deque()
        self._back: deque[Ticket] = deque()
        fresh = (
            Ticket(progress, case) for progress in map(Progress, sources) for case in progress.source.cases(self._said)
        )
        self._rest = itertools.chain(fresh, iter(self._back.popleft, None))

    @property
    def is_ready(self) -> bool:
        """Cases are made only once the device has answered, since overrides may read what it says."""
        return self.info is not None or self.unavailable is not None

    @property
    def needs_fresh_worker(self) -> bool:
        """Whether the next case must have a worker that has run nothing."""
        return bool(self._front and self._front[0].doubtful_crash)

    def peek(self) -> Ticket:
        if not self._front:
            self._front.append(next(self._rest))
        return self._front[0]

    def pop(self) -> Ticket:
        self.waiting -= 1
        return self._front.popleft()

    def put_back(self, tickets: Iterable[Ticket]) -> None:
        returned = [ticket for ticket in tickets if not ticket.recalled]
        self._front.extendleft(reversed(returned))
        self.waiting += len(returned)

    def put_last(self, ticket: Ticket) -> None:
        self._back.append(ticket)
        self.waiting += 1

    def note_opening(self, unit: Unit, said: dict[str, Any]) -> None:
        first = self._said = self._said or said
        if unit.description is None:
            unit.description = said["description"]
            if unit.description != first["description"]:
                notify(f"{unit.setup.label} is '{unit.description}', but another unit is '{first['description']}'")
            self.review()

    def review(self) -> None:
        """Bring `info` and `unavailable` up to date with the units."""
        is_pool = self.units[0].name is not None
        if all(unit.unavailable is not None for unit in self.units):
            causes = (f"unit {unit.name}: " * is_pool + f"{unit.unavailable}" for unit in self.units)
            self.unavailable = strict("\n".join(causes))
        if self._said:
            records = {unit.name: unit.record() for unit in self.units}
            self.info = self._said | ({"units": records} if is_pool else records[None])

    def foregone_outcome(self, ticket: Ticket) -> Outcome | None:
        """The outcome of a case that is not to be run."""
        case = ticket.case
        if case.problems:
            return error("setup", "\n".join(map(str, case.problems)))
        if case.skip:
            return skipped(case.skip)
        if self.unavailable is not None:
            message = f"{self.device} is not available: {self.unavailable}"
            if seen := ticket.interrupted:
                cause = f"{seen['message']}\n\n{message}"
                return seen | error("device", cause if seen["kind"] == "device" else lost_during(cause))
            # An optional device may be absent, but not get lost.
            return error("device", message) if ticket.progress.source.required or self.info else skipped(message)
        if ticket.progress.losses >= MAX_LOSSES_IN_A_ROW:
            return error("device", f"not run: {MAX_LOSSES_IN_A_ROW} cases in a row lost the device")
        return None


def lost_during(message: str) -> str:
    return f"the device was lost during this case, which gave: {message}"
