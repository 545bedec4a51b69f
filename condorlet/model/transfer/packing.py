"""Reads files and folders into the parts of a transfer. Its calls block."""

import errno
import os
import posixpath
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator

from condorlet.model.transfer.disk import open_plain
from condorlet.model.transfer.faults import FILE_ERRORS, Fault, fault_of, os_error
from condorlet.model.transfer.plan import Limit, Source
from condorlet.proto.internal.files_pb2 import FilePart

PART_BYTES = 1 << 20
PART_PIECES = 256
PART_SECONDS = 5.0
"""On a slow disk a part leaves before it is full, so that the receiver sees the transfer advance."""


def pack(
    sources: Iterable[Source],
    limit: Limit | None,
    *,
    keep_going: bool,
    vet: Callable[[int], None] = lambda descriptor: None,
    divert: Callable[[Source, bool], bool] = lambda source, folder: False,
) -> Generator[FilePart, None, None]:
    """The parts of a transfer, each read when it is asked for. The last one tells of the first failure.

    With `keep_going`, what can be sent is sent in spite of a failure. `vet` sees each file and folder
    once it is open, and may refuse it with an OSError. Then `divert` may say that it goes some other way.
    """
    packer = _Packer(limit, vet, divert)
    first: Fault | None = None
    unread = 0
    try:
        for source in sources:
            pending = [(source, True)]
            while pending and (keep_going or not first):
                item, listed = pending.pop()
                try:
                    children = yield from packer.add(item, listed)
                    pending += [(child, False) for child in reversed(children)]
                except FILE_ERRORS as error:
                    first = first or fault_of("reading from file", item.path, error)
                    unread += 1
                except Fault as fault:
                    first = first or fault
    except Fault as fault:
        first = first or fault
    packer.part.last = True
    if first:
        packer.part.failure.CopyFrom(first.message())
        packer.part.failure.unread = 0 if first.code else unread
    yield packer.part


def size_of(part: FilePart) -> int:
    return sum(len(piece.data) for piece in part.pieces)


class _Packer:
    def __init__(
        self, limit: Limit | None, vet: Callable[[int], None], divert: Callable[[Source, bool], bool]
    ) -> None:
        self.part = FilePart()
        self._vet = vet
        self._divert = divert
        self._room = PART_BYTES
        self._due = time.monotonic() + PART_SECONDS
        self._limit = limit
        self._counted = 0

    def add(self, source: Source, listed: bool) -> Generator[FilePart, None, list[Source]]:
        """Add a file or a folder, yielding the parts that fill up. Returns what the folder holds."""
        try:
            status = os.stat(source.path)
        except FileNotFoundError:
            if listed or not os.path.islink(source.path):
                raise
            return []  # HTCondor passes over a link in a folder that leads nowhere.
        if stat.S_ISDIR(status.st_mode):
            # With a trailing slash the path is not that of the link, so the contents are sent.
            if os.path.islink(source.path):
                raise os_error(errno.EISDIR, "symbolic links to folders cannot be transferred")
            names = self._names_in(source.path)
            if source.name and not self._divert(source, True):
                yield from self._make_room()
                self.part.pieces.add(name=os.fsencode(source.name), folder=True, mode=status.st_mode & 0o777)
            return [
                source._replace(
                    path=posixpath.join(source.path, name), name=posixpath.join(source.name, name)
                )
                for name in names
            ]
        if listed or not stat.S_ISSOCK(status.st_mode):
            yield from self._add_file(source)
        return []

    def _names_in(self, folder: str) -> list[str]:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._vet(descriptor)
            return sorted(os.listdir(descriptor))
        finally:
            os.close(descriptor)

    def _add_file(self, source: Source) -> Iterator[FilePart]:
        descriptor = open_plain(source.path, os.O_RDONLY)
        try:
            self._vet(descriptor)
            if self._divert(source, False):
                return
            status = os.fstat(descriptor)
            self._count(source, status.st_size)
            name, left = os.fsencode(source.name), status.st_size
            while name or left:
                yield from self._make_room()
                data = os.read(descriptor, min(left, self._room))
                if left and not data:
                    raise os_error(errno.EIO, "the file shrank while it was being sent")
                left -= len(data)
                self._room -= len(data)
                piece = self.part.pieces.add(
                    name=name, mode=status.st_mode & 0o777, data=data, more=left > 0, restored=source.restored
                )
                if name:
                    piece.modified, name = status.st_mtime, b""
        finally:
            os.close(descriptor)

    def _make_room(self) -> Iterator[FilePart]:
        pieces = len(self.part.pieces)
        if not self._room or pieces >= PART_PIECES or (pieces and time.monotonic() > self._due):
            full, self.part, self._room = self.part, FilePart(), PART_BYTES
            yield full
            self._due = time.monotonic() + PART_SECONDS

    def _count(self, source: Source, size: int) -> None:
        if (limit := self._limit) is None or not source.counted:
            return
        if self._counted + size > limit.megabytes << 20:
            raise Fault(
                f"sending file {source.path}: its {size} bytes take the total past "
                f"{limit.command} = {limit.megabytes}",
                0,
                limit.code,
            )
        self._counted += size
