"""Show what has changed between two runs: failures, fixes, errors and speed."""

import argparse

from orchestrator.model.errors import Place, refusal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a results folder, or its summary.json")
    parser.add_argument("new", metavar="NEW", help="the same, of the later run")
    parser.add_argument("--format", choices=["table", "markdown", "json"], default="table", help="default: table")
    parser.add_argument("--threshold", type=float, metavar="SHARE", help="the least change of speed (default: 0.1)")
    parser.add_argument(
        "--fail-on",
        action="extend",
        type=lambda text: filter(None, map(str.strip, text.split(","))),
        metavar="SORT,...",
        help="what gives exit status 1 (default: broken,hidden,slower; also less-accurate, changed, removed)",
    )
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="rows of each sort (default: 20)")


def execute(parsed: argparse.Namespace) -> int:
    from orchestrator.api.diff import diff
    from orchestrator.report.difference import as_json, as_markdown, as_table

    if parsed.limit < 1:
        raise refusal(Place("--limit"), f"this must be 1 or more, and not {parsed.limit}")
    given = {name: value for name in ("threshold", "fail_on") if (value := getattr(parsed, name)) is not None}
    difference = diff(parsed.old, parsed.new, **given)
    if parsed.format == "json":
        print(as_json(difference))
    else:
        print((as_table if parsed.format == "table" else as_markdown)(difference, parsed.limit))
    return difference.exit_status
