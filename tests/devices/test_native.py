"""The native device, with the real compilers; and what it shares with the other devices that compile source."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import orchestrator

COPY = "void copy(const float *x, float *out, int n) { for (int i = 0; i < n; i++) out[i] = x[i] * FACTOR; }\n"
KERNELS = """
    #include <stdbool.h>
    #include <stdint.h>
    #include <stdlib.h>
    #include <string.h>
    typedef const float *restrict in;
    typedef int count;
    struct pair { int a, b; };
    void right(in x, float *out, count n) { for (int i = 0; i < n; i++) out[i] = x[i]; }
    void tail(in x, float *out, int n) { right(x, out, n / 8 * 8); }
    void overrun(in x, float *out, int n) { right(x, out, n); out[n] = 0; }
    void underrun(in x, float *out, int n) { right(x, out, n); out[-1] = 0; }
    void scribble(float *x, float *out, int n) { right(x, out, n); x[0] = 7; }
    void crash(in x, float *out, int n) { *(volatile int *)8 = n; }
    int fine(in x, float *out, int n) { right(x, out, n); return 0; }
    int refuses(in x, float *out, int n) { right(x, out, n); return -22; }
    int64_t high_status(in x, float *out, int n) { right(x, out, n); return 1LL << 40; }
    double measured(in x, float *out, int n) { right(x, out, n); return 0.25; }
    void by_value(in x, float *out, struct pair n) {}
    static void hidden(void) {}
    __attribute__((noinline)) int getpid(void) { return 100; }
    void namesake(in x, float *out, int n) { right(x, out, getpid()); }
    void scaled(in x, float *out, float factor, in bias) { for (int i = 0; i < 100; i++) out[i] = x[i] * factor + (bias ? 1 : 0); }
    void halves(const uint16_t *x, uint16_t *out, int n, int step) { for (int i = 0; i < n; i++) out[i] = x[i * step] ^ 0x8000; }
    void fill(uint16_t *out, uint16_t bits, bool twice) { out[0] = out[twice] = bits; }
"""
DEFAULTS = """
    defaults:
      op: copy
      inputs: {x: {shape: [100]}}
      run: {native: {source: k.c, function: copy, args: [x, out, {int32: 100}]}}
"""


@pytest.fixture(autouse=True)
def _native(needs):
    needs("native")


def outcomes(project, cases, defaults=DEFAULTS):
    """Each case's kind, or its status, and then its message."""
    results = project.run(defaults + cases)
    return {
        id.removesuffix("@native"): f"{c.get('kind') or c['status']}: {c.get('message', '')}"
        for id, c in results.items()
    }


def verdict(project, run="{}"):
    return outcomes(project, f"    cases: [{{name: c, run: {{native: {run}}}}}]")["c"].partition(":")[0]


def test_the_examples_pass(project, root):
    summary = orchestrator.run(root / "suites/kernels/native.yaml", strict=True)
    assert (summary.exit_status, summary.counts["passed"]) == (0, 19)


def test_the_suite_in_the_manual_passes(project, root):
    suite, code = (
        re.search(rf"```{kind}\n(.*?)```", (root / "docs/devices/native.md").read_text(), re.DOTALL)[1]
        for kind in ("yaml", "c")
    )
    project.write(re.search(r"source: ([\w.]+)", suite)[1], code)
    assert set(project.verdicts(suite).values()) == {"passed"}


def test_each_kernel_gets_its_verdict(project):
    project.write("k.c", KERNELS)
    expected = {
        "right": "passed",
        "tail": "mismatch: out: 4 of 100 elements were never written",
        "overrun": "out-of-bounds: the kernel wrote up to 4 bytes past the end",
        "underrun": "out-of-bounds: the kernel wrote up to 4 bytes before the start",
        "scribble": "input-modified",
        "crash": "crash",
        "fine": "passed",
        "refuses": "exception: RuntimeError: refuses returned the status -22",
        "high_status": "exception: RuntimeError: high_status returned the status 1099511627776",
        "namesake": "passed",
        "by_value": "setup: parameter 3 of by_value is a pair by value",
        "hidden": f"setup: {project.folder}/k.c exports no function 'hidden'",
        "memcpy": f"setup: {project.folder}/k.c exports no function 'memcpy'",
    }
    got = outcomes(
        project, f"    cases: [{{name: c, matrix: {{f: {list(expected)}}}, run: {{native: {{function: $f}}}}}}]"
    )
    assert {f: got[f"c[f={f}]"][: len(start)] for f, start in expected.items()} == expected


