"""A case that would pass without checking its kernel does not."""

import json
import os

import ml_dtypes
import numpy as np
import pytest

from orchestrator import Refused, assert_matches

X = np.linspace(1, 2, 12, dtype=np.float32)


@pytest.mark.parametrize(
    "expect", ["time.median < 10", "fps > 0", "info.kind != ''", "len(results) == 1", "device == 'cpu'", "'1 < 2'"]
)
def test_an_expect_that_reads_no_value_is_no_check(project, expect):
    case = f"name: c, inputs: {{x: {{shape: [4]}}}}, run: {{cpu: {{call: 'numpy:negative'}}}}, expect: [{expect}]"
    assert "checks no value" in project.refusal(f"cases: [{{{case}}}]")
    assert project.verdicts(f"cases: [{{{case}, reference: none}}]", strict=True) == {"c": "passed"}


def test_outputs_need_more_than_an_expectation_of_their_cost(project):
    project.kernels("""
        def figures(x): return {"cycles": 5, "error": 0}
        def both(x): return {"out": x * 7, **figures(x)}
        def nothing(x): pass
        def nor_this(x): pass
    """)
    assert project.verdicts("""
        defaults: {inputs: {x: {shape: [4]}}, run: {cpu: {call: "k.py:both"}}, expect: [result.cycles < 9]}
        cases:
          - {name: model, run: {cpu: {call: "k.py:figures"}}}
          - {name: cost}
          - {name: meant, reference: none}
          - {name: value, expect: [result.error == 0]}
          - {name: idle-tolerance, expect: [result.error == 0], tolerance: {rtol: 1e-6}}
          - {name: empty-reference, reference: {call: "k.py:nothing"}, run: {cpu: {call: "k.py:figures"}}}
          - &timed
            name: timed
            run: {cpu: {call: "k.py:nothing"}}
            reference: {run: {cpu: {call: "k.py:nor_this"}}}
            expect: [reference.time.median < 10]
          - {<<: *timed, name: only-timed, tolerance: none}
    """, strict=True) == {
        "model": "passed",
        "cost": "setup",
        "meant": "passed",
        "value": "passed",
        "idle-tolerance": "setup",
        "empty-reference": "setup",
        "timed": "setup",
        "only-timed": "passed",
    }  # fmt: skip


def test_a_cost_by_any_name_checks_no_output_and_a_value_beside_one_does(project):
    project.kernels("""
        def f(x):
            costs = dict.fromkeys(["latency_us", "totalCycles", "cycles", "gflops"], 5)
            return {"out": x * 7, "timing": {"p50": 5}, "layers": [{"cycles": 5, "err": 0}], "err": 0, "status": 0, **costs}
    """)
    costs = [
        "result.latency_us < 9 and result.totalCycles < 9",
        "result['gflops'] > 1",
        "result.timing.p50 < 9",
        "len(results) == 1 and results[0].cycles < 9",
        "all(layer.cycles < 9 for layer in result.layers)",
        "mean([each.latency_us for each in results]) < 9",
    ]
    values = [
        "result.err < 1 and result.cycles < 9",
        "result.status == 0",
        "all(x.err < x.cycles for x in result.layers)",
    ]
    cases = [{"name": f"c{number}", "expect": [source]} for number, source in enumerate(costs + values)]
    defaults = {"inputs": {"x": {"shape": [4]}}, "run": {"cpu": {"call": "k.py:f"}}}
    verdicts = project.verdicts(json.dumps({"defaults": defaults, "cases": cases}))
    assert list(verdicts.values()) == ["setup"] * len(costs) + ["passed"] * len(values)


@pytest.mark.parametrize(
    "stated",
    ["tolerance: exact", "tolerance: {rtol: 1e-5, call: 'numpy:add'}", "outputs: {out: {tolerance: {cosine: 0.9}}}"],
)
def test_a_limit_that_no_reference_could_apply_to_is_refused(project, stated):
    case = f"name: c, op: neg, inputs: {{x: {{shape: [4]}}}}, {stated}"
    assert "would never apply" in project.refusal(f"cases: [{{{case}, reference: none}}]")
    assert "would never apply" in project.refusal(f"defaults: {{reference: none}}\ncases: [{{{case}}}]")


def test_a_limit_may_be_there_for_other_cases(project):
    assert set(project.verdicts("""
        defaults: {op: neg, inputs: {x: {shape: [4]}}, tolerance: exact}
        cases:
          - {name: swept, matrix: {r: [none, null]}, reference: $r, tolerance: exact}
          - {name: inherited, reference: none}
          - {name: overridden, reference: none, tolerance: null}
        overrides: [{when: case == "overridden", tolerance: exact}]
    """).values()) == {"passed"}  # fmt: skip


