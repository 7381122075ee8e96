"""Records the files that a worker really reads, so that `--resume` can tell whether its results still hold."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.process.beacon import Beacon, Phase
from orchestrator.process.digests import CHANGING, digest_of, stamp_of

# The run's environment stands for Python, NumPy and the runner. The rest are not files.
_IGNORED = (
    f"{Path(np.__file__).parent}/",
    f"{Path(__file__).parent.parent}/",
    *("/proc/", "/sys/", "/dev/"),
)
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
# After one of these audit events, the results depend on something whose reads are out of sight.
_UNTRACKED = {
    **dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.exec", "os.system"), "started a program"),
    **dict.fromkeys(("os.fork", "os.forkpty"), "forked"),
    "socket.connect": "used the network",
    "sqlite3.connect": "opened a database",
}
_PROCESS_STARTERS = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")  # they raise no event


class ReadTracker:
    """Listens to Python's audit events, which tell nothing of what other programs and native code read."""

    def __init__(self, beacon: Beacon) -> None:
        self.untracked: str | None = None  # what the worker has done that hides its reads
        self.pending: dict[str, object] = {}  # each file's stamp when it was read
        self._beacon = beacon
        self._stamps: dict[str, object] = {}
        self._created: set[str] = set()
        self._trusted: set[str] | None = None  # the packages whose native code reads only what a case names
        self._is_paused = False
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "import": self._import,
            "ctypes.dlopen": self._load_library,
            "os.listdir": self._list,
            "os.scandir": self._list,
        }

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)
            elif event in _UNTRACKED:
                self._lose_track(_UNTRACKED[event])

        sys.addaudithook(hear)

    def trust_device(self) -> None:
        """The device is open. What it has loaded and run so far is covered by the versions that it reports."""
        self._trusted = {name.partition(".")[0] for name in sys.modules} | {"scipy", "ml_dtypes"}
        self._trusted |= sys.stdlib_module_names

    def take_digests(self) -> dict[str, str]:
        """A digest of each file or folder that was read since the last call."""
        pending, self.pending = self.pending, {}
        self._is_paused = True
        digests = {path: digest_of(path) for path in pending}
        self._is_paused = False
        return {path: digests[path] if stamp_of(path) == stamp else CHANGING for path, stamp in pending.items()}

    def _lose_track(self, cause: str) -> None:
        if self._trusted and not self.untracked and self._beacon.phase != Phase.BUNDLE:
            self.untracked, self.pending = cause, {}

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, int):
            return
        if flags & (os.O_TRUNC | os.O_EXCL):
            with contextlib.suppress(OSError):
                self._created.add(os.path.abspath(os.fsdecode(path)))
        elif flags & os.O_ACCMODE != os.O_WRONLY and not os.path.isdir(path):
            self._note(os.fsdecode(path))

    def _import(self, name: str, native_file: str | None, *search: Any) -> None:
        if name in _PROCESS_STARTERS:
            self._lose_track(_UNTRACKED["subprocess.Popen"])
        elif native_file and self._trusted and name.partition(".")[0] not in self._trusted:
            self._load_library(native_file)
        elif native_file:
            self._note(native_file)

    def _load_library(self, name: Any) -> None:
        if name:  # None is the interpreter itself
            self._lose_track("loaded native code")

    def _list(self, folder: Any) -> None:
        # Importing lists whole folders, but depends only on the files that it then opens.
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if not isinstance(folder, int) and not caller.startswith(("importlib", "_frozen", "orchestrator.plugin")):
            self._note(os.fsdecode(folder or "."))

    def _note(self, path: str) -> None:
        if self._is_paused or self.untracked or self._beacon.phase == Phase.BUNDLE:
            return
        with contextlib.suppress(OSError, ValueError):
            path = os.path.abspath(path)
            if "/__pycache__/" in path:
                path = importlib.util.source_from_cache(path)
            is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path
            if is_standard or path.startswith(_IGNORED) or path in self._created:
                return
            if self._stamps.get(path, ()) != (stamp := stamp_of(path)):
                self._stamps[path] = stamp
                self.pending.setdefault(path, stamp)
