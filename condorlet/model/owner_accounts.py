"""When a shared pool's job runs as its submitter's Unix account. The schedd and the node must both agree."""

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
