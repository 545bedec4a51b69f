"""What a real pool needs of its machine: Linux, and room on two disks."""

import contextlib
import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from condorlet.errors import CondorletError, InputError
from condorlet.pool.folder.layout import AlreadyRunning

_ROOM = 2 << 20
"""Bytes: more than a start writes, in the pool's folder or in Ray's."""
_FILES = 100


def require_linux() -> None:
    if (
        sys.platform != "linux"
        or not hasattr(os, "sched_getaffinity")
        or not os.path.exists("/proc/self/stat")
    ):
        raise CondorletError(
            "A real pool needs Linux with /proc, so on this machine use `condorlet check` "
            "or the testing kit's simulated engine."
        )


def lack_of_room(folder: Path) -> str:
    """Why the folder's disk is too full for a start; empty if it is not. A test write also meets quotas."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    try:
        if (disk := os.statvfs(existing)).f_files and disk.f_ffree < _FILES:
            return "no more files can be made on it"
        with tempfile.TemporaryFile(dir=existing) as probe:
            probe.write(os.urandom(_ROOM))  # zeros could be compressed away
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return os.strerror(error.errno)
    return ""


@contextlib.contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Blame a failure on the disk if that is full: SQLite, gRPC and Ray seldom say so themselves."""
    try:
        yield
    except (CondorletError, OSError) as error:
        if isinstance(error, InputError | AlreadyRunning) or not (lack := lack_of_room(folder)):
            raise
        raise CondorletError(
            f"The pool cannot start: the disk that holds {folder} is full ({lack}).\n"
            f"  Make room there, or use a folder on another disk.\n  What failed: {error}"
        ) from None