def test_a_decorated_kernels_own_type_error_is_its_exception(project):
    project.kernels("""
        import functools
        def wraps(f): return functools.wraps(f)(lambda *arguments: f(*arguments))
        def hides(f): return lambda *arguments: f(*arguments)
        def refuses(x): raise TypeError("gemm() takes only float16 arguments")
        wrapped, hidden = wraps(refuses), hides(refuses)
        @wraps
        def miscalls(x): return refuses()
        @wraps
        def missing(x, axis): return x
    """)
    verdicts = project.verdicts("""
        defaults: {inputs: {x: {shape: [4]}}, reference: {raises: TypeError}, run: {cpu: {call: "k.py:$k"}}}
        cases: [{name: c, matrix: {k: [wrapped, hidden, miscalls, missing]}}]
    """)
    assert list(verdicts.values()) == ["passed"] * 3 + ["setup"]


def test_arguments_that_do_not_fit_are_not_the_kernels_exception(project):
    project.kernels("""
        import functools
        def missing(x, axis): return x
        def none(): pass
        def wrapped(*arguments): return missing(*arguments)
        class Module:
            def __call__(self, *arguments): return missing(*arguments)
        module = Module()
        builtin = np.add
        def ragged(x): return [[1], [1, 2]]
        def own(x): raise TypeError("int8 is not supported")
        def inner(x): return missing(x)
        @functools.wraps(missing)
        def supplies(x): return own(missing(x, 0))
    """)
    verdicts = project.verdicts("""
        defaults:
          matrix: {k: [missing, none, wrapped, module, builtin, own, inner, supplies]}
          inputs: {x: {shape: [4], dtype: int8}}
          run: {cpu: {call: "k.py:$k"}}
        cases:
          - {name: raises, reference: {raises: TypeError}}
          - {name: xfail, op: copy, xfail: known}
          - {name: returned, matrix: {k: [ragged]}, reference: {raises: ValueError}}
    """)
    assert list(verdicts.values()) == ["setup"] * 5 + ["passed"] * 3 + ["setup"] * 5 + ["xfailed"] * 3 + ["dtype"]


@pytest.mark.parametrize("pattern", ["''", "' '"])
def test_an_empty_raises_is_refused(project, pattern):
    suite = f"cases: [{{name: c, op: copy, inputs: {{x: {{shape: [4]}}}}, reference: {{raises: {pattern}}}}}]"
    assert "an empty regular expression" in project.refusal(suite)


def test_the_kernel_is_not_its_own_reference_under_any_name(project):
    project.kernels("""
        import functools
        def f(x, fast=False): return x * 7
        alias, partial = f, functools.partial(f)
        def times(factor): return lambda x: x * factor
        seven, eight = times(7), times(8)
    """)
    project.write("other.py", "from k import f as imported")
    os.symlink("k.py", "link.py")
    same = "cases: [{name: c, inputs: {x: {shape: [4]}}, run: {cpu: {call: 'k.py:f'}}, reference: {call: './k.py:f'}}]"
    assert "the reference is the kernel under test" in project.refusal(same)
    cases = project.run("""
        defaults:
          matrix: {f: ["k.py:alias", "k.py:partial", "other.py:imported", "link.py:f", "link.py:alias", "k:f"]}
          inputs: {x: {shape: [4]}}
          run: {cpu: {call: "k.py:f"}}
        cases:
          - {name: function, reference: {call: $f}}
          - {name: device, reference: {run: {cpu: {call: $f}}}}
          - {name: params, matrix: null, run: {cpu: {params: {fast: true}}}, reference: {call: "k.py:f"}}
          - {name: closures, matrix: null, run: {cpu: {call: "k.py:seven"}}, reference: {call: "k.py:eight"}}
    """).values()
    assert [case.get("kind") for case in cases] == ["setup"] * 12 + [None, "mismatch"]
    assert all("is the kernel under test" in case["message"] for case in list(cases)[:12])


CHECKS = """
    def forgets(actual, expected, inputs): np.allclose(actual, inputs["x"])
    def always(actual, expected, inputs): return True
    def not_ok(actual, expected, inputs): return {"ok": False}
    def deep(actual, expected, inputs): return {"rows": {"close": np.isclose(actual, inputs["x"] + 1)}}
    def ok(actual, expected, inputs): return {"ok": np.allclose(actual, inputs["x"])}
    def figure(actual, expected, inputs): return {"error": abs(actual - inputs["x"]).max()}
    def finite(actual, expected, inputs): assert np.isfinite(actual).all()
"""


def test_a_check_must_be_able_to_fail(project):
    project.kernels(CHECKS)
    verdicts = project.verdicts("""
        defaults: {op: copy, inputs: {x: {shape: [9]}}, tolerance: {call: "k.py:$k"}}
        cases:
          - name: c
            matrix: {reference: [none, null], k: [forgets, always, figure, not_ok, deep, ok, finite]}
            reference: $reference
          - {name: judged, matrix: {k: [figure]}, expect: [result.error == 0]}
          - {name: judged-flag, matrix: {k: [not_ok]}, expect: [not result.ok]}
          - {name: beside-limits, matrix: {k: [figure, forgets]}, tolerance: {auto: 1, call: "k.py:$k"}}
    """)
    each = ["setup"] * 3 + ["mismatch"] * 2 + ["passed"] * 2
    assert list(verdicts.values()) == each * 2 + ["passed"] * 3 + ["setup"]


