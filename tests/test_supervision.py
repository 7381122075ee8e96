import itertools
import signal
import subprocess

import pytest
from boards import is_dead, wait_until

SWEEP = """
    cases:
      - name: c
        op: copy
        matrix: {{n: {{from: 1, to: {count}}}}}
        inputs: {{x: {{shape: [$n]}}}}
        run: {{cpu: {{call: "k.py:f"}}}}
        {extra}
"""


def sweep(count, extra=""):
    return SWEEP.format(count=count, extra=extra)


def test_a_crash_within_a_batch_costs_only_its_case(project):
    project.kernels("""
        def f(x):
            if len(x) in (300, 301, 555):
                print("last words of", len(x))
                ctypes.string_at(8)
            return x.copy()
    """)
    cases = project.run(sweep(800))
    assert [case["axes"]["n"] for case in cases.values()] == list(range(1, 801))
    assert [id for id, case in cases.items() if case["status"] != "passed"] == ["c[n=300]", "c[n=301]", "c[n=555]"]
    crash = cases["c[n=555]"]
    assert "SIGSEGV" in crash["message"]
    assert crash["log"].startswith("last words of 555")
    assert 'k.py", line 7 in f' in crash["log"]


@pytest.mark.parametrize(("ending", "kind"), [("ctypes.PyDLL(None).sleep(99)", "timeout"), ("os._exit(0)", "crash")])
def test_a_lost_worker_leaves_no_process_behind(project, ending, kind):
    project.kernels(f"""
        import subprocess
        def f(x):
            children = [subprocess.Popen(["sleep", "99"], start_new_session=own).pid for own in (False, True)]
            children.append(os.fork() or time.sleep(99))
            print(os.getpid(), *children)
            {ending}
    """)
    (case,) = project.run(sweep(1, "timeout: 1")).values()
    assert case["kind"] == kind
    wait_until(lambda: all(map(is_dead, case["log"].split()[:4])))


def test_many_crashes_at_one_end_of_a_sweep_do_not_cost_the_rest(project):
    project.kernels("def f(x): return os.abort() if len(x) < 26 else x.copy()")
    assert list(project.verdicts(sweep(30)).values()) == ["crash"] * 25 + ["passed"] * 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_workers_and_keeps_the_results(project, number):
    project.kernels("""
        import subprocess
        def f(x):
            if len(x) == 4:
                open("pids", "w").write(f"{os.getpid()} {subprocess.Popen(['sleep', '99']).pid}")
                ctypes.PyDLL(None).sleep(99)
            return x.copy()
    """)
    pids, journal = project.folder / "pids", project.folder / "results/journal.jsonl"
    with subprocess.Popen([*project.command, "run", project.write("s.yaml", sweep(9)), "-j1"]) as process:
        wait_until(lambda: pids.exists() and pids.read_text() and journal.read_text().count('"position"') == 3)
        second = project.cli("run", "s.yaml")
        process.send_signal(number)
    wait_until(lambda: all(map(is_dead, pids.read_text().split())))
    assert (second.returncode, "another run" in second.stderr) == (2, True)
    assert "<error" in (project.folder / "results/junit.xml").read_text()
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert (project.report()["complete"], project.report()["counts"]["passed"]) == (False, 3)


def test_retries_mark_a_late_pass_as_flaky(project):
    project.kernels("""
        def f(x):
            if len(x) == 1 and not os.path.exists("tried"):
                open("tried", "w").close()
                os.abort()
            return x + (len(x) == 2)
    """)
    late, never, sound = project.run(sweep(3), retries=2).values()
    assert (late["status"], late["warnings"][0]["kind"]) == ("passed", "flaky")
    assert never["kind"] == "mismatch"
    assert "warnings" not in sound


def test_maxfail_leaves_an_incomplete_run(project):
    project.kernels("def f(x):\n    time.sleep(0.05)\n    return x + 1")
    assert 2 <= len(project.run(sweep(200), maxfail=2)) < 200
    assert not project.summary.complete


def test_failed_reruns_the_failures_with_their_seed(project):
    project.kernels("def f(x): return x + (len(x) == 2)")
    failure = project.run(sweep(3), seed=5)["c[n=2]"]
    assert [case["message"] for case in project.run(sweep(3), failed=True).values()] == [failure["message"]]


def test_a_case_that_is_judged_on_time_runs_alone(project):
    project.kernels("""
        def f(x):
            start = time.monotonic()
            time.sleep(0.03)
            return {"out": x.copy(), "span": [start, time.monotonic()]}
    """)
    cases = project.run(sweep(24) + "    overrides: [{when: n % 6 == 0, expect: [time.max < 60]}]", jobs=3).values()
    for one, other in itertools.permutations(cases, 2):
        (start, end), (other_start, other_end) = one["result"]["span"], other["result"]["span"]
        assert one["axes"]["n"] % 6 or end < other_start or other_end < start


def test_failed_also_runs_what_a_stopped_run_did_not_reach(project):
    project.kernels("def f(x):\n    time.sleep(0.05)\n    return x + (len(x) > 1)")
    assert len(project.run(sweep(6), maxfail=1, jobs=1)) < 6
    assert list(project.run(sweep(6), failed=True)) == [f"c[n={n}]" for n in range(2, 7)]


def test_a_passing_kernels_daemon_ends_with_the_run(project):
    project.kernels("""
        import subprocess
        def f(x): return {"out": x.copy(), "pid": subprocess.Popen(["sleep", "99"], start_new_session=True).pid}
    """)
    (case,) = project.run(sweep(1)).values()
    assert case["status"] == "passed"
    wait_until(lambda: is_dead(case["result"]["pid"]))


def test_a_forked_child_does_not_speak_for_its_worker(project):
    project.kernels("""
        def f(x):
            if not os.fork():
                raise SystemExit
            os.wait()
            return x.copy() if len(x) > 1 else os.abort()
    """)
    assert list(project.verdicts(sweep(2)).values()) == ["crash", "passed"]


def test_a_slow_import_does_not_count_against_the_first_case(project):
    project.kernels("time.sleep(2.5)\ndef f(x): return x.copy()")
    assert project.verdicts(sweep(1, "timeout: 2")) == {"c[n=1]": "passed"}
