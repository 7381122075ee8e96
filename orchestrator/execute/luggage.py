"""The user's files that travel in a failure bundle. They keep their places relative to each other."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from orchestrator.model.case import Call, Command, FilePath
from orchestrator.model.folders import walk
from orchestrator.plugin.python_files import PythonFiles
from orchestrator.plugin.sources import Source
from orchestrator.process.scratch import cache_folder

# The underscore keeps a suite among the files from being run with the bundle.
_FILES, _BUILT = "_files", "_built"
_ABSOLUTE = re.compile(r"(?:-\w|--?[\w-]+=)?(/.+)")  # alone, or as in -I/opt/include
_LOADER = '''\
"""Lets the bundle's own packages be found, and then does this: import {name}"""

import os
import sys

from orchestrator.plugin.usercode import import_user_module

here = os.path.dirname(__file__)
sys.path[:0] = [os.path.join(here, folder, "") for folder in {folders!r}]
module = import_user_module({module})
'''


class Needs:
    """What one value of a case reads. What the run writes in its folder `skipped` is never taken along."""

    def __init__(self, value: Any, skipped: str, companions: Iterable[Path] = ()) -> None:
        self.files: dict[str, str] = {}  # each one's normal path, and a path that opens it
        self.folders: set[str] = set()  # which must exist, whatever they hold
        self.imports: dict[
            str, list[str]
        ] = {}  # by module: the folder that it lies in, and others that it imports from
        self.notes: list[str] = []
        self._skipped = skipped
        self._add(value)
        self._add_files(map(str, companions))

    @property
    def size(self) -> int:
        return sum(map(os.path.getsize, self.files.values()))

    def _add(self, value: Any) -> None:
        if isinstance(value, Call):
            self._add_code(value.module)
        elif isinstance(value, FilePath):
            self._add_files(self._under(value) if os.path.isdir(value) else [value])
        elif isinstance(value, Command):
            self._add_command(value)
        elif isinstance(value, dict):
            if source := Source.within(value):
                self._add_source(source, value.get("flags", ()))
            self._add([item for key, item in value.items() if not (source and key == "include")])
        elif isinstance(value, list):
            for item in value:
                self._add(item)
        elif isinstance(value, str) and (path := _ABSOLUTE.fullmatch(value)) and os.path.exists(path[1]):
            self.notes.append(f"{path[1]} is named by its absolute path, and is looked for there.")

    def _add_files(self, paths: Iterable[str]) -> None:
        for path in map(os.fspath, paths):
            self.files[os.path.abspath(path)] = path
            self._add_turns(path)

    def _add_turns(self, path: str) -> None:
        """`a/../b` needs the folder `a`, and the one above it."""
        for turn in re.finditer(r"/\.\.(?=/|$)", path):
            self.folders |= {os.path.abspath(path[:end]) for end in turn.span()}

    def _under(self, top: str) -> Iterator[str]:
        for folder, _, names in walk(top, self._skipped):
            self.folders.add(folder)
            yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))

    def _add_source(self, source: Source, flags: Iterable[str]) -> None:
        """Of the `include` folders, only the headers that are reached."""
        headers, is_complete = source.scan()
        self._add_files([*headers, *source.flag_files()])
        self.folders.update(filter(os.path.isdir, source.include))
        for flag in flags:
            self._add_turns(os.path.join(os.path.dirname(source.path), re.sub(r"^-[IL]", "", flag)))
        if not is_complete:
            self.notes.append("A header whose name a macro computes may be left out.")

    def _add_command(self, command: Command) -> None:
        for word in command.words:
            path = os.path.abspath(os.path.join(command.folder, word))
            if os.path.isabs(word):
                self._add(word)
            elif os.path.isfile(path):
                self.folders.add(command.folder)
                self._add_code(path) if path.endswith(".py") else self._add_files([path])
            else:  # a folder, or a path within a word
                parts = (part for part in re.findall(r"[\w./+-]+", word) if not os.path.isabs(part))
                named = (part for part in parts if os.path.exists(os.path.join(command.folder, part)))
                self.notes += [f"{part}, which a command names, is left out." for part in named]

    def _add_code(self, module: str) -> None:
        is_file = module.endswith(".py")
        origin = module if is_file else getattr(sys.modules.get(module), "__file__", None) or ""
        above = [folder for folder in sys.path if folder and origin.startswith(os.path.join(folder, ""))]
        python = PythonFiles([os.getcwd(), *above], self._skipped)
        self._add_files(python.of_file(module) if is_file else python.of_module(module))
        self.notes += [f"The module {name} lies outside the project, and is left out." for name in python.outside]
        if roots := list(dict.fromkeys([*[os.path.dirname(module)] * is_file, *python.roots])):
            self.imports[module] = roots
            self.folders.update(roots)


class Luggage:
    """Lays out what all of `needs` read under their common ancestor. What builds made has a tree of its own."""

    def __init__(self, bundle: Path, needs: list[Needs]) -> None:
        self._bundle, self._builds = bundle, os.path.join(cache_folder(), "builds", "")
        self._files = {path: origin for each in needs for path, origin in each.files.items()}
        self._folders = {folder for each in needs for folder in each.folders}
        self._imports = {module: roots for each in needs for module, roots in each.imports.items()}
        self.notes = [note for each in needs for note in each.notes]
        places = {*self._folders, *map(os.path.dirname, self._files)}
        self._top = os.path.commonpath([each for each in places if not each.startswith(self._builds)] or ["/"])

    def pack(self) -> None:
        for path in sorted(filter(self._is_hidden, self._files)):
            del self._files[path]
            self.notes.append(f"{path} is hidden, and is left out.")
        self._folders = {folder for folder in self._folders if not self._is_hidden(folder)}
        for folder in {*self._folders, *map(os.path.dirname, self._files)}:
            (self._bundle / self._place(folder)).mkdir(parents=True, exist_ok=True)
        for path, origin in self._files.items():
            shutil.copy(origin, self._bundle / self._place(path))

    def portable(self, value: Any) -> Any:
        """`value` as a suite in the bundle says it. What has not been packed keeps its own path."""
        if isinstance(value, Call):
            return self._call(value)
        if isinstance(value, FilePath):
            return self._path(value)
        if isinstance(value, Command):
            return [self._word(word, value.folder) for word in value.words]
        if isinstance(value, dict):
            return {key: self.portable(item) for key, item in value.items()}
        return [self.portable(item) for item in value] if isinstance(value, list) else value

    def _is_hidden(self, path: str) -> bool:
        """Where the whole project lies does not count."""
        ways = (os.path.relpath(path, start) for start in (self._top, os.getcwd()))
        return not path.startswith(self._builds) and all(re.search(r"(^|/)\.(?!\.?(/|$))", way) for way in ways)

    def _place(self, path: str) -> str:
        tree, top = (_BUILT, self._builds) if path.startswith(self._builds) else (_FILES, self._top)
        return os.path.normpath(os.path.join(tree, os.path.relpath(path, top)))

    def _path(self, path: str) -> str:
        return self._place(path) if path in self._files or path in self._folders else str(path)

    def _word(self, word: str, folder: str) -> Any:
        path = os.path.abspath(os.path.join(folder, word))
        return self._path(path) if not os.path.isabs(word) and os.path.isfile(path) else self.portable(word)

    def _call(self, call: Call) -> str:
        """By way of a loader, unless all that it imports lies beside it."""
        is_file = call.module.endswith(".py")
        roots = [root for root in self._imports.get(call.module, ()) if root in self._folders]
        if not roots[is_file:] or (is_file and call.module not in self._files):
            return f"{self._path(call.module)}:{call.function}"
        name = Path(call.module).stem if is_file else call.module
        module = f"os.path.join(here, {name + '.py'!r})" if is_file else repr(name)
        folders = [os.path.relpath(root, roots[0]) for root in roots[is_file:]]
        word = re.sub(r"\W", "_", name)
        loader = os.path.join(self._place(roots[0]), f"_load_{word}.py")
        text = _LOADER.format(name=word if is_file else name, folders=folders, module=module)
        (self._bundle / loader).write_text(text, "utf-8")
        return f"{loader}:module.{call.function}"
