"""A claim that waits while the claims that it preempts end, with their resources kept for it."""

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.proto.claims_pb2 import Start
from condorlet.startd.claims.claim import Claim, identity
from condorlet.startd.slots.layout import Allocation
from condorlet.startd.slots.policy import Speed, eviction
from condorlet.startd.slots.slot import Slot, beyond
from condorlet.startd.sync import lease_of

_WISH = "newcomer"


class PreemptingClaim:
    def __init__(
        self, start: Start, job: ClassAd, slot: Slot, share: Allocation, victims: list[Claim]
    ) -> None:
        self.start = start
        self.job = job
        self.slot = slot
        self.lease = lease_of(start)
        self.victims = victims
        self._share = share
        self._kept = Allocation()
        self._shown: list[str] = []

    def push(self, now: float) -> None:
        """Ask the victims to leave. Those with no job do so before this returns."""
        self._keep_room()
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
            shown = identity(terms, self.job, ad, "Preempting") | {"PreemptingRank": rank}
            ad.update(shown)
            self._shown = list(shown)
            victim.evict(_WISH, eviction(Speed.RETIRE, code, reason, terms.cause))

    def victim_left(self, victim: Claim) -> None:
        self.victims.remove(victim)
        self._keep_room()

    def let_go(self) -> None:
        """Give up what was kept, and spare the victims that have not yet been signalled."""
        self._keep(Allocation())
        for victim in self.victims:
            for name in self._shown:
                victim.slot.ad.discard(name)
            victim.reprieve(_WISH)

    def _keep_room(self) -> None:
        self._keep(beyond(self._share, (victim.slot.plan.share for victim in self.victims)))

    def _keep(self, share: Allocation) -> None:
        if self.slot.partitionable:
            self.slot.give_back(self._kept)
            self.slot.take(share)
            self._kept = share
