"""The commands that run no case."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from orchestrator.api.setup import load_registry, make_assignment
from orchestrator.model.errors import Place
from orchestrator.model.selection import Selection
from orchestrator.plugin.specs import OperatorSpec
from orchestrator.schedule.probe import probe
from orchestrator.schedule.worker import WorkerPool
from orchestrator.suite.lab import install_lab
from orchestrator.suite.plan import Sweep, load_plan
from orchestrator.suite.suite import check_device


def plan(selection: Selection, *, to_count: bool = False, on_note: Callable[[str], None] | None = None) -> list[Sweep]:
    whole = load_plan(selection, load_registry(selection.plugins), to_count=to_count)
    if on_note:
        for note in whole.notes:
            on_note(note)
    return whole.narrowed(whole.mask())


def devices(
    names: Sequence[str], plugins: Sequence[str], config: str | None = None
) -> Iterator[tuple[str, dict[str, Any] | str]]:
    """Each device (by default, all that have a name) with what it says of itself, or why it is not available.

    A pool gives an entry for each unit, named `device[unit]`.
    """
    registry = load_registry(plugins)
    install_lab(config, registry)
    for name in names:
        check_device(name, Place("devices"), registry)
    with contextlib.closing(WorkerPool()) as pool:
        for name in names or sorted({*registry.devices, *registry.broken, *registry.named}):
            for unit in registry.setup(name).units:
                yield unit.label, probe(unit, registry.slots(name), pool, make_assignment(registry))


def operators(plugins: Sequence[str]) -> list[OperatorSpec]:
    return list(load_registry(plugins).operators.values())
