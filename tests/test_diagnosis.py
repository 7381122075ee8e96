"""A mismatch names its pattern when there is one, and nothing when there is none."""

import math
import re
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
import yaml
from hypothesis import given, reject
from hypothesis import strategies as st

from orchestrator import assert_matches
from orchestrator.verify.distance import span_of
from orchestrator.verify.heat import heat_map

RNG = np.random.default_rng(0)
X = RNG.normal(size=(96, 100)).astype(np.float32)
A, B = RNG.normal(size=(2, 64, 64)).astype(np.float32)


def failure(actual, expected=None, *arguments, **options):
    with pytest.raises(AssertionError) as raised:
        assert_matches(actual, expected, *arguments, **options)
    return str(raised.value)


def patterns(*arguments, **options):
    return re.findall(r"^pattern: (.*)", failure(*arguments, **options), re.MULTILINE)


def spoiled(*regions, x=X):
    out = x.copy()
    for region in regions:
        out[region] = np.random.default_rng(1).normal(size=x.shape)[region]
    return out


def cut(x, bits):
    return (x.view(np.uint32) >> bits << bits).view(np.float32)


PATTERNS = [
    (spoiled(np.s_[-1]), "only the last row is wrong: [95, 0..99]"),
    (spoiled(np.s_[:, 96:]), "only the last 4 columns are wrong: [0..95, 96..99]"),
    (spoiled(np.s_[64:, 64:]), "only the last tile is wrong: [64..95, 64..99]"),
    (spoiled(np.s_[80:], np.s_[:, 96:]), "only the last rows and columns are wrong: rows 80..95 and columns 96..99"),
    (spoiled(np.s_[:, 3::4]), "a repeating stride: only columns whose index % 4 is 3 are wrong"),
    (spoiled(np.arange(96) % 16 >= 12), "a repeating stride: only rows whose index % 16 is 12..15 are wrong"),
    (spoiled(np.arange(9600).reshape(96, 100) % 33 == 32), "only elements, counted flat, whose index % 33 is 32"),
    (X.T.reshape(X.shape), "transposed"),
    (np.roll(X, 1, 1), "shifted: the values are right, 1 column later"),
    (np.roll(X, -3, 0), "shifted: the values are right, 3 rows earlier"),
    (X * 2, "a constant factor: the output is 2 times the reference"),
    (X * np.float32(-0.125), "the output is -0.125 times"),
    (X + np.float32(0.5), "a constant offset: the output is the reference +0.5"),
    (X.clip(-2, 2), "saturated: values beyond -2 and 2 are clamped there"),
    (np.where(RNG.random(X.shape) < 0.01, np.float32(0), X), "every wrong element is 0"),
    (X.astype(np.float16).astype(np.float32), "precision like that of float16"),
    (X.astype(ml_dtypes.bfloat16).astype(np.float32), "precision like that of bfloat16"),
]


@pytest.mark.parametrize(("actual", "pattern"), PATTERNS, ids=[text[:40] for _, text in PATTERNS])
def test_patterns(actual, pattern):
    (found,) = patterns(actual, X)
    assert pattern in found


def test_patterns_across_blocks():
    x = np.random.default_rng(2).normal(size=(3, 300, 301)).astype(np.float32)
    assert patterns(spoiled(np.s_[..., 288:], x=x), x) == [
        "only the last 13 columns are wrong: [0..2, 0..299, 288..300]"
    ]
    assert patterns(np.roll(x, 2, 2), x) == ["shifted: the values are right, 2 columns later"]
    assert patterns(x * np.float32([1, 2, 2])[:, None, None], x) == [
        "only the last 2 axis-0 slices are wrong: [1..2, 0..299, 0..300]"
    ]


def test_patterns_in_special_data():
    square, masked = X[:, :96].copy(), np.where(X > 2, np.float32(-np.inf), X)
    assert [text.partition(":")[0] for text in patterns(square.T, square)] == ["transposed"]
    assert patterns(masked * 2, masked) == ["a constant factor: the output is 2 times the reference"]
    assert patterns((A + 1j * B) * 64, A + 1j * B) == ["a constant factor: the output is 64 times the reference"]
    assert patterns(spoiled(np.s_[128:], x=A.ravel()), A.ravel()) == [
        "only the last 3,968 elements are wrong: [128..4095]"
    ]


def test_a_pattern_must_hold_beyond_the_elements_that_suggested_it():
    x = np.random.default_rng(2).normal(size=(512, 512)).astype(np.float32)
    doubled, rounded = x * 2, x.astype(ml_dtypes.bfloat16).astype(np.float32)
    doubled[300, 301], rounded[256:] = 1e6, x[:256] * x[256:]
    assert patterns(doubled, x) == patterns(rounded, x) == []


