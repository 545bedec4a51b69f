"""Works out from a finished job's ad what it asked for at submit, and what it needed."""

from __future__ import annotations

import math
import signal
from collections import defaultdict
from collections.abc import Iterable

from condorlet.analysis.check import attributes
from condorlet.analysis.replay.jobs import MEMORY_STEPS, History, RecordedJob
from condorlet.classad import UNDEFINED, ClassAd, Expr, as_number, encode, references, unparse
from condorlet.lang.codes import JobStatus, Overuse, Reason, Universe
from condorlet.model.outcomes import Exit, Signal

LEFT_OUT = "ReplayLeftOut"
"""The attribute in which a reader gives its own reason to leave a job out."""
FIRST_REQUESTS = "ReplayHasFirstRequests"
"""True where a reader has put back the requests as they were before any retry raised them."""


def _keys(names: str) -> frozenset[str]:
    return frozenset(names.lower().split())


_ALWAYS_KEPT = _keys(f"""
    Owner AccountingGroup AcctGroup AcctGroupUser NiceUser JobPrio ConcurrencyLimits MaxJobRetirementTime
    RequestCpus RequestMemory RequestDisk RequestGPUs RetryRequestMemory RetryRequestDisk NextRequestMemory
    MaxRequestMemory TransformOnEvict PeriodicHold PeriodicRelease PeriodicRemove PeriodicVacate OnExitHold
    OnExitRemove PeriodicHoldSubCode OnExitHoldSubCode AllowedJobDuration AllowedExecuteDuration
    {MEMORY_STEPS}
""")
_KEPT_IF_READ = _ALWAYS_KEPT | _keys("""
    Cmd Args Arguments JobBatchName DAGNodeName DAGManNodeRetry ProjectName JobMaxRetries JobSuccessExitCode
    TransferInputSizeMB x509UserProxyVOName x509UserProxyFirstFQAN ContainerImage DockerImage
""")
"""Of the attributes that HTCondor knows, those that a job has from its submit on and that start nothing."""
_NEVER_KEPT = _keys(f"ScriptedOutcomes {LEFT_OUT} {FIRST_REQUESTS}")
READ = _ALWAYS_KEPT | _keys("""
    GlobalJobId ClusterId ProcId QDate JobMaterializeDate JobUniverse JobStatus LastJobStatus NumJobStarts
    JobRunCount JobStartDate JobCurrentStartDate CompletionDate EnteredCurrentStatus LastVacateTime
    LastRemoteWallClockTime RemoteWallClockTime CommittedTime CommittedSuspensionTime RemoteUserCpu
    RemoteSysCpu MemoryUsage ResidentSetSize ResidentSetSize_RAW DiskUsage DiskUsage_RAW
    MemoryProvisioned DiskProvisioned
    ExitCode ExitSignal ExitBySignal HoldReasonCode HoldReasonSubCode LastHoldReasonCode LastHoldReasonSubCode
    VacateReasonCode VacateReasonSubCode NumVacatesByReason RetryRequestMemoryIndex RetryRequestDiskIndex
""")
"""The lower-case names of all the attributes that are read here."""

_ON_NO_NODE = (Universe.SCHEDULER, Universe.LOCAL, Universe.GRID)
_DEFAULTS = {"periodichold": False, "periodicrelease": False, "periodicremove": False, "onexithold": False}
_DEFAULTS |= {"onexitremove": True, "niceuser": False}
_BEYOND_A_SUM = (
    "LastRemoteWallClockTime",
    "JobCurrentStartDate",
    "CommittedTime",
    "NumJobStarts",
    "JobRunCount",
)
_UNKNOWN = -1
_QUANTUM = 128
"""The megabytes to which HTCondor rounds a slot up, by default."""
_LARGEST_SIZE, _LONGEST_RUN, _LATEST_DATE = 2**36, 10 * 365 * 86400, 2**33


class _LeftOut(Exception):
    """The job cannot be replayed, for the reason given."""


