"""How a run or a merge ends, and the reports that are written afterwards."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from orchestrator.api.setup import load_registry
from orchestrator.model.errors import Place, Refused, refusal, suggest
from orchestrator.model.folders import JUNIT
from orchestrator.model.result import BAD_STATUSES, Result, strict
from orchestrator.plugin.registry import Registry
from orchestrator.process.digests import digest_of
from orchestrator.report import folder, journal
from orchestrator.report.files import publish
from orchestrator.report.journal import Header, Journal, Summary
from orchestrator.report.shared import find_shared

_SHOWN_FAULTS = 5


@contextlib.contextmanager
def reporting_refusal(output: Path) -> Iterator[None]:
    """Whatever ends the preparations, even SIGKILL, leaves an error in `junit.xml` for CI to read."""
    folder.report_error(output, "not-started", "the run was killed before its first case, or is still getting ready")
    try:
        yield
    except BaseException as error:
        cause = str(error) if isinstance(error, Refused) else f"the run ended before any case: {error!r}"
        folder.report_error(output, "refused", cause)
        raise


def report_misuse(output: Path, message: str) -> None:
    """A run that is refused before it has claimed its folder must not leave the last run's green report either."""
    if (output / JUNIT).exists():
        with contextlib.suppress(Refused, OSError), folder.claimed(output):
            folder.report_error(output, "refused", message)


class Coverage:
    """Tells why a run is incomplete although every case has a result."""

    def __init__(self) -> None:
        self._active: set[str] = set()  # the devices that have run something
        self._is_compared = False

    def add(self, result: Result) -> None:
        if result["status"] != "skipped":
            self._active.add(result["device"])
            # A case that fails is not timed.
            self._is_compared = self._is_compared or "baseline" in result or result["status"] in BAD_STATUSES

    def shortfalls(self, header: Header) -> Iterator[str]:
        if not self._active or "shard" in header:  # only the merge can tell the rest
            return
        if idle := [device for device in header["required"] if device not in self._active]:
            yield f"the required device {idle[0]} ran no case"
        is_rerun = header["fingerprint"]["options"].keys() & {"--case", "--failed"}
        if "baseline" in header and not (self._is_compared or is_rerun):
            needs = "a `benchmark` or a cost model's figure in both runs, from the same device"
            yield f"no case was compared with the baseline, which needs {needs}"


def describe_faults(summary: Summary) -> list[str]:
    messages = [fault.message for fault in summary.faults[:_SHOWN_FAULTS]]
    more = len(summary.faults) - _SHOWN_FAULTS
    return [*messages, f"{more:,} more workers died"] if more > 0 else messages


def written_reports(registry: Registry) -> list[str]:
    return [name for name, reporter in registry.reporters.items() if not reporter.on_request]


def write_reports(summary: Summary, registry: Registry) -> None:
    summary.shared = find_shared(summary)
    # The built-in reports go last, so that they can say if another has failed. CI reads the very last.
    for name in [*(each for each in reversed(written_reports(registry)) if each != JUNIT), JUNIT]:
        try:
            publish(summary.folder / name, partial(registry.reporters[name].load(), summary))
        except Exception as error:
            cause = strict(f"{name} could not be written: {type(error).__name__}: {error}")
            summary.reason = f"{summary.reason}; {cause}" if summary.reason else cause


def export(results: Path, name: str, plugins: Sequence[str]) -> Path:
    """Write one report from the journal, which a killed run has too."""
    registry = load_registry(plugins)
    reporters = registry.reporters
    if name not in reporters:
        raise refusal(Place(name), f"there is no such report{suggest(name, reporters)}")
    if not journal.read_header(results):
        raise refusal(Place(str(results)), f"this is not a results folder: it has no {journal.JOURNAL}")
    with folder.claimed(results):
        folder.refuse_if_stale(results, results)
        summary = journal.read(results)
        assert summary
        summary.shared = find_shared(summary)
        folder.refuse_to_overwrite(results, [name], written_reports(registry))
        publish(results / name, partial(reporters[name].load(), summary))
        if name not in summary.header.get("reports", written_reports(registry)):
            with Journal(summary) as record:
                record.add_export(name, digest_of(str(results / name)))
                record.flush()
    return results / name