def test_truncation():
    bfloat = cut(A, 16).astype(ml_dtypes.bfloat16)
    assert patterns(bfloat, op="cast", inputs=[A], params={"to": "bf16"}) == [
        "truncated toward zero rather than rounded to nearest"
    ]
    (found,) = patterns((A * 16).astype(np.int8), op="quantize", inputs=[A], params={"scale": 1 / 16})
    assert found.startswith("truncated rather than rounded")


@pytest.mark.parametrize(("bits", "name"), [(13, "float16 or tfloat32"), (16, "bfloat16")])
def test_narrow_products(bits, name):
    actual = cut(A, bits) @ cut(B, bits)
    for found in (patterns(actual, op="matmul", inputs=[A, B]), patterns(actual, A.astype(float) @ B, inputs=[A, B])):
        assert len(found) == 1
        assert found[0].startswith(f"precision like that of {name}")


@given(
    st.integers(0, 2**32), st.sampled_from([(40,), (5000,), (9, 11), (64, 64)]), st.sampled_from([0.05, 0.3, 0.9, 1])
)
def test_scattered_errors_have_no_pattern(seed, shape, share):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape).astype(np.float32)
    wrong = rng.random(shape) < share
    wrong.flat[rng.integers(x.size // 2)] = True
    assert patterns(np.where(wrong, rng.normal(size=shape).astype(np.float32), x), x) == []


def test_other_formulas_are_not_taken_for_low_precision():
    tanh_form = A * (1 + np.tanh(np.float32(0.7978845608) * (A + np.float32(0.044715) * A**3))) / 2
    assert patterns(tanh_form, op="gelu", inputs=[A]) == []
    large_eps = A / np.sqrt((A * A).mean(-1, keepdims=True) + np.float32(1e-3))
    assert patterns(large_eps, op="rms_norm", inputs=[A]) == []
    a, b = np.random.default_rng(3).normal(size=(2, 32, 40_000)).astype(np.float32)
    assert patterns(a[:, :-1] @ b[:, :-1].T, op="matmul", inputs=[a, b.T]) == []


def test_the_worst_elements_have_their_index_values_bits_and_limit():
    lines = failure(np.float32([1, 2.5, 3, 8]), np.float32([1, 2, 3, 4]), {"atol": 0.25}).splitlines()
    assert lines == [
        "2 of 4 elements are wrong, within [1..3]",
        "at [3]: got 8 (0x41000000), expected 4 (0x40800000); off by 4, allowed 0.25",
        "at [1]: got 2.5 (0x40200000), expected 2 (0x40000000); off by 0.5, allowed 0.25",
    ]


@given(
    st.integers(0, 2**32),
    st.sampled_from(["add", "matmul"]),
    st.sampled_from([np.float32, np.float16]),
    st.sampled_from(["auto", "exact", {"auto": 2, "ulp": 1}, {"rtol": 1e-4}]),
    st.floats(-7, 0.5),
)
def test_the_suggested_tolerances_pass_this_output_and_no_gross_error(seed, op, dtype, tolerance, exponent):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 20, 20)).astype(dtype)
    right = getattr(np, op)(a.astype(float), b)
    actual = (right + rng.normal(size=a.shape) * 10**exponent).astype(dtype)
    actual[0, 0] += 20 * np.spacing(actual[0, 0])
    gross = right.astype(dtype)
    gross[5, 5] += 0.2 * max(abs(right[5, 5]), right.std())
    try:
        assert_matches(actual, None, tolerance, op=op, inputs=[a, b])
        reject()
    except AssertionError as error:
        suggested = str(error).partition("would pass with tolerance: ")[2]
    assert not suggested or exponent < -1
    for choice in filter(None, suggested.split(" or ")):
        limits = {key: float(value) for key, value in yaml.safe_load(choice).items()}
        assert_matches(actual, None, limits, op=op, inputs=[a, b])
        assert "at [5, 5]" in failure(gross, None, limits, op=op, inputs=[a, b])


def test_only_a_near_miss_is_offered_a_tolerance():
    def offer(*arguments, **options):
        return failure(*arguments, **options).partition("would pass with tolerance: ")[2]

    exp = np.exp(A.astype(float))
    assert re.fullmatch(
        r"\{auto: [\d.]+\} or \{atol: \S+\}", offer((exp * (1 + 4e-6)).astype("f4"), op="exp", inputs=[A])
    )
    assert offer(np.float32([100, 200.5]), np.float32([100, 200]), {"atol": 0.25}) == "{rtol: 0, atol: 0.51}"
    assert offer(np.nextafter(A, np.float32(9)), A, "exact").startswith("{ulp: 1.1}")
    for factor in (1.001, 1.5, 0):
        assert offer((exp * factor).astype("f4"), op="exp", inputs=[A]) == ""
    assert offer(np.arange(100, 200) + 1, np.arange(100, 200)) == ""
    coarse = A.astype(ml_dtypes.float8_e4m3fn)
    assert offer((A * 1.4).astype(coarse.dtype), coarse) == ""
    masked = np.where(np.tri(64, k=-30, dtype=bool), A, np.float32(-1e9))
    assert "atol" not in offer(masked * np.float32(1.0001), masked)


