"""Decides who may enter which job, and where that job is. The relay asks before it calls a node."""

from condorlet.classad import ClassAd, Expr, is_true
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus, Universe
from condorlet.model.job_terms import as_submitted, is_of_local_universe, is_spooled
from condorlet.model.owner_accounts import OS_USER
from condorlet.runtime.ownership import TOKEN_SUBJECT
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Forbidden

BESIDE_SCHEDD = "schedd"
_HAS_A_SLOT = (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT, JobStatus.SUSPENDED)


def check_may_enter(caller: Caller, job: ClassAd) -> None:
    """Only the owner may. The pool's own account has no name, and owns the jobs that came with no token."""
    terms = as_submitted(job)
    owner, denied = terms.string("Owner"), f"Permission denied: job {_id(job)}"
    if not (caller.name == owner if caller.name else TOKEN_SUBJECT not in terms):
        raise Forbidden(f"{denied} is {owner}'s, and only its owner may enter it.")
    if not (is_spooled(job) or caller.has(Level.ADMINISTRATOR)):
        raise Forbidden(f"{denied} uses the head's own files, so its owner needs an administrator's token.")
    if OS_USER in terms and caller.domain.lower() not in (
        "",
        terms.string("User").rpartition("@")[2].lower(),
    ):
        raise Forbidden(f"{denied} runs as the Unix account {owner}, and your token is of another domain.")


def node_of(job: ClassAd, enabled: Expr | None, now: float) -> str:
    """The node that runs the job; empty if none does yet. `enabled` is SCHEDD_ENABLE_SSH_TO_JOB."""
    status = job.integer("JobStatus")
    if job.integer("JobUniverse") == Universe.SCHEDULER:
        raise CondorletError(f"Job {_id(job)} is in the scheduler universe, and cannot be entered.")
    if is_of_local_universe(job) and is_spooled(job):
        raise CondorletError(
            f"Job {_id(job)} is a login's local universe job, and cannot be entered.\n"
            "  It runs as you, on the machine from which you submitted it."
        )
    if status == JobStatus.HELD:
        raise CondorletError(f'Job is held: "{job.string("HoldReason")}".')
    if status in (JobStatus.REMOVED, JobStatus.COMPLETED):
        raise CondorletError(f"Job {_id(job)} is not running.")
    if enabled and not is_true(enabled.evaluate(job, None, now)):
        raise CondorletError(f"Job {_id(job)} is denied by SCHEDD_ENABLE_SSH_TO_JOB.")
    if status not in _HAS_A_SLOT:
        return ""
    return BESIDE_SCHEDD if is_of_local_universe(job) else job.string("RemoteHost").rpartition("@")[2]


def _id(job: ClassAd) -> str:
    return f"{job.integer('ClusterId')}.{job.integer('ProcId')}"
