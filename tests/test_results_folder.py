"""A run destroys neither the user's files nor failures that still stand, and never leaves an old report green."""

import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import junitparser
import pytest
from boards import wait_until

import orchestrator

TWO = """
    defaults: {op: copy, inputs: {x: {shape: [4]}}}
    cases:
      - {name: a, tags: [first], run: {cpu: {call: "k.py:a"}}}
      - {name: b, run: {cpu: {call: "k.py:b"}}}
"""
GREEN = "cases: [{name: c, op: neg, inputs: {x: {shape: [4]}}}]"


def kernels(project, a, b):
    project.kernels(f"def a(x): return x + {a}\ndef b(x): return x + {b}")


def files(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def is_green(folder="results"):
    report = junitparser.JUnitXml.fromfile(f"{folder}/junit.xml")
    return not (report.errors or report.failures)


@pytest.mark.parametrize("name", ["junit.xml", "summary.json", "summary.md", "report.html", "journal.jsonl"])
def test_a_users_file_of_a_reports_name_is_never_replaced(project, name):
    project.write(f"mine/{name}", '{"mine": 1}\n')
    project.run(GREEN)
    for arguments in (["run", "s.yaml"], ["run", "s.yaml"], ["run", "s.yaml", "--oops"], ["merge", "results"]):
        done = project.cli(*arguments, "-o", "mine")
        assert (done.returncode, Path("mine", name).read_text()) == (2, '{"mine": 1}\n')
    assert f"mine/{name}: no run has recorded this file as its own" in done.stderr


def test_the_users_other_files_outlast_any_number_of_runs(project):
    names = [
        "cases.csv",
        "junit.part2.xml",
        *(f"{parent}/model-{'0' * 16}/w.bin" for parent in ("artifacts", "failures")),
    ]
    for name in names:
        project.write(name, "mine")
    kernels(project, 1, 0)
    for suite in (TWO, GREEN, GREEN):
        orchestrator.run(project.write("s.yaml", suite), output=".", keep=True)
    assert project.cli("export", ".").returncode == 2
    assert [Path(name).read_text() for name in names] == ["mine"] * 4
    assert (len(os.listdir("failures")), len(os.listdir("artifacts"))) == (1, 2)


def test_an_exported_table_stays_once_it_is_edited_or_read(project):
    reporter = "o.ReporterSpec('n.csv', lambda summary, path: path.write_text('n\\n1\\n2'), on_request=True)"
    project.write("p.py", f"import orchestrator as o\n@o.hookimpl\ndef orchestrator_reporters(): return [{reporter}]")
    project.run(GREEN)
    for _ in range(2):
        assert project.cli("export", "results", "n.csv", "-p", "p.py").returncode == 0
    assert len(project.run(GREEN.replace("op:", "matrix: {row: {csv: results/n.csv}}, op:"))) == 2
    assert Path("results/n.csv").exists()
    project.cli("export", "results")
    with open("results/cases.csv", "a") as table:
        table.write("my remark\n")
    project.run(GREEN)
    assert Path("results/cases.csv").exists()


def test_what_a_run_reads_is_neither_removed_nor_replaced(project):
    kept = f"results/{project.run(GREEN, keep=True)['c']['artifacts'][0]}/outputs.npz"
    before, reading = Path(kept).read_bytes(), f"reference: {{file: '{kept}'}}, op:"
    with pytest.raises(orchestrator.Refused, match="this run reads this, and would also replace it"):
        project.run(GREEN.replace("op:", reading), keep=True)
    for baseline in ("results", "results/summary.json"):
        with pytest.raises(orchestrator.Refused, match=r"summary\.json: this run reads this"):
            project.run(GREEN, baseline=baseline)
    assert project.verdicts(GREEN.replace("c, op:", f"d, {reading}")) == {"d": "mismatch"}
    assert Path(kept).read_bytes() == before


@pytest.mark.parametrize(
    "options", [{"cases": "s/a"}, {"keywords": "/a@"}, {"tags": "first"}, {"where": "case == 'a'"}]
)
def test_a_run_of_one_case_keeps_the_other_failures(project, options):
    kernels(project, 1, 1)
    failure = project.run(TWO, seed=3)["b"]
    bundle = files(f"results/{failure['artifacts'][0]}")
    for slip, status in ((1, 1), (0, 0)):
        kernels(project, slip, 1)
        assert list(project.run(TWO, seed=3, **options)) == ["a"]
        assert project.summary.exit_status == status
        assert project.report()["earlier_failures"] == [failure | {"seed": 3, "settings": []}]
        assert "s/b@cpu" in project.summary.notes[0]
    assert files("results/failures") == bundle
    assert failure["rerun"] in Path("results/report.html").read_text()
    assert [case["message"] for case in project.run(TWO, failed=True).values()] == [failure["message"]]
    assert "earlier_failures" not in project.report()


@pytest.mark.parametrize("options", [{"seed": 1}, {"variables": {"slip": 0}}, {"variables": {"reason": "unplugged"}}])
def test_a_failure_stands_until_the_same_test_passes(project, options):
    suite = "vars: {slip: 1, reason: null}\n" + textwrap.dedent(TWO).replace("op: copy", "op: copy, skip: $reason")
    kernels(project, 1, 0)
    bundle = Path("results", project.run(suite)["a"]["artifacts"][0])
    kernels(project, 0, 0)
    project.run(suite, cases="s/a", **options)
    assert ([case["id"] for case in project.report()["earlier_failures"]], bundle.exists()) == (["s/a@cpu"], True)
    project.write(bundle / "notes.md", "mine")
    assert project.verdicts(suite, failed=True) == {"a": "passed"}
    assert ("earlier_failures" in project.report(), os.listdir(bundle)) == (False, ["notes.md"])


def test_a_saved_bundle_and_another_tools_junit_are_the_users(project):
    kernels(project, 1, 0)
    bundle = Path("results", project.run(TWO)["a"]["artifacts"][0])
    copies = [
        shutil.copytree(bundle, x) for x in (f"saved/failures/{bundle.name}", bundle.with_name(f"my-{bundle.name}"))
    ]
    project.run(GREEN)
    orchestrator.run("s.yaml", output="saved")
    assert all(Path(copy, "replay.yaml").exists() for copy in copies)
    project.write("results/junit.xml", '<testsuites name="pytest"/>')
    assert project.cli("run", "s.yaml").returncode == 2


@pytest.mark.parametrize("arguments", [["-j2", "run", "s.yaml"], ["merge", "part", "--jobs", "2"]])
def test_a_bad_command_line_leaves_nothing_green(project, arguments):
    project.run(GREEN)
    assert (project.cli(*arguments).returncode, is_green()) == (2, False)


def test_a_run_of_one_suite_or_of_a_bundle_keeps_the_others(project, monkeypatch):
    kernels(project, 1, 1)
    project.write("one.yaml", TWO)
    project.write("two.yaml", TWO)
    bundle = next(orchestrator.run("one.yaml", "two.yaml").cases())["artifacts"][0]
    for path in ("one.yaml", f"results/{bundle}", "two.yaml"):
        orchestrator.run(path)
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("results")
        orchestrator.run("../one.yaml", output=".")
    assert orchestrator.run("one.yaml", "two.yaml", failed=True).counts["failed"] == 4
    project.run(GREEN)
    assert (project.summary.notes, Path("results/failures").exists()) == ([], False)


def test_the_cases_that_were_not_reached_outlast_a_rerun_too(project):
    project.kernels("def f(x):\n    time.sleep(0.05)\n    return x + (len(x) > 1)")
    suite = "cases: [{name: c, op: copy, matrix: {n: {from: 1, to: 9}}, inputs: {x: {shape: [$n]}}, run: {cpu: {call: 'k.py:f'}}}]"
    assert len(project.run(suite, maxfail=1, jobs=1)) < 9
    project.run(suite, cases="s/c[n=2]")
    assert list(project.run(suite, failed=True)) == [f"c[n={n}]" for n in range(2, 10)]


def test_a_rerun_gets_a_bundle_although_the_folder_is_full(project):
    suite = "cases: [{name: c, op: exp, matrix: {n: {from: 1, to: 102}}, inputs: {x: {shape: [$n]}}, run: {cpu: {call: 'numpy:sin'}}}]"
    assert "artifacts" not in project.run(suite, jobs=1)["c[n=102]"]
    assert "artifacts" in project.run(suite, cases="s/c[n=102]")["c[n=102]"]


def test_a_run_that_selects_nothing_leaves_a_failing_run_as_it_is(project):
    kernels(project, 1, 0)
    project.run(TWO)
    before = files("results")
    assert project.cli("run", "s.yaml", "-k", "absent").returncode == 5
    assert files("results") == before


def test_a_run_that_is_killed_while_it_gets_ready_leaves_nothing_green(project):
    project.run(GREEN)
    project.write("slow.py", "import time\nopen('loading', 'w')\ntime.sleep(99)")
    with subprocess.Popen([*project.command, "run", "s.yaml", "-p", "slow.py"]) as process:
        wait_until(Path("loading").exists)
        process.kill()
    assert not is_green()
    assert project.cli("export", "results", "junit.xml").returncode == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: b"",
        lambda line: line.replace(b'"kind"', b'"kinx"'),
        lambda line: line[:-40] + b"\n",
        lambda line: line.replace(b'"position":1', b'"position":0'),
    ],
)
def test_a_journal_that_lacks_a_result_is_never_green(project, damage):
    kernels(project, 0, 1)
    project.run(TWO, jobs=1)
    lines = Path("results/journal.jsonl").read_bytes().splitlines(keepends=True)
    project.write("results/journal.jsonl", b"".join(damage(x) if b'"status":"failed"' in x else x for x in lines))
    for name in ("junit.xml", "summary.json"):
        project.cli("export", "results", name)
    assert not is_green()
    assert project.report()["reason"] == "the journal is damaged, and lacks 1 of the results"
    assert project.verdicts(TWO, failed=True)["b"] == "mismatch"


