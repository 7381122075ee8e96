"""`--scheduler`, with a real Dask scheduler and workers."""

import contextlib
import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from dask_lab import DaskLab, wait_until

import orchestrator
from orchestrator.api.inspect import plan
from orchestrator.model.selection import Selection
from orchestrator.schedule.backlog import Backlog

if os.environ.get("CI"):
    import distributed  # noqa: F401
else:
    pytest.importorskip("distributed", reason="the extra `cluster` installs Dask")

BOARD = """
    import os, orchestrator as o, orchestrator_cpu
    def make(target, options):
        if os.environ["HOST_NAME"] not in target: raise o.DeviceError("no board here")
        device = orchestrator_cpu.orchestrator_devices()[0].load()("", options)
        device.describe = lambda: o.DeviceInfo("a fake", facts={"host": os.environ["HOST_NAME"]})
        return device
    @o.hookimpl
    def orchestrator_devices(): return [o.DeviceSpec(name, make) for name in ("board", "rare")]
"""


def sweep(count, more=""):
    return f"cases: [{{name: c, op: copy, matrix: {{n: {{from: 1, to: {count}}}}}, inputs: {{x: {{shape: [$n]}}}}{more}}}]\n"


OWN = ", run: {cpu: {call: 'k.py:f'}}"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with contextlib.closing(DaskLab(tmp_path_factory.mktemp("dask"))) as lab:
        lab.start_worker("a")
        lab.start_worker("b", "--resources", "rare:ab=1")
        lab.await_workers()
        yield lab


@pytest.fixture
def own_lab(tmp_path_factory):
    with contextlib.closing(DaskLab(tmp_path_factory.mktemp("dask"))) as lab:
        yield lab


def essence(report):
    return [
        {key: case[key] for key in case.keys() - {"duration", "time", "gflops", "gbps", "host", "log", "rerun"}}
        for case in report["cases"]
    ]


def journaled(folder="results"):
    lines = (
        Path(folder, "journal.jsonl").read_text().splitlines(keepends=True)
        if Path(folder, "journal.jsonl").exists()
        else []
    )
    return [json.loads(line)["case"] for line in lines if line.startswith('{"position"') and line.endswith("\n")]


def test_files_go_there_and_results_and_bundles_come_back(project, lab):
    project.write("lib/helper.py", "SLIP = 1")
    project.write(
        "lib/k.py",
        """
        import os, helper
        def f(x):
            print(__file__.count("/mirrors/"))
            if len(x) == 3: raise ValueError("three")
            if len(x) == 4: os.abort()
            return x + helper.SLIP * (len(x) == 5)
        """,
    )
    os.chmod(project.write("suites/make.sh", '#!/bin/sh\ncp big.npz "$1"\n'), 0o755)
    np.savez("suites/big.npz", x=np.arange(1 << 20, dtype=float))
    project.write(
        "suites/s.yaml",
        """
        defaults: {op: copy, run: {cpu: {call: "../lib/k.py:f"}}}
        cases:
          - {name: c, matrix: {n: {from: 1, to: 8}}, inputs: {x: {shape: [$n]}}}
          - {name: built, inputs: {build: [./make.sh, "{target}.npz"], from: [big.npz]}}
          - {name: later, inputs: big.npz, skip: not yet}
        """,
    )
    orchestrator.run("suites", output="local", keep=True)
    summary = orchestrator.run("suites", scheduler=lab.address, keep=True)
    report = project.report()
    assert essence(report) == essence(project.report("local"))
    assert summary.counts == {"passed": 6, "failed": 1, "error": 2, "skipped": 1, "xfailed": 0}
    assert report["devices"] == project.report("local")["devices"]
    assert {case["log"].strip() for case in report["cases"] if case["status"] == "passed"} == {"1"}
    here, there = ({path.relative_to(top) for path in Path(top).glob("*/**/*")} for top in ("local", "results"))
    assert here == there
    kept = Path("results", report["cases"][8]["artifacts"][0], "outputs.npz")
    with np.load(kept) as outputs:
        assert np.array_equal(outputs["out"], np.arange(1 << 20))
    replayed = orchestrator.run("results/failures", output="replayed")
    assert sorted(case["kind"] for case in replayed.cases()) == ["crash", "exception", "mismatch"]
    project.write("lib/helper.py", "SLIP = 0")
    assert orchestrator.run("suites", scheduler=lab.address, keywords="n=5").exit_status == 0


def test_cases_go_to_the_hosts_that_have_the_device(project, lab):
    suite = "devices: ['board:a', 'rare:ab', 'board:x']\noptional_devices: ['board:y']\n" + sweep(6)
    cases = project.run(suite, plugins=project.write("board.py", BOARD), scheduler=lab.address).values()
    assert Counter((case["device"], case["status"], case.get("host")) for case in cases) == {
        ("board:a", "passed", "a"): 6,
        ("rare:ab", "passed", "b"): 6,
        ("board:x", "error", None): 6,
        ("board:y", "skipped", None): 6,
    }
    assert "on a: no board here\non b: no board here" in project.summary.devices["board:x"]["unavailable"].replace(
        "DeviceError: ", ""
    )


def test_overrides_read_the_device_of_the_host_that_runs_the_case(project, lab):
    suite = "devices: ['board:ab']\noverrides: [{when: info.host == 'a', skip: not here}]\n" + sweep(400)
    cases = project.run(suite, plugins=project.write("board.py", BOARD), scheduler=lab.address).values()
    assert len(cases) == 400
    assert {(case["host"], case["status"]) for case in cases} <= {("a", "skipped"), ("b", "passed")}


