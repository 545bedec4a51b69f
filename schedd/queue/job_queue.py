"""Every job in the queue, and the one door through which jobs change.

`record` moves a job by an event. `settle` then draws the consequences for each job that changed: its
policy, whether it wants a slot, whether it leaves. What must be stored piles up in `changes`.
"""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from condorlet.classad import ClassAd, ParseError, is_true, literal, next_change, parse
from condorlet.lang.codes import JobStatus, Reason, Universe
from condorlet.model.causes import printable
from condorlet.model.job_terms import is_spooled
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.job import Blame, Cluster, Job, split_key, submitted_event, submitter_of
from condorlet.schedd.queue import lifecycle
from condorlet.schedd.queue.idle import IdleJobs
from condorlet.schedd.queue.policy import Action, Policy, Verdict
from condorlet.schedd.userlog import log_text
from condorlet.schedd.userlog.spooled_logs import Row
from condorlet.schedd.userlog.submit_events import Announcements

_FREE_RELEASES = 20
_MATERIALIZED_AT_ONCE = 500
_ANNOUNCED_PER_COMMIT = 2000
_OVER = (JobStatus.COMPLETED, JobStatus.REMOVED)
_DEFERRED = (JobEvent.HELD, JobEvent.RELEASED, JobEvent.REMOVED)
_KINDS = {Action.HOLD: JobEvent.HELD, Action.RELEASE: JobEvent.RELEASED, Action.REMOVE: JobEvent.REMOVED}


