import json
import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import ml_dtypes
import numpy as np
import pytest

import orchestrator

try:
    import onnx
    from onnx import numpy_helper

    from orchestrator_onnxruntime import values
except ImportError:
    if os.environ.get("CI"):
        raise
    pytest.skip("needs the onnxruntime extra", allow_module_level=True)

ADD = "(float[n, 3] a, float[n, 3] b) => (float[n, 3] y) {y = Add(a, b)}"
CHAIN = "(float[4, 8] x) => (float[4, 8] y) {one = Neg(x)\n two = %s(one)\n three = Mul(two, w)\n y = Add(three, x)}"
ALL_CHECKS = ["poison", "guards", "inputs"]


@pytest.fixture(autouse=True)
def _runtime(needs):
    needs("onnxruntime")


def model(path, graph, *, opset=21, external=False, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    onnx.save(proto, path, save_as_external_data=external, location="weights.bin", size_threshold=0)


def data_set(folder, inputs, outputs, *, named=True):
    os.makedirs(folder)
    for role, tensors in (("input", inputs), ("output", outputs)):
        for number, (name, array) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name if named else None), f"{folder}/{role}_{number}.pb")


def suite(**cases):
    """Each case is its run block and its other keys."""
    lines = (f"  - {{name: {name}, run: {{onnxruntime: {{{run}}}}}, {rest}}}" for name, (run, rest) in cases.items())
    return "\n".join(["cases:", *lines])


def kinds(cases):
    return {id.partition("@")[0]: case.get("kind", case["status"]) for id, case in cases.items()}


def run(project, **cases):
    return {id.partition("@")[0]: case for id, case in project.run(suite(**cases)).items()}


def test_models_against_stored_and_computed_references(project):
    project.kernels(
        "def add(a, b): return a + b\ndef sub(a, b): return a - b\ndef found(x): return np.array(np.nonzero(x))"
    )
    model("add.onnx", ADD)
    model("nonzero.onnx", "(float[9] x) => (int64[1, k] y) {y = NonZero(x)}")
    model("lies.onnx", "(float[n, 3] a, float[n, 3] b) => (float[1, 3] y) {y = Add(a, b)}")
    model(
        "weights/m.onnx",
        "(float[3] x) => (float[3] y) {t = Mul(x, w)\n y = Neg(t)}",
        external=True,
        w=np.float32([1, 2, 3]),
    )
    model("default.onnx", "(float[3] a, float[3] b) => (float[3] y) {y = Add(a, b)}", b=np.float32([1, 2, 3]))
    a, b = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    np.savez("in.npz", b=b, a=a)
    np.savez("out.npz", y=a + b)
    add, sums = "model: add.onnx", "reference: {call: 'k.py:add'}"
    ones = "{values: [1, 1, 1]}"
    cases = run(
        project,
        npz=(add, "inputs: in.npz, reference: {file: out.npz}, iterations: 3"),
        wrong=(add, "inputs: in.npz, reference: {call: 'k.py:sub'}"),
        left_out=(add, f"inputs: {{b: {{shape: [7, 3]}}}}, {sums}, outputs: {{y: {{shape: [7, 3]}}}}"),
        dims=(f"{add}, dims: {{n: 6}}", f"{sums}, outputs: {{y: {{shape: [6, 3]}}}}"),
        broadcast=(add, f"inputs: {{a: {{shape: [1, 3]}}, b: {{shape: [4, 3]}}}}, {sums}"),
        empty=(f"{add}, dims: {{n: 0}}", sums),
        strided=(add, f"inputs: {{a: {{shape: [4, 3], strides: [1, 4]}}, b: {{shape: [4, 3], offset: 1}}}}, {sums}"),
        operator=(add, "op: add, inputs: {a: {shape: [4, 3]}, b: {shape: [4, 3]}}"),
        other_shape=(add, f"{sums}, outputs: {{y: {{shape: [2, 3], dtype: f32}}}}"),
        renamed=(f"{add}, rename: {{a: p, y: z}}", "inputs: {p: {values: [[1, 1, 1]]}, b: {values: [[1, 2, 3]]}}, reference: {values: {z: [[2, 3, 4]]}}"),
        by_data=("model: nonzero.onnx", "inputs: {x: {shape: [9], fill: {arange: -4}}}, reference: {call: 'k.py:found'}, iterations: 2"),
        lies=("model: lies.onnx", f"inputs: in.npz, {sums}"),
        lies_unbound=("model: lies.onnx, bind_outputs: false", f"inputs: in.npz, {sums}"),
        external=("model: weights/m.onnx, all_tensors: true", f"inputs: {{x: {ones}}}, reference: {{values: {{t: [1, 2, 3], y: [-1, -2, -3]}}}}"),
        weight_kept=("model: default.onnx", f"inputs: {{a: {ones}}}, reference: {{values: {{y: [2, 3, 4]}}}}"),
        weight_given=("model: default.onnx", f"inputs: {{a: {ones}, b: {ones}}}, reference: {{values: {{y: [2, 2, 2]}}}}"),
    )  # fmt: skip
    assert kinds(cases) == dict.fromkeys(cases, "passed") | {
        "wrong": "mismatch",
        "other_shape": "shape",
        "lies": "exception",
    }
    assert cases["npz"]["checks"] == ALL_CHECKS
    assert cases["by_data"]["checks"] == ["guards", "inputs"]
    assert "bind_outputs: false" in cases["lies"]["message"]


