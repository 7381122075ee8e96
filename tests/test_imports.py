"""Each suite tests its own files, as they are now, whatever else its worker has imported."""

import json
import os
import py_compile
from pathlib import Path

import pytest

import orchestrator

RIGHT, WRONG = "def f(x): return x.copy()\n", "def f(x): return x + 1.0 \n"
ADD_PATH = "import sys, pathlib\nsys.path.{}str(pathlib.Path(__file__).parent / {!r}))\n"


def verdicts(project, *calls, **options):
    """Of one case for each call, in one worker."""
    run = {"cpu": {"call": "$call"}}
    case = {"name": "c", "op": "copy", "matrix": {"row": [{"i": i, "call": x} for i, x in enumerate(calls)]}}
    suite = {"cases": [{**case, "inputs": {"x": {"shape": [4]}}, "run": run}]}
    return list(project.verdicts(json.dumps(suite), jobs=1, **options).values())


@pytest.mark.parametrize(
    ("kernel", "module"),
    [
        ("from impl import f", "impl.py"),
        ("from impl import f", "impl/__init__.py"),
        ("from impl.k import f", "impl/k.py"),
        ("from impl.deep.k import f", "impl/deep/k.py"),
        ("def f(x):\n    import impl\n    return impl.f(x)", "impl.py"),
        (ADD_PATH.format("insert(0, ", "src") + "from impl import f", "src/impl.py"),
        (ADD_PATH.format("insert(0, ", "src") + "from impl import f\nsys.path.pop(0)", "src/impl.py"),
        (ADD_PATH.format("append(", "src") + "from impl.k import f", "src/impl/k.py"),
    ],
)
def test_modules_of_the_same_name_in_two_folders_stay_apart(project, kernel, module):
    for folder, source in (("a", RIGHT), ("b", WRONG)):
        project.write(f"{folder}/kernel.py", kernel)
        project.write(f"{folder}/{module}", source)
    project.write("c/kernel.py", kernel)
    calls = [f"{folder}/kernel.py:f" for folder in "ababc"]
    assert verdicts(project, *calls)[:4] == ["passed", "mismatch"] * 2
    assert "No module named 'impl'" in project.report()["cases"][-1]["message"]


@pytest.mark.parametrize(("how", "then"), [("insert(0, ", ""), ("append(", ""), ("insert(0, ", "sys.path.pop(0)")])
@pytest.mark.parametrize("calls", [("one.py:f", "two.py:f"), ("one:f", "two:f")])
def test_two_files_of_one_folder_may_choose_different_versions(project, how, then, calls):
    for name, source in (("one", RIGHT), ("two", WRONG)):
        project.write(f"{name}.py", ADD_PATH.format(how, f"v_{name}") + f"import impl\nf = impl.f\n{then}")
        project.write(f"v_{name}/impl.py", source)
    assert verdicts(project, *calls, *calls) == ["passed", "mismatch"] * 2


def test_the_files_of_a_folder_share_their_modules(project):
    project.write("a/paths.py", ADD_PATH.format("insert(0, ", "src") + "open('imports', 'a').write('.')")
    for name in ("one", "two"):
        project.write(f"a/{name}.py", f"import paths\nfrom impl_{name} import f")
        project.write(f"a/src/impl_{name}.py", RIGHT)
    assert verdicts(project, "a/one.py:f", "numpy:copy", "a/two.py:f") == ["passed"] * 3
    assert Path("imports").read_text() == "."


@pytest.mark.parametrize(
    "source", ["from mylib import f", ADD_PATH.format("insert(0, ", "src") + "from mylib import f"]
)
def test_a_checkout_wins_over_the_installed_copy(project, monkeypatch, source):
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    project.write("site-packages/mylib/__init__.py", RIGHT)
    project.write("user/k.py", "from mylib import f")
    project.write("checkout/k.py", source)
    project.write("checkout/src/mylib/__init__.py" if "src" in source else "checkout/mylib/__init__.py", WRONG)
    assert verdicts(project, *["user/k.py:f", "checkout/k.py:f"] * 2) == ["passed", "mismatch"] * 2
    assert verdicts(project, "checkout/k.py:f", "user/k.py:f") == ["mismatch", "passed"]


