import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import SetupError, TensorType
from orchestrator.model.dtypes import DTYPES
from orchestrator.tensors.allocation import aligned_memory
from orchestrator.tensors.blocks import regions
from orchestrator.tensors.buffers import guarded
from orchestrator.tensors.dtypes import convert, numpy_dtype, traits, widen
from orchestrator.tensors.files import read_tensor
from orchestrator.tensors.fills import every_value, fill_array
from orchestrator.tensors.packing import pack, unpack

SHAPES = st.lists(st.integers(1, 6), max_size=4).map(tuple)


def filled(fill, dtype, size=1000, key="k"):
    out = np.empty(size, numpy_dtype(dtype))
    with np.errstate(all="ignore"):
        fill_array(out, fill, key, {})
    return out


@given(
    st.sampled_from(["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]), st.integers(1, 100), st.integers(-2, 2)
)
def test_float64_is_rounded_once(name, position, nudge):
    dtype = numpy_dtype(name)
    low, high = map(float, every_value(dtype)[position : position + 2])
    value = (low + high) / 2 * (1 + nudge * 2.0**-50)
    beyond_tie = Fraction(value) - (Fraction(low) + Fraction(high)) / 2
    nearest = high if beyond_tie > 0 or (beyond_tie == 0 and position % 2) else low
    assert float(convert(np.array([value]), dtype)[0]) == nearest


@given(SHAPES, st.integers(1, 40), st.data())
def test_regions_cover_each_element_once(shape, limit, data):
    whole = data.draw(st.sets(st.sampled_from(range(len(shape))))) if shape else set()
    visits = np.zeros(shape, int)
    for region in regions(shape, whole, limit):
        visits[region] += 1
        assert all(visits[region].shape[axis] == shape[axis] for axis in whole)
        assert visits[region].size <= max(limit, math.prod(shape[axis] for axis in whole))
    assert (visits == 1).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fill", ["uniform", "normal", "specials", {"arange": 0}])
def test_fills_vary_and_repeat_in_every_dtype(dtype, fill):
    data = filled(fill, dtype)
    assert data.tobytes() == filled(fill, dtype).tobytes()
    assert len({element.tobytes() for element in data}) > 1


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 5))
def test_uniform_integers_reach_both_ends_and_no_further(low, width):
    high = min(low + width, 2**63 - 1)
    assert set(filled({"uniform": [low, high]}, "int64").tolist()) == set(range(low, high + 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_floats_have_their_moments(dtype):
    uniform, normal = filled("uniform", dtype, 100_000), filled({"normal": [5, 2]}, dtype, 100_000)
    assert -1 <= uniform.min() < -0.999 < 0.999 < uniform.max() <= 1
    assert [uniform.mean(), uniform.var(), normal.mean(), normal.std()] == pytest.approx([0, 1 / 3, 5, 2], abs=0.02)
    assert not np.array_equal(uniform, filled("uniform", dtype, 100_000, key="other"))


def test_bits_wrap_across_blocks():
    data = filled({"bits": "i * 0x9E3779B97F4A7C15 - 1 >> 8"}, "float32", 70_000).view(np.uint32)
    assert data.tolist() == [((i * 0x9E3779B97F4A7C15 - 1) % 2**64 >> 8) % 2**32 for i in range(70_000)]


def test_specials_and_exhaustive():
    bits = set(filled("specials", "float32").view(np.uint32).tolist())
    assert {0, 1 << 31, 1, 0x7F7FFFFF, 0x7F800000, 0xFF800000, 0x7FC00000, 0x3F808000} <= bits
    assert len(set(filled("exhaustive", "bfloat16", 1 << 16).view(np.uint16).tolist())) == 1 << 16


@pytest.mark.parametrize("fill", [300, 1.5, {"uniform": [0, 300]}, {"uniform": [5, 1]}, "exhaustive"])
def test_a_fill_that_does_not_fit_is_an_error(fill):
    with pytest.raises(SetupError):
        filled(fill, "int8", 10)


@given(st.sampled_from(["int4", "uint4", "float4_e2m1fn", "float6_e3m2fn"]), SHAPES)
def test_packing_round_trips(name, shape):
    values = filled("uniform", name, shape)
    packed = pack(values)
    assert packed.size == math.ceil(values.size * traits(values.dtype).bits / 8)
    assert np.array_equal(widen(unpack(packed, TensorType(shape, values.dtype))), widen(values))


def test_the_first_packed_element_is_the_low_nibble():
    assert pack(np.array([1, -2, 3], ml_dtypes.int4)).tolist() == [0xE1, 0x03]


@given(st.sampled_from([[3, 1], [5, 1], [1, 2], [-8, 2]]), st.integers(0, 3), st.data())
def test_a_write_is_a_trespass_exactly_if_it_misses_the_elements(strides, offset, data):
    buffer = guarded(TensorType((2, 3), np.dtype("u1")), {"strides": strides, "offset": offset}, writable=True)
    elements = {buffer.start + row * strides[0] + column * strides[1] for row in range(2) for column in range(3)}
    byte = buffer.start + data.draw(st.integers(-20, 20))
    buffer.memory[byte] ^= 1
    assert (buffer.trespass() is None) == (byte in elements)


VALUES = np.arange(6).reshape(2, 3) / 4
BFLOAT = VALUES.astype(ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("name", "save", "spec"),
    [
        ("t.npy", lambda path: np.save(path, np.asfortranarray(VALUES.astype(">f4"))), {}),
        ("t.npy", lambda path: np.save(path, BFLOAT), {"dtype": "bfloat16"}),
        ("t.npy", lambda path: np.save(path, BFLOAT.view("u2").astype(">u2")), {"dtype": "bfloat16"}),
        ("t.npz", lambda path: np.savez_compressed(path, a=VALUES, b=np.array([{}])), {"key": "a"}),
        ("t.bin", lambda path: VALUES.astype("f2").tofile(path), {"dtype": "float16", "shape": [2, 3]}),
        ("t.safetensors", lambda path: safetensors.numpy.save_file({"a": BFLOAT}, path, {"by": "test"}), {}),
        (
            "t.safetensors",
            lambda path: safetensors.numpy.save_file({"a": VALUES, "b": VALUES.astype(ml_dtypes.float8_e4m3fn)}, path),
            {"key": "b"},
        ),
    ],
)
def test_tensor_files(tmp_path, name, save, spec):
    save(tmp_path / name)
    read = read_tensor({"file": str(tmp_path / name), **spec}, {})
    assert read.dtype.isnative
    assert np.array_equal(widen(read), VALUES)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("t.npy", lambda path: np.save(path, np.array([{}])), "Object arrays cannot be loaded"),
        ("t.npy", lambda path: np.save(path, BFLOAT), "give `dtype`"),
        ("t.npz", lambda path: np.savez(path, a=VALUES, b=VALUES), "choose one with `key`"),
        ("t.npz", lambda path: path.write_bytes(b"junk"), "cannot read"),
        (
            "t.safetensors",
            lambda path: path.write_bytes(safetensors.numpy.save({"a": VALUES})[:-8]),
            "cut short: 'a' ends 8 bytes",
        ),
    ],
)
def test_bad_tensor_files(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(SetupError, match=message):
        read_tensor({"file": str(tmp_path / name)}, {})


@pytest.mark.parametrize("size", [1, 5000, 1 << 20])
def test_memory_is_aligned_and_never_given_out_while_anything_views_it(size):
    views = [np.frombuffer(aligned_memory(size), np.uint8)[:1] for _ in range(40)]
    for number, view in enumerate(views):
        view[:] = number
    assert [(view.item(), view.ctypes.data % 256) for view in views] == [(number, 0) for number in range(40)]
