"""Gives one submitter's jobs the best slots that its turn allows, and charges them to the ledger."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from condorlet.negotiator.accounting.ledger import Ledger
from condorlet.negotiator.accounting.shares import FairShares, UserPrio
from condorlet.negotiator.groups import EPSILON, Group
from condorlet.negotiator.matching.inventory import Inventory, SlotFamily
from condorlet.negotiator.matching.matcher import Fit, Matcher
from condorlet.negotiator.matching.preemption import Preemption
from condorlet.negotiator.matching.search import Candidate, IdleSearch, PreemptState, Preference
from condorlet.negotiator.matching.victims import Victims, VictimSearch
from condorlet.negotiator.reservations import SlotKey
from condorlet.negotiator.snapshot import Autocluster, Slot, Snapshot
from condorlet.negotiator.steps import Steps
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import Claim

_LEAST_SHARE = 0.1
"""A smaller share than this comes from the drift of priorities, and is not rounded up to a job."""
_SLOTS_PER_STEP = 10


class Obstacle(Enum):
    """Why a job was not given a slot that it could run in."""

    LIMIT = "a concurrency limit"
    CEILING = "its submitter's ceiling"
    QUOTA = "its group's quota"
    ALLOCATION = "its group's part of the surplus"
    SHARE = "its submitter's fair share"


class Match(NamedTuple):
    """One job of an autocluster, the slot that it gets, and the claims that it preempts."""

    job: Autocluster
    slot: Slot
    group: Group
    fit: Fit
    victims: tuple[str, ...] = ()
    cause: Cause | None = None
    regrouped: bool = False
    """Whether the slot was won outside the group's quota."""


@dataclass
class Turn:
    """What a submitter may take before the next submitter is served."""

    allowance: float = math.inf
    """What is left of the submitter's share. Its first job may be larger, since shares are rarely whole."""
    pie_left: float = math.inf
    """The sum of all submitters' allowances."""
    group_allocation: float = math.inf
    regrouped: bool = False
    """Whether the submitter takes this turn outside its group, so that the quota does not apply."""
    preempts: bool = True
    jobs: float = math.inf
    used: float = 0.0

    @property
    def spent(self) -> bool:
        return self.jobs <= 0 or self.allowance - self.used <= EPSILON


