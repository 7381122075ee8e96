"""The runtime reports success for a forward that the TPU failed. Only its log tells."""

import ctypes
import os
import re
import syslog

from orchestrator import DeviceError

_FAILURE = re.compile(rb"(run cmdbuf|submit dmabuf|wait dmabuf) failed.*")
_LOG = 2  # In a worker, stdout and stderr are one file, which can be read.
_libc = ctypes.CDLL(None)


def copy_syslog_to_stderr() -> None:
    """The simulator prints its messages, but a board's build sends them to syslog."""
    syslog.openlog(logoption=syslog.LOG_PERROR)


def log_size() -> int:
    return os.lseek(_LOG, 0, os.SEEK_END)


def check_log(start: int) -> None:
    _libc.fflush(None)
    end = log_size()
    if end < start:  # The supervisor has cut a long log short.
        start = 0
    if failure := _FAILURE.search(os.pread(_LOG, end - start, start)):
        raise DeviceError(f"the TPU did not run the model; the runtime says: {failure[0].decode(errors='replace')}")
