"""Notices that a running pool's folder, or Ray's temporary one, is no longer what the pool started with."""

import asyncio
import contextlib
import fcntl
import os
import socket
from collections.abc import Callable, Iterable
from pathlib import Path

from condorlet.client.folder import PoolFolder, lost

LOOK_INTERVAL = 0.25
"""Seconds. A look is a few calls of stat, which unlike inotify also sees what another host does."""


class VitalFiles:
    """Files that must stay the very ones that they were."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._known: dict[Path, os.stat_result] = {}
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                self._known[path] = path.stat()

    def loss(self) -> str:
        """What has become of the first that is not there, if any."""
        fates = ((path, _fate(path, status)) for path, status in self._known.items())
        return next((f"{path} was {fate}" for path, fate in fates if fate), "")

    def touch(self) -> None:
        """Cleaners of temporary folders go by age."""
        for path in self._known:
            with contextlib.suppress(OSError):
                os.utime(path)


def _fate(path: Path, earlier: os.stat_result | None) -> str:
    """With no `earlier` status, any file of that name will do."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return "deleted"
    except OSError:  # a file server that is away has taken nothing
        return ""
    return "" if earlier is None or os.path.samestat(status, earlier) else "replaced"


class FolderWatch:
    """Watches one pool's folder, and answers the commands that ask after it through `client.folder.lost`."""

    def __init__(self, folder: PoolFolder) -> None:
        self._folder = folder
        self._record = folder.supervisor_file.read_bytes()
        self._descriptor = os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY)
        # Read once: on NFS the descriptor goes stale when another host deletes the folder.
        self._status = os.fstat(self._descriptor)
        with contextlib.suppress(OSError):  # systemd-tmpfiles spares a locked folder
            fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self._lock = VitalFiles([folder.lock])
        self._vital = VitalFiles([folder.stop_pipe])
        self._rewritten = [folder.manifest]
        self._is_stopping = False
        self._loss = ""
        self._callers: list[socket.socket] = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._looking: asyncio.Task[None] | None = None

    def start(self, on_loss: Callable[[], object]) -> None:
        self._looking = asyncio.create_task(self._look(on_loss))
        # A container that shares our network may have the same path, and so the name.
        with contextlib.suppress(OSError):
            self._listener.bind(lost.socket_name(self._folder.path))
            self._listener.listen()
            self._listener.setblocking(False)
            asyncio.get_running_loop().add_reader(self._listener, self._answer)

    def pool_is_up(self) -> None:
        folder = self._folder
        self._vital.add([folder.daemons, folder.secrets, folder.sockets, folder.orders_socket])
        self._vital.add([folder.state_of("schedd"), *folder.daemons.glob("*/*.sqlite")])
        self._rewritten.append(folder.endpoints_file)

    def pool_is_stopping(self) -> None:
        """It now removes some of the files itself."""
        self._is_stopping = True

    def loss(self) -> str:
        """What has happened to the folder, as a clause; empty if nothing has. A loss is for good."""
        self._loss = self._folder_loss() or self._loss or self._lock.loss() or self._file_loss()
        return self._loss

    def moved_to(self) -> PoolFolder | None:
        if not _fate(self._folder.path, self._status):
            return None
        path = Path(os.readlink(f"/proc/self/fd/{self._descriptor}"))
        return None if _fate(path, self._status) else PoolFolder(path)

    def close(self) -> None:
        """Call it once nothing of the pool is left. Those who wait for its end then go on."""
        if self._looking is not None:
            self._looking.cancel()
        asyncio.get_running_loop().remove_reader(self._listener)
        for connection in (self._listener, *self._callers):
            connection.close()
        os.close(self._descriptor)

    def _folder_loss(self) -> str:
        if not (fate := _fate(self._folder.path, self._status)):
            return ""
        return (
            f"Its folder was moved to {moved.path}"
            if (moved := self.moved_to())
            else f"Its folder was {fate}"
        )

    def _file_loss(self) -> str:
        if self._is_stopping:
            return ""
        record = self._folder.supervisor_file
        for path in (*self._rewritten, record):
            if fate := _fate(path, None):
                return f"{path} was {fate}"
        with contextlib.suppress(OSError):
            # As by a backup that is copied over the folder, or by a start on a host that misses our lock.
            if record.read_bytes() != self._record:
                return f"{record} was overwritten"
        return self._vital.loss()

    async def _look(self, on_loss: Callable[[], object]) -> None:
        while not self.loss():
            await asyncio.sleep(LOOK_INTERVAL)
        on_loss()

    def _answer(self) -> None:
        with contextlib.suppress(OSError):
            connection, _ = self._listener.accept()
            if lost.peer_of(connection)[1] == os.geteuid() and (loss := self.loss()):
                self._callers.append(connection)
                connection.send(os.fsencode(loss))
            else:
                connection.close()
