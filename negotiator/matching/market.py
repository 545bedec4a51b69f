"""The room that there is in the pool, and the claimed slots, as a plan grows.

The schedd's claims are the truth about who holds what. Slot ads lag behind them, so a claim that no ad
shows yet is taken off its slot, and a slot whose claim the schedd has let go is about to be free.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import is_true
from condorlet.negotiator.matching.matcher import Form, Matcher
from condorlet.negotiator.matching.shapes import Shape, Size
from condorlet.negotiator.snapshot import Autocluster, Slot, Snapshot
from condorlet.proto.schedd_pb2 import Claim


class Family:
    """A slot that claims are made on: a static one, or a partitionable one with its dynamic slots."""

    __slots__ = ("children", "emptied", "leaving", "offer", "promised", "slot", "soon", "spoken_for")

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.offer: Offer | None = None
        # Tuples, since most stay empty, and four lists for each slot keep the garbage collector busy.
        self.children: tuple[Slot, ...] = ()
        """The claimed slots. A static slot is its own child."""
        self.leaving: tuple[Slot, ...] = ()
        """The children that have been released, or are being preempted."""
        self.promised: tuple[Size, ...] = ()
        """To claims that no ad shows yet, and to jobs that wait for children to leave."""
        self.spoken_for: tuple[Size, ...] = ()
        """As much of those claims as must come out of what is free now."""
        self.emptied: Shape | None = None
        self.soon: Shape | None = None


class Offer:
    """An idle static slot, or what is left of a partitionable one. Good until its family has another."""

    __slots__ = ("family", "form")

    def __init__(self, family: Family, form: Form) -> None:
        self.family = family
        self.form = form


class Holding(NamedTuple):
    slot: Slot
    claim: Claim
    family: Family

    @property
    def is_leaving(self) -> bool:
        return self.slot in self.family.leaving


class Ranked(NamedTuple):
    """Sorts the best offer first: the ranks are negated."""

    pre: float
    post: float
    order: tuple[str, int, int, str]
    serial: int
    offer: Offer


class Shelf:
    """The offers of one kind, sorted once for each taste."""

    __slots__ = ("heaps", "kind", "offers")

    def __init__(self, kind: Shape) -> None:
        self.kind = kind
        self.offers: dict[Offer, None] = {}
        self.heaps: dict[Hashable, tuple[list[Ranked], list[Offer]]] = {}
        """Each heap, with the offers that are still to be put in it."""


class Market:
    def __init__(self, slots: Sequence[Slot], claims: Mapping[str, Claim], matcher: Matcher) -> None:
        self._matcher = matcher
        self._claims = claims
        self._serial = itertools.count()
        self.shelves: dict[Shape, Shelf] = {}
        self.families: dict[tuple[str, str], Family] = {}
        self.freeing: dict[Family, None] = {}
        """The families that have children leaving."""
        shown = self._gather(slots)
        doomed: set[str] = set()
        for id, claim in claims.items():
            if preempts := claim.preempts:
                doomed.update(preempts)
            if id not in shown and (family := self.families.get((claim.node, claim.slot))):
                _set_aside(family, claim, [shown[victim] for victim in preempts if victim in shown])
        for family in self.families.values():
            for child in family.children:
                if child.claim_id in doomed or child.claim_id not in self._claims:
                    self._let_go(family, child)
            self._open(family)

    @cached_property
    def holdings(self) -> list[Holding]:
        """The claimed slots that were not leaving when this was first asked."""
        return [holding for family in self.families.values() for holding in self.holdings_of(family)]

    def holdings_of(self, family: Family) -> list[Holding]:
        staying = (child for child in family.children if child not in family.leaving)
        return [Holding(child, self._claims[child.claim_id], family) for child in staying]

    def kind_with(self, family: Family, back: Sequence[Slot], less: Sequence[Size]) -> Shape:
        """The kind of slot that it would be with those children given back, and those amounts taken."""
        if family.slot.partitionable:
            return self._matcher.kind_with(family.slot, back, less)
        return self._matcher.form(family.slot).kind

    def emptied(self, family: Family) -> Shape:
        """The kind of slot that it would be with no claim on it."""
        if family.emptied is None:
            family.emptied = self.kind_with(family, family.children, [])
        return family.emptied

    def soon(self, family: Family) -> Shape | None:
        """The kind of slot that it will be once its leaving children have left; None if it will be full."""
        if family.soon is None:
            family.soon = self.kind_with(family, family.leaving, family.promised)
        if family.soon.used_up if family.slot.partitionable else family.promised:
            self.freeing.pop(family, None)
            return None
        return family.soon

    def without(self, family: Family, children: Sequence[Slot]) -> Shape:
        """The kind of slot that it would be if these children left too."""
        return self.kind_with(family, [*family.leaving, *children], family.promised)

    def await_room(self, family: Family, size: Size) -> None:
        """Count room that is about to be free as a waiting job's, so that it evicts nobody meanwhile."""
        family.promised += (size,)
        family.soon = None

    def best(self, shelf: Shelf, job: Autocluster, avoided: frozenset[str]) -> Ranked | None:
        """The offer on the shelf that the negotiator's own ranks prefer for the job."""
        key = (self._matcher.taste(job), avoided)
        heap, fresh = shelf.heaps.get(key) or shelf.heaps.setdefault(key, ([], list(shelf.offers)))
        while fresh:
            offer = fresh.pop()
            slot = offer.family.slot
            if offer in shelf.offers and slot.node not in avoided:
                pre, post = self._matcher.pool_ranks(job, offer.form.grade)
                heapq.heappush(heap, Ranked(-pre, -post, slot.order, next(self._serial), offer))
        while heap and heap[0].offer not in shelf.offers:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def take(self, family: Family, size: Size, victims: Sequence[Slot] = ()) -> Shelf | None:
        """Promise room to a new claim. Returns the shelf that any remainder has moved to."""
        self.await_room(family, size)
        for victim in victims:
            self._let_go(family, victim)
        needed = _beyond(size, victims) if victims else size
        family.spoken_for += (needed,)
        if (offer := family.offer) is None:
            return None
        self.withdraw(family)
        if not family.slot.partitionable:
            return None
        return self._shelve(family, self._matcher.remainder(offer.form, needed))

    def take_several(self, family: Family, size: Size, count: int, left: Form) -> Shelf | None:
        """As that many calls of `take` on a family with an offer, where `left` is what they leave of it."""
        sizes = (size,) * count
        family.promised += sizes
        family.spoken_for += sizes
        family.soon = None
        self.withdraw(family)
        return self._shelve(family, left) if family.slot.partitionable else None

    def withdraw(self, family: Family) -> None:
        if (offer := family.offer) is not None:
            shelf = self.shelves[offer.form.kind]
            del shelf.offers[offer]
            if not shelf.offers:
                del self.shelves[shelf.kind]
            family.offer = None

    def _gather(self, slots: Sequence[Slot]) -> dict[str, Slot]:
        """Sort the slots into families. Returns the claimed ones by claim id."""
        parents: dict[tuple[str, int], Family] = {}
        for slot in slots:
            if slot.dynamic:
                parents[slot.family].children += (slot,)
                continue
            family = parents[slot.family] = self.families[slot.node, slot.name] = Family(slot)
            if slot.claim_id:
                family.children = (slot,)
        return {child.claim_id: child for family in self.families.values() for child in family.children}

    def _let_go(self, family: Family, child: Slot) -> None:
        family.leaving += (child,)
        self.freeing[family] = None

    def _open(self, family: Family) -> None:
        slot = family.slot
        if slot.idle and (slot.partitionable or not family.promised):
            form = self._matcher.form(slot)
            for size in family.spoken_for:
                form = self._matcher.remainder(form, size)
            self._shelve(family, form)

    def _shelve(self, family: Family, form: Form) -> Shelf | None:
        if family.slot.partitionable and form.kind.used_up:
            return None
        shelf = self.shelves.get(form.kind)
        if shelf is None:
            shelf = self.shelves[form.kind] = Shelf(form.kind)
        offer = family.offer = Offer(family, form)
        shelf.offers[offer] = None
        for _, fresh in shelf.heaps.values():
            fresh.append(offer)
        return shelf


