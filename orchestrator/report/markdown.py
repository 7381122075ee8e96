"""`summary.md`: the run in a few lines, for a pull request or a CI job's page."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from orchestrator.model.result import BAD_STATUSES
from orchestrator.report.digest import Groups, describe_counts, sweep_of
from orchestrator.report.journal import Summary
from orchestrator.report.text import code_span, headline, markdown_table

_LISTED = 20


def write(summary: Summary, path: Path) -> None:
    text = "\n".join(_lines(summary)) + "\n\n"
    path.write_text(text, "utf-8")
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(page, "a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:  # as in a container that was given the variable but not the file
            print(f"orchestrator: $GITHUB_STEP_SUMMARY cannot be written: {error}", file=sys.stderr)


def _lines(summary: Summary) -> Iterator[str]:
    verdict = {0: "Passed", 5: "Nothing ran"}.get(summary.exit_status, "Failed" if summary.complete else "Incomplete")
    shard = f", in shard {summary.shard}" if summary.shard else ""
    yield f"### {verdict}: {describe_counts(summary.counts)} in {summary.duration:.1f} s{shard}"
    yield ""
    if summary.reason:
        yield f"- {code_span(summary.reason)}"
    for name, info in list(summary.devices.items())[:_LISTED]:
        yield f"- {code_span(name)}: {code_span(info.get('unavailable', info['description']))}"
    for found in summary.shared[:_LISTED]:
        yield f"- {code_span(found['sweep'])}: all {found['failures']:,} failures have {code_span(found['condition'])}"
    if any(summary.counts[status] for status in BAD_STATUSES):
        yield from _failures(summary)


def _failures(summary: Summary) -> Iterator[str]:
    groups = Groups()
    for position, result in enumerate(summary.cases()):
        if result["status"] in BAD_STATUSES:
            groups.add(sweep_of(result), result["kind"], headline(result), position, result)
    rows = ([group.label, f"{group.count:,}", group.worst["id"], group.message] for group in groups.in_order())
    yield from markdown_table(["Kind", "Cases", "The worst", "Its message"], rows)
    if groups.left_out:
        yield f"\n... and {groups.left_out:,} more of other sorts, which report.html lists"
