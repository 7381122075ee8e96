"""Calls the Python functions that suites name."""

import dis
import functools
import inspect
import os
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from orchestrator.model.case import Call
from orchestrator.model.errors import CaseFailed, SetupError, suggest
from orchestrator.plugin.device import Buffer, Buffers, Job, Readback
from orchestrator.plugin.imports import import_user_module as import_user_module  # stored bundles import it from here

# How Python, NumPy and PyTorch say that a call does not fit a function's parameters.
_WRONG_ARGUMENTS = (
    r"\(\) (missing .*argument|takes .*argument|got (an unexpected|multiple values|some positional))"
    r"|invalid combination of arguments|is an invalid keyword argument|expected .*\d+ arguments?, got"
)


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


@functools.cache
def is_same_function(first: Call, second: Call) -> bool:
    """Whether two names reach one function, even through two imports of its file."""
    one, other = (_without_empty_partials(load_callable(call)) for call in (first, second))
    if one is other or (inspect.ismethod(one) and one == other):
        return True
    if first.function == second.function:
        files = [getattr(import_user_module(call.module), "__file__", None) for call in (first, second)]
        if files[0] and files[1] and os.path.samefile(files[0], files[1]):
            return True
    if not (isinstance(one, FunctionType) and isinstance(other, FunctionType)) or one.__code__ != other.__code__:
        return False
    # Functions that a factory makes share their code, and differ in their closures or defaults.
    return not one.__closure__ and _definition(one) == _definition(other)


def _without_empty_partials(function: Any) -> Any:
    while isinstance(function, functools.partial) and not function.args and not function.keywords:
        function = function.func
    return function


def _definition(function: FunctionType) -> tuple[str, str]:
    return os.path.realpath(function.__code__.co_filename), repr((function.__defaults__, function.__kwdefaults__))


def bind(
    function: Callable[..., Any], tensors: Mapping[str, Any], params: Mapping[str, Any], *, by_name: bool
) -> Callable[[], Any]:
    """`function` applied to the tensors, in order or as keywords, and to the params; ready to be called.

    Arguments that do not fit its parameters give a `SetupError`, since the function then never runs.
    """
    if by_name:
        try:
            inspect.signature(function).bind(**tensors, **params)
        except (TypeError, ValueError) as error:
            raise SetupError(f"tensors from a file are passed by name ({', '.join(tensors)}), but {error}") from None
        call, count, keywords = functools.partial(function, **tensors, **params), 0, (*tensors, *params)
    else:
        call, count, keywords = functools.partial(function, *tensors.values(), **params), len(tensors), (*params,)
    if isinstance(function, FunctionType) and _surely_fits(function, count, keywords):
        return call

    def call_in_doubt() -> Any:
        try:
            return call()
        except TypeError as error:
            is_own = file_of_raise_statement(error) or _was_entered(function, error)
            if is_own or not re.search(_WRONG_ARGUMENTS, str(error)):
                raise
            given = ", ".join([*tensors, *(f"{name}=..." for name in params)])
            raise SetupError(f"the function does not take the case's arguments ({given}): {error}") from None

    return call_in_doubt


def file_of_raise_statement(error: BaseException) -> str | None:
    """None unless a `raise` in Python code made the error, rather than the interpreter or compiled code."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last:
        return None
    code = last.tb_frame.f_code
    is_raise = any(
        each.offset == last.tb_lasti and each.opname == "RAISE_VARARGS" for each in dis.get_instructions(code)
    )
    return code.co_filename if is_raise else None


def _was_entered(function: Callable[..., Any], error: BaseException) -> bool:
    """Whether the error comes from within a function that is behind decorators."""
    code = getattr(inspect.unwrap(function), "__code__", None) if hasattr(function, "__wrapped__") else None
    return any(frame.f_code is code for frame, _ in traceback.walk_tb(error.__traceback__))


@functools.lru_cache(256)
def _surely_fits(function: FunctionType, count: int, keywords: tuple[str, ...]) -> bool:
    """A wrapper may add arguments, or pass them on to a function with other parameters, so only calling it can tell."""
    if function.__code__.co_flags & inspect.CO_VARARGS or hasattr(function, "__wrapped__"):
        return False
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def unpack_returned(returned: Any, names: Sequence[str], as_array: Callable[[Any], Any]) -> Readback:
    """Name what a user's function returned: an array, a tuple of them, or a dict that may hold figures too."""
    if returned is None:
        return Readback()
    if isinstance(returned, dict):
        if len(set(map(str, returned))) < len(returned):
            raise SetupError("two keys of the returned dict have the same text")
        tensors = {str(name): _converted(item, as_array) for name, item in returned.items() if getattr(item, "ndim", 0)}
        return Readback(tensors, {str(name): item for name, item in returned.items() if str(name) not in tensors})
    members = returned if isinstance(returned, tuple) else (returned,)
    if len(members) != len(names):
        names = ["out"] if len(members) == 1 else [f"out{number}" for number in range(len(members))]
    return Readback({name: _converted(member, as_array) for name, member in zip(names, members, strict=True)})


def _converted(item: Any, as_array: Callable[[Any], Any]) -> Any:
    """A failure here is not an exception of the function's, which `raises` could match."""
    try:
        return as_array(item)
    except (TypeError, ValueError) as error:
        raise CaseFailed("dtype", f"the function returned a {type(item).__name__} that is no tensor: {error}") from None


class UserFunction:
    """The function of a `run` block with `call`, `params` and `writes_outputs`, on any library's tensors."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._function = load_callable(job.run["call"])
        self._params = {**job.params, **job.run.get("params", {})}
        self._overwritten: dict[int, Any] = {}  # the tensors of in-place inputs, by their ids
        self.writes_outputs: bool = job.run.get("writes_outputs", False)

    def bind(self, buffers: Buffers, view: Callable[[Buffer], Any]) -> Callable[[], Any]:
        """The call, ready to be made. `view` gives the tensor to pass for a buffer."""
        import_user_module(self._job.run["call"].module)  # a reference may have made another folder's modules active
        tensors = {name: view(buffer) for name, buffer in buffers.inputs.items()}
        input_names = {buffer: name for name, buffer in buffers.inputs.items()}
        self._overwritten = {}
        for name, buffer in buffers.outputs.items():
            if buffer in input_names:
                tensor = tensors[input_names[buffer]]
                self._overwritten[id(tensor)] = tensor
            else:
                tensors[f"{name}_out" if name in tensors else name] = view(buffer)
        return bind(self._function, tensors, self._params, by_name=self._job.by_name)

    def unpack(self, returned: Any, as_array: Callable[[Any], Any]) -> Readback:
        """What the call returned, but for the outputs that are in buffers."""
        if self.writes_outputs and not isinstance(returned, dict):
            return Readback()
        tensors, result = unpack_returned(returned, self._job.output_names, lambda tensor: tensor)
        new = {name: _converted(x, as_array) for name, x in tensors.items() if id(x) not in self._overwritten}
        return Readback(new, result)
