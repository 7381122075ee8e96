"""A suite file together with the files that it includes."""

import graphlib
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.model.errors import Place, refusal
from orchestrator.model.folders import LAB_FILE as LAB_FILE
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.nodes import Map, Problems, Seq, place_of
from orchestrator.suite.substitution import names_in, substitute, whole_map
from orchestrator.suite.yaml_reader import MAX_DEPTH, MAX_NODES, read_yaml

UNITS: dict[str, Any] = {"us": 1e-6, "ms": 1e-3}
CASE_NAMES = ("suite", "case", "tags", "device", "plugin")  # what every expression may read of its case

_REPLACED_WHOLE = {"tolerance", "reference", "fill"}
_INCLUDABLE = {"vars", "defaults", "overrides", "include", "description"}


def merge(base: Map, own: Map, variables: Mapping[str, Any], name: str = "") -> Map:
    """`own` over `base`. A null stays, as a mark that the key is removed, so that a misspelt one is noticed."""
    # Inputs are passed in the order written, so a case that lists them all, and more, sets it.
    merged = (own if name == "inputs" and own.keys() > base.keys() else base).duplicate()
    merged.place = own.place
    for key, value in own.items():
        below, above = whole_map(base.get(key), variables), whole_map(value, variables)
        if isinstance(below, Map) and isinstance(above, Map) and key not in _REPLACED_WHOLE:
            is_whole_axis = name == "matrix" and (above.keys() >= {"from", "to"} or above.keys() & {"csv", "files"})
            value = above if is_whole_axis else merge(below, above, variables, key)
        merged.put(key, value, own.places[key])
    return merged


@dataclass
class Document:
    top: Map  # the suite file's own keys
    defaults: Map
    variables: dict[str, Any]
    files: list[str]  # its own, after those that it includes
    overrides: list[Map] = field(default_factory=list)


def read_document(file: str, book: Rulebook, settings: Mapping[str, Any], problems: Problems) -> Document:
    """`settings` replace variables. Problems that leave the rest readable go to `problems`."""
    parts = list(_with_includes(file, book, problems, chain=(), seen=set()))
    top = parts[-1]
    written = {name: value for part in parts for name, value in _section(part, "vars", Map).items()}
    document = Document(
        top, Map(top.place), _evaluate(written, settings, top.place), [part.place.file for part in parts]
    )
    for part in parts:
        document.defaults = merge(document.defaults, _section(part, "defaults", Map), document.variables)
        document.overrides += maps_in(part, "overrides")
    return document


def _evaluate(written: dict[str, Any], settings: Mapping[str, Any], place: Place) -> dict[str, Any]:
    """The variables' values. They may read each other, in any order."""
    places = {name: place_of(name, place) for name in written}
    for name, value in written.items():
        if name in CASE_NAMES or not name.isidentifier():
            raise refusal(places[name], f"a variable cannot be called '{name}'")
        if isinstance(value, list) and isinstance(setting := settings.get(name), str) and "," in setting:
            raise refusal(Place("--set"), f"'{name}' is a list; write it in brackets: {name}=[{setting}]")
    written = {name: settings.get(name, value) for name, value in written.items()}
    reads = {name: names_in(substitute(value, UNITS, written)) & written.keys() for name, value in written.items()}
    try:
        order = list(graphlib.TopologicalSorter(reads).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise refusal(places[cycle[0]], f"a variable reads itself: {' -> '.join(cycle)}") from None
    variables: dict[str, Any] = {}
    sizes: dict[int, tuple[int, int]] = {}
    for name in order:
        variables[name] = substitute(written[name], ChainMap(variables, UNITS))
        size, height = _measure(variables[name], sizes)
        if size > MAX_NODES or height > MAX_DEPTH:
            raise refusal(places[name], f"'{name}' has over {MAX_NODES:,} nodes or {MAX_DEPTH} levels")
    return variables


def _measure(value: Any, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The size and height of a value. Variables that hold each other can grow as aliases do."""
    if not isinstance(value, dict | list):
        return 1, 0
    if id(value) not in known:
        members = [_measure(item, known) for item in (value.values() if isinstance(value, dict) else value)]
        known[id(value)] = 1 + sum(size for size, _ in members), 1 + max((height for _, height in members), default=0)
    return known[id(value)]


def _with_includes(
    file: str, book: Rulebook, problems: Problems, chain: tuple[Path, ...], seen: set[Path]
) -> Iterator[Map]:
    """The maps of the included files, each once, and then this file's."""
    top = read_yaml(file)
    if not isinstance(top, Map):
        found = "is empty" if top is None else "is not a map of keys"
        raise refusal(place_of(top, Place(file, 1, 1)), f"the file {found}; a suite needs `cases:`")
    with problems.collect():
        book.root.check_keys(top, top.place)
    for key in top.keys() & book.root.schema["properties"].keys() - _INCLUDABLE if chain else ():
        problems.add(top.places[key], f"an included file brings in vars, defaults and overrides, not '{key}'")
    chain = (*chain, Path(file).resolve())
    if top.get("include") is not None:
        book.root.member("include").conform(top["include"], top.places["include"], "'include'")
        for name in top["include"] if isinstance(top["include"], Seq) else [top["include"]]:
            included = os.path.join(os.path.dirname(file), os.path.expanduser(name))
            if (identity := Path(included).resolve()) in chain or len(chain) > MAX_DEPTH:
                raise refusal(name.place, f"'{name}' includes itself, directly or through other files")
            if identity not in seen:
                seen.add(identity)
                yield from _with_includes(included, book, problems, chain, seen)
    yield top


def _section(part: Map, key: str, kind: type[Map] | type[Seq]) -> Any:
    value = part.get(key)
    if value is not None and not isinstance(value, kind):
        raise refusal(
            part.places[key], f"'{key}' must be {'a map' if kind is Map else 'a list; start each entry with -'}"
        )
    return value or kind(part.place)


def maps_in(part: Map, key: str) -> list[Map]:
    entries = _section(part, key, Seq)
    for entry, place in zip(entries, entries.places, strict=True):
        if not isinstance(entry, Map):
            raise refusal(place, f"each entry of '{key}' must be a map")
    return list(entries)
