"""Real programs on this machine. A folder and `cp` play the board; test_ssh.py has a real server."""

import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestrator
from orchestrator_command.figures import Pattern
from orchestrator_command.freshness import other_inputs
from orchestrator_command.placeholders import filled
from orchestrator_command.process import Finished


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def script(project, name, text, interpreter="/bin/sh"):
    project.write(name, f"#!{interpreter}\n{text}\n")
    (project.folder / name).chmod(0o755)


def verdicts(cases):
    return {case["name"]: case.get("kind", case["status"]) for case in cases.values()}


def run(project, suite, **options):
    return {case["name"]: case for case in project.run(suite, **options).values()}


def manual(root):
    return re.findall(r"```yaml\n(.*?)```", (root / "docs/devices/command.md").read_text(), re.DOTALL)


COPY = """
defaults:
  op: copy
  inputs: {x: {shape: [2, 3]}}
  run: {command: {format: raw, launch: [cp, "{inputs.x}", "{outputs.out}"]}}
cases:
"""


def test_the_suite_passes(project, root):
    summary = orchestrator.run(root / "suites/vendors/command.yaml", strict=True)
    assert (summary.exit_status, summary.counts["passed"]) == (0, 4)


def test_the_manuals_suite_finds_its_program_beside_it_and_a_failure_replays(project, root):
    source = (root / "suites/vendors/command/infer.py").read_text()
    script(project, "my suite/infer", source, sys.executable)
    suite = project.write("my suite/s.yaml", manual(root)[0])
    assert orchestrator.run(suite).exit_status == 0
    (case,) = project.report()["cases"]
    assert case["time"]["median"] == pytest.approx(float(re.search(r"took (\S+) us", case["log"])[1]) / 1e6)
    assert (case["time"]["clock"], case["result"], case["checks"]) == ("device", {"macs": 8192}, [])
    script(project, "my suite/infer", source.replace("a @ b", "a[:, 1:] @ b[1:]"), sys.executable)
    assert orchestrator.run(suite).exit_status == 1
    (project.folder / "my suite/infer").unlink()
    orchestrator.run(*project.folder.glob("results/failures/*"), output="again")
    assert project.report("again")["cases"][0]["kind"] == "mismatch"


def test_every_format_carries_every_kind_of_tensor(project):
    project.write("s.sh", 'cp -r "$1"/. "$2"')
    results = project.verdicts("""
        defaults:
          op: copy
          tolerance: bitwise
          matrix:
            dtype: [bool, int4, uint8, int64, float8_e5m2, bfloat16, float32, complex64]
            shape: [[], [0, 2], [3, 5]]
          inputs: {a/b: {shape: $shape, dtype: $dtype}}
          outputs: {a/b: {}}
        cases:
          - {name: npz, run: {command: {launch: [cp, "{inputs}", "{outputs}"]}}}
          - name: each
            matrix: {format: [npy, raw]}
            run: {command: {format: $format, launch: [cp, "{inputs.a/b}", "{outputs.a/b}"]}}
          - name: folder
            matrix: {format: [npy, raw]}
            run: {command: {format: $format, launch: [sh, s.sh, "{inputs}", "{outputs}"]}}
          - name: packed
            matrix: {format: [npy, raw], dtype: int4, shape: [[1], [3, 5]]}
            inputs: {a/b: {packed: true}}
            outputs: {a/b: {packed: true}}
            run: {command: {format: $format, launch: [cp, "{inputs.a/b}", "{outputs.a/b}"]}}
    """)
    assert len(results) == 124
    assert {id: verdict for id, verdict in results.items() if verdict != "passed"} == {}


def test_raw_bytes_are_those_that_a_c_program_expects(project):
    cases = run(
        project,
        r"""
        cases:
          - name: c
            inputs: {x: {values: [[1, 2], [3, 258]], dtype: int16}}
            outputs: {y: {shape: [2], dtype: bfloat16}}
            reference: {values: {y: [1, -2]}}
            run:
              command:
                format: raw
                launch: [sh, -c, 'od -An -tx1 "$$0"; printf "\200\077\000\300" > "$$1"', "{inputs.x}", "{outputs.y}"]
                result: {bytes: '^ (.+)'}
            expect: [result.bytes == "01 00 02 00 03 00 02 01"]
        """,
    )
    assert verdicts(cases) == {"c": "passed"}


