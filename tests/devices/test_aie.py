"""Only the absence of an NPU is tested for real. All the rest runs against fake_mlir_aie.py."""

import glob
import re
from pathlib import Path

import numpy as np
import pytest

FAKE = Path(__file__).with_name("fake_mlir_aie.py")
DESIGNS = ["scale", "scale_by_adding", "scale_once", "add", "overrun", "underrun", "clobber", "unplug", "junk"]
DEFAULTS = """
defaults:
  op: mul
  inputs:
    x: {shape: [4096], dtype: int32, fill: {arange: 1}}
    factor: {values: [3], dtype: int32}
  run: {aie: {xclbin: scale.xclbin, instructions: insts.bin}}
cases:
"""


@pytest.fixture
def on_fake(project):
    """Runs a suite in a process of its own, so that the fake stays out of this one."""
    project.write("insts.bin", b"\0" * 4)
    for design in DESIGNS:
        project.write(f"{design}.xclbin", design)

    def run(suite, *options):
        path = suite if isinstance(suite, Path) else project.write("s.yaml", suite)
        done = project.cli("run", path, "-p", FAKE, *options)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return {case["name"]: case for case in project.report()["cases"]}

    return run


def verdicts(cases):
    return {name: case.get("kind", case["status"]) for name, case in cases.items()}


def with_design(name, more=""):
    return f"  - {{name: {name}, run: {{aie: {{xclbin: {name}.xclbin}}}}, {more}}}\n"


@pytest.mark.skipif(glob.glob("/dev/accel/accel*"), reason="this machine has an NPU")
def test_without_an_npu_the_suite_is_skipped_or_an_error_if_it_is_required(project, root):
    assert re.search(r"not available.*/dev/accel.*github.com/Xilinx/mlir-aie", project.cli("devices", "aie").stdout)
    assert project.cli("run", root / "suites/vendors/aie.yaml").returncode == 5
    (case,) = project.report()["cases"]
    assert case["status"] == "skipped"
    assert "no Ryzen AI NPU" in case["message"]
    assert project.cli("run", root / "suites/vendors/aie.yaml", "-d", "aie").returncode == 1
    assert project.report()["cases"][0]["kind"] == "device"


@pytest.mark.parametrize(
    ("mode", "cause"),
    [("no-library", "cannot be imported"), ("no-pyxrt", "pyxrt"), ("no-driver", "cannot open the NPU: No such")],
)
def test_each_missing_part_is_named(project, monkeypatch, mode, cause):
    monkeypatch.setenv("FAKE_AIE", mode)
    assert re.search(f"not available.*{cause}", project.cli("devices", "aie", "-p", FAKE).stdout)


def test_the_suite_passes_with_the_runtimes_own_time(on_fake, project, root):
    files = [f"--set=xclbin={project.folder}/scale.xclbin", f"--set=instructions={project.folder}/insts.bin"]
    case = on_fake(root / "suites/vendors/aie.yaml", *files, "--strict")["scale"]
    assert (case["status"], case["iterations"]) == ("passed", {"run": 5, "passed": 5})
    assert case["checks"] == ["poison", "guards", "inputs"]
    # The fake's nth run takes n times 11 ms, and the first two are warm-up.
    assert case["time"] == pytest.approx(
        {"min": 0.033, "median": 0.055, "mean": 0.055, "max": 0.077, "clock": "device"}
    )
    assert case["gflops"] == pytest.approx(4096 / 0.055 / 1e9)


def test_the_suite_in_the_manual_passes(on_fake, project, root):
    project.write("final.xclbin", "scale")
    suite = re.search(r"```yaml\n(.*?)```", (root / "docs/devices/aie.md").read_text(), re.DOTALL)[1]
    assert verdicts(on_fake(suite)) == {"scale": "passed"}


