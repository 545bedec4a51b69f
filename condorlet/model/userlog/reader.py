"""Follows a user log as it grows, and hands out each event once all of it is written."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from condorlet.errors import CondorletError

# An event's other lines are indented, so that no text of a user's, such as a hold reason, passes for a head.
_HEAD = re.compile(rb"^(?=\d).*((\d{3}) \((\d{1,18})\.(-?\d{1,18})\.(-?\d{1,18})\)) \d", re.MULTILINE)
_END = re.compile(rb"^\.\.\.\r?\n", re.MULTILINE)
_BLOCK = 1 << 20
_LONGEST_EVENT = 16 << 20


class Event(NamedTuple):
    """One event of a user log."""

    kind: int
    """A JobEventType, or the number of a type that a later HTCondor has added."""
    cluster: int
    proc: int
    subproc: int
    text: str
    """The event as it is in the log, from the event's number to the line of dots, which is left out."""


class UserLog:
    """An open user log, and the place up to which it has been read."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._file = open(path, "rb", buffering=0)  # noqa: SIM115  (closed by __exit__)
        except OSError as error:
            raise CondorletError(f"Couldn't open {path}: {error.strerror}") from None
        self._unfinished = b""
        self._offset = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def new_events(self) -> Iterator[Event]:
        """The events that have been finished since the last call."""
        while block := self._file.read(_BLOCK):
            if self._offset == 0 and block.startswith((b"<", b"{")):
                raise CondorletError(f"{self.path} is in XML or JSON. Only plain user logs can be read.")
            self._offset += len(block)
            *texts, self._unfinished = _END.split(self._unfinished + block)
            yield from filter(None, map(_event, texts))
            if len(self._unfinished) > _LONGEST_EVENT:
                raise CondorletError(f"{self.path} is not a user log.")
        if self._file.seekable() and os.fstat(self._file.fileno()).st_size < self._offset:
            raise CondorletError(f"{self.path} was cut short while it was being read.")

    def all_events(self) -> Iterator[Event]:
        """The events of a log that is read only once. The last may lack its newline, as in a pasted copy."""
        is_empty = True
        for event in itertools.chain(self.new_events(), self._last_event()):
            is_empty = False
            yield event
        if is_empty and self._offset:
            raise CondorletError(f'{self.path} is not a user log: it has no event that a line of "..." ends.')

    def _last_event(self) -> Iterator[Event]:
        yield from events_in(self._unfinished)


def events_in(log: bytes) -> Iterator[Event]:
    """The finished events of a log that is at hand as a whole."""
    return filter(None, map(_event, _END.split(log + b"\n")[:-1]))


def _event(text: bytes) -> Event | None:
    # A writer that died leaves half an event, and the next one follows it with no dots between.
    heads = list(_HEAD.finditer(text))
    if not heads:
        return None
    kind, cluster, proc, subproc = map(int, heads[-1].groups()[1:])
    return Event(kind, cluster, proc, subproc, text[heads[-1].start(1) :].decode(errors="surrogateescape"))