def test_wrong_answers_fail(project):
    script(project, "once", 'test -e ran || cp "$1" "$2"; touch ran')
    cases = run(
        project,
        COPY
        + """
  - {name: right}
  - {name: wrong, op: neg}
  - {name: silent, run: {command: {launch: ["true", "{outputs}"]}}}
  - {name: once, iterations: 2, run: {command: {launch: [./once, "{inputs.x}", "{outputs.out}"]}}}
  - {name: short, run: {command: {launch: [dd, "if={inputs.x}", "of={outputs.out}", bs=4, count=5]}}}
  - {name: junk, run: {command: {format: npz, launch: [cp, once, "{outputs}"]}}}
  - {name: misnamed, run: {command: {format: npz, launch: [cp, "{inputs}", "{outputs}"]}}}
  - {name: dtype, op: cast, params: {to: int32}, run: {command: {format: npy}}}
  - {name: shape, op: transpose, run: {command: {format: npy}}}
  - {name: right_but_failing, run: {command: {launch: [sh, -c, 'cp "$$0" "$$1"; exit 3', "{inputs.x}", "{outputs.out}"]}}}
  - {name: in_place, outputs: {out: {inplace: x}}}
  - {name: wrong_in_place, op: neg, outputs: {out: {inplace: x}}}
  - {name: silent_in_place, outputs: {out: {inplace: x}}, run: {command: {launch: ["true"]}}}
  - {name: strided, inputs: {x: {strides: [1, 2]}}}
""",
    )
    assert verdicts(cases) == {
        "right": "passed",
        "wrong": "mismatch",
        "silent": "missing-output",
        "once": "missing-output",
        "short": "exception",
        "junk": "exception",
        "misnamed": "missing-output",
        "dtype": "dtype",
        "shape": "shape",
        "right_but_failing": "exception",
        "in_place": "passed",
        "wrong_in_place": "mismatch",
        "silent_in_place": "exception",
        "strided": "passed",
    }
    assert "20 bytes, but float32 of shape [2, 3] takes 24" in cases["short"]["message"]


@pytest.mark.parametrize("view", ["x.T", "x[:, [0, 2, 3]]", "x[::-1, 1::2]", "np.broadcast_to(x[0], (3, 6))"])
def test_a_generators_layout_costs_no_check_and_its_files_are_in_c_order(project, view):
    project.kernels(f"def make(rng, **axes):\n    x = rng.random((4, 6), np.float32)\n    return {{'x': {view}}}")
    cases = project.run("""
        cases:
          - name: c
            op: $op
            matrix: {op: [copy, neg], format: [npy, raw]}
            inputs: k.py:make
            run:
              command: {format: $format, launch: [sh, -c, '! grep -q "order.: True" $$0 && cp $$0 $$1', "{inputs.x}", "{outputs.out}"]}
    """)
    assert [case.get("kind", case["status"]) for case in cases.values()] == ["passed"] * 2 + ["mismatch"] * 2
    assert all("a file has no strides" in case["log"] for case in cases.values())


def test_what_an_earlier_launch_left_on_the_board_never_passes(project):
    script(project, "count", "echo >> launches; cp board/x board/out")
    script(project, "once", "test -e ran || cp board/x board/out; touch ran")
    project.write("board/figures", '{"cycles": 5}')
    cases = run(
        project,
        """
        defaults:
          op: copy
          inputs: {x: {values: [1, 2, 3]}}
          run:
            command:
              format: raw
              write: [cp, "{inputs.x}", board/x]
              launch: [cp, board/x, board/out]
              read: [[cp, board/out, "{outputs.out}"], [rm, board/x]]
        cases:
          - {name: honest, iterations: 3}
          - {name: idle, run: {command: {launch: ["true"]}}}
          - {name: once, iterations: 2, run: {command: {launch: [./once]}}}
          - {name: zeros, iterations: 2, inputs: {x: {values: [0, 0]}}}
          - name: cleared
            iterations: 2
            run: {command: {launch: [./count], write: [[rm, -f, board/out], [cp, "{inputs.x}", board/x]]}}
          - name: old_inputs
            run: {command: {write: ["true"], launch: [cp, board/out, board/new], read: [cp, board/new, "{outputs.out}"]}}
            iterations: 2
          - name: figures
            op: null
            inputs: null
            run: {command: {write: [], launch: ["true"], read: [cp, board/figures, "{result}"]}}
            expect: [result.cycles == 5]
        """,
    )
    assert {name for name, verdict in verdicts(cases).items() if verdict == "passed"} == {"honest", "zeros", "cleared"}
    assert all("may be stale" in case["message"] for case in cases.values() if case["status"] != "passed")
    assert (project.folder / "launches").read_text() == "\n\n"


