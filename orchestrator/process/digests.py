"""Digests of files' contents. A large file is read once, and from then on known by its inode and times."""

import contextlib
import os
import stat
import time

import xxhash

from orchestrator.process.scratch import cache_folder

UNREADABLE = "unreadable"
CHANGING = "changing"  # in place of the digest of a file that had several contents while it was in use

LINK = "->"  # after a link's path, this stands for where the link leads, as opposed to what is there
_LARGE = 16 << 20
_SETTLED = 2  # seconds: a write within the same tick of a coarse clock would leave the times as they are
_LENGTH = 32


def stamp_of(file: str) -> tuple[int, ...] | None:
    """A value that any write to the file changes, even one that is undone later. None if there is no such file."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_of(file: str) -> str:
    """A digest of a file's name and contents, or of the names in a folder."""
    try:
        if file.endswith(LINK):
            return xxhash.xxh3_128_hexdigest(os.fsencode(os.readlink(file.removesuffix(LINK))))
        status = os.stat(file)
        if stat.S_ISDIR(status.st_mode):
            return xxhash.xxh3_128_hexdigest(os.fsencode("/".join(sorted({*os.listdir(file)} - {"__pycache__"}))))
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would take its data, or wait for ever
            return CHANGING
        if status.st_size < _LARGE or time.time() - status.st_ctime < _SETTLED:
            return _read(file)
        return _remembered(file, f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} ")
    except OSError:
        return UNREADABLE


def _read(file: str) -> str:
    # The name counts too, since tensor files in a folder are bound by it.
    total = xxhash.xxh3_128(os.fsencode(os.path.basename(file)) + b"\0")
    with open(file, "rb", buffering=0) as stream:
        while chunk := stream.read(1 << 18):
            total.update(chunk)
    return total.hexdigest()


def _remembered(file: str, stamp: str) -> str:
    entry = cache_folder() / "digests" / xxhash.xxh3_128_hexdigest(os.fsencode(os.path.abspath(file)))
    with contextlib.suppress(OSError):
        if (known := entry.read_text()).startswith(stamp) and len(known) == len(stamp) + _LENGTH:
            return known.removeprefix(stamp)
    digest = _read(file)
    with contextlib.suppress(OSError):  # without a cache it is only slower
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(stamp + digest)
    return digest
