"""What stands between a job that has left its slot and a hold: its own transforms, and the cool-downs."""

from condorlet.classad import UNDEFINED, ClassAd, unparse
from condorlet.lang.codes import JobStatus, Reason, Universe, means_hold
from condorlet.model.causes import printable
from condorlet.model.job_terms import is_dag_manager, runs_beside_schedd
from condorlet.proto.claims_pb2 import Ended
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.job import Attempt, Job
from condorlet.schedd.queue.job_queue import JobQueue

_MOST_FAULTS = 5
_FAULTS = (Reason.StarterError, Reason.StartdException)
"""A job that keeps ending with one of these is held: a node's jobs share a starter, so it harms others."""


def is_held(queue: JobQueue, job: Job, attempt: Attempt, evicted: JobEvent, *, failed: bool) -> bool:
    """Whether a job that its node has given up on is to be held. If not, it may now be cooling down."""
    code, now = evicted.code, evicted.time
    if code in _FAULTS and (faults := _vacates(job.ad, code)) >= _MOST_FAULTS:
        evicted.reason = f"The job has ended in this way {faults} times. {evicted.reason}"
        return True
    # A job that runs beside the schedd has no other node to try.
    if not (failed and (means_hold(code, evicted.subcode) or runs_beside_schedd(job.ad))):
        cool_down(queue, job, now)
        return False
    return not (transform(queue, job, attempt, now) or (code and cool_down(queue, job, now)))


def _vacates(job: ClassAd, code: int) -> int:
    tally = job.get("NumVacatesByReason")
    return tally.integer(Reason(code).name) if isinstance(tally, ClassAd) else 0


def cool_down(queue: JobQueue, job: Job, now: float) -> bool:
    """Apply SYSTEM_ON_VACATE_COOL_DOWN to a job that has left its slot. True if it cools down."""
    due = queue.policy.starts.after_vacate(job.ad, now)
    if due is None or job.status != JobStatus.IDLE or job.ad.integer("JobUniverse") == Universe.SCHEDULER:
        return False
    queue.record(job, due.begin(job.ad, now))
    return True


def cool_down_if_failed(
    queue: JobQueue, job: Job, attempt: Attempt, ended: Ended, now: float
) -> JobEvent | None:
    """Begin the cool-down of a scheduler universe job that has failed. Returns the event for its story."""
    if not (ended.exited.code or ended.process.code or ended.HasField("failed")):
        return None
    if attempt.stop is not None and is_dag_manager(job.ad):
        return None  # HTCondor makes a released DAG wait too, for no gain
    due = queue.policy.starts.after_failure(job.ad)
    return due.begin(job.ad, now) if due else None


def transform(queue: JobQueue, job: Job, attempt: Attempt, now: float) -> bool:
    """Apply the job's TransformOnEvict. True if that changes a request, so that the job runs again."""
    raised = queue.policy.after_eviction(job.ad, now)
    for name, tag in raised.items():
        reason = printable(f"{name} = {unparse(job.ad.get(name, UNDEFINED))}")
        cause = Cause(daemon="schedd", rule=printable(f"TransformBody_{tag}"))
        queue.record(job, attempt.event(JobEvent.EDITED, now, reason=reason, cause=cause))
    return bool(raised)


def transform_held(queue: JobQueue, job: Job, attempt: Attempt, now: float) -> None:
    """Give the job's transforms their say on a hold that a rule has put it in as it ran or exited.

    If they change a request, the hold is counted, but it is over and no user log tells of it.
    """
    holds = attempt.deferred
    is_by_rule = len(holds) == 1 and holds[0].kind == JobEvent.HELD and holds[0].cause.expression
    if is_by_rule and "TransformOnEvict" in job.ad and transform(queue, job, attempt, now):
        holds[0].attempt = attempt.number
        queue.log.event(job, holds.pop(), logged=False)
        queue.end_attempt(job, attempt, now)
        reason = "Its on_evict_checks have changed its request"
        queue.record(job, JobEvent(kind=JobEvent.RELEASED, time=now, reason=reason), logged=False)
