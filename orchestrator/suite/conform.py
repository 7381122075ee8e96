"""Checks a value against a schema and resolves its formats, reporting each problem at its own place.

jsonschema is far too slow to run for every case. So what is constant is checked once, and each hole becomes a
function of the case that checks each distinct value once.
"""

import contextlib
import functools
import itertools
import reprlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.expression import ExpressionError, Scope
from orchestrator.model.errors import Place, Refused, refusal, suggest
from orchestrator.model.result import plain
from orchestrator.suite.formats import FORMATS
from orchestrator.suite.keywords import Keywords, is_type
from orchestrator.suite.nodes import Map, Problems, Seq, Text, place_in, place_of, unfolded
from orchestrator.suite.schema import Schema, resolved
from orchestrator.suite.substitution import Hole, filled, names_in

if TYPE_CHECKING:
    from jsonschema import ValidationError

_REMEMBERED = 1 << 14
# With any of these, a container cannot be checked member by member.
_ENTANGLING = {"allOf", "not", "if", "enum", "const", "uniqueItems", "contains", "patternProperties", "prefixItems"}
_DESCENDING = {"properties", "additionalProperties", "items"}
_TYPE_WORDS = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "a map",
    "string": "text",
}
_NODES = (Text, Map, Seq)
_LIMIT_WORDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "above", "exclusiveMaximum": "below"}


class Deferred(NamedTuple):
    """A conformed value that depends on the case."""

    render: Callable[[Scope], Any]


def renderer(conformed: Any) -> Callable[[Scope], Any]:
    return conformed.render if isinstance(conformed, Deferred) else lambda scope: conformed


class Rulebook:
    """The rules of one schema."""

    def __init__(self, schema: Schema) -> None:
        self.definitions: Mapping[str, Schema] = schema["$defs"]
        self.root = Rule(schema, self)
        self.formats_seen: set[str] = set()
        self._named: dict[str, Rule] = {}

    def __getitem__(self, name: str) -> "Rule":
        return self.rule(name, lambda: self.definitions[name])

    def rule(self, name: str, schema: Callable[[], Schema]) -> "Rule":
        if name not in self._named:
            self._named[name] = Rule(schema(), self)
        return self._named[name]


