"""Gives one submitter's jobs the best slots that its turn allows, and keeps the books straight meanwhile."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from condorlet.negotiator.accounting.groups import EPSILON, Group
from condorlet.negotiator.accounting.ledger import Ledger
from condorlet.negotiator.accounting.standing import Standings, Terms
from condorlet.negotiator.matching.market import Family, Market, slots_in_play, total_weight
from condorlet.negotiator.matching.matcher import Fit, Matcher
from condorlet.negotiator.matching.preemption import Preemption
from condorlet.negotiator.matching.search import IdleSearch, Manner, Option, Preference
from condorlet.negotiator.matching.turnover import SlotKey
from condorlet.negotiator.matching.victims import Victims, VictimSearch
from condorlet.negotiator.snapshot import Autocluster, Slot, Snapshot
from condorlet.negotiator.steps import Steps
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import Claim

_CRUMB = 0.1
"""Less of a share than this is the drift of priorities, and is not rounded up to a job."""
_SLOTS_PER_STEP = 10


class Obstacle(Enum):
    """Why a job was not given a slot that it could run in."""

    LIMIT = "a concurrency limit"
    CEILING = "its submitter's ceiling"
    QUOTA = "its group's quota"
    ALLOCATION = "its group's part of the surplus"
    SHARE = "its submitter's fair share"


class Match(NamedTuple):
    job: Autocluster
    slot: Slot
    group: Group
    fit: Fit
    victims: tuple[str, ...] = ()
    cause: Cause | None = None
    regrouped: bool = False
    """It was won outside its group's quota."""


@dataclass
class Turn:
    """What a submitter may take in one go."""

    allowance: float = math.inf
    """What is left of its share. Its first job may be larger, since shares are rarely whole."""
    pie_left: float = math.inf
    """The sum of all the allowances."""
    group_allocation: float = math.inf
    regrouped: bool = False
    """It takes its turn outside its group, so the group's quota does not bind."""
    preempts: bool = True
    jobs: float = math.inf
    used: float = 0.0

    @property
    def spent(self) -> bool:
        return self.jobs <= 0 or self.allowance - self.used <= EPSILON


