"""The failures of the earlier runs in a results folder: `--failed` runs them, and a run of other cases keeps them."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from orchestrator.model.errors import Place, refusal
from orchestrator.model.fingerprint import changes
from orchestrator.model.result import BAD_STATUSES, Result
from orchestrator.model.selection import Selection
from orchestrator.model.shard import Shard
from orchestrator.plugin.registry import Registry
from orchestrator.report.digest import sweep_of
from orchestrator.report.journal import Header, Summary
from orchestrator.suite.plan import Plan, make_plan

_NAMED = 5
_REPLAY = re.compile(r".*-replay-[0-9a-f]{8}")  # the name of a bundle's suite


def failures(last: Summary) -> Iterator[Result]:
    """The last run's failures and errors, and those that it kept, each with its `seed` and `settings`."""
    settings = last.header["fingerprint"]["options"].get("--set", [])
    if any(last.counts[status] for status in BAD_STATUSES):
        for result in last.cases():
            if result["status"] in BAD_STATUSES:
                yield result | {"seed": last.seed, "settings": settings}
    yield from last.earlier_failures()


def seed_of_failures(last: Summary) -> int:
    return next((result["seed"] for result in failures(last)), last.seed)


def only_failures(selection: Selection, last: Summary, registry: Registry) -> Selection:
    """Narrowed to those failures, the cases that were not reached, and those that may have killed a worker."""
    if last.shard and selection.shard is not None and Shard.parse(selection.shard) != last.shard:
        raise refusal(Place("--failed"), f"the last run in this folder was shard {last.shard}, not {selection.shard}")
    ids = set[str]()
    if last.missing:
        cut_short = as_then(selection, last)._replace(shard=last.header.get("shard"))
        ids.update(case.id for sweep in make_plan(cut_short, registry) for case in sweep.cases())
        ids.difference_update(result["id"] for result in last.cases())
    if unsettled := _unsettled(last, with_missing=False):
        for sweep in make_plan(selection._replace(shard=last.header.get("shard")), registry):
            if sweep.name in unsettled:
                ids |= {case.id for case in sweep.cases()} - unsettled[sweep.name]
    seed = seed_of_failures(last)
    # A failure with another seed would get other data. It waits for the next --failed.
    ids.update(result["id"] for result in failures(last) if result["seed"] == seed)
    # A shard's failures are not divided again, or most would be left out.
    return selection._replace(only=ids, shard=None if last.shard else selection.shard)


def _unsettled(last: Summary, *, with_missing: bool) -> dict[str, set[str]]:
    """The sweeps whose cases are in doubt or were not reached, each with the ids of those that need not run again."""
    unsettled = {sweep: set(ids) for sweep, ids in last.header.get("unsettled", {}).items()}
    if with_missing and last.missing:
        done = Counter(map(sweep_of, last.cases()))
        sizes = last.header["fingerprint"]["sweeps"].items()
        unsettled = {sweep: set() for sweep, (count, _) in sizes if done[sweep] < count} | unsettled
    if unsettled:
        for result in last.cases():
            unsettled.get(sweep_of(result), set()).add(result["id"])
    return unsettled | {sweep: set() for fault in last.faults for sweep in fault.sweeps}


def as_then(selection: Selection, last: Summary) -> Selection:
    """With the cases that `--failed` chose for the last run, if it had that option."""
    if "only" not in last.header:
        return selection
    return selection._replace(only=set(last.header["only"]), shard=selection.shard if last.shard else None)


def explain_failed(last: Summary, header: Header, plan: Plan, ids: Collection[str]) -> list[str]:
    if ids and not plan.sweeps:
        cause = "none of the last run's failures is among these cases; give its paths, -d and --set again"
        raise refusal(Place("--failed"), cause)
    before = last.header["fingerprint"].copy()
    before["options"] = before["options"] | {"--failed": True}
    return [f"since the last run, {change}" for change in changes(before, header["fingerprint"])]


def is_partial(selection: Selection, header: Header, before: Header, folder: Path) -> bool:
    """Whether a run may leave out cases that the one before had. A run of other suites starts afresh."""
    earlier = {file for file in before.get("suites", ()) if (folder / file).exists()}
    return selection.is_filtered or bool(selection.devices or selection.settings) or set(header["suites"]) < earlier


def keep_open_questions(last: Summary, header: Header) -> None:
    """Make a partial run's header cover what the run before had covered, or had left unsettled."""
    header["suites"] = list(dict.fromkeys([*last.header.get("suites", ()), *header["suites"]]))
    if unsettled := _unsettled(last, with_missing=True):
        header["unsettled"] = {sweep: sorted(ids) for sweep, ids in unsettled.items()}


def failures_to_keep(last: Summary, plan: Plan, header: Header) -> Iterator[Result]:
    """Each is `selected` if the new run tests the same: its case, with its seed and the variables of its suite."""
    failing = set(map(sweep_of, failures(last)))
    sweeps = {sweep.name: sweep for sweep in plan.narrowed(plan.mask()) if sweep.name in failing}
    ids = {case.id for sweep in sweeps.values() for case in sweep.cases()}
    now = set(header["fingerprint"]["options"].get("--set", ()))
    for result in failures(last):
        if _REPLAY.fullmatch(result["suite"]):  # the failure that it replays is kept already
            continue
        result.pop("selected", None)
        if result["id"] in ids and result["seed"] == header["seed"]:
            changed = {setting.partition("=")[0].strip() for setting in now ^ {*result["settings"]}}
            if changed.isdisjoint(sweeps[sweep_of(result)].template.constants):
                result["selected"] = True
        yield result


def describe_kept(summary: Summary) -> str | None:
    kept = summary.earlier_failures()
    if not (ids := ", ".join(result["id"] for result in itertools.islice(kept, _NAMED))):
        return None
    more = f" and {count:,} more" if (count := sum(1 for _ in kept)) else ""
    return f"earlier failures that this run has not run again, with their seed and --set, are kept: {ids}{more}"
