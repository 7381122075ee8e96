import json
from html import escape

import pytest
from markdown_it import MarkdownIt

from orchestrator import Refused
from orchestrator.api.diff import diff

SUITE = """
    vars: {new: false}
    defaults: {op: copy, inputs: {x: {values: [10, 20]}}, tolerance: {atol: 1}}
    cases:
      - name: c
        matrix:
          change:
            - {what: same, before: 0.25, after: 0.375}
            - {what: breaks, before: 0, after: 2}
            - {what: mends, before: 2, after: 0}
            - {what: drifts, before: 0.125, after: 0.5}
            - {what: stays, before: 2, after: 2}
            - {what: hides, before: 2, after: 2}
        run: {cpu: {call: "k.py:off", params: {by: $(after if new else before)}}}
      - {name: only, matrix: {side: [$('new' if new else 'old')]}}
    overrides:
      - {when: new and what == "hides", skip: later}
"""


def stored(project, name, cases, kind="hardware", version="1", **head):
    """A summary with figures that no real run would give on demand."""
    cases = [{"suite": "s", "name": "c", "device": "d", "axes": {}, "status": "passed", **case} for case in cases]
    counts = {
        x: sum(case["status"] == x for case in cases) for x in ("passed", "failed", "error", "skipped", "xfailed")
    }
    devices = {"d": {"description": "a board", "versions": {"sdk": version}, "kind": kind}}
    whole = {"format": 1, "complete": True, "seed": 0, "counts": counts, "devices": devices, "cases": cases}
    return project.write(name, json.dumps(whole | head))


def changes(difference):
    return {sort: [change.id for change in each] for sort, each in difference.changes.items() if each}


def timed(median, low=None, high=None, **more):
    return {"time": {"median": median, "interval": [low or median, high or median], "clock": "host", **more}}


def test_two_real_runs_in_each_format(project):
    project.kernels("def off(x, by): return x + by")
    project.write("s.yaml", SUITE)
    project.cli("run", "s.yaml", "-o", "old")
    project.cli("run", "s.yaml", "-o", "new", "--set", "new=true")
    table, markdown, as_json = (
        project.cli("diff", "old", "new/summary.json", "--format", x) for x in ("table", "markdown", "json")
    )
    assert table.returncode == markdown.returncode == as_json.returncode == 1
    found = json.loads(as_json.stdout)["changes"]
    assert {
        sort: [(x["id"].partition("=")[2].partition(",")[0], x["old"], x["new"]) for x in each]
        for sort, each in found.items()
        if each
    } == {
        "broken": [("breaks", "passed", "failed (mismatch)")],
        "fixed": [("mends", "failed (mismatch)", "passed")],
        "less-accurate": [("drifts", 0.125, 0.5)],
        "hidden": [("hides", "failed (mismatch)", "skipped")],
        "added": [("new]@cpu", None, "passed")],
        "removed": [("old]@cpu", "passed", None)],
    }
    conclusion = "1 broken, 1 hidden, 1 less accurate, 1 removed, 1 fixed, 1 added; 1 still failing; compared 5 cases"
    assert table.stdout.splitlines()[-1].startswith(conclusion)
    assert markdown.stdout.startswith(f"### {conclusion}")
    assert "0.125 -> 0.5  4.0x out" in table.stdout
    assert "passed -> failed (mismatch)  out: 2 of 2 elements are wrong" in table.stdout
    same = project.cli("diff", "new", "new")
    assert (same.returncode, same.stdout.splitlines()[-1][:26]) == (0, "No change; 2 still failing")
    assert project.cli("diff", "old", "new", "--fail-on", "slower").returncode == 0
    assert project.cli("diff", "old", "new", "--fail-on", "slower,removed").returncode == 1


@pytest.mark.parametrize(
    ("before", "after", "sort"),
    [
        (timed(100, 99, 101), timed(120, 118, 122), "slower"),
        (timed(120, 118, 122), timed(100, 99, 101), "faster"),
        (timed(100, 99, 101), timed(108, 107, 109), None),
        (timed(100, 99, 101), timed(130, 105, 150), None),
        (timed(100, 80, 125), timed(130, 129, 131), None),
        (timed(100), timed(200, samples=[200] * 90 + [101] * 10), None),  # disturbed for all but a moment
        (timed(100), timed(200, samples=[200] * 100), "slower"),
        (timed(100), timed(200, clock="device"), None),
        (timed(100), {"time": {"median": 900, "clock": "host"}}, None),  # no benchmark
        ({"result": {"cycles": 100}}, {"result": {"cycles": 900}}, None),  # no cost model
    ],
)
def test_speed_must_change_by_more_than_the_noise(project, before, after, sort):
    difference = diff(stored(project, "a", [{"id": "c", **before}]), stored(project, "b", [{"id": "c", **after}]))
    assert changes(difference) == ({sort: ["c"]} if sort else {})
    assert difference.exit_status == (sort == "slower")