class Placer:
    """The state of one plan. What is left of it afterwards is what the analysis reads."""

    def __init__(
        self,
        snapshot: Snapshot,
        matcher: Matcher,
        terms_of: Callable[[str], Terms],
        classes: Mapping[Autocluster, float],
    ) -> None:
        settings = matcher.settings
        self.snapshot = snapshot
        self.matcher = matcher
        self.ledger = Ledger(settings.groups, snapshot)
        self.standings = Standings(settings, self.ledger, terms_of, classes, lambda: self.pool_size)
        self.matches: list[Match] = []
        self.waiting = {job: job.idle for job in classes}
        """How many of each class's jobs have no place yet."""
        self.placed = 0
        self.kept: dict[SlotKey, Autocluster] = {}
        """The slots whose free room is kept for a job that needs more of it."""
        self._nowhere: set[Autocluster] = set()

    # These look at every slot or claim, which a plan with no idle jobs can mostly do without.

    @cached_property
    def _slots(self) -> list[Slot]:
        return slots_in_play(self.snapshot, self.matcher)

    @cached_property
    def pool_size(self) -> float:
        return total_weight(self._slots, weighted=self.matcher.settings.weighted)

    @cached_property
    def market(self) -> Market:
        return Market(self._slots, self.snapshot.claims, self.matcher)

    @cached_property
    def preemption(self) -> Preemption:
        return Preemption(self.market, self.matcher, self.standings)

    @cached_property
    def _victims(self) -> Victims:
        return Victims(self.preemption)

    def serve(self, classes: list[Autocluster], turn: Turn) -> Steps[set[Obstacle]]:
        """Place jobs of one submitter, in order. Returns what kept the rest from slots they could use."""
        met: set[Obstacle] = set()
        for job in classes:
            if self.waiting[job] and job not in self._nowhere:
                met |= yield from self._serve_class(job, turn)
            if turn.spent and Obstacle.SHARE in met and not self.matcher.machines_rank:
                break
        return met

    def set_regrouping(self, regrouping: bool) -> None:
        """Begin or end the round of GROUP_AUTOREGROUP, in which the policy may allow other preemptions."""
        self.preemption.regrouping = regrouping
        self._nowhere.clear()

    def obstacle(
        self, job: Autocluster, fit: Fit, victims: list[Claim], *, regrouped: bool
    ) -> Obstacle | None:
        """The hard limit, if any, that keeps the job from taking a slot."""
        if fit.limits and self.standings.full_limits(fit.limits):
            return Obstacle.LIMIT
        own = sum(victim.weight for victim in victims if victim.submitter == job.submitter) if victims else 0
        if self.standings.over_ceiling(job.submitter, fit.weight - own):
            return Obstacle.CEILING
        if not regrouped and self.standings.full_group(
            self.ledger.group_of(job.submitter), fit.weight, victims
        ):
            return Obstacle.QUOTA
        return None

    def _serve_class(self, job: Autocluster, turn: Turn) -> Steps[set[Obstacle]]:
        met: set[Obstacle] = set()
        preempts = turn.preempts and self.preemption.possible
        if not self.market.shelves and not preempts:
            return met
        avoided = self.snapshot.avoided_by(job)
        idle: IdleSearch | None = IdleSearch(self.market, self.matcher, job, avoided)
        victims = VictimSearch(self._victims, job, avoided) if preempts else None
        freeing = [f for f in self.market.freeing if f.slot.node not in avoided] if preempts else []
        while self.waiting[job]:
            yield
            option = idle.peek() if idle else None
            search: IdleSearch | VictimSearch | None = idle
            if victims and (better := victims.peek(option)):
                option, search = better, victims
            if option is None or search is None:
                if not met and turn.preempts:
                    self._nowhere.add(job)
                    if not turn.spent:
                        self._keep_room(job, avoided, turn)
                return met
            if obstacle := self._check(job, option, turn):
                met.add(obstacle)
                search.skip()
                if obstacle is Obstacle.SHARE and turn.spent:
                    idle = None
                    if victims:
                        victims.keep_to_rank()
            elif not (option.victims and self._await_room(job, freeing, turn)):
                self._place(job, option, turn, idle)
                if option.victims:
                    freeing.append(option.family)
                elif idle and not met:
                    yield from self._repeat(job, option, turn, idle, victims.bound() if victims else None)
        return set()

    def _repeat(
        self, job: Autocluster, option: Option, turn: Turn, idle: IdleSearch, bound: Preference | None
    ) -> Steps[None]:
        """Having placed a job in idle room, place at once all the next ones that would count for the same."""
        fit, last, placed = option.fit, self.matches[-1], 0
        if not self.waiting[job] or fit.weight <= 2 * EPSILON or not idle.next_alike(fit, bound):
            return
        taken = idle.take_alike(fit, self._headroom(job, option, turn), bound)
        for slots, (family, count) in enumerate(taken, start=1):
            self.matches += [Match(job, family.slot, last.group, fit, (), None, last.regrouped)] * count
            placed += count
            if not slots % _SLOTS_PER_STEP:
                yield
        for count in [placed] if self.ledger.whole else [1] * placed:
            self._charge(job, fit, [], turn, count)

    def _headroom(self, job: Autocluster, option: Option, turn: Turn) -> int:
        """How many more such jobs are allowed. Each rule bounds a sum, so they count as one large job."""

        def too_many(count: int) -> bool:
            return self._check(job, option._replace(fit=option.fit.times(count)), turn) is not None

        wanted = int(min(self.waiting[job], turn.jobs))
        return bisect_left(range(1, wanted), True, key=too_many) if too_many(wanted) else wanted

    def _check(self, job: Autocluster, option: Option, turn: Turn) -> Obstacle | None:
        weight, manner = option.fit.weight, option.preference.manner
        victims = [victim.claim for victim in option.victims]
        group = self.ledger.group_of(job.submitter)
        regrouped = turn.regrouped or (manner is Manner.RANK and group.regroups)
        if obstacle := self.obstacle(job, option.fit, victims, regrouped=regrouped):
            return obstacle
        if manner is Manner.RANK:
            return None
        freed = sum(v.weight for v in victims if self.ledger.group_of(v.submitter) is group) if victims else 0
        if (
            weight > freed
            and self.ledger.group_usage[group] + weight - freed > turn.group_allocation + EPSILON
        ):
            return Obstacle.ALLOCATION
        rounds_up = not turn.used and turn.allowance >= _CRUMB and turn.pie_left >= 0.99 * weight
        if turn.spent or (turn.used + weight > turn.allowance + EPSILON and not rounds_up):
            return Obstacle.SHARE
        if victims and not self.standings.may_retake(job.submitter, weight, victims):
            return Obstacle.SHARE
        return None

    def _await_room(self, job: Autocluster, freeing: list[Family], turn: Turn) -> bool:
        """Rather than evict a job, wait for room that is already being made."""
        while freeing:
            kind = self.market.soon(freeing[-1])
            if kind is not None and not (fit := self.matcher.fit(job, kind)).misfit:
                self.market.await_room(freeing[-1], fit.size)
                self._charge(job, fit, [], turn)
                return True
            freeing.pop()
        return False

    def _keep_room(self, job: Autocluster, avoided: frozenset[str], turn: Turn) -> None:
        turnover, wanted = self.snapshot.turnover, self.waiting[job]
        for key, until in turnover.open_until.items():
            family = self.market.families.get(key)
            if wanted and family and family.offer and family.slot.partitionable and key[0] not in avoided:
                ending = [h.slot for h in self.market.holdings_of(family) if turnover.ends_soon(h.claim.id)]
                fit = self.matcher.fit(job, self.market.without(family, ending))
                if not fit.misfit and not self.obstacle(job, fit, [], regrouped=turn.regrouped):
                    self.market.withdraw(family)
                    self.kept[key] = job
                    self.matcher.next_change = min(self.matcher.next_change, until)
                    wanted -= 1

    def _place(self, job: Autocluster, option: Option, turn: Turn, idle: IdleSearch | None) -> None:
        claims = [victim.claim for victim in option.victims]
        cause = self.preemption.cause(job, option) if claims else None
        group, ids = self.ledger.group_of(job.submitter), tuple(claim.id for claim in claims)
        # Preemption by RANK does not wait for the regrouped round to pass the quota.
        regrouped = group.regroups and (
            turn.regrouped or self.standings.full_group(group, option.fit.weight, claims) is not None
        )
        self.matches.append(Match(job, option.family.slot, group, option.fit, ids, cause, regrouped))
        shelf = self.market.take(option.family, option.fit.size, [victim.slot for victim in option.victims])
        if shelf is not None and idle is not None:
            idle.consider(shelf)
        self._charge(job, option.fit, claims, turn)

    def _charge(self, job: Autocluster, fit: Fit, victims: list[Claim], turn: Turn, count: int = 1) -> None:
        total = fit if count == 1 else fit.times(count)
        self.ledger.add(job.submitter, total.weight, total.limits, victims)
        self.waiting[job] -= count
        self.placed += count
        turn.used += total.weight
        turn.jobs -= count
