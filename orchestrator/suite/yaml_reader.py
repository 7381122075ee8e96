"""Reads YAML 1.2 into nodes that know their places, within limits on depth and size."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from orchestrator.model.errors import Place, refusal
from orchestrator.suite.nodes import Folded, Map, Problems, Seq, Text

MAX_DEPTH = 100
MAX_NODES = 10_000_000

_TOO_DEEP = f"the nesting is more than {MAX_DEPTH} levels deep"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, Any] = {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False, "": None, "~": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<integer>[-+]?[0-9]{1,1000})|(?P<based>0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000})"
    r"|(?P<real>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))"
)


def scalar(text: str, place: Place) -> Any:
    """The value of unquoted text under YAML 1.2's core schema."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if not match:
        return Text(text, place)
    if match.lastgroup in ("integer", "based"):
        return int(text, 10 if match.lastgroup == "integer" else 0)
    return float(text.replace(".", "") if match.lastgroup == "special" else text)


def read_yaml(file: str) -> Any:
    try:
        return parse_yaml(Path(file).read_bytes(), file)
    except OSError as error:
        raise refusal(Place(file), f"cannot read this file: {error.strerror}") from None


def parse_yaml(source: bytes, file: str) -> Any:
    builder = _Builder(file)
    try:
        for event in yaml.parse(source, _LOADER):
            builder.handle(event)
    except yaml.MarkedYAMLError as error:
        raise refusal(builder.place(error.problem_mark), _explain(error, source)) from None
    except yaml.reader.ReaderError as error:
        place = Place(file, source[: error.position].count(b"\n") + 1, 1)
        raise refusal(place, f"this is not readable text ({error.reason}); save the file as UTF-8") from None
    if builder.folded:
        _inspect_folds(source, builder)
    builder.problems.refuse_if_any()
    return builder.document


def _inspect_folds(source: bytes, builder: "_Builder") -> None:
    """The parser does not say where it joined lines. With an empty line after each line, it joins none."""
    spaced = re.sub(r"\r\n?|\n", "\n\n", source.decode(yaml.reader.Reader(source).encoding or "utf-8"))
    scalars = (event for event in yaml.parse(spaced, _LOADER) if isinstance(event, yaml.ScalarEvent))
    for number, event in enumerate(scalars):
        if number not in builder.folded:
            continue
        text, is_plain_entry = builder.folded[number]
        if is_plain_entry and "\n- " in event.value:
            cause = "YAML joins the next '- ' line to this entry; indent both alike, or put a long entry in quotes"
            builder.problems.add(text.place, cause)
        letters, end = list(text), 0
        for rest_of_line in re.findall(r"#.*", event.value):
            end = text.index("#", end) + len(rest_of_line)
            if text[end : end + 1] == " ":
                letters[end] = "\n"
        text.unfolded = "".join(letters)


def _explain(error: yaml.MarkedYAMLError, source: bytes) -> str:
    if "nesting depth" in str(error.problem):  # the scanner reads ahead, and may meet its own limit first
        return _TOO_DEEP
    cause = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f" ({error.context} at line {error.context_mark.line + 1})"
    lines = source.splitlines()
    line = lines[error.problem_mark.line] if error.problem_mark and error.problem_mark.line < len(lines) else b""
    if re.match(rb" *\t", line):
        return f"{cause}; indent with spaces, not tabs"
    if line.startswith(b"```"):
        return f"{cause}; remove this Markdown fence"
    if (at := source.find("\u00a0".encode())) >= 0:
        number = len(source[: at + 1].splitlines())
        return f"{cause}; line {number} has a no-break space, which YAML does not take for a space"
    if re.search(rb"\$\(|\{\w+\}|\w\[|: .*: ", line):
        return f"{cause}; put text that holds brackets, commas or colons in quotes"
    return cause


@dataclass
class _Open:
    """A map or list whose end has not been read yet."""

    node: Map | Seq
    anchor: str | None
    nodes_before: int
    in_braces: bool
    height: int = 1
    key: Text | None = None
    merged: frozenset[str] = frozenset()  # keys that came from `<<`, which later ones may replace


