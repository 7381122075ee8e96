"""From YAML to cases."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.api.inspect import plan
from orchestrator.model.case import Call
from orchestrator.model.selection import Selection
from orchestrator.suite import formats

COPY = "op: copy, inputs: {x: {shape: [1]}}"


def labels(cases):
    return [case.stem.partition("[")[2][:-1] for case in cases]


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ("{n: [1, 2, 1], t: f16}", ["n=1,t=f16", "n=2,t=f16"]),
        ("{n: {from: 64, to: 300, times: 2}}", ["n=64", "n=128", "n=256"]),
        ("{n: {from: 3, to: 1, step: -1}}", ["n=3", "n=2", "n=1"]),
        ("{s: {from: 0.1, to: 0.3, step: 0.1}}", ["s=0.1", "s=0.2", "s=0.3"]),
        ("{shape: [[1, 3, 8], []]}", ["shape=1x3x8", "shape=()"]),
        ("{size: [{m: 1, n: 2}, {n: 2, m: 1}, {m: 3}]}", ["m=1,n=2", "m=3"]),
        ("{m: [0, 2], k: {from: 1, to: $m}, d: $(k * 2)}", ["m=2,k=1,d=2", "m=2,k=2,d=4"]),
        ("{size: {csv: t.csv}}", ["m=2,n=3"]),
        ("{model: {files: 'models/*.bin'}}", ["model=models/2.bin", "model=models/10.bin"]),
        ('{text: ["a\\nb"]}', ["text=a\\nb"]),
    ],
)
def test_axes(project, matrix, expected):
    project.write("t.csv", "M,N\n2,3\n")
    project.write("models/10.bin", b"")
    project.write("models/2.bin", b"")
    assert labels(project.cases(f"cases: [{{name: c, {COPY}, matrix: {matrix}}}]")) == expected


def test_sample_thins_a_huge_product_repeatably(project):
    axes = ", ".join(f"{name}: {{from: 1, to: 1000}}" for name in "abcd")
    suite = f"cases: [{{name: c, {COPY}, matrix: {{{axes}}}, where: a > b, sample: 20}}]"
    cases = project.cases(suite)
    assert len(cases) == 20
    assert all(case.axes["a"] > case.axes["b"] for case in cases)
    assert labels(cases) == labels(project.cases(suite))


def test_substitution_keeps_types_alone_and_is_text_within_text(project):
    (case,) = project.cases("""
        vars: {side: 4, shape: [$side, $(side * 2)], price: $$side}
        cases:
          - name: c
            matrix: {t: [BF16]}
            params: {shape: $shape, text: "$t of $shape on $device: $price, 5$", half: $(side / 8)}
            inputs: {x: {shape: $shape, dtype: $t}}
            run: {cpu: {call: "numpy:copy"}}
            reference: none
    """)
    assert case.params == {"shape": [4, 8], "text": "BF16 of 4x8 on cpu: $side, 5$", "half": 0.5}
    assert case.inputs == {"x": {"shape": [4, 8], "dtype": "bfloat16"}}


def test_defaults_merge(project):
    first, second = project.cases("""
        defaults:
          op: add
          tolerance: {rtol: 1}
          xfail: why
          inputs: {a: {shape: [2, 2], fill: {normal: [0, 1]}}, b: {shape: [2]}}
        cases:
          - name: first
            tolerance: {atol: 2}
            xfail: null
            inputs: {a: {shape: [3], fill: {arange: 1}}, b: {dtype: i8}}
          - {name: second, matrix: {reason: [null]}, xfail: $reason}
    """)
    assert first.inputs == {"a": {"shape": [3], "fill": {"arange": 1}}, "b": {"shape": [2], "dtype": "int8"}}
    assert (first.tolerance, first.xfail) == ({"atol": 2}, None)
    assert (second.tolerance, second.xfail) == ({"rtol": 1}, None)


def test_defaults_merge_through_variables_and_keep_the_order_of_inputs(project):
    (case,) = project.cases("""
        vars: {half: {shape: [$side], dtype: f16}, side: 2}
        defaults: {inputs: {b: $half}, matrix: {n: {from: 1, to: 9, step: 8}}}
        cases: [{name: c, op: sub, matrix: {n: {from: 3, to: 4, times: 2}}, inputs: {a: $half, b: {shape: [$n, 1]}}}]
    """)
    assert list(case.inputs.items()) == [
        ("a", {"shape": [2], "dtype": "float16"}),
        ("b", {"shape": [3, 1], "dtype": "float16"}),
    ]


def test_includes_bring_their_own_paths(project):
    project.write("lib/k.py", "")
    project.write("lib/x.npy", b"")
    project.write("lib/_base.yaml", "vars: {n: 1, data: x.npy}\noverrides: [{when: n == 2, timeout: 7}]")
    project.write("lib/_run.yaml", "include: _base.yaml\ndefaults: {run: {cpu: {call: 'k.py:f'}}}")
    (case,) = project.cases("""
        include: [lib/_run.yaml, lib/_base.yaml]
        vars: {n: 2}
        cases: [{name: c, op: copy, inputs: {x: {file: $data}}}]
    """)
    assert case.run == {"cpu": {"call": Call(str(project.folder / "lib/k.py"), "f")}}
    assert case.inputs == {"x": {"file": str(project.folder / "lib/x.npy")}}
    assert case.timeout == 7


def test_overrides_the_later_wins_and_a_lacking_name_selects_nothing(project):
    cases = project.cases(f"""
        cases:
          - {{name: a, {COPY}, matrix: {{n: [1, 2, 3]}}}}
          - {{name: b, {COPY}}}
          - {{name: c, {COPY}}}
        overrides:
          - {{when: n != 1 or case == "c", skip: in $case}}
          - {{when: n == 3, skip: null}}
    """)
    assert [case.skip for case in cases] == [None, "in a", None, None, "in c"]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"keywords": ["N=2"]}, ["s/a[n=2]"]),
        ({"tags": ["slow"]}, ["s/b"]),
        ({"where": "n < 2"}, ["s/a[n=1]"]),
        ({"cases": ["s/b@cpu", "s/a[n=2]"]}, ["s/a[n=2]", "s/b"]),
        ({"settings": ["sizes=[7]"]}, ["s/a[n=7]", "s/b"]),
    ],
)
def test_selection(project, selection, expected):
    suite = f"vars: {{sizes: [1, 2]}}\ncases: [{{name: a, {COPY}, matrix: {{n: $sizes}}}}, {{name: b, {COPY}, tags: [slow]}}]"
    assert [case.stem for case in project.cases(suite, **selection)] == expected


def test_a_folder_means_its_suites(project):
    for name in ("d/b.yml", "d/sub/a.yaml"):
        project.write(name, f"cases: [{{name: c, {COPY}}}]")
    for name in ("d/_part.yaml", "d/orchestrator.yaml", "d/.github/ci.yml", "d/notes.txt"):
        project.write(name, "not a suite")
    assert project.cli("list", "d", "d/b.yml").stdout.split() == ["b/c@cpu", "a/c@cpu"]


def test_a_case_for_another_device_than_the_chosen_one_has_no_cases(project):
    suite = """
        defaults: {op: copy, inputs: {x: {shape: [1]}}}
        cases: [{name: all}, {name: some, where: plugin == "torch"}]
    """
    assert [case.id for case in project.cases(suite, devices=["cpu"])] == ["s/all@cpu"]
    assert "expands to nothing" in project.refusal(suite)


@pytest.mark.parametrize(
    "lines",
    [
        "|\n  {}n > 1  # it's (low\n  and n < 4{}",
        ">\n  {}n > 1  # low)\n  and n < 4  # high\n  {}",
        "'{}n > 1  # low\n  and n < 4{}'",
        "{}n > 1#low\n  and n < 4{}",
    ],
)
def test_the_lines_after_a_comment_count(project, lines):
    bare, substituted = (lines.format(*ends).replace("\n", "\n    ") for ends in [("", ""), ("=$(", ")")])
    head = f"defaults: {{{COPY}}}\ncases:\n  - name: c\n    matrix: {{n: [1, 2, 4]}}\n"
    assert labels(project.cases(f"{head}    where: {bare}\n")) == ["n=2"]
    cases = project.cases(f"{head}overrides:\n  - skip: yes\n    when: {bare}\n")
    assert [case.skip for case in cases] == [None, "yes", None]
    assert project.cases(f"{head}    expect: {bare}\n")[0].expect[0].replace(" ", "") == "n>1andn<4"
    assert [case.skip.strip() for case in project.cases(f"{head}    skip: {substituted}\n")] == [
        "=false",
        "=true",
        "=false",
    ]


@pytest.mark.parametrize("step", ["2", "$two"])
def test_the_lines_after_a_comment_count_in_bits(project, step):
    (case,) = project.cases(f"""
        vars: {{two: 2}}
        cases:
          - name: c
            op: copy
            inputs:
              x:
                shape: [4]
                fill:
                  bits: >-
                    i # the index
                    * {step}
    """)
    assert case.inputs["x"]["fill"] == {"bits": "i # the index\n* 2"}


@pytest.mark.parametrize("off", ["no", "No.", "OFF", "false", "'False'", "n", "0", "0.0", "None", "-", "' '", "FALSCH"])
def test_a_mark_that_says_no_is_off(project, off):
    project.write("t.csv", f"n,bad\n1,{off.replace(chr(39), '')}\n")
    cases = project.cases(f"""
        vars:
          mark: {off.replace("-", "'-'")}
        defaults: {{{COPY}, xfail: known, skip: known}}
        cases:
          - {{name: variable, xfail: $mark, skip: $mark}}
          - {{name: cell, matrix: {{row: {{csv: t.csv}}}}, xfail: $bad, skip: $bad}}
          - {{name: overridden}}
        overrides: [{{when: case == "overridden", xfail: $mark, skip: $mark}}]
    """)
    assert [(case.xfail, case.skip) for case in cases] == [(None, None)] * 3


def test_the_manual_lists_every_word_that_means_off(root):
    off, refused = re.search(
        r"(?s)these mean off:(.*?)refused:(.*?)\n\n", (root / "docs/suites.md").read_text()
    ).groups()
    assert {"", *re.findall(r"`(.+?)`", off)} == formats._OFF
    assert set(re.findall(r"`(.+?)`", refused)) == formats._REASON_OR_NO_VALUE


@pytest.mark.parametrize("pattern", ["^$$", ".+", "a?b|c"])
def test_raises_takes_a_pattern_that_some_text_fails(project, pattern):
    (case,) = project.cases(f"cases: [{{name: c, {COPY}, reference: {{raises: '{pattern}'}}}}]")
    assert case.raises == pattern.replace("$$", "$")


def test_a_reason_may_start_with_no(project):
    (case,) = project.cases(f"cases: [{{name: c, {COPY}, xfail: no kernel}}]")
    assert case.xfail == "no kernel"


@pytest.mark.parametrize(("written", "cache"), [("", False), (", cache: true", True)])
def test_a_build_says_whether_it_is_kept(project, written, cache):
    (case,) = project.cases(f"cases: [{{name: c, op: copy, inputs: {{build: [gen, '{{target}}']{written}}}}}]")
    assert case.inputs.cache is cache


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["[1, 2]", "{from: 1, to: $a}", "$(a * 2)"]),
    st.sampled_from(["[1, 2]", "{from: $a, to: $b}", "{from: 2, to: $b}", "{from: 1, to: $a}"]),
    st.sampled_from(["[1, 2, 3]", "{from: $c, to: 3}", "{from: 1, to: $a}"]),
)
def test_dependent_axes_are_counted_as_they_expand(project, b, c, d):
    cases = project.cases(f"cases: [{{name: c, {COPY}, matrix: {{a: [1, 2, 4], b: {b}, c: {c}, d: {d}}}}}]")
    assert sum(sweep.count for sweep in plan(Selection(["s.yaml"]), to_count=True)) == len(cases)
