"""One execution provider, and sessions that run on it and on nothing else."""

import functools
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator import DeviceError, SetupError
from orchestrator_onnxruntime.hardware import openvino_device, plugin_device, short_name
from orchestrator_onnxruntime.runtime import onnx, ort

CPU = "CPUExecutionProvider"
_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}
_NUMBERED = ("cuda", "tensorrt", "migraphx", "dml", "cann")  # these take a device_id
_MEMORY = {"cpu": "cpu", "cuda": "cuda", "tensorrt": "cuda"}
_NO_FALLBACK = "On an NPU, `cpu_fallback` cannot allow that: OpenVINO could then run the whole model on the CPU unseen."
_PROBE = '<ir_version: 8, opset_import: ["": 13]> probe (float[1] x) => (float[1] y) {y = Relu(x)}'


class Recipe(NamedTuple):
    """All that a session depends on."""

    path: str
    optimization: str
    cpu_fallback: bool
    exposed: tuple[str, ...] = ()  # intermediate tensors to add to its outputs


class Session(NamedTuple):
    runtime: Any
    cpu_nodes: dict[str, int]  # by operator, those that the provider left to the CPU


class Provider:
    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        short, _, unit = (target or "cpu").lower().partition(":")
        self.threads: int = options.get("threads", 1)
        # By default CUDA and TensorRT multiply float32 as TF32, which is not the precision that a model declares.
        self.options = {"use_tf32": "0"} if short == "cuda" else {}
        if "tensorrt" in short:
            os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
        self.options |= {key: str(value) for key, value in options.get("provider_options", {}).items()}
        self.hardware = ""  # where the provider's name does not tell
        self._plugin = plugin_device(short, unit, options) if options.keys() & {"package", "library"} else None
        if self._plugin:
            self.name: str = self._plugin.ep_name
            self.hardware = self._plugin.device.type.name
        else:
            self.name = _built_in(short)
            self._choose_unit(short, unit)
        if short == "cpu" and self.options:
            raise DeviceError("the cpu provider would ignore provider_options")
        # Unless ONNX Runtime's fallback is off, this one moves to the CPU whatever the NPU cannot compile.
        self._hides_fallback = short == "openvino" and "NPU" in self.hardware
        self.memory = None if self._plugin else _MEMORY.get(short)  # where it keeps tensors, if we can put them there
        self.number = int(self.options.get("device_id", 0)) if self.memory else 0
        if self.memory == "cuda":
            ort.preload_dlls()  # The loader does not find the CUDA libraries that pip installs.
        self.has_failed = False  # in a launch, which may have left the device unusable
        self.session = functools.lru_cache(maxsize=4)(self._make_session)
        if self.name != CPU:
            try:
                self._open(onnx.parser.parse_model(_PROBE).SerializeToString(), self._settings("none"))
            except Exception as error:
                raise DeviceError(f"{self.name} does not start: {error}") from None

    def _choose_unit(self, short: str, unit: str) -> None:
        if short == "openvino":
            self.hardware = self.options["device_type"] = openvino_device(unit, self.options)
        elif unit.isdecimal() and short in _NUMBERED:
            self.options["device_id"] = unit
        elif unit:
            raise DeviceError(f"'{short}:{unit}' is no target: a device's number may follow {', '.join(_NUMBERED)}")

    def _settings(self, optimization: str) -> Any:
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = self.threads
        settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{_LEVELS[optimization]}")
        settings.log_severity_level = 4  # errors come as exceptions too
        return settings

    def _open(self, model: str | bytes, settings: Any) -> Any:
        if self._plugin:
            settings.add_provider_for_devices([self._plugin], self.options)
        providers = None if self._plugin else [(self.name, self.options)]
        session = ort.InferenceSession(model, settings, providers, enable_fallback=False, read_config_from_model=False)
        if self.name not in session.get_providers():
            raise DeviceError(f"ONNX Runtime left out {self.name}; check its driver and libraries")
        return session

    def _make_session(self, recipe: Recipe) -> Session:
        settings, model = self._settings(recipe.optimization), _with_outputs(recipe) if recipe.exposed else recipe.path
        configure = settings.add_session_config_entry
        configure("session.model_external_initializers_file_folder_path", os.path.dirname(recipe.path))
        counts_nodes = self.name != CPU and recipe.cpu_fallback and not self._hides_fallback
        if self.name != CPU:
            configure(
                "session.record_ep_graph_assignment_info" if counts_nodes else "session.disable_cpu_ep_fallback", "1"
            )
        try:
            session = self._open(model, settings)
        except DeviceError:
            raise
        except Exception as error:
            _check_valid(recipe.path, error)
            if "fallback to CPU EP" in str(error):
                advice = _NO_FALLBACK if self._hides_fallback else "To allow that, set `cpu_fallback: true`."
                error.add_note(f"{self.name} cannot run every node. {advice}")
            raise
        parts = session.get_provider_graph_assignment_info() if counts_nodes else []
        if counts_nodes and all(part.ep_name == CPU for part in parts):
            raise RuntimeError(f"{self.name} takes none of the model's nodes, so only the CPU would be tested")
        return Session(session, Counter(x.op_type for part in parts if part.ep_name == CPU for x in part.get_nodes()))


def _built_in(short: str) -> str:
    available: dict[str, str] = {short_name(name): name for name in ort.get_available_providers()}
    if short not in available:
        raise DeviceError(
            f"this build of ONNX Runtime has no provider '{short}', only {', '.join(available)}; install one that has "
            "it in its place, such as onnxruntime-gpu for cuda, or name a plugin provider in the option `package`"
        )
    return available[short]


def _with_outputs(recipe: Recipe) -> bytes:
    proto = onnx.load(recipe.path, format="protobuf", load_external_data=False)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in recipe.exposed)
    return bytes(proto.SerializeToString())


def _check_valid(path: str, refusal: Exception) -> None:
    """To refuse a valid model is the runtime's fault, and a broken one the suite's."""
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        raise SetupError(f"{path} is not a valid model: {error}\nONNX Runtime says: {refusal}") from None