def test_arguments_must_fit_the_function(project):
    project.write("k.c", KERNELS)
    np.savez(project.folder / "two.npz", x=np.ones(3), y=np.ones(3))
    got = outcomes(
        project,
        """
    cases:
      - {name: few, run: {native: {function: right, args: null}}}
      - {name: wide, run: {native: {function: right, args: [x, out, {int64: 100}]}}}
      - {name: real, run: {native: {function: right, args: [x, out, {float32: 100}]}}}
      - {name: swapped, run: {native: {function: right, args: [x, {int32: 100}, out]}}}
      - {name: tensor, run: {native: {function: right, args: [x, out, x]}}}
      - {name: local, run: {native: {function: right, args: [x, out, {local: 4}]}}}
      - {name: double, run: {native: {function: scaled, args: [x, out, {float64: 1}, x]}}}
      - {name: "null", run: {native: {function: scaled, args: [x, out, {float32: 1}, {uint64: 0}]}}}
      - {name: wild, run: {native: {function: scaled, args: [x, out, {float32: 1}, {uint64: 8}]}}}
      - {name: unordered, op: null, inputs: two.npz, reference: none, run: {native: {function: right, args: null}}}
    """,
    )
    assert got == {
        "few": "setup: args: the kernel takes 3 (x, out, n), but is given 2 (x, out)",
        "wide": "setup: args: parameter 3 (n) takes an integer of 32 bits, but is given {int64: 100}",
        "real": "setup: args: parameter 3 (n) takes an integer of 32 bits, but is given {float32: 100}",
        "swapped": "setup: args: parameter 2 (out) takes a tensor, but is given {int32: 100}",
        "tensor": "setup: args: parameter 3 (n) takes an integer of 32 bits, but is given x",
        "local": "setup: args: this device has no `local` arguments",
        "double": "setup: args: parameter 3 (factor) takes a float of 32 bits, but is given {float64: 1}",
        "null": "passed: ",
        "wild": "setup: args: parameter 4 (bias) takes a tensor, but is given {uint64: 8}",
        "unordered": "setup: the inputs of a file have no order, so `args` must give one: x, y",
    }


def test_small_floats_strides_and_returned_values(project):
    project.write("k.c", KERNELS)
    got = outcomes(
        project,
        """
    cases:
      - name: halves
        op: neg
        matrix: {dtype: [float16, bfloat16], step: [1, 3, -2], n: [0, 9]}
        inputs: {x: {shape: [$n], dtype: $dtype, strides: [$step], offset: 5}}
        run: {native: {function: halves, args: [x, out, {int32: $n}, {int32: $step}]}}
      - name: bits
        op: null
        outputs: {out: {shape: [2], dtype: bfloat16}}
        reference: {values: {out: [1.5, 1.5]}}
        run: {native: {function: fill, args: [out, {bfloat16: 1.5}, {bool: true}]}}
      - {name: measured, run: {native: {function: measured}}, expect: [result.returned == 0.25]}
      - {name: value, run: {native: {function: refuses, returns: int32}}, expect: [result.returned == -22]}
      - {name: ignored, run: {native: {function: refuses, returns: ignored}}}
      - {name: void, run: {native: {function: right, returns: status}}}
    """,
    )
    assert got.pop("void") == "setup: `returns` says status, but right returns void"
    assert list(got.values()) == ["passed: "] * 16


