"""Writes the parts of a transfer out as files. Its calls block."""

import contextlib
import errno
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from condorlet.model.transfer import disk
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_of, os_error
from condorlet.model.transfer.plan import LONGEST_PATH, components
from condorlet.proto.internal.files_pb2 import FilePart, Piece

# A large file is synced as it grows, durable or not: every other sync on that disk may have to wait for it.
_SYNC_EVERY = 16 << 20


@dataclass
class _File:
    name: str
    path: str
    descriptor: int
    size: int = 0
    synced: int = 0


class Unpacker(ABC):
    """Writes a transfer's files. One that fails is removed and the rest go on; `fault` is the first."""

    def __init__(self, *, durable: bool) -> None:
        self.fault: Fault | None = None
        self._durable = durable
        self._open: _File | None = None
        self._closed: list[_File] = []
        self._name = ""

    @abstractmethod
    def _place_file(self, name: str) -> str | None:
        """The path to write to, in a folder that exists. None throws the file away."""

    @abstractmethod
    def _place_folder(self, name: str, mode: int) -> None: ...

    @abstractmethod
    def _shown(self, name: str) -> str:
        """The path to name in a failure."""

    @abstractmethod
    def _arrived(self, name: str, path: str) -> None:
        """Called when a file has arrived whole."""

    def write(self, part: FilePart) -> None:
        for piece in part.pieces:
            if piece.name:
                self.close()
                self._name = os.fsdecode(piece.name)
            with self._noting_faults(self._name):
                try:
                    self._write(piece)
                except BaseException:
                    self.close()
                    raise
        if part.last:
            self.close()
        self._sync_closed_files()

    def close(self) -> None:
        """Drop a file that has not arrived whole."""
        if file := self._open:
            self._open = None
            with contextlib.suppress(OSError):
                os.close(file.descriptor)
            disk.remove(file.path)

    @contextlib.contextmanager
    def _noting_faults(self, name: str) -> Iterator[None]:
        try:
            yield
        except FILE_ERRORS as error:
            self.fault = self.fault or fault_of("writing to file", self._shown(name), error)
        except Fault as fault:
            self.fault = self.fault or fault

    def _write(self, piece: Piece) -> None:
        if piece.name and piece.folder:
            # Its owner must be able to fill it, and to clear it away.
            self._place_folder(self._name, piece.mode & 0o777 | stat.S_IRWXU)
        elif piece.name and (path := self._place_file(self._name)):
            self._open = _File(self._name, path, disk.create(path))
            os.fchmod(self._open.descriptor, piece.mode & 0o777 | stat.S_IRUSR)
        if not (file := self._open):
            return
        data = piece.data
        disk.write_all(file.descriptor, data, file.size)
        file.size += len(data)
        if not piece.more:
            self._open = None
            self._closed.append(file)
            try:
                os.close(file.descriptor)
            except OSError:
                disk.remove(self._closed.pop().path)
                raise
        elif file.size - file.synced >= _SYNC_EVERY:
            os.fsync(file.descriptor)
            file.synced = file.size

    def _sync_closed_files(self) -> None:
        """Sync a part's files together once all are written, which costs less than one at a time."""
        files, self._closed = self._closed, []
        for file in files:
            with self._noting_faults(file.name):
                try:
                    if self._durable and file.size:
                        disk.sync(file.path)
                except OSError:
                    disk.remove(file.path)
                    raise
                self._arrived(file.name, file.path)


class FolderUnpacker(Unpacker):
    """Writes straight into a folder of the pool's own, and never outside it."""

    def __init__(self, root: str, *, durable: bool) -> None:
        super().__init__(durable=durable)
        self.folders = {root: None}
        """Every folder written to, outermost first."""
        self.top_files: set[str] = set()
        self._root = root

    def _place_file(self, name: str) -> str:
        *parents, last = components(name)
        return os.path.join(self._enter(parents), last)

    def _place_folder(self, name: str, mode: int) -> None:
        os.chmod(self._enter(components(name)), mode)

    def _shown(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _arrived(self, name: str, path: str) -> None:
        if "/" not in name:
            self.top_files.add(name)

    def _enter(self, parts: list[str]) -> str:
        if len(path := "/".join([self._root, *parts])) > LONGEST_PATH:
            raise os_error(errno.ENAMETOOLONG)
        folder = path
        new = []
        while folder not in self.folders:
            new.append(folder)
            folder = folder.rpartition("/")[0]
        for folder in reversed(new):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
            if not stat.S_ISDIR(os.lstat(folder).st_mode):
                raise os_error(errno.ENOTDIR)
            self.folders[folder] = None
        return path
