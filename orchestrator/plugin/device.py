"""The contract between the core and a device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from orchestrator.model.errors import SetupError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class DeviceInfo:
    """What a device says of itself. Suites read it as `info`, with `facts` as further fields."""

    description: str
    versions: Mapping[str, str] = field(default_factory=dict)
    kind: Literal["hardware", "simulator", "cost-model"] = "hardware"
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Names the hardware whichever plugin or target reaches it, as a GPU's UUID does. Runs take turns at it.
    identity: str = ""
    # True if it is software, so that runs need not take turns. Simulators and cost models need not say so.
    shareable: bool = False
    # True if launches neither run on the host's cores nor are timed by its clock: a benchmark holds only its unit.
    timed_off_host: bool = False

    def __post_init__(self) -> None:
        if self.kind not in ("hardware", "simulator", "cost-model"):
            raise ValueError(f"a device's kind is hardware, simulator or cost-model, not {self.kind!r}")


@dataclass(slots=True)
class Job:
    """What a device needs to know to load one case."""

    id: str
    op: str | None
    params: Mapping[str, Any]
    run: Mapping[str, Any]  # this plugin's block; empty asks for the stock operator
    inputs: Mapping[str, TensorType]  # in the operator's order for a stock operator, else as the case wrote them
    outputs: Mapping[str, TensorType]  # those whose type is known before the reference runs
    output_names: tuple[str, ...]  # what to call the members of a returned tuple
    by_name: bool  # the inputs came from a file, so their order means nothing
    make_folder: Callable[[], Path]
    seed: int = 0  # the run's, for a device that has random generators of its own

    @property
    def folder(self) -> Path:
        """A folder in the results for this case's traces and dumps, made on first use."""
        return self.make_folder()


class Buffer(Protocol):
    """A tensor in host memory, between guard bands."""

    start: int  # the byte of `memory` at which the tensor's first element lies
    array: NDArray[Any]  # the tensor, as a view of `memory`; flat bytes if it is packed
    type: TensorType

    @property
    def memory(self) -> NDArray[np.uint8]:
        """All of it, guards included: copy this to the device and back."""

    def values(self) -> NDArray[Any]:
        """The elements, unpacked if need be."""

    def store(self, values: NDArray[Any]) -> None:
        """Set the elements, packing them if need be."""


class Buffers(NamedTuple):
    """An in-place output is the very same buffer as its input."""

    inputs: Mapping[str, Buffer]
    outputs: Mapping[str, Buffer]


class Readback(NamedTuple):
    """What a kernel gives back apart from its output buffers."""

    tensors: Mapping[str, NDArray[Any]] = {}
    result: Mapping[str, Any] = {}


class Quantization(NamedTuple):
    """An integer q stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int = 0


class Kernel(ABC):
    """One loaded case. The core calls `write`, `launch` and `read` for each iteration."""

    # A model may declare its own tensors. Inputs that the case leaves out get default data.
    inputs: Mapping[str, TensorType] = {}
    outputs: Mapping[str, TensorType] = {}
    output_dtypes: Mapping[str, np.dtype[Any]] = {}  # of returned outputs whose shapes are not known beforehand
    # Of the integer outputs that stand for real numbers. They are dequantized where the other side holds floats.
    quantized: Mapping[str, Quantization] = {}
    # The outputs that are intermediate tensors, which are compared only where both sides have them.
    layers: Collection[str] = ()
    # The entries of `result` that describe the run, not its answer. As a reference's, they are not compared.
    measurements: Collection[str] = ()
    # False if `read` returns the outputs instead: the core then makes no buffers for them, and cannot poison them.
    writes_outputs = True
    # False if `read` cannot bring back guard bands and inputs: results then do not claim those checks.
    round_trips = True

    @abstractmethod
    def write(self, buffers: Buffers) -> None:
        """Bring the buffers, whole, to the device. The outputs hold poison, which must get there too."""

    @abstractmethod
    def launch(self, count: int) -> float | None:
        """Run `count` times and wait. Return the seconds that it took if the device has a clock of its own."""

    @abstractmethod
    def read(self, buffers: Buffers) -> Readback:
        """Bring the buffers, whole, back from the device."""

    def companions(self) -> Iterable[Path]:
        """The files that it reads although the case does not name them, such as headers. Failure bundles get them."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Free what `Device.load` took."""


class Device(ABC):
    """Made once in each worker. Raise `DeviceError` here if the device is absent, saying how to get it."""

    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        self.target = target
        self.options = options

    @abstractmethod
    def describe(self) -> DeviceInfo: ...

    @abstractmethod
    def load(self, job: Job) -> Kernel:
        """Prepare one case. Raise `Unsupported` to skip it."""

    def flush_caches(self) -> None:
        """Leave nothing of a kernel's data in any cache, and wait until that is done."""
        raise SetupError("this device cannot flush its caches; remove `flush` from `benchmark`")

    def close(self) -> None:  # noqa: B027
        """Release the device."""
