"""The files that cases leave in the results folder."""

import contextlib
from pathlib import Path

from orchestrator.model.case import ARTIFACTS, CASE_FOLDER, FAILURES, REPLAY, Case
from orchestrator.model.folders import remove_bundle
from orchestrator.process.channel import Assignment

MAX_FAILURES = 100
MAX_FAILURE_BYTES = 256 << 20


class Artifacts:
    def __init__(self, assignment: Assignment) -> None:
        self._results, self._older = Path(assignment.output), assignment.older_bundles
        self.keep = assignment.keep
        self._full = not assignment.bundles
        self._sizes: dict[Path, int] = {}
        self._made: dict[str, None] = {}

    def folder(self, case: Case, parent: str = ARTIFACTS) -> Path:
        relative = f"{parent}/{case.folder_name}"
        (self._results / relative).mkdir(parents=True, exist_ok=True)
        self._made[relative] = None
        return self._results / relative

    def take_made(self) -> list[str]:
        """The folders that were used since the last call."""
        made, self._made = list(self._made), {}
        return made

    def discard_bundle(self, case: Case) -> None:
        relative = f"{FAILURES}/{case.folder_name}"
        remove_bundle(self._results / relative)
        self._made.pop(relative, None)
        self._sizes.pop(self._results / relative, None)

    def has_room_for_failure(self, size: int, *, new: bool = True) -> bool:
        """Whether that many more bytes fit, and if they are for a `new` bundle, one more of those."""
        if self._full or size > MAX_FAILURE_BYTES:
            return False
        failures = self._results / FAILURES
        # A bundle is measured once it is finished, which its suite file shows.
        bundles = [path for path in failures.glob("*") if CASE_FOLDER.fullmatch(path.name)]
        bundles = [path for path in bundles if f"{FAILURES}/{path.name}" not in self._older]
        for bundle in bundles:
            if bundle not in self._sizes and (bundle / REPLAY).exists():
                with contextlib.suppress(OSError):
                    self._sizes[bundle] = sum(file.stat().st_size for file in bundle.rglob("*"))
        self._full = new and len(bundles) >= MAX_FAILURES
        return not self._full and sum(self._sizes.values()) + size <= MAX_FAILURE_BYTES
