"""What belongs to a device rather than a suite: its placeholders, and whether it is there."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator import Command, DeviceError, SetupError, suggest
from orchestrator_command.placeholders import filled
from orchestrator_command.process import execute
from orchestrator_command.sharing import Launches, forget

_RESERVED = {"inputs", "outputs", "result", "artifacts", "unique", "python", "target"}


class Board:
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        self._probe: Command | None = options.get("probe")
        self._abort: Command | None = options.get("abort")
        self._is_hardware = options.get("kind", "hardware") == "hardware"
        self.has_probe = bool(self._probe)
        # Without a target or options, the device says nothing of where its programs run.
        self.is_named = bool(target or options.keys() - {"kind"})
        self._placeholders = {name: str(value) for name, value in options.get("placeholders", {}).items()}
        if taken := _RESERVED & self._placeholders.keys():
            raise DeviceError(f"placeholders: {{{min(taken)}}} has a meaning already; choose another name")
        if target:
            self._placeholders["target"] = target
        self.launches = Launches(repr(sorted(self._placeholders.items())))

    def is_used_by(self, placeholders: Iterable[str]) -> bool:
        """Whether commands with these placeholders may run their program somewhere else than here."""
        return self._is_hardware and (self.has_probe or any(name in self._placeholders for name in placeholders))

    def placeholder(self, name: str) -> str:
        if name == "python":
            return sys.executable
        if name in self._placeholders:
            return self._placeholders[name]
        if name == "target":
            raise SetupError("{target} has no value; name the device as command:TARGET")
        hint = suggest(name, sorted({*_RESERVED, *self._placeholders}))
        raise SetupError(f"unknown placeholder {{{name}}} (for that very text, write {{{{{name}}}}}){hint}")

    def check_present(self, context: str = "") -> None:
        if self._probe and (probe := execute(filled(self._probe, self.placeholder), echo=False)).status:
            raise DeviceError(f"the device does not answer its probe: {probe}\n{context}".rstrip())

    def abort_unfinished(self) -> None:
        if self._abort and (unfinished := self.launches.unfinished()):
            if (done := execute(filled(self._abort, self.placeholder))).status:
                raise DeviceError(f"abort: {done}")
            for marker in unfinished:
                forget(marker)
