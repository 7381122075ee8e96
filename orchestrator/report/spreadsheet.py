"""`cases.csv`: a row for each case, and a column for each axis."""

import csv
import re
from pathlib import Path
from typing import Any

import orjson

from orchestrator.model.result import Result
from orchestrator.report.journal import Summary
from orchestrator.report.text import clean, headline

_OWN = ("id", "suite", "name", "device", "status", "kind", "duration", "gflops", "gbps")
_DERIVED = ("message", "time", "cycles", "baseline_ratio", "max_abs", "mismatches")


def write(summary: Summary, path: Path) -> None:
    axes = {axis: f"axes.{axis}" for result in summary.cases() for axis in result["axes"]}
    # The byte order mark tells Excel the encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow([*_OWN, *_DERIVED, *axes.values()])
        for result in summary.cases():
            table.writerow(map(_cell, (*map(result.get, _OWN), *_derived(result), *map(result["axes"].get, axes))))


def _derived(result: Result) -> tuple[Any, ...]:
    outputs = result.get("outputs", {}).values()
    return (
        headline(result) if "message" in result else None,
        result.get("time", {}).get("median"),
        result.get("result", {}).get("cycles"),
        result.get("baseline", {}).get("ratio"),
        max((float(output["max_abs"]) for output in outputs), default=None),
        sum(output["mismatches"] for output in outputs) if outputs else None,
    )


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return orjson.dumps(value).decode() if isinstance(value, list | dict) else value
    # A spreadsheet takes nothing that follows an apostrophe for a formula.
    text = clean(value) if value[:1].isalnum() else f"'{clean(value)}"
    return re.sub(r";(?=\s*[-+=@])", ";'", text)  # where commas are decimal points, cells are split at semicolons
