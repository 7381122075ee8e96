"""Files that are not raw data, and the corners of the formats that are read."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import struct
import tarfile
import time

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import SetupError, read_tensors
from orchestrator.tensors.files import read_tensor

X = np.arange(8, dtype=np.float32)

SAVE = {".safetensors": safetensors.numpy.save_file, ".npz": lambda tensors, file: np.savez(file, **tensors)}


def saved(save, *arguments, **options):
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def tar(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("w.gguf", X.tobytes(), "GGUF"),
        ("w.PT", X.tobytes(), "PyTorch"),
        ("w.onnx", X.tobytes(), "a model"),
        ("w.csv", b"1,2\n3,4\n", "text"),
        ("w.bin", b"GGUF" + bytes(60), "GGUF"),
        ("w", b"GGUF" + bytes(60), "GGUF"),
        ("w.bin", saved(np.save, X), "give it the suffix .npy"),
        ("w.raw", saved(np.savez, x=X), "give it the suffix .npz"),
        ("w.dat", safetensors.numpy.save({"x": X}), "give it the suffix .safetensors"),
        *(("w.bin", pickle.dumps(value, protocol), "pickle") for protocol in (2, 3, 5) for value in (X, {"x": X})),
        *(("w.bin", library.compress(X.tobytes()), "compressed") for library in (gzip, bz2, lzma)),
        ("w.bin", saved(tar), "archive"),
        ("w.bin", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_container_is_refused_by_its_suffix_or_its_content(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        read_tensors(tmp_path / name)
    (tmp_path / "w.bytes").write_bytes(content)
    assert read_tensors(tmp_path / "w.bytes")[""].tobytes() == content


@pytest.mark.parametrize("name", ["pytorch_model.bin", "built"])
@pytest.mark.parametrize("is_zip", [True, False])
def test_what_pytorch_saves_is_refused_under_any_name(torch, tmp_path, name, is_zip):
    with (tmp_path / name).open("wb") as stream:
        torch.save(torch.ones(8), stream, _use_new_zipfile_serialization=is_zip)
    with pytest.raises(SetupError, match="it is a PyTorch file"):
        read_tensors(tmp_path / name)


def test_a_container_is_refused_as_an_input_as_a_reference_and_by_compare(project):
    project.write("w.gguf", b"GGUF" + bytes(60))
    cases = project.run("""
        cases:
          - {name: input, op: copy, inputs: {x: {file: w.gguf, dtype: uint8}}}
          - {name: reference, op: copy, inputs: {x: {shape: [16]}}, reference: {file: w.gguf}}
    """)
    assert [(case["kind"], "GGUF" in case["message"]) for case in cases.values()] == [("setup", True)] * 2
    done = project.cli("compare", "w.gguf", "w.gguf", "--dtype", "f32")
    assert (done.returncode, "GGUF" in done.stderr) == (2, True)


@settings(suppress_health_check=["function_scoped_fixture"])
@given(
    st.integers(0, 2**32),
    st.sampled_from(["u1", "i1", "i8", "f2", "f4"]),
    st.integers(0, 300),
    st.sampled_from([2, 128]),
)
def test_raw_data_is_not_taken_for_a_container(tmp_path, seed, dtype, size, reach):
    data = np.random.default_rng(seed).uniform(0, reach, size).astype(dtype).tobytes()
    (tmp_path / "x.bin").write_bytes(data)
    assert read_tensors(tmp_path / "x.bin")[""].tobytes() == data


def test_a_file_without_a_suffix_is_read_by_its_content(tmp_path):
    for content in (saved(np.save, X), saved(np.savez, x=X), safetensors.numpy.save({"x": X})):
        (tmp_path / "built").write_bytes(content)
        assert [x.tolist() for x in read_tensors(tmp_path / "built").values()] == [X.tolist()]


def test_a_key_is_not_ignored_where_there_are_no_names(tmp_path):
    np.save(tmp_path / "x.npy", X)
    with pytest.raises(SetupError, match="`key: weight` cannot choose it"):
        read_tensors(tmp_path / "x.npy", key="weight")


def test_float8_e5m2_as_numpy_saves_it(tmp_path):
    values = np.asfortranarray(X.reshape(2, 4).astype(ml_dtypes.float8_e5m2))
    np.save(tmp_path / "x.npy", values)
    np.savez_compressed(tmp_path / "x.npz", x=values)
    for name in ("x.npy", "x.npz"):
        (read,) = read_tensors(tmp_path / name).values()
        assert (read.dtype, read.astype(float).tolist()) == (values.dtype, X.reshape(2, 4).tolist())


def by_hand(path, header, data):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(dtype, shape, *offsets):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("dtype", "data", "values"),
    [
        ("F4", bytes([0x21, 0xF7]), [0.5, 1, 6, -6]),
        ("F6_E2M3", (1 | 8 << 6 | 31 << 12 | 63 << 18).to_bytes(3, "little"), [0.125, 1, 7.5, -7.5]),
        ("F6_E3M2", (1 | 12 << 6 | 31 << 12 | 63 << 18).to_bytes(3, "little"), [0.0625, 1, 28, -28]),
    ],
)
def test_safetensors_of_under_a_byte(tmp_path, dtype, data, values):
    path = by_hand(tmp_path / "w.safetensors", {"w": entry(dtype, [2, 2], 0, len(data))}, data)
    assert safetensors.deserialize(path.read_bytes())[0][1]["shape"] == [2, 2]
    assert read_tensors(path)["w"].astype(float).tolist() == [values[:2], values[2:]]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"a": entry("U8", [6], 0, 6), "b": entry("U8", [4], 4, 8)}, "'b' overlaps that of 'a'"),
        ({"a": entry("U8", [8], -4, 4)}, "no range of bytes"),
        ({"a": entry("U8", [8], 8, 0)}, "no range of bytes"),
        ({"a": entry("U8", [-2, -4], 0, 8)}, "has the shape"),
        ({"a": entry("U8", [2**60], 0, 2**60)}, "cut short"),
        ({"a": {"dtype": "U8"}}, "lacks the dtype, shape or data_offsets of 'a'"),
        (f'{{"a": {json.dumps(entry("U8", [4], 0, 4))}, "a": {json.dumps(entry("U8", [4], 4, 8))}}}', "'a' twice"),
    ],
)
def test_safetensors_that_the_library_refuses_are_refused(tmp_path, header, cause):
    path = by_hand(tmp_path / "w.safetensors", header, bytes(8))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(path.read_bytes())
    with pytest.raises(SetupError, match=cause):
        read_tensors(path, key="a")


def test_a_huge_header_is_not_read(tmp_path):
    with (tmp_path / "w.safetensors").open("wb") as stream:
        stream.write(struct.pack("<Q", 200_000_000))
        stream.truncate(200_000_008)
    with pytest.raises(SetupError, match="its header has 200,000,000 bytes"):
        read_tensors(tmp_path / "w.safetensors")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fmt": "%7.4f", "header": "x of layer 1"},
        {"fmt": "%08x"},
        {"header": "weights", "comments": ""},
        {"newline": ", "},
    ],
)
def test_numbers_written_as_text_are_not_raw_data(project, options):
    np.savetxt("t.dat", np.arange(16), **options)
    with pytest.raises(SetupError, match="it is text"):
        read_tensor({"file": "t.dat", "dtype": "int8"}, {})
    text = (project.folder / "t.dat").read_bytes()
    assert read_tensor({"file": "t.dat", "dtype": "uint8"}, {}).tobytes() == text
    assert read_tensor({"file": project.write("t.bytes", text), "dtype": "int8"}, {}).tobytes() == text


@pytest.mark.parametrize("dtype", ["float32", "float8_e5m2"])
def test_arrays_appended_to_a_npy_file_are_not_dropped(tmp_path, dtype):
    with (tmp_path / "two.npy").open("wb") as stream:
        for value in (1, 2):
            np.save(stream, np.full(4, value, dtype))
    with pytest.raises(SetupError, match="several arrays"):
        read_tensors(tmp_path / "two.npy")


def test_an_empty_raw_file_needs_an_empty_shape(project):
    spec = {"file": project.write("a.bin", b""), "dtype": "float32"}
    assert project.cli("compare", "a.bin", "a.bin", "--dtype", "f32").returncode == 2
    assert read_tensor(spec | {"shape": [0, 3]}, {}).shape == (0, 3)


@pytest.mark.parametrize("suffix", SAVE)
def test_a_file_that_changes_between_two_keys_is_read_anew(tmp_path, suffix):
    for size in (2, 3):
        SAVE[suffix]({"a": np.ones(size), "b": np.arange(size)}, tmp_path / f"t{suffix}")
        time.sleep(0.1)  # the index of a file that has only just changed is not kept
        assert read_tensors(tmp_path / f"t{suffix}", key="b")["b"].tolist() == list(range(size))


@pytest.mark.parametrize("suffix", SAVE)
@pytest.mark.parametrize("use", ["whole file", "by key", "one wrong key", "a case for each key", "a glob for each"])
def test_the_work_grows_linearly_with_a_files_tensors(project, use, suffix):
    project.kernels("""
        import itertools, sys
        calls = itertools.count()
        def start(): sys.setprofile(lambda *event: next(calls))
        def stop():
            sys.setprofile(None)
            return {"calls": next(calls)}
        def copies(*given, **named): return {f"t{i}": x + 0 for i, x in enumerate(given)} | named
        def check(actual, expected, inputs): assert (actual == expected).all() and len(inputs["t0"])
    """)

    def calls(count):
        tensors = {f"t{i}": np.arange(i + 2, dtype=np.float32) for i in range(count)}
        SAVE[suffix](tensors, file := f"t{suffix}")
        by_key = {name: {"file": file, "key": name} for name in tensors}
        case = {"inputs": file, "reference": {"file": file}, "tolerance": {"auto": 1, "call": "k.py:check"}}
        case |= {
            "whole file": {},
            "by key": {"inputs": by_key},
            "one wrong key": {"inputs": by_key | {"last": {"file": file, "key": "absent"}}},
            "a case for each key": {
                "matrix": {"key": list(tensors)},
                "inputs": {"t0": {"file": file, "key": "$key"}},
                "reference": {"file": file, "key": "$key"},
                "outputs": {"t0": {}},
            },
            "a glob for each": {"outputs": {f"*{name}*": {"dtype": "float32"} for name in tensors}},
        }[use]
        start, many, stop = (
            {"name": name, "reference": "none", "run": {"cpu": {"call": f"k.py:{name}"}}}
            for name in ("start", "copies", "stop")
        )
        _, *cases, last = project.run(json.dumps({"cases": [start, many | case, stop]}), jobs=1).values()
        assert {case["status"] for case in cases} == {"error" if use == "one wrong key" else "passed"}
        return last["result"]["calls"]

    few, many = calls(100), calls(400)
    assert few < many < 4.4 * few
