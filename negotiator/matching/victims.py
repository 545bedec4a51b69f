"""Finds the running jobs that an autocluster could preempt, best first.

Claimed slots that the rules treat alike are put in one set, and the rules are applied once for each set. The
results are shared by all the autoclusters that the rules cannot tell apart.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr
from condorlet.negotiator.matching.inventory import ClaimedSlot, SlotFamily
from condorlet.negotiator.matching.preemption import Preemption
from condorlet.negotiator.matching.search import Candidate, PreemptState, Preference
from condorlet.negotiator.matching.shapes import Shape, signature
from condorlet.negotiator.reads import KnobReads, Reads
from condorlet.negotiator.snapshot import Autocluster, Slot


@dataclass(slots=True, eq=False)
class _VictimSet:
    """Claimed slots that the rules of preemption treat alike."""

    policy_key: int
    """Equal for sets that differ only in the shape of their slots."""
    claimed_slots: list[ClaimedSlot] = field(default_factory=list)


class _Victim(NamedTuple):
    """A claimed slot that may be preempted. The ranks are negated, so that the best sorts first."""

    pre: float
    post: float
    state: PreemptState
    rank: float
    order: tuple[str, int, int, str]
    claimed: ClaimedSlot
    similar: _VictimSet


class _JobKeys(NamedTuple):
    """Cache keys for what PREEMPTION_REQUIREMENTS, PREEMPTION_RANK and the pool's ranks read in a job."""

    policy: Hashable
    ranking: Hashable
    rank_key: Hashable


class Victims:
    """One plan's cache of possible victims. It may name some that have since been taken or protected."""

    def __init__(self, rules: Preemption) -> None:
        self.rules = rules
        self._matcher = rules.matcher
        self._preempt_states: dict[Hashable, PreemptState | None] = {}
        self._ranks: dict[tuple[Hashable, Slot], float] = {}
        self._lists: dict[Hashable, list[_Victim]] = {}
        self._families: dict[Hashable, list[SlotFamily]] = {}

    @cached_property
    def victim_sets(self) -> dict[Shape, list[_VictimSet]]:
        members = []
        policy_keys: dict[Hashable, int] = {}
        by_priority = self._matcher.settings.priority_preemption
        for claimed in self.rules.inventory.claimed_slots():
            slot, claim = claimed.slot, claimed.claim
            if (by_priority or isinstance(slot.ad.get("Rank"), Expr)) and not self.rules.is_retiring(claimed):
                seen = _read_by(slot.ad, self._matcher.policy.slot, self._matcher.policy)
                key = (slot.current_rank, claim.submitter, claim.regrouped, claim.cause.rule, seen)
                policy_key = policy_keys.setdefault(key, len(policy_keys))
                members.append((self._matcher.shapes_of(slot).for_match, policy_key, claimed))
        return _in_sets(members)

    def job_keys(self, job: Autocluster) -> _JobKeys:
        policy, ranking = self._matcher.policy, self._matcher.victim_ranking
        by_submitter = ranking.opaque or any(name.startswith("submitt") for name in ranking.job)
        submitter = (job.submitter, self.rules.regrouping)
        return _JobKeys(
            (submitter, _read_by(job.ad, policy.job, policy)),
            (submitter if by_submitter else None, _read_by(job.ad, ranking.job, ranking)),
            self._matcher.rank_key(job),
        )

    def of_shape(
        self, shape: Shape, job: Autocluster, job_keys: _JobKeys, machine_rank: float
    ) -> list[_Victim]:
        """The claimed slots of one shape that the job may preempt, with the best last."""
        key = (shape, job_keys, machine_rank)
        victims = self._lists.get(key)
        if victims is None:
            victims = self._lists[key] = [
                self._victim(job, job_keys, claimed, similar, state)
                for similar in self.victim_sets[shape]
                if (state := self._preempt_state(similar, job, job_keys, machine_rank))
                for claimed in similar.claimed_slots
            ]
            victims.sort(reverse=True)
        while victims and victims[-1].claimed.is_leaving:
            victims.pop()
        return victims

    def families(self, job: Autocluster, job_keys: _JobKeys) -> list[SlotFamily]:
        """The partitionable slots that would fit the job if empty, and have a claim that it may preempt."""
        found = []
        for shape, victim_sets in self._sets_by_parent.items():
            fit = self._matcher.fit(job, shape)
            if fit.rejection:
                continue
            key = (shape, job_keys.policy, fit.machine_rank)
            if key not in self._families:
                allowed = (s for s in victim_sets if self._preempt_state(s, job, job_keys, fit.machine_rank))
                families = (claimed.family for similar in allowed for claimed in similar.claimed_slots)
                self._families[key] = list(dict.fromkeys(families))
            found += self._families[key]
        return found

    @cached_property
    def _sets_by_parent(self) -> dict[Shape, list[_VictimSet]]:
        return _in_sets(
            (self.rules.inventory.emptied(claimed.family), similar.policy_key, claimed)
            for similar in itertools.chain.from_iterable(self.victim_sets.values())
            for claimed in similar.claimed_slots
            if claimed.slot.dynamic
        )

    def _preempt_state(
        self, similar: _VictimSet, job: Autocluster, job_keys: _JobKeys, machine_rank: float
    ) -> PreemptState | None:
        key = (similar.policy_key, job_keys.policy, machine_rank)
        if key not in self._preempt_states:
            state = self.rules.preempt_state(job, similar.claimed_slots[0], machine_rank)
            self._preempt_states[key] = state if isinstance(state, PreemptState) else None
        return self._preempt_states[key]

    def _victim(
        self,
        job: Autocluster,
        job_keys: _JobKeys,
        claimed: ClaimedSlot,
        similar: _VictimSet,
        state: PreemptState,
    ) -> _Victim:
        slot = claimed.slot
        rank = self._ranks.get((job_keys.ranking, slot))
        if rank is None:
            rank = self._ranks[job_keys.ranking, slot] = self.rules.victim_rank(job, claimed)
        pre, post = self._matcher.pool_ranks(job, self._matcher.shapes_of(slot).for_rank)
        return _Victim(-pre, -post, state, -rank, slot.order, claimed, similar)