ON_BOARD = """
import os, sys, numpy as np
mode, x = sys.argv[1], np.fromfile("board/x", sys.argv[2])
if mode == "picky" and len(set(x)) == 1:
    sys.exit(1)
if mode == "positives":
    np.where(x > 0, x, np.fromfile("board/out", x.dtype)).tofile("board/out")
elif mode == "in_place":
    np.maximum(x, 0).tofile("board/x")
elif mode != "idle":
    out = np.maximum(x, 0) if mode == "relu" else x
    with open("board/out", "r+b" if os.path.exists("board/out") else "wb") as file:
        file.write(out[: -1 if mode == "partial" else None].tobytes())
"""


def test_a_program_that_rewrites_part_of_an_old_file_never_passes(project):
    project.write("board/run.py", ON_BOARD)
    cases = run(
        project,
        """
        defaults:
          op: copy
          inputs: {x: {values: [1, -9, 3, 4, -7, -8]}}
          run:
            command:
              format: raw
              write: [cp, "{inputs.x}", board/x]
              launch: ["{python}", board/run.py, whole, f4]
              read: [cp, board/out, "{outputs.out}"]
        cases:
          - {name: whole}
          - {name: partial, run: {command: {launch: ["{python}", board/run.py, partial, f4]}}}
          - {name: relu, op: relu, run: {command: {launch: ["{python}", board/run.py, relu, f4]}}}
          - {name: positives, op: relu, run: {command: {launch: ["{python}", board/run.py, positives, f4]}}}
          - name: in_place
            op: relu
            run: {command: {launch: ["{python}", board/run.py, in_place, f4], read: [cp, board/x, "{outputs.out}"]}}
          - {name: integers, inputs: {x: {dtype: i32}}, run: {command: {launch: ["{python}", board/run.py, whole, i4]}}}
          - {name: partial_integers, inputs: {x: {dtype: i32}}, run: {command: {launch: ["{python}", board/run.py, partial, i4]}}}
        """,
    )
    assert verdicts(cases) == dict.fromkeys(cases, "passed") | dict.fromkeys(
        ["partial", "positives", "partial_integers"], "setup"
    )
    assert "3 of the 6 elements of output 'out' may be stale" in cases["positives"]["message"]
    assert "1 of the 6 elements of output 'out' may be stale" in cases["partial"]["message"]


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint8", "float8_e5m2", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_other_inputs_have_the_types_of_the_cases(dtype, shape):
    x = np.ones(shape, getattr(ml_dtypes, dtype, dtype))
    assert {(type(each["x"]), each["x"].shape, each["x"].dtype) for _, each in other_inputs({"x": x})} == {
        (np.ndarray, shape, x.dtype)
    }


