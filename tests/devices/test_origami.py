"""The `origami` device, against the real library."""

import itertools
import json
import random
import re
import subprocess
import sys

import pytest

import orchestrator
from orchestrator_origami.schema import DTYPES, OWN_DTYPES, RUN

# AMD's figures: compute units, LDS, the L2 of one die, and the clock in kHz.
MI300X, MI355X = (304, 64 << 10, 4 << 20, 2_100_000), (256, 160 << 10, 4 << 20, 2_400_000)
SQUARE = {"m": 2048, "n": 2048, "k": 2048}
SMALLER_GPU = {"cus": 228, "l2_capacity": 25165824, "clock_ghz": 1.7}  # that the figures below are for
TILE = {"mt": [128, 128, 64], "mi": [16, 16, 16]}


@pytest.fixture
def origami(needs, monkeypatch):
    needs("origami")
    monkeypatch.delenv("ANALYTICAL_GEMM_HEURISTICS_VARIANCE", raising=False)
    from orchestrator_origami.library import origami

    return origami


def suite(**blocks):
    """A case for each block, on a square problem unless it has its own."""
    cases = [
        {"name": name, "run": {"origami": {"problem": SQUARE} | block}, "expect": ["result.gflops > 0"]}
        for name, block in blocks.items()
    ]
    return json.dumps({"cases": cases})


def run(project, device="origami", **blocks):
    return {case["name"]: case for case in project.run(suite(**blocks), devices=device).values()}


def test_the_pinned_answers_hold(origami, project, root):
    summary = orchestrator.run(root / "suites/vendors/origami.yaml", strict=True)
    assert (summary.exit_status, summary.counts["passed"], summary.counts["skipped"]) == (0, 67, 0)
    cases = {case["id"]: case for case in project.report()["cases"]}
    assert not any("time" in case for case in cases.values())
    printed = cases["origami/hardware@origami:gfx942"]["log"]
    assert "Number of CUs (N_CU)      : 304" in printed
    assert printed.rstrip().endswith("=====")


def test_the_manual_works(origami, project, root):
    *suites, lab = re.findall(r"```yaml\n(.*?)```", (root / "docs/devices/origami.md").read_text(), re.DOTALL)
    files = [project.write(f"s{number}.yaml", text) for number, text in enumerate(suites)]
    assert orchestrator.run(files, strict=True).exit_status == 0
    project.write("orchestrator.yaml", lab)
    cases = run(project, "mi300a", own={}, changed={"hardware": {"cus": 128}})
    sizes = [[case["result"]["hardware"][key] for key in ("cus", "xcds")] for case in cases.values()]
    assert sizes == [[228, 6], [128, 6]]


def test_a_wrong_expectation_fails_and_shows_the_figure(origami, project):
    cases = project.run("""
        defaults:
          run: {origami: {problem: {m: 2048, n: 2048, k: 2048, batch: 1, dtype: f16, transpose: TN}, mode: estimation, top: 5, grid: analytical,
                          hardware: {cus: 228, l2_capacity: 25165824, clock_ghz: 1.7}}}
        cases:
          - {name: right, expect: [abs(result.cycles - 63599.57) < 0.01]}
          - {name: cycles, expect: [result.cycles < 63599]}
          - {name: tile, expect: ["result.config.mt == [64, 304, 64]"]}
          - {name: unit, expect: [result.seconds < 1]}
          - {name: clock, reference: none, expect: [time.median < 1]}
    """)
    assert [case.get("kind") for case in cases.values()] == [None, *["expectation"] * 4]
    assert "result.cycles = 63599.5704" in cases["cycles@origami"]["message"]
    assert "[304, 64, 64]" in cases["tile@origami"]["message"]


def every_config(origami, hardware, wave_grids, *, dot2):
    """The f16 candidates as one would list them for the library: by wave grid, with repeats."""
    configs = []
    for mi in hardware.get_valid_matrix_instructions(origami.data_type_t.Half):
        for rows, columns in wave_grids if dot2 or mi.m > 1 else ():
            heights = [m for m in range(16, 513) if m % (mi.m * rows) == 0]
            widths = [n for n in range(16, 513) if n % (mi.n * columns) == 0]
            for m, n, k in itertools.product(heights, widths, [16, 32, 64, 128, 256, 512, 1024]):
                if (m + n) * k * 2 <= hardware.lds_capacity:
                    config = origami.config_t()
                    config.mt, config.mi, config.occupancy, config.workgroup_mapping = origami.dim3_t(m, n, k), mi, 1, 6
                    configs.append(config)
    return configs


def half_problem(origami, m, n, k, batch=1, transpose="TN"):
    problem = origami.problem_t()
    problem.size, problem.batch = origami.dim3_t(m, n, k), batch
    problem.a_transpose, problem.b_transpose = (origami.transpose_t[letter] for letter in transpose)
    problem.a_dtype = problem.b_dtype = problem.c_dtype = problem.d_dtype = problem.mi_dtype = origami.data_type_t.Half
    return problem