def test_reading_a_guard_band_is_told_from_not_writing(project):
    project.kernels("""
        def late(x): return np.lib.stride_tricks.as_strided(x[1:], x.shape)
        def overreads(x, out=None): return np.positive(late(x), out=out)
        def accumulates(x, out=None):
            out = np.empty_like(x) if out is None else out
            out += x
            return out
        def short(x, out=None):
            out = np.empty_like(x) if out is None else out
            out[:-1] = x[:-1]
            return out
    """)
    cases = project.run("""
        cases:
          - name: c
            op: copy
            matrix: {dtype: [f16, f32, f64], k: [overreads, accumulates, short], writes: [true, false]}
            inputs: {x: {shape: [100], dtype: $dtype, fill: 1}}
            run: {cpu: {call: "k.py:$k", writes_outputs: $writes}}
    """).values()
    causes = [case["outputs"]["out"]["patterns"][-1] for case in cases]
    assert causes == ["guard-band", "guard-band", "poison", *["never-written"] * 3] * 3
    assert ["never written" in case["message"] for case in cases] == [cause == "never-written" for cause in causes]


def test_every_mismatch_says_how_far_it_is_past_its_limit(project):
    project.kernels("def short(x, out): out[:-1] = x[:-1]")
    cases = project.run("""
        defaults: {op: copy, inputs: {x: {values: [1, 2, 4]}}, reference: {values: {out: [1, 2.5, 5]}}}
        cases:
          - {name: atol, tolerance: {atol: 0.25}}
          - {name: rtol, tolerance: {rtol: 0.1}}
          - {name: ulp, tolerance: {ulp: 2}}
          - {name: exact, tolerance: exact}
          - {name: auto}
          - {name: integers, inputs: {x: {dtype: i8}}, reference: {values: {out: [1, 2, 5]}}}
          - {name: zero, tolerance: {rtol: 0.1}, reference: {values: {out: [0, 2, 4]}}}
          - {name: nan, tolerance: {atol: 9}, reference: {values: {out: [1, 2, .nan]}}}
          - {name: unwritten, tolerance: {atol: 999}, inputs: {x: {dtype: i8}}, run: {cpu: {call: "k.py:short", writes_outputs: true}}}
    """)
    assert [case["outputs"]["out"]["share"] for case in cases.values()] == [4, 2, 2**20] + ["inf"] * 6


@given(
    st.lists(st.sampled_from([1, 2, 7, 32, 33, 130]), min_size=1, max_size=4).filter(lambda x: math.prod(x) < 9000),
    st.sampled_from([0, 0.02, 0.5, 0.99, 1]),
    st.integers(0, 2**32),
)
def test_the_heat_map_agrees_with_counting_each_element(shape, share, seed):
    rng = np.random.default_rng(seed)
    wrong = rng.random(shape) < share
    wrong.flat[rng.integers(wrong.size)] = True
    heat = heat_map(wrong, *span_of(wrong))
    sizes, counts = Counter(), Counter()
    for index, is_wrong in np.ndenumerate(wrong):
        cell = (0, *(index[axis] // size for axis, size in zip(heat["axes"], heat["cell"], strict=True)))[-2:]
        sizes[cell] += 1
        counts[cell] += int(is_wrong)
    drawn = {(y, x): int(digit) for y, row in enumerate(heat["rows"]) for x, digit in enumerate(row)}
    assert drawn == {at: 9 if counts[at] == size else math.ceil(8 * counts[at] / size) for at, size in sizes.items()}
    assert len(drawn) <= 1024


def test_a_failure_has_a_heat_map_over_the_axes_that_tell(project):
    project.kernels("def f(x):\n    out = x.copy()\n    out[2, :, :, 96:] += 1\n    return out")
    suite = "cases: [{name: c, op: copy, inputs: {x: {shape: [3, 4, 5, 100]}}, run: {cpu: {call: 'k.py:f'}}}]"
    assert project.run(suite)["c"]["outputs"]["out"]["heat"] == {
        "shape": [3, 4, 5, 100],
        "axes": [0, 3],
        "cell": [1, 4],
        "rows": ["0" * 25, "0" * 25, "0" * 24 + "9"],
    }
