"""When a job runs as its submitter's Unix account, and when in place. The schedd and the node must agree."""

from condorlet.classad import ClassAd
from condorlet.model.job_terms import as_submitted, is_spooled

OS_USER = "OsUser"
"""Given by the schedd to a cluster whose token stands for a person's account on the head."""
RUNS_AS_OWNER = "RunsJobsAsOwner"
"""True in the ads of a node that runs as root and has been given both domains."""


def runs_as_owner(job: ClassAd, slot: ClassAd) -> bool:
    """Whether the job is to have its Owner's account. A job that is not spooled is an administrator's."""
    if slot.get(RUNS_AS_OWNER) is not True or not job.boolean("RunAsOwner", True):
        return False
    cluster = as_submitted(job)
    owner, domain = cluster.string("Owner"), cluster.string("User").rpartition("@")[2]
    if is_spooled(job) and cluster.get(OS_USER) != owner:
        return False
    return domain.lower() == slot.string("UidDomain").lower()


def forfeits_account(job: ClassAd, slot: ClassAd) -> bool:
    """Whether no later attempt may have the Owner's account, which this slot does not give the job.

    Its node can return a checkpoint or changed input, and so choose what the next attempt runs.
    """
    if is_spooled(job):
        could_have_it = OS_USER in as_submitted(job)
    else:
        is_of_shared_pool = bool(slot.string("CondorletConfinement"))
        could_have_it = is_of_shared_pool and job.string("ShouldTransferFiles").upper() == "YES"
    return could_have_it and not runs_as_owner(job, slot)


def uses_sandbox(job: ClassAd, machine: ClassAd) -> bool:
    """Whether the job's files are transferred, or else used where they are."""
    if is_spooled(job) and not runs_as_owner(job, machine):  # whatever its ad says, it cannot use its paths
        return True
    should = job.string("ShouldTransferFiles", "NO").upper()
    if should == "IF_NEEDED":
        domain = job.string("FileSystemDomain").lower()
        return not domain or domain != machine.string("FileSystemDomain").lower()
    return should == "YES"
