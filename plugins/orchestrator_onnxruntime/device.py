"""The device: ONNX Runtime with one execution provider."""

import locale
from collections.abc import Mapping
from typing import Any

from orchestrator import (
    Device,
    DeviceInfo,
    Job,
    Kernel,
    NeedsFreshWorker,
    Unsupported,
    flush_host_caches,
    host_processor,
)
from orchestrator_onnxruntime.runtime import onnx, ort  # first, since it says how to get them

# isort: split
from orchestrator_onnxruntime.kernel import ModelKernel
from orchestrator_onnxruntime.provider import CPU, Provider


class OnnxRuntime(Device):
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        super().__init__(target, options)
        self._provider = Provider(target, options)

    def describe(self) -> DeviceInfo:
        provider = self._provider
        where = f" on the {provider.hardware}" if provider.hardware else ""
        facts = {
            "provider": provider.name,
            "provider_options": provider.options,
            "hardware": provider.hardware,
            "threads": provider.threads,
            "has_locale": _has_locale(),
        }
        versions = {"onnxruntime": ort.__version__, "onnx": onnx.__version__}
        return DeviceInfo(f"ONNX Runtime's {provider.name}{where}, with {host_processor()}", versions, facts=facts)

    def load(self, job: Job) -> Kernel:
        if not job.run:
            raise Unsupported("onnxruntime has no stock operators; give it a model")
        if self._provider.has_failed and self._provider.name != CPU:  # a GPU's errors are sticky
            raise NeedsFreshWorker
        return ModelKernel(self._provider, job)

    def flush_caches(self) -> None:
        flush_host_caches() if self._provider.name == CPU else super().flush_caches()

    def close(self) -> None:
        self._provider.session.cache_clear()


def _has_locale() -> bool:
    """StringNormalizer does not load without this one."""
    before = locale.setlocale(locale.LC_COLLATE)
    try:
        locale.setlocale(locale.LC_COLLATE, "en_US.UTF-8")
    except locale.Error:
        return False
    locale.setlocale(locale.LC_COLLATE, before)
    return True
