"""A case reports its worst failure, and offers no tolerance that would leave it failing."""

import numpy as np
import pytest

KERNELS = """
    def same(x): return x
    def scaled(x, factor): return (x.astype(float) * factor).astype(x.dtype)
    def by_size(x): return scaled(x, {8: 1 + 3e-6, 9: 7, 10: 1 + 5e-6}[x.size])
    def in_turn(x, factors, calls=[]):
        calls.append(None)
        return scaled(x, factors[len(calls) - 1])
    def pair(x, factor=None): return {"a": scaled(x, 1 + 3e-6), "b": scaled(x, factor)} if factor else {"a": x, "b": x}
    def noisy(x, noise): return (x + noise * np.cos(np.arange(x.size))).astype(x.dtype)
"""
DEFAULTS = "defaults: {inputs: {x: {shape: [64]}}, reference: {call: 'k.py:same'}, tolerance: {rtol: 1e-6}}"


def run(project, case):
    project.kernels(KERNELS)
    return list(project.run(f"{DEFAULTS}\ncases: [{{name: c, {case}}}]").values())


def offers(case):
    has_figure = any("would_pass" in output for output in case["outputs"].values())
    assert has_figure == ("would pass" in case["message"])
    return has_figure


def test_the_worst_file_of_a_glob_is_reported_and_bundled(project):
    for number in range(3):
        np.savez(f"in{number}.npz", x=np.linspace(1, 2, 8 + number, dtype=np.float32))
    (case,) = run(project, "inputs: 'in*.npz', run: {cpu: {call: 'k.py:by_size'}}")
    assert case["message"].endswith("in in1.npz")
    assert (case["outputs"]["out"]["mismatches"], offers(case)) == (9, False)
    with np.load(project.folder / "results" / case["artifacts"][0] / "actual.npz") as bundled:
        assert bundled["out"][0] == 7


@pytest.mark.parametrize(("second", "has_offer"), [(7, False), (1.00001, True)])
def test_the_worst_iteration_is_reported(project, second, has_offer):
    block = f"{{call: 'k.py:in_turn', params: {{factors: [1.000003, {second}, 1.000005]}}}}"
    (case,) = run(project, f"iterations: 3, run: {{cpu: {block}}}")
    assert case["message"].endswith("in iteration 2")
    assert offers(case) == has_offer


def test_no_tolerance_is_offered_before_an_exception(project):
    (case,) = run(project, "iterations: 2, run: {cpu: {call: 'k.py:in_turn', params: {factors: [1.000003]}}}")
    assert "Before that, mismatch" in case["message"]
    assert not offers(case)


@pytest.mark.parametrize(("factor", "has_offer"), [(7, False), (1.00001, True)])
def test_the_worst_output_comes_first(project, factor, has_offer):
    block = f"{{call: 'k.py:pair', params: {{factor: {factor}}}}}"
    (case,) = run(project, f"reference: {{call: 'k.py:pair'}}, run: {{cpu: {block}}}")
    assert [line[:2] for line in case["message"].splitlines() if "are wrong" in line] == ["b:", "a:"]
    assert offers(case) == has_offer


@pytest.mark.parametrize("limit", ["cosine: 0.9999", "correlation: 0.9999", "euclidean: 0.99", "snr_db: 40"])
def test_the_share_of_a_whole_tensor_figure_grows_with_the_miss(project, limit):
    block = "{call: 'k.py:noisy', params: {noise: $noise}}"
    cases = run(project, f"matrix: {{noise: [0.001, 0.03, 0.3, 50]}}, tolerance: {{{limit}}}, run: {{cpu: {block}}}")
    right, near, far, gross = (case["outputs"]["out"].get("share", 0) for case in cases)
    assert right <= 1 < near < far < gross
    assert far / near == pytest.approx(10, rel=0.2)
