"""What the negotiator knows of the pool: the collector's slots, and the schedd's idle jobs and claims."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from condorlet.classad import ClassAd, Expr, decode, literal, references
from condorlet.model.resources import Resources, size_of
from condorlet.negotiator.reads import Reads
from condorlet.negotiator.reservations import Reservations
from condorlet.proto.collector_pb2 import ChangesPage
from condorlet.proto.schedd_pb2 import Claim, DemandPage

_HEAVIEST = 1e12
KEPT_AUTOCLUSTERS = 64
"""How many autoclusters are kept after their last job, since a workflow's next job is usually alike."""

_T = TypeVar("_T")


def weight_of(ad: ClassAd, name: str = "SlotWeight", now: float = 0) -> float:
    """An ad's slot weight; 1 if that is no sensible amount, so that it cannot spoil the pool's sums."""
    weight = ad.number(name, ad.number("Cpus", 1), now=now)
    return weight if 0 <= weight <= _HEAVIEST else 1.0


class Slot:
    """One slot's ad, which is never changed, and what is often read from it."""

    def __init__(self, node: str, ad: ClassAd) -> None:
        self.node = node
        self.ad = ad
        self.name = ad.string("Name")
        self.state = ad.string("State", "Unclaimed")
        self.partitionable = ad.boolean("PartitionableSlot")
        self.dynamic = ad.boolean("DynamicSlot")
        self.claim_id = "" if self.partitionable else ad.string("PublicClaimId")
        self.weight = weight_of(ad)
        self.address = ad.string("MyAddress").strip("<>")
        self.idle = not self.dynamic and not self.claim_id and self.state in ("Unclaimed", "Owner", "Drained")
        """Whether the slot may be matched without preemption. Unless Unclaimed, its Requirements decide."""
        self.family = (node, ad.integer("SlotID"))
        """A key that a partitionable slot shares with its dynamic slots."""
        self.order = (*self.family, len(self.name), self.name)
        """Breaks ties, so that a plan does not depend on the order in which ads arrived."""

    @property
    def draining(self) -> bool:
        """Whether a drain keeps every job off the slot, as it does unless it has a START of its own."""
        is_draining = self.state == "Drained" or self.ad.boolean("Draining")
        return is_draining and not references(self.ad.get("Requirements", False)).my

    @cached_property
    def size(self) -> Resources:
        return size_of(self.ad)

    @cached_property
    def divides_plainly(self) -> bool:
        """Whether a claim's amounts alone tell what is left of the slot, and the weights of its parts."""
        has_devices = any(f"Available{name}" in self.ad for name in self.size)
        return self.partitionable and not has_devices and str(self.ad.get("SlotWeight")).lower() == "cpus"

    @cached_property
    def current_rank(self) -> float:
        rank = self.ad.number("CurrentRank")
        return 0.0 if math.isnan(rank) else rank

    @property
    def rank(self) -> Expr:
        return literal(self.ad.get("Rank", 0))

    def retirement_end(self, now: float) -> float:
        """When the retirement time of the slot's job is over; not after `now` if none is left."""
        return int(now) + self.ad.number("RetirementTimeRemaining", now=now)


class Autocluster:
    """Idle jobs that match alike. The ad never changes; the counts do. `names` are what matching may read."""

    def __init__(self, number: int, submitter: str, ad: ClassAd, names: Iterable[str] | None = None) -> None:
        self.id = number
        self.submitter = submitter
        self.ad = ad
        self.reads = Reads(ad, map(str.lower, ad) if names is None else names)
        self.idle = 0
        self.order: tuple[list[int], int, int] = ([], 0, 0)
        """The sort key in which a submitter's autoclusters are served, lowest first."""
        self._cpus: float | None = None

    def cpus(self, now: float) -> float:
        """How many one job is expected to take."""
        cpus = self._cpus or max(weight_of(self.ad, "RequestCpus", now), 1.0)
        self._cpus = None if self.reads.volatile else cpus
        return cpus


class ClaimUsage(NamedTuple):
    """What a claim counts for in shares and limits. Many claims have the same, so they are counted."""

    submitter: str
    weight: float
    limits: tuple[tuple[str, float], ...]
    preempts: tuple[str, ...]

    @classmethod
    def of(cls, claim: Claim) -> ClaimUsage:
        return cls(claim.submitter, claim.weight, _sorted(claim.limits), tuple(claim.preempts))


