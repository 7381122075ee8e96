"""The `cvitek` device, on the vendor's simulator."""

import hashlib
import math
import os
import re
import shutil
import struct
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestrator
from orchestrator_cvitek.container import inspect
from orchestrator_cvitek.conversion import lowered
from orchestrator_cvitek.model import Tensor
from orchestrator_cvitek.release import DIGESTS
from orchestrator_cvitek.runtime import locate

DATA = Path(__file__).parents[2] / "suites/vendors/cvitek"
BUILDS = ["cv181x_bf16", "cv183x_bf16", "cv183x_int8", "cv183x_int8_qio"]
CONV = """
defaults:
  inputs: conv_in.npz
  run: {cvitek: {model: conv_cv183x_int8_qio.cvimodel}}
  reference: {file: conv_cv183x_int8_qio_out.npz}
  tolerance: bitwise
cases:
"""
CAST = "op: cast, params: {to: bfloat16, rounding: truncate}, tolerance: bitwise"


@pytest.fixture
def bench(project, needs):
    """A project that has the models."""
    needs("cvitek")
    shutil.copytree(DATA, project.folder, dirs_exist_ok=True)
    return project


@pytest.fixture
def libraries(bench):
    return Path(locate(None)).parent


def stored(name):
    with np.load(DATA / name) as file:
        return dict(file)


def signed(data):
    """With the MD5 made right again."""
    return data[:14] + hashlib.md5(data[48:]).digest() + data[30:]


def assert_endings(cases, expected):
    """Each case's kind, or its status, and a part of its message."""
    endings = {id.partition("@")[0]: f"{c.get('kind', c['status'])}: {c.get('message', '')}" for id, c in cases.items()}
    assert endings.keys() == expected.keys()
    assert {id: ending for id, ending in endings.items() if not re.match(expected[id], ending, re.DOTALL)} == {}


def test_the_vendor_suites_pass_and_save_the_raw_outputs(bench, root):
    summary = orchestrator.run(sorted(root.glob("suites/vendors/cvitek*.yaml")), strict=True, keep=True, jobs=1)
    assert (summary.exit_status, summary.counts["passed"], summary.counts["skipped"]) == (0, 25, 0)
    cases = bench.report()["cases"]
    assert {case["time"]["clock"] for case in cases} == {"simulator"}
    assert {(case["suite"], *case["checks"]) for case in cases} == {
        ("cvitek", "poison"),
        ("cvitek_cast", "poison", "guards", "inputs"),
    }
    raw = [case for case in cases if case["name"] == "raw"]
    assert {case["axes"]["build"] for case in raw} == set(BUILDS)
    for case in raw:
        assert case["iterations"] == {"run": 5, "passed": 5}
        ((name, expected),) = stored(f"conv_{case['axes']['build']}_out.npz").items()
        with np.load(bench.folder / "results" / case["artifacts"][0] / "outputs.npz") as saved:
            assert (saved[name].dtype, saved[name].tobytes()) == (expected.dtype, expected.tobytes())


def test_the_manual_works(bench, root, libraries):
    models, cast, lab, _ = re.findall(r"```yaml\n(.*?)```", (root / "docs/devices/cvitek.md").read_text(), re.DOTALL)
    shutil.copytree(libraries, "sdk/lib")
    bench.write("orchestrator.yaml", lab)
    summary = orchestrator.run([bench.write("a.yaml", models), bench.write("b.yaml", cast)], strict=True, jobs=1)
    assert (summary.exit_status, summary.counts["passed"]) == (0, 4)
    one_chip = bench.run(
        CONV
        + "- {name: other}\n- {name: own, run: {cvitek: {model: conv_cv181x_bf16.cvimodel}}, reference: {file: conv_cv181x_bf16_out.npz}}",
        devices=["board"],
        jobs=1,
    )
    assert_endings(one_chip, {"other": "skipped: the model is for cv183x, and this device is cv181x", "own": "passed"})
    assert bench.report()["devices"]["board"]["library"] == str(bench.folder / "sdk/lib/libcviruntime.so")


