"""What a function returns beside its tensors: all of a reference's is compared, and reports hold only so much."""

import json

import numpy as np
import pytest

import orchestrator
from orchestrator.execute.abridging import abridged

KERNELS = """
    def whole(x):
        return {
            "out": x * 2, "loss": float((x * x).sum()), "grads": {"w": x * 3, "b": None}, "state": (x + 1, [x + 2, "end"]),
            "label": "cat", "shape": x.shape, "done": True, "words": ["a", "b"],
        }
    def changed(x, change):
        found = whole(x)
        exec(change, {"r": found, "x": x})
        return found
"""
CHANGES = {
    "pass": "passed",
    "r['loss'] = float((x * x)[::-1].cumsum()[-1])": "passed",
    "r['state'] = list(r['state']); r['steps'] = 3": "passed",
    "r['loss'] *= 2": "mismatch",
    "r['grads']['w'] = x": "mismatch",
    "r['grads']['b'] = x": "mismatch",
    "r['state'][1][0] = x": "mismatch",
    "r['state'][1][1] = 'start'": "mismatch",
    "r['label'] = 'dog'": "mismatch",
    "r['label'] = x": "mismatch",
    "r['words'] += ['c']": "mismatch",
    "r['shape'] = (7,)": "mismatch",
    "r['done'] = False": "mismatch",
    "r['loss'] = 'nan'": "dtype",
    "del r['loss']": "missing-output",
    "del r['grads']['w']": "missing-output",
    "r['state'] += (x,)": "missing-output",
}


@pytest.mark.parametrize("reference", ["{call: 'k.py:whole'}", "{run: {cpu: {call: 'k.py:whole'}}}"])
def test_every_entry_of_a_reference_is_compared(project, reference):
    project.kernels(KERNELS)
    verdicts = project.verdicts(f"""
        vars: {{changes: {json.dumps(list(CHANGES))}}}
        cases:
          - name: c
            matrix: {{i: {{from: 0, to: {len(CHANGES) - 1}}}}}
            inputs: {{x: {{shape: [50]}}}}
            run: {{cpu: {{call: "k.py:changed", params: {{change: "$(changes[i])"}}}}}}
            reference: {reference}
    """)
    assert dict(zip(CHANGES, verdicts.values(), strict=True)) == CHANGES


def test_an_entry_is_left_out_only_where_the_case_says_so(project):
    project.kernels("""
        def kernel(x): return {"out": x + 0, "steps": 1, "stats": {"calls": 1}}
        def reference(x): return {"out": x, "steps": 2, "stats": {"calls": 2}}
        def odd(x): return {"out": x, "handle": object()}
    """)
    assert project.verdicts("""
        defaults:
          inputs: {x: {shape: [8]}}
          run: {cpu: {call: "k.py:kernel"}}
          reference: {run: {cpu: {call: "k.py:reference"}}}
        cases:
          - {name: timed, expect: [reference.time.median > 0]}
          - {name: one-read, expect: [result.steps < reference.result.steps]}
          - {name: both-read, expect: [result.steps < reference.result.steps, reference.result.stats.calls == 2]}
          - {name: by-key, outputs: {stats: {tolerance: none}}, expect: ["all(reference.result[k] == 2 for k in ['steps'])"]}
          - {name: loosened, outputs: {steps: {tolerance: none}, "stats.*": {tolerance: {atol: 1}}}}
          - {name: odd, reference: {call: "k.py:odd"}}
          - {name: odd-left-out, reference: {call: "k.py:odd"}, outputs: {handle: {tolerance: none}}}
    """) == {
        "timed": "mismatch",
        "one-read": "mismatch",
        "both-read": "passed",
        "by-key": "passed",
        "loosened": "passed",
        "odd": "setup",
        "odd-left-out": "passed",
    }


