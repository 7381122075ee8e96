"""Calls the Python functions that suites name."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orchestrator.model.case import Call
from orchestrator.model.errors import SetupError, suggest
from orchestrator.plugin.device import Buffer, Buffers, Job, Readback
from orchestrator.plugin.imports import import_user_module as import_user_module  # stored bundles import it from here


def load_callable(call: Call) -> Callable[..., Any]:
    """The function that a `CALLABLE` value names."""
    found: Any = import_user_module(call.module)
    for name in call.function.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_") and callable(getattr(found, other))]
            raise SetupError(f"{call.module} has no function '{call.function}'{suggest(name, public[:50])}")
        found = getattr(found, name)
    if not callable(found):
        raise SetupError(f"{call} is not a function")
    return found  # type: ignore[no-any-return]


def bind(
    function: Callable[..., Any], tensors: Mapping[str, Any], params: Mapping[str, Any], *, by_name: bool
) -> Callable[[], Any]:
    """`function` applied to the tensors, in order or as keywords, and to the params; ready to be called."""
    if not by_name:
        return functools.partial(function, *tensors.values(), **params)
    try:
        inspect.signature(function).bind(**tensors, **params)
    except (TypeError, ValueError) as error:
        raise SetupError(f"tensors from a file are passed by name ({', '.join(tensors)}), but {error}") from None
    return functools.partial(function, **tensors, **params)


def unpack_returned(returned: Any, names: Sequence[str], as_array: Callable[[Any], Any]) -> Readback:
    """Name what a user's function returned: an array, a tuple of them, or a dict that may hold figures too."""
    if returned is None:
        return Readback()
    if isinstance(returned, dict):
        tensors = {str(name): as_array(item) for name, item in returned.items() if getattr(item, "ndim", 0)}
        return Readback(tensors, {str(name): item for name, item in returned.items() if str(name) not in tensors})
    members = returned if isinstance(returned, tuple) else (returned,)
    if len(members) != len(names):
        names = ["out"] if len(members) == 1 else [f"out{number}" for number in range(len(members))]
    return Readback({name: as_array(member) for name, member in zip(names, members, strict=True)})


class UserFunction:
    """The function of a `run` block with `call`, `params` and `writes_outputs`, on any library's tensors."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._function = load_callable(job.run["call"])
        self._params = {**job.params, **job.run.get("params", {})}
        self._overwritten: list[Any] = []
        self.writes_outputs: bool = job.run.get("writes_outputs", False)

    def bind(self, buffers: Buffers, view: Callable[[Buffer], Any]) -> Callable[[], Any]:
        """The call, ready to be made. `view` gives the tensor to pass for a buffer."""
        tensors = {name: view(buffer) for name, buffer in buffers.inputs.items()}
        self._overwritten = [
            tensors[name] for name, buffer in buffers.inputs.items() if buffer in buffers.outputs.values()
        ]
        for name, buffer in buffers.outputs.items():
            if buffer not in buffers.inputs.values():
                tensors[f"{name}_out" if name in tensors else name] = view(buffer)
        return bind(self._function, tensors, self._params, by_name=self._job.by_name)

    def unpack(self, returned: Any, as_array: Callable[[Any], Any]) -> Readback:
        """What the call returned, but for the outputs that are in buffers."""
        if self.writes_outputs and not isinstance(returned, dict):
            return Readback()
        tensors, result = unpack_returned(returned, self._job.output_names, lambda tensor: tensor)
        new = {name: as_array(x) for name, x in tensors.items() if not any(x is each for each in self._overwritten)}
        return Readback(new, result)
