"""Tells each DAG's manager what becomes of its nodes' jobs, as proto/internal/nodejobs.proto describes."""

import asyncio
import contextlib
import functools
import itertools
import math
from collections.abc import AsyncIterator, Iterator

from condorlet.classad import ClassAd, decode, encode
from condorlet.lang.codes import JobStatus
from condorlet.model.causes import printable
from condorlet.model.dag.commands import pending_command
from condorlet.model.dag.progress import UNMADE
from condorlet.model.job_terms import is_dag_manager, is_spooled, shadow_of
from condorlet.model.script_turns import turns_taken
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.internal.nodejobs_pb2 import DagQuery, DagReport, FollowReply, FollowRequest, NodeJob
from condorlet.runtime.clock import Timer, liveness_time
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.ownership import owns
from condorlet.runtime.rpc.callers import Level, current_caller
from condorlet.runtime.rpc.errors import Forbidden, Refused
from condorlet.schedd.claims.dispatch import OWN_NODE, is_local_node
from condorlet.schedd.effects import Changes
from condorlet.schedd.job import Cluster, Job, job_key, split_key
from condorlet.schedd.queue import lifecycle
from condorlet.schedd.requests import dag_reports
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store

_LONGEST_CALL = 15.0
_TIMEOUT = 20.0
"""Seconds of silence after which a manager is no longer waited for."""
_JOBS_PER_REPLY = 20_000
_PROVISIONING_COMPLETE = 2
_WAITING = (JobStatus.IDLE, JobStatus.HELD)
_BATCH = ("JobBatchName", "JobBatchId")
_REASONS: dict[int, str] = {JobStatus.HELD: "HoldReason", JobStatus.REMOVED: "RemoveReason"}


class _Follower:
    """One run of one manager."""

    def __init__(self, attempt: int, shadow: str) -> None:
        self.attempt = attempt
        self.shadow = shadow
        """The shadow in which it runs, if any."""
        self.last = FollowReply()
        """The last reply that had news."""
        self.news: dict[int, NodeJob] = {}
        self.gone: list[int] = []
        self.told: dict[int, tuple[int, int, bool]] = {}
        """For each job, the status, the number of holds and the provisioning that it has been told of."""
        self.report_serial = 0
        self.command = ""
        """The command that it has yet to answer, as JSON."""
        self.is_leaving = self.is_removed = False
        self.busy_until = liveness_time() + _TIMEOUT
        self.stirred = asyncio.Event()
        self.alarm: Timer | None = None

    def stir(self) -> None:
        self.busy_until = liveness_time() + _TIMEOUT
        self.stirred.set()

    def has_news(self) -> bool:
        has_command = self.command not in ("", self.last.command.json)
        return bool(self.news or self.gone) or has_command or self.is_removed != self.last.removed


