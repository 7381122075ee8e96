"""Tells when a worker must be replaced because its cases have used up its descriptors or its memory."""

import re
import time

from orchestrator.model.result import Outcome
from orchestrator.process import system

_INTERVAL = 0.02  # seconds between measurements
# Libraries have no common exception for this, and a device's memory cannot be measured from here.
_EXHAUSTED = re.compile(
    r"MemoryError|bad_alloc|out.?of.?(\w+.)?(memory|resources)|resource.exhausted|allocat\w*.(memory|failure)"
    r"|(failed|unable) to (allocate|map segment)|too many open files|can't start new thread|temporarily unavailable",
    re.IGNORECASE,
)


def ran_out(outcome: Outcome) -> bool:
    """Whether a case ended for lack of something that earlier cases may have leaked."""
    return outcome["status"] == "error" and bool(_EXHAUSTED.search(outcome["message"].partition("\n\n")[0]))


class LeakWatch:
    def __init__(self) -> None:
        self._first: dict[str, tuple[int, int]] = {}
        self._next = 0.0

    def leaked(self) -> str | None:
        """What has grown, since the first case ended, by half of all that was left of it."""
        if (now := time.monotonic()) < self._next:
            return None
        self._next = now + _INTERVAL
        usage = system.resource_usage()
        self._first = self._first or usage
        for name, (used, limit) in usage.items():
            first, _ = self._first.get(name, (used, limit))
            if used - first > max(limit - first, 0) / 2:
                return name
        return None