def test_a_file_hides_neither_the_runners_libraries_nor_the_one_that_it_wraps(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    project.write("site-packages/vendor/__init__.py", WRONG)
    project.write("a/vendor.py", "import vendor\nf = vendor.f")
    for name in ("zipfile", "numpy"):
        project.write(f"a/{name}.py", "raise SystemExit")
    assert verdicts(project, "a/vendor.py:f") == ["mismatch"]
    assert list(project.folder.glob("results/failures/*/inputs.npz"))


def test_a_module_that_bears_one_import_serves_two_folders(project):
    project.write("src/once.py", f"import os\nassert not hasattr(os, 'registered')\nos.registered = True\n{RIGHT}")
    for folder in "ab":
        project.write(f"{folder}/k.py", ADD_PATH.format("insert(0, ", "../src") + "from once import f")
    assert verdicts(project, "a/k.py:f", "b/k.py:f") == ["passed", "passed"]


def test_a_generator_and_a_kernel_of_two_folders_share_a_module(project):
    project.write("common/state.py", "made = []")
    project.write("common/k.py", "import state\ndef make(rng):\n    state.made.append(0)\n    return rng.random(4)")
    project.write(
        "own/k.py", ADD_PATH.format("append(", "../common") + "import state\ndef f(x): return x + state.made[0]"
    )
    suite = "cases: [{name: c, op: copy, inputs: 'common/k.py:make', run: {cpu: {call: 'own/k.py:f'}}}]"
    assert project.verdicts(suite) == {"c": "passed"}


def test_a_shared_module_is_imported_again_if_it_depends_on_the_folder(project):
    project.write("common/shared.py", "from impl import f")
    for folder, source in (("a", RIGHT), ("b", WRONG)):
        project.write(f"{folder}/k.py", ADD_PATH.format("append(", "../common") + "from shared import f")
        project.write(f"{folder}/impl.py", source)
    assert verdicts(project, "a/k.py:f", "b/k.py:f") == ["passed", "mismatch"]


def test_a_plugins_helper_never_stands_in_for_a_suites(project):
    project.write("plugin/p.py", "import helper, orchestrator as o\n@o.hookimpl\ndef orchestrator_fills(): return []")
    project.write("plugin/helper.py", RIGHT)
    project.write("a/k.py", ADD_PATH.format("append(", "src") + "from helper import f")
    project.write("a/src/helper.py", WRONG)
    assert verdicts(project, "a/k.py:f", plugins="plugin/p.py") == ["mismatch"]


@pytest.mark.parametrize(("root", "call"), [(".", "mylib.k:f"), (".", "suites/k.py:f"), ("src", "src/mylib/k.py:f")])
def test_the_projects_package_wins_over_the_installed_copy(project, monkeypatch, root, call):
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    for folder, source in (("site-packages", RIGHT), (root, WRONG)):
        project.write(f"{folder}/mylib/__init__.py", "")
        project.write(f"{folder}/mylib/k.py", "from mylib.impl import f")
        project.write(f"{folder}/mylib/impl.py", source)
    project.write("suites/k.py", "from mylib.impl import f")
    assert verdicts(project, call) == ["mismatch"]


def test_a_kernel_and_its_reference_import_their_own_helpers_late(project):
    for folder, source in (("new", WRONG), ("old", RIGHT)):
        project.write(f"{folder}/helper.py", source)
    project.write("old/k.py", "from helper import f")
    project.write(
        "new/k.py",
        "seen = []\ndef f(x):\n    import helper\n    seen.append(1)\n    return helper.f(x) if seen[1:] else x.copy()",
    )
    suite = "cases: [{name: c, iterations: 2, inputs: {x: {shape: [4]}}, reference: {call: 'old/k.py:f'}, run: {cpu: {call: 'new/k.py:f'}}}]"
    assert project.verdicts(suite) == {"c": "mismatch"}


@pytest.mark.parametrize("mode", list(py_compile.PycInvalidationMode))
@pytest.mark.parametrize("edited", ["k.py", "helper.py"])
def test_cached_bytecode_never_hides_an_edit(project, mode, edited):
    project.write("k.py", "from helper import f")
    project.write(edited, RIGHT)
    py_compile.compile(edited, invalidation_mode=mode)
    before = os.stat(edited)
    project.write(edited, WRONG)
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(edited).st_size == before.st_size
    assert verdicts(project, "k.py:f") == ["mismatch"]


def test_a_file_that_changes_during_the_run_is_named(project):
    project.write("k.py", "def f(x):\n    open(__file__, 'a').write('#')\n    return x.copy()\n")
    assert verdicts(project, "k.py:f") == ["passed"]
    assert project.summary.notes[0].startswith("k.py changed during the run")


def test_a_kernels_change_of_folder_ends_with_its_case(project):
    project.kernels("""
        import tempfile
        def f(x):
            with tempfile.TemporaryDirectory() as folder: os.chdir(folder)
            return x + 1
        def g(x): return x + (not os.path.exists("k.py"))
    """)
    assert verdicts(project, "k.py:f", "k.py:g") == ["mismatch", "passed"]
    assert orchestrator.run("results/failures").counts["failed"] == 1
