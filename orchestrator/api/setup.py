"""What every command starts from."""

import os
import sys
from collections.abc import Sequence

from orchestrator.operators import catalogue
from orchestrator.plugin.registry import Registry, installed_plugins
from orchestrator.process.channel import Assignment
from orchestrator.report import builtin


def load_registry(plugins: Sequence[str]) -> Registry:
    return Registry([catalogue, builtin], installed_plugins(), plugins)


def make_assignment(registry: Registry, seed: int = 0, output: str = "", *, keep: bool = False) -> Assignment:
    """Workers can import what this process can, and what lies in the working folder."""
    import_path, here, output = tuple(map(os.path.abspath, [*sys.path, "."])), os.getcwd(), os.path.abspath(output)
    return Assignment("", registry.installed, registry.files, registry.named, import_path, here, seed, output, keep)
