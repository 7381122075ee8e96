"""Check suites without running any of their code.

example:
  orchestrator validate suites

Each problem is printed as file:line:column with its cause, and the exit status is then 2.
"""

import argparse

from orchestrator.cli._arguments import add_selection, print_note, selection_from

add_arguments = add_selection


def execute(parsed: argparse.Namespace) -> int:
    from orchestrator.api.inspect import plan

    counts: dict[str, int] = {}
    for sweep in plan(selection_from(parsed), on_note=print_note):
        counts[sweep.file] = counts.get(sweep.file, 0) + sweep.count
    for file, count in counts.items():
        print(f"{file}: valid, {count:,} {'case' if count == 1 else 'cases'}")
    return 0
