"""Appends each event to its user log exactly once, whenever the schedd may crash.

The text is committed with the change that it tells of, together with the file's size at that moment,
and appended afterwards. If it is unknown whether an append went through, the file from that offset on says.
"""

import logging
import math
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from condorlet.lang.text import as_bytes
from condorlet.runtime.clock import wall_time
from condorlet.schedd.userlog import event_log
from condorlet.schedd.userlog.event_log import EventLog

log = logging.getLogger(__name__)

_END = b"...\n"
_TIDY_WITHIN = 0.5
_SLOWEST_RETRY = 30.0
_GIVE_UP_AFTER = 3600.0


class Pending(NamedTuple):
    start: int
    text: bytes


class _FailedLog(NamedTuple):
    """A log whose pending text may have been appended already, wholly or in part."""

    since: float
    retry_at: float


class UserLogs:
    """The user logs that have text to be appended. `alive` is liveness time."""

    def __init__(
        self,
        stored: Mapping[str, Pending],
        site: EventLog | None = None,
        now: Callable[[], float] = wall_time,
    ) -> None:
        self._now = now
        self.event_log = site
        self._pending = dict(stored)
        self._troubles = dict.fromkeys(stored, _FailedLog(math.inf, -math.inf))
        self._fresh: set[str] = set()
        self._written: set[str] = set()
        """The logs whose pending text has been appended, but is still in the store."""

    def next_attention(self, alive: float) -> float:
        """When another commit is wanted, even an empty one."""
        tidying = alive + _TIDY_WITHIN if self._written else math.inf
        return (
            min(tidying, *(each.retry_at for each in self._troubles.values())) if self._troubles else tidying
        )

    def is_failing(self, path: str) -> bool:
        return path in self._troubles

    def prepare(self, entries: Mapping[str, list[str]]) -> dict[str, Pending | None]:
        """Take on new entries. Returns what to commit before calling `append`."""
        update: dict[str, Pending | None] = dict.fromkeys(self._written)
        self._written, self._fresh = set(), set(entries)
        for path, texts in entries.items():
            start, earlier = self._pending.get(path) or Pending(_size(path), b"")
            text = earlier + as_bytes("".join(texts))
            update[path] = self._pending[path] = Pending(start, text)
        return update

    def append(self, alive: float) -> dict[str, str]:
        """Write what is pending. Returns the logs whose new entries failed, each with the cause."""
        failures = {}
        for path, entry in list(self._pending.items()):
            trouble = self._troubles.get(path)
            if trouble and alive < trouble.retry_at and path not in self._fresh:
                continue
            try:
                if path == event_log.KEY and self.event_log:
                    self.event_log.append(entry.text, self._now(), may_repeat=trouble is not None)
                else:
                    _append(path, _unwritten(path, entry) if trouble else entry.text)
            except (OSError, ValueError) as error:
                if path in self._fresh:
                    failures[path] = getattr(error, "strerror", None) or str(error)
                since = min(trouble.since, alive) if trouble else alive
                if alive - since < _GIVE_UP_AFTER:
                    self._troubles[path] = _FailedLog(since, alive + min(alive - since + 0.1, _SLOWEST_RETRY))
                    continue
                log.error("gave up on %d bytes of events for %r: %s", len(entry.text), path, error)
            del self._pending[path]
            self._troubles.pop(path, None)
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
