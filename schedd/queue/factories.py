"""Late materialization: which jobs of a cluster with max_materialize or max_idle may enter the queue."""

from condorlet.lang.codes import JobStatus
from condorlet.schedd.job import Cluster, Job

_MATERIALIZED_AT_ONCE = 500


def take_next_jobs(cluster: Cluster) -> list[Job]:
    """Take as many of the cluster's waiting jobs as its limits allow now, or a first part of them."""
    resting = cluster.statuses[JobStatus.IDLE] + cluster.statuses[JobStatus.HELD]
    limits = {"JobMaterializeLimit": len(cluster.jobs), "JobMaterializeMaxIdle": resting}
    room = [max(cluster.ad.integer(name), 1) - used for name, used in limits.items() if name in cluster.ad]
    count = min(len(cluster.waiting), _MATERIALIZED_AT_ONCE, *room)
    return [cluster.waiting.popitem(last=False)[1] for _ in range(count)]
