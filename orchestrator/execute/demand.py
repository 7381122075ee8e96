"""How much memory a case may take. Only its worker can tell, from its files, its operator and its model."""

import contextlib
import math
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from orchestrator.model.case import Case
from orchestrator.plugin.device import TensorType
from orchestrator.process.beacon import Beacon, Phase
from orchestrator.tensors.files import npz_bytes

_LARGE = 64 << 20  # a case that may need fewer bytes does not ask
_FACTOR = 3  # references and copies, beside the tensors themselves


class MemoryDemand:
    """Asks for a large case's memory before it is taken, and again if the case turns out larger."""

    def __init__(self, ask: Callable[[int], None]) -> None:
        self._ask = ask
        self._granted = 0

    def begin(self, case: Case, beacon: Beacon) -> None:
        self._granted = 0
        if stored := _file_bytes(case):
            beacon.begin(case.position, Phase.INPUTS)
            self._note(stored)

    def note_tensors(self, inputs: Mapping[str, TensorType], outputs: Mapping[str, TensorType]) -> None:
        size = 0
        for shape, dtype in (*inputs.values(), *outputs.values()):
            size += math.prod(shape) * dtype.itemsize
        self._note(size)

    def _note(self, size: int) -> None:
        if (needed := _FACTOR * size) >= _LARGE and needed > self._granted:
            self._ask(needed)
            self._granted = needed


def _file_bytes(case: Case) -> int:
    """Of the inputs and the stored reference, which are read before their types are known."""
    inputs, reference = case.inputs, case.reference
    size = _stored_bytes(reference.get("file"), {reference.get("key")}) if isinstance(reference, dict) else 0
    if not isinstance(inputs, dict):
        return size + _stored_bytes(inputs)
    keys: dict[object, set[str | None]] = {}  # by file, so that each is opened once
    for spec in inputs.values():
        if "file" in spec:
            keys.setdefault(spec["file"], set()).add(spec.get("key"))
    for file, wanted in keys.items():
        size += _stored_bytes(file, wanted)
    return size


def _stored_bytes(path: object, keys: Collection[str | None] = (None,)) -> int:
    if isinstance(path, list):  # a glob, whose files are read one at a time
        return max(map(_stored_bytes, path), default=0)
    if not isinstance(path, str):
        return 0
    with contextlib.suppress(Exception):  # whoever reads the file says what is wrong with it
        if os.path.isdir(path):
            return sum(_stored_bytes(entry.path) for entry in list(os.scandir(path)) if entry.is_file())
        if path.lower().endswith(".npz"):
            return npz_bytes(Path(path), None if None in keys else [key for key in keys if key])
        return os.path.getsize(path)
    return 0
