"""Notices that a running pool's folder, or Ray's temporary one, is no longer what the pool started with."""

import contextlib
import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

from condorlet.client.folder import PoolFolder

POLL_INTERVAL = 0.25
"""Seconds. A poll is a few calls of stat, which unlike inotify also sees what another host does."""


class WatchedFiles:
    """Files and folders that must stay the very ones that they were.

    Each is held open, so that a file system cannot give its inode's number to another that takes its name.
    """

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._known: dict[Path, os.stat_result] = {}
        self._descriptors: list[int] = []
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                self._descriptors.append(descriptor := os.open(path, os.O_PATH))
                self._known[path] = os.fstat(descriptor)

    def loss(self) -> str:
        """What has become of the first file that is gone, as a clause; empty if none is."""
        changes = ((path, _change(path, status)) for path, status in self._known.items())
        return next((f"{path} was {change}" for path, change in changes if change), "")

    def touch(self) -> None:
        """Make the files look new, since cleaners of temporary folders go by age."""
        for path in self._known:
            with contextlib.suppress(OSError):
                os.utime(path)

    def close(self) -> None:
        """Stop watching the files."""
        self._known.clear()
        while self._descriptors:
            os.close(self._descriptors.pop())


def _change(path: Path, earlier: os.stat_result | None) -> str:
    """Whether a file was deleted or replaced, in that word. With no `earlier`, any of that name will do."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return "deleted"
    except OSError:  # a file server that is away has taken nothing
        return ""
    return "" if earlier is None or os.path.samestat(status, earlier) else "replaced"


class FolderWatch:
    """Tells whether a pool still has its folder, and the files in it that it cannot do without."""

    def __init__(self, folder: PoolFolder) -> None:
        self._folder = folder
        self._record = folder.supervisor_file.read_bytes()
        self._descriptor = os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY)
        # Read once: on NFS the descriptor goes stale when another host deletes the folder.
        self._status = os.fstat(self._descriptor)
        with contextlib.suppress(OSError):  # systemd-tmpfiles spares a locked folder
            fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self._lock = WatchedFiles([folder.lock])
        self._files = WatchedFiles()
        self._rewritten = [folder.manifest]
        self._is_stopping = False
        self._loss = ""

    def pool_is_up(self) -> None:
        """Watch the files that the pool's start has made, too."""
        folder = self._folder
        self._files.add([folder.daemons, folder.secrets, folder.sockets, folder.control_socket])
        self._files.add([folder.state_of("schedd"), *folder.daemons.glob("*/*.sqlite")])
        self._rewritten.append(folder.endpoints_file)

    def pool_is_stopping(self) -> None:
        """Watch only the folder and its lock from now on: the pool removes some of the files itself."""
        self._is_stopping = True
        self._files.close()

    def loss(self) -> str:
        """What has happened to the folder, as a clause; empty if nothing has. A loss is for good."""
        self._loss = self._folder_loss() or self._loss or self._lock.loss() or self._file_loss()
        return self._loss

    def moved_to(self) -> PoolFolder | None:
        if not _change(self._folder.path, self._status):
            return None
        path = Path(os.readlink(f"/proc/self/fd/{self._descriptor}"))
        return None if _change(path, self._status) else PoolFolder(path)

    def close(self) -> None:
        self._lock.close()
        self._files.close()
        os.close(self._descriptor)

    def _folder_loss(self) -> str:
        if not (change := _change(self._folder.path, self._status)):
            return ""
        moved = self.moved_to()
        return f"Its folder was moved to {moved.path}" if moved else f"Its folder was {change}"

    def _file_loss(self) -> str:
        if self._is_stopping:
            return ""
        record = self._folder.supervisor_file
        for path in (*self._rewritten, record):
            if change := _change(path, None):
                return f"{path} was {change}"
        with contextlib.suppress(OSError):
            # As by a backup that is copied over the folder, or by a start on a host that misses our lock.
            if record.read_bytes() != self._record:
                return f"{record} was overwritten"
        return self._files.loss()
