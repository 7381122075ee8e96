"""The supervisor's handle on one worker process."""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any, Protocol, Self

from orchestrator.process import scratch, system
from orchestrator.process.beacon import Beacon
from orchestrator.process.capture import limit_log, take_log
from orchestrator.process.channel import frame, take_frames

OPEN_TIMEOUT = 120  # seconds to start and open a device
_GRACE = 5  # seconds to close a device and exit
EXIT_TIMEOUT = 60  # the same, for a worker whose exit is checked
# Whatever -j is, so that workers do not fight over cores and sums keep their order.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
# In the stack that a dying worker prints, the lines that say nothing about the kernel.
_NOISE = re.compile(r'^(  File "(.*/orchestrator/execute/|<frozen runpy>).*|Extension modules: .*)\n', re.MULTILINE)


class WorkerProcess:
    """A new interpreter in a process group of its own, which dies with this process."""

    def __init__(self, pool_mark: str, run_folder: str, env: Mapping[str, str]) -> None:
        self._mark = pool_mark + os.urandom(8).hex()
        self._log, page = system.scratch_file(), system.scratch_file()
        os.ftruncate(page, Beacon.SIZE)
        self.beacon = Beacon(page)
        inbox, self.requests = system.pipe()
        self.replies, outbox = system.pipe()
        lifeline, self._lifeline = os.pipe()
        kept = inbox, outbox, page, self._log
        words = [sys.executable, "-u", "-P", "-m", "orchestrator.execute", *map(str, kept)]
        self._folder = scratch.new_worker_folder(env.get("TMPDIR"))
        env = {
            **_ONE_THREAD,
            **os.environ,
            **env,
            "PYTHONOPTIMIZE": "",  # users' checks need their asserts
            "PYTHONDONTWRITEBYTECODE": "1",  # or the programs that it starts might miss a quick edit
            system.WORKER_MARK: self._mark,
            scratch.WORKER_FOLDER: self._folder,
            scratch.RUN_FOLDER: run_folder,
        }
        self._process = system.start_group(words, env, self._log, lifeline, *kept)
        for descriptor in (inbox, outbox, page, lifeline):
            os.close(descriptor)
        os.set_blocking(self.requests, False)
        os.set_blocking(self.replies, False)
        self.unsent = bytearray()
        self._received = bytearray()
        self._hung_up = self._used = self.stopped = False
        self._dismissed = 0.0  # when
        self.bad_exit: tuple[str, str] | None = None  # how it ended and what it printed, if it died or hung at exit
        self.is_exit_checked = False

    def send(self, message: object) -> None:
        self._used = True
        self.unsent += frame(message)
        self.flush()

    def flush(self) -> None:
        """Write what the pipe has room for. A worker that hangs must never block the supervisor."""
        try:
            del self.unsent[: os.write(self.requests, self.unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.unsent.clear()

    def receive(self) -> list[Any]:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self.replies, 1 << 18):
                self._received += data
            self._hung_up = True
        return take_frames(self._received)

    def is_gone(self) -> bool:
        limit_log(self._log)
        return self._hung_up or self._process.poll() is not None

    def dismiss(self) -> None:
        """Tell the worker that nothing more comes, so that it closes its device and exits."""
        if not self._dismissed:
            self._dismissed = time.monotonic()
            os.close(self.requests)

    def has_left(self) -> bool:
        """Like `stop` for one that is dismissed, but without waiting."""
        if (status := self._process.poll()) is not None:
            ended = self._end(0)
            self.bad_exit = ended if status else None
        elif time.monotonic() > self._dismissed + (EXIT_TIMEOUT if self.is_exit_checked else _GRACE):
            self.bad_exit = f"hung for {EXIT_TIMEOUT} s", self.kill(hung=True)[1]
        return self.stopped

    def stop(self) -> None:
        """Let it exit by itself, and then remove whatever is left of its process group."""
        self.dismiss()
        self._end(_GRACE)

    def kill(self, *, hung: bool = False) -> tuple[str, str]:
        """End it and all that it started. Gives how it ended and what it last printed: if `hung`, its stack."""
        if hung:
            system.request_traceback(self._process.pid)
        ended = self._end(1 if hung or self._hung_up else 0)
        system.kill_marked(self._mark)
        return ended

    def close(self) -> None:
        """End it in whichever way suits its state."""
        if self._dismissed:
            self.stop()
        elif self._used:
            self.kill()
        else:
            self._end(0)

    def _end(self, patience: float) -> tuple[str, str]:
        if self.stopped:
            return "", ""
        self.stopped = True
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        system.kill_group(self._process.pid)
        try:
            ending = system.describe_exit(self._process.wait(_GRACE))
        except subprocess.TimeoutExpired:  # stuck in a driver, where not even SIGKILL reaches it
            ending = "could not be killed"
        printed = take_log(self._log)
        self.dismiss()
        for descriptor in (self.replies, self._lifeline, self._log):
            os.close(descriptor)
        scratch.remove(self._folder)
        return ending, _NOISE.sub("", printed).rstrip()


class Holding(Protocol):
    def close(self) -> None: ...


class WorkerPool:
    """Owns every worker of a run. It starts one at once, which imports NumPy while the suites are being read."""

    def __init__(self, run_folder: str | None = None) -> None:
        """A `run_folder` that is given outlives the pool, so that the run's next pool finds its builds."""
        system.reserve_standard_streams()
        self._mark = os.urandom(8).hex()
        self._run_folder, self._owns_run_folder = run_folder or scratch.new_run_folder(), not run_folder
        self._spare: WorkerProcess | None = WorkerProcess(self._mark, self._run_folder, {})
        self._workers = [self._spare]
        self.holdings: list[Holding] = []  # locks and the like, which must outlast the workers and no more

    def take(self, env: Mapping[str, str]) -> WorkerProcess:
        if self._spare and not env:
            worker, self._spare = self._spare, None
        else:
            worker = WorkerProcess(self._mark, self._run_folder, env)
        self._workers = [*(other for other in self._workers if not other.stopped and other is not worker), worker]
        return worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
        if self._owns_run_folder:
            scratch.remove(self._run_folder)

    def close(self) -> None:
        """End every worker and free every lock. The pool can still start new workers."""
        if self._workers:
            for worker in self._workers:
                worker.close()
            self._workers.clear()
            system.kill_marked(self._mark)
        for holding in self.holdings[::-1]:
            holding.close()
