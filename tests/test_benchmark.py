"""Benchmarks and baselines. The device's clock is a fake, so nothing here depends on this machine's speed."""

import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestrator
from orchestrator.timing.statistics import interval, median, undisturbed

FAKE = """
import json, os
import orchestrator as o

def note(event):
    with open("events", "a") as events:
        events.write(event + "\\n")

class FakeKernel(o.Kernel):
    def __init__(self, job):
        self.name, self.launches = job.run.get("name", "k"), 0
        self.script = json.load(open("script.json"))
        self.seconds = eval("lambda n: " + self.script.get(self.name, "1e-3"))

    def write(self, buffers):
        note(f"{self.name} write")
        self.x, self.out, self.overran = buffers.inputs["x"], buffers.outputs["out"], False

    def launch(self, count):
        note(f"{self.name} launch {count}")
        self.launches += 1
        if self.launches <= self.script.get("lazy_after", 1e99):
            self.out.array[...] = self.x.array
        self.overran |= self.name == "k" and self.launches == self.script.get("overrun_at")  # in the device's own memory
        if self.launches == self.script.get("unsupported_at", {}).get(self.name):
            raise o.Unsupported("not now")
        return count * self.seconds(self.launches)

    def read(self, buffers):
        self.out.memory[-1] ^= self.overran
        return o.Readback(result={"launches": self.launches, **self.script.get("result", {})})

class FakeDevice(o.Device):
    def describe(self):
        script = json.load(open("script.json"))
        return o.DeviceInfo(script.get("description", "a fake"), kind=script.get("kind", "hardware"))

    def load(self, job):
        return FakeKernel(job)

class FakeFlushingDevice(FakeDevice):
    def flush_caches(self):
        note("flush")

@o.hookimpl
def orchestrator_devices():
    run = {"name": {"type": "string"}}
    return [o.DeviceSpec("fake", FakeDevice, run=run), o.DeviceSpec("flushing", FakeFlushingDevice, run=run)]
"""
COPY = "name: c, op: copy, inputs: {x: {shape: [250]}}"
QUICK = "benchmark: {seconds: 0.1}"


@pytest.fixture
def run(project):
    def run(keys=QUICK, *, script=None, device="fake", **options):
        project.write("script.json", json.dumps(script or {}))
        project.write("events", "")
        suite = f"cases: [{{{COPY}, {keys}}}]"
        (case,) = project.run(suite, plugins=project.write("fake.py", FAKE), devices=device, **options).values()
        project.write("last/summary.json", (project.folder / "results/summary.json").read_bytes())
        return case

    return run


def events(project):
    return (project.folder / "events").read_text().splitlines()


def test_a_benchmark_reports_its_samples_and_rates_from_the_devices_clock(run):
    case = run(f"{QUICK}, flops: 4e6, expect: [time.p95 == 2 * ms]", script={"k": "2e-3 if n > 3 else 1 / n"})
    time = case["time"]
    assert (case["status"], case["iterations"]) == ("passed", {"run": 1, "passed": 1})
    assert (time["median"], time["max"], time["interval"], time["clock"]) == (2e-3, 2e-3, [2e-3, 2e-3], "device")
    assert len(time["samples"]) >= 10
    assert (case["gflops"], case["gbps"], case["fps"]) == pytest.approx((2, 1e-3, 500))


def test_short_launches_are_batched_and_the_last_batch_is_checked(run, project):
    batch = run(script={"k": "1e-7"})["time"]["batch"]
    assert batch > 1
    assert events(project)[-2:] == ["k write", f"k launch {batch}"]


@pytest.mark.parametrize(
    ("script", "kind", "said"),
    [({"lazy_after": 3}, "mismatch", "after the benchmark"), ({"overrun_at": 4}, "out-of-bounds", "of output 'out'")],
)
def test_a_kernel_that_goes_wrong_only_in_the_loop_fails(run, script, kind, said):
    assert run("iterations: 3", script=script)["status"] == "passed"
    case = run(script=script)
    assert case["kind"] == kind
    assert said in case["message"]


def test_noise_gets_a_warning_with_a_way_out(run):
    (warning,) = run(script={"k": "1e-3 * n"})["warnings"]
    assert warning["kind"] == "noisy"
    assert "benchmark: {seconds: 0.5}" in warning["message"]


def test_caches_are_flushed_before_each_launch_or_the_case_says_that_they_cannot_be(run, project):
    flushed = "benchmark: {seconds: 0.05, flush: true}"
    case = run(flushed, device="flushing")
    assert case["time"]["batch"] == 1
    assert events(project).count("flush") > len(case["time"]["samples"])
    case = run(flushed)
    assert (case["kind"], "cannot flush" in case["message"]) == ("setup", True)


