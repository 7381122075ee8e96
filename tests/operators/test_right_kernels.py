"""Independent right implementations always pass under `auto`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import FLOATS, REGISTRY, complaint, in_torch, output_type, sample, stock

import orchestrator

SCALES = st.sampled_from([1e-3, 1e-2, 0.1, 1, 10, 100])
LENGTHS = st.sampled_from([1, 2, 3, 7, 16, 33, 100, 1000, 5000])
SEEDS = st.integers(0, 2**32)
f32 = np.float32


@pytest.mark.parametrize("op", REGISTRY.operators)
def test_the_reference_is_pytorchs_in_float64(torch, op):
    for seed in range(8):
        inputs, params = sample(op, "float64", seed=seed)
        theirs = in_torch(op, inputs, params, output_type(op, inputs, params).dtype)
        assert complaint(theirs, op, inputs, params, "auto" if op == "cast" else {"rtol": 1e-12, "atol": 1e-12}) is None


@pytest.mark.parametrize("op", REGISTRY.operators)
@settings(max_examples=30)
@given(dtype=st.sampled_from(FLOATS), scale=SCALES, n=LENGTHS, seed=SEEDS, positive=st.booleans())
def test_pytorch_and_the_stock_operator_pass(torch, op, dtype, scale, n, seed, positive):
    inputs, params = sample(op, dtype, scale, n, seed, positive)
    ours = stock(op, inputs, params)
    assert complaint(ours, op, inputs, params) is None
    assert complaint(in_torch(op, inputs, params, ours.dtype), op, inputs, params) is None


def in_lanes(x, lanes):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % lanes)])
    return padded.reshape(*x.shape[:-1], -1, lanes).cumsum(-2)[..., -1, :].cumsum(-1)[..., -1]


ORDERS = {
    "forward": lambda x: x.cumsum(-1)[..., -1],
    "backward": lambda x: x[..., ::-1].cumsum(-1)[..., -1],
    "pairwise": lambda x: x.sum(-1),
    "8 lanes": lambda x: in_lanes(x, 8),
    "256 lanes": lambda x: in_lanes(x, 256),
}
DATA = {
    "normal": lambda rng, n: rng.normal(size=(2, n)),
    "positive": lambda rng, n: rng.random((2, n)),
    "offset": lambda rng, n: rng.normal(100, 1, (2, n)),
    "heavy-tailed": lambda rng, n: rng.lognormal(0, 3, (2, n)),
    "alternating": lambda rng, n: (abs(rng.normal(size=(2, n))) + 3) * (-1) ** np.arange(n),
    "padded": lambda rng, n: np.full((2, n), rng.random()) * (np.arange(n) <= n // 3),
    "constant": lambda rng, n: np.full((2, n), rng.random()),
    "ramp": lambda rng, n: np.arange(2 * n).reshape(2, n) / n * rng.random(),
    "wave": lambda rng, n: np.sin(np.linspace([0, 1], 2 * np.pi + rng.random(), n)).T,
}


def by_order(op, x, add):
    """The operators that rest on a sum along rows, in float32, with that sum taken by `add`."""
    n = f32(x.shape[-1])
    if op in ("sum", "mean"):
        return add(x) / (n if op == "mean" else 1)
    if op == "matmul":
        return add(x[:, None] * x[None])
    if op.endswith("softmax"):
        shifted = x - x.max(-1, keepdims=True)
        total = add(np.exp(shifted))[:, None]
        return np.exp(shifted) / total if op == "softmax" else shifted - np.log(total)
    centred = x - add(x)[:, None] / n if op == "layer_norm" else x
    return centred / np.sqrt(add(centred * centred)[:, None] / n + f32(1e-5))


def check_order(op, kind, dtype, scale, n, seed, orders):
    x = (DATA[kind](np.random.default_rng(seed), n) * scale).clip(-6e4, 6e4).astype(dtype)
    inputs, params = ([x, x.T], {}) if op == "matmul" else ([x], {} if "norm" in op else {"axis": -1})
    for order in orders:
        with np.errstate(all="ignore"):
            actual = by_order(op, x.astype(f32), ORDERS[order]).astype(dtype)
        assert complaint(actual, op, inputs, params) is None, order


SUMMING = ["sum", "mean", "matmul", "softmax", "log_softmax", "layer_norm", "rms_norm"]


@pytest.mark.parametrize("op", SUMMING)
@settings(max_examples=60)
@given(kind=st.sampled_from(list(DATA)), dtype=st.sampled_from([f32, np.float16]), scale=SCALES, n=LENGTHS, seed=SEEDS)
def test_every_order_of_summing_passes(op, kind, dtype, scale, n, seed):
    check_order(op, kind, dtype, scale, n, seed, ORDERS)


@pytest.mark.parametrize("op", SUMMING)
@pytest.mark.parametrize("kind", ["normal", "positive", "constant"])
def test_sums_of_a_million_terms_pass(op, kind):
    check_order(op, kind, f32, 1, 1_000_000, 0, ["forward", "256 lanes"])


@given(dtype=st.sampled_from(["float16", "bfloat16"]), scale=SCALES, n=LENGTHS, seed=SEEDS, positive=st.booleans())
def test_attention_in_blocks_with_rounded_weights_passes(dtype, scale, n, seed, positive):
    inputs = sample("attention", dtype, scale, n, seed, positive)[0][:3]
    q, k, v = (np.repeat(x.astype(f32), 4 // x.shape[1], 1) for x in inputs)
    peak, total, out = f32(-np.inf), f32(0), f32(0)
    for start in range(0, k.shape[2], 64):
        scores = q @ k[:, :, start : start + 64].mT * f32(0.25 * np.log2(np.e))
        old, peak = peak, np.maximum(peak, scores.max(-1, keepdims=True))
        weights, shrink = np.exp2(scores - peak), np.exp2(old - peak)
        total = total * shrink + weights.sum(-1, keepdims=True)
        out = out * shrink + weights.astype(inputs[0].dtype).astype(f32) @ v[:, :, start : start + 64]
    assert complaint((out / total).astype(inputs[0].dtype), "attention", inputs, {}) is None


def test_hardware_that_flushes_subnormal_inputs_passes():
    a, b = np.array([1e-40, 1], f32), np.array([1e30, 2], f32)
    assert complaint(np.array([0, 2], f32), "mul", [a, b], {}) is None
    assert complaint(np.array([0, 1], f32), "copy", [a], {})


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.int64, np.complex64])
def test_products_of_integers_and_complex_numbers(dtype):
    a = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    assert np.array_equal(stock("matmul", [a, a.T], {}), a.astype(complex) @ a.T)
    assert complaint(stock("matmul", [a, a.T], {}), "matmul", [a, a.T], {}) is None


def test_any_maximum_is_an_argmax():
    x = np.array([[1, 5, 5], [7, 0, 7]], f32)
    verdicts = [
        complaint(np.array(pick), "argmax", [x], {"axis": 1}) is None for pick in ([1, 0], [2, 2], [0, 0], [3, 0])
    ]
    assert verdicts == [True, True, False, False]


def test_the_conformance_suite_passes_on_the_stock_operators(project, root):
    summary = orchestrator.run(root / "suites/conformance/operators.yaml", strict=True)
    assert summary.exit_status == 0
    assert summary.counts["passed"] >= 2500
    assert {case.op for case in project.cases((root / "suites/conformance/operators.yaml").read_text())} == set(
        REGISTRY.operators
    )


def test_the_conformance_suite_passes_on_pytorch(needs, project, root):
    needs("torch:cpu")
    summary = orchestrator.run(root / "suites/conformance/operators.yaml", devices="torch:cpu", strict=True)
    assert summary.exit_status == 0
    assert summary.counts["passed"] >= 3000


def test_attention_may_skip_or_spread_a_nan_at_a_hidden_key():
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 2, 8, 16)).astype(f32)
    params = {"causal": True}
    skips = stock("attention", [q, k, v], params)
    v[0, 0, 7] = skips[0, 0, 7] = np.nan
    for actual in (skips, stock("attention", [q, k, v], params)):
        assert complaint(actual, "attention", [q, k, v], params) is None
    skips[0, 0, 7] = 0
    assert complaint(skips, "attention", [q, k, v], params)


@pytest.mark.parametrize("op", ["matmul", "conv2d"])
def test_flops_are_pytorchs_and_bytes_are_the_tensors(torch, op):
    from torch.utils.flop_counter import FlopCounterMode

    for seed in range(4):
        inputs, params = sample(op, "float32", seed=seed)
        operator = REGISTRY.operators[op].load()([orchestrator.TensorType(x.shape, x.dtype) for x in inputs], **params)
        with FlopCounterMode(display=False) as counter:
            out = in_torch(op, inputs, params, operator.output.dtype)
        assert operator.flops() == counter.get_total_flops()
        assert operator.bytes() == sum(x.nbytes for x in (*inputs, out))
