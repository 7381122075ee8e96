"""What each `format` in a schema checks, and what it turns the value into. A `ValueError` refuses the value."""

import glob
import os
import re
from collections.abc import Callable
from typing import Any

from orchestrator.expression import expression
from orchestrator.model.case import Build, Call, Command, FilePath
from orchestrator.model.dtypes import DTYPES, dtype_name
from orchestrator.model.errors import Place, suggest

_CALL = re.compile(r"(.+\.py|[\w.]+):([^\W\d][\w.]*)")
_FALSE_IN_OTHER_LANGUAGES = {"falsch", "falso", "faux", "nein", "non"}  # as spreadsheets save it
_OFF = {"", "0", "f", "false", "n", "never", "nil", "no", "none", "null", "off", *_FALSE_IN_OTHER_LANGUAGES}
_REASON_OR_NO_VALUE = {"n/a", "n.a", "na", "nan"}


def folder_of(place: Place) -> str:
    return os.path.dirname(os.path.abspath(place.file))


def _path(written: str, place: Place) -> str:
    path = os.path.abspath(os.path.join(folder_of(place), os.path.expanduser(written)))
    if ".." in written or ".." in place.file:
        path = _past_links(path, written, place)
    if not os.path.exists(path):
        folder, name = os.path.split(path)
        near = suggest(name, os.listdir(folder)) if os.path.isdir(folder) else ""
        hint = "; separate folders with /" if "\\" in written else near if near.endswith("?") else ""
        raise ValueError(f"there is no file '{written}' in {folder_of(place)}{hint}")
    return FilePath(path)


def _past_links(path: str, written: str, place: Place) -> str:
    """In a linked folder, `..` may mean the link's parent, as in `path`, or that of the real folder."""
    real = os.path.abspath(os.path.join(os.path.realpath(os.path.dirname(place.file)), os.path.expanduser(written)))
    if not os.path.exists(real):
        return path
    if not os.path.exists(path):
        return real
    if not os.path.samefile(path, real):
        raise ValueError(
            f"this file is reached through a link, so '{written}' may be {path} or {real}; "
            "rename one, or link the suite's file instead of its folder"
        )
    return path


def matching_files(pattern: str, place: Place) -> list[str]:
    """The matches as the pattern spells them, sorted with 2 before 10."""
    found = glob.glob(os.path.expanduser(pattern), root_dir=folder_of(place), recursive=True)
    if not found:
        raise ValueError(f"no file matches '{pattern}' in {folder_of(place)}")
    return sorted(found, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _files(written: str, place: Place) -> str | list[str]:
    if not re.search(r"[*?[]", written) or os.path.exists(os.path.join(folder_of(place), written)):
        return _path(written, place)
    return [_path(name, place) for name in matching_files(written, place)]


def _glob(written: str, place: Place) -> list[str]:
    found = _files(written, place)
    files = [found] if isinstance(found, str) else found
    if isinstance(found, str) and os.path.isdir(found):
        raise ValueError(f"'{written}' is a folder; name its files, as in '{written}/**'")
    return [file for file in files if os.path.isfile(file)]


def _callable(written: str, place: Place) -> Call:
    if not (match := _CALL.fullmatch(written)):
        raise ValueError(f"'{written}' names no function; write file.py:function or package.module:function")
    module, function = match.groups()
    return Call(str(_path(module, place)) if module.endswith(".py") else module, function)


def _inputs(written: str, place: Place) -> Call | str | list[str]:
    return _callable(written, place) if _CALL.fullmatch(written) or written.endswith(".py") else _files(written, place)


def _build(written: dict[str, Any], place: Place) -> Build:
    command = tuple(map(str, written["build"]))
    if not any("{target}" in word for word in command):
        raise ValueError('the command must write to "{target}", but none of its arguments names that')
    path = written.get("path", "")
    if os.path.isabs(path) or ".." in path.split("/"):
        raise ValueError(f"path names something inside the target, which '{path}' is not")
    sources = tuple(file for files in written.get("from", ()) for file in files)
    return Build(command, sources, folder_of(place), path, written.get("cache", False))


def _command(words: list[Any], place: Place) -> Command:
    return Command([word if isinstance(word, Build) else str(word) for word in words], folder_of(place))


def _argument(written: dict[str, Any], place: Place) -> dict[str, Any]:
    if written.keys() == {"dtype", "value"}:
        return {written["dtype"]: written["value"]}
    if len(written) != 1 or written.keys() & {"dtype", "value"}:
        raise ValueError("a scalar is written {int32: 7} or {dtype: int32, value: 7}")
    return {kind if kind == "local" else dtype_name(kind): value for kind, value in written.items()}


def _precision(written: str, place: Place) -> str:
    name = "tfloat32" if written.lower() in ("tfloat32", "tf32") else dtype_name(written)
    if name in DTYPES and DTYPES[name].kind != "float":
        raise ValueError(f"{name} is not a floating-point type")
    return name


def _bits(written: str | int, place: Place) -> str | int:
    if others := expression(str(written)).names - {"i"}:
        raise ValueError(f"bits reads only i; for an axis or a variable, write ${min(others)}")
    return written


def _word(written: str, place: Place) -> str:
    if "," in written:
        raise ValueError(f"'{written}' holds a comma; write several as a list: [{written}]")
    return written


def _reason(written: str | int, place: Place) -> str | None:
    """The reason of a `skip` or an `xfail`, or None for the ways in which people write that there is none."""
    word = str(written).lower().strip(" \t\n\u00a0.!-\u2013\u2014\u2212")
    if word in _OFF:
        return None
    if not isinstance(written, str):
        raise ValueError(f"give the reason as text, not {word}")
    if word in _REASON_OR_NO_VALUE:
        raise ValueError(f"'{written}' may be a reason or mean that there is none; write a longer reason, or no")
    return written


def _regex(written: str, place: Place) -> str:
    if not written.strip():
        raise ValueError("an empty regular expression matches anything; say what the text must hold")
    try:
        re.compile(written)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"'{written}' is not a regular expression: {error}") from None
    return written


