"""`auto` against a reference with no operator: huge values excuse nothing, and cancellation is still allowed for."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.fft import irfft, rfft
from scipy.spatial.distance import cdist

from orchestrator import assert_matches
from orchestrator.verify.bounds import UnknownComputation

f32 = np.float32
SEEDS = st.integers(0, 2**32)
HUGE = st.sampled_from([-math.inf, math.nan, -1e4, -65504, -1e9, 1e9, 1e30, -3.4e38])
KEPT = {
    "band": lambda rng, shape: np.tri(*shape, k=-shape[0] // 8, dtype=bool),
    "causal": lambda rng, shape: np.tri(*shape, dtype=bool),
    "rows": lambda rng, shape: np.indices(shape)[0] < 3,
    "columns": lambda rng, shape: np.indices(shape)[1] < 3,
    "diagonal": lambda rng, shape: np.eye(*shape, dtype=bool),
    "scattered": lambda rng, shape: rng.random(shape) < 0.1,
    "most": lambda rng, shape: np.indices(shape)[1] < np.where(np.arange(shape[0]) == 1, 1, shape[1])[:, None],
}


def mismatches(actual, expected, **options):
    try:
        assert_matches(actual, expected, **options)
    except AssertionError as error:
        return int(str(error).split()[0].replace(",", ""))
    return 0


@settings(max_examples=300)
@given(SEEDS, HUGE, st.sampled_from(list(KEPT)), st.booleans(), st.booleans(), st.sampled_from([1e-3, 1, 8]))
def test_a_mask_excuses_no_error_and_causes_no_alarm(seed, huge, pattern, is_added, is_flat, scale):
    rng = np.random.default_rng(seed)
    a, b = (rng.normal(size=(2, 48, 48)) * (scale / 7) ** 0.5).astype(f32)
    kept = KEPT[pattern](rng, a.shape)

    def masked(product):
        with np.errstate(all="ignore"):
            whole = np.where(kept, product, product + huge if is_added else huge).astype(product.dtype)
        return whole.ravel() if is_flat else whole

    expected = masked(a.astype(float) @ b)
    assert mismatches(masked(a @ b), expected) == 0
    assert mismatches(masked(a @ b + f32(0.01 * scale) * kept), expected) == kept.sum()


@settings(max_examples=60)
@given(
    SEEDS, st.sampled_from([1e6, 1e9, 1e30]), st.sampled_from(["band", "rows", "columns", "scattered"]), st.booleans()
)
def test_huge_values_of_every_size_excuse_no_error(seed, huge, pattern, is_signed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(96, 96))
    kept = KEPT[pattern](rng, x.shape)
    expected = np.where(kept, x, huge * (rng.normal(size=x.shape) if is_signed else rng.uniform(1, 9, x.shape)))
    assert mismatches(expected.astype(f32), expected) == 0
    assert mismatches((expected + 0.01 * kept).astype(f32), expected) >= 0.9 * kept.sum()


@given(
    HUGE,
    st.sampled_from([3, 8, 100, 70_001, 300_000]),
    st.sampled_from([0, 1, 1e-3]),
    st.sampled_from([f32, ml_dtypes.bfloat16]),
)
@settings(max_examples=60)
def test_a_lone_value_in_a_mask_is_checked(huge, size, value, dtype):
    expected = np.full(size, max(huge, -3e38) if math.isfinite(huge) else huge).astype(dtype)
    expected[1] = value
    actual = expected.copy()
    assert mismatches(actual, expected) == 0
    actual[1] = 1.1 * value or 0.01
    assert mismatches(actual, expected) == 1


@pytest.mark.parametrize("huge", [-100, -1e4, -1e6, -1e9, -1e30])
@pytest.mark.parametrize(("size", "tokens"), [(16, 1), (128, 2), (1024, 5)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_several_added_masks_excuse_no_error_in_the_few_values_that_they_leave(huge, size, tokens, is_causal):
    padding = np.arange(size) < size - tokens
    masks = padding[:, None] * 1.0 + padding + is_causal * (1 - np.tri(size))
    expected = np.random.default_rng(0).normal(size=masks.shape) + huge * masks
    assert mismatches(expected.astype(f32), expected) == 0
    assert mismatches((expected + 0.001 * (masks == 0)).astype(f32), expected) == (masks == 0).sum()


@pytest.mark.parametrize("size", [128, 300_000])
def test_a_lone_value_among_huge_ones_that_vary_is_checked(size):
    expected = -1e9 * np.random.default_rng(0).uniform(1, 9, size)
    expected[1] = 1
    assert mismatches((expected + 0.001).astype(f32), expected) == 1


@pytest.mark.parametrize("scale", [1e-3, 1, 255, 1e5])
@pytest.mark.parametrize("size", [1024, 1 << 17])
def test_zeros_that_cancel_beside_one_repeated_value_pass(scale, size):
    x = (scale * (np.random.default_rng(0).random(size) < 0.7)).astype(f32)
    assert mismatches(irfft(rfft(x)), irfft(rfft(x.astype(float))), inputs=[x]) == 0


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("scale", [30, 1000, 1e5])
def test_two_overlapping_ranges_of_sizes_are_one_group(seed, scale):
    a, b = np.random.default_rng(seed).normal(size=(2, 32, 256)).astype(f32)
    a *= f32(scale)
    actual, expected = (np.maximum(y, 0.01 * y) for y in (a @ b.T, a.astype(float) @ b.T))
    assert mismatches(actual, expected, inputs=[a, b]) == 0


def test_values_over_many_orders_of_magnitude_are_each_checked():
    expected = np.exp(np.random.default_rng(0).uniform(0, 70, (64, 64)))
    assert mismatches(expected.astype(f32), expected) == 0
    assert mismatches((expected + 0.5).astype(f32), expected) >= (expected < 100).sum() > 200


def test_compare_sees_through_a_mask(project):
    expected = np.where(np.eye(64, dtype=bool), 1, -1e9).astype(f32)
    np.save("expected.npy", expected)
    np.save("actual.npy", np.where(expected > 0, f32(2), expected))
    done = project.cli("compare", "actual.npy", "expected.npy")
    assert (done.returncode, "64 of 4,096" in done.stdout) == (1, True)


RIGHT = {
    "product": lambda y: y,
    "relu": lambda y: np.maximum(y, 0),
    "squared relu": lambda y: np.maximum(y, 0) ** 2,
    "clamped": lambda y: y.clip(-y.std(), y.std()),
    "gated": lambda y: y * y[::-1],
    "a few large rows": lambda y: y * np.where(np.arange(len(y)) % 16, 1, 1e4).astype(y.dtype)[:, None],
    "many large rows": lambda y: y * np.where(np.arange(len(y)) % 4, 1e4, 1).astype(y.dtype)[:, None],
}


@settings(max_examples=200)
@given(SEEDS, st.sampled_from(list(RIGHT)), st.sampled_from([1e-6, 1, 30, 1e6]), st.sampled_from([2, 5, 64, 200]))
def test_right_kernels_pass_at_any_scale(seed, name, scale, size):
    a, b = np.random.default_rng(seed).normal(size=(2, size, 256)).astype(f32)
    a *= f32(scale)
    assume(size >= 8 or "rows" not in name)  # shorter rows have no size of their own
    assert mismatches(RIGHT[name](a @ b.T), RIGHT[name](a.astype(float) @ b.T)) == 0


@pytest.mark.parametrize("width", [16, 2048])
def test_a_diagonal_that_cancels_exactly_passes(width):
    x = np.random.default_rng(0).normal(size=(64, width)).astype(f32)

    def distances(x):
        return (x * x).sum(1)[:, None] + (x * x).sum(1) - 2 * x @ x.T

    for expected in (distances(x.astype(float)), cdist(x, x, "sqeuclidean")):
        assert mismatches(distances(x), expected, inputs=[x]) == 0


@given(st.lists(st.lists(st.integers(1, 9), max_size=3).map(tuple), min_size=1, max_size=12), st.data())
def test_the_longest_sum_is_that_of_the_input_which_suggests_the_most(shapes, data):
    inputs, output = [np.zeros(shape) for shape in shapes], np.zeros(data.draw(st.sampled_from(shapes)))
    assert UnknownComputation(output, inputs).terms == max(UnknownComputation(output, [x]).terms for x in inputs)
