"""Each kind of input, output and reference, with a right kernel and a wrong one."""

import sys

import ml_dtypes
import numpy as np
import pytest

KERNELS = """
    def right(x): return x * 2
    def wrong(x): return x * 2 + np.float32(1e-3)
    def doubled(x):
        assert x.dtype == np.float64
        return x + x
"""
X = np.array([0.1, 0.7, -3], np.float32)


@pytest.mark.parametrize(
    "reference",
    [
        "{call: 'k.py:doubled'}",
        "{file: golden.npz}",
        "{file: golden.npy}",
        "{file: many.npz, key: y}",
        "{values: {out: [0.2, 1.4, -6]}}",
        "{run: {cpu: {call: 'kernels_too.py:f'}}}",
    ],
)
def test_kinds_of_reference(project, reference):
    project.kernels(KERNELS)
    project.write("kernels_too.py", "def f(x): return x + x")
    np.savez("golden.npz", out=X.astype(float) * 2)
    np.save("golden.npy", X * 2)
    np.savez("many.npz", y=X * 2, z=X)
    assert project.verdicts(f"""
        cases:
          - name: c
            matrix: {{k: [right, wrong]}}
            inputs: {{x: {{values: [0.1, 0.7, -3]}}}}
            run: {{cpu: {{call: "k.py:$k"}}}}
            reference: {reference}
    """) == {"c[k=right]": "passed", "c[k=wrong]": "mismatch"}


def test_names_and_dtypes_must_agree(project):
    project.kernels("""
        def bare(x): return x.copy()
        def extra(x): return {"out": x.copy(), "debug": x.copy()}
        def narrow(x): return x.astype(np.float16)
        def wide(x): return x.astype(np.float64)
        def nothing(x): pass
    """)
    np.savez("other.npz", other=X)
    np.savez("out.npz", out=X)
    assert project.verdicts("""
        defaults:
          inputs: {x: {values: [0.1, 0.7, -3]}}
          run: {cpu: {call: "k.py:$case"}}
          reference: {file: out.npz}
        cases:
          - {name: bare, reference: {file: other.npz}}
          - {name: named, reference: {file: other.npz}, outputs: {other: {}}, run: {cpu: {call: "k.py:bare"}}}
          - {name: extra}
          - {name: ignored, outputs: {"deb*": {tolerance: none}}, run: {cpu: {call: "k.py:extra"}}}
          - {name: narrow}
          - {name: declared, outputs: {out: {dtype: f16}}, run: {cpu: {call: "k.py:narrow"}}}
          - {name: wide}
          - {name: nothing}
    """) == {
        "bare": "missing-output",
        "named": "passed",
        "extra": "missing-output",
        "ignored": "passed",
        "narrow": "dtype",
        "declared": "passed",
        "wide": "dtype",
        "nothing": "missing-output",
    }


def test_several_outputs_and_scalars_are_all_compared(project):
    project.kernels("""
        def pair(x, slip): return x + 1, x * 2 + slip
        def pair_reference(x, slip): return x + 1, x * 2
        def loss(x, slip): return {"grad": x * 2, "loss": (x * x).sum() + slip, "steps": 3}
        def loss_reference(x, slip): return {"grad": x * 2, "loss": (x * x).sum()}
    """)
    cases = project.run("""
        cases:
          - name: c
            matrix: {k: [pair, loss], slip: [0, 1]}
            params: {slip: $slip}
            inputs: {x: {shape: [8]}}
            run: {cpu: {call: "k.py:$k"}}
            reference: {call: "k.py:$(k)_reference"}
    """)
    assert [case["status"] for case in cases.values()] == ["passed", "failed"] * 2
    assert cases["c[k=pair,slip=1]"]["message"].startswith("out1: 8 of 8")
    assert cases["c[k=loss,slip=0]"]["result"]["steps"] == 3


def test_raises(project):
    project.kernels("""
        def right(a, b): raise ValueError("bad shape")
        def other(a, b): raise KeyError("x")
        def silent(a, b): return a
    """)
    assert list(
        project.verdicts("""
            cases:
              - name: c
                op: add
                matrix: {k: [right, other, silent, bad_shape]}
                inputs: {a: {shape: [2]}, b: {shape: [3]}}
                run: {cpu: {call: "k.py:$k"}}
                reference: {raises: "bad.shape"}
        """).values()
    ) == ["passed", "exception", "expectation", "setup"]


