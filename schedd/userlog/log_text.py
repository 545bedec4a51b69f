"""Events as HTCondor's user log spells them. Other programs parse this text."""

import functools
import re
import time
from collections import defaultdict
from collections.abc import Iterator

from condorlet.classad import ClassAd, unparse
from condorlet.lang.codes import Reason
from condorlet.model.job_terms import is_spooled
from condorlet.model.transfer.spooled import user_logs
from condorlet.proto.claims_pb2 import Exit
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import from_field
from condorlet.runtime.daemon.advertiser import sinful
from condorlet.schedd.job import split_key
from condorlet.schedd.userlog import spooled_logs

_UNITS = {"Disk": "Disk (KB)", "Memory": "Memory (MB)"}
_FIRST_VACATE_CODE = 1000
_BREAKS = re.compile(r"\r\n|[\0\n\r]")
_Entry = tuple[int, str]


def names_a_log(job: ClassAd) -> bool:
    return "UserLog" in job or "DAGManNodesLog" in job


def log_paths(job: ClassAd) -> list[str]:
    """The files in which the job's events go. A spooled job's go in no file: it gets keys in their place."""
    if not names_a_log(job):
        return []
    paths = user_logs(job)
    return [spooled_logs.key_of(job, path) for path in paths] if is_spooled(job) else paths


def add_entries(logs: defaultdict[str, list[str]], key: int, job: ClassAd, event: JobEvent) -> None:
    """Add, under each of the job's logs, the text for an event that has been applied to the job."""
    if paths := log_paths(job):
        for code, body in _entries(job, event):
            text = _entry(code, *split_key(key), event.time, body)
            for path in paths:
                logs[path].append(text)


def cluster_submitted_text(cluster: int, now: float, address: str) -> str:
    return _entry(35, cluster, -1, now, f"Cluster submitted from host: {sinful(address)}\n")


def cluster_removed_text(cluster: int, now: float, jobs: int) -> str:
    return _entry(
        36, cluster, -1, now, f"Cluster removed\n\tMaterialized {jobs} jobs from 0 items.\tComplete\n"
    )


def _entry(code: int, cluster: int, proc: int, when: float, body: str) -> str:
    return f"{code:03} ({cluster:03}.{proc:03}.000) {_stamp(int(when))} {body}...\n"


@functools.lru_cache(4)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def _line(text: str) -> str:
    """A user's text on one line, so that it can neither end an entry nor forge another."""
    return _BREAKS.sub(" ", text.rstrip("\r\n"))


def _entries(job: ClassAd, event: JobEvent) -> Iterator[_Entry]:
    reason, address = _line(from_field(event.reason)), sinful(event.address)
    match event.kind:
        case JobEvent.SUBMITTED:
            notes = [job.string("SubmitEventNotes"), job.string("SubmitEventUserNotes")]
            lines = "".join(f"    {_line(note)}\n" for note in notes if note)
            yield 0, f"Job submitted from host: {address}\n{lines}"
        case JobEvent.EXECUTING:
            amounts = event.provisioned
            sizes = "".join([f"\t{name} = {_amount(amounts[name])}\n" for name in sorted(amounts)])
            yield 1, f"Job executing on host: {address}\n\tSlotName: {event.slot}\n{sizes}"
        case JobEvent.EVICTED:
            yield from _evicted(job, event, reason)
        case JobEvent.TERMINATED:
            yield 5, _terminated(job, event)
        case JobEvent.MEASURED:
            resident = job.integer("ResidentSetSize")
            yield (
                6,
                (
                    f"Image size of job updated: {job.integer('ImageSize')}\n"
                    f"\t{_mib(resident)}  -  MemoryUsage of job (MB)\n"
                    f"\t{resident}  -  ResidentSetSize of job (KB)\n"
                ),
            )
        case JobEvent.REMOVED:
            yield 9, f"Job was aborted.\n\t{reason}\n"
        case JobEvent.SUSPENDED:
            yield 10, "Job was suspended.\n\tNumber of processes actually suspended: 1\n"
        case JobEvent.RESUMED:
            yield 11, "Job was unsuspended.\n"
        case JobEvent.HELD:
            yield 12, f"Job was held.\n\t{reason}\n\tCode {event.code} Subcode {event.subcode}\n"
        case JobEvent.RELEASED:
            yield 13, f"Job was released.\n\t{reason}\n"
        case JobEvent.DISCONNECTED:
            yield (
                22,
                (
                    f"Job disconnected, attempting to reconnect\n    {reason}\n"
                    f"    Trying to reconnect to {event.slot} {address}\n"
                ),
            )
        case JobEvent.RECONNECTED:
            yield (
                23,
                (
                    f"Job reconnected to {event.slot}\n"
                    f"    startd address: {address}\n    starter address: {address}\n"
                ),
            )
        case JobEvent.LOST:
            yield (
                24,
                (
                    f"Job reconnection failed\n    {reason}\n"
                    f"    Can not reconnect to {event.slot}, rescheduling job\n"
                ),
            )
        case JobEvent.SKIPPED:
            yield 46, "Dataflow job was skipped.\n"
        case JobEvent.TRANSFER:
            yield 40, f"{reason}\n"