@dataclass
class Changes:
    """What has happened since the last commit."""

    counters: dict[str, int] = field(default_factory=dict)
    reserved: list[tuple[int, str]] = field(default_factory=list)
    """Cluster ids given out, each with the name of who asked."""
    clusters: list[Cluster] = field(default_factory=list)
    jobs: dict[int, Job] = field(default_factory=dict)
    staged: list[Job] = field(default_factory=list)
    """Jobs of a submit that may still be under way. They count only once their cluster is stored."""
    abandoned: list[int] = field(default_factory=list)
    """Clusters whose staged jobs are to be thrown away."""
    waiting: list[Job] = field(default_factory=list)
    dropped: list[Job] = field(default_factory=list)
    """Waiting jobs that will never enter the queue."""
    left: list[Job] = field(default_factory=list)
    events: list[tuple[int, JobEvent]] = field(default_factory=list)
    announced: list[Job] = field(default_factory=list)
    """Jobs whose submit events are among the log entries. Those are not stored: QDate says it all."""
    unannounced: dict[int, int | None] = field(default_factory=dict)
    """For a cluster, the first proc whose submit event is still to be logged; None if none is left."""
    log_entries: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By the path of the user log."""
    spooled_logs: list[Row] = field(default_factory=list)


class JobQueue:
    def __init__(
        self,
        policy: Policy,
        domain: str,
        address: str,
        counters: dict[str, int],
        next_tick: Callable[[], float],
    ) -> None:
        self._next_tick = next_tick
        self.policy = policy
        self.clusters: dict[int, Cluster] = {}
        self.jobs: dict[int, Job] = {}
        self.idle = IdleJobs(self.jobs, domain)
        self.totals: Counter[tuple[str, int]] = Counter()
        """Settled jobs by submitter and status."""
        self.statuses: Counter[int] = Counter()
        """Jobs by status, the unsettled ones too. As in HTCondor, the scheduler universe is left out."""
        self.jobs_by_owner: Counter[str] = Counter()
        self.announcements = Announcements()
        self.counters = counters
        self.changes = Changes()
        self.nodes_to_wake: set[str] = set()
        self._domain = domain
        self._address = address
        self._unsettled: dict[int, Job] = {}
        self._backlog: deque[deque[Job]] = deque()
        """Batches of unsettled jobs, the newest first, so that a huge one holds up nothing after it."""
        self._factories: dict[int, Cluster] = {}
        self._checks: list[tuple[float, int]] = []
        self._tallies: dict[tuple[str, int], tuple[str, int]] = {}
        self._releases: dict[int, tuple[int, float]] = {}
        """For a job that policy has released: how often in quick succession, and when last."""

    def reserve_cluster(self, owner: str = "") -> int:
        self.changes.counters["cluster"] = self.counters["cluster"] = id = self.counters.get("cluster", 0) + 1
        self.changes.reserved.append((id, owner))
        return id

    def restore(self, cluster: Cluster) -> None:
        """Take in a stored cluster with its jobs."""
        self.clusters[cluster.id] = cluster
        self.jobs.update(cluster.jobs)
        self.statuses.update(cluster.statuses if _is_counted(cluster) else ())
        self.jobs_by_owner[cluster.ad.string("Owner")] += len(cluster.jobs)
        if cluster.jobs:
            self._backlog.append(deque(cluster.jobs.values()))
        if cluster.waiting:
            self._factories[cluster.id] = cluster

    def submit(self, cluster: Cluster, now: float, *, logged: bool) -> None:
        """Take in a new cluster, whose jobs have been staged."""
        self.restore(cluster)
        if cluster.jobs:
            self._backlog.rotate()  # to the front
        self.changes.clusters.append(cluster)
        if cluster.is_factory:
            self._log_for(cluster, log_text.cluster_submitted_text(cluster.id, now, self._address))
        elif logged:
            self.announcements.add(cluster)
            if len(self.changes.announced) < _ANNOUNCED_PER_COMMIT:
                self._announce_turn(cluster.id)
            else:
                self.changes.unannounced[cluster.id] = 0

    def announce(self) -> None:
        """Log some more of the submit events that are owed."""
        while len(self.changes.announced) < _ANNOUNCED_PER_COMMIT and (
            id := self.announcements.longest_waiting()
        ):
            self._announce_turn(id)

    def _announce_turn(self, cluster: int) -> None:
        jobs, self.changes.unannounced[cluster] = self.announcements.take_turn(cluster)
        self._announce(jobs)

    def _announce(self, jobs: list[Job]) -> None:
        """They are of one cluster."""
        if jobs:
            event = submitted_event(jobs[0].cluster.ad.number("QDate"), self._address)
            for job in jobs:
                log_text.add_entries(self.changes.log_entries, job.key, job.ad, event)
            self.changes.announced += jobs

    def waiting(self, key: int) -> Job | None:
        """A job that max_materialize or max_idle keeps out of the queue for now."""
        cluster = self.clusters.get(split_key(key)[0])
        return cluster.waiting.get(key) if cluster else None

    def drop_waiting(self, job: Job) -> None:
        del job.cluster.waiting[job.key]
        job.cluster.dropped += 1
        self.changes.dropped.append(job)

    def release_waiting(self, job: Job, now: float) -> None:
        """One release frees a whole cluster that was submitted on hold, as in HTCondor."""
        if job.status == JobStatus.HELD:
            lifecycle.apply(job.ad, JobEvent(kind=JobEvent.RELEASED, time=now))
            self.changes.waiting.append(job)

    def edit_waiting(self, job: Job, values: ClassAd) -> None:
        job.ad.update(values)
        self.changes.waiting.append(job)

    def touch(self, job: Job) -> None:
        """The job's ad or attempt has changed."""
        self.changes.jobs[job.key] = self._unsettled[job.key] = job
        self.idle.discard(job)

    def record(self, job: Job, event: JobEvent, *, logged: bool = True) -> None:
        before, after = lifecycle.apply(job.ad, event)
        if after != before:
            self._count_status(job, before, -1)
            self._count_status(job, after, 1)
        self.touch(job)
        if (
            event.kind in (JobEvent.REMOVED, JobEvent.TERMINATED)
            and "OtherJobRemoveRequirements" in job.ad
            and not is_spooled(job.ad)
        ):
            self._remove_others(job, event.time)
        if job.attempt is None or event.kind not in _DEFERRED:
            self.publish(job, event, logged=logged)
            return
        job.attempt.deferred.append(event)
        code = Reason.JobRemoved if event.kind == JobEvent.REMOVED else event.code
        self.stop(job, JobEvent(reason=event.reason, code=code, subcode=event.subcode, cause=event.cause))

    def _remove_others(self, job: Job, now: float) -> None:
        """Those of its owner that its OtherJobRemoveRequirements names: a DAG's nodes go with it.

        As in HTCondor, it is so when the job completes too, and the reason is worded alike.
        """
        rule, owner = "OtherJobRemoveRequirements", job.ad.string("Owner")
        try:
            wanted = parse(text) if (text := job.ad.string(rule)) else literal(job.ad[rule])
        except ParseError:
            return

        def is_named(other: Job) -> bool:
            return other.status not in _OVER and is_true(wanted.evaluate(other.ad, None, now))

        reason = f"removed because <{rule} = {wanted}> fired when job ({job}) was removed"
        reason, cause = printable(reason), Cause(daemon="schedd", rule=rule)
        for cluster in [each for each in self.clusters.values() if each.ad.string("Owner") == owner]:
            for other in list(filter(is_named, cluster.waiting.values())):
                self.drop_waiting(other)
            for other in filter(is_named, cluster.jobs.values()):
                self.record(other, JobEvent(kind=JobEvent.REMOVED, time=now, reason=reason, cause=cause))

    def publish(self, job: Job, event: JobEvent, *, logged: bool = True) -> None:
        """Add an event that has taken effect to the job's story and user log."""
        if self.announcements.take_out_of_turn(job):
            self._announce([job])
        self.changes.events.append((job.key, event))
        if logged:
            log_text.add_entries(self.changes.log_entries, job.key, job.ad, event)

    def stop(self, job: Job, why: JobEvent, *, hard: bool = False) -> None:
        """Have the job's attempt ended. The first reason given stands."""
        if (attempt := job.attempt) is not None:
            attempt.stop = attempt.stop or why
            attempt.hard |= hard
            self.nodes_to_wake.add(attempt.node)
            self.touch(job)

    def leave(self, job: Job) -> None:
        """Move the job to the history."""
        cluster = job.cluster
        del self.jobs[job.key], cluster.jobs[job.key]
        self._count_status(job, job.status, -1)
        self.jobs_by_owner[cluster.ad.string("Owner")] -= 1
        for index in (self._unsettled, self.changes.jobs, self._releases):
            index.pop(job.key, None)
        self.idle.discard(job)
        self._count(job, None)
        self.changes.left.append(job)
        if cluster.is_factory:
            self._factories[cluster.id] = cluster
        elif not cluster.jobs:
            del self.clusters[cluster.id]

    def reconsider_all(self) -> None:
        if self.jobs:
            self._backlog.append(deque(self.jobs.values()))

    @property
    def is_behind(self) -> bool:
        """Whether `settle` ran out of time, and should be called again soon."""
        return bool(self._backlog or self._unsettled or self._factories or self.announcements)

    def next_check(self) -> float:
        """When `settle` next has something to do unprompted."""
        while self._checks:
            when, key = self._checks[0]
            if key in self.jobs and self.jobs[key].check_at == when:
                return when
            heapq.heappop(self._checks)
        return math.inf

    def settle(self, now: float, time_is_up: Callable[[], bool], *, fresh_only: bool = False) -> None:
        """A job wants no slot until it is settled, so stopping early only makes it wait."""
        older = len(self._backlog) if fresh_only else 0
        while self.next_check() <= now:
            due = self.jobs[heapq.heappop(self._checks)[1]]
            due.check_at = None
            self._unsettled[due.key] = due
            self.idle.discard(due)
            if time_is_up():
                break
        tick = self._next_tick()
        while (job := self._next_unsettled(now, older)) is not None:
            if job.key in self.jobs:
                with Blame(job):
                    self._settle(job, now, tick)
            if time_is_up():
                return

    def _next_unsettled(self, now: float, older: int) -> Job | None:
        """`older` is how many batches at the far end of the backlog to leave alone."""
        while self._factories and not self._unsettled and len(self._backlog) <= older:
            self._materialize(self._factories.pop(next(iter(self._factories))), now)
        if self._unsettled:
            self._backlog.appendleft(deque(self._unsettled.values()))
            self._unsettled = {}
        if len(self._backlog) <= older:
            return None
        job = self._backlog[0].popleft()
        if not self._backlog[0]:
            self._backlog.popleft()
        return job

    def _settle(self, job: Job, now: float, tick: float) -> None:
        attempt, status = job.attempt, job.status
        again = math.inf
        if attempt is None or attempt.stop is None:
            if status in _OVER and attempt is None:
                if not job.ad.boolean("LeaveJobInQueue", now=now):
                    self.leave(job)
                    return
                change = next_change(literal(job.ad["LeaveJobInQueue"]), job.ad, None, now)
                again = tick if change is None else change
            outcome = self.policy.periodic(job.ad, now, attempt is not None and attempt.executing, tick)
            if isinstance(outcome, Verdict):
                outcome = self._carry_out(job, outcome, now)
                if outcome <= now:
                    return  # the job has changed, so it comes round again
            again = min(again, outcome)
        self._check_at(job, again)
        self._count(job, (submitter_of(job.ad, self._domain), status))
        if status == JobStatus.IDLE and attempt is None:
            self.idle.add(job)
        else:
            self.idle.discard(job)
        if job.cluster.waiting:
            self._factories[job.cluster.id] = job.cluster

    def _carry_out(self, job: Job, verdict: Verdict, now: float) -> float:
        """Returns when it takes effect: now, or a later time at which to look again."""
        action, reason, code, subcode, cause = verdict
        event = JobEvent(time=now, reason=reason, code=code, subcode=subcode, cause=cause)
        if action is Action.VACATE:
            self.stop(job, event)
            return now
        if action is Action.RELEASE:
            # A job that is held as fast as it is released would spin. So after a while each release
            # waits longer, up to the interval at which HTCondor would have got round to it.
            releases, last = self._releases.get(job.key, (0, now))
            if now - last > 2 * self.policy.interval:
                releases = 0
            wait = min(2.0 ** min(releases - _FREE_RELEASES, 30), self.policy.interval)
            if releases >= _FREE_RELEASES and now < last + wait:
                return last + wait
            self._releases[job.key] = (releases + 1, now)
        event.kind = _KINDS[action]
        self.record(job, event)
        return now

    def _check_at(self, job: Job, when: float) -> None:
        if when == math.inf:
            job.check_at = None
        elif job.check_at != when:
            job.check_at = when
            heapq.heappush(self._checks, (when, job.key))
            if len(self._checks) > 2 * len(self.jobs) + 64:
                live = ((job.check_at, key) for key, job in self.jobs.items() if job.check_at is not None)
                self._checks = sorted(live)

    def _count(self, job: Job, tally: tuple[str, int] | None) -> None:
        if tally == job.counted:
            return
        if job.counted is not None:
            self.totals[job.counted] -= 1
            if not self.totals[job.counted]:
                del self.totals[job.counted], self._tallies[job.counted]
        if tally is not None:
            tally = self._tallies.setdefault(tally, tally)
            self.totals[tally] += 1
        job.counted = tally

    def _count_status(self, job: Job, status: int, step: int) -> None:
        self.statuses[status] += step * _is_counted(job.cluster)
        job.cluster.statuses[status] += step

    def _materialize(self, cluster: Cluster, now: float) -> None:
        """Settling the jobs that it lets in brings the cluster round again."""
        resting = cluster.statuses[JobStatus.IDLE] + cluster.statuses[JobStatus.HELD]
        limits = {"JobMaterializeLimit": len(cluster.jobs), "JobMaterializeMaxIdle": resting}
        room = [
            max(cluster.ad.integer(name), 1) - used for name, used in limits.items() if name in cluster.ad
        ]
        for _ in range(min(len(cluster.waiting), _MATERIALIZED_AT_ONCE, *room)):
            _, job = cluster.waiting.popitem(last=False)
            job.ad["EnteredCurrentStatus"] = int(now)
            self.jobs[job.key] = cluster.jobs[job.key] = job
            self._count_status(job, job.status, 1)
            self.jobs_by_owner[cluster.ad.string("Owner")] += 1
            self.record(job, submitted_event(now, self._address))
        if not cluster.jobs:
            del self.clusters[cluster.id]
            made = cluster.ad.integer("TotalSubmitProcs") - cluster.dropped
            self._log_for(cluster, log_text.cluster_removed_text(cluster.id, now, made))

    def _log_for(self, cluster: Cluster, text: str) -> None:
        for path in log_text.log_paths(cluster.ad):
            self.changes.log_entries[path].append(text)


def _is_counted(cluster: Cluster) -> bool:
    return cluster.ad.get("JobUniverse") != Universe.SCHEDULER