def slots_in_play(snapshot: Snapshot, matcher: Matcher) -> list[Slot]:
    """Those that NEGOTIATOR_SLOT_CONSTRAINT allows, and after them their dynamic slots.

    One that shows another node's claim is left out, or its node could have that claim preempted.
    """
    claims = snapshot.claims
    honest = [
        s for s in snapshot.slots.values() if s.claim_id not in claims or claims[s.claim_id].node == s.node
    ]
    slots = [slot for slot in honest if not slot.dynamic]
    if (constraint := matcher.settings.slot_constraint) is not None:
        slots = [slot for slot in slots if is_true(constraint.evaluate(slot.ad, None, matcher.now))]
    parents = {slot.family for slot in slots}
    return slots + [slot for slot in honest if slot.dynamic and slot.family in parents]


def total_weight(slots: Sequence[Slot], *, weighted: bool) -> float:
    """Busy or not."""
    if weighted:
        return sum([slot.weight for slot in slots], 0.0)
    return sum([slot.size.get("Cpus", 0.0) if slot.partitionable else 1.0 for slot in slots], 0.0)


def _set_aside(family: Family, claim: Claim, victims: Sequence[Slot]) -> None:
    size = tuple(sorted(claim.resources.items()))
    needed = _beyond(size, victims) if victims else size
    if victims and any("PreemptingRank" in victim.ad for victim in victims):
        # The startd knows of the claim, and already keeps what it needs out of the ad.
        rest = tuple((name, n - kept) for (name, n), (_, kept) in zip(size, needed, strict=True))
        family.promised += (rest,)
    else:
        family.promised += (size,)
        family.spoken_for += (needed,)


def _beyond(size: Size, victims: Sequence[Slot]) -> Size:
    """How much of it the victims' slots do not cover."""
    return tuple((name, max(n - sum(slot.size.get(name, 0.0) for slot in victims), 0.0)) for name, n in size)