def test_a_folder_whose_journal_is_damaged_from_the_start_can_be_used_again(project):
    project.run(GREEN)
    project.write("results/journal.jsonl", b"\0" * 50 + Path("results/journal.jsonl").read_bytes()[50:])
    assert project.cli("export", "results", "junit.xml").returncode == 2
    assert project.verdicts(GREEN, keywords="c") == {"c": "passed"}


def test_junit_is_not_green_if_another_report_could_not_be_written(project):
    Path("results/.unfinished.summary.json/obstacle").mkdir(parents=True)
    assert orchestrator.run(project.write("s.yaml", GREEN)).exit_status == 1
    assert not is_green()


def test_a_baseline_that_compares_nothing_fails_the_run(project):
    orchestrator.run(project.write("s.yaml", GREEN), output="main")
    project.run(GREEN, baseline="main")
    assert project.summary.reason.startswith("no case was compared with the baseline")
    assert orchestrator.run("s.yaml", baseline="main", cases="s/c").exit_status == 0
    assert orchestrator.run("s.yaml", baseline="main", shard="1/1", output="part").exit_status == 0
    assert orchestrator.merge("part").exit_status == 1


def test_shards_that_ran_different_code_do_not_merge_into_a_pass(project):
    project.kernels("import importlib\na = b = importlib.import_module('impl').f")
    for number in (1, 2):
        project.write("impl.py", f"def f(x): return x.copy()  # {number}")
        orchestrator.run(project.write("s.yaml", TWO), shard=(number, 2), output=f"part{number}")
    assert orchestrator.merge("part1", "part2").reason == "the shards ran different versions of impl.py"