def test_wrong_models_references_and_inputs_do_not_pass(bench):
    x, y, raw = (
        stored("conv_in.npz")["x"],
        stored("conv_onnx_ref.npz")["y"],
        stored("conv_cv183x_int8_qio_out.npz")["y_Relu"],
    )
    one = np.arange(y.size).reshape(y.shape) == 77
    np.savez("off.npz", y_Relu=raw + one.astype(np.int8))
    np.savez("nan.npz", y_Relu=np.where(one, np.nan, y))
    np.savez("shifted.npz", y_Relu=y + np.float32(0.1))
    np.savez("unscaled.npz", y_Relu=raw.astype(np.float32))
    np.savez("fortran.npz", x=np.asfortranarray(x, np.float64))
    np.savez("nhwc.npz", x=x.transpose(0, 2, 3, 1))
    np.savez("extra.npz", x=x, w=x)
    np.savez("half.npz", z=np.ones((1, 16), np.float32))
    pair = "run: {cvitek: {model: pair.cvimodel}}, reference: none"
    cases = bench.run(CONV + f"""
- {{name: fortran, inputs: fortran.npz}}
- {{name: model, run: {{cvitek: {{model: conv_cv183x_int8.cvimodel}}}}, reference: {{file: conv_cv183x_bf16_out.npz}}}}
- {{name: off, reference: {{file: off.npz}}, iterations: 3}}
- {{name: unnamed, reference: {{file: conv_onnx_ref.npz}}}}
- {{name: nan, reference: {{file: nan.npz}}, tolerance: {{cosine: 0.5}}}}
- {{name: correlated, reference: {{file: shifted.npz}}, tolerance: {{correlation: 0.999}}}}
- {{name: cosine, reference: {{file: shifted.npz}}, tolerance: {{cosine: 0.999}}}}
- {{name: unscaled, reference: {{file: unscaled.npz}}, tolerance: {{euclidean: 0.9}}}}
- {{name: expectation, expect: [result.chip == "cv181x"]}}
- {{name: nhwc, inputs: nhwc.npz}}
- {{name: flat, inputs: {{x: {{shape: [192]}}}}}}
- {{name: unsigned, inputs: {{x: {{shape: [1, 3, 8, 8], dtype: uint8}}}}}}
- {{name: extra, inputs: extra.npz}}
- {{name: half, inputs: half.npz, {pair}}}
- {{name: reshaped, outputs: {{y_Relu: {{shape: [1, 8, 8, 4]}}}}}}
- {{name: retyped, outputs: {{y_Relu: {{dtype: uint8}}}}}}
- {{name: output, outputs: {{y: {{}}}}}}
- {{name: rename, run: {{cvitek: {{rename: {{y_relu: y}}}}}}}}
- {{name: clash, run: {{cvitek: {{rename: {{y_Relu: x}}}}}}}}
- {{name: modelless, run: {{cvitek: {{model: null, async: true}}}}}}
""", jobs=1)  # fmt: skip
    assert_endings(
        cases,
        {
            "fortran": "passed",
            "model": "mismatch",
            "off": "mismatch: y_Relu: 1 of 256",
            "unnamed": "missing-output",
            "nan": "mismatch",
            "correlated": "passed",
            "cosine": "mismatch: .*cosine",
            "unscaled": "mismatch: .*euclidean",
            "expectation": "expectation: .*cv183x",
            "nhwc": r"setup: input 'x' has the shape \[1, 8, 8, 3\], but the model's is \[1, 3, 8, 8\]",
            "flat": "setup: input 'x' has the shape",
            "unsigned": "setup: input 'x' is uint8, but the model takes int8",
            "extra": "setup: the model has no input 'w'",
            "half": "setup: input 'a' is missing: the model takes z, a",
            "reshaped": "setup: output 'y_Relu' has the shape",
            "retyped": "setup: output 'y_Relu' is to be uint8",
            "output": "setup: the model has no output 'y', only y_Relu",
            "rename": "setup: .*did you mean 'y_Relu'",
            "clash": "setup: `rename` leaves 2 tensors with the name 'x'",
            "modelless": "setup: cvitek needs `model`",
        },
    )
    assert cases["off@cvitek"]["iterations"] == {"run": 3, "passed": 0}


