import os
from collections.abc import Mapping
from typing import Any

from orchestrator import Device, DeviceError, DeviceInfo, Job, Kernel, NeedsFreshWorker, SetupError, UserFunction

# PyTorch reads these as it loads. A missing operator must be an error, and one that runs on the CPU must be named.
os.environ |= {
    "PYTORCH_ENABLE_MPS_FALLBACK": "0",
    "PYTORCH_ENABLE_XPU_FALLBACK": "0",
    "PYTORCH_DEBUG_XPU_FALLBACK": "1",
}

try:
    import torch
except ImportError as error:
    hint = "pip install 'accel-orchestrator[torch]'"
    raise DeviceError(f"PyTorch cannot be imported ({error}); {hint}") from None

from orchestrator_torch import settings
from orchestrator_torch.backends import open_backend
from orchestrator_torch.imports import imports
from orchestrator_torch.kernels import StockKernel, UserKernel

_AT_START = settings.strict()


class Torch(Device):
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        super().__init__(target, options)
        self._backend = open_backend(target or "cpu")
        self._strict = {**_AT_START, "threads": options.get("threads", 1)}
        self._own: dict[str, settings.Settings] = {}  # by module
        imports.watch(self._strict)

    def describe(self) -> DeviceInfo:
        libraries = {name: getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu")}
        versions = {
            name: str(version) for name, version in {"torch": torch.__version__, **libraries}.items() if version
        }
        name, facts, identity = self._backend.name, self._backend.facts, self._backend.identity
        return DeviceInfo(f"PyTorch on {name}", versions, facts=facts, identity=identity, timed_off_host=bool(identity))

    def flush_caches(self) -> None:
        self._backend.flush_caches()

    def load(self, job: Job) -> Kernel:
        if "call" not in job.run and (not job.op or job.run.keys() & {"params", "writes_outputs"}):
            raise SetupError(
                "torch needs `call` in its run block, or an `op` and no `params` or `writes_outputs` there"
            )
        if not self._backend.is_healthy():
            raise NeedsFreshWorker
        self._backend.reset(job.seed)
        settings.apply(self._strict)
        if "call" not in job.run:
            return StockKernel(job, self._backend, self._strict, {})
        function, module = UserFunction(job), job.run["call"].module
        if module not in self._own:  # A compiled module is not watched, but its first import shows here.
            self._own[module] = {**imports.made_by(module), **settings.changed_since(self._strict)}
        return UserKernel(job, self._backend, self._strict, self._own[module], function)