def test_what_cannot_be_built_or_found_is_setup(project):
    project.write("k.c", COPY)
    project.write("lost.c", '#include "lost.h"')
    project.write("unlinked.c", "void absent(void); void copy(void) { absent(); }")
    project.write("k.cpp", COPY + 'namespace own { extern "C" int inner(const float &x, long n) { return 0; } }')
    got = outcomes(
        project,
        """
    cases:
      - {name: broken}
      - {name: lost, run: {native: {source: lost.c}}}
      - {name: unlinked, run: {native: {source: unlinked.c}}}
      - {name: mangled, run: {native: {source: k.cpp, defines: {FACTOR: 1}}}}
      - {name: namespace, run: {native: {source: k.cpp, defines: {FACTOR: 1}, function: inner}}}
      - {name: slip, run: {native: {defines: {FACTOR: true}, function: cpy}}}
      - {name: diverted, run: {native: {flags: [-MF, k.d]}}}
      - {name: both, run: {native: {library: k.c}}}
      - {name: text, run: {native: {source: null, library: k.c}}}
      - {name: unused, run: {native: {source: null, library: k.c, flags: [-O3]}}}
    """,
    )
    said = {
        "broken": "k.c:1:",
        "lost": "lost.h",
        "unlinked": "undefined symbol: absent",
        "mangled": 'declare it extern "C"',
        "namespace": "the kernel takes 2",
        "slip": "did you mean 'copy'?",
        "diverted": "remove any -M",
        "both": "either `source` or `library`",
        "text": "k.c cannot be loaded",
        "unused": "`flags` would have no effect",
    }
    assert [text for name, text in got.items() if not text.startswith("setup") or said[name] not in text] == []
    assert "does not match" in project.refusal(DEFAULTS + "    cases: [{name: c, run: {native: {defines: {A B: 1}}}}]")


def test_libraries_with_and_without_debug_information(project):
    project.write("k.c", KERNELS)
    got = outcomes(
        project,
        """
    cases:
      - name: c
        matrix:
          g: [-g0, -g1, -g]
          call: [{f: right, returns: null}, {f: refuses, returns: status}]
        run:
          native: {source: null, function: $f, returns: $returns, library: {build: [cc, $g, -shared, -fPIC, k.c, -o, "{target}"]}}
    """,
    )
    assert [text.partition(":")[0] for text in got.values()] == ["passed", "exception"] * 3


def test_the_statics_of_one_build_are_not_those_of_another(project):
    table = "inline float &factor() { static float value = VALUE; return value; }\n"
    project.write("k.cpp", table + 'extern "C" ' + COPY.replace("FACTOR", "factor()"))
    cases = "    cases: [{name: c, matrix: {v: [1, 2]}, run: {native: {source: k.cpp, defines: {VALUE: $v}}}}]"
    assert list(project.verdicts(DEFAULTS + cases, jobs=1).values()) == ["passed", "mismatch"]


def test_a_build_is_kept_until_a_header_a_flag_or_the_compiler_changes(project, monkeypatch):
    project.write("k.c", "#define HEADER <outer.h>\n#include HEADER\n" + COPY)
    project.write("my $headers #1/outer.h", '#include "inner.h"')
    project.write("my $headers #1/inner.h", "#ifndef FACTOR\n#define FACTOR 1\n#endif")
    run = "{include: ['my $$headers #1']}"
    assert verdict(project, run) == "passed"
    (library,) = project.folder.glob("cache/**/*.so")
    built = library.stat().st_mtime_ns
    assert verdict(project, run) == "passed"
    assert [file.stat().st_mtime_ns for file in project.folder.glob("cache/**/*.so")] == [built]
    assert verdict(project, run.replace("}", ", flags: [-DFACTOR=2]}")) == "mismatch"
    monkeypatch.setenv("CC", str(project.folder / "compiler"))
    for factor, expected in ((1, "passed"), (2, "mismatch")):  # the same wrapper, around another compiler
        project.write("compiler", f'#!/bin/sh\nexec {project.folder}/inner "$@"')
        project.write("inner", f'#!/bin/sh\nexec cc -DFACTOR={factor} "$@"')
        for script in ("compiler", "inner"):
            (project.folder / script).chmod(0o755)
        assert verdict(project, run) == expected
    monkeypatch.delenv("CC")
    project.write("my $headers #1/inner.h", "#define FACTOR 2")
    assert verdict(project, run) == "mismatch"


