"""Runs one command, and says how it ended."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from typing import NamedTuple

from orchestrator import Command, SetupError

_KEPT_BYTES = 64 << 20
_SHOWN_CHARACTERS = 2000
_PATIENCE = 0.02  # seconds between looks at a silent process
_SIGNALS = {each.value: f"{each.name} ({signal.strsignal(each)})" for each in signal.Signals}
_NEVER_KILL = {
    signal.Signals[f"SIG{name}"] for name in ("CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH")
}
_SSH_FAILED = 255
# What OpenSSH prints when the fault is the connection's.
_NO_CONNECTION = re.compile(
    r"ssh: (connect to host|Could not resolve)|Connection (closed|reset) by \S+ port|closed by remote host"
    r"|client_loop: |kex_exchange_identification: |Timeout, server |Received disconnect from|during banner exchange"
)
_STOPPED = (124, 128 + signal.SIGKILL, 128 + signal.SIGTERM, -signal.SIGKILL, -signal.SIGTERM)  # 124 is `timeout`'s


class Finished(NamedTuple):
    words: list[str]
    status: int  # negative for a signal
    printed: str  # stdout and stderr together

    @property
    def signal(self) -> str | None:
        """The one that killed it, or a program that its shell ran."""
        if self.status < 0:
            return _SIGNALS.get(-self.status, f"signal {-self.status}")
        return None if self.status - 128 in _NEVER_KILL else _SIGNALS.get(self.status - 128)

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0])

    @property
    def is_ambiguous(self) -> bool:
        """ssh gives one status for a failed connection, a remote signal and a remote `return -1`."""
        return self.status == _SSH_FAILED and not _NO_CONNECTION.search(self.printed)

    @property
    def was_cut_off(self) -> bool:
        """Whether a program that it started on a board may have outlived it."""
        return self.status in _STOPPED or (self.status == _SSH_FAILED and not self.is_ambiguous)

    def __str__(self) -> str:
        relayed = f", a shell's report of {self.signal}" if self.signal else ""
        ending = f"was killed by {self.signal}" if self.status < 0 else f"exited with status {self.status}{relayed}"
        text = self.printed.strip()
        tail = text if len(text) <= _SHOWN_CHARACTERS else f"[...]{text[-_SHOWN_CHARACTERS:]}"
        return f"{self.program} {ending}\n$ {shlex.join(self.words)}\n{tail}".rstrip()


def execute(command: Command, *, echo: bool = True, limit: float | None = None) -> Finished:
    """With `echo`, what it prints reaches the case's log at once, so that a timeout shows it too.

    It is killed after `limit` seconds.
    """
    printed, start = bytearray(), time.monotonic()
    with _start(command) as process:
        assert process.stdout
        while True:
            if limit is not None and time.monotonic() - start > limit:
                process.kill()
            # A daemon that it starts, as adb does, keeps the pipe open: so its own end counts as well.
            ended = process.poll() is not None
            if select.select([process.stdout], [], [], 0 if ended else _PATIENCE)[0]:
                if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                    break
                printed += chunk
                del printed[:-_KEPT_BYTES]
                if echo:
                    sys.stdout.buffer.write(chunk)
            elif ended:
                break
    return Finished(command.words, process.returncode, printed.decode(errors="replace").replace("\r\n", "\n"))


def _start(command: Command) -> subprocess.Popen[bytes]:
    program = command.words[0]
    try:
        return subprocess.Popen(
            command.words,
            cwd=command.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except (OSError, ValueError) as error:
        hint = ""
        if "/" not in program and os.path.isfile(os.path.join(command.folder, program)):
            hint = f"; write ./{program}"
        elif " " in program:
            hint = "; no shell splits a command, so write each argument as an entry of the list"
        cause = getattr(error, "strerror", error)
        raise SetupError(f"cannot start '{program}' in {command.folder}: {cause}{hint}") from None