def test_a_damaged_model_is_named_and_the_run_goes_on(bench):
    good = (DATA / "conv_cv183x_int8_qio.cvimodel").read_bytes()
    damage = {
        "blank": (b"", "is not a cvimodel"),
        "onnx": ((DATA / "conv.onnx").read_bytes(), "is not a cvimodel"),
        "stub": (good[:20], "within its header"),
        "cut": (good[:500], "has 500 bytes, and its header calls for at least 968"),
        "flipped": (good[:-9] + bytes([good[-9] ^ 1]) + good[-8:], "MD5"),
        "combined": ((DATA / "pair.cvimodel").read_bytes()[:-1], "has 3,431 bytes, and should have 3,432"),
        "alien": (good[:30] + b"bm1684" + good[36:], "is for the chip 'bm1684'"),
        "relabelled": (good[:30] + b"cv181x" + good[36:], "says cv181x, but it was compiled for cv183x"),
        "junk": (signed(good[:48] + b"\xff" * 4 + good[52:]), "cannot be read"),
    }
    for name, (data, _) in damage.items():
        bench.write(f"{name}.cvimodel", data)
    cases = [f"- {{name: {name}, run: {{cvitek: {{model: {name}.cvimodel}}}}}}" for name in damage]
    cases += ["- {name: program, run: {cvitek: {program: 1}}}", "- {name: good, run: {cvitek: {program: 0.0}}}"]
    expected = {name: f"setup: .*{name}.cvimodel.*{cause}" for name, (_, cause) in damage.items()}
    expected |= {"program": "setup: there is no program 1 in .*, which has 1", "good": "passed"}
    assert_endings(bench.run(CONV + "\n".join(cases), jobs=1), expected)
    assert "program" in bench.refusal(CONV + "- {name: c, run: {cvitek: {program: -1}}}")


def test_what_a_model_does_to_memory_is_seen(bench):
    """In these copies, a tensor is declared in another memory region than the one that the commands use."""

    def moved(name, model, regions):
        data = (DATA / model).read_bytes()
        offsets = {struct.pack("<q", old << 40): struct.pack("<q", new << 40) for old, new in regions.items()}
        end = 48 + struct.unpack_from("<I", data, 8)[0]
        body = b"".join(offsets.get(data[at : at + 8], data[at : at + 8]) for at in range(48, end, 8))
        bench.write(name, signed(data[:48] + body + data[end:]))

    moved("idle.cvimodel", "conv_cv183x_int8_qio.cvimodel", {4: 7})
    moved("swapped.cvimodel", "conv_cv183x_bf16.cvimodel", {3: 4, 4: 3})
    bench.kernels("def view(x): return {'v_Flatten': x.reshape(1, 32, 1, 1), 'r_Relu': np.maximum(x, 0)}")
    cases = bench.run(CONV + """
- {name: idle, run: {cvitek: {model: idle.cvimodel}}, reference: none}
- {name: swapped, run: {cvitek: {model: swapped.cvimodel}}, reference: none}
- {name: view, run: {cvitek: {model: view.cvimodel}}, inputs: {x: {shape: [1, 2, 4, 4], dtype: bf16}}, reference: {call: "k.py:view"}, tolerance: exact}
""", jobs=1)  # fmt: skip
    assert_endings(
        cases,
        {"idle": "mismatch: .*256 of 256 elements were never written", "swapped": "input-modified", "view": "passed"},
    )


