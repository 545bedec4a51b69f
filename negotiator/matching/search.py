"""Finds the free slots where an autocluster could run, best first, in HTCondor's order of preference."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from condorlet.negotiator.matching.inventory import Bucket, ClaimedSlot, Inventory, RankedSlot, SlotFamily
from condorlet.negotiator.matching.matcher import Fit, Matcher, Shapes
from condorlet.negotiator.snapshot import Autocluster


class PreemptState(IntEnum):
    """Whether a match preempts, and by what right. Where the ranks tie, the lowest is preferred."""

    IDLE = 0
    RANK = 1
    PRIORITY = 2


class Preference(NamedTuple):
    """The sort key of a candidate. The ranks are negated, so that the best sorts first."""

    pre: float
    job_rank: float
    post: float
    preempt_state: PreemptState
    preemption_rank: float
    order: tuple[str, int, int, str]


class Candidate(NamedTuple):
    """A slot that a job could be matched with, and the claims that it would preempt there."""

    preference: Preference
    family: SlotFamily
    fit: Fit
    victims: tuple[ClaimedSlot, ...] = ()


def _preference(free_slot: RankedSlot, job_rank: float) -> Preference:
    return Preference(free_slot.pre, job_rank, free_slot.post, PreemptState.IDLE, 0.0, free_slot.order)


class IdleSearch:
    """One autocluster's free slots, best first. Requirements are evaluated only as far down as needed."""

    def __init__(
        self, inventory: Inventory, matcher: Matcher, job: Autocluster, avoided: frozenset[str]
    ) -> None:
        self._inventory = inventory
        self._matcher = matcher
        self._job = job
        self._avoided = avoided
        self._serial = itertools.count()
        self._heap: list[tuple[Preference, int, Bucket, SlotFamily]] = []
        self._run_lengths: dict[Shapes, tuple[int, Shapes]] = {}
        self._rejecting = matcher.known_to_reject(job)
        for shape in itertools.filterfalse(self._rejecting.__contains__, inventory.buckets):
            self.consider(inventory.buckets[shape])

    def consider(self, bucket: Bucket) -> None:
        """Add a bucket's best free slot to the search. Call it again when the bucket gains one."""
        if bucket.shape in self._rejecting:
            return
        if (best := self._inventory.best(bucket, self._job, self._avoided)) is not None:
            preference = _preference(best, -self._matcher.job_rank(self._job, bucket.shape))
            heapq.heappush(self._heap, (preference, next(self._serial), bucket, best.free_slot.family))

    def peek(self) -> Candidate | None:
        while self._heap:
            preference, _, bucket, family = self._heap[0]
            fit = self._matcher.fit(self._job, bucket.shape)
            if not fit.rejection and family.free_slot in bucket.free_slots:
                return Candidate(preference, family, fit)
            heapq.heappop(self._heap)
            if not fit.rejection:
                self.consider(bucket)
        return None

    def next_alike(self, fit: Fit, bound: Preference | None) -> Candidate | None:
        """The best candidate, if it has this same fit, time cannot change that, and `bound` is no better."""
        candidate = self.peek() if fit.until == math.inf else None
        if candidate is None or candidate.fit != fit or (bound is not None and bound < candidate.preference):
            return None
        return candidate

    def take_alike(self, fit: Fit, most: int, bound: Preference | None) -> Iterator[tuple[SlotFamily, int]]:
        """Take the room that `next_alike` would give to job after job. Yields how many each slot gets.

        `skip` must not have been called on this search.
        """
        while most and self.next_alike(fit, bound):
            preference, _, bucket, family = heapq.heappop(self._heap)
            # Stay with the bucket for as long as it has the best free slot.
            while True:
                count = self._take(family, fit, most)
                most -= count
                yield family, count
                if (best := self._inventory.best(bucket, self._job, self._avoided)) is None:
                    break
                preference, family = _preference(best, preference.job_rank), best.free_slot.family
                if (
                    not most
                    or (self._heap and self._heap[0][0] < preference)
                    or (bound and bound < preference)
                ):
                    heapq.heappush(self._heap, (preference, next(self._serial), bucket, family))
                    break

    def _take(self, family: SlotFamily, fit: Fit, most: int) -> int:
        assert family.free_slot is not None
        shapes = family.free_slot.shapes
        count, left = self._run_length(shapes, fit, most) if family.slot.partitionable else (1, shapes)
        if bucket := self._inventory.take_several(family, fit.size, count, left):
            self.consider(bucket)
        return count

    def _run_length(self, shapes: Shapes, fit: Fit, most: int) -> tuple[int, Shapes]:
        """How many jobs in a row the best free slot would get, and what they would leave of it.

        No other free slot ranks above it now, so it stays the best while what is left ranks no lower.
        """
        known = self._run_lengths.get(shapes)
        if known is not None and known[0] <= most:
            return known
        matcher, job = self._matcher, self._job
        count, left = 1, matcher.remainder(shapes, fit.size)
        if matcher.has_fixed_ranks(job, shapes.for_rank):
            ranks = self._ranks(shapes)
            while (
                count < most
                and not left.for_match.used_up
                and matcher.has_fixed_ranks(job, left.for_rank)
                and self._ranks(left) >= ranks
                and matcher.fit(job, left.for_match) == fit
            ):
                count, left = count + 1, matcher.remainder(left, fit.size)
        if count < most:
            self._run_lengths[shapes] = count, left
        return count, left

    def _ranks(self, shapes: Shapes) -> tuple[float, float, float]:
        pre, post = self._matcher.pool_ranks(self._job, shapes.for_rank)
        return pre, self._matcher.job_rank(self._job, shapes.for_match), post

    def skip(self) -> None:
        """Pass over the candidate that `peek` gave, and all that are like it."""
        heapq.heappop(self._heap)