def answer(entry):
    mt, mi = entry.config.mt, entry.config.mi
    return [mt.m, mt.n, mt.k], [mi.m, mi.n, mi.k], entry.latency


def answers(case):
    return [(entry["mt"], entry["mi"], entry["cycles"]) for entry in case["result"]["ranking"]]


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [("gfx942", MI300X), ("gfx950", MI355X)],
)
def test_selections_equal_the_librarys_own_from_every_wave_grid(origami, project, architecture, sizes):
    hardware = origami.get_hardware_for_arch(origami.architecture_t[architecture], *sizes)
    configs = every_config(origami, hardware, [(4, 1), (2, 2), (1, 4), (1, 2), (2, 1), (1, 1)], dot2=False)
    rng = random.Random(0)
    problems = {
        f"p{number}": {side: rng.choice([rng.randint(3, 9000), 2 ** rng.randint(2, 14)]) for side in "mnk"}
        | {"batch": rng.choice([1, 1, 5]), "transpose": rng.choice(["NN", "NT", "TN", "TT"])}
        for number in range(6)
    }
    blocks = {name: {"problem": problem} for name, problem in problems.items()}
    cases = run(project, f"origami:{architecture}", top={"problem": dict.fromkeys("mnk", 8192), "top": 5}, **blocks)
    for name, problem in problems.items():
        best = origami.select_config(half_problem(origami, **problem), hardware, configs)
        assert answers(cases[name]) == [answer(best)]

    large, top = half_problem(origami, 8192, 8192, 8192), answers(cases["top"])
    assert top[0] == answer(origami.select_config_mnk(8192, 8192, 8192, hardware, configs))
    distinct = [
        key for key, _ in itertools.groupby(map(answer, origami.select_topk_configs(large, hardware, configs, 5)))
    ]
    assert top[: len(distinct)] == distinct
    ranked = origami.rank_configs(large, hardware, configs)
    assert len(ranked) > 10_000
    assert cases["top"]["result"]["ranked"] == len({str(answer(entry)) for entry in ranked})


def test_the_defaults_are_the_gpus_in_the_manual(origami, project, root):
    rows = re.findall(
        r"\| `(origami:\w+)` \| .+ \| (\d+) \| (\d+) KiB \| (\d+) MiB \| ([\d.]+) \|",
        (root / "docs/devices/origami.md").read_text(),
    )
    cases = project.run(suite(c={"configs": [{"mt": [128, 128, 64]}]}), devices=[row[0] for row in rows])
    assert len(rows) == 6
    for device, cus, lds, l2, clock in rows:
        hardware = cases[f"c@{device}"]["result"]["hardware"]
        found = [hardware[key] for key in ("cus", "lds_capacity", "l2_capacity", "clock_ghz")]
        assert found == [int(cus), int(lds) << 10, int(l2) << 20, float(clock)]
        assert hardware["cus"] % hardware["xcds"] == 0


def test_taller_tiles_of_the_dot_product_would_change_no_selection(origami, project):
    hardware = origami.get_hardware_for_arch(origami.architecture_t.gfx950, *MI355X)
    configs = every_config(origami, hardware, [(1, 1)], dot2=True)
    problems = {"one": {"m": 1, "n": 4096, "k": 4096}, "two": {"m": 2, "n": 777, "k": 77, "batch": 64}}
    cases = run(project, "origami:gfx950", **{name: {"problem": each, "top": 5} for name, each in problems.items()})
    for name, problem in problems.items():
        top = origami.select_topk_configs(half_problem(origami, **problem), hardware, configs, 5)
        assert answers(cases[name]) == list(map(answer, top))


def test_each_key_reaches_the_library_and_no_case_sees_anothers_candidates(origami, project):
    fp4 = SQUARE | {"dtype": "f4", "out_dtype": "f16"}
    blocks = {
        "plain": {},
        "dtype": {"problem": SQUARE | {"dtype": "FP32"}},
        "a": {"problem": SQUARE | {"a_dtype": "f8"}},
        "b": {"problem": SQUARE | {"b_dtype": "f32"}},
        "out": {"problem": SQUARE | {"out_dtype": "f32"}},
        "xf32": {"problem": SQUARE | {"dtype": "xf32"}},
        "fp4": {"problem": fp4},
        "a_scales": {"problem": fp4 | {"a_mx_block_size": 32}},
        "b_scales": {"problem": fp4 | {"b_mx_block_size": 16}},
        "lds": {"hardware": {"lds_capacity": 8192}},
        "clock": {"hardware": {"clock_ghz": 1}},
        "mi": {"configs": [{"mi": [32, 32, 8]}]},
        "mt": {"configs": [{"mt": [256, 256, 64]}]},
        "schedule": {"configs": [{"mt": [256, 256, 64], "grid_selection": "data_parallel"}]},
    }
    together = project.run(suite(**blocks, again={}), devices="origami:gfx950", jobs=1)
    results = {case["name"]: case["result"] for case in together.values()}
    assert results.pop("again") == results["plain"]
    assert len({result["cycles"] for result in results.values()}) == len(blocks)
    backwards = project.run(suite(**dict(reversed(blocks.items()))), devices="origami:gfx950", jobs=1)
    assert {case["name"]: case["result"] for case in backwards.values()} == results