def _in_sets(members: Iterable[tuple[Shape, int, ClaimedSlot]]) -> dict[Shape, list[_VictimSet]]:
    """Claimed slots, each given with a shape and a policy key, in sets that agree on both."""
    by_shape: dict[Shape, dict[int, _VictimSet]] = {}
    for shape, key, claimed in members:
        by_shape.setdefault(shape, {}).setdefault(key, _VictimSet(key)).claimed_slots.append(claimed)
    return {shape: list(victim_sets.values()) for shape, victim_sets in by_shape.items()}


def _read_by(ad: ClassAd, names: set[str], knob: KnobReads) -> Hashable:
    """A key that is equal for ads in which the knob reads the same values."""
    reads = Reads(ad, names)
    if knob.opaque or reads.opaque:
        return id(ad)
    order = tuple(sorted(reads.own))
    return order, signature(ad, order)


@dataclass(slots=True)
class _Cursor:
    """A place in a list of victims, going from its end."""

    victims: list[_Victim]
    index: int
    job_rank: float


class VictimSearch:
    """The candidates that one autocluster could get by preemption, best first."""

    def __init__(self, victims: Victims, job: Autocluster, avoided: frozenset[str]) -> None:
        self._rules = rules = victims.rules
        self._job = job
        self._avoided = avoided
        self._by_priority = True
        self._skipped: set[_VictimSet] = set()
        self._serial = itertools.count()
        self._heap: list[tuple[Preference, int, SlotFamily, tuple[ClaimedSlot, ...], _Cursor | None]] = []
        if not victims.victim_sets:
            return
        job_keys = victims.job_keys(job)
        for shape in victims.victim_sets:
            if not (fit := rules.matcher.fit(job, shape)).rejection:
                listed = victims.of_shape(shape, job, job_keys, fit.machine_rank)
                self._advance(_Cursor(listed, len(listed), rules.matcher.job_rank(job, shape)))
        if rules.matcher.settings.pslot_preemption:
            for family in victims.families(job, job_keys):
                if family.slot.node not in avoided:
                    self._add_pslot_candidate(family)

    def peek(self, rival: Candidate | None) -> Candidate | None:
        """The best candidate by preemption; None if there is none, or if `rival` is better."""
        while self._heap and (rival is None or self._heap[0][0] < rival.preference):
            preference, _, family, claimed_slots, cursor = self._heap[0]
            wanted = self._by_priority or preference.preempt_state is PreemptState.RANK
            untaken = wanted and not any(claimed.is_leaving for claimed in claimed_slots)
            if untaken and (fit := self._rules.fit_after_preempting(self._job, family, claimed_slots)):
                return Candidate(preference, family, fit, claimed_slots)
            heapq.heappop(self._heap)
            if cursor is None:
                self._add_pslot_candidate(family, other_than=claimed_slots)
                continue
            if untaken and not family.slot.partitionable:
                self._skipped.add(cursor.victims[cursor.index].similar)
            self._advance(cursor)
        return None

    def bound(self) -> Preference | None:
        """A preference that no candidate from `peek` can beat."""
        return self._heap[0][0] if self._heap else None

    def skip(self) -> None:
        """Pass over the candidate that `peek` gave, and all that are like it."""
        preference, _, family, _, cursor = heapq.heappop(self._heap)
        if cursor is not None:
            self._skipped.add(cursor.victims[cursor.index].similar)
            self._advance(cursor)
        elif preference.preempt_state is PreemptState.PRIORITY and self._rules.matcher.machines_rank:
            self._add_pslot_candidate(family, by_priority=False)

    def only_by_rank(self) -> None:
        """From now on, leave out preemption by priority. Only RANK does not depend on a share."""
        self._by_priority = False
        if not self._rules.matcher.machines_rank:
            self._heap.clear()

    def _advance(self, cursor: _Cursor) -> None:
        while cursor.index:
            cursor.index -= 1
            pre, post, state, rank, order, claimed, similar = cursor.victims[cursor.index]
            if similar in self._skipped or not (self._by_priority or state is PreemptState.RANK):
                continue
            if not claimed.is_leaving and claimed.slot.node not in self._avoided:
                preference = Preference(pre, -cursor.job_rank, post, state, rank, order)
                heapq.heappush(
                    self._heap, (preference, next(self._serial), claimed.family, (claimed,), cursor)
                )
                return

    def _add_pslot_candidate(
        self, family: SlotFamily, other_than: tuple[ClaimedSlot, ...] = (), *, by_priority: bool = True
    ) -> None:
        candidate = self._rules.pslot_candidate(
            self._job, family, by_priority=by_priority and self._by_priority
        )
        if candidate is not None and candidate.victims != other_than:
            heapq.heappush(
                self._heap, (candidate.preference, next(self._serial), family, candidate.victims, None)
            )
