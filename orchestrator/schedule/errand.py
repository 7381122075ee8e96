"""The task that a Dask worker runs: one batch of cases, under the ordinary supervisor."""

import contextlib
import itertools
import logging
import os
import pickle
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from orchestrator.model.case import FAILURES, Case
from orchestrator.model.events import Event, FilesRead
from orchestrator.plugin.registry import installed_plugins
from orchestrator.process.channel import Assignment
from orchestrator.process.scratch import new_run_folder
from orchestrator.schedule import mirror
from orchestrator.schedule.parcels import PIECE, Piece, pieces_of
from orchestrator.schedule.supervisor import Finished, Limits, Supervisor
from orchestrator.schedule.worker import WorkerPool

_WORTH_SHARING = 4  # times what it takes to start workers and open the device, which the other host must do too


class Batch(NamedTuple):
    """Its paths are those of the machine that sent it. With no cases, it only asks the device about itself."""

    device: str
    sweeps: Sequence[Sequence[Case]]
    mirror: str
    assignment: Assignment
    limits: Limits
    run: str  # a name that all batches of the run share, as they do its builds


# What an errand sends back, beside pieces of files.
class Outcomes(NamedTuple):
    encoded: bytes  # pairs of a position and an outcome


class Answer(NamedTuple):
    info: dict[str, Any] | None
    unavailable: str | None


class HandedBack(NamedTuple):
    positions: list[int]


class Ended(NamedTuple):
    pass


Message = Outcomes | Answer | HandedBack | Ended | Piece | Event

_errands: dict[str, "_Errand"] = {}


def run_batch(pickled: bytes) -> None:
    from distributed import get_worker

    logging.getLogger("distributed.worker").addFilter(_is_not_about_collecting)
    batch: Batch = pickle.loads(pickled)
    worker = get_worker()
    key = worker.get_current_task()

    def is_wanted() -> bool:
        """Dask cannot end a task's thread. It only marks a task whose client has dropped it, or has gone."""
        return key in worker.state.tasks and worker.state.tasks[key].state == "executing"

    with (
        tempfile.TemporaryDirectory(dir=worker.local_directory) as output,
        WorkerPool(new_run_folder(batch.run)) as pool,
    ):
        errand = _errands[key] = _Errand(batch, mirror.root_of(batch.mirror, worker), Path(output).absolute())
        try:
            for _ in errand.run(pool):
                if not is_wanted():
                    return
        finally:
            del _errands[key]


def collect_results(key: str, share: bool) -> list[Message] | None:
    """What the task has to report, or None if it is not running. `share` says that another host has nothing to do."""
    return errand.collect(share=share) if (errand := _errands.get(key)) else None


def _is_not_about_collecting(record: logging.LogRecord) -> bool:
    """Dask would log a line for each call, many times a second."""
    return record.args != (collect_results.__name__,)


class _Sweep:
    """A source for the supervisor. It must give the cases that it has promised, so those handed back are skipped."""

    required = True  # whether an absent device matters is for the whole cluster to say

    def __init__(self, cases: Sequence[Case], unstarted: dict[int, None], root: str) -> None:
        self.device, self.count = cases[0].device, len(cases)
        self._cases, self._unstarted, self._root = cases, unstarted, root

    def cases(self, info: Mapping[str, Any] | None = None) -> Iterator[Case]:
        for case in self._cases:
            try:
                del self._unstarted[case.position]
            except KeyError:
                yield _placeholder(self.device)
            else:
                yield mirror.relocated(case, self._root)


def _placeholder(device: str) -> Case:
    return Case(-1, "", "", "", device, {}, skip="this is no case")


