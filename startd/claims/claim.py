"""A schedd's hold on one slot: runs its jobs one after another, and carries out the machine's policy."""

from __future__ import annotations

import logging
import math
import signal
from typing import Protocol

from condorlet.classad import ClassAd, Expr, Value, decode, excess_in, parse
from condorlet.lang.codes import JobStatus
from condorlet.model.job_terms import (
    MEMORY_USAGE,
    freeze_requests,
    note_placement,
    requests,
    runs_beside_schedd,
)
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
    """The node that a claim is on."""

    def slot_changed(self) -> None:
        """A slot's ad has changed, in a way that frees no resources."""

    def slot_measured(self) -> None:
        """A slot's ad has new figures of its job's usage."""

    def claim_ended(self, claim: Claim) -> None: ...


def user_attributes(terms: pb.NewClaim, job: ClassAd, slot: ClassAd, prefix: str) -> dict[str, Value]:
    """Who a claim is for, as "Remote" or "Preempting" attributes of a slot's ad."""
    user = job.string("User") or f"{job.string('Owner')}@{slot.string('UidDomain')}"
    found: dict[str, Value] = {f"{prefix}User": user, f"{prefix}Owner": user}
    if terms.submitter != user:
        found[f"{prefix.removeprefix('Remote')}AccountingGroup"] = terms.submitter
    return found


def _groups(terms: pb.NewClaim) -> dict[str, Value]:
    """A claim's group attributes. As in HTCondor, RemoteAutoregroup is false even after regrouping."""
    negotiating = terms.group if terms.group and not terms.regrouped else "<none>"
    found: dict[str, Value] = {"RemoteNegotiatingGroup": negotiating, "RemoteAutoregroup": False}
    if terms.group:
        found["RemoteGroup"] = terms.group
    return found


