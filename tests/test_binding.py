"""Which tensor is which: an operator's inputs and output, and the layout of generated inputs."""

import numpy as np
import pytest

import orchestrator
from orchestrator import Refused, assert_matches

KERNELS = """
    def norm(x): return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + x.dtype.type(1e-5))
    def adds(bias, x): return norm(x) + bias
    def multiplies(bias, x): return norm(x) * bias
    def a_minus_b(b, a): return a - b
    def b_minus_a(b, a): return b - a
    def linear(x, w, b): return x @ w + b
"""


def test_a_users_kernel_gets_the_order_written_and_the_operator_its_own(project):
    project.kernels(KERNELS)
    verdicts = project.verdicts("""
        defaults: {run: {cpu: {call: "k.py:$k"}}}
        cases:
          - {name: sub, op: sub, matrix: {k: [a_minus_b, b_minus_a]}, inputs: {b: {shape: [9]}, a: {shape: [9]}}}
          - {name: all, op: layer_norm, matrix: {k: [adds, multiplies]}, inputs: {bias: {shape: [9]}, x: {shape: [4, 9]}}}
          - {name: some, op: layer_norm, matrix: {k: [adds, multiplies]}, inputs: {bias: {shape: [9]}, h: {shape: [4, 9]}}}
          - {name: chance, op: matmul, matrix: {k: [linear]}, inputs: {x: {shape: [3, 4]}, w: {shape: [4, 5]}, b: {shape: [5]}}}
    """)
    assert list(verdicts.values()) == ["passed", "mismatch"] * 3 + ["passed"]


@pytest.mark.parametrize(("device", "block"), [("cpu", "{cpu: {}}"), ("torch:cpu", "{torch: {tf32: false}}")])
def test_a_stock_operator_gets_its_own_order_under_test_and_as_a_reference(project, needs, device, block):
    needs(device)
    project.kernels(KERNELS)
    suite = f"""
        defaults: {{op: layer_norm, inputs: {{bias: {{shape: [9]}}, x: {{shape: [4, 9]}}}}}}
        cases:
          - {{name: own, run: {block}}}
          - {{name: function, run: {block}, reference: {{call: "k.py:adds"}}}}
          - {{name: device, run: {block}, reference: {{device: cpu, run: {{cpu: {{call: "k.py:adds"}}}}}}}}
          - {{name: peer, run: {{cpu: {{call: "k.py:adds"}}}}, reference: {{device: "{device}", run: {block}}}}}
    """
    assert list(project.verdicts(suite).values()) == ["passed"] * 4


SUBTRACTIONS = """
    def right(a, b): return a - b
    def wrong(a, b): return b - a
    def writes(a, b, out): out[...] = a - b
    def as_written(b, a): return a - b
    def same_order(a, b): return -(b - a)
    def unnamed(x, y): return x - y
    def product(a, b): return a @ b
    def by_rows(a, b): return np.array([row @ b for row in a])
    def check(actual, expected, inputs): assert np.allclose(actual, inputs["a"] - inputs["b"])
"""


@pytest.mark.parametrize(
    "answer",
    [
        "op: sub",
        "op: sub, reference: {device: cpu}",
        "op: sub, reference: {call: 'k.py:same_order'}",
        "reference: {call: 'k.py:as_written'}",
        "reference: {run: {cpu: {call: 'k.py:as_written'}}}",
        "reference: {values: {out: [4, 5]}}",
        "tolerance: {call: 'k.py:check'}",
    ],
)
def test_parameters_with_the_inputs_names_get_them_by_name(project, answer):
    project.kernels(SUBTRACTIONS)
    verdicts = project.verdicts(f"""
        defaults: {{inputs: {{b: {{values: [1, 2]}}}}, {answer}}}
        cases:
          - {{name: c, matrix: {{k: [right, wrong]}}, inputs: {{a: {{values: [5, 7]}}}}, run: {{cpu: {{call: "k.py:$k"}}}}}}
    """)
    assert list(verdicts.values()) == ["passed", "mismatch"]


