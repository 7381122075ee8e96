"""Run suites and write their reports."""

import argparse
import contextlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.api.options import RunOptions
from orchestrator.api.run import run_selection
from orchestrator.cli._arguments import add_selection, selection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    group = parser.add_argument_group("how to run")
    group.add_argument("--failed", action="store_true", help="only the cases that failed in the last run in DIR")
    group.add_argument("--resume", action="store_true", help="keep the results in DIR, and run what they lack")
    group.add_argument(
        "--assume-unchanged", action="store_true", help="with --resume, also keep results that cannot be checked"
    )
    group.add_argument("-j", "--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    group.add_argument("--seed", type=int, metavar="N", help="for the input data (default: 0)")
    group.add_argument("--maxfail", type=int, metavar="N", help="stop after this many failures and errors")
    group.add_argument("--retries", type=int, default=0, metavar="N", help="run a failing case again; a pass is flaky")
    group.add_argument("--strict", action="store_true", help="fail a case that has a warning")
    group.add_argument("--keep", action="store_true", help="save the outputs of passing cases too")
    group.add_argument("--baseline", type=Path, metavar="SUMMARY", help="fail what has become slower since that run")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    group.add_argument(
        "--depends-on", action="append", default=[], metavar="PATH", help="a file or folder that cases read unnamed"
    )
    _add_output(parser)


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("results"), metavar="DIR", help="default: results")


def execute(parsed: argparse.Namespace) -> int:
    options = RunOptions(*(getattr(parsed, name) for name in RunOptions._fields))
    return run_selection(selection_from(parsed), options, sys.stdout).exit_status


def after_misuse(arguments: Sequence[str]) -> None:
    from orchestrator.api.reports import report_misuse

    lenient = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    _add_output(lenient)
    with contextlib.suppress(argparse.ArgumentError):
        output = lenient.parse_known_args(arguments)[0].output
        report_misuse(output, f"this command line was refused: orchestrator {shlex.join(arguments)}")
