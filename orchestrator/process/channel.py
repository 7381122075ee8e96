"""How the supervisor and a worker talk: framed messages over two pipes."""

import enum
import pickle
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from orchestrator.model.lab import DeviceSetup

_LENGTH = struct.Struct("Q")


class Assignment(NamedTuple):
    """The first message to a worker. Lists of cases follow it."""

    device: str
    installed: Sequence[tuple[str, str]]
    plugins: tuple[str, ...]
    named: dict[str, DeviceSetup]
    import_path: tuple[str, ...]
    working_folder: str
    seed: int
    output: str
    keep: bool
    bundles: bool = True
    older_bundles: frozenset[str] = frozenset()  # those of earlier runs, which do not count towards the limit

    def setup(self, device: str) -> DeviceSetup:
        return self.named.get(device) or DeviceSetup.plain(device)

    def at(self, unit: DeviceSetup) -> "Assignment":
        """For a worker at one unit, to which the device's name then stands for that unit."""
        return self._replace(device=unit.name, named={**self.named, unit.name: unit})


class Reply(enum.IntEnum):
    """A worker's messages are pairs of one of these and a payload."""

    OPENED = enum.auto()  # with what the device says of itself, and its `Nature`
    UNAVAILABLE = enum.auto()  # with the reason; the worker then exits
    DONE = enum.auto()  # with the outcome of its oldest case, or None if that was recalled
    RETIRING = enum.auto()  # the same, or None if that case must run elsewhere; the worker then exits
    EXHAUSTED = enum.auto()  # with the outcome of a case that lacked what others may have leaked; it then exits
    EVENT = enum.auto()  # with an `Event`
    # After these two, the worker waits until its beacon's `grants` goes up.
    NEEDS_MEMORY = enum.auto()  # with the bytes that its case may take in all
    NEEDS_LOCKS = enum.auto()  # with those of its reference's device


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def read_frames(stream: IO[bytes]) -> Iterator[Any]:
    """The messages of a blocking stream, until it ends."""
    while header := stream.read(_LENGTH.size):
        yield pickle.loads(stream.read(_LENGTH.unpack(header)[0]))


def take_frames(received: bytearray) -> list[Any]:
    """Remove the complete messages from the front of `received`."""
    messages = []
    start = 0
    while (body := start + _LENGTH.size) <= len(received):
        end = body + _LENGTH.unpack_from(received, start)[0]
        if end > len(received):
            break
        messages.append(pickle.loads(received[body:end]))
        start = end
    del received[:start]
    return messages
