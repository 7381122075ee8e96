"""A build's result is never older than what it is made from."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from orchestrator.process import scratch


def run(project, build, **keys):
    """Three cases run the program that `build` makes. Gives what it printed, or the error."""
    block = {"launch": [{"build": build, **keys}], "result": {"y": r"y=(\d+)"}}
    case = {"name": "c", "matrix": {"n": [1, 2, 3]}, "reference": "none", "run": {"command": block}}
    cases = project.run(json.dumps({"cases": [case]}).replace("$", "$$")).values()
    (answer,) = {case["result"]["y"] if case["status"] == "passed" else case["message"] for case in cases}
    return answer


def tool(project, name, first=""):
    project.write(
        name, f'#!/bin/sh\necho >> builds\n{first}\necho "#!/bin/sh\necho y=$(cat value)$MORE" > "$1"\nchmod +x "$1"\n'
    )
    os.chmod(name, 0o755)


def builds():
    return len(Path("builds").read_text())


def test_each_run_builds_once_whatever_has_changed(project, monkeypatch):
    tool(project, "make.sh")
    project.write("value", "1")
    assert run(project, ["./make.sh", "{target}"]) == 1
    project.write("value", "2")
    assert run(project, ["./make.sh", "{target}"]) == 2
    monkeypatch.setenv("MORE", "3")
    assert run(project, ["./make.sh", "{target}"]) == 23
    assert builds() == 3
    assert os.listdir("cache/builds") == []


def test_a_cached_build_lasts_until_a_source_or_its_program_changes(project, monkeypatch):
    tool(project, "v1/npucc")
    tool(project, "v2/npucc", "MORE=0")
    keys, path = {"from": ["value"], "cache": True}, os.environ["PATH"]
    for version, value, answer, count in [(1, 1, 1, 1), (1, 1, 1, 1), (1, 2, 2, 2), (2, 2, 20, 3), (1, 1, 1, 3)]:
        monkeypatch.setenv("PATH", f"{project.folder}/v{version}:{path}")
        project.write("value", str(value))
        assert (run(project, ["npucc", "{target}"], **keys), builds()) == (answer, count)


def test_a_build_whose_source_is_edited_meanwhile_is_not_kept(project):
    tool(project, "make.sh", "[ -e edited ] || { touch edited; sleep 0.05; printf 2 > value; }")
    for answer in (2, 1):
        project.write("value", "1")
        assert run(project, ["./make.sh", "{target}"], cache=True, **{"from": ["value"]}) == answer


def test_a_server_that_a_build_leaves_does_not_hold_the_run(project):
    tool(project, "make.sh", "sleep 3600 &")
    project.write("value", "1")
    assert run(project, ["./make.sh", "{target}"]) == 1


def test_a_failed_build_shows_both_ends_of_a_long_output(project):
    tool(project, "make.sh", "echo first; yes | head -c 200000; echo last; exit 3")
    message = run(project, ["./make.sh", "{target}"])
    assert ("status 3" in message, "first" in message, "last" in message, len(message) < 5000) == (True,) * 4


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_native_code_sees_an_edit_that_the_compiler_does_not_list(project, needs):
    needs("native")
    project.write(
        "k.c",
        '__asm__(".data\\nstored: .incbin \\"value\\"\\n.text");\nextern char stored[] __attribute__((visibility("hidden")));\nint f(void) { return stored[0]; }\n',
    )
    suite = "cases: [{name: c, reference: none, run: {native: {source: k.c, function: f, args: [], returns: int32}}}]"
    for letter in "ab":
        project.write("value", letter)
        assert project.run(suite)["c@native"]["result"] == {"returned": ord(letter)}


def test_a_case_that_times_out_leaves_no_temporary_files(project, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temporary := project.folder / "temporary"))
    abandoned = Path(scratch.new_worker_folder())
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, time.time() - 2 * 24 * 3600))
    launch = "[sh, -c, 'sleep 99', '{inputs}', '{outputs}']"
    suite = f"cases: [{{name: c, op: neg, timeout: 1, inputs: {{x: {{shape: [9]}}}}, run: {{command: {{launch: {launch}}}}}}}]"
    assert project.verdicts(suite) == {"c@command": "timeout"}
    assert os.listdir(temporary) == []
