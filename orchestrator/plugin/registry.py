"""Finds the plugins and collects what they declare. One that is broken is set aside, and the rest still work."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pluggy

from orchestrator.model.errors import Place, refusal, suggest
from orchestrator.model.lab import DeviceSetup
from orchestrator.plugin import hooks
from orchestrator.plugin.imports import import_plugin
from orchestrator.plugin.specs import DeviceSpec, FillSpec, FormatSpec, MetricSpec, OperatorSpec, ReporterSpec, Spec


def installed_plugins() -> list[tuple[str, str]]:
    """The name and the object of each entry point. Finding them is slow, so workers are told."""
    import importlib.metadata

    entries = importlib.metadata.entry_points(group="orchestrator")
    return [(entry.name, f"{entry.module}:{entry.attr or ''}") for entry in entries]


class Registry:
    def __init__(
        self, builtins: Iterable[object], installed: Sequence[tuple[str, str]], files: Iterable[str] = ()
    ) -> None:
        """Register the core's own plugins, the `installed` ones, and those in `files` (`-p`), which must load."""
        self.devices: dict[str, DeviceSpec] = {}
        self.operators: dict[str, OperatorSpec] = {}
        self.fills: dict[str, FillSpec] = {}
        self.metrics: dict[str, MetricSpec] = {}
        self.formats: dict[str, FormatSpec] = {}
        self.reporters: dict[str, ReporterSpec] = {}
        self.broken: dict[str, str] = {}
        self.named: dict[str, DeviceSetup] = {}  # the devices of orchestrator.yaml
        self._tables: dict[str, tuple[type[Spec], dict[str, Any]]] = {
            "orchestrator_devices": (DeviceSpec, self.devices),
            "orchestrator_operators": (OperatorSpec, self.operators),
            "orchestrator_fills": (FillSpec, self.fills),
            "orchestrator_metrics": (MetricSpec, self.metrics),
            "orchestrator_formats": (FormatSpec, self.formats),
            "orchestrator_reporters": (ReporterSpec, self.reporters),
        }
        self._manager = pluggy.PluginManager("orchestrator")
        self._manager.add_hookspecs(hooks)
        for plugin in builtins:
            self._register(plugin)
        self.installed = installed
        for name, module in installed:
            if cause := self._try(partial(pkgutil.resolve_name, module)):
                self.broken[name] = f"the plugin '{name}' failed to load: {cause}"
        self.files = tuple(dict.fromkeys(files))
        for file in self.files:
            module = str(Path(file).absolute()) if file.endswith(".py") else file
            if cause := self._try(partial(import_plugin, module)):
                raise refusal(Place(file), f"this plugin failed to load: {cause}")

    def setup(self, device: str) -> DeviceSetup:
        return self.named.get(device) or DeviceSetup.plain(device)

    def slots(self, device: str) -> int | None:
        """How many workers may use each unit of a device at once; None for any number."""
        setup = self.setup(device)
        return setup.slots or self.plugin_slots(setup)

    def plugin_slots(self, setup: DeviceSetup) -> int | None:
        slots = self.devices[setup.plugin].slots if setup.plugin in self.devices else 1
        try:
            return slots(setup.target) if callable(slots) else slots
        except Exception:  # the worker that opens the device asks again, and reports this
            return 1

    def _try(self, load: Callable[[], object]) -> str | None:
        try:
            self._register(load())
        except (Exception, SystemExit) as error:
            return f"{type(error).__name__}: {error}"
        return None

    def _register(self, plugin: object) -> None:
        if self._manager.is_registered(plugin):
            return
        self._manager.register(plugin, name=str(id(plugin)))
        declared: list[tuple[dict[str, Any], Spec]] = []
        for caller in self._manager.get_hookcallers(plugin) or ():
            if caller.name not in self._tables:
                raise ValueError(f"unknown hook '{caller.name}'{suggest(caller.name, self._tables)}")
            kind, table = self._tables[caller.name]
            others = self._manager.get_plugins() - {plugin}
            for specs in self._manager.subset_hook_caller(caller.name, others)():
                for spec in specs:
                    if not isinstance(spec, kind):
                        raise TypeError(f"{caller.name} must give {kind.__name__} objects, not {spec!r}")
                    if spec.name in table:
                        raise ValueError(f"{caller.name} declares '{spec.name}', which another plugin has")
                    declared.append((table, spec))
        if not self._manager.get_hookcallers(plugin):
            raise ValueError("it implements no hook; mark each with @orchestrator.hookimpl")
        for table, spec in declared:
            table[spec.name] = spec
