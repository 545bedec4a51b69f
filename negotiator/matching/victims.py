"""The running jobs that one class could displace, best first.

Claimed slots are put in lots, whose members the rules treat alike, so that the rules are applied to each lot
and not each slot. What is found is shared by all the classes that the rules cannot tell apart.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr
from condorlet.negotiator.matching.market import Family, Holding
from condorlet.negotiator.matching.preemption import Preemption
from condorlet.negotiator.matching.reads import KnobReads, Reads
from condorlet.negotiator.matching.search import Manner, Option, Preference
from condorlet.negotiator.matching.shapes import Shape, signature
from condorlet.negotiator.snapshot import Autocluster, Slot


class _Lot:
    __slots__ = ("holdings", "standing")

    def __init__(self, standing: int) -> None:
        self.holdings: list[Holding] = []
        self.standing = standing
        """Equal for lots that differ only in their kind of slot."""


class _Victim(NamedTuple):
    """Sorts the best first: the ranks are negated."""

    pre: float
    post: float
    manner: Manner
    rank: float
    order: tuple[str, int, int, str]
    holding: Holding
    lot: _Lot


class _Outlook(NamedTuple):
    """All that matters of a class: to PREEMPTION_REQUIREMENTS, PREEMPTION_RANK and the pool's ranks."""

    policy: Hashable
    ranking: Hashable
    taste: Hashable


class Victims:
    """For one plan. It may name victims that have since been taken or become protected."""

    def __init__(self, rules: Preemption) -> None:
        self.rules = rules
        self._matcher = rules.matcher
        self._manners: dict[Hashable, Manner | None] = {}
        self._ranks: dict[tuple[Hashable, Slot], float] = {}
        self._lists: dict[Hashable, list[_Victim]] = {}
        self._families: dict[Hashable, list[Family]] = {}

    @cached_property
    def lots(self) -> dict[Shape, list[_Lot]]:
        by_kind: dict[Shape, dict[int, _Lot]] = {}
        standings: dict[Hashable, int] = {}
        by_priority = self._matcher.settings.priority_preemption
        for holding in self.rules.market.holdings:
            slot, claim = holding.slot, holding.claim
            if (by_priority or isinstance(slot.ad.get("Rank"), Expr)) and not self.rules.is_retiring(holding):
                seen = _as_seen(slot.ad, self._matcher.policy.slot, self._matcher.policy)
                key = (slot.current_rank, claim.submitter, claim.regrouped, claim.cause.rule, seen)
                standing = standings.setdefault(key, len(standings))
                lots = by_kind.setdefault(self._matcher.form(slot).kind, {})
                lots.setdefault(standing, _Lot(standing)).holdings.append(holding)
        return {kind: list(lots.values()) for kind, lots in by_kind.items()}

    def outlook(self, job: Autocluster) -> _Outlook:
        policy, ranking = self._matcher.policy, self._matcher.victim_ranking
        by_submitter = ranking.opaque or any(name.startswith("submitt") for name in ranking.job)
        bidder = (job.submitter, self.rules.regrouping)
        return _Outlook(
            (bidder, _as_seen(job.ad, policy.job, policy)),
            (bidder if by_submitter else None, _as_seen(job.ad, ranking.job, ranking)),
            self._matcher.taste(job),
        )

    def of_kind(self, kind: Shape, job: Autocluster, outlook: _Outlook, machine_rank: float) -> list[_Victim]:
        """The best comes last."""
        key = (kind, outlook, machine_rank)
        victims = self._lists.get(key)
        if victims is None:
            victims = self._lists[key] = [
                self._victim(job, outlook, holding, lot, manner)
                for lot in self.lots[kind]
                if (manner := self._manner(lot, job, outlook, machine_rank))
                for holding in lot.holdings
            ]
            victims.sort(reverse=True)
        while victims and victims[-1].holding.is_leaving:
            victims.pop()
        return victims

    def families(self, job: Autocluster, outlook: _Outlook) -> list[Family]:
        """The partitionable slots that would fit the job if empty, and have a claim that it may preempt."""
        found = []
        for kind, lots in self._lots_by_parent.items():
            fit = self._matcher.fit(job, kind)
            key = (kind, outlook.policy, fit.machine_rank)
            if not fit.misfit and key not in self._families:
                open_lots = (lot for lot in lots if self._manner(lot, job, outlook, fit.machine_rank))
                self._families[key] = list(dict.fromkeys(h.family for lot in open_lots for h in lot.holdings))
            found += [] if fit.misfit else self._families[key]
        return found

    @cached_property
    def _lots_by_parent(self) -> dict[Shape, list[_Lot]]:
        by_kind: dict[Shape, dict[int, _Lot]] = {}
        for lot in itertools.chain.from_iterable(self.lots.values()):
            for holding in (holding for holding in lot.holdings if holding.slot.dynamic):
                lots = by_kind.setdefault(self.rules.market.emptied(holding.family), {})
                lots.setdefault(lot.standing, _Lot(lot.standing)).holdings.append(holding)
        return {kind: list(lots.values()) for kind, lots in by_kind.items()}

    def _manner(self, lot: _Lot, job: Autocluster, outlook: _Outlook, machine_rank: float) -> Manner | None:
        key = (lot.standing, outlook.policy, machine_rank)
        if key not in self._manners:
            manner = self.rules.manner(job, lot.holdings[0], machine_rank)
            self._manners[key] = manner if isinstance(manner, Manner) else None
        return self._manners[key]

    def _victim(
        self, job: Autocluster, outlook: _Outlook, holding: Holding, lot: _Lot, manner: Manner
    ) -> _Victim:
        slot = holding.slot
        rank = self._ranks.get((outlook.ranking, slot))
        if rank is None:
            rank = self._ranks[outlook.ranking, slot] = self.rules.victim_rank(job, holding)
        pre, post = self._matcher.pool_ranks(job, self._matcher.form(slot).grade)
        return _Victim(-pre, -post, manner, -rank, slot.order, holding, lot)