class _Builder:
    """Builds from parser events without recursion, so that limits are met before the stack is."""

    def __init__(self, file: str) -> None:
        self.document: Any = None
        self.problems = Problems()
        self.folded: dict[int, tuple[Folded, bool]] = {}  # by number among the scalars; whether a list's plain entry
        self._scalars = 0
        self._file = file
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each with its size and height
        self._nodes = 0

    def place(self, mark: Any) -> Place:
        return Place(self._file, mark.line + 1, mark.column + 1) if mark else Place(self._file)

    def handle(self, event: Any) -> None:
        place = self.place(event.start_mark)
        if getattr(event, "tag", None) not in (None, "!", "tag:yaml.org,2002:str"):
            raise refusal(place, "YAML tags are not supported; put text that starts with ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event, place)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._count(1, 1, place)
            node = Map(place) if isinstance(event, yaml.MappingStartEvent) else Seq(place)
            self._anchors.pop(event.anchor or "", None)
            self._open.append(_Open(node, event.anchor, self._nodes - 1, bool(event.flow_style)))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            if done.anchor:
                self._anchors[done.anchor] = done.node, self._nodes - done.nodes_before, done.height
            self._add(done.node, done.node.place, done.height)
        elif isinstance(event, yaml.AliasEvent):
            self._alias(event.anchor or "", place)
        elif isinstance(event, yaml.DocumentStartEvent) and self.document is not None:
            raise refusal(place, "a file holds one YAML document; remove this '---' or split the file")

    def _scalar(self, event: Any, place: Place) -> None:
        parent = self._open[-1] if self._open else None
        is_key = parent and isinstance(parent.node, Map) and parent.key is None
        value = scalar(event.value, place) if not (is_key or event.style or event.tag) else Text(event.value, place)
        if event.end_mark.line > event.start_mark.line and event.style != "|" and re.search("#| - ", event.value):
            value = Folded(event.value, place)
            is_entry = parent is not None and isinstance(parent.node, Seq) and not parent.in_braces
            self.folded[self._scalars] = value, is_entry and not event.style
        self._scalars += 1
        if not event.style and event.value != event.value.strip("\u00a0"):
            self.problems.add(place, "this has a no-break space beside it, which YAML does not take for a space")
        if parent and parent.key is not None and not event.value and not event.style:
            self._check_bare_key(parent.key, parent.in_braces)
        if event.anchor:
            self._anchors[event.anchor] = value, 1, 0
        self._count(1, 0, place)
        self._add(value, place, 0)

    def _check_bare_key(self, key: Text, in_braces: bool) -> None:
        """A key without a value means null, which removes: so a slip here would otherwise go unnoticed."""
        if ":" in key:
            self.problems.add(key.place, f"'{key}' reads as one word; put a space after the colon")
        elif key.count(")") != key.count("("):
            self.problems.add(key.place, f"YAML split an expression at the comma before '{key}'; put it in quotes")
        elif in_braces:
            self.problems.add(key.place, f"'{key}' has no value; give one, or null. Text with a comma needs quotes")

    def _alias(self, name: str, place: Place) -> None:
        if name not in self._anchors:
            inside = any(name == each.anchor for each in self._open)
            raise refusal(
                place, f"*{name} " + ("refers to the value that holds it" if inside else "has no &anchor above")
            )
        value, size, height = self._anchors[name]
        self._count(size, height, place)
        self._add(value, place, height)

    def _count(self, size: int, height: int, place: Place) -> None:
        self._nodes += size
        if self._nodes > MAX_NODES:
            raise refusal(place, f"with its aliases expanded, the file has more than {MAX_NODES:,} nodes")
        if len(self._open) + height > MAX_DEPTH:
            raise refusal(place, _TOO_DEEP)

    def _add(self, value: Any, place: Place, height: int) -> None:
        if not self._open:
            self.document = value
            return
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if isinstance(parent.node, Seq):
            parent.node.put(value, place)
        elif parent.key is None:
            if not isinstance(value, Text):
                raise refusal(place, "a key must be a word; put text that starts with { or [ in quotes")
            parent.key = value
        else:
            key, parent.key = parent.key, None
            self._put(parent, parent.node, key, value, place)

    def _put(self, parent: _Open, node: Map, key: Text, value: Any, place: Place) -> None:
        if key == "<<":
            for source in value if isinstance(value, Seq) else [value]:
                if not isinstance(source, Map):
                    raise refusal(place, "<< merges a map or a list of maps")
                new = [name for name in source if name not in node]
                parent.merged |= frozenset(new)
                for name in new:
                    node.put(name, source[name], source.places[name])
        elif key in node and key not in parent.merged:
            self.problems.add(key.place, f"the key '{key}' is repeated (line {node.places[key].line}); keep one")
        else:
            parent.merged -= {key}
            node.put(key, value, place)