def history_of(ads: Iterable[ClassAd], source: str, kept: frozenset[str], by: str | None) -> History:
    """`kept` has the lower-case names of further attributes that the jobs are to keep."""
    history = History(source, [])
    shared: dict[str, ClassAd] = {}
    found: list[tuple[RecordedJob, tuple[int, int], list[str]]] = []
    seen: set[str] = set()
    sums = unstopped = 0
    for ad in ads:
        try:
            if (id := ad.string("GlobalJobId")) and id in seen:
                raise _LeftOut("listed twice")
            job, is_at_limit = _recorded(ad, kept)
        except _LeftOut as reason:
            history.left_out[str(reason)] += 1
            continue
        seen.add(id)
        unstopped += (
            not is_at_limit and 0 < math.ceil(_limit(ad, "Memory") / _QUANTUM) * _QUANTUM < job.memory
        )
        sums += not any(name in ad for name in _BEYOND_A_SUM)
        history.at_limit += is_at_limit
        category = (
            "" if by is None else value if isinstance(value := ad.evaluate(by), str) else unparse(value)
        )
        job = job._replace(ad=shared.setdefault(encode(job.ad), job.ad), category=category)
        found.append((job, (ad.integer("ClusterId"), ad.integer("ProcId")), _raised(ad)))
    jobs = _with_first_requests(found, history)
    earliest = min((job.arrival for job in jobs if job.arrival != _UNKNOWN), default=None)
    jobs = [job._replace(arrival=earliest or 0) if job.arrival == _UNKNOWN else job for job in jobs]
    order = sorted(range(len(jobs)), key=lambda index: (jobs[index].arrival, found[index][1]))
    history.requested = frozenset(
        name for name in ("memory", "disk") if any(f"Request{name}" in ad for ad in shared.values())
    )
    history.jobs = _with_requests([jobs[index] for index in order], history)
    if unstopped:
        history.notes.append(
            f"Its pool let {unstopped:,} of its jobs use more memory than the slot had. Here they are "
            "stopped, unless the config has CGROUP_MEMORY_LIMIT_POLICY = none."
        )
    if sums:
        history.notes.append(
            f"For {sums:,} of its jobs it has only RemoteWallClockTime, which is the sum of all attempts. "
            "Add LastRemoteWallClockTime if any job ran twice."
        )
    if jobs and not any(job.seconds for job in jobs):
        history.notes.append("All its run times are 0, so no policy or ladder costs more than another.")
    if earliest is None:
        history.notes.append("It has no submit times, so all its jobs arrive at once, in their order.")
    return history


def _recorded(ad: ClassAd, kept: frozenset[str]) -> tuple[RecordedJob, bool]:
    """The job, and whether it was stopped at its limit."""
    if reason := ad.string(LEFT_OUT):
        raise _LeftOut(reason)
    if ad.integer("JobUniverse") in _ON_NO_NODE:
        raise _LeftOut("took no slot, as with a DAG's manager")
    status = ad.integer("JobStatus", JobStatus.COMPLETED)
    if status not in (JobStatus.COMPLETED, JobStatus.REMOVED, JobStatus.HELD):
        raise _LeftOut("not finished")
    starts = _amount(ad, "NumJobStarts")
    if not (starts or ad.number("RemoteWallClockTime") or (starts is None and status == JobStatus.COMPLETED)):
        raise _LeftOut("never ran")
    needs = {"Memory": _memory(ad), "Disk": _amount(ad, "DiskUsage_RAW") or _amount(ad, "DiskUsage") or 0}
    ending = _ending(ad)
    if outgrown := _outgrown(ad, status, ending, needs["Memory"] or 0):
        needs[outgrown], ending = max(needs[outgrown] or 0, _limit(ad, outgrown) + 1), Exit(0)
    elif status != JobStatus.COMPLETED:
        raise _LeftOut(f"{'held' if status == JobStatus.HELD else 'removed'} before the end")
    if (memory := needs["Memory"]) is None:
        raise _LeftOut("no memory use recorded")
    seconds, disk = _last_run(ad, status), needs["Disk"] or 0
    arrival = _amount(ad, "JobMaterializeDate") or _amount(ad, "QDate")
    if max(memory, disk / 1024) > _LARGEST_SIZE or seconds > _LONGEST_RUN or (arrival or 0) > _LATEST_DATE:
        raise _LeftOut("an impossible size, time or date")
    cpu = _amount(ad, "RemoteUserCpu")
    job = RecordedJob(
        _as_submitted(ad, kept),
        seconds,
        math.ceil(memory),
        math.ceil(disk),
        None if cpu is None else cpu + (_amount(ad, "RemoteSysCpu") or 0),
        _UNKNOWN if arrival is None else arrival,
        _amount(ad, "JobCurrentStartDate") or 0,
        ending,
    )
    return job, bool(outgrown)