def test_a_launch_that_fetches_an_old_file_itself_never_passes(project):
    project.write("board/run.py", ON_BOARD)
    script(
        project, "all", f'echo >> launches; cp "$2" "$1/x" && {sys.executable} "$1/run.py" $4 f4 && cp "$1/out" "$3"'
    )
    launch = 'run: {command: {launch: [./all, "{target}", "{inputs.x}", "{outputs.out}", %s]}}'
    head = "defaults: {op: copy, inputs: {x: {values: [1, -2, 3]}}, run: {command: {format: raw}}}\ncases:\n"
    lines = [f"- {{name: {mode}, {launch % mode}}}" for mode in ("whole", "idle", "partial", "picky")]
    lines.append(f"- {{name: zeros, op: relu, inputs: {{x: {{values: [-1, -2, -3]}}}}, {launch % 'relu'}}}")
    cases = run(project, head + "\n".join(lines), devices=["command:board"])
    assert verdicts(cases) == dict.fromkeys(cases, "passed") | {"idle": "setup", "partial": "setup"}

    (project.folder / "launches").unlink()
    declared = launch.replace("launch:", "fresh: true, launch:") % "whole"
    local = launch.replace('"{target}"', "board") % "whole"
    cases = run(project, head + f"- {{name: a, {declared}}}\n- {{name: b, {local}}}", devices=["command:board"])
    assert (set(verdicts(cases).values()), (project.folder / "launches").read_text()) == ({"passed"}, "\n\n")


def test_unique_counts_in_launch_only_in_the_path_that_an_answer_is_copied_from(project):
    project.write("board/out", np.float32([1, 2]).tobytes())
    script(project, "idle", 'cp "$1" "$2"; cp board/out "$3"')
    cases = run(
        project,
        """
        defaults: {op: copy, inputs: {x: {values: [1, 2]}}, run: {command: {format: raw}}}
        cases:
          - name: shell
            run: {command: {launch: [sh, -c, "cp {inputs.x} {target}/{unique}; cp board/out {outputs.out}"]}}
          - {name: script, run: {command: {launch: [./idle, "{inputs.x}", "{target}/{unique}", "{outputs.out}"]}}}
          - name: own
            run: {command: {launch: [sh, -c, "cp board/out {target}/{unique}; cp {target}/{unique} '{outputs.out}'"]}}
        """,
        devices=["command:board"],
    )
    assert verdicts(cases) == {"shell": "setup", "script": "setup", "own": "passed"}
    assert "output 'out' may be stale" in cases["script"]["message"]


def test_figures_that_launch_fetches_must_change_too(project):
    project.write("board/old", '{"errors": 0}')
    script(project, "count", """echo >> launches; echo '{"errors": 0, "n":' $(wc -l < launches) } > board/new""")
    cases = run(
        project,
        """
        defaults: {inputs: {x: {shape: [4]}}, expect: [result.errors == 0], run: {command: {format: raw}}}
        cases:
          - {name: idle, run: {command: {launch: [cp, "{target}/old", "{result}"]}}}
          - {name: no_inputs, inputs: null, run: {command: {launch: [cp, "{target}/old", "{result}"]}}}
          - name: beside_read
            op: copy
            run: {command: {launch: [cp, "{target}/old", "{result}"], read: [cp, "{inputs.x}", "{outputs.out}"]}}
          - {name: written, inputs: null, run: {command: {launch: [sh, -c, "./count; cp {target}/new {result}"]}}}
          - {name: declared, run: {command: {launch: [cp, "{target}/old", "{result}"], fresh: true}}}
        """,
        devices=["command:board"],
    )
    assert list(verdicts(cases).values()) == ["setup"] * 3 + ["passed"] * 2
    assert all("{result} may be stale" in case["message"] for case in cases.values() if case["status"] != "passed")


def test_a_constant_file_that_write_removes_is_fresh_beside_one_that_stays(project):
    project.write("figures", '{"errors": 0}')
    (case,) = project.run("""
        cases:
          - name: c
            op: copy
            inputs: {x: {shape: [4]}}
            iterations: 2
            run:
              command:
                format: raw
                write: [[rm, -f, result], [cp, "{inputs.x}", x]]
                launch: [sh, -c, "cp x out; cp figures result"]
                read: [[cp, out, "{outputs.out}"], [cp, result, "{result}"]]
    """).values()
    assert (case["status"], case["result"]) == ("passed", {"errors": 0})


def test_a_right_local_program_that_refuses_constants_passes_at_every_size(project):
    script(project, "picky", 'test $(od -An -v -w4 -tx4 "$2" | sort -u | wc -l) -gt 1 && cp "$2" "$3"')
    verdicts = project.verdicts(
        """
        cases:
          - name: c
            op: copy
            matrix: {n: {from: 3, to: 40}, dtype: [float32, int32]}
            inputs: {x: {shape: [$n], dtype: $dtype}}
            run: {command: {format: raw, launch: [./picky, "{target}", "{inputs.x}", "{outputs.out}"]}}
        """,
        devices=["command:card0"],
    )
    assert set(verdicts.values()) == {"passed"}


