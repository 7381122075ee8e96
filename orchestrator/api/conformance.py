"""Checks a device against the contract. The checks themselves run in a worker: see `execute.examiner`."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from orchestrator.api.schemas import undescribed
from orchestrator.api.setup import load_registry, make_assignment
from orchestrator.model.case import Case
from orchestrator.model.lab import DeviceSetup
from orchestrator.model.result import BAD_STATUSES, Outcome
from orchestrator.model.selection import Selection
from orchestrator.plugin.registry import Registry
from orchestrator.schedule.supervisor import Limits, Supervisor
from orchestrator.schedule.worker import WorkerPool
from orchestrator.suite.plan import make_plan
from orchestrator.suite.schema import block_schema, stored_schema
from orchestrator.suite.sweep import Sweep

_EXAMINER = "orchestrator.execute.examiner"
_STOCK_CASES = Path(__file__).parent.parent / "data" / "contract.yaml"
_FIRST, _LOOKED_AT, _MOST_BYTES = 6, 1000, 64 << 20  # of the cases of a sweep

# For each check, what it holds a device to and what mends a breach.
CHECKS = {
    "declaration": (
        "the declaration has a summary, and valid schemas that describe every key",
        "Editors and error messages rely on these. Mend the DeviceSpec.",
    ),
    "open": ("the device opens", "`orchestrator devices` shows the same. Nothing else can be checked until it opens."),
    "description": (
        "`describe` gives a steady description, and versions as text",
        "Reports show these, and a baseline is matched by the description. Mend the DeviceInfo.",
    ),
    "target": (
        "an unknown target is refused",
        "Raise DeviceError for it, or a slip in -d tests another device. If any text is a target, put it in the "
        "description.",
    ),
    "unsupported": (
        "an unknown operator is skipped",
        "In `load`, raise Unsupported for what the device cannot run. `own_kernel(job)` does where nothing is stock.",
    ),
    "results": (
        "each case passes or is skipped",
        "`read` returns a Readback. Raise Unsupported for a dtype or layout that the device lacks. A tensor begins at "
        "`buffer.start`, and has the strides of `buffer.array`.",
    ),
    "write": (
        "each `write` brings the inputs to the device",
        "Copy every buffer in every `write`, not only the first.",
    ),
    "poison": (
        "`write` brings the outputs' poison to the device",
        "Copy the outputs' `memory` too, or a kernel that writes nothing passes on an earlier answer. If the kernel "
        "makes its own outputs, set `writes_outputs = False` and return them in the Readback.",
    ),
    "read": (
        "`read` brings back the outputs, the guard bands and the inputs",
        "Copy each buffer's whole `memory` both ways, or set `round_trips = False` so that results do not claim it.",
    ),
    "wait": ("`launch` waits", "Synchronize before `launch` returns. Otherwise the time is only that of queueing."),
    "count": ("`launch(count)` runs that many times", "Loop `count` times. Benchmarks divide by it."),
    "clock": (
        "the device's clock is honest",
        'Return the seconds of all `count` runs together, or None. Simulated time needs kind="simulator".',
    ),
    "errors": (
        "a broken kernel is an error, and harms no later case",
        "Let exceptions through, check statuses and files, and raise SetupError or KernelFault. Unsupported is only "
        "for what the device lacks, and DeviceError for its loss.",
    ),
    "close": (
        "`Kernel.close` frees what `load` took",
        "A worker may load millions of cases. Free everything in `close`, which may come before any `write`.",
    ),
    "reopen": ("the device closes, and opens again", "Release the device in `Device.close`."),
}
_OF_THE_DEVICE = ("description", "target", "unsupported")
_OF_A_KERNEL = ("write", "poison", "read", "wait", "count", "clock", "errors", "close")
_TIMED = ("wait", "count", "clock")


class Verdict(NamedTuple):
    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    case: str | None = None


class _Question(NamedTuple):
    check: str
    case: Case


def conformance(selection: Selection) -> list[Verdict]:
    """One for each check, on the one device of `selection`, from the stock cases and those of its suites."""
    (device,), registry = selection.devices, load_registry(selection.plugins)
    sweeps = make_plan(selection._replace(paths=[str(_STOCK_CASES), *selection.paths]), registry)
    verdicts = [_declaration(registry, device)]

    def at_first(info: Mapping[str, Any] | None) -> list[_Question]:
        cases = [case for sweep in sweeps if sweep.template.devices for case in _chosen(sweep, info)]
        return [_Question(check, cases[0]) for check in _OF_THE_DEVICE] + [_Question("results", x) for x in cases]

    with WorkerPool() as pool, tempfile.TemporaryDirectory() as scratch:
        exam = _Exam(device, registry, pool, scratch)
        answers = list(exam.ask(at_first))
        if exam.unavailable is not None:
            return [*verdicts, Verdict("open", "failed", exam.unavailable)]
        later = [_Question(check, case) for case in _largest_that_ran(answers) for check in _OF_A_KERNEL]
        answers += exam.ask(lambda info: [*later, _Question("reopen", answers[0][0].case)])
    return _merged([*verdicts, Verdict("open", "passed", exam.description), *itertools.starmap(_verdict, answers)])


def _declaration(registry: Registry, device: str) -> Verdict:
    import jsonschema

    plugin = registry.setup(device).plugin
    if not (spec := registry.devices.get(plugin)):
        return Verdict("declaration", "failed", registry.broken[plugin])
    faults = [] if spec.summary else ["it has no summary"]
    faults += [f"`required` names '{key}', which `run` lacks" for key in spec.required if key not in spec.run]
    for name, keys in (("run", spec.run), ("options", spec.options)):
        try:
            jsonschema.Draft202012Validator.check_schema(block_schema(keys, ()))
        except jsonschema.SchemaError as error:
            faults.append(f"`{name}` is not a map of keys to JSON Schemas: {error.message}")
        else:
            if bare := list(dict.fromkeys(undescribed({"properties": keys}, stored_schema("suite")["$defs"]))):
                faults.append(f"in `{name}`, these have no description: {', '.join(bare)}")
    if (slots := registry.slots(device)) is not None and not (isinstance(slots, int) and slots >= 1):
        faults.append(f"`slots` is {slots!r}, but must be None or at least 1")
    return Verdict("declaration", "failed" if faults else "passed", "\n".join(faults))


def _chosen(sweep: Sweep, info: Mapping[str, Any] | None) -> list[Case]:
    """The first few and the largest."""
    cases = [x for x in itertools.islice(sweep.cases(info), _LOOKED_AT) if x.declared_bytes() <= _MOST_BYTES]
    cases[_FIRST:] = sorted(cases[_FIRST:], key=Case.declared_bytes)[-1:]
    return list(map(_bare, cases))


def _bare(case: Case) -> Case:
    """Without other devices, and what is the suite's concern rather than the plugin's."""
    if isinstance(case.reference, dict) and case.reference.get("device", case.device) != case.device:
        case = case._replace(reference=None if case.op else "none")
    return case._replace(expect=None, benchmark=False, iterations=1, warmup=0)


def _largest_that_ran(answers: list[tuple[_Question, Outcome]]) -> list[Case]:
    """Of each stock operator and of each sweep with a kernel of its own. Wrong answers count: a check may say why."""
    ran = [
        case
        for (check, case), outcome in answers
        if check == "results" and outcome["status"] in ("passed", "failed") and case.raises is None
    ]
    # Fewer checks apply to an output in place.
    by_size = sorted(ran, key=lambda case: (not case.outputs, case.declared_bytes()))
    return list({(case.suite, case.name) if case.run else case.op: case for case in by_size}.values())


def _verdict(question: _Question, outcome: Outcome) -> Verdict:
    case = question.case.id if question.check in ("results", *_OF_A_KERNEL) else None
    if outcome["status"] in BAD_STATUSES:
        return Verdict(question.check, "failed", f"{outcome['message']}\n{outcome.get('log', '')}".strip(), case)
    return Verdict(question.check, "passed" if outcome["status"] == "passed" else "skipped", outcome.get("message", ""))


def _merged(verdicts: list[Verdict]) -> list[Verdict]:
    """A check's first failure, or else that it passed wherever it applied."""
    if any(verdict[:2] == ("wait", "failed") for verdict in verdicts):
        moot = set(_OF_A_KERNEL) - {"wait"}  # they all rely on it
        verdicts = [Verdict(x.check, "skipped", "`launch` does not wait") if x.check in moot else x for x in verdicts]
    order = ("failed", "passed", "skipped").index
    return [
        min(
            (verdict for verdict in verdicts if verdict.check == check),
            key=lambda verdict: order(verdict.status),
            default=Verdict(check, "skipped", "no case got this far"),
        )
        for check in CHECKS
    ]


