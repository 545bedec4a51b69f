"""The idle jobs that run beside the schedd, kept in the order in which they are to start."""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator

from condorlet.model.job_terms import shadow_of
from condorlet.schedd.job import Job

_Group = tuple[int, str, str]
"""A universe, an owner, and the owner's shadow if the jobs are to run there."""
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
        group = job.ad.integer("JobUniverse"), job.ad.string("Owner"), shadow_of(job.ad)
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

    def nodes(self) -> set[str]:
        """The shadows on which jobs wait to run, and "" if any waits for the schedd's own startd."""
        return {shadow for _, _, shadow in self._groups}

    def in_order(self, shadow: str, has_room: Callable[[int, str], bool]) -> Iterator[Job]:
        """An owner's jobs of a universe are no longer looked at once there is no room for them."""

        def while_room(group: _Group) -> Iterator[_Place]:
            return itertools.takewhile(lambda _: has_room(*group[:2]), self._groups[group])

        groups = [group for group in self._groups if group[2] == shadow]
        return (self._jobs[key][0] for _, key in heapq.merge(*map(while_room, groups)))