def test_the_schedule_and_the_simulated_rate(origami, project):
    deep = {"problem": {"m": 256, "n": 256, "k": 65536}, "configs": [TILE], "hardware": SMALLER_GPU}
    cases = run(
        project,
        deep=deep,
        limited=deep | {"max_cus": 100},
        batch={"problem": SQUARE | {"batch": 3}, "configs": [TILE], "mode": "simulation"},
        mixed={"problem": SQUARE | {"m": 64}, "configs": [TILE, {"mt": [64, 64, 64]}], "mode": "simulation", "top": 2},
    )
    deep, limited, batch, mixed = (case["result"] for case in cases.values())
    assert (deep["tiles"], deep["reduction"], deep["grid_size"], limited["grid_size"]) == (4, "Parallel", 228, 100)
    assert batch["tiles"] == 3 * 16 * 16
    assert batch["gflops"] == pytest.approx(3 * 2 * 2048**3 / batch["seconds"] / 1e9)
    assert (mixed["candidates"], [entry["mt"] for entry in mixed["ranking"]]) == (2, [[64, 64, 64]])


def test_the_tie_band_holds_for_its_own_case_only(origami, project, monkeypatch):
    def heights(**blocks):
        blocks = {name: block | {"hardware": SMALLER_GPU} for name, block in blocks.items()}
        return [case["result"]["config"]["mt"][0] for case in project.run(suite(**blocks), jobs=1).values()]

    assert heights(a={}, b={"tie_band": 0}, c={}) == [304, 64, 304]
    monkeypatch.setenv("ANALYTICAL_GEMM_HEURISTICS_VARIANCE", "0")
    assert heights(a={}, b={"tie_band": 0.01}) == [64, 304]


def test_what_the_library_cannot_answer_is_never_a_figure(origami, project):
    huge = dict.fromkeys("mnk", 2**24)
    wanted = {
        "no Half instruction [16, 16, 32]": ("error", {"configs": [{"mi": [16, 16, 32]}]}),
        "must fit the LDS": ("error", {"configs": [{"mt": [512, 512, 512]}]}),
        "none of the 0 candidates": (
            "error",
            {"problem": SQUARE | {"dtype": "f64"}, "hardware": {"lds_capacity": 1024}},
        ),
        "not be much larger": ("error", {"problem": SQUARE | {"m": 8}, "configs": [TILE], "mode": "simulation"}),
        "not a positive, finite": ("error", {"hardware": {"mem_bw_per_wg_coefficients": [0, 0, 0]}}),
        "overflows": ("error", {"problem": huge}),
        "a larger mt": ("error", {"problem": huge | {"k": 64}}),
        "no Float8 instruction": ("skipped", {"problem": SQUARE | {"dtype": "f8"}}),
        "has no uint8": ("skipped", {"problem": SQUARE | {"dtype": "u8"}}),
        "under 8 bits": ("skipped", {"problem": SQUARE | {"a_dtype": "i4"}, "mode": "simulation"}),
    }
    cases = run(project, **{f"c{number}": block for number, (_, block) in enumerate(wanted.values())})
    for case, (words, (status, _)) in zip(cases.values(), wanted.items(), strict=True):
        assert (case["status"], case.get("kind", "setup")) == (status, "setup")
        assert words in case["message"]


def test_it_runs_no_operator(origami, project):
    assert project.verdicts("""
        devices: [origami]
        defaults: {op: relu, inputs: {x: {shape: [4]}}}
        cases:
          - {name: stock}
          - {name: both, run: {origami: {problem: {m: 8, n: 8, k: 8}}}}
    """) == {"stock@origami": "skipped", "both@origami": "setup"}


