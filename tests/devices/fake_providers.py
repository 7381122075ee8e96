"""Fake providers in the real ONNX Runtime, whose CPU does all the work. Load it with `-p`.

A model named `mixed` has a node that no provider takes. OpenVINO's NPU cannot compile one named `uncompilable`, and then
moves it to the CPU unless the session forbids that. A plugin called `both` finds a CPU and an NPU, and any other a CPU.
"""

import os
from types import SimpleNamespace

import orchestrator
from orchestrator_onnxruntime.runtime import ort

CPU = "CPUExecutionProvider"
RealSession, RealOptions = ort.InferenceSession, ort.SessionOptions
devices, preloaded = [], []


class FakeOptions(RealOptions):
    def __init__(self):
        super().__init__()
        self.entries, self.providers = {}, None

    def add_session_config_entry(self, key, value):
        self.entries[key] = value

    def add_provider_for_devices(self, chosen, options):
        self.providers = [(chosen[0].ep_name, options)]


class FakeSession(RealSession):
    def __init__(self, model, settings, providers, **keywords):
        ((self.name, options),) = providers or settings.providers
        if self.name.startswith("Tensorrt"):
            assert preloaded
            assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
        self.is_mixed = "mixed.onnx" in str(model)
        if settings.entries.get("session.disable_cpu_ep_fallback"):
            if self.is_mixed:
                raise RuntimeError("fallback to CPU EP has been disabled")
            if "uncompilable.onnx" in str(model) and "NPU" in options.get("device_type", ""):
                raise RuntimeError("the NPU cannot compile this")
        super().__init__(model, providers=[CPU], **keywords)

    def get_providers(self):
        return [self.name, CPU]

    def get_provider_graph_assignment_info(self):
        names = [self.name, CPU] if self.is_mixed else [self.name]
        return [SimpleNamespace(ep_name=name, get_nodes=lambda: [SimpleNamespace(op_type="Add")]) for name in names]


def register(name, path):
    assert path == "libfake.so"
    for kind in ("CPU", "NPU") if name == "both" else ("CPU",):
        devices.append(SimpleNamespace(ep_name=name, device=SimpleNamespace(type=SimpleNamespace(name=kind))))


ort.InferenceSession, ort.SessionOptions = FakeSession, FakeOptions
ort.get_available_providers = lambda: ["OpenVINOExecutionProvider", "TensorrtExecutionProvider", CPU]
ort.register_execution_provider_library, ort.get_ep_devices = register, lambda: devices
ort.preload_dlls = lambda: preloaded.append(True)


@orchestrator.hookimpl
def orchestrator_devices():
    return []