def test_layouts_layers_and_chips_in_one_worker(bench):
    bench.kernels("""
        import references
        def cut(x): return (x.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
        def truncated(z, a): return {"a": cut(a).reshape(1, 16, 1, 1), "r_Relu": np.maximum(cut(a), 0).reshape(1, 16, 1, 1)}
        def relu(x): return {"y_Relu_f32": np.maximum(x, 0)}
        def aligned(x_raw): return {"y_MaxPool_f32": references.image(x_raw[..., :8])["y"]}
        def quantized(x): return {"x": x, "y_Relu": np.load("conv_onnx_ref.npz")["y"]}
        def astray(x): return {name: each + 0.5 for name, each in references.chain(x).items()}
    """)
    cases = bench.run(f"""
        cases:
        - {{name: truncated, run: {{cvitek: {{model: pair.cvimodel, all_tensors: true}}}}, outputs: {{d_Sub: {{tolerance: none}}}}, reference: {{call: "k.py:truncated"}}, tolerance: exact}}
        - {{name: five, run: {{cvitek: {{model: five.cvimodel}}}}, inputs: {{x: {{shape: [1, 2, 3, 4, 5], dtype: bf16}}}}, outputs: {{"*": {{shape: [1, 2, 3, 4, 5]}}}}, reference: {{call: "k.py:relu"}}, tolerance: exact}}
        - {{name: cast, {CAST}, inputs: {{x: {{shape: [99]}}}}, run: {{cvitek: {{}}}}}}
        - {{name: aligned, run: {{cvitek: {{model: aligned.cvimodel}}}}, inputs: {{x_raw: {{shape: [1, 3, 8, 64], dtype: u8}}}}, reference: {{call: "k.py:aligned"}}, tolerance: {{rtol: 0.01}}}}
        - {{name: unpadded, run: {{cvitek: {{model: aligned.cvimodel}}}}, inputs: {{x_raw: {{shape: [1, 3, 8, 8], dtype: u8}}}}, reference: none}}
        - {{name: quantized, run: {{cvitek: {{model: conv_cv183x_int8_qio.cvimodel, all_tensors: true}}}}, inputs: conv_in.npz, outputs: {{x: {{tolerance: {{atol: 0.004}}}}}}, reference: {{call: "k.py:quantized"}}, tolerance: {{atol: 0.03}}}}
        - {{name: astray, run: {{cvitek: {{model: chain.cvimodel, all_tensors: true, rename: {{a_AveragePool_f32: y}}}}}}, outputs: {{y: {{}}}}, reference: {{call: "k.py:astray"}}, tolerance: {{rtol: 0.02}}}}
        - {{name: int8, run: {{cvitek: {{model: conv_cv183x_int8_qio.cvimodel}}}}, reference: {{run: {{cvitek: {{model: conv_cv181x_bf16.cvimodel, rename: {{y_Relu_f32: y_Relu}}}}}}}}, tolerance: {{cosine: 0.999, euclidean: 0.97}}}}
    """, jobs=1)  # fmt: skip
    expected = dict.fromkeys(["truncated", "five", "cast", "aligned", "quantized", "int8"], "passed")
    expected["unpadded"] = "setup: input 'x_raw' has 192 elements, but the model's aligned image has 1,536"
    expected["astray"] = "mismatch: the first layer that diverges is 'z_MaxPool'"
    assert_endings(cases, expected)


def test_a_model_is_loaded_once_and_again_when_it_changes(bench):
    shutil.copy("conv_cv183x_int8.cvimodel", "m.cvimodel")
    bench.kernels("""
        import shutil
        def inputs(rng, n):
            if n == 3:
                shutil.copy("conv_cv183x_bf16.cvimodel", "m.cvimodel")
            return dict(np.load("conv_in.npz"))
    """)
    case = "- {name: c, matrix: {n: [1, 2, 3]}, inputs: 'k.py:inputs', run: {cvitek: {model: m.cvimodel}}, reference: {file: conv_cv183x_int8_out.npz}}"
    endings = [(each["status"], "Build at" in each["log"]) for each in bench.run(CONV + case, jobs=1).values()]
    assert endings == [("passed", True), ("passed", False), ("failed", True)]


def test_the_cast_is_right_on_every_chip_at_the_edges_of_a_descriptor(bench):
    shapes = "[[], [0], [1], [32767], [32768], [32769], [65536], [65537], [70000, 1, 1, 1], [1, 1, 300, 500]]"
    # As the reference of the processor's own cast, all the chips share one worker.
    cases = bench.run(f"""
        cases:
        - {{name: c, {CAST}, matrix: {{s: {shapes}, chip: [cv180x, cv181x, cv182x, cv183x]}},
           inputs: {{x: {{shape: $s, fill: {{bits: 0x7f800001 + i * 2654435761}}}}}},
           reference: {{device: "cvitek:$chip"}}, expect: [reference.result.chip == chip]}}
    """, jobs=1)  # fmt: skip
    assert [case["status"] for case in cases.values()] == ["passed"] * 40


def test_other_operators_and_casts_are_skipped(bench):
    cases = bench.run(f"""
        defaults: {{op: cast, inputs: {{x: {{shape: [4, 4]}}}}}}
        cases:
        - {{name: relu, op: relu}}
        - {{name: nearest, params: {{to: bf16}}}}
        - {{name: half, params: {{to: f16, rounding: truncate}}}}
        - {{name: saturating, params: {{to: bf16, rounding: truncate, saturate: true}}}}
        - {{name: double, {CAST}, inputs: {{x: {{dtype: f64}}}}}}
        - {{name: strided, {CAST}, inputs: {{x: {{strides: [1, 4]}}}}}}
        - {{name: offset, {CAST}, inputs: {{x: {{offset: 3}}}}}}
    """, devices=["cvitek"], jobs=1)  # fmt: skip
    assert [case["status"] for case in cases.values()] == ["skipped"] * 6 + ["passed"]


