"""Cases, as the supervisor keeps track of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from orchestrator.model.case import Case
from orchestrator.model.result import Outcome
from orchestrator.schedule.history import History

MAX_LOSSES_IN_A_ROW = 20

_BATCH_SECONDS = 0.1
_MAX_BATCH = 400


class Source(Protocol):
    """A run of related cases on one device."""

    device: str
    required: bool
    count: int

    def cases(self, info: Mapping[str, Any] | None = None) -> Iterator[Case]: ...


@dataclass(slots=True)
class Progress:
    """How one source's cases have gone so far."""

    source: Source
    done: int = 0
    pace: float = 0.0  # recent seconds for each case
    seconds: float = 0.0  # of all its cases
    losses: int = 0  # cases in a row that lost their device

    def note(self, seconds: float, *, lost: bool) -> None:
        self.done += 1
        self.seconds += seconds
        self.pace = max(seconds, 0.9 * self.pace + 0.1 * seconds)
        if self.losses < MAX_LOSSES_IN_A_ROW:
            self.losses = self.losses + 1 if lost else 0

    @property
    def mean_seconds(self) -> float:
        return self.seconds / max(self.done, 1)

    @property
    def batch_size(self) -> int:
        """Small until the cases have shown themselves to be quick."""
        return max(1, min(_MAX_BATCH, self.done, int(_BATCH_SECONDS / (self.pace + 1e-9))))


@dataclass(slots=True)
class Ticket:
    """A case on its way through the supervisor."""

    progress: Progress
    case: Case
    earlier: tuple[Outcome, ...] = ()  # of the attempts that failed
    interrupted: Outcome | None = None  # of the attempt during which its unit went down
    failed_on: str | None = None  # the unit of its last attempt
    ran_after: History | None = (
        None  # of the worker that it has crashed or run out of memory in, until that is dealt with
    )
    doubtful_crash: Outcome | None = None  # which may be the fault of those cases, so it runs in a fresh worker next
    recalled: bool = False  # it only keeps the place of a case that another worker has taken over

    @property
    def is_plain(self) -> bool:
        """Whether it may travel in a batch, to any worker."""
        return not (self.case.exclusive or self.interrupted or self.earlier or self.doubtful_crash)

    @property
    def has_foreign_reference(self) -> bool:
        reference, device = self.case.reference, self.case.device
        return isinstance(reference, dict) and reference.get("device", device) != device
