"""The idle jobs that run beside the schedd, kept in the order in which they are to start."""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator

from condorlet.schedd.job import Job

_Group = tuple[int, str]
"""A universe and an owner."""
_Place = tuple[int, int]


class IdleLocalJobs:
    def __init__(self) -> None:
        self._groups: dict[_Group, list[_Place]] = {}
        self._jobs: dict[int, tuple[Job, _Group, _Place]] = {}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __contains__(self, job: Job) -> bool:
        return job.key in self._jobs

    def add(self, job: Job) -> None:
        group = job.ad.integer("JobUniverse"), job.ad.string("Owner")
        place = -job.ad.integer("JobPrio"), job.key
        bisect.insort(self._groups.setdefault(group, []), place)
        self._jobs[job.key] = (job, group, place)

    def discard(self, job: Job) -> None:
        if job.key in self._jobs:
            _, group, place = self._jobs.pop(job.key)
            places = self._groups[group]
            del places[bisect.bisect_left(places, place)]
            if not places:
                del self._groups[group]

    def in_order(self, has_room: Callable[[int, str], bool]) -> Iterator[Job]:
        """An owner's jobs of a universe are no longer looked at once there is no room for them."""

        def while_room(group: _Group) -> Iterator[_Place]:
            return itertools.takewhile(lambda _: has_room(*group), self._groups[group])

        return (self._jobs[key][0] for _, key in heapq.merge(*map(while_room, self._groups)))
