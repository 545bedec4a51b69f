"""`htcondor2.JobEventLog` and `htcondor2.JobEvent`."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import weakref
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Self

from condorlet.bindings import backend
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.enums import JobEventType
from condorlet.bindings.errors import HTCondorException, reported_as, require
from condorlet.client.client import Client
from condorlet.client.followed_log import FollowedLog
from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.reader import Event

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25


class JobEvent(Mapping[str, Any]):
    """One event's attributes, by case-insensitive name. `str()` gives its text."""

    def __init__(self, event: Event, this_year: int) -> None:
        ad, self._timestamp = event_ad(event, this_year)
        self._event, self._ad = event, ClassAd._of(ad)

    @property
    def type(self) -> JobEventType:
        return JobEventType(self._event.kind)

    @property
    def cluster(self) -> int:
        return self._event.cluster

    @property
    def proc(self) -> int:
        """-1 for an event of the whole cluster."""
        return self._event.proc

    @property
    def timestamp(self) -> int:
        return self._timestamp

    def __getitem__(self, key: str) -> Any:
        return self._ad[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __repr__(self) -> str:
        ids = f"cluster={self.cluster}, proc={self.proc}"
        return f"JobEvent(type={self._event.kind}, {ids}, timestamp={self.timestamp})"

    def __str__(self) -> str:
        return self._event.text


class JobEventLog:
    """An iterator over a user log. It keeps its place when it stops, and when it is pickled."""

    def __init__(self, filename: str) -> None:
        require(filename, str, "filename")
        if not filename:
            raise ValueError("filename cannot be empty")
        self._path = path = os.path.abspath(filename)
        self._year = datetime.fromtimestamp(backend.current().now()).year
        self._deadline = math.inf
        self._given = 0
        self._ready: Iterator[Event] = iter(())
        made_for = backend.current()
        selected = made_for.target()

        def connect() -> Client:
            pool = backend.current(made_for)
            return pool.client(pool.target_of.get(path, selected))

        stack = contextlib.ExitStack()
        with reported_as(HTCondorException):
            self._log = stack.enter_context(FollowedLog(path, connect, follows=lambda cluster: True))
        # Programs seldom close a log, and HTCondor's bindings do not ask them to.
        self._closing = weakref.finalize(self, stack.close)

    def events(self, stop_after: int | None = None) -> Self:
        """Return the log, set to stop once it has caught up and this many seconds have passed.

        With None it never stops.
        """
        if stop_after is None:
            self._deadline = math.inf
        else:
            require(stop_after, int, "stop_after")
            self._deadline = backend.current().liveness_time() + stop_after
        return self

    def close(self) -> None:
        self._closing()

    def __enter__(self) -> Self:
        return self.events()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JobEvent:
        pool, pause = backend.current(), _FIRST_PAUSE
        with reported_as(HTCondorException):
            while self._closing.alive:
                if event := self._next_written():
                    return JobEvent(event, self._year)
                if (left := self._deadline - pool.liveness_time()) <= 0:
                    break
                pool.pause(max(min(pause, left), _FIRST_PAUSE))
                pause = min(2 * pause, _LONGEST_PAUSE)
        raise StopIteration

    def _next_written(self) -> Event | None:
        event = next(self._ready, None)
        if event is None:
            self._ready = self._log.new_events()
            event = next(self._ready, None)
        self._given += event is not None
        return event

    def __getstate__(self) -> tuple[str, int, float]:
        return self._path, self._given, self._deadline - backend.current().liveness_time()

    def __setstate__(self, state: tuple[str, int, float]) -> None:
        path, given, left = state
        JobEventLog.__init__(self, path)
        self._deadline = backend.current().liveness_time() + left
        with reported_as(HTCondorException):
            found = sum(1 for _ in itertools.islice(iter(self._next_written, None), given))
        if found < given:
            raise HTCondorException(f"{path} has {found} events, and had {given} when it was last read.")
