"""Events as HTCondor's user log spells them. Other programs parse this text."""

import functools
import math
import re
import time
from collections.abc import Callable, Iterator

from condorlet.classad import ERROR, UNDEFINED, ClassAd, literal, references, unparse
from condorlet.lang.codes import Reason
from condorlet.model.job_terms import is_spooled, runs_beside_schedd, shadow_of
from condorlet.model.transfer.spooled import user_logs
from condorlet.proto.claims_pb2 import Exit
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import from_field, to_field
from condorlet.runtime.daemon.advertiser import sinful
from condorlet.schedd.userlog import outbox, spooled_logs

_UNITS = {"Disk": "Disk (KB)", "Memory": "Memory (MB)"}
_FIRST_VACATE_CODE = 1000
_STARTERS_OWN = (Reason.ScratchDirError, Reason.SuccessfulCheckpoint)
"""The vacate codes that HTCondor's starter reports as errors."""
_TIMES = {"TimeExecute (s)": "ActivationExecutionDuration", "TimeSlotBusy (s)": "ActivationDuration"}
_NOTES = frozenset(
    {"submiteventnotes", "submiteventusernotes", "submiteventnotesattrs", "dagnodename", "jobbatchname"}
)
_SPOOLED_NAMES, _SPOOLED_CHARACTERS = 100, 1 << 16
"""The most that a spooled job may choose for one event, since its log takes the head's time and disk."""
_BREAKS = re.compile(r"\r\n|[\0\n\r]")
_Entry = tuple[int, str]


def names_a_log(job: ClassAd) -> bool:
    return "UserLog" in job or "DAGManNodesLog" in job


def log_paths(job: ClassAd) -> list[str]:
    """The files in which the job's events go. A spooled job's go in no file: it gets keys in their place."""
    if not names_a_log(job):
        return []
    paths = user_logs(job)
    if not is_spooled(job):
        return paths
    key_of = outbox.key_of if shadow_of(job) else spooled_logs.key_of
    return [key_of(job, path) for path in paths]


def nodes_log(job: ClassAd) -> str | None:
    """Which of `log_paths` is only DAGMan's, if any is."""
    own = log_paths(ClassAd({"DAGManNodesLog": ""}, job)) if "UserLog" in job else []
    return next((path for path in log_paths(job) if path not in own), None)


@functools.lru_cache(4)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def entry(
    code: int, id: tuple[int, int], when: float, body: str, stamp: Callable[[int], str] = _stamp
) -> str:
    return f"{code:03} ({id[0]:03}.{id[1]:03}.000) {stamp(int(when))} {body}...\n"


def one_line(text: str) -> str:
    """A user's text on one line, so that it can neither end an entry nor forge another."""
    return _BREAKS.sub(" ", text.rstrip("\r\n"))


def submitted(what: str, job: ClassAd, address: str, now: float) -> str:
    """The body of a Job's or a Cluster's submit event. Notes in the form of an ad displace the plain ones."""
    head = f"{what} submitted from host: {sinful(address)}\n"
    if not job.may_have(_NOTES):
        return head
    named = chosen_values(job, f"{job.string('SubmitEventNotesAttrs')} DAGNodeName JobBatchName", now)
    notes = [
        unparse(named) if len(named) else job.string("SubmitEventNotes"),
        job.string("SubmitEventUserNotes"),
    ]
    return head + "".join(f"    {one_line(note)}\n" for note in notes if note)


def cluster_removed(jobs: int) -> str:
    return f"Cluster removed\n\tMaterialized {jobs} jobs from 0 items.\tComplete\n"


def chosen_values(job: ClassAd, names: str, now: float) -> ClassAd:
    """The values of those of the named attributes that have one."""
    most, room = (_SPOOLED_NAMES, _SPOOLED_CHARACTERS) if is_spooled(job) else (None, math.inf)
    values = ClassAd()
    for name in _attribute_names(names)[:most]:
        if (value := job.evaluate(name, None, now)) is not UNDEFINED and value is not ERROR:
            if (room := room - len(name) - len(unparse(value))) < 0:
                break
            values[name] = value
    return values


