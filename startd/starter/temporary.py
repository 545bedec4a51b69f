"""A job's files in the host's temporary folders, where it has a uid of its own and no mounts of its own."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator

from condorlet.trees import files_below, remove_tree

ON_DISK = ("/tmp", "/var/tmp")
IN_MEMORY = ("/dev/shm",)


def kib_of(uid: int, folders: Iterable[str]) -> int:
    blocks = 0
    for path, status in _entries(uid, folders):
        below = files_below(path) if stat.S_ISDIR(status.st_mode) else [(path, status)]
        blocks += sum(each.st_blocks for _, each in below)
    return blocks // 2


def remove(uid: int) -> None:
    """Call this with the rights of that uid."""
    for path, _ in list(_entries(uid, (*ON_DISK, *IN_MEMORY))):
        remove_tree(path)


def _entries(uid: int, folders: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if (status := entry.stat(follow_symlinks=False)).st_uid == uid:
                        yield entry.path, status
