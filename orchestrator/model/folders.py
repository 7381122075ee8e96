"""Tells the user's own files from those of libraries and of runs."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from orchestrator.model.case import ARTIFACTS, FAILURES, REPLAY

JOURNAL, JUNIT = "journal.jsonl", "junit.xml"
LAB_FILE = "orchestrator.yaml"
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_RESULTS = (JOURNAL, JUNIT, ARTIFACTS, FAILURES, "summary.json", "summary.md", "report.html")


def is_installed(path: str) -> bool:
    """Whether an absolute path lies in the standard library, or where packages are installed."""
    path += "/"
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_STANDARD_LIBRARY)


def remove_bundle(bundle: Path) -> None:
    """Remove what a run writes in a failure's folder, and the folder too unless the user has added to it."""
    for name in (REPLAY, LAB_FILE, "inputs.npz", "expected.npz", "actual.npz"):
        with contextlib.suppress(OSError):
            (bundle / name).unlink()
    for name in ("_files", "_built"):
        shutil.rmtree(bundle / name, ignore_errors=True)
    with contextlib.suppress(OSError):
        bundle.rmdir()


def walk(top: str, results: str = "") -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` in sorted order and through links, without hidden entries, bytecode, and what runs have written.

    `results` is a results folder that may have no journal yet.
    """
    above: dict[str, set[str]] = {top: set()}  # for each folder, the real paths of those that lead to it
    for folder, inner, files in os.walk(top, followlinks=True):
        left_out = ("__pycache__", *(_RESULTS if JOURNAL in files or folder == results else ()))
        for names in (inner, files):
            names[:] = sorted(name for name in names if not name.startswith(".") and name not in left_out)
        way = above.pop(folder) | {os.path.realpath(folder)}
        inner[:] = [name for name in inner if os.path.realpath(os.path.join(folder, name)) not in way]
        above |= {os.path.join(folder, name): way for name in inner}
        yield folder, inner, files
