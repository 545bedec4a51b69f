"""Gives a file that has arrived its final name, with the result of writing it in place as HTCondor does.

A rename is used wherever nobody could tell it from that, since a rename is all or nothing. Its calls block.
"""

import contextlib
import errno
import filecmp
import os
import stat
import sys

from condorlet.model.transfer import disk

_CHUNK = 1 << 20
_CANNOT_RENAME = (errno.EXDEV, errno.EBUSY, errno.EPERM)
"""From another file system, onto a mount point, or in a sticky folder."""


def put_in_place(temporary: str, path: str, *, may_be_repeat: bool) -> bool:
    """Give a temporary file's contents the final path. True if by renaming it. Raises OSError.

    The caller has resolved the links that may be followed, so one that is at `path` now is refused.
    """
    if not os.path.lexists(path):
        os.rename(temporary, path)
        return True
    try:
        # Only with O_CREAT does Linux refuse a file that a stranger has put in a folder such as /tmp.
        target = disk.open_plain(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW)
    except PermissionError:
        if may_be_repeat and filecmp.cmp(temporary, path, shallow=False):
            return False
        raise
    try:
        old, new = os.fstat(target), os.stat(temporary)
        if (
            os.path.dirname(temporary) == os.path.dirname(path)
            and old.st_nlink <= 1
            and (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)
            and _extended_attributes(target) == _extended_attributes(temporary)
        ):
            try:
                os.rename(temporary, path)
                return True
            except OSError as error:
                if error.errno not in _CANNOT_RENAME:
                    raise
        _overwrite(target, old.st_size, temporary, new.st_size)
        with contextlib.suppress(PermissionError):  # The file is someone else's.
            os.fchmod(target, stat.S_IMODE(new.st_mode))
        os.fsync(target)
        return False
    finally:
        os.close(target)


def _extended_attributes(file: int | str) -> dict[str, bytes]:
    """A file's extended attributes on Linux, where they also hold its ACL."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    return {}


def _overwrite(target: int, old_size: int, source: str, size: int) -> None:
    """Copy a file over the target. The added length comes first, so a full disk spares the old text."""
    with open(source, "rb") as file:

        def copy(start: int, end: int) -> None:
            for offset in range(start, end, _CHUNK):
                disk.write_all(target, os.pread(file.fileno(), min(_CHUNK, end - offset), offset), offset)

        try:
            copy(old_size, size)
        except OSError:
            os.ftruncate(target, old_size)
            raise
        copy(0, min(old_size, size))
        os.ftruncate(target, size)
