"""Whether an idle job may displace a running one: by the machine's RANK, or by user priority.

As in HTCondor, priorities themselves are compared only if PREEMPTION_REQUIREMENTS compares them.
The planner keeps preemption by priority within the idle job's submitter's share.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from condorlet.classad import ClassAd, is_true, references
from condorlet.model.causes import because
from condorlet.negotiator.accounting.shares import PRIORITY_RULE, FairShares
from condorlet.negotiator.matching.inventory import ClaimedSlot, Inventory, SlotFamily
from condorlet.negotiator.matching.matcher import Fit, Matcher, rank_by
from condorlet.negotiator.matching.search import Candidate, PreemptState, Preference
from condorlet.negotiator.snapshot import Autocluster
from condorlet.proto.common_pb2 import Cause


class Protection(Enum):
    """Why a claimed slot cannot be preempted."""

    OFF = "preemption is switched off"
    RETIRING = "its job still has retirement time"
    OWN = "it runs the same submitter's job"
    RANK = "the machine ranks its present job higher"
    POLICY = "PREEMPTION_REQUIREMENTS is not true"


class Preemption:
    """The rules of preemption, applied with the usage at this point of a plan."""

    def __init__(self, inventory: Inventory, matcher: Matcher, fair_shares: FairShares) -> None:
        self.inventory = inventory
        self.matcher = matcher
        self._settings = matcher.settings
        self._fair_shares = fair_shares
        self.possible = matcher.may_preempt
        self.regrouping = False
        """Whether submitters are now taking their turns outside their groups."""

    def preempt_state(
        self, job: Autocluster, claimed: ClaimedSlot, machine_rank: float
    ) -> PreemptState | Protection:
        """How a job with that machine rank may preempt the claimed slot, or why it may not."""
        if not self._settings.preemption:
            return Protection.OFF
        if machine_rank > claimed.slot.current_rank:
            return Protection.RETIRING if self.is_retiring(claimed) else PreemptState.RANK
        if claimed.claim.submitter == job.submitter:
            return Protection.OWN
        if machine_rank < claimed.slot.current_rank:
            return Protection.RANK
        if not self._settings.priority_preemption or not self._policy_allows(job, claimed):
            return Protection.POLICY
        return Protection.RETIRING if self.is_retiring(claimed) else PreemptState.PRIORITY

    def is_retiring(self, claimed: ClaimedSlot) -> bool:
        """Whether the slot's job has retirement time left, so that it is too early to match the slot."""
        now = self.matcher.now
        if self._settings.early_preemption or (end := claimed.slot.retirement_end(now)) <= now:
            return False
        self.matcher.next_change = min(self.matcher.next_change, end)
        return True

    def victim_rank(self, job: Autocluster, claimed: ClaimedSlot) -> float:
        return rank_by(self._settings.preemption_rank, *self._augmented_ads(job, claimed), self.matcher.now)

    def fit_after_preempting(
        self, job: Autocluster, family: SlotFamily, victims: Sequence[ClaimedSlot]
    ) -> Fit | None:
        """What the job would get in place of the victims; None if it may not preempt them.

        A dynamic slot goes back to its parent, and the preempting job's slot is carved afresh.
        """
        fit = self._fit_without(job, family, victims)
        if fit.rejection or (family.slot.partitionable and not family.slot.idle):
            return None
        states = (self.preempt_state(job, victim, fit.machine_rank) for victim in victims)
        return fit if all(isinstance(state, PreemptState) for state in states) else None

    def pslot_candidate(self, job: Autocluster, family: SlotFamily, *, by_priority: bool) -> Candidate | None:
        """Under ALLOW_PSLOT_PREEMPTION: the dynamic slots that, with what is free, make room for the job."""
        emptied = self.inventory.emptied(family)
        whole = self.matcher.fit(job, emptied)
        if whole.rejection or not family.slot.idle:
            return None
        ranks = {}
        for claimed in self.inventory.claimed_slots_of(family):
            preempt_state = self.preempt_state(job, claimed, whole.machine_rank)
            if preempt_state is PreemptState.RANK or (preempt_state is PreemptState.PRIORITY and by_priority):
                ranks[claimed.slot] = (
                    claimed.slot.current_rank,
                    -self.victim_rank(job, claimed),
                    claimed.slot.order,
                    claimed,
                )
        victims = self._fewest(job, family, [ranked[-1] for ranked in sorted(ranks.values())])
        if not victims:
            return None
        by_rank = all(whole.machine_rank > victim.slot.current_rank for victim in victims)
        # Ranked as the claimed slots that it is made of, so that it does not pass for an idle one.
        pre, post = self.matcher.pool_ranks(job, self.matcher.shapes_of(victims[-1].slot).for_rank)
        preference = Preference(
            -pre,
            -self.matcher.job_rank(job, emptied),
            -post,
            PreemptState.RANK if by_rank else PreemptState.PRIORITY,
            max(ranks[victim.slot][1] for victim in victims),
            victims[-1].slot.order,
        )
        return Candidate(preference, family, whole, tuple(victims))

    def makes_room(self, job: Autocluster, family: SlotFamily) -> bool:
        """Whether the job could get into this slot by preemption, if its share allowed."""
        if family.slot.partitionable and self._settings.pslot_preemption:
            return self.pslot_candidate(job, family, by_priority=True) is not None
        return any(
            not self.matcher.fit(job, self.matcher.shapes_of(claimed.slot).for_match).rejection
            and self.fit_after_preempting(job, family, [claimed])
            for claimed in self.inventory.claimed_slots_of(family)
        )

    def cause(self, job: Autocluster, candidate: Candidate) -> Cause:
        """The cause to record for a preemption. Call it before the victims are marked as leaving."""
        by_priority = [v for v in candidate.victims if candidate.fit.machine_rank <= v.slot.current_rank]
        claimed = (by_priority or candidate.victims)[0]
        slot, request = self._augmented_ads(job, claimed)
        if by_priority:
            policy = self._settings.preemption_requirements
            cause = because("negotiator", PRIORITY_RULE, policy, slot, request, self.matcher.now)
            cause.values["RemoteUserPrio"] = f"{slot.number('RemoteUserPrio'):.2f}"
            cause.values["SubmitterUserPrio"] = f"{request.number('SubmitterUserPrio'):.2f}"
        else:
            cause = because("negotiator", "RANK", claimed.slot.rank, slot, request, self.matcher.now)
            cause.values["CurrentRank"] = repr(claimed.slot.current_rank)
        return cause

    def _policy_allows(self, job: Autocluster, claimed: ClaimedSlot) -> bool:
        policy, (slot, request) = self._settings.preemption_requirements, self._augmented_ads(job, claimed)
        if is_true(policy.evaluate(slot, request, self.matcher.now)):
            return True
        if references(policy, slot).volatile:
            self.matcher.watch(policy, slot, request)
        return False

    def _augmented_ads(self, job: Autocluster, claimed: ClaimedSlot) -> tuple[ClassAd, ClassAd]:
        """The slot's ad and the job's, with the attributes that the negotiator adds to each."""
        claim, attributes = claimed.claim, self._fair_shares.attributes
        return (
            ClassAd(attributes("Remote", claim.submitter, regrouped=claim.regrouped), claimed.slot.ad),
            ClassAd(attributes("Submitter", job.submitter, regrouped=self.regrouping), job.ad),
        )

    def _fit_without(self, job: Autocluster, family: SlotFamily, victims: Sequence[ClaimedSlot]) -> Fit:
        return self.matcher.fit(
            job, self.inventory.shape_with(family, [v.slot for v in victims], family.deducted)
        )

    def _fewest(
        self, job: Autocluster, family: SlotFamily, candidates: list[ClaimedSlot]
    ) -> list[ClaimedSlot]:
        """The shortest run of candidates that makes room, less any of them that turn out not to be needed."""
        counts = range(len(candidates) + 1)
        count = next((n for n in counts if not self._fit_without(job, family, candidates[:n]).rejection), 0)
        victims = candidates[:count]
        for spared in reversed(victims[:-1]):
            rest = [victim for victim in victims if victim is not spared]
            if not self._fit_without(job, family, rest).rejection:
                victims = rest
        return victims
