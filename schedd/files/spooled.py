"""Keeps the files of spooled clusters for as long as their jobs are queued, and counts them by owner."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import OUTPUT_WAITING, is_spooled, shadow_of
from condorlet.model.transfer.disk import in_thread
from condorlet.model.transfer.plan import Plan
from condorlet.proto.internal.spool_pb2 import OutboxItem
from condorlet.runtime.clock import wall_time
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
        self._delivered: dict[JobKey, float] = {}
        """By job, the time before which all of its output has been delivered."""
        self._writers: dict[JobKey, int] = {}
        """By job, the attempt that last changed its files."""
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
                if OUTPUT_WAITING not in job if shadow_of(job) else "StageOutFinish" in job:
                    self._delivered[key] = wall_time()
                self.allowance.note(key, job.string("Owner"), *self._sizes_of(key))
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

    async def recount(self, key: JobKey, owner: str, attempt: int) -> None:
        """Count a job's files again after its output or checkpoint has changed. The caller holds its lock."""
        self._writers[key] = attempt
        self.allowance.note(key, owner, *await in_thread(self._sizes_of, key))

    async def delivered(self, item: OutboxItem, job_of: Callable[[int], Job | None]) -> None:
        """The item's output is on its owner's machine, so it no longer counts.

        It is deleted too, so that it cannot come again with a later attempt's, unless that attempt needs it
        or has added to it. `job_of` finds a job in the queue.
        """
        key = item.job.cluster, item.job.proc
        if not self.allowance.holds(key):
            return
        async with self._lock_of(key):
            if (job := job_of(job_key(*key))) is None:
                return
            self._delivered[key] = item.written
            if OUTPUT_WAITING in job.ad or (job.attempt and self._writers.get(key) != item.attempt):
                self.allowance.note(key, job.ad.string("Owner"), *await in_thread(self._sizes_of, key))
                return
            self.allowance.release_output(key)
            is_over = job.status in (JobStatus.COMPLETED, JobStatus.REMOVED)
            if is_over or not await in_thread(SpooledPlaces(Plan(job.ad), self._spool, *key).needs_output):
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
        waiting = size_of(self._spool.output_folder(key), since=self._delivered.get(key, -math.inf))
        return size_of(self._spool.checkpoints_folder(key)), waiting

    async def _drop(self, keys: list[JobKey], clusters: list[int]) -> None:
        # In turn, so that a cluster's folder goes only after the last write of each of its jobs.
        async with self._turn:
            written = []
            for key in keys:
                async with self._lock_of(key):
                    self._delivered.pop(key, None)
                    self._writers.pop(key, None)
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