def test_the_other_architectures_estimate_and_skip_what_they_cannot_simulate(origami, project):
    devices = [f"origami:{name}" for name in ("gfx90a", "gfx1100", "gfx1151", "gfx1201")]
    verdicts = project.verdicts(suite(estimate={}, simulate={"mode": "simulation"}), devices=devices)
    assert [id for id, verdict in verdicts.items() if verdict != "passed"] == [f"simulate@{x}" for x in devices[:3]]
    assert set(verdicts.values()) == {"passed", "skipped"}


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"problem": SQUARE | {"m": 0}}, "'m' must be at least 1"),
        ({"problem": SQUARE | {"batch": 0}}, "'batch' must be at least 1"),
        ({"problem": SQUARE | {"dtype": "f17"}}, "unknown dtype 'f17'"),
        ({"problem": {"m": 8, "n": 8}}, "'k' is a required"),
        ({"hardware": {"cus": 0}}, "'cus' must be at least 16"),
        ({"hardware": {"xcds": 0}}, "'xcds' must be at least 1"),
        ({"hardware": {"xcds": 229}}, "'xcds' must be at most 16"),
        ({"hardware": {"parallel_mi_cu": 0}}, "'parallel_mi_cu' must be at least 1"),
        ({"configs": []}, "must be at least 1"),
        ({"configs": [{"mt": [0, 16, 16]}]}, "each entry of 'mt' must be at least 1"),
        ({"configs": [{"grid_selection": "analytical"}]}, "unknown grid_selection 'analytical'"),
        ({"configs": [{"tensile": {"local_split_u": 0}}]}, "'local_split_u' must be at least 1"),
        ({"configs": [{"tensile": {"wave_num": 0}}]}, "'wave_num' must be at least 1"),
        ({"configs": [{"tensile": {"depthu": 8}}]}, "did you mean 'depth_u'"),
        ({"max_cus": 0}, "'max_cus' must be at least 1"),
        ({"sk_grid": 0}, "'sk_grid' must be at least 1"),
    ],
)
def test_bad_values_are_refused_before_anything_runs(project, block, words):
    assert re.match(rf"s\.yaml:1:\d+: .*{words}", project.refusal(suite(bad=block)))


def edge_of(schema, rng):
    """A value that the schema allows, as often as not at one of its limits."""
    if "anyOf" in schema:
        return rng.choice([*DTYPES, *OWN_DTYPES]) if rng.random() < 0.2 else "float16"
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if schema["type"] == "object":
        members = schema["properties"].items()
        return {key: edge_of(each, rng) for key, each in members if key in schema["required"] or rng.random() < 0.3}
    if schema["type"] == "array":
        return [edge_of(schema["items"], rng) for _ in range(schema["minItems"])]
    if schema["type"] == "boolean":
        return rng.random() < 0.5
    least, most = schema["minimum"], schema["maximum"]
    return min(max(rng.choice([least, most, rng.randint(0, 64), 2 ** rng.randint(0, 13)]), least), most)


def test_no_value_that_the_schema_allows_ends_the_process(origami, project):
    rng, blocks = random.Random(0), {}
    for number in range(600):
        block = edge_of({"type": "object", "properties": RUN, "required": ["problem", "configs", "mode"]}, rng)
        config, problem = block["configs"][0], block["problem"]
        config.setdefault("mt", [rng.choice([1, 16, 17, 128]) for _ in range(3)])
        for key in ("mi", "cache_hints_a", "cache_hints_b"):  # which would turn most cases down early
            config.pop(key, None)
        if problem["m"] * problem["n"] * problem.get("batch", 1) > 2**25:  # seconds of work for the library
            problem |= {"n": rng.choice([1, 200]), "m": min(problem["m"], 2**16), "batch": 1}
        blocks[f"c{number}"] = block | {"tie_band": 0.01, "print_hardware": False}
    cases = run(project, **blocks)
    assert {case.get("kind") for case in cases.values()} == {None, "setup"}
    assert not any("Traceback" in case.get("message", "") for case in cases.values())
    for unit in ("cycles", "seconds"):
        assert sum(unit in case.get("result", ()) for case in cases.values()) > 30


@pytest.mark.parametrize(("architecture", "m"), [("gfx942", 8192), ("gfx950", 8192), ("gfx950", 1)])
def test_a_workers_first_selection_takes_under_a_second(origami, architecture, m):
    script = f"""if True:
        import sys, time, types
        from orchestrator_origami.device import Origami
        job = types.SimpleNamespace(run=dict(problem=dict(m={m}, n=8192, k=8192)), op=None, inputs=(), params=())
        kernel = Origami("{architecture}", {{}}).load(job)
        kernel.launch(1)
        assert kernel.read(None).result["candidates"] > 5000 and "torch" not in sys.modules
        print(time.process_time())
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr == ""
    assert float(done.stdout) < 1


@pytest.mark.parametrize("fake", ["raise ImportError('libamdhip64.so.5: no such file')", "__version__ = '0.0.3'"])
def test_a_broken_or_unrelated_package_says_how_to_get_the_library(project, monkeypatch, fake):
    project.write("fake/origami.py", fake)
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "fake"))
    said = project.cli("devices", "origami:gfx942")
    assert said.returncode == 1
    assert re.search(r"not available: .*run tools/build-origami", said.stdout)
    assert "Traceback" not in said.stdout
