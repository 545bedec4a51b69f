"""A job's life: which event may follow which status, and what each writes into the job's ad.

    IDLE --placed--> RUNNING --terminated--> COMPLETED
      ^                | ^ |
      +--evicted, lost-+ | +--suspended, resumed--> SUSPENDED
      |                  |
      +--released-- HELD <--held-- (idle, running or suspended)        (any) --removed--> REMOVED

A hold or a removal takes effect at once, while the job's attempt may take a while to end. So an
attempt's events can also arrive when the job is held, removed or idle again, and then leave its status alone.

A job that has a shadow stays RUNNING when it terminates, with no attempt, until its results are delivered.
If that fails it is held, and a release makes it RUNNING again.
"""

import math
import signal
from collections.abc import Callable

from condorlet.classad import UNDEFINED, ClassAd
from condorlet.lang.codes import JobStatus, Reason, Universe
from condorlet.model.job_terms import MEMORY_USAGE, RESULTS_WAITING, note_placement, runs_beside_schedd
from condorlet.proto.claims_pb2 import Exit, Usage
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import from_field
from condorlet.runtime.daemon.advertiser import sinful

IDLE, RUNNING, SUSPENDED = JobStatus.IDLE, JobStatus.RUNNING, JobStatus.SUSPENDED
HELD, REMOVED, COMPLETED = JobStatus.HELD, JobStatus.REMOVED, JobStatus.COMPLETED

_UNMOVED: dict[int, int] = {status: status for status in JobStatus}
_WINDING_DOWN: dict[int, int] = {HELD: HELD, REMOVED: REMOVED, IDLE: IDLE}
_BACK_TO_IDLE = _WINDING_DOWN | {RUNNING: IDLE, SUSPENDED: IDLE}

TRANSITIONS: dict[JobEvent.Kind, dict[int, int]] = {
    JobEvent.SUBMITTED: _UNMOVED,
    JobEvent.PLACED: _WINDING_DOWN | {IDLE: RUNNING},
    JobEvent.EXECUTING: _WINDING_DOWN | {RUNNING: RUNNING, SUSPENDED: SUSPENDED},
    JobEvent.SUSPENDED: _WINDING_DOWN | {RUNNING: SUSPENDED, SUSPENDED: SUSPENDED},
    JobEvent.RESUMED: _WINDING_DOWN | {SUSPENDED: RUNNING, RUNNING: RUNNING},
    JobEvent.EVICTED: _BACK_TO_IDLE,
    JobEvent.LOST: _BACK_TO_IDLE,
    JobEvent.TERMINATED: dict.fromkeys((RUNNING, SUSPENDED, IDLE, HELD), COMPLETED),
    JobEvent.HELD: dict.fromkeys((IDLE, RUNNING, SUSPENDED, HELD), HELD),
    JobEvent.RELEASED: {HELD: IDLE},
    JobEvent.REMOVED: dict.fromkeys((IDLE, RUNNING, SUSPENDED, HELD, COMPLETED), REMOVED),
    JobEvent.DISCONNECTED: _UNMOVED,
    JobEvent.RECONNECTED: _UNMOVED,
    JobEvent.MEASURED: _UNMOVED,
    JobEvent.TRANSFER: _UNMOVED,
    JobEvent.CHECKPOINTED: _UNMOVED,
    JobEvent.EDITED: _UNMOVED,
    JobEvent.DEFERRED: _UNMOVED,
    JobEvent.SKIPPED: _UNMOVED,
    JobEvent.DELIVERED: dict.fromkeys((RUNNING, HELD), COMPLETED),
}

NOOP = "CondorletNoop"
"""Whether IsNoopJob was true when it was last edited."""

FIXED = frozenset(
    {"clusterid", "procid", "owner", "user", "jobstatus", "mytype", "targettype", "globaljobid"}
)
"""The attributes, in lower case, that nothing a user writes may change once a job is queued."""

_BEFORE_DELIVERY = (JobEvent.TERMINATED, JobEvent.RELEASED)
_MEASURED = ("ImageSize", "ResidentSetSize", "DiskUsage")
_REASON_NAMES = {int(reason): reason.name for reason in Reason} | {1000: "VacateBase"}
_OF_A_VACATE = frozenset({"vacatereason", "vacatereasoncode", "vacatereasonsubcode"})
_OF_A_RUN = (
    "ShadowBday",
    "StartdIpAddr",
    "RemoteSlotID",
    "UncommittedSuspensionTime",
    "JobLastCheckpointTime",
)
_OF_A_TRANSFER = ("TransferringInput", "TransferringOutput", "TransferQueued")


