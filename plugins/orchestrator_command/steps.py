"""One case's commands, and whose fault it is when one fails."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from orchestrator import Command, DeviceError, Job, KernelFault, SetupError, Unsupported
from orchestrator_command.board import Board
from orchestrator_command.files import Files
from orchestrator_command.freshness import Snapshot, Tensors
from orchestrator_command.placeholders import filled, names_in
from orchestrator_command.process import Finished, execute

_TRANSPORT = re.compile(r"\b(ssh|scp|sftp|rsync|adb)(\s|$)")
# A copy from a path of this launch's own, as in `scp board:/tmp/{unique}/out.npz {outputs}`.
_OWN_COPY = re.compile(r"\b(s?cp|rsync|pull|cat) [^;&|\n]*\{unique\}[^\s;&|]*[ >'\"]+\{(outputs|result)[^}]*\}")
_NO_FILE = re.compile(r"No such file|does not exist")
_NO_SFTP = "subsystem request failed"
_TERMINAL_CLOSED = re.compile(r"(Shared c|C)onnection to \S+ closed\.\s*$")


class Steps:
    def __init__(self, job: Job, settings: Mapping[str, Any], board: Board) -> None:
        self._job, self._board = job, board
        self._launch: Command = settings["launch"]
        self._write, self._read = _steps(settings.get("write", [])), _steps(settings.get("read", []))
        self._lost, self._unsupported = settings.get("lost", ()), settings.get("unsupported", ())
        self.limit: float | None = None  # seconds for each command, where the case's timeout does not apply
        self.files = Files(job)
        commands = [*self._write, self._launch, *self._read]
        self.names = names_in(commands)
        for name in self.names:
            self._placeholder(name)  # A wrong one is refused before anything runs.
        fetching = [step for step in self._read if any(map(self.files.path, names_in([step])))]
        has_transport = any(_TRANSPORT.search(word) for command in commands for word in command.words)
        uses_board = has_transport or board.is_used_by(self.names)
        self.read_fetches = bool(fetching)
        # What `launch` may take from fixed paths on a board, where nothing can look beforehand.
        self.hidden = _answers_of(self._launch) if uses_board and not settings.get("fresh") else set()
        has_own_paths = all("unique" in names_in([command]) for command in (self._launch, *fetching))
        # The outputs pass through paths that other launches use too.
        self.shares_paths = bool(self.hidden) or ((uses_board or self.read_fetches) and not has_own_paths)

    def _placeholder(self, name: str) -> str:
        if name == "artifacts":
            return str(self._job.folder.absolute())
        if name == "unique":
            return self.files.folder.name
        return str(self.files.path(name) or self._board.placeholder(name))

    def _execute(self, command: Command, *, echo: bool = True) -> Finished:
        done = execute(filled(command, self._placeholder), echo=echo, limit=self.limit)
        if done.status in self._lost and (not done.is_ambiguous or not self._board_answers(command, done)):
            raise DeviceError(f"the device is lost: {done}")
        return done

    def _board_answers(self, command: Command, done: Finished) -> bool:
        """Without a probe, the steps that brought the inputs there show whether the board can still be reached."""
        if self._board.has_probe:
            self._board.check_present(f"Before that, {done}")
            return True
        steps = self._write if command is self._launch else []
        statuses = (execute(filled(step, self._placeholder), echo=False, limit=self.limit).status for step in steps)
        return bool(steps) and not any(statuses)

    def renew_files(self) -> None:
        self.files.remove()
        self.files = Files(self._job)
        self.files.create()

    def send(self, inputs: Tensors) -> None:
        self.files.write_inputs(inputs)
        for step in self._write:
            if (done := self._execute(step)).status:
                self._board.check_present(f"Before that, {done}")
                hint = "\nThe board has no SFTP server; use `scp -O`." if _NO_SFTP in done.printed else ""
                raise SetupError(f"write: {done}{hint}")

    def launch(self, *, echo: bool = True) -> Finished:
        if not self.shares_paths:
            return self._execute(self._launch, echo=echo)
        with contextlib.closing(self._board.launches.begin()) as marker:
            try:
                done = self._execute(self._launch, echo=echo)
            except SetupError:  # It did not start.
                marker.remove()
                raise
            if not done.was_cut_off:
                marker.remove()
        return done

    def check(self, launch: Finished) -> None:
        if launch.status in self._unsupported:
            reason = _TERMINAL_CLOSED.sub("", launch.printed).strip().rpartition("\n")[2]
            raise Unsupported(reason or str(launch).partition("\n")[0])
        if launch.status:
            self._board.check_present(f"Before that, {launch}")
            if launch.is_ambiguous and (launch.status in self._lost or launch.program == "ssh"):
                cause = "the program on the board was killed by a signal, or exited with 255"
                raise KernelFault(f"{cause}: {launch}", crashed=True)
            raise KernelFault(str(launch), crashed=launch.signal is not None)

    def fetch(self) -> None:
        """A file that the program did not write is left out, as it is without `read`."""
        for step in self._read:
            if not (done := self._execute(step)).status:
                continue
            self._board.check_present(f"Before that, {done}")
            answers = [name for name in names_in([step]) if name.partition(".")[0] in ("outputs", "result")]
            if not answers or not _NO_FILE.search(done.printed):
                raise SetupError(f"read: {done}")
            if not (self._job.outputs or self._job.output_names):  # The core may not know that one is missing.
                raise KernelFault(f"the program left no file for `read` to fetch: {done}")
            for name in answers:
                self.files.forget(name)

    def peek(self) -> Snapshot:
        """What has come back, and what `read` would fetch now. Its steps fail, rightly, if there is nothing."""
        steps = list(self._read)
        while steps and not any(map(self.files.path, names_in(steps[-1:]))):
            steps.pop()  # This one only cleans up, maybe the inputs too.
        for step in steps:
            self._execute(step, echo=False)
        return self.take_snapshot()

    def take_snapshot(self) -> Snapshot:
        """Of the answers that have come back, which are then removed here."""
        try:
            tensors = self.files.read_outputs()
        except (KernelFault, SetupError):  # They may be those of a case with other shapes.
            tensors = None
        snapshot = Snapshot(self.files.digests(), tensors)
        self.files.forget_answers()
        return snapshot


def _answers_of(launch: Command) -> set[str]:
    """Which of `outputs` and `result` it names. {unique} elsewhere than in their source may serve only the inputs."""
    rest = launch._replace(words=[_OWN_COPY.sub("", " ".join(launch.words))])
    return {name.partition(".")[0] for name in names_in([rest])} & {"outputs", "result"}


def _steps(written: Command | list[Command]) -> list[Command]:
    return [written] if isinstance(written, Command) else written
