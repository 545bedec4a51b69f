"""What people do to jobs: remove, hold, release, vacate, suspend, continue and edit."""

from condorlet.classad import ClassAd, unparse
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus, Reason
from condorlet.lang.submit.rules.refusals import refuse_attributes
from condorlet.model.causes import printable
from condorlet.model.job_terms import DELIVERY_ERROR, OUTPUT_WAITING, RESULTS_WAITING, runs_beside_schedd
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, JobEvent, Selection
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.callers import Caller
from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.claims.dispatch import Dispatcher
from condorlet.schedd.job import Job
from condorlet.schedd.queue import deliveries, lifecycle
from condorlet.schedd.queue.frozen import FrozenAttributes
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.requests import permissions

_COMMANDS = {
    ActRequest.REMOVE: "condor_rm",
    ActRequest.FORCE_REMOVE: "condor_rm",
    ActRequest.HOLD: "condor_hold",
    ActRequest.RELEASE: "condor_release",
    ActRequest.VACATE: "condor_vacate_job",
    ActRequest.VACATE_FAST: "condor_vacate_job",
    ActRequest.SUSPEND: "condor_suspend",
    ActRequest.CONTINUE: "condor_continue",
}
_MOVES = {
    ActRequest.REMOVE: (JobEvent.REMOVED, JobStatus.REMOVED),
    ActRequest.HOLD: (JobEvent.HELD, JobStatus.HELD),
    ActRequest.RELEASE: (JobEvent.RELEASED, None),
}


def act(
    queue: JobQueue, dispatcher: Dispatcher, job: Job, request: ActRequest, caller: Caller, now: float
) -> ActResult.Outcome:
    if request.action not in _COMMANDS:
        raise Refused("The request names no action.")
    command, status = _COMMANDS[request.action], job.status
    reason = permissions.signed(from_field(request.reason), command, caller, job.cluster.ad)
    if request.without_reason and not caller.name:
        reason = ""
    event = JobEvent(time=now, reason=reason, cause=Cause(daemon="schedd", rule=command))
    has_finished = RESULTS_WAITING in job.ad
    if request.action == ActRequest.FORCE_REMOVE:
        if status != JobStatus.REMOVED and not has_finished:
            return ActResult.WRONG_STATUS
        if OUTPUT_WAITING in job.ad and not _is_by_number(request.selection):
            return ActResult.RESULTS_WAITING
        if job.attempt is not None:
            dispatcher.give_up(job.attempt, reason, now)
        deliveries.give_up(queue, job)
        if has_finished:
            event.kind = JobEvent.REMOVED
            queue.record(job, event)
        queue.leave(job)
    elif has_finished and request.action in (ActRequest.REMOVE, ActRequest.HOLD):
        return ActResult.RESULTS_WAITING
    elif request.action in _MOVES:
        event.kind, goal = _MOVES[request.action]
        if not lifecycle.allows(status, event.kind):
            return ActResult.ALREADY_DONE if status == goal else ActResult.WRONG_STATUS
        # A person's hold takes over any other, so that policy no longer releases the job.
        if status == goal and job.ad.integer("HoldReasonCode") == Reason.UserRequest:
            return ActResult.ALREADY_DONE
        if event.kind == JobEvent.RELEASED and not (has_finished or queue.policy.may_release(job.ad)):
            return ActResult.TOO_MANY_RELEASES
        if event.kind == JobEvent.HELD:
            event.code, event.subcode = Reason.UserRequest, request.subcode
        queue.record(job, event)
        if event.kind == JobEvent.RELEASED and DELIVERY_ERROR in job.ad:
            queue.offer_again(job)
    elif request.action in (ActRequest.SUSPEND, ActRequest.CONTINUE):
        return _suspend_or_continue(queue, job, request)
    elif job.attempt is not None and not job.attempt.deferred and status != JobStatus.SUSPENDED:
        event.code, event.reason = Reason.ScheddVacate, "Job vacated by schedd"
        queue.stop(job, event, hard=request.action == ActRequest.VACATE_FAST)
    else:
        return ActResult.WRONG_STATUS
    return ActResult.DONE


def _is_by_number(selection: Selection) -> bool:
    """Whether the caller has named the jobs. `condor_rm -forcex -all` is a habit that tidies a queue."""
    return bool(selection.jobs or selection.clusters) and not selection.owners


def _suspend_or_continue(queue: JobQueue, job: Job, request: ActRequest) -> ActResult.Outcome:
    """Order it of the startd. The job's status changes when the startd reports that it has done so."""
    suspend = request.action == ActRequest.SUSPEND
    if job.attempt is None or job.status != (JobStatus.RUNNING if suspend else JobStatus.SUSPENDED):
        return ActResult.WRONG_STATUS
    if runs_beside_schedd(job.ad):
        # HTCondor does nothing to such a job, and says that it did if the job is named by its id.
        return ActResult.DONE if request.selection.jobs else ActResult.WRONG_STATUS
    queue.order_suspension(job, job.attempt, suspended=suspend)
    return ActResult.DONE


def check_editable(caller: Caller, values: ClassAd, frozen: FrozenAttributes) -> None:
    for name in values:
        if name.lower() in lifecycle.FIXED:
            raise Refused(f"{name} cannot be edited. No job was changed.")
    try:
        refuse_attributes(values)
    except CondorletError as error:
        raise Refused(f"{error} No job was changed.") from None
    permissions.check_values(caller, values)
    permissions.check_group(frozen.groups, caller, values, "No job was changed.")
    for name in values:
        if kind := frozen.kind_of(name, is_administrator=permissions.is_administrator(caller)):
            raise Refused(f'Update of {kind} attribute "{name}" is not allowed.')


def edit(queue: JobQueue, dispatcher: Dispatcher, jobs: list[Job], values: ClassAd, now: float) -> None:
    reason = printable("; ".join(f"{name} = {unparse(value)}" for name, value in values.items()))
    event = JobEvent(
        kind=JobEvent.EDITED, time=now, reason=reason, cause=Cause(daemon="schedd", rule="condor_qedit")
    )
    lifecycle.round_sizes(values := values.copy())
    for job in jobs:
        queue.set_attributes(job, values)
        if "IsNoopJob" in values:
            lifecycle.note_noop(job.ad, now)
        queue.record(job, event)
        if job.attempt is not None:
            dispatcher.edited(job.attempt)
