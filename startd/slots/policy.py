"""Machine policy: what should happen to a slot's job now, why, and when to look again."""

import math
import signal
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr, as_number, is_true, literal, next_change, parse
from condorlet.lang.codes import Reason
from condorlet.model.causes import because, printable
from condorlet.proto.claims_pb2 import Interruption
from condorlet.proto.common_pb2 import Cause
from condorlet.startd.slots.settings import Settings
from condorlet.startd.slots.states import Phase

_PAUSE = 1.0
"""Seconds that the policy leaves a job alone after it arrives, is suspended or is resumed."""


class Speed(IntEnum):
    """How much time a job is given to leave."""

    RETIRE = 0
    """The job has its retirement time, and then leaves as for VACATE."""
    VACATE = 1
    """The job has its soft signal and vacate time, if WANT_VACATE allows."""
    SIGNAL = 2
    """The job has its soft signal and vacate time."""
    KILL = 3


class Eviction(NamedTuple):
    """A request to end a claim and its job."""

    speed: Speed
    why: Interruption
    holds: bool = False


def make_eviction(speed: Speed, code: Reason, reason: str, cause: Cause) -> Eviction:
    return Eviction(speed, Interruption(reason=printable(reason), code=code, cause=cause))


@dataclass
class Activation:
    """What the policy knows of one job's time on a claim, which HTCondor calls an activation."""

    job: ClassAd
    began: float
    started: bool = False
    """Whether the job's process has been started."""
    suspended_for: float = 0.0
    """The seconds that the job was suspended, not counting a suspension that still lasts."""
    toggled_at: float = -math.inf
    """When the job was last suspended or resumed."""
    signalled_at: float = math.inf
    preempted: bool = False
    """PREEMPT has been true. That cannot be undone."""
    suspended_by_command: bool = False
    """Then only condor_continue lets the job go on."""


class Transition(NamedTuple):
    """A slot's next move. It may leave the phase as it is and only add an eviction."""

    phase: Phase
    cause: Cause | None = None
    eviction: Eviction | None = None


