"""The tables of condor_q and condor_history that give each job a line."""

import os
from collections import Counter
from collections.abc import Callable, Sequence

from condorlet.classad import ClassAd, as_number
from condorlet.commands.output.tables import Column, Layout, attribute, date, duration
from condorlet.lang.codes import JobStatus, Universe

ACTIVE = (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT, JobStatus.SUSPENDED)

_LETTERS: dict[int, str] = dict(zip(JobStatus, ["I", "R", "X", "C", "H", " >", "S"], strict=True))
_DEPTH = "CondorletDagDepth"
_UNIVERSES = {int(u): "VM" if u is Universe.VM else u.name.title() for u in Universe if not u.is_obsolete}


def id_column(jobs: Sequence[ClassAd]) -> Column:
    """The column of job ids, with their dots under one another."""
    left = max(4, len(str(max((job.integer("ClusterId") for job in jobs), default=0))))
    return Column(
        Layout(" ID", "<", left + 4),
        "ClusterId ProcId",
        lambda job, _: f"{job.integer('ClusterId'):{left}}.{job.integer('ProcId')}",
    )


def _status(job: ClassAd, now: float) -> str:
    status = job.integer("JobStatus")
    if status in ACTIVE:
        if job.boolean("TransferringOutput"):
            return " >"
        if job.boolean("TransferringInput"):
            return "<"
    letter = _LETTERS.get(status, "?")
    return f"{letter[0]}c" if job.integer("JobCoolDownExpiration") > now else letter


def _size(job: ClassAd, now: float) -> str:
    megabytes = as_number(job.evaluate("MemoryUsage", None, now))
    return f"{job.number('ImageSize') / 1024 if megabytes is None else megabytes:.1f}"


def _command(job: ClassAd, _now: float) -> str:
    if description := job.string("JobDescription"):
        return f"({description})"
    return f"{os.path.basename(job.string('Cmd'))} {job.string('Arguments') or job.string('Args')}"


def _present_run(job: ClassAd, now: float) -> float:
    if job.boolean("ResultsWaiting"):
        return 0
    began = job.number("ShadowBday") or job.number("JobCurrentStartDate")
    return max(now - began, 0) if began and job.integer("JobStatus") in ACTIVE else 0


def _run_time(job: ClassAd, now: float) -> float:
    return job.number("LastRemoteWallClockTime") if job.boolean("ResultsWaiting") else _present_run(job, now)


def _hold_codes(job: ClassAd, _now: float) -> str:
    subcode = job.integer("HoldReasonSubCode")
    return f"{job.integer('HoldReasonCode'):4}" + (f"/{subcode}" if subcode else "")


def in_dag_order(jobs: Sequence[ClassAd]) -> list[ClassAd]:
    """The jobs with each DAG manager followed by its nodes, which are marked with their depth."""
    clusters = {job.integer("ClusterId") for job in jobs}
    below: dict[int, list[ClassAd]] = {}
    for job in jobs:
        manager = job.integer("DAGManJobId")
        is_shown = manager in clusters and manager < job.integer("ClusterId")
        below.setdefault(manager if is_shown else 0, []).append(job)
    ordered, rest = [], [(job, 0) for job in reversed(below.pop(0, []))]
    while rest:
        job, depth = rest.pop()
        job[_DEPTH] = max(depth, 1)
        ordered.append(job)
        rest += [(node, depth + 1) for node in reversed(below.pop(job.integer("ClusterId"), []))]
    return ordered


def _node_or_owner(job: ClassAd, _now: float) -> str:
    node = job.string("DAGNodeName")
    return f"{' ' * job.integer(_DEPTH, 1)}|-{node}" if node else job.string("Owner")


def _date(heading: str, align: str, name: str) -> Column:
    def cell(job: ClassAd, now: float) -> str:
        stamp = job.number(name, now=now)
        return date(stamp) if stamp > 0 else ""

    return Column(Layout(heading, align, 11), name, cell)


