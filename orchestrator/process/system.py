"""Every call of the core that only POSIX systems have."""

import contextlib
import faulthandler
import fcntl
import functools
import os
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

# Set in each worker and inherited by all that it starts, so that strays can be found.
WORKER_MARK = "ORCHESTRATOR_WORKER"
HANG_UP, BROKEN_PIPE = signal.SIGHUP, signal.SIGPIPE


def reserve_standard_streams() -> None:
    """Point the closed ones at the null device, or a pipe that got such a number would be taken for one."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def scratch_file() -> int:
    """A file without a name. It appends, so that several writers never overwrite each other, and any may truncate."""
    if hasattr(os, "memfd_create"):  # which a full disk cannot harm
        descriptor = os.memfd_create("orchestrator")
    else:
        import tempfile

        descriptor, path = tempfile.mkstemp(prefix="orchestrator-")
        os.unlink(path)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


def pipe() -> tuple[int, int]:
    """A pipe with room for a whole batch of cases or results."""
    reader, writer = os.pipe()
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # the system may cap the size
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 18)
    return reader, writer


def start_group(
    words: Sequence[str], env: Mapping[str, str], log: int, lifeline: int, *kept: int, folder: str | None = None
) -> "subprocess.Popen[bytes]":
    """In a process group of its own, which the kernel kills once the pipe `lifeline` has lost its writer."""
    process = subprocess.Popen(
        words,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=(lifeline, *kept),
        start_new_session=True,
    )
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -process.pid)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    return process


def wait_for(readers: Iterable[int], writers: Iterable[int], milliseconds: int) -> None:
    """Until one of these pipes is ready, at most."""
    poll = select.poll()
    for pipes, event in ((readers, select.POLLIN), (writers, select.POLLOUT)):
        for each in pipes:
            poll.register(each, event)
    poll.poll(milliseconds)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    return os.pread(descriptor, size, offset)


def after_fork(in_child: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=in_child)


def spare_group(reader: int) -> None:
    """Let a group of `start_group` outlive its lifeline."""
    fcntl.fcntl(reader, fcntl.F_SETFL, 0)


def kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def kill_marked(mark: str) -> None:
    """Kill the processes whose mark starts so: a worker's descendants that have left its process group."""
    wanted = f"{WORKER_MARK}={mark}".encode()
    for process in filter(str.isdigit, os.listdir("/proc")) if sys.platform == "linux" else ():
        with contextlib.suppress(OSError), open(f"/proc/{process}/environ", "rb") as environment:
            if wanted in environment.read():
                os.kill(int(process), signal.SIGKILL)


def enable_tracebacks() -> None:
    """Print this process's stack on a crash and on `request_traceback`, even from inside native code."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # chained to the default action, which ends the process


def request_traceback(process: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(process, signal.SIGUSR1)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    hint = ", which the system also sends when memory runs out" if name == "SIGKILL" else ""
    return f"was killed by {name} ({signal.strsignal(-status)}){hint}"


@contextlib.contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Hold a folder against other processes. Raises `BlockingIOError` if it is taken and `wait` is false."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def hold_shared(folder: Path) -> None:
    """Keep `locked` from taking a folder for as long as this process lives."""
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)


def lock_folder() -> Path:
    """One that all users of a host share, whatever their `TMPDIR` is."""
    return Path(os.environ.get("ORCHESTRATOR_LOCKS") or "/tmp").absolute()


def try_lock(path: Path) -> int | None:
    """Lock a file against every user's processes until `unlock` or this one's death. None if it is taken."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
    except FileExistsError:
        try:
            # Without O_CREAT, which Linux may forbid for another user's file in /tmp.
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (FileNotFoundError, PermissionError):  # its holder is just removing it, or just making it
            return None
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
    os.close(descriptor)
    return None


def unlock(path: Path, descriptor: int) -> None:
    with contextlib.suppress(OSError):  # another user's file stays, and serves again
        path.unlink()
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked copy of this process may have it open too
    os.close(descriptor)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@functools.cache
def usable_memory() -> int:
    """The machine's memory in bytes, or its container's if that is less."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def descriptor_usage() -> dict[str, tuple[int, int]]:
    """About how many file descriptors this process has open, and how many it may have."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        os.close(lowest_free := os.dup(2))
    except OSError:
        lowest_free = limit
    return {} if limit == resource.RLIM_INFINITY else {"file descriptors": (lowest_free, limit)}


def memory_usage() -> dict[str, tuple[int, int]]:
    """For each sort of memory that is limited, the bytes that this process uses and those that it may use."""
    usage = {}
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb") as figures:
        mapped, resident, *_, data, _ = (int(pages) * resource.getpagesize() for pages in figures.read().split())
        usage["memory"] = resident, max(usable_memory() // usable_cores(), 4 << 30)
        for name, used, kind in (("address space", mapped, resource.RLIMIT_AS), ("data", data, resource.RLIMIT_DATA)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                usage[name] = used, limit
    return usage
