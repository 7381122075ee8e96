"""`assert_matches` and `orchestrator compare`."""

import ml_dtypes
import numpy as np
import pytest

from orchestrator import Refused, assert_matches

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


class FakeDlpackTensor:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arrays_of_each_sort():
    assert_matches(FakeDlpackTensor(X), X.astype(">f8"))
    assert_matches(X, X.tolist(), "exact")
    with pytest.raises(AssertionError, match="12 of 12"):
        assert_matches(FakeDlpackTensor(X + 1), FakeDlpackTensor(X))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
def test_torch_tensors(torch, dtype):
    x = torch.from_numpy(X).requires_grad_().to(getattr(torch, dtype)).T
    assert_matches(x, X.T)
    assert_matches(x.float().exp().to(x.dtype), op="exp", inputs=[x])
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_matches(x, op="exp", inputs=[x])


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((X, X[0]), {}, AssertionError, r"shape \[3, 4\], expected \[4\]"),
        ((X, X.astype(np.float16)), {}, AssertionError, "dtype float32, expected float16"),
        ((X.astype(np.float16),), {"op": "copy", "inputs": [X]}, AssertionError, "dtype float16, expected float32"),
        ((X, X, {"rtoll": 1}), {}, Refused, "did you mean 'rtol'"),
        ((X,), {"op": "coppy", "inputs": [X]}, Refused, "did you mean 'copy'"),
        ((X,), {"op": "sum", "inputs": [X], "params": {"axes": 1}}, Refused, "did you mean 'axis'"),
        ((X[0, :1], [-1 + 1j]), {}, AssertionError, "expected complex128"),
        ((X,), {"op": "sum", "inputs": [X], "params": {"axis": 7}}, Refused, "has no axis 7"),
        ((X,), {}, TypeError, "needs `expected`"),
    ],
)
def test_what_does_not_match_or_makes_no_sense(arguments, options, error, message):
    with pytest.raises(error, match=message):
        assert_matches(*arguments, **options)


def test_params_and_inputs_as_python_has_them():
    assert_matches(X.sum(), op="sum", inputs=[X], params={"axis": (np.int64(0), 1)})
    assert_matches(X.astype(np.float16), op="cast", inputs=[X], params={"to": np.float16})
    assert_matches(X - X[0], op="sub", inputs={"b": X[0], "a": X})


def test_a_narrow_output_does_not_loosen_its_own_tolerance():
    exact = np.exp(X.astype(float))
    for actual, expected, inputs in [
        ((1 + X).astype(ml_dtypes.float4_e2m1fn), exact, []),
        (exact.astype(ml_dtypes.bfloat16), exact, [X]),
        (np.zeros(X.shape, np.float16), exact * 1e-9, []),
        (np.full(X.shape, np.inf, np.float16), exact * 1e6, []),
    ]:
        with pytest.raises(AssertionError, match=f"has the dtype {actual.dtype}"):
            assert_matches(actual, expected, inputs=inputs)
    assert_matches(exact.astype(ml_dtypes.bfloat16), exact, {"rtol": 0.01}, inputs=[X])
    assert_matches(exact.astype(np.float16), exact, inputs=[X.astype(np.float16)])
    assert_matches(np.array([-np.inf, 0, 1], np.float16), np.array([-1e9, 1e-9, 1]))


def test_compare_takes_a_narrow_dtype_that_loses_everything_only_if_it_is_declared(project):
    np.savez("actual.npz", small=np.zeros(4, np.float16), large=np.full(4, np.inf, np.float16))
    np.savez("expected.npz", small=np.arange(4) * 1e-9, large=np.arange(1, 5) * 1e5)
    done = project.cli("compare", "actual.npz", "expected.npz")
    assert [row.split()[3] for row in done.stdout.splitlines()[1:3]] == ["dtype", "dtype"]
    assert project.cli("compare", "actual.npz", "expected.npz", "--dtype", "f16").returncode == 0


def test_a_vacuous_tolerance_warns():
    with pytest.warns(UserWarning, match="vacuous"):
        assert_matches(X, X, {"atol": 5})


def test_compare_has_a_row_for_each_tensor(project):
    np.savez("actual.npz", same=X, off=X * 2, extra=X, wide=X[:2])
    np.savez("expected.npz", same=X, off=X, lost=X, wide=X)
    done = project.cli("compare", "actual.npz", "expected.npz", "--tolerance", "{rtol: 1e-3, cosine: 0.9}")
    header, *rows = (line.split() for line in done.stdout.partition("\n\n")[0].splitlines())
    assert header == ["tensor", "shape", "dtype", "verdict", "mismatches", "max_abs", "cosine"]
    assert {row[0]: row[3] for row in rows} == {
        "same": "passed",
        "off": "mismatch",
        "lost": "missing-output",
        "wide": "shape",
        "extra": "missing-output",
    }
    assert done.returncode == 1
    assert "the output is 2 times the reference" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["a.npy", "b.npz"], 0),
        (["b.npz", "c.npz"], 1),
        (["half.npy", "b.npz", "--dtype", "bf16"], 0),
        (["half.npy", "b.npz"], 2),
        (["absent", "b.npz"], 2),
        (["raw.bin", "a.npy", "--dtype", "f32"], 0),
        (["a.npy", "b.npz", "--tolerance", "{atol: -1}"], 2),
    ],
)
def test_compare_exit_statuses(project, arguments, status):
    np.save("a.npy", X)
    X.tofile("raw.bin")
    np.save("half.npy", X.astype(ml_dtypes.bfloat16))
    np.savez("b.npz", y=X)
    np.savez("c.npz", z=X)
    done = project.cli("compare", *arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
