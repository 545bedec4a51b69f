"""Which claims must end with their present job.

The schedd runs job after job on a claim without asking. That is fair only while its holder would win the
slot again, so a claim is retired when it is over a limit, or in the way of someone with a better right.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from condorlet.negotiator.groups import EPSILON, Group
from condorlet.negotiator.matching.inventory import Holding, SlotFamily
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.shapes import Shape
from condorlet.negotiator.snapshot import Autocluster
from condorlet.negotiator.steps import Steps

_MOST_REVIEWS = 1000


class _Blocker(NamedTuple):
    """What keeps an autocluster waiting: full limits, or else a full group, or else a lack of slots."""

    limits: frozenset[str]
    group: Group | None


def claims_to_retire(placer: Placer) -> Steps[list[str]]:
    """The ids of the claims to retire, less those that the schedd already knows must end."""
    review = _ClaimReview(placer)
    found = {*(yield from review.in_the_way()), *review.over_limits(), *review.bypassing_larger_jobs()}
    return sorted(id for id in found if review.may_be_reused(id))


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

    def may_be_reused(self, claim: str) -> bool:
        snapshot = self._placer.snapshot
        is_ending = claim in snapshot.reservations.retired or claim in self._ledger.preempted
        return not is_ending and claim in snapshot.claims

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
        holders = {
            holder
            for holder in self._placer.snapshot.holders()
            if any(self._should_yield(holder, waiter, 0.0) for waiter in waiting)
        }
        found: list[str] = []
        for holding, claims in self._by_holding(holders).items() if holders else ():
            waiters = (
                waiter for waiter in waiting if self._should_yield(holding.holder, waiter, holding.weight)
            )
            for job in (job for waiter in waiters for job in waiting[waiter]):
                if self._blocks(holding, job):
                    found += claims
                    break
                yield
        return found

    def bypassing_larger_jobs(self) -> Iterator[str]:
        """Dynamic slots that would be reused for a submitter's small jobs while its first one needs more.

        Where a job's last review has been acted on, only the nodes that have changed since are looked at.
        """
        holders = self._placer.snapshot.holders()
        for submitter, jobs in self._waiting.items():
            if len(jobs) > 1 and submitter in holders:
                job, inventory = min(jobs, key=attrgetter("order")), self._placer.inventory
                version, found = inventory.reviews.pop(job.id, (0, []))
                changed = inventory.families_changed_since(
                    0 if any(map(self.may_be_reused, found)) else version
                )
                results = [self._bypassing(job, family) for family in changed]
                found = [id for ids, _ in results for id in ids]
                if len(inventory.reviews) > _MOST_REVIEWS:
                    inventory.reviews.clear()
                if all(until == math.inf for _, until in results):
                    inventory.reviews[job.id] = inventory.changed_nodes.version, found
                yield from found

    def _bypassing(self, job: Autocluster, family: SlotFamily) -> tuple[list[str], float]:
        """The family's claims that are too small for the job and would make room for it, and until when."""
        matcher, inventory = self._placer.matcher, self._placer.inventory
        reservations = self._placer.snapshot.reservations
        if not family.slot.partitionable or all(claim.id in reservations.retired for claim in family.claims):
            return [], math.inf
        movable = [
            claim
            for claim in inventory.staying_claims(family)
            if claim.submitter == job.submitter and claim.id not in reservations.long_running
        ]
        if not movable:
            return [], math.inf
        whole = matcher.fit(job, inventory.emptied(family))
        small = [claim.id for claim in movable if any(n > claim.resources.get(r, 0) for r, n in whole.size)]
        fit = matcher.fit(job, inventory.without(family, small)) if small else whole
        return [] if fit.rejection else small, min(whole.until, fit.until)

    def _is_over_cap(self, submitter: str) -> bool:
        group = self._ledger.group_of(submitter)
        over_quota = not group.regroups and self._fair_shares.full_group(group, 0.0) is not None
        return over_quota or self._fair_shares.over_ceiling(submitter, 0.0)

    def _by_holding(self, holders: set[str]) -> dict[Holding, list[str]]:
        """These submitters' claims that have not been retired yet."""
        inventory, retired = self._placer.inventory, self._placer.snapshot.reservations.retired
        claims: dict[Holding, list[str]] = {}
        for family in inventory.families.values():
            for holding, id in inventory.holdings(family):
                if id not in retired and holding.holder in holders:
                    claims.setdefault(holding, []).append(id)
        return claims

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

    def _blocks(self, holding: Holding, job: Autocluster) -> bool:
        if job not in self._blockers:
            self._blockers[job] = self._blocker_of(job)
        blocker = self._blockers[job]
        if blocker is None:
            return False
        if blocker.limits:
            return not blocker.limits.isdisjoint(holding.limits)
        if blocker.group is not None:
            return blocker.group in self._ledger.group_of(holding.holder).lineage
        return not self._placer.matcher.fit(job, holding.shape).rejection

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