def _sorted(amounts: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    """Several times faster than sorting the `items` of a message's field."""
    return tuple([(name, amounts[name]) for name in sorted(amounts)])


class ChangeLog(Generic[_T]):
    """Which things have changed since a reader last looked. `version` grows with each change."""

    def __init__(self) -> None:
        self.version = 0
        self._changed_at: dict[_T, int] = {}

    def note(self, thing: _T) -> None:
        self.version += 1
        self._changed_at.pop(thing, None)
        self._changed_at[thing] = self.version

    def since(self, version: int) -> list[_T]:
        found = []
        for thing, changed_at in reversed(self._changed_at.items()):
            if changed_at <= version:
                break
            found.append(thing)
        return found[::-1]


class Snapshot:
    """The slots, autoclusters and claims. It is kept between cycles, and updated at the start of each."""

    def __init__(self) -> None:
        self.slots_on: dict[str, dict[str, Slot]] = {}
        """By node, and then by the key of the slot's ad."""
        self.autoclusters: dict[int, Autocluster] = {}
        self._emptied: dict[int, Autocluster] = {}
        self.claims: dict[str, Claim] = {}
        self.sizes: dict[str, tuple[tuple[str, float], ...]] = {}
        """Each claim's resources, sorted by name."""
        self.claims_on: dict[str, dict[str, Claim]] = {}
        self.changed_nodes = ChangeLog[str]()
        """The nodes whose slots or claims have changed."""
        self.claim_usages: Counter[ClaimUsage] = Counter()
        """How many claims have each usage."""
        self.avoid: dict[int, set[str]] = {}
        """The nodes to leave out, by autocluster id; 0 stands for every autocluster."""
        self.reservations = Reservations()
        self.cursor = self.epoch = ""
        self.round = 0
        self.slots_version = self.demand_version = 0
        """Counters that grow when the slots, or the jobs and claims, really change."""

    def slots(self) -> Iterator[Slot]:
        return (slot for slots in self.slots_on.values() for slot in slots.values())

    def apply_changes(self, pages: Sequence[ChangesPage]) -> None:
        if pages[0].reset:
            for node in self.slots_on:
                self.changed_nodes.note(node)
            self.slots_on = {}
            self.slots_version += 1
        for page in pages:
            for change in page.changes:
                self.slots_version += 1
                self.changed_nodes.note(node := change.node)
                slots = self.slots_on.setdefault(node, {})
                if change.HasField("ad"):
                    slots[change.key] = Slot(node, decode(change.ad.json))
                else:
                    slots.pop(change.key, None)
        self.cursor = pages[-1].cursor

    def apply_demand(self, pages: Sequence[DemandPage]) -> None:
        if pages[0].epoch != self.epoch:
            self.autoclusters, self._emptied, self.reservations = {}, {}, Reservations()
            self.demand_version += 1
            for node in self.claims_on:
                self.changed_nodes.note(node)  # its retired claims are retired no longer
        self.epoch, self.round = pages[0].epoch, pages[0].round
        self._apply_claims(pages)
        self._apply_autoclusters(pages)
        avoid: dict[int, set[str]] = {}
        for each in (each for page in pages for each in page.avoid):
            avoid.setdefault(each.autocluster, set()).add(each.node)
        if avoid != self.avoid:
            self.avoid = avoid
            self.demand_version += 1

    def _apply_autoclusters(self, pages: Sequence[DemandPage]) -> None:
        known, rows = self.autoclusters, {row.id: row for page in pages for row in page.autoclusters}
        gone = (
            [id for id, row in rows.items() if not row.idle]
            if pages[0].update
            else known.keys() - rows.keys()
        )
        for id in gone:
            self._emptied[id] = known.pop(id)
            self.demand_version += 1
        while len(self._emptied) > KEPT_AUTOCLUSTERS:
            del self._emptied[next(iter(self._emptied))]
        for id, row in rows.items():
            if not row.idle:
                continue
            if row.HasField("ad"):
                kept = self._emptied.pop(id, None)
                known[id] = kept or Autocluster(id, row.submitter, decode(row.ad.json))
                known[id].idle = 0
            job, order = known[id], ([-each for each in row.priority], row.first.cluster, row.first.proc)
            if (job.idle, job.order) != (row.idle, order):
                job.idle, job.order = row.idle, order
                self.demand_version += 1

    def _apply_claims(self, pages: Sequence[DemandPage]) -> None:
        # Copied, since a part of a message keeps the whole message alive.
        sent = {c.id: Claim.FromString(c.SerializeToString()) for page in pages for c in page.claims}
        if pages[0].update:
            ended = [id for page in pages for id in page.ended]
        else:
            ended = [id for id, claim in self.claims.items() if sent.get(id) != claim]
        for id in ended:
            claim_usage = ClaimUsage.of(claim := self.claims.pop(id))
            del self.claims_on[claim.node][id], self.sizes[id]
            if id not in sent:
                self.reservations.claim_ended(id)
            self.changed_nodes.note(claim.node)
            self.claim_usages[claim_usage] -= 1
            if not self.claim_usages[claim_usage]:
                del self.claim_usages[claim_usage]
        begun = {id: claim for id, claim in sent.items() if id not in self.claims}
        for id, claim in begun.items():
            self.claims[id] = self.claims_on.setdefault(claim.node, {})[id] = claim
            self.sizes[id] = _sorted(claim.resources)
            self.changed_nodes.note(claim.node)
            self.claim_usages[ClaimUsage.of(claim)] += 1
        if begun or ended:
            self.demand_version += 1

    def holders(self) -> set[str]:
        """The submitters that have claims."""
        return {claim_usage.submitter for claim_usage in self.claim_usages}

    def avoided_by(self, job: Autocluster) -> frozenset[str]:
        return frozenset([*self.avoid.get(0, ()), *self.avoid.get(job.id, ())])
