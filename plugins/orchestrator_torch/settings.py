"""PyTorch's global settings, which must be the same for a case whatever ran before it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch

Settings = Mapping[str, Any]


class _Setting(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]


def _attribute(owner: Any, name: str) -> _Setting:
    return _Setting(partial(getattr, owner, name), partial(setattr, owner, name))


def _precision(backend: str, operation: str) -> _Setting:
    # Not every one of these has a public name that sets it alone.
    getter, setter = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
    return _Setting(partial(getter, backend, operation), partial(setter, backend, operation))


def _set_default_device(device: Any) -> None:
    torch.set_default_device(None if device.type == "cpu" else device)  # any other value slows every call


_cuda, _cudnn, _mkldnn = torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn
_TF32_SWITCHES = {
    "cudnn_tf32": _attribute(_cudnn, "allow_tf32"),
    **({"xpu_tf32": _attribute(_mkldnn, "allow_tf32")} if torch.xpu._is_compiled() else {}),
}
_PRECISIONS = {
    f"{backend}.{operation}": _precision(backend, operation)
    for backend in ("generic", "cuda", "mkldnn")
    for operation in (("all",) if backend == "generic" else ("all", "matmul", "conv", "rnn"))
}
_REDUCTIONS = {
    "fp16_reduction": _attribute(_cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    "bf16_reduction": _attribute(_cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    "attention_reduction": _Setting(
        _cuda.fp16_bf16_reduction_math_sdp_allowed, _cuda.allow_fp16_bf16_reduction_math_sdp
    ),
}
# In the order of setting: the older switches of precision also change the newer ones.
_SETTINGS = {
    "matmul_precision": _Setting(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    **_TF32_SWITCHES,
    **_PRECISIONS,
    **_REDUCTIONS,
    "fp16_accumulation": _attribute(_cuda.matmul, "allow_fp16_accumulation"),
    "threads": _Setting(torch.get_num_threads, torch.set_num_threads),
    "default_dtype": _Setting(torch.get_default_dtype, torch.set_default_dtype),
    "default_device": _Setting(torch.get_default_device, _set_default_device),
    "grad": _Setting(torch.is_grad_enabled, torch.set_grad_enabled),
    "deterministic": _Setting(torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    "blas": _Setting(torch._C._get_blas_preferred_backend, torch._C._set_blas_preferred_backend),
    **{f"cudnn.{name}": _attribute(_cudnn, name) for name in ("enabled", "benchmark", "deterministic")},
    **{f"mkldnn.{name}": _attribute(_mkldnn, name) for name in ("enabled", "deterministic")},
    **{
        f"{name}_attention": _Setting(getattr(_cuda, f"{name}_sdp_enabled"), getattr(_cuda, f"enable_{name}_sdp"))
        for name in ("flash", "mem_efficient", "math", "cudnn")
    },
    **{
        f"autocast.{kind}": _Setting(
            partial(torch.is_autocast_enabled, kind), partial(torch.set_autocast_enabled, kind)
        )
        for kind in ("cpu", "cuda", "mps", "xpu")
    },
}


def _read(setting: _Setting) -> Any:
    try:
        return setting.get()
    except RuntimeError:  # an older switch of precision, once a newer one contradicts it
        return None


def current() -> Settings:
    return {name: value for name, setting in _SETTINGS.items() if (value := _read(setting)) is not None}


def apply(wanted: Settings) -> None:
    for name, setting in _SETTINGS.items():
        if name in wanted and _read(setting) != wanted[name]:
            setting.set(wanted[name])


def strict() -> Settings:
    """The present settings, but with all arithmetic at the precision of its dtype."""
    return {
        **current(),
        **asked_for({"tf32": False, "reduced_precision": False}),
        "fp16_accumulation": False,
    }


def asked_for(run: Mapping[str, Any]) -> Settings:
    """The settings behind the keys of a `run` block."""
    asked = dict.fromkeys(_REDUCTIONS, run["reduced_precision"]) if "reduced_precision" in run else {}
    if "tf32" in run:
        asked |= dict.fromkeys(_TF32_SWITCHES, run["tf32"])
        asked["matmul_precision"] = "high" if run["tf32"] else "highest"
        # "none" is full precision too. Unlike "ieee", it gives way to a broader setting that a kernel makes.
        asked |= dict.fromkeys(_PRECISIONS, "tf32" if run["tf32"] else "none")
    return asked


def changed_since(before: Settings) -> Settings:
    return {name: value for name, value in current().items() if value != before.get(name)}
