"""Keeps the files of spooled clusters for as long as their jobs are queued, and counts them by owner."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import OUTPUT_WAITING, is_spooled, shadow_of
from condorlet.model.transfer.disk import in_thread
from condorlet.model.transfer.plan import Plan
from condorlet.schedd.files.allowance import Allowance, size_of
from condorlet.schedd.files.places import SpooledPlaces
from condorlet.schedd.files.spool import JobKey, Spool
from condorlet.schedd.job import Cluster, Job, job_key, split_key


class SpooledClusters:
    """The spooled clusters and their files.

    `lock_of` gives the lock that is held while a job's files change.
    """

    def __init__(self, spool: Spool, lock_of: Callable[[JobKey], asyncio.Lock]) -> None:
        self.allowance = Allowance()
        self._spool = spool
        self._lock_of = lock_of
        self._remaining: dict[int, int] = {}
        """By cluster, the jobs whose leaving is not yet on disk."""
        self._turn = asyncio.Lock()
        self._dropping: set[asyncio.Task[None]] = set()

    def recover(self, clusters: Mapping[int, Cluster]) -> None:
        """At start: count the files of queued jobs, and delete all others."""
        for cluster in clusters.values():
            if is_spooled(cluster.ad):
                self._keep(cluster, size_of(self._spool.input_folder(cluster.id)))
        for id in self._spool.clusters():
            if id not in self._remaining:
                self._spool.drop_cluster(id)
        for key in {*self._spool.outputs(), *self._spool.jobs()}:
            if key[0] in self._remaining and job_key(*key) in clusters[key[0]].jobs:
                job = clusters[key[0]].jobs[job_key(*key)].ad
                self.allowance.note(key, job.string("Owner"), *self._sizes_of(key))
                if OUTPUT_WAITING not in job if shadow_of(job) else "StageOutFinish" in job:
                    self.allowance.release_output(key)
            else:
                self._spool.drop_output(key)

    async def adopt(self, cluster: Cluster, gathered: Path) -> None:
        """Put a cluster's input in place and on disk.

        The cluster is to be committed next, or else disowned.
        """
        await in_thread(self._spool.adopt_input, cluster.id, gathered)
        self._keep(cluster, await in_thread(size_of, self._spool.input_folder(cluster.id)))

    async def disown(self, cluster: int) -> None:
        self._remaining.pop(cluster, None)
        self.allowance.release(cluster)
        await in_thread(self._spool.drop_cluster, cluster)

    async def recount(self, key: JobKey, owner: str) -> None:
        """Count a job's files again after its output or checkpoint has changed. The caller holds its lock."""
        self.allowance.note(key, owner, *await in_thread(self._sizes_of, key))

    async def delivered(self, key: JobKey, at_rest: Callable[[], ClassAd | None]) -> None:
        """The job's output is on its owner's machine, so it no longer counts.

        It is deleted too, so that it cannot come again with a later attempt's, unless that attempt needs it.
        `at_rest` gives the job's ad, or None if there may be newer output.
        """
        if not self.allowance.holds(key):
            return
        async with self._lock_of(key):
            if (job := at_rest()) is None:
                return
            self.allowance.release_output(key)
            is_over = job.integer("JobStatus") in (JobStatus.COMPLETED, JobStatus.REMOVED)
            if is_over or not await in_thread(SpooledPlaces(Plan(job), self._spool, *key).needs_output):
                await in_thread(self._spool.drop_output, key)

    def left(self, jobs: Iterable[Job]) -> None:
        """Delete, in the background, the files of jobs that have left the queue for good."""
        if not self._remaining:
            return
        keys, emptied = [], []
        for job in jobs:
            if (id := job.cluster.id) in self._remaining:
                keys.append(split_key(job.key))
                self._remaining[id] -= 1
                if not self._remaining[id]:
                    del self._remaining[id]
                    emptied.append(id)
        if keys:
            task = asyncio.create_task(self._drop(keys, emptied))
            self._dropping.add(task)
            task.add_done_callback(self._dropping.discard)

    def _keep(self, cluster: Cluster, size: int) -> None:
        self._remaining[cluster.id] = len(cluster.jobs) + len(cluster.waiting)
        self.allowance.note(cluster.id, cluster.ad.string("Owner"), size)

    def _sizes_of(self, key: JobKey) -> tuple[int, int]:
        return size_of(self._spool.checkpoints_folder(key)), size_of(self._spool.output_folder(key))

    async def _drop(self, keys: list[JobKey], clusters: list[int]) -> None:
        # In turn, so that a cluster's folder goes only after the last write of each of its jobs.
        async with self._turn:
            written = []
            for key in keys:
                async with self._lock_of(key):
                    if self.allowance.holds(key):
                        written.append(key)
            for what in (*written, *clusters):
                self.allowance.release(what)
            await in_thread(self._delete, written, clusters)

    def _delete(self, keys: list[JobKey], clusters: list[int]) -> None:
        for key in keys:
            self._spool.drop_output(key)
        for cluster in clusters:
            self._spool.drop_cluster(cluster)
