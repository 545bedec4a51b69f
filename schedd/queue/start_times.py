"""When an idle job may start: its cron schedule, its cool-downs, and the pause between two starts."""

import math
from typing import NamedTuple

from condorlet.classad import ClassAd, as_number
from condorlet.lang import cron
from condorlet.lang.config import Config
from condorlet.model.causes import because
from condorlet.model.start_times import moment
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent

ATTRIBUTES = frozenset(
    name.lower() for name in ("IsNoopJob", "JobCoolDownExpiration", *(f.attribute for f in cron.FIELDS))
)
"""A job that has none of these wants a slot as soon as it is idle."""

_LONGEST = 2**31


class CoolDown(NamedTuple):
    seconds: int
    cause: Cause

    def begin(self, job: ClassAd, now: float) -> JobEvent:
        """Write the cool-down into the job's ad. Returns the event for its story."""
        job["NumJobCoolDowns"] = job.integer("NumJobCoolDowns") + 1
        job["JobCoolDownExpiration"] = until = int(now) + self.seconds
        reason = f"it cools down until {moment(until)}"
        return JobEvent(kind=JobEvent.DEFERRED, time=now, reason=reason, cause=self.cause)


class StartRules:
    """What the config says about making jobs wait."""

    def __init__(self, config: Config) -> None:
        self._on_vacate = config.expr_if_sound("SYSTEM_ON_VACATE_COOL_DOWN")
        self._shortest = config.integer("SYSTEM_COOLDOWN_DURATION", 20)
        self._on_failure = config.integer("SCHEDULER_UNIVERSE_COOL_DOWN_DURATION", 300)
        self._longest_delay = config.integer("MAX_NEXT_JOB_START_DELAY", 600) or _LONGEST
        self.burst = max(config.integer("JOB_START_COUNT", 1), 1)
        self.burst_delay = config.integer("JOB_START_DELAY", 0)

    def after_vacate(self, job: ClassAd, now: float) -> CoolDown | None:
        if (
            self._on_vacate is None
            or not (asked := as_number(self._on_vacate.evaluate(job, None, now)) or 0) >= 1
        ):
            return None
        cause = because("schedd", "SYSTEM_ON_VACATE_COOL_DOWN", self._on_vacate, job, None, now)
        return CoolDown(max(int(min(asked, _LONGEST)), self._shortest), cause)

    def after_failure(self, job: ClassAd) -> CoolDown | None:
        """For a scheduler universe job that has exited with another code than 0."""
        if self._on_failure <= 0 or job.boolean("DisableCoolDown"):
            return None
        knob = "SCHEDULER_UNIVERSE_COOL_DOWN_DURATION"
        return CoolDown(self._on_failure, Cause(daemon="schedd", rule=knob, expression=str(self._on_failure)))

    def delay_after(self, job: ClassAd, slot: ClassAd | None, now: float) -> int:
        return min(job.integer("NextJobStartDelay", target=slot, now=now), self._longest_delay)


class Throttle:
    """The pause before the schedd's next start: NextJobStartDelay, and JOB_START_DELAY after each burst."""

    def __init__(self) -> None:
        self.until = math.inf
        """When the present pause ends; infinity if there is none."""
        self._in_burst = 0

    @property
    def is_paused(self) -> bool:
        return self.until < math.inf

    def started(self, rules: StartRules, job: ClassAd, slot: ClassAd | None, now: float) -> None:
        self._in_burst = (self._in_burst + 1) % rules.burst
        if (delay := max(rules.delay_after(job, slot, now), 0 if self._in_burst else rules.burst_delay)) > 0:
            self.until = now + delay

    def expire(self, now: float) -> bool:
        """True if that ends a pause."""
        if is_over := self.until <= now:
            self.until = math.inf
        return is_over


def next_time(job: ClassAd, now: float) -> tuple[int, str] | None:
    """An idle cron job's new DeferralTime; None while it has one that is neither used nor missed.

    With it comes a line for its story, which tells only of the first time in a row that it misses.
    Raises BadSchedule.
    """
    last_end = job.number("JobCurrentStartDate") + job.number("LastRemoteWallClockTime")
    due = job.integer("DeferralTime", now=now) if "deferraltime" in job.own_keys() else 0
    is_unused = due > min(last_end, now)
    if is_unused and now < _window_end(job, now):
        return None
    schedule = cron.schedule_of(job)
    when = schedule.after(now)
    fields = " ".join(job.string(field.attribute, "*") for field in cron.FIELDS)
    line = f'its schedule "{fields}" is next due at {moment(when)}'
    if not is_unused:
        return when, line
    is_first = due <= schedule.after(min(max(job.number("EnteredCurrentStatus"), 0), now))
    return when, f"it had no slot at {moment(due)}; {line}" if is_first else ""


def standing(job: ClassAd, now: float) -> tuple[bool, float]:
    """Whether an idle job may be matched now, and when to look at it again."""
    if now < (cooled := job.integer("JobCoolDownExpiration", now=now) + 1):
        return False, cooled
    return True, _window_end(job, now) if cron.is_scheduled(job) else math.inf


def _window_end(job: ClassAd, now: float) -> int:
    """The first second at which the job has missed its DeferralTime."""
    return job.integer("DeferralTime", now=now) + max(job.integer("DeferralWindow", now=now), 0) + 1
