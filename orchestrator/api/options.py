"""How to run, as opposed to what."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.model.errors import Place, refusal


class RunOptions(NamedTuple):
    output: Path
    jobs: int | None = None  # default: one for each core
    seed: int | None = None  # default: 0, or with `failed` or `resume` that of the last run
    maxfail: int | None = None
    retries: int = 0
    strict: bool = False
    keep: bool = False
    failed: bool = False
    baseline: Path | None = None
    resume: bool = False
    scheduler: str | None = None
    depends_on: Sequence[str] = ()
    assume_unchanged: bool = False

    def check(self) -> None:
        for name, least in (("jobs", 1), ("seed", 0), ("maxfail", 1), ("retries", 0)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value < 2**63):
                raise refusal(Place(f"--{name}"), f"this must be a whole number from {least} up, not {value}")
        if self.scheduler is not None and not (isinstance(self.scheduler, str) and self.scheduler.strip()):
            raise refusal(Place("--scheduler"), "give the address of a Dask scheduler, such as tcp://lab:8786")
        if self.assume_unchanged and not self.resume:
            raise refusal(Place("--assume-unchanged"), "this has an effect only with --resume")
        for path in self.depends_on:
            if not os.path.exists(path):
                raise refusal(Place("--depends-on"), f"there is no file or folder '{path}'")
