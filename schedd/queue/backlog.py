"""The jobs that have changed since their policy was last evaluated."""

from collections import deque
from collections.abc import Iterable

from condorlet.schedd.job import Job


class Backlog:
    """Jobs come out in batches, the newest batch first, so that a huge one holds up nothing after it."""

    def __init__(self) -> None:
        self._newest: dict[int, Job] = {}
        self._batches: deque[deque[Job]] = deque()

    def __bool__(self) -> bool:
        return bool(self._newest or self._batches)

    def add(self, job: Job) -> None:
        self._newest[job.key] = job

    def discard(self, job: Job) -> None:
        """A job that is in an older batch still comes out."""
        self._newest.pop(job.key, None)

    def add_batch(self, jobs: Iterable[Job], *, first: bool = False) -> None:
        if batch := deque(jobs):
            (self._batches.appendleft if first else self._batches.append)(batch)

    def batches(self) -> int:
        return len(self._batches)

    def has_more(self, older: int) -> bool:
        """Whether there is a job, leaving aside that many of the oldest batches."""
        return bool(self._newest) or len(self._batches) > older

    def pop(self) -> Job:
        if self._newest:
            self._batches.appendleft(deque(self._newest.values()))
            self._newest = {}
        job = self._batches[0].popleft()
        if not self._batches[0]:
            self._batches.popleft()
        return job

    def keys(self) -> set[int]:
        return {*self._newest, *(job.key for batch in self._batches for job in batch)}