class Rule:
    """One node of a schema."""

    def __init__(self, schema: Any, book: Rulebook) -> None:
        self._book = book
        own = resolved(schema, book.definitions)
        branches = own.pop("anyOf", None) or own.pop("oneOf", ())
        self._branches = [Rule(own | resolved(branch, book.definitions), book) for branch in branches]
        self.schema = own
        types = own.get("type", list(_TYPE_WORDS))
        self._types: list[str] = [name for branch in self._branches for name in branch._types] or (
            [types] if isinstance(types, str) else types
        )
        self._entangled = bool(own.keys() & _ENTANGLING) or own.get("format") == "numbers"
        level = {key: item for key, item in own.items() if self._entangled or key not in _DESCENDING}
        self._keywords = Keywords(level, book.definitions)
        self._fitting: dict[tuple[type, bool], list[Rule] | None] = {}
        self._members: dict[str | None, Rule] = {}

    def member(self, key: str | None) -> "Rule":
        """The rule for one key of a map, or with None for the items of a list."""
        properties = self.schema.get("properties", {})
        key = key if key is None or key in properties else ""
        if key not in self._members:
            other = self.schema.get("items" if key is None else "additionalProperties") or {}
            self._members[key] = Rule(properties.get(key, other), self._book)
        return self._members[key]

    def conform(self, value: Any, place: Place, name: str) -> Any:
        """The plain, resolved value, or a `Deferred` if it has holes. `name` is what messages call it."""
        if isinstance(value, Hole):
            return self._defer(value, name)
        place = place_of(value, place)
        if (branches := self._branches_for(value)) is None:
            wanted = " or ".join(dict.fromkeys(_TYPE_WORDS[type] for type in self._types if type != "null"))
            raise refusal(place, f"{name} must be {wanted}, not {_show(value)}")
        if len(branches) > 1 and isinstance(value, dict):
            # Of the maps whose required keys are all there, those that require most are what was meant.
            fits = [branch._required_in(value) for branch in branches]
            branches = [branch for branch, fit in zip(branches, fits, strict=True) if fit == max(fits)]
        if (len(branches) > 1 or self._entangled) and (names := names_in(value)):
            return self._defer(Hole(functools.partial(filled, value), names, place), name)
        for branch in branches[:-1]:
            with contextlib.suppress(Refused):
                return branch.conform(value, place, name)
        if branches:
            return branches[-1].conform(value, place, name)
        if isinstance(value, dict):
            return self._finish(self._conform_map(value, place, name), place)
        self._validate(value, place, name)
        if isinstance(value, list) and self.schema.get("format") != "numbers":
            return self._finish(self._conform_list(value, place, name), place)
        if self.schema.get("format") in ("expression", "bits"):
            value = unfolded(value)
        is_whole = isinstance(value, float) and "number" not in self._types
        return self._finish(int(value) if is_whole else plain(value), place)

    def _branches_for(self, value: Any) -> "list[Rule] | None":
        """Those that take a value of this type, or None if the rule takes none."""
        sort = type(value), isinstance(value, float) and value.is_integer()
        if sort not in self._fitting:
            own, *each = (any(is_type(value, type) for type in rule._types) for rule in (self, *self._branches))
            self._fitting[sort] = list(itertools.compress(self._branches, each)) if own else None
        return self._fitting[sort]

    def _required_in(self, value: dict[str, Any]) -> int:
        required = self.schema.get("required", ())
        return len(required) if all(key in value for key in required) else -1

    def check_keys(self, value: dict[str, Any], place: Place) -> None:
        if self.schema.get("additionalProperties") is False and "patternProperties" not in self.schema:
            known, problems = self.schema.get("properties", {}), Problems()
            for key in value:
                if key not in known:
                    problems.add(
                        place_of(key, place), f"unknown {self.schema.get('title', 'key')} '{key}'{suggest(key, known)}"
                    )
            problems.refuse_if_any()

    def _conform_map(self, value: dict[str, Any], place: Place, name: str) -> Any:
        problems = Problems()
        given = {str(key): item for key, item in value.items() if item is not None}
        with problems.collect():
            self.check_keys(value, place)
            self._validate(given, place, name)
        members = {}
        for key, item in given.items():
            with problems.collect():
                members[key] = self.member(key).conform(item, place_in(value, key, place), f"'{key}'")
        problems.refuse_if_any()
        varying = [(key, item.render) for key, item in members.items() if isinstance(item, Deferred)]
        if not varying:
            return members

        def render(scope: Scope) -> dict[str, Any]:
            rendered = members.copy()
            for key, render_member in varying:
                rendered[key] = item = render_member(scope)
                if item is None:
                    del rendered[key]
                    self._validate(rendered, place, name)
            return rendered

        return Deferred(render)

    def _conform_list(self, value: list[Any], place: Place, name: str) -> Any:
        problems, rule, items = Problems(), self.member(None), []
        for number, item in enumerate(value):
            with problems.collect():
                entry = f"each entry of {name}"
                where = place_in(value, number, place)
                items.append(
                    rule._defer(item, entry, nullable=False)
                    if isinstance(item, Hole)
                    else rule.conform(item, where, entry)
                )
        problems.refuse_if_any()
        if not any(isinstance(item, Deferred) for item in items):
            return items
        renderers = list(map(renderer, items))
        return Deferred(lambda scope: [render(scope) for render in renderers])

    def _defer(self, hole: Hole, name: str, *, nullable: bool = True) -> Deferred:
        read = hole.read
        seen: dict[Any, tuple[Any, Any]] = {}

        def render(scope: Scope) -> Any:
            try:
                value = read(scope)
            except (KeyError, ExpressionError):
                value = hole.fill(scope)  # which says why
            # A node from the file is the same object each time, and is kept alive below.
            key = value if type(value) is int else (id(value),) if isinstance(value, _NODES) else repr(value)
            if key not in seen:
                if len(seen) >= _REMEMBERED:
                    seen.clear()
                seen[key] = None if value is None and nullable else self.conform(value, hole.place, name), value
            return seen[key][0]

        return Deferred(render)

    def _finish(self, value: Any, place: Place) -> Any:
        name = self.schema.get("format")
        if name not in FORMATS:
            return value
        self._book.formats_seen.add(name)
        convert = FORMATS[name]

        def finish(concrete: Any) -> Any:
            try:
                return convert(concrete, place)
            except ValueError as error:
                raise refusal(place, str(error)) from None

        return Deferred(lambda scope: finish(value.render(scope))) if isinstance(value, Deferred) else finish(value)

    def _validate(self, value: Any, place: Place, name: str) -> None:
        if value != value and self.schema.keys() & _LIMIT_WORDS:  # jsonschema lets NaN through every limit
            raise refusal(place, f"{name} must be a number, not NaN")
        if error := self._keywords.error(value):
            raise refusal(place, self._explain(error, name))

    def _explain(self, error: "ValidationError", name: str) -> str:
        keyword, limit, value = error.validator, error.validator_value, error.instance
        if keyword == "enum":
            what = self.schema.get("title", f"value for {name}:")
            return f"unknown {what} {_show(value)}{suggest(value, map(str, self.schema.get('enum', ())))}"
        if keyword in _LIMIT_WORDS:
            return f"{name} must be {_LIMIT_WORDS[str(keyword)]} {limit}, not {value}"
        if keyword in ("minItems", "maxItems", "minProperties", "maxProperties"):
            return f"the number of entries in {name} must be at {'least' if 'min' in str(keyword) else 'most'} {limit}"
        return f"in {name}: {error.message}"


def _show(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    return (
        str(value).lower().replace("none", "null")
        if value is None or isinstance(value, bool)
        else reprlib.repr(plain(value))
    )