def test_an_unchecked_build_runs_models_but_not_the_cast(bench, libraries, monkeypatch):
    shutil.copytree(libraries, "other")
    with open("other/libcvikernel.so", "ab") as library:
        library.write(b"\0")
    monkeypatch.setenv("CVITEK_RUNTIME", "other")
    cast = f"- {{name: cast, {CAST}, reference: null, run: null}}"
    cases = bench.run(CONV + f"- {{name: model}}\n{cast}", devices=["cvitek"], jobs=1)
    assert_endings(cases, {"model": "passed", "cast": "setup: the stock cast relies on the inner layout"})


def test_a_named_place_without_the_runtime_is_not_passed_over(project, monkeypatch):
    monkeypatch.setenv("CVITEK_RUNTIME", str(project.folder))
    said = " ".join(project.cli("devices", "cvitek").stdout.split())
    assert "not available: $CVITEK_RUNTIME names" in said
    assert "python -m orchestrator_cvitek" in said


# Hides the simulator behind a board's interface. It refuses a forward unless the cache was flushed since the last.
FAKE_BOARD = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static int counting, flushed;
#define PASS(name, before) long name(long a, long b, long c, long d, long e, long f) { before; \
    return ((long (*)(long, ...))dlsym(dlopen(REAL, RTLD_NOW | RTLD_DEEPBIND), #name))(a, b, c, d, e, f); }
static void count(void) {
    char path[4096];
    sprintf(path, "%s_des.csv", getenv("TPU_PMUBUF_OUTPUT_FILE"));
    fclose(fopen(path, "w"));
}
PASS(CVI_NN_RegisterModelFromBuffer, counting = atoi(getenv("TPU_ENABLE_PMU")); unsetenv("TPU_ENABLE_PMU"))
PASS(CVI_RT_MemFlush, flushed++)
PASS(CVI_NN_Forward, if (flushed < 2) return -1; flushed = 0; if (counting) count())
"""


def test_a_fake_board_gets_flushes_and_gives_its_counters(bench, libraries):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    real = libraries / "libcviruntime.so"
    plain = {
        name
        for name in re.findall(r'"(CVI_\w+)":', Path(locate.__code__.co_filename).read_text())
        if name not in FAKE_BOARD
    }
    bench.write("fake.c", FAKE_BOARD + "".join(f"PASS({name}, )\n" for name in plain))
    subprocess.run(
        ["cc", "-shared", "-fPIC", f'-DREAL="{real}"', "fake.c", "-o", "libcviruntime.so", "-ldl"], check=True
    )
    lab = "devices:\n  board: {plugin: cvitek, options: {runtime: .}, env: {TPU_DEV: fake.c}}\n  off: {plugin: cvitek, options: {runtime: .}, env: {TPU_DEV: absent}}"
    bench.write("orchestrator.yaml", lab)
    suite = CONV + "- {name: counted, run: {cvitek: {pmu: true}}, iterations: 2}\n- {name: plain}"
    cases = bench.run(suite, devices=["board", "cvitek", "off"], jobs=1)
    counted, plain, simulated = cases["counted@board"], cases["plain@board"], cases["counted@cvitek"]
    assert [case["status"] for case in (counted, plain, simulated)] == ["passed"] * 3
    assert (counted["time"]["clock"], counted["result"]["pmu"], simulated["result"]["pmu"]) == (
        "host",
        ["pmu_des.csv"],
        [],
    )
    assert (bench.folder / "results" / counted["artifacts"][0] / "pmu_des.csv").exists()
    assert "artifacts" not in plain
    assert any("absent cannot be opened" in case["message"] for id, case in cases.items() if id.endswith("@off"))


# Preloaded under the real runtime: from the given command buffer on, or for that one alone, the TPU does nothing.
FAKE_DEAD_TPU = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
static int runs, copies_to_stderr;
int CVI_RT_RunCmdbufEx(void *a, void *b, void *c) {
    if (++runs >= atoi(getenv("FIRST")) && runs <= atoi(getenv("LAST"))) return -1;
    Dl_info caller;
    dladdr(__builtin_return_address(0), &caller);
    void *real = dlsym(dlopen(caller.dli_fname, RTLD_NOW | RTLD_NOLOAD), "CVI_RT_RunCmdbufEx");
    return ((int (*)(void *, void *, void *))real)(a, b, c);
}
#ifdef SYSLOG  // The runtime's messages go where a board's build sends them.
void openlog(const char *name, int options, int facility) { copies_to_stderr = options & LOG_PERROR; }
int __printf_chk(int flag, const char *format, ...) {
    va_list values;
    va_start(values, format);
    return copies_to_stderr ? vfprintf(stderr, format, values) : 0;
}
#endif
"""


@pytest.mark.parametrize("log", ["STDOUT", "SYSLOG"])
def test_a_dead_tpu_is_a_device_error(bench, log):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    bench.write("fake.c", FAKE_DEAD_TPU)
    subprocess.run(["cc", "-shared", "-fPIC", f"-D{log}", "fake.c", "-o", "fake.so", "-ldl"], check=True)
    env = f"LD_PRELOAD: {bench.folder}/fake.so, FIRST: '%d', LAST: '%d'"
    lives = {"sound": (0, 0), "dies": (2, 10**6), "stumbles": (4, 4)}
    entries = "".join(f"  {name}: {{plugin: cvitek, env: {{{env % span}}}}}\n" for name, span in lives.items())
    bench.write("orchestrator.yaml", f"devices:\n{entries}")
    suite = """
- {name: plain, iterations: 2, where: device != "stumbles"}
- {name: async, iterations: 2, where: device == "dies", run: {cvitek: {async: true}}}
- {name: timed, where: device == "stumbles", benchmark: {seconds: 0.1}}
"""
    cases = bench.run(CONV + suite, devices=list(lives), jobs=1)
    assert {id: case.get("kind") for id, case in cases.items()} == {
        "plain@sound": None,
        "plain@dies": "device",
        "async@dies": "device",
        "timed@stumbles": "device",
    }
    assert "run cmdbuf failed" in cases["timed@stumbles"]["message"]


def test_fetching_needs_no_download_when_the_libraries_are_there(bench, libraries):
    def fetch():
        offline = {**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(bench.folder)}
        command = [sys.executable, "-m", "orchestrator_cvitek", "copy"]
        return subprocess.run(command, env=offline, capture_output=True, text=True)

    shutil.copytree(libraries, "copy")
    assert fetch().returncode == 0
    bench.write("copy/libcvicmodel.so", b"cut short")
    failed = fetch()
    assert (failed.returncode, "pip could not download" in failed.stderr) == (1, True)
    assert sorted(os.listdir("copy")) == sorted(DIGESTS)


@given(
    st.floats(width=32, allow_nan=False) | st.integers(-600, 600).map(lambda n: n / 2) | st.just(0.49999997),
    st.sampled_from([1.0, 0.5, 127.0, 42.333332]),
    st.integers(-128, 128),
    st.sampled_from([np.int8, np.uint8]),
)
def test_quantizing_rounds_half_away_and_clamps_both_ends(x, scale, zero_point, dtype):
    with np.errstate(over="ignore"):
        product = float(np.float32(x) * np.float32(scale))
        (actual,) = lowered("x", np.array([x]), Tensor(np.empty(1, dtype), scale, zero_point, False))
    size = math.floor(Fraction(min(abs(product), 1000)) + Fraction(1, 2))
    expected = (size if product > 0 else -size) + zero_point
    assert actual == min(max(expected, np.iinfo(dtype).min), np.iinfo(dtype).max)


def test_other_conversions_keep_the_values_or_refuse():
    def lower(values, dtype):
        return lowered("x", np.array(values), Tensor(np.empty(0, orchestrator.numpy_dtype(dtype)), 1.0, 0, False))

    assert lower([0, 65535], "uint16").tolist() == [0, 65535]
    assert lower(np.array([0x3FC0], np.uint16), "bfloat16").tolist() == [1.5]
    for values, dtype in (([-1], "uint16"), ([0.5], "int32"), ([math.nan], "int8"), ([1], "float32"), ([1], "int8")):
        with pytest.raises(orchestrator.SetupError):
            lower(values, dtype)


@given(
    st.sampled_from(["conv_cv183x_int8.cvimodel", "pair.cvimodel"]),
    st.integers(0, 60) | st.integers(0, 2687),
    st.integers(1, 255),
)
def test_a_changed_byte_or_a_cut_is_refused_unless_nothing_can_show_it(model, place, flip):
    good = (DATA / model).read_bytes()
    with pytest.raises(orchestrator.SetupError):
        inspect(good[:place], model)
    try:
        contents = inspect(good[:place] + bytes([good[place] ^ flip]) + good[place + 1 :], model)
    except orchestrator.SetupError:
        return
    assert contents.chip == inspect(good, model).chip
    unread = place in (12, 13) or 37 <= place < 48  # the version, and what follows the chip's name
    assert unread or model == "pair.cvimodel"