def test_bundles_are_capped_over_all_hosts_and_shards_merge(project, lab):
    project.kernels("def f(x): return x + 1")
    project.run(sweep(300, OWN), scheduler=lab.address, shard="1/2")
    bundles = {f"failures/{name}" for name in os.listdir("results/failures")}
    assert len(bundles) == 100
    assert {name for case in project.summary.cases() for name in case.get("artifacts", ())} == bundles
    orchestrator.run("s.yaml", shard="2/2", output="here")
    assert project.cli("merge", "results", "here", "-o", "all").returncode == 1
    assert (project.report("all")["complete"], project.report("all")["counts"]["failed"]) == (True, 300)


def test_a_worker_that_dies_at_exit_on_a_host_fails_the_run(project, lab):
    project.kernels("import atexit\ndef f(x):\n    atexit.register(os.abort)\n    return x.copy()")
    assert project.verdicts(sweep(1, OWN), scheduler=lab.address) == {"c[n=1]": "passed"}
    assert project.summary.reason.startswith("a worker was killed by SIGABRT")
    assert "k.py" in project.summary.files_read


def test_a_baseline_reaches_the_hosts(project, lab, root):
    suite = "cases: [{name: c, run: {fake: {}}, expect: [result.cycles == 7]}]"
    options = {"devices": "fake:model", "plugins": root / "tests/fake_devices.py"}
    orchestrator.run(project.write("s.yaml", suite), output="main", **options)
    (case,) = project.run(suite, baseline="main", scheduler=lab.address, **options).values()
    assert case["baseline"] == {"metric": "cycles", "value": 7, "ratio": 1, "undisturbed": 7}


def test_a_free_host_takes_over_from_a_busy_one(project, lab):
    # The first half goes to one host, whose first case ends only when another has run that half's last.
    project.kernels(f"""
        def f(x):
            if len(x) == 20: open({str(project.folder / "taken")!r}, "w").close()
            while len(x) == 1 and not os.path.exists({str(project.folder / "taken")!r}): time.sleep(0.02)
            return x.copy()
    """)
    cases = project.run(sweep(40, OWN + ", timeout: 40"), scheduler=lab.address)
    assert project.summary.counts["passed"] == len(journaled()) == 40
    assert cases["c[n=1]"]["host"] != cases["c[n=20]"]["host"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_nothing_running_and_resumes(project, lab, number):
    project.kernels(f"""
        def f(x):
            if len(x) == 3 and not os.path.exists(mark := {str(project.folder / "hung")!r}):
                os.symlink(f"/proc/{{os.getpid()}}", mark + "-pid"); open(mark, "w").close(); time.sleep(600)
            return x.copy()
    """)
    run = subprocess.Popen(
        [*project.command, "run", project.write("s.yaml", sweep(10, OWN)), "--scheduler", lab.address]
    )
    wait_until(lambda: Path("hung").exists() and len(journaled()) >= 2)
    run.send_signal(number)
    assert run.wait(30) in (-number, 128 + number)
    wait_until(lambda: not psutil.pid_exists(int(Path("hung-pid").readlink().name)))
    assert orchestrator.run("s.yaml", resume=True, scheduler=lab.address).counts["passed"] == len(journaled()) == 10


def test_a_killed_worker_costs_no_case_and_repeats_none(project, own_lab):
    project.kernels("""
        def f(x):
            while len(x) % 100 == 60 and os.environ.get("HOST_NAME") == "doomed": time.sleep(1)
            return x + (len(x) % 50 == 0)
    """)
    project.run(sweep(600, OWN))
    local = essence(project.report())
    own_lab.start_worker("doomed")
    command = [*project.command, "run", "s.yaml", "--scheduler", own_lab.address, "-o", "far"]
    run = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    wait_until(lambda: len(journaled("far")) == 59)
    own_lab.kill("doomed")
    own_lab.start_worker("late")
    assert "doomed was lost with 541 cases to do" in run.communicate(timeout=90)[0]
    assert essence(project.report("far")) == local
    assert sorted(case["id"] for case in journaled("far")) == sorted(case["id"] for case in local)
    assert Counter(case["host"] for case in journaled("far")) == {"doomed": 59, "late": 541}


def test_a_case_that_brings_down_every_host_is_singled_out(project):
    project.write("s.yaml", sweep(500))
    backlog, done, given_up, hosts = Backlog("cpu", plan(Selection(["s.yaml"]))), [], [], 0
    while orders := backlog.take(1000):
        if any(order.case.position == 321 for order in orders):
            hosts += 1
            given_up += backlog.put_back_lost(orders)
        else:
            done += orders
    assert (len(done), [order.case.position for order in given_up], hosts) == (499, [321], 4)


def test_without_workers_or_a_scheduler_the_run_ends(project, own_lab, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "2s")
    words = ["run", project.write("s.yaml", sweep(3)), "--scheduler", own_lab.address]
    with monkeypatch.context() as impatient:
        impatient.setenv("DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT", "0.2s")
        assert project.cli(*words).returncode == 1
    assert project.report()["reason"] == "stopped by the lack of a worker with cpu for 0.2 s, with 3 of 3 cases not run"
    run = subprocess.Popen([*project.command, *words], stdout=subprocess.PIPE, text=True)
    assert "waiting up to 600 s for a worker with cpu" in run.stdout.readline()
    own_lab.kill("scheduler")
    assert "stopped by the loss of the scheduler" in run.communicate(timeout=60)[0]
    assert run.returncode == 1
    for address in (own_lab.address, "", "nonsense://x"):
        refused = project.cli(*words[:-1], address)
        assert (refused.returncode, refused.stderr.partition(":")[0]) == (2, "--scheduler")