def _amount(ad: ClassAd, name: str) -> float | None:
    number = as_number(ad.evaluate(name)) if name in ad else None
    return number if number is not None and 0 <= number < math.inf else None


def _memory(ad: ClassAd) -> float | None:
    """The peak in MB. The schedd rounds ResidentSetSize up by as much as a quarter, and keeps it as _RAW."""
    resident = _amount(ad, "ResidentSetSize_RAW")
    exact = ad if resident is None else ClassAd({"ResidentSetSize": int(resident)}, ad)
    if (usage := _amount(exact, "MemoryUsage")) is not None:
        return usage
    return None if (resident := _amount(exact, "ResidentSetSize")) is None else resident / 1024


def _last_run(ad: ClassAd, status: int) -> float:
    began = _amount(ad, "JobCurrentStartDate")
    ended = _amount(ad, "CompletionDate") if status == JobStatus.COMPLETED else _amount(ad, "LastVacateTime")
    if (seconds := _amount(ad, "LastRemoteWallClockTime")) is None:
        if began and ended and ended >= began:
            seconds = ended - began
        elif max(ad.integer("NumJobStarts"), ad.integer("JobRunCount")) <= 1 and "RemoteWallClockTime" in ad:
            seconds = _amount(ad, "RemoteWallClockTime")
        elif not (seconds := _amount(ad, "CommittedTime")) and "RemoteWallClockTime" in ad:
            raise _LeftOut("only the sum of several runs' times recorded")
    if seconds is None:
        raise _LeftOut("no run time recorded")
    return max(seconds - ad.number("CommittedSuspensionTime"), 0)


def _ending(ad: ClassAd) -> Exit | Signal:
    if ad.boolean("ExitBySignal") and 0 < (number := ad.integer("ExitSignal")) < signal.NSIG:
        return Signal(number)
    return Exit(code % 256 or 1 if (code := ad.integer("ExitCode")) else 0)


def _limit(ad: ClassAd, resource: str) -> float:
    request = as_number(item) if not isinstance(item := ad.get(f"Request{resource}", 0), Expr) else None
    return _amount(ad, f"{resource}Provisioned") or request or 0


def _outgrown(ad: ClassAd, status: int, ending: Exit | Signal, memory: float) -> str:
    """The resource, if any, for whose overuse the job's last attempt was stopped."""
    is_full = 0 < _limit(ad, "Memory") <= memory
    if status == JobStatus.COMPLETED:
        return "Memory" if is_full and ending in (Signal(signal.SIGKILL), Exit(128 + signal.SIGKILL)) else ""
    # A hold that was released says nothing of the run that came after it.
    was_held = ad.integer("LastJobStatus", JobStatus.HELD) == JobStatus.HELD
    for start in ("Vacate", "Hold", "LastHold")[: 2 + was_held]:
        code, subcode = ad.integer(f"{start}ReasonCode"), ad.integer(f"{start}ReasonSubCode")
        if code in (Reason.JobOutOfResources, Reason.StartdHeldJob) and subcode == Overuse.DISK:
            return "Disk"
        if code == Reason.JobOutOfResources or (code == Reason.StartdHeldJob and subcode == Overuse.MEMORY):
            return "Memory"
    return "Memory" if is_full else ""