def test_an_in_place_kernel_gets_its_input_back_for_every_launch(project):
    project.kernels("def double(x):\n    assert abs(x).max() <= 1\n    x *= 2")
    project.write("r.py", "def double(x): return 2 * x")
    suite = """
        cases:
          - {name: c, inputs: {x: {shape: [9]}}, outputs: {out: {inplace: x}}, reference: {call: "r.py:double"},
              run: {cpu: {call: "k.py:double", writes_outputs: true}}, benchmark: {seconds: 0.05, flush: true}}
    """
    assert project.verdicts(suite) == {"c": "passed"}


def test_the_timeout_holds_for_each_sample_and_not_for_the_loop(project):
    project.kernels(
        "calls = []\ndef f(x):\n    calls.append(time.sleep(0.001 if len(calls) < 20 else 99))\n    return x + 0"
    )
    suite = """
        defaults: {op: copy, inputs: {x: {shape: [9]}}, timeout: 1, benchmark: {seconds: 1.5, precision: 0}}
        cases: [{name: long}, {name: hangs, run: {cpu: {call: "k.py:f"}}}]
    """
    assert project.verdicts(suite) == {"long": "passed", "hangs": "timeout"}


@pytest.mark.parametrize("timing", ["iterations: 8", QUICK])
def test_a_reference_on_a_device_is_timed_in_turns_with_the_kernel(run, project, timing):
    gate = "reference: {run: {fake: {name: r}}}, expect: [2.9 < reference.time.median / time.median < 3.1]"
    case = run(f"{timing}, {gate}", script={"r": "3e-3"})
    assert (case["status"], case["reference"]["time"]["median"]) == ("passed", 3e-3)
    lines = events(project)
    switches = [after for before, after in itertools.pairwise(lines) if before[0] != after[0]]
    assert len(switches) >= 4
    assert all(line.endswith("write") for line in switches)


@pytest.mark.parametrize(
    ("seconds", "status"),
    [
        ("1.09e-3", "passed"),
        ("0.5e-3", "passed"),
        ("2e-3 if n % 100 < 70 else 1e-3", "passed"),  # spells of noise
        ("1.2e-3 if n % 3 else 1e-3", "failed"),  # most launches
    ],
)
def test_a_baseline_fails_only_a_slowdown_that_lasts(run, seconds, status):
    run(output="results")
    case = run(script={"k": seconds}, baseline="last/summary.json")
    assert (case["status"], case["baseline"]["value"]) == (status, 1e-3)
    if status == "failed":
        assert case["kind"] == "regression"
        assert case["message"].startswith(
            "20.0% slower, past the threshold of 10%: 1.20 ms against the baseline's 1.00 ms"
        )
        assert "--baseline last/summary.json" in case["rerun"]


def test_a_slowdown_that_is_gone_when_measured_again_passes(run):
    run()
    script = {"k": "2e-3 if open('events').read().count('write') < 3 else 1e-3"}
    case = run(script=script, baseline="last")
    assert (case["status"], case["time"]["median"]) == ("passed", 1e-3)


def test_a_cost_models_cycles_are_held_to_the_baseline(run, project):
    def cycles(count, keys="tags: []", **options):
        return run(keys, script={"kind": "cost-model", "result": {"cycles": count}}, **options)

    cycles(1000)
    (project.folder / "old.json").write_text(json.dumps(project.report(), indent=2))
    assert cycles(1100, baseline="old.json")["baseline"] == {
        "metric": "cycles",
        "value": 1000,
        "ratio": 1.1,
        "undisturbed": 1000,
    }
    assert "1,101 cycles against the baseline's 1,000 cycles" in cycles(1101, baseline="old.json")["message"]
    assert cycles(1001, "benchmark: {threshold: 0}", baseline="old.json")["kind"] == "regression"


@pytest.mark.parametrize(
    ("earlier", "said"),
    [
        ({"script": {"description": "another fake"}}, "from another device, another fake; this is a fake"),
        ({"device": "flushing"}, "has this case only on flushing"),
        ({"keys": "iterations: 2"}, "has no figure for this case"),
        ({"script": {"kind": "simulator"}}, "measured time on the simulator's clock"),
    ],
)
def test_a_baseline_that_cannot_be_compared_says_why(run, earlier, said):
    run(**earlier)
    case = run(script={"k": "9e-3"}, baseline="last")
    assert (case["status"], "baseline" in case) == ("passed", False)
    assert said in case["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot be read"),
        ("<xml/>", "not the summary.json"),
        ("[1]", "not the summary.json"),
        ("CUT", "cut short"),
    ],
)
def test_a_bad_baseline_is_refused(run, project, content, said):
    run("iterations: 1")
    if content:
        whole = (project.folder / "results/summary.json").read_text()
        project.write("old.json", whole.removesuffix("]}\n") if content == "CUT" else content)
    with pytest.raises(orchestrator.Refused, match=f"old.json: .*{said}"):
        run(baseline="old.json")


