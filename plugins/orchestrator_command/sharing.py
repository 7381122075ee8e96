"""What the workers and runs of one host know about each other's launches on a board.

It is kept in files beside the core's locks, because a worker that times out is killed and cannot tell anyone.
"""

import contextlib
import fcntl
import hashlib
import os
import time
from pathlib import Path

from orchestrator import DeviceError, building

_REMEMBERED = 24 * 3600  # seconds
_EXISTING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def _folder() -> Path:
    return Path(os.environ.get("ORCHESTRATOR_LOCKS") or "/tmp").absolute()


def _open(path: Path) -> int:
    """Makes the file if need be, so that every user can lock it."""
    try:
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
            os.fchmod(descriptor, 0o444)
            return descriptor
        return os.open(path, _EXISTING)
    except OSError as error:
        raise DeviceError(f"{error}; set ORCHESTRATOR_LOCKS to a folder that all runs on this host can write") from None


class Turn:
    """The sole use of the paths on a board that no device names, so that the core has no lock for it."""

    def __init__(self) -> None:
        self._descriptor: int | None = None

    def take(self) -> None:
        if self._descriptor is None:
            self._descriptor = _open(_folder() / "accel-orchestrator-command.lock")
            with building():  # Waiting must not count against the case.
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class Marker:
    """Stands for one launch. It is locked while a worker waits for the launch, and stays unless it is removed."""

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, _open(path)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._descriptor)


class Launches:
    """Ending a local ssh or adb need not end the program on the board, which may write its outputs later."""

    def __init__(self, board: str) -> None:
        digest = hashlib.blake2b(board.encode(errors="backslashreplace"), digest_size=8).hexdigest()
        self._prefix = f"accel-orchestrator-{digest}"

    def begin(self) -> Marker:
        return Marker(_folder() / f"{self._prefix}-{os.urandom(8).hex()}.launch")

    def unfinished(self) -> list[Path]:
        """The markers of the launches whose end nobody saw."""
        return [path for path in _folder().glob(f"{self._prefix}-*.launch") if _is_unfinished(path)]


def forget(marker: Path) -> None:
    with contextlib.suppress(OSError):  # Another user's file stays.
        marker.unlink()


def _is_unfinished(marker: Path) -> bool:
    try:
        with open(os.open(marker, _EXISTING), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            age = time.time() - marker.stat().st_mtime
    except (BlockingIOError, FileNotFoundError):  # A worker waits for it, or has just seen it end.
        return False
    if age > _REMEMBERED:
        forget(marker)
    return age <= _REMEMBERED
