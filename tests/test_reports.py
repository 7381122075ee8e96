import os
import pty
import shlex
import subprocess
import sys

import junitparser
import pytest

import orchestrator

ADD = "cases:\n  - name: c\n    op: add\n    inputs: {a: {shape: [4]}, b: {shape: [4]}}\n"
MIXED = """
    suite: a.b <&>
    vars: {slip: 0}
    defaults: {op: copy, inputs: {x: {shape: [4]}}, params: {}}
    cases:
      - {name: passes}
      - {name: fails, matrix: {n: {from: 1, to: 600}}, run: {cpu: {call: "k.py:off", params: {by: $slip}}}}
      - {name: "[bold]odd", run: {cpu: {call: "k.py:odd"}}}
      - {name: skipped, skip: later}
      - {name: known, run: {cpu: {call: "k.py:odd"}}, xfail: known}
"""


@pytest.fixture
def mixed(project):
    project.kernels(r"""
        def off(x, by): return x + by
        def odd(x):
            os.write(1, b"\x1b[31mred\x1b[0m \x00\xff ]]>\n::error::forged\n")
            raise RuntimeError("\ud800\ufffe</error>\x1b]0;title\x07")
    """)
    return project.cli("run", project.write("s.yaml", MIXED), "--set", "slip=1", "--seed", "3")


def test_junit_reads_back_and_agrees_with_the_summary(project, mixed):
    report, junit = project.report(), junitparser.JUnitXml.fromfile("results/junit.xml")
    (suite,) = junit
    assert report["counts"] == {"passed": 1, "failed": 600, "error": 1, "skipped": 1, "xfailed": 1}
    assert (suite.name, suite.tests, suite.failures, suite.errors, suite.skipped) == ("a.b <&>", 604, 600, 1, 2)
    assert [test.name for test in suite] == [case["id"] for case in report["cases"]]
    odd = list(suite)[601]
    assert (odd.classname, odd.result[0].type) == ("a_b <&>.[bold]odd", "exception")
    assert odd.result[0].message == r"RuntimeError: \ud800\ufffe</error>"
    assert odd.system_out.startswith("red \\x00\ufffd ]]>")
    # What Jenkins' schema allows.
    assert set(suite._elem.attrib) == {"name", "tests", "failures", "errors", "skipped", "time"}
    assert len(suite._elem.get("time").partition(".")[2]) == 3
    assert all(set(test._elem.attrib) == {"name", "classname", "time"} for test in suite)


def test_the_console_groups_failures_and_its_rerun_command_works(project, mixed):
    lines = mixed.stdout.splitlines()
    assert mixed.returncode == 1
    assert "(600 cases like this)" in mixed.stdout
    assert len(lines) < 60
    assert "\x1b" not in mixed.stdout
    assert not any(line.strip().startswith("::") for line in lines)
    (worst,) = (case for case in project.report()["cases"][1:601] if f"  rerun: {case['rerun']}" in lines)
    assert project.cli(*shlex.split(worst["rerun"])[1:]).returncode == 1
    assert [case["message"] for case in project.report()["cases"]] == [worst["message"]]


def test_a_terminal_gets_a_live_bar(project):
    reader, terminal = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {"TERM": "xterm"}
    suite = project.write("s.yaml", ADD.replace("name: c", "name: '[/bold]'"))
    subprocess.run([*project.command, "run", suite], stdout=terminal, env=environment, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(terminal)
    assert "━" in shown
    assert "s/[/bold]@cpu: 1 passed" in shown


@pytest.mark.parametrize("arguments", [["bad.yaml"], ["s.yaml", "--no-such-flag"], ["s.yaml", "-j0"]])
def test_a_refused_run_replaces_only_the_junit_file(project, arguments):
    project.run(ADD)
    project.write("bad.yaml", "cases: [")
    results = project.folder / "results"
    before = {path: path.read_bytes() for path in results.iterdir() if path.name != "junit.xml"}
    done = project.cli("run", *arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert junitparser.JUnitXml.fromfile("results/junit.xml").errors == 1
    assert {path: path.read_bytes() for path in results.iterdir() if path.name != "junit.xml"} == before


def test_a_run_clears_the_last_runs_files_and_no_others(project):
    project.run(ADD + "    run: {cpu: {call: 'numpy:subtract'}}\n", keep=True)
    first = project.summary
    assert project.cli("export", "results").stdout == "results/cases.csv\n"
    mine = {project.write(name, "mine") for name in ("results/notes.txt", "results/failures/notes/a.txt")}
    project.run(ADD)
    left = {str(path.relative_to(project.folder)) for path in project.folder.glob("results/**/*") if path.is_file()}
    reports = "junit.xml", "summary.json", "report.html", "summary.md", "journal.jsonl"
    assert left == mine | {f"results/{name}" for name in reports}
    assert [case["status"] for case in first.cases()] == ["failed"]


def test_nothing_run_is_not_success(project):
    assert orchestrator.run(project.write("s.yaml", ADD), keywords="absent").exit_status == 5
    assert orchestrator.run(project.write("s.yaml", ADD + "    skip: later\n")).exit_status == 5


def test_the_supervisor_never_imports_numpy(project):
    script = (
        "import orchestrator, sys; assert orchestrator.run('s.yaml').exit_status == 0; print('numpy' in sys.modules)"
    )
    project.write("s.yaml", ADD)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_reports_are_written_although_the_console_fails(project):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*project.command, "run", project.write("s.yaml", ADD)], stdout=full, check=False)
    assert (done.returncode, project.report()["counts"]["passed"]) == (0, 1)


def test_a_plugins_failing_report_is_named_in_the_others(project):
    hook = "@o.hookimpl\ndef orchestrator_reporters(): return [o.ReporterSpec('r.txt', lambda summary, path: 1 / 0)]"
    project.run(ADD, plugins=project.write("reporter.py", f"import orchestrator as o\n{hook}"))
    assert project.summary.exit_status == 1
    assert project.report()["reason"].startswith("r.txt could not be written: ZeroDivisionError")


def test_python_values_reach_the_suite_as_they_are(project):
    suite = "vars: {v: [0]}\n" + ADD + "    matrix: {n: $v}\n"
    cases = project.run(suite, variables={"v": [range(1, 3), float("inf"), "$5", "1e5"]})
    assert list(cases) == ["c[n=1x2]", "c[n=inf]", "c[n=$5]", "c[n=1e5]"]