def _attribute_names(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[A-Za-z_]\w*", text, re.ASCII)))


def slot_properties(job: ClassAd, slot: ClassAd, scratch: str) -> list[str]:
    """The execute event's lines beyond the slot's size: ulog_execute_attrs, and what those refer to."""
    lines = [f"CondorScratchDir = {unparse(from_field(scratch))}"] if scratch else []
    if asked := job.string("UserLogExecuteEventAttrs"):
        names = {name.lower() for name in _attribute_names(asked) if name in slot}
        names = names.union(*(references(literal(slot[name]), slot).my for name in names))
        lines += [f"{name} = {unparse(value)}" for name, value in slot.items() if name.lower() in names]
    return [to_field(one_line(line)) for line in lines]


def entries(job: ClassAd, event: JobEvent) -> Iterator[_Entry]:
    """The code and the body of each entry for an event that has been applied to the job."""
    reason, address = one_line(from_field(event.reason)), sinful(event.address)
    match event.kind:
        case JobEvent.SUBMITTED:
            yield 0, submitted("Job", job, event.address, event.time)
        case JobEvent.EXECUTING:
            yield 1, f"Job executing on host: {address}\n{'' if runs_beside_schedd(job) else _slot(event)}"
        case JobEvent.EVICTED:
            yield from _evicted(job, event, reason)
        case JobEvent.TERMINATED:
            yield 5, _terminated(job, event)
        case JobEvent.MEASURED if not runs_beside_schedd(job):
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
            yield 9, "Job was aborted.\n" + (reason and f"\t{reason}\n")
        case JobEvent.SUSPENDED:
            yield 10, "Job was suspended.\n\tNumber of processes actually suspended: 1\n"
        case JobEvent.RESUMED:
            yield 11, "Job was unsuspended.\n"
        case JobEvent.HELD:
            reason = reason or "Reason unspecified"
            yield 12, f"Job was held.\n\t{reason}\n\tCode {event.code} Subcode {event.subcode}\n"
        case JobEvent.RELEASED:
            yield 13, "Job was released.\n" + (reason and f"\t{reason}\n")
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
            host = f"\tTransferring to host: {address}\n" if job.get("TransferringInput") is True else ""
            yield 40, f"{reason}\n{host}"


def _slot(event: JobEvent) -> str:
    lines = {name.lower(): f"{name} = {_amount(amount)}" for name, amount in event.provisioned.items()}
    for line in event.properties:
        lines.setdefault(line.partition(" ")[0].lower(), from_field(line))
    return f"\tSlotName: {event.slot}\n" + "".join([f"\t{lines[name]}\n" for name in sorted(lines)])


def _evicted(job: ClassAd, event: JobEvent, reason: str) -> Iterator[_Entry]:
    usage, codes = event.usage, f"Code {event.code} Subcode {event.subcode}"
    spent = _cpu("Run", usage.user_cpu, usage.system_cpu) + _bytes("Run", usage.bytes_out, usage.bytes_in)
    if event.code == Reason.JobShouldRequeue:
        how = f"{_exit(event.exit)}\t{reason}\n"
        yield 4, f"Job was evicted.\n\t(0) Job terminated and was requeued\n{spent}{how}"
    elif runs_beside_schedd(job):
        yield 4, f"Job was evicted.\n\t(0) CPU times\n{spent}"
    else:
        if (
            event.code < _FIRST_VACATE_CODE or event.code in _STARTERS_OWN
        ) and event.cause.daemon != "schedd":
            # The starter has one code for a file that cannot be sent, whichever way.
            code = Reason.TransferInputError if event.code == Reason.TransferOutputError else event.code
            error = reason.removeprefix(f"Error from {event.slot}: ")
            yield (
                21,
                f"Error from starter on {event.slot}:\n\t{error}\n\tCode {code:d} Subcode {event.subcode}\n",
            )
        head = f"Job was evicted. {codes}" if event.code else "Job was evicted."
        yield 4, f"{head}\n\t(0) CPU times\n{spent}\tReason: {reason}\n{_resources(job, event)}"


def _terminated(job: ClassAd, event: JobEvent) -> str:
    usage = event.usage
    return (
        f"Job terminated.\n{_exit(event.exit)}"
        + _cpu("Run", usage.user_cpu, usage.system_cpu)
        + _cpu("Total", job.number("CumulativeRemoteUserCpu"), job.number("CumulativeRemoteSysCpu"))
        + _bytes("Run", usage.bytes_out, usage.bytes_in)
        + _bytes("Total", job.integer("BytesSent"), job.integer("BytesRecvd"))
        + (_resources(job, event) if event.attempt and not runs_beside_schedd(job) else "")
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
    """The table of what the run used, asked for and got. Sizes are peaks over all of the job's runs."""
    used = {"Disk": str(job.integer("DiskUsage_RAW"))}
    if "ResidentSetSize" in job:
        used["Memory"] = str(_mib(job.integer("ResidentSetSize_RAW")))
    if "CpusUsage" in job:
        used["Cpus"] = f"{cpus:.2f}" if (cpus := job.number("CpusUsage")) % 1 else f"{cpus:.0f}"
    rows, requested, provisioned = [], event.requested, event.provisioned
    for name, size in provisioned.items():
        assigned = job.string(f"Assigned{name}") if size else ""
        request = _amount(requested[name]) if name in requested else ""
        cells = (used.get(name, ""), request, _amount(size), assigned and one_line(unparse(assigned)))
        rows.append((_UNITS.get(name, name), *cells))
    # HTCondor logs a rule's vacate as it orders it, when it has times only from an earlier run.
    if (
        event.code not in (Reason.JobPolicyVacate, Reason.SystemPolicyVacate)
        or job.integer("NumJobStarts") > 1
    ):
        rows += [(label, str(job.integer(name)), "", "", "") for label, name in _TIMES.items() if name in job]
    return _table(*rows)


@functools.lru_cache(64)
def _table(*resources: tuple[str, ...]) -> str:
    """Readers find the columns by where the header's words end. Whole numbers align with fractions."""
    if not resources:
        return ""
    labels, *numbers, assigned = zip(*sorted(resources, key=lambda row: row[0].lower()), strict=True)
    width = max(20, *(len(label.partition(" ")[0]) + 8 for label in labels))
    columns = [
        ["Partitionable Resources", *(f"   {label:{width}}" for label in labels)],
        [":"] * (len(labels) + 1),
    ]
    for heading, cells in zip(("Usage", "Request", "Allocated"), numbers, strict=True):
        gap = "   " if any("." in cell for cell in cells) else ""
        column = [heading, *(cell + gap if cell.isdecimal() else cell for cell in cells)]
        columns.append([cell.rjust(max(8, *map(len, column))) for cell in column])
    columns[0][0] = columns[0][0].ljust(width + 3)
    columns.append(["Assigned" if any(assigned) else "", *assigned])
    return "".join(f"\t{' '.join(row)}\n" for row in zip(*columns, strict=True))


def _mib(kib: int) -> int:
    return (kib + 1023) // 1024


def _amount(amount: float) -> str:
    return str(int(amount)) if amount.is_integer() else str(amount)