@pytest.mark.parametrize("entry", ["{'w': x * factor}", "str(factor)"])
def test_a_bundle_replays_a_wrong_entry(project, entry):
    project.kernels(f"""
        def both(x, factor): return {{"out": x + 0, "more": {entry}}}
        def kernel(x): return both(x, 2)
        def reference(x): return both(x, 3)
    """)
    (case,) = project.run("""
        cases: [{name: c, inputs: {x: {shape: [8]}}, run: {cpu: {call: "k.py:kernel"}}, reference: {call: "k.py:reference"}}]
    """).values()
    (replayed,) = orchestrator.run(project.folder / "results" / case["artifacts"][0], output="again").cases()
    assert (replayed["kind"], replayed["message"]) == ("mismatch", case["message"])


def test_a_reference_cannot_overwrite_a_nested_entry(project):
    project.kernels("""
        workspace = np.zeros(4, np.float32)
        def triple(x): return {"all": {"y": np.multiply(x, 3, out=workspace)}}
        def double(x): return {"all": {"y": np.multiply(x, 2, out=workspace)}}
    """)
    suite = "cases: [{name: c, inputs: {x: {shape: [4]}}, run: {cpu: {call: 'k.py:triple'}}, reference: {call: 'k.py:double'}}]"
    assert project.verdicts(suite) == {"c": "mismatch"}


def test_assert_matches_refuses_what_is_not_one_tensor():
    for expected in ({"out": [1.0]}, [1.0, "cat"], [[1.0], [1.0, 2.0]], [None]):
        with pytest.raises(orchestrator.Refused, match="must be one tensor"):
            orchestrator.assert_matches(np.ones(1), expected)


def test_expect_sees_a_whole_result_and_reports_hold_a_part(project):
    project.kernels("""
        def f(x): return {"saved": (x, x), "rows": x.tolist(), "log": "a" * 10**6, "cycles": 7, "out": x + 0}
    """)
    (case,) = project.run("""
        cases:
          - name: c
            op: copy
            inputs: {x: {shape: [100000], fill: {arange: 0}}}
            run: {cpu: {call: "k.py:f"}}
            expect: ["result.saved[1][-1] == result.rows[-1] == 99999", len(result.log) == 10**6]
    """).values()
    assert (case["status"], case["result"]["cycles"]) == ("passed", 7)
    assert case["result"]["saved"] == ["... (float32 of shape [100000])"] * 2
    assert len(json.dumps(case)) < 100_000


def test_no_result_is_too_large_and_a_small_one_is_kept_as_it_is():
    loop = []
    loop += [loop, loop]
    for entry in (loop, 10**10**4, dict.fromkeys(range(10**5)), [np.zeros(200)] * 10**4, range(10**9), b"a" * 10**6):
        assert len(json.dumps(abridged({"entry": entry}))) < 100_000
    small = {"b": [1, {"c": np.arange(2)}], "a": np.float32(0.5), "d": None}
    assert json.dumps(abridged(small)) == '{"b": [1, {"c": [0, 1]}], "a": 0.5, "d": null}'


def test_a_mask_is_never_dropped(project):
    project.kernels("""
        def masked(x): return np.ma.masked_less(x, 0)
        def nested(x): return {"out": x, "more": {"x": masked(x)}}
        def unmasked(x): return np.ma.masked_less(x, -9)
        def make(rng): return masked(rng.normal(size=64))
        def fill(rng, shape, dtype): return make(rng)
    """)
    verdicts = project.verdicts("""
        defaults: {op: copy, inputs: {x: {shape: [64]}}}
        cases:
          - {name: reference, matrix: {k: [masked, nested]}, reference: {call: "k.py:$k"}}
          - {name: generator, inputs: "k.py:make"}
          - {name: fill, inputs: {x: {fill: {call: "k.py:fill"}}}}
          - {name: kernel, matrix: {k: [masked, unmasked]}, run: {cpu: {call: "k.py:$k"}}}
    """)
    assert list(verdicts.values()) == ["setup"] * 5 + ["passed"]
    with pytest.raises(orchestrator.Refused, match="masked array"):
        orchestrator.assert_matches(np.arange(3.0), np.ma.masked_less(np.arange(3.0), 1))
