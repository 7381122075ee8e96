"""Tells when a worker must be replaced because its cases have used up its descriptors or its memory."""

import re
import time

from orchestrator.model.result import Outcome
from orchestrator.process import system

_INTERVAL = 0.1  # seconds between measurements of memory, which take longer than some cases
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
        self._first: dict[str, int] = {}
        self._next = 0.0

    def leaked(self, *, has_own_kernel: bool) -> str | None:
        """What has grown, since the first case ended, by half of all that was left of it."""
        usage = system.descriptor_usage() if has_own_kernel else {}
        if (now := time.monotonic()) >= self._next:
            self._next = now + _INTERVAL
            usage = system.descriptor_usage() | system.memory_usage()
        for name, (used, limit) in usage.items():
            first = self._first.setdefault(name, used)
            if used - first > max(limit - first, 0) / 2:
                return name
        return None
