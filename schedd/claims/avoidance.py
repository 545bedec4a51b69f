"""Where the negotiator should not try for now, so that a match that keeps failing is no busy loop.

Periods are in liveness time, `alive`. Hardly any of that passes in a jump, so the period after a refusal also
ends in pool time, `now`. There it may grow to a day, or a lasting refusal would stop a jump every 30 s.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from condorlet.proto.schedd_pb2 import Avoid
from condorlet.schedd.job import Job

_FIRST, _LONGEST, _LONGEST_IN_A_JUMP = 0.1, 30.0, 86400.0


class _Subject(NamedTuple):
    """A node, and the autocluster or the key of the job to keep from it. With neither, it gets no job."""

    node: str
    autocluster: int = 0
    job: int = 0


class _Period(NamedTuple):
    until: float
    length: float
    pool_until: float = math.inf

    def is_over(self, alive: float, now: float) -> bool:
        return self.until <= alive or self.pool_until <= now


class Avoidance:
    def __init__(self) -> None:
        self._current: dict[_Subject, _Period] = {}
        self._past: dict[_Subject, _Period] = {}
        """Remembered for a while, so that the next period is longer."""

    def listed(self, jobs: Mapping[int, Job]) -> Iterator[Avoid]:
        for node, autocluster, key in self._current:
            if not key:
                yield Avoid(node=node, autocluster=autocluster)
            elif (job := jobs.get(key)) and job.autocluster:
                yield Avoid(node=node, autocluster=job.autocluster.id)

    def refused(self, node: str, autocluster: int, alive: float, now: float) -> None:
        """Usually the slot's ad was only stale, so the first period is short."""
        self._begin(_Subject(node, autocluster), alive, now)

    def failed(self, node: str, autocluster: int, job: Job, alive: float) -> None:
        """The node has failed the job. A job whose matching reads its tries is now in another autocluster."""
        self._begin(_Subject(node, autocluster), alive)
        self._begin(_Subject(node, job=job.key), alive)

    def _begin(self, key: _Subject, alive: float, now: float = math.inf) -> None:
        if key not in self._current:
            last = self._past.pop(key, None)
            length = min(2 * last.length, _LONGEST_IN_A_JUMP) if last else _FIRST
            self._current[key] = _Period(alive + min(length, _LONGEST), length, now + length)

    def unreachable(self, node: str, alive: float) -> None:
        self._current.setdefault(_Subject(node), _Period(alive + _LONGEST, _LONGEST))

    def is_unreachable(self, node: str) -> bool:
        return _Subject(node) in self._current

    def heard_from(self, node: str) -> bool:
        """True if that ends a period."""
        return self._current.pop(_Subject(node), None) is not None

    def expire(self, alive: float, now: float) -> bool:
        """True if any period has ended."""
        over = [key for key, period in self._current.items() if period.is_over(alive, now)]
        self._past = {
            key: period
            for key, period in self._past.items()
            if not period.is_over(alive - _LONGEST, now - _LONGEST)
        }
        self._past.update((key, self._current.pop(key)) for key in over)
        return bool(over)

    def next_expiry(self) -> float:
        return min(period.until for period in self._current.values()) if self._current else math.inf

    def next_pool_expiry(self) -> float:
        return min(period.pool_until for period in self._current.values()) if self._current else math.inf
