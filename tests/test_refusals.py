import pytest

ADD = "cases:\n  - name: c\n    op: add\n    inputs: {a: {shape: [4]}, b: {shape: [4]}}\n"
ALIASES = "".join(f"  v{i + 1}: &v{i + 1} [{', '.join([f'*v{i}'] * 9)}]\n" for i in range(12))
VARIABLES = "".join(f"  v{i + 1}: [{', '.join([f'$v{i}'] * 9)}]\n" for i in range(12))

REFUSALS = [
    ("", "s.yaml:1:1: the file is empty"),
    (ADD + "    tolerence: exact\n", "s.yaml:5:5: unknown key 'tolerence'; did you mean 'tolerance'?"),
    (ADD + "    tolerence: null\n", "s.yaml:5:5: unknown key 'tolerence'"),
    (ADD + "    op: mul\n", "s.yaml:5:5: the key 'op' is repeated"),
    (ADD + "    iterations: 0\n", "s.yaml:5:17: 'iterations' must be at least 1"),
    (ADD + "    iterations: many\n", "must be a whole number, not 'many'"),
    (ADD + "    tolerance: {atol: .nan}\n", "s.yaml:5:23: 'atol' must be a number, not NaN"),
    (ADD + "    tolerance: {atol:0.1}\n", "put a space after the colon"),
    (ADD + "    tolerance: {outliers: 0.1}\n", "needs an element-wise limit"),
    (ADD + "    tolerance: {rtol: null}\n", "sets no limit"),
    (ADD + "    tolerance: exakt\n", "did you mean 'exact'?"),
    (ADD + "    reference: {file: absent.npz}\n", "s.yaml:5:23: there is no file 'absent.npz'"),
    (ADD + "    reference: {device: cpu}\n", "the reference is the kernel under test"),
    (ADD + "    reference: {raises: '('}\n", "not a regular expression"),
    (ADD + "    reference: {raises: ''}\n", "s.yaml:5:25: an empty regular expression matches anything"),
    (ADD + "    reference: {raises: 'ValueError|'}\n", "s.yaml:5:25: 'ValueError|' matches any text"),
    (ADD + "    reference: {raises: '(Error)?.*'}\n", "matches any text"),
    (ADD + "    xfail: true\n", "s.yaml:5:12: give the reason as text, not true"),
    (ADD + "    skip: N/A\n", "may be a reason or mean that there is none"),
    (ADD + "    matrix: []\n", "'matrix' must be a map"),
    (ADD + "    expect:\n      - time.min > 0\n        - time.max < 0\n", "s.yaml:6:9: YAML joins the next '- ' line"),
    (ADD + "    matrix: {t: [f16, f32]}\n    where: t == 'float16' or t == 'f32'\n", "t is 'f16', which never equals"),
    (ADD + "    where: device == 'cpu'\ndevices: [cpu, 'cpu:1']\n", "s.yaml:6:10: no case runs on 'cpu:1'"),
    (ADD + "    matrix: {n: '$([[[[0] * 1000] * 1000] * 1000])'}\n", "more than 1,000,000 steps"),
    (ADD + "    matrix: {a: {from: 1, to: 999}, b: {from: 1, to: $a}, c: {from: 1, to: $b}}\n", "more than 10,000,000"),
    (ADD + "    matrix: {a: {from: 1, to: 999999}, b: {from: 1, to: $a}, c: {from: $b, to: 0}}\n", "than 10,000,000"),
    (ADD + "    params: {axis: 1}\n", "s.yaml:5:14: unknown param of add 'axis'"),
    (ADD + "    run: {gpu: {}}\n", "s.yaml:5:11: unknown plugin 'gpu'"),
    (ADD + "    run: {cpu: {cal: 'numpy:add'}}\n", "did you mean 'call'?"),
    (ADD + "    run: {cpu: {call: add}}\n", "names no function"),
    (ADD + "    expect: [min(1, 2) > 0]\n", "YAML split it at a comma"),
    (ADD + "    expect: [tme.median > 0]\n", "did you mean 'time'?"),
    (ADD + "    matrix: {n: [1]}\n    where: n > 1\n", "s.yaml:6:12: this case expands to nothing"),
    (ADD + "    matrix: {n: []}\n", "expands to nothing"),
    (ADD + "    matrix: {n: [1]}\n    where: $n > 1\n", "without $"),
    (ADD + "    matrix: {n: [0]}\n    where: 4 % n\n", "(with n=0)"),
    (ADD + "    matrix: {n: [1, '1']}\n", "both read 'n=1'"),
    (ADD + "    matrix: {n: [1], size: [{n: 2}]}\n", "defined twice"),
    (ADD + "    matrix: {device: [a]}\n", "cannot be called 'device'"),
    (ADD + "    matrix: {m: {from: 1, to: 1000000}, n: {from: 1, to: 1000000}}\n", "more than 10,000,000"),
    (ADD + "    matrix: {m: {from: 1, to: 1000000}, n: {from: 1, to: $m}}\n", "more than 10,000,000"),
    (ADD + "    matrix: {n: [1]}\n    where: n > 1, n < 5\n", "not true or false"),
    (ADD + "    matrix: {ms: [128]}\n    expect: [time.max < 1 * ms]\n", "us and ms are units"),
    (ADD + "    expect: [time.medain < 1]\n", "did you mean 'median'?"),
    (ADD + "    matrix: {k: [null]}\n    run: {cpu: {call: $k}}\n", "would test the stock operator instead"),
    (ADD + "    matrix: {n: [1, {from: 2, to: 4}]}\n", "must be the whole axis"),
    (
        ADD + "    matrix: {a: 99999, b: {from: 1, to: $a}, c: {from: 1, to: $a}}\n    sample: pairwise\n",
        "narrow the axes",
    ),
    (ADD + "    tolerance: {rtol: 1e-3, ulp}\n", "'ulp' has no value"),
    (ADD + "    tags: nightly, slow\n", "write several as a list"),
    (ADD + "vars: {a: $b, b: [$a]}\n", "a variable reads itself"),
    (ADD + "vars: {v: {on: 1}}\noverrides: [{when: v.of, skip: typo}]\n", "there is no field 'of'"),
    (ADD.replace("name", "nmae"), "did you mean 'name'?"),
    (ADD + "overrides: [{when: dtpe == 1, skip: typo}]\n", "s.yaml:5:20: unknown name 'dtpe'"),
    (ADD + "devices: [cpuu]\n", "did you mean 'cpu'?"),
    (ADD + "optional_devices: [cpuu]\n", "did you mean 'cpu'?"),
    (ADD + "include: [s.yaml]\n", "includes itself"),
    (ADD + ADD.removeprefix("cases:\n"), "s.yaml:5:5: the case name 'c' is repeated"),
    (ADD.replace("add", "matnul"), "s.yaml:3:9: unknown operator 'matnul'; did you mean 'matmul'?"),
    (ADD.replace("add", "exp"), "exp takes the inputs x, but the case has 2"),
    (ADD.replace("add", "matmul") + "    matrix: {alpha: [1, 2]}\n", "the axis 'alpha' never reaches matmul"),
    (ADD.replace("[4]}, b", "[$rows]}, b"), "s.yaml:4:26: unknown name 'rows'"),
    (ADD.replace("[4]}, b", "[$(max(1, 2))]}, b"), "YAML split it at a comma"),
    (ADD.replace("[4]}, b", "[$(n - 2)]}, b") + "    matrix: {n: [3, 1]}\n", "at least 0, not -1 (in s/c[n=1])"),
    (ADD.replace("[4]}, b", "[4], dtype: float17}, b"), "unknown dtype 'float17'"),
    (ADD.replace("shape: [4]}, b", "values: [[1], [1, 2]]}, b"), "differ in length"),
    (ADD.replace("shape: [4]}, b", "dtype: f32}, b"), "needs a shape"),
    (ADD.replace("op: add", "run: {cpu: {call: 'numpy:add'}}"), "checks nothing"),
    (ADD.replace("    op", "\top"), "indent with spaces"),
    ("vars:\n  v0: &v0 [1]\n" + ALIASES + ADD, "more than 10,000,000 nodes"),
    ("vars:\n  v0: [1]\n" + VARIABLES + ADD, "over 10,000,000 nodes"),
    ("vars: {v: &v [*v]}\n" + ADD, "refers to the value that holds it"),
    ("vars: {v: " + "[" * 100_000 + "]" * 100_000 + "}\n" + ADD, "more than 100 levels"),
]


