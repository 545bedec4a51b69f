"""The states of jobs as their user logs tell them, and the conditions on them that end condor_watch_q."""

import re
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

from condorlet.errors import InputError
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event


class State(Enum):
    """A job's state. The values are the words of the summary line, in its order."""

    DONE = "completed"
    REMOVED = "removed"
    IDLE = "idle"
    RUN = "running"
    HELD = "held"
    SUSPENDED = "suspended"


ACTIVE = frozenset({State.IDLE, State.RUN, State.HELD, State.SUSPENDED})

_AFTER: dict[int, State] = {
    JobEventType.SUBMIT: State.IDLE,
    JobEventType.EXECUTE: State.RUN,
    JobEventType.JOB_EVICTED: State.IDLE,
    JobEventType.JOB_TERMINATED: State.DONE,
    JobEventType.SHADOW_EXCEPTION: State.IDLE,
    JobEventType.JOB_ABORTED: State.REMOVED,
    JobEventType.JOB_SUSPENDED: State.SUSPENDED,
    JobEventType.JOB_UNSUSPENDED: State.RUN,
    JobEventType.JOB_HELD: State.HELD,
    JobEventType.JOB_RELEASED: State.IDLE,
    JobEventType.JOB_RECONNECT_FAILED: State.IDLE,
}
_MEANS = {"active": ACTIVE, "done": {State.DONE}, "idle": {State.IDLE}, "held": {State.HELD}}


class WatchedJob(NamedTuple):
    """One job as condor_watch_q knows it."""

    cluster: int
    proc: int
    log: str
    state: State
    unmaterialized: int = 0
    """On a cluster's latest job: how many more max_materialize or max_idle has yet to let into the queue."""


class Jobs:
    """The latest state of each job that is watched."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[int, int], WatchedJob] = {}
        self._factories: set[int] = set()
        self.sizes: dict[int, int] = {}
        """TotalSubmitProcs by cluster, where the schedd has been asked."""

    def note(self, event: Event, log: str) -> None:
        if state := _AFTER.get(event.kind):
            self.put(WatchedJob(event.cluster, event.proc, log, state))
        elif event.kind in (JobEventType.CLUSTER_SUBMIT, JobEventType.CLUSTER_REMOVE):
            self.expect_more(event.cluster, event.kind == JobEventType.CLUSTER_SUBMIT)

    def put(self, job: WatchedJob) -> None:
        self._jobs[job.cluster, job.proc] = job

    def expect_more(self, cluster: int, has_more: bool) -> None:
        """Record whether max_materialize or max_idle still keeps some of a cluster's jobs out."""
        (self._factories.add if has_more else self._factories.discard)(cluster)

    def in_order(self) -> list[WatchedJob]:
        jobs = [self._jobs[key] for key in sorted(self._jobs)]
        latest = {job.cluster: at for at, job in enumerate(jobs) if job.cluster in self._factories}
        for cluster, at in latest.items():
            jobs[at] = jobs[at]._replace(
                unmaterialized=max(self.sizes.get(cluster, 0) - jobs[at].proc - 1, 0)
            )
        return jobs

    def states(self) -> set[State]:
        """The states that any job is in. The jobs that a cluster has yet to make count as idle."""
        return {job.state for job in self._jobs.values()} | ({State.IDLE} if self._factories else set())


class ExitCondition(NamedTuple):
    """One -exit flag, such as "any,held,1"."""

    grouper: str
    status: str
    code: int

    @classmethod
    def parse(cls, text: str) -> "ExitCondition":
        found = re.fullmatch(rf"(all|any|none),({'|'.join(_MEANS)})(?:,([0-9]{{1,3}}))?", text.lower())
        if not found or int(found[3] or 0) > 255:
            raise InputError(
                None,
                f'-exit cannot take "{text}".',
                f"Write all, any or none; then one of {', '.join(_MEANS)}; then an exit status: any,held,1",
            )
        return cls(found[1], found[2], int(found[3] or 0))

    def holds(self, states: Collection[State]) -> bool:
        meant = [state in _MEANS[self.status] for state in states]
        return {"all": all(meant), "any": any(meant), "none": not any(meant)}[self.grouper]
