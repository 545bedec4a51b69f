"""User logs that do not end by themselves: a spooled job's must be fetched, and a lost job's never will."""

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
"""Seconds until and between looks for why a log stands still: a shadow has died, or its jobs are lost."""
_BEGINNINGS = (JobEventType.SUBMIT, JobEventType.CLUSTER_SUBMIT)
_ENDS = (JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED, JobEventType.CLUSTER_REMOVE)


class FollowedLog(UserLog):
    """A user log that is kept up to date from the schedd while it has spooled jobs that have not ended.

    Only the clusters that it `follows` are asked about, and only then is a pool needed. Reading raises
    CondorletError once all that is left to wait for is jobs that a restore has lost.
    """

    def __init__(self, path: str, connect: Callable[[], Client], follows: Callable[[int], bool]) -> None:
        super().__init__(path)
        self._connect = connect
        self._follows = follows
        self._names: dict[int, str] = {}
        self._unended: defaultdict[int, set[int]] = defaultdict(set)
        self._submits: dict[int, Event] = {}
        """For each cluster that has jobs still to end, the event with which it began."""
        self._source: tuple[LogPoller, LogCopy] | None = None
        self._revive_at = time.monotonic() + _REVIVE_AFTER

    def new_events(self) -> Iterator[Event]:
        is_quiet = True
        for event in self._read_and_track():
            is_quiet = False
            yield event
        if is_quiet and time.monotonic() >= self._revive_at:
            from condorlet.client.shadow_folder import revive_shadows

            revive_shadows()
            self._revive_at = time.monotonic() + _REVIVE_EVERY
            self._refuse_if_all_are_lost()
        if clusters := list(self._names):
            try:
                self._copy_new_events(clusters)
            except CondorletError as error:
                raise CondorletError(
                    f"{self.path} has spooled jobs, whose further events are with their schedd.\n{error}"
                ) from None
            yield from self._read_and_track()

    def _read_and_track(self) -> Iterator[Event]:
        for event in super().new_events():
            if event.kind in _BEGINNINGS and self._follows(event.cluster):
                self._unended[event.cluster].add(event.proc)
                self._submits.setdefault(event.cluster, event)
                if mark := _SPOOLED_MARK.match(event.text):
                    self._names[event.cluster] = mark[1]
            elif event.kind in _ENDS and (procs := self._unended.get(event.cluster)):
                procs.discard(event.proc)
                if not procs:
                    del self._unended[event.cluster], self._submits[event.cluster]
                    self._names.pop(event.cluster, None)
            yield event

    def _refuse_if_all_are_lost(self) -> None:
        """The schedd writes such jobs' logs, and a restored one does not know that there are any."""
        if not self._submits:
            return
        from condorlet.client.environment import selected_folder
        from condorlet.client.folder.restores import read_restores
        from condorlet.model.userlog.event_ads import event_ad

        try:
            if not (folder := selected_folder()):
                return
            restores, year = read_restores(folder), time.localtime().tm_year
            are_lost = all(
                any(each.has_lost(cluster, event_ad(submit, year)[1]) for each in restores)
                for cluster, submit in self._submits.items()
            )
        except (OSError, CondorletError):  # a log can be followed with no pool at all, and with any dates
            return
        if are_lost:
            raise CondorletError(
                f"Cluster {min(self._submits)} in {self.path} will never end. It was submitted after the "
                f"backup from which the pool in {folder.path} has been restored.\n"
                "  Submit it again with a new log, or name the cluster that you mean."
            )

    def _copy_new_events(self, clusters: list[int]) -> None:
        from condorlet.client.spooling.logs import LogCopy, LogPoller, SpooledLog

        self._source = self._source or (LogPoller(self._connect()), LogCopy(self.path))
        poller, copy = self._source
        for log, text in poller.poll(SpooledLog(cluster, self._names[cluster]) for cluster in clusters):
            copy.add(log, text)
        if poller.gone:
            raise CondorletError(
                f"This pool has no spooled cluster {min(poller.gone).cluster}. "
                "Name its pool with -pool, or name the cluster that you mean. "
                "If the pool has been restored from an earlier backup, submit it again."
            )