class _Errand:
    """`run` is in the task's thread and `collect` in the Dask worker's own. They share only a deque and a map."""

    def __init__(self, batch: Batch, root: str, output: Path) -> None:
        self._batch, self._root, self._output = batch, root, output
        self._unstarted = dict.fromkeys(case.position for cases in batch.sweeps for case in cases)
        self._outbox: deque[Iterator[Message]] = deque()
        self._sent: set[Path] = set()
        self._done = 0
        self._start = time.monotonic()
        self._opened: float | None = None

    def run(self, pool: WorkerPool) -> Iterator[None]:
        batch, answer = self._batch, Answer(None, None)
        sweeps = [
            _Sweep(cases, self._unstarted, self._root) for cases in batch.sweeps or [[_placeholder(batch.device)]]
        ]
        supervisor = Supervisor(sweeps, pool, self._assignment(), batch.limits)
        (lane,) = supervisor.lanes
        for finished in supervisor.run():
            if answer != (answer := Answer(lane.info, lane.unavailable)):
                self._opened = self._opened or time.monotonic()
                self._outbox.append(iter([answer]))
            self._outbox.append(iter(list(map(self._in_senders_terms, supervisor.events))))
            supervisor.events.clear()
            self._post([each for each in finished if each.case.position >= 0 and not self._is_for_others(each)])
            if lane.unavailable is not None:
                break
            yield
        pool.close()
        self._post_files(self._output.glob(f"{FAILURES}/*"))  # those of crashes are made after their results
        self._outbox.append(iter([Ended()]))
        while self._outbox:
            time.sleep(0.005)
            yield

    def _assignment(self) -> Assignment:
        given, root = self._batch.assignment, self._root
        return given._replace(
            installed=installed_plugins(),
            plugins=tuple(root + plugin if plugin.endswith(".py") else plugin for plugin in given.plugins),
            named=mirror.relocated(given.named, root),
            import_path=(*(root + folder for folder in given.import_path), *map(os.path.abspath, sys.path)),
            working_folder=root + given.working_folder,
            output=str(self._output),
        )

    def _in_senders_terms(self, event: Event) -> Event:
        if not isinstance(event, FilesRead):
            return event
        return FilesRead({path.removeprefix(self._root): digest for path, digest in event.digests.items()})

    def _is_for_others(self, finished: Finished) -> bool:
        return finished.outcome.get("message", "").startswith(f"{self._batch.device} is not available: ")

    def _post(self, finished: list[Finished]) -> None:
        if not finished:
            return
        self._done += len(finished)
        self._post_files(self._output / name for each in finished for name in each.outcome.get("artifacts", ()))
        encoded = orjson.dumps([(each.case.position, each.outcome) for each in finished])
        # Messages then name the user's own files.
        self._outbox.append(iter([Outcomes(encoded.replace(orjson.dumps(self._root)[1:-1], b""))]))

    def _post_files(self, folders: Iterator[Path]) -> None:
        for folder in itertools.filterfalse(self._sent.__contains__, folders):
            self._sent.add(folder)
            files = filter(Path.is_file, folder.rglob("*"))
            self._outbox.extend(pieces_of(file, str(file.relative_to(self._output))) for file in files)

    def collect(self, *, share: bool) -> list[Message]:
        messages: list[Message] = [HandedBack(positions)] if share and (positions := self._spare()) else []
        size = 0
        while self._outbox and size < PIECE:
            message = None
            with contextlib.suppress(FileNotFoundError):  # a retry has replaced its bundle
                message = next(self._outbox[0], None)
            if message is None:
                self._outbox.popleft()
            else:
                messages.append(message)
                size += len(message.data) if isinstance(message, Piece) else 0
        return messages

    def _spare(self) -> list[int]:
        """Half of the cases that have not begun, if they would take long."""
        left, spared = len(self._unstarted), list[int]()
        if self._opened is not None:
            busy, opening = time.monotonic() - self._opened, self._opened - self._start
            if busy > opening and left * busy / (self._done + 1) > _WORTH_SHARING * opening:
                with contextlib.suppress(KeyError):
                    spared.extend(self._unstarted.popitem()[0] for _ in range(-(-left // 2)))
        return spared
