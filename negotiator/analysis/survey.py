"""How one job fares with each slot at the end of a plan, by the tests that the plan itself used."""

from __future__ import annotations

import math
from collections import Counter
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.negotiator.analysis.clauses import Clause, job_clauses, slot_clauses
from condorlet.negotiator.matching.market import Family
from condorlet.negotiator.matching.matcher import Fit, Misfit
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.preemption import Protection
from condorlet.negotiator.matching.search import Manner
from condorlet.negotiator.matching.shapes import Shape
from condorlet.negotiator.snapshot import Autocluster, Slot


class Access(Enum):
    FREE = "it fits what is free"
    BY_PREEMPTION = "it could displace a job"
    OWN = "its submitter's jobs are in the way"
    OTHERS = "other users' jobs are in the way"
    NONE = "it would not fit even the empty slot"


class Finding(NamedTuple):
    family: Family
    emptied: Shape
    fit: Fit
    """With the slot emptied, unless the job fits what is free now."""
    access: Access


class Survey:
    """`machine` narrows it to the slots with that Name or Machine. `claim` is the job's, if it has one."""

    def __init__(self, placer: Placer, job: Autocluster, machine: str = "", claim: str = "") -> None:
        self.placer = placer
        self.job = job
        self.claim = placer.snapshot.claims.get(claim)
        self.where = f" on {machine}" if machine else ""
        """For the sentences that hold only of the slots that were examined."""
        self.now = placer.matcher.now
        self.protections: Counter[Protection] = Counter()
        """Why claimed slots, on machines that the job would fit, cannot be preempted."""
        self.retirements: list[float] = []
        """The seconds left to each job that only its retirement time protects."""
        everything = sorted(placer.snapshot.slots.values(), key=lambda slot: slot.order)
        self.slots = [slot for slot in everything if not machine or _is_named(slot, machine)]
        chosen = {slot.family for slot in self.slots}
        families = sorted(placer.market.families.values(), key=lambda family: family.slot.order)
        self.findings = [self._examine(family) for family in families if family.slot.family in chosen]
        self.fitting = [finding for finding in self.findings if finding.access is not Access.NONE]

    @cached_property
    def by_kind(self) -> dict[Shape, list[Family]]:
        """The static and partitionable slots, by what they would be like if empty."""
        kinds: dict[Shape, list[Family]] = {}
        for finding in self.findings:
            kinds.setdefault(finding.emptied, []).append(finding.family)
        return kinds

    def count(self, *accesses: Access) -> int:
        return sum(finding.access in accesses for finding in self.findings)

    def holders(self, family: Family) -> set[str]:
        """The submitters whose jobs run in the slot, leaving or not; or else those it is promised to."""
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
        """For a job that fits nowhere: a time before which that cannot change; now if there is no telling."""
        busy = {claim.node for claim in self.placer.snapshot.claims.values()}
        busy.update(slot.node for slot in self.slots if slot.claim_id)
        earliest = math.inf
        for kind, families in self.by_kind.items():
            passing = any(family.slot.state in ("Drained", "Preempting") for family in families)
            in_use = any(family.slot.node in busy for family in families)
            earliest = min(earliest, self._earliest_fit(kind, passing=passing, in_use=in_use))
        return earliest

    def _earliest_fit(self, kind: Shape, *, passing: bool, in_use: bool) -> float:
        job, slot = self.job.ad, kind.ad
        changes = [
            self.now
            if (passing and not clause.of_job) or ((in_use or passing) and clause.reads_claims(job, slot))
            else clause.next_change(job, slot, self.now)
            for clause in self.failing(slot)
        ]
        if not changes and self.placer.matcher.fit(self.job, kind).misfit in (Misfit.SIZE, Misfit.LIMITS):
            return self.now if self.job.reads.volatile else math.inf
        return max(changes, default=self.now)

    def _examine(self, family: Family) -> Finding:
        placer, job = self.placer, self.job
        emptied = placer.market.emptied(family)
        if family.offer and not (fit := placer.matcher.fit(job, family.offer.form.kind)).misfit:
            return Finding(family, emptied, fit, Access.FREE)
        fit = placer.matcher.fit(job, emptied)
        if fit.misfit:
            return Finding(family, emptied, fit, Access.NONE)
        holdings = placer.market.holdings_of(family)
        manners = [placer.preemption.manner(job, holding, fit.machine_rank) for holding in holdings]
        self.protections.update(manner for manner in manners if isinstance(manner, Protection))
        self.retirements += (
            holding.slot.retirement_end(self.now) - int(self.now)
            for holding, manner in zip(holdings, manners, strict=True)
            if manner is Protection.RETIRING
        )
        if any(isinstance(manner, Manner) for manner in manners) and placer.preemption.makes_room(
            job, family
        ):
            return Finding(family, emptied, fit, Access.BY_PREEMPTION)
        own = self.holders(family) == {job.submitter}
        return Finding(family, emptied, fit, Access.OWN if own else Access.OTHERS)


def _is_named(slot: Slot, name: str) -> bool:
    return name.lower() in (slot.name.lower(), slot.node.lower(), slot.ad.string("Machine").lower())
