"""Imports the user's Python files, so that each sees what it would see if it were run with `python FILE`.

One worker runs many suites, and two of them may each have, say, a `helpers.py`. So files are imported in a namespace:
an import path, and the modules that were found only through it. One namespace is active at a time.
"""

import ast
import functools
import importlib
import importlib.util
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from orchestrator.model.errors import NeedsFreshWorker
from orchestrator.model.folders import is_installed
from orchestrator.process.beacon import importing

# No file of the user's may take these names, since the runner imports some of them late.
_reserved = {*sys.stdlib_module_names, "__main__", "orchestrator", "numpy", "scipy", "ml_dtypes"}


class _Namespace:
    def __init__(self, folder: str | None, path: list[str]) -> None:
        self.folder, self.path = folder, path
        self.shared_path: list[str] = []  # `sys.path` while no namespace is active
        self.modules: dict[str, ModuleType] = {}  # its own, kept here while it is not active
        self._hidden: dict[str, ModuleType] = {}  # the shared modules that its own replace

    def enter(self) -> None:
        self.shared_path = sys.path[:]
        self.path += [entry for entry in self.shared_path if entry not in self.path]
        self._hidden = _remove_modules(self.conflicts(self.path, _locations(self._names(self.path))))
        sys.path[:] = self.path
        sys.modules.update(self.modules)

    def leave(self) -> None:
        self.path = sys.path[:]
        added = [entry for entry in self.path if entry not in self.shared_path]
        private = {os.path.abspath(entry) for entry in added if not is_installed(entry)}
        loaded = _locations(self._names(self.path))
        own = (name for name, place in loaded.items() if os.path.dirname(place) in private or name in self._hidden)
        self.modules = _remove_modules(own)
        sys.modules.update(self._hidden)
        sys.path[:] = [*self.shared_path, *filter(is_installed, added)]  # a library's own additions stay

    def _names(self, path: Sequence[str]) -> set[str]:
        """The top-level names that its folder, and what it has added to `path`, may supply."""
        entries = (entry for entry in path if entry == self.folder or entry not in self.shared_path)
        return {name for entry in entries for name in _names_in(entry)}

    def conflicts(self, path: Sequence[str], loaded: dict[str, str]) -> list[str]:
        """The names among `loaded` that `path` leads to somewhere else."""
        specs = {name: self.find(name, path) for name in self._names(path) & loaded.keys()}
        return [name for name, spec in specs.items() if spec and _location(spec) != loaded[name]]

    def path_if_misled(self, before: list[str], loaded: dict[str, str]) -> list[str] | None:
        """The path that the file just imported would have had alone, if that leads away from a `loaded` module.

        `before` is the path before that import, with what the folder's other files had added to it.
        """
        alone = sys.path[::-1]
        for entry in (Counter[str | None](before) - Counter([self.folder, *self.shared_path])).elements():
            if entry in alone:
                alone.remove(entry)
        alone.reverse()
        return alone if sys.path != before and self.conflicts(alone, loaded) else None

    def find(self, name: str, path: Sequence[str]) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and (name in _reserved or _wraps_a_library(name, spec.origin)):
            others = [entry for entry in path if os.path.abspath(entry) != os.path.dirname(_location(spec))]
            is_library = not spec.origin or is_installed(spec.origin)
            return spec if is_library else PathFinder.find_spec(name, others) or spec
        return spec


def _names_in(folder: str) -> frozenset[str]:
    try:
        return _listing(os.path.abspath(folder), os.stat(folder).st_mtime_ns)
    except OSError:
        return frozenset()


@functools.lru_cache(256)
def _listing(folder: str, modified: int) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in os.listdir(folder))


def _location(spec: ModuleSpec) -> str:
    """A module's file, or a package's folder."""
    return os.path.abspath(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))


def _locations(names: Iterable[str]) -> dict[str, str]:
    """Where the loaded modules of these names came from."""
    loaded = (name for name in list(names) if name in sys.modules and name not in _reserved)
    specs = {name: getattr(sys.modules[name], "__spec__", None) for name in loaded}
    return {name: _location(spec) for name, spec in specs.items() if isinstance(spec, ModuleSpec)}


def _remove_modules(names: Iterable[str]) -> dict[str, ModuleType]:
    """Take these modules, and their submodules, out of `sys.modules`."""
    removed = {name: sys.modules.pop(name) for name in list(names)}
    if packages := tuple(f"{name}." for name, module in removed.items() if hasattr(module, "__path__")):
        removed |= {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(packages)}
    return removed


@functools.cache
def _wraps_a_library(name: str, file: str | None) -> bool:
    """Whether a file such as `triton.py` imports its own name, by which it can only mean the library."""
    if not file or os.path.basename(file) != f"{name}.py" or is_installed(file):
        return False
    try:
        nodes = list(ast.walk(ast.parse(Path(file).read_bytes())))
    except (OSError, SyntaxError, ValueError):  # importing it reports that
        return False
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return any(each.partition(".")[0] == name for each in imported)