def _time(heading: str, reads: str, seconds: Callable[[ClassAd, float], float]) -> Column:
    return Column(Layout(heading, ">", 12), reads, lambda job, now: duration(seconds(job, now)))


_RUN_READS = "JobStatus ShadowBday JobCurrentStartDate ResultsWaiting LastRemoteWallClockTime"

OWNER = Column(Layout("OWNER", "<", 14), "Owner", lambda job, _: job.string("Owner")[:14])
NODE_OR_OWNER = Column(Layout("OWNER/NODENAME", "<", 17), "Owner DAGNodeName DAGManJobId", _node_or_owner)
RUN_TIME = _time("RUN_TIME", _RUN_READS, _run_time)
CUMULATIVE_TIME = _time(
    "RUN_TIME",
    f"{_RUN_READS} RemoteWallClockTime",
    lambda job, now: job.number("RemoteWallClockTime") + _present_run(job, now),
)
CPU_TIME = _time("CPU_TIME", "RemoteUserCpu", lambda job, _: job.number("RemoteUserCpu"))

_SUBMITTED = _date("SUBMITTED", ">", "QDate")
_STATUS = Column(
    Layout("ST", "<"), "JobStatus TransferringInput TransferringOutput JobCoolDownExpiration", _status
)
_COMMAND = Column(Layout("CMD", "<"), "Cmd Args Arguments JobDescription", _command)


def standard_columns(time: Column) -> list[Column]:
    """The columns of `condor_q -nobatch` that follow the id and the owner."""
    size = Column(Layout("SIZE", ">"), "MemoryUsage ImageSize", _size)
    return [_SUBMITTED, time, _STATUS, attribute("PRI", "<", 3, "JobPrio", "0"), size, _COMMAND]


def running_columns(time: Column) -> list[Column]:
    return [_SUBMITTED, time, attribute("HOST(S)", "<", 0, "RemoteHost")]


HELD_COLUMNS = [
    _date("HELD_SINCE", "<", "EnteredCurrentStatus"),
    Column(Layout("CODE/SUB", "<"), "HoldReasonCode HoldReasonSubCode", _hold_codes),
    attribute("HOLD_REASON", "<", 0, "HoldReason"),
]

IDLE_COLUMNS = [
    Column(
        Layout("UNIVERSE", "<"), "JobUniverse", lambda job, _: _UNIVERSES.get(job.integer("JobUniverse"), "?")
    ),
    attribute("CPUS", ">", 5, "RequestCpus"),
    attribute("MEMORY", ">", 0, "RequestMemory"),
    attribute("STARTS", ">", 0, "JobRunCount", "0"),
    attribute("LAST_HOST", "<", 0, "LastRemoteHost", "undefined"),
]

HISTORY_COLUMNS = [
    Column(
        Layout(" ID", "<", 12),
        "ClusterId ProcId",
        lambda job, _: f"{job.integer('ClusterId')}.{job.integer('ProcId')}",
    ),
    OWNER,
    _SUBMITTED,
    _time("RUN_TIME  ", "RemoteWallClockTime", lambda job, _: job.number("RemoteWallClockTime")),
    _STATUS,
    _date("COMPLETED", ">", "CompletionDate"),
    _COMMAND,
]


def totals(whose: str, count: Counter[int]) -> str:
    """One "Total for" line. `count` has the number of jobs in each status."""
    running = count[JobStatus.RUNNING] + count[JobStatus.TRANSFERRING_OUTPUT]
    return (
        f"Total for {whose}: {count.total()} jobs; {count[JobStatus.COMPLETED]} completed, "
        f"{count[JobStatus.REMOVED]} removed, {count[JobStatus.IDLE]} idle, {running} running, "
        f"{count[JobStatus.HELD]} held, {count[JobStatus.SUSPENDED]} suspended"
    )
