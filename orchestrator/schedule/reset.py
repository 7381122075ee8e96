"""A unit's `reset` command, which runs while the other units go on."""

import contextlib
import os
import shlex
import subprocess
import sys
import time

from orchestrator.model.lab import DeviceSetup
from orchestrator.process import system
from orchestrator.process.capture import limit_log, take_log
from orchestrator.schedule.worker import WorkerPool


class Reset:
    """While it runs it dies with the run. What it leaves running, such as a board's server, is spared."""

    def __init__(self, unit: DeviceSetup, pool: WorkerPool) -> None:
        """Raises `OSError` if it cannot start."""
        assert unit.reset
        self._words = [word.replace("{python}", sys.executable) for word in unit.reset.words]
        self._pool, self._limit = pool, unit.reset_timeout
        self.deadline = time.monotonic() + self._limit
        self.failure: str | None = None
        self._log = system.scratch_file()
        self._lifeline = os.pipe()
        try:
            env = {**os.environ, **unit.env}
            self._process = system.start_group(self._words, env, self._log, self._lifeline[0], folder=unit.reset.folder)
        except OSError:
            self._close_files()
            raise
        pool.holdings.append(self)

    def has_ended(self) -> bool:
        limit_log(self._log)
        status = self._process.poll()
        if status is None and time.monotonic() < self.deadline:
            return False
        if status != 0:
            ending = f"did not end within {self._limit:g} s" if status is None else system.describe_exit(status)
            self.failure = f"its reset {ending}: {shlex.join(self._words)}\n{take_log(self._log)}".rstrip()
        self.close()
        return True

    def close(self) -> None:
        if self._process.poll() is None:
            system.kill_group(self._process.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in a driver
                self._process.wait(1)
        system.spare_group(self._lifeline[0])
        self._close_files()
        self._pool.holdings.remove(self)

    def _close_files(self) -> None:
        for descriptor in (self._log, *self._lifeline):
            os.close(descriptor)