@pytest.mark.usefixtures("scratch")
def test_a_fault_in_an_extra_launch_names_the_substituted_inputs(project):
    project.write("real", np.float32(range(1, 9)).tobytes())
    script(project, "only_real", 'cmp -s real "$2" || eval "$4"; cp "$2" "$3"')
    cases = project.run(
        """
        cases:
          - name: c
            op: copy
            timeout: $(5 if "sleep" in otherwise else 300)
            matrix: {otherwise: [exit 3, exit 70, sleep 60]}
            inputs: {x: {shape: [8], fill: {arange: 1}}}
            run: {command: {format: raw, lost: [70], launch: [./only_real, "{target}", "{inputs.x}", "{outputs.out}", $otherwise]}}
        """,
        devices=["command:card0"],
    )
    refusing, lost, hung = cases.values()
    assert "An extra launch on shuffled inputs failed: only_real exited with status 3" in refusing["message"]
    assert "This was an extra launch on halved and rotated inputs" in lost["message"]
    assert "an extra launch on halved and rotated inputs begins" in hung["log"]
    assert "ended" not in hung["log"].partition("Current thread")[0]


@pytest.mark.parametrize("writes", ["2 4 6 8 10 12", " ".join(map(str, [2, *range(4, 40)]))])
def test_a_program_that_outlives_its_launch_and_writes_in_a_loop_never_passes(project, writes):
    """It writes the answer just before the fetches with these numbers: after both launches, and then with none."""
    script(project, "fetch", f'''
        echo >> fetches
        case " {writes} " in *" $(wc -l < fetches) "*) cp answer out;; esac
        cp out "$1"
    ''')  # fmt: skip
    project.write("answer", np.float32([1, 2]).tobytes())
    defaults = """
        defaults:
          op: copy
          inputs: {x: {values: [1, 2]}}
          run: {command: {format: raw, write: [rm, -f, out], read: [./fetch, "{outputs.out}"]}}
    """
    run(project, defaults + "    cases: [{name: c, run: {command: {launch: [sh, -c, exit 124]}}}]")
    (project.folder / "fetches").unlink()
    (case,) = run(project, defaults + "    cases: [{name: c, run: {command: {launch: ['true']}}}]").values()
    assert case["status"] != "passed"
    assert "still writing" in case["message"] or "may be stale" in case["message"]


def test_a_failed_read_is_the_programs_fault_only_if_the_file_is_missing(project):
    cases = run(
        project,
        COPY
        + """
  - {name: missing, run: {command: {launch: ["true"], read: [cp, absent, "{outputs.out}"]}}}
  - {name: slip, run: {command: {launch: ["true"], read: [cp, --slip, "{outputs.out}"]}}}
  - {name: trace, run: {command: {read: [cp, absent, "{artifacts}"]}}}
  - {name: undeclared, op: null, reference: none, run: {command: {format: npz, launch: ["true"], read: [cp, absent, "{outputs}"]}}}
""",
    )
    assert list(verdicts(cases).values()) == ["missing-output", "setup", "setup", "exception"]


def test_only_255_in_lost_is_put_to_the_probe(project):
    project.write(
        "orchestrator.yaml", "devices: {board: {plugin: command, options: {probe: ['true'], lost: [70, 255]}}}"
    )
    suite = "cases: [{name: c, matrix: {n: [70, 255]}, reference: none, run: {command: {launch: [sh, -c, exit $n]}}}]"
    assert list(project.verdicts(suite, devices=["board"]).values()) == ["device", "crash"]


def start_run(project, name, suite):
    words = [*project.command, "run", project.write(f"{name}.yaml", suite), "-o", name]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL)


