"""A node's slots and claims: carries out the schedd's orders, drains, and keeps the ads current."""

import asyncio
import logging
import math
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr, accepts, decode
from condorlet.lang.codes import Reason
from condorlet.lang.config import Config
from condorlet.model.causes import printable
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.model.owner_accounts import RUNS_AS_OWNER
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.text import from_field
from condorlet.runtime.clock import Timer
from condorlet.runtime.daemon.advertiser import Advertiser, daemon_ad, sinful
from condorlet.runtime.daemon.context import Context
from condorlet.startd.claims.attempt import NodeContext
from condorlet.startd.claims.claim import Claim
from condorlet.startd.claims.preempting_claim import PreemptingClaim
from condorlet.startd.launch.launcher import Launcher
from condorlet.startd.machine.detect import Machine
from condorlet.startd.slots import layout, settings
from condorlet.startd.slots.confinement import shares_accounts
from condorlet.startd.slots.layout import Allocation
from condorlet.startd.slots.plugins import PluginRules
from condorlet.startd.slots.policy import Eviction, PolicyCheck, Speed, make_eviction
from condorlet.startd.slots.slot import Slot, allocation_for, node_attributes
from condorlet.startd.slots.states import FREE, Phase
from condorlet.startd.sync import ScheddSync, lease_of

log = logging.getLogger(__name__)

_USAGE_AD_EVERY = 3.0
_DRAIN = "drain"
_LAST_OF_A_DRAIN = 20
"""A draining node takes no job once the jobs that it waits for have fewer seconds of retirement left."""
_BY_SCHEDD = Cause(daemon="schedd")


class _Refusal(Exception):
    """Why a job cannot have the slot."""


class _Backfill(NamedTuple):
    """The terms on which a draining node still takes jobs, until those from before the drain have left."""

    start: Expr
    eviction: Eviction


