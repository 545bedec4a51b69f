"""condor_q's default table: a line for each batch, which is a cluster or the clusters that share a name."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from condorlet.classad import ClassAd
from condorlet.commands.output.tables import Layout, date, fitted
from condorlet.lang.codes import JobStatus

BATCH_ATTRIBUTES = ["ClusterId", "ProcId", "Owner", "JobBatchName", "JobStatus", "QDate", "TotalSubmitProcs"]
BATCH_ATTRIBUTES += ["DAGManJobId", "DAG_NodesDone", "DAG_NodesTotal", "JobMaterializeNextProcId"]

_HOLD = Layout("HOLD", ">", 6)


def batch_table(jobs: Iterable[ClassAd], queued: Mapping[int, int]) -> list[str]:
    """The table's lines. `jobs` are in id order; `queued` counts each cluster's jobs, shown or not."""
    batches: dict[tuple[str, str], list[ClassAd]] = {}
    for job in jobs:
        name = job.string("JobBatchName") or f"ID: {job.integer('ClusterId')}"
        batches.setdefault((job.string("Owner"), name), []).append(job)
    rows = [[owner, f"{name} ", *_cells(members, queued)] for (owner, name), members in batches.items()]
    layouts = [
        Layout("OWNER", "<"),
        Layout("BATCH_NAME", "<", 11 if rows else 13),
        Layout("SUBMITTED", ">", 11),
        Layout("DONE", ">", 6),
        Layout("RUN ", ">", 6),
        Layout("IDLE", ">", 6),
        _HOLD,
        Layout("TOTAL", ">", 6),
        Layout("JOB_IDS", "<"),
    ]
    held = layouts.index(_HOLD)
    if rows and all(row[held] == "_" for row in rows):
        del layouts[held]
        for row in rows:
            del row[held]
    return fitted(layouts, rows)


def _cells(jobs: Sequence[ClassAd], queued: Mapping[int, int]) -> list[str]:
    managers = [job for job in jobs if "DAG_NodesTotal" in job]
    # A manager does no work itself, but one that is held stops everything.
    status = Counter(
        job.integer("JobStatus")
        for job in jobs
        if "DAG_NodesTotal" not in job or job.integer("JobStatus") == JobStatus.HELD
    )
    clusters = {job.integer("ClusterId"): job for job in jobs}
    left = {cluster: queued.get(cluster, 0) for cluster in clusters}
    total = done = 0
    for cluster, job in clusters.items():
        total += (size := max(job.integer("TotalSubmitProcs"), left[cluster]))
        done += max(job.integer("JobMaterializeNextProcId", size) - left[cluster], 0)
    submitted = jobs[0].number("QDate")
    if managers:
        done, total = (sum(job.integer(f"DAG_Nodes{word}") for job in managers) for word in ("Done", "Total"))
        jobs = [job for job in jobs if "DAGManJobId" in job] or jobs
    counts = (
        done,
        status[JobStatus.RUNNING] + status[JobStatus.TRANSFERRING_OUTPUT],
        status[JobStatus.IDLE] + status[JobStatus.SUSPENDED],
        status[JobStatus.HELD],
        total,
    )
    first, last = ((job.integer("ClusterId"), job.integer("ProcId")) for job in (jobs[0], jobs[-1]))
    return [date(submitted), *(str(n or "_") for n in counts), id_range(first, last)]


def id_range(first: tuple[int, int], last: tuple[int, int]) -> str:
    start = "{}.{}".format(*first)
    if first == last:
        return start
    return f"{start}-{last[1]}" if first[0] == last[0] else "{} ... {}.{}".format(start, *last)
