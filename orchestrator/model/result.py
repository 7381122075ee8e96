"""What becomes of a case. `schemas/summary.schema.json` describes the same fields."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NotRequired, TypedDict

Status = Literal["passed", "failed", "error", "skipped", "xfailed"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "error", "skipped", "xfailed")
BAD_STATUSES = frozenset({"failed", "error"})

# Errors that are not the kernel's doing, so `xfail` never covers them.
FOREIGN_KINDS = frozenset({"device", "setup"})

_MAX_DEPTH = 100
_NUMBERS = frozenset({int, float})
_SCALARS = frozenset({bool, int, float, str})


class Outcome(TypedDict):
    """What running a case showed."""

    status: Status
    duration: float
    kind: NotRequired[str]
    message: NotRequired[str]
    missed_by: NotRequired[float]
    iterations: NotRequired[dict[str, int]]
    checks: NotRequired[list[str]]
    outputs: NotRequired[dict[str, dict[str, Any]]]
    time: NotRequired[dict[str, Any]]
    gflops: NotRequired[float]
    gbps: NotRequired[float]
    fps: NotRequired[float]
    reference: NotRequired[dict[str, Any]]
    baseline: NotRequired[dict[str, Any]]
    unit: NotRequired[str]
    result: NotRequired[dict[str, Any]]
    warnings: NotRequired[list[dict[str, str]]]
    log: NotRequired[str]
    artifacts: NotRequired[list[str]]
    rerun: NotRequired[str]
    untracked: NotRequired[str]


class Result(Outcome):
    """An outcome with the case that it belongs to: one entry of `cases` in `summary.json`."""

    id: str
    suite: str
    name: str
    device: str
    axes: dict[str, Any]
    # Of a failure that was kept from an earlier run: that run's seed and --set, and whether this one runs it again.
    seed: NotRequired[int]
    settings: NotRequired[list[str]]
    selected: NotRequired[bool]


class Finding(TypedDict):
    """What the failures of one kind in one sweep have in common."""

    sweep: str
    kind: str
    failures: int
    condition: str  # on the axes alone
    when: str  # the same for `overrides`, with the case's name
    passing: int  # how many passing cases it selects too


def error(kind: str, message: str, duration: float = 0.0) -> Outcome:
    return {"status": "error", "kind": kind, "message": strict(message), "duration": duration}


def skipped(reason: str) -> Outcome:
    return {"status": "skipped", "message": strict(reason), "duration": 0.0}


def cost_of(result: Mapping[str, Any]) -> tuple[str, float] | None:
    """What a cost model predicts, and in which unit."""
    return next(((key, result[key]) for key in ("cycles", "seconds") if type(result.get(key)) in (int, float)), None)


def time_unit(seconds: float) -> tuple[float, str]:
    """The one that suits, and how many of it make a second."""
    return (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")


def describe_seconds(seconds: float) -> str:
    scale, unit = time_unit(seconds)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"


def plain(value: Any, scalar: Callable[[Any], Any] = lambda scalar: scalar, depth: int = 0) -> Any:
    """A copy of `value` made of Python's own maps, lists and scalars, with `scalar` applied to each of those."""
    if value is None or type(value) in _SCALARS:
        return scalar(value)
    if depth > _MAX_DEPTH:
        return "..."
    if isinstance(value, dict | Mapping):
        return {scalar(str(key)): plain(item, scalar, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range | set):
        return [plain(item, scalar, depth + 1) for item in value]
    listed = value.tolist() if hasattr(type(value), "tolist") else value
    return scalar(str(value)) if type(listed) is type(value) else plain(listed, scalar, depth)


def strict(value: Any) -> Any:
    """`value` as strict JSON can hold it: what has no JSON form, such as NaN, becomes text."""
    if type(value) is str:
        return _strict_scalar(value)
    if type(value) is dict:  # a quick way for the commonest, the axes and figures of each case
        for key, item in value.items():
            fits = -1e18 < item < 1e18 if type(item) in _NUMBERS else isinstance(item, str) and item.isascii()
            if not (fits and type(key) is str and key.isascii()):
                break
        else:
            return value
    return plain(value, _strict_scalar)


def _strict_scalar(value: Any) -> Any:
    if type(value) is float:
        return value if math.isfinite(value) else str(value)
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    return str(value) if type(value) is int and not -(2**63) <= value < 2**64 else value
