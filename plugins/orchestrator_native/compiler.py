"""Compiles a source into a shared library, and never takes a stale one from the cache."""

import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from orchestrator import SetupError, Source, build

_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
_MAX_MESSAGE = 4000
_OPAQUE_FLAGS = ("@", "-B", "-T", "-Wa,", "-Wl,", "-X", "-fauto-profile", "-fplugin", "-fprofile", "-specs", "--specs")


class Library(NamedTuple):
    path: str
    made_from: tuple[str, ...]  # the user's files, without the system's


def compiler(*, cpp: bool) -> list[str]:
    return shlex.split(os.environ.get("CXX" if cpp else "CC", "")) or ["c++" if cpp else "cc"]


def compiler_version() -> str | None:
    try:
        return _ask([*compiler(cpp=False), "--version"], ".").stdout.partition("\n")[0] or None
    except SetupError:
        return None


def compile_library(source: Source) -> Library:
    folder = os.path.dirname(source.path)
    # The flags follow the source, since a linker looks in a library only for what came before it.
    command = [*compiler(cpp=source.path.endswith(_CPP_SUFFIXES)), "-O2", "-g", "-fPIC", source.path, *source.options]
    # -M lists each file that would be read. -v tells of the compiler, its search paths and what -march=native means.
    survey = _ask([*command, "-w", "-M", "-v"], folder)
    if survey.returncode:
        said = _ask([*command, "-fsyntax-only"], folder).stderr or survey.stderr
        raise SetupError(f"{source.path} does not compile: {shlex.join(command)}\n{said[:_MAX_MESSAGE]}")
    if source.path not in (prerequisites := _prerequisites(survey.stdout)):
        raise SetupError(
            f"the compiler does not list the files that it reads; remove any -M or -o: {shlex.join(command)}"
        )
    toolchain = hashlib.sha256(os.fsencode(survey.stderr)).hexdigest()[:16]
    # A library must use its own functions and statics, not the namesakes in libc or in another case's library.
    apart = ["-Wl,-Bsymbolic", *["-fno-gnu-unique"] * ("\ngcc version " in survey.stderr)]
    named = (os.path.join(folder, file) for file in (*prerequisites, *_archives(command, source)))
    read = list(filter(os.path.isfile, named))
    command += [f"-DORCHESTRATOR_TOOLCHAIN={toolchain}", *apart, "-shared", "-lm", "-o", "{target}.so"]
    # The compiler spells a path from the folder that it was given, also where that goes on with `..`.
    own = tuple(os.path.join(each, "") for each in (folder, *source.include))
    made_from = tuple(file for file in read if file.startswith(own))
    return Library(build(command, read, folder, cache=_lists_all_inputs(source, made_from)), made_from)


def _lists_all_inputs(source: Source, files: tuple[str, ...]) -> bool:
    """The compiler does not list what the assembler includes, nor files that options name, such as a linker script."""
    if any(flag.startswith(_OPAQUE_FLAGS) or flag.endswith(".s") for flag in source.flags):
        return False
    return not any(re.search(rb"\.(incbin|include)\b", Path(file).read_bytes()) for file in files)


def _prerequisites(rules: str) -> list[str]:
    """The words of rules for `make`, which escape spaces, # and $."""
    words = re.findall(r"(?:\\ |\S)+", rules)
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


def _archives(command: list[str], source: Source) -> list[str]:
    """The static libraries that the flags bring in. Shared ones are read afresh by each worker."""
    if not any(flag.startswith(("-l", "-Wl,")) for flag in source.flags):
        return []
    link = [*(word for word in command if word != source.path), "-shared", "-Wl,--trace", "-o", os.devnull]
    return [line for line in _ask(link, os.path.dirname(source.path)).stdout.splitlines() if line.endswith(".a")]


def _ask(command: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    untranslated = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(command, cwd=folder, env=untranslated, capture_output=True, errors="surrogateescape")
    except OSError as error:
        hint = "install a compiler, or name one in $CC and $CXX"
        raise SetupError(f"{command[0]} cannot be started: {error.strerror}; {hint}") from None
