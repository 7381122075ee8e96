"""Tensor files: `.npy`, `.npz`, safetensors, raw binary, and the formats that plugins add."""

import functools
import io
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from orchestrator.model.case import TensorSpec
from orchestrator.model.errors import SetupError, suggest
from orchestrator.plugin.device import TensorType
from orchestrator.plugin.specs import FormatSpec
from orchestrator.process.digests import stamp_of
from orchestrator.tensors.containers import describe_container, is_table_of_numbers, suffix_by_content
from orchestrator.tensors.dtypes import Array, Dtype, is_numpys_own, numpy_dtype, traits
from orchestrator.tensors.packing import packed_size, unpack

if TYPE_CHECKING:
    import zipfile

UNNAMED = ""  # the name of the tensor in a file that holds one and no names

T = TypeVar("T")
Keys = Collection[str] | None  # the tensors to read, or None for all

_ALWAYS_RAW = ".bytes"  # the suffix for reading even a container's bytes as they are
_TICK = 0.02  # seconds within which a second write may leave a file's times as they are
_MAX_HEADER = 100_000_000  # as in the safetensors library
_SAFETENSORS_DTYPES = {
    **{f"{sign.upper() or 'I'}{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F4": "float4_e2m1fn",
}


def read_tensors(
    file: str | Path,
    formats: Mapping[str, FormatSpec] = {},
    key: str | Keys = None,
    role: Literal["inputs", "outputs"] = "outputs",
) -> dict[str, Array]:
    """The tensors of a file, or only those that `key` names. A raw file gives its bytes, for `interpret`.

    A folder may hold both the inputs and the outputs of a run, and `role` says which are wanted.
    """
    path, keys = Path(file), [key] if isinstance(key, str) else key
    try:
        if path.is_dir():
            tensors = _arrays(_folder_format(path, formats).load()(path, role), keys)
        elif (suffix := path.suffix.lower() or suffix_by_content(path)) in formats:
            tensors = _arrays(formats[suffix].load()(path), keys)
        elif suffix in _READERS:
            tensors = _READERS[suffix](path, keys)
        else:
            _refuse_container(path, suffix, formats)
            tensors = _lone(np.fromfile(path, np.uint8).view(_Raw), keys)
    except Exception as error:
        raise SetupError(f"cannot read {file}: {error or type(error).__name__}") from None
    return {name: array.astype(array.dtype.newbyteorder("="), copy=False) for name, array in tensors.items()}


def read_tensor(spec: TensorSpec, formats: Mapping[str, FormatSpec], at_hand: Mapping[str, Array] = {}) -> Array:
    """The one tensor that `{file, key}` names, in the dtype that it was stored in. `at_hand` are read already."""
    key = spec.get("key")
    tensors = {key: at_hand[key]} if key and key in at_hand else read_tensors(spec["file"], formats, key, "inputs")
    if len(tensors) != 1:
        raise SetupError(f"{spec['file']} holds {len(tensors)} tensors; choose one with `key`: {', '.join(tensors)}")
    dtype = numpy_dtype(spec["dtype"]) if "dtype" in spec else None
    shape = tuple(spec["shape"]) if "shape" in spec else None
    (stored,) = tensors.values()
    array = interpret(stored, spec["file"], dtype, shape, packed=spec.get("packed", False))
    if shape is not None and array.shape != shape:
        raise SetupError(f"{spec['file']} has the shape {list(array.shape)}, not {list(shape)}")
    return array


class _Raw(np.ndarray[Any, Any]):
    """Bytes whose dtype and shape the file does not say."""


def is_typed(array: Array) -> bool:
    return not isinstance(array, _Raw) and array.dtype.type is not np.void


def interpret(
    array: Array, file: str, dtype: Dtype | None, shape: tuple[int, ...] | None = None, *, packed: bool = False
) -> Array:
    """Give a stored array the dtype that its format could not hold, such as bfloat16 saved as uint16."""
    if dtype is None:
        if not is_typed(array):
            raise SetupError(f"{file} does not say which dtype its data has; give `dtype`")
    elif isinstance(array, _Raw):
        # As uint8, text may well be what a kernel works on.
        if dtype != np.uint8 and not file.lower().endswith(_ALWAYS_RAW) and is_table_of_numbers(array):
            raise SetupError(f"cannot read {file}: {_without_reader('text')}")
        return _shape_raw(np.asarray(array), file, dtype, shape, packed and traits(dtype).bits < 8)
    elif array.dtype.type is np.void:
        if array.dtype.itemsize != dtype.itemsize or array.dtype.names:
            raise SetupError(f"{file} holds elements of type {array.dtype}, which cannot be {dtype}")
        return array.view(dtype)
    elif array.dtype.kind in "iu" and array.itemsize == dtype.itemsize and _is_foreign_float(dtype):
        return array.view(dtype)
    traits(array.dtype)
    return array


def _is_foreign_float(dtype: Dtype) -> bool:
    return traits(dtype).inexact and not is_numpys_own(dtype)


def _shape_raw(data: Array, file: str, dtype: Dtype, shape: tuple[int, ...] | None, packed: bool) -> Array:
    if shape is None and not data.size:
        raise SetupError(f"{file} is empty")
    bits = traits(dtype).bits if packed else dtype.itemsize * 8
    type = TensorType((data.size * 8 // bits,) if shape is None else shape, dtype)
    needed = packed_size(type) if packed else math.prod(type.shape) * dtype.itemsize
    if data.size != needed:
        raise SetupError(f"{file} has {data.size:,} bytes, but {dtype} of shape {list(type.shape)} takes {needed:,}")
    return unpack(data, type) if packed else data.view(dtype).reshape(type.shape)


def _chosen(names: Collection[str], keys: Keys) -> Collection[str]:
    for key in keys or ():
        if key not in names:
            raise SetupError(f"it has no tensor '{key}'{suggest(key, names)}")
    return names if keys is None else keys


def _arrays(stored: Mapping[str, Any], keys: Keys) -> dict[str, Array]:
    return {name: np.asarray(stored[name]) for name in _chosen(stored, keys)}


def _lone(array: Array, keys: Keys) -> dict[str, Array]:
    if keys:
        raise ValueError(f"its one tensor has no name, so `key: {min(keys)}` cannot choose it")
    return {UNNAMED: array}


def _unique(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, item in pairs:
        if name in found:
            raise ValueError(f"it holds '{name}' twice")
        found[name] = item
    return found


def _folder_format(folder: Path, formats: Mapping[str, FormatSpec]) -> FormatSpec:
    """A format for folders is named by a glob of their names, which ends in a slash."""
    globs = [name for name in formats if name.endswith("/")]
    for glob in globs:
        if folder.match(glob):
            return formats[glob]
    raise ValueError("it is a folder" + (f", and only these hold tensors: {', '.join(globs)}" if globs else ""))


def _refuse_container(path: Path, suffix: str, formats: Mapping[str, FormatSpec]) -> None:
    found = suffix if suffix == _ALWAYS_RAW else suffix_by_content(path) or suffix
    if not (kind := describe_container(found)):
        return
    if found in _READERS or found in formats:
        raise ValueError(f"it is {kind}, not raw data; give it the suffix {found}")
    raise ValueError(_without_reader(kind))


def _without_reader(kind: str) -> str:
    return (
        f"it is {kind}, which there is no reader for. Save its tensors as .safetensors or .npz; "
        f"or to take its very bytes as data, give it the suffix {_ALWAYS_RAW}"
    )


def _read_array(stream: IO[bytes]) -> Array:
    # Of the types of ml_dtypes, only float8_e5m2 is saved as 'f1', which NumPy cannot read back.
    is_float8 = b"{'descr': '<f1'" in stream.read(32)
    stream.seek(0)
    if not is_float8:
        return np.lib.format.read_array(stream, allow_pickle=False)
    as_bytes = io.BytesIO(stream.read().replace(b"'<f1'", b"'|u1'", 1))
    array = np.lib.format.read_array(as_bytes, allow_pickle=False)
    stream.seek(as_bytes.tell())
    return array.view(numpy_dtype("float8_e5m2"))


def _read_npy(path: Path, keys: Keys) -> dict[str, Array]:
    with path.open("rb") as stream:
        array = _read_array(stream)
        if stream.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            raise ValueError("it holds several arrays, one after another; save them together with np.savez")
    return _lone(array, keys)


def _index(read: Callable[[Path], T], path: Path, keys: Keys) -> T:
    """A file's table of contents. A sweep may take one key for each case, so then it is kept while the file stays."""
    if keys is None or abs(time.time() - path.stat().st_ctime) < _TICK:
        return read(path)
    index: T = _kept_index(read, path, stamp_of(str(path)))
    return index


@functools.lru_cache(8)
def _kept_index(read: Callable[[Path], Any], path: Path, stamp: object) -> Any:
    return read(path)


def _open_npz(path: Path) -> tuple["zipfile.ZipFile", dict[str, "zipfile.ZipInfo"]]:
    """The archive closes once nothing refers to it."""
    import zipfile  # slow to import

    archive = zipfile.ZipFile(path)
    return archive, _unique((member.filename.removesuffix(".npy"), member) for member in archive.infolist())


def _read_npz(path: Path, keys: Keys) -> dict[str, Array]:
    archive, members = _index(_open_npz, path, keys)
    return {name: _read_array(archive.open(members[name])) for name in _chosen(members, keys)}


def npz_bytes(path: Path, keys: Keys) -> int:
    """Of the tensors once they are read, since the file may be compressed."""
    _, members = _index(_open_npz, path, keys)
    return sum(members[name].file_size for name in (members if keys is None else keys) if name in members)


def _safetensors_header(path: Path) -> tuple[dict[str, Any], int]:
    """With the place at which the data starts."""
    import json

    with path.open("rb") as stream:
        start = 8 + int.from_bytes(stream.read(8), "little")
        if start > path.stat().st_size:
            raise ValueError("it is not a safetensors file, or is cut short")
        if start - 8 > _MAX_HEADER:
            raise ValueError(f"its header has {start - 8:,} bytes, and the format allows {_MAX_HEADER:,}")
        header = json.loads(stream.read(start - 8), object_pairs_hook=_unique)
    header.pop("__metadata__", None)
    _check_entries(header)
    return header, start


def _read_safetensors(path: Path, keys: Keys) -> dict[str, Array]:
    # Read here because the safetensors library cannot give float8 to NumPy.
    header, start = _index(_safetensors_header, path, keys)
    size, tensors = path.stat().st_size, {}
    with path.open("rb") as stream:
        for name in _chosen(header, keys):
            stored, shape, (begin, end) = (header[name][field] for field in ("dtype", "shape", "data_offsets"))
            if stored not in _SAFETENSORS_DTYPES:
                raise ValueError(f"'{name}' has the dtype {stored}, which is not supported")
            dtype = numpy_dtype(_SAFETENSORS_DTYPES[stored])
            if start + end > size:
                raise ValueError(f"it is cut short: '{name}' ends {start + end - size:,} bytes past its end")
            stream.seek(start + begin)
            data = np.fromfile(stream, np.uint8, end - begin)
            tensors[name] = _shape_raw(data, f"'{name}'", dtype, tuple(shape), packed=traits(dtype).bits < 8)
    return tensors


def _check_entries(header: Mapping[str, Any]) -> None:
    for name, entry in header.items():
        if not isinstance(entry, dict) or not entry.keys() >= {"dtype", "shape", "data_offsets"}:
            raise ValueError(f"the header lacks the dtype, shape or data_offsets of '{name}'")
        shape, offsets = entry["shape"], entry["data_offsets"]
        if not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError(f"'{name}' has the shape {shape}")
        if [type(offset) for offset in offsets] != [int, int] or not 0 <= offsets[0] <= offsets[1]:
            raise ValueError(f"'{name}' has the data_offsets {offsets}, which are no range of bytes")
    previous, reached = "", 0
    for (begin, end), name in sorted((entry["data_offsets"], name) for name, entry in header.items()):
        if begin < reached:
            raise ValueError(f"the data of '{name}' overlaps that of '{previous}'")
        previous, reached = name, end


_READERS = {".npy": _read_npy, ".npz": _read_npz, ".safetensors": _read_safetensors}


def write_npz(path: Path, tensors: Mapping[str, Array]) -> None:
    """Types that NumPy lacks are stored as untyped bits, which a suite reads back by giving `dtype`."""
    import zipfile

    with zipfile.ZipFile(path, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                storable = array if is_numpys_own(array.dtype) else array.view(f"V{array.itemsize}")
                np.lib.format.write_array(member, storable, allow_pickle=False)
