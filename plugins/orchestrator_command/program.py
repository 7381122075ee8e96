"""One case's program: its inputs go out, it is launched, and its answers come back."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from orchestrator import Buffers, DeviceError, Job, Kernel, KernelFault, Readback, SetupError, building
from orchestrator_command.board import Board
from orchestrator_command.figures import Figures
from orchestrator_command.freshness import Snapshot, Tensors, Unchanged, are_identical, other_inputs
from orchestrator_command.process import Finished
from orchestrator_command.sharing import Turn
from orchestrator_command.steps import Steps

_LEAST_LIMIT = 60  # seconds
_PATIENCE = 8  # pairs of launches in a row that may change nothing more
_REMEDY = "Put {unique} in the board's paths, or give the device an `abort` command that ends such programs"


class _Answers(NamedTuple):
    tensors: Tensors
    stored: dict[str, Any]  # the figures at {result}


class Program(Kernel):
    writes_outputs = False
    round_trips = False
    _launched: Finished | None = None
    _answers: _Answers | None = None  # of the last launch, once they are fetched

    def __init__(self, job: Job, settings: Mapping[str, Any], board: Board) -> None:
        self._job, self._board, self._turn = job, board, Turn()
        self._figures = Figures(job.run)
        self._steps = Steps(job, settings, board)
        if self._figures.time_is_stored and "result" not in self._steps.names:
            raise SetupError("time: `key` is looked up in the file at {result}, but no command names that")

    def write(self, buffers: Buffers) -> None:
        self._inputs = {name: np.asarray(buffer.array, order="C") for name, buffer in buffers.inputs.items()}
        self._launched = None
        if strided := [name for name, buffer in buffers.inputs.items() if not buffer.array.flags.c_contiguous]:
            print(f"command: a file has no strides, so it holds only the values of {', '.join(strided)}")
        if self._steps.shares_paths:
            if not self._board.is_named:
                self._turn.take()
            self._board.abort_unfinished()
        self._prepare()

    def _prepare(self) -> None:
        self._started = time.monotonic()
        self._steps.renew_files()
        self._steps.send(self._inputs)
        self._before = [self._steps.peek()]  # what the board has held since the last launch
        self._others, self._extra_failure = other_inputs(self._inputs), ""
        if self._steps.hidden or (self._inputs and self._before[0].digests):
            # What the board holds may well be the right answer, from an earlier launch. Another answer in its place
            # shows what the coming launch writes.
            self._before = self._replace_answers(*next(self._others))

    def _replace_answers(self, title: str, other: Tensors) -> list[Snapshot]:
        """Launch on other inputs, and send the case's again. Gives what the board holds before and after that."""
        steps, extra = self._steps, f"extra launch on {title}" if other else "extra launch"
        # A timeout kills this process, so only the log can say which launch it was.
        print(f"command: to check for stale outputs, an {extra} begins", flush=True)
        try:
            steps.send(other)
            done = steps.launch(echo=False)
        except (DeviceError, SetupError) as error:
            raise type(error)(f"{error}\nThis was an {extra}, to check for stale outputs.") from None
        print(f"command: the extra launch ended with status {done.status}", flush=True)
        if done.status:
            self._extra_failure = f"\nAn {extra} failed: {done}"
            steps.files.forget_answers()
        replaced = steps.peek()
        steps.send(self._inputs)  # This may remove an output, or be the start of one that is made in place.
        return [replaced, steps.peek()]

    def launch(self, count: int) -> float | None:
        """None has the core time the commands, and mark that as the host's clock."""
        seconds = [self._launch_once() for _ in range(count)]
        return sum(each or 0 for each in seconds) if "time" in self._job.run else None

    def _launch_once(self) -> float | None:
        timed_by_file = self._figures.time_is_stored
        if timed_by_file and self._launched:
            self._prepare()  # or the last launch's file might give the time
        self._answers = None
        done = self._launched = self._steps.launch()
        self._steps.check(done)
        if timed_by_file:
            return self._figures.stored_seconds(self._trusted_answers().stored)
        return self._figures.printed_seconds(done)

    def _trusted_answers(self) -> _Answers:
        if self._answers is None:
            answers = self._fetch()
            unfinished = self._board.launches.unfinished() if self._steps.shares_paths else []
            if unfinished and (answers.tensors or answers.stored):
                print(f"command: launching again, since the program of {unfinished[0]} may still run. {_REMEDY}.")
                answers = self._confirmed_off_the_clock(answers, len(unfinished))
            self._answers = answers
        return self._answers

    def _fetch(self) -> _Answers:
        steps = self._steps
        steps.fetch()
        tensors = steps.files.read_outputs()
        answers = _Answers(tensors, steps.files.read_result() if "result" in steps.names else {})
        if steps.hidden or self._before[-1].digests:
            self._check_fresh(Snapshot(steps.files.digests(), tensors))
        return answers

    def _check_fresh(self, fetched: Snapshot) -> None:
        """One launch may rightly leave an element as it was, so further ones are tried before it is called stale."""
        steps, unchanged = self._steps, Unchanged(fetched, self._steps.hidden)
        counts, before = list[int](), self._before
        while True:
            for snapshot in before:
                unchanged.compare(snapshot, fetched)
            counts.append(unchanged.count())
            if not counts[-1]:
                return
            if counts.count(counts[-1]) > _PATIENCE or not (other := next(self._others, None)):
                raise SetupError(_stale(unchanged, fetched_by_launch=bool(steps.hidden)) + self._extra_failure)
            steps.files.forget_answers()
            before = self._replace_answers(*other)
            steps.check(steps.launch(echo=False))
            steps.fetch()
            fetched = steps.take_snapshot()

    def _confirmed_off_the_clock(self, answers: _Answers, unfinished: int) -> _Answers:
        self._steps.limit = _LEAST_LIMIT + 10 * (time.monotonic() - self._started)
        with building():
            try:
                return self._confirmed(answers, unfinished)
            except KernelFault as error:  # Inside `building`, the core would blame the suite.
                fault = error
            finally:
                self._steps.limit = None
        raise fault

    def _confirmed(self, answers: _Answers, unfinished: int) -> _Answers:
        """Each unfinished program can supply one launch's answers, so one launch more than that must give them."""
        steps, started, tensors = self._steps, self._started, answers.tensors
        for _ in range(unfinished):
            self._prepare()
            steps.check(steps.launch(echo=False))
            again = self._fetch().tensors
            tensors = {name: array for name, array in tensors.items() if name in again}
            if answers.tensors and not tensors:
                return answers._replace(tensors={})
            if differing := [name for name, array in tensors.items() if not are_identical(array, again[name])]:
                raise SetupError(
                    f"output '{differing[0]}' may be stale: it differs from launch to launch, and the program of an "
                    f"earlier launch that was cut off may still be writing it. {_REMEDY}"
                )
        if steps.read_fetches:
            self._check_quiet(time.monotonic() - started, tensors)
        return answers._replace(tensors=tensors)

    def _check_quiet(self, seconds: float, answers: Tensors) -> None:
        """A program that wrote more than once in that time is in a loop, and so will write again."""
        self._prepare()
        time.sleep(seconds)
        after = self._steps.peek()
        held = after.tensors or {}
        is_answered = answers and all(x in held and are_identical(held[x], answers[x]) for x in answers)
        if is_answered or after.digests != self._before[-1].digests:
            raise DeviceError(f"the program of an earlier launch seems to be still writing the outputs. {_REMEDY}")

    def read(self, buffers: Buffers) -> Readback:
        assert self._launched
        answers = self._trusted_answers()
        self._turn.release()
        result, tensors = self._figures.result(self._launched, answers.stored), dict(answers.tensors)
        for name, buffer in buffers.outputs.items():  # those in place, which the core takes from their buffers
            array, wanted = tensors.pop(name, None), buffer.array
            if array is None or (array.shape, array.dtype) not in (buffer.type, (wanted.shape, wanted.dtype)):
                shape, dtype = buffer.type
                raise KernelFault(f"the program must write in-place output '{name}', {dtype} of shape {list(shape)}")
            wanted[...] = array
        return Readback(tensors, result)

    def close(self) -> None:
        self._turn.release()
        self._steps.files.remove()


def _stale(unchanged: Unchanged, *, fetched_by_launch: bool) -> str:
    remedy = (
        "fetch it from a path with {unique}; or, if `launch` is local or removes old files itself, set `fresh: true`"
        if fetched_by_launch
        else "put {unique} in the board's paths, or remove the file in a `write` step"
    )
    return (
        f"{unchanged} may be stale: no launch changed it, even after launches on other inputs. If the program does "
        f"write it, and it is meant to be constant, {remedy}"
    )
