"""The places where one class of jobs could run, best first, in HTCondor's order of preference."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from condorlet.negotiator.matching.market import Family, Holding, Market, Ranked, Shelf
from condorlet.negotiator.matching.matcher import Fit, Form, Matcher
from condorlet.negotiator.snapshot import Autocluster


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


def _preference(offer: Ranked, job_rank: float) -> Preference:
    return Preference(offer.pre, job_rank, offer.post, Manner.IDLE, 0.0, offer.order)


class IdleSearch:
    """Requirements are evaluated only as far down the order as is needed."""

    def __init__(self, market: Market, matcher: Matcher, job: Autocluster, avoided: frozenset[str]) -> None:
        self._market = market
        self._matcher = matcher
        self._job = job
        self._avoided = avoided
        self._serial = itertools.count()
        self._heap: list[tuple[Preference, int, Shelf, Family]] = []
        self._stretches: dict[Form, tuple[int, Form]] = {}
        for shelf in market.shelves.values():
            self.consider(shelf)

    def consider(self, shelf: Shelf) -> None:
        """Take note of a shelf that has gained an offer."""
        if self._matcher.known_misfit(self._job, shelf.kind):
            return
        if (best := self._market.best(shelf, self._job, self._avoided)) is not None:
            preference = _preference(best, -self._matcher.job_rank(self._job, shelf.kind))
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

    def next_alike(self, fit: Fit, bound: Preference | None) -> Option | None:
        """The best option, if it gives the job just that for good, and `bound` is no better."""
        option = self.peek() if fit.until == math.inf else None
        if option is None or option.fit != fit or (bound is not None and bound < option.preference):
            return None
        return option

    def take_alike(self, fit: Fit, most: int, bound: Preference | None) -> Iterator[tuple[Family, int]]:
        """Take the room that `next_alike` would give to job after job. Yields how many each slot gets.

        Nothing must have been skipped.
        """
        while most and self.next_alike(fit, bound):
            preference, _, shelf, family = heapq.heappop(self._heap)
            # Stay with the shelf for as long as it has the best offer.
            while True:
                count = self._take(family, fit, most)
                most -= count
                yield family, count
                if (best := self._market.best(shelf, self._job, self._avoided)) is None:
                    break
                preference, family = _preference(best, preference.job_rank), best.offer.family
                if (
                    not most
                    or (self._heap and self._heap[0][0] < preference)
                    or (bound and bound < preference)
                ):
                    heapq.heappush(self._heap, (preference, next(self._serial), shelf, family))
                    break

    def _take(self, family: Family, fit: Fit, most: int) -> int:
        assert family.offer is not None
        form = family.offer.form
        count, left = self._stretch(form, fit, most) if family.slot.partitionable else (1, form)
        if shelf := self._market.take_several(family, fit.size, count, left):
            self.consider(shelf)
        return count

    def _stretch(self, form: Form, fit: Fit, most: int) -> tuple[int, Form]:
        """How many jobs in a row the best offer would get, and what they would leave of it.

        No other offer ranks above it now, so it stays the best while what is left ranks no lower.
        """
        known = self._stretches.get(form)
        if known is not None and known[0] <= most:
            return known
        matcher, job = self._matcher, self._job
        count, left = 1, matcher.remainder(form, fit.size)
        if matcher.has_fixed_ranks(job, form.grade):
            ranks = self._ranks(form)
            while (
                count < most
                and not left.kind.used_up
                and matcher.has_fixed_ranks(job, left.grade)
                and self._ranks(left) >= ranks
                and matcher.fit(job, left.kind) == fit
            ):
                count, left = count + 1, matcher.remainder(left, fit.size)
        if count < most:
            self._stretches[form] = count, left
        return count, left

    def _ranks(self, form: Form) -> tuple[float, float, float]:
        pre, post = self._matcher.pool_ranks(self._job, form.grade)
        return pre, self._matcher.job_rank(self._job, form.kind), post

    def skip(self) -> None:
        """Pass over the option that `peek` gave, and all that are like it."""
        heapq.heappop(self._heap)
