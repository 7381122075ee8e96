"""The values with which a condition compares a name, and the ways in which they get misspelt."""

import ast
import difflib
import re
import string
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from orchestrator.expression import Expression, ExpressionError, Scope
from orchestrator.model.dtypes import SPELLINGS
from orchestrator.suite.conditions import Clause, expression_of
from orchestrator.suite.labels import as_text

_ALIKE = 0.8
_SERIAL = re.compile(r"\d|[-_][a-z]$")  # as in gpu1, l2_cache or board-a


class Comparison(NamedTuple):
    """`subject == value`, `subject in values`, or with `of_members`, `value in subject`."""

    subject: Expression
    values: list[Any]
    of_members: bool
    is_negated: bool
    is_literal: bool  # the values are written out, and not taken from variables


def comparison_of(tree: ast.AST, variables: Scope) -> Comparison | None:
    """None unless one side reads only `variables`, and the other reads more than it."""
    if not isinstance(tree, ast.Compare) or len(tree.ops) > 1:
        return None
    is_membership = isinstance(tree.ops[0], ast.In | ast.NotIn)
    if not (is_membership or isinstance(tree.ops[0], ast.Eq | ast.NotEq)):
        return None
    sides = {side: _names(side) for side in (tree.comparators[0], tree.left)}
    fixed, subject = sorted(sides, key=lambda side: (not sides[side] <= variables.keys(), bool(sides[side])))
    if not sides[subject]:
        return None
    try:
        value: Any = fixed.value if isinstance(fixed, ast.Constant) else expression_of(fixed)(variables)
    except ExpressionError:
        return None
    is_list = is_membership and subject is tree.left
    if is_list and not isinstance(value, list | tuple | set | dict):
        return None
    is_negated = isinstance(tree.ops[0], ast.NotEq | ast.NotIn)
    values = list(value) if is_list else [value]
    return Comparison(expression_of(subject), values, is_membership and not is_list, is_negated, not sides[fixed])


def _names(side: ast.expr) -> frozenset[str]:
    return frozenset() if isinstance(side, ast.Constant) else expression_of(side).names


def comparisons_in(tree: ast.AST, variables: Scope, *, negated: bool = False) -> Iterator[Comparison]:
    """At any depth, except in loops, whose names are their own."""
    if found := comparison_of(tree, variables):
        yield found._replace(is_negated=found.is_negated != negated)
    elif not isinstance(tree, ast.ListComp | ast.GeneratorExp):
        is_not = isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not)
        for child in ast.iter_child_nodes(tree):
            yield from comparisons_in(child, variables, negated=negated != is_not)


def is_contradiction(clause: Clause) -> bool:
    """Whether its terms rule each other out, whatever the names stand for."""
    sources = {term.parsed.source for term in clause.terms}
    if any(f"not {source}" in sources for source in sources):
        return True
    allowed: dict[str, set[Hashable]] = {}
    found = (each for term in clause.terms for each in _as_a_whole(term.tree) if not each.of_members)
    for subject, values, _, is_negated, _ in sorted(found, key=lambda each: each.is_negated):
        keys = set(map(key_of, values))
        if not is_negated:
            allowed[subject.source] = allowed.get(subject.source, keys) & keys
        elif subject.source in allowed and not any(isinstance(value, list | tuple | dict | set) for value in values):
            allowed[subject.source] -= keys  # Unequal containers may have one key.
    return not all(allowed.values())


def _as_a_whole(tree: ast.expr) -> Iterator[Comparison]:
    if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not):
        yield from (found._replace(is_negated=not found.is_negated) for found in _as_a_whole(tree.operand))
    elif found := comparison_of(tree, {}):
        yield found


def key_of(value: Any) -> Hashable:
    """Values that are equal have the same key."""
    if isinstance(value, list | tuple):
        return tuple(map(key_of, value))
    return len(value) if isinstance(value, dict | set) else value


def as_dtype(value: Any) -> str | None:
    return SPELLINGS.get(value.lower()) if isinstance(value, str) else None


def normalized(value: Any) -> str:
    """The same for 64 and "64", for any letter case, and for each name of a dtype."""
    text = as_text(value).strip().lower()
    return as_dtype(text) or text


def lookalike(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` probably stands for. Names that differ only in a serial are different things."""
    for name in known:
        one, other = word.lower(), str(name).lower()
        if one != other and _SERIAL.sub("", one) == _SERIAL.sub("", other):
            continue
        if sorted(one) == sorted(other) or difflib.SequenceMatcher(None, one, other).ratio() >= _ALIKE:
            return name
    return None


def mistyped(word: Any, known: Collection[Any]) -> str | None:
    """The known word from which `word` differs by two swapped letters, or by one inner letter more or less.

    This is stricter than `lookalike`: sqrt and rsqrt, relu and gelu, or tile and tiles are all different words.
    """
    for at in range(1, len(word)) if isinstance(word, str) else ():
        head, tail = word[:at], word[at:]
        guesses = [head + letter + tail for letter in string.ascii_lowercase]
        if tail[0].isalpha():
            guesses += [head[:-1] + tail[0] + head[-1] + tail[1:]] if head[-1].isalpha() else []
            guesses += [head + tail[1:]] if tail[1:] else []
        if found := next((guess for guess in guesses if len(guess) > 3 and guess != word and guess in known), None):
            return found  # type: ignore[no-any-return]
    return None