def _evicted(job: ClassAd, event: JobEvent, reason: str) -> Iterator[_Entry]:
    codes = f"Code {event.code} Subcode {event.subcode}"
    if event.code < _FIRST_VACATE_CODE and event.cause.daemon != "schedd":
        yield 21, f"Error from starter on {event.slot}:\n\t{reason}\n\t{codes}\n"
    usage = event.usage
    spent = _cpu("Run", usage.user_cpu, usage.system_cpu) + _bytes("Run", usage.bytes_out, usage.bytes_in)
    if event.code == Reason.JobShouldRequeue:
        head, tail = "\n\t(0) Job terminated and was requeued", f"{_exit(event.exit)}\t{reason}\n"
    else:
        head, tail = f" {codes}\n\t(0) CPU times", f"\tReason: {reason}\n"
    yield 4, f"Job was evicted.{head}\n{spent}{tail}{_resources(job, event)}"


def _terminated(job: ClassAd, event: JobEvent) -> str:
    usage, exit = event.usage, event.exit
    how = f"signal {exit.signal}" if exit.WhichOneof("status") == "signal" else f"exit-code {exit.code}"
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event.time))
    return (
        f"Job terminated.\n{_exit(exit)}"
        + _cpu("Run", usage.user_cpu, usage.system_cpu)
        + _cpu("Total", job.number("CumulativeRemoteUserCpu"), job.number("CumulativeRemoteSysCpu"))
        + _bytes("Run", usage.bytes_out, usage.bytes_in)
        + _bytes("Total", job.integer("BytesSent"), job.integer("BytesRecvd"))
        + f"{_resources(job, event)}\n\tJob terminated of its own accord at {when} with {how}.\n"
    )


def _exit(exit: Exit) -> str:
    if exit.WhichOneof("status") == "signal":
        return f"\t(0) Abnormal termination (signal {exit.signal})\n\t(0) No core file\n"
    return f"\t(1) Normal termination (return value {exit.code})\n"


def _cpu(span: str, user: float, system: float) -> str:
    return (
        f"\t\tUsr {_duration(user)}, Sys {_duration(system)}  -  {span} Remote Usage\n"
        f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} Local Usage\n"
    )


def _duration(seconds: float) -> str:
    whole = int(seconds) if 0 < seconds < 2**31 else 0
    return f"{whole // 86400} {whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def _bytes(span: str, sent: int, received: int) -> str:
    return f"\t{sent}  -  {span} Bytes Sent By Job\n\t{received}  -  {span} Bytes Received By Job\n"


def _resources(job: ClassAd, event: JobEvent) -> str:
    usage = event.usage
    used: dict[str, object] = {"Disk": usage.disk_kib, "Memory": _mib(usage.resident_kib)}
    if seconds := job.number("LastRemoteWallClockTime"):
        used["Cpus"] = f"{(usage.user_cpu + usage.system_cpu) / seconds:.2f}"
    rows, requested, provisioned = [], event.requested, event.provisioned
    for name in sorted(provisioned):
        size = provisioned[name]
        assigned = job.string(f"Assigned{name}") if size else ""
        request = _amount(requested[name]) if name in requested else ""
        label = f"   {_UNITS.get(name, name)}"
        rows.append(
            (label, str(used.get(name, "")), request, _amount(size), assigned and _line(unparse(assigned)))
        )
    return _table(*rows)


@functools.lru_cache(64)
def _table(*resources: tuple[str, str, str, str, str]) -> str:
    rows = [("Partitionable Resources", "Usage", "Request", "Allocated", "Assigned"), *resources]
    if not any(row[4] for row in rows[1:]):
        rows[0] = (*rows[0][:4], "")
    # Readers find the columns by where the header's words end.
    a, b, c, d = (max(8, *(len(row[column]) for row in rows)) for column in range(4))
    return "".join(f"\t{r[0]:<{a}} : {r[1]:>{b}} {r[2]:>{c}} {r[3]:>{d}} {r[4]}\n" for r in rows)


def _mib(kib: int) -> int:
    return (kib + 1023) // 1024


def _amount(amount: float) -> str:
    return str(int(amount)) if amount.is_integer() else str(amount)