def test_wrong_designs_fail(on_fake):
    cases = on_fake(
        DEFAULTS
        + "".join(map(with_design, ["add", "overrun", "underrun", "clobber", "unplug", "junk"]))
        + with_design("scale_once", "iterations: 3")
        + """
  - {name: deadlock, inputs: {factor: {values: [13]}}}
  - {name: after_deadlock}
  - {name: too_slow, expect: [time.max < 1 * ms]}
  - {name: wrong_order, run: {aie: {args: [out, factor, x]}}}
"""
    )
    assert verdicts(cases) == {
        "add": "mismatch",
        "overrun": "out-of-bounds",
        "underrun": "out-of-bounds",
        "clobber": "input-modified",
        "unplug": "device",
        "junk": "setup",
        "scale_once": "mismatch",
        "deadlock": "exception",
        "after_deadlock": "passed",
        "too_slow": "expectation",
        "wrong_order": "input-modified",
    }
    assert cases["scale_once"]["iterations"] == {"run": 3, "passed": 1}
    assert "never written" in cases["scale_once"]["message"]
    assert "ERT_CMD_STATE_TIMEOUT" in cases["deadlock"]["message"]
    assert "not compiled for this npu2" in cases["deadlock"]["message"]


def test_a_busy_npu_is_the_devices_fault_and_is_reset(on_fake, project, monkeypatch):
    monkeypatch.setenv("FAKE_AIE", "busy")
    project.write("orchestrator.yaml", "devices: {aie: {reset: [touch, was-reset]}}")
    assert verdicts(on_fake(DEFAULTS + with_design("scale"))) == {"scale": "device"}
    assert (project.folder / "was-reset").exists()


def test_a_sweep_over_designs_holds_two_contexts(on_fake, project, monkeypatch):
    monkeypatch.setenv("FAKE_AIE", "shared")
    names = [f"design{number}" for number in range(5)]
    for name in names:
        project.write(f"{name}.xclbin", "scale")
    reference = "iterations: 2, reference: {run: {aie: {xclbin: scale_by_adding.xclbin, instructions: insts.bin}}}"
    cases = on_fake(DEFAULTS + "".join(with_design(name, reference) for name in names))
    assert verdicts(cases) == dict.fromkeys(names, "passed")


def test_the_generation_is_known_without_xrt(on_fake, monkeypatch):
    monkeypatch.setenv("FAKE_AIE", "hrx")
    assert verdicts(on_fake(DEFAULTS + with_design("scale", 'expect: [info.npu == "npu1"]'))) == {"scale": "passed"}


def test_without_views_the_guards_are_not_claimed_though_an_overrun_is_seen(on_fake, monkeypatch):
    monkeypatch.setenv("FAKE_AIE", "no-views")
    cases = on_fake(DEFAULTS + "".join(map(with_design, ["scale", "clobber", "overrun"])))
    assert verdicts(cases) == {"scale": "passed", "clobber": "input-modified", "overrun": "out-of-bounds"}
    assert cases["scale"]["checks"] == ["poison"]


def test_arguments_references_and_slips(on_fake, project):
    np.savez("in.npz", factor=np.int32([3]), x=np.arange(4096, dtype=np.int32))
    project.kernels("def scale(x, factor): return x * factor")
    project.write("insts.txt", "0")
    cases = on_fake(
        DEFAULTS
        + """
  - {name: scalar, run: {aie: {args: [x, {int32: 3}, out]}}}
  - {name: narrow_scalar, run: {aie: {args: [x, {uint8: 3}, out]}}}
  - {name: in_place, iterations: 2, outputs: {out: {inplace: x}}, run: {aie: {args: [x, factor, out]}}}
  - {name: aligned_offset, inputs: {x: {offset: 16}}}
  - {name: evicted, iterations: 2, reference: {run: {aie: {xclbin: scale_by_adding.xclbin, instructions: insts.bin}}}}
  - {name: file, op: null, inputs: in.npz, reference: {call: "k.py:scale"}, run: {aie: {args: [x, factor, out]}}}
  - {name: odd_offset, inputs: {x: {offset: 1}}}
  - {name: stock, run: null}
  - {name: no_order, op: null, inputs: in.npz, reference: {call: "k.py:scale"}}
  - {name: too_many, run: {aie: {args: [x, factor, out, x, x, x]}}}
  - {name: local, run: {aie: {args: [x, {local: 4}, out]}}}
  - {name: kernel, run: {aie: {kernel: other}}}
  - {name: text, run: {aie: {instructions: insts.txt}}}
""",
        *("-d", "aie"),
    )
    assert list(verdicts(cases).values()) == ["passed"] * 6 + ["skipped"] * 2 + ["setup"] * 5
    assert "other not found" in cases["kernel"]["message"]
