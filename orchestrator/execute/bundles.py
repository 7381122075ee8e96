"""Failure bundles: a case's tensors and code, with a one-case suite that replays it anywhere."""

import sys
from collections.abc import Mapping
from typing import Any

from orchestrator.execute.artifacts import MAX_FAILURE_BYTES
from orchestrator.execute.inputs import fresh_values
from orchestrator.execute.launcher import Launcher
from orchestrator.execute.luggage import Luggage, Needs
from orchestrator.execute.order import named_order
from orchestrator.execute.references import Reference
from orchestrator.execute.workbench import Workbench
from orchestrator.model.case import FAILURES, REPLAY, REPLAY_HEADING, Case
from orchestrator.model.flow import flow
from orchestrator.model.folders import LAB_FILE
from orchestrator.tensors.dtypes import Array, is_numpys_own
from orchestrator.tensors.files import write_npz

_LAYOUT = ("strides", "offset", "packed")
_COPIED = ("op", "params", "tolerance", "iterations", "warmup", "deterministic", "benchmark", "timeout")


def save_bundle(
    case: Case,
    launcher: Launcher,
    reference: Reference | None,
    actual: Mapping[str, Array],
    set_number: int,
    bench: Workbench,
) -> None:
    """`reference` is None if it is the operator's or has not been made. `actual` is empty if there was no output."""
    inputs = sum(buffer.memory.nbytes for buffer in launcher.buffers.inputs.values())
    outputs = sum(array.nbytes + 8 * array.size for array in actual.values())
    if case.xfail or not bench.artifacts.has_room_for_failure(0):
        return
    bench.artifacts.discard_bundle(case)  # that of an earlier run, attempt or iteration
    if not bench.artifacts.has_room_for_failure(size := inputs + outputs):
        limit = f"a run keeps {MAX_FAILURE_BYTES >> 20} MiB of bundles"
        print(f"orchestrator: no failure bundle: it would take {size >> 20} MiB, and {limit}", file=sys.stderr)
        return
    # Whatever goes wrong here, such as a full disk, must not change the verdict.
    try:
        bench.restore_working_folder()
        _Bundle(case, launcher, bench).write(reference, actual, set_number)
    except Exception as error:
        print(f"orchestrator: the failure bundle could not be written: {error}", file=sys.stderr)
        bench.artifacts.discard_bundle(case)