def test_files_bind_by_name_and_a_corrupt_one_fails_only_its_case(project):
    project.kernels("def minus(left, right): return left - right")
    for number in (1, 2):
        np.savez(f"in{number}.npz", right=X, left=X * 3 * number)
        np.savez(f"want{number}.npz", out=X * 3 * number - X)
        np.savez(f"stale{number}.npz", out=X * 3 - X)
    np.savez("ab.npz", b=X, a=X * 3)
    project.write("corrupt.npz", b"PK\x03\x04 and no more")
    cases = project.run("""
        defaults: {run: {cpu: {call: "k.py:minus"}}}
        cases:
          - {name: glob, inputs: "in*.npz", reference: {file: "want*.npz"}}
          - {name: second-wrong, inputs: "in*.npz", reference: {file: "stale*.npz"}}
          - {name: corrupt, inputs: corrupt.npz, op: sub}
          - {name: operator, inputs: ab.npz, op: sub, reference: {file: want1.npz}}
    """)
    assert [case["status"] for case in cases.values()] == ["passed", "failed", "error", "passed"]
    assert cases["second-wrong"]["iterations"] == {"run": 2, "passed": 1}
    assert "in in2.npz" in cases["second-wrong"]["message"]
    assert "corrupt.npz" in cases["corrupt"]["message"]


def test_bfloat16_stored_as_uint16(project):
    np.save("x.npy", X.astype(ml_dtypes.bfloat16).view(np.uint16))
    suite = "cases: [{name: c, op: copy, inputs: {x: {file: x.npy, dtype: bf16}}, reference: {file: x.npy}}]"
    assert project.verdicts(suite) == {"c": "passed"}


def test_generated_inputs_and_fills(project):
    project.kernels("""
        def make(rng, n):
            table = rng.random(n)
            return {"table": table, "order": table.argsort()}
        def take(table, order): return table[order]
        def ordered(table, order): return np.sort(table)
        def ones(rng, shape, dtype): return np.ones(shape)
    """)
    assert project.verdicts("""
        cases:
          - {name: made, matrix: {n: [9]}, inputs: "k.py:make", run: {cpu: {call: "k.py:take"}}, reference: {call: "k.py:ordered"}}
          - {name: filled, op: sum, inputs: {x: {shape: [7], dtype: i8, fill: {call: "k.py:ones"}}}, reference: {values: {out: 7}}}
    """) == {"made[n=9]": "passed", "filled": "passed"}


def test_a_check_of_the_users_own(project):
    project.kernels("""
        def asserts(actual, expected, inputs):
            assert np.array_equal(actual, inputs["x"]), "differs"
            return {"peak": actual.max()}
        def returns(actual, expected, inputs): return bool((actual == inputs["x"]).all())
    """)
    cases = project.run("""
        cases:
          - name: c
            matrix: {check: [asserts, returns], k: [copy, negative], reference: [none, {call: "numpy:array"}]}
            inputs: {x: {values: [1, 2]}}
            run: {cpu: {call: "numpy:$k"}}
            reference: $reference
            tolerance: {call: "k.py:$check"}
    """).values()
    assert [case["status"] for case in cases] == ["passed", "passed", "failed", "failed"] * 2
    assert [case["result"] for case in cases if "result" in case] == [{"peak": 2}] * 2


def test_a_build_runs_once_for_all_cases(project):
    script = "import sys, numpy\nopen('builds', 'a').write('.')\nnumpy.save(sys.argv[1], numpy.float32([{}]))"
    suite = f"""
        cases:
          - name: c
            op: copy
            matrix: {{n: [1, 2, 3]}}
            inputs: {{x: {{file: {{build: [{sys.executable}, gen.py, "{{target}}"]}}}}}}
            reference: {{values: {{out: [1]}}}}
    """
    for value, verdict, builds in (
        (1, "passed", "."),
        (2, "mismatch", ".."),
        ("1/0", "setup", None),
    ):
        project.write("gen.py", script.format(value))
        assert set(project.verdicts(suite).values()) == {verdict}
        assert builds in (None, (project.folder / "builds").read_text())
    assert "ZeroDivisionError" in project.report()["cases"][0]["message"]


def test_files_of_the_same_name_in_two_folders_stay_apart(project):
    for folder, factor in (("one", 1), ("two", 2)):
        project.write(f"{folder}/helper.py", f"FACTOR = {factor}")
        project.write(f"{folder}/k.py", "def f(x):\n    import helper\n    return x * helper.FACTOR")
    suite = """
        cases:
          - {name: c, op: copy, matrix: {n: [1, 2], d: [one, two]}, inputs: {x: {shape: [$n]}}, run: {cpu: {call: "$d/k.py:f"}}}
    """
    assert list(project.verdicts(suite, jobs=1).values()) == ["passed", "mismatch"] * 2


