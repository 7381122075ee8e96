"""Strings, maps and lists that remember where they were written. They pickle as their plain forms."""

import time
from collections.abc import Iterable
from typing import Any, Self

from orchestrator.model.errors import Place, Problem, Refused

MAX_PROBLEMS = 100
MAX_NOTES = 50
_SECONDS_FOR_MORE = 1.5  # of CPU time, in which further problems are looked for


class Text(str):
    place: Place

    def __new__(cls, text: str, place: Place) -> Self:
        self = super().__new__(cls, text)
        self.place = place
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Folded(Text):
    """Text with a # in it, whose lines YAML has joined. In an expression, a comment must still end with its line."""

    unfolded: str  # as long as the text, with a line break in place of the space that ends each such line


def unfolded(value: Any) -> Any:
    return Text(value.unfolded, value.place) if isinstance(value, Folded) else value


class Map(dict[str, Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place

    def duplicate(self) -> "Map":
        copy = Map(self.place)
        copy |= self
        copy.places |= self.places
        return copy

    def subset(self, keys: Iterable[str]) -> "Map":
        chosen, subset = set(keys), Map(self.place)
        for key, value in self.items():
            if key in chosen:
                subset.put(key, value, self.places[key])
        return subset

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Seq(list[Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: list[Place] = []

    def put(self, value: Any, place: Place) -> None:
        self.append(value)
        self.places.append(place)

    def duplicate(self) -> "Seq":
        copy = Seq(self.place)
        copy += self
        copy.places += self.places
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def place_of(node: Any, otherwise: Place) -> Place:
    return getattr(node, "place", otherwise)


def place_in(container: Any, key: Any, otherwise: Place) -> Place:
    """Where one entry of a container is written."""
    try:
        return container.places[key]  # type: ignore[no-any-return]
    except (AttributeError, LookupError):
        return place_of(container, otherwise)


class Notes:
    """Collects what users should know, but is no reason to refuse. Each note is given once."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, place: Place, text: str) -> None:
        if len(self.lines) < MAX_NOTES and (line := f"{place}: {text}") not in self.lines:
            self.lines.append(line)


class Problems:
    """Collects refusals, so that users see all of them at once."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}
        self._deadline: float | None = None

    def add(self, place: Place, cause: str) -> None:
        self._found[Problem(place, cause)] = None

    def are_enough(self) -> bool:
        """Whether to stop looking. An expression that runs into a limit would do so, slowly, for every case."""
        if not self._found:
            return False
        self._deadline = self._deadline or time.process_time() + _SECONDS_FOR_MORE
        return len(self._found) >= MAX_PROBLEMS or time.process_time() > self._deadline

    def absorb(self, refused: Refused) -> None:
        self._found |= dict.fromkeys(refused.problems)

    def collect(self) -> Self:
        """A context that absorbs a refusal. Written out, since `contextmanager` is slow for a use this frequent."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Refused):
            self.absorb(error)
        return isinstance(error, Refused)

    def refuse_if_any(self) -> None:
        if self._found:
            raise Refused(*sorted(self._found, key=lambda problem: problem.place)[:MAX_PROBLEMS])
