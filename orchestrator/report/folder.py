"""The results folder. A run removes or replaces only what a run has recorded as its own, and nothing that it reads."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Collection, Container, Iterable, Iterator
from functools import partial
from pathlib import Path

from orchestrator.model.case import ARTIFACTS, CASE_FOLDER, FAILURES, REPLAY, REPLAY_HEADING, folder_name
from orchestrator.model.errors import Place, Problem, Refused, refusal
from orchestrator.model.folders import JOURNAL, JUNIT, remove_bundle
from orchestrator.process.digests import digest_of
from orchestrator.process.system import locked
from orchestrator.report.files import publish

# `journal` and `junit` are imported where they are used: a run must get to `withdraw_junit` as soon as it can.

_OUR_JUNIT = b'<testsuites name="accel-orchestrator"'
_JOURNAL_LINE = re.compile(rb'\{"format":\d+,"seed":|\{"position":\d+,"case":|\{"end":\{"complete":')
_NOT_OURS = "no run has recorded this file as its own, so it is not replaced; move it, or choose another folder with -o"


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(folder, wait=False))
        except BlockingIOError:
            raise refusal(
                Place(str(folder)), "another run is using this folder; wait, or choose another with -o"
            ) from None
        except OSError as error:
            raise refusal(Place(str(folder)), f"this cannot be the results folder: {error.strerror}") from None
        if not os.access(folder, os.W_OK):
            raise refusal(Place(str(folder)), "this cannot be the results folder: it is read-only")
        yield


def withdraw_junit(folder: Path) -> None:
    """Remove the last run's JUnit files, so that CI cannot take them for those of this one."""
    start = _start_of(first := folder / JUNIT)
    is_ours_but_damaged = not start.lstrip().startswith(b"<") and _has_journal(folder)
    if os.path.lexists(first) and not (_OUR_JUNIT in start or is_ours_but_damaged):
        raise refusal(Place(str(first)), _NOT_OURS)
    first.unlink(missing_ok=True)
    for part in folder.glob("junit.part[0-9]*.xml"):
        if _OUR_JUNIT in _start_of(part):
            part.unlink()


def report_error(folder: Path, kind: str, message: str) -> None:
    from orchestrator.report import junit

    withdraw_junit(folder)  # first, so that not even a full disk leaves a green one
    publish(folder / JUNIT, partial(junit.write_error, kind, message))


def is_stale(folder: Path) -> bool:
    """Whether the last run here never began. Such a run replaces only `junit.xml`."""
    return bool(re.search(rb'<error type="(refused|not-started)"', _start_of(folder / JUNIT)))


def refuse_if_stale(folder: Path, named: Path) -> None:
    """`named` is the folder, or the file in it, that the user gave."""
    if is_stale(folder):
        cause = "the last run here was refused or never began, so these results are of an older one"
        raise refusal(Place(str(named)), cause)


def _start_of(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(1024)
    return b""


def _has_journal(folder: Path) -> bool:
    """Whether a run has written the journal here, however damaged it is by now."""
    with contextlib.suppress(OSError), (folder / JOURNAL).open("rb") as file:
        lines = list(itertools.islice(iter(partial(file.readline, 1 << 20), b""), 20))
        return b'{"format":1,"seed":'.startswith(b"".join(lines)) or any(map(_JOURNAL_LINE.match, lines))
    return False


def _own_files(folder: Path, reports: Collection[str]) -> set[str]:
    """The files that the last run wrote. If its journal does not say, they are taken to be these `reports`."""
    from orchestrator.report import journal

    if not _has_journal(folder):
        return {JUNIT}
    with contextlib.suppress(Refused):
        if header := journal.read_header(folder):
            reports = header.get("reports", reports)
    names = {JOURNAL, JUNIT, *reports}
    if any(entry.is_file() and entry.name not in names for entry in folder.iterdir()):
        # An exported table that was edited since is the user's.
        names.update(name for name, digest in journal.exports(folder) if digest == digest_of(str(folder / name)))
    return {name for name in names if os.path.basename(name) == name}


def paths_within(folder: Path, files: Iterable[str]) -> set[str]:
    """Those `files` that lie in `folder`, and the folders that lead to them, by their paths from there."""
    top, found = os.path.join(os.path.realpath(folder), ""), set[str]()
    for file in map(os.path.realpath, files):
        if file.startswith(top):
            found.update(itertools.accumulate(file.removeprefix(top).split("/"), os.path.join))
    return found


def refuse_if_needed(folder: Path, paths: Iterable[str]) -> None:
    cause = "this run reads this, and would also replace it; use a copy, or choose another folder with -o"
    if problems := [Problem(Place(str(folder / path)), cause) for path in sorted(paths)]:
        raise Refused(*problems)


def refuse_to_overwrite(folder: Path, names: Iterable[str], reports: Collection[str]) -> None:
    """Refuse if one of these files exists and is not a run's. `reports` are those that a run writes by default."""
    names = [name for name in names if os.path.lexists(folder / name)]
    own = _own_files(folder, reports)
    if problems := [Problem(Place(str(folder / name)), _NOT_OURS) for name in names if name not in own]:
        raise Refused(*problems)


def clear(folder: Path, reports: Collection[str], spared: Container[str] = ()) -> None:
    """Remove what the last run wrote, but for its journal and the `spared` paths. `junit.xml` then holds an error."""
    report_error(folder, "incomplete", "the run started, and was killed or is still going")
    for name in _own_files(folder, reports) - {JOURNAL, JUNIT}:
        if name not in spared:
            (folder / name).unlink(missing_ok=True)
    ours = _case_folders(folder)
    for path in ours:
        if path not in spared:
            (remove_bundle if path.startswith(FAILURES) else shutil.rmtree)(folder / path)
    for parent in set(map(os.path.dirname, ours)):
        with contextlib.suppress(OSError):  # it is not empty
            (folder / parent).rmdir()


def bundles(folder: Path) -> list[str]:
    """The finished failure bundles, by their paths from `folder`. Each names the case that it is named after."""
    found = []
    for replay in (folder / FAILURES).glob(f"*/{REPLAY}"):
        with contextlib.suppress(OSError), replay.open(encoding="utf-8", errors="replace") as text:
            heading = re.match(REPLAY_HEADING.format("(.*)"), text.read(1 << 16), re.DOTALL)
            if heading and _plain(replay.parent.name) == folder_name(heading[1]) and not replay.parent.is_symlink():
                found.append(f"{FAILURES}/{replay.parent.name}")
    return found


def _case_folders(folder: Path) -> set[str]:
    """The bundles, and the folders of the cases in the journal."""
    from orchestrator.report import journal

    if not _has_journal(folder):
        return set()
    ours = set(bundles(folder))
    entries = (entry for parent in (ARTIFACTS, FAILURES) for entry in (folder / parent).glob("*"))
    candidates = (x for x in entries if CASE_FOLDER.fullmatch(x.name) and x.is_dir() and not x.is_symlink())
    if others := {str(entry.relative_to(folder)) for entry in candidates} - ours:
        with contextlib.suppress(Refused):
            if last := journal.read(folder):
                results = itertools.chain(last.cases(), last.kept_failures())
                names = {folder_name(result["id"]) for result in results}
                ours.update(path for path in others if _plain(os.path.basename(path)) in names)
    return ours


def _plain(name: str) -> str:
    """In stored runs, the name of a case's folder may begin with these characters."""
    return name.lstrip("_.-")


def copy_case_folders(source: Path, target: Path) -> None:
    for path in _case_folders(source):
        shutil.copytree(source / path, target / path, symlinks=True, dirs_exist_ok=True)
