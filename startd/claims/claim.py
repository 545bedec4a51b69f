"""A schedd's hold on one slot: runs its jobs one after another, and carries out the machine's policy."""

from __future__ import annotations

import logging
import math
import signal
from typing import Protocol

from condorlet.classad import ClassAd, Expr, Value, decode, excess_in, parse
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import MEMORY_USAGE, note_placement
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import Cause
from condorlet.runtime.clock import Timer
from condorlet.startd.claims.attempt import Attempt, NodeContext
from condorlet.startd.slots import limits, policy
from condorlet.startd.slots.policy import Activation, Eviction, PolicyCheck, Transition
from condorlet.startd.slots.slot import Slot
from condorlet.startd.slots.states import PREEMPTING, Phase
from condorlet.startd.sync import lease_of

log = logging.getLogger(__name__)

_JOB_RUN_TIME = parse("time() - JobStart - (TotalJobSuspendTime ?: 0)")
_CLAIM_RUN_TIME = parse("time() - EnteredCurrentState")
_LONGEST_SHOWN = 4096
_SOFT_SIGNALS = {JobStatus.REMOVED.value: "RemoveKillSig", JobStatus.HELD.value: "HoldKillSig"}


class ClaimListener(Protocol):
    def slot_changed(self) -> None:
        """In a way that frees nothing."""

    def slot_measured(self) -> None:
        """Its ad has new figures of its job's use."""

    def claim_ended(self, claim: Claim) -> None: ...


def identity(terms: pb.NewClaim, job: ClassAd, slot: ClassAd, prefix: str) -> dict[str, Value]:
    """Who a claim is for, as "Remote" or "Preempting" attributes of a slot's ad."""
    user = job.string("User") or f"{job.string('Owner')}@{slot.string('UidDomain')}"
    found: dict[str, Value] = {f"{prefix}User": user, f"{prefix}Owner": user}
    if terms.submitter != user:
        found[f"{prefix.removeprefix('Remote')}AccountingGroup"] = terms.submitter
    return found


def _groups(terms: pb.NewClaim) -> dict[str, Value]:
    """HTCondor's slots show RemoteAutoregroup as false even for a claim that was won by regrouping."""
    negotiating = terms.group if terms.group and not terms.regrouped else "<none>"
    found: dict[str, Value] = {"RemoteNegotiatingGroup": negotiating, "RemoteAutoregroup": False}
    if terms.group:
        found["RemoteGroup"] = terms.group
    return found


