"""A model's external weights count in the fingerprint, and travel with it."""

import contextlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from packages import require

import orchestrator
from orchestrator_onnxruntime.weights import external_weights

SUITE = """
    cases:
      - name: c
        inputs: {x: {values: [1, 1, 1]}}
        reference: {values: {y: [1, 2, 3]}}
        run: {onnxruntime: {model: m.onnx}}
"""
HEAD = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'


@pytest.fixture
def onnx(project, needs):
    needs("onnxruntime")
    import onnx

    proto = onnx.parser.parse_model(HEAD + "g (float[3] x) => (float[3] y) {y = Mul(x, w)}")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    os.mkdir("w")
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="w/weights.bin", size_threshold=0)
    project.write("s.yaml", SUITE)
    return onnx


def test_changed_weights_are_in_the_fingerprint_and_travel_in_the_bundle(project, onnx):
    check = "import orchestrator as o, sys; assert o.run('s.yaml').exit_status == 0 and 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
    np.float32([1, 2, 4]).tofile("w/weights.bin")
    assert project.verdicts(SUITE) == {"c@onnxruntime": "mismatch"}
    assert "w/weights.bin" in project.summary.header["fingerprint"]["files"]
    shutil.rmtree("w")
    assert [case["kind"] for case in orchestrator.run("results/failures", output="again").cases()] == ["mismatch"]


def test_the_weights_reach_a_dask_host(onnx, tmp_path_factory):
    require("distributed")
    from dask_lab import DaskLab

    with contextlib.closing(DaskLab(tmp_path_factory.mktemp("dask"))) as lab:
        lab.start_worker("a")
        lab.await_workers()
        assert orchestrator.run("s.yaml", scheduler=lab.address).counts["passed"] == 1


def test_weights_are_found_in_attributes_subgraphs_and_functions(project, onnx):
    constant = "Constant <value = float[1] {1}> ()"
    proto = onnx.parser.parse_model(
        f"""{HEAD} g (bool c) => (float[1] y) {{
            a = {constant}
            y = If (c) <then_branch = t () => (float[1] b) {{b = {constant}}},
                        else_branch = e () => (float[1] d) {{d = own.f()}}>
        }}
        <domain: "own", opset_import: ["": 21]> f () => (z) {{z = {constant}}}"""
    )
    nodes = proto.graph.node[0], proto.graph.node[1].attribute[0].g.node[0], proto.functions[0].node[0]
    for name, node in zip("abc", nodes, strict=True):
        node.attribute[0].t.external_data.add(key="location", value=project.write(name, ""))
    proto.metadata_props.add(key="location", value="s.yaml")
    project.write("deep.onnx", proto.SerializeToString())
    assert sorted(external_weights("deep.onnx")) == ["a", "b", "c"]


def test_a_damaged_model_is_left_to_its_case(project, onnx):
    whole = (project.folder / "m.onnx").read_bytes()
    for end in range(len(whole)):
        for damaged in (whole[:end], whole[:end] + b"\xff" + whole[end + 1 :]):
            assert external_weights(project.write("bad.onnx", damaged)) in ([], ["w/weights.bin"])
