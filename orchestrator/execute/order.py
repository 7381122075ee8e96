"""Whether a user's function gets its inputs in the order written, or in that of its parameters' names."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from orchestrator.model.case import Call, Case
from orchestrator.plugin.registry import Registry
from orchestrator.plugin.usercode import load_callable

Names = tuple[str, ...]


def order_for(call: object, written: Names, case: Case, registry: Registry) -> Names:
    """`call` is the case's kernel or its reference. The two orders differ only if it has the inputs' own names."""
    own = named_order(call, written)
    return own if own and own != written and _goes_by_name(written, case, registry) else written


def named_order(call: object, written: Names) -> Names | None:
    """A function's first parameters, if they are the inputs' names in some order."""
    names = _positional_parameters(call)[: len(written)] if isinstance(call, Call) else ()
    return names if set(names) == set(written) else None


def _goes_by_name(written: Names, case: Case, registry: Registry) -> bool:
    """Not if the kernel and its reference agree by position, or one of them knows nothing else."""
    if case.op:
        operator = registry.operators[case.op]
        has_its_names = set(written) <= {*operator.inputs, *operator.optional_inputs}
        if operator.variadic or not (has_its_names or operator.order_of(written) != written):
            return False
    reference = case.reference if isinstance(case.reference, dict) else {}
    calls = [reference["call"]] if "call" in reference else []
    calls += _code_of(case.run, case.device, registry)
    calls += _code_of(reference.get("run"), reference.get("device", case.device), registry)
    orders = [named_order(call, written) for call in calls]
    return None not in orders and (bool(case.op) or len(set(orders)) == len(orders))


def _code_of(run: Mapping[str, Any] | None, device: str, registry: Registry) -> list[object]:
    """Nothing for a stock operator, and None for a kernel that is no Python function."""
    plugin = registry.setup(device).plugin
    block, spec = (run or {}).get(plugin), registry.devices.get(plugin)
    return [block.get("call")] if block and spec and spec.names_code(block) else []


@functools.cache
def _positional_parameters(call: Call) -> Names:
    function = load_callable(call)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a compiled function need not have a signature
        return ()
    return tuple(each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD))
