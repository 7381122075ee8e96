import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Refused
from orchestrator.suite.nodes import unfolded
from orchestrator.suite.yaml_reader import parse_yaml

TEXT = st.text(st.characters(min_codepoint=32, max_codepoint=0x7E) | st.sampled_from("é漢\n\t"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(TEXT.filter(lambda key: key != "<<"), inner, max_size=4)
    ),
)


def parse(text):
    return parse_yaml(text.encode(), "f.yaml")


@given(JSON)
def test_json_reads_as_itself(value):
    assert parse(json.dumps(value, ensure_ascii=False)) == value


@given(st.text("ab:-[]{},&*!|>'\"#<? \n\t1", max_size=30))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        parse(text)
    except Refused as refused:
        problems = refused.problems
    else:
        problems = ()
    assert all(problem.place.line >= 1 for problem in problems)


@given(
    st.lists(st.sampled_from(["a", "é b", "a#b", "a#b c#d"]), min_size=2, max_size=5),
    st.sampled_from(["x: {}", "x: >-\n  {}", 'x: "{}"', "x: '{}'"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_folded_text_knows_where_each_line_with_a_hash_ended(lines, style, line_break, encoding):
    source = style.format("\n  ".join(lines)).replace("\n", line_break)
    text = parse_yaml(source.encode(encoding), "f.yaml")["x"]
    assert text == " ".join(lines)
    assert unfolded(text) == "".join(line + ("\n" if "#" in line else " ") for line in lines)[:-1]


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-5", 1e-5), ("on", "on"), ("no", "no"), ("010", 10), ("1:30", "1:30"), ("0x1F", 31), ("0o17", 15),
     ("-.inf", -math.inf), ("TRUE", True), ("'1'", "1"), ("!!str 1", "1"), ("2027-01-02", "2027-01-02"), ("~", None)],
)  # fmt: skip
def test_scalars_follow_yaml_1_2(text, value):
    read = parse(f"x: {text}")["x"]
    assert read == value
    assert isinstance(read, type(value))


def test_merge_keys_give_way_to_written_ones():
    assert parse("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: {<<: *a, x: 4}") == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 3},
        "c": {"x": 4, "y": 2},
    }


def test_windows_files_read_alike():
    assert parse_yaml(b"\xef\xbb\xbfa:\r\n  - 1\r\n", "f.yaml") == {"a": [1]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("```yaml\na: 1\n```\n", "remove this Markdown fence"),
        ("a:\u00a01\nb: 2\n", "line 1 has a no-break space"),
        ("a:\n\u00a0\u00a0b: 2\n", "s.yaml:2:1: this has a no-break space"),
        ("a: [1,\u00a02]\n", "s.yaml:1:7: this has a no-break space"),
    ],
)
def test_what_comes_with_pasting_is_named(text, said):
    with pytest.raises(Refused, match=said):
        parse_yaml(text.encode(), "s.yaml")
