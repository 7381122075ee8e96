"""What a device's name stands for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator.model.case import Command


class Nature(NamedTuple):
    """What an opened device says of itself that decides who may work beside it. `DeviceInfo` explains the fields."""

    identity: str = ""
    shareable: bool = False
    timed_off_host: bool = False


class DeviceSetup(NamedTuple):
    """`plugin:target`, an entry of `orchestrator.yaml`, or one unit of it. A pool has its first unit's settings."""

    name: str
    plugin: str
    target: str = ""
    options: Mapping[str, Any] = {}
    env: Mapping[str, str] = {}
    slots: int | None = None  # of each unit; None leaves it to the plugin
    address: str = ""  # the settings that choose the hardware, as written
    lock: str = ""  # the lab's own name for the hardware
    unlocked: bool = False  # runs need not take turns at it, although it has only so many slots
    reset: Command | None = None
    reset_timeout: float = 120
    unit: str | None = None
    pool: "tuple[DeviceSetup, ...]" = ()

    @classmethod
    def plain(cls, name: str) -> "DeviceSetup":
        plugin, _, target = name.partition(":")
        return cls(name, plugin, target, address=f"{plugin}:{target}")

    @property
    def units(self) -> "tuple[DeviceSetup, ...]":
        return self.pool or (self,)

    @property
    def label(self) -> str:
        return self.name if self.unit is None else f"{self.name}[{self.unit}]"

    def is_twin_of(self, other: "DeviceSetup") -> bool:
        """Whether a kernel runs in the same way on both."""
        theirs = [(unit.plugin, unit.target, unit.options, unit.env) for unit in other.units]
        return (self.plugin, self.target, self.options, self.env) in theirs

    def locks(self, slots: int | None, nature: Nature | None) -> frozenset[str]:
        """What a run must hold to use it. Until a device has said what it is, it counts as hardware."""
        # `env` may choose a card, of which the plugin knows nothing.
        is_software = nature and nature.shareable and not (self.lock or self.reset or self.env)
        if slots is None or self.unlocked or is_software:
            return frozenset()
        names = {"address": self.address, "lock": self.lock, "identity": nature and nature.identity}
        return frozenset(f"{sort} {name}" for sort, name in names.items() if name)
