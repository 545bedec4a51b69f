"""The pool's free and claimed slots, kept up to date as a plan grows, and from one plan to the next.

The schedd's claims are the truth about who holds what. Slot ads lag behind them, so a claim that no ad
shows yet is taken off its slot, and a slot whose claim the schedd has let go is about to be free.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from condorlet.classad import is_true
from condorlet.negotiator.matching.matcher import Matcher, Shapes
from condorlet.negotiator.matching.shapes import Shape, Size
from condorlet.negotiator.snapshot import Autocluster, ChangeLog, Slot, Snapshot
from condorlet.proto.schedd_pb2 import Claim

_SPARE_ENTRIES = 16
"""A heap is dropped once it has this many more entries than twice its bucket's free slots."""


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
    claims: tuple[Claim, ...] = ()
    """The schedd's claims on the slot, whether or not an ad shows them."""
    foreseen: tuple[tuple[Claim, Size], ...] = ()
    """Those of them that no ad need show, and none does. Their sizes are among the `promised`."""
    emptied: Shape | None = None
    holdings: list[tuple[Holding, str]] | None = None
    after_leaving: Shape | None = None


class Holding(NamedTuple):
    """What some claims have in common, such that they are all in a waiting job's way or none is."""

    holder: str
    weight: float
    limits: frozenset[str]
    shape: Shape
    """The shape that their slot would have if it were empty."""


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
    """Every slot family, and the free slots in buckets by shape. Call `refresh` before each plan uses it."""

    def __init__(self, snapshot: Snapshot, matcher: Matcher) -> None:
        self._snapshot = snapshot
        self._matcher = matcher
        self._serial = itertools.count()
        self._clear()

    def _clear(self) -> None:
        self.buckets: dict[Shape, Bucket] = {}
        self.families: dict[tuple[str, str], SlotFamily] = {}
        self.freeing: dict[SlotFamily, None] = {}
        """The families that have children leaving."""
        self.changed_nodes = ChangeLog[str]()
        """The nodes whose families have been made afresh, or changed by a plan."""
        self.reviews: dict[int, tuple[int, list[str]]] = {}
        """By autocluster: the version of `changed_nodes` at its last review, and what bypassed it."""
        self._families_on: dict[str, list[SlotFamily]] = {}
        self._weights: dict[str, float] = {}
        self._stale: dict[str, None] = {}
        """The nodes to make afresh for the next plan, even if the snapshot has no news of them."""
        self._passing_heaps: list[tuple[Bucket, Hashable]] = []
        """The heaps that are good for this plan only."""
        self._seen_version, self._generation = 0, self._matcher.generation

    def refresh(self) -> None:
        """Undo what the last plan did, and take in the snapshot's changes."""
        if self._generation != self._matcher.generation or self._matcher.settings.slot_constraint is not None:
            self._clear()
        for bucket, key in self._passing_heaps:
            bucket.heaps.pop(key, None)
        changes = self._snapshot.changed_nodes
        nodes = self._stale | dict.fromkeys(changes.since(self._seen_version))
        self._stale, self._passing_heaps, self._seen_version = {}, [], changes.version
        for node in nodes:
            self._build_node(node)

    def total_weight(self) -> float:
        """The size of the pool, whether or not its slots are busy."""
        return math.fsum(self._weights.values())

    def families_changed_since(self, version: int) -> list[SlotFamily]:
        return [family for node in self.changed_nodes.since(version) for family in self._families_on[node]]

    def claimed_slots(self) -> list[ClaimedSlot]:
        """The claimed slots that are not leaving."""
        return [claimed for family in self.families.values() for claimed in self.claimed_slots_of(family)]

    def holdings(self, family: SlotFamily) -> list[tuple[Holding, str]]:
        """The id of each claim on the slot, with what it holds."""
        if family.holdings is None:
            family.holdings = [
                (
                    Holding(claim.submitter, claim.weight, frozenset(claim.limits), self.emptied(family)),
                    claim.id,
                )
                for claim in family.claims
            ]
        return family.holdings

    def claimed_slots_of(self, family: SlotFamily) -> list[ClaimedSlot]:
        staying = (child for child in family.children if child not in family.leaving)
        return [ClaimedSlot(child, self._snapshot.claims[child.claim_id], family) for child in staying]

    def staying_claims(self, family: SlotFamily) -> list[Claim]:
        """The claims that hold a part of the slot, and are not leaving."""
        return [each.claim for each in self.claimed_slots_of(family)] + [
            claim for claim, _ in family.foreseen
        ]

    def without(self, family: SlotFamily, ids: Container[str]) -> Shape:
        """The slot's shape if these of its `staying_claims` ended, and the children that are leaving left."""
        promised = list(family.promised)
        for claim, size in family.foreseen:
            if claim.id in ids:
                promised.remove(size)
        ending = (child for child in family.children if child.claim_id in ids and child not in family.leaving)
        return self.shape_with(family, [*family.leaving, *ending], promised)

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

    def await_room(self, family: SlotFamily, size: Size) -> None:
        """Promise room that is about to be free to a waiting job, so that it evicts nobody meanwhile."""
        family.promised += (size,)
        family.after_leaving = None
        self._note_change(family)

    def best(self, bucket: Bucket, job: Autocluster, avoided: frozenset[str]) -> RankedSlot | None:
        """The bucket's free slot that NEGOTIATOR_PRE_JOB_RANK and POST_JOB_RANK prefer for the job."""
        key = (self._matcher.rank_key(job), avoided)
        heap, fresh = bucket.heaps.get(key) or bucket.heaps.setdefault(key, ([], list(bucket.free_slots)))
        is_lasting = not avoided
        while fresh:
            free_slot = fresh.pop()
            slot = free_slot.family.slot
            if free_slot in bucket.free_slots and slot.node not in avoided:
                is_lasting = is_lasting and self._matcher.has_fixed_ranks(job, free_slot.shapes.for_rank)
                pre, post = self._matcher.pool_ranks(job, free_slot.shapes.for_rank)
                heapq.heappush(heap, RankedSlot(-pre, -post, slot.order, next(self._serial), free_slot))
        if not is_lasting:
            self._passing_heaps.append((bucket, key))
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
        self._note_change(family)
        self._remove_free_slot(family)

    def _note_change(self, family: SlotFamily) -> None:
        self._stale[family.slot.node] = None
        self.changed_nodes.note(family.slot.node)

    def _remove_free_slot(self, family: SlotFamily) -> None:
        if (free_slot := family.free_slot) is not None:
            bucket = self.buckets[free_slot.shapes.for_match]
            del bucket.free_slots[free_slot]
            if not bucket.free_slots:
                del self.buckets[bucket.shape]
            family.free_slot = None

    def _build_node(self, node: str) -> None:
        for family in self._families_on.get(node, ()):
            self._remove_free_slot(family)
            self.freeing.pop(family, None)
            del self.families[node, family.slot.name]
        claims, slots = self._snapshot.claims_on.get(node, {}), self._slots_in_play(node)
        families = _families_of(slots)
        self._families_on[node] = list(families.values())
        self._weights[node] = _total_weight(slots, weighted=self._matcher.settings.weighted)
        self.changed_nodes.note(node)
        shown = {child.claim_id: child for family in families.values() for child in family.children}
        preempted: set[str] = set()
        for id, claim in claims.items():
            if preempts := claim.preempts:
                preempted.update(preempts)
            if claimed := families.get(claim.slot):
                claimed.claims += (claim,)
                if id not in shown:
                    victims = [shown[each] for each in preempts if each in shown] if preempts else ()
                    _deduct_claim(claimed, claim, self._snapshot.sizes[id], victims)
        for name, family in families.items():
            self.families[node, name] = family
            for child in family.children:
                if child.claim_id in preempted or child.claim_id not in claims:
                    self._mark_leaving(family, child)
            self._add_if_idle(family)

    def _slots_in_play(self, node: str) -> list[Slot]:
        """The node's slots that NEGOTIATOR_SLOT_CONSTRAINT allows, followed by their dynamic slots.

        A slot that shows another node's claim is left out, or its node could have that claim preempted.
        """
        snapshot, matcher = self._snapshot, self._matcher
        every, own = snapshot.slots_on.get(node, {}).values(), snapshot.claims_on.get(node, {})
        valid = [slot for slot in every if slot.claim_id in own or slot.claim_id not in snapshot.claims]
        if len(valid) < len(every):
            self._stale[node] = None
        slots = [slot for slot in valid if not slot.dynamic]
        if (constraint := matcher.settings.slot_constraint) is not None:
            slots = [slot for slot in slots if is_true(constraint.evaluate(slot.ad, None, matcher.now))]
        parents = {slot.family for slot in slots}
        return slots + [slot for slot in valid if slot.dynamic and slot.family in parents]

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
        for key, (heap, fresh) in list(bucket.heaps.items()):
            fresh.append(free_slot)
            if len(heap) + len(fresh) > 2 * len(bucket.free_slots) + _SPARE_ENTRIES:
                del bucket.heaps[key]
        return bucket