def _exception_pattern(written: str, place: Place) -> str:
    pattern = re.compile(_regex(written, place))
    # What needs no character to match, as `Error|` and `.*` do, also matches an unrelated one.
    if pattern.search("") and pattern.search("\0"):
        raise ValueError(f"'{written}' matches any text; say what the exception must hold, or write '.+' to accept any")
    return written


def _numbers(written: Any, place: Place) -> Any:
    level = [written]
    while any(isinstance(item, list) for item in level):
        if not all(isinstance(item, list) and len(item) == len(level[0]) for item in level):
            raise ValueError("the rows of these values differ in length")
        level = [item for row in level for item in row]
    for item in level:
        if not isinstance(item, int | float):
            raise ValueError(f"{item!r} is not a number; NaN and infinity are written .nan and .inf")
    return written


def _tensor(spec: dict[str, Any], place: Place) -> dict[str, Any]:
    if ("fill" in spec) + ("values" in spec) + ("file" in spec) > 1:
        raise ValueError("a tensor takes its data from one of fill, values and file; null removes a default")
    if "key" in spec and "file" not in spec:
        raise ValueError("key chooses a tensor in a file, but there is no file")
    if not ("shape" in spec or "values" in spec or "file" in spec or spec.get("fill") == "exhaustive"):
        raise ValueError("a tensor needs a shape, values or a file")
    return spec


def _tolerance(limits: dict[str, Any], place: Place) -> dict[str, Any]:
    if not limits:
        raise ValueError("this tolerance sets no limit; write auto, or none to compare nothing")
    if "outliers" in limits and not limits.keys() & {"auto", "rtol", "atol", "ulp"}:
        raise ValueError("outliers needs an element-wise limit to miss: auto, rtol, atol or ulp")
    return limits


def _reference(written: dict[str, Any], place: Place) -> dict[str, Any]:
    kinds = ({"call"}, {"file"}, {"file", "key"}, {"values"}, {"raises"}, {"device"}, {"run"}, {"device", "run"})
    if set(written) not in kinds:
        raise ValueError("a reference is one of: call; file (and key); values; device and run; raises")
    return written


FORMATS: dict[str, Callable[[Any, Place], Any]] = {
    "argument": _argument,
    "bits": _bits,
    "build": _build,
    "callable": _callable,
    "command": _command,
    "dtype": lambda written, place: dtype_name(written),
    "exception-pattern": _exception_pattern,
    "expression": lambda written, place: expression(str(written)).source,
    "files": _files,
    "glob": _glob,
    "inputs": _inputs,
    "numbers": _numbers,
    "path": _path,
    "precision": _precision,
    "reason": _reason,
    "reference": _reference,
    "regex": _regex,
    "tensor": _tensor,
    "tolerance": _tolerance,
    "word": _word,
}
