"""Blocking file operations, and the way to run them beside the event loop."""

import asyncio
import contextlib
import errno
import os
import stat
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from condorlet.lang.submit.writable import is_kept_from_root
from condorlet.model.transfer.faults import os_error

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_NULL_DEVICE = os.makedev(1, 3)


async def in_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run `work` in a thread. A cancellation waits for it, so that cleaning up never races with it."""
    future = asyncio.get_running_loop().run_in_executor(None, work, *arguments)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        while not future.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        raise


def is_null(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == _NULL_DEVICE


def require_plain(status: os.stat_result) -> None:
    """Raise for anything but a regular file or the null device, since it could block or never end."""
    if stat.S_ISDIR(status.st_mode):
        raise os_error(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode) and not is_null(status):
        raise os_error(errno.EINVAL, "pipes, sockets and devices cannot be transferred")


def open_plain(path: str, flags: int) -> int:
    """Open a regular file or the null device. Looks first, since merely opening a device can have effects."""
    with contextlib.suppress(FileNotFoundError):
        require_plain(status := os.stat(path))
        if flags & (os.O_WRONLY | os.O_RDWR) and is_kept_from_root(status):
            raise os_error(errno.EACCES)
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    try:
        require_plain(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def why_not_writable(folder: str) -> OSError:
    return os_error(errno.EROFS if os.statvfs(folder).f_flag & os.ST_RDONLY else errno.EACCES)


def create(path: str) -> int:
    """Open a new file in place of any that has the name. Never writes through a link."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, 0o600)
    except FileExistsError:
        os.unlink(path)
        return os.open(path, flags, 0o600)


def write_all(descriptor: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def sync(path: str) -> None:
    """Put a file's contents, or a folder's names, on disk."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some file systems have no way to sync a folder.
            raise
    finally:
        os.close(descriptor)


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
