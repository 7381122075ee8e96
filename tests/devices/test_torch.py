"""The `torch` device. Importing PyTorch is slow, so many cases share a run."""

import ctypes
import importlib.util
import os
import re
import types

import numpy as np
import pytest

import orchestrator

KERNELS = """
    import torch

    def right(x): return -x
    def writes(x, out): torch.neg(x, out=out)
    def skips_tail(x, out): out[:-1] = -x[:-1]
    def overruns(x, out): out.as_strided([len(out) + 1], [1]).copy_(torch.cat([-x, x[:1]]))
    def changes_input(x): return x.neg_().clone()
    def wrong_dtype(x): return -x.double()
    def wrong_shape(x): return -x[None]
    def raises(x): return x @ x[:2]
    def in_place(x): return x.neg_()
    def same(x): return x.clone()
    def pair(x): return x.max(0)
    def figures(x, gain): return {"out": x * gain, "peak": x.max().bfloat16(), "device": x.device.type}
    def strides(x, out): out.copy_(-x); return {"strides": [*x.stride(), *out.stride()]}
    def by_name(b, a): return a - b
    def float4(x): return x.clone().view(torch.float4_e2m1fn_x2)
    def gradient(x): return torch.autograd.grad(x.requires_grad_().square().sum(), x)

    def tires(x, calls=[]):
        out = torch.empty_like(x)
        if len(x) not in calls:
            torch.neg(x, out=out)
        calls.append(len(x))
        return out

    def all_nan(actual, expected, inputs): assert np.isnan(actual).all()
    def empty(x):
        torch.neg(x)
        return torch.empty_like(x)

    def meddles(x):
        torch.set_float32_matmul_precision("medium")
        torch.backends.fp32_precision = torch.backends.cudnn.conv.fp32_precision = "tf32"
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = True
        torch.backends.cuda.enable_flash_sdp(False)
        torch.backends.mkldnn.enabled = False
        torch.set_default_dtype(torch.float64)
        torch.set_default_device("meta")
        torch.set_grad_enabled(False)
        torch.set_autocast_enabled("cpu", True)
        torch.set_num_threads(3)
        return -x

    def state(x):
        backends = torch.backends
        return {
            "out": -x,
            "tf32": [backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32, backends.cudnn.conv.fp32_precision == "tf32"],
            "reduced": backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
            "threads": torch.get_num_threads(),
            "rest": repr([backends.mkldnn.matmul.fp32_precision, backends.cuda.flash_sdp_enabled(), backends.mkldnn.enabled,
                          torch.rand(1), torch.get_default_dtype(), torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")]),
        }
"""
CALLS = """
    defaults: {inputs: {x: {shape: [257]}}}
    cases:
      - {name: returns, op: neg, matrix: {k: [right, changes_input, wrong_dtype, wrong_shape, raises]}, run: {torch: {call: "k.py:$k"}}}
      - {name: writes, op: neg, matrix: {k: [writes, skips_tail, overruns]}, run: {torch: {call: "k.py:$k", writes_outputs: true}}}
      - {name: in-place, op: neg, iterations: 2, outputs: {out: {inplace: x}}, run: {torch: {call: "k.py:in_place"}}}
      - name: stale
        op: neg
        matrix: {n: [3, 257, 70000, 3000000]}
        warmup: 1
        inputs: {x: {shape: [$n]}}
        run: {torch: {call: "k.py:tires"}}
      - name: empty-is-poisoned
        matrix: {n: [3, 257, 70000]}
        warmup: 1
        inputs: {x: {shape: [$n]}}
        reference: none
        tolerance: {call: "k.py:all_nan"}
        run: {torch: {call: "k.py:empty"}}
"""
CALL_VERDICTS = [
    *["passed", "input-modified", "dtype", "shape", "exception"],
    *["passed", "mismatch", "out-of-bounds"],
    "passed",
    *["mismatch"] * 4,
    *["passed"] * 3,
]


@pytest.fixture(autouse=True)
def kernels(needs, project):
    needs("torch:cpu")
    project.kernels(KERNELS)


