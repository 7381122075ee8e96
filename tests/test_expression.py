import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.expression import Expression, ExpressionError

ARITHMETIC = st.recursive(
    st.sampled_from(["m", "n", "0", "3", "-7", "2.5"]),
    lambda inner: (
        st.builds(
            "({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "//", "%", "<", "==", "and", "or"]), inner
        )
        | st.builds("max({}, {})".format, inner, inner)
    ),
    max_leaves=8,
)


@given(ARITHMETIC, st.integers(-50, 50), st.integers(-50, 50))
def test_agrees_with_python(source, m, n):
    scope = {"m": m, "n": n}
    try:
        expected = eval(source, {}, scope)
    except ZeroDivisionError:
        with pytest.raises(ExpressionError, match="zero"):
            Expression(source)(scope)
    else:
        assert Expression(source)(scope) == expected


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("[r.cycles for r in results if r.cycles > mean][1:]", [9]),
        ("all(a.cycles < b.cycles for a, b in zip(results[:-1], results[1:]))", True),
        ("mean(r['cycles'] for r in results) > mean", True),
        ("matches('gfx942', '^gfx9') and true", True),
        ("sorted([2, 3, 1], reverse=true)[0] << 2", 12),
    ],
)
def test_the_subset(source, value):
    assert Expression(source)({"results": [{"cycles": 1}, {"cycles": 5}, {"cycles": 9}], "mean": 2}) == value


@pytest.mark.parametrize(
    "source",
    ["n.__class__", "open('x')", "lambda: 1", "(y := 1)", "f'{n}'", "'a'.upper()", "max(*[1])", "-" * 9000 + "1",
     "9**9**9", "1 << 10**9", "'a' * 10**9", "sum(range(10**12))", "'%999999999d' % 1",
     "[0 for a in range(5000) for b in range(5000)]", "matches('a' * 40, '(a+)+b')", "[[[0] * 1000] * 1000] * 1000",
     "b'a' * 10**10", "1 << 4000 << 4000", "[[a, a, a] for a in [[b, b, b] for b in [[0] * 200000]]]",
     "[1 for a in [[0] * 10**5] for b in [[0] * 10**5] for c in range(10**5) if a == b]",
     "[1 for a in [[0] * 10**5] for c in range(10**5) if 1 in a]",
     "[1 for a in [[0] * 10**5] for c in range(10**5) if a[:]]",
     "[1 for a in [(0,) * 10**5] for c in range(10**5) if {a}]",
     "[1 for a in [[[0] * 10**5] * 2] for c in range(10**5) if max(a)]",
     "[1 for () in [[]] * 10**5 if 0.5 in range(10**5)]", f"[{' - '.join('a' * 200)} for a in range(10**5)]"],
    ids=lambda source: source[:30],
)  # fmt: skip
def test_what_is_unsafe_or_endless_is_refused(source):
    with pytest.raises(ExpressionError):
        Expression(source)({"n": 1})


def test_a_large_table_may_be_consulted_in_a_loop():
    table = {f"t{number}": [number] * 5 for number in range(2000)}
    source = "len([table[t] for t in table if t in table and t in listed and matches(t, '^(t|u)+.*0$')])"
    assert Expression(source)({"table": table, "listed": list(table)}) == 200


@given(st.lists(st.tuples(ARITHMETIC, st.text("a #'\"()\\")), min_size=1, max_size=4), st.sampled_from(["\n", "\r\n"]))
def test_a_comment_ends_with_its_line(lines, line_break):
    commented = f"{line_break}+ ".join(f"[{source}, '#'] #{comment}" for source, comment in lines)
    plain = " + ".join(f"[{source}, '#']" for source, _ in lines)
    assert Expression(commented).source.split() == plain.split()


def test_terms_show_the_values_that_were_read():
    scope = {"time": {"median": 0.5}, "ms": 1e-3, "n": [1, 2]}
    assert Expression("time.median < len(n) * ms").terms(scope) == {"time.median": 0.5, "len(n)": 2, "n": [1, 2]}
