"""What failure bundles hold, and that they stay out of later runs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import orchestrator
from orchestrator.execute.artifacts import MAX_FAILURE_BYTES
from orchestrator.execute.luggage import Needs
from orchestrator.model.case import FilePath

WRONG = "cases: [{name: c, op: exp, inputs: {x: {shape: [4]}}, run: {cpu: {call: 'numpy:sin'}}}]"


def test_a_results_folder_is_run_only_when_it_is_named(project):
    project.run(WRONG)
    assert orchestrator.run("results", output="again").counts["failed"] == 1
    project.write("s.yaml", WRONG.replace("sin", "exp"))
    summary = orchestrator.run(".")
    assert (summary.exit_status, [case["id"] for case in summary.cases()]) == (0, ["s/c@cpu"])


def test_other_runs_results_are_not_in_the_fingerprint(project):
    assert project.cli("run", project.write("s.yaml", WRONG), "--depends-on", ".").returncode == 1
    orchestrator.run("s.yaml", output="other")
    assert list(orchestrator.run("s.yaml", depends_on=".").header["fingerprint"]["files"]) == ["s.yaml"]


def case(run, more="op: copy"):
    return f"cases: [{{name: c, {more}, inputs: {{x: {{shape: [4]}}}}, run: {{{run}}}}}]"


def native(keys):
    return case(f"native: {{source: k.c, function: f, args: [x, out], {keys}}}")


def kernel(head):
    return f"{head}\nvoid f(const float *x, float *out) {{ for (int i = 0; i < 4; i++) out[i] = x[i] + SLIP; }}"


@pytest.fixture
def home(project, monkeypatch):
    """Writes a project into a folder that the test can take away."""

    def write(files):
        for name, content in files.items():
            project.write(f"home/{name}", content)
        monkeypatch.chdir(project.folder / "home")

    return write


def moved(project, suite):
    """The bundle of a suite's one failure, once the project is gone, and that failure."""
    (first,) = orchestrator.run(suite).cases()
    assert first["kind"] == "mismatch", first["message"]
    bundle = Path(shutil.move(f"results/{first['artifacts'][0]}", project.folder / "bundle"))
    os.chdir(project.folder)
    shutil.rmtree("home")
    return bundle, first


def assert_replays(bundle, first, **options):
    (again,) = orchestrator.run(bundle, **options).cases()
    assert (again["status"], again.get("message")) == ("failed", first["message"])


def packed(bundle):
    return {str(file.relative_to(bundle / "_files")) for file in (bundle / "_files").rglob("*") if file.is_file()}


SLIP = "#define SLIP 1\n"
OFF = "extern float slip;\n#define SLIP slip"
GUARDED = '#if __has_include("../../inc/h.h")\n#include "../../inc/h.h"\n#else\n#define SLIP 0\n#endif'
ASKED = "#if __has_include(<h.h>)\n#define SLIP 1\n#else\n#define SLIP 0\n#endif"
COMPUTED = "#define TEXT(x) #x\n#include TEXT(h.h)"


@pytest.mark.parametrize(
    ("head", "keys", "files"),
    [
        (GUARDED, "", {"inc/h.h": SLIP}),
        (ASKED, "include: [../../inc]", {"inc/h.h": ""}),
        (COMPUTED, "include: [inc]", {"a/b/inc/h.h": SLIP}),
        ('#include "../b/h.h"', "", {"a/b/h.h": SLIP}),
        ("#include <h.h>", "flags: [-I../b]", {"a/b/h.h": SLIP}),
        ("", "flags: [-include, cfg.h]", {"a/b/cfg.h": '#include "h.h"', "a/b/h.h": SLIP}),
        (OFF, "flags: [lib/off.c]", {"a/b/lib/off.c": '#include "h.h"\nfloat slip = SLIP;', "a/b/lib/h.h": SLIP}),
        (OFF, "flags: [-Llib, -loff]", {"a/b/lib/off.c": "float slip = 1;"}),
    ],
    ids=["above", "asked for", "computed", "up and back", "-I", "-include", "second source", "archive"],
)
def test_a_moved_bundle_of_c_replays(project, home, needs, head, keys, files):
    needs("native")
    home({"a/b/k.c": kernel(head), "a/b/s.yaml": native(keys), **files})
    if "-loff" in keys:
        subprocess.run(["cc", "-fPIC", "-c", "off.c"], cwd="a/b/lib", check=True)
        subprocess.run(["ar", "rc", "liboff.a", "off.o"], cwd="a/b/lib", check=True)
    bundle, first = moved(project, "a/b/s.yaml")
    assert not list(bundle.rglob("stdc-predef.h"))
    assert_replays(bundle, first)