class Claim:
    def __init__(
        self, surroundings: NodeContext, landlord: ClaimListener, start: pb.Start, job: ClassAd, slot: Slot
    ) -> None:
        self.id = start.claim
        self.slot = slot
        self.lease = lease_of(start)
        self.attempt: Attempt | None = None
        self._surroundings = surroundings
        self._clock = surroundings.context.clock
        self._landlord = landlord
        self._claimed_at = self._clock.now()
        self._tenure = Activation(job, self._claimed_at)
        self._wishes: dict[str, Eviction] = {}
        """By who wishes it, so that each can be withdrawn."""
        self._verdict: Eviction | None = None
        """The one that the job is leaving for."""
        self._timer: Timer | None = None
        self._described: ClassAd | None = None
        """The fixed part of the slot's ad when the schedd was last sent that ad."""
        self._attributes = ClassAd(identity(start.new_claim, job, slot.ad, "Remote"))
        self._attributes.update({"PublicClaimId": self.id, "TotalClaimRunTime": _CLAIM_RUN_TIME})
        self._attributes.update(_groups(start.new_claim))
        slot.move(Phase.IDLE, self._claimed_at)
        slot.show_only(self._attributes)

    def activate(self, start: pb.Start, job: ClassAd) -> None:
        slot, now = self.slot, self._clock.now()
        self.lease = lease_of(start)
        self._tenure = Activation(ClassAd({"JobState": "Running"}, job), now)
        self.attempt = attempt = Attempt(self._surroundings, start, job, slot, self._tenure, self)
        attempt.begin(None if self._described is slot.lasting.parent else slot.ad)
        self._described = slot.lasting.parent
        note_placement(job, slot.name, slot.size, now)
        job.update({"JobStatus": JobStatus.RUNNING, "RemoteSlotID": slot.plan.number})
        slot.ad["CurrentRank"] = self._attributes["CurrentRank"] = slot.ad.number("Rank", target=job, now=now)
        slot.move(Phase.BUSY, now)
        self._show_job(attempt)
        self._show_usage(attempt.usage)
        self._landlord.slot_changed()

    def refresh(self, encoded: str) -> None:
        """Take up the job's edited ad, for the policy. The process keeps what it was started with."""
        view = self._tenure.job
        assert view.parent is not None
        view.parent = decode(encoded, view.parent.parent)
        self._copy_job_attributes()
        self._landlord.slot_changed()
        self.review()

    def evict(self, who: str, wish: Eviction) -> None:
        """A second wish from the same source counts only if it is more pressing."""
        if who not in self._wishes or wish.pace > self._wishes[who].pace:
            self._wishes[who] = wish
            if self.attempt is None:
                self._close()
            else:
                self.review()

    def reprieve(self, who: str) -> None:
        """Withdraw a wish. A job that has been signalled leaves all the same."""
        if self.slot.phase not in PREEMPTING and who in self._wishes:
            del self._wishes[who]
            self.review()

    def review(self) -> None:
        """Take every step that is due, and set the timer for the next."""
        self._cancel_timer()
        if (attempt := self.attempt) is None:
            return
        review = self._review()
        while step := review.step(self.slot.phase, self._tenure, self._most_pressing()):
            self._take(step, attempt, review)
            review = self._review()
        if review.again < math.inf:
            self._timer = self._clock.call_at(review.again, self.review)
        self._show_retirement(review)
        attempt.launch.plan.runtime.policy_reviewed()

    def _review(self) -> PolicyCheck:
        node, slot, clock = self._surroundings.context.name, self.slot, self._clock
        return PolicyCheck(node, slot.settings, slot.ad, clock.now(), clock.next_tick())

    def _most_pressing(self) -> Eviction | None:
        return max(self._wishes.values(), key=lambda wish: wish.pace, default=None)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _take(self, step: Transition, attempt: Attempt, review: PolicyCheck) -> None:
        slot, tenure = self.slot, self._tenure
        if step.eviction:
            self._wishes["policy"], tenure.preempted = step.eviction, True
            return
        wish = self._most_pressing()
        log.info("%s: %s -> %s: %s", slot.name, slot.phase, step.phase, _explained(step.cause, wish))
        if step.phase in PREEMPTING and self._verdict is None:
            self._verdict = (tenure.preempted and review.hold(tenure.job, slot.name)) or wish
        if Phase.SUSPENDED in (slot.phase, step.phase):
            self._toggle(step, attempt, review.now)
        slot.move(step.phase, review.now)
        if step.phase is Phase.VACATING:
            tenure.signalled_at = review.now
            attempt.launch.vacate(self._soft_signal())
        elif step.phase is Phase.KILLING:
            attempt.launch.kill()
        self._landlord.slot_changed()

    def _toggle(self, step: Transition, attempt: Attempt, now: float) -> None:
        tenure, ad = self._tenure, self.slot.ad
        if step.phase is Phase.SUSPENDED:
            attempt.suspend(step.cause)
            ad["TotalJobSuspendTime"] = parse(
                f"{round(tenure.suspended_for)} + time() - EnteredCurrentActivity"
            )
            tenure.job["JobState"] = "Suspended"
        else:
            if step.phase is not Phase.KILLING:
                attempt.resume(step.cause)
            tenure.suspended_for += now - tenure.toggled_at
            ad["TotalJobSuspendTime"] = round(tenure.suspended_for)
            tenure.job["JobState"] = "Running"
        tenure.toggled_at = now

    def _soft_signal(self) -> int:
        job = self._tenure.job
        special = _SOFT_SIGNALS.get(job.integer("JobStatus"), "KillSig")
        return policy.signal_number(job, special) or policy.signal_number(job, "KillSig") or signal.SIGTERM

    def _show_job(self, attempt: Attempt) -> None:
        job = self._tenure.job
        shown: dict[str, Value | Expr] = {
            "JobId": "{}.{}".format(*attempt.job_id),
            "JobStart": int(self._tenure.began),
            "TotalJobRunTime": _JOB_RUN_TIME,
        }
        for name in ("GlobalJobId", "ConcurrencyLimits"):
            if name in job and _is_small(value := job.evaluate(name)):
                shown[name] = value
        self.slot.ad.update(shown)
        self._show_retirement(self._review())

    def _show_retirement(self, review: PolicyCheck) -> None:
        promised = int(min(review.retirement(self._tenure.job), 2**31))
        left = parse(f"max({{{promised} - TotalJobRunTime, 0}})") if promised else 0
        self.slot.ad["RetirementTimeRemaining"] = left

    def _show_usage(self, usage: pb.Usage) -> None:
        """The policy sees this attempt's figures only, never those that the job brought from its last."""
        job = self._tenure.job
        job["ResidentSetSize"], job["MemoryUsage"] = usage.resident_kib, MEMORY_USAGE
        job["DiskUsage"] = usage.disk_kib
        job["RemoteUserCpu"], job["RemoteSysCpu"] = usage.user_cpu, usage.system_cpu
        job["CPUsUsage"] = usage.cpus
        if usage.image_kib:
            job["ImageSize"] = usage.image_kib
        self._copy_job_attributes()

    def _copy_job_attributes(self) -> None:
        job, ad = self._tenure.job, self.slot.ad
        for name in self.slot.settings.job_attributes:
            if (item := job.get(name)) is not None and _is_small(item):
                ad[name] = item

    def job_changed(self, *, publish: bool = False) -> None:
        assert self.attempt is not None
        slot, usage = self.slot, self.attempt.usage
        self._tenure.started = self.attempt.launch.has_started
        if usage.resident_kib or usage.disk_kib or publish or slot.settings.watches_jobs:
            self._show_usage(usage)
            self._landlord.slot_measured()
        node = self._surroundings.context.name
        if hold := limits.overuse(node, slot.ad, usage):
            self._verdict = self._wishes["limit"] = hold
        if self._wishes or slot.settings.watches_jobs:
            self.review()

    def job_ended(self, ended: pb.Ended) -> None:
        attempt, self.attempt = self.attempt, None
        assert attempt is not None
        self._cancel_timer()
        if ended.WhichOneof("how") is None:
            assert self._verdict is not None
            (ended.failed if self._verdict.holds else ended.evicted).CopyFrom(self._verdict.why)
        self.slot.show_only(self._attributes)
        ended.claim_closed = bool(self._wishes) or self._review().claim_is_spent(self._claimed_at)
        attempt.report(pb.Report(ended=ended))
        if ended.claim_closed:
            self._close()
        else:
            self.slot.move(Phase.IDLE, self._clock.now())
            self._landlord.slot_changed()

    def _close(self) -> None:
        self.slot.move(Phase.UNCLAIMED, self._clock.now())
        self.slot.show_only({})
        self._landlord.claim_ended(self)


def _is_small(item: Value | Expr) -> bool:
    """Whether a job's value may go in its slot's ad. All of a node's ads travel in one message."""
    return (type(item) is int and abs(item) < 2**62) or not excess_in([("", item)], _LONGEST_SHOWN)


def _explained(cause: Cause | None, wish: Eviction | None) -> str:
    if cause is not None:
        return f"{cause.rule} = {cause.expression}"
    return wish.why.reason if wish else "nothing waits for the slot any more"
