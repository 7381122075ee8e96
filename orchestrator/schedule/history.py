"""The cases that a worker has run, any of which may have damaged its memory."""

from collections import deque

from orchestrator.model.case import Case
from orchestrator.model.events import Fault

_NAMED = 10


class History:
    def __init__(self) -> None:
        self.count = 0
        self._latest: deque[Case] = deque(maxlen=_NAMED)
        self._sweeps: dict[str, None] = {}

    def add(self, case: Case) -> None:
        self.count += 1
        self._latest.append(case)
        self._sweeps[case.sweep] = None

    def describe(self) -> str:
        ids = ", ".join(case.id for case in self._latest)
        if self.count <= _NAMED:
            return ids
        sweeps = list(self._sweeps)
        more = f" and {len(sweeps) - _NAMED:,} more" if len(sweeps) > _NAMED else ""
        return f"{self.count:,} cases of {', '.join(sweeps[:_NAMED])}{more}, ending with {ids}"

    def fault(self, what_happened: str, log: str) -> Fault:
        message = f"{what_happened}. The earlier cases in that worker may be the cause: {self.describe()}"
        return Fault(f"{message}\n{log}".rstrip(), list(self._sweeps))
