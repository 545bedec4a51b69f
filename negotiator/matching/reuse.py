"""Which claims must end with their present job.

The schedd runs job after job on a claim without asking. That is fair only while its holder would win the
slot again, so a claim is retired when it is over a limit, or in the way of someone with a better right.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from condorlet.negotiator.groups import EPSILON, Group
from condorlet.negotiator.matching.inventory import ClaimedSlot
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.shapes import Shape
from condorlet.negotiator.snapshot import Autocluster
from condorlet.negotiator.steps import Steps
from condorlet.proto.schedd_pb2 import Claim


class _ClaimSet(NamedTuple):
    """What some claims have in common, such that either all of them are retired or none."""

    holder: str
    weight: float
    limits: frozenset[str]
    shape: Shape
    """The shape that their slot would have if it were empty."""


class _Blocker(NamedTuple):
    """What keeps an autocluster waiting: full limits, or else a full group, or else a lack of slots."""

    limits: frozenset[str]
    group: Group | None


def claims_to_retire(placer: Placer) -> Steps[list[str]]:
    """The ids of the claims to retire, less those that the schedd already knows must end."""
    review = _ClaimReview(placer)
    already_ending = placer.ledger.preempted.union(placer.snapshot.reservations.retired)
    in_the_way = yield from review.in_the_way()
    return sorted({*review.over_limits(), *in_the_way, *review.bypassing_larger_jobs()} - already_ending)


class _ClaimReview:
    def __init__(self, placer: Placer) -> None:
        self._placer = placer
        self._ledger = placer.ledger
        self._fair_shares = placer.fair_shares
        self._blockers: dict[Autocluster, _Blocker | None] = {}
        self._waiting: dict[str, list[Autocluster]] = {}
        for job, count in placer.waiting.items():
            if count:
                self._waiting.setdefault(job.submitter, []).append(job)

    def over_limits(self) -> list[str]:
        """The claims that exceed a limit, ceiling or quota, as after it is lowered or the pool shrinks."""
        fair_shares, claims = self._fair_shares, self._placer.snapshot.claims.values()
        limits = set(fair_shares.full_limits(tuple((name, 0.0) for name in self._ledger.limit_usage)))
        holders = {name for name in self._ledger.usage if self._is_over_cap(name)}
        if not limits and not holders:
            return []
        return [
            claim.id for claim in claims if claim.submitter in holders or not limits.isdisjoint(claim.limits)
        ]

    def in_the_way(self) -> Steps[list[str]]:
        """The claims that keep a job waiting whose submitter has a better right to the slot."""
        waiting = self._waiting
        holders = self._placer.snapshot.holders()
        if not any(self._should_yield(holder, waiter, 0.0) for holder in holders for waiter in waiting):
            return []
        found: list[str] = []
        for claim_set, claims in self._claim_sets().items():
            waiters = (
                waiter for waiter in waiting if self._should_yield(claim_set.holder, waiter, claim_set.weight)
            )
            for job in (job for waiter in waiters for job in waiting[waiter]):
                if self._blocks(claim_set, job):
                    found += (claim.id for claim in claims)
                    break
                yield
        return found

    def bypassing_larger_jobs(self) -> Iterator[str]:
        """Dynamic slots that would be reused for a submitter's small jobs while its first one needs more."""
        firsts = {
            name: min(jobs, key=lambda job: job.order) for name, jobs in self._waiting.items() if jobs[1:]
        }
        if not firsts:
            return
        matcher, inventory = self._placer.matcher, self._placer.inventory
        long_running = self._placer.snapshot.reservations.long_running
        for family in inventory.families.values():
            if not (family.slot.partitionable and family.children):
                continue
            movable: dict[str, list[ClaimedSlot]] = {}
            for claimed in inventory.claimed_slots_of(family):
                if claimed.claim.submitter in firsts and claimed.claim.id not in long_running:
                    movable.setdefault(claimed.claim.submitter, []).append(claimed)
            for name, claimed_slots in movable.items():
                job = firsts[name]
                whole = matcher.fit(job, inventory.emptied(family))
                small = [
                    h for h in claimed_slots if any(n > h.claim.resources.get(r, 0) for r, n in whole.size)
                ]
                slots = [claimed.slot for claimed in small]
                if small and not matcher.fit(job, inventory.without(family, slots)).rejection:
                    yield from (claimed.claim.id for claimed in small)

    def _is_over_cap(self, submitter: str) -> bool:
        group = self._ledger.group_of(submitter)
        over_quota = not group.regroups and self._fair_shares.full_group(group, 0.0) is not None
        return over_quota or self._fair_shares.over_ceiling(submitter, 0.0)

    def _claim_sets(self) -> dict[_ClaimSet, list[Claim]]:
        inventory = self._placer.inventory
        claim_sets: dict[_ClaimSet, list[Claim]] = {}
        for claim in self._placer.snapshot.claims.values():
            if family := inventory.families.get((claim.node, claim.slot)):
                claim_set = _ClaimSet(
                    claim.submitter, claim.weight, frozenset(claim.limits), inventory.emptied(family)
                )
                claim_sets.setdefault(claim_set, []).append(claim)
        return claim_sets

    def _should_yield(self, holder: str, waiter: str, weight: float) -> bool:
        """Whether shares would be fairer with that much weight moved from the holder to the waiter."""
        ledger, fair_shares = self._ledger, self._fair_shares
        if holder == waiter or fair_shares.over_ceiling(waiter, max(weight, 1.0)):
            return False
        mine, theirs = fair_shares.userprio(waiter), fair_shares.userprio(holder)
        giver, taker = ledger.group_of(holder), ledger.group_of(waiter)
        giver_over = ledger.group_usage[giver] > fair_shares.allocation[giver] + EPSILON
        if giver is not taker:
            fits = ledger.group_usage[taker] + min(weight, 1.0) <= fair_shares.allocation[taker] + EPSILON
            if giver_over and fits:
                return True
            if not (giver.regroups and giver_over and (taker.regroups or taker.parent is None)):
                return False
        if ledger.usage[holder] <= theirs.floor + EPSILON:
            return False
        if ledger.usage[waiter] < mine.floor - EPSILON:
            return True
        return (ledger.usage[waiter] + weight) * mine.priority <= ledger.usage[holder] * theirs.priority

    def _blocks(self, claim_set: _ClaimSet, job: Autocluster) -> bool:
        if job not in self._blockers:
            self._blockers[job] = self._blocker_of(job)
        blocker = self._blockers[job]
        if blocker is None:
            return False
        if blocker.limits:
            return not blocker.limits.isdisjoint(claim_set.limits)
        if blocker.group is not None:
            return blocker.group in self._ledger.group_of(claim_set.holder).lineage
        return not self._placer.matcher.fit(job, claim_set.shape).rejection

    def _blocker_of(self, job: Autocluster) -> _Blocker | None:
        """What keeps the job waiting; None if it could not run even on an empty pool."""
        matcher, fair_shares = self._placer.matcher, self._fair_shares
        group = self._ledger.group_of(job.submitter)
        for shape in self._empty_shapes:
            fit = matcher.fit(job, shape)
            if not fit.rejection and fair_shares.could_ever_hold(job.submitter, fit.weight, fit.limits):
                full = None if group.regroups else fair_shares.full_group(group, fit.weight)
                return _Blocker(frozenset(fair_shares.full_limits(fit.limits)), full)
        return None

    @cached_property
    def _empty_shapes(self) -> list[Shape]:
        inventory = self._placer.inventory
        return list(dict.fromkeys(map(inventory.emptied, inventory.families.values())))
