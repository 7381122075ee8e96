import ctypes
import functools
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator import (
    SOURCE_KEYS,
    Buffers,
    Device,
    DeviceError,
    DeviceInfo,
    Job,
    Kernel,
    Readback,
    SetupError,
    Source,
    arguments,
    building,
    flush_host_caches,
    host_processor,
    own_kernel,
)
from orchestrator_native.compiler import compile_library, compiler_version

try:
    from orchestrator_native.loader import NameClash, load
    from orchestrator_native.signatures import SCALARS, Signature, read_signature
except ImportError as error:
    raise DeviceError(f"{error}; run pip install 'accel-orchestrator[native]'") from None


class Native(Device):
    def describe(self) -> DeviceInfo:
        if self.target:
            raise DeviceError(f"native takes no target, but was given '{self.target}'; $CC and $CXX name the compilers")
        versions = {"compiler": version} if (version := compiler_version()) else {}
        return DeviceInfo(f"C and C++ on {host_processor()}", versions)

    def flush_caches(self) -> None:
        flush_host_caches()

    def load(self, job: Job) -> Kernel:
        run = own_kernel(job)
        if ("source" in run) == ("library" in run):
            raise SetupError("native needs either `source` or `library` in its run block")
        if "library" in run and (unused := sorted(run.keys() & SOURCE_KEYS.keys() - {"args"})):
            raise SetupError(f"a `library` is not compiled, so `{unused[0]}` would have no effect")
        key = run.get("library") or Source.of(run), run["function"], run.get("returns")
        if key not in _functions:
            _functions[key] = _function(*key, case=job.id.rpartition("@")[0])
        if isinstance(found := _functions[key], str):
            raise SetupError(found)
        return NativeKernel(job, *found)


class NativeKernel(Kernel):
    def __init__(self, job: Job, function: Any, signature: Signature, returns: str) -> None:
        self._job, self._function, self._parameters, self._returns = job, function, signature.parameters, returns

    def write(self, buffers: Buffers) -> None:
        self._arguments = list(map(_for_c, arguments(self._job, buffers, parameters=self._parameters)))

    def launch(self, count: int) -> None:
        function, values, is_status = self._function, self._arguments, self._returns == "status"
        for _ in range(count):
            self._returned = function(*values)
            if is_status and self._returned:
                hint = "" if "returns" in self._job.run else "; if that is a value, give its dtype in `returns`"
                raise RuntimeError(f"{self._job.run['function']} returned the status {self._returned}{hint}")

    def companions(self) -> list[Path]:
        return list(map(Path, _compile(Source.of(self._job.run)).made_from)) if "source" in self._job.run else []

    def read(self, buffers: Buffers) -> Readback:
        return Readback(result={"returned": self._returned} if self._returns in SCALARS else {})


_Found = tuple[Any, Signature, str] | str  # a function, or why there is none, so that a sweep finds that out once
_functions: dict[object, _Found] = {}


def _function(origin: Source | str, name: str, returns: str | None, case: str) -> _Found:
    try:
        with building():
            path, shown = (_compile(origin).path, origin.path) if isinstance(origin, Source) else (origin, origin)
            library = load(path, shown, case)
            signature = read_signature(path, name, shown)
        returns = _meaning_of_return(returns, signature.returned, name)
    except NameClash:  # It must not be remembered, since a later case would get a fresh worker.
        raise
    except SetupError as error:
        return str(error)
    function = library[name]
    dtype = (signature.returned or "int32") if returns == "status" else returns
    function.restype = _c_type(np.dtype(dtype)) if dtype in SCALARS else None
    return function, signature, returns


_compile = functools.lru_cache(1024)(compile_library)


def _meaning_of_return(written: str | None, returned: str | None, function: str) -> str:
    is_integer = returned in SCALARS and np.dtype(returned).kind in "iu"
    if written is None:
        return "status" if is_integer else returned if returned in SCALARS else "ignored"
    if returned and written not in ("ignored", returned) and not (written == "status" and is_integer):
        raise SetupError(f"`returns` says {written}, but {function} returns {returned}")
    return written


@functools.cache
def _c_type(dtype: np.dtype[Any]) -> Any:
    return np.ctypeslib.as_ctypes_type(dtype)


def _for_c(value: Any) -> Any:
    if not isinstance(value, np.generic):
        return ctypes.c_void_p(value.memory.ctypes.data + value.start)
    if value.dtype.kind == "c":
        raise SetupError("args: a complex scalar cannot be passed by value; pass its parts, or a tensor")
    if value.itemsize <= 2 and value.dtype.kind not in "biu":
        value = value.view(f"u{value.itemsize}")  # C has no portable type for it, so its bits go as an integer
    return _c_type(value.dtype)(value.item())
