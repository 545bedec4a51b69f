"""User logs of spooled jobs, whose events are with the schedd until someone asks for them."""

from __future__ import annotations

import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from condorlet.errors import CondorletError
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event, UserLog
from condorlet.runtime.rpc.errors import Unavailable

if TYPE_CHECKING:
    from condorlet.client.client import Client
    from condorlet.client.spooling.logs import LogCopy, SpooledLog

_PAUSE = 0.1
"""Seconds between calls to the schedd."""
_WARN_AFTER = 10.0
_SPOOLED_MARK = re.compile(r"[^\n]*[?&]spooled=([0-9a-f]+)>")
_BEGINNINGS = (JobEventType.SUBMIT, JobEventType.CLUSTER_SUBMIT)
_ENDS = (JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED, JobEventType.CLUSTER_REMOVE)


class _Poller:
    """Polls the schedd for new events. While the schedd is away there are none, and it warns once."""

    def __init__(self, client: Client) -> None:
        from condorlet.client.spooling.logs import LogReader

        self._reader = LogReader(client)
        self.gone = self._reader.gone
        self._due = 0.0
        self._answered = time.monotonic()
        self._has_warned = False

    def new_text(self, logs: Iterable[SpooledLog]) -> Iterator[tuple[SpooledLog, bytes]]:
        if time.monotonic() < self._due:
            return
        try:
            yield from self._reader.new_text(logs)
            self._answered = time.monotonic()
        except Unavailable as error:
            if time.monotonic() - self._answered > _WARN_AFTER and not self._has_warned:
                print(f"WARNING: Still waiting for the schedd: {error}", file=sys.stderr)
                self._has_warned = True
        self._due = time.monotonic() + _PAUSE


class FollowedLog(UserLog):
    """A user log that is kept up to date from the schedd while it has spooled jobs that have not ended.

    Only the clusters that it `follows` are asked about, and only then is a pool needed.
    """

    def __init__(self, path: str, connect: Callable[[], Client], follows: Callable[[int], bool]) -> None:
        super().__init__(path)
        self._connect = connect
        self._follows = follows
        self._names: dict[int, str] = {}
        self._unended: defaultdict[int, set[int]] = defaultdict(set)
        self._source: tuple[_Poller, LogCopy] | None = None

    def new_events(self) -> Iterator[Event]:
        yield from self._read_and_track()
        if clusters := [cluster for cluster, procs in self._unended.items() if procs]:
            try:
                self._copy_new_events(clusters)
            except CondorletError as error:
                raise CondorletError(
                    f"{self.path} has spooled jobs, whose further events are with their schedd.\n{error}"
                ) from None
            yield from self._read_and_track()

    def _read_and_track(self) -> Iterator[Event]:
        for event in super().new_events():
            if event.kind in _BEGINNINGS and (mark := _SPOOLED_MARK.match(event.text)):
                if self._follows(event.cluster):
                    self._names[event.cluster] = mark[1]
                    self._unended[event.cluster].add(event.proc)
            elif event.kind in _ENDS and event.cluster in self._unended:
                self._unended[event.cluster].discard(event.proc)
            yield event

    def _copy_new_events(self, clusters: list[int]) -> None:
        from condorlet.client.spooling.logs import LogCopy, SpooledLog

        self._source = self._source or (_Poller(self._connect()), LogCopy(self.path))
        poller, copy = self._source
        for log, text in poller.new_text(SpooledLog(cluster, self._names[cluster]) for cluster in clusters):
            copy.add(log, text)
        if poller.gone:
            raise CondorletError(
                f"This pool has no spooled cluster {min(poller.gone).cluster}. "
                "Name its pool with -pool, or name the cluster that you mean."
            )
