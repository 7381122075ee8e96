"""The opencl device, on whichever driver is installed."""

import re

import pytest

import orchestrator

KERNELS = """
    #define EACH(n) int i = get_global_id(0); if (i < (n))
    typedef long index;
    typedef float real;
    kernel void right(global const float *x, global float *out, int n) { EACH(n) out[i] = x[i]; }
    kernel void tail(global const float *x, global float *out, int n) { EACH(n / 8 * 8) out[i] = x[i]; }
    kernel void overrun(global const float *x, global float *out, int n) { EACH(n + 1) out[i] = x[i]; }
    kernel void underrun(global const float *x, global float *out, int n) { EACH(n + 1) out[i - 1] = x[i - 1]; }
    kernel void scribble(global float *x, global float *out, int n) { EACH(n) out[i] = x[i], x[i] = 7; }
    kernel void named(global const real *x, global real *out, index n, real scale) { EACH(n) out[i] = x[i] * scale; }
    kernel void vector(global const float *x, global float *out, float2 v) {}
    kernel void staged(constant float *x, global float *out, local float *own) { own[0] = 0; EACH(100) out[i] = x[i]; }
    kernel __attribute__((reqd_work_group_size(8, 1, 1)))
    void fixed(global const float *x, global float *out, int n) { EACH(n) out[i] = x[i]; }
    kernel void negate(global const ushort *x, global ushort *out, int n, int from, int to, ushort sign) {
        EACH(n) out[i * to] = x[i * from] ^ sign;
    }
"""
DEFAULTS = """
    defaults:
      op: copy
      inputs: {x: {shape: [100]}}
      run: {opencl: {source: k.cl, kernel: right, args: [x, out, {int32: 100}], global: [100], local: [64]}}
"""


@pytest.fixture(autouse=True)
def _opencl(needs):
    needs("opencl")


def test_the_examples_pass_on_the_devices_clock(project, root):
    summary = orchestrator.run(root / "suites/kernels/opencl.yaml", strict=True)
    assert (summary.exit_status, summary.counts["passed"]) == (0, 60)
    time = project.report()["cases"][3]["time"]
    assert time["clock"] == "device"
    assert 1e-7 < time["median"] < 0.5


def test_the_suite_in_the_manual_passes(project, root):
    suite, code = (
        re.search(rf"```{kind}\n(.*?)```", (root / "docs/devices/opencl.md").read_text(), re.DOTALL)[1]
        for kind in ("yaml", "c")
    )
    project.write(re.search(r"source: ([\w.]+)", suite)[1], code)
    assert set(project.verdicts(suite).values()) == {"passed"}


def test_each_kernel_gets_its_verdict(project):
    project.write("k.cl", KERNELS)
    project.write("broken.cl", "kernel void right() {\nundeclared = 1; }")
    suite = """
    cases:
      - {name: right, iterations: 3}
      - {name: tail, run: {opencl: {kernel: tail}}}
      - {name: overrun, run: {opencl: {kernel: overrun}}}
      - {name: underrun, outputs: {out: {offset: 3}}, run: {opencl: {kernel: underrun}}}
      - {name: scribble, run: {opencl: {kernel: scribble}}}
      - {name: broken, run: {opencl: {source: broken.cl}}}
      - {name: flag, run: {opencl: {flags: [-no-such-flag]}}}
      - {name: slip, run: {opencl: {kernel: rihgt}}}
      - {name: few, run: {opencl: {args: null}}}
      - {name: wide, run: {opencl: {args: [x, out, {int64: 100}]}}}
      - {name: named, run: {opencl: {kernel: named, args: [x, out, {int64: 100}, {float32: 1}]}}}
      - {name: narrow, run: {opencl: {kernel: named, args: [x, out, {int32: 100}, {float32: 1}]}}}
      - {name: whole, run: {opencl: {kernel: named, args: [x, out, {int64: 100}, {int32: 1}]}}}
      - {name: vector, run: {opencl: {kernel: vector}}}
      - {name: not-local, run: {opencl: {kernel: staged, args: [x, out, x]}}}
      - {name: greedy, run: {opencl: {kernel: staged, args: [x, out, {local: $(2**30)}]}}}
      - {name: staged, run: {opencl: {kernel: staged, args: [x, out, {local: 4}]}}}
      - {name: crowded, run: {opencl: {local: [65536]}}}
      - {name: flat, run: {opencl: {local: [8, 8]}}}
      - {name: fixed, run: {opencl: {kernel: fixed, local: null}}}
      - {name: unfixed, run: {opencl: {kernel: fixed}}}
      - {name: nothing, run: {opencl: {global: [0]}}}
    """
    expected = {
        "right": ("passed", ""),
        "tail": ("mismatch", "4 of 100 elements were never written"),
        "overrun": ("out-of-bounds", "up to 4 bytes past the end of output 'out'"),
        "underrun": ("out-of-bounds", "in the gaps"),
        "scribble": ("input-modified", "input 'x'"),
        "broken": ("setup", "broken.cl:2:"),
        "flag": ("setup", "no-such-flag"),
        "slip": ("setup", "did you mean 'right'?"),
        "few": ("setup", "takes 3 (float* x, float* out, int n), but is given 2 (x, out)"),
        "wide": ("setup", "takes an integer of 32 bits"),
        "named": ("passed", ""),
        "narrow": ("setup", "(index n) takes an integer of 64 bits"),
        "whole": ("setup", "(real scale) takes a float of 32 bits"),
        "vector": ("setup", "(float2 v) takes an integer or a float of 64 bits"),
        "not-local": ("setup", "takes {local: BYTES}, but is given x"),
        "greedy": ("setup", "bytes of local memory"),
        "staged": ("passed", ""),
        "crowded": ("setup", "this kernel's work-group may hold"),
        "flat": ("setup", "differ in their number of dimensions"),
        "fixed": ("passed", ""),
        "unfixed": ("setup", "must be [8, 1, 1]"),
        "nothing": ("mismatch", "100 of 100 elements were never written"),
    }
    cases = project.run(DEFAULTS + suite)
    for name, (kind, said) in expected.items():
        case = cases[f"{name}@opencl"]
        assert (case.get("kind") or case["status"], said in case.get("message", "")) == (kind, True), case


