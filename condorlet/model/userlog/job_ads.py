"""Pieces jobs' ads together from their user log, for `condor_history -userlog` and `condor_q -userlog`."""

import re
import time

from condorlet.classad import ClassAd
from condorlet.lang.codes import JobStatus, Reason
from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.event_types import JobEventType as Kind
from condorlet.model.userlog.reader import UserLog

ENDS_OF_A_RUN: dict[int, JobStatus] = {
    Kind.JOB_TERMINATED: JobStatus.COMPLETED,
    Kind.JOB_ABORTED: JobStatus.REMOVED,
    Kind.JOB_HELD: JobStatus.HELD,
    Kind.JOB_RELEASED: JobStatus.IDLE,
    Kind.JOB_EVICTED: JobStatus.IDLE,
    Kind.SHADOW_EXCEPTION: JobStatus.IDLE,
    Kind.JOB_RECONNECT_FAILED: JobStatus.IDLE,
}
"""The events after which a job does not run, each with the status that it then has."""
_STATUS_AFTER: dict[int, JobStatus] = {
    Kind.EXECUTE: JobStatus.RUNNING,
    Kind.JOB_UNSUSPENDED: JobStatus.RUNNING,
    Kind.JOB_SUSPENDED: JobStatus.SUSPENDED,
    **ENDS_OF_A_RUN,
}
_COPIED: dict[int, str] = {
    Kind.SUBMIT: "SubmitHost",
    Kind.EXECUTE: "ExecuteHost:StartdIpAddr ExecuteHost:RemoteHost",
    Kind.JOB_TERMINATED: "ReturnValue:ExitCode TerminatedBySignal:ExitSignal",
    Kind.JOB_ABORTED: "Reason:RemoveReason",
    Kind.JOB_HELD: "HoldReason HoldReasonCode HoldReasonSubCode",
    Kind.JOB_RELEASED: "Reason:ReleaseReason",
    Kind.JOB_EVICTED: "Reason:LastVacateReason",
    Kind.SHADOW_EXCEPTION: "Message:LastVacateReason",
    Kind.JOB_RECONNECT_FAILED: "Reason:LastVacateReason",
    Kind.IMAGE_SIZE: "Size:ImageSize ResidentSetSize",
}
"""The event's attributes that the job takes, with the job's name for one after a colon."""
_COUNTS = "LastJobStatus JobPrio ImageSize LastSuspensionTime CompletionDate NumJobStarts TotalSuspensions"
_SECONDS = "LocalUserCpu LocalSysCpu RemoteUserCpu RemoteSysCpu RemoteWallClockTime"
_TRIGGER = frozenset({"triggereventtypenumber", "triggereventtypename"})


def jobs_in_log(path: str, reader: str, now: float) -> list[ClassAd]:
    """The jobs whose submit events are in the log, by id. A log names no owner, so it is the `reader`."""
    shared = ClassAd({"MyType": "Job", "TargetType": "Machine", "UserLog": path, "Owner": reader})
    shared.update({"Cmd": "???", "ServerTime": int(now), "JobStatus": JobStatus.IDLE, "NumSystemHolds": 0})
    shared.update(dict.fromkeys(_COUNTS.split(), 0) | dict.fromkeys(_SECONDS.split(), 0.0))
    jobs: dict[tuple[int, int], ClassAd] = {}
    previous: dict[tuple[int, int], tuple[str, ...]] = {}
    year = time.localtime(now).tm_year
    with UserLog(path) as log:
        for entry in log.all_events():
            id, (event, when) = (entry.cluster, entry.proc), event_ad(entry, year)
            if entry.kind == Kind.SUBMIT:
                jobs[id] = ClassAd({"ClusterId": id[0], "ProcId": id[1], "QDate": when}, shared)
                jobs[id]["GlobalJobId"] = f"localhost#{id[0]}.{id[1]}#{when}"
                jobs[id]["EnteredCurrentStatus"] = when
            elif id not in jobs:
                continue
            if entry.kind == Kind.JOB_AD_INFORMATION:
                # It repeats the attributes of the event before it, beside those of the job.
                jobs[id].update(event.only(frozenset(event.own_keys()).difference(previous[id], _TRIGGER)))
            else:
                _apply(jobs[id], entry.kind, event, when)
                previous[id] = event.own_keys()
    return [jobs[id] for id in sorted(jobs)]


def _apply(job: ClassAd, kind: int, event: ClassAd, when: int) -> None:
    for names in _COPIED.get(kind, "").split():
        if (value := event.get(names.partition(":")[0])) is not None:
            job[names.rpartition(":")[2]] = value
    before = job.integer("JobStatus")
    if kind in _STATUS_AFTER:
        job.update({"LastJobStatus": before, "JobStatus": _STATUS_AFTER[kind], "EnteredCurrentStatus": when})
    match kind:
        case Kind.EXECUTE:
            job.update({"JobCurrentStartDate": when, "NumJobStarts": job.integer("NumJobStarts") + 1})
        case Kind.IMAGE_SIZE:
            job["ProportionalSetSize"] = event.integer("ProportionalSetSize", -1)
        case Kind.JOB_SUSPENDED:
            job.update({"LastSuspensionTime": when, "TotalSuspensions": job.integer("TotalSuspensions") + 1})
        case Kind.JOB_EVICTED | Kind.JOB_RECONNECT_FAILED:
            job["LastVacateTime"] = when
        case Kind.JOB_HELD:
            if before != JobStatus.IDLE:
                job.update({"LastVacateTime": when, "LastVacateReason": event.string("HoldReason")})
            if event.integer("HoldReasonCode") != Reason.UserRequest:
                job["NumSystemHolds"] = job.integer("NumSystemHolds") + 1
        case Kind.JOB_TERMINATED:
            _terminated(job, event, when)


def _terminated(job: ClassAd, event: ClassAd, when: int) -> None:
    job.update({"CompletionDate": when, "ExitBySignal": not event.boolean("TerminatedNormally")})
    if "RemoteHost" in job:
        job["LastRemoteHost"] = job["RemoteHost"]
        job.discard("RemoteHost")
    if "JobCurrentStartDate" in job:
        job["LastRemoteWallClockTime"] = seconds = float(when - job.integer("JobCurrentStartDate"))
        job["RemoteWallClockTime"] = job.number("RemoteWallClockTime") + seconds
    for span, prefix in (("Run", "Last"), ("Total", "")):
        for place in ("Local", "Remote"):
            times = re.findall(r"(\d{1,9}) (\d\d):(\d\d):(\d\d)", event.string(f"{span}{place}Usage"))
            for mode, fields in zip(("User", "Sys"), times, strict=False):
                days, hours, minutes, seconds = map(float, fields)
                job[f"{prefix}{place}{mode}Cpu"] = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
