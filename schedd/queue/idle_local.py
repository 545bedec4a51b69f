"""The idle jobs that run beside the schedd, kept in the order in which they are to start."""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator

from condorlet.schedd.job import Job

_Line = tuple[int, str]
"""A universe and an owner."""
_Place = tuple[int, int]


class IdleLocalJobs:
    def __init__(self) -> None:
        self.grew = False
        """Set when a job arrives, for whoever starts them."""
        self._lines: dict[_Line, list[_Place]] = {}
        self._jobs: dict[int, tuple[Job, _Line, _Place]] = {}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Job) -> None:
        line = job.ad.integer("JobUniverse"), job.ad.string("Owner")
        place = -job.ad.integer("JobPrio"), job.key
        bisect.insort(self._lines.setdefault(line, []), place)
        self._jobs[job.key], self.grew = (job, line, place), True

    def discard(self, job: Job) -> None:
        if job.key in self._jobs:
            _, line, place = self._jobs.pop(job.key)
            places = self._lines[line]
            del places[bisect.bisect_left(places, place)]
            if not places:
                del self._lines[line]

    def in_order(self, has_room: Callable[[int, str], bool]) -> Iterator[Job]:
        """An owner's jobs of a universe are no longer looked at once there is no room for them."""

        def while_room(line: _Line) -> Iterator[_Place]:
            return itertools.takewhile(lambda _: has_room(*line), self._lines[line])

        return (self._jobs[key][0] for _, key in heapq.merge(*map(while_room, self._lines)))
