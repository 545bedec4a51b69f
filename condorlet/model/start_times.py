"""Why an idle job is waiting for a time and not for a slot, in words."""

import time

from condorlet.classad import ClassAd
from condorlet.lang import cron
from condorlet.lang.durations import format_duration

_END_OF_TIME = 2**37


def moment(when: float) -> str:
    """A pool time as the user log shows it."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(min(max(when, 0), _END_OF_TIME)))


def cooling(job: ClassAd, now: float) -> str:
    """A sentence if the job is cooling down; or else empty."""
    if (until := job.integer("JobCoolDownExpiration", now=now)) < int(now):
        return ""
    return f"The job is cooling down until {moment(until)}, in {format_duration(until - int(now))}."


def deferral(job: ClassAd, now: float) -> str:
    """A sentence if a deferred job's Requirements say that it is too early or too late; or else empty."""
    if "ScheddInterval" not in job or "DeferralTime" not in job:
        return ""
    start = job.integer("DeferralTime", now=now)
    lead = job.integer("DeferralPrepTime", now=now) + job.integer("ScheddInterval", now=now)
    if (never := never_in_time(job, now)) or now >= start - lead:
        return never
    return (
        f"The job is to start at {moment(start)}, in {format_duration(start - int(now))}. "
        f"It is matched {format_duration(lead)} before that."
    )


def never_in_time(job: ClassAd, now: float) -> str:
    """A sentence if the clause that submit adds to a deferred job's Requirements will never be true."""
    if missing := [f"+{name}" for name in ("DeferralWindow", "DeferralPrepTime") if name not in job]:
        return (
            "Its start time is set as an attribute, so as in HTCondor it needs "
            f"{' and '.join(missing)} too. The commands deferral_time and cron_* give those their defaults."
        )
    start, window = job.integer("DeferralTime", -1, now=now), job.integer("DeferralWindow", now=now)
    if start >= 0 and now >= start + window and not cron.is_scheduled(job):
        return (
            f"It has missed its DeferralTime, {moment(start)}, and its window of {format_duration(window)}."
        )
    return ""
