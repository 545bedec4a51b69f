"""Follows jobs by asking the schedd, for a shared pool, where their user logs may be on another machine."""

import sys
import time
from collections.abc import Iterable

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.client.requests import job_query
from condorlet.commands.jobs.watching.state import Jobs, State, WatchedJob
from condorlet.lang.codes import JobStatus
from condorlet.model.query import id_of
from condorlet.proto.schedd_pb2 import JobQuery, Selection

_EVERY = 1.0
_PROJECTION = ["ClusterId", "ProcId", "JobStatus", "JobBatchName", "UserLog"]
_PROJECTION += ["TotalSubmitProcs", "JobMaterializeNextProcId"]
_STATES: dict[int, State] = {
    JobStatus.IDLE: State.IDLE,
    JobStatus.REMOVED: State.REMOVED,
    JobStatus.COMPLETED: State.DONE,
    JobStatus.HELD: State.HELD,
    JobStatus.SUSPENDED: State.SUSPENDED,
}


class QueueWatch:
    """Polls the jobs for which a constraint is true, and the jobs of their clusters that have left."""

    def __init__(self, client: Client, constraint: str) -> None:
        self.batch_names: dict[int, str] = {}
        self._client = client
        self._query = job_query(_PROJECTION, constraint=constraint)
        self._queued: set[tuple[int, int]] = set()
        self._due = 0.0

    def catch_up(self, jobs: Jobs) -> bool:
        """Update the jobs if a poll is due, and return whether it was. Slow polls are made less often."""
        if (began := time.monotonic()) < self._due:
            return False
        for cluster, _ in self._queued:
            jobs.expect_more(cluster, False)
        queued = self._note(jobs, self._client.query(self._query))
        # A cluster's own history has those too that came and went between two polls.
        if changed := {cluster for cluster, _ in self._queued ^ queued}:
            ended = self._note(jobs, self._client.history(_of_clusters(changed)))
            if missing := self._queued - queued - ended:
                self._end_if_lost(jobs, missing)
        self._queued = queued
        self._due = time.monotonic() + max(_EVERY, 4 * (time.monotonic() - began))
        return True

    def _end_if_lost(self, jobs: Jobs, missing: set[tuple[int, int]]) -> None:
        """Count as removed the jobs that the pool no longer has. Others may only have ceased to match."""
        query = _of_clusters({cluster for cluster, _ in missing})
        missing = missing - set(map(id_of, self._client.query(query)))
        lost = missing - self._note(jobs, self._client.history(query))
        for job in jobs.in_order():
            if (job.cluster, job.proc) in lost:
                jobs.put(job._replace(state=State.REMOVED))
        for cluster in sorted({cluster for cluster, _ in lost}):
            print(
                f"WARNING: Jobs of cluster {cluster} are in neither the queue nor the history, as after a "
                "restore from a backup. They count as removed.",
                file=sys.stderr,
            )

    def _note(self, jobs: Jobs, ads: Iterable[ClassAd]) -> set[tuple[int, int]]:
        seen = set()
        for ad in ads:
            cluster, proc = id_of(ad)
            state = _STATES.get(ad.integer("JobStatus"), State.RUN)
            jobs.put(WatchedJob(cluster, proc, ad.string("UserLog") or "(no log)", state))
            self.batch_names[cluster] = ad.string("JobBatchName")
            size = jobs.sizes[cluster] = ad.integer("TotalSubmitProcs")
            if ad.integer("JobMaterializeNextProcId", size) < size:
                jobs.expect_more(cluster, True)
            seen.add((cluster, proc))
        return seen


def _of_clusters(clusters: set[int]) -> JobQuery:
    return job_query(_PROJECTION, Selection(clusters=sorted(clusters)))