def allows(status: int, kind: JobEvent.Kind) -> bool:
    return status in TRANSITIONS[kind]


def apply(ad: ClassAd, event: JobEvent, last_status: int = 0) -> tuple[int, int]:
    """Write the event into the job's ad. Returns the job's status before and after.

    A hold or a removal that ends a run is recorded as an eviction and then that event. To policy the job was
    never idle in between, so the second is given the `last_status` from before the first.
    """
    before = ad.integer("JobStatus")
    after = TRANSITIONS[event.kind][before]
    if effect := _EFFECTS.get(event.kind):
        effect(ad, event)
    if event.kind in _BEFORE_DELIVERY and RESULTS_WAITING in ad:
        after, ad["TransferringOutput"] = RUNNING, True
    if after != before:
        last = last_status or before
        ad.update({"JobStatus": after, "LastJobStatus": last, "EnteredCurrentStatus": int(event.time)})
    return before, after


def note_usage(ad: ClassAd, before: Usage, usage: Usage) -> None:
    """Take in an attempt's latest figures. Sizes are peaks over all of the job's attempts."""
    peaks = {"ResidentSetSize": usage.resident_kib, "ImageSize": usage.image_kib, "DiskUsage": usage.disk_kib}
    for name, size in peaks.items():
        if size > ad.integer(f"{name}_RAW"):
            ad[name] = ad[f"{name}_RAW"] = size
    ad.update({"ResidentSetSize": ad.integer("ResidentSetSize"), "MemoryUsage": MEMORY_USAGE})
    ad.update({"RemoteUserCpu": usage.user_cpu, "RemoteSysCpu": usage.system_cpu})
    ad.update({"BlockReads": usage.blocks_read, "BlockReadKbytes": usage.blocks_read // 2})
    ad.update({"BlockWrites": usage.blocks_written, "BlockWriteKbytes": usage.blocks_written // 2})
    _add(ad, "CumulativeRemoteUserCpu", usage.user_cpu - before.user_cpu)
    _add(ad, "CumulativeRemoteSysCpu", usage.system_cpu - before.system_cpu)


def note_exit(ad: ClassAd, exit: Exit) -> None:
    by_signal = exit.WhichOneof("status") == "signal"
    ad["ExitBySignal"] = by_signal
    # As in HTCondor, the other of the two keeps what an earlier run left in it.
    ad["ExitSignal" if by_signal else "ExitCode"] = exit.signal if by_signal else exit.code
    if _is_of_scheduler_universe(ad):
        if not by_signal:
            ad["ExitStatus"] = exit.code
    elif by_signal:
        name = signal.strsignal(exit.signal) if 0 < exit.signal < signal.NSIG else None
        ad["ExitReason"] = f"died on signal {exit.signal} ({name or 'Unknown signal'})"
    if exit.core_dumped or "JobCoreDumped" in ad:
        ad["JobCoreDumped"] = exit.core_dumped


def note_noop(ad: ClassAd, now: float) -> None:
    """IsNoopJob has been edited. HTCondor 25.14 evaluates it only then, and so never for a submit."""
    ad[NOOP] = ad.boolean("IsNoopJob", now=now)


def noop_exit(ad: ClassAd, now: float) -> Exit:
    """How a noop job is said to have ended. As in HTCondor, its log tells that, and its ad does not."""
    if "NoopJobExitCode" not in ad and (number := ad.integer("NoopJobExitSignal", now=now) % 128):
        return Exit(signal=number)
    return Exit(code=ad.integer("NoopJobExitCode", now=now) % 256)


def note_vacate(ad: ClassAd, event: JobEvent) -> int:
    """Write why a run was cut short. Returns the VacateReasonCode."""
    reason, code, subcode = from_field(event.reason), event.code, event.subcode
    is_ordered = code in (Reason.JobPolicyVacate, Reason.SystemPolicyVacate)
    if not runs_beside_schedd(ad):
        ad["LastVacateTime"] = int(event.time)
        if event.cause.daemon == "schedd" and event.cause.expression and not is_ordered:
            # A rule has held or removed the job, and the node was told only to let it go.
            reason, code, subcode = "Claim deactivated", Reason.ClaimDeactivated, 0
    ad.update({"VacateReason": reason, "VacateReasonCode": code, "VacateReasonSubCode": subcode})
    return code


def is_vacate(event: JobEvent) -> bool:
    """Whether the end of a run counts as a vacate. HTCondor finds a missing Iwd before it takes the slot."""
    return not event.HasField("exit") and event.code != Reason.IwdError


def round_sizes(ad: ClassAd) -> None:
    """Round the sizes in an ad that a person wrote, and keep the exact ones as `_RAW`."""
    for name in (*_MEASURED, "ExecutableSize"):
        if type(size := ad.get(name)) is int:
            ad.update({name: _rounded(size), f"{name}_RAW": size})


def _rounded(size: int) -> int:
    """The size rounded up to a quarter of its order of magnitude, so that similar jobs match alike."""
    if size <= 0:
        return size
    step: float = 10 ** max(int(math.log10(size / 5) + 1), 0) / 4
    return math.ceil(math.ceil(size / step) * step)


def count(ad: ClassAd, name: str) -> None:
    ad[name] = ad.integer(name) + 1


def count_reason(ad: ClassAd, name: str, code: int, suffix: str = "") -> None:
    """Raise NumHolds or NumVacates, and its tally by reason."""
    count(ad, name + suffix)
    earlier = ad.get(f"{name}ByReason{suffix}")
    tally = earlier.copy() if isinstance(earlier, ClassAd) else ClassAd()
    count(tally, reason := _REASON_NAMES.get(code, Reason.Unspecified.name))
    if name == "NumVacates" and code in (Reason.TransferInputError, Reason.TransferOutputError):
        count(tally, f"{reason}Cedar")  # the protocol that failed
    ad[f"{name}ByReason{suffix}"] = tally


def _is_of_scheduler_universe(ad: ClassAd) -> bool:
    return ad.integer("JobUniverse") == Universe.SCHEDULER and runs_beside_schedd(ad)


def _add(ad: ClassAd, name: str, amount: float) -> None:
    ad[name] = round(ad.number(name) + amount, 6)


def _move(ad: ClassAd, name: str, to: str) -> None:
    if (value := ad.get(name)) is not None:
        ad[to] = value
        ad.discard(name)


def _placed(ad: ClassAd, event: JobEvent) -> None:
    note_placement(ad, event.slot, event.provisioned, event.time)
    ad.update({"RemoteUserCpu": 0.0, "RemoteSysCpu": 0.0})
    if "RemoteHost" in ad:
        ad["StartdIpAddr"] = sinful(event.address)
    if ad.may_have(_OF_A_VACATE):
        for name in _OF_A_VACATE:
            ad.discard(name)


def _executing(ad: ClassAd, event: JobEvent) -> None:
    count(ad, "NumJobStarts")


def _left_slot(ad: ClassAd, event: JobEvent) -> None:
    """What every end of an attempt records."""
    if ad.integer("LastSuspensionTime"):
        ad["LastSuspensionTime"] = 0
    seconds = float(max(int(event.time) - ad.integer("JobCurrentStartDate"), 0))
    ad["LastRemoteWallClockTime"] = seconds
    if seconds and "RemoteHost" in ad and not event.usage.HasField("cpus"):
        ad["CpusUsage"] = (event.usage.user_cpu + event.usage.system_cpu) / seconds
    _add(ad, "RemoteWallClockTime", seconds)
    _add(ad, "CumulativeSlotTime", seconds * ad.number("MachineAttrSlotWeight0", 1.0))
    _move(ad, "RemoteHost", "LastRemoteHost")
    _move(ad, "PublicClaimId", "LastPublicClaimId")
    for name in _OF_A_RUN + _OF_A_TRANSFER if "TransferQueued" in ad else _OF_A_RUN:
        ad.discard(name)
    ad["CurrentHosts"] = 0
    # In HTCondor, policy reads exact figures while a job runs, and rounded ones afterwards.
    for name in _MEASURED:
        if size := ad.integer(f"{name}_RAW"):
            ad[name] = _rounded(size)


def _evicted(ad: ClassAd, event: JobEvent) -> None:
    _left_slot(ad, event)
    if event.code == Reason.JobShouldRequeue:
        if not _is_of_scheduler_universe(ad):
            ad["RequeueReason"] = from_field(event.reason)
    elif is_vacate(event):
        count_reason(ad, "NumVacates", note_vacate(ad, event))


def _terminated(ad: ClassAd, event: JobEvent) -> None:
    ad["CompletionDate"] = int(event.time)
    if not event.attempt:
        return  # a noop job
    if "RemoteHost" in ad:
        _resumed(ad, event)
        _add(ad, "CommittedSlotTime", _commit(ad, event.time) * ad.number("MachineAttrSlotWeight0", 1.0))
        ad["TerminationPending"] = True
    _left_slot(ad, event)


def _commit(ad: ClassAd, now: float) -> int:
    """Count the time since the run's start or its last checkpoint as well spent. Returns its seconds."""
    seconds = max(int(now) - max(ad.integer("JobCurrentStartDate"), ad.integer("JobLastCheckpointTime")), 0)
    ad["CommittedTime"] = ad.integer("CommittedTime") + seconds
    if suspended := ad.integer("UncommittedSuspensionTime"):
        ad["CommittedSuspensionTime"] = ad.integer("CommittedSuspensionTime") + suspended
        ad["UncommittedSuspensionTime"] = 0
    return seconds


def _held(ad: ClassAd, event: JobEvent) -> None:
    ad.update(
        {
            "HoldReason": from_field(event.reason),
            "HoldReasonCode": event.code,
            "HoldReasonSubCode": event.subcode,
        }
    )
    count_reason(ad, "NumHolds", event.code)
    if not event.attempt and event.code in (Reason.Unspecified, Reason.InvalidCronSettings):
        count(ad, "NumSystemHolds")
    by_the_shadow = event.attempt or (
        ad.integer("JobStatus") in (RUNNING, SUSPENDED) and event.cause.expression
    )
    if not by_the_shadow or _is_of_scheduler_universe(ad):
        _move(ad, "ReleaseReason", "LastReleaseReason")


def _end_hold(ad: ClassAd) -> None:
    for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
        _move(ad, name, f"Last{name}")


def _released(ad: ClassAd, event: JobEvent) -> None:
    _end_hold(ad)
    if event.reason:
        ad["ReleaseReason"] = from_field(event.reason)


def _removed(ad: ClassAd, event: JobEvent) -> None:
    _end_hold(ad)
    if event.reason:
        ad["RemoveReason"] = from_field(event.reason)
    ad["JobAbortEventLogged"] = 1


def _delivered(ad: ClassAd, event: JobEvent) -> None:
    _end_hold(ad)
    for name in (RESULTS_WAITING, "TransferringOutput"):
        ad.discard(name)


def _suspended(ad: ClassAd, event: JobEvent) -> None:
    count(ad, "TotalSuspensions")
    ad["LastSuspensionTime"] = int(event.time)


def _resumed(ad: ClassAd, event: JobEvent) -> None:
    if since := ad.integer("LastSuspensionTime"):
        for name in ("CumulativeSuspensionTime", "UncommittedSuspensionTime"):
            ad[name] = ad.integer(name) + int(event.time) - since
        ad["LastSuspensionTime"] = 0


def _disconnected(ad: ClassAd, event: JobEvent) -> None:
    ad["JobDisconnectedDate"] = ad["LastJobLeaseRenewal"] = int(event.time)
    ad["JobCurrentReconnectAttempt"] = 1
    count(ad, "TotalJobReconnectAttempts")


def _reconnected(ad: ClassAd, event: JobEvent) -> None:
    ad.discard("JobDisconnectedDate")
    ad["JobCurrentReconnectAttempt"] = UNDEFINED
    count(ad, "NumJobReconnects")


def _lost(ad: ClassAd, event: JobEvent) -> None:
    ad.discard("JobDisconnectedDate")
    _evicted(ad, event)


def _checkpointed(ad: ClassAd, event: JobEvent) -> None:
    if ad.boolean("SuccessCheckpointExitBySignal"):
        ad.update({"ExitBySignal": True, "ExitSignal": ad.integer("SuccessCheckpointExitSignal")})
    else:
        ad.update({"ExitBySignal": False, "ExitCode": ad.integer("SuccessCheckpointExitCode")})
    _commit(ad, event.time)
    ad["CheckpointNumber"] = ad.integer("CheckpointNumber", -1) + 1
    ad["JobLastCheckpointTime"] = int(event.time)


_EFFECTS: dict[JobEvent.Kind, Callable[[ClassAd, JobEvent], None]] = {
    JobEvent.PLACED: _placed,
    JobEvent.EXECUTING: _executing,
    JobEvent.EVICTED: _evicted,
    JobEvent.LOST: _lost,
    JobEvent.TERMINATED: _terminated,
    JobEvent.HELD: _held,
    JobEvent.RELEASED: _released,
    JobEvent.REMOVED: _removed,
    JobEvent.SUSPENDED: _suspended,
    JobEvent.RESUMED: _resumed,
    JobEvent.DISCONNECTED: _disconnected,
    JobEvent.RECONNECTED: _reconnected,
    JobEvent.CHECKPOINTED: _checkpointed,
    JobEvent.DELIVERED: _delivered,
}