class _Exam:
    """A source for the supervisor, whose cases put questions to the examiner that stands in for the device."""

    required = True

    def __init__(self, device: str, registry: Registry, pool: WorkerPool, scratch: str) -> None:
        self.device, self._pool, self.count, self.description = device, pool, 0, ""
        self.unavailable: str | None = None
        self._limits = Limits(1, {device: registry.slots(device)})
        real, setup = make_assignment(registry, output=scratch)._replace(bundles=False), registry.setup(device)

        def stand_in(unit: DeviceSetup) -> DeviceSetup:
            """It keeps the unit's environment, locks and reset."""
            return unit._replace(plugin=_EXAMINER, options={"assignment": real.at(unit)})

        named = {device: stand_in(setup)._replace(pool=tuple(map(stand_in, setup.pool)))}
        self._assignment = real._replace(installed=(), plugins=(_EXAMINER,), named=named)

    def ask(
        self, questions: Callable[[Mapping[str, Any] | None], list[_Question]]
    ) -> Iterator[tuple[_Question, Outcome]]:
        """`questions` is given what the device says of itself, on which only their details may depend."""
        self._make, self._questions = questions, questions(None)
        self.count = len(self._questions)
        supervisor = Supervisor([self], self._pool, self._assignment, self._limits)
        with contextlib.closing(self._pool):
            for _, case, outcome in itertools.chain.from_iterable(supervisor.run()):
                yield self._questions[case.position], outcome
                if outcome.get("kind") == "timeout":
                    break  # the rest would most likely take as long
        (lane,) = supervisor.lanes
        self.unavailable = None if lane.info else lane.unavailable
        self.description = lane.info["description"] if lane.info else self.description

    def cases(self, info: Mapping[str, Any] | None = None) -> Iterator[Case]:
        self._questions = self._make(info)
        for position, (check, case) in enumerate(self._questions):
            function = f"contract_time:{check}" if check in _TIMED else f"contract:{check}"
            run = {_EXAMINER: {"check": function, "case": case._replace(position=position)}}
            yield Case(position, check, "", check, self.device, {}, reference="none", run=run, timeout=case.timeout)