def _as_submitted(ad: ClassAd, kept: frozenset[str]) -> ClassAd:
    """The part of the ad that is to be submitted again: none of what its runs have left in it."""
    bodies = [f"transformbody_{tag}" for tag in ad.string("TransformOnEvict").lower().split()]
    pending = [*bodies, *(key for key in map(str.lower, ad) if key in _ALWAYS_KEPT or key in kept)]
    chosen: set[str] = set()
    while pending:
        key = pending.pop()
        if key in chosen or not _is_submitted(key) or (item := ad.get(key, UNDEFINED)) is UNDEFINED:
            continue
        if item is not _DEFAULTS.get(key):
            chosen.add(key)
        if isinstance(item, Expr):
            pending += references(item).my
    if not ad.string("Owner").strip():  # as when names have been blanked out before a history is shared
        chosen.discard("owner")
    return ClassAd({name: ad[name] for name in sorted(ad) if name.lower() in chosen})


def _is_submitted(key: str) -> bool:
    is_known = attributes.is_job_attribute(key) or key in attributes.OF_MACHINES or key in _NEVER_KEPT
    return key in _KEPT_IF_READ or not is_known


def _raised(ad: ClassAd) -> list[str]:
    """The requests that retry_request_memory or retry_request_disk has overwritten."""
    tally = ad.get("NumVacatesByReason")
    if "TransformOnEvict" not in ad or ad.boolean(FIRST_REQUESTS):
        return []
    stops = (Reason.JobOutOfResources, Reason.StartdHeldJob)
    was_stopped = any(tally.integer(each.name) for each in stops) if isinstance(tally, ClassAd) else False
    return [
        name
        for name in ("RequestMemory", "RequestDisk")
        if f"TransformBody_{name}" in ad and (was_stopped or f"Retry{name}Index" in ad)
    ]


def _with_first_requests(
    found: list[tuple[RecordedJob, tuple[int, int], list[str]]], history: History
) -> list[RecordedJob]:
    """Give a job whose request was raised the one with which all the others of its cluster began."""
    firsts: dict[tuple[int, str], set[int]] = defaultdict(set)
    for job, (cluster, _), raised in found:
        for name in ("RequestMemory", "RequestDisk"):
            if name not in raised and f"TransformBody_{name}" in job.ad:
                firsts[cluster, name].add(job.ad.integer(name))
    jobs, unknown = [], 0
    for job, (cluster, _), raised in found:
        known = {name: min(sizes) for name in raised if len(sizes := firsts[cluster, name]) == 1}
        unknown += len(known) < len(raised)
        jobs.append(job._replace(ad=ClassAd(known, job.ad).flattened()) if known else job)
    if unknown:
        history.notes.append(
            f"Only the last request is recorded for {unknown:,} of the jobs that were retried with a larger "
            "one. They start with it, so the recorded requests cost more in life than here."
        )
    return jobs


def _with_requests(jobs: list[RecordedJob], history: History) -> list[RecordedJob]:
    """Give a job that has no recorded request for memory the one flat request that fits all such jobs."""
    if not (lacking := [job for job in jobs if "RequestMemory" not in job.ad]):
        return jobs
    largest = max(1, *(job.memory for job in lacking))
    whose = "" if len(lacking) == len(jobs) else f" for {len(lacking):,} of its jobs"
    history.notes.append(f"It records no memory request{whose}. The largest need, {largest:,} MB, stands in.")
    ads = {id(job.ad): job.ad for job in lacking}
    filled = {key: ClassAd({"RequestMemory": largest}, ad).flattened() for key, ad in ads.items()}
    return [job._replace(ad=filled.get(id(job.ad), job.ad)) for job in jobs]
