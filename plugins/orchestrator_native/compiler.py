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
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
_ARCHIVE, _THIN_ARCHIVE, _ELF = b"!<arch>\n", b"!<thin>\n", b"\x7fELF"


class Library(NamedTuple):
    path: str
    made_from: tuple[str, ...]  # the user's files, without the system's


def compiler(*, cpp: bool) -> list[str]:
    return shlex.split(os.environ.get("CXX" if cpp else "CC", "")) or ["c++" if cpp else "cc"]


def is_system_file(path: str) -> bool:
    return os.path.normpath(path).startswith(_SYSTEM_FOLDERS)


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
    linked = _linked(command, source)
    named = (os.path.join(folder, file) for file in (*prerequisites, *(linked or ())))
    read = list(filter(os.path.isfile, named))
    is_known = linked is not None and not any(map(_is_opaque, command[1:]))
    command += [f"-DORCHESTRATOR_TOOLCHAIN={toolchain}", *apart, "-shared", "-lm", "-o", "{target}.so"]
    # The compiler spells a path from the folder that it was given, also where that goes on with `..`.
    own = tuple(os.path.join(each, "") for each in (folder, *source.include))
    made_from = tuple(file for file in read if file.startswith(own))
    return Library(build(command, read, folder, cache=is_known and not _includes_in_assembly(made_from)), made_from)


def _is_opaque(flag: str) -> bool:
    """The compiler does not list the files that such options name."""
    return flag.startswith(_OPAQUE_FLAGS) or flag.endswith(".s")


def _includes_in_assembly(files: tuple[str, ...]) -> bool:
    """The compiler does not list what the assembler includes."""
    return any(re.search(rb"\.(incbin|include)\b", Path(file).read_bytes()) for file in files)


def _prerequisites(rules: str) -> list[str]:
    """The words of rules for `make`, which escape spaces, # and $."""
    words = re.findall(r"(?:\\ |\S)+", rules)
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


def _linked(command: list[str], source: Source) -> list[str] | None:
    """The files that the flags give the linker, or None if those do not hold all that it takes from them."""
    folder, words = os.path.dirname(source.path), [word for word in command if word != source.path]
    if not any(word.startswith(("-l", "-Wl,")) or os.path.isfile(os.path.join(folder, word)) for word in words[1:]):
        return []
    trace = _ask([*words, "-shared", "-Wl,--trace", "-o", os.devnull], folder)
    files = list(filter(os.path.isfile, (os.path.join(folder, line) for line in trace.stdout.splitlines())))
    # Every link searches the compiler's own archive, so a linker that lists none does not list them at all.
    if trace.returncode or not any(file.endswith(".a") for file in files) or not all(map(_is_whole, files)):
        return None
    return [file for file in dict.fromkeys(files) if file.endswith(".a") or not is_system_file(file)]


def _is_whole(file: str) -> bool:
    """A thin archive and a linker script only name other files. The system's scripts name the system's libraries."""
    with open(file, "rb") as stream:
        start = stream.read(len(_ARCHIVE))
    return start.startswith((_ARCHIVE, _ELF)) or (start != _THIN_ARCHIVE and is_system_file(file))


def _ask(command: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    untranslated = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(command, cwd=folder, env=untranslated, capture_output=True, errors="surrogateescape")
    except OSError as error:
        hint = "install a compiler, or name one in $CC and $CXX"
        raise SetupError(f"{command[0]} cannot be started: {error.strerror}; {hint}") from None
