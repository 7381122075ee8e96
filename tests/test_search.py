"""Which suites a folder stands for."""

import contextlib
import os

import pytest

from orchestrator import Refused
from orchestrator.api.inspect import plan
from orchestrator.model.selection import Selection
from orchestrator.suite.search import find_suites

SUITE = "cases: [{name: c, op: copy, inputs: {x: {shape: [1]}}}]"
WITH_KERNEL = "cases: [{name: c, op: copy, inputs: {x: {shape: [1]}}, run: {cpu: {call: '%s:f'}}}]"
CASE = "c@cpu-0123456789abcdef"


def files(*paths):
    return [sweep.file for sweep in plan(Selection(paths))]


def test_linked_folders_are_searched_once_each(project):
    project.write("suites/z/own.yaml", SUITE)
    project.write("vendor/theirs.yaml", SUITE)
    for link, target in {"a": "z", "loop": ".", "z/up": "..", "v1": "../vendor", "v2": "../vendor"}.items():
        os.symlink(target, f"suites/{link}")
    assert files("suites", "vendor") == ["suites/z/own.yaml", "suites/v1/theirs.yaml"]


def kernels(*paths):
    return [
        os.path.relpath(case.run["cpu"]["call"].module) for sweep in plan(Selection(paths)) for case in sweep.cases()
    ]


@pytest.mark.parametrize("included", [False, True])
def test_a_linked_folders_parent_is_whichever_has_the_file(project, included):
    defaults = "defaults: {run: {cpu: {call: '%s:f'}}}\n"
    project.write("vendor/suites/s.yaml", ("include: ../_base.yaml\n" if included else defaults % "../k.py") + SUITE)
    project.write("vendor/_base.yaml", defaults % "k.py")
    os.mkdir("suites")
    os.symlink("../vendor/suites", "suites/vendor")
    for kernel in ("vendor/k.py", "suites/k.py"):
        project.write(kernel, "")
        assert kernels("suites") == [kernel]
        os.remove(kernel)
    project.write("vendor/k.py", "")
    os.symlink("../vendor/k.py", "suites/k.py")
    assert kernels("suites") == ["suites/k.py"]
    os.remove("suites/k.py")
    project.write("suites/k.py", "")
    with pytest.raises(Refused, match=r"may be \S+/suites/k\.py or \S+/vendor/k\.py"):
        kernels("suites")


@pytest.mark.parametrize("paths", [["."], ["a/t/s.yaml", "b/t/s.yaml"]])
def test_a_folder_that_is_linked_beside_two_kernels_loses_neither(project, paths):
    project.write("_common/s.yaml", WITH_KERNEL % "../k.py")
    for folder in "ab":
        project.write(f"{folder}/k.py", "")
        os.symlink("../_common", f"{folder}/t")
    with pytest.raises(Refused, match="the case name 'c' is repeated"):
        kernels(*paths)


def test_a_folder_and_a_link_to_it_give_one_suite(project):
    project.write("d/v2/x.npy", "")
    project.write(
        "d/v2/s.yaml",
        "cases: [{name: c, op: copy, matrix: {v: [.nan, 1]}, inputs: {x: {file: x.npy}}, run: {command: {launch: [p]}}}]",
    )
    os.symlink("v2", "d/latest")
    assert files("d") == ["d/v2/s.yaml"]


@pytest.mark.parametrize(
    "matrix", ["{r: {csv: t.csv}}", "{r: {csv: t.csv}, m: [1, 2]}", "{m: [1, 2], r: {csv: t.csv}}"]
)
def test_a_linked_file_that_differs_only_in_its_last_case_is_another_suite(project, matrix):
    project.write("_s.yaml", f"cases: [{{name: c, op: copy, matrix: {matrix}, inputs: {{x: {{shape: [$n]}}}}}}]")
    for folder, rows in {"a": 1500, "b": 1501, "c": 1500}.items():
        project.write(f"{folder}/t.csv", "n\n" + "\n".join(map(str, range(rows))))
        os.symlink("../_s.yaml", f"{folder}/{folder}.yaml")
    assert files(".") == ["./a/a.yaml", "./b/b.yaml"]


def test_a_linked_file_is_another_suite_only_where_its_paths_lead_elsewhere(project):
    project.write("d/a/plain.yaml", SUITE)
    project.write("d/a/a.yaml", WITH_KERNEL % "k.py")
    for folder in "ab":
        project.write(f"d/{folder}/k.py", "")
    os.symlink("../a/plain.yaml", "d/b/again.yaml")
    os.symlink("../a/a.yaml", "d/b/b.yaml")
    assert files("d") == ["d/a/a.yaml", "d/a/plain.yaml", "d/b/b.yaml"]


@pytest.mark.parametrize(
    ("link", "target", "said"),
    [
        ("vendor", "absent", "d/vendor: cannot follow this link to absent"),
        ("lib-1.2", "lib-1.2", "d/lib-1.2: cannot follow this link"),
        ("t.yaml", "absent", "d/t.yaml: cannot read this file"),
    ],
)
def test_a_broken_link_that_may_be_to_suites_is_refused(project, link, target, said):
    project.write("d/s.yaml", SUITE)
    for harmless in ("d/model.onnx", "d/_vendor"):
        os.symlink("absent", harmless)
    assert files("d") == ["d/s.yaml"]
    os.symlink(target, f"d/{link}")
    with pytest.raises(Refused, match=said):
        files("d")


@contextlib.contextmanager
def without_privileges():
    """Root may read any folder."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_folder_that_cannot_be_searched_is_refused(project, mode):
    project.write("d/s.yaml", SUITE)
    project.write("d/closed/inner/t.yaml", SUITE)
    assert len(files("d")) == 2
    for folder, permissions in {".": 0o755, "d": 0o755, "d/closed": mode}.items():
        os.chmod(folder, permissions)
    with pytest.raises(Refused, match="d/closed: cannot search this folder for suites"), without_privileges():
        find_suites("d")
    os.chmod("d/closed", 0o755)


def test_of_a_results_folder_only_the_cases_folders_are_left_out(project):
    own = ["d/r/s.yaml", "d/r/failures/mine/t.yaml"]
    bundles = [f"d/r/failures/_{CASE}/replay.yaml", f"d/r/failures/{CASE}/replay.yaml"]
    for number, name in enumerate(own + bundles):
        project.write(name, f"suite: s{number}\n{SUITE}")
    project.write(f"d/r/artifacts/{CASE}/dump.yaml", "not a suite")
    project.write("d/r/journal.jsonl", "")
    assert files("d") == own
    assert sorted(files("d/r/")) == sorted(own + bundles)
    assert sorted(files("d/r/failures")) == sorted(own[1:] + bundles)
    assert files(os.path.dirname(bundles[0])) == bundles[:1]


def test_a_bundle_that_is_kept_among_the_suites_runs(project):
    bundle = project.write(f"d/failures/{CASE}/replay.yaml", SUITE)
    assert files("d") == [bundle]