class Placer:
    """The state of one plan while it is made. The analysis reads it afterwards."""

    def __init__(
        self,
        snapshot: Snapshot,
        matcher: Matcher,
        inventory: Inventory,
        userprio_of: Callable[[str], UserPrio],
        autoclusters: Mapping[Autocluster, float],
    ) -> None:
        settings = matcher.settings
        self.snapshot = snapshot
        self.matcher = matcher
        self._inventory = inventory
        self.ledger = Ledger(settings.groups, snapshot)
        self.fair_shares = FairShares(
            settings, self.ledger, userprio_of, autoclusters, lambda: self.pool_size
        )
        self.matches: list[Match] = []
        self.waiting = {job: job.idle for job in autoclusters}
        """How many jobs of each autocluster have no slot yet."""
        self.placed = 0
        self.reserved: dict[SlotKey, Autocluster] = {}
        """The slots whose free resources are reserved for a job that needs more of them."""
        self._unmatchable: set[Autocluster] = set()

    @cached_property
    def inventory(self) -> Inventory:
        """Brought up to date only if asked for: a plan with no idle jobs can mostly do without."""
        self._inventory.refresh()
        return self._inventory

    @cached_property
    def pool_size(self) -> float:
        return self.inventory.total_weight()

    @cached_property
    def preemption(self) -> Preemption:
        return Preemption(self.inventory, self.matcher, self.fair_shares)

    @cached_property
    def _victims(self) -> Victims:
        return Victims(self.preemption)

    def serve(self, autoclusters: list[Autocluster], turn: Turn) -> Steps[set[Obstacle]]:
        """Place jobs of one submitter, in order. Returns what kept the rest from slots they could use."""
        obstacles: set[Obstacle] = set()
        buckets, preempts = self.inventory.buckets, turn.preempts and self.preemption.possible
        for job in autoclusters:
            if not buckets and not preempts:
                break
            if not self.waiting[job] or job in self._unmatchable:
                continue
            if not preempts and buckets.keys() <= self.matcher.known_to_reject(job):
                self._give_up(job, turn)
            else:
                obstacles |= yield from self._serve_autocluster(job, turn)
            if obstacles and turn.spent and Obstacle.SHARE in obstacles and not self.matcher.machines_rank:
                break
        return obstacles

    def set_regrouping(self, regrouping: bool) -> None:
        """Begin or end the round of GROUP_AUTOREGROUP, in which the policy may allow other preemptions."""
        self.preemption.regrouping = regrouping
        self._unmatchable.clear()

    def obstacle(
        self, job: Autocluster, fit: Fit, victims: list[Claim], *, regrouped: bool
    ) -> Obstacle | None:
        """The hard limit, if any, that keeps the job from taking a slot."""
        if fit.limits and self.fair_shares.full_limits(fit.limits):
            return Obstacle.LIMIT
        own = sum(victim.weight for victim in victims if victim.submitter == job.submitter) if victims else 0
        if self.fair_shares.over_ceiling(job.submitter, fit.weight - own):
            return Obstacle.CEILING
        group = self.ledger.group_of(job.submitter)
        if not regrouped and self.fair_shares.full_group(group, fit.weight, victims):
            return Obstacle.QUOTA
        return None

    def _serve_autocluster(self, job: Autocluster, turn: Turn) -> Steps[set[Obstacle]]:
        obstacles: set[Obstacle] = set()
        preempts = turn.preempts and self.preemption.possible
        avoided = self.snapshot.avoided_by(job)
        idle: IdleSearch | None = IdleSearch(self.inventory, self.matcher, job, avoided)
        victims = VictimSearch(self._victims, job, avoided) if preempts else None
        freeing = [f for f in self.inventory.freeing if f.slot.node not in avoided] if preempts else []
        while self.waiting[job]:
            yield
            candidate = idle.peek() if idle else None
            search: IdleSearch | VictimSearch | None = idle
            if victims and (better := victims.peek(candidate)):
                candidate, search = better, victims
            if candidate is None or search is None:
                if not obstacles:
                    self._give_up(job, turn)
                return obstacles
            if obstacle := self._check(job, candidate, turn):
                obstacles.add(obstacle)
                search.skip()
                if obstacle is Obstacle.SHARE and turn.spent:
                    idle = None
                    if victims:
                        victims.only_by_rank()
            elif not (candidate.victims and self._await_room(job, freeing, turn)):
                self._place(job, candidate, turn, idle)
                if candidate.victims:
                    freeing.append(candidate.family)
                elif idle and not obstacles:
                    yield from self._repeat(job, candidate, turn, idle, victims.bound() if victims else None)
        return set()

    def _repeat(
        self, job: Autocluster, candidate: Candidate, turn: Turn, idle: IdleSearch, bound: Preference | None
    ) -> Steps[None]:
        """After one job has got a free slot, place in bulk the next jobs that would get the same fit."""
        fit, last, placed = candidate.fit, self.matches[-1], 0
        if not self.waiting[job] or fit.weight <= 2 * EPSILON or not idle.next_alike(fit, bound):
            return
        taken = idle.take_alike(fit, self._headroom(job, candidate, turn), bound)
        for slots, (family, count) in enumerate(taken, start=1):
            self.matches += [Match(job, family.slot, last.group, fit, (), None, last.regrouped)] * count
            placed += count
            if not slots % _SLOTS_PER_STEP:
                yield
        for count in [placed] if self.ledger.integral else [1] * placed:
            self._charge(job, fit, [], turn, count)

    def _headroom(self, job: Autocluster, candidate: Candidate, turn: Turn) -> int:
        """How many more such jobs are allowed. Each rule bounds a sum, so they count as one large job."""

        def too_many(count: int) -> bool:
            return self._check(job, candidate._replace(fit=candidate.fit.times(count)), turn) is not None

        wanted = int(min(self.waiting[job], turn.jobs))
        return bisect_left(range(1, wanted), True, key=too_many) if too_many(wanted) else wanted

    def _check(self, job: Autocluster, candidate: Candidate, turn: Turn) -> Obstacle | None:
        weight, preempt_state = candidate.fit.weight, candidate.preference.preempt_state
        victims = [victim.claim for victim in candidate.victims]
        group = self.ledger.group_of(job.submitter)
        regrouped = turn.regrouped or (preempt_state is PreemptState.RANK and group.regroups)
        if obstacle := self.obstacle(job, candidate.fit, victims, regrouped=regrouped):
            return obstacle
        if preempt_state is PreemptState.RANK:
            return None
        freed = sum(v.weight for v in victims if self.ledger.group_of(v.submitter) is group) if victims else 0
        usage = self.ledger.group_usage[group] + weight - freed
        if weight > freed and usage > turn.group_allocation + EPSILON:
            return Obstacle.ALLOCATION
        rounds_up = not turn.used and turn.allowance >= _LEAST_SHARE and turn.pie_left >= 0.99 * weight
        if turn.spent or (turn.used + weight > turn.allowance + EPSILON and not rounds_up):
            return Obstacle.SHARE
        if victims and not self.fair_shares.may_retake(job.submitter, weight, victims):
            return Obstacle.SHARE
        return None

    def _await_room(self, job: Autocluster, freeing: list[SlotFamily], turn: Turn) -> bool:
        """Rather than evict a job, wait for room that is already being made."""
        while freeing:
            shape = self.inventory.after_leaving(freeing[-1])
            if shape is not None and not (fit := self.matcher.fit(job, shape)).rejection:
                self.inventory.await_room(freeing[-1], fit.size)
                self._charge(job, fit, [], turn)
                return True
            freeing.pop()
        return False

    def _give_up(self, job: Autocluster, turn: Turn) -> None:
        """No slot is left that the job could have."""
        if turn.preempts:
            self._unmatchable.add(job)
            if self.snapshot.reservations.open_until and not turn.spent:
                self._reserve_room(job, turn)

    def _reserve_room(self, job: Autocluster, turn: Turn) -> None:
        reservations, wanted = self.snapshot.reservations, self.waiting[job]
        for key, until in reservations.open_until.items():
            family = self.inventory.families.get(key)
            if not (wanted and family and family.free_slot and family.slot.partitionable):
                continue
            if key[0] not in self.snapshot.avoided_by(job):
                ending = [claim.id for claim in family.claims if reservations.ends_soon(claim.id)]
                fit = self.matcher.fit(job, self.inventory.without(family, ending))
                if not fit.rejection and not self.obstacle(job, fit, [], regrouped=turn.regrouped):
                    self.inventory.withdraw(family)
                    self.reserved[key] = job
                    self.matcher.next_change = min(self.matcher.next_change, until)
                    wanted -= 1

    def _place(self, job: Autocluster, candidate: Candidate, turn: Turn, idle: IdleSearch | None) -> None:
        claims = [victim.claim for victim in candidate.victims]
        cause = self.preemption.cause(job, candidate) if claims else None
        group, ids = self.ledger.group_of(job.submitter), tuple(claim.id for claim in claims)
        # Preemption by RANK does not wait for the regrouped round to pass the quota.
        regrouped = group.regroups and (
            turn.regrouped or self.fair_shares.full_group(group, candidate.fit.weight, claims) is not None
        )
        self.matches.append(Match(job, candidate.family.slot, group, candidate.fit, ids, cause, regrouped))
        bucket = self.inventory.take(
            candidate.family, candidate.fit.size, [victim.slot for victim in candidate.victims]
        )
        if bucket is not None and idle is not None:
            idle.consider(bucket)
        self._charge(job, candidate.fit, claims, turn)

    def _charge(self, job: Autocluster, fit: Fit, victims: list[Claim], turn: Turn, count: int = 1) -> None:
        total = fit if count == 1 else fit.times(count)
        self.ledger.add(job.submitter, total.weight, total.limits, victims)
        self.waiting[job] -= count
        self.placed += count
        turn.used += total.weight
        turn.jobs -= count
