"""Print the id of each case, one a line.

examples:
  orchestrator list suites --tag nightly --count
  orchestrator list gemm.yaml --where 'k > 64' --json
"""

import argparse
import sys

from orchestrator.cli._arguments import add_selection, print_note, selection_from
from orchestrator.cli._json import add_json, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--count", action="store_true", help="print only how many there are")
    add_json(parser)


def execute(parsed: argparse.Namespace) -> int:
    from orchestrator.api.inspect import plan

    sweeps = plan(selection_from(parsed), to_count=parsed.count, on_note=print_note)
    if parsed.count:
        print(sum(sweep.count for sweep in sweeps))
    elif parsed.json:
        print_json(
            {
                "id": case.id,
                "suite": case.suite,
                "name": case.name,
                "device": case.device,
                "axes": case.axes,
                "tags": sweep.template.tags,
                "file": sweep.file,
            }
            for sweep in sweeps
            for case in sweep.cases()
        )
    else:
        sys.stdout.writelines(f"{case.id}\n" for sweep in sweeps for case in sweep.cases())
    return 0
