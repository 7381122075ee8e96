from collections.abc import Mapping
from typing import Any

from orchestrator import Device, DeviceError, DeviceInfo, Job, Kernel, SetupError, Unsupported
from orchestrator_command.board import Board
from orchestrator_command.program import Program


class Programs(Device):
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        super().__init__(target, options)
        self._board = Board(target, options)
        try:
            self._board.check_present()
        except SetupError as error:
            raise DeviceError(f"probe: {error}") from None

    def describe(self) -> DeviceInfo:
        where = f" at {self.target}" if self.target else ""
        description = f"any program{where}, run on files; without `time`, its time includes its start-up"
        identity = self.target and f"command:{self.target}"
        kind = self.options.get("kind", "hardware")
        return DeviceInfo(description, kind=kind, identity=identity, shareable=not self._board.is_named)

    def load(self, job: Job) -> Kernel:
        if not job.run:
            raise Unsupported(f"command has no stock {job.op}")
        return Program(job, {**self.options, **job.run}, self._board)
