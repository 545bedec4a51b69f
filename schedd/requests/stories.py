"""Gathers all that the schedd knows of one job, in the queue or the history, for `Schedd.Story`."""

from condorlet.classad import decode, encode
from condorlet.lang.codes import JobStatus
from condorlet.proto.common_pb2 import Ad, JobId
from condorlet.proto.schedd_pb2 import JobStory
from condorlet.runtime.ownership import hide_private, owns
from condorlet.runtime.rpc.callers import Caller
from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.job import Job, job_key, split_key, submitted_event
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.state.store import Store

_FULL_SHARE = (
    "Its owner's output fills their share of the spool (CONDORLET_MAX_SPOOL_MB_PER_OWNER). "
    "It can start once some of that has been delivered or fetched."
)


def story_of(id: JobId, queue: JobQueue, store: Store, caller: Caller, address: str, now: float) -> JobStory:
    """The record of one job. `address` is the schedd's, which a submit event names."""
    key = job_key(id.cluster, id.proc)
    job = queue.jobs.get(key) or _from_history(store, key)
    if job is None:
        raise Refused(f"There is no job {id.cluster}.{id.proc} in the queue or the history.")
    events = store.events(key) + (job.attempt.deferred if job.attempt else [])
    if not job.cluster.is_factory:
        events.insert(0, submitted_event(job.cluster.ad.number("QDate"), address))
    story = JobStory(
        now=now,
        ad=Ad(json=encode(job.ad.flattened())),
        origins=[origin for origin in job.cluster.origins if origin.first_proc <= id.proc],
        events=events,
        in_queue=key in queue.jobs,
        claim=job.attempt.claim if job.attempt else "",
        releases=queue.policy.releases(job.ad, now),
        policy_pending=job.check_at is not None or queue.is_behind or bool(job.attempt and job.attempt.stop),
    )
    if job.status == JobStatus.IDLE and queue.waits_for_room(job):
        story.waits_for = _FULL_SHARE
    if not owns(caller, job.ad):
        hide_private(story, job.ad)
    return story


def _from_history(store: Store, key: int) -> Job | None:
    for position in store.history_positions([key], []):
        if row := store.history_at(position):
            cluster = store.cluster(split_key(key)[0])
            return Job(cluster, key, decode(row.ad, cluster.ad))
    return None
