"""Bundles, shrinking, and what the failures of a sweep share."""

import shutil

import numpy as np
import pytest

import orchestrator

KERNELS = """
    import helper
    def off(x, **params): return x + x.dtype.type(helper.SLIP)
    def writes_off(x, out): out[...] = off(x)
    def exact(x, **params): return x
    def raises(x): raise ValueError("no")
    def crashes(x): import late; os.abort()
    def narrow(x): import ml_dtypes; return x.astype(ml_dtypes.bfloat16)
    def wide(x): return x.astype(np.float32)
    def overruns(x, out): ctypes.memset(out.ctypes.data + out.nbytes, 0, 1)
    def changes(x): x[0] = 7; return x.copy()
    def named(right, left): return left
"""
CASES = {
    "op: copy, run: {cpu: {call: 'k.py:off'}}": "mismatch",
    "op: sum, params: {axis: []}, run: {cpu: {call: 'k.py:off', params: {text: $$5}}}, tolerance: {atol: 1e-5}": "mismatch",
    "reference: {call: 'k.py:exact'}, run: {cpu: {call: 'k.py:writes_off', writes_outputs: true}}": "mismatch",
    "op: copy, reference: {device: cpu}, run: {cpu: {call: 'k.py:off'}}": "mismatch",
    "reference: {call: 'k.py:exact'}, run: {cpu: {call: 'k.py:raises'}}": "exception",
    "reference: {call: 'k.py:exact'}, run: {cpu: {call: 'k.py:crashes'}}": "crash",
    "op: copy, run: {cpu: {call: 'k.py:overruns', writes_outputs: true}}": "out-of-bounds",
    "op: copy, run: {cpu: {call: 'k.py:changes'}}": "input-modified",
    "op: sub, inputs: {build: [cp, ab.npz, '{target}']}, run: {cpu: {call: 'k.py:named'}}": "mismatch",
    "reference: {call: 'k.py:narrow'}, run: {cpu: {call: 'k.py:wide'}}": "dtype",
    "inputs: sides.npz, reference: {file: out.npz}, run: {cpu: {call: 'k.py:named'}}": "mismatch",
}


def test_bundles_replay_elsewhere_with_the_same_message(project):
    project.write("home/helper.py", "SLIP = 0.5")
    project.write("home/late.py", "")
    project.kernels(KERNELS)
    shutil.move("k.py", "home")
    np.savez("home/ab.npz", a=np.ones(3), b=np.arange(3.0))
    np.savez("home/sides.npz", left=np.ones(3), right=np.arange(3.0))
    np.savez("home/out.npz", out=np.arange(3.0))
    strided = "inputs: {x: {shape: [4, 5], dtype: bf16, strides: [1, 8]}}, "
    cases = "".join(f"  - {{name: c{n}, {strided * ('inputs' not in case)}{case}}}\n" for n, case in enumerate(CASES))
    first = list(orchestrator.run(project.write("home/s.yaml", f"cases:\n{cases}"), seed=9).cases())
    assert [case["kind"] for case in first] == list(CASES.values())
    shutil.move("results/failures", "elsewhere")
    shutil.rmtree("home")
    again = sorted(orchestrator.run("elsewhere").cases(), key=lambda case: int(case["name"][1:]))
    assert [(c["name"], c["kind"], c["message"].split("\n\n")[0]) for c in again] == [
        (c["name"], c["kind"], c["message"].split("\n\n")[0]) for c in first
    ]


def test_a_bundle_holds_the_tensors_and_survives_its_own_replay(project):
    project.kernels("def f(x): return x * 2")
    suite = "cases: [{name: c, op: exp, matrix: {n: [3, 4]}, inputs: {x: {shape: [$n]}}, run: {cpu: {call: 'k.py:f'}}}]"
    bundles = [project.folder / "results" / case["artifacts"][0] for case in project.run(suite).values()]
    x, expected, actual = (dict(np.load(bundles[0] / f"{name}.npz")) for name in ("inputs", "expected", "actual"))
    assert np.array_equal(actual["out"], x["x"] * 2)
    assert np.array_equal(expected["out"], np.exp(x["x"].astype(float)))
    assert [orchestrator.run(bundle).counts["failed"] for bundle in (*bundles, "results/failures")] == [1, 1, 2]


def test_bundles_are_capped(project):
    suite = "cases: [{name: c, op: exp, matrix: {n: {from: 1, to: 150}}, inputs: {x: {shape: [$n]}}, run: {cpu: {call: 'numpy:sin'}}}]"
    assert len(project.run(suite, jobs=1)) == 150
    assert len(list((project.folder / "results/failures").iterdir())) == 100