class Node:
    """All the state of one startd."""

    def __init__(
        self, context: Context, config: Config, launcher: Launcher, machine: Machine, plugins: PluginRules
    ) -> None:
        self._context = context
        self._machine = machine
        self.has_probe = self._machine.probe is not None
        self._layout = layout.plan(config, self._machine)
        self.sync = ScheddSync(context, self, launcher.set_deadline)
        self.advertiser = Advertiser(context, self._ads, matched=True)
        self.claims: dict[str, Claim] = {}
        self._preempting: dict[str, PreemptingClaim] = {}
        self._unshown: set[str] = set()
        """The foreseen claims that no ad has shown. The negotiator needs no ad to learn of their end."""
        self._node_context = NodeContext(context, launcher, self.sync)
        slots = (Slot(f"slot{p.number}@{context.name}", p, context.clock.now()) for p in self._layout.slots)
        self.slots = {slot.name: slot for slot in slots}
        self._ad = daemon_ad(context, "StartD", context.name, context.name)
        self._ad.update(node_attributes(self._layout.total, self._machine))
        self._ad.update({"StartdIpAddr": sinful(context.address), "TotalSlots": len(self.slots)})
        self._drain_reason = ""
        """Why the node is draining or drained; empty if it is not."""
        self._resume_when_drained = False
        self._backfill: _Backfill | None = None
        self._suspended: set[int] = set()
        """The attempts that the schedd last wanted suspended."""
        self._owner_timers: dict[str, Timer] = {}
        self._usage_timer: asyncio.TimerHandle | None = None
        self.configure(config, plugins)

    def configure(self, config: Config, plugins: PluginRules) -> None:
        """Take up a config, or raise and change nothing. Follow it with `review`."""
        resources = [name for name in self._layout.total.amounts if name != layout.SWAP]
        read = [
            settings.read(config, slot.plan, resources, self._machine.home, plugins)
            for slot in self.slots.values()
        ]
        for attribute, knob in (("UidDomain", "UID_DOMAIN"), ("FileSystemDomain", "FILESYSTEM_DOMAIN")):
            self._ad[attribute] = config.get(knob) or self._context.name
        if self._machine.changes_accounts:
            self._ad[RUNS_AS_OWNER] = shares_accounts(config)
        self._ad["DaemonLastReconfigTime"] = int(self._context.clock.now())
        self._default_draining_start = config.expr_if_sound("DEFAULT_DRAINING_START_EXPR")
        self._describe(read)

    async def probe_machine(self) -> None:
        if self._machine.probe:
            self._ad.update(await self._machine.probe())
            self._describe([slot.settings for slot in self.slots.values()])
            self.review()

    def review(self) -> None:
        """Apply the machine policy to every slot afresh."""
        for claim in list(self.claims.values()):
            claim.review()
        self._review_free_slots()
        self.advertiser.changed()

    def _describe(self, each: list[settings.Settings]) -> None:
        ad = ClassAd({"MyType": "Machine", "TargetType": "Job", "AcceptedWhileDraining": False}, self._ad)
        if self._drain_reason:
            ad.update({"Draining": True, "DrainReason": self._drain_reason})
        for slot, slot_settings in zip(self.slots.values(), each, strict=True):
            slot.configure(ad, slot_settings, self._backfill.start if self._backfill else None)

    def _ads(self) -> dict[str, ClassAd]:
        self._unshown.clear()
        ads = {"": self._ad}
        for slot in self.slots.values():
            ads[slot.name] = slot.advertised()
            ads |= {child.name: child.ad for child in slot.children.values()}
        return ads

    def _review_free_slots(self) -> None:
        for slot in self.slots.values():
            self._review_if_free(slot)

    def _review_if_free(self, slot: Slot) -> None:
        if timer := self._owner_timers.pop(slot.name, None):
            timer.cancel()
        if slot.phase not in FREE:
            return
        clock = self._context.clock
        if self._drain_reason:
            phase = Phase.DRAINING if self.claims else Phase.DRAINED
        else:
            check = PolicyCheck(self._context.name, slot.settings, slot.ad, clock.now(), clock.next_tick())
            phase = Phase.OWNER if check.is_owner() else Phase.UNCLAIMED
            if check.again < math.inf:
                self._owner_timers[slot.name] = clock.call_at(check.again, lambda: self._review_if_free(slot))
        if phase is not slot.phase:
            slot.move(phase, clock.now())
            self.advertiser.changed()

    # What the sync and the claims ask of us

    def leases(self) -> dict[str, float]:
        held = {name: claim.lease for name, claim in self.claims.items()}
        for name, preempting in self._preempting.items():
            held[name] = preempting.lease
        return held

    def attempts(self) -> list[int]:
        running = [claim.attempt.number for claim in self.claims.values() if claim.attempt]
        for preempting in self._preempting.values():
            running.append(preempting.start.attempt)
        return running

    def expire(self, silence: float) -> None:
        reason = "The job's lease expired: the node could not reach the schedd"
        eviction = make_eviction(Speed.KILL, Reason.ReconnectFailed, reason, self.cause("JobLeaseDuration"))
        self._end_claims(
            [name for name, lease in self.leases().items() if lease <= silence], "lease", eviction
        )

    def carry_out(self, reply: pb.SyncReply) -> None:
        if reply.release:
            eviction = make_eviction(
                Speed.KILL, Reason.ClaimDeactivated, "The schedd released the claim", _BY_SCHEDD
            )
            self._end_claims(list(reply.release), "schedd", eviction)
        # Before the stops, because a job's status decides which signal asks it to leave.
        for refresh in reply.refresh:
            self._refresh(refresh)
        for stop in reply.stop:
            speed = Speed.KILL if stop.hard else Speed.SIGNAL
            eviction = make_eviction(speed, Reason.ScheddVacate, "The schedd stopped the job", _BY_SCHEDD)
            self._end_claims([self._claim_of(stop.attempt)], "schedd", eviction)
        if reply.suspend or self._suspended:
            self._suspended = set(reply.suspend)
            for claim in list(self.claims.values()):
                claim.order_suspension(
                    suspended=bool(claim.attempt and claim.attempt.number in self._suspended)
                )
        known = set(self.attempts()) if reply.start else ()
        for start in reply.start:
            if start.attempt not in known and not self.sync.has_undelivered(start.attempt):
                self._start(start)

    def _refresh(self, refresh: pb.Refresh) -> None:
        name = self._claim_of(refresh.attempt)
        if claim := self.claims.get(name):
            claim.refresh(refresh.ad.json)
        elif preempting := self._preempting.get(name):
            preempting.job = decode(refresh.ad.json, preempting.job.parent)

    def slot_changed(self) -> None:
        self.advertiser.changed(urgent=False)

    def slot_measured(self) -> None:
        if self._usage_timer is None:
            self._usage_timer = asyncio.get_running_loop().call_later(_USAGE_AD_EVERY, self._advertise_usage)

    def _advertise_usage(self) -> None:
        self._usage_timer = None
        self.slot_changed()

    def claim_ended(self, claim: Claim) -> None:
        del self.claims[claim.id]
        if claim.slot.parent:
            claim.slot.parent.remove_child(claim.slot)
        if preempting := self._preempting_for(claim):
            preempting.victim_left(claim)
            if not preempting.victims:
                self._preempting.pop(preempting.start.claim).withdraw()
                self._admit(preempting.start, preempting.job, [])
        self._review_if_free(claim.slot.parent or claim.slot)
        self._notice_if_drained()
        if claim.id in self._unshown:
            self._unshown.remove(claim.id)
            self.advertiser.changed_as_foreseen()
        else:
            self.advertiser.changed()
        if self.sync.has_reports():  # otherwise the schedd has ended the claim, and need not be told
            self.sync.wake()

    # Admitting jobs

    def _start(self, start: pb.Start) -> None:
        if (cluster := self.sync.cluster(start.job.cluster)) is None:
            self._refuse(start, "the order lacks its cluster's ad")
            return
        try:
            self._admit(start, decode(start.ad.json, cluster), list(start.new_claim.preempts))
        except Exception as error:
            # Left to rise, it would come back with every reply, and stop the node's other orders.
            log.exception("cannot start job %d.%d", start.job.cluster, start.job.proc)
            if start.attempt not in self.attempts():
                self._refuse(start, f"the startd failed: {error!r}")

    def _admit(self, start: pb.Start, job: ClassAd, preempts: list[str]) -> None:
        try:
            if self._drain_reason and not (self._has_time_for_backfill() and start.claim not in self.claims):
                raise _Refusal("the node is draining")
            # A job that runs beside the schedd has nowhere else to go, and would be offered again at once.
            if (trouble := self._node_context.launcher.trouble()) and not runs_beside_schedd(job):
                raise _Refusal(trouble)
            if lease_of(start) <= self.sync.silence():
                raise _Refusal("the order took longer to arrive than the job's lease lasts")
            if (
                start.claim in self.claims
                or start.claim in self._preempting
                or not start.HasField("new_claim")
            ):
                self._reuse(start, job)
            else:
                self._claim(start, job, preempts)
        except _Refusal as refusal:
            self._refuse(start, str(refusal))
            if (claim := self.claims.get(start.claim)) and not claim.attempt:
                claim.evict(
                    "refusal", make_eviction(Speed.KILL, Reason.JobNotStarted, str(refusal), self.cause(""))
                )

    def _refuse(self, start: pb.Start, reason: str) -> None:
        log.info("refused job %d.%d: %s", start.job.cluster, start.job.proc, reason)
        self.sync.post(
            pb.Report(attempt=start.attempt, index=1, refused=pb.Refused(reason=printable(reason)))
        )

    def _reuse(self, start: pb.Start, job: ClassAd) -> None:
        claim = self.claims.get(start.claim)
        if claim is None or claim.attempt:
            raise _Refusal("the claim has a job" if claim else "the claim is gone")
        self._check_match(job, claim.slot.ad)
        claim.activate(start, job)

    def _claim(self, start: pb.Start, job: ClassAd, preempts: list[str]) -> None:
        if (slot := self.slots.get(start.new_claim.slot)) is None:
            raise _Refusal(f"this node has no slot {start.new_claim.slot}")
        now = self._context.clock.now()
        victims = self._victims(slot, job, preempts)
        if slot.phase is Phase.OWNER:
            raise _Refusal("the slot is in its owner's use")
        allocation = self._allocation(slot, job, victims, is_foreseen=start.new_claim.foreseen)
        if victims:
            self._preempting[start.claim] = preempting = PreemptingClaim(
                start, job, slot, allocation, victims
            )
            preempting.evict_victims(now)
        else:
            own = slot.carve(allocation, now) if slot.partitionable else slot
            self.claims[start.claim] = claim = Claim(self._node_context, self, start, job, own)
            claim.activate(start, job)
            if self._backfill:
                claim.note_draining(accepted_meanwhile=True)
            self._review_if_free(slot)
        if start.new_claim.foreseen:
            self._unshown.add(start.claim)
            self.advertiser.changed_as_foreseen()
        else:
            self.advertiser.changed()

    def _victims(self, slot: Slot, job: ClassAd, preempts: list[str]) -> list[Claim]:
        """The claims that a job must preempt, without those that have already ended."""
        names = list(preempts)
        for name in preempts:
            if rival := self._preempting.get(name):
                names += [victim.id for victim in rival.victims]
                self._refuse_preempting(rival, "a better claim took its place")
        victims = [self.claims[name] for name in dict.fromkeys(names) if name in self.claims]
        for victim in victims:
            ad = victim.slot.ad
            if slot not in (victim.slot, victim.slot.parent):
                raise _Refusal(f"{victim.slot.name} is no part of {slot.name}")
            if self._preempting_for(victim):
                raise _Refusal(f"another job is already waiting for {victim.slot.name}")
            if ad.number("Rank", target=job, now=self._context.clock.now()) < ad.number("CurrentRank"):
                raise _Refusal(f"{victim.slot.name} ranks its present job higher")
        return victims

    def _allocation(self, slot: Slot, job: ClassAd, victims: list[Claim], *, is_foreseen: bool) -> Allocation:
        if runs_beside_schedd(job):
            # Only the schedd's own startd is sent one. The schedd has judged it, and nothing is set aside.
            return Allocation({name: int(name != layout.SWAP) for name in slot.plan.allocation.amounts})
        if not slot.partitionable:
            if slot.phase not in (Phase.UNCLAIMED, Phase.DRAINING) and not victims:
                raise _Refusal("the slot is already claimed")
            self._check_match(job, slot.ad)
            return slot.plan.allocation
        # A claim is foreseen only if nothing reads the summary of the dynamic slots.
        freed = (victim.slot.plan.allocation for victim in victims)
        ad, room = slot.with_room(slot.ad if is_foreseen else slot.advertised(), freed)
        allocation = allocation_for(job, ad, room, self._context.clock.now())
        if isinstance(allocation, str):
            raise _Refusal(allocation)
        self._check_match(job, ad)
        return allocation

    def _check_match(self, job: ClassAd, slot: ClassAd) -> None:
        now = self._context.clock.now()
        if not accepts(slot, job, now):
            raise _Refusal(f"the Requirements of {slot.string('Name')} reject the job")
        if not accepts(job, slot, now):
            raise _Refusal(f"the job's Requirements reject {slot.string('Name')}")

    # Ending claims

    def cause(self, rule: str) -> Cause:
        return Cause(daemon=self._context.name, rule=rule)

    def drain(
        self, eviction: Eviction, reason: str, *, resume: bool = False, start: Expr | None = None
    ) -> None:
        """End every claim. Asked again, it can only go faster. `start` is START during a graceful drain."""
        if eviction.speed is not Speed.RETIRE:
            self._backfill = None
        elif not self._drain_reason and (start := start or self._default_draining_start):
            self._backfill = _Backfill(start, eviction)
        self._drain_reason, self._resume_when_drained = reason, resume
        self._describe([slot.settings for slot in self.slots.values()])
        self._end_claims(list(self.leases()), _DRAIN, eviction)
        self.review()
        self._notice_if_drained()

    def retire(self, eviction: Eviction, reason: str) -> None:
        """Take no new job, and leave the present ones alone. The eviction ends only claims with no job."""
        self._drain_reason, self._resume_when_drained, self._backfill = reason, False, None
        self._describe([slot.settings for slot in self.slots.values()])
        for claim in self.claims.values():
            claim.takes_no_more_jobs = True
        vacant = [name for name, claim in self.claims.items() if not claim.attempt]
        self._end_claims([*self._preempting, *vacant], _DRAIN, eviction)
        self.review()

    def _awaited(self) -> list[Claim]:
        """The claims from before the drain."""
        return [claim for claim in self.claims.values() if not claim.accepted_while_draining]

    def _has_time_for_backfill(self) -> bool:
        now = self._context.clock.now()
        left = (claim.slot.ad.number("RetirementTimeRemaining", now=now) for claim in self._awaited())
        return self._backfill is not None and max(left, default=0) >= _LAST_OF_A_DRAIN

    def _notice_if_drained(self) -> None:
        if (backfill := self._backfill) and not self._awaited():
            self.drain(
                backfill.eviction._replace(speed=Speed.VACATE),
                self._drain_reason,
                resume=self._resume_when_drained,
            )
        if self._drain_reason and not self.claims:
            if self._resume_when_drained:
                self.cancel_drain()
            self._review_free_slots()

    def cancel_drain(self) -> None:
        self._drain_reason, self._backfill = "", None
        self._describe([slot.settings for slot in self.slots.values()])
        for claim in list(self.claims.values()):
            claim.note_draining(accepted_meanwhile=False)
            claim.cancel_eviction(_DRAIN)
        self.review()

    async def wait_until_empty(self, seconds: float) -> None:
        """Wait, for at most that long, until no job runs."""
        if tasks := [claim.attempt.task for claim in self.claims.values() if claim.attempt]:
            await asyncio.wait(tasks, timeout=seconds)

    def _end_claims(self, names: list[str], source: str, eviction: Eviction) -> None:
        """End these claims. Preempting ones go first, or the end of their victims would let them in."""
        for name in names:
            if preempting := self._preempting.get(name):
                self._refuse_preempting(preempting, from_field(eviction.why.reason))
        for name in names:
            if claim := self.claims.get(name):
                claim.evict(source, eviction)

    def _refuse_preempting(self, preempting: PreemptingClaim, reason: str) -> None:
        self._preempting.pop(preempting.start.claim).withdraw()
        self._refuse(preempting.start, reason)
        self.advertiser.changed()

    def _preempting_for(self, claim: Claim) -> PreemptingClaim | None:
        return next(
            (preempting for preempting in self._preempting.values() if claim in preempting.victims), None
        )

    def _claim_of(self, attempt: int) -> str:
        running = (c.id for c in self.claims.values() if c.attempt and c.attempt.number == attempt)
        waiting = (
            name for name, preempting in self._preempting.items() if preempting.start.attempt == attempt
        )
        return next(running, "") or next(waiting, "")
