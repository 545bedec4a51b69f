"""When each job's periodic policy must next be evaluated, and how soon policy may release a job again."""

import heapq
import math
from collections.abc import Mapping

from condorlet.schedd.job import Job

_FREE_RELEASES = 20


class PolicyTimers:
    def __init__(self, jobs: Mapping[int, Job]) -> None:
        self._jobs = jobs
        self._heap: list[tuple[float, int]] = []
        """Times and job keys. An entry that is no longer its job's `check_at` is dropped when it is met."""
        self._releases: dict[int, tuple[int, float]] = {}
        """For a job that policy has released: how often in quick succession, and when last."""

    def set(self, job: Job, when: float) -> None:
        """Infinity clears the job's timer."""
        if when == math.inf:
            job.check_at = None
        elif job.check_at != when:
            job.check_at = when
            heapq.heappush(self._heap, (when, job.key))
            if len(self._heap) > 2 * len(self._jobs) + 64:
                live = ((job.check_at, key) for key, job in self._jobs.items() if job.check_at is not None)
                self._heap = sorted(live)

    def forget(self, job: Job) -> None:
        self._releases.pop(job.key, None)

    def earliest(self) -> float:
        while self._heap:
            when, key = self._heap[0]
            if key in self._jobs and self._jobs[key].check_at == when:
                return when
            heapq.heappop(self._heap)
        return math.inf

    def pop_due(self, now: float) -> Job | None:
        if self.earliest() > now:
            return None
        job = self._jobs[heapq.heappop(self._heap)[1]]
        job.check_at = None
        return job

    def entries(self) -> list[tuple[float, int]]:
        return list(self._heap)

    def release_time(self, job: Job, now: float, interval: float) -> float:
        """When policy may release the job. If that is now, the release is counted.

        A job that is held as fast as it is released would spin. So after a while each release waits longer,
        up to the `interval` at which HTCondor evaluates policy.
        """
        releases, last = self._releases.get(job.key, (0, now))
        if now - last > 2 * interval:
            releases = 0
        wait = min(2.0 ** min(releases - _FREE_RELEASES, 30), interval)
        if releases >= _FREE_RELEASES and now < last + wait:
            return last + wait
        self._releases[job.key] = (releases + 1, now)
        return now
