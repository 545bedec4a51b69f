"""The pool's free and claimed slots, kept up to date as a plan grows.

The schedd's claims are the truth about who holds what. Slot ads lag behind them, so a claim that no ad
shows yet is taken off its slot, and a slot whose claim the schedd has let go is about to be free.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import is_true
from condorlet.negotiator.matching.matcher import Matcher, Shapes
from condorlet.negotiator.matching.shapes import Shape, Size
from condorlet.negotiator.snapshot import Autocluster, Slot, Snapshot
from condorlet.proto.schedd_pb2 import Claim


@dataclass(slots=True, eq=False)
class SlotFamily:
    """A slot that claims are made on: a static one, or a partitionable one with its dynamic slots."""

    slot: Slot
    free_slot: FreeSlot | None = None
    # Tuples, since most stay empty, and four lists for each slot keep the garbage collector busy.
    children: tuple[Slot, ...] = ()
    """The claimed slots. A static slot is its own child."""
    leaving: tuple[Slot, ...] = ()
    """The children that have been released, or are being preempted."""
    promised: tuple[Size, ...] = ()
    """The sizes promised to claims that no ad shows yet, and to jobs that wait for children to leave."""
    deducted: tuple[Size, ...] = ()
    """The part of each such claim that must come out of what is free now."""
    emptied: Shape | None = None
    after_leaving: Shape | None = None


@dataclass(slots=True, eq=False)
class FreeSlot:
    """An idle static slot, or what is left of a partitionable one. Valid while its family points to it."""

    family: SlotFamily
    shapes: Shapes


class ClaimedSlot(NamedTuple):
    """A static or dynamic slot, with the schedd's claim on it."""

    slot: Slot
    claim: Claim
    family: SlotFamily

    @property
    def is_leaving(self) -> bool:
        return self.slot in self.family.leaving


class RankedSlot(NamedTuple):
    """A heap entry for a free slot. The ranks are negated, so that the best sorts first."""

    pre: float
    post: float
    order: tuple[str, int, int, str]
    serial: int
    free_slot: FreeSlot


@dataclass(slots=True, eq=False)
class Bucket:
    """The free slots of one shape, with a heap of them for each `Matcher.rank_key`."""

    shape: Shape
    free_slots: dict[FreeSlot, None] = field(default_factory=dict)
    heaps: dict[Hashable, tuple[list[RankedSlot], list[FreeSlot]]] = field(default_factory=dict)
    """Each heap, with the free slots that are still to be put in it."""


