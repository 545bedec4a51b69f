"""A snapshot of a daemon's folder of files, which a backup takes while the daemon runs.

The backup locks the snapshot's folder, reads the daemon's database, and then hard-links each file
into the snapshot. While the lock is held, the daemon links whatever it is about to delete. So the snapshot
has every file that the database named when it was read, and neither side waits for the other.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from condorlet.runtime.files import is_locked
from condorlet.trees import remove_tree


class Snapshot:
    def __init__(self, source: Path) -> None:
        self._source = source
        # The name is no longer than "spool", so every path that fits there fits here.
        self.folder = source.with_name("saved")

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Begin a snapshot. What the daemon deletes during the block stays in it."""
        self.remove()
        self.folder.mkdir()
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def add(self, top: Path) -> None:
        """Link the files in a folder of the source. One that goes meanwhile was linked by who deleted it."""
        within = top.relative_to(self._source)
        (self.folder / within.parent).mkdir(parents=True, exist_ok=True)
        pending = [within]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(FileNotFoundError), os.scandir(self._source / folder) as entries:
                (self.folder / folder).mkdir(exist_ok=True)
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(folder / entry.name)
                    else:
                        with contextlib.suppress(FileExistsError, FileNotFoundError):
                            os.link(entry.path, self.folder / folder / entry.name, follow_symlinks=False)

    def discard(self, top: Path) -> None:
        """The daemon's way to delete a folder of the source. If a snapshot cannot have it, it stays."""
        with contextlib.suppress(OSError):
            if is_locked(self.folder) and top.is_dir():
                self.add(top)
            remove_tree(top)

    def remove(self) -> None:
        remove_tree(self.folder)
