"""Every job in the queue, and the only methods that change one.

Each change adds its rows and its other effects to the transaction, and puts the job in the backlog.
`evaluate` then draws the consequences for the jobs there: whether its policy acts on a job, whether it wants
a slot, and whether it leaves the queue.
"""

import math
from collections.abc import Callable, Iterable, Mapping

from condorlet.classad import (
    ClassAd,
    Expr,
    ParseError,
    Value,
    encode_added,
    is_true,
    literal,
    next_change,
    parse,
)
from condorlet.lang.codes import JobStatus, Reason
from condorlet.lang.cron import BadSchedule, is_scheduled
from condorlet.model.causes import because, printable
from condorlet.model.job_terms import (
    OUTPUT_WAITING,
    RESULTS_WAITING,
    is_spooled,
    runs_beside_schedd,
    shadow_of,
)
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.effects import Transaction
from condorlet.schedd.job import (
    Attempt,
    Cluster,
    Job,
    JobFaultGuard,
    split_key,
    submitted_event,
    submitter_of,
)
from condorlet.schedd.queue import factories, lifecycle, start_times
from condorlet.schedd.queue.backlog import Backlog
from condorlet.schedd.queue.counts import JobCounts
from condorlet.schedd.queue.idle import IdleJobs
from condorlet.schedd.queue.policy import Action, Policy, Verdict
from condorlet.schedd.queue.policy_timers import PolicyTimers
from condorlet.schedd.userlog import outbox
from condorlet.schedd.userlog.entries import LogEntries
from condorlet.schedd.userlog.event_log import EventLog

_OVER = (JobStatus.COMPLETED, JobStatus.REMOVED)
_DEFERRED = (JobEvent.HELD, JobEvent.RELEASED, JobEvent.REMOVED)
_KINDS = {Action.HOLD: JobEvent.HELD, Action.RELEASE: JobEvent.RELEASED, Action.REMOVE: JobEvent.REMOVED}


