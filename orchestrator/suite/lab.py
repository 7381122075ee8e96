"""`orchestrator.yaml`: the devices of one lab, by name."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from orchestrator.model.errors import Place, refusal, suggest
from orchestrator.model.lab import DeviceSetup
from orchestrator.plugin.registry import Registry
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.document import LAB_FILE, maps_in
from orchestrator.suite.labels import as_text
from orchestrator.suite.nodes import Map, Notes, Problems, place_in, place_of
from orchestrator.suite.schema import block_schema, lab_schema
from orchestrator.suite.substitution import holes_in, substitute
from orchestrator.suite.yaml_reader import read_yaml


class NamedDevice(NamedTuple):
    setup: DeviceSetup
    overrides: list[Map]  # as written, since each suite has its own names
    conditions: set[Place]  # where the `when` of each is
    place: Place


def install_lab(file: str | None, registry: Registry) -> dict[str, NamedDevice]:
    """Tell the registry of the devices in `file`, or in the working folder's `orchestrator.yaml` if it has one."""
    if file is None and not os.path.lexists(LAB_FILE):
        return {}
    top, book, problems = read_yaml(file or LAB_FILE), Rulebook(lab_schema()), Problems()
    if not isinstance(top, Map) or not isinstance(top.get("devices"), Map):
        place = place_in(top, "devices", place_of(top, Place(file or LAB_FILE, 1, 1)))
        raise refusal(place, "this file needs `devices:`, a map from each device's name to its settings")
    with problems.collect():
        book.root.check_keys(top, top.place)
    devices = {}
    for name, written in top["devices"].items():
        with problems.collect():
            if not isinstance(written, Map):
                raise refusal(name.place, f"'{name}' must be a map, such as {{plugin: cpu}}")
            setup, overrides = _device(name, written, book, registry), maps_in(written, "overrides")
            conditions = {place_in(override, "when", override.place) for override in overrides}
            devices[str(name)] = NamedDevice(setup, overrides, conditions, place_of(name, written.place))
    problems.refuse_if_any()
    registry.named = {name: device.setup for name, device in devices.items()}
    return devices


def note_unused_entries(lab: Mapping[str, NamedDevice], devices: Iterable[str], notes: Notes) -> None:
    """An entry that is named after a plugin does not serve that plugin's targets."""
    for device in devices:
        if device not in lab and (plugin := DeviceSetup.plain(device).plugin) in lab:
            notes.add(lab[plugin].place, f"'{plugin}' does not apply to '{device}', which needs an entry of its own")


def note_unread_labs(suites: Iterable[str], notes: Notes) -> None:
    """Only the working folder's is read, and not one beside or above a suite."""
    seen = {"", os.curdir}
    for folder in map(os.path.dirname, suites):
        while folder not in seen:
            seen.add(folder)
            file, folder = os.path.join(folder, LAB_FILE), os.path.dirname(folder)
            if os.path.exists(file) and os.path.realpath(file) != os.path.realpath(LAB_FILE):
                notes.add(Place(file), "this lab file is not read; name it with --config, or run from its folder")


def _device(name: str, written: Map, book: Rulebook, registry: Registry) -> DeviceSetup:
    if not re.fullmatch(r"\w[\w.:-]*", name):
        raise refusal(place_of(name, written.place), "a device's name is made of letters, digits and . : _ -")
    settings = written.subset(written.keys() - {"overrides", "units"})
    if written.get("units") is None:
        book["named_device"].check_keys(written, written.place)
        if hole := next(holes_in(substitute(settings, {}, ["unit"])), None):
            raise refusal(hole.place, "only a pool has $unit; list its units, as in `units: [0, 1]`")
        return _unit(name, substitute(settings, {}), book, registry, in_pool=False)
    place = written.places["units"]
    units = book["units"].conform(substitute(written["units"], {}), place, "'units'")
    pool: dict[str, DeviceSetup] = {}
    for unit in range(units) if isinstance(units, int) else units:
        if str(unit) in pool:
            raise refusal(place, f"the unit '{unit}' is listed twice")
        setup = _unit(name, substitute(settings, {"unit": unit}), book, registry, in_pool=True)
        pool[str(unit)] = setup._replace(unit=str(unit))
    first, *others = pool.values()
    for other in others:
        if (other.plugin, other.slots) != (first.plugin, first.slots):
            raise refusal(place, "the units of a pool must have the same plugin and slots")
        if other.is_twin_of(first):
            raise refusal(place, "nothing tells these units apart; use $unit in `plugin`, `options` or `env`")
    return first._replace(unit=None, pool=(first, *others))


def _unit(name: str, settings: Map, book: Rulebook, registry: Registry, *, in_pool: bool) -> DeviceSetup:
    entry = book["named_device"].conform(settings, settings.place, f"'{name}'")
    plain = DeviceSetup.plain(entry.get("plugin", name))
    if plain.plugin not in (known := [*registry.devices, *registry.broken]):
        hint = suggest(plain.plugin, known) if "plugin" in entry else "; say which with `plugin`"
        raise refusal(place_in(settings, "plugin", settings.place), f"unknown plugin '{plain.plugin}'{hint}")
    if (namesake := DeviceSetup.plain(name).plugin) in known and namesake != plain.plugin:
        raise refusal(settings.place, f"'{name}' is named after another plugin than its own; choose another name")
    if "reset_timeout" in entry and "reset" not in entry:
        raise refusal(settings.places["reset_timeout"], "there is no `reset` for this to limit")
    if (lock := entry.get("lock", "")) is True:
        raise refusal(settings.places["lock"], "'lock' must be a name for the hardware, or false")
    options: dict[str, Any] = {}
    if "options" in entry and (spec := registry.devices.get(plain.plugin)):
        schema = block_schema(spec.options, ()) | {"title": f"option of {spec.name}"}
        rule = book.rule(f"options of {spec.name}", lambda: schema)
        options = rule.conform(settings["options"], settings.places["options"], "'options'")
    env = {key: as_text(value) for key, value in entry.get("env", {}).items()}
    is_named = lock is not False and lock != ""
    # These settings say that there is hardware, even behind a plugin that knows of none.
    is_hardware = in_pool or "reset" in entry or is_named or entry.get("slots") == 1
    own_slots = registry.plugin_slots(plain) or (1 if is_hardware else None)
    # As written, so that copies of this file in two folders agree.
    choices = json.dumps([entry.get("options", {}), env], sort_keys=True) if options or env else ""
    return plain._replace(
        name=str(name),
        options=options,
        env=env,
        slots=entry.get("slots", own_slots),
        address=plain.address + choices,
        unlocked=lock is False or ("slots" in entry and not own_slots),
        lock=str(lock) if is_named else "",
        **{key: entry[key] for key in ("reset", "reset_timeout") if key in entry},
    )
