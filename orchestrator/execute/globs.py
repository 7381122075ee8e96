"""Finds the globs that match a name without trying them all, since a case may have one for each of many outputs."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase


class Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        self._by_text: dict[str, list[tuple[int, str]]] = {}  # under the longest text that a match must contain
        for number, glob in enumerate(globs):
            text = max(re.split(r"\[.*\]|[*?]", glob, flags=re.DOTALL), key=len)
            self._by_text.setdefault(text, []).append((number, glob))
        self._lengths = set(map(len, self._by_text))

    def matching(self, name: str) -> list[str]:
        """In the order given."""
        texts = {name[start : start + length] for length in self._lengths for start in range(len(name) - length + 1)}
        candidates = sorted(entry for text in texts for entry in self._by_text.get(text, ()))
        return [glob for _, glob in candidates if fnmatchcase(name, glob)]