def _families_of(slots: Sequence[Slot]) -> dict[str, SlotFamily]:
    """One node's families, by name."""
    parents: dict[tuple[str, int], SlotFamily] = {}
    families = {}
    for slot in slots:
        if slot.dynamic:
            parents[slot.family].children += (slot,)
        else:
            children = (slot,) if slot.claim_id else ()
            parents[slot.family] = families[slot.name] = SlotFamily(slot, children=children)
    return families


def _total_weight(slots: Sequence[Slot], *, weighted: bool) -> float:
    if weighted:
        return sum([slot.weight for slot in slots], 0.0)
    return sum([slot.size.get("Cpus", 0.0) if slot.partitionable else 1.0 for slot in slots], 0.0)


def _deduct_claim(family: SlotFamily, claim: Claim, size: Size, victims: Sequence[Slot]) -> None:
    needed = _not_covered(size, victims) if victims else size
    if victims and any("PreemptingRank" in victim.ad for victim in victims):
        # The startd knows of the claim, and already keeps what it needs out of the ad.
        rest = tuple((name, n - kept) for (name, n), (_, kept) in zip(size, needed, strict=True))
        family.promised += (rest,)
    else:
        family.promised += (size,)
        family.deducted += (needed,)
        if claim.foreseen:
            family.foreseen += ((claim, size),)


def _not_covered(size: Size, victims: Sequence[Slot]) -> Size:
    """The part of a size that the victims' slots do not cover."""
    return tuple((name, max(n - sum(slot.size.get(name, 0.0) for slot in victims), 0.0)) for name, n in size)