def test_a_model_is_the_reference_of_another_device(project):
    project.kernels(
        "def add(a, b): return a + b\ndef sub(a, b): return a - b\ndef half(a, b): return (a + b).astype('f2')"
    )
    model("add.onnx", ADD)
    text = """
        defaults:
          inputs: {a: {shape: [4, 3]}, b: {shape: [4, 3]}}
          reference: {device: onnxruntime, run: {onnxruntime: {model: add.onnx}}}
          outputs: {y: {}}
        cases:
          - {name: right, run: {cpu: {call: "k.py:add"}}}
          - {name: wrong, run: {cpu: {call: "k.py:sub"}}}
          - {name: half, run: {cpu: {call: "k.py:half"}}, outputs: {y: {shape: [4, 3], dtype: f16}}}
    """
    assert project.verdicts(text) == {"right": "passed", "wrong": "mismatch", "half": "passed"}


def test_data_set_folders(project):
    one, two = np.ones((1, 3), np.float32), np.full((2, 3), 2, np.float32)
    for name, last in (("good", -two), ("bad", two)):
        model(f"{name}/model.onnx", ADD.replace("Add", "Sub"))
        data_set(f"{name}/test_data_set_0", {"b": one, "a": 3 * one}, {"y": 2 * one})
        data_set(f"{name}/test_data_set_1", {"a": two, "b": 2 * two}, {"y": last}, named=False)
    data_set("lone/test_data_set_0", {"a": one}, {"y": one}, named=False)
    data_set("good/empty/test_data_set_0", {}, {})
    project.write("junk/test_data_set_0/input_0.pb", b"\xff\xff not a tensor")
    good, first = "model: good/model.onnx", "good/test_data_set_0"
    cases = run(
        project,
        good=(good, "inputs: good/test_data_set_*, reference: {file: good/test_data_set_*}"),
        bad=(good, "inputs: bad/test_data_set_*, reference: {file: bad/test_data_set_*}"),
        files=(good, f"inputs: {{a: {{file: {first}, key: a}}, b: {{file: {first}/input_0.pb}}}}, reference: {{file: {first}/output_0.pb}}"),
        nameless=(good, "inputs: lone/test_data_set_0, reference: none"),
        empty=(good, "inputs: good/empty/test_data_set_0, reference: none"),
        junk=(good, "inputs: junk/test_data_set_0, reference: none"),
        other_folder=(good, "inputs: good, reference: none"),
    )  # fmt: skip
    assert kinds(cases) == dict.fromkeys(cases, "setup") | {"good": "passed", "bad": "mismatch", "files": "passed"}
    assert cases["good"]["iterations"] == {"run": 2, "passed": 2}
    for name, said in {
        "bad": "in test_data_set_1",
        "nameless": "input_0.pb has no name",
        "empty": "it has no input_0.pb",
        "junk": "input_0.pb is not an ONNX tensor",
        "other_folder": "only these hold tensors: test_data_set_*/",
    }.items():
        assert said in cases[name]["message"]