@pytest.mark.parametrize("name", ["-x.yaml", os.fsdecode(b"caf\xe9.yaml"), "éclair.yaml", "it's\n.yaml"])
def test_the_rerun_command_and_the_bundle_work_for_any_file_name(project, name):
    kernels(project, 1, 0)
    project.cli("run", f"./{project.write(name, TWO)}")
    command = project.report()["cases"][0]["rerun"].replace("orchestrator", '"$@"', 1)
    assert subprocess.run(["bash", "-c", command, "bash", *project.command], capture_output=True).returncode == 1
    assert orchestrator.run("results/failures").counts["failed"] == 1


def test_a_failure_too_large_for_a_bundle_says_so(project):
    suite = (
        "cases: [{name: c, op: copy, inputs: {x: {shape: [30000000], dtype: int8}}, run: {cpu: {call: 'numpy:abs'}}}]"
    )
    assert "no failure bundle: it would take 286 MiB" in project.run(suite)["c"]["log"]


def test_the_worst_failure_leads_every_report(project):
    project.kernels("def f(x, off): return np.exp(x.astype('f8')).astype('f4') * np.float32(1 + off)")
    case = {
        "op": "exp",
        "inputs": {"x": {"shape": [99]}},
        "run": {"cpu": {"call": "k.py:f", "params": {"off": "$off"}}},
    }
    near = [{"name": f"near{number}", "matrix": {"off": [4e-6]}, **case} for number in range(25)]
    project.write("s.yaml", json.dumps({"cases": [*near, {"name": "c", "matrix": {"off": [4e-6, 0.5, 5e-6]}, **case}]}))
    said = project.cli("run", "s.yaml").stdout
    assert said.partition("\nmismatch: ")[2].startswith("s/c[off=0.5]@cpu (3 cases like this)")
    rows = [line for line in Path("results/summary.md").read_text().splitlines() if line.startswith("| ` mismatch")]
    assert "s/c[off=0.5]@cpu" in rows[0]


