"""The `orchestrator` command. Each public module here is a command: it parses arguments and prints an answer.

The first paragraph of a module's docstring is its summary in `--help`, and the rest follows its options.
"""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

from orchestrator.api.signals import STOP_SIGNALS
from orchestrator.model.errors import Refused, suggest
from orchestrator.process.system import BROKEN_PIPE, HANG_UP, reserve_standard_streams

_ABOUT = "Run YAML test suites on accelerators."
_EPILOG = """\
to begin:
  orchestrator new suite first      write a suite that passes
  orchestrator run first.yaml       run it; the reports go to results/
  orchestrator devices              see what else it could run on
  orchestrator COMMAND --help       a command's options

exit status:
  0  nothing failed                 2  refused input or usage
  1  a failure or an error          5  nothing ran"""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    reserve_standard_streams()
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed when Python started
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if "_ARGCOMPLETE" in os.environ:  # the shell is asking
        _command("completion").answer(build_parsers(_command_names())[0])
    gc.set_threshold(100_000)  # imports and batches of cases make many objects, but no cycles
    for number in STOP_SIGNALS:
        if number != HANG_UP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parsed = _parse(arguments)
        status: int = _command(parsed.command).execute(parsed)
    except Refused as refused:
        from orchestrator.report.text import clean

        print(clean(str(refused)), file=sys.stderr)
        status = 2
    except BrokenPipeError:
        status = 128 + BROKEN_PIPE
    except OSError as error:
        print(f"orchestrator: {error}", file=sys.stderr)
        status = 1
    try:
        sys.stdout.flush()
    except OSError:  # Python would otherwise fail on its own last flush, and change the exit status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # spares the interpreter a last search for garbage
    return status


def _command_names() -> list[str]:
    return sorted(file[:-3] for file in os.listdir(__path__[0]) if file.endswith(".py") and file[0] != "_")


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def build_parsers(names: Sequence[str]) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of the whole, and that of each of these commands."""
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    whole = argparse.ArgumentParser("orchestrator", description=_ABOUT, epilog=_EPILOG, **style)
    whole.add_argument("--version", action="store_true", help="print the version and exit")
    commands = whole.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name in names:
        summary, _, more = (_command(name).__doc__ or "").partition("\n\n")
        _command(name).add_arguments(commands.add_parser(name, help=summary, description=summary, epilog=more, **style))
    return whole, commands.choices


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    name = arguments[0] if arguments else ""
    try:
        if name not in _command_names():
            _without_command(arguments)
        # A command starts sooner without the others. Parsing by itself, it takes paths and options in any order.
        return build_parsers([name])[1][name].parse_intermixed_args(arguments[1:], argparse.Namespace(command=name))
    except SystemExit as stop:
        if stop.code == 2 and next((word for word in arguments if word in _command_names()), "") in ("run", "merge"):
            _command("run").after_misuse(arguments)
        raise


def _without_command(arguments: Sequence[str]) -> NoReturn:
    whole, commands = build_parsers(_command_names())
    if arguments and not arguments[0].startswith("-"):
        word = arguments[0]
        hint = f"; did you mean 'run {word}'?" if os.path.exists(word) else suggest(word, commands)
        whole.error(f"unknown command '{word}'{hint}")
    if any(word in commands for word in arguments):
        whole.error("the command comes first, and its options after it")
    if whole.parse_args(arguments).version:
        import importlib.metadata

        print(f"accel-orchestrator {importlib.metadata.version('accel-orchestrator')}")
        sys.exit(0)
    whole.exit(2, whole.format_help())
