"""The failures of the earlier runs in a results folder: `--failed` runs them, and a run of other cases keeps them."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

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


def failures(last: Summary) -> Iterator[Result]:
    """The last run's failures and errors, and those that it kept, each with its `seed`."""
    if any(last.counts[status] for status in BAD_STATUSES):
        for result in last.cases():
            if result["status"] in BAD_STATUSES:
                yield result | {"seed": last.seed}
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


def is_partial(selection: Selection, header: Header, before: Header) -> bool:
    """Whether a run may leave out cases that the one before had. A run of other suites starts afresh."""
    suites, earlier = set(header["suites"]), set(filter(os.path.exists, before.get("suites", ())))
    return selection.is_filtered or bool(selection.devices or selection.settings) or suites < earlier


class Outstanding:
    """What a partial run takes over from the one before: the failures that it does not run again."""

    def __init__(self, last: Summary, plan: Plan) -> None:
        self._last = last
        by_sweep = defaultdict(set)
        for result in failures(last):
            by_sweep[sweep_of(result)].add(result["id"])
        sweeps = (sweep for sweep in plan.narrowed(plan.mask()) if sweep.name in by_sweep)
        self.rerun = {case.id for sweep in sweeps for case in sweep.cases() if case.id in by_sweep[sweep.name]}
        self.count = sum(map(len, by_sweep.values())) - len(self.rerun)

    def __iter__(self) -> Iterator[Result]:
        return (result for result in failures(self._last) if result["id"] not in self.rerun)

    def add_to(self, header: Header) -> None:
        header["suites"] = list(dict.fromkeys([*self._last.header.get("suites", ()), *header["suites"]]))
        if unsettled := _unsettled(self._last, with_missing=True):
            header["unsettled"] = {sweep: sorted(ids) for sweep, ids in unsettled.items()}

    def notes(self) -> list[str]:
        if not self.count:
            return []
        ids = ", ".join(result["id"] for result in itertools.islice(self, _NAMED))
        more = f" and {self.count - _NAMED:,} more" if self.count > _NAMED else ""
        return [f"earlier failures that are not among these cases are kept for --failed: {ids}{more}"]
