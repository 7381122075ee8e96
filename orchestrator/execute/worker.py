"""A worker process: opens one device, then runs the cases that it is sent."""

import contextlib
import gc
import itertools
import os
import time
from typing import IO, Any

from orchestrator.execute.faults import describe_exception
from orchestrator.execute.leaks import LeakWatch, ran_out
from orchestrator.execute.reads import ReadTracker
from orchestrator.execute.runner import run_case
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import Case
from orchestrator.model.errors import NeedsFreshWorker
from orchestrator.model.events import FilesRead, Note
from orchestrator.model.result import BAD_STATUSES, error, strict
from orchestrator.plugin.imports import distrust_old_bytecode, has_user_code, prefer_users_files
from orchestrator.process import system
from orchestrator.process.beacon import Beacon, Phase
from orchestrator.process.capture import take_log
from orchestrator.process.channel import Reply, frame, read_frames

_PATIENCE = 0.002  # seconds between looks at the beacon


def main(inbox: int, outbox: int, beacon: int, log: int) -> None:
    system.enable_tracebacks()
    os.set_inheritable(outbox, False)
    distrust_old_bytecode()
    gc.freeze()
    gc.enable()
    with contextlib.suppress(BrokenPipeError), open(inbox, "rb") as requests:
        _serve(requests, outbox, Beacon(beacon), log)


def _serve(requests: IO[bytes], outbox: int, beacon: Beacon, log: int) -> None:
    def send(reply: Reply, payload: Any) -> None:
        unsent = frame((int(reply), payload))
        while unsent:
            unsent = unsent[os.write(outbox, unsent) :]

    def ask(request: Reply, payload: Any) -> None:
        with beacon.off_the_clock(Phase.WAIT):
            granted = beacon.grants
            send(request, payload)
            while beacon.grants == granted:
                time.sleep(_PATIENCE)

    Beacon.own = beacon
    system.after_fork(beacon.detach)
    own_process = os.getpid()
    reads, leaks = ReadTracker(beacon), LeakWatch()
    messages = read_frames(requests)
    for assignment in messages:
        try:
            bench = Workbench(assignment, beacon, ask)
            _, info = bench.open(assignment.device)
        except BaseException as exception:
            return send(Reply.UNAVAILABLE, strict(describe_exception(exception)))
        reads.trust_device(assignment.output)
        prefer_users_files(assignment.working_folder)
        send(Reply.OPENED, (info, bench.natures[assignment.device]))
        take_log(log)
        with contextlib.closing(bench):
            for count, case in enumerate(map(Case._make, itertools.chain.from_iterable(messages))):
                if count < beacon.recalled:
                    send(Reply.DONE, None)
                    continue
                bench.memory.begin(case, beacon)
                try:
                    outcome = run_case(case, bench)
                except NeedsFreshWorker as request:
                    if count:
                        return send(Reply.RETIRING, None)
                    outcome = error(
                        "device", f"the device asked for a fresh worker, although this one is fresh. {request}"
                    )
                if os.getpid() != own_process:
                    os._exit(0)  # a kernel forked, and its child came back here
                if case.run or has_user_code():
                    bench.restore_working_folder()
                if reads.untracked:
                    outcome["untracked"] = reads.untracked
                elif reads.pending:
                    with beacon.off_the_clock(Phase.WAIT):
                        send(Reply.EVENT, FilesRead(reads.take_digests()))
                # After these, the process's memory or its device cannot be trusted.
                is_spent = outcome["status"] in BAD_STATUSES and (
                    outcome["kind"] in ("out-of-bounds", "device") or bench.has_lost_device()
                )
                if printed := take_log(log):
                    outcome["log"] = printed
                beacon.enter(Phase.IDLE)
                if count and ran_out(outcome):
                    return send(Reply.EXHAUSTED, outcome)
                if is_spent:
                    return send(Reply.RETIRING, outcome)
                send(Reply.DONE, outcome)
                if resource := leaks.leaked(has_own_kernel=bool(case.run)):
                    send(Reply.EVENT, Note(f"a worker was replaced during {case.sweep}, since it leaked {resource}"))
                    return send(Reply.RETIRING, None)
    return None
