"""The test runner for accelerators. These names are the whole public interface."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.api.diff import diff
    from orchestrator.api.matching import assert_matches
    from orchestrator.api.merge import merge
    from orchestrator.api.run import run
    from orchestrator.execute.builds import build
    from orchestrator.model.case import Command
    from orchestrator.model.errors import (
        DeviceError,
        KernelFault,
        NeedsFreshWorker,
        Refused,
        SetupError,
        Unsupported,
        suggest,
    )
    from orchestrator.operators.base import Elementwise, Operator
    from orchestrator.plugin.device import (
        Buffer,
        Buffers,
        Device,
        DeviceInfo,
        Job,
        Kernel,
        Quantization,
        Readback,
        TensorType,
    )
    from orchestrator.plugin.hooks import hookimpl
    from orchestrator.plugin.sources import SOURCE_KEYS, Source, launch_sizes, own_kernel
    from orchestrator.plugin.specs import (
        ARGS,
        CALLABLE,
        COMMAND,
        DTYPE,
        PATH,
        DeviceSpec,
        FillSpec,
        FormatSpec,
        MetricSpec,
        OperatorSpec,
        ReporterSpec,
    )
    from orchestrator.plugin.usercode import UserFunction, bind, load_callable, unpack_returned
    from orchestrator.process.beacon import building
    from orchestrator.process.scratch import temporary_folder
    from orchestrator.report.journal import Summary
    from orchestrator.tensors.arguments import Parameter, arguments
    from orchestrator.tensors.dtypes import convert, numpy_dtype, traits
    from orchestrator.tensors.files import read_tensors, write_npz
    from orchestrator.tensors.foreign import to_array
    from orchestrator.timing.host import flush_host_caches, host_processor
    from orchestrator.verify.bounds import Arithmetic

__all__ = [
    "ARGS",
    "CALLABLE",
    "COMMAND",
    "DTYPE",
    "PATH",
    "SOURCE_KEYS",
    "Arithmetic",
    "Buffer",
    "Buffers",
    "Command",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceSpec",
    "Elementwise",
    "FillSpec",
    "FormatSpec",
    "Job",
    "Kernel",
    "KernelFault",
    "MetricSpec",
    "NeedsFreshWorker",
    "Operator",
    "OperatorSpec",
    "Parameter",
    "Quantization",
    "Readback",
    "Refused",
    "ReporterSpec",
    "SetupError",
    "Source",
    "Summary",
    "TensorType",
    "Unsupported",
    "UserFunction",
    "arguments",
    "assert_matches",
    "bind",
    "build",
    "building",
    "convert",
    "diff",
    "flush_host_caches",
    "hookimpl",
    "host_processor",
    "launch_sizes",
    "load_callable",
    "merge",
    "numpy_dtype",
    "own_kernel",
    "read_tensors",
    "run",
    "suggest",
    "temporary_folder",
    "to_array",
    "traits",
    "unpack_returned",
    "write_npz",
]

# Names load on first use, so that a worker never imports the supervisor's side, nor the supervisor NumPy.
_HOMES = {
    "api.diff": "diff",
    "api.matching": "assert_matches",
    "api.merge": "merge",
    "api.run": "run",
    "execute.builds": "build",
    "model.case": "Command",
    "model.errors": "DeviceError KernelFault NeedsFreshWorker Refused SetupError Unsupported suggest",
    "operators.base": "Elementwise Operator",
    "plugin.device": "Buffer Buffers Device DeviceInfo Job Kernel Quantization Readback TensorType",
    "plugin.hooks": "hookimpl",
    "plugin.sources": "SOURCE_KEYS Source launch_sizes own_kernel",
    "plugin.specs": "ARGS CALLABLE COMMAND DTYPE PATH "
    "DeviceSpec FillSpec FormatSpec MetricSpec OperatorSpec ReporterSpec",
    "plugin.usercode": "UserFunction bind load_callable unpack_returned",
    "process.beacon": "building",
    "process.scratch": "temporary_folder",
    "report.journal": "Summary",
    "tensors.arguments": "Parameter arguments",
    "tensors.dtypes": "convert numpy_dtype traits",
    "tensors.files": "read_tensors write_npz",
    "tensors.foreign": "to_array",
    "timing.host": "flush_host_caches host_processor",
    "verify.bounds": "Arithmetic",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(__import__(f"{__name__}.{module}", fromlist=[name]), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
