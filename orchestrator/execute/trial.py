"""A loaded kernel's launches, each with its verdict."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orchestrator.execute.faults import Ending, classify
from orchestrator.execute.inputs import InputSet
from orchestrator.execute.judge import Judge, Judgement
from orchestrator.execute.launcher import Launcher, Observation
from orchestrator.execute.outputs import has_own_reference
from orchestrator.execute.peer import Peer
from orchestrator.execute.record import Record
from orchestrator.execute.references import Reference, implied_types, make_reference
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Case
from orchestrator.model.errors import CaseFailed
from orchestrator.model.result import FOREIGN_KINDS, plain
from orchestrator.plugin.imports import has_user_code
from orchestrator.process.beacon import Phase
from orchestrator.tensors.buffers import digest
from orchestrator.tensors.dtypes import Array
from orchestrator.tensors.entries import at_every_depth
from orchestrator.tensors.files import write_npz
from orchestrator.timing.statistics import summarise


class Trial:
    """The iterations of a case on one set of inputs: its only one, or that of one `file` of a glob."""

    def __init__(self, case: Case, given: InputSet, record: Record, bench: Workbench, number: int) -> None:
        self._case, self._record, self._bench, self._number, self._file = case, record, bench, number, given.file
        self._launcher = Launcher(case, given, bench)
        self.reference: Reference | None = None
        self._timed_peer: Peer | None = None
        self._outputs: dict[str, Array] = {}  # of the current iteration, once it has any
        self._count = max(case.iterations, 2) if case.deterministic else case.iterations
        self._judged: tuple[object, Judgement] | None = None  # the last outputs' bits, and their verdict
        self._first_bits: object = None

    def run(self) -> None:
        """Once only, since it ends by closing the kernel."""
        try:
            self._prepare()
            self._save_bundle() if self._case.bundle_only else self._run_prepared()
            self._bench.beacon.enter(Phase.KERNEL)  # a fault while closing is the kernel's
        finally:
            try:
                if self._timed_peer:
                    self._timed_peer.close()
            finally:
                self._launcher.close()

    def _run_prepared(self) -> None:
        case = self._case
        try:
            return self._iterate() if case.raises is None else self._expect_exception(case.raises)
        except BaseException as exception:
            kind = classify(exception, self._bench.beacon.phase).kind
            if kind not in (None, *FOREIGN_KINDS) and not self._record.failure:
                self._save_bundle()
            raise

    def _make_reference(self, next_phase: Phase) -> Reference:
        self.reference = make_reference(self._case, self._launcher, self._number, self._bench)
        self._timed_peer = self.reference.peer if self._case.exclusive else None
        self._launcher.plan.follow(self.reference.outputs())
        self._bench.enter(next_phase)
        return self.reference

    def _prepare(self) -> None:
        case, launcher, plan = self._case, self._launcher, self._launcher.plan
        launcher.make_inputs()
        # The reference waits until after the launch, unless only it can say which buffers the kernel needs.
        if launcher.kernel.writes_outputs and has_own_reference(case) and not plan.is_complete():
            plan.imply(implied_types(self._make_reference(Phase.INPUTS), launcher.inputs))
        launcher.make_outputs()
        record, operator = self._record, launcher.operator
        record.checks = launcher.checks()
        flops, moved = (operator.flops(), operator.bytes()) if operator else (0, 0)
        record.work.append((case.flops or flops, case.bytes or moved))

    def _iterate(self) -> None:
        case, record = self._case, self._record
        if case.warmup:
            self._launcher.warm_up()
        for iteration in range(1, self._count + 1):
            if (peer := self._timed_peer) and iteration > len(peer.seconds):
                peer.observe()  # in turns, so that whatever disturbs one side disturbs the other
            record.ran += 1
            seen = self._observe()
            record.clock = self._launcher.clock
            record.add(seen, *self._assess(seen, f"iteration {iteration}" if self._count > 1 else ""))
        if self._bench.artifacts.keep and seen.tensors:
            file = f"outputs-{self._number}.npz" if self._file else "outputs.npz"
            write_npz(self._bench.artifacts.folder(case) / file, seen.tensors)
        if (peer := self._timed_peer) and peer.launcher.clock and not record.benchmark:
            record.reference_seconds += peer.seconds
            record.reference_time = summarise(record.reference_seconds, peer.launcher.clock)
        if case.benchmark is not False and record.clock and not record.failure and not record.benchmark:
            self._benchmark()

    def _benchmark(self) -> None:
        from orchestrator.execute.timed import run_benchmark  # other runs start sooner

        seen = self._observe(run_benchmark(self._case, self._launcher, self._timed_peer, self._record, self._bench))
        self._record.note(seen, *self._assess(seen, "the launch after the benchmark"))

    def _observe(self, count: int = 1) -> Observation:
        self._outputs = {}
        seen = self._launcher.observe(count)
        if not self.reference and has_own_reference(self._case):
            seen = seen.copied()
            self._make_reference(Phase.CHECK)
        self._outputs = seen.tensors
        return seen

    def _assess(self, seen: Observation, occasion: str) -> tuple[Judgement, Ending | None]:
        case, failure = self._case, None
        bits = everything = None
        if self._count > 1 or case.benchmark is not False:
            bits = [(name, x.shape, x.dtype, digest(x)) for name, x in seen.tensors.items()]
            everything = bits, repr(plain(seen.result))
        # The same bits get the same verdict, so the operator's reference is computed only for what is new.
        if self._judged is None or everything != self._judged[0] or seen.unwritten:
            if case.run or has_user_code():
                np.seterr(all="ignore")  # the user's code may have changed this
            self._judged = everything, Judge(case, self._launcher, self.reference, self._bench).judge(seen)
        judgement = self._judged[1]
        if judgement.complaints:
            failure = self._failure("mismatch", judgement.complaints, occasion)
        if case.deterministic:
            self._first_bits = self._first_bits or (bits, _scalar_outputs(seen, judgement))
            if not failure and self._first_bits != (bits, _scalar_outputs(seen, judgement)):
                failure = self._failure("nondeterministic", ["the outputs have other bits than at first"], occasion)
        if failure and self._record.is_worst(judgement):
            self._save_bundle()
        return judgement, failure

    def _failure(self, kind: str, complaints: Sequence[str], occasion: str) -> Ending:
        where = ", ".join(filter(None, [self._file and Path(self._file).name, occasion]))
        return Ending("failed", kind, "\n".join([*complaints, f"in {where}"] if where else complaints))

    def _expect_exception(self, pattern: str) -> None:
        for _ in range(self._case.iterations):
            self._record.ran += 1
            try:
                self._observe()
            except Exception as exception:
                if classify(exception, self._bench.beacon.phase).kind != "exception":
                    raise
                if not any(
                    re.search(pattern, f"{prefix}{exception}") for prefix in ("", f"{type(exception).__name__}: ")
                ):
                    exception.add_note(f"This does not match `raises`: {pattern}")
                    raise
            else:
                raise CaseFailed("expectation", f"the kernel raised nothing; expected an exception matching: {pattern}")
            self._record.passed += 1
            self._record.results.append({})

    def _save_bundle(self) -> None:
        """It replaces that of a milder failure of the case."""
        with self._bench.beacon.off_the_clock(Phase.BUNDLE):
            from orchestrator.execute.bundles import save_bundle  # a run without failures starts sooner

            save_bundle(self._case, self._launcher, self.reference, self._outputs, self._number, self._bench)


def _scalar_outputs(seen: Observation, judgement: Judgement) -> str:
    """Those entries of `result` that are outputs, as text that tells their bits apart."""
    entries = at_every_depth(seen.result)
    return repr(
        plain(
            {
                name: x
                for name, x in entries
                if name in judgement.figures or (name in seen.result and isinstance(x, np.floating))
            }
        )
    )
