"""The files that go to a program and come back. Each launch has a new folder, so none of them can be stale."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from orchestrator import (
    Job,
    KernelFault,
    SetupError,
    TensorType,
    read_tensors,
    suggest,
    temporary_folder,
    traits,
    write_npz,
)
from orchestrator_command.freshness import RESULT

_SUFFIXES = {"npz": ".npz", "npy": ".npy", "raw": ".bin"}


class Files:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._format = job.run.get("format", "npz")
        self._suffix = _SUFFIXES[self._format]
        self.folder = temporary_folder() / f"orchestrator-command-{os.urandom(8).hex()}"
        self._result = self.folder / RESULT
        self._inputs, self._outputs = (
            self.folder / (f"{side}.npz" if self._format == "npz" else side) for side in ("inputs", "outputs")
        )

    def create(self) -> None:
        self.folder.mkdir(0o700)
        if self._format != "npz":
            self._inputs.mkdir()
            self._outputs.mkdir()

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def path(self, placeholder: str) -> Path | None:
        """What a placeholder stands for, if it is one of these files."""
        side, _, name = placeholder.partition(".")
        if side not in ("inputs", "outputs"):
            return self._result if placeholder == "result" else None
        whole = self._inputs if side == "inputs" else self._outputs
        if name and self._format == "npz":
            raise SetupError(f"{{{placeholder}}} needs `format: npy` or `raw`; with npz, {{{side}}} holds every tensor")
        if name and side == "inputs" and name not in self._job.inputs:
            raise SetupError(f"{{{placeholder}}}: the case has no input '{name}'{suggest(name, self._job.inputs)}")
        if side == "outputs" and self._format == "raw":
            for each in (name,) if name else self._job.output_names or self._job.outputs or ("out",):
                if each not in self._job.outputs:
                    raise SetupError(f"a raw file has no shape or dtype, so `outputs` must give those of '{each}'")
        return self._file(whole, name) if name else whole

    def _file(self, folder: Path, name: str) -> Path:
        return folder / (quote(name, safe="") + self._suffix)

    def write_inputs(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        if self._format == "npz":
            write_npz(self._inputs, tensors)
            return
        for name, array in tensors.items():
            if self._format == "raw":
                array.tofile(self._file(self._inputs, name))
            else:
                storable = array if _numpy_has(array.dtype) else array.view(f"V{array.itemsize}")
                np.save(self._file(self._inputs, name), storable)

    def _output_files(self) -> list[Path]:
        if self._format == "npy":
            return sorted(self._outputs.glob("*.npy"))
        raw = [self._file(self._outputs, name) for name in self._job.outputs]
        return [file for file in (raw if self._format == "raw" else [self._outputs]) if file.exists()]

    def _answers(self) -> list[Path]:
        return [*self._output_files(), *filter(Path.exists, [self._result])]

    def digests(self) -> dict[str, bytes]:
        """Of each file that has come back with something in it. A failed transfer may leave an empty one."""
        contents = ((file.name, file.read_bytes()) for file in self._answers() if file.is_file())
        return {name: hashlib.blake2b(data).digest() for name, data in contents if data}

    def forget(self, placeholder: str) -> None:
        path = self.path(placeholder)
        assert path
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
        if self._format != "npz":
            self._outputs.mkdir(exist_ok=True)

    def forget_answers(self) -> None:
        self._result.unlink(missing_ok=True)
        if self._format == "npz":
            self._outputs.unlink(missing_ok=True)
        else:
            shutil.rmtree(self._outputs, ignore_errors=True)
            self._outputs.mkdir()

    def read_outputs(self) -> dict[str, NDArray[Any]]:
        tensors = {}
        for file in self._output_files():
            try:
                stored = read_tensors(file)
            except SetupError as error:
                raise KernelFault(str(error)) from None
            for key, array in stored.items():
                name = key if self._format == "npz" else unquote(file.name.removesuffix(self._suffix))
                typed = _from_bytes if self._format == "raw" else _from_bits
                tensors[name] = typed(name, np.asarray(array), self._job.outputs.get(name))
        return tensors

    def read_result(self) -> dict[str, Any]:
        try:
            figures = json.loads(self._result.read_bytes())
        except FileNotFoundError:
            raise KernelFault("the program wrote no file at {result}") from None
        except ValueError as error:
            raise KernelFault(f"the file at {{result}} is not JSON: {error}") from None
        if not isinstance(figures, dict):
            raise KernelFault("the file at {result} must hold a JSON object, of figures by name")
        return figures


def _numpy_has(dtype: np.dtype[Any]) -> bool:
    return hasattr(np, dtype.name)


def _from_bits(name: str, array: NDArray[Any], type: TensorType | None) -> NDArray[Any]:
    """NumPy's files cannot name bfloat16 and the like, so programs store those as void or as integers."""
    is_void = array.dtype.type is np.void
    if type and not _numpy_has(type.dtype) and array.itemsize == type.dtype.itemsize:
        is_bits = is_void or (array.dtype.kind in "iu" and traits(type.dtype).inexact)
        return array.view(type.dtype) if is_bits else array
    if is_void and not type:
        raise SetupError(f"the file does not say which dtype '{name}' has; give its shape and dtype under `outputs`")
    return array


def _from_bytes(name: str, data: NDArray[Any], type: TensorType | None) -> NDArray[Any]:
    assert type
    size = math.prod(type.shape) * type.dtype.itemsize
    if data.size == size:
        return data.view(type.dtype).reshape(type.shape)
    if traits(type.dtype).bits < 8 and type.dtype != bool:
        return data  # the core unpacks it, if the output is packed
    raise KernelFault(f"'{name}' has {data.size:,} bytes, but {type.dtype} of shape {list(type.shape)} takes {size:,}")
