"""Which claims must end with their present job.

The schedd runs job after job on a claim without asking. That is fair only while its holder would win the
slot again, so a claim is retired when it is over a limit, or in the way of someone with a better right.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from condorlet.negotiator.accounting.groups import EPSILON, Group
from condorlet.negotiator.matching.market import Holding
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.shapes import Shape
from condorlet.negotiator.snapshot import Autocluster
from condorlet.negotiator.steps import Steps
from condorlet.proto.schedd_pb2 import Claim


class _Lot(NamedTuple):
    """Claims that stand or fall together."""

    holder: str
    weight: float
    limits: frozenset[str]
    kind: Shape
    """Of the slot that they are on, were it empty."""


class _Need(NamedTuple):
    """What keeps a class waiting: full limits, or else a full group, or else slots."""

    limits: frozenset[str]
    group: Group | None


def claims_to_retire(placer: Placer) -> Steps[list[str]]:
    """Leaves out those that the schedd already knows must end."""
    review, settled = _Review(placer), placer.ledger.doomed.union(placer.snapshot.turnover.retired)
    in_the_way = yield from review.in_the_way()
    return sorted({*review.over_limits(), *in_the_way, *review.jumping_the_queue()} - settled)


class _Review:
    def __init__(self, placer: Placer) -> None:
        self._placer = placer
        self._ledger = placer.ledger
        self._standings = placer.standings
        self._needs: dict[Autocluster, _Need | None] = {}
        self._waiting: dict[str, list[Autocluster]] = {}
        for job, count in placer.waiting.items():
            if count:
                self._waiting.setdefault(job.submitter, []).append(job)

    def over_limits(self) -> list[str]:
        """As happens when a limit is lowered, or the pool shrinks under a dynamic quota."""
        standings, claims = self._standings, self._placer.snapshot.claims.values()
        limits = set(standings.full_limits(tuple((name, 0.0) for name in self._ledger.tokens)))
        holders = {name for name in self._ledger.usage if self._is_over_cap(name)}
        if not limits and not holders:
            return []
        return [
            claim.id for claim in claims if claim.submitter in holders or not limits.isdisjoint(claim.limits)
        ]

    def in_the_way(self) -> Steps[list[str]]:
        waiting = self._waiting
        holders = self._placer.snapshot.holders()
        if not any(self._should_yield(holder, waiter, 0.0) for holder in holders for waiter in waiting):
            return []
        found: list[str] = []
        for lot, claims in self._lots().items():
            waiters = (waiter for waiter in waiting if self._should_yield(lot.holder, waiter, lot.weight))
            for job in (job for waiter in waiters for job in waiting[waiter]):
                if self._blocks(lot, job):
                    found += (claim.id for claim in claims)
                    break
                yield
        return found

    def jumping_the_queue(self) -> Iterator[str]:
        """Dynamic slots that would be reused for a submitter's small jobs while its first one needs more."""
        firsts = {
            name: min(jobs, key=lambda job: job.order) for name, jobs in self._waiting.items() if jobs[1:]
        }
        if not firsts:
            return
        placer, market, turnover = self._placer, self._placer.market, self._placer.snapshot.turnover
        for family in market.families.values():
            if not (family.slot.partitionable and family.children):
                continue
            movable: dict[str, list[Holding]] = {}
            for holding in market.holdings_of(family):
                if holding.claim.submitter in firsts and holding.claim.id not in turnover.long:
                    movable.setdefault(holding.claim.submitter, []).append(holding)
            for name, holdings in movable.items():
                job = firsts[name]
                whole = placer.matcher.fit(job, market.emptied(family))
                small = [h for h in holdings if any(n > h.claim.resources.get(r, 0) for r, n in whole.size)]
                if (
                    small
                    and not placer.matcher.fit(job, market.without(family, [h.slot for h in small])).misfit
                ):
                    yield from (holding.claim.id for holding in small)

    def _is_over_cap(self, submitter: str) -> bool:
        group = self._ledger.group_of(submitter)
        over_quota = not group.regroups and self._standings.full_group(group, 0.0) is not None
        return over_quota or self._standings.over_ceiling(submitter, 0.0)

    def _lots(self) -> dict[_Lot, list[Claim]]:
        market = self._placer.market
        lots: dict[_Lot, list[Claim]] = {}
        for claim in self._placer.snapshot.claims.values():
            if family := market.families.get((claim.node, claim.slot)):
                lot = _Lot(claim.submitter, claim.weight, frozenset(claim.limits), market.emptied(family))
                lots.setdefault(lot, []).append(claim)
        return lots

    def _should_yield(self, holder: str, waiter: str, weight: float) -> bool:
        """Whether shares would be fairer with that much moved from one to the other."""
        ledger, standings = self._ledger, self._standings
        if holder == waiter or standings.over_ceiling(waiter, max(weight, 1.0)):
            return False
        mine, theirs = standings.terms(waiter), standings.terms(holder)
        giver, taker = ledger.group_of(holder), ledger.group_of(waiter)
        giver_over = ledger.group_usage[giver] > standings.allocation[giver] + EPSILON
        if giver is not taker:
            if (
                giver_over
                and ledger.group_usage[taker] + min(weight, 1.0) <= standings.allocation[taker] + EPSILON
            ):
                return True
            if not (giver.regroups and giver_over and (taker.regroups or taker.parent is None)):
                return False
        if ledger.usage[holder] <= theirs.floor + EPSILON:
            return False
        if ledger.usage[waiter] < mine.floor - EPSILON:
            return True
        return (ledger.usage[waiter] + weight) * mine.priority <= ledger.usage[holder] * theirs.priority

    def _blocks(self, lot: _Lot, job: Autocluster) -> bool:
        if job not in self._needs:
            self._needs[job] = self._need_of(job)
        need = self._needs[job]
        if need is None:
            return False
        if need.limits:
            return not need.limits.isdisjoint(lot.limits)
        if need.group is not None:
            return need.group in self._ledger.group_of(lot.holder).lineage
        return not self._placer.matcher.fit(job, lot.kind).misfit

    def _need_of(self, job: Autocluster) -> _Need | None:
        """None if it could not run even on an empty pool."""
        matcher, standings = self._placer.matcher, self._standings
        group = self._ledger.group_of(job.submitter)
        for kind in self._kinds:
            fit = matcher.fit(job, kind)
            if not fit.misfit and standings.could_ever_hold(job.submitter, fit):
                full = None if group.regroups else standings.full_group(group, fit.weight)
                return _Need(frozenset(standings.full_limits(fit.limits)), full)
        return None

    @cached_property
    def _kinds(self) -> list[Shape]:
        market = self._placer.market
        return list(dict.fromkeys(map(market.emptied, market.families.values())))
