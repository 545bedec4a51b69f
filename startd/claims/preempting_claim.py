"""A claim that waits while the claims that it preempts end, with their resources kept for it."""

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.proto.claims_pb2 import Start
from condorlet.startd.claims.claim import Claim, user_attributes
from condorlet.startd.slots.layout import Allocation
from condorlet.startd.slots.policy import Speed, make_eviction
from condorlet.startd.slots.slot import Slot, beyond
from condorlet.startd.sync import lease_of

_SOURCE = "preempting claim"


class PreemptingClaim:
    """An order to start a job, which becomes a Claim once all of its `victims` have ended."""

    def __init__(
        self, start: Start, job: ClassAd, slot: Slot, allocation: Allocation, victims: list[Claim]
    ) -> None:
        self.start = start
        self.job = job
        self.slot = slot
        self.lease = lease_of(start)
        self.victims = victims
        self._allocation = allocation
        self._reserved = Allocation()
        self._shown: list[str] = []

    def evict_victims(self, now: float) -> None:
        """Ask the victims to leave. Those with no job do so before this returns."""
        self._reserve_shortfall()
        terms = self.start.new_claim
        for victim in list(self.victims):
            ad = victim.slot.ad
            rank = ad.number("Rank", target=self.job, now=now)
            if rank > ad.number("CurrentRank"):
                code, reason = (
                    Reason.StartdPreemptingClaimRank,
                    "Preempted for a job that the machine ranks higher",
                )
            else:
                code, reason = (
                    Reason.StartdPreemptingClaimUserPrio,
                    "Preempted for a user with better priority",
                )
            shown = user_attributes(terms, self.job, ad, "Preempting") | {"PreemptingRank": rank}
            ad.update(shown)
            self._shown = list(shown)
            victim.evict(_SOURCE, make_eviction(Speed.RETIRE, code, reason, terms.cause))

    def victim_left(self, victim: Claim) -> None:
        self.victims.remove(victim)
        self._reserve_shortfall()

    def withdraw(self) -> None:
        """Give up the reserved resources, and spare the victims that have not yet been signalled."""
        self._reserve(Allocation())
        for victim in self.victims:
            for name in self._shown:
                victim.slot.ad.discard(name)
            victim.cancel_eviction(_SOURCE)

    def _reserve_shortfall(self) -> None:
        self._reserve(beyond(self._allocation, (victim.slot.plan.allocation for victim in self.victims)))

    def _reserve(self, allocation: Allocation) -> None:
        if self.slot.partitionable:
            self.slot.give_back(self._reserved)
            self.slot.take(allocation)
            self._reserved = allocation
