"""Appends each event to its user log exactly once, whenever the schedd may crash.

The text is committed with the change that it tells of, together with the file's size at that moment,
and appended afterwards. If it is unknown whether an append went through, the file from that offset on says.
"""

import errno
import os
from collections.abc import Mapping
from typing import NamedTuple

_END = b"...\n"
_MAY_PASS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EIO, errno.EACCES, errno.EMFILE}


class Pending(NamedTuple):
    start: int
    text: bytes


class UserLogs:
    def __init__(self, stored: Mapping[str, Pending]) -> None:
        self._pending = dict(stored)
        self._doubtful = set(stored)
        """Those that may have been appended already, wholly or in part."""
        self._written: set[str] = set()
        """Done with, but still in the store."""

    @property
    def unfinished(self) -> bool:
        return bool(self._pending or self._written)

    def prepare(self, entries: Mapping[str, list[str]]) -> dict[str, Pending | None]:
        """Take on new entries. Returns what to commit before calling `append`."""
        update: dict[str, Pending | None] = dict.fromkeys(self._written)
        self._written = set()
        for path, texts in entries.items():
            start, earlier = self._pending.get(path) or Pending(_size(path), b"")
            text = earlier + "".join(texts).encode(errors="backslashreplace")
            update[path] = self._pending[path] = Pending(start, text)
        return update

    def append(self) -> dict[str, str]:
        """Write what is pending. Returns the logs that have newly failed, each with the cause."""
        failures = {}
        for path, entry in list(self._pending.items()):
            try:
                _append(path, _unwritten(path, entry) if path in self._doubtful else entry.text)
            except (OSError, ValueError) as error:
                failures[path] = getattr(error, "strerror", None) or str(error)
                if getattr(error, "errno", None) in _MAY_PASS:
                    self._doubtful.add(path)
                    continue
            del self._pending[path]
            self._doubtful.discard(path)
            self._written.add(path)
        return failures


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return 0


def _append(path: str, text: bytes) -> None:
    # Not blocking, so that a FIFO named as the log cannot hang the schedd.
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY, 0o664)
    try:
        rest = memoryview(text)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)


def _unwritten(path: str, entry: Pending) -> bytes:
    """The part of the text that the file lacks. Another program may have appended to it meanwhile."""
    if not os.path.isfile(path):
        return entry.text
    with open(path, "rb") as log:
        log.seek(entry.start)
        tail = log.read()
    done = position = 0
    for event in entry.text.split(b"\n" + _END)[:-1]:
        event += b"\n" + _END
        found = tail.find(event, position)
        if found < 0:
            torn = tail[position:].rpartition(b"\n" + _END)[2]
            return entry.text[done + (len(torn) if event.startswith(torn) else 0) :]
        done, position = done + len(event), found + len(event)
    return b""
