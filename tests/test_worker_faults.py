"""A worker that dies or leaks is reported, and costs no case that is sound."""

import resource
import subprocess

import junitparser
import pytest

from orchestrator.schedule import worker

SUITE = """
    defaults: {op: copy, inputs: {x: {shape: [$n]}}}
    cases:
      - {name: first, matrix: {n: {from: 1, to: COUNT}}, run: {cpu: {call: "k.py:first"}}}
      - {name: second, matrix: {n: [1, 2]}, run: {cpu: {call: "k.py:second"}}}
"""
SOUND = "\ndef second(x): return x.copy()\n"
DAMAGE = """
    damaged = []
    def first(x):
        damaged.append(1)
        return x.copy()
    def second(x): return os.abort() if damaged else x.copy()
"""


def suite(count):
    return SUITE.replace("COUNT", str(count))


@pytest.mark.parametrize(
    ("ending", "said"), [("os.abort", "was killed by SIGABRT"), ("os._exit, 3", "exited with status 3")]
)
def test_a_worker_that_dies_as_it_exits_fails_the_run(project, ending, said):
    project.kernels(f"import atexit\ndef first(x):\n    atexit.register({ending})\n    return x.copy(){SOUND}")
    for options in ({}, {"resume": True}, {"failed": True}):
        assert list(project.verdicts(suite(1), jobs=1, **options).values()) == ["passed"] * 3
        assert project.summary.exit_status == 1
        assert said in project.summary.reason
        assert "s/first[n=1]@cpu, s/second[n=1]@cpu" in project.summary.reason
        assert junitparser.JUnitXml.fromfile("results/junit.xml").errors == 1
    assert project.cli("merge", "results", "-o", "merged").returncode == 1


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_crash_that_earlier_cases_caused_names_them(project, jobs):
    project.kernels(DAMAGE + "    time.sleep(0.2)")
    cases = project.run(suite(2000), jobs=jobs)
    assert {case["status"] for case in cases.values()} == {"passed"}
    assert project.summary.exit_status == 1
    assert "which then passed in a fresh worker" in project.summary.reason
    assert "cases of s/first@cpu" in project.summary.reason
    warnings = [warning for case in cases.values() for warning in case.get("warnings", ())]
    assert (warnings[0]["kind"], "s/first[n=" in warnings[0]["message"]) == ("flaky", True)


def test_such_a_crash_outlasts_a_rerun_of_its_victim(project):
    project.kernels(DAMAGE)
    project.run(suite(2), jobs=1)
    project.run(suite(2), cases="s/second[n=1]")
    assert project.summary.exit_status == 0
    assert len(project.run(suite(2), jobs=1, failed=True)) == 3
    assert project.summary.exit_status == 1


def test_a_crash_that_repeats_in_a_fresh_worker_is_the_cases_own(project):
    project.kernels(f"def first(x): return os.abort() if len(x) == 2 else x.copy(){SOUND}")
    assert list(project.verdicts(suite(3), jobs=1).values()) == ["passed", "crash", "passed", "passed", "passed"]
    assert project.summary.complete


@pytest.mark.parametrize(
    ("leak", "kind", "limit"),
    [
        ("os.open(os.devnull, 0)", resource.RLIMIT_NOFILE, 128),
        ("np.empty(20 << 20, 'u1')", resource.RLIMIT_AS, 1 << 30),
    ],
)
def test_a_leak_costs_no_sound_case(project, leak, kind, limit):
    project.kernels(f"leaked = []\ndef first(x):\n    leaked.append({leak})\n    return x.copy(){SOUND}")
    command = [*project.command, "run", project.write("s.yaml", suite(300)), "-j1"]
    subprocess.run(command, preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)), capture_output=True)
    report = project.report()
    assert report["counts"]["passed"] == 302
    assert "MemoryError" in report.get("reason", "") or report["notes"][0].startswith("a worker was replaced")


def test_a_device_that_runs_out_of_memory_gets_a_fresh_worker(project):
    project.kernels(f"""
used = []
def first(x):
    used.append(len(x))
    if sum(used) > 4: raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    return x.copy(){SOUND}""")
    assert list(project.verdicts(suite(5), jobs=1).values()) == ["passed"] * 4 + ["exception", "passed", "passed"]
    assert project.summary.reason.startswith("s/first[n=3]@cpu, which then passed in a fresh worker")


def test_a_worker_that_hangs_as_it_exits_fails_the_run(project, monkeypatch):
    monkeypatch.setattr(worker, "EXIT_TIMEOUT", 1)
    project.kernels(f"import atexit\ndef first(x):\n    atexit.register(time.sleep, 999)\n    return x.copy(){SOUND}")
    project.run(suite(1), jobs=1)
    assert project.summary.reason.startswith("a worker hung for 1 s as it closed")


@pytest.mark.parametrize(
    "source",
    [
        DAMAGE.replace("else x.copy()", "else x + 1"),
        """
        import atexit
        def first(x):
            atexit.register(os.abort)
            return x.copy()
        def second(x):
            ctypes.memset(x.ctypes.data + x.nbytes, 0, 4)
            return x.copy()
        """,
    ],
)
def test_xfail_does_not_cover_what_earlier_cases_did(project, source):
    project.kernels(source)
    verdicts = project.verdicts(suite(1).replace("name: second,", "name: second, xfail: known,"), jobs=1)
    assert list(verdicts.values()) == ["passed", "xfailed", "xfailed"]
    assert "SIGABRT" in project.summary.reason


@pytest.mark.parametrize("closed", [">&-", "<&- 2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_do_no_harm(project, closed):
    project.kernels(f"def first(x):\n    print('hello')\n    return x.copy(){SOUND}")
    command = ["sh", "-c", f'exec "$@" {closed}', "sh", *project.command, "run", project.write("s.yaml", suite(1))]
    assert subprocess.run(command, check=False).returncode == 0
    assert project.report()["cases"][0]["log"] == "hello\n"
