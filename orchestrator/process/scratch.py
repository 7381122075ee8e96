"""Folders for what workers make along the way. The supervisor removes them, since a worker may be killed."""

import atexit
import contextlib
import functools
import os
import shutil
import time
from pathlib import Path

from orchestrator.process.system import hold_shared, locked

# The supervisor names the folders in these variables. A worker makes them when it first needs them.
WORKER_FOLDER, RUN_FOLDER = "ORCHESTRATOR_WORKER_FOLDER", "ORCHESTRATOR_RUN_FOLDER"
_PREFIX = "orchestrator-scratch-"
_ABANDONED = 24 * 3600  # seconds


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "accel-orchestrator")
    return Path(os.environ.get("ORCHESTRATOR_CACHE") or default).absolute()


def new_worker_folder(parent: str | None = None) -> str:
    return os.path.abspath(f"{parent or os.environ.get('TMPDIR') or '/tmp'}/{_PREFIX}{os.urandom(8).hex()}")


def new_run_folder(name: str = "") -> str:
    """It lies in the cache, since builds may be large, and `/tmp` may forbid running programs."""
    return f"{cache_folder()}/builds/{_PREFIX}{name or os.urandom(8).hex()}"


def remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@functools.cache
def temporary_folder() -> Path:
    """A private folder for temporary files, which is removed when this worker ends, however it ends."""
    return _make(os.environ.get(WORKER_FOLDER) or _removed_at_exit(new_worker_folder()))


@functools.cache
def run_folder() -> Path:
    """A folder that the workers of one run share."""
    return _make(os.environ.get(RUN_FOLDER) or _removed_at_exit(new_run_folder()))


def _removed_at_exit(folder: str) -> str:
    """For a process that is no worker, such as a plugin's own test."""
    atexit.register(remove, folder)
    return folder


def _make(name: str) -> Path:
    folder = Path(name)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    hold_shared(folder)
    for other in folder.parent.glob(f"{_PREFIX}*"):  # a supervisor that was killed leaves its folders
        with contextlib.suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED:
                with locked(other, wait=False):
                    remove(str(other))
    return folder
