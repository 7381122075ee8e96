"""The cases of one template on one device."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.expression import Scope
from orchestrator.model.case import Case
from orchestrator.suite.axes import Choice, choice_of
from orchestrator.suite.template import Filter, Template


@dataclass(eq=False)
class Sweep:
    """The selected cases of one template on one device. They take the positions from `first` on."""

    template: Template
    device: str
    required: bool
    keep: Filter | None
    is_rerun: bool = False  # its cases were chosen by id, as by --failed, so they say nothing of the device
    first: int = 0
    count: int = 0
    amend: Callable[[Case], Case] | None = None
    digest: str = ""  # of its cases' ids
    wanted: bytes | None = None  # if only `count` of its cases are to run, a 1 for each of those

    @property
    def name(self) -> str:
        return f"{self.template.suite.name}/{self.template.name}@{self.device}"

    @property
    def must_run(self) -> bool:
        """Whether the user listed this device, and these cases are for it."""
        return self.required and bool(self.template.suite.devices and self.template.devices) and not self.is_rerun

    @property
    def file(self) -> str:
        return self.template.suite.file

    @property
    def reads_info(self) -> bool:
        overrides = self.template.suite.overrides.get(self.device)
        return bool(overrides and overrides.reading_info)

    def remade(self, case: Case, info: Mapping[str, Any]) -> Case:
        """One of its cases as it is on a device that says this of itself."""
        made = next(replace(self, keep=None).cases(info, [choice_of(case.axes)]))
        return made._replace(position=case.position)

    def cases(self, info: Mapping[str, Any] | None = None, points: Iterable[Choice] | None = None) -> Iterator[Case]:
        """`info` is what the device says of itself. Without it, overrides that read it select nothing."""
        template = self.template
        if self.wanted is None or points is not None:
            cases = template.cases(self.device, self.keep, self.first, info, points)
        else:
            cases = self._wanted_cases(self.wanted, info)
        if template.devices:
            return map(self.amend, cases) if self.amend else cases
        reason = f"this case runs only on {', '.join(template.plugins)}"
        return (case._replace(skip=reason) for case in cases)

    def _wanted_cases(self, wanted: bytes, info: Mapping[str, Any] | None) -> Iterator[Case]:
        """The others are passed over before they are made."""
        marks, selects = iter(wanted), self.keep

        def keep(stem: str, scope: Scope) -> bool:
            return (not selects or selects(stem, scope)) and bool(next(marks))

        positions = itertools.compress(itertools.count(self.first), wanted)
        cases = self.template.cases(self.device, keep, 0, info)
        return (Case(position, *case[1:]) for position, case in zip(positions, cases, strict=False))