def test_a_check_that_merely_breaks_on_odd_data_cannot_fail(project):
    project.write("library.py", "def require(holds):\n    if not holds: raise ValueError")
    project.kernels("""
        from library import require
        def on_nan(actual, expected, inputs): np.asarray_chkfinite(actual - expected).max() < 1e-5
        def on_infinity(actual, expected, inputs): print(int(1e6 * abs(actual - expected).max()))
        def on_zeros(actual, expected, inputs): 1 / float(actual[0]) < 1e9
        def raises(actual, expected, inputs):
            if not np.isfinite(actual).all(): raise ValueError
        def delegates(actual, expected, inputs): require(np.allclose(actual, expected))
    """)
    verdicts = project.verdicts("""
        defaults: {op: copy, inputs: {x: {shape: [9]}}, tolerance: {call: "k.py:$k"}}
        cases: [{name: c, matrix: {k: [on_nan, on_infinity, on_zeros, raises, delegates]}}]
    """)
    assert list(verdicts.values()) == ["setup"] * 3 + ["passed"] * 2


def test_a_check_must_be_able_to_fail_outside_a_suite_too(project):
    project.kernels("def forgets(actual, expected, inputs): pass\ndef not_ok(*arguments): return {'ok': False}")
    np.save("x.npy", X)
    assert [
        project.cli("compare", "x.npy", "x.npy", "--tolerance", f"{{call: 'k.py:{k}'}}").returncode
        for k in ("forgets", "not_ok")
    ] == [2, 1]
    with pytest.raises(Refused, match="checks nothing"):
        assert_matches(X, X, {"call": f"{project.folder}/k.py:forgets"})


def test_a_reference_of_nothing_but_nan_must_be_meant(project):
    project.kernels("def nan(x): return x * np.nan\ndef also(x): return x + np.nan")
    np.save("nan.npy", X * np.nan)
    assert project.verdicts("""
        defaults: {inputs: {x: {shape: [12]}}, run: {cpu: {call: "k.py:nan"}}, reference: {call: "k.py:also"}}
        cases:
          - {name: function}
          - {name: constant, inputs: {x: {fill: 1}}}
          - {name: file, reference: {file: nan.npy}}
          - {name: device, reference: {run: {cpu: {call: "k.py:also"}}}}
          - {name: operator, op: sqrt, reference: null, inputs: {x: {fill: {uniform: [-2, -1]}}}}
          - {name: chosen, op: sqrt, reference: null, inputs: {x: {fill: -1}}}
          - {name: propagated, inputs: {x: {fill: .nan}}}
          - {name: written, inputs: {x: {shape: [1]}}, reference: {values: {out: [.nan]}}}
    """) == dict.fromkeys(["function", "constant", "file", "device", "operator"], "setup") | dict.fromkeys(
        ["chosen", "propagated", "written"], "passed"
    )
    assert project.cli("compare", "nan.npy", "nan.npy").returncode == 1
    with pytest.raises(AssertionError, match="all NaN"):
        assert_matches(X * np.nan, X * np.nan)
    assert_matches(X * np.nan, [np.nan] * 12)


def test_a_small_float_among_the_inputs_does_not_let_one_through(project):
    project.kernels("""
        def product(a, b): return a @ b
        def kernel(a, b, to): return (a.astype("f4") @ b.astype("f4")).astype(a.dtype if to == "same" else to)
        def moves(a, b): return a.T.copy()
        def moved(a, b): return a.T
    """)
    verdicts = project.verdicts("""
        defaults:
          matrix: {a: [float8_e4m3fn, float4_e2m1fn], b: [float8_e5m2, float32]}
          inputs: {a: {shape: [8, 8], dtype: $a}, b: {shape: [8, 8], dtype: $b}}
          reference: {call: "k.py:product"}
          run: {cpu: {call: "k.py:kernel", params: {to: same}}}
        cases:
          - {name: narrow}
          - {name: declared, outputs: {out: {dtype: $a}}}
          - {name: wide, run: {cpu: {params: {to: bfloat16}}}}
          - {name: moved, run: {cpu: {call: "k.py:moves", params: null}}, reference: {call: "k.py:moved"}}
    """)
    assert list(verdicts.values()) == ["dtype"] * 4 + ["passed"] * 12
    a = X.astype(ml_dtypes.float8_e4m3fn)
    for options in ({"op": "mul"}, {"expected": a.astype(float) * X}):
        with pytest.raises(AssertionError, match="has the dtype float8_e4m3fn"):
            assert_matches((a * X).astype(a.dtype), inputs=[a, X], **options)