def _as_seen(ad: ClassAd, names: set[str], knob: KnobReads) -> Hashable:
    """Equal for ads in which the knob reads the same."""
    reads = Reads(ad, names)
    if knob.opaque or reads.opaque:
        return id(ad)
    order = tuple(sorted(reads.own))
    return order, signature(ad, order)


class _Cursor:
    """A place in a list of victims, going from its end."""

    __slots__ = ("index", "job_rank", "victims")

    def __init__(self, victims: list[_Victim], job_rank: float) -> None:
        self.victims = victims
        self.job_rank = job_rank
        self.index = len(victims)


class VictimSearch:
    """One class's ways to preempt."""

    def __init__(self, victims: Victims, job: Autocluster, avoided: frozenset[str]) -> None:
        self._rules = rules = victims.rules
        self._job = job
        self._avoided = avoided
        self._by_priority = True
        self._passed: set[_Lot] = set()
        self._serial = itertools.count()
        self._heap: list[tuple[Preference, int, Family, tuple[Holding, ...], _Cursor | None]] = []
        if not victims.lots:
            return
        outlook = victims.outlook(job)
        for kind in victims.lots:
            if not (fit := rules.matcher.fit(job, kind)).misfit:
                listed = victims.of_kind(kind, job, outlook, fit.machine_rank)
                self._advance(_Cursor(listed, rules.matcher.job_rank(job, kind)))
        if rules.matcher.settings.pslot_preemption:
            for family in victims.families(job, outlook):
                if family.slot.node not in avoided:
                    self._gather(family)

    def peek(self, rival: Option | None) -> Option | None:
        """The best, unless the rival is better."""
        while self._heap and (rival is None or self._heap[0][0] < rival.preference):
            preference, _, family, holdings, cursor = self._heap[0]
            wanted = self._by_priority or preference.manner is Manner.RANK
            untaken = wanted and not any(holding.is_leaving for holding in holdings)
            if untaken and (fit := self._rules.granted(self._job, family, holdings)):
                return Option(preference, family, fit, holdings)
            heapq.heappop(self._heap)
            if cursor is None:
                self._gather(family, other_than=holdings)
                continue
            if untaken and not family.slot.partitionable:
                self._passed.add(cursor.victims[cursor.index].lot)
            self._advance(cursor)
        return None

    def bound(self) -> Preference | None:
        """Nothing that `peek` may give is better than this."""
        return self._heap[0][0] if self._heap else None

    def skip(self) -> None:
        """Pass over the option that `peek` gave, and all that are like it."""
        preference, _, family, _, cursor = heapq.heappop(self._heap)
        if cursor is not None:
            self._passed.add(cursor.victims[cursor.index].lot)
            self._advance(cursor)
        elif preference.manner is Manner.PRIORITY and self._rules.matcher.machines_rank:
            self._gather(family, by_priority=False)

    def keep_to_rank(self) -> None:
        """From now on, leave out preemption by priority. Only RANK does not depend on a share."""
        self._by_priority = False
        if not self._rules.matcher.machines_rank:
            self._heap.clear()

    def _advance(self, cursor: _Cursor) -> None:
        while cursor.index:
            cursor.index -= 1
            pre, post, manner, rank, order, holding, lot = cursor.victims[cursor.index]
            if lot in self._passed or not (self._by_priority or manner is Manner.RANK):
                continue
            if not holding.is_leaving and holding.slot.node not in self._avoided:
                preference = Preference(pre, -cursor.job_rank, post, manner, rank, order)
                heapq.heappush(
                    self._heap, (preference, next(self._serial), holding.family, (holding,), cursor)
                )
                return

    def _gather(
        self, family: Family, other_than: tuple[Holding, ...] = (), *, by_priority: bool = True
    ) -> None:
        option = self._rules.gathered(self._job, family, by_priority=by_priority and self._by_priority)
        if option is not None and option.victims != other_than:
            heapq.heappush(self._heap, (option.preference, next(self._serial), family, option.victims, None))
