"""Event 028, which follows another event and repeats it as attributes, beside chosen ones of the job."""

import time

from condorlet.classad import ClassAd, unparse
from condorlet.lang.codes import JobStatus, Universe
from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event
from condorlet.schedd.userlog.log_text import chosen_values, one_line

_SCALARS = (bool, int, float, str)
_BY_THE_SHADOW = (JobEventType.JOB_EVICTED, JobEventType.JOB_TERMINATED)


def follows(job: ClassAd, code: int) -> bool:
    """Whether an event gets one. HTCondor logs a node's error or a local job's start without it."""
    is_local_start = code == JobEventType.EXECUTE and job.integer("JobUniverse") == Universe.LOCAL
    return not (is_local_start or code == JobEventType.REMOTE_ERROR)


def body(text: str, code: int, id: tuple[int, int], names: str, job: ClassAd, now: float) -> str:
    """What follows the event with this text. Only attributes that have a plain value appear."""
    trigger = Event(code, *id, 0, text.removesuffix("...\n"))
    ad, _ = event_ad(trigger, time.localtime(now).tm_year)
    ad["EventTime"] = f"{ad.string('EventTime')}.{int(now % 1 * 1000):03}"
    chosen = chosen_values(_as_the_writer_has_it(job, code), names, now)
    ad.update({name: value for name, value in chosen.items() if type(value) in _SCALARS})
    ad["EventTypeNumber"], ad["TriggerEventTypeNumber"] = JobEventType.JOB_AD_INFORMATION, code
    ad["TriggerEventTypeName"] = f"ULOG_{JobEventType(code).name}"
    lines = (f"{name} = {one_line(unparse(ad[name]))}\n" for name in sorted(ad, key=str.lower))
    return f"Job ad information event triggered.\n{''.join(lines)}"


def _as_the_writer_has_it(job: ClassAd, kind: int) -> ClassAd:
    """HTCondor's shadow logs a run's start and its end before the queue has taken them in."""
    if job.integer("JobUniverse") == Universe.SCHEDULER or "JobRunCount" not in job:
        return job
    if kind == JobEventType.EXECUTE:
        return ClassAd({"NumJobStarts": job.integer("NumJobStarts") - 1}, job)
    if kind not in _BY_THE_SHADOW:
        return job
    view = ClassAd({"JobStatus": JobStatus.RUNNING}, job)
    view["RemoteWallClockTime"] = job.number("RemoteWallClockTime") - job.number("LastRemoteWallClockTime")
    if "LastRemoteHost" in job:
        view["RemoteHost"] = job["LastRemoteHost"]
    return view
