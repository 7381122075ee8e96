"""Finds the suite files that a path stands for."""

import os
import re
from collections import deque
from collections.abc import Iterator

from orchestrator.model.case import ARTIFACTS, CASE_FOLDER, FAILURES
from orchestrator.model.errors import Place, refusal, suggest
from orchestrator.model.folders import JOURNAL, LAB_FILE


def find_suites(path: str) -> list[str]:
    if os.path.isfile(path):
        return [path]
    if not os.path.isdir(path):
        folder, name = os.path.split(path)
        near = suggest(name, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else ""
        raise refusal(Place(path), f"there is no such file or folder{near if near.endswith('?') else ''}")
    if not (files := list(_suites_under(path))):
        raise refusal(Place(path), "this folder holds no suite (*.yaml or *.yml)")
    return files


def _suites_under(top: str) -> Iterator[str]:
    """Each link is followed once, since `..` in a suite depends on the way to it. One that leads back is not.

    Links come last, so that a folder goes by its own name where it can.
    """
    pending, followed = deque([(top, frozenset[str]())]), set[tuple[str, str]]()
    while pending:
        folder, outer = pending.popleft()
        if (real := os.path.realpath(folder)) in outer:
            continue
        outer, inner = outer | {real}, []
        for entry in _entries(folder, top):
            if not os.path.isdir(entry):
                if entry.name.lower().endswith((".yaml", ".yml")):
                    yield entry.path
                elif entry.is_symlink():
                    _check_link(entry)
            elif not entry.is_symlink():
                inner.append((entry.path, outer))
            elif (real, entry.name) not in followed:
                followed.add((real, entry.name))
                pending.append((entry.path, outer))
        pending.extendleft(reversed(inner))


def _entries(folder: str, top: str) -> list[os.DirEntry[str]]:
    """Those that may be suites or hold some, in order."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        os.stat(os.path.join(folder, "."))  # a folder may allow listing, but no access to what it lists
    except OSError as error:
        raise refusal(Place(folder), f"cannot search this folder for suites: {error.strerror}") from None
    parent, name = os.path.split(os.path.abspath(folder))
    holds_cases = name in (FAILURES, ARTIFACTS) and os.path.exists(os.path.join(parent, JOURNAL))
    is_named = folder == top or (name == FAILURES and parent == os.path.abspath(top))

    def is_wanted(entry: os.DirEntry[str]) -> bool:
        if holds_cases and CASE_FOLDER.fullmatch(entry.name):
            return is_named  # whatever its name starts with, since that comes from the case's id
        return not entry.name.startswith(("_", ".")) and entry.name != LAB_FILE

    return list(filter(is_wanted, entries))


def _check_link(link: os.DirEntry[str]) -> None:
    """One that leads nowhere may stand for a folder of suites, unless it is named like a file."""
    try:
        link.stat()
    except OSError as error:
        if not re.search(r"\.(?!d$)[a-zA-Z]\w*$", link.name):
            cause = f"cannot follow this link to {os.readlink(link)}: {error.strerror}"
            raise refusal(Place(link.path), f"{cause}; mend it, or start its name with _ to leave it out") from None
