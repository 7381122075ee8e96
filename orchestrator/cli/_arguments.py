"""The arguments that several commands take."""

import argparse
import sys

from orchestrator.model.selection import Selection


def add_plugins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p", "--plugin", action="append", default=[], metavar="FILE.py", help="load a plugin that is not installed"
    )


def add_lab(parser: argparse.ArgumentParser) -> None:
    add_plugins(parser)
    parser.add_argument("--config", metavar="FILE", help="the named devices (default: ./orchestrator.yaml)")


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a suite file, or a folder of them")
    add_lab(parser)
    group = parser.add_argument_group("what to run", "Each may be repeated.")
    for flags, name, metavar, help in (
        (("-d", "--device"), "devices", "DEVICE", "run on this device instead of the suite's"),
        (("-k",), "keywords", "TEXT", "only cases whose id holds this text"),
        (("--case",), "cases", "ID", "only the case with this id"),
        (("--tag",), "tags", "TAG", "only cases with this tag"),
        (("--set",), "settings", "NAME=VALUE", "replace one of the suite's vars; the value is YAML"),
    ):
        group.add_argument(*flags, dest=name, action="append", default=[], metavar=metavar, help=help)
    group.add_argument("--where", action="append", metavar="EXPRESSION", help="only cases for which this is true")
    parser.add_argument("--shard", metavar="I/N", help="only the I-th of N equal parts of those cases")


def print_note(note: str) -> None:
    from orchestrator.report.text import clean

    print(f"note: {clean(note)}", file=sys.stderr)


def _bracketed(expression: str) -> str:
    """A comment must end before the closing bracket."""
    return f"({expression}\n)" if "#" in expression else f"({expression})"


def selection_from(parsed: argparse.Namespace) -> Selection:
    first, *others = parsed.where or [None]
    where = " and ".join(map(_bracketed, parsed.where)) if others else first
    return Selection(
        parsed.paths,
        parsed.devices,
        parsed.settings,
        parsed.plugin,
        parsed.keywords,
        parsed.cases,
        parsed.tags,
        where,
        parsed.config,
        parsed.shard,
    )