@pytest.mark.parametrize(
    "check", ["tolerance: {atol: 99}, expect: [result.off * 100 <= 1]", "tolerance: {cosine: 0.999999}"]
)
def test_a_miss_of_a_figure_counts_by_its_size(project, check):
    project.kernels("def f(x, off): return {'out': x + off * (x > 0).astype('f4'), 'off': off}")
    run = "run: {cpu: {call: 'k.py:f', params: {off: $off}}}"
    suite = f"cases: [{{name: c, op: copy, matrix: {{off: [0.02, 9, 0.03]}}, inputs: {{x: {{shape: [99]}}}}, {check}, {run}}}]"
    assert ": s/c[off=9]@cpu (3 cases like this)" in project.cli("run", project.write("s.yaml", suite)).stdout


def test_no_reason_reaches_the_console_as_a_command_or_turned_around(project):
    said = project.cli("run", project.write("s.yaml", GREEN.replace("op:", 'skip: "::error::\\u202eevil", op:'))).stdout
    assert "  | ::error::\\u202eevil" in said.splitlines()


class TestFormat1:
    """What the first release stored."""

    @pytest.fixture(autouse=True)
    def stored(self, project, root):
        shutil.copytree(root / "tests/data/format-1", ".", dirs_exist_ok=True)
        self.cases = json.loads(Path("run/summary.json").read_text())["cases"]

    def test_its_journal_gives_its_summary(self, project):
        assert project.cli("export", "run", "summary.json").returncode == 0
        assert (project.report("run")["cases"], project.report("run")["complete"]) == (self.cases, True)
        assert list(orchestrator.merge("run").cases()) == self.cases
        assert len(os.listdir("results/failures")) == 1

    def test_its_bundle_replays(self, project):
        shutil.rmtree("lib")
        (replayed,) = orchestrator.run("run/failures").cases()
        assert replayed["outputs"]["out"]["worst"] == self.cases[2]["outputs"]["out"]["worst"]

    def test_it_serves_as_the_last_run(self, project, monkeypatch):
        monkeypatch.setenv("PYTHONPATH", "lib")
        shutil.copytree("run", "old")
        summary = orchestrator.run("stored.yaml", output="run", failed=True)
        assert [(case["id"], case["kind"]) for case in summary.cases()] == [("stored/wrong@cpu", "mismatch")]
        assert orchestrator.diff("old", "run").still_failing == 1
        timed = orchestrator.run("stored.yaml", cases="stored/timed", baseline="old")
        assert any("baseline" in case or "another device" in str(case["warnings"]) for case in timed.cases())
