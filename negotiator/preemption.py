"""Which running jobs an idle one may displace: by the machine's RANK, or by user priority.

As in HTCondor, priorities themselves are compared only if PREEMPTION_REQUIREMENTS compares them.
The planner keeps preemption by priority within the newcomer's share.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum

from condorlet.classad import ClassAd, Expr, is_true
from condorlet.daemon.causes import because
from condorlet.negotiator.market import Family, Holding, Market
from condorlet.negotiator.matcher import Fit, Matcher, rank_by
from condorlet.negotiator.search import Manner, Option, Preference
from condorlet.negotiator.shapes import Reads, Shape, signature
from condorlet.negotiator.snapshot import JobClass
from condorlet.negotiator.standing import PRIORITY_RULE, Standings
from condorlet.proto.common_pb2 import Cause


class Protection(Enum):
    """Why a claimed slot cannot be had."""

    OFF = "preemption is switched off"
    RETIRING = "its job still has retirement time"
    OWN = "it runs the same submitter's job"
    RANK = "the machine ranks its present job higher"
    POLICY = "PREEMPTION_REQUIREMENTS is not true"


class Preemption:
    """The rules, and the holdings that they might apply to, for one plan."""

    def __init__(self, market: Market, matcher: Matcher, standings: Standings) -> None:
        self.market = market
        self.matcher = matcher
        self._settings = settings = matcher.settings
        self._standings = standings
        self._allowed: dict[Hashable, list[tuple[Holding, float]]] = {}
        self._lots: dict[Shape, dict[tuple[float, str], list[Holding]]] | None = None
        self.possible = settings.preemption and (settings.priority_preemption or matcher.machines_rank)

    def manner(self, job: JobClass, holding: Holding, machine_rank: float) -> Manner | Protection:
        """How the job, which the machine ranks so, may displace the holding; or why it may not."""
        verdict = self._by_standing(job, holding.slot.current_rank, holding.claim.submitter, machine_rank)
        if isinstance(verdict, Protection):
            return verdict
        if not self._settings.early_preemption and self._is_retiring(holding):
            return Protection.RETIRING
        if verdict is Manner.PRIORITY:
            policy, (slot, request) = self._settings.preemption_requirements, self._views(job, holding)
            if not is_true(policy.evaluate(slot, request, self.matcher.now)):
                if self.matcher.policy.volatile:
                    self.matcher.watch(policy, slot, request)
                return Protection.POLICY
        return verdict

    def singles(self, job: JobClass) -> Iterator[Option]:
        """The claimed slots that the job fits and may take. Each still needs `settle`."""
        for kind, lots in self._by_kind().items():
            fit = self.matcher.fit(job, kind)
            if fit.misfit:
                continue
            rank = self.matcher.job_rank(job, kind)
            for (current_rank, holder), lot in lots.items():
                manner = self._by_standing(job, current_rank, holder, fit.machine_rank)
                if isinstance(manner, Manner):
                    for holding, victim_rank in self._allowed_in(lot, job, fit.machine_rank):
                        pre, post = self.matcher.pool_ranks(job, self.matcher.form(holding.slot).grade)
                        preference = Preference(-pre, -rank, -post, manner, -victim_rank, holding.slot.order)
                        yield Option(preference, holding.family, fit, (holding,))

    def settle(self, job: JobClass, option: Option) -> Option | None:
        """The option as it stands now, with what the job would really be given; None if it has lapsed."""
        if any(victim.slot in option.family.leaving for victim in option.victims):
            return None
        fit = self._granted(job, option.family, option.victims, option.fit)
        return None if fit is None else option._replace(fit=fit)

    def gathered(self, job: JobClass, family: Family, *, by_priority: bool) -> Option | None:
        """Under ALLOW_PSLOT_PREEMPTION: the dynamic slots that, with what is free, make room for the job."""
        whole = self.matcher.fit(job, self.market.emptied(family))
        if whole.misfit or not family.slot.idle:
            return None
        candidates = []
        for holding in self.market.holdings_of(family):
            manner = self.manner(job, holding, whole.machine_rank)
            if manner is Manner.RANK or (manner is Manner.PRIORITY and by_priority):
                slot = holding.slot
                candidates.append((slot.current_rank, -self._victim_rank(job, holding), slot.order, holding))
        victims = self._fewest(job, family, [candidate[-1] for candidate in sorted(candidates)])
        if not victims:
            return None
        by_rank = all(whole.machine_rank > victim.slot.current_rank for victim in victims)
        # Ranked as the claimed slots that it is made of, so that it does not pass for an idle one.
        form = self.matcher.form(victims[-1].slot)
        pre, post = self.matcher.pool_ranks(job, form.grade)
        preference = Preference(
            -pre,
            -self.matcher.job_rank(job, self.market.emptied(family)),
            -post,
            Manner.RANK if by_rank else Manner.PRIORITY,
            -min(self._victim_rank(job, victim) for victim in victims),
            family.slot.order,
        )
        return Option(preference, family, whole, tuple(victims))

    def makes_room(self, job: JobClass, family: Family) -> bool:
        """Whether the job could get into this slot by preemption, if its share allowed."""
        if family.slot.partitionable and self._settings.pslot_preemption:
            return self.gathered(job, family, by_priority=True) is not None
        for holding in self.market.holdings_of(family):
            fit = self.matcher.fit(job, self.matcher.form(holding.slot).kind)
            if not fit.misfit and self._granted(job, family, (holding,), fit) is not None:
                return True
        return False

    def cause(self, job: JobClass, option: Option) -> Cause:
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

    def usage_changed(self) -> None:
        if self.matcher.policy_reads_usage:
            self._allowed.clear()

    def _by_standing(
        self, job: JobClass, current_rank: float, holder: str, machine_rank: float
    ) -> Manner | Protection:
        if not self._settings.preemption:
            return Protection.OFF
        if machine_rank > current_rank:
            return Manner.RANK
        if holder == job.submitter:
            return Protection.OWN
        if machine_rank < current_rank:
            return Protection.RANK
        return Manner.PRIORITY if self._settings.priority_preemption else Protection.POLICY

    def _is_retiring(self, holding: Holding) -> bool:
        end = holding.slot.retirement_end(self.matcher.now)
        if end > self.matcher.now:
            self.matcher.next_change = min(self.matcher.next_change, end)
        return end > self.matcher.now

    def _by_kind(self) -> dict[Shape, dict[tuple[float, str], list[Holding]]]:
        if self._lots is None:
            self._lots = {}
            for holding in self.market.holdings:
                slot = holding.slot
                if self._settings.priority_preemption or isinstance(slot.ad.get("Rank"), Expr):
                    lots = self._lots.setdefault(self.matcher.form(slot).kind, {})
                    lots.setdefault((slot.current_rank, holding.claim.submitter), []).append(holding)
        return self._lots

    def _allowed_in(
        self, lot: list[Holding], job: JobClass, machine_rank: float
    ) -> list[tuple[Holding, float]]:
        """Those of the lot that the job may displace, with their PREEMPTION_RANK."""
        reads = Reads(job.ad, self.matcher.policy.job)
        alike = job.id if reads.opaque else signature(job.ad, sorted(reads.own))
        key = (id(lot), machine_rank, job.submitter, alike)
        if key not in self._allowed:
            self._allowed[key] = [
                (holding, self._victim_rank(job, holding))
                for holding in lot
                if isinstance(self.manner(job, holding, machine_rank), Manner)
            ]
        return [pair for pair in self._allowed[key] if pair[0].slot not in pair[0].family.leaving]

    def _victim_rank(self, job: JobClass, holding: Holding) -> float:
        return rank_by(self._settings.preemption_rank, *self._views(job, holding), self.matcher.now)

    def _views(self, job: JobClass, holding: Holding) -> tuple[ClassAd, ClassAd]:
        """The slot's ad and the job's, with the attributes that the negotiator adds to each."""
        return (
            ClassAd(self._standings.attributes("Remote", holding.claim.submitter), holding.slot.ad),
            ClassAd(self._standings.attributes("Submitter", job.submitter), job.ad),
        )

    def _granted(self, job: JobClass, family: Family, victims: Sequence[Holding], fit: Fit) -> Fit | None:
        """A dynamic slot goes back to its parent, and the newcomer's is carved afresh."""
        if family.slot.partitionable:
            fit = self._fit_without(job, family, victims)
        if fit.misfit or (family.slot.partitionable and not family.slot.idle):
            return None
        return (
            fit if all(isinstance(self.manner(job, v, fit.machine_rank), Manner) for v in victims) else None
        )

    def _fit_without(self, job: JobClass, family: Family, victims: Sequence[Holding]) -> Fit:
        ad = family.with_back([victim.slot for victim in victims], family.spoken_for)
        return self.matcher.fit(job, self.matcher.form_of(ad).kind)

    def _fewest(self, job: JobClass, family: Family, candidates: list[Holding]) -> list[Holding]:
        """The shortest run of candidates that makes room, less any of them that turn out not to be needed."""
        if not candidates or self._fit_without(job, family, candidates).misfit:
            return []
        count = next(
            n for n in itertools.count() if not self._fit_without(job, family, candidates[:n]).misfit
        )
        victims = candidates[:count]
        for spared in reversed(victims[:-1]):
            rest = [victim for victim in victims if victim is not spared]
            if not self._fit_without(job, family, rest).misfit:
                victims = rest
        return victims