class JobQueue:
    def __init__(
        self,
        transaction: Transaction,
        policy: Policy,
        domain: str,
        address: str,
        last_cluster: int,
        next_tick: Callable[[], float],
        event_log: EventLog,
    ) -> None:
        self.policy = policy
        self.last_cluster = last_cluster
        """The highest cluster id that has been given out."""
        self.clusters: dict[int, Cluster] = {}
        self.jobs: dict[int, Job] = {}
        self.idle = IdleJobs(transaction, self.jobs, domain)
        self.counts = JobCounts()
        self.timers = PolicyTimers(self.jobs)
        self.backlog = Backlog()
        self.log = LogEntries(transaction, address, event_log)
        self.full_shares: frozenset[str] = frozenset()
        """The owners whose share of the spool is full."""
        self._transaction = transaction
        self._next_tick = next_tick
        self._domain = domain
        self._address = address
        self._factories: dict[int, Cluster] = {}
        """The clusters that may have room for more of their waiting jobs, or may be finished."""

    # Clusters

    def reserve_cluster(self, owner: str = "") -> int:
        changes = self._transaction.effects.changes
        changes.counters["cluster"] = self.last_cluster = self.last_cluster + 1
        changes.reserved.append((self.last_cluster, owner))
        return self.last_cluster

    def stage(self, jobs: Iterable[Job]) -> None:
        """Store jobs of a submit that is under way. They count only once their cluster is submitted."""
        self._transaction.effects.changes.staged += jobs

    def discard_staged(self, clusters: Iterable[int]) -> None:
        self._transaction.effects.changes.abandoned += clusters

    def submit(self, cluster: Cluster, now: float, *, logged: bool) -> None:
        """Take in a new cluster, whose jobs have been staged."""
        self._add_cluster(cluster, is_new=True)
        self._transaction.effects.changes.clusters.append(cluster)
        if cluster.is_factory:
            self.log.factory_submitted(cluster, now)
        elif logged or self.log.event_log.path:
            self.log.submitted(cluster)

    def restore(self, cluster: Cluster) -> None:
        """Take in a stored cluster with its jobs."""
        self._add_cluster(cluster, is_new=False)

    def note_first_match(self, cluster: Cluster, now: float) -> None:
        """Set FirstJobMatchDate, the one change to a cluster's ad. No startd has a copy of that ad yet."""
        name = "firstjobmatchdate"
        is_read = (
            name in cluster.text.lower() or self.policy.reads_first_match or self.idle.is_significant(name)
        )
        cluster.ad["FirstJobMatchDate"] = int(now)
        cluster.text = encode_added(cluster.text, cluster.ad, name)
        self._transaction.effects.changes.matched.append(cluster)
        if is_read:
            self.idle.forget()
            self.backlog.add_batch(cluster.jobs.values())

    def _add_cluster(self, cluster: Cluster, *, is_new: bool) -> None:
        self.clusters[cluster.id] = cluster
        self.jobs.update(cluster.jobs)
        self.counts.add_cluster(cluster)
        self.backlog.add_batch(cluster.jobs.values(), first=is_new)
        if cluster.waiting:
            self._factories[cluster.id] = cluster

    # Jobs that max_materialize or max_idle keeps out of the queue for now

    def waiting(self, key: int) -> Job | None:
        cluster = self.clusters.get(split_key(key)[0])
        return cluster.waiting.get(key) if cluster else None

    def drop_waiting(self, job: Job) -> None:
        del job.cluster.waiting[job.key]
        job.cluster.dropped += 1
        self._transaction.effects.changes.dropped.append(job)

    def release_waiting(self, job: Job, now: float) -> None:
        """Release a waiting job, so that one release frees a cluster that was submitted on hold."""
        if job.status == JobStatus.HELD:
            lifecycle.apply(job.ad, JobEvent(kind=JobEvent.RELEASED, time=now))
            self._transaction.effects.changes.waiting.append(job)

    def edit_waiting(self, job: Job, values: ClassAd) -> None:
        job.ad.update(values)
        self._transaction.effects.changes.waiting.append(job)

    # Jobs in the queue

    def record(self, job: Job, event: JobEvent, *, logged: bool = True, last_status: int = 0) -> None:
        """Move the job by an event. `last_status` is as for `lifecycle.apply`."""
        if awaits_shadow := event.kind == JobEvent.TERMINATED and OUTPUT_WAITING in job.ad and event.attempt:
            job.ad[RESULTS_WAITING] = True
        before, after = lifecycle.apply(job.ad, event, last_status)
        if after != before:
            self.counts.move(job, before, after)
        self._changed(job)
        if (
            event.kind in (JobEvent.REMOVED, JobEvent.TERMINATED)
            and "OtherJobRemoveRequirements" in job.ad
            and (not is_spooled(job.ad) or runs_beside_schedd(job.ad))
        ):
            self._remove_others(job, event.time)
        if awaits_shadow:
            self._offer_output(job, self.log.last_event(job, event))
            return
        if job.attempt is None or event.kind not in _DEFERRED:
            self.log.event(job, event, logged=logged)
            return
        job.attempt.deferred.append(event)
        code = Reason.JobRemoved if event.kind == JobEvent.REMOVED else event.code
        why = JobEvent(reason=event.reason, code=code, subcode=event.subcode, cause=event.cause)
        self.stop(job, why, hard=not self.policy.is_graceful(job.ad, event.time))

    def set_attributes(self, job: Job, values: ClassAd | Mapping[str, Value | Expr]) -> None:
        job.ad.update(values)
        self._changed(job)

    def discard_attributes(self, job: Job, *names: str) -> None:
        for name in names:
            job.ad.discard(name)
        self._changed(job)

    def begin_attempt(self, job: Job, attempt: Attempt) -> None:
        job.attempt = attempt
        self._changed(job)

    def count_report(self, job: Job, attempt: Attempt, index: int) -> None:
        """Note that a report of the attempt is taken in. All that it changes is stored in the same commit."""
        attempt.reports = index
        self._changed(job)

    def stop(self, job: Job, why: JobEvent, *, hard: bool = False) -> None:
        """Have the job's attempt ended. The first reason given stands."""
        if (attempt := job.attempt) is not None:
            attempt.stop = attempt.stop or why
            attempt.hard |= hard
            self._transaction.effects.wake_nodes.add(attempt.node)
            self._changed(job)

    def order_suspension(self, job: Job, attempt: Attempt, *, suspended: bool) -> None:
        attempt.suspended = suspended
        self._transaction.effects.wake_nodes.add(attempt.node)
        self._changed(job)

    def end_attempt(self, job: Job, attempt: Attempt, now: float) -> None:
        """Part the job from its attempt, and log the holds, releases and removals that waited for that."""
        job.attempt = None
        self._changed(job)
        if attempt.number and shadow_of(job.cluster.ad):
            job.ad[OUTPUT_WAITING] = attempt.id
            self._offer_output(job)
        for event in attempt.deferred:
            event.time, event.attempt = now, attempt.number
            self.log.event(job, event)

    def add_epoch(self, job: Job, ad: ClassAd) -> None:
        self._transaction.effects.changes.epochs.append((job.key, ad))

    def leave(self, job: Job) -> None:
        """Move the job to the history."""
        cluster, changes = job.cluster, self._transaction.effects.changes
        del self.jobs[job.key], cluster.jobs[job.key]
        self.counts.remove(job)
        self.backlog.discard(job)
        self.timers.forget(job)
        self.idle.discard(job)
        changes.jobs.pop(job.key, None)
        changes.left.append(job)
        if cluster.is_factory:
            self._factories[cluster.id] = cluster
        elif not cluster.jobs:
            del self.clusters[cluster.id]

    def _changed(self, job: Job) -> None:
        self._transaction.effects.changes.jobs[job.key] = job
        self._evaluate_again(job)

    def _evaluate_again(self, job: Job) -> None:
        self.backlog.add(job)
        self.idle.discard(job)

    def _remove_others(self, job: Job, now: float) -> None:
        """Remove the jobs of the same owner that OtherJobRemoveRequirements names, such as a DAG's nodes.

        As in HTCondor, this is done when the job completes too, and the reason is worded alike.
        """
        rule, owner, shadow = "OtherJobRemoveRequirements", job.ad.string("Owner"), shadow_of(job.ad)
        try:
            wanted = parse(text) if (text := job.ad.string(rule)) else literal(job.ad[rule])
        except ParseError:
            return

        def is_named(other: Job) -> bool:
            if (
                other.status in _OVER
                or RESULTS_WAITING in other.ad
                or (shadow and shadow_of(other.ad) != shadow)
            ):
                return False
            return is_true(wanted.evaluate(other.ad, None, now))

        reason = f"removed because <{rule} = {wanted}> fired when job ({job}) was removed"
        reason, cause = printable(reason), Cause(daemon="schedd", rule=rule)
        for cluster in [each for each in self.clusters.values() if each.ad.string("Owner") == owner]:
            for other in list(filter(is_named, cluster.waiting.values())):
                self.drop_waiting(other)
            for other in filter(is_named, cluster.jobs.values()):
                self.record(other, JobEvent(kind=JobEvent.REMOVED, time=now, reason=reason, cause=cause))

    # Output that a shadow is to deliver

    def _offer_output(self, job: Job, last_entries: dict[str, list[str]] | None = None) -> None:
        row = outbox.output_row(job, job.ad.integer(OUTPUT_WAITING), last_entries)
        self._transaction.effects.changes.outputs[job.key] = row

    def offer_again(self, job: Job) -> None:
        """Have the shadow try again with what it has failed to deliver."""
        self._transaction.effects.changes.offered_again[job.key] = True

    def withdraw_output(self, job: Job) -> None:
        self._transaction.effects.changes.offered_again[job.key] = False

    def set_full_shares(self, owners: frozenset[str]) -> None:
        if changed := owners ^ self.full_shares:
            self.full_shares = owners
            for cluster in self.clusters.values():
                if cluster.ad.string("Owner") in changed:
                    self.backlog.add_batch(cluster.jobs.values())

    def waits_for_room(self, job: Job) -> bool:
        """Whether the job is new work that must wait until its owner's share of the spool has room."""
        is_full = job.cluster.ad.string("Owner") in self.full_shares
        return (
            is_full and is_spooled(job.ad) and "JobRunCount" not in job.ad and not runs_beside_schedd(job.ad)
        )

    # Policy

    def set_policy(self, policy: Policy) -> None:
        self.policy = policy
        self.backlog.add_batch(self.jobs.values())

    @property
    def is_behind(self) -> bool:
        """Whether work is left that a further commit should do soon."""
        return bool(self.backlog or self._factories or self.log.owed)

    def evaluate(self, now: float, time_is_up: Callable[[], bool], *, fresh_only: bool = False) -> None:
        """Evaluate the policy of the jobs that have changed, or whose timers are due.

        A job wants no slot until then, so stopping early only makes it wait. `fresh_only` leaves alone the
        batches that are in the backlog already.
        """
        if not (self.backlog or self._factories) and self.timers.earliest() > now:
            return
        older = self.backlog.batches() if fresh_only else 0
        while (due := self.timers.pop_due(now)) is not None:
            self._evaluate_again(due)
            if time_is_up():
                break
        tick = self._next_tick()
        while self._has_more(now, older):
            if (job := self.backlog.pop()).key in self.jobs:
                with JobFaultGuard(job):
                    self._evaluate(job, now, tick)
            if time_is_up():
                return

    def _has_more(self, now: float, older: int) -> bool:
        while not self.backlog.has_more(older):
            if not self._factories:
                return False
            self._materialize(self._factories.pop(next(iter(self._factories))), now)
        return True

    def _evaluate(self, job: Job, now: float, tick: float) -> None:
        attempt, status = job.attempt, job.status
        again, wants_a_slot = math.inf, status == JobStatus.IDLE and attempt is None
        # No rule may touch a job whose results are all that is left of it.
        is_kept = (
            attempt is None
            and status != JobStatus.IDLE
            and OUTPUT_WAITING in job.ad
            and (status in _OVER or RESULTS_WAITING in job.ad)
        )
        if (
            attempt is None
            and status not in _OVER
            and not is_kept
            and job.ad.may_have(start_times.ATTRIBUTES)
        ):
            if self._skip(job, now) or (wants_a_slot and self._reschedule(job, now)):
                return  # the job has changed, so it is in the backlog again
            if wants_a_slot:
                wants_a_slot, again = start_times.standing(job.ad, now)
        if not is_kept and (attempt is None or attempt.stop is None):
            if status in _OVER and attempt is None:
                if "JobFinishedHookDone" not in job.ad:
                    job.ad["JobFinishedHookDone"] = int(now)
                    self._transaction.effects.changes.jobs[job.key] = job
                if not job.ad.boolean("LeaveJobInQueue", now=now):
                    self.leave(job)
                    return
                change = next_change(literal(job.ad["LeaveJobInQueue"]), job.ad, None, now)
                again = tick if change is None else change
            executing, requested = (attempt.executing, attempt.requested) if attempt else (False, {})
            outcome = self.policy.periodic(job.ad, now, executing, tick, requested)
            if isinstance(outcome, Verdict):
                outcome = self._carry_out(job, outcome, now)
                if outcome <= now:
                    return  # the job has changed, so it is in the backlog again
            again = min(again, outcome)
        self.timers.set(job, again)
        self.counts.set_submitter(job, (submitter_of(job.ad, self._domain), status))
        if wants_a_slot and not (self.full_shares and self.waits_for_room(job)):
            self.idle.add(job)
        else:
            self.idle.discard(job)
        if job.cluster.waiting:
            self._factories[job.cluster.id] = job.cluster

    def _skip(self, job: Job, now: float) -> bool:
        """Complete the job if an edit has made it a noop job."""
        ad, rule = job.ad, job.ad.get("IsNoopJob", False)
        if not ad.boolean(lifecycle.NOOP):
            return False
        cause = because("schedd", "IsNoopJob", literal(rule), ad, None, now)
        exit = lifecycle.noop_exit(ad, now)
        self.record(job, JobEvent(kind=JobEvent.TERMINATED, time=now, exit=exit, cause=cause))
        return True

    def _reschedule(self, job: Job, now: float) -> bool:
        """Keep an idle cron job's DeferralTime current. True if the job has changed."""
        try:
            due = start_times.next_time(job.ad, now) if is_scheduled(job.ad) else None
        except BadSchedule as error:
            reason = printable(f"Invalid cron schedule parameters: {error}")
            event = JobEvent(kind=JobEvent.HELD, time=now, reason=reason, code=Reason.InvalidCronSettings)
            event.cause.daemon = "schedd"
            self.record(job, event)
            return True
        if due is not None:
            when, line = due
            self.set_attributes(job, {"DeferralTime": when})
            if line:
                self.record(job, JobEvent(kind=JobEvent.DEFERRED, time=now, reason=printable(line)))
        return due is not None

    def _carry_out(self, job: Job, verdict: Verdict, now: float) -> float:
        """Returns when the verdict takes effect: now, or a later time at which to evaluate the job again."""
        action, reason, code, subcode, cause = verdict
        event = JobEvent(time=now, reason=reason, code=code, subcode=subcode, cause=cause)
        if action is Action.VACATE:
            self.stop(job, event, hard=not self.policy.is_graceful(job.ad, now))
            return now
        if (
            action is Action.RELEASE
            and (when := self.timers.release_time(job, now, self.policy.interval)) > now
        ):
            return when
        event.kind = _KINDS[action]
        self.record(job, event)
        return now

    def _materialize(self, cluster: Cluster, now: float) -> None:
        """Let in some of the cluster's waiting jobs. Evaluating those brings the cluster here again."""
        for job in factories.take_next_jobs(cluster):
            job.ad["EnteredCurrentStatus"] = job.ad["JobMaterializeDate"] = int(now)
            self.jobs[job.key] = cluster.jobs[job.key] = job
            self.counts.add(job)
            self.record(job, submitted_event(now, self._address))
        if not cluster.jobs:
            del self.clusters[cluster.id]
            self.log.factory_removed(cluster, now)
