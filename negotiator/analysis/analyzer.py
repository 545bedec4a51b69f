"""Tries one job against each slot at the end of a plan, with the tests that the plan itself used."""

from __future__ import annotations

import math
from collections import Counter
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import ClassAd, is_true
from condorlet.negotiator.analysis.clauses import Clause, job_clauses, slot_clauses
from condorlet.negotiator.matching.inventory import SlotFamily
from condorlet.negotiator.matching.matcher import Fit, Rejection
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.preemption import Protection
from condorlet.negotiator.matching.search import PreemptState
from condorlet.negotiator.matching.shapes import Shape
from condorlet.negotiator.snapshot import Autocluster, Slot


class Availability(Enum):
    """Whether a job could have a slot now, and if not, what is in the way."""

    FREE = "it fits what is free"
    BY_PREEMPTION = "it could displace a job"
    OWN = "its submitter's jobs are in the way"
    OTHERS = "other users' jobs are in the way"
    NONE = "it would not fit even the empty slot"


class SlotResult(NamedTuple):
    """How the job matches one static or partitionable slot."""

    family: SlotFamily
    emptied: Shape
    fit: Fit
    """The fit with what is free now, if the job fits that; otherwise with the emptied slot."""
    availability: Availability


class JobAnalyzer:
    """One job's result on every slot.

    `machine` narrows the slots to those with that Name or Machine. `claim` is the job's claim, if it has one.
    """

    def __init__(self, placer: Placer, job: Autocluster, machine: str = "", claim: str = "") -> None:
        self.placer = placer
        self.job = job
        self.claim = placer.snapshot.claims.get(claim)
        self.where = f" on {machine}" if machine else ""
        """The words " on MACHINE", for sentences that are true only of the slots that were examined."""
        self.now = placer.matcher.now
        self.protections: Counter[Protection] = Counter()
        """Why claimed slots, on machines that the job would fit, cannot be preempted."""
        self.retirements: list[float] = []
        """The seconds left to each job that only its retirement time protects."""
        everything = sorted(placer.snapshot.slots(), key=lambda slot: slot.order)
        self.slots = [slot for slot in everything if not machine or _is_named(slot, machine)]
        chosen = {slot.family for slot in self.slots}
        families = sorted(placer.inventory.families.values(), key=lambda family: family.slot.order)
        self.slot_results = [self._examine(family) for family in families if family.slot.family in chosen]
        self.fitting = [
            slot_result
            for slot_result in self.slot_results
            if slot_result.availability is not Availability.NONE
        ]

    @cached_property
    def by_shape(self) -> dict[Shape, list[SlotFamily]]:
        """The static and partitionable slots, by what they would be like if empty."""
        shapes: dict[Shape, list[SlotFamily]] = {}
        for slot_result in self.slot_results:
            shapes.setdefault(slot_result.emptied, []).append(slot_result.family)
        return shapes

    @cached_property
    def hidden(self) -> list[Slot]:
        """The static and partitionable slots that NEGOTIATOR_SLOT_CONSTRAINT leaves out."""
        if (constraint := self.placer.matcher.settings.slot_constraint) is None:
            return []
        slots = (slot for slot in self.slots if not slot.dynamic)
        return [slot for slot in slots if not is_true(constraint.evaluate(slot.ad, None, self.now))]

    def count(self, *availabilities: Availability) -> int:
        return sum(slot_result.availability in availabilities for slot_result in self.slot_results)

    def holders(self, family: SlotFamily) -> set[str]:
        """The submitters whose jobs run in the slot, leaving or not; or else those that it is promised to."""
        claims = self.placer.snapshot.claims
        running = {claims[child.claim_id].submitter for child in family.children if child.claim_id in claims}
        return running or self._promised.get((family.slot.node, family.slot.name), set())

    @cached_property
    def _promised(self) -> dict[tuple[str, str], set[str]]:
        found: dict[tuple[str, str], set[str]] = {}
        for claim in self.placer.snapshot.claims.values():
            found.setdefault((claim.node, claim.slot), set()).add(claim.submitter)
        for match in self.placer.matches:
            found.setdefault((match.slot.node, match.slot.name), set()).add(match.job.submitter)
        return found

    def failing(self, slot: ClassAd) -> list[Clause]:
        clauses = job_clauses(self.job.ad) + slot_clauses(slot)
        return [clause for clause in clauses if not clause.holds(self.job.ad, slot, self.now)]

    def earliest_fit(self) -> float:
        """The earliest time at which a job that fits nowhere might fit; now if that is unknown."""
        busy = {claim.node for claim in self.placer.snapshot.claims.values()}
        busy.update(slot.node for slot in self.slots if slot.claim_id)
        earliest = math.inf
        for shape, families in self.by_shape.items():
            passing = any(family.slot.state in ("Drained", "Preempting") for family in families)
            in_use = any(family.slot.node in busy for family in families)
            earliest = min(earliest, self._earliest_fit(shape, passing=passing, in_use=in_use))
        return earliest

    def _earliest_fit(self, shape: Shape, *, passing: bool, in_use: bool) -> float:
        job, slot = self.job.ad, shape.ad
        changes = [
            self.now
            if (passing and not clause.of_job) or ((in_use or passing) and clause.reads_claims(job, slot))
            else clause.next_change(job, slot, self.now)
            for clause in self.failing(slot)
        ]
        if not changes and self.placer.matcher.fit(self.job, shape).rejection in (
            Rejection.SIZE,
            Rejection.LIMITS,
        ):
            return self.now if self.job.reads.volatile else math.inf
        return max(changes, default=self.now)

    def _examine(self, family: SlotFamily) -> SlotResult:
        placer, job = self.placer, self.job
        emptied = placer.inventory.emptied(family)
        if (
            family.free_slot
            and not (fit := placer.matcher.fit(job, family.free_slot.shapes.for_match)).rejection
        ):
            return SlotResult(family, emptied, fit, Availability.FREE)
        fit = placer.matcher.fit(job, emptied)
        if fit.rejection:
            return SlotResult(family, emptied, fit, Availability.NONE)
        claimed_slots = placer.inventory.claimed_slots_of(family)
        states = [
            placer.preemption.preempt_state(job, claimed, fit.machine_rank) for claimed in claimed_slots
        ]
        self.protections.update(
            preempt_state for preempt_state in states if isinstance(preempt_state, Protection)
        )
        self.retirements += (
            claimed.slot.retirement_end(self.now) - int(self.now)
            for claimed, preempt_state in zip(claimed_slots, states, strict=True)
            if preempt_state is Protection.RETIRING
        )
        if any(
            isinstance(preempt_state, PreemptState) for preempt_state in states
        ) and placer.preemption.makes_room(job, family):
            return SlotResult(family, emptied, fit, Availability.BY_PREEMPTION)
        own = self.holders(family) == {job.submitter}
        return SlotResult(family, emptied, fit, Availability.OWN if own else Availability.OTHERS)


def _is_named(slot: Slot, name: str) -> bool:
    return name.lower() in (slot.name.lower(), slot.node.lower(), slot.ad.string("Machine").lower())
