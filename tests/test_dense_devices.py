"""Devices that take no strides still check what a generator returns."""

FAKE = """
import orchestrator

class FakeKernel(orchestrator.Kernel):
    def write(self, buffers):
        if not buffers.inputs["x"].array.flags.c_contiguous:
            raise orchestrator.Unsupported("the fake takes no strides")
        self.buffers = buffers

    def launch(self, count):
        self.buffers.outputs["out"].array[...] = self.buffers.inputs["x"].array

    def read(self, buffers):
        return orchestrator.Readback()

class FakeDevice(orchestrator.Device):
    def describe(self):
        return orchestrator.DeviceInfo("a fake that copies dense tensors")

    def load(self, job):
        return FakeKernel()

@orchestrator.hookimpl
def orchestrator_devices():
    return [orchestrator.DeviceSpec("fake", FakeDevice)]
"""


def test_only_a_layout_that_the_suite_declares_skips_a_case(project):
    project.kernels("""
        def fill(rng, shape, dtype): return rng.random(shape[::-1], dtype).T[::-1]
        def make(rng): return {"x": fill(rng, (4, 6), np.float32)}
    """)
    verdicts = project.verdicts(
        """
        defaults: {op: copy, inputs: "k.py:make", iterations: 2, run: {fake: {}}}
        cases:
          - {name: right}
          - {name: wrong, op: neg}
          - {name: in_place, outputs: {out: {inplace: x}}}
          - {name: reference, run: {fake: null, cpu: {}}, reference: {device: fake}}
          - {name: fill, inputs: {x: {shape: [4, 6], fill: {call: "k.py:fill"}}}}
          - {name: declared, inputs: {x: {shape: [4, 6], strides: [1, 4]}}}
        """,
        plugins=project.write("p.py", FAKE),
    )
    assert list(verdicts.values()) == ["passed", "mismatch", "passed", "passed", "passed", "skipped"]


def test_torch_checks_a_reversed_view(project, needs):
    needs("torch")
    project.kernels("def make(rng, op): return {'x': rng.random(6, np.float32)[::-1]}\ndef same(x): return x + 0")
    verdicts = project.verdicts("""
        cases:
          - {name: c, op: $op, matrix: {op: [copy, neg]}, inputs: "k.py:make", run: {torch: {call: "k.py:same"}}}
    """)
    assert list(verdicts.values()) == ["passed", "mismatch"]