class _Bundle:
    def __init__(self, case: Case, launcher: Launcher, bench: Workbench) -> None:
        self._case, self._launcher, self._bench = case, launcher, bench
        self._folder = bench.artifacts.folder(case, FAILURES)
        self._notes: list[str] = []  # on what is left out
        self._lab: dict[str, dict[str, str]] = {}  # the named devices that the replay needs

    def write(self, reference: Reference | None, actual: Mapping[str, Array], set_number: int) -> None:
        case, launcher = self._case, self._launcher
        # Made anew, since the kernel may have changed the ones that it had.
        inputs = fresh_values(launcher.inputs, launcher.operator, case, self._bench)
        expected = reference.tensors if reference else self._operators_answer(inputs) if actual else {}
        for name, tensors in (("inputs", inputs), ("expected", expected), ("actual", actual)):
            if storable := {key: array for key, array in tensors.items() if not array.dtype.hasobject}:
                write_npz(self._folder / f"{name}.npz", storable)
        replay: dict[str, Any] = {"name": case.name}
        replay |= {
            key: getattr(case, key) for key in _COPIED if getattr(case, key) not in (Case._field_defaults[key], {})
        }
        replay["inputs"] = (
            "inputs.npz" if launcher.by_name else {name: self._input(name, x) for name, x in inputs.items()}
        )
        replay["outputs"] = self._outputs()
        replay["reference"] = self._reference(reference, set_number)
        plugin = self._bench.registry.setup(case.device).plugin
        replay["run"] = case.run and {plugin: case.run[plugin]}
        self._write_suite({key: value for key, value in replay.items() if value not in (None, {})})

    def _write_suite(self, replay: Mapping[str, Any]) -> None:
        case, luggage, device = self._case, self._luggage(replay), self._device(self._case.device)
        lines = [f"{key}: {flow(luggage.portable(value))}" for key, value in replay.items()]
        plugins = [f"The run had the plugin {file}, which is left out." for file in self._bench.registry.files]
        notes = dict.fromkeys([*self._notes, *plugins, *luggage.notes])
        if self._lab:
            (self._folder / LAB_FILE).write_text(f"devices: {flow(self._lab)}\n", "utf-8")
        text = [
            REPLAY_HEADING.format(case.id),
            *("# " + "".join(letter if letter.isprintable() else "?" for letter in note) for note in notes),
            f"suite: {flow(f'{case.suite}-replay-{case.folder_name[-8:]}')}",
            f"devices: {flow([device])}",
            "cases:",
            "  - " + "\n    ".join(lines),
        ]
        (self._folder / REPLAY).write_text("\n".join(text) + "\n", "utf-8")

    def _operators_answer(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        operator, name = self._launcher.operator, self._launcher.plan.operator_output
        if not operator or not name or self._case.reference is not None:
            return {}
        return {name: operator.whole_reference(inputs.values())}

    def _input(self, name: str, array: Array) -> dict[str, Any]:
        layout = {key: value for key, value in self._launcher.inputs[name].spec.items() if key in _LAYOUT}
        return {"file": "inputs.npz", "key": name, "dtype": array.dtype.name, **layout}

    def _outputs(self) -> dict[str, Any]:
        """As written, and with the names and types that a stored reference would not imply."""
        case, plan = self._case, self._launcher.plan
        outputs: dict[str, Any] = dict(case.outputs or {})
        for name, buffer in self._launcher.buffers.outputs.items() if case.reference and not case.op else ():
            if name not in self._launcher.kernel.layers:
                outputs[name] = {**plan.spec(name), "shape": list(buffer.type.shape), "dtype": buffer.type.dtype.name}
        return outputs

    def _reference(self, made: Reference | None, set_number: int) -> Any:
        written = self._case.reference
        # An .npz file cannot name the types that NumPy lacks, so such a reference is made again.
        is_storable = (
            made and made.typed and made.tensors and all(is_numpys_own(x.dtype) for x in made.tensors.values())
        )
        # So is one that makes the kernel take its inputs by position, since beside a file it would take them by name.
        passed = tuple(self._launcher.buffers.inputs)
        is_against_names = not self._launcher.by_name and named_order(self._launcher.run.get("call"), passed) not in (
            None,
            passed,
        )
        if is_storable and not is_against_names:
            return {"file": "expected.npz"}
        if isinstance(written, dict) and isinstance(written.get("file"), list):
            return {**written, "file": written["file"][set_number]}
        if isinstance(written, dict) and "device" in written:
            return {**written, "device": self._device(written["device"])}
        return written or (None if self._case.op else "none")

    def _luggage(self, replay: Mapping[str, Any]) -> Luggage:
        """A key's files travel together or not at all, since half of them would not replay even here."""
        taken, notes, size = [], [], 0
        for key, value in replay.items():
            needs = Needs(
                value, str(self._folder.parents[1]), self._launcher.kernel.companions() if key == "run" else ()
            )
            if not needs.files:
                taken.append(needs)
            elif self._bench.artifacts.has_room_for_failure(size + needs.size, new=False):
                taken.append(needs)
                size += needs.size
            else:
                notes.append(f"The files of `{key}` are too large, and are left out.")
        luggage = Luggage(self._folder, taken)
        luggage.notes += notes
        luggage.pack()
        return luggage

    def _device(self, name: str) -> str:
        """A name of the lab's is unknown elsewhere, and its settings may be secret."""
        setup = self._bench.registry.setup(name)
        plain = f"{setup.plugin}:{setup.target}" if setup.target else setup.plugin
        if name == plain and not (setup.options or setup.env):
            return name
        if setup.options:  # without which it is another device, where a pass would mean nothing
            self._lab[name] = {"plugin": plain}
            self._notes.append(
                f"The settings of the device {name} are left out. Away from its lab, fill in its options "
                f"({', '.join(setup.options)}) in {LAB_FILE} here, and add: --config THIS_FOLDER/{LAB_FILE}"
            )
            return name
        way_back = f" To use the lab's, add: -d {name}" * (plain != name == self._case.device)
        self._notes.append(f"The device is {plain}, without the settings of {name}, such as env.{way_back}")
        return plain
