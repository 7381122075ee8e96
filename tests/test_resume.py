"""`--resume`, `--failed`, and the fingerprint behind both."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import junitparser
import numpy as np
import pytest

import orchestrator
from orchestrator.process import digests

# The state of the lab is read with os.access, which workers do not record as a dependency.
KERNELS = """
    import orchestrator
    def f(x):
        with open("calls", "a") as calls: calls.write(f"{len(x)}\\n")
        if len(x) == 7 and os.access("unplugged", os.F_OK): raise orchestrator.DeviceError("the link dropped")
        return x + (len(x) % 4 == 0)
"""
SWEEP = "cases: [{name: c, op: copy, matrix: {n: {from: 1, to: 30}}, inputs: {x: {shape: [$n]}}, run: {cpu: {call: 'k.py:f'}}}]"
JOURNAL = Path("results/journal.jsonl")


def calls():
    made = sorted(map(int, Path("calls").read_text().split()))
    Path("calls").write_text("")
    return made


def keep_results(count):
    """As if the run had been killed while it wrote the next one."""
    lines = JOURNAL.read_bytes().splitlines(keepends=True)
    end = [number for number, line in enumerate(lines) if line.startswith(b'{"position"')][count]
    JOURNAL.write_bytes(b"".join(lines[:end]) + lines[end][:40])


@pytest.fixture
def whole(project):
    project.kernels(KERNELS)
    verdicts = project.verdicts(SWEEP, jobs=1, seed=5)
    calls()
    return verdicts


def test_a_resumed_run_is_whole(project, whole):
    before, bundles = project.report(), sorted(os.listdir("results/failures"))
    keep_results(10)
    done = project.cli("run", "s.yaml", "--resume")
    after = project.report()
    assert calls() == list(range(11, 31))
    assert (done.returncode, after["complete"], after["seed"]) == (1, True, 5)
    assert [(c["id"], c["outputs"]) for c in after["cases"]] == [(c["id"], c["outputs"]) for c in before["cases"]]
    assert after["shared"] == before["shared"] != []
    assert sorted(os.listdir("results/failures")) == bundles
    assert "10 results kept and 20 to run" in done.stdout
    assert "s/c@cpu: 23 passed, 7 failed" in done.stdout
    assert "@cpu (7 cases like this)" in done.stdout
    junit = junitparser.JUnitXml.fromfile("results/junit.xml")
    assert (junit.tests, junit.failures, junit.errors) == (30, 7, 0)


def test_a_finished_run_starts_anew(project, whole):
    assert project.verdicts(SWEEP, resume=True) == whole
    assert (calls(), project.summary.seed) == (list(range(1, 31)), 0)
    assert project.summary.notes == ["the last run had finished, so this one starts from the first case"]


@pytest.mark.parametrize(
    ("damaged", "again"), [(b'{"position":4,"case":{"status":"passed"}}', [5]), (b"\0" * 90, list(range(1, 31)))]
)
def test_a_damaged_line_costs_its_case_or_if_it_may_be_another_sort_all(project, whole, damaged, again):
    lines = JOURNAL.read_bytes().splitlines()
    JOURNAL.write_bytes(b"".join((damaged if x.startswith(b'{"position":4,') else x) + b"\n" for x in lines))
    assert project.verdicts(SWEEP, resume=True) == whole
    assert calls() == again


# For each way of reading `slip`: the kernel's first lines, an expression for it, and the file that holds it.
READS = {
    "computed import": ("import importlib", "importlib.import_module('im' + 'pl').slip", "impl.py"),
    "added path": ("import sys\nsys.path.insert(0, 'src')\nimport impl", "impl.slip", "src/impl.py"),
    "installed library": ("import impl", "impl.slip", "site-packages/impl.py"),
    "data": ("", "int(open('da' + 'ta').read()[-1])", "data"),
    "program": ("import subprocess", "int(subprocess.check_output('cat data', shell=True)[-1:])", "data"),
    "native code": (
        "c = ctypes.CDLL('libc.so.6')\nbuffer = ctypes.create_string_buffer(6)\nc.read(c.open(b'data', 0), buffer, 6)",
        "int(buffer.raw[-1:])",
        "data",
    ),
}


@pytest.mark.parametrize("way", READS)
def test_no_pass_is_kept_after_an_edit_that_only_running_shows(project, monkeypatch, way):
    start, slip, file = READS[way]
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    project.kernels(f"{start}\ndef f(x): return x + {slip}")
    project.write(file, "slip=0")
    assert set(project.verdicts(SWEEP).values()) == {"passed"}
    keep_results(10)
    project.write(file, "slip=1")
    assert set(project.verdicts(SWEEP, resume=True).values()) == {"mismatch"}
    assert "0 results kept" in project.summary.notes[0]


@pytest.mark.parametrize(
    "slip",
    [
        "len(os.listdir('parts'))",
        "os.path.exists('parts/new.py')",
        "bool(importlib.util.find_spec('parts.new'))",
        "os.path.realpath('link').endswith('2')",
        "len(os.environ.get('MAX_TOKENS', ''))",
    ],
)
def test_nor_after_a_new_file_link_or_variable(project, monkeypatch, slip):
    project.kernels(f"import importlib.util\ndef f(x): return x + {slip}")
    os.mkdir("parts")
    os.symlink("v1", "link")
    project.run(SWEEP)
    keep_results(10)
    if "environ" in slip:
        monkeypatch.setenv("MAX_TOKENS", "1")
    else:
        project.write("parts/new.py", "")
        os.symlink("v2", "moved")
        os.rename("moved", "link")
    assert set(project.verdicts(SWEEP, resume=True).values()) == {"mismatch"}
    assert project.summary.notes[1].startswith(("$MAX_TOKENS", "parts", "link"))


def test_results_are_kept_although_a_library_loads_native_code_of_its_own(project):
    project.kernels("import scipy.special\ndef f(x): return x.copy()")
    project.run(SWEEP)
    keep_results(10)
    project.run(SWEEP, resume=True)
    assert project.summary.notes == ["resumed with 10 results kept and 20 to run"]


def test_nor_after_the_device_has_changed(project):
    project.write(
        "board.py",
        """
        import os, orchestrator as o, orchestrator_cpu
        def make(target, options):
            device = orchestrator_cpu.orchestrator_devices()[0].load()("", options)
            device.describe = lambda: o.DeviceInfo("a fake", {"driver": str(os.access("upgraded", os.F_OK))})
            return device
        @o.hookimpl
        def orchestrator_devices(): return [o.DeviceSpec("board", make)]
        """,
    )
    suite = "devices: [board]\ncases: [{name: c, op: neg, matrix: {n: [1, 2]}, inputs: {x: {shape: [$n]}}}]"
    project.run(suite, plugins="board.py")
    for kept in (1, 0):
        keep_results(1)
        project.run(suite, plugins="board.py", resume=True)
        assert f"with {kept} results kept" in project.summary.notes[0]
        project.write("upgraded", "")


def test_a_programs_results_are_kept_only_on_the_users_word(project, monkeypatch):
    suite = "cases: [{name: c, matrix: {n: [1, 2, 3]}, reference: none, run: {command: {launch: ['true']}}}]"
    project.run(suite)
    for options, kept in (({}, 0), ({"assume_unchanged": True}, 2)):
        keep_results(2)
        project.run(suite, resume=True, **options)
        assert f"with {kept} results kept" in project.summary.notes[0]
        monkeypatch.setenv("ANOTHER", "variable")


def test_a_crash_gets_its_bundle_although_the_run_was_killed_first(project):
    project.kernels("def f(x): return os.abort() if len(x) == 1 else x.copy()")
    project.run(SWEEP, jobs=1)
    keep_results(1)
    shutil.rmtree("results/failures")
    project.run(SWEEP, resume=True)
    assert len(list(Path("results/failures").glob("*/replay.yaml"))) == 1


def test_a_lab_fault_is_run_again_and_a_failure_is_not(project, whole):
    project.write("unplugged", "")
    assert project.verdicts(SWEEP)["c[n=7]"] == "device"
    os.unlink("unplugged")
    calls()
    assert project.verdicts(SWEEP, resume=True) == whole
    assert (calls(), project.summary.counts["error"]) == ([7], 0)


def test_an_optional_device_that_was_there_cannot_be_skipped(project):
    project.write(
        "board.py",
        """
        import os, orchestrator as o
        import orchestrator_cpu
        def make(target, options):
            if os.access("unplugged", os.F_OK): raise o.DeviceError("gone")
            return orchestrator_cpu.orchestrator_devices()[0].load()("", options)
        @o.hookimpl
        def orchestrator_devices(): return [o.DeviceSpec("board", make)]
        """,
    )
    suite = "optional_devices: [board]\ncases: [{name: c, op: neg, matrix: {n: [1, 2]}, inputs: {x: {shape: [$n]}}}]"
    project.run(suite, plugins="board.py")
    keep_results(1)
    project.write("unplugged", "")
    for _ in range(2):
        assert list(project.verdicts(suite, plugins="board.py", resume=True).values()) == ["passed", "device"]


def test_resume_goes_past_maxfail_and_starts_a_run_where_there_is_none(project, whole):
    shutil.rmtree("results")
    project.run(SWEEP, resume=True, maxfail=1, jobs=1)
    assert "no run to resume" in project.summary.notes[0]
    for _ in range(8):
        verdicts = project.verdicts(SWEEP, resume=True, maxfail=1, jobs=1)
        if project.summary.complete:
            break
    assert (verdicts, project.summary.complete) == (whole, True)


def test_a_full_disk_ends_the_run_and_loses_nothing(project):
    project.write("s.yaml", SWEEP.replace("30", "400").replace(", run: {cpu: {call: 'k.py:f'}}", ""))
    done = subprocess.run(
        [*project.command, "run", "s.yaml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "the journal could not be written (File too large); fix that, and go on with --resume" in done.stdout
    assert junitparser.JUnitXml.fromfile("results/junit.xml").errors == 1
    kept = JOURNAL.read_bytes().rpartition(b"\n")[0].count(b'{"position"')
    summary = orchestrator.run("s.yaml", resume=True)
    assert (summary.exit_status, summary.counts["passed"]) == (0, 400)
    assert kept > 50
    assert f"with {kept} results kept" in summary.notes[0]


FILES = {
    "orchestrator.yaml": "devices: {board: {plugin: command, options: {probe: [sh, probe.sh]}}}\n",
    "probe.sh": "true\n",
    "suites/_common.yaml": "vars: {a: 1}\ndefaults: {skip: only the files matter, reference: none}\n",
    "suites/s.yaml": """
        include: [_common.yaml]
        devices: [cpu, native, board]
        cases:
          - {name: py, matrix: {k: [k, k2], size: {csv: t.csv}}, run: {cpu: {call: "$k.py:f"}}, inputs: data}
          - {name: module, run: {cpu: {call: "package.inner:f"}}, inputs: {x: {file: m.npy}}}
          - {name: c, run: {native: {source: a.c, function: f, include: [headers], args: []}}}
          - {name: built, run: {cpu: {call: "k.py:f"}}, inputs: {build: [cc, -I, more, b.c, "{target}"], from: [in.txt]}}
          - {name: program, run: {command: {launch: ["{python}", infer.py]}}}
        overrides: [{when: info.kind == "simulator", tolerance: {call: "check.py:f"}}]
    """,
    "suites/t.csv": "n\n1\n",
    "suites/k.py": "import os, helper as h\ndef f():\n    from tools.deep import g\n",
    "suites/a.c": '#include "a.h"\n#include <stdio.h>\n',
    "suites/a.h": "#include <deep.h>\n",
    "suites/b.c": "#include <b.h>\n",
    "suites/infer.py": "import used_by_infer\n",
    "suites/tools/deep.py": "import used_by_tools\nHERE = Path(__file__).parent / 'w'\nload(HERE / 'w.npz', 'r'); HERE / 'a.log'",
    "plugin.py": "import orchestrator as o\n@o.hookimpl\ndef orchestrator_fills(): return []\n",
    **dict.fromkeys(["package/inner.py", "notes/extra.txt"], ""),
    **{
        f"suites/{name}": ""
        for name in "k2.py helper.py used_by_infer.py used_by_tools.py check.py data/x.npy m.npy m.npy.data headers/deep.h more/b.h in.txt tools/w/w.npz".split()  # noqa: SIM905
    },
}


def test_an_edit_of_any_file_that_the_run_reads_is_named(project):
    for name, content in FILES.items():
        project.write(name, content)
    options = {"plugins": "plugin.py", "depends_on": "notes", "resume": True}
    orchestrator.run("suites", **options)
    keep_results(1)
    journal = JOURNAL.read_bytes()
    for name in FILES:
        original = Path(name).read_bytes()
        project.write(name, original.replace(b"1", b"2") if name.endswith(".csv") else original + b"\n")
        with pytest.raises(orchestrator.Refused) as refused:
            orchestrator.run("suites", **options)
        named = "the cases of s/py@cpu have" if name.endswith(".csv") else f"{os.path.relpath(name, 'suites')} has"
        assert refused.value.problems[0].cause.startswith(f"{named} changed")
        project.write(name, original)
    assert JOURNAL.read_bytes() == journal
    for unread in (
        "suites/other.py",
        "suites/headers/other.h",
        "suites/data/.hidden",
        "package/README",
        "suites/tools/w/a.log",
    ):
        project.write(unread, "new")
    assert "1 results kept" in orchestrator.run("suites", **options).notes[0]
    keep_results(1)
    project.write("suites/data/y.npy", "")
    with pytest.raises(orchestrator.Refused, match=r"data/y\.npy is new"):
        orchestrator.run("suites", **options)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"seed": 6}, "--seed was 5, and is 6"),
        ({"keywords": "n=1"}, "-k was not given, and is n=1"),
        ({"strict": True}, "--strict was not given, and is given"),
        ({"shard": "1/2"}, "--shard was not given, and is 1/2"),
    ],
)
def test_other_options_are_refused(project, whole, options, said):
    keep_results(1)
    with pytest.raises(orchestrator.Refused, match=said):
        project.run(SWEEP, resume=True, **options)


def test_a_large_file_is_read_once_until_it_changes(project, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED", 0)
    weights = np.lib.format.open_memmap("w.npy", "w+", np.uint8, (20 << 20,))
    first, status = digests.digest_of("w.npy"), os.stat("w.npy")
    with monkeypatch.context() as patched:
        patched.delattr(digests, "_read")
        assert digests.digest_of("w.npy") == first
    weights[12345678] = 1
    weights.flush()
    while os.stat("w.npy").st_ctime_ns == status.st_ctime_ns or os.stat("w.npy").st_mtime_ns != status.st_mtime_ns:
        os.utime("w.npy", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digests.digest_of("w.npy") != first


def test_failed_says_what_has_changed(project, whole):
    project.kernels("def f(x): return x.copy()")
    project.write("s.yaml", SWEEP.replace("30", "20"))
    done = project.cli("run", "s.yaml", "--failed")
    assert (done.returncode, project.report()["counts"]["passed"]) == (0, 5)
    assert project.report()["notes"] == [
        "since the last run, s.yaml has changed",
        "since the last run, k.py has changed",
        "earlier failures that this run has not run again, with their seed and --set, are kept: s/c[n=24]@cpu, s/c[n=28]@cpu",
    ]
    assert all(note in done.stdout for note in project.report()["notes"])


def test_a_run_of_the_failures_can_be_resumed(project, whole):
    failures = project.verdicts(SWEEP, failed=True, jobs=1)
    keep_results(2)
    calls()
    with pytest.raises(orchestrator.Refused, match="--failed was given, and is not given"):
        project.run(SWEEP, resume=True)
    assert project.verdicts(SWEEP, failed=True, resume=True) == failures
    assert calls() == [12, 16, 20, 24, 28]
    keep_results(1)
    assert project.verdicts(SWEEP, failed=True) == failures


def test_a_late_pass_is_marked_in_junit(project):
    project.kernels(
        "def f(x):\n    first = not os.path.exists('tried')\n    open('tried', 'w').close()\n    return x + first"
    )
    project.run(SWEEP.replace("30", "2"), retries=1, jobs=1)
    (suite,) = junitparser.JUnitXml.fromfile("results/junit.xml")
    late, plain = (test._elem.find("flakyFailure") for test in suite)
    assert (suite.failures, plain, late.get("type")) == (0, None, "flaky")
    assert late.get("message").startswith("passed on attempt 2; the first gave mismatch")