def test_small_floats_in_any_layout_and_in_place(project):
    project.write("k.cl", KERNELS)
    suite = """
    defaults:
      op: neg
      matrix: {dtype: [float16, bfloat16], offset: [0, 1, 77], n: [0, 9], step: [1, 3, -2]}
      inputs: {x: {shape: [$n], dtype: $dtype, strides: [$step], offset: $offset}}
      run: {opencl: {source: k.cl, kernel: negate, global: [$n], local: [64]}}
    cases:
      - name: apart
        outputs: {out: {strides: [2], offset: $offset}}
        run: {opencl: {args: [x, out, {int32: $n}, {int32: $step}, {int32: 2}, {dtype: $dtype, value: -0.0}]}}
      - name: in-place
        iterations: 2
        outputs: {out: {inplace: x}}
        run: {opencl: {args: [x, out, {int32: $n}, {int32: $step}, {int32: $step}, {uint16: 0x8000}]}}
    """
    assert list(project.verdicts(suite).values()) == ["passed"] * 72


def test_an_edited_header_is_seen_in_a_folder_with_spaces(project):
    kernel = "kernel void right(global T *x, global T *out, int n) { int i = get_global_id(0); if (i < n) out[i] = EDIT(x[i]); }"
    project.write("my kernels/k.cl", f'#include "beside.h"\n{kernel}')
    project.write("my kernels/beside.h", "#include <far.h>")
    run = "{source: my kernels/k.cl, include: [my headers], defines: {T: unsigned int}}"
    for edit, expected in (("x", "passed"), ("~x", "mismatch")):
        project.write("my headers/far.h", f"#define EDIT(x) {edit}")
        assert project.verdicts(DEFAULTS + f"    cases: [{{name: c, run: {{opencl: {run}}}}}]") == {
            "c@opencl": expected
        }


def test_a_target_chooses_the_device(project, monkeypatch):
    said = project.cli("devices", "opencl:0:0", "opencl:0", "opencl:9:9").stdout.splitlines()
    assert [line.split()[1] for line in said] == ["available:", "available:", "not"]
    assert "opencl:0:0 is " in said[2]
    platform = said[0].partition("), opencl")[0].rpartition("(")[2]
    assert project.cli("devices", f"opencl:{platform.split()[0].upper()}").returncode == 0
    (project.folder / "no-drivers").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(project.folder / "no-drivers"))
    assert "no OpenCL driver has a device" in project.cli("devices", "opencl").stdout


FAKE_DRIVER = """
    import orchestrator, pyopencl

    def refuse(*arguments):
        raise pyopencl.RuntimeError("clEnqueueNDRangeKernel failed: OUT_OF_RESOURCES")

    pyopencl.enqueue_nd_range_kernel = refuse

    @orchestrator.hookimpl
    def orchestrator_devices():
        return []
"""


def test_out_of_resources_is_the_suites_fault_only_if_the_work_group_is_too_large(project):
    project.write("k.cl", KERNELS)
    suite = DEFAULTS + "    cases: [{name: fits}, {name: crowded, run: {opencl: {local: [65536]}}}]"
    project.cli("run", project.write("s.yaml", suite), "-p", project.write("fake_driver.py", FAKE_DRIVER))
    assert [case["kind"] for case in project.report()["cases"]] == ["exception", "setup"]
