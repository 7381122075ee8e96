import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator import Refused
from orchestrator.suite.table import read_table


@pytest.mark.parametrize(
    "content",
    [
        "m,tile_k\n2,0.5\n4,5\n",
        "\ufeffM, Tile K\r\n2, 0.5\r\n\r\n4, 5\r\n,\r\n",
        "m;tile_k\n2;0,5\n4,0;5\n",
        "sep=;\nm;tile_k\n2;0,5\n4;5",
        "m\ttile_k\r2\t0.5\r4\t5",
        "Sizes, for the nightly run;\n;\nm;tile_k\n2;0,5\n4;5\n",
        "\uff4d,tile_k\n\uff12,\uff10\uff0e\uff15\n4,5\n",
        '# sizes\n,"m","tile_k",\n,"2","0.5",\n,"4.0","5",\n',
    ],
)
def test_spellings_of_one_table_read_alike(project, content):
    assert read_table(project.write("t.csv", content.encode()), None) == [
        {"m": 2, "tile_k": 0.5},
        {"m": 4, "tile_k": 5},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"m,M\n1,2\n", "t.csv:1:2: the column 'm' is repeated"),
        (b"1,2\n3,4\n", "give `columns`"),
        (b"m,n\n1,2\n3,4,5\n", "t.csv:3:1: this row has 3 cells"),
        (b"m;n\n1.024;2\n", "t.csv:2:1: '1.024' may have a thousands separator"),
        (b'm,n\n2,"1,024"\n', "t.csv:2:2: '1,024' may have a thousands separator"),
        (b"m,n\n\xe9,2\n", "UTF-8"),
        (b"m,n\n1,2\n#DIV/0!,4\n", "t.csv:3:1: '#DIV/0!' is a spreadsheet's error"),
        (b"m,n\n1,(2.5)\n", "t.csv:2:2: .* may be a negative number"),
        (b"m;n\n1;2,5-\n", "t.csv:2:2: .* may be a negative number"),
        (b"\n\n", "no rows"),
        (b"m,n\n", "a header but no rows"),
        (b'm,name\n4,"a\n8,b\n', "t.csv:2:1: this is not a CSV row: a quote is not closed"),
        (b"dtype\nf32\nbf16,slow\ni8\n", "t.csv:4:1: this row has 1 cells"),
        (b"GEMM sizes, v2\nm,n\n1,2\n", "t.csv:2:1: this row looks like a header"),
        (b"color,n\nred,1\n#ff0000,2\n", "t.csv:3:1: this row may be a comment or data"),
        (b"id\n#1\nb\n", "t.csv:2:1: this row may be a comment or data"),
        (b"m,n\n1,2\nTotal,2\n", "t.csv:3:1: this row looks like totals"),
    ],
)
def test_what_is_ambiguous_is_refused(project, content, message):
    with pytest.raises(Refused, match=message):
        read_table(project.write("t.csv", content), None)


def test_columns_name_a_file_without_a_header(project):
    assert read_table(project.write("t.csv", "1,f16\n2,\n"), ["m", "t"]) == [{"m": 1, "t": "f16"}, {"m": 2, "t": None}]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("abs,\nneg,\nrelu,5\n", [("abs", None), ("neg", None), ("relu", 5)]),
        ("Sizes,\n,\n1,2\n", [(1, 2)]),
        ("Nightly sizes\n1,2\n", [(1, 2)]),
        ("Kernels,\nA,B\nabs,\nrelu,5\n", [("abs", None), ("relu", 5)]),
        ("Nightly kernels\n\nrelu,5\n", [("relu", 5)]),
        (",4\n,5\n", [(None, 4), (None, 5)]),
        ("1,2\n#3,4\n#sizes\n", [(1, 2)]),
        ('"#ff",1\n# red,2\n#colors\n', [("#ff", 1)]),
    ],
)
def test_titles_and_comments_are_told_from_data(project, content, rows):
    assert [tuple(row.values()) for row in read_table(project.write("t.csv", content), ["a", "b"])] == rows


@pytest.mark.parametrize(
    "content", ["auto,\n4,5\n", "abs\nrelu,5\n", "Kernels,\n,\nrelu,5\n", "fused add,\n\nrelu,5\n"]
)
def test_a_row_that_may_be_a_title_or_data_is_refused(project, content):
    with pytest.raises(Refused, match=r"t\.csv:1:1: this row may be a title or data"):
        read_table(project.write("t.csv", content), ["a", "b"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.sampled_from(["", "abs", "#ff", "5"])] * 2).filter(any), min_size=1, max_size=5))
def test_no_row_of_a_table_without_a_header_is_lost(project, rows):
    rows = [*rows, ("relu", "7")]
    try:
        read = read_table(project.write("t.csv", "".join(f"{a},{b}\n" for a, b in rows)), ["a", "b"])
    except Refused:
        return
    assert [tuple(str(cell or "") for cell in row.values()) for row in read] == rows


def test_empty_cells_shift_nothing(project):
    read = read_table(project.write("t.csv", "4,,\n1,,3\n"), ["m", "n", "k"])
    assert read == [{"m": 4, "n": None, "k": None}, {"m": 1, "n": None, "k": 3}]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(), st.sampled_from(["a", "x, y", 'q"r', "s;t"]), st.integers(0, 9)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_reads_back(project, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("m", "label", "n"), *rows])
    read = read_table(project.write("t.csv", text.getvalue().encode()), None)
    assert [tuple(row.values()) for row in read] == rows


def test_a_typeset_minus_is_a_sign_and_other_text_is_kept(project):
    (row,) = read_table(project.write("t.csv", "de\u0301cale\u0301;label\n\u22122,5;m\u00b2\n"), None)
    assert row == {"d\u00e9cal\u00e9": -2.5, "label": "m\u00b2"}


def test_accents_in_names_and_paths_survive_an_ascii_locale(project, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    project.write("été/größen.csv", "\ufeffGröße;Art\r\n4;café\r\n".encode())
    suite = "cases:\r\n- {name: é, op: copy, matrix: {t: {csv: größen.csv}}, inputs: {x: {shape: [$größe]}}}\r\n"
    assert project.cli("run", project.write("été/à.yaml", f"\ufeff{suite}".encode())).returncode == 0
    assert [case["id"] for case in project.report()["cases"]] == ["à/é[größe=4,art=café]@cpu"]
