"""Cuts a kernel's `result` down to what reports can hold."""

import math
from collections.abc import Mapping, Sized
from numbers import Number
from typing import Any

import numpy as np

from orchestrator.model.result import plain

_MAX_CHARACTERS = 1 << 16  # of one result, about
_MAX_TEXT = 4096
_MAX_ELEMENTS = 256  # of a tensor that is written out
_MAX_DEPTH = 32
_PER_ITEM = 20  # characters, for a number or the punctuation around anything else


def abridged(result: Mapping[str, Any]) -> dict[str, Any]:
    """In Python's own types. What is left out is marked by `...`."""
    return _Abridger().of_map(result, 0)


class _Abridger:
    def __init__(self) -> None:
        self._room = _MAX_CHARACTERS

    def _of(self, value: Any, depth: int) -> Any:
        self._room -= _PER_ITEM
        if depth > _MAX_DEPTH:
            return "..."
        if isinstance(value, Mapping):
            return self.of_map(value, depth)
        if isinstance(value, list | tuple | range | set):
            return self._of_sequence(value, depth)
        if (
            isinstance(shape := getattr(value, "shape", None), tuple)
            and math.prod(size or 1 for size in shape) > _MAX_ELEMENTS
        ):
            return self._of_text(f"... ({getattr(value, 'dtype', 'a tensor')} of shape {list(shape)})")
        if isinstance(value, int) and value.bit_length() > _MAX_TEXT:
            return f"... (an integer of {value.bit_length():,} bits)"
        value = plain(value)
        if isinstance(value, list | dict):
            return self._of(value, depth + 1)
        return self._of_text(value) if isinstance(value, str) else value

    def of_map(self, entries: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        kept = {}
        # Numbers come first, and then what is short, so that one large entry does not cost the others their place.
        for key in sorted(entries, key=lambda key: _length(entries[key])):
            if self._room <= 0:
                break
            kept[key] = self._of_text(str(key)), self._of(entries[key], depth + 1)
        shown = dict(kept[key] for key in entries if key in kept)
        return shown if len(kept) == len(entries) else shown | {"...": f"{len(entries) - len(kept):,} more"}

    def _of_sequence(self, items: Any, depth: int) -> list[Any]:
        kept: list[Any] = []
        for item in items:
            if self._room <= 0:
                return [*kept, f"... ({len(items) - len(kept):,} more)"]
            kept.append(self._of(item, depth + 1))
        return kept

    def _of_text(self, text: str) -> str:
        self._room -= min(len(text), _MAX_TEXT)
        return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}... ({len(text) - _MAX_TEXT:,} more characters)"


def _length(value: Any) -> int:
    if isinstance(value, Number | np.generic) or getattr(value, "ndim", None) == 0:
        return -1
    return len(value) if isinstance(value, Sized) else 0
