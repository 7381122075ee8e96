"""The scripts in docs/ci.md, each in a folder of its own, with files passed on as the service would."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import junitparser
import pytest
import yaml
from manual import ROOT, blocks, shell

RECIPES = {block.file: block.text for block in blocks(ROOT / "docs/ci.md")}
LAB = "devices: {model: {plugin: command, options: {kind: cost-model}}}"
SUITE = r"""
    devices: [model]
    defaults:
      run: {command: {launch: [echo, $cycles], result: {cycles: '(\d+)'}}}
      expect: [result.cycles < 200]
    cases:
      - {name: steady, matrix: {cycles: [1, 2, 3, 4, 5, 6, 7, 8]}}
      - {name: changing, run: {command: {launch: [cat, cycles.txt]}}}
"""


def github():
    jobs = yaml.safe_load(RECIPES[".github/workflows/kernels.yml"])["jobs"]
    return [step["run"] for job in jobs.values() for step in job["steps"] if "run" in step]


def gitlab():
    jobs = yaml.safe_load(RECIPES[".gitlab-ci.yml"])
    return ["\n".join(jobs[name]["script"]) for name in ("shard", "merge")]


def jenkins():
    return [
        long or short for long, short in re.findall(r"sh (?:'''(.*?)'''|'(.*?)')", RECIPES["Jenkinsfile"], re.DOTALL)
    ]


def pipeline(project, scripts, name, baseline=None):
    """The exit status of the merge, and its results."""
    shard, merge = (re.sub(r"(?m)^pip install.*", "", script) for script in scripts if "orchestrator " in script)
    last = project.folder / name / "merge"
    for number in range(1, 5):
        job = project.folder / name / str(number)
        shutil.copytree("suites", job / "suites")
        (job / "orchestrator.yaml").write_text(LAB)
        (job / ".venv").symlink_to(Path(sys.executable).parent.parent)
        if baseline:
            shutil.copytree(baseline, job / "baseline")
        shell(f"cd '{job}'; export SHARD={number} CI_NODE_INDEX={number} CI_NODE_TOTAL=4\n{shard}")
        shutil.copytree(job / "shards", last / "shards", dirs_exist_ok=True)
    (last / ".venv").symlink_to(Path(sys.executable).parent.parent)
    return shell(f"cd '{last}'\n{merge}").returncode, last / "results"


@pytest.mark.parametrize("scripts", [github, gitlab, jenkins])
def test_a_recipe_passes_and_then_fails_against_its_own_baseline(project, scripts):
    project.write("suites/s.yaml", SUITE)
    project.write("suites/cycles.txt", "100")
    status, first = pipeline(project, scripts(), "first")
    report = junitparser.JUnitXml.fromfile(str(first / "junit.xml"))
    assert (status, report.tests, report.failures) == (0, 9, 0)

    project.write("suites/cycles.txt", "150")
    status, second = pipeline(project, scripts(), "second", baseline=first)
    kinds = [case.get("kind") for case in json.loads((second / "summary.json").read_text())["cases"]]
    assert (status, kinds) == (1, [None] * 8 + ["regression"])


def test_on_github_a_lost_baseline_fails_the_shard_and_an_absent_one_warns():
    jobs = yaml.safe_load(RECIPES[".github/workflows/kernels.yml"])["jobs"]
    (restore,) = (step for step in jobs["shard"]["steps"] if "cache/restore" in step.get("uses", ""))
    assert restore["with"]["fail-on-cache-miss"] is True
    assert shell(jobs["baseline"]["steps"][-1]["run"]).stdout.startswith("::warning::")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflow():
    subprocess.run(["actionlint", "-"], input=RECIPES[".github/workflows/kernels.yml"], text=True, check=True)
