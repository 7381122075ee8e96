"""Runs the commands behind `{build: ...}` paths. Nobody can tell what a command reads, so each run builds anew."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xxhash

from orchestrator.model.case import Build, Case, Command, FilePath
from orchestrator.model.errors import SetupError
from orchestrator.process.beacon import building
from orchestrator.process.capture import limit_log, take_log
from orchestrator.process.digests import digest_of, stamp_of
from orchestrator.process.scratch import cache_folder, run_folder
from orchestrator.process.system import locked, scratch_file

_SHOWN = 2000  # characters from each end of a failed build's output
_TICK = 0.02  # seconds
_built: dict[Build, str | SetupError] = {}


def with_builds_done(value: Any) -> Any:
    if isinstance(value, Case):
        return Case(*map(with_builds_done, value))
    if isinstance(value, dict):
        return {key: with_builds_done(item) for key, item in value.items()}
    if isinstance(value, Command):
        return value._replace(words=with_builds_done(value.words))
    if isinstance(value, list):
        return [with_builds_done(item) for item in value]
    return _path_in(value) if isinstance(value, Build) else value


def _path_in(wanted: Build) -> str:
    target = build(wanted.command, wanted.sources, wanted.folder, cache=wanted.cache)
    if not wanted.path:
        return target
    if not os.path.exists(path := os.path.normpath(os.path.join(target, wanted.path))):
        raise SetupError(f"the build wrote no {{target}}/{wanted.path}: {shlex.join(wanted.command)}")
    return FilePath(path)


def build(command: Iterable[str], sources: Iterable[str] = (), folder: str = ".", *, cache: bool = False) -> str:
    """The file that `command`, run in `folder`, writes to `{target}`. A failure is a `SetupError` with its output.

    The command runs once in each run. With `cache`, the file is kept until the command, its program, a file that it
    names or one of `sources` changes, so `sources` must list everything else that it reads.
    """
    wanted = Build(tuple(command), tuple(sources), os.path.abspath(folder), cache=cache)
    if wanted not in _built:
        with building():
            try:
                _built[wanted] = FilePath(_build(wanted))
            except SetupError as error:
                _built[wanted] = error
    if isinstance(made := _built[wanted], SetupError):
        raise made
    return made


def _words(build: Build) -> list[str]:
    return [word.replace("{python}", sys.executable) for word in build.command]


def _known_inputs(build: Build) -> list[str]:
    words = _words(build)
    named = (os.path.join(build.folder, word) for word in words)
    return [
        *map(os.path.realpath, filter(None, [shutil.which(words[0])])),
        *build.sources,
        *filter(os.path.isfile, named),
    ]


def _build(build: Build) -> Path:
    inputs = _known_inputs(build) if build.cache else []
    stamps = list(map(stamp_of, inputs))
    key = xxhash.xxh3_128_hexdigest(ascii([build, inputs, *map(digest_of, inputs)]).encode())
    entry = (cache_folder() / "builds" if build.cache else run_folder()) / key
    entry.mkdir(parents=True, exist_ok=True)
    work, finished = entry / "work", entry / "finished"
    with locked(entry, wait=True):
        if finished.exists() and (target := _target_in(work)):
            return target
        finished.unlink(missing_ok=True)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        _run(build, work / "target")
        if not (target := _target_in(work)):
            raise SetupError(f"the build wrote no {{target}}: {shlex.join(build.command)}")
        if stamps == list(map(stamp_of, inputs)):
            finished.touch()
            return target
    # An input was edited meanwhile, so the key may not describe what was built.
    return _build(build._replace(cache=False))


def _target_in(work: Path) -> Path | None:
    """The target, or the one file that adds a suffix to it, as `{target}.npz` and `numpy.save` do."""
    candidates = [*work.glob("target")] or [*work.glob("target.*")]
    return candidates[0] if len(candidates) == 1 else None


def _run(build: Build, target: Path) -> None:
    """The output goes to a file, since a server that the command leaves running would keep a pipe open."""
    command = [word.replace("{target}", str(target)) for word in _words(build)]
    with open(scratch_file(), "rb") as log:
        try:
            process = subprocess.Popen(command, cwd=build.folder, stdout=log, stderr=log)
        except OSError as error:
            raise SetupError(f"the build cannot start {command[0]}: {error.strerror}") from None
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_TICK)
            limit_log(log.fileno())
        printed = take_log(log.fileno())
    if process.returncode:
        printed = printed if len(printed) <= 2 * _SHOWN else f"{printed[:_SHOWN]}\n[...]\n{printed[-_SHOWN:]}"
        raise SetupError(f"the build exited with status {process.returncode}: {shlex.join(build.command)}\n{printed}")
