"""Whether an idle job may displace a running one: by the machine's RANK, or by user priority.

As in HTCondor, priorities themselves are compared only if PREEMPTION_REQUIREMENTS compares them.
The planner keeps preemption by priority within the newcomer's share.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from condorlet.classad import ClassAd, is_true, references
from condorlet.model.causes import because
from condorlet.negotiator.accounting.standing import PRIORITY_RULE, Standings
from condorlet.negotiator.matching.market import Family, Holding, Market
from condorlet.negotiator.matching.matcher import Fit, Matcher, rank_by
from condorlet.negotiator.matching.search import Manner, Option, Preference
from condorlet.negotiator.snapshot import Autocluster
from condorlet.proto.common_pb2 import Cause


class Protection(Enum):
    """Why a claimed slot cannot be had."""

    OFF = "preemption is switched off"
    RETIRING = "its job still has retirement time"
    OWN = "it runs the same submitter's job"
    RANK = "the machine ranks its present job higher"
    POLICY = "PREEMPTION_REQUIREMENTS is not true"


class Preemption:
    """The rules, as they apply at this point of a plan."""

    def __init__(self, market: Market, matcher: Matcher, standings: Standings) -> None:
        self.market = market
        self.matcher = matcher
        self._settings = settings = matcher.settings
        self._standings = standings
        self.possible = settings.preemption and (settings.priority_preemption or matcher.machines_rank)
        self.regrouping = False
        """Whether newcomers are now taking their turns outside their groups."""

    def manner(self, job: Autocluster, holding: Holding, machine_rank: float) -> Manner | Protection:
        """How the job, which the machine ranks so, may displace the holding; or why it may not."""
        if not self._settings.preemption:
            return Protection.OFF
        if machine_rank > holding.slot.current_rank:
            return Protection.RETIRING if self.is_retiring(holding) else Manner.RANK
        if holding.claim.submitter == job.submitter:
            return Protection.OWN
        if machine_rank < holding.slot.current_rank:
            return Protection.RANK
        if not self._settings.priority_preemption or not self._policy_allows(job, holding):
            return Protection.POLICY
        return Protection.RETIRING if self.is_retiring(holding) else Manner.PRIORITY

    def is_retiring(self, holding: Holding) -> bool:
        """Whether it is too early to match its slot."""
        now = self.matcher.now
        if self._settings.early_preemption or (end := holding.slot.retirement_end(now)) <= now:
            return False
        self.matcher.next_change = min(self.matcher.next_change, end)
        return True

    def victim_rank(self, job: Autocluster, holding: Holding) -> float:
        return rank_by(self._settings.preemption_rank, *self._views(job, holding), self.matcher.now)

    def granted(self, job: Autocluster, family: Family, victims: Sequence[Holding]) -> Fit | None:
        """What the job would get in their place; None if it may not have it.

        A dynamic slot goes back to its parent, and the newcomer's is carved afresh.
        """
        fit = self._fit_without(job, family, victims)
        if fit.misfit or (family.slot.partitionable and not family.slot.idle):
            return None
        return (
            fit if all(isinstance(self.manner(job, v, fit.machine_rank), Manner) for v in victims) else None
        )

    def gathered(self, job: Autocluster, family: Family, *, by_priority: bool) -> Option | None:
        """Under ALLOW_PSLOT_PREEMPTION: the dynamic slots that, with what is free, make room for the job."""
        emptied = self.market.emptied(family)
        whole = self.matcher.fit(job, emptied)
        if whole.misfit or not family.slot.idle:
            return None
        ranks = {}
        for holding in self.market.holdings_of(family):
            manner = self.manner(job, holding, whole.machine_rank)
            if manner is Manner.RANK or (manner is Manner.PRIORITY and by_priority):
                ranks[holding.slot] = (
                    holding.slot.current_rank,
                    -self.victim_rank(job, holding),
                    holding.slot.order,
                    holding,
                )
        victims = self._fewest(job, family, [ranked[-1] for ranked in sorted(ranks.values())])
        if not victims:
            return None
        by_rank = all(whole.machine_rank > victim.slot.current_rank for victim in victims)
        # Ranked as the claimed slots that it is made of, so that it does not pass for an idle one.
        pre, post = self.matcher.pool_ranks(job, self.matcher.form(victims[-1].slot).grade)
        preference = Preference(
            -pre,
            -self.matcher.job_rank(job, emptied),
            -post,
            Manner.RANK if by_rank else Manner.PRIORITY,
            max(ranks[victim.slot][1] for victim in victims),
            victims[-1].slot.order,
        )
        return Option(preference, family, whole, tuple(victims))

    def makes_room(self, job: Autocluster, family: Family) -> bool:
        """Whether the job could get into this slot by preemption, if its share allowed."""
        if family.slot.partitionable and self._settings.pslot_preemption:
            return self.gathered(job, family, by_priority=True) is not None
        return any(
            not self.matcher.fit(job, self.matcher.form(holding.slot).kind).misfit
            and self.granted(job, family, [holding])
            for holding in self.market.holdings_of(family)
        )

    def cause(self, job: Autocluster, option: Option) -> Cause:
        """Why the victims must go. To be asked before they have been let go."""
        by_priority = [v for v in option.victims if option.fit.machine_rank <= v.slot.current_rank]
        holding = (by_priority or option.victims)[0]
        slot, request = self._views(job, holding)
        if by_priority:
            policy = self._settings.preemption_requirements
            cause = because("negotiator", PRIORITY_RULE, policy, slot, request, self.matcher.now)
            cause.values["RemoteUserPrio"] = f"{slot.number('RemoteUserPrio'):.2f}"
            cause.values["SubmitterUserPrio"] = f"{request.number('SubmitterUserPrio'):.2f}"
        else:
            cause = because("negotiator", "RANK", holding.slot.rank, slot, request, self.matcher.now)
            cause.values["CurrentRank"] = repr(holding.slot.current_rank)
        return cause

    def _policy_allows(self, job: Autocluster, holding: Holding) -> bool:
        policy, (slot, request) = self._settings.preemption_requirements, self._views(job, holding)
        if is_true(policy.evaluate(slot, request, self.matcher.now)):
            return True
        if references(policy, slot).volatile:
            self.matcher.watch(policy, slot, request)
        return False

    def _views(self, job: Autocluster, holding: Holding) -> tuple[ClassAd, ClassAd]:
        """The slot's ad and the job's, with the attributes that the negotiator adds to each."""
        claim, attributes = holding.claim, self._standings.attributes
        return (
            ClassAd(attributes("Remote", claim.submitter, regrouped=claim.regrouped), holding.slot.ad),
            ClassAd(attributes("Submitter", job.submitter, regrouped=self.regrouping), job.ad),
        )

    def _fit_without(self, job: Autocluster, family: Family, victims: Sequence[Holding]) -> Fit:
        return self.matcher.fit(
            job, self.market.kind_with(family, [v.slot for v in victims], family.spoken_for)
        )

    def _fewest(self, job: Autocluster, family: Family, candidates: list[Holding]) -> list[Holding]:
        """The shortest run of candidates that makes room, less any of them that turn out not to be needed."""
        counts = range(len(candidates) + 1)
        count = next((n for n in counts if not self._fit_without(job, family, candidates[:n]).misfit), 0)
        victims = candidates[:count]
        for spared in reversed(victims[:-1]):
            rest = [victim for victim in victims if victim is not spared]
            if not self._fit_without(job, family, rest).misfit:
                victims = rest
        return victims
