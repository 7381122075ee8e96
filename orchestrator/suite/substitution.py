"""`$name`, `$(expression)` and `$$`."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import itemgetter
from typing import Any

from orchestrator.expression import Expression, ExpressionError, Scope, expression
from orchestrator.model.errors import Place, refusal, suggest
from orchestrator.suite.labels import as_text
from orchestrator.suite.nodes import Map, Problems, Seq, Text, unfolded

MAX_TEXT = 1 << 20

_MARK = re.compile(r"\$(\$|[({]|[^\W\d]\w*)")
_BRACKET = re.compile(r"""[()]|"[^"]*"|'[^']*'""")
_BRACKET_OR_COMMENT = re.compile(rf"{_BRACKET.pattern}|#.*\n")


class _Final(Text):
    """Text that substitution has made, in which a dollar sign is only that."""


class Hole:
    """A value that depends on the case. `read` raises `KeyError` or `ExpressionError` where it has none."""

    def __init__(self, read: Callable[[Scope], Any], names: frozenset[str], place: Place) -> None:
        self.read, self.names, self.place = read, names, place

    def fill(self, scope: Scope) -> Any:
        try:
            return self.read(scope)
        except KeyError as error:
            raise refusal(self.place, f"this case has no {error}") from None
        except ExpressionError as error:
            raise refusal(self.place, str(error)) from None


def checked_expression(source: Any, place: Place, *known: Collection[str]) -> Expression:
    """Refuses an expression that is not allowed, or that reads a name outside `known` if that is given."""
    try:
        parsed = expression(str(unfolded(source)))
    except ExpressionError as error:
        raise refusal(place, str(error)) from None
    if known:
        check_names(parsed.names, place, *known, hint=" (text needs quotes)")
    return parsed


def check_names(names: Iterable[str], place: Place, *known: Collection[str], hint: str = "") -> None:
    for name in sorted(names):
        if not any(name in each for each in known):
            raise refusal(place, f"unknown name '{name}'{hint}{suggest(name, itertools.chain(*known))}")


def substitute(node: Any, constants: Scope, later: Collection[str] = ()) -> Any:
    """A copy of `node` with `constants` put in, and a `Hole` for each string that reads a name in `later`."""
    if isinstance(node, Text):
        return _substitute_text(node, constants, later) if "$" in node and not isinstance(node, _Final) else node
    if not isinstance(node, Map | Seq):
        return node
    problems = Problems()
    copy: Any = node.duplicate()
    for key, item in node.items() if isinstance(node, Map) else enumerate(node):
        if isinstance(item, Text | Map | Seq):
            with problems.collect():
                # `bits` is the one expression that may hold substitutions.
                copy[key] = substitute(unfolded(item) if key == "bits" else item, constants, later)
    problems.refuse_if_any()
    return copy


def whole_map(node: Any, constants: Scope) -> Any:
    """The map that `node` stands for, if it is a lone `$name` of one; else `node`."""
    named = constants.get(node[1:]) if type(node) is Text and node.startswith("$") else None
    return named if isinstance(named, Map) else node


def _substitute_text(text: Text, constants: Scope, later: Collection[str]) -> Any:
    pieces = [piece for piece in _pieces(text) if piece != ""]
    names = frozenset(name for piece in pieces if isinstance(piece, Hole) for name in piece.names)
    check_names(names, text.place, later, constants)
    if len(pieces) == 1 and isinstance(pieces[0], Hole):
        hole = pieces[0]
    else:
        hole = Hole(lambda scope: _joined(pieces, scope), names, text.place)
    if any(name in later for name in names):
        return hole
    value = hole.fill(constants)
    return _Final(value, text.place) if type(value) is str else value


def _joined(pieces: list[str | Hole], scope: Scope) -> str:
    text = "".join([piece if isinstance(piece, str) else as_text(piece.read(scope)) for piece in pieces])
    if len(text) > MAX_TEXT:
        raise ExpressionError(f"this text grows past {MAX_TEXT:,} characters")
    return text


def _pieces(text: Text) -> Iterator[str | Hole]:
    position = 0
    while match := _MARK.search(text, position):
        yield text[position : match.start()]
        mark, position = match[1], match.end()
        if mark == "$":
            yield "$"
        elif mark == "{":
            raise refusal(text.place, "write $name or $(expression), not ${...}; $$ is a dollar sign")
        elif mark == "(":
            end = _closing_bracket(text, position)
            parsed = checked_expression(unfolded(text)[position:end], text.place)
            yield Hole(_reader(parsed), parsed.names, text.place)
            position = end + 1
        else:
            yield Hole(itemgetter(mark), frozenset([mark]), text.place)
    yield text[position:]


def _closing_bracket(text: Text, start: int) -> int:
    """A bracket in a comment closes the expression only if no other does."""
    for tokens in (_BRACKET_OR_COMMENT, _BRACKET):
        depth = 1
        for token in tokens.finditer(unfolded(text), start):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                return token.start()
    raise refusal(text.place, f"'{text}' lacks a ')'. If YAML split it at a comma, put the whole expression in quotes")


def _reader(parsed: Expression) -> Callable[[Scope], Any]:
    return lambda scope: _as_yaml(parsed(scope))


def _as_yaml(value: Any) -> Any:
    if type(value) in (list, tuple, range):
        return [_as_yaml(item) for item in value]
    if isinstance(value, set | complex | bytes):
        raise ExpressionError(f"a suite cannot hold a {type(value).__name__}")
    return value


def holes_in(node: Any) -> Iterator[Hole]:
    if isinstance(node, Hole):
        yield node
    elif isinstance(node, Map | Seq):
        for item in node.values() if isinstance(node, Map) else node:
            yield from holes_in(item)


def names_in(node: Any) -> frozenset[str]:
    return frozenset(name for hole in holes_in(node) for name in hole.names)


def names_as_written(node: Any) -> frozenset[str]:
    """The names that the substitutions in `node` read, before any of them is made."""
    if isinstance(node, Text) and not isinstance(node, _Final):
        return frozenset(name for piece in _pieces(node) if isinstance(piece, Hole) for name in piece.names)
    members = node.values() if isinstance(node, Map) else node if isinstance(node, Seq) else ()
    return frozenset().union(*map(names_as_written, members))


def ties_in(node: Any) -> Iterator[frozenset[str]]:
    """The sets of names on which it depends, together, whether some part of `node` is valid."""
    if isinstance(node, Hole):
        yield node.names
    elif isinstance(node, Map | Seq):
        members = node.values() if isinstance(node, Map) else node
        if isinstance(node, Map):  # a null removes its key, which others may need
            yield frozenset(name for each in members if isinstance(each, Hole) for name in each.names)
        for each in members:
            yield from ties_in(each)


def filled(node: Any, scope: Scope) -> Any:
    """`node` with each hole replaced by its value."""
    if isinstance(node, Hole):
        value = node.fill(scope)
        return Text(value, node.place) if type(value) is str else value
    if isinstance(node, Map):
        return {key: filled(item, scope) for key, item in node.items()}
    return [filled(item, scope) for item in node] if isinstance(node, Seq) else node
