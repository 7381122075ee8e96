"""Overflow and undefined answers excuse only what they can cause, and `vacuous` means that zeros would pass."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import REGISTRY, complaint, sample, stock

import orchestrator

f32 = np.float32
SUMMING = ["sum", "mean", "cumsum", "matmul", "conv2d", "avg_pool2d", "layer_norm", "rms_norm", "attention"]
SQUARING = {"matmul", "conv2d", "layer_norm", "rms_norm", "attention"}


def overflowing(op, dtype, seed):
    top = 1e308 if dtype == "float64" else 2e38
    with np.errstate(all="ignore"):
        return sample(op, dtype, top**0.5 / 3 if op in SQUARING else top / 3, seed=seed)


@pytest.mark.parametrize("op", SUMMING)
@settings(max_examples=12)
@given(dtype=st.sampled_from(["float32", "bfloat16", "float64"]), seed=st.integers(0, 2**32))
def test_where_the_arithmetic_may_overflow_junk_still_fails(op, dtype, seed):
    inputs, params = overflowing(op, dtype, seed)
    right = stock(op, inputs, params)
    for junk in (12345, 0, np.nan, np.inf, -np.inf):
        assert complaint(np.full_like(right, junk), op, inputs, params), junk
    right.flat[0] = 12345
    assert complaint(right, op, inputs, params)


@pytest.mark.parametrize("op", SUMMING)
@settings(max_examples=12)
@given(dtype=st.sampled_from(["float32", "bfloat16"]), seed=st.integers(0, 2**32))
def test_a_right_kernel_that_overflows_in_places_passes(op, dtype, seed):
    inputs, params = overflowing(op, dtype, seed)
    first = inputs[0]
    first[0 if params.get("axis") != 0 else (slice(None), 0)] *= first.dtype.type(2.0**-40)
    assert complaint(stock(op, inputs, params), op, inputs, params) is None


@pytest.mark.parametrize("op", ["sum", "mean", "cumsum", "avg_pool2d", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("scale", [1e80, 1e160, 1e250])
def test_a_bound_that_could_overflow_float64_accepts_no_junk(op, scale):
    inputs, params = sample(op, "float64", scale)
    assert complaint(np.full_like(stock(op, inputs, params), 12345), op, inputs, params)


def test_a_sum_overflows_only_in_the_direction_of_its_terms():
    x = np.array([[3e38, 3e38, -3e38], [1, 2, 3]], f32)
    verdicts = [complaint(f32([first, 6]), "sum", [x], {"axis": 1}) is None for first in (3e38, np.inf, -np.inf, 1)]
    assert verdicts == [True, True, False, False]


def test_the_reference_does_not_overflow_where_the_answer_fits():
    x = np.array([[1e308, 1e308, -1e308], [3e200, 0, -4e200]])
    assert complaint(np.array([1e308, -1e200]), "sum", [x], {"axis": 1}) is None
    assert complaint(np.array([[1, 1, -1], np.array([3, 0, -4]) * 3**0.5 / 5]), "rms_norm", [x], {}) is None


def test_an_output_that_is_excused_everywhere_has_not_been_checked():
    x = np.linspace(1000, 2000, 50, dtype=f32)
    assert "nothing is checked" in complaint(np.full(50, 7, np.int8), "cast", [x], {"to": "int8"})
    x[:10] = 7
    with pytest.warns(UserWarning, match="most elements pass only because"):
        orchestrator.assert_matches(np.full(50, 7, np.int8), op="cast", inputs=[x], params={"to": "int8"})


def is_vacuous(right, op, inputs, params, tolerance):
    with warnings.catch_warnings(record=True, action="always") as caught:
        orchestrator.assert_matches(right, op=op, inputs=inputs, params=params, tolerance=tolerance)
    return any("all zeros" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("op", [op for op in REGISTRY.operators if op in SUMMING or op in ("mul", "softmax", "exp")])
@settings(max_examples=25)
@given(
    dtype=st.sampled_from(["float32", "float16", "float8_e5m2"]),
    scale=st.sampled_from([1e-39, 1e-20, 1e-5, 1]),
    n=st.sampled_from([3, 100, 4096]),
    positive=st.booleans(),
    tolerance=st.sampled_from(
        ["auto", {"auto": 3e3}, {"auto": 1e6}, *({"auto": {"accumulate": x}} for x in ("f16", "bf16"))]
    ),
)
def test_vacuous_means_that_zeros_would_pass(op, dtype, scale, n, positive, tolerance):
    inputs, params = sample(op, dtype, scale, n, positive=positive)
    right = stock(op, inputs, params)
    if right.astype(float).any():
        zeros_pass = complaint(np.zeros_like(right), op, inputs, params, tolerance) is None
        assert is_vacuous(right, op, inputs, params, tolerance) == zeros_pass


def test_zeros_are_tried_against_the_allowances_of_a_real_output():
    a = np.random.default_rng(0).random((4, 4096)).astype(np.float16)
    assert is_vacuous(stock("matmul", [a, a.T], {}), "matmul", [a, a.T], {}, {"auto": {"accumulate": "float16"}})
    subnormal, large = f32([1e-40, 2e-40]), f32([1e30, 2e30])
    assert is_vacuous(subnormal * large, "mul", [subnormal, large], {}, "auto")


@pytest.mark.parametrize("op", ["exp", "log", "sin", "cos", "tanh"])
def test_half_precision_functions_get_the_two_units_that_opencl_allows(op):
    x = np.linspace(0.1, 3, 999).astype(np.float16)
    exact = getattr(np, op)(x.astype(float))
    unit = 2.0 ** (np.maximum(np.floor(np.log2(abs(exact) + 1e-30)), -14) - 10)

    def off_by(units):
        return (np.sign(exact) * np.ceil(abs(exact) / unit - units) * unit).astype(np.float16)

    assert complaint(off_by(2), op, [x], {}) is None
    assert complaint(off_by(3), op, [x], {})


def test_a_matrix_unit_that_flushes_float16_subnormals_passes_on_default_data(project):
    project.kernels("""
        def flushed(x): return np.where(abs(x) < 2.0**-14, 0, x).astype(np.float32)
        def product(a, b): return (flushed(a) @ flushed(b)).astype(np.float16)
    """)
    verdicts = project.verdicts("""
        cases:
          - name: c
            op: matmul
            matrix: {k: [4, 16, 64], m: [256, 512]}
            inputs: {a: {shape: [$m, $k], dtype: f16}, b: {shape: [$k, 1024], dtype: f16}}
            run: {cpu: {call: "k.py:product"}}
    """)
    assert list(verdicts.values()) == ["passed"] * 6