def test_every_value_of_the_narrow_types_goes_in_and_comes_out(project):
    types = {"bfloat16": "BFLOAT16", "float8_e4m3fn": "FLOAT8E4M3FN", "int4": "INT4", "uint4": "UINT4"}
    cases = {}
    for dtype, name in types.items():
        number, limit = getattr(onnx.TensorProto, name), ml_dtypes.iinfo(dtype) if "int" in dtype else None
        model(f"{dtype}.onnx", f"({name.lower()}[n] x) => (float[n] wide, {name.lower()}[n] y) {{wide = Cast<to = 1>(x)\n y = Cast<to = {number}>(wide)}}")  # fmt: skip
        # An odd count leaves half of the last byte unused.
        x = np.arange(limit.min, limit.max) if limit else np.arange(256**np.dtype(dtype).itemsize, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)  # fmt: skip
        x = x.astype(dtype)
        data_set(f"{dtype}/test_data_set_0", {"x": x}, {"wide": x.astype(np.float32), "y": x})
        folder = f"{dtype}/test_data_set_0"
        cases[dtype] = f"model: {dtype}.onnx", f"inputs: {folder}, reference: {{file: {folder}}}, tolerance: exact"
    results = run(project, **cases)
    assert kinds(results) == dict.fromkeys(types, "passed")
    assert results["bfloat16"]["checks"] == ALL_CHECKS
    assert results["int4"]["checks"] == []


@hypothesis.given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=6))
def test_strings_survive_as_bytes(texts):
    carried = values.from_strings(np.array(texts, object).reshape(1, -1))
    assert carried.dtype == np.uint8
    assert values.to_strings("x", carried).tolist() == [texts]


def test_layers_name_the_first_that_diverges(project):
    for name, operator in (("a", "Relu"), ("b", "Abs")):
        model(f"{name}.onnx", CHAIN % operator, w=np.float32(2))
    model("c.onnx", (CHAIN % "Relu").replace("two", "two_c").replace("three", "three_c"), w=np.float32(2))
    against = "reference: {run: {onnxruntime: {model: a.onnx, all_tensors: true, optimization: none}}}"
    cases = run(
        project,
        same=("model: a.onnx, all_tensors: true", against),
        diverges=("model: b.onnx, all_tensors: true", against),
        other_names=("model: c.onnx, all_tensors: true", against),
        pattern=("model: c.onnx, all_tensors: true, rename: {'*_c': '*'}", against),
        excused=("model: b.onnx, all_tensors: true", f"{against}, outputs: {{two: {{tolerance: none}}}}"),
    )
    assert kinds(cases) == dict.fromkeys(cases, "passed") | {"diverges": "mismatch", "excused": "mismatch"}
    layers = {name: case["result"]["layers"] for name, case in cases.items()}
    assert layers["same"] == layers["pattern"] == {"compared": 4, "one_sided": 0, "diverging": 0}
    assert layers["other_names"] == {"compared": 2, "one_sided": 4, "diverging": 0}
    assert layers["diverges"] == {"compared": 4, "one_sided": 0, "diverging": 3, "first_diverging": "two"}
    assert layers["excused"]["first_diverging"] == "three"
    assert cases["same"]["checks"] == ALL_CHECKS


def test_outputs_stay_those_of_the_fused_graph(project):
    rng = np.random.default_rng(0)
    graph = "(float[1, 4, 8, 8] x) => (float[1, 4, 6, 6] y) {conv = Conv(x, w)\n y = Mul(conv, k)}"
    model("m.onnx", graph, w=rng.normal(size=(4, 4, 3, 3)).astype("f4"), k=rng.normal(size=(4, 1, 1)).astype("f4"))
    against = "tolerance: bitwise, reference: {run: {onnxruntime: {model: m.onnx, optimization: %s}}}"
    tested = "model: m.onnx, all_tensors: true, optimization: basic"
    cases = run(
        project,
        fused=(tested, against % "basic"),
        fused_unbound=(f"{tested}, bind_outputs: false", against % "basic"),
        unfused=(tested, against % "none"),
    )
    assert kinds(cases) == {"fused": "passed", "fused_unbound": "passed", "unfused": "mismatch"}


