"""How many jobs the queue has, by status, by owner and by submitter."""

from collections import Counter

from condorlet.lang.codes import Universe
from condorlet.schedd.job import Cluster, Job


class JobCounts:
    def __init__(self) -> None:
        self.by_status: Counter[int] = Counter()
        """How many jobs have each status. As in HTCondor, the scheduler universe is left out."""
        self.by_owner: Counter[str] = Counter()
        self.by_submitter: Counter[tuple[str, int]] = Counter()
        """By submitter and status. A job is counted here when its policy has been evaluated."""
        self._keys: dict[tuple[str, int], tuple[str, int]] = {}
        """One copy of each key of `by_submitter`, for all of its jobs to share."""

    def add_cluster(self, cluster: Cluster) -> None:
        """Count the jobs that the cluster has now."""
        self.by_status.update(cluster.statuses if is_counted(cluster) else ())
        self.by_owner[cluster.ad.string("Owner")] += len(cluster.jobs)

    def add(self, job: Job) -> None:
        self._step(job, job.status, 1)
        self.by_owner[job.cluster.ad.string("Owner")] += 1

    def remove(self, job: Job) -> None:
        self._step(job, job.status, -1)
        self.by_owner[job.cluster.ad.string("Owner")] -= 1
        self.set_submitter(job, None)

    def move(self, job: Job, before: int, after: int) -> None:
        """The job's status has changed."""
        self._step(job, before, -1)
        self._step(job, after, 1)

    def set_submitter(self, job: Job, key: tuple[str, int] | None) -> None:
        if key == job.counted:
            return
        if job.counted is not None:
            self.by_submitter[job.counted] -= 1
            if not self.by_submitter[job.counted]:
                del self.by_submitter[job.counted], self._keys[job.counted]
        if key is not None:
            key = self._keys.setdefault(key, key)
            self.by_submitter[key] += 1
        job.counted = key

    def _step(self, job: Job, status: int, step: int) -> None:
        self.by_status[status] += step * is_counted(job.cluster)
        job.cluster.statuses[status] += step


def is_counted(cluster: Cluster) -> bool:
    return cluster.ad.get("JobUniverse") != Universe.SCHEDULER
