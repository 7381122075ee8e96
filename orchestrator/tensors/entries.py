"""The entries of a dict that a function returned. A nested one is named by its path, such as `grads.w` or `state.0`."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from orchestrator.model.dtypes import DTYPES
from orchestrator.tensors.dtypes import Array
from orchestrator.tensors.foreign import to_array

MAX_DEPTH = 32


def members(name: str, entry: Any) -> dict[str, Any]:
    """Of a dict, a list or a tuple, by their paths. A row of numbers or of words has none, since it is one value."""
    if isinstance(entry, Mapping):
        return {f"{name}.{key}": member for key, member in entry.items()}
    if isinstance(entry, list | tuple) and not _is_row_of(entry, Number) and not _is_row_of(entry, str):
        return {f"{name}.{number}": member for number, member in enumerate(entry)}
    return {}


def _is_row_of(entry: Sequence[Any], kind: type) -> bool:
    return all(isinstance(member, kind) for member in entry)


def at_every_depth(entries: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, entry in entries.items():
        yield name, entry
        if depth < MAX_DEPTH:
            yield from at_every_depth(members(name, entry), depth + 1)


def as_tensor(entry: Any) -> Array | None:
    """None unless it is a tensor, a number, or rows of those."""
    try:
        array = to_array(entry)
    except (TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.name in DTYPES else None


def as_text(entry: Any) -> str | None:
    """For the entries that hold no numbers and can only be equal or not."""
    if isinstance(entry, str):
        return str.__repr__(entry)
    if isinstance(entry, bytes):
        return bytes.__repr__(entry)
    if isinstance(entry, list | tuple) and entry and _is_row_of(entry, str):
        return f"[{', '.join(map(str.__repr__, entry))}]"
    if isinstance(entry, Mapping) and not entry:
        return "{}"
    return "None" if entry is None else None


def copied(entry: Any, depth: int = 0) -> Any:
    """With tensors of its own, which later code cannot overwrite."""
    if depth > MAX_DEPTH:
        return entry
    if isinstance(entry, Mapping):
        return {key: copied(member, depth + 1) for key, member in entry.items()}
    if isinstance(entry, list | tuple):
        copies = [copied(member, depth + 1) for member in entry]
        return copies if isinstance(entry, list) else tuple(copies)
    is_tensor = isinstance(entry, np.ndarray) or hasattr(entry, "__dlpack__")
    tensor = as_tensor(entry) if is_tensor else None
    return entry if tensor is None else tensor.copy()
