"""The settings that a module makes as it is imported.

It is imported once, perhaps for a reference or a generator, but each of its cases must run as its author meant.
"""

import builtins
import contextlib
import itertools
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from orchestrator_torch import settings
from orchestrator_torch.settings import Settings

# These leave the settings alone, and have too many modules to watch.
_UNWATCHED = sys.stdlib_module_names | {"numpy", "orchestrator", "scipy", "sympy", "torch", "triton"}


class _Imports:
    def __init__(self) -> None:
        self._made: dict[str, Settings] = {}  # by file
        self._strict: Settings = {}
        self._is_importing = False
        self._applied: set[str] = set()  # the files whose settings the present import has made

    def watch(self, strict: Settings) -> None:
        if self._strict:
            return
        self._strict, execute = strict, SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if loader.name.partition(".")[0] in _UNWATCHED:
                execute(loader, module)
                return
            with contextlib.nullcontext() if self._is_importing else self._outermost(loader.path):
                self._applied.add(loader.path)
                before = settings.current()
                execute(loader, module)
                if made := settings.changed_since(before):
                    self._made[loader.path] = made

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]

    @contextlib.contextmanager
    def _outermost(self, file: str) -> Iterator[None]:
        """Imports a file as if it were the first: under the strict settings, and with those of all that it imports."""
        outer, original = settings.current(), builtins.__import__

        def importing(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            module = original(name, globals, locals, fromlist, level)
            if self._made and self._is_importing:
                full = getattr(module, "__name__", name) if level else name
                self._repeat([full, *(f"{full}.{member}" for member in fromlist or ())])
            return module

        settings.apply(self._strict)
        self._applied.clear()
        self._is_importing, builtins.__import__ = True, importing
        try:
            yield
        finally:
            self._is_importing = False
            if builtins.__import__ is importing:
                builtins.__import__ = original
            settings.apply({**outer, **self._made.get(file, {})})

    def _repeat(self, names: list[str]) -> None:
        """Make the settings of modules that an earlier import has loaded."""
        for file in (file for name in names for file in _files(name)):
            if file in self._made and file not in self._applied:
                self._applied.add(file)
                settings.apply(self._made[file])

    def made_by(self, module: str) -> Settings:
        """`module` is a file or a name."""
        return {name: value for file in (*_files(module), module) for name, value in self._made.get(file, {}).items()}


def _files(name: str) -> list[str]:
    """Those of a module's packages, and then its own."""
    names = itertools.accumulate(name.split("."), "{}.{}".format)
    return [getattr(sys.modules.get(each), "__file__", None) or "" for each in names]


imports = _Imports()