@pytest.mark.parametrize(
    ("matrix", "shape", "fault", "smallest"),
    [
        ("{m: 300, n: 1001}", "[$m, $n]", "x + (n > 32 and n % 8 > 0)", "m=1,n=33"),
        ("{m: 9, n: 100000}", "[$m, $n]", "x + (n >= 4321)", "m=1,n=4321"),
        ("{m: 50, n: 50}, where: m == n and m % 5 == 0", "[$m, $n]", "x + (n > 11)", "m=15,n=15"),
        ("{shape: [[30, 70]]}", "$shape", "x + (m > 2 and n > 4)", "shape=3x5"),
        ("{m: 40, n: $(m * 2)}", "[$m, $n]", "x + (n > 20)", "m=11,n=22"),
        ("{m: 30, n: 300}, where: n == 10 * m", "[$m, $n]", "x + (n > 16)", "m=2,n=20"),
        ("{m: 1, n: 1000}, where: n % 100 == 0", "[$m, $n]", "x + (n % 16 > 0)", "m=1,n=100"),
        ("{m: 1, n: 90}", "[$m, $n]", "x if 3 < n < 9 else int('large' if n > 3 else 'small')", "m=1,n=9"),
        ("{m: 1, n: 90}, xfail: known", "[$m, $n]", "os.abort() if n > 5 else x + 1 / (n > 2)", "m=1,n=6"),
    ],
)
def test_shrink(project, matrix, shape, fault, smallest):
    project.kernels(f"def f(x):\n    m, n = x.shape\n    return {fault}")
    project.write(
        "s.yaml",
        f"cases: [{{name: c, op: copy, matrix: {matrix}, inputs: {{x: {{shape: {shape}}}}}, run: {{cpu: {{call: 'k.py:f'}}}}}}]",
    )
    done = project.cli("shrink", "s.yaml", "--case", project.cli("list", "s.yaml").stdout.strip())
    assert (done.returncode, done.stdout) == (0, f"s/c[{smallest}]@cpu\n")
    assert orchestrator.run(done.stderr.split()[-1]).exit_status == 1


def test_shrink_needs_one_failing_case(project):
    project.write("s.yaml", "cases: [{name: c, op: copy, matrix: {n: [1, 2]}, inputs: {x: {shape: [$n]}}}]")
    assert project.cli("shrink", "s.yaml").returncode == 2
    assert "this case passes" in project.cli("shrink", "s.yaml", "--case", "s/c[n=2]").stderr


SWEEP = """
cases:
  - name: c
    op: copy
    matrix: {dtype: [float32, float16, float64], m: [1, 16, 24, 33, 64], k: [8, 16, 17, 32, 48, 100, 128]}
    inputs: {x: {shape: [$m, $k], dtype: $dtype}}
    run: {cpu: {call: "k.py:f"}}
"""


@pytest.mark.parametrize(
    "condition",
    [
        'dtype == "float16" and k % 16 != 0',
        "m >= 33",
        "m > k",
        "k % m != 0",
        "m * k >= 1024",
        "(m % 16 != 0 or k % 16 != 0)",
        'dtype in ["float32", "float16"] and m == 1',
    ],
)
def test_what_failures_share_can_be_pasted_into_overrides(project, condition):
    project.kernels(f"def f(x):\n    dtype, (m, k) = x.dtype.name, x.shape\n    return x + ({condition})")
    lines = project.cli("run", project.write("s.yaml", SWEEP)).stdout.splitlines()
    report = project.report()
    assert (
        f"s/c@cpu: all {report['counts']['failed']} failures (mismatch) have {condition}, and no passing case does"
        in lines
    )
    (when,) = (line for line in lines if line.startswith("  when: "))
    project.run(f"{SWEEP}overrides:\n- xfail: known\n{when}\n")
    assert (project.summary.exit_status, project.summary.counts["xfailed"]) == (0, report["counts"]["failed"])


def test_failures_may_share_one_size_of_a_shape(project):
    project.kernels("def f(x): return x + (x.shape[-1] % 16 > 0)")
    shapes = [[m, k] for m in (3, 16) for k in (8, 16, 17, 32, 100)]
    project.run(
        f"cases: [{{name: c, op: copy, matrix: {{shape: {shapes}}}, inputs: {{x: {{shape: $shape}}}}, run: {{cpu: {{call: 'k.py:f'}}}}}}]"
    )
    assert [finding["condition"] for finding in project.summary.shared] == ["shape[-1] % 16 != 0"]


def test_failures_that_share_nothing_get_no_condition(project):
    project.kernels("def f(x): return x + (x.flat[0] > 0.3)")
    project.run(SWEEP)
    assert project.summary.counts["failed"] > 20
    assert project.summary.shared == []
