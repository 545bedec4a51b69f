"""The places where one class of jobs could run, best first, in HTCondor's order of preference."""

from __future__ import annotations

import heapq
import itertools
from enum import IntEnum
from typing import NamedTuple

from condorlet.negotiator.market import Family, Holding, Market, Shelf
from condorlet.negotiator.matcher import Fit, Matcher
from condorlet.negotiator.snapshot import JobClass


class Manner(IntEnum):
    """How a job comes by a slot. Where the ranks tie, the lesser is preferred."""

    IDLE = 0
    RANK = 1
    PRIORITY = 2


class Preference(NamedTuple):
    """Sorts the best place first: the ranks are negated."""

    pre: float
    job_rank: float
    post: float
    manner: Manner
    preemption_rank: float
    order: tuple[str, int, int, str]


class Option(NamedTuple):
    preference: Preference
    family: Family
    fit: Fit
    victims: tuple[Holding, ...] = ()


class IdleSearch:
    """Requirements are evaluated only as far down the order as is needed."""

    def __init__(self, market: Market, matcher: Matcher, job: JobClass, avoided: frozenset[str]) -> None:
        self._market = market
        self._matcher = matcher
        self._job = job
        self._avoided = avoided
        self._serial = itertools.count()
        self._heap: list[tuple[Preference, int, Shelf, Family]] = []
        for shelf in market.shelves.values():
            self.consider(shelf)

    def consider(self, shelf: Shelf) -> None:
        """Take note of a shelf that has gained an offer."""
        if self._matcher.known_misfit(self._job, shelf.kind):
            return
        if (best := self._market.best(shelf, self._job, self._avoided)) is not None:
            rank = self._matcher.job_rank(self._job, shelf.kind)
            preference = Preference(best.pre, -rank, best.post, Manner.IDLE, 0.0, best.order)
            heapq.heappush(self._heap, (preference, next(self._serial), shelf, best.offer.family))

    def peek(self) -> Option | None:
        while self._heap:
            preference, _, shelf, family = self._heap[0]
            fit = self._matcher.fit(self._job, shelf.kind)
            if not fit.misfit and family.offer in shelf.offers:
                return Option(preference, family, fit)
            heapq.heappop(self._heap)
            if not fit.misfit:
                self.consider(shelf)
        return None

    def skip(self) -> None:
        """Pass over the option that `peek` gave, and all that are like it."""
        heapq.heappop(self._heap)