class Followers:
    def __init__(self, context: Context, journal: Journal, store: Store) -> None:
        self._context = context
        self._journal = journal
        self._store = store
        self._followers: dict[int, _Follower] = {}
        """The managers that follow their nodes, by the manager's cluster."""
        self._epochs = itertools.count()
        self._calmed = asyncio.Event()
        self._watcher = context.background_task("waiting for DAG managers", self._await_rest)

    async def stop(self) -> None:
        await self._watcher.stop()

    async def follow(self, request: FollowRequest) -> FollowReply:
        caller, cluster = current_caller(), self._journal.state.queue.clusters.get(request.manager.cluster)
        if not (caller.has(Level.DAEMON) or (cluster and shadow_of(cluster.ad) and owns(caller, cluster.ad))):
            raise Forbidden(f"Permission denied to follow the nodes of job {request.manager.cluster}.")
        if request.progress.json or request.HasField("report"):
            await self._take_progress(request)
        job = self._journal.state.queue.jobs.get(job_key(request.manager.cluster, request.manager.proc))
        if job is None or (follower := self._track(job)) is None:
            raise Refused(f"Job {request.manager.cluster} is not running in the scheduler universe.")
        if not request.epoch:
            return self._begin(follower, request)
        if request.epoch != follower.last.epoch:
            return FollowReply(now=self._context.clock.now())
        if request.sequence == follower.last.sequence:
            await self._wait(follower, request.alarm)
        if request.sequence == follower.last.sequence and follower.has_news():
            self._next_reply(follower, FollowReply(epoch=request.epoch, sequence=request.sequence + 1))
        last, now = follower.last, self._context.clock.now()
        if request.sequence == last.sequence:
            return FollowReply(now=now, epoch=last.epoch, sequence=last.sequence, removed=last.removed)
        last.now = now
        return last

    def report(self, request: DagQuery) -> AsyncIterator[DagReport]:
        return dag_reports.read(self._store, request, current_caller())

    async def _take_progress(self, request: FollowRequest) -> None:
        """Store the manager's counts and its report, in one commit."""
        cluster, serial = request.manager.cluster, request.report.serial
        counts = decode(request.progress.json) if request.progress.json else None
        rows = dag_reports.rows_of(cluster, request.report)

        def take(state: State, now: float) -> None:
            if counts is not None:
                _note(request.manager, counts, state, now)
            follower = self._followers.get(cluster)
            is_current = follower and request.epoch and request.epoch == follower.last.epoch
            if follower and is_current and serial >= follower.report_serial:
                follower.report_serial = serial
                state.transaction.effects.changes.dag_reports += rows

        await self._journal.change(take)

    def after_commit(self, changes: Changes) -> None:
        state = self._journal.state
        if not self._followers and not ((node := state.dispatcher.nodes.get(OWN_NODE)) and node.claims):
            return
        arrived = (job for cluster in changes.clusters for job in _all_jobs(cluster))
        followed = {job.cluster.id: job.cluster for job in changes.dropped}
        for job in itertools.chain(changes.jobs.values(), arrived, changes.left):
            if job.cluster.id in self._followers or (job.attempt and is_dag_manager(job.ad)):
                self._track(job)
            if follower := self._follower_of(job.ad):
                self._tell(follower, job)
                followed[job.cluster.id] = job.cluster
        for cluster in followed.values():
            if (follower := self._follower_of(cluster.ad)) and _is_over(cluster):
                follower.gone.append(cluster.id)
                self._stir(follower)

    def _follower_of(self, job: ClassAd) -> _Follower | None:
        """The job's manager.

        Anyone's job can name one. So a spooled job's manager must run in that job's own shadow.
        """
        follower = self._followers.get(job.integer("DAGManJobId"))
        if follower is None or follower.shadow != shadow_of(job):
            return None
        return follower if follower.shadow or not is_spooled(job) else None

    def _track(self, job: Job) -> _Follower | None:
        """Keep up with the manager's own job."""
        follower, attempt = self._followers.get(job.cluster.id), job.attempt
        if follower and (attempt is None or attempt.id != follower.attempt):
            self._followers.pop(job.cluster.id).stir()
            self._set_alarm(follower, math.inf)
            self._calmed.set()
            follower = None
        if attempt is None or not is_local_node(attempt.node):
            return None
        if follower is None:
            follower = self._followers[job.cluster.id] = _Follower(attempt.id, shadow_of(job.ad))
            self._stir(follower)
        standing = (attempt.stop is not None, job.status == JobStatus.REMOVED)
        if standing != (follower.is_leaving, follower.is_removed):
            follower.is_leaving, follower.is_removed = standing
            self._stir(follower)
        command = "" if (pending := pending_command(job.ad)) is None else encode(pending)
        if command != follower.command:
            follower.command = command
            self._stir(follower)
        return follower

    def _tell(self, follower: _Follower, job: Job) -> None:
        if job.attempt is None or job.status != JobStatus.REMOVED:
            status = UNMADE if job.key in job.cluster.waiting else job.status
            standing = (status, job.ad.integer("NumHolds"), _is_provisioned(job.ad))
            if standing != follower.told.get(job.key, (JobStatus.IDLE, 0, False)):
                news = _node_job(job.key, job.ad) if status else NodeJob(job=_id_of(job.key))
                follower.told[job.key], follower.news[job.key] = standing, news
                self._stir(follower)
        if job.key not in job.cluster.jobs and job.key not in job.cluster.waiting:
            follower.told.pop(job.key, None)

    def _begin(self, follower: _Follower, request: FollowRequest) -> FollowReply:
        follower.news, follower.gone, follower.told, follower.report_serial = {}, [], {}, 0
        epoch = f"{self._context.incarnation}.{next(self._epochs)}"
        reply, store = FollowReply(now=self._context.clock.now(), epoch=epoch), self._store
        for id in request.clusters:
            cluster = self._journal.state.queue.clusters.get(id)
            if cluster is None and store.is_reserved(id):
                reply.unsubmitted.append(id)
                continue
            # A queue that was restored from a backup may have given the number to another job.
            shared = cluster.ad if cluster else store.cluster_ad(id)
            if shared is None or self._follower_of(shared) is not follower:
                follower.gone.append(id)
                continue
            rows = filter(None, map(store.history_at, store.history_positions([], [id])))
            follower.news |= {row.key: _node_job(row.key, decode(row.ad, shared)) for row in rows}
            for job in _all_jobs(cluster) if cluster else ():
                self._tell(follower, job)
            if cluster is None or _is_over(cluster):
                follower.gone.append(id)
        self._next_reply(follower, reply)
        return reply

    def _next_reply(self, follower: _Follower, reply: FollowReply) -> None:
        reply.jobs.extend(map(follower.news.pop, list(itertools.islice(follower.news, _JOBS_PER_REPLY))))
        if not follower.news:
            reply.gone.extend(follower.gone)
            follower.gone = []
        reply.removed = follower.is_removed
        if follower.command:
            reply.command.json = follower.command
        follower.last = reply
        self._stir(follower)

    async def _wait(self, follower: _Follower, alarm: float) -> None:
        if follower.has_news() or alarm <= self._context.clock.now():
            self._stir(follower)
            return
        self._set_alarm(follower, alarm)
        follower.stirred.clear()
        # One that has been told to stop, and not to wind up, is about to end.
        if follower.is_removed or not follower.is_leaving:
            follower.busy_until = 0.0
            self._calmed.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_CALL):
                await follower.stirred.wait()

    def _set_alarm(self, follower: _Follower, when: float) -> None:
        if follower.alarm is not None:
            follower.alarm.cancel()
        ring = functools.partial(self._stir, follower)
        follower.alarm = self._context.clock.call_at(when, ring) if when < math.inf else None

    def _stir(self, follower: _Follower) -> None:
        follower.stir()
        self._watcher.wake()

    async def _await_rest(self) -> None:
        """Wait until every manager is at rest, so that the pool does not count as settled before then."""
        if self._is_any_busy():
            self._calmed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1.0):
                    await self._calmed.wait()
            self._watcher.wake()

    def _is_any_busy(self) -> bool:
        now = liveness_time()
        return any(follower.busy_until > now for follower in self._followers.values())


