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
    """A sentence if it is too early or too late to match a deferred job; or else empty."""
    if "DeferralPrepTime" not in job or (start := job.integer("DeferralTime", -1, now=now)) < 0:
        return ""
    window = job.integer("DeferralWindow", now=now)
    lead = job.integer("DeferralPrepTime", now=now) + job.integer("ScheddInterval", now=now)
    if now < start - lead:
        return (
            f"The job is to start at {moment(start)}, in {format_duration(start - int(now))}. "
            f"It is matched {format_duration(lead)} before that."
        )
    if now >= start + window and not cron.is_scheduled(job):
        return (
            f"The job has missed its deferral_time, {moment(start)}, and its window of "
            f"{format_duration(window)}. Give it a new DeferralTime with condor_qedit, or remove it."
        )
    return ""
