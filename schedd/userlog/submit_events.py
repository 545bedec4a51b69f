"""The submit events that a large cluster's user log is still owed. They are written bit by bit.

To *announce* a job is to log its submit event. The store has the first proc whose turn has not come. A job
that has another event before then is announced out of turn, so a job beyond that proc has been announced
just if it has a stored event.
"""

from collections.abc import Iterable

from condorlet.schedd.job import Cluster, Job, job_key, split_key

_JOBS_PER_TURN = 2000


class _Remaining:
    def __init__(self, cluster: Cluster, proc: int, early: Iterable[int]) -> None:
        self.cluster = cluster
        self.keys = range(
            job_key(cluster.id, proc), job_key(cluster.id, cluster.ad.integer("TotalSubmitProcs"))
        )
        self.early = set(early)


class OwedSubmitEvents:
    def __init__(self) -> None:
        self._remaining: dict[int, _Remaining] = {}

    def __bool__(self) -> bool:
        return bool(self._remaining)

    def __contains__(self, cluster: int) -> bool:
        return cluster in self._remaining

    def add(self, cluster: Cluster, proc: int = 0, early: Iterable[int] = ()) -> None:
        """The cluster's jobs from `proc` on are to be announced, but for those with the keys in `early`."""
        self._remaining[cluster.id] = _Remaining(cluster, proc, early)

    def take_out_of_turn(self, job: Job) -> bool:
        """Whether the job is still to be announced. If so, the caller does that now."""
        remaining = self._remaining.get(job.cluster.id)
        if remaining is None or job.key not in remaining.keys or job.key in remaining.early:
            return False
        remaining.early.add(job.key)
        return True

    def take_turn(self, cluster: int) -> tuple[list[Job], int | None]:
        """The cluster's next jobs to announce, and the proc after them; None if they are the last."""
        remaining = self._remaining.pop(cluster)
        turn, remaining.keys = remaining.keys[:_JOBS_PER_TURN], remaining.keys[_JOBS_PER_TURN:]
        queued = remaining.cluster.jobs
        jobs = [queued[key] for key in turn if key in queued and key not in remaining.early]
        if not remaining.keys:
            return jobs, None
        self._remaining[cluster] = remaining
        return jobs, split_key(remaining.keys.start)[1]

    def longest_waiting(self) -> int | None:
        return next(iter(self._remaining), None)
