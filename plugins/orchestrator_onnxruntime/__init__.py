"""The `onnxruntime` device: whole ONNX models on one execution provider. Also ONNX's tensor files."""

from orchestrator import PATH, DeviceSpec, FormatSpec, hookimpl

_RUN = {
    "model": PATH,
    "all_tensors": {"type": "boolean", "description": "Give the intermediate tensors too, to compare layer by layer."},
    "rename": {
        "type": "object",
        "additionalProperties": {"$ref": "#/$defs/text"},
        "description": "The model's name for a tensor, and the case's. One * stands for any part of a layer's name.",
    },
    "dims": {
        "type": "object",
        "additionalProperties": {"$ref": "#/$defs/size"},
        "description": "Sizes of dynamic axes, by name, for the inputs that the case leaves out. Default: 1.",
    },
    "optimization": {
        "type": "string",
        "enum": ["none", "basic", "extended", "all"],
        "default": "all",
        "description": "How far ONNX Runtime rewrites the graph.",
    },
    "cpu_fallback": {"type": "boolean", "description": "Let the CPU run the nodes that the provider cannot."},
    "bind_outputs": {
        "type": "boolean",
        "default": True,
        "description": "False for a model that declares wrong shapes for its outputs.",
    },
}
_OPTIONS = {
    "threads": {"type": "integer", "minimum": 1, "description": "Threads in each worker. Default: 1."},
    "provider_options": {
        "type": "object",
        "additionalProperties": {"type": ["string", "number"]},
        "description": "The execution provider's own options.",
    },
    "package": {"type": "string", "description": "The Python package of a plugin provider, such as onnxruntime_qnn."},
    "library": {**PATH, "description": "The shared library of a plugin provider."},
}


def _slots(target: str) -> int | None:
    return None if target.lower() in ("", "cpu") else 1


@hookimpl
def orchestrator_devices() -> list[DeviceSpec]:
    implementation, summary = "orchestrator_onnxruntime.device:OnnxRuntime", "ONNX models on ONNX Runtime"
    weights = {"model": "orchestrator_onnxruntime.weights:external_weights"}
    return [DeviceSpec("onnxruntime", implementation, summary, _RUN, ("model",), _slots, _OPTIONS, companions=weights)]


@hookimpl
def orchestrator_formats() -> list[FormatSpec]:
    return [
        FormatSpec(".pb", "orchestrator_onnxruntime.data:read_tensor"),
        FormatSpec("test_data_set_*/", "orchestrator_onnxruntime.data:read_data_set"),
    ]