@pytest.fixture
def triton(monkeypatch, tmp_path):
    if not importlib.util.find_spec("triton"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Triton is not installed")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))


def verdicts(cases):
    return [case.get("kind") or case["status"] for case in cases]


def test_right_kernels_pass_and_each_fault_is_named(project):
    cases = project.run(CALLS, devices="torch:cpu", jobs=1)
    assert verdicts(cases.values()) == CALL_VERDICTS
    assert cases["writes[k=writes]@torch:cpu"]["checks"] == ["poison", "guards", "inputs"]


def test_what_functions_take_and_return(project):
    np.savez("in.npz", a=np.float32([5, 7]), b=np.float32([1, 2]))
    cases = project.run(
        """
        cases:
          - name: dtypes
            op: copy
            matrix:
              dtype: [bool, int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64, complex64,
                      complex128, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu]
              shape: [[], [0, 2], [5, 3]]
            inputs: {x: {shape: $shape, dtype: $dtype}}
            tolerance: bitwise
            run: {torch: {call: "k.py:same"}}
          - {name: packed, op: copy, inputs: {x: {shape: [8], dtype: float4_e2m1fn, packed: true}}, outputs: {out: {packed: true}}, run: {torch: {call: "k.py:float4"}}}
          - {name: tuple, inputs: {x: {values: [1, 9, 3]}}, outputs: {top: {}, at: {}}, reference: {values: {top: 9, at: 1}}, run: {torch: {call: "k.py:pair"}}}
          - name: dict
            inputs: {x: {values: [1, 2]}}
            reference: {values: {out: [3, 6]}}
            run: {torch: {call: "k.py:figures", params: {gain: 3}}}
            expect: [result.peak == 2, result.device == "cpu"]
          - name: strides
            op: neg
            inputs: {x: {shape: [3, 4], strides: [1, 5], offset: 1}}
            outputs: {out: {strides: [9, 2]}}
            run: {torch: {call: "k.py:strides", writes_outputs: true}}
            expect: ["result.strides == [1, 5, 9, 2]"]
          - {name: file, inputs: in.npz, reference: {values: {out: [4, 5]}}, run: {torch: {call: "k.py:by_name"}}}
          - {name: gradient, iterations: 2, inputs: {x: {values: [1, 2]}}, reference: {values: {out: [2, 4]}}, run: {torch: {call: "k.py:gradient"}}}
          - {name: against-stock, op: neg, inputs: {x: {shape: [9]}}, reference: {run: {torch: {}}}, run: {torch: {call: "k.py:right"}}, expect: [reference.time.median > 0]}
          - {name: stock-in-place, matrix: {op: [neg, relu]}, op: $op, inputs: {x: {shape: [9]}}, outputs: {out: {inplace: x}}}
          - {name: stock-wider, matrix: {op: [add, matmul]}, op: $op, inputs: {a: {shape: [9, 9], dtype: f16}, b: {shape: [9, 9], dtype: f16}}, outputs: {out: {dtype: f32}}}
          - {name: stock-masks, op: attention, matrix: {mask: [bool, f32]}, params: {causal: true}, inputs: {q: &qkv {shape: [1, 2, 9, 8]}, k: *qkv, v: *qkv, mask: {shape: [9], dtype: $mask}}}
          - {name: stock-indices, op: gather, matrix: {shape: [[], [4]]}, inputs: {x: {shape: [4, 3]}, indices: {shape: $shape, dtype: uint8}}}
          - {name: stock-raises, op: add, inputs: {a: {shape: [2]}, b: {shape: [3]}}, reference: {raises: must match}}
          - {name: skipped-dtype, op: copy, matrix: {dtype: [int4, float8_e3m4]}, inputs: {x: {shape: [4], dtype: $dtype}}}
          - {name: skipped-strides, op: neg, inputs: {x: {shape: [4], strides: [-1]}}}
          - {name: skipped-kernel, op: exp, inputs: {x: {shape: [4], dtype: float8_e5m2}}}
          - {name: setup-no-call, op: neg, inputs: {x: {shape: [4]}}, run: {torch: {writes_outputs: true}}}
        """,
        devices="torch:cpu",
        jobs=1,
    )
    expected = {id: match[0] if (match := re.match("skipped|setup", id)) else "passed" for id in cases}
    assert dict(zip(cases, verdicts(cases.values()), strict=True)) == expected


def test_global_settings_belong_to_one_case(project):
    project.write("fast.py", "import torch\nfrom k import state\ntorch.backends.cuda.matmul.allow_tf32 = True\n")
    project.write("orchestrator.yaml", "devices: {wide: {plugin: torch, options: {threads: 2}}}")
    cases = project.run(
        """
        defaults: {op: neg, inputs: {x: {shape: [4]}}, run: {torch: {call: "k.py:state"}}}
        cases:
          - {name: first}
          - {name: meddles, iterations: 2, run: {torch: {call: "k.py:meddles"}}}
          - {name: after}
          - {name: asked, run: {torch: {tf32: true, reduced_precision: true}}}
          - {name: imports, run: {torch: {call: "fast.py:state"}}}
          - {name: between}
          - {name: imported, run: {torch: {call: "fast.py:state"}}}
        """,
        devices=["wide"],
        jobs=1,
    )
    assert set(verdicts(cases.values())) == {"passed"}
    first, _, after, asked, imports, between, imported = (case.get("result") for case in cases.values())
    assert first == after == between
    assert (first["tf32"], first["reduced"], first["threads"]) == ([False] * 3, False, 2)
    assert (asked["tf32"], asked["reduced"]) == ([True] * 3, True)
    assert imports["tf32"] == imported["tf32"] == [True, False, False]


def test_a_file_keeps_its_settings_whatever_imported_it_first(project):
    fast = "import torch\nfrom k import state\ntorch.backends.cuda.matmul.allow_tf32 = True\n"
    rest = "def reference(x): return -x\ndef inputs(rng): return {'x': rng.normal(size=4).astype('f4')}\n"
    for name in ("referred", "generating", "flags", "package/__init__"):
        project.write(f"{name}.py", fast + rest)
    for name, line in {
        "one": "import flags",
        "two": "from flags import reference",
        "three": "import package.sub",
    }.items():
        project.write(f"{name}.py", f"from k import state\n{line}")
    project.write("package/sub.py", "")
    project.write(
        "undoes.py", "import torch, flags\ntorch.backends.cuda.matmul.allow_tf32 = False\nfrom flags import state"
    )
    cases = project.run(
        """
        defaults: {op: neg, inputs: {x: {shape: [4]}}, run: {torch: {call: "k.py:state"}}}
        cases:
          - {name: imports, matrix: {k: [referred, package/__init__]}, reference: {call: "$(k).py:reference"}, run: {torch: {tf32: true}}}
          - {name: generates, inputs: "generating.py:inputs"}
          - {name: own, matrix: {k: [referred, generating, one, two, flags, three]}, run: {torch: {call: "$(k).py:state"}}}
          - {name: undoes, run: {torch: {call: "undoes.py:state"}}}
          - {name: plain}
        """,
        devices="torch:cpu",
        jobs=1,
    )
    assert set(verdicts(cases.values())) == {"passed"}
    assert [case["result"]["tf32"][0] for case in cases.values()][2:] == [False, *[True] * 6, False, False]


def test_the_seed_is_the_runs(project, torch):
    project.write("r.py", "import torch\ndef draw(): return {'drawn': torch.rand(())}")
    suite = "cases: [{name: c, matrix: {n: [1, 2]}, reference: none, run: {torch: {call: 'r.py:draw'}}}]"
    drawn = [case["result"]["drawn"] for case in project.run(suite, devices="torch:cpu", jobs=1, seed=7).values()]
    assert drawn == [pytest.approx(torch.rand((), generator=torch.Generator().manual_seed(7)).item())] * 2


FAKE_FALLBACK = """
    import os, warnings
    import orchestrator

    def fall_back(x, out=None):
        import torch
        if torch.is_warn_always_enabled():  # Otherwise an earlier operator has had the only warning.
            warnings.warn(WORDINGS[len(x)])
        return -x

    def kernel(x):
        return {"out": fall_back(x), "allowed": [os.environ[f"PYTORCH_ENABLE_{x}_FALLBACK"] for x in ("MPS", "XPU")]}

    WORDINGS = {1: "aten::neg will fall back to run on the CPU.", 2: "Op fallback from XPU to CPU", 3: "something else"}

    if "ORCHESTRATOR_WORKER" in os.environ:
        from orchestrator_torch import device, backends, stock
        backends._FALL_BACK = ("cpu",)
        stock.bind = lambda op, inputs, params, out: lambda: fall_back(*inputs)
        warnings.simplefilter("ignore")

    @orchestrator.hookimpl
    def orchestrator_devices():
        return []
"""


def test_an_operator_that_falls_back_to_the_cpu_never_passes(project, monkeypatch):
    monkeypatch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    suite = """
        defaults: {op: neg, matrix: {n: [1, 2, 3]}, inputs: {x: {shape: [$n]}}}
        cases: [{name: stock}, {name: own, run: {torch: {call: "fake_fallback.py:kernel"}}}]
    """
    project.cli(
        "run", project.write("s.yaml", suite), "-dtorch", "-j1", "-p", project.write("fake_fallback.py", FAKE_FALLBACK)
    )
    cases = project.report()["cases"]
    assert verdicts(cases) == ["skipped", "skipped", "passed", "exception", "exception", "passed"]
    assert ("aten::neg" in cases[3]["message"], cases[5]["result"]["allowed"]) == (True, ["0", "0"])


def test_the_manual_and_the_example(project, root):
    page = (root / "docs/devices/torch.md").read_text()
    project.write("kernels.py", re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    suites = [project.write(f"s{n}.yaml", x) for n, x in enumerate(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))]
    summary = orchestrator.run([*suites, root / "suites/kernels/torch_rms_norm.yaml"], devices="torch:cpu", jobs=1)
    assert verdicts(summary.cases()) == ["passed"] * 15


@pytest.mark.parametrize(
    ("target", "cause"), [("gpu", "no torch device"), ("meta", "no torch device"), ("cpu:1", "last")]
)
def test_a_wrong_target_is_explained(torch, target, cause):
    from orchestrator_torch.backends import open_backend

    with pytest.raises(orchestrator.DeviceError, match=cause):
        open_backend(target)


def test_triton_in_its_interpreter(triton, project, root, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    project.write(
        "tuned.py",
        """
        import torch, triton, triton.language as tl

        def prefers_the_last(call, quantiles, times=[3, 2, 1]):
            call()
            return [times.pop(0)] * 3

        @triton.autotune([triton.Config({"BLOCK": n}) for n in (128, 64)], key=["n"], do_bench=prefers_the_last)
        @triton.jit
        def negate(x, out, n, BLOCK: tl.constexpr):
            at = tl.arange(0, BLOCK)
            tl.store(out + at, -tl.load(x + at, mask=at < n), mask=at < n)

        def neg(x):
            out = torch.empty_like(x)
            negate[(1,)](x, out, len(x))
            return out
        """,
    )
    suite = project.write(
        "s.yaml", 'cases: [{name: c, op: neg, inputs: {x: {shape: [100]}}, run: {torch: {call: "tuned.py:neg"}}}]'
    )
    summary = orchestrator.run([root / "suites/kernels/triton_softmax.yaml", suite], devices="torch:cpu", jobs=1)
    by_suite = sorted(summary.cases(), key=lambda case: case["suite"])
    assert verdicts(by_suite) == ["mismatch", *["passed"] * 10, "skipped"]


def test_the_triton_example_compiles_for_a_gpu_and_broken_source_is_setup(triton, project, root):
    project.write("example.py", (root / "suites/kernels/triton_softmax.py").read_text())
    project.write(
        "ahead.py",
        """
        import triton
        from example import softmax_rows
        from triton.backends.compiler import GPUTarget

        def compile(block):
            types = {"x": "*fp16", "out": "*fp16", "x_stride": "i32", "out_stride": "i32", "n": "i32", "BLOCK": "constexpr"}
            source = triton.compiler.ASTSource(softmax_rows, types, {"BLOCK": block})
            return {"size": len(triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8}).asm["cubin"])}
        """,
    )
    suite = """
        cases:
          - {name: c, matrix: {block: [8192, 100]}, params: {block: $block}, reference: none, run: {torch: {call: "ahead.py:compile"}}, expect: [result.size > 0]}
    """
    compiled, broken = project.run(suite, devices="torch:cpu", jobs=1).values()
    assert verdicts([compiled, broken]) == ["passed", "setup"]
    assert "power of 2" in broken["message"]


class FakeCuda:
    """Stands in for `torch.cuda`: a clock in milliseconds, and work that ends only when it is waited for."""

    def __init__(self):
        self.now, self.pending, self.faulted, self.segments = 0, 0, False, []

    def get_device_properties(self, device):
        return None

    def current_stream(self, device):
        return None

    def synchronize(self, device):
        if self.faulted:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        self.now, self.pending = self.now + self.pending, 0

    def memory_snapshot(self):
        return self.segments

    def Event(self, enable_timing):
        event = types.SimpleNamespace(synchronize=lambda: None, elapsed_time=lambda end: end.time - event.time)
        event.record = lambda stream: setattr(event, "time", self.now)
        return event


def test_the_gpu_logic_on_a_fake(torch):
    from orchestrator_torch.backends import Gpu
    from orchestrator_torch.device import Torch

    cuda, memory = FakeCuda(), ctypes.create_string_buffer(8)
    gpu = Gpu(torch.device("cpu"), cuda, "a fake")
    assert gpu.run(lambda: setattr(cuda, "pending", 250)) == 0.25

    blocks = [{"size": 1, "state": "active_allocated"}, {"size": 3, "state": "inactive"}]
    cuda.segments = [
        {"device": None, "address": ctypes.addressof(memory) + 4 * pool, "segment_pool_id": (0, pool), "blocks": blocks}
        for pool in (0, 1)
    ]
    gpu.poison_free_memory([])
    assert memory.raw == b"\0\xff\xff\xff\0\0\0\0"

    device = Torch("cpu", {})
    device._backend, cuda.faulted = gpu, True
    with pytest.raises(orchestrator.NeedsFreshWorker):
        device.load(types.SimpleNamespace(op="neg", run={}))


def test_kernels_and_faults_on_a_gpu(needs, project):
    needs("torch:cuda", hardware=True)
    assert verdicts(project.run(CALLS, devices="torch:cuda").values()) == CALL_VERDICTS


def test_streams_sticky_errors_and_tfloat32_on_a_gpu(triton_on_a_gpu, project):
    project.write(
        "gpu.py",
        """
        import torch, triton, triton.language as tl

        def elsewhere(x, out):
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(100_000_000)
                torch.neg(x, out=out)

        @triton.jit
        def far(out):
            tl.store(out + (1 << 44), 0.0)

        def illegal(x, out):
            far[(1,)](out)
        """,
    )
    suite = """
        cases:
          - {name: c, op: neg, matrix: {k: [illegal, elsewhere]}, inputs: {x: {shape: [99]}}, run: {torch: {call: "gpu.py:$k", writes_outputs: true}},
             expect: [time.min > 20 * ms, time.clock == "device"]}
          - {name: m, op: matmul, matrix: {tf32: [true, false], k: [512, 65536]}, inputs: {a: {shape: [256, $k]}, b: {shape: [$k, 256]}}, run: {torch: {tf32: $tf32}}}
    """
    cases = project.run(suite, devices="torch:cuda").values()
    assert verdicts(cases) == ["exception", "passed", "mismatch", "mismatch", "passed", "passed"]


@pytest.fixture
def triton_on_a_gpu(needs, request):
    needs("torch:cuda", hardware=True)
    request.getfixturevalue("triton")


@pytest.mark.parametrize("suite", ["conformance/operators.yaml", "kernels/triton_softmax.yaml"])
def test_the_suites_on_a_gpu(triton_on_a_gpu, project, root, suite):
    assert orchestrator.run(root / "suites" / suite, devices="torch:cuda").exit_status == 0