def test_runs_of_local_programs_do_not_wait_for_each_other(project):
    script(project, "meet", 'touch "$1"; until test -e "$2"; do sleep 0.05; done')
    suite = "cases: [{name: c, timeout: 60, reference: none, run: {command: {launch: [./meet, %s]}}}]"
    runs = [start_run(project, "a", suite % "one, two"), start_run(project, "b", suite % "two, one")]
    assert [each.wait() for each in runs] == [0, 0]


def test_runs_take_turns_at_fixed_paths_that_only_their_suites_name(project):
    suite = """
        cases:
          - name: c
            op: copy
            matrix: {n: [1, 2, 3, 4, 5, 6]}
            inputs: {x: {shape: [$n]}}
            run:
              command:
                format: raw
                write: [[mkdir, board], [cp, "{inputs.x}", board/x]]
                launch: [sh, -c, "sleep 0.1; cp board/x board/out"]
                read: [[cp, board/out, "{outputs.out}"], [rm, -r, board]]
    """
    runs = [start_run(project, name, suite) for name in "ab"]
    assert [each.wait() for each in runs] == [0, 0]


@pytest.mark.usefixtures("scratch")  # a worker that is killed leaves its files
def test_how_a_program_ends(project):
    script(project, "end", 'echo "first"; echo "last words" >&2; eval "$1"')
    cases = run(
        project,
        """
        defaults: {reference: none, run: {command: {lost: [255], unsupported: [77]}}}
        cases:
          - {name: crash, run: {command: {launch: [./end, kill -SEGV $$$$]}}}
          - {name: relayed, run: {command: {launch: [./end, exit 134]}}}
          - {name: no_signal, run: {command: {launch: [./end, exit 146]}}}
          - {name: lost, xfail: covers no lost device, run: {command: {launch: [./end, exit 255]}}}
          - {name: lost_writing, run: {command: {launch: ["true"], write: [./end, exit 255]}}}
          - {name: failed_writing, run: {command: {launch: ["true"], write: [./end, exit 77]}}}
          - {name: unsupported, run: {command: {launch: [./end, exit 77]}}}
          - {name: expected, reference: {raises: last words}, run: {command: {launch: [./end, exit 1]}}}
          - {name: hang, timeout: 1, run: {command: {launch: [./end, sleep 60]}}}
          - {name: daemon, timeout: 20, run: {command: {launch: [./end, sleep 60 &]}}}
          - {name: flood, run: {command: {launch: [./end, head -c 3000000 /dev/zero; exit 1]}}}
        """,
    )
    assert verdicts(cases) == {
        "crash": "crash",
        "relayed": "crash",
        "no_signal": "exception",
        "lost": "device",
        "lost_writing": "device",
        "failed_writing": "setup",
        "unsupported": "skipped",
        "expected": "passed",
        "hang": "timeout",
        "daemon": "passed",
        "flood": "exception",
    }
    assert re.search(r"(?s)end was killed by SIGSEGV.*first\nlast words", cases["crash"]["message"])
    assert "SIGABRT" in cases["relayed"]["message"]
    assert cases["unsupported"]["message"] == "last words"
    assert "last words" in cases["hang"]["log"]


def test_times_and_figures(project, scratch):
    project.write("figures.json", '{"cycles": 1200, "ms": 2.5, "layers": [{"name": "conv"}]}')
    project.write("list.json", "[1]")
    cases = run(
        project,
        r"""
        defaults: {reference: none}
        cases:
          - {name: whole, run: {command: {write: [sleep, 0.6], launch: [sleep, 0.1]}}}
          - name: printed
            run:
              command:
                launch: [printf, 'took 9 ns\r\ntook 1.5e3 ns\r\nchip: x1\r\n']
                time: {pattern: '(?s).*took (\S+) ns', unit: ns}
                result: {chip: '^chip: (.*)$$'}
          - name: stored
            run: {command: {launch: [cp, figures.json, "{result}"], time: {key: ms, unit: ms}}}
            expect: [result.cycles == 1200, 'result.layers[0].name == "conv"']
          - {name: unmet, run: {command: {launch: [cp, figures.json, "{result}"]}}, expect: [result.cycles < 1200]}
          - {name: unwritten, run: {command: {launch: ["true", "{result}"]}}}
          - {name: list, run: {command: {launch: [cp, list.json, "{result}"]}}}
        """,
    )
    assert list(verdicts(cases).values()) == ["passed"] * 3 + ["expectation", "exception", "exception"]
    assert cases["whole"]["time"]["clock"] == "host"
    assert 0.1 <= cases["whole"]["time"]["median"] < 0.7
    assert (cases["printed"]["time"]["median"], cases["printed"]["result"]) == (1.5e-6, {"chip": "x1"})
    assert cases["stored"]["time"]["median"] == 2.5e-3
    assert list(scratch.glob("orchestrator-command-*")) == []


