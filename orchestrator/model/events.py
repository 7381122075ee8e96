"""What a run learns that belongs to no single case."""

from typing import NamedTuple


class FilesRead(NamedTuple):
    """A worker has read these files. It says so before it sends the outcomes that depend on them."""

    digests: dict[str, str]  # by absolute path


class Fault(NamedTuple):
    """A worker has died, and any case that it had run may be the cause. This fails the run."""

    message: str
    sweeps: list[str]  # those of the cases that it had run


class Note(NamedTuple):
    text: str


Event = FilesRead | Fault | Note