class Inventory:
    """Every slot family, and the free slots in buckets by shape. It lasts for one plan."""

    def __init__(self, slots: Sequence[Slot], claims: Mapping[str, Claim], matcher: Matcher) -> None:
        self._matcher = matcher
        self._claims = claims
        self._serial = itertools.count()
        self.buckets: dict[Shape, Bucket] = {}
        self.families: dict[tuple[str, str], SlotFamily] = {}
        self.freeing: dict[SlotFamily, None] = {}
        """The families that have children leaving."""
        shown = self._build_families(slots)
        preempted: set[str] = set()
        for id, claim in claims.items():
            if preempts := claim.preempts:
                preempted.update(preempts)
            if id not in shown and (family := self.families.get((claim.node, claim.slot))):
                _deduct_claim(family, claim, [shown[victim] for victim in preempts if victim in shown])
        for family in self.families.values():
            for child in family.children:
                if child.claim_id in preempted or child.claim_id not in self._claims:
                    self._mark_leaving(family, child)
            self._add_if_idle(family)

    @cached_property
    def claimed_slots(self) -> list[ClaimedSlot]:
        """The claimed slots that were not leaving when this was first asked."""
        return [claimed for family in self.families.values() for claimed in self.claimed_slots_of(family)]

    def claimed_slots_of(self, family: SlotFamily) -> list[ClaimedSlot]:
        staying = (child for child in family.children if child not in family.leaving)
        return [ClaimedSlot(child, self._claims[child.claim_id], family) for child in staying]

    def shape_with(self, family: SlotFamily, back: Sequence[Slot], less: Sequence[Size]) -> Shape:
        """The slot's shape if those children were given back to it, and those amounts taken."""
        if family.slot.partitionable:
            return self._matcher.shape_with(family.slot, back, less)
        return self._matcher.shapes_of(family.slot).for_match

    def emptied(self, family: SlotFamily) -> Shape:
        """The shape that the slot would have with no claim on it."""
        if family.emptied is None:
            family.emptied = self.shape_with(family, family.children, [])
        return family.emptied

    def after_leaving(self, family: SlotFamily) -> Shape | None:
        """The slot's shape once its leaving children have left; None if it will then be full."""
        if family.after_leaving is None:
            family.after_leaving = self.shape_with(family, family.leaving, family.promised)
        if family.after_leaving.used_up if family.slot.partitionable else family.promised:
            self.freeing.pop(family, None)
            return None
        return family.after_leaving

    def without(self, family: SlotFamily, children: Sequence[Slot]) -> Shape:
        """The slot's shape if these children left, as well as those that are leaving."""
        return self.shape_with(family, [*family.leaving, *children], family.promised)

    def await_room(self, family: SlotFamily, size: Size) -> None:
        """Promise room that is about to be free to a waiting job, so that it evicts nobody meanwhile."""
        family.promised += (size,)
        family.after_leaving = None

    def best(self, bucket: Bucket, job: Autocluster, avoided: frozenset[str]) -> RankedSlot | None:
        """The bucket's free slot that NEGOTIATOR_PRE_JOB_RANK and POST_JOB_RANK prefer for the job."""
        key = (self._matcher.rank_key(job), avoided)
        heap, fresh = bucket.heaps.get(key) or bucket.heaps.setdefault(key, ([], list(bucket.free_slots)))
        while fresh:
            free_slot = fresh.pop()
            slot = free_slot.family.slot
            if free_slot in bucket.free_slots and slot.node not in avoided:
                pre, post = self._matcher.pool_ranks(job, free_slot.shapes.for_rank)
                heapq.heappush(heap, RankedSlot(-pre, -post, slot.order, next(self._serial), free_slot))
        while heap and heap[0].free_slot not in bucket.free_slots:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def take(self, family: SlotFamily, size: Size, victims: Sequence[Slot] = ()) -> Bucket | None:
        """Promise room to a new claim. Returns the bucket that any remainder has moved to."""
        self.await_room(family, size)
        for victim in victims:
            self._mark_leaving(family, victim)
        needed = _not_covered(size, victims) if victims else size
        family.deducted += (needed,)
        if (free_slot := family.free_slot) is None:
            return None
        self.withdraw(family)
        if not family.slot.partitionable:
            return None
        return self._add_free_slot(family, self._matcher.remainder(free_slot.shapes, needed))

    def take_several(self, family: SlotFamily, size: Size, count: int, left: Shapes) -> Bucket | None:
        """Like `count` calls of `take` on a family with a free slot; `left` is what remains of it."""
        sizes = (size,) * count
        family.promised += sizes
        family.deducted += sizes
        family.after_leaving = None
        self.withdraw(family)
        return self._add_free_slot(family, left) if family.slot.partitionable else None

    def withdraw(self, family: SlotFamily) -> None:
        if (free_slot := family.free_slot) is not None:
            bucket = self.buckets[free_slot.shapes.for_match]
            del bucket.free_slots[free_slot]
            if not bucket.free_slots:
                del self.buckets[bucket.shape]
            family.free_slot = None

    def _build_families(self, slots: Sequence[Slot]) -> dict[str, Slot]:
        """Sort the slots into families. Returns the claimed ones by claim id."""
        parents: dict[tuple[str, int], SlotFamily] = {}
        for slot in slots:
            if slot.dynamic:
                parents[slot.family].children += (slot,)
                continue
            family = parents[slot.family] = self.families[slot.node, slot.name] = SlotFamily(slot)
            if slot.claim_id:
                family.children = (slot,)
        return {child.claim_id: child for family in self.families.values() for child in family.children}

    def _mark_leaving(self, family: SlotFamily, child: Slot) -> None:
        family.leaving += (child,)
        self.freeing[family] = None

    def _add_if_idle(self, family: SlotFamily) -> None:
        slot = family.slot
        if slot.idle and (slot.partitionable or not family.promised):
            shapes = self._matcher.shapes_of(slot)
            for size in family.deducted:
                shapes = self._matcher.remainder(shapes, size)
            self._add_free_slot(family, shapes)

    def _add_free_slot(self, family: SlotFamily, shapes: Shapes) -> Bucket | None:
        if family.slot.partitionable and shapes.for_match.used_up:
            return None
        bucket = self.buckets.get(shapes.for_match)
        if bucket is None:
            bucket = self.buckets[shapes.for_match] = Bucket(shapes.for_match)
        free_slot = family.free_slot = FreeSlot(family, shapes)
        bucket.free_slots[free_slot] = None
        for _, fresh in bucket.heaps.values():
            fresh.append(free_slot)
        return bucket


def slots_in_play(snapshot: Snapshot, matcher: Matcher) -> list[Slot]:
    """The slots that NEGOTIATOR_SLOT_CONSTRAINT allows, followed by their dynamic slots.

    A slot that shows another node's claim is left out, or its node could have that claim preempted.
    """
    claims = snapshot.claims
    valid = [
        s for s in snapshot.slots.values() if s.claim_id not in claims or claims[s.claim_id].node == s.node
    ]
    slots = [slot for slot in valid if not slot.dynamic]
    if (constraint := matcher.settings.slot_constraint) is not None:
        slots = [slot for slot in slots if is_true(constraint.evaluate(slot.ad, None, matcher.now))]
    parents = {slot.family for slot in slots}
    return slots + [slot for slot in valid if slot.dynamic and slot.family in parents]


def total_weight(slots: Sequence[Slot], *, weighted: bool) -> float:
    """The size of the pool that these slots make up, whether or not they are busy."""
    if weighted:
        return sum([slot.weight for slot in slots], 0.0)
    return sum([slot.size.get("Cpus", 0.0) if slot.partitionable else 1.0 for slot in slots], 0.0)


def _deduct_claim(family: SlotFamily, claim: Claim, victims: Sequence[Slot]) -> None:
    size = tuple(sorted(claim.resources.items()))
    needed = _not_covered(size, victims) if victims else size
    if victims and any("PreemptingRank" in victim.ad for victim in victims):
        # The startd knows of the claim, and already keeps what it needs out of the ad.
        rest = tuple((name, n - kept) for (name, n), (_, kept) in zip(size, needed, strict=True))
        family.promised += (rest,)
    else:
        family.promised += (size,)
        family.deducted += (needed,)


def _not_covered(size: Size, victims: Sequence[Slot]) -> Size:
    """The part of a size that the victims' slots do not cover."""
    return tuple((name, max(n - sum(slot.size.get(name, 0.0) for slot in victims), 0.0)) for name, n in size)
