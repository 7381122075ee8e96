"""Which hardware a provider runs on, for those that would otherwise take the CPU without a word."""

import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any

from orchestrator import DeviceError
from orchestrator_onnxruntime.runtime import ort


def openvino_device(written: str, options: Mapping[str, str]) -> str:
    """The `device_type` to pass. `written` is the end of the target."""
    named = {name.upper() for name in (written, options.get("device_type"), options.get("device_id")) if name}
    if len(named) != 1:
        raise DeviceError(
            "name OpenVINO's hardware once, as in onnxruntime:openvino:npu, :gpu, :gpu.1 or :cpu, or as `device_type` "
            "in provider_options; left to itself it takes the CPU"
        )
    (device,) = named
    mode, _, members = device.partition(":")
    if mode in ("AUTO", "HETERO", "MULTI", "BATCH") and (not members or re.search(r"\bCPU", members)):
        raise DeviceError(f"with {device}, OpenVINO may run a whole model on the CPU unseen; list only accelerators")
    return device


def plugin_device(short: str, written: str, options: Mapping[str, Any]) -> Any:
    """A device of the provider in the option `package` or `library`. `written` is a kind, a number or nothing."""
    if "package" in options and "library" in options:
        raise DeviceError("give the provider's `package` or its `library`, not both")
    try:
        path = options.get("library") or importlib.import_module(options["package"]).get_library_path()
        _register(short, path)
    except Exception as error:
        raise DeviceError(f"the provider's library cannot be loaded: {error}") from None
    devices = [each for each in ort.get_ep_devices() if short_name(each.ep_name) == short]
    if written.isalpha():
        chosen = [each for each in devices if each.device.type.name == written.upper()]
    elif written.isdecimal() or not written:
        chosen = [each for each in devices if each.device.type.name != "CPU"][int(written or 0) :]
    else:
        chosen = []
    if not chosen:
        found = ", ".join(
            f"{short_name(each.ep_name)}:{each.device.type.name.lower()}" for each in ort.get_ep_devices()
        )
        raise DeviceError(f"{path} finds no such accelerator; the targets here are {found}")
    return chosen[0]


def short_name(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider").lower()


@functools.cache
def _register(name: str, path: str) -> None:
    ort.register_execution_provider_library(name, path)
