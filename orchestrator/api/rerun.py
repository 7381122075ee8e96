"""The command that runs one case of a run again."""

import os
import shlex

from orchestrator.api.options import RunOptions
from orchestrator.model.case import Case
from orchestrator.model.selection import Selection
from orchestrator.suite.sweep import Sweep


def rerun_command(sweep: Sweep, case: Case, selection: Selection, options: RunOptions) -> str:
    words = ["orchestrator", "run", f"./{sweep.file}" if sweep.file.startswith("-") else sweep.file]

    def add(flag: str, value: object) -> None:
        words.extend([f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)])

    add("--case", case.id)
    if selection.devices:
        add("-d", case.device)
    for setting in selection.settings:
        if setting.partition("=")[0].strip() in sweep.template.constants:
            add("--set", setting)
    words += selection.lab_options()
    if options.seed:
        add("--seed", options.seed)
    if options.baseline:
        add("--baseline", options.baseline)
    if options.scheduler:
        add("--scheduler", options.scheduler)
        for path in options.depends_on:
            add("--depends-on", path)
    if options.strict:
        words.append("--strict")
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """What cannot be printed, such as a file name that is not UTF-8, is written as bytes, in the shell's $'...'."""
    if word.isprintable():
        return shlex.quote(word)
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(word))
    return f"$'{''.join(spelled)}'"
