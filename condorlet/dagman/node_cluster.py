"""The jobs that one node of a DAG has in the queue."""

from collections import Counter

from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import Node
from condorlet.model.dag.progress import JOB_REMOVED

_OVER = (JobStatus.COMPLETED, JobStatus.REMOVED)


class NodeCluster:
    """The jobs of one try of one node. `totals` counts all the DAG's jobs by status."""

    def __init__(self, node: Node, size: int, totals: Counter[int]) -> None:
        self.node = node
        self.size = size
        self.is_sent = True
        """False while the cluster's submit is known not to have reached the schedd."""
        self.refusals = 0
        self.is_stopping = False
        self.result = 0
        """The result of the first job to fail; 0 if none has."""
        self.reason = ""
        self.results: Counter[int] = Counter()
        self.runs = 0
        """The most times that any one of the jobs has run."""
        self.holds = 0
        """How many times the jobs have been held, in all."""
        self._statuses: dict[int, int] = {}
        self._holds: dict[int, int] = {}
        self._held_now = 0
        self._totals = totals
        totals[JobStatus.IDLE] += size

    @property
    def is_over(self) -> bool:
        return self.results.total() >= self.size

    def count(self, *statuses: int) -> int:
        return sum(self._statuses.get(proc, JobStatus.IDLE) in statuses for proc in range(self.size))

    def record(self, proc: int, status: int, result: int, reason: str) -> None:
        """Record a job's status. Only its first end counts: a completed job may still be removed later."""
        if (before := self._statuses.get(proc, JobStatus.IDLE)) in _OVER:
            return
        self._statuses[proc] = status
        self._totals[before] -= 1
        self._totals[status] += 1
        self._held_now += (status == JobStatus.HELD) - (before == JobStatus.HELD)
        if status in _OVER:
            result = JOB_REMOVED if status == JobStatus.REMOVED else result
            self.results[result] += 1
            if result and (not self.result or self.result == JOB_REMOVED != result):
                self.result, self.reason = result, reason

    def has_new_holds(self, proc: int, holds: int) -> bool:
        if (more := holds - self._holds.get(proc, 0)) > 0:
            self._holds[proc] = holds
            self.holds += more
        return more > 0

    def held_with(self, proc: int) -> int:
        """How many jobs were held at once when this one was. It may have been released since."""
        return self._held_now + (self._statuses.get(proc) != JobStatus.HELD)

    def remove_remaining(self, reason: str) -> None:
        for proc in range(self.size):
            self.record(proc, JobStatus.REMOVED, JOB_REMOVED, reason)