class VictimSearch:
    """One class's ways to preempt, best first."""

    def __init__(self, rules: Preemption, job: JobClass, avoided: frozenset[str]) -> None:
        self._rules = rules
        self._job = job
        self._by_priority = True
        self._skipped: list[Family] = []
        self._serial = itertools.count()
        self._heap = [
            (option.preference, next(self._serial), option, False)
            for option in rules.singles(job)
            if option.family.slot.node not in avoided
        ]
        heapq.heapify(self._heap)
        if rules.matcher.settings.pslot_preemption:
            for family in rules.market.families.values():
                if family.slot.partitionable and family.children and family.slot.node not in avoided:
                    self._gather(family)

    def peek(self, rival: Option | None) -> Option | None:
        """The best, unless the rival is better."""
        while self._heap and (rival is None or self._heap[0][0] < rival.preference):
            _, _, option, gathered = self._heap[0]
            if settled := self._rules.settle(self._job, option):
                return settled
            heapq.heappop(self._heap)
            if gathered:
                self._gather(option.family, other_than=option.victims)
        return None

    def skip(self) -> None:
        _, _, option, gathered = heapq.heappop(self._heap)
        if gathered:
            self._skipped.append(option.family)

    def keep_to_rank(self) -> None:
        """From now on, leave out preemption by priority. Only RANK does not depend on a share."""
        if not self._by_priority:
            return
        self._by_priority = False
        regather = [option.family for _, _, option, gathered in self._heap if gathered]
        self._heap = [entry for entry in self._heap if entry[0].manner is Manner.RANK and not entry[3]]
        heapq.heapify(self._heap)
        for family in self._skipped + regather if self._rules.matcher.machines_rank else ():
            self._gather(family)

    def _gather(self, family: Family, other_than: tuple[Holding, ...] = ()) -> None:
        option = self._rules.gathered(self._job, family, by_priority=self._by_priority)
        if option is not None and option.victims != other_than:
            heapq.heappush(self._heap, (option.preference, next(self._serial), option, True))
