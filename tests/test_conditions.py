"""Overrides and filters that select nothing: in this run, or in any."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.api.inspect import plan
from orchestrator.api.setup import load_registry
from orchestrator.expression import Expression
from orchestrator.model.errors import Place
from orchestrator.model.selection import Selection
from orchestrator.suite.conditions import Condition
from orchestrator.suite.index import Index
from orchestrator.suite.plan import load_plan

SUITE = """
vars: {floats: [float16], large: false, more: {k: [1]}}
defaults: {op: relu, inputs: {x: {shape: [4]}}}
cases:
  - {name: relu, tags: [nightly], matrix: {dtype: $floats, n: [64, 128], layout: [row, column]}, where: n < 128 or layout == "row"}
  - {name: other, tags: [quick], matrix: {m: [1, 2]}}
"""
INFO = {"description": "a CPU", "kind": "hardware", "versions": {"numpy": "2"}, "cores": 4, "type": "cpu"}


def override(when):
    return f"overrides: [{{when: '{when}', timeout: 7}}]\n"


def notes(project, suite, **selection):
    found = []
    plan(Selection([project.write("s.yaml", suite)], **selection), on_note=found.append)
    return "\n".join(found)


def shared(project, source, when):
    """A suite that gets this override from an include or from the lab."""
    if source == "lab":
        project.write("orchestrator.yaml", f"devices:\n  cpu:\n    {override(when)}")
        return SUITE
    return f"include: {project.write('_common.yaml', override(when))}\n{SUITE}"


SURELY_MISSPELT = [
    ('dtype == "fp16"', "dtype is 'float16', which never equals 'fp16'"),
    ('dtype != "fp16"', "never equals 'fp16'"),
    ('dtype in ["float32", "flaot16"]', "did you mean 'float16'?"),
    ('n == "64"', "n is 64, which never equals '64'"),
    ('large == "true" or large == "false"', "large is False"),
    ('n == 64 and (layout == "Row" or large)', "layout is 'row'"),
    ('device == "CPU"', "unknown device 'CPU'; did you mean 'cpu'?"),
    ('plugin == "troch"', "did you mean 'torch'?"),
    ('plugin == "torch:cpu"', "is a device, whose plugin is 'torch'"),
    ('tags == "nightly"', "write 'nightly' in tags"),
    ('info.kind == "hardwre"', "info.kind is never 'hardwre'"),
]
NOT_IN_THIS_SUITE = [
    ('case == "rleu"', "did you mean 'relu'?"),
    ('suite == "t"', "no case has suite == 't'"),
    ('"nightl" in tags', "did you mean 'nightly'?"),
    ("n == 65", "can select no case"),
    ("n > 128 and large", "can select no case"),
    ('n == 128 and layout == "column"', "can select no case"),
    ('case == "other" and n == 64', "can select no case"),
    ("n == 64 and m == 1", "can select no case"),
    ('device != "cuda" and info.cores == 4 and dtype == "float32" and n == 1', "can select no case"),
    ('matches(case, "^elu")', "can select no case"),
    ('"dtype" == "float16"', "can select no case"),
    ('info.kind == "hardware" and info.kind == "simulator"', "can select no case"),
    ("large and not large", "can select no case"),
]


@pytest.mark.parametrize(
    ("when", "said"),
    [
        *SURELY_MISSPELT,
        *NOT_IN_THIS_SUITE,
        ('plugin == "command" and plugin == "cpu"', "can select no case"),
        ('device in ["cpu", "cuda"] and device != "cpu" and not device == "cuda"', "can select no case"),
        ('case in ["other", "softmax"]', "no case has case == 'softmax'"),
        ('layout in ["row", "colunm"]', "did you mean 'column'?"),
        ('"nightl" not in tags', "did you mean 'nightly'?"),
    ],
)
def test_an_override_that_can_never_be_right_is_refused(project, when, said):
    refusal = project.refusal(override(when) + SUITE, tags=["quick"])
    assert refusal.startswith("s.yaml:1:20: ")
    assert said in refusal


@pytest.mark.parametrize("source", ["include", "lab"])
@pytest.mark.parametrize(("when", "said"), SURELY_MISSPELT)
def test_a_shared_override_that_is_surely_misspelt_is_refused(project, source, when, said):
    assert said in project.refusal(shared(project, source, when))


@pytest.mark.parametrize("source", ["include", "lab"])
@pytest.mark.parametrize("when", [when for when, _ in NOT_IN_THIS_SUITE] + ['case == "x" and dtype == "fp16"'])
def test_a_shared_override_for_another_suite_is_noted(project, source, when):
    assert "selects no case of these suites" in notes(project, shared(project, source, when))


def test_a_shared_override_that_applies_in_one_suite_is_not_noted(project):
    suite = shared(project, "lab", "tiles == 2")
    project.write("t.yaml", "cases: [{name: c, op: relu, matrix: {tiles: [2]}, inputs: {x: {shape: [4]}}}]")
    found = []
    plan(Selection([project.write("s.yaml", suite), "t.yaml"]), on_note=found.append)
    assert found == []


@pytest.mark.parametrize(
    ("when", "said"),
    [('dtpe == "float16"', "did you mean 'dtype'?"), ('device == "cuda"', "applies only to 'cpu'")],
)
def test_a_labs_override_that_can_never_apply_is_refused(project, when, said):
    assert said in project.refusal(shared(project, "lab", when))


def test_devices_of_a_lab_may_share_their_overrides(project):
    overrides = """&both [{when: 'device == "b"', skip: why}]"""
    project.write(
        "orchestrator.yaml", f"devices: {{cpu: {{overrides: {overrides}}}, b: {{plugin: cpu, overrides: *both}}}}"
    )
    assert not any(case.skip for case in project.cases(SUITE))


@pytest.mark.parametrize(
    "when",
    [
        'case == "relu" and device == "cpu" and n % 128 != 0',
        'device == "cuda:1" or plugin == "torch"',
        "large and n == 64",
        'matches(device, "^cu") and "da" in plugin and device != "cuda:1"',
        'plugin in ["cpu", "cuda"] and plugin != "cpu" and info.cores != 1 and info.cores != 2',
        'info.provider == "x" and m == 2',
        'dtype in ["float16", "fp16", "bfloat16"]',
        "false",
    ],
)
@pytest.mark.parametrize("selection", [{}, {"tags": ["quick"]}, {"shard": "1/9"}, {"devices": ["cpu:1"]}])
def test_a_sound_override_passes_without_a_word(project, when, selection):
    assert notes(project, override(when) + SUITE, **selection) == ""


@pytest.mark.parametrize(
    ("case", "when"),
    [
        ("matrix: {j: $floats}", 'j == "bfloat16"'),
        ("matrix: {j: $floats, k: $(len(j))}", "k == 8"),
        ("matrix: $more", "k == 2"),
        ("matrix: {k: [1, 2]}, where: k == 1 or large", "k == 2"),
        ("matrix: {k: [1, 2]}, where: k == 1 or plugin == 'torch'", "k == 2"),
        ("matrix: {j: {from: 1, to: 99}, k: {from: 1, to: 99}}, sample: 1", "j == 7 and k == 7"),
        ("matrix: {j: {files: '*.yaml'}}", 'j == "t.yaml"'),
        ("tags: $floats", '"float32" in tags'),
        ("matrix: {k: [1]}", "k == 1 or k == 2"),
    ],
)
def test_an_override_for_another_run_is_noted(project, case, when):
    assert "s.yaml:1:20: this override's `when`" in notes(project, f"{override(when)}{SUITE}  - {{name: c, {case}}}")


def test_a_matrix_that_is_merged_from_a_variable_may_be_set(project):
    suite = override("k == 2") + SUITE.replace("defaults: {", "defaults: {matrix: $more, ")
    assert "selects no case" in notes(project, suite)
    assert notes(project, suite, settings=["more={k: [2]}"]) == ""


def test_a_device_that_only_another_machine_knows_is_noted(project):
    assert "no device is called 'boards' here" in notes(project, override('device == "boards"') + SUITE)


@pytest.mark.parametrize("source", ["suite", "include"])
@pytest.mark.parametrize(
    "when",
    [
        'matches(device, "^Command")',
        '"comand" in device',
        'device == "cpu" and plugin == "torch"',
        'n == 64 and (plugin[:3] == "CPU" or layout == "row")',
    ],
)
def test_an_override_for_no_known_device_is_noted(project, source, when):
    suite = override(when) + SUITE if source == "suite" else shared(project, source, when)
    assert "is true of no device that is known here" in notes(project, suite)


def test_a_plugins_entry_is_noted_where_its_target_runs_without_it(project):
    suite = shared(project, "lab", "n == 64")
    assert notes(project, suite, devices=["cpu"]) == ""
    assert "orchestrator.yaml:2:3: 'cpu' does not apply to 'cpu:1'" in notes(project, suite, devices=["cpu:1"])


def test_a_lab_file_among_the_suites_is_noted_unless_one_is_chosen(project):
    def notes_of(path, **selection):
        return load_plan(Selection([path], **selection), load_registry([])).notes

    project.write("d/inner/s.yaml", SUITE)
    project.write("orchestrator.yaml", "devices: {}")
    assert notes_of(str(project.folder / "d")) == []
    lab = project.write("d/orchestrator.yaml", "devices: {}")
    for path in ("d", "d/inner/s.yaml"):
        assert notes_of(path) == [f"{lab}: this lab file is not read; name it with --config, or run from its folder"]
    assert notes_of("d", config=lab) == []


def on_a_device(project, when):
    sweeps = plan(Selection([project.write("s.yaml", override(when) + SUITE)]))
    return [case for sweep in sweeps for case in sweep.cases(INFO)]


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ('info.version.numpy != ""', "did you mean 'versions'?"),
        ('info["knd"] == "hardware"', "did you mean 'kind'?"),
        ('info.versions.nunpy == "2"', "did you mean 'numpy'?"),
        ('info.type == "CPU"', "info.type is 'cpu', which never equals 'CPU'"),
        ('info.cores == "4"', "info.cores is 4"),
        ("info.description == 2", "info.description is text"),
        ("info.versions.numpy in [1.26, 3]", "info.versions.numpy is text"),
        ('info.versions == "2"', "info.versions is a map"),
        ("info.cores == 4 and more.j", "there is no field 'j'"),
    ],
)
def test_a_slip_in_info_is_a_problem_of_each_case(project, when, said):
    assert all(said in str(case.problems) for case in on_a_device(project, when))


def test_a_slip_in_info_fails_the_run(project):
    assert set(project.verdicts(override('info.knd == "hardware"') + SUITE + "\n").values()) == {"setup"}
    assert project.summary.exit_status == 1


@pytest.mark.parametrize("when", ['info.type == "cuda"', 'info.versions.vela == "5"', 'info.provider == "x"'])
def test_a_device_may_say_something_else_of_itself(project, when):
    assert {(case.problems, case.timeout) for case in on_a_device(project, when)} == {((), 300)}


def test_a_field_that_a_device_lacks_is_noted_once_it_has_answered(project):
    whole = load_plan(Selection([project.write("s.yaml", override("info.npu == 2") + SUITE)]), load_registry([]))
    assert not any(case.problems for sweep in whole.sweeps for case in sweep.cases(INFO))
    assert whole.notes == [
        "s.yaml:1:20: cpu has no 'npu' in its info, so `info.npu == 2` in this override is false there"
    ]


def test_a_lacking_name_spoils_only_its_own_side_of_an_inner_or(project):
    cases = on_a_device(project, '(info.npu == "x" or m == 1 or n == 128) and not large')
    assert [case.stem for case in cases if case.timeout == 7] == [
        "s/relu[dtype=float16,n=128,layout=row]",
        "s/other[m=1]",
    ]


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ({"tags": ["quick", "nightl"]}, "--tag: no case has the tag 'nightl'; did you mean 'nightly'?"),
        ({"keywords": ["other", "rleu"]}, "-k: no case's id holds 'rleu'"),
        ({"cases": ["s/other[m=1]", "s/other[m=3]"], "tags": ["quick"]}, "--case: there is no case 's/other[m=3]'"),
        ({"where": 'm == 1 or dtype == "fp16"'}, "never equals 'fp16'"),
        ({"where": 'case in ["other", "rleu"]'}, "did you mean 'relu'?"),
        ({"where": 'device != "CPU"'}, "unknown device 'CPU'"),
    ],
)
def test_a_filter_that_others_would_hide_is_refused(project, selection, said):
    assert said in project.refusal(SUITE, **selection)


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ({"tags": ["nightl"]}, "did you mean 'nightly'?"),
        ({"tags": ["quick", "nightly"], "keywords": ["other"]}, "leave out every case that 'nightly' selects"),
        ({"where": "m == 1 or n > 999"}, "`n > 999` selects no case"),
        ({"where": "n in [64, 65]"}, "no case has n == 65"),
        ({"where": '"slow" not in tags'}, "no case has the tag 'slow'"),
    ],
)
def test_a_filter_without_effect_is_noted(project, selection, said):
    assert said in notes(project, SUITE, **selection)


def test_filters_are_judged_before_shards_and_reruns(project):
    assert notes(project, SUITE, tags=["quick", "nightly"], only={"s/other[m=1]@cpu"}, shard="1/9") == ""


def test_the_commands_print_notes_beside_their_answers(project):
    where = ["--where", "m == 1 or n > 0 # any", "--where", "m < 2 or n in [128, 5]"]
    done = project.cli("list", project.write("s.yaml", SUITE), *where)
    assert done.stdout.split() == ["s/relu[dtype=float16,n=128,layout=row]@cpu", "s/other[m=1]@cpu"]
    assert done.stderr == "note: --where: no case has n == 5 (the values are 64, 128)\n"


@pytest.mark.parametrize(("options", "status"), [({"tags": "quick"}, 1), ({"keywords": "@cpu"}, 0)])
def test_a_required_device_must_run_some_of_the_cases_chosen_for_it(project, options, status):
    project.write("orchestrator.yaml", "devices: {npu: {plugin: cpu, overrides: [{when: true, skip: unsupported}]}}")
    project.run(f"devices: [cpu, npu]{SUITE}", **options)
    assert project.summary.exit_status == status


TERMS = st.sampled_from(
    ["n == 2", "2.0 == n", "n != 2", "n in [1, 3]", "n in sizes", "n not in sizes", "n > 1", "1 < n <= 3", "2 >= n", "m < n",
     "m == 1", "m * n < 3", "t == 'ab'", "t in 'abc'", "'x' in tags", "not 'x' in tags", "shape == [1, 2]", "n == true",
     "matches(t, '^ab')", "matches(t, '^ab?c')", "matches(t, '^ab|c')", "matches(t, '^a(b|c)$')", "matches(t, '^b[(]|c')"]
)  # fmt: skip
CONDITIONS = st.recursive(
    TERMS, lambda x: st.builds("({} {} {})".format, x, st.sampled_from(["and", "or"]), x), max_leaves=6
)
SCOPES = st.fixed_dictionaries(
    {
        "n": st.integers(0, 4),
        "m": st.integers(0, 2),
        "t": st.sampled_from(["ab", "ac", "c"]),
        "tags": st.sampled_from([[], ["y", "x"]]),
        "shape": st.sampled_from([[1, 2], [2]]),
        "sizes": st.just([2, 4]),
    }
)


@settings(max_examples=200)
@given(st.lists(CONDITIONS, max_size=8), SCOPES)
def test_the_index_finds_what_trying_each_condition_finds(sources, scope):
    numbers = {clause: at for at, source in enumerate(sources) for clause in Condition(source, Place("")).clauses}
    found = {numbers[clause] for clause in Index(numbers, {"sizes": [2, 4]}).candidates(scope) if clause.holds(scope)}
    assert found == {at for at, source in enumerate(sources) if Expression(source)(scope)}


@pytest.mark.parametrize(
    "form",
    ["n == {0}", "m == 1 and (n == {0} or n == -1)", "{0} <= n < {0}.5", "matches(t, '^t{0}$')", "'t{0}' in tags"],
)
def test_a_case_is_tried_only_against_the_overrides_that_may_be_for_it(form):
    clauses = [Condition(form.format(number), Place("")).clauses[0] for number in range(100, 300)]
    assert list(Index(clauses, {}).candidates({"m": 1, "n": 150, "t": "t150", "tags": ["t150"]})) == [clauses[50]]
