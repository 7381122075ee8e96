"""Records the files that a worker really reads, so that `--resume` can tell whether its results still hold."""

import contextlib
import functools
import importlib.util
import os
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.model.case import ARTIFACTS, FAILURES
from orchestrator.model.folders import is_installed
from orchestrator.process.beacon import Beacon, Phase
from orchestrator.process.digests import CHANGING, LINK, digest_of, stamp_of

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


class _Thread(threading.local):
    is_paused = False  # while the tracker itself looks at files


class ReadTracker:
    """Listens to Python's audit events, and notes the files that code looks for, whether or not they are there.

    Neither tells what other programs and native code read.
    """

    def __init__(self, beacon: Beacon) -> None:
        self.untracked: str | None = None  # what the worker has done that hides its reads
        self.pending: dict[str, object] = {}  # each file's stamp when it was read
        self._beacon = beacon
        self._stamps: dict[str, object] = {}
        self._created: set[str] = set()
        self._trusted: set[str] | None = None  # the packages whose native code reads only what a case names
        self._ignored: tuple[str, ...] = _IGNORED
        self._thread = _Thread()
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
        sys.meta_path.insert(0, self)
        # These raise no audit event.
        os.stat, os.readlink = self._watched(os.stat, ""), self._watched(os.readlink, LINK)

    def trust_device(self, results: str) -> None:
        """The device is open. What it has loaded and run so far is covered by the versions that it reports."""
        self._trusted = {name.partition(".")[0] for name in sys.modules} | {"scipy", "ml_dtypes"}
        self._trusted |= sys.stdlib_module_names
        self._ignored += (f"{results}/{ARTIFACTS}", f"{results}/{FAILURES}")

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Finds nothing, but notes where among the user's folders the module would be."""
        if name.partition(".")[0] not in sys.stdlib_module_names:
            for folder in sys.path if path is None else path:
                if not is_installed(folder):
                    stem = os.path.join(folder, name.rpartition(".")[2])
                    self._note(stem)
                    self._note(f"{stem}.py")

    def _watched(self, function: Callable[..., Any], suffix: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(path: Any, *arguments: Any, **options: Any) -> Any:
            # A file that is found counts as read, since native code may be about to open it.
            if not (isinstance(path, int) or options.get("dir_fd") or is_installed(os.fsdecode(path))):
                self._note(os.fsdecode(path) + suffix, may_be_folder=False)
            return function(path, *arguments, **options)

        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in able:
                able.add(watched)
        return watched

    def take_digests(self) -> dict[str, str]:
        """A digest of each file or folder that was read since the last call."""
        pending, self.pending = self.pending, {}
        self._thread.is_paused = True
        digests = {path: digest_of(path) for path in pending}
        digests |= {path: CHANGING for path, stamp in pending.items() if stamp_of(path) != stamp}
        self._thread.is_paused = False
        return digests

    def _lose_track(self, cause: str) -> None:
        if self._trusted and not self.untracked and self._beacon.phase != Phase.BUNDLE:
            self.untracked, self.pending = cause, {}

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        if isinstance(path, int):
            return
        if flags & (os.O_TRUNC | os.O_EXCL):
            with contextlib.suppress(OSError):
                self._created.add(os.path.abspath(os.fsdecode(path)))
        elif flags & os.O_ACCMODE != os.O_WRONLY:
            self._note(os.fsdecode(path), may_be_folder=False)

    def _import(self, name: str, native_file: str | None, *search: Any) -> None:
        if name in _PROCESS_STARTERS:
            self._lose_track(_UNTRACKED["subprocess.Popen"])
        elif native_file:
            self._load_library(native_file, name.partition(".")[0])

    def _load_library(self, file: Any, package: str = "") -> None:
        if not file:  # the interpreter itself
            return
        if self._trusted and package not in self._trusted and not self._is_called_by_trusted_library():
            self._lose_track(f"loaded the native code of {package or os.path.basename(os.fsdecode(file))}")
        elif "/" in os.fsdecode(file):
            self._note(os.fsdecode(file))

    def _is_called_by_trusted_library(self) -> bool:
        """As when SciPy imports a package that it depends on."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package not in sys.stdlib_module_names and not package.startswith("orchestrator"):
                if not is_installed(frame.f_code.co_filename):
                    return False
                if package in (self._trusted or ()):
                    return True
        return False

    def _list(self, folder: Any) -> None:
        # Importing lists whole folders, but depends only on the names that it looks for.
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if not isinstance(folder, int) and not caller.startswith(("importlib", "_frozen", "orchestrator.plugin")):
            self._note(os.fsdecode(folder or "."))

    def _note(self, path: str, *, may_be_folder: bool = True) -> None:
        if self._thread.is_paused or self.untracked or self._beacon.phase == Phase.BUNDLE:
            return
        self._thread.is_paused = True
        with contextlib.suppress(OSError, ValueError):
            path = os.path.abspath(path)
            if "/__pycache__/" in path:
                path = importlib.util.source_from_cache(path)
            is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path
            is_ignored = is_standard or path.startswith(self._ignored) or path in self._created
            if not (is_ignored or (not may_be_folder and os.path.isdir(path))) and self._stamps.get(path, ()) != (
                stamp := stamp_of(path)
            ):
                self._stamps[path] = stamp
                self.pending.setdefault(path, stamp)
        self._thread.is_paused = False