def test_of_an_include_folder_only_the_headers_that_are_reached_travel(project, home, needs):
    needs("native")
    others = dict.fromkeys([".env", ".git/config", "notes.txt", "other.h"], "private")
    home({"k.c": kernel("#include <inc/h.h>"), "inc/h.h": SLIP, "s.yaml": native("include: [.]"), **others})
    orchestrator.run("s.yaml", output="earlier")
    bundle, first = moved(project, "s.yaml")
    assert packed(bundle) == {"k.c", "inc/h.h"}
    assert_replays(bundle, first)


def test_a_named_folder_travels_without_hidden_files_and_results(project):
    for name in ("data/a.txt", "data/.env", "data/.git/config", "data/journal.jsonl", "data/failures/b.txt"):
        project.write(name, "")
    assert list(Needs(FilePath(project.folder / "data"), "").files) == [str(project.folder / "data/a.txt")]


PACKAGE = {"pkg/__init__.py": "", "pkg/ops.py": "from . import n\ndef f(x): return x + n.SLIP", "pkg/n.py": "SLIP = 1"}
PROGRAM = """
    import sys, numpy, helper
    numpy.savez(sys.argv[2], out=numpy.load(sys.argv[1])["x"] + helper.SLIP)
"""
LAUNCH = "command: {launch: ['{python}', prog.py, '{inputs}', '{outputs}', %s]}"


@pytest.mark.parametrize(
    ("run", "files"),
    [
        ("cpu: {call: 'pkg.ops:f'}", PACKAGE),
        ("cpu: {call: 'k.py:f'}", {"suites/k.py": "from pkg.ops import f", **PACKAGE}),
        (LAUNCH % "", {"suites/prog.py": PROGRAM, "suites/helper.py": "SLIP = 1"}),
    ],
    ids=["package", "file and package", "program"],
)
def test_a_moved_bundle_of_python_replays_and_so_does_the_replays(project, home, run, files):
    home({"suites/s.yaml": case(run), "unused.py": "", **files})
    bundle, first = moved(project, "suites/s.yaml")
    assert not list(bundle.rglob("unused.py"))
    assert_replays(bundle, first)
    shutil.rmtree(bundle)
    assert_replays(shutil.move("results/failures", "second"), first)


def test_the_replay_says_what_is_left_out(project, home):
    home(
        {
            "s.yaml": case(LAUNCH % ".env, data, --config=data/a"),
            "prog.py": PROGRAM,
            "helper.py": "SLIP = 1",
            ".env": "",
            "data/a": "",
        }
    )
    bundle, _ = moved(project, "s.yaml")
    assert packed(bundle) == {"prog.py", "helper.py"}
    text = (bundle / "replay.yaml").read_text()
    assert "home/.env is hidden, and is left out" in text
    assert "# data, which a command names, is left out" in text
    assert "# data/a, which a command names, is left out" in text
    assert "The device" not in text


def test_files_that_are_too_large_keep_their_paths(project, home):
    home({"s.yaml": case(LAUNCH % "large.bin"), "prog.py": PROGRAM, "helper.py": "SLIP = 1", "large.bin": ""})
    os.truncate("large.bin", MAX_FAILURE_BYTES + 1)
    (first,) = orchestrator.run("s.yaml").cases()
    bundle = Path("results", first["artifacts"][0])
    assert "The files of `run` are too large" in (bundle / "replay.yaml").read_text()
    assert packed(bundle) == set()
    assert_replays(bundle, first)


@pytest.mark.parametrize("options", ["", "options: {placeholders: {key: hunter2}}"])
def test_a_named_device_replays_elsewhere_without_its_secrets(project, home, options):
    lab = f"devices: {{mine: {{plugin: command, env: {{TOKEN: hunter2}}, {options}}}}}"
    suite = f"devices: [mine]\n{case(LAUNCH % '')}"
    home({"orchestrator.yaml": lab, "s.yaml": suite, "prog.py": PROGRAM, "helper.py": "SLIP = 1"})
    bundle, first = moved(project, "s.yaml")
    assert not any(b"hunter2" in file.read_bytes() for file in bundle.rglob("*") if file.is_file())
    assert ("--config" if options else "-d mine") in (bundle / "replay.yaml").read_text()
    assert_replays(bundle, first, **({"config": "bundle/orchestrator.yaml"} if options else {}))


def test_a_file_in_the_flags_is_in_the_fingerprint(project, home, needs):
    needs("native")
    home({"k.c": kernel(OFF), "s.yaml": native("flags: [lib/off.c]"), "lib/off.c": "float slip = 0;"})
    assert "lib/off.c" in orchestrator.run("s.yaml").header["fingerprint"]["files"]
