"""Recognises files that have a structure of their own, so that a header is never read as data."""

import re
from pathlib import Path

from orchestrator.tensors.dtypes import Array

_HEAD = 512  # bytes, which reach the signature of a tar archive
_TEXT_HEAD = 4096  # bytes, which reach past most comments
_NUMBERS = re.compile(rb"[-+.,;()\[\] \t\r\n0-9a-fxijn]+", re.IGNORECASE)  # decimal or hexadecimal, inf and nan too

_SIGNATURES = {
    rb"\x93NUMPY": ".npy",
    rb"PK\x03\x04": ".zip",
    rb"GGUF|lmgg|fmgg|tjgg": ".gguf",
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": ".pt",
    rb"\x89HDF\r\n": ".h5",
    rb"CDF[\x01\x02\x05]": ".nc",
    rb"MATLAB \d": ".mat",
    rb".{4}TFL3": ".tflite",
    rb".{4}ET\d\d": ".pte",
    rb"CviModel": ".cvimodel",
    rb"PAR1": ".parquet",
    rb"ARROW1": ".arrow",
    rb"SQLite format 3": ".sqlite",
    rb"version https://git-lfs": ".lfs",
    rb"\x7fELF": ".elf",
    rb"\x1f\x8b\x08[\x00-\x1f]": ".gz",
    rb"BZh[1-9]1AY&SY": ".bz2",
    rb"\xfd7zXZ\x00": ".xz",
    rb"\x28\xb5\x2f\xfd": ".zst",
    rb"\x04\x22\x4d\x18": ".lz4",
    rb"7z\xbc\xaf\x27\x1c": ".7z",
    rb".{257}ustar": ".tar",
    rb"\x89PNG\r\n": ".png",
    rb"\xff\xd8\xff.{3}(JFIF|Exif)": ".jpg",
    rb"GIF8[79]a": ".gif",
    rb"RIFF.{4}(WAVE|WEBP|AVI )": ".wav",
}
_KINDS = {
    "a NumPy file": ".npy",
    "a NumPy archive": ".npz",
    "a safetensors file": ".safetensors",
    "a GGUF or GGML file": ".gguf .ggml",
    "a PyTorch file": ".pt .pth .pt2 .ckpt",
    "a pickle": ".pkl .pickle .joblib",
    "an HDF5 or NetCDF file": ".h5 .hdf5 .nc",
    "a MATLAB file": ".mat",
    "a model": ".onnx .ort .tflite .pte .keras .mlmodel .cvimodel",
    "a serialised message": ".pb .tfrecord .msgpack",
    "a table or database": ".parquet .arrow .feather .sqlite",
    "a Git LFS pointer, not the file that it stands for": ".lfs",
    "a program or library": ".elf",
    "compressed or an archive": ".zip .gz .tgz .bz2 .xz .zst .lz4 .7z .tar",
    "an image or a recording": ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .ppm .pgm .wav .flac .mp3 .mp4",
    "text": ".txt .csv .tsv .json .jsonl .yaml .yml .xml",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}


def describe_container(suffix: str) -> str | None:
    """What a file with this suffix is, unless it may be raw data."""
    return _BY_SUFFIX.get(suffix)


def suffix_by_content(path: Path) -> str:
    """The usual suffix of the file's format, or nothing if it shows none."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        head = stream.read(_HEAD)
        stream.seek(max(size - 1, 0))
        last = stream.read(1)
    for signature, suffix in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return _kind_of_zip(path) if suffix == ".zip" else suffix
    if 0 < int.from_bytes(head[:8], "little") <= size - 8 and re.match(rb'\{\s*["}]', head[8:]):
        return ".safetensors"
    # A pickle's signature is short, so its last byte and its first instruction must fit too.
    if last == b"." and re.match(rb"\x80([\x02\x03][c}\](]|[\x04\x05]\x95)", head):
        return ".pkl"
    return ""


def is_table_of_numbers(data: Array) -> bool:
    """Whether bytes are numbers written as text, below comments and a line of titles if there are any."""
    head = data[:_TEXT_HEAD].tobytes()
    lines = re.sub(rb"(#|//|%)[\t -~]*", b"", head.removeprefix(b"\xef\xbb\xbf")).lstrip()
    title, _, rest = lines.partition(b"\n")
    tables = [lines, rest] if re.fullmatch(rb"[\t\r -~]*", title) else [lines]
    return any(
        len(table) >= 8 and re.fullmatch(_NUMBERS, table) and re.search(rb"\d[.)\]]?[ \t\r\n,;]", table)
        for table in tables
    )


def _kind_of_zip(path: Path) -> str:
    import zipfile  # slow to import

    if not zipfile.is_zipfile(path):
        return ".zip"
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if all(member.endswith(".npy") for member in members):
        return ".npz"
    return ".pt" if any(member.endswith("/data.pkl") for member in members) else ".zip"
