"""One case's model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator import Buffer, Buffers, Job, Kernel, Readback, SetupError, TensorType, traits
from orchestrator_onnxruntime.model import read_model
from orchestrator_onnxruntime.provider import Provider, Recipe
from orchestrator_onnxruntime.runs import ArrayRun, BoundRun, works_in_place
from orchestrator_onnxruntime.signature import Signature
from orchestrator_onnxruntime.values import STRING, Array, dtype_of, is_plain
from orchestrator_onnxruntime.weights import external_weights


class ModelKernel(Kernel):
    measurements = ("cpu_nodes",)

    def __init__(self, provider: Provider, job: Job) -> None:
        self._provider = provider
        self._model = model = read_model(job.run["model"])
        self._signature = signature = Signature(model, job)
        self._recipe = Recipe(model.path, job.run.get("optimization", "all"), job.run.get("cpu_fallback", False))
        self._has_strings = any(declared.kind == STRING for declared in signature.declared.values())
        self.inputs = signature.input_types
        self.layers = signature.layers.keys() - signature.outputs.keys()

        kinds = {name: model.outputs[own].kind for name, own in signature.outputs.items()}
        shapes = {name: signature.output_shape(name) for name in kinds}
        asked = {name: type for name, type in job.outputs.items() if name in kinds}
        shapes |= {name: type.shape for name, type in asked.items() if shapes[name] is None}
        reachable = bool(provider.memory) and not self._has_strings
        self.round_trips = reachable and all(is_plain(signature.declared[x].kind) for x in signature.inputs.values())
        self.writes_outputs = (
            reachable
            and job.run.get("bind_outputs", True)
            and all(kind and is_plain(kind) and shapes[name] is not None for name, kind in kinds.items())
            and all(type == (shapes[name], dtype_of(kinds[name])) for name, type in asked.items())
            and kinds.keys() >= set(job.output_names)  # the core would make a buffer for a layer that is named
            and model.outputs.keys().isdisjoint(signature.inputs.values())
        )
        self.output_dtypes = {name: dtype_of(kind) for name, kind in kinds.items() if kind}
        if self.writes_outputs:
            self.outputs = {name: TensorType(shapes[name] or (), dtype) for name, dtype in self.output_dtypes.items()}
        named = signature.layers | signature.outputs
        self._quantized = {name: model.quantized[own] for name, own in named.items() if own in model.quantized}

    def write(self, buffers: Buffers) -> None:
        # The session is made here, not on loading: it runs the optimizer and folds constants, which is under test too.
        self._session = self._provider.session(self._recipe)
        self._inputs = {own: buffers.inputs[name] for name, own in self._signature.inputs.items()}
        for name, buffer in buffers.outputs.items():
            self._check_output(name, buffer, buffers)
        outputs = {own: buffers.outputs.get(name) for name, own in self._signature.outputs.items()}
        self._run = self._prepare(self._session.runtime, outputs)

    def _check_output(self, name: str, buffer: Buffer, buffers: Buffers) -> None:
        if any(buffer is other for other in buffers.inputs.values()):
            raise SetupError(f"output '{name}' cannot be in place: a model never overwrites its inputs")
        declared = self._model.outputs[self._signature.outputs[name]]
        if buffer.type.dtype != dtype_of(declared.kind) or not works_in_place(buffer, declared):
            raise SetupError(
                f"the model writes output '{name}' as contiguous {dtype_of(declared.kind)}, which is not what "
                "`outputs` says; to take it as it comes, set `bind_outputs: false`"
            )

    def _prepare(self, session: Any, outputs: Mapping[str, Buffer | None]) -> ArrayRun | BoundRun:
        declared = self._signature.declared
        if self._has_strings:
            return ArrayRun(session, declared, self._inputs, list(outputs))
        return BoundRun(session, self._provider, declared, self._inputs, outputs)

    def launch(self, count: int) -> None:
        for _ in range(count):
            self._launch(self._run)

    def _launch(self, run: ArrayRun | BoundRun) -> None:
        try:
            run.launch()
        except Exception as error:
            self._provider.has_failed = True
            if self.writes_outputs and "shape" in str(error).lower():
                error.add_note("If the model declares a wrong shape for an output, set `bind_outputs: false`.")
            raise

    def read(self, buffers: Buffers) -> Readback:
        signature, outputs = self._signature, self._run.read()
        if self.layers:
            outputs = self._read_layers() | outputs
        named = signature.layers | signature.outputs
        tensors = {name: outputs[own] for name, own in named.items() if own in outputs}
        dtypes = {**self.output_dtypes, **{name: x.dtype for name, x in tensors.items()}}
        # A float8 tensor has a scale too, but it is compared as it is.
        self.quantized = {k: x for k, x in self._quantized.items() if k in dtypes and not traits(dtypes[k]).inexact}
        return Readback(tensors, {"cpu_nodes": dict(self._session.cpu_nodes)} if self._recipe.cpu_fallback else {})

    def companions(self) -> list[Path]:
        return list(map(Path, external_weights(self._model.path)))

    def _read_layers(self) -> dict[str, Array]:
        """From a second session, since exposing a tensor stops fusion, and the outputs must be the real ones."""
        exposed = tuple(name for name in self._model.computed if name not in self._model.outputs)
        session = self._provider.session(self._recipe._replace(exposed=exposed)).runtime
        numeric = (x.name for x in session.get_outputs() if x.type.startswith("tensor(") and x.type != "tensor(string)")
        run = self._prepare(session, dict.fromkeys(numeric))
        self._launch(run)
        return run.read()
