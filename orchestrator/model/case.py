"""One fully expanded case, as it travels from the supervisor to a worker."""

import math
import re
from typing import Any, NamedTuple, TypedDict

import xxhash

from orchestrator.model.dtypes import DTYPES
from orchestrator.model.errors import Problem

# In the results folder, these two hold a folder for each case that has files.
FAILURES, ARTIFACTS = "failures", "artifacts"
REPLAY = "replay.yaml"  # the suite in a failure's folder
REPLAY_HEADING = "# Replays {}. Run it with: orchestrator run THIS_FOLDER"  # with the case's id
MAX_CRASH_BUNDLES = 10  # each costs a worker of its own
CASE_FOLDER = re.compile(r"[\w.=,@-]*-[0-9a-f]{16}")


class FilePath(str):
    """The absolute path of a file that a suite names, as opposed to text that only looks like one."""


class Call(NamedTuple):
    """A user's function, in a `.py` file (by absolute path) or an importable module."""

    module: str
    function: str

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"


class Build(NamedTuple):
    """A file that a command makes. Workers replace it with the file's path before the case starts."""

    command: tuple[str, ...]
    sources: tuple[str, ...]
    folder: str
    path: str = ""  # within the target, if that is a folder
    cache: bool = False  # its result is kept between runs


class Command(NamedTuple):
    """A program and its arguments, to be run in `folder`. A plugin gets every word as text."""

    words: list[Any]
    folder: str


class TensorSpec(TypedDict, total=False):
    shape: list[int]
    dtype: str
    fill: Any
    values: Any
    file: str
    key: str
    strides: list[int]
    offset: int
    packed: bool
    tolerance: Any
    inplace: str


class Earlier(NamedTuple):
    """A case's figure in the baseline."""

    metric: str  # "time", or the entry of a cost model's result
    value: float
    floor: float  # the same without noise
    clock: str | None
    device: str  # its description


class Case(NamedTuple):
    position: int  # in suite order, among the cases of this run
    stem: str  # the id without the device, which is what the data depends on
    suite: str
    name: str
    device: str
    axes: dict[str, Any]
    # The keys of a case, as in the suite file.
    op: str | None = None
    params: dict[str, Any] | None = None
    inputs: dict[str, TensorSpec] | Call | str | list[str] | None = None
    outputs: dict[str, TensorSpec] | None = None
    reference: dict[str, Any] | str | None = None
    tolerance: Any = "auto"
    run: dict[str, Any] | None = None
    iterations: int = 1
    warmup: int = 0
    deterministic: bool = False
    benchmark: bool | dict[str, Any] = False
    flops: float | None = None
    bytes: float | None = None
    expect: list[str] | None = None
    timeout: float = 300
    skip: str | None = None
    xfail: str | None = None
    # What follows from them.
    scope: dict[str, Any] | None = None  # the variables that `expect` reads
    baseline: Earlier | str | None = None  # or why the baseline has nothing for it
    has_builds: bool = False
    exclusive: bool = False  # it is timed in earnest, so it needs its device to itself
    bundle_only: bool = False  # it has crashed or hung already: only its failure bundle is wanted
    problems: tuple[Problem, ...] = ()  # why its keys have no values

    @property
    def id(self) -> str:
        return f"{self.stem}@{self.device}"

    @property
    def sweep(self) -> str:
        return f"{self.suite}/{self.name}@{self.device}"

    @property
    def raises(self) -> str | None:
        """The pattern of the exception that the kernel must raise."""
        return self.reference.get("raises") if isinstance(self.reference, dict) else None

    @property
    def folder_name(self) -> str:
        return folder_name(self.id)

    def declared_bytes(self) -> int:
        """The size of the tensors whose shapes the suite gives."""
        total = 0
        for tensors in (self.inputs, self.outputs):
            if isinstance(tensors, dict):
                for spec in tensors.values():
                    total += math.prod(spec.get("shape", ())) * -(-DTYPES[spec.get("dtype", "float32")].bits // 8)
        return total


def folder_name(id: str) -> str:
    """A safe file name that no other case has, matching `CASE_FOLDER`."""
    readable = re.sub(r"[^\w.=,@-]+", "_", id, flags=re.ASCII)[:100]
    readable = readable.lstrip("_.-")  # these would hide a bundle from a run of its folder, or look like an option
    return f"{readable}-{xxhash.xxh3_64_hexdigest(id.encode())}"
