"""The jobs that one node of a DAG has in the queue, and what their results add up to."""

from collections import Counter
from typing import Any

from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import Node, Tolerance
from condorlet.lang.dag.settings import Settings
from condorlet.model.dag.progress import JOB_REMOVED

_OVER = (JobStatus.COMPLETED, JobStatus.REMOVED)


class NodeCluster:
    """The jobs of one try of one node. `totals` counts all the DAG's jobs by status."""

    def __init__(self, node: Node, size: int, totals: Counter[int], settings: Settings) -> None:
        self.node = node
        self.size = size
        self.is_sent = True
        """False while the cluster's submit is known not to have reached the schedd."""
        self.refusals = 0
        self.is_stopping = False
        self.result = 0
        """The first failure's result. As in HTCondor, a success within the tolerance resets it to 0."""
        self.reason = ""
        self.failures = 0
        self.has_failed = False
        """Whether more jobs have failed than the node tolerates, or one has met its ABORT-DAG-ON."""
        self.runs = 0
        """The most times that any one of the jobs has run."""
        self.holds = 0
        """How many times the jobs have been held, in all."""
        self._tolerance = tolerance = node.tolerance or Tolerance(settings.tolerance)
        self.fails_fast = settings.fails_fast if tolerance.fails_fast is None else tolerance.fails_fast
        self._first_failure = (0, 0)
        self._results: dict[int, int] = {}
        self._statuses: dict[int, int] = {}
        self._holds: dict[int, int] = {}
        self._held_now = 0
        self._totals = totals
        totals[JobStatus.IDLE] += size

    @property
    def remaining(self) -> int:
        return self.size - len(self._results)

    def count(self, *statuses: int) -> int:
        return sum(self.status(proc) in statuses for proc in range(self.size))

    def status(self, proc: int) -> int:
        return self._statuses.get(proc, JobStatus.IDLE)

    def record(self, proc: int, status: int, result: int, reason: str) -> None:
        """Record a job's status. Only its first end counts: a completed job may still be removed later."""
        if (before := self.status(proc)) in _OVER:
            return
        self._statuses[proc] = status
        self._totals[before] -= 1
        self._totals[status] += 1
        self._held_now += (status == JobStatus.HELD) - (before == JobStatus.HELD)
        if status in _OVER:
            self._ended(proc, JOB_REMOVED if status == JobStatus.REMOVED else result, reason)

    def _ended(self, proc: int, result: int, reason: str) -> None:
        self._results[proc] = result
        self.failures += bool(result)
        amount, is_percent, _ = self._tolerance
        tolerated = self.size * amount // 100 if is_percent else amount
        # A new manager may hear of the removals that a failure caused before it hears of the failure.
        is_cause = self.result == JOB_REMOVED != result and self.fails_fast and not tolerated
        if result and (self.failures == 1 or is_cause):
            self.result, self.reason, self._first_failure = result, reason, (proc, result)
        elif not result and not self.has_failed:
            self.result, self.reason = 0, ""
        self.has_failed |= self.failures > tolerated
        if result and self.result == self.node.abort_on and "POST" not in self.node.scripts:
            self.has_failed = self.fails_fast = True

    def removal_reason(self, cluster: int, proc: int) -> str:
        """Why the other jobs are removed, now that this one has failed the node. The words are HTCondor's."""
        cause = f"reached failure tolerance after {self.failures} failures"
        cause = "got ULOG_JOB_ABORTED event" if self.status(proc) == JobStatus.REMOVED else cause
        return f"Node Error: DAG node {self.node.name} ({cluster}.{proc}.0) {cause}."

    def outcome(self, cluster: int) -> dict[str, Any]:
        """The fields of the node's Progress that tell how its jobs ended."""
        proc, result = self._first_failure
        error = (
            f"Job proc ({cluster}.{proc}.0) failed with {'status' if result > 0 else 'signal'} {abs(result)}"
        )
        if result == JOB_REMOVED:
            error = f"HTCondor reported ULOG_JOB_ABORTED event for job proc ({cluster}.{proc}.0)"
        is_listed = self.size > 1 and "POST" in self.node.scripts
        return {
            "exit_codes": tuple(sorted(Counter(self._results.values()).items())),
            "exit_list": self.results() if is_listed else (),
            "error": error * self.has_failed,
            "is_tolerated": bool(self.failures) and not self.has_failed,
        }

    def results(self) -> tuple[int, ...]:
        """The results of the jobs that have ended, by proc."""
        return tuple(result for _, result in sorted(self._results.items()))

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

    def withdraw(self) -> None:
        """Take jobs that never reached the queue out of the totals."""
        self._totals[JobStatus.IDLE] -= self.size