class Claim:
    """One claim. It ends when an eviction or CLAIM_WORKLIFE closes it, and then tells its listener."""

    def __init__(
        self, node: NodeContext, listener: ClaimListener, start: pb.Start, job: ClassAd, slot: Slot
    ) -> None:
        self.id = start.claim
        self.slot = slot
        self.lease = lease_of(start)
        self.attempt: Attempt | None = None
        self.accepted_while_draining = False
        self.takes_no_more_jobs = False
        self._node = node
        self._clock = node.context.clock
        self._listener = listener
        self._claimed_at = self._clock.now()
        self._activation = Activation(job, self._claimed_at)
        self._evictions: dict[str, Eviction] = {}
        """The evictions asked for, by their source, so that each can be cancelled."""
        self._leaving_for: Eviction | None = None
        self._requested: dict[str, float] = {}
        """The eviction that the job is leaving for."""
        self._timer: Timer | None = None
        self._sent_config_ad: ClassAd | None = None
        """The fixed part of the slot's ad when the schedd was last sent that ad."""
        self._attributes = ClassAd(user_attributes(start.new_claim, job, slot.ad, "Remote"))
        self._attributes.update({"PublicClaimId": self.id, "TotalClaimRunTime": _CLAIM_RUN_TIME})
        self._attributes.update(_groups(start.new_claim))
        slot.move(Phase.IDLE, self._claimed_at)
        slot.show_only(self._attributes)

    def activate(self, start: pb.Start, job: ClassAd) -> None:
        slot, now = self.slot, self._clock.now()
        self.lease = lease_of(start)
        self._activation = Activation(ClassAd({"JobState": "Running"}, job), now)
        self.attempt = attempt = Attempt(self._node, start, job, slot, self._activation, self)
        attempt.begin(start, with_slot_ad=self._sent_config_ad is not slot.base_ad.parent)
        self._sent_config_ad = slot.base_ad.parent
        self._requested = requests(job, slot.ad, slot.size, now)
        freeze_requests(job, self._requested)
        note_placement(job, slot.name, slot.size, now)
        job.update({"JobStatus": JobStatus.RUNNING, "RemoteSlotID": slot.plan.number})
        slot.ad["CurrentRank"] = self._attributes["CurrentRank"] = slot.ad.number("Rank", target=job, now=now)
        slot.move(Phase.BUSY, now)
        self._show_job(attempt)
        self._show_usage(attempt.usage)
        self._listener.slot_changed()

    def refresh(self, encoded: str) -> None:
        """Take up the job's edited ad, for the policy. The process keeps what it was started with."""
        view = self._activation.job
        assert view.parent is not None
        view.parent = decode(encoded, view.parent.parent)
        freeze_requests(view.parent, self._requested)
        self._copy_job_attributes()
        self._listener.slot_changed()
        self.review()

    def evict(self, source: str, eviction: Eviction) -> None:
        """End the claim and its job. A second eviction from one source counts only if it is faster."""
        if source not in self._evictions or eviction.speed > self._evictions[source].speed:
            self._evictions[source] = eviction
            if self.attempt is None:
                self._close()
            else:
                self.review()

    def order_suspension(self, *, suspended: bool) -> None:
        """Carry out condor_suspend or condor_continue. The latter leaves alone what SUSPEND has stopped."""
        activation, phase = self._activation, self.slot.phase
        if self.attempt is None or activation.suspended_by_command == suspended:
            return
        activation.suspended_by_command = suspended
        if phase not in PREEMPTING and suspended != (phase is Phase.SUSPENDED):
            goal = Phase.SUSPENDED if suspended else Phase.RETIRING if self._evictions else Phase.BUSY
            cause = Cause(daemon="schedd", rule="condor_suspend" if suspended else "condor_continue")
            self._make(Transition(goal, cause), self.attempt, self._check())
        self.review()

    def note_draining(self, *, accepted_meanwhile: bool) -> None:
        self.accepted_while_draining = self.slot.ad["AcceptedWhileDraining"] = accepted_meanwhile

    def cancel_eviction(self, source: str) -> None:
        """Cancel a source's eviction. A job that has been signalled leaves all the same."""
        if self.slot.phase not in PREEMPTING and source in self._evictions:
            del self._evictions[source]
            self.review()

    def review(self) -> None:
        """Make every transition that is due, and set the timer for the next."""
        self._cancel_timer()
        if (attempt := self.attempt) is None:
            return
        check = self._check()
        while transition := check.transition(self.slot.phase, self._activation, self._fastest_eviction()):
            self._make(transition, attempt, check)
            check = self._check()
        if check.again < math.inf:
            self._timer = self._clock.call_at(check.again, self.review)
        self._show_retirement(check)
        attempt.launch.plan.runtime.policy_reviewed()

    def _check(self) -> PolicyCheck:
        node, slot, clock = self._node.context.name, self.slot, self._clock
        return PolicyCheck(node, slot.settings, slot.ad, clock.now(), clock.next_tick())

    def _fastest_eviction(self) -> Eviction | None:
        return max(self._evictions.values(), key=lambda eviction: eviction.speed, default=None)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _make(self, transition: Transition, attempt: Attempt, check: PolicyCheck) -> None:
        slot, activation = self.slot, self._activation
        if transition.eviction:
            self._evictions["policy"], activation.preempted = transition.eviction, True
            return
        eviction = self._fastest_eviction()
        why = _explained(transition.cause, eviction)
        log.info("%s: %s -> %s: %s", slot.name, slot.phase, transition.phase, why)
        if transition.phase in PREEMPTING and self._leaving_for is None:
            self._leaving_for = (activation.preempted and check.hold(activation.job, slot.name)) or eviction
        if Phase.SUSPENDED in (slot.phase, transition.phase):
            self._suspend_or_resume(transition, attempt, check.now)
        slot.move(transition.phase, check.now)
        if transition.phase is Phase.VACATING:
            activation.signalled_at = check.now
            attempt.launch.vacate(self._soft_signal())
        elif transition.phase is Phase.KILLING:
            attempt.launch.kill()
        self._listener.slot_changed()

    def _suspend_or_resume(self, transition: Transition, attempt: Attempt, now: float) -> None:
        activation, ad = self._activation, self.slot.ad
        if transition.phase is Phase.SUSPENDED:
            attempt.suspend(transition.cause)
            ad["TotalJobSuspendTime"] = parse(
                f"{round(activation.suspended_for)} + time() - EnteredCurrentActivity"
            )
            activation.job["JobState"] = "Suspended"
        else:
            if transition.phase is Phase.VACATING and "schedd" in self._evictions:
                attempt.launch.resume()  # only so that it can leave, which HTCondor does not log
            elif transition.phase is not Phase.KILLING:
                attempt.resume(transition.cause)
            activation.suspended_for += now - activation.toggled_at
            ad["TotalJobSuspendTime"] = round(activation.suspended_for)
            activation.job["JobState"] = "Running"
        activation.toggled_at = now

    def _soft_signal(self) -> int:
        job = self._activation.job
        if runs_beside_schedd(job):
            special = _SOFT_SIGNALS.get(job.integer("JobStatus"), "KillSig")
        elif self._leaving_for and self._leaving_for.holds:
            return policy.signal_number(job, "HoldKillSig") or signal.SIGTERM
        else:
            special = "RemoveKillSig"  # HTCondor's starter is not told why the job is to leave
        return policy.signal_number(job, special) or policy.signal_number(job, "KillSig") or signal.SIGTERM

    def _show_job(self, attempt: Attempt) -> None:
        job = self._activation.job
        shown: dict[str, Value | Expr] = {
            "JobId": "{}.{}".format(*attempt.job_id),
            "JobStart": int(self._activation.began),
            "TotalJobRunTime": _JOB_RUN_TIME,
        }
        for name in ("GlobalJobId", "ConcurrencyLimits"):
            if name in job and _is_small(value := job.evaluate(name)):
                shown[name] = value
        self.slot.ad.update(shown)
        self._show_retirement(self._check())

    def _show_retirement(self, check: PolicyCheck) -> None:
        promised = int(min(check.retirement(self._activation.job), 2**31))
        left = parse(f"max({{{promised} - TotalJobRunTime, 0}})") if promised else 0
        self.slot.ad["RetirementTimeRemaining"] = left

    def _show_usage(self, usage: pb.Usage) -> None:
        """Show the policy this attempt's usage, in place of what the job brought from its last."""
        job = self._activation.job
        job["ResidentSetSize"], job["MemoryUsage"] = usage.resident_kib, MEMORY_USAGE
        job["DiskUsage"] = usage.disk_kib
        job["RemoteUserCpu"], job["RemoteSysCpu"] = usage.user_cpu, usage.system_cpu
        job["CPUsUsage"] = usage.cpus
        if usage.image_kib:
            job["ImageSize"] = usage.image_kib
        self._copy_job_attributes()

    def _copy_job_attributes(self) -> None:
        names, ad = self.slot.settings.job_attributes, self.slot.ad
        for name, item in zip(names, self._activation.job.stored(map(str.lower, names)), strict=True):
            if item is not None and _is_small(item):
                ad[name] = item

    def job_changed(self, *, publish: bool = False) -> None:
        assert self.attempt is not None
        slot, usage = self.slot, self.attempt.usage
        self._activation.started = self.attempt.launch.has_started
        if usage.resident_kib or usage.disk_kib or publish or slot.settings.watches_jobs:
            self._show_usage(usage)
            self._listener.slot_measured()
        node = self._node.context.name
        if hold := limits.overuse(node, slot.ad, usage):
            self._leaving_for = self._evictions["limit"] = hold
        if self._evictions or slot.settings.watches_jobs:
            self.review()

    def may_restart(self) -> bool:
        # HTCondor asks whether the claim's age, in whole seconds, is above CLAIM_WORKLIFE.
        return not (self.slot.settings.checks_at_checkpoints and self._is_closing(self._claimed_at + 1))

    def _is_closing(self, since: float) -> bool:
        if self._evictions or self.accepted_while_draining or self.takes_no_more_jobs:
            return True
        return self._check().worklife_is_over(since)

    def job_ended(self, ended: pb.Ended) -> None:
        attempt, self.attempt = self.attempt, None
        assert attempt is not None
        self._cancel_timer()
        if ended.WhichOneof("how") is None:
            assert self._leaving_for is not None
            (ended.failed if self._leaving_for.holds else ended.evicted).CopyFrom(self._leaving_for.why)
        self.slot.show_only(self._attributes)
        ended.claim_closed = self._is_closing(self._claimed_at)
        attempt.report(pb.Report(ended=ended))
        if ended.claim_closed:
            self._close()
        else:
            self.slot.move(Phase.IDLE, self._clock.now())
            self._listener.slot_changed()

    def _close(self) -> None:
        self.slot.move(Phase.UNCLAIMED, self._clock.now())
        self.slot.show_only({})
        self._listener.claim_ended(self)


def _is_small(item: Value | Expr) -> bool:
    """Whether a job's value may go in its slot's ad. All of a node's ads travel in one message."""
    if type(item) is float or item is MEMORY_USAGE or (type(item) is int and abs(item) < 2**62):
        return True
    return not excess_in([("", item)], _LONGEST_SHOWN)


def _explained(cause: Cause | None, eviction: Eviction | None) -> str:
    if cause is not None:
        return f"{cause.rule} = {cause.expression}".removesuffix(" = ")
    return eviction.why.reason if eviction else "nothing waits for the slot any more"