def test_a_changed_static_library_is_linked_again(project):
    project.write("k.c", "float factor(void);\n" + COPY.replace("FACTOR", "factor()"))
    for factor, expected in ((1, "passed"), (2, "mismatch")):
        project.write("f.c", f"float factor(void) {{ return {factor}; }}")
        subprocess.run(["cc", "-fPIC", "-c", "f.c"], check=True)
        subprocess.run(["ar", "rcs", "libfactor.a", "f.o"], check=True)
        assert verdict(project, "{flags: [-L., -lfactor]}") == expected


@pytest.mark.parametrize(
    ("making", "flags"),
    [
        ("ar rcsDT libfactor.a f.o", "-L., -lfactor"),
        ("ar rcsDT libfactor.a f.o", "libfactor.a"),
        ("echo 'INPUT(f.o)' > libfactor.so", "-L., -lfactor"),
        ("echo 'INPUT(f.o)' > factor.ld", "factor.ld"),
        ("cp f.o libfactor.so", "-L., -lfactor"),
        ("ar rcs libfactor.a f.o", "-L., -lfactor, -fuse-ld=gold"),
    ],
)
def test_a_changed_object_is_linked_again_however_the_linker_finds_it(project, making, flags):
    if "gold" in flags and not shutil.which("ld.gold"):
        pytest.skip("there is no gold")
    project.write("k.c", "float factor(void);\n" + COPY.replace("FACTOR", "factor()"))
    for factor, expected in ((1, "passed"), (2, "mismatch")):
        project.write("f.c", f"float value = {factor}; float factor(void) {{ return value; }}")
        subprocess.run(f"cc -fPIC -c f.c && {making}", shell=True, check=True)
        assert verdict(project, f"{{flags: [{flags}]}}") == expected


def test_a_build_that_links_the_systems_libraries_is_kept(project):
    project.write("k.c", COPY)
    assert verdict(project, "{flags: [-DFACTOR=1, -lm]}") == "passed"
    assert len(list(project.folder.glob("cache/builds/*/finished"))) == 1


CALLS_FACTOR = "float factor(void);\n" + COPY.replace("FACTOR", "factor()")
SHARED = "cc -shared -fPIC -Wl,-rpath,$PWD -L."
# Each makes the kernel in lib.so, which multiplies by $N.
NAMESAKES = {
    "linked": f"{SHARED} -DN=$N ../f.c -o libimpl.so; {SHARED} ../k.c -limpl -o lib.so",
    "linked in turn": f"""{SHARED} -DN=$N ../f.c -o libimpl.so; {SHARED} ../middle.c -limpl -o libmiddle$N.so
        {SHARED} -Dfactor=middle ../k.c -lmiddle$N -o lib.so""",
    "opened": f"{SHARED} -DN=$N ../f.c -o libimpl.so; {SHARED} ../opens.c ../k.c -o lib.so",
    "called back": f"{SHARED} -DN=$N -Dfactor=middle ../k.c -c; {SHARED} -DN=$N k.o ../f.c $PWD/../libback.so -o lib.so",
    "static": "c++ -shared -fPIC -DN=$N ../k.cpp -o lib.so",
}


def build_namesakes(project, how):
    project.write("k.c", CALLS_FACTOR)
    project.write("f.c", "float factor(void) { return N; }")
    project.write("middle.c", "float factor(void); float middle(void) { return factor(); }")
    project.write(
        "opens.c",
        '#include <dlfcn.h>\nfloat factor(void) { return ((float (*)(void))dlsym(dlopen("libimpl.so", 2), "factor"))(); }',
    )
    static = "inline float &factor() { static float value = N; return value; }\n"
    project.write("k.cpp", static + 'extern "C" ' + COPY.replace("FACTOR", "factor()"))
    script = f"{SHARED} middle.c -o libback.so; for N in 1 2; do mkdir $N; cd $N; {NAMESAKES[how]}; cd ..; done"
    subprocess.run(["sh", "-ec", script], check=True)


@pytest.mark.parametrize("how", NAMESAKES)
def test_a_library_never_runs_the_code_of_an_earlier_cases(project, how):
    build_namesakes(project, how)
    cases = "    cases: [{name: c, matrix: {i: [1, 2], n: [1, 2]}, run: {native: {source: null, library: $n/lib.so}}}]"
    assert list(project.verdicts(DEFAULTS + cases, jobs=1).values()) == ["passed", "mismatch"] * 2


