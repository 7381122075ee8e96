"""Puts the files that hosts send into the results folder, within the one limit on failure bundles."""

import shutil
from pathlib import Path

from orchestrator.execute.artifacts import Artifacts
from orchestrator.model.case import FAILURES
from orchestrator.model.result import Outcome
from orchestrator.process.channel import Assignment
from orchestrator.schedule.parcels import Piece


class Landing:
    def __init__(self, assignment: Assignment) -> None:
        self._results = Path(assignment.output)
        self._limit = Artifacts(assignment)
        self._admitted: dict[str, bool] = {}  # for each case's folder

    def has_room(self) -> bool:
        return self._limit.has_room_for_failure(0)

    def add(self, piece: Piece) -> None:
        parent, name, _ = piece.name.split("/", 2)
        if (folder := f"{parent}/{name}") not in self._admitted:
            self._admitted[folder] = parent != FAILURES or self.has_room()
        if self._admitted[folder]:
            try:
                piece.write(self._results)
            except OSError:  # such as a full disk, which must not change a verdict
                self._admitted[folder] = False
                shutil.rmtree(self._results / folder, ignore_errors=True)

    def checked(self, outcome: Outcome) -> Outcome:
        """Naming only the folders that are here."""
        if "artifacts" in outcome and (arrived := list(filter(self._admitted.get, outcome.pop("artifacts")))):
            outcome["artifacts"] = arrived
        return outcome