def test_faults_of_the_suite_are_setup_and_refusals_are_the_runtimes(project):
    model("add.onnx", ADD)
    model("invalid.onnx", "(float[1] x) => (float[1] y) {y = Add(x, nowhere)}")
    model("refused.onnx", "(int16[2] x) => (int16[2] y) {y = Max(x, x)}")
    model("fails.onnx", "(float[2] x, int64[1] i) => (float[1] y) {y = Gather(x, i)}")
    model("sequence.onnx", "(float[2] x) => (seq(float[2]) y) {y = SequenceConstruct(x)}")
    model("lost/m.onnx", "(float[3] x) => (float[3] y) {y = Mul(x, w)}", external=True, w=np.float32([1, 2, 3]))
    os.remove("lost/weights.bin")
    project.write("junk.onnx", "not a model")
    add, nothing = "model: add.onnx", "reference: none"
    wrong = {
        "junk": ("model: junk.onnx", nothing, "is not an ONNX model"),
        "invalid": ("model: invalid.onnx", nothing, "is not a valid model"),
        "lost": ("model: lost/m.onnx", nothing, "weights.bin"),
        "name": (add, f"inputs: {{c: {{shape: [1, 3]}}}}, {nothing}", "no input 'c'; its inputs are: a, b"),
        "dtype": (add, f"inputs: {{a: {{shape: [1, 3], dtype: i32}}}}, {nothing}", "int32, but the model takes float32"),
        "shape": (add, f"inputs: {{a: {{shape: [1, 4]}}}}, {nothing}", "[1, 4], but the model takes [n, 3]"),
        "dims": (f"{add}, dims: {{m: 2}}", nothing, "no dynamic axis 'm'"),
        "dims_clash": (f"{add}, dims: {{n: 2}}", f"inputs: {{a: {{shape: [1, 3]}}}}, {nothing}", "takes [2, 3]"),
        "rename": (f"{add}, rename: {{q: z}}", nothing, "no tensor 'q'"),
        "rename_clash": (f"{add}, rename: {{a: b}}", nothing, "both 'a' and 'b'"),
        "inplace": (add, f"inputs: {{a: {{shape: [1, 3]}}}}, outputs: {{y: {{inplace: a}}}}, {nothing}", "in place"),
        "output_dtype": (add, f"outputs: {{y: {{dtype: f16}}}}, {nothing}", "as contiguous float32"),
        "build_path": ("model: {build: [mkdir, '{target}'], path: m.onnx}", nothing, "wrote no {target}/m.onnx"),
    }  # fmt: skip
    cases = run(
        project,
        **{name: case[:2] for name, case in wrong.items()},
        refused=("model: refused.onnx", nothing),
        known=("model: refused.onnx", f"{nothing}, xfail: no int16 kernel"),
        fails=("model: fails.onnx", f"inputs: {{i: {{values: [5], dtype: i64}}}}, {nothing}"),
        sequence=("model: sequence.onnx", nothing),
    )
    others = {"refused": "exception", "known": "exception", "fails": "exception", "sequence": "skipped"}
    assert kinds(cases) == dict.fromkeys(wrong, "setup") | others
    assert cases["known"]["status"] == "xfailed"
    for name, (*_, said) in wrong.items():
        assert said in cases[name]["message"]
    assert "inside the target" in project.refusal(suite(a=("model: {build: [mkdir, '{target}'], path: ../x}", nothing)))


def test_no_provider_falls_back_to_the_cpu(project, needs):
    # The CPU build's other provider takes no standard operator, so ONNX Runtime would run every node on the CPU.
    needs("onnxruntime:azure", hardware=True)
    model("add.onnx", ADD)
    text = suite(strict=("model: add.onnx", "reference: none"), allowed=("model: add.onnx, cpu_fallback: true", "reference: none"))  # fmt: skip
    strict, allowed = project.run(text, devices=["onnxruntime:azure"]).values()
    assert (strict["kind"], allowed["kind"]) == ("exception", "exception")
    assert "cpu_fallback: true" in strict["message"]
    assert "takes none of the model's nodes" in allowed["message"]
    for absent in project.run(text, devices=["onnxruntime:nonesuch"]).values():
        assert absent["kind"] == "device"
        assert "no provider 'nonesuch'" in absent["message"]


def on_fake_providers(project, devices):
    """The cases on each of these lab entries, and what the reports say of each."""
    model("add.onnx", ADD)
    model("uncompilable.onnx", ADD)
    model("mixed.onnx", ADD)
    project.write("fake_ep.py", "def get_library_path(): return 'libfake.so'")
    project.write("orchestrator.yaml", json.dumps({"devices": {f"d{n}": entry for n, entry in enumerate(devices)}}))
    blocks = {x: (f"model: {x}.onnx, cpu_fallback: true", "reference: none") for x in ("add", "uncompilable", "mixed")}
    fake, names = Path(__file__).with_name("fake_providers.py"), [f"d{n}" for n in range(len(devices))]
    project.cli("run", project.write("s.yaml", suite(**blocks)), "-p", fake, *(f"-d{name}" for name in names))
    report = project.report()
    return [([x for x in report["cases"] if x["device"] == name], report["devices"][name]) for name in names]


