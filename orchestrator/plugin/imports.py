"""Imports the user's Python files, so that each sees what it would see if it were run with `python FILE`.

One worker runs many suites, and two of them may each have, say, a `helpers.py`. So files are imported in a namespace:
an import path, and the modules that were found only through it. One namespace is active at a time.
"""

import ast
import builtins
import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import xxhash

from orchestrator.model.errors import NeedsFreshWorker
from orchestrator.model.folders import is_installed
from orchestrator.process.beacon import importing

# No file of the user's may take these names, since the runner imports some of them late.
_reserved = {*sys.stdlib_module_names, "__main__", "orchestrator", "numpy", "scipy", "ml_dtypes"}


class _Namespace:
    def __init__(self, folder: str | None, path: list[str], first: list[str]) -> None:
        self.folder, self.path = folder, path
        self.first = first  # the entries of `path` that come before the libraries, whatever its files do
        self.shared_path: list[str] = []  # `sys.path` while no namespace is active
        self.modules: dict[str, ModuleType] = {}  # its own, kept here while it is not active
        self.found: dict[str, _Found] = {}  # the top-level ones among those
        self.files: set[str] = set()  # those that suites name
        self._hidden: dict[str, ModuleType] = {}  # the shared modules that its own replace

    def enter(self) -> None:
        self.shared_path = sys.path[:]
        self.path += [entry for entry in self.shared_path if entry not in self.path]
        self._hidden = _remove_modules(self._conflicts(self.path, _locations(self._names(self.path))))
        sys.path[:] = self.path
        sys.modules.update(self.modules)

    def leave(self) -> None:
        self.path = sys.path[:]
        self.modules = _remove_modules(sys.modules.keys() & self.found.keys())
        sys.modules.update(self._hidden)
        added = (entry for entry in self.path if entry not in self.shared_path)
        sys.path[:] = [*self.shared_path, *filter(is_installed, added)]  # a library's own additions stay

    def _names(self, path: Sequence[str]) -> set[str]:
        """The top-level names that may lead elsewhere by `path` than by the shared one."""
        entries = (entry for entry in path if entry in self.first or entry not in self.shared_path)
        return {name for entry in entries for name in _names_in(entry)}

    def _conflicts(self, path: Sequence[str], loaded: dict[str, str]) -> list[str]:
        """The names among `loaded` that `path` leads to somewhere else."""
        specs = {name: _find(name, path) for name in self._names(path) & loaded.keys()}
        return [name for name, spec in specs.items() if spec and _location(spec) != loaded[name]]

    def path_if_misled(self, paths: list[list[str]], loaded: dict[str, str]) -> list[str] | None:
        """A path that the file just imported would have had alone, if that leads away from a `loaded` module.

        `paths` are those that it went through. The first has what the folder's other files had added.
        """
        by_others = Counter(paths[0]) - Counter([*self.first, *self.shared_path])
        for path in paths[1:]:
            alone = path[::-1]
            for entry in by_others.elements():
                if entry in alone:
                    alone.remove(entry)
            if self._conflicts(alone[::-1], loaded):
                return alone[::-1]
        return None

    def find(self, name: str, others: Iterable["_Namespace"]) -> ModuleSpec | None:
        """Notes the module as its own unless every namespace would find it. One of the `others` may lend it."""
        if not (spec := _find(name, sys.path)):
            return None
        place = _location(spec)
        is_shared = is_installed(place) or os.path.dirname(place) in self.shared_path
        if is_shared and name not in self._hidden:
            return spec
        self.found[name] = _Found(place, sys.path[:])
        for other in others:
            if other is not self and other.can_lend(name, place, self):
                family = {key: module for key, module in other.modules.items() if key.partition(".")[0] == name}
                return ModuleSpec(name, _Loaded(family), origin=spec.origin)  # type: ignore[arg-type]
        return spec

    def can_lend(self, name: str, place: str, borrower: "_Namespace") -> bool:
        """Whether importing that module again would give the same. A second import could register something twice."""
        if name not in self.modules or self.found[name].place != place or {*self.path} - {*self.found[name].path}:
            return False
        own = {other: found.place for other, found in self.found.items() if other in self.modules}
        # Each folder may have its own `kernels.py`, which matters only if something imports it.
        helpers = (getattr(module, "__file__", None) for module in self.modules.values())
        imported = {each for file in helpers if file not in self.files for each in _imported_names(file)}
        return all(own[other] in self.files and other not in imported for other in borrower._conflicts(sys.path, own))


class _Found(NamedTuple):
    place: str
    path: list[str]  # `sys.path` at the time


class _Loaded:
    """Loads a module, with its submodules, that is there already."""

    def __init__(self, family: dict[str, ModuleType]) -> None:
        self._family = family

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.update(self._family)


