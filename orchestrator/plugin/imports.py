"""Imports the user's Python files."""

import functools
import importlib
import importlib.util
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

import xxhash

from orchestrator.process.beacon import importing


class _Folders:
    """Lets a user's file import the files beside it, although two folders may each have, say, a `helpers.py`."""

    def __init__(self) -> None:
        self._current = ""
        self._owners: dict[str, str] = {}  # the folder that each top-level name is imported from
        self._shelved: dict[tuple[str, str], dict[str, ModuleType]] = {}

    def enter(self, folder: str) -> None:
        if folder == self._current:
            return
        # Last on the path, so that a user's file never hides a library.
        sys.path[:] = [*(entry for entry in sys.path if entry not in self._owners.values()), folder]
        self._current = folder
        for name in _module_names(folder):
            owner = self._owners.get(name, folder)
            self._owners[name] = folder
            if owner != folder:
                if _origin(sys.modules.get(name)).is_relative_to(owner):
                    family = [key for key in sys.modules if key.partition(".")[0] == name]
                    self._shelved[owner, name] = {key: sys.modules.pop(key) for key in family}
                sys.modules.update(self._shelved.pop((folder, name), {}))


@functools.cache
def _module_names(folder: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules([folder])]


def _origin(module: ModuleType | None) -> Path:
    return Path(getattr(module, "__file__", None) or "")


_folders = _Folders()


def import_user_module(module: str) -> ModuleType:
    """Import a module by its name, or a `.py` file by its absolute path, once."""
    with importing():
        if not module.endswith(".py"):
            return importlib.import_module(module)
        _folders.enter(module.rpartition("/")[0])
        return _import_file(module)


@functools.cache
def _import_file(file: str) -> ModuleType:
    name = Path(file).stem
    found = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    if found and found.origin == file:
        return importlib.import_module(name)  # shared with the files beside it that import it by name
    name = f"orchestrator_user_{xxhash.xxh3_64_hexdigest(file.encode(errors='replace'))}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