@pytest.mark.parametrize(("suite", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_bad_suite_is_refused_with_its_place_and_cause(project, suite, message):
    assert message in project.refusal(suite)


def test_all_problems_come_at_once(project):
    suite = ADD.replace("[4]}, b", "[-4]}, b") + "    matrix: {n: {from: 1}}\n  - {name: d, op: nothing}\nextra: 1\n"
    assert [line.split(":")[1] for line in project.refusal(suite).splitlines()] == ["4", "5", "6", "7"]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"settings": ["x=1"]}, "--set: no suite has the variable 'x'"),
        ({"where": "k > 1"}, "--where: unknown name 'k'"),
        ({"cases": ["s/d@cpu"]}, "did you mean 's/c@cpu'?"),
        ({"devices": ["npu"]}, "--device: unknown plugin 'npu'"),
        ({"plugins": ["absent.py"]}, "absent.py: this plugin failed to load"),
    ],
)
def test_a_bad_option_is_refused(project, selection, message):
    assert message in project.refusal(ADD, **selection)


def test_checking_runs_no_suite_code(project):
    project.write("k.py", "open('ran', 'w')")
    build = "{build: [touch, ran, '{target}']}"
    project.write("s.yaml", ADD + f"    run: {{cpu: {{call: 'k.py:f'}}}}\n    reference: {{file: {build}}}\n")
    assert project.cli("validate", "s.yaml").returncode == project.cli("list", "s.yaml").returncode == 0
    assert not (project.folder / "ran").exists()