def test_a_cost_models_figures_are_compared_and_the_worst_comes_first(project):
    def predicted(name, version, **cycles):
        cases = [{"id": id, "result": {"cycles": figure}} for id, figure in cycles.items()]
        return stored(project, name, cases, "cost-model", version)

    old, new = predicted("a", "1", a=100, b=100, c=100, d=0), predicted("b", "2", a=101, b=150, c=50, d=5)
    assert changes(diff(old, new)) == {"slower": ["d", "b"], "faster": ["c"]}
    assert changes(diff(old, new, threshold=0))["slower"] == ["d", "b", "a"]
    shown = project.cli("diff", old, new).stdout
    assert "100 cycles -> 150 cycles  +50.0%" in shown
    assert "note: d: sdk was 1, and is 2" in shown
    listed = json.loads(project.cli("diff", old, new, "--format", "json").stdout, parse_constant=pytest.fail)
    assert [change["ratio"] for change in listed["changes"]["slower"]] == ["inf", 1.5]


def test_an_incomplete_or_unrelated_run_is_not_success(project):
    whole = stored(project, "whole", [{"id": "a"}, {"id": "b"}])
    cut = stored(project, "cut", [{"id": "a"}], complete=False, reason="stopped by SIGTERM")
    difference = diff(whole, cut)
    assert (difference.exit_status, changes(difference)) == (1, {"not-reached": ["b"]})
    assert difference.notes == ["the new run is incomplete: stopped by SIGTERM"]
    assert (diff(cut, whole).exit_status, len(diff(cut, whole).notes)) == (0, 1)
    assert diff(whole, stored(project, "part", [{"id": "a"}], shard="1/2")).notes == ["the new run is only shard 1/2"]
    assert diff(whole, stored(project, "other", [{"id": "z"}])).exit_status == 5
    assert diff(whole, stored(project, "idle", [{"id": "a", "status": "skipped"}])).exit_status == 5
    assert changes(diff(cut, stored(project, "more", [{"id": "a"}, {"id": "z", "status": "error"}]))) == {
        "broken": ["z"]
    }


def test_errors_on_other_data_are_not_compared(project):
    old, new = ([{"id": "c", "outputs": {"out": {"max_abs": error}}}] for error in (0, "inf"))
    assert changes(diff(stored(project, "a", old), stored(project, "b", new))) == {"less-accurate": ["c"]}
    difference = diff("a", stored(project, "b", new, seed=1))
    assert (changes(difference), difference.notes) == ({}, ["the seeds differ, 0 and 1, so errors are not compared"])


@pytest.mark.parametrize("odd", ["a|b", "a\\|b", "`` ` <b>@me</b> [x](y) *z*", "ends\\", "`"])
def test_names_stay_text_in_markdown(project, odd):
    failure = {"id": odd, "status": "error", "kind": "exception", "message": odd}
    done = project.cli("diff", stored(project, "a", []), stored(project, "b", [failure]), "--format", "markdown")
    page = MarkdownIt().enable("table").render(done.stdout)
    assert (page.count(f"<td><code>{escape(odd)}</code></td>"), page.count("<td>")) == (2, 4)


def test_long_lists_are_cut_and_no_name_becomes_a_command(project):
    cases = [{"id": f"::error::{n}\n\x1b[2J::x{'y' * 300}"} for n in range(2000)]
    old, new = stored(project, "a", []), stored(project, "b", cases)
    table = project.cli("diff", old, new).stdout
    assert "... and 1,980 more" in table
    assert "\x1b" not in table
    assert not any(line.strip().startswith("::") for line in table.splitlines())
    assert 30_000 < len(project.cli("diff", old, new, "--format", "markdown", "--limit", "2000").stdout) < 65_536


@pytest.mark.parametrize(
    ("case", "head", "options", "cause"),
    [
        ({"time": {"interval": "x"}}, {}, {}, "b: this summary is damaged, at c"),
        ({"outputs": []}, {}, {}, "b: this summary is damaged, at c"),
        ({"message": 3}, {}, {}, "b: this summary is damaged, at c"),
        ({}, {"counts": {}}, {}, "b: this summary is damaged"),
        ({}, {"format": 2}, {}, "b: a later release"),
        ({}, {}, {"fail_on": "slowr"}, "did you mean 'slower'"),
        ({}, {}, {"threshold": float("nan")}, "--threshold: this must be 0 or more"),
    ],
)
def test_bad_input_is_refused(project, case, head, options, cause):
    with pytest.raises(Refused, match=cause):
        diff(stored(project, "a", [{"id": "c"}]), stored(project, "b", [{"id": "c", **case}], **head), **options)


def test_a_missing_run_has_exit_status_2(project):
    done = project.cli("diff", "nowhere", stored(project, "b", []))
    assert (done.returncode, done.stdout, done.stderr.partition(":")[0]) == (2, "", "nowhere")
