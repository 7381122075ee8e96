"""`summary.json`, with one case on each line."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from orchestrator.model.errors import Place, Refused, refusal
from orchestrator.model.result import Result
from orchestrator.report.journal import FORMAT, Summary

SUMMARY = "summary.json"

_CASES, _END = b',"cases":[', b"]}"
_HEAD_KEYS = {"format", "complete", "counts", "devices", "cases"}
_CASE_KEYS = {"id", "suite", "name", "device", "axes", "status"}


def write(summary: Summary, path: Path) -> None:
    head = {
        "format": FORMAT,
        "complete": summary.complete,
        **({} if summary.complete else {"reason": summary.reason}),
        "seed": summary.seed,
        **({"shard": str(summary.shard)} if summary.shard else {}),
        **({"notes": summary.notes} if summary.notes else {}),
        "started": summary.started,
        "duration": summary.duration,
        "counts": summary.counts,
        "devices": summary.devices,
        **({"shared": summary.shared} if summary.shared else {}),
        **({"earlier_failures": earlier} if (earlier := summary.first_earlier_failures()) else {}),
    }
    with path.open("wb") as out:
        out.write(orjson.dumps(head)[:-1] + _CASES)
        separator = b"\n"
        for case in summary.encoded_cases():
            out.write(separator + case)
            separator = b",\n"
        out.write(b"\n" + _END + b"\n")


def read(path: Path) -> tuple[dict[str, Any], Iterator[Result]]:
    """All but the cases of a stored summary, or of the one in a results folder, and then its cases one by one."""
    path = path / SUMMARY if path.is_dir() else path
    entries = _entries(path)
    head = next(entries)
    if not isinstance(head, dict) or not head.keys() >= _HEAD_KEYS or not isinstance(head["format"], int):
        raise _not_a_summary(path)
    if head["format"] > FORMAT:
        raise refusal(Place(str(path)), "a later release wrote this summary; upgrade to read it")
    if not isinstance(head["cases"], list):
        raise _not_a_summary(path)
    return head, (_checked(case, path) for part in (head.pop("cases"), entries) for case in part)


@contextlib.contextmanager
def refusing_damage(path: Path, where: str) -> Iterator[None]:
    """Around code that takes a part of a stored summary to have the fields and types of its schema."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise refusal(Place(str(path)), f"this summary is damaged, {where}") from None


def _entries(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            first = file.readline().rstrip()
            if not first.endswith(_CASES):  # laid out anew, as by jq
                yield orjson.loads(first + file.read())
                return
            yield orjson.loads(first + _END)
            for line in map(bytes.rstrip, file):
                if line == _END:
                    return
                yield orjson.loads(line.removesuffix(b","))
            raise refusal(Place(str(path)), "this summary is cut short")
    except OSError as error:
        raise refusal(Place(str(path)), f"this summary cannot be read: {error.strerror}") from None
    except orjson.JSONDecodeError:
        raise _not_a_summary(path) from None


def _checked(case: Any, path: Path) -> Result:
    if not isinstance(case, dict) or not case.keys() >= _CASE_KEYS:
        raise _not_a_summary(path)
    return case  # type: ignore[return-value]


def _not_a_summary(path: Path) -> Refused:
    return refusal(Place(str(path)), f"this is not the {SUMMARY} of a run, or it is damaged")
