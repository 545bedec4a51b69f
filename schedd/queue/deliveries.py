"""What becomes of a job when its shadow has delivered its output, has failed to, or is no longer to."""

from condorlet.lang.codes import Reason
from condorlet.model.job_terms import DELIVERY_ERROR, OUTPUT_WAITING, RESULTS_WAITING
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import from_field
from condorlet.schedd.job import Job
from condorlet.schedd.queue.job_queue import JobQueue


def delivered(queue: JobQueue, job: Job, now: float) -> None:
    """The job's output so far is on its owner's machine. If it has finished, it now completes."""
    if DELIVERY_ERROR in job.ad:
        queue.offer_again(job)  # for the log's sake, and so that no item is left
    queue.discard_attributes(job, OUTPUT_WAITING, DELIVERY_ERROR)
    if RESULTS_WAITING in job.ad:
        queue.record(job, JobEvent(kind=JobEvent.DELIVERED, time=now))


def failed(queue: JobQueue, job: Job, detail: str, subcode: int, now: float) -> None:
    queue.set_attributes(job, {DELIVERY_ERROR: from_field(detail)})
    if RESULTS_WAITING in job.ad:
        queue.set_attributes(job, {"TransferringOutput": False})
        reason = (
            f"Transfer output files failure at the submit machine: {detail}. "
            "The output is kept, and condor_release delivers it again."
        )
        event = JobEvent(kind=JobEvent.HELD, time=now, reason=reason, cause=Cause(daemon="shadow"))
        event.code, event.subcode = Reason.TransferOutputError, subcode
        queue.record(job, event)


def give_up(queue: JobQueue, job: Job) -> None:
    """Let the job leave without its output's delivery, because a person has said so."""
    if OUTPUT_WAITING in job.ad:
        queue.withdraw_output(job)
        queue.discard_attributes(job, OUTPUT_WAITING, RESULTS_WAITING, "TransferringOutput")
