"""One suite file, loaded."""

import difflib
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.model.errors import Place, refusal, suggest
from orchestrator.plugin.registry import Registry
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.document import CASE_NAMES, UNITS, Document, maps_in, merge, read_document
from orchestrator.suite.lab import NamedDevice
from orchestrator.suite.labels import label
from orchestrator.suite.nodes import Notes, Problems
from orchestrator.suite.schema import suite_schema
from orchestrator.suite.substitution import substitute
from orchestrator.suite.template import SuiteContext, Template

_TYPO = 0.8  # how like a known plugin's name an optional device's must be to count as a slip


@dataclass
class Suite:
    templates: list[Template]
    variables: list[str]
    optional: list[str]  # the devices that may be absent
    document: Document


def check_device(device: str, place: Place, registry: Registry, *, optional: bool = False) -> None:
    plugin, plugins = registry.setup(device).plugin, [*registry.devices, *registry.broken]
    known = [*plugins, *registry.named]
    if plugin not in plugins and (not optional or difflib.get_close_matches(plugin.lower(), known, cutoff=_TYPO)):
        raise refusal(place, f"unknown plugin '{plugin}'{suggest(plugin, known)}")


def load_suite(
    file: str,
    registry: Registry,
    lab: Mapping[str, NamedDevice],
    devices: Sequence[str],
    settings: Mapping[str, Any],
    problems: Problems,
    notes: Notes,
) -> Suite:
    """`devices` replace the suite's, and `settings` its variables. What cannot be loaded goes to `problems`."""
    book = Rulebook(suite_schema(registry))
    document = read_document(file, book, settings, problems)
    top, constants = document.top, UNITS | document.variables
    required, optional = (_devices(document, key, book) for key in ("devices", "optional_devices"))
    for key, listed in () if devices else (("devices", required), ("optional_devices", optional)):
        for device in listed:
            with problems.collect():
                check_device(device, top.places[key], registry, optional=listed is optional)
    # A suite may be run where some of its own plugins are not installed.
    dispensable = {registry.setup(device).plugin for device in (*optional, *(required if devices else ()))}
    if absent := dispensable - registry.devices.keys():
        book = Rulebook(suite_schema(registry, absent))
    name = label(_setting(document, "suite", book) or Path(file).stem)
    context = SuiteContext(name, file, constants, devices or list(dict.fromkeys(required + optional)), book, registry)

    entries = maps_in(top, "cases")
    if not entries:
        raise refusal(top.places.get("cases", top.place), "a suite needs at least one case under `cases`")
    templates = []
    for entry in entries:
        if problems.are_enough():
            break
        with problems.collect():
            inherited = document.defaults.keys() - entry.keys()
            templates.append(Template(merge(document.defaults, entry, document.variables), context, inherited))
    if len(templates) == len(entries):  # otherwise the names that overrides may read are not all known
        _load_overrides(templates, document, lab, problems, notes)
    if not devices:
        _check_coverage(templates, required, document, problems, complete=len(templates) == len(entries))
    optional = [] if devices else [device for device in optional if device not in required]
    return Suite(templates, list(document.variables), optional, document)


def _load_overrides(
    templates: list[Template], document: Document, lab: Mapping[str, NamedDevice], problems: Problems, notes: Notes
) -> None:
    context = templates[0].suite
    devices = dict.fromkeys([*context.devices, *(device for each in templates for device in each.devices)])
    if not (document.overrides or any(lab[device].overrides for device in lab.keys() & devices)):
        return
    from orchestrator.suite.overrides import Override, Overrides  # a suite without any starts sooner

    later = dict.fromkeys([*(axis for each in templates for axis in each.matrix.names), *CASE_NAMES])
    variables = {name: value for name, value in context.constants.items() if name not in later}
    own = []
    for written in document.overrides:
        with problems.collect():
            own.append(Override(written, context.constants, later, context.book))
    common = Overrides(own, variables, notes.add)
    for device in devices:
        added = []
        for written in lab[device].overrides if device in lab else ():
            # A device's overrides serve many suites, so they may read names that this one lacks.
            others = dict.fromkeys(word for word in re.findall(r"\w+", repr(written)) if word not in variables)
            with problems.collect():
                added.append(Override(written, context.constants, ChainMap(later, others), context.book))
        if own or added:
            context.overrides[device] = Overrides(own + added, variables, notes.add) if added else common


def _setting(document: Document, key: str, book: Rulebook) -> Any:
    top = document.top
    if top.get(key) is None:
        return None
    return book.root.member(key).conform(substitute(top[key], document.variables), top.places[key], f"'{key}'")


def _devices(document: Document, key: str, book: Rulebook) -> list[str]:
    listed = _setting(document, key, book) or []
    return [listed] if isinstance(listed, str) else listed


def _check_coverage(
    templates: list[Template], required: list[str], document: Document, problems: Problems, *, complete: bool
) -> None:
    for template in templates:
        if not template.devices:
            cause = f"this case has no device to run on: its run names {', '.join(template.plugins)}"
            problems.add(template.place, f"{cause}, and the suite's devices are {', '.join(template.suite.devices)}")
    for device in required if complete else ():
        if not any(device in template.devices for template in templates):
            problems.add(document.top.places["devices"], f"no case runs on '{device}'; name its plugin in a case's run")
