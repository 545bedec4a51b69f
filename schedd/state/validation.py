"""Cross-checks the schedd's indexes against each other and the store. The tests do so at each commit."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from condorlet.classad import encode
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import RESULTS_WAITING
from condorlet.schedd.claims.dispatch import is_local_node
from condorlet.schedd.job import Attempt
from condorlet.schedd.queue.counts import is_counted
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store
from condorlet.schedd.state.volatile import VolatileStore


def validate(state: State, store: Store) -> list[str]:
    """What is inconsistent in a state that has just been committed. It reads the whole queue."""
    stored = () if isinstance(store, VolatileStore) else _stored(state, store)
    return [*_clusters(state), *_counts(state), *_evaluated(state), *_claims(state), *stored]


def _clusters(state: State) -> Iterator[str]:
    queue = state.queue
    if queue.jobs != {key: job for cluster in queue.clusters.values() for key, job in cluster.jobs.items()}:
        yield "the queue's jobs are not those of its clusters"
    for id, cluster in queue.clusters.items():
        if id > queue.last_cluster:
            yield f"cluster {id} was never given out"
        if not (cluster.jobs or queue.is_behind):
            yield f"cluster {id} has no job in the queue"
        if cluster.statuses != Counter(job.status for job in cluster.jobs.values()):
            yield f"cluster {id} counts its jobs' statuses as {cluster.statuses}"


def _counts(state: State) -> Iterator[str]:
    counts, jobs = state.queue.counts, state.queue.jobs.values()
    if counts.by_status != Counter(job.status for job in jobs if is_counted(job.cluster)):
        yield f"the counts by status are {counts.by_status}"
    if counts.by_owner != Counter(job.cluster.ad.string("Owner") for job in jobs):
        yield f"the counts by owner are {counts.by_owner}"
    if counts.by_submitter != Counter(job.counted for job in jobs if job.counted):
        yield f"the counts by submitter are {counts.by_submitter}"


def _evaluated(state: State) -> Iterator[str]:
    """A job that is not in the backlog is counted as it is, and wants a slot just if it is idle."""
    queue = state.queue
    backlog, timers = queue.backlog.keys(), set(queue.timers.entries())
    for key, job in queue.jobs.items():
        wants_a_slot = job.status == JobStatus.IDLE and job.attempt is None
        may_wait = key in backlog or (job.check_at is not None and "JobCoolDownExpiration" in job.ad)
        if queue.waits_for_room(job) and key not in backlog:
            wants_a_slot = False
        if (job in queue.idle) != wants_a_slot and not (wants_a_slot and may_wait):
            yield f"job {job} has status {job.status}, and is {'not ' * wants_a_slot}among the idle jobs"
        if key not in backlog and (job.counted is None or job.counted[1] != job.status):
            yield f"job {job} has status {job.status}, and is counted as {job.counted}"
        if job.check_at is not None and (job.check_at, key) not in timers:
            yield f"job {job} has no timer for its next policy check"
    sizes = Counter(job.autocluster for job in queue.jobs.values() if job.autocluster)
    if sizes != Counter({each: each.size for each in queue.idle.autoclusters.values()}):
        yield "the autoclusters' sizes are not those of their jobs"


def _claims(state: State) -> Iterator[str]:
    queue, dispatcher = state.queue, state.dispatcher
    if dispatcher.running != {job.attempt.id: job for job in queue.jobs.values() if job.attempt}:
        yield "the running jobs are not those that have attempts"
    claims = {
        (node.name, id): claim for node in dispatcher.nodes.values() for id, claim in node.claims.items()
    }
    if dispatcher.pool_claims() != {
        id: claim for (node, id), claim in claims.items() if not is_local_node(node)
    }:
        yield "the pool's claims are not those of its nodes"
    attempts = {(job.attempt.node, job.attempt.claim): job for job in queue.jobs.values() if job.attempt}
    if len(attempts) != len(dispatcher.running) or attempts != {
        at: c.job for at, c in claims.items() if c.job
    }:
        yield "the claims' jobs are not those whose attempts name them"
    for job in queue.jobs.values():
        if job.status in (JobStatus.RUNNING, JobStatus.SUSPENDED) and not (
            job.attempt or RESULTS_WAITING in job.ad
        ):
            yield f"job {job} has status {job.status} and no attempt"
    promised = Counter(claim.autocluster for claim in claims.values())
    for each in queue.idle.autoclusters.values():
        if each.promised != promised[each]:
            yield f"autocluster {each.id} counts {each.promised} matches, and has {promised[each]}"


def _stored(state: State, store: Store) -> Iterator[str]:
    """A schedd that restarted now would find the same jobs."""
    stored, claims = store.stored_jobs(), store.claim_ids()
    held = {
        key: job for each in state.queue.clusters.values() for key, job in (each.jobs | each.waiting).items()
    }
    if stored.keys() != held.keys():
        yield f"memory and store differ in having the jobs {sorted(stored.keys() ^ held.keys())}"
    for key in stored.keys() & held.keys():
        job, (text, attempt) = held[key], stored[key]
        if encode(job.ad) != text:
            yield f"job {job} has the ad {encode(job.ad)}, and the store has {text}"
        if _fields(job.attempt) != _fields(attempt):
            yield f"job {job} has {job.attempt}, and the store has {attempt}"
        if job.attempt and job.attempt.claim not in claims:
            yield f"the claim of job {job} is not stored"


def _fields(attempt: Attempt | None) -> list[object]:
    return [getattr(attempt, each.name) for each in dataclasses.fields(Attempt) if attempt and each.compare]