def test_a_reference_gets_its_inputs_by_name_too_and_buffers_follow_them(project):
    project.kernels(SUBTRACTIONS)
    assert project.verdicts("""
        defaults: {op: sub, inputs: {b: {shape: [9]}, a: {shape: [9]}}}
        cases:
          - {name: function, reference: {call: "k.py:right"}}
          - {name: device, reference: {run: {cpu: {call: "k.py:right"}}}}
          - {name: buffers, run: {cpu: {call: "k.py:writes", writes_outputs: true}}}
    """) == dict.fromkeys(["function", "device", "buffers"], "passed")


def test_the_order_written_holds_where_the_other_side_goes_by_it(project):
    project.kernels(SUBTRACTIONS)
    assert project.verdicts("""
        defaults: {inputs: {b: {shape: [3, 4]}, a: {shape: [3, 4]}}, run: {cpu: {call: "k.py:right"}}}
        cases:
          - {name: reference, op: sub, reference: {call: "numpy:subtract"}}
          - {name: device, reference: {run: {cpu: {call: "k.py:unnamed"}}}}
          - {name: kernel, reference: {run: {cpu: {call: "k.py:right"}}}, run: {cpu: {call: "k.py:unnamed"}}}
          - {name: both, inputs: {a: {shape: [4, 5]}}, reference: {call: "k.py:product"}, run: {cpu: {call: "k.py:by_rows"}}}
    """) == dict.fromkeys(["reference", "device", "kernel", "both"], "passed")
    suite = (
        "cases: [{name: c, op: sub, inputs: {y: {shape: [9]}, x: {shape: [9]}}, run: {cpu: {call: 'k.py:unnamed'}}}]"
    )
    assert project.verdicts(suite) == {"c": "passed"}


@pytest.mark.parametrize("reference", ["numpy:subtract", "k.py:as_written"])
def test_a_bundle_passes_the_inputs_as_its_case_did(project, reference):
    project.kernels(SUBTRACTIONS)
    (case,) = project.run(f"""
        defaults: {{inputs: {{b: {{shape: [9]}}, a: {{shape: [9]}}}}, reference: {{call: "{reference}"}}}}
        cases: [{{name: c, run: {{cpu: {{call: "k.py:wrong"}}}}}}]
    """).values()
    (replayed,) = orchestrator.run(project.folder / "results" / case["artifacts"][0], output="again").cases()
    assert replayed["message"] == case["message"]


def test_default_data_follows_the_name(project):
    project.kernels("def f(b, a):\n    assert b.min() >= 0.5\n    return a / b")
    suite = "cases: [{name: c, op: div, inputs: {b: {shape: [99]}, a: {shape: [99]}}, run: {cpu: {call: 'k.py:f'}}}]"
    assert project.verdicts(suite) == {"c": "passed"}


def test_a_bundle_keeps_the_binding(project):
    project.kernels(KERNELS)
    (case,) = project.run("""
        cases: [{name: c, op: layer_norm, inputs: {bias: {shape: [9]}, x: {shape: [4, 9]}}, run: {cpu: {call: "k.py:multiplies"}}}]
    """).values()
    bundle = project.folder / "results" / case["artifacts"][0]
    with np.load(bundle / "inputs.npz") as given, np.load(bundle / "expected.npz") as expected:
        assert expected["out"].mean(-1) == pytest.approx(given["bias"].mean(), abs=1e-6)
    assert [x["message"] for x in orchestrator.run(bundle, output="again").cases()] == [case["message"]]


def test_assert_matches_binds_by_name(torch):
    x, bias = torch.randn(4, 9, generator=torch.manual_seed(0)), torch.linspace(-1, 1, 9)
    options = {"op": "layer_norm", "inputs": {"bias": bias, "x": x}}
    assert_matches(torch.nn.functional.layer_norm(x, [9], bias=bias), **options)
    with pytest.raises(AssertionError):
        assert_matches(torch.nn.functional.layer_norm(x, [9], weight=bias), **options)


def test_names_that_leave_out_a_required_input_are_refused(project):
    said = project.refusal("cases: [{name: c, op: matmul, inputs: {b: {shape: [2, 2]}, c: {shape: [2, 2]}}}]")
    assert said.startswith("s.yaml:1:")
    assert "lack 'a'" in said
    with pytest.raises(Refused, match="lack 'x'"):
        assert_matches(np.ones(2), op="rms_norm", inputs={"weight": np.ones(2), "bias": np.ones(2)})