def test_openvino_never_takes_the_cpu_unseen(project):
    def openvino(end="", **options):
        return {"plugin": f"onnxruntime:openvino{end}", "options": {"provider_options": options}}

    named = [openvino(":npu"), openvino(device_type="AUTO:GPU,NPU"), openvino(":gpu.1"), openvino(device_type="CPU")]
    unnamed = [openvino(), openvino(":auto"), openvino(":hetero:npu,cpu"), openvino(":npu", device_id="CPU")]
    results = on_fake_providers(project, named + unnamed)
    verdicts = [[case.get("kind", case["status"]) for case in cases] for cases, _ in results]
    assert verdicts == [["passed", "exception", "exception"]] * 2 + [["passed"] * 3] * 2 + [["device"] * 3] * 4
    assert "`cpu_fallback` cannot allow that" in results[0][0][2]["message"]
    assert results[2][0][2]["result"] == {"cpu_nodes": {"Add": 1}}
    assert [info["hardware"] for _, info in results[:4]] == ["NPU", "AUTO:GPU,NPU", "GPU.1", "CPU"]
    assert "on the CPU" in results[3][1]["description"]


def test_a_plugin_provider_takes_the_cpu_only_when_told_to(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.folder), prepend=os.pathsep)
    targets = ["both", "both:cpu", "host:cpu", "host", "both:1"]
    devices = [{"plugin": f"onnxruntime:{target}", "options": {"package": "fake_ep"}} for target in targets]
    results = on_fake_providers(project, [*devices, {"plugin": "onnxruntime:both", "options": {"package": "absent"}}])
    assert [info.get("hardware") for _, info in results] == ["NPU", "CPU", "CPU", None, None, None]
    assert [cases[0].get("kind") for cases, _ in results] == [None] * 3 + ["device"] * 3
    assert "host:cpu" in results[3][0][0]["message"]


def test_tensorrt_starts_with_its_libraries_and_without_tf32(project):
    ((_, info),) = on_fake_providers(project, [{"plugin": "onnxruntime:tensorrt"}])
    assert info["provider"] == "TensorrtExecutionProvider"


def test_threads_are_an_option(project):
    model("add.onnx", ADD)
    project.write("orchestrator.yaml", "devices: {wide: {plugin: onnxruntime, options: {threads: 5}}}")
    project.kernels("def count(actual, expected, inputs): return {'threads': len(os.listdir('/proc/self/task'))}")
    text = suite(
        a=("model: add.onnx", "reference: none, tolerance: {call: 'k.py:count'}, expect: [result.threads > 0]")
    )
    one, five = (project.run(text, devices=[x])[f"a@{x}"]["result"]["threads"] for x in ("onnxruntime", "wide"))
    assert five - one == 4


def test_the_example_suite_passes(project, root):
    orchestrator.run(root / "suites/kernels/onnx.yaml", strict=True)
    assert [case["status"] for case in project.report()["cases"]] == ["passed"] * 3


def test_the_table_lists_all_of_the_node_tests(root):
    folder = root / "suites/conformance/onnx"
    made = subprocess.run([sys.executable, folder / "node_tests.py", "table"], capture_output=True, text=True)
    assert made.stdout == (folder / "_tests.yaml").read_text(), made.stderr
    assert made.stdout.count("opset:") > 2000


def test_node_tests_of_every_kind_of_value(project, root):
    where = "matches(test, '^(string_|cast_.*(INT2|FLOAT8E5M2)_|constant$|if|identity|max_int)')"
    assert project.cli("run", root / "suites/conformance/onnx.yaml", "--where", where).returncode == 0
    statuses = {case["axes"]["test"]: case["status"] for case in project.report()["cases"]}
    assert {statuses[x] for x in ("string_split_basic", "cast_INT2_to_FLOAT", "constant", "if")} == {"passed"}
    assert (statuses["max_int16"], statuses["identity_sequence"]) == ("xfailed", "skipped")