def test_a_reference_cannot_overwrite_the_output_that_it_judges(project):
    project.kernels("""
        workspace = np.zeros(4, np.float32)
        def triple(x): return np.multiply(x, 3, out=workspace)
        def double(x): return np.multiply(x, 2, out=workspace)
    """)
    assert project.verdicts("""
        defaults: {inputs: {x: {shape: [4]}}, run: {cpu: {call: "k.py:triple"}}}
        cases:
          - {name: run, reference: {run: {cpu: {call: "k.py:double"}}}}
          - {name: call, reference: {call: "k.py:double"}}
    """) == {"run": "mismatch", "call": "mismatch"}


def test_python_numbers_are_compared_in_every_iteration(project):
    project.kernels("""
        losses = iter([1.0, 999.0])
        def kernel(x): return {"y": x.copy(), "loss": next(losses)}
        def reference(x): return {"y": x, "loss": 1.0}
    """)
    (case,) = project.run("""
        cases:
          - {name: c, inputs: {x: {shape: [4]}}, run: {cpu: {call: "k.py:kernel"}}, reference: {call: "k.py:reference"}, iterations: 2}
    """).values()
    assert (case["kind"], case["iterations"]["passed"]) == ("mismatch", 1)


def test_a_kernel_cannot_loosen_its_tolerance_by_narrowing(project):
    project.kernels("def f(x): return x.astype(np.float16)\ndef exact(x): return x.astype(float)")
    verdicts = project.verdicts("""
        cases:
          - name: c
            matrix: {tolerance: [auto, exact, bitwise, {ulp: 1}], dtype: [f32, i32]}
            inputs: {x: {shape: [9], dtype: $dtype}}
            run: {cpu: {call: "k.py:f"}}
            reference: {call: "k.py:exact"}
            tolerance: $tolerance
    """)
    assert list(verdicts.values()) == ["dtype"] * 8


def test_what_a_check_returns_is_never_taken_for_a_pass(project, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    project.kernels("""
        def error(actual, expected, inputs): return abs(actual - expected).max()
        def pair(actual, expected, inputs): return False, "differs"
        def asserts(actual, expected, inputs): assert False
        def inverts(actual, expected, inputs): assert np.isfinite(np.linalg.inv(actual)).all()
    """)
    verdicts = project.verdicts("""
        cases:
          - {name: c, op: exp, matrix: {k: [error, pair, asserts, inverts]}, inputs: {x: {shape: [3, 3]}}, tolerance: {call: "k.py:$k"}}
    """)
    assert list(verdicts.values()) == ["setup", "setup", "mismatch", "passed"]


def test_ignoring_an_extra_output_leaves_the_main_one_its_name(project):
    project.kernels("def f(x, slip): return x + slip, x * 0")
    assert list(
        project.verdicts("""
        cases:
          - name: c
            op: copy
            matrix: {slip: [0, 1]}
            inputs: {x: {shape: [4]}}
            outputs: {scratch: {tolerance: none}}
            run: {cpu: {call: "k.py:f", params: {slip: $slip}}}
    """).values()
    ) == ["passed", "mismatch"]


def test_a_device_under_another_name_is_not_its_own_reference(project, needs):
    needs("torch:cpu")
    suite = "cases: [{name: c, op: neg, inputs: {x: {shape: [9]}}, reference: {device: 'torch:cpu'}}]"
    (case,) = project.run(suite, devices="torch").values()
    assert (case["kind"], "is the same device as torch" in case["message"]) == ("setup", True)


def test_xfail_does_not_cover_an_expectation_that_cannot_be_evaluated(project):
    suite = """
        defaults: {op: neg, inputs: {x: {shape: [9]}}, xfail: known}
        cases: [{name: slip, expect: [result.cycle > 0]}, {name: unmet, expect: [time.min < 0]}]
    """
    assert project.verdicts(suite) == {"slip": "setup", "unmet": "xfailed"}


def test_what_a_generator_spawns_depends_on_the_seed_and_the_case_alone(project):
    project.kernels(
        "def make(rng, i): return {'x': rng.spawn(1)[0].random(1)}\ndef tell(x): return {'drawn': float(x[0])}"
    )
    suite = (
        "cases: [{name: c, matrix: {i: [1, 2]}, inputs: 'k.py:make', reference: none, run: {cpu: {call: 'k.py:tell'}}}]"
    )
    drawn = [
        project.run(suite, jobs=1, **options)["c[i=2]"]["result"] for options in ({}, {"keywords": "i=2"}, {"seed": 1})
    ]
    assert drawn[0] == drawn[1] != drawn[2]
