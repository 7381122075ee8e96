"""The files that a run reads: those that its cases name, and what those import or include."""

import contextlib
import os
import pkgutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from orchestrator.model.case import Build, Call, Case, Command, FilePath
from orchestrator.model.folders import walk
from orchestrator.plugin.python_files import PythonFiles
from orchestrator.plugin.sources import C_LIKE, Source
from orchestrator.plugin.specs import DeviceSpec

_BESIDE = (".data", "_data")  # a large model keeps its weights in a file of its own name and such an ending
_NUMBERS = ("shape", "values", "strides")


class Mentions:
    """What cases name. Taking note is quick and touches no file, since it is done while the cases are checked."""

    def __init__(self) -> None:
        # Maps stand for sets throughout, so that every machine finds the files in the same order.
        self.paths: dict[str, None] = {}
        self.modules: dict[str, None] = {}
        self.sources: dict[Source, None] = {}
        self.words: dict[tuple[str, str, tuple[str, ...]], None] = {}  # a folder, a word of a command there, its -I
        self.keyed: dict[tuple[str, str], None] = {}  # a key, and a path that is its value
        self.devices: dict[str, None] = {}
        self._last: tuple[Any, ...] = (None,) * 6

    def add_case(self, case: Case) -> None:
        fields = case.inputs, case.outputs, case.reference, case.tolerance, case.run, case.params
        for value, last in zip(fields, self._last, strict=True):
            if value is not last:
                self.add(value)
        self._last = fields
        if isinstance(case.reference, dict) and "device" in case.reference:
            self.devices[case.reference["device"]] = None

    def add(self, value: Any) -> None:
        if isinstance(value, dict):
            self._add_map(value)
        elif isinstance(value, str):
            if isinstance(value, FilePath):
                self.paths[value] = None
        elif isinstance(value, Call):
            self.add_module(value.module)
        elif isinstance(value, Build):
            self._add_command(value.command, value.folder)
            self.paths |= dict.fromkeys(value.sources)
        elif isinstance(value, Command):
            self._add_command([word for word in value.words if isinstance(word, str)], value.folder)
            self.add(value.words)
        elif isinstance(value, list | tuple):
            for item in value:
                self.add(item)

    def add_module(self, module: str) -> None:
        if module.endswith(".py"):
            self.paths[os.path.abspath(module)] = None
        else:
            self.modules[module.partition(".")[0]] = None

    def add_companions(self, spec: DeviceSpec) -> None:
        """The files that only the plugin can tell of."""
        for key, path in self.keyed if spec.companions else ():
            if finder := spec.companions.get(key):
                find = pkgutil.resolve_name(finder) if isinstance(finder, str) else finder
                self.paths |= dict.fromkeys(map(os.path.abspath, find(path)))

    def _add_map(self, block: dict[str, Any]) -> None:
        if "source" in block and (source := Source.within(block)):
            folders = tuple(folder for folder in source.include if isinstance(folder, str))
            headers = tuple(define for define in source.defines if define[1].startswith(('"', "<")))
            flags = tuple(flag for flag in source.flags if not flag.startswith("-D"))
            self.sources[Source(source.path, headers, folders, flags)] = None
            # Of an `include` folder, only the headers that are reached count.
            block = block | {"include": [each for each in source.include if isinstance(each, Build)]}
        for key, item in block.items():
            if type(item) is FilePath:
                self.paths[item] = self.keyed[key, item] = None
            elif type(item) is not str and not (key in _NUMBERS and type(item) is list):
                self.add(item)

    def _add_command(self, words: Iterable[str], folder: str) -> None:
        words = list(words)
        after = zip(words, [*words[1:], ""], strict=False)
        include = tuple(os.path.join(folder, word[2:] or then) for word, then in after if word.startswith("-I"))
        self.words |= {(folder, word, include): None for word in words if not os.path.isabs(word)}


class Dependencies:
    """`project` has the folders in which an importable package counts as the user's. Nothing in `results` counts."""

    def __init__(self, mentions: Mentions, project: Iterable[str], results: Path) -> None:
        self.files: dict[str, None] = {}
        self.is_complete = True  # false if a source includes a header that only a compiler can name
        self.folders = {folder: None for folder, _, _ in mentions.words}  # which must exist, whatever they hold
        self._results = os.path.abspath(results)
        self._python = PythonFiles(project, self._results)
        for source in mentions.sources:
            self._add_source(source)
        for path in mentions.paths:
            for file in self._under(path) if os.path.isdir(path) else (path, *(path + end for end in _BESIDE)):
                self._add(file)
        for folder, word, include in mentions.words:
            self._add(os.path.normpath(os.path.join(folder, word)), include)
        for name in mentions.modules:
            for file in self._python.of_module(name):
                self._add_alone(file)
        self.folders |= self._python.folders
        self.import_path = {os.getcwd(): None} | self._python.path

    def _add(self, file: str, include: tuple[str, ...] = ()) -> None:
        for each in self._python.of_file(file) if file.endswith(".py") else [file]:
            self._add_alone(each, include)

    def _add_alone(self, file: str, include: tuple[str, ...] = ()) -> None:
        if (file in self.files and not include) or not os.path.isfile(file):
            return
        self.files[file] = None
        if file.endswith(C_LIKE):
            self._add_source(Source(file, include=include))

    def _add_source(self, source: Source) -> None:
        self.folders |= dict.fromkeys(source.include)
        with contextlib.suppress(OSError):  # which the case will report
            headers, is_complete = source.scan()
            self.is_complete &= is_complete
            self.files |= dict.fromkeys(map(os.path.normpath, [source.path, *headers, *source.flag_files()]))

    def _under(self, top: str) -> Iterator[str]:
        for folder, _, names in walk(top, self._results):
            self.folders[folder] = None
            yield from (os.path.join(folder, name) for name in names)