SLIPS = {
    'launch: [cp, "{input}"]': "did you mean 'inputs'",
    'launch: [cp, "{inputs.y}"]': "no input 'y'",
    'launch: [cp, "{outputs.y}"]': "`outputs` must give those of 'y'",
    "format: npz": "needs `format: npy` or `raw`",
    'launch: [echo, "{target}"]': "command:TARGET",
    "launch: [s.yaml]": "write ./s.yaml",
    "launch: [./s.yaml]": "Permission denied",
    "launch: [echo hello]": "no shell",
    "time: {pattern: took, unit: s}": "must have one group",
    "time: {pattern: 'took (.+)', unit: s}": "matches nothing",
    "launch: [echo, 1, 2], time: {pattern: '([0-9])', unit: s}": "finds both '1' and '2'",
    "launch: [echo, ages], time: {pattern: '(.+)', unit: s}": "'ages' is not a number",
    "launch: [echo, nan], time: {pattern: '(.+)', unit: s}": "took nan seconds",
    "time: {key: t, unit: s}": "no command names that",
}


def test_slips_are_setup_errors_that_say_why(project):
    cases = run(
        project, COPY + "".join(f"  - {{name: c{n}, run: {{command: {{{x}}}}}}}\n" for n, x in enumerate(SLIPS))
    )
    for case, cause in zip(cases.values(), SLIPS.values(), strict=True):
        assert case["kind"] == "setup"
        assert cause in case["message"]


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("launch: ./infer in out", "must be a list"),
        ("launch: []", "at least 1"),
        ("format: npx", "unknown format"),
        ("time: {pattern: '(', unit: s}", "not a regular expression"),
        ("time: {pattern: '(.)'}", "unit"),
        ("time: {pattern: '(.)', key: t, unit: s}", "at most 2"),
        ("lost: [0]", "at least 1"),
        ("read: cp a b", "must be a list"),
    ],
)
def test_bad_blocks_are_refused(project, block, cause):
    assert cause in project.refusal(COPY + f"  - {{name: c, run: {{command: {{{block}}}}}}}")


def test_words_reach_the_program_as_they_are(project):
    script(project, "show.sh", 'printf "<%s>" "$@"')
    project.write("orchestrator.yaml", "devices: {model: {plugin: 'command:v2', options: {kind: cost-model}}}")
    (case,) = project.run("""
        devices: [model]
        cases:
          - name: c
            matrix: {n: 7}
            reference: none
            run:
              command:
                write: [[touch, "{artifacts}/{unique}"], [test, $n, -eq, 7]]
                launch: [{build: [cp, show.sh, "{target}"]}, "a b; touch x", "*", $n, "{{inputs}}", '{"k": {"j": 1}}', "{target}"]
            iterations: 2
    """).values()
    assert case["log"] == '<a b; touch x><*><7><{inputs}><{"k": {"j": 1}}><v2>' * 2
    assert "time" not in case
    assert len(list(project.folder.glob("results/artifacts/*/*"))) == 2


@given(st.text(), st.text(st.characters(exclude_characters="{}")))
def test_a_placeholders_value_is_never_read_again(value, around):
    command = orchestrator.Command([f"{around}{{name}}{around}"], ".")
    assert filled(command, {"name": value}.__getitem__).words == [around + value + around]


@given(st.integers() | st.floats(allow_nan=False))
def test_printed_numbers_keep_their_value_and_type(number):
    found = Pattern("result.n", r"n=(\S+)").find(Finished(["p"], 0, f"start\nn={number}\nn={number}\n"))
    assert (found, type(found)) == (number, type(number))