@dataclass
class PolicyCheck:
    """One evaluation of a slot's policy. If nothing is to be done now, `again` says when that may change."""

    node: str
    settings: Settings
    slot: ClassAd
    now: float
    tick: float
    """When to look again at an expression whose next change cannot be worked out."""
    again: float = field(default=math.inf, init=False)

    def is_owner(self) -> bool:
        return self._watch_and_test("IS_OWNER", None)

    def transition(
        self, phase: Phase, activation: Activation, eviction: Eviction | None
    ) -> Transition | None:
        """The next move of a slot that has a job. `eviction` is the fastest one asked for."""
        if phase is Phase.KILLING:
            return None
        if eviction and eviction.speed is Speed.KILL:
            return Transition(Phase.KILLING)
        if phase is Phase.VACATING:
            return self._while_vacating(activation)
        if eviction and (eviction.speed > Speed.RETIRE or self._has_retired(phase, activation)):
            soft = eviction.speed is Speed.SIGNAL or self._test("WANT_VACATE", activation.job)
            return Transition(Phase.VACATING if soft else Phase.KILLING)
        working = Phase.RETIRING if eviction else Phase.BUSY
        if phase not in (working, Phase.SUSPENDED):
            return Transition(working)
        # A policy that is true from the outset would otherwise evict and rematch as fast as it can.
        if self.settings.watches_jobs and activation.started and self._has_come(activation.began + _PAUSE):
            return self._while_working(phase, working, activation)
        return None

    def hold(self, job: ClassAd, slot_name: str) -> Eviction | None:
        """What WANT_HOLD makes of a job that PREEMPT is evicting."""
        if not self._test("WANT_HOLD", job):
            return None
        reason = self.settings.rules["WANT_HOLD_REASON"].evaluate(self.slot, job, self.now)
        if not isinstance(reason, str) or not reason:
            reason = (
                "The startd put this job on hold.  (At preemption time, WANT_HOLD evaluated to true: "
                f"WANT_HOLD = {self.settings.rules['WANT_HOLD']})"
            )
        why = Interruption(
            reason=printable(f"Error from {slot_name}: {reason}"),
            code=Reason.StartdHeldJob,
            subcode=int(min(max(self._number("WANT_HOLD_SUBCODE", job), -(2**31)), 2**31 - 1)),
            cause=self._cause("WANT_HOLD", job),
        )
        return Eviction(Speed.VACATE, why, holds=True)

    def worklife_is_over(self, claimed_at: float) -> bool:
        """Whether a claim whose job has ended should take no other."""
        worklife = self._number("CLAIM_WORKLIFE", None, default=-1)
        return 0 <= worklife <= self.now - claimed_at

    def _number(self, rule: str, job: ClassAd | None, default: float = 0) -> float:
        value = as_number(self.settings.rules[rule].evaluate(self.slot, job, self.now))
        return default if value is None or math.isnan(value) else value

    def retirement(self, job: ClassAd) -> float:
        """The seconds of running that a job is promised. It may ask for less."""
        machine = self._seconds("MaxJobRetirementTime", job)
        return max(
            min(machine, job.number("MaxJobRetirementTime", machine, target=self.slot, now=self.now)), 0
        )

    def _while_working(self, phase: Phase, working: Phase, activation: Activation) -> Transition | None:
        job, suspended = activation.job, phase is Phase.SUSPENDED
        # As in HTCondor, a job that the machine would rather suspend is preempted only once suspended.
        would_suspend = not suspended and self._watch_and_test("WANT_SUSPEND", job)
        if not would_suspend and not activation.preempted and self._watch_and_test("PREEMPT", job):
            cause = self._cause("PREEMPT", job)
            eviction = make_eviction(
                Speed.RETIRE, Reason.StartdPreemptExpression, "PREEMPT expression evaluated to True", cause
            )
            return Transition(phase, cause, eviction)
        rule = "CONTINUE" if suspended else "SUSPEND"
        # SUSPEND and CONTINUE can both be true, and must not spin.
        if (
            (suspended or would_suspend)
            and not activation.suspended_by_command
            and self._watch_and_test(rule, job)
            and self._has_come(activation.toggled_at + _PAUSE)
        ):
            return Transition(working if suspended else Phase.SUSPENDED, self._cause(rule, job))
        return None

    def _while_vacating(self, activation: Activation) -> Transition | None:
        if self._watch_and_test("KILL", activation.job):
            return Transition(Phase.KILLING, self._cause("KILL", activation.job))
        left = self.retirement(activation.job) - (
            activation.signalled_at - activation.began - activation.suspended_for
        )
        return (
            Transition(Phase.KILLING)
            if self._has_come(activation.signalled_at + self._vacate_time(activation.job, left))
            else None
        )

    def _has_retired(self, phase: Phase, activation: Activation) -> bool:
        """Whether to begin vacating, which must be over when the retirement time is."""
        paused = phase is Phase.SUSPENDED
        ran = (activation.toggled_at if paused else self.now) - activation.began - activation.suspended_for
        left = self.retirement(activation.job) - ran
        if left > 0 and self._watch_and_test("WANT_VACATE", activation.job):
            left -= self._vacate_time(activation.job, left)
        return left <= 0 if paused else self._has_come(self.now + left)

    def _vacate_time(self, job: ClassAd, retirement_left: float) -> float:
        """The seconds that a job has to vacate. More than the machine gives comes out of its retirement."""
        machine = self._seconds("MachineMaxVacateTime", job)
        asked = job.number("JobMaxVacateTime", job.number("KillSigTimeout", machine), now=self.now)
        return max(min(asked, max(machine, retirement_left)), 0)

    def _has_come(self, moment: float) -> bool:
        # Sums of times round, and a timer must find that its own moment has come.
        if moment > self.now + 1e-3:
            self.again = min(self.again, moment)
            return False
        return True

    def _seconds(self, attribute: str, job: ClassAd) -> float:
        expr = self.slot.get(attribute)
        if isinstance(expr, Expr):
            # Its truth stays the same while its value moves, so ask about the value.
            value = expr.evaluate(self.slot, job, self.now)
            self._watch(_differs(expr, literal(value)), job)
        seconds = self.slot.number(attribute, target=job, now=self.now)
        return 0 if math.isnan(seconds) else seconds

    def _test(self, rule: str, job: ClassAd | None) -> bool:
        return is_true(self.settings.rules[rule].evaluate(self.slot, job, self.now))

    def _watch_and_test(self, rule: str, job: ClassAd | None) -> bool:
        self._watch(self.settings.rules[rule], job)
        return self._test(rule, job)

    def _watch(self, expr: Expr, job: ClassAd | None) -> None:
        change = next_change(expr, self.slot, job, self.now)
        self.again = min(self.again, self.tick if change is None else change)

    def _cause(self, rule: str, job: ClassAd) -> Cause:
        return because(self.node, rule, self.settings.rules[rule], self.slot, job, self.now)


def _differs(expr: Expr, value: Expr) -> Expr:
    return parse(f"({expr}) =!= {value}")


def signal_number(job: ClassAd, attribute: str) -> int | None:
    """A signal that the job names, as 15, "15", "TERM" or "SIGTERM"."""
    name = str(job.evaluate(attribute)).upper()
    if name.isdecimal():
        return int(name) if 0 < int(name) < signal.NSIG else None
    return signal.Signals.__members__.get("SIG" + name.removeprefix("SIG"))
