"""What a running job asks through condor_chirp. It can change nothing that its owner could not."""

from condorlet.classad import ClassAd, ParseError, decode, excess_in, unparse
from condorlet.model import outcomes, script_turns
from condorlet.model.chirp import ChirpRules, is_attribute_name, wants_updates
from condorlet.model.job_terms import is_spooled
from condorlet.model.owner_accounts import OS_USER
from condorlet.proto.claims_pb2 import Report
from condorlet.runtime.ownership import TOKEN_SUBJECT
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Forbidden, Refused
from condorlet.schedd.job import Job
from condorlet.schedd.queue import lifecycle
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.requests import actions

_GENERIC, _ATTRIBUTE_UPDATE = 8, 33
_LONGEST_NOTE = 1023
_MOST_SPOOLED = 1_000_000
"""How much one attempt may chirp into a spooled log, which is kept in the queue's database."""
_EVENT_OVERHEAD = 50


def take(rules: ChirpRules, queue: JobQueue, node: Caller, job: Job, report: Report) -> None:
    """Carry out what is allowed of a report. The startd tells what was refused from the job's ad."""
    chirp, updates = report.chirp, wants_updates(job.ad)
    if chirp.HasField("note") and updates:
        note = chirp.note[:_LONGEST_NOTE].decode(errors="surrogateescape")
        _log(queue, job, _GENERIC, note, report.time)
    try:
        values = decode(chirp.values.json or "{}")
    except ParseError:
        return
    # Small edits may add up to an ad that is too large, which only the pool's own jobs may have.
    is_bounded = _is_confined(job) or not node.has(Level.DAEMON)
    if is_bounded and values and excess_in([*job.ad.own_items(), *values.own_items()]):
        return
    # A worker must not steer a job that has the head's files or a person's account, as any attribute might.
    may_set_any = updates and (
        node.has(Level.DAEMON) or (_is_confined(job) and OS_USER not in job.cluster.ad)
    )
    for name, item in values.items():
        edit = ClassAd({name: item})
        is_progress = name in script_turns.NOTED and outcomes.is_scripted(job.ad)
        if not (
            (may_set_any or is_progress or rules.may_be_delayed(name)) and _owner_could_set(queue, job, edit)
        ):
            continue
        if chirp.logged:
            before = job.ad.get(name)
            how = "Setting" if before is None else "Changing"
            was = "" if before is None else f" from {unparse(before)}"
            text = f"{how} job attribute {name}{was} to {unparse(item)}"
            _log(queue, job, _ATTRIBUTE_UPDATE, text, report.time)
        lifecycle.round_sizes(edit)
        queue.set_attributes(job, edit)


def _log(queue: JobQueue, job: Job, code: int, text: str, now: float) -> None:
    if is_spooled(job.ad) and (attempt := job.attempt):
        if attempt.chirp_logged > _MOST_SPOOLED:
            return
        attempt.chirp_logged += len(text) + _EVENT_OVERHEAD
        if attempt.chirp_logged > _MOST_SPOOLED:
            code, text = _GENERIC, "This attempt has logged too much by condor_chirp; the rest is left out."
    queue.log.note(job, code, text, now)


def _is_confined(job: Job) -> bool:
    return is_spooled(job.ad) and TOKEN_SUBJECT in job.cluster.ad


def _owner_could_set(queue: JobQueue, job: Job, edit: ClassAd) -> bool:
    """As for condor_qedit by the owner, who is taken to be no administrator."""
    owner = Caller(job.cluster.ad.string("Owner"), Level.WRITE)
    try:
        actions.check_editable(owner, edit, queue.policy.frozen)
    except (Refused, Forbidden):
        return False
    return all(map(is_attribute_name, edit))
