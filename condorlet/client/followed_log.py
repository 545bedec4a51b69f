"""User logs of spooled jobs, whose events are with the schedd until someone asks for them."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from condorlet.errors import CondorletError
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event, UserLog

if TYPE_CHECKING:
    from condorlet.client.client import Client
    from condorlet.client.spooling.logs import LogCopy, LogPoller

_SPOOLED_MARK = re.compile(r"[^\n]*[?&]spooled=([0-9a-f]+)>")
_REVIVE_AFTER, _REVIVE_EVERY = 0.5, 3.0
"""Seconds until and between looks for a shadow that has died, and that may be the one to write the log."""
_BEGINNINGS = (JobEventType.SUBMIT, JobEventType.CLUSTER_SUBMIT)
_ENDS = (JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED, JobEventType.CLUSTER_REMOVE)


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
        self._source: tuple[LogPoller, LogCopy] | None = None
        self._revive_at = time.monotonic() + _REVIVE_AFTER

    def new_events(self) -> Iterator[Event]:
        yield from self._read_and_track()
        if time.monotonic() >= self._revive_at:
            from condorlet.client.shadow_folder import revive_shadows

            revive_shadows()
            self._revive_at = time.monotonic() + _REVIVE_EVERY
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
        from condorlet.client.spooling.logs import LogCopy, LogPoller, SpooledLog

        self._source = self._source or (LogPoller(self._connect()), LogCopy(self.path))
        poller, copy = self._source
        for log, text in poller.poll(SpooledLog(cluster, self._names[cluster]) for cluster in clusters):
            copy.add(log, text)
        if poller.gone:
            raise CondorletError(
                f"This pool has no spooled cluster {min(poller.gone).cluster}. "
                "Name its pool with -pool, or name the cluster that you mean."
            )
