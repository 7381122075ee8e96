"""Which of the last run's results `--resume` keeps: only those that are known to hold still."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.model.case import FAILURES, MAX_CRASH_BUNDLES, folder_name
from orchestrator.model.errors import Place, Problem, Refused
from orchestrator.model.fingerprint import differences
from orchestrator.model.result import FOREIGN_KINDS, Result
from orchestrator.process.digests import CHANGING, LINK, digest_of
from orchestrator.report.digest import sweep_of
from orchestrator.report.journal import Header, Summary

# Whatever ends a job may reach its workers a moment before the run itself.
_KILLED_FROM_OUTSIDE = re.compile(r"^the worker was killed by SIG(KILL|TERM|HUP|INT)\b", re.MULTILINE)
# What a device says of itself now, or None if it is not available.
AskDevice = Callable[[str], Mapping[str, Any] | None]


def is_unfinished(last: Summary) -> bool:
    """Whether the run was stopped, or the lab kept some of its cases from running."""
    if not last.has_ended or last.missing:
        return True
    return bool(last.counts["error"]) and any(map(_was_interrupted, last.cases()))


def _was_interrupted(result: Result) -> bool:
    kind = result.get("kind")
    return kind == "device" or (kind == "crash" and bool(_KILLED_FROM_OUTSIDE.search(result["message"])))


def check_is_same_run(last: Summary, header: Header) -> None:
    before = last.header
    found = differences(before["fingerprint"], header["fingerprint"])
    if before.get("shard") != header.get("shard"):
        found.append(f"--shard was {before.get('shard', 'not given')}, and is {header.get('shard', 'not given')}")
    if not found and before.get("baseline") != header.get("baseline"):
        found.append("the baseline has changed")
    if found:
        way_out = "so this is not the run in the results folder; undo that, or start anew without --resume"
        raise Refused(*(Problem(Place("--resume"), cause) for cause in (*found, way_out)))


def drop_doubtful_results(
    last: Summary, header: Header, home: str, ask: AskDevice, *, assume_unchanged: bool
) -> list[str]:
    """Make `last` forget the results that must be obtained again, and say why. Its paths start from `home`."""
    if cause := _changed_file(last, home) or (None if assume_unchanged else _changed_environment(last, header)):
        last.forget_all()
        return [f"{cause}, so no result is kept"]
    changed = set() if assume_unchanged else {name for name, info in last.devices.items() if _differs(info, ask, name)}
    suspects = {sweep for fault in last.faults for sweep in fault.sweeps}
    causes, crashes = Counter[str](), 0
    for position, result in last.positioned_cases():
        is_crash = result["status"] == "error" and result["kind"] in ("crash", "timeout")
        crashes += is_crash
        if result.get("kind") in FOREIGN_KINDS or _was_interrupted(result):
            pass
        elif result["device"] in changed:
            causes[f"{result['device']} no longer says the same of itself"] += 1
        elif sweep_of(result) in suspects:
            causes["a worker died after running some of them"] += 1
        elif "untracked" in result and not assume_unchanged:
            causes[f"their worker {result['untracked']}, whose reads are unknown (see --assume-unchanged)"] += 1
        elif not (is_crash and crashes <= MAX_CRASH_BUNDLES and _lacks_bundle(last, result)):
            continue
        last.forget(position)
    last.faults.clear()
    return [f"{count:,} of the results are not kept: {cause}" for cause, count in causes.items()]


def _changed_file(last: Summary, home: str) -> str | None:
    for path, digest in last.files_read.items():
        if digest == CHANGING or digest != digest_of(os.path.normpath(os.path.join(home, path))):
            return f"{path.removesuffix(LINK)} has changed"
    return None


def _changed_environment(last: Summary, header: Header) -> str | None:
    before, now = last.header.get("environment"), header.get("environment")
    if before is None or now is None or last.lacks_records:
        return "it is not known what the last run depended on (see --assume-unchanged)"
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    return f"{changed[0]} has changed (see --assume-unchanged)" if changed else None


def _differs(before: Mapping[str, Any], ask: AskDevice, name: str) -> bool:
    now = ask(name) if "kind" in before else None
    return now is not None and any(before[key] != now[key] for key in ("description", "versions"))


def _lacks_bundle(last: Summary, result: Result) -> bool:
    """A crash's bundle is made after its result."""
    return not (last.folder / FAILURES / folder_name(result["id"])).exists()