def test_a_source_links_its_own_library_after_a_namesake_was_tested(project):
    project.write("k.c", CALLS_FACTOR)
    for n in (1, 2):
        project.write(f"{n}/f.c", f"float factor(void) {{ return {n}; }}\n{CALLS_FACTOR}")
        subprocess.run(f"{SHARED} -Wl,-soname,libimpl.so {n}/f.c -o {n}/libimpl.so", shell=True, check=True)
    cases = f"""
    cases:
      - {{name: library, run: {{native: {{source: null, library: 1/libimpl.so}}}}}}
      - {{name: c, matrix: {{n: [2, 1]}}, run: {{native: {{flags: [-L$n, -limpl, "-Wl,-rpath,{project.folder}/$n"]}}}}}}
    """
    assert list(project.verdicts(DEFAULTS + cases, jobs=1).values()) == ["passed", "mismatch", "passed"]


@pytest.mark.parametrize(("how", "said"), [("linked", "under that name"), ("static", "-fno-gnu-unique")])
def test_a_reference_never_runs_the_kernels_code(project, how, said):
    build_namesakes(project, how)
    run = "{native: {source: null, library: %s/lib.so, function: copy, args: [x, out, {int32: 100}]}}"
    cases = f"    cases: [{{name: c, run: {run % 2}, reference: {{run: {run % 1}}}}}, {{name: alone, run: {run % 1}}}]"
    both, alone = project.run(DEFAULTS + cases, jobs=1).values()
    assert (both["kind"], alone["status"]) == ("setup", "passed")
    assert said in both["message"]


def test_self_contained_libraries_share_a_worker(project):
    project.write("k.c", "#include <unistd.h>\nint pid(void) { return getpid() + 0 * N; }")
    run = "{source: k.c, function: pid, returns: int32, defines: {N: $n}}"
    cases = project.run(f"cases: [{{name: c, matrix: {{n: [1, 2]}}, reference: none, run: {{native: {run}}}}}]", jobs=1)
    assert len({case["result"]["returned"] for case in cases.values()}) == 1


def test_clang_builds_and_describes_functions_too(project, monkeypatch):
    if not (clang := next(filter(shutil.which, ("clang", *(f"clang-{n}" for n in range(14, 24)))), None)):
        pytest.skip("there is no clang")
    monkeypatch.setenv("CC", clang)
    project.write("k.c", KERNELS)
    cases = "    cases: [{name: c, matrix: {t: [int32, int64]}, run: {native: {function: fine, args: [x, out, {dtype: $t, value: 100}]}}}]"
    assert list(project.verdicts(DEFAULTS + cases).values()) == ["passed", "setup"]


def test_the_headers_of_a_source_are_found_without_a_compiler(project):
    project.write(
        "src/k.c",
        b'\xef\xbb\xbf#include "a.h" // \xe9\r\n#include <math.h>\r\n  #  include \\\r\n <b.h>\r\n#include CHOSEN\r\n'
        b'// #include "unused.h"\r\nchar *s = "/*";\r\n#include "../up.h"\r\n/*\r\n#include "unused.h"\r\n*/',
    )
    names = ["src/a.h", "lib/b.h", "src/chosen.h", "up.h", "lib/c.h"]
    for name in (*names, "src/unused.h", "src/b.h", "src/c.h"):
        project.write(name, '#include "c.h"\n#include "b.h"' if name == "lib/b.h" else "")
    run = {"source": project.folder / "src/k.c", "flags": ["-I", "../lib"], "defines": {"CHOSEN": '"chosen.h"'}}
    source = orchestrator.Source.of(run)
    assert source.headers() == [project.folder / name for name in names]
    before = source.fingerprint()
    assert source.fingerprint() == before
    project.write("lib/c.h", "int edited;")
    assert source.fingerprint() != before
    for unknowable in (source._replace(defines=()), source._replace(flags=("-include", "unused.h"))):
        assert unknowable.fingerprint() != unknowable.fingerprint()
