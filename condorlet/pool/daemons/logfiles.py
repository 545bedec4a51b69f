"""The log files in the pool folder: writing and following them."""

import contextlib
import heapq
import logging
import os
import re
from collections.abc import Iterable, Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import BinaryIO

from condorlet.client.folder import PoolFolder

_MAX_BYTES = 10 << 20
_FORMAT = logging.Formatter("%(asctime)s.%(msecs)03d %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+")


class LogFile(RotatingFileHandler):
    """DIR/log/<name>.log. A full file becomes <name>.log.1, in place of the one before.

    A disk that is full or read-only costs log lines, and never stops a daemon.
    """

    def __init__(self, folder: PoolFolder, name: str) -> None:
        path = folder.log_of(name)
        super().__init__(path, "a", _MAX_BYTES, 1, encoding="utf-8", delay=True, errors="surrogateescape")
        self.setFormatter(_FORMAT)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()


class LogReader:
    """Reads a log's whole lines as they come, through its rotations."""

    def __init__(self, path: Path, label: str) -> None:
        self._path = path
        self._label = label
        self._file: BinaryIO | None = None
        self._unfinished = b""
        self._stamp = ""
        with contextlib.suppress(FileNotFoundError):
            self._file = path.with_name(f"{path.name}.1").open("rb")

    def new_lines(self) -> Iterator[tuple[str, str]]:
        """Each new line with its time stamp. The lines of a traceback have the stamp of its first."""
        for raw in self._lines():
            line = raw.decode(errors="surrogateescape")
            if stamp := _STAMP.match(line):
                self._stamp = stamp[0]
            yield self._stamp, self._label + line

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _lines(self) -> Iterator[bytes]:
        with contextlib.suppress(FileNotFoundError):
            if self._file is None or not os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()):
                newer = self._path.open("rb")
                yield from self._drain()
                self.close()
                self._file = newer
        yield from self._drain()

    def _drain(self) -> Iterator[bytes]:
        for piece in self._file or ():
            self._unfinished += piece
            if piece.endswith(b"\n"):
                yield self._unfinished
                self._unfinished = b""


def merged(readers: Iterable[LogReader]) -> Iterator[str]:
    """The new lines of several logs, in order of time."""
    return (
        line for _, line in heapq.merge(*(each.new_lines() for each in readers), key=lambda entry: entry[0])
    )
