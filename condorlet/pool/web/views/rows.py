"""A job in one line: how it stands, and why."""

import contextlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.lang.codes import JobStatus, Universe
from condorlet.lang.text import counted
from condorlet.model.job_terms import is_dag_manager
from condorlet.model.story import STATUSES
from condorlet.model.story.parts import signal_name
from condorlet.pool.web.views.viewer import Silent, Viewer
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.text import from_field
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.rpc.errors import Refused

ATTRIBUTES = (
    *(
        "ClusterId",
        "Owner",
        "JobStatus",
        "LastJobStatus",
        "Cmd",
        "Args",
        "Arguments",
        "JobBatchName",
        "QDate",
    ),
    *("RemoteHost", "NumJobStarts", "HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason"),
    *("ExitCode", "ExitSignal", "ExitBySignal", "JobSuccessExitCode", "JobUniverse", "AutoClusterId"),
    *("DAGNodeName", "DAGManJobId", "DAG_NodesTotal", "DAG_NodesDone", "DAG_NodesFailed"),
    *("ResultsWaiting", "OutputWaiting", "DeliveryError"),
)
CANNOT_RUN = "cannot run"

_MOST_ANALYSES = 20
"""How many kinds of idle job one request asks the negotiator about. The next request goes on from there."""
_VERDICT_SECONDS = 60.0


class JobRow(NamedTuple):
    id: str
    owner: str
    status: str
    """A story's status, but "succeeded" or "failed" for "completed"; or "delivering", or `CANNOT_RUN`."""
    batch: str
    command: str
    submitted: float
    starts: int
    remark: str
    delivery: str
    """What keeps its output from its owner."""
    dag: int
    """The cluster of its DAG's manager; 0 for none."""
    node: str


def needs_no_node(job: ClassAd) -> bool:
    return job.integer("JobUniverse") in (Universe.SCHEDULER, Universe.LOCAL)


def row_of(job: ClassAd) -> JobRow:
    status, remark = _standing(job)
    command = os.path.basename(job.string("Cmd"))
    if not is_dag_manager(job):
        command += f" {job.string('Arguments') or job.string('Args')}"
    elif "DAG_NodesTotal" in job and status != "held":
        done, failed, total = (job.integer(f"DAG_Nodes{word}") for word in ("Done", "Failed", "Total"))
        progress = f"{done:,} of {counted(total, 'node')} done" + f", {failed:,} failed" * bool(failed)
        remark = "; ".join(filter(None, (remark, progress)))
    is_waiting = job.boolean("ResultsWaiting") or "OutputWaiting" in job
    delivery = job.string("DeliveryError") or "it waits on the head for the submitter's machine"
    return JobRow(
        id=f"{job.integer('ClusterId')}.{job.integer('ProcId')}",
        owner=job.string("Owner"),
        status=status,
        batch=job.string("JobBatchName"),
        command=command,
        submitted=job.number("QDate"),
        starts=job.integer("NumJobStarts"),
        remark=remark,
        delivery=f"Output not yet delivered: {delivery}" * is_waiting,
        dag=job.integer("DAGManJobId"),
        node=job.string("DAGNodeName"),
    )


def _standing(job: ClassAd) -> tuple[str, str]:
    match status := job.integer("JobStatus"):
        case JobStatus.HELD:
            codes = f"{job.integer('HoldReasonCode')}/{job.integer('HoldReasonSubCode')}"
            return "held", f"{job.string('HoldReason')} (code {codes})"
        # Removing a job that has completed only takes it out of the queue.
        case JobStatus.REMOVED if job.integer("LastJobStatus") != JobStatus.COMPLETED:
            return "removed", job.string("RemoveReason")
        case JobStatus.COMPLETED | JobStatus.REMOVED:
            return _ending(job)
        case JobStatus.RUNNING if job.boolean("ResultsWaiting"):
            return "delivering", f"finished with {_ending(job)[1]}"
    return STATUSES[status], f"in {slot}" if (slot := job.string("RemoteHost")) else ""


def _ending(job: ClassAd) -> tuple[str, str]:
    if job.boolean("ExitBySignal"):
        return "failed", signal_name(job.integer("ExitSignal"))
    code = job.integer("ExitCode")
    return "succeeded" if code == job.integer("JobSuccessExitCode") else "failed", f"exit {code}"


async def queued_rows(viewer: Viewer, jobs: Sequence[ClassAd]) -> list[JobRow]:
    """The rows of jobs in the queue, with those marked that no node would take."""
    now, verdicts = liveness_time(), viewer.verdicts
    for stale in [kind for kind, (until, _) in verdicts.items() if until < now]:
        del verdicts[stale]
    kinds = [
        (viewer.name, job.integer("ClusterId"), job.integer("AutoClusterId"))
        if job.integer("JobStatus") == JobStatus.IDLE and not needs_no_node(job) and "AutoClusterId" in job
        else None
        for job in jobs
    ]
    unknown = {kind: job for kind, job in zip(kinds, jobs, strict=True) if kind and kind not in verdicts}
    with contextlib.suppress(Silent):
        for kind, job in list(unknown.items())[:_MOST_ANALYSES]:
            with contextlib.suppress(Refused):  # it has just left the queue
                analysis = await viewer.analysis(JobId(cluster=kind[1], proc=job.integer("ProcId")))
                verdict, _, cause = from_field(analysis.summary).partition("\n")
                verdicts[kind] = now + _VERDICT_SECONDS, (cause or verdict) * analysis.hopeless
    reasons = (verdicts[kind][1] if kind and kind in verdicts else "" for kind in kinds)
    return [
        row._replace(status=CANNOT_RUN, remark=reason) if reason else row
        for row, reason in zip(map(row_of, jobs), reasons, strict=True)
    ]