def _find(name: str, path: Sequence[str]) -> ModuleSpec | None:
    """As Python does, except that a file of the user's gives way to a library that it must not hide."""
    spec = PathFinder.find_spec(name, path)
    if not spec or not spec.origin or is_installed(spec.origin):
        return spec
    # A file such as `triton.py` that imports its own name can only mean the library.
    if name in _reserved or (Path(spec.origin).stem == name and name in _imported_names(spec.origin)):
        others = [entry for entry in path if os.path.abspath(entry) != os.path.dirname(_location(spec))]
        return PathFinder.find_spec(name, others) or spec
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
def _imported_names(file: str | None) -> frozenset[str]:
    """The top-level names in a file's import statements."""
    try:
        nodes = list(ast.walk(ast.parse(Path(file).read_bytes()))) if file and file.endswith(".py") else []
    except (OSError, SyntaxError, ValueError):  # importing it reports that
        return frozenset()
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return frozenset(each.partition(".")[0] for each in imported)


@contextlib.contextmanager
def _recording_paths(paths: list[list[str]]) -> Iterator[None]:
    """Adds each `sys.path` that an import statement meets, since a file may add a folder and take it off again."""
    original = builtins.__import__

    def note() -> None:
        if sys.path not in paths:
            paths.append(sys.path[:])

    def recording(*arguments: Any, **keywords: Any) -> ModuleType:
        note()
        return original(*arguments, **keywords)

    note()
    builtins.__import__ = recording
    try:
        yield
    finally:
        note()
        if builtins.__import__ is recording:
            builtins.__import__ = original


class _PluginFinder:
    """Finds the files beside plugins, after all else."""

    def __init__(self) -> None:
        self.path: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self.path) if path is None else None


class _Importer:
    """Chooses a namespace for each file. It is also the finder of top-level modules while one is active."""

    def __init__(self) -> None:
        self.working_folder: str | None = None
        self._active: _Namespace | None = None
        self._namespaces: list[_Namespace] = []
        self._imported: dict[str, tuple[ModuleType, _Namespace]] = {}
        self._plugins = _PluginFinder()
        self._is_importing = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return self._active.find(name, self._namespaces) if self._active and path is None else None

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
                sys.meta_path.append(self._plugins)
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
        folder = os.path.dirname(module) if module.endswith(".py") else self.working_folder
        namespace = next((each for each in self._namespaces if each.folder == folder), None) or self._add(folder)
        self.activate(namespace)
        namespace.files.add(module)
        paths, loaded = list[list[str]](), _locations(name for name in sys.modules if "." not in name)
        try:
            with _recording_paths(paths):
                imported = _import(module)
            if not (path := namespace.path_if_misled(paths, loaded)):
                return imported, namespace
        except Exception as error:
            if not (path := namespace.path_if_misled(paths, loaded)):
                self._raise_if_loaded_twice(error)
                raise
        # What it has imported may be bound to the wrong modules.
        _remove_modules((sys.modules.keys() - loaded.keys()) & {*namespace.found, _top_name(module)})
        sys.path[:] = paths[0]
        self.activate(namespace := self._add(folder, path))
        namespace.files.add(module)
        return _import(module), namespace

    def _add(self, folder: str | None, path: list[str] | None = None) -> _Namespace:
        """Before the libraries come the folder, the root of the package that it is part of, and the working folder."""
        root = folder
        while root and root != "/" and os.path.isfile(os.path.join(root, "__init__.py")):
            root = os.path.dirname(root)
        first = list(dict.fromkeys(filter(None, [folder, root, self.working_folder])))
        self._namespaces.append(_Namespace(folder, path or first[:], first))
        return self._namespaces[-1]

    def _raise_if_loaded_twice(self, error: Exception) -> None:
        """A module that registers itself somewhere, as PyTorch's operators do, may not bear a second import."""
        others = (each for each in self._namespaces if each is not self._active)
        modules = (module for each in others for module in each.modules.values())
        files = {os.path.abspath(file) for module in modules if (file := getattr(module, "__file__", None))}
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if (file := os.path.abspath(frame.f_code.co_filename)) in files:
                way_out = "put its folder on PYTHONPATH, so that it is imported once"
                raise NeedsFreshWorker(f"{file} is imported for two folders, and fails with {error!r}; {way_out}")

    def share(self, module: str) -> ModuleType:
        imported = self.load(module)
        namespace = self._imported.pop(module)[1]
        self.activate(None)
        self._namespaces.remove(namespace)
        self._plugins.path += [entry for entry in namespace.path if entry not in (*sys.path, *self._plugins.path)]
        sys.modules.update({name: each for name, each in namespace.modules.items() if name not in sys.modules})
        return imported


def _top_name(module: str) -> str:
    return Path(module).stem if module.endswith(".py") else module.partition(".")[0]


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


def prefer_users_files(working_folder: str) -> None:
    """From now on that folder comes before the libraries, except those that the runner and the device have loaded."""
    _importer.working_folder = working_folder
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