def _note(manager: JobId, progress: ClassAd, state: State, now: float) -> None:
    if job := state.queue.jobs.get(job_key(manager.cluster, manager.proc)):
        own = {name: value for name, value in progress.items() if name.startswith(("DAG_", "DAGMan_"))}
        batch = {name: progress[name] for name in _BATCH if name in progress and name not in job.ad}
        state.queue.set_attributes(job, own | batch | {"DAG_AdUpdateTime": int(now)})


def _all_jobs(cluster: Cluster) -> Iterator[Job]:
    return itertools.chain(cluster.jobs.values(), cluster.waiting.values())


def _is_provisioned(job: ClassAd) -> bool:
    return job.integer("ProvisionerState") == _PROVISIONING_COMPLETE


def _id_of(key: int) -> JobId:
    cluster, proc = split_key(key)
    return JobId(cluster=cluster, proc=proc)


def _is_over(cluster: Cluster) -> bool:
    """Whether all of the cluster's jobs have ended. It need not be empty, because of leave_in_queue."""
    ended = cluster.statuses[JobStatus.COMPLETED] + cluster.statuses[JobStatus.REMOVED]
    if cluster.waiting or ended < len(cluster.jobs):
        return False
    return not any(job.attempt for job in cluster.jobs.values())


def _result(job: ClassAd) -> int:
    """The exit code that the job's log has for its end, or minus its signal."""
    if job.boolean(lifecycle.NOOP) and ("JobRunCount" not in job or job.integer("LastJobStatus") in _WAITING):
        exit = lifecycle.noop_exit(job, job.number("CompletionDate"))
        return -exit.signal or exit.code
    return -job.integer("ExitSignal") if job.boolean("ExitBySignal") else job.integer("ExitCode")


def _node_job(key: int, ad: ClassAd) -> NodeJob:
    status = ad.integer("JobStatus")
    # Removing a job that has completed only takes it out of the queue.
    if status == JobStatus.REMOVED and ad.integer("LastJobStatus") == JobStatus.COMPLETED:
        status = JobStatus.COMPLETED
    # A job that is submitted on hold has no hold event, so HTCondor's manager never hears of that one.
    by_reason = ad.get("NumHoldsByReason")
    return NodeJob(
        job=_id_of(key),
        is_provisioned=_is_provisioned(ad),
        status=status,
        result=_result(ad),
        holds=ad.integer("NumHolds")
        - (by_reason.integer("SubmittedOnHold") if isinstance(by_reason, ClassAd) else 0),
        runs=turns_taken(ad),
        reason=printable(ad.string(_REASONS[status])) if status in _REASONS else "",
    )