def test_slips_are_refused(project):
    assert "only a case with `benchmark: true` has time.p95" in project.refusal(
        f"cases: [{{{COPY}, expect: [time.p95 < 1]}}]"
    )
    assert "did you mean 'seconds'" in project.refusal(f"cases: [{{{COPY}, benchmark: {{second: 1}}}}]")
    assert "at most 1" in project.refusal(f"cases: [{{{COPY}, benchmark: {{threshold: 10}}}}]")


@given(st.lists(st.floats(0, 1e3), min_size=1, max_size=300))
def test_the_statistics_lie_within_the_samples(samples):
    low, high = interval(samples)
    assert min(samples) <= low <= median(samples) <= high <= max(samples)
    assert min(samples) <= undisturbed(samples) <= max(samples)


def test_the_interval_holds_the_true_median_although_noise_comes_in_spells():
    rng, held = random.Random(0), 0
    for _ in range(400):
        samples = [spell + rng.gauss(0, 0.2) for spell in [rng.gauss(10, 1) for _ in range(30)] for _ in range(10)]
        low, high = interval(samples)
        held += low <= 10 <= high
    assert held >= 0.95 * 400


PEER = "reference: {run: {fake: {name: r}}}"


@pytest.mark.parametrize("keys", [PEER, "outputs: {out: {inplace: x}}"])
def test_a_write_does_not_hide_an_overrun_in_the_loop(run, keys):
    assert run(f"{QUICK}, {keys}", script={"overrun_at": 5})["kind"] == "out-of-bounds"


def test_a_reference_that_gives_up_in_the_loop_skips_nothing(run):
    assert run(f"{QUICK}, {PEER}", script={"unsupported_at": {"r": 3}})["kind"] == "setup"


def test_expect_sees_the_launch_after_the_benchmark(run):
    assert run(f"{QUICK}, expect: [result.launches < 5]")["kind"] == "expectation"


@pytest.mark.parametrize(("timing", "gbps"), [("iterations: 1", 8 * 1020 / 3e-3 / 1e9), (QUICK, 80 / 1e-3 / 1e9)])
def test_both_sides_and_the_rates_cover_the_same_files_of_a_glob(project, timing, gbps):
    for number, size in enumerate((10, 10, 1000)):
        np.save(project.folder / f"in{number}.npy", np.ones(size, np.float32))
    project.write("script.json", "{}")
    plugin = project.write(
        "fake.py", FAKE.replace("self.seconds(self.launches)", "(1e-3 if self.name == 'k' else self.x.array.size)")
    )
    suite = f"cases: [{{name: c, op: copy, inputs: 'in*.npy', {timing}, {PEER}, expect: [time.min > 0]}}]"
    (case,) = project.run(suite, plugins=plugin, devices="fake").values()
    assert (case["reference"]["time"]["median"], case["gbps"]) == (10, pytest.approx(gbps))


def test_a_regression_does_not_become_its_own_baseline(run):
    run()
    for _ in range(2):
        assert run(script={"k": "3e-3"}, baseline="last")["kind"] == "regression"


@pytest.mark.parametrize(
    ("result", "kind"), [({"cycles": float("nan")}, "regression"), ({"cycles": -1}, "regression"), ({}, "expectation")]
)
def test_a_cost_model_that_gives_no_figure_does_not_pass_its_baseline(run, result, kind):
    run("tags: []", script={"kind": "cost-model", "result": {"cycles": 5}})
    assert (
        run("tags: []", script={"kind": "cost-model", "result": result}, baseline="last", strict=True)["kind"] == kind
    )


@pytest.mark.parametrize(("key", "value"), [("time", None), ("time", {"samples": [1]}), ("device", [])])
def test_a_damaged_baseline_is_refused(run, project, key, value):
    run()
    report = project.report()
    report["cases"][0][key] = value
    with pytest.raises(orchestrator.Refused, match="damaged, at s/c@fake"):
        run(baseline=project.write("old.json", json.dumps(report)))


def test_diff_does_not_take_a_refused_run_for_the_one_before_it(run, project):
    run("iterations: 1")
    project.cli("run", "absent.yaml")
    with pytest.raises(orchestrator.Refused, match="was refused"):
        orchestrator.diff("results", "results")