def test_an_operator_with_several_outputs_invents_none(project):
    project.kernels("""
        def parts(x, slip=0):
            mean, rstd = x.mean(-1), 1 / np.sqrt(x.var(-1) + x.dtype.type(1e-5))
            return mean, (x - mean[:, None]) * rstd[:, None] * x.dtype.type(1 + slip), rstd
        def as_tuple(x, slip): return parts(x, slip)
        def as_dict(x, slip=0): return dict(zip(["mean", "y", "rstd"], parts(x, slip)))
        def with_out(x, slip=0): return dict(zip(["mean", "out", "rstd"], parts(x, slip)))
        def writes(x, *outs, slip):
            for out, part in zip(outs, parts(x, slip), strict=True): out[...] = part
    """)
    # Only the operator's bound is tight enough to see this slip.
    verdicts = project.verdicts("""
        defaults:
          op: layer_norm
          matrix: {slip: [0, 8e-6]}
          inputs: {x: {shape: [2, 64]}}
          reference: {call: "k.py:parts"}
          run: {cpu: {call: "k.py:as_tuple", params: {slip: $slip}}}
        cases:
          - {name: listed, outputs: {mean: {}, y: {}, rstd: {}}}
          - {name: unlisted}
          - {name: dict, reference: {call: "k.py:as_dict"}, run: {cpu: {call: "k.py:as_dict"}}}
          - {name: extras, outputs: {mean: {}, rstd: {}}, reference: {call: "k.py:with_out"}, run: {cpu: {call: "k.py:with_out"}}}
          - {name: buffers, outputs: {mean: {}, y: {}, rstd: {}}, run: {cpu: {call: "k.py:writes", writes_outputs: true}}}
    """)
    assert list(verdicts.values()) == ["passed", "mismatch"] * 5


@pytest.mark.parametrize(
    ("view", "strides", "misalignment"),
    [
        ("x[:, :5]", (48, 4), 0),
        ("x[:, 3::2]", (48, 8), 12),
        ("x.ravel()[1:]", (4,), 4),
        ("x.T", (4, 48), 0),
        ("x[::-1]", (-48, 4), 144),
        ("np.broadcast_to(x[0], (3, 12))", (0, 4), 0),
    ],
)
@pytest.mark.parametrize("source", ["generator", "fill"])
def test_a_views_layout_reaches_the_kernel_and_its_bundle(project, source, view, strides, misalignment):
    project.kernels(f"""
        def make(rng):
            x = rng.random((4, 12), np.float32)
            return {{"x": {view}}}
        def fill(rng, shape, dtype): return make(rng)["x"]
        def wrong(x): return {{"out": x + 1, "strides": x.strides, "misalignment": x.ctypes.data % 256}}
    """)
    shape = list(eval(view, {"x": np.empty((4, 12)), "np": np}).shape)
    inputs = "'k.py:make'" if source == "generator" else f"{{x: {{shape: {shape}, fill: {{call: 'k.py:fill'}}}}}}"
    (case,) = project.run(
        f"cases: [{{name: c, op: copy, inputs: {inputs}, run: {{cpu: {{call: 'k.py:wrong'}}}}}}]"
    ).values()
    (replayed,) = orchestrator.run(project.folder / "results" / case["artifacts"][0], output="again").cases()
    assert case["result"] == replayed["result"] == {"strides": list(strides), "misalignment": misalignment}


def test_an_output_that_the_kernel_makes_must_have_the_declared_layout(project):
    project.kernels("def rows(x): return x.copy()\ndef columns(x): return x.copy('F')")
    verdicts = project.verdicts("""
        defaults: {op: copy, matrix: {k: [rows, columns]}, inputs: {x: {shape: [4, 6]}}, run: {cpu: {call: "k.py:$k"}}}
        cases:
          - {name: strides, outputs: {out: {strides: [1, 4]}}}
          - {name: one-row, inputs: {x: {shape: [1, 6]}}, outputs: {"o*": {strides: [9, 1]}}}
          - {name: offset, outputs: {out: {offset: 1}}}
    """)
    assert list(verdicts.values()) == ["shape", "passed"] + ["passed"] * 2 + ["setup"] * 2