class _Importer:
    """Chooses a namespace for each file. It is also the finder of top-level modules while one is active."""

    def __init__(self) -> None:
        self._active: _Namespace | None = None
        self._namespaces: list[_Namespace] = []
        self._imported: dict[str, tuple[ModuleType, _Namespace]] = {}
        self._is_importing = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return self._active.find(name, sys.path) if self._active and path is None else None

    def activate(self, namespace: _Namespace | None) -> None:
        if namespace is not self._active:
            if self._active:
                self._active.leave()
            self._active = namespace
            if namespace:
                namespace.enter()

    def load(self, module: str) -> ModuleType:
        if self._is_importing:  # a bundle's loader has prepared the namespace for this one
            return _import(module)
        if module not in self._imported:
            if self not in sys.meta_path:
                sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
            self._is_importing = True
            try:
                with importing():
                    self._imported[module] = self._load_new(module)
            finally:
                self._is_importing = False
        loaded, namespace = self._imported[module]
        self.activate(namespace)
        return loaded

    def _load_new(self, module: str) -> tuple[ModuleType, _Namespace]:
        """The files of a folder share a namespace, unless one adds a folder that has its own version of a module."""
        folder = os.path.dirname(module) if module.endswith(".py") else None
        namespace = next((each for each in self._namespaces if each.folder == folder), None)
        namespace = namespace or self._add(folder, [folder] if folder else [])
        self.activate(namespace)
        before, loaded = sys.path[:], _locations(name for name in sys.modules if "." not in name)
        try:
            imported = _import(module)
            if not (path := namespace.path_if_misled(before, loaded)):
                return imported, namespace
        except Exception as error:
            if not (path := namespace.path_if_misled(before, loaded)):
                self._raise_if_loaded_twice(error)
                raise
        _remove_modules(sys.modules.keys() & {Path(module).stem if folder else module.partition(".")[0]} - {*loaded})
        sys.path[:] = before
        self.activate(namespace := self._add(folder, path))
        return _import(module), namespace

    def _add(self, folder: str | None, path: list[str]) -> _Namespace:
        self._namespaces.append(_Namespace(folder, path))
        return self._namespaces[-1]

    def _raise_if_loaded_twice(self, error: Exception) -> None:
        """A module that registers itself somewhere, as PyTorch's operators do, may not bear a second import."""
        others = (each for each in self._namespaces if each is not self._active)
        modules = (module for each in others for module in each.modules.values())
        files = {os.path.abspath(file) for module in modules if (file := getattr(module, "__file__", None))}
        trace = error.__traceback__
        while trace and os.path.abspath(trace.tb_frame.f_code.co_filename) not in files:
            trace = trace.tb_next
        if trace:
            file = trace.tb_frame.f_code.co_filename
            raise NeedsFreshWorker(f"{file} is imported from two folders, and fails the second time: {error!r}")

    def share(self, module: str) -> ModuleType:
        imported = self.load(module)
        namespace = self._imported.pop(module)[1]
        self.activate(None)
        self._namespaces.remove(namespace)
        sys.path += [entry for entry in namespace.path if entry not in sys.path]
        sys.modules.update({name: each for name, each in namespace.modules.items() if name not in sys.modules})
        return imported


def _import(module: str) -> ModuleType:
    if not module.endswith(".py"):
        return importlib.import_module(module)
    name = Path(module).stem
    found = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    if found and found.origin == module:
        return importlib.import_module(name)  # shared with the files beside it that import it by name
    name = f"orchestrator_user_{xxhash.xxh3_64_hexdigest(module.encode(errors='replace'))}"
    spec = importlib.util.spec_from_file_location(name, module)
    assert spec is not None
    assert spec.loader is not None
    imported = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(imported)
    return imported


_importer = _Importer()


def import_user_module(module: str) -> ModuleType:
    """Import a module by its name, or a `.py` file by its absolute path, once, and make its namespace active.

    Call it again before running the module's code, which may import more.
    """
    return _importer.load(module)


def import_plugin(module: str) -> ModuleType:
    """Like `import_user_module`, but what it imports stays available to all, since a plugin serves every suite."""
    return _importer.share(module)


def has_user_code() -> bool:
    """Whether any file or module of the user's has been imported."""
    return _importer in sys.meta_path


def reserve_loaded_libraries() -> None:
    """Keep the user's files from hiding the installed libraries that the runner and the device have loaded."""
    loaded = _locations(name for name in sys.modules if "." not in name)
    _reserved.update(name for name, place in loaded.items() if is_installed(place))


def distrust_old_bytecode() -> None:
    """Python matches cached bytecode by size and whole seconds, so a quick edit could go unseen."""
    path_stats = SourceFileLoader.path_stats

    def checked(loader: SourceFileLoader, path: str) -> Any:
        if not is_installed(path):
            cached = importlib.util.cache_from_source(path)
            if os.stat(cached).st_mtime_ns <= os.stat(path).st_ctime_ns:
                raise OSError("the source is newer")  # any OSError makes the loader compile the source
        return path_stats(loader, path)

    SourceFileLoader.path_stats = checked  # type: ignore[method-assign, assignment]
    sys.dont_write_bytecode = True
