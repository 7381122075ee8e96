"""Loads libraries so that none of them runs another's code.

A process binds a shared library's name, and each symbol that C++ marks as unique, once. Whatever asks for the same name
later gets the first one's. So a library that depends on more than the system's shares its worker with no other case's.
"""

import ctypes
import os
import re
import subprocess
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from orchestrator import NeedsFreshWorker, SetupError
from orchestrator_native.compiler import is_system_file

# Python has most of these loaded already, and a compiler's own copies do the same.
_RUNTIME = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|gomp|stdc\+\+))\.so\.\d+")
_RESOLVED = re.compile(r"^\t(.+?) => (?:(.+) \(0x\w+\)|not found)$", re.MULTILINE)
_STANDARD_CPP = re.compile(r"_Z(GV)?Z?N?K?St")
_UNIQUE = "STB_LOOS"  # pyelftools' name for STB_GNU_UNIQUE
_LINK_MAP = 2  # the request to dlinfo


class NameClash(SetupError):
    """The library might load in another process."""


class _Needs(NamedTuple):
    libraries: dict[str, str]  # at any depth, by name: the file that a new process would load, or "" if it finds none
    statics: frozenset[str]  # the unique symbols that it defines
    uses_dlopen: bool

    @property
    def is_self_contained(self) -> bool:
        return not (self.statics or self.uses_dlopen) and all(map(is_system_file, self.libraries.values()))


class _Loaded(NamedTuple):
    library: ctypes.CDLL
    needs: _Needs
    case: str  # the first to use it


_loaded: dict[str, _Loaded] = {}  # by real path


def load(path: str, shown: str, case: str) -> ctypes.CDLL:
    """`shown` is what messages call the library. A kernel and its reference give the same `case`."""
    if (file := os.path.realpath(path)) not in _loaded:
        needs = _needs_of(path)
        clash = _clash(needs)
        earlier = [each.needs for each in _loaded.values() if each.case != case]
        if earlier and (clash or not all(each.is_self_contained for each in (needs, *earlier))):
            raise NeedsFreshWorker
        if clash:
            raise NameClash(f"{shown} cannot be loaded: {clash}")
        try:
            _loaded[file] = _Loaded(ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL), needs, case)
        except OSError as error:
            raise SetupError(f"{shown} cannot be loaded: {str(error).removeprefix(f'{path}: ')}") from None
    return _loaded[file].library


def _clash(needs: _Needs) -> str | None:
    """What the library would take from another that this process has loaded."""
    ours = {*_loaded, *(file for each in _loaded.values() for file in each.needs.libraries.values())}
    for name, wanted in needs.libraries.items():
        present = _file_loaded_as(name) if wanted else None
        if present and present != wanted and (present in ours or not is_system_file(wanted)):
            return f"it links {wanted}, but this process has {present} under that name; rename one of them"
    for file, other in _loaded.items():
        if common := needs.statics & other.needs.statics:
            return f"it would share the static variable {min(common)} with {file}; build with -fno-gnu-unique"
    return None


def _needs_of(path: str) -> _Needs:
    try:
        with open(path, "rb") as stream:
            elf: Any = ELFFile(stream)
            names = [tag.needed for table in elf.iter_sections("SHT_DYNAMIC") for tag in table.iter_tags("DT_NEEDED")]
            symbols = [symbol for table in elf.iter_sections("SHT_DYNSYM") for symbol in table.iter_symbols()]
    except (OSError, ELFError):  # The loader will say what is wrong with it.
        names, symbols = [], []
    libraries = {} if all(map(_RUNTIME.fullmatch, names)) else dict.fromkeys(names, "") | _resolved(path)
    unique = (symbol.name for symbol in symbols if symbol["st_info"]["bind"] == _UNIQUE)
    return _Needs(
        {name: file for name, file in libraries.items() if not _RUNTIME.fullmatch(name)},
        frozenset(name for name in unique if not _STANDARD_CPP.match(name)),
        any(symbol.name == "dlopen" for symbol in symbols),
    )


def _resolved(path: str) -> dict[str, str]:
    try:
        listing = subprocess.run(["ldd", path], capture_output=True, errors="surrogateescape").stdout
    except OSError:
        return {}
    return {name: file and os.path.realpath(file) for name, file in _RESOLVED.findall(listing)}


def _file_loaded_as(name: str) -> str | None:
    try:
        handle = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    except OSError:
        return None
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # Its second member is the file's path.
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(handle), _LINK_MAP, ctypes.byref(link_map))
    return os.path.realpath(os.fsdecode(link_map[1]))
