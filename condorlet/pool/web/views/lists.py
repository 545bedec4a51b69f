"""Lists of jobs: the queue, the history, and a search of both."""

import re
from typing import NamedTuple

from condorlet.classad import unparse
from condorlet.pool.web.views.rows import ATTRIBUTES, JobRow, queued_rows, row_of
from condorlet.pool.web.views.viewer import Viewer
from condorlet.proto.common_pb2 import JobId, Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from condorlet.proto.text import to_field

ROWS = 200
"""How many jobs one page lists."""
_ROWS_OF_BOTH = 50

_COMPLETED = "(JobStatus == 4 || JobStatus == 3 && LastJobStatus =?= 4)"
_UNSUCCESSFUL = "(ExitBySignal =?= true || (ExitCode ?: 0) != (JobSuccessExitCode ?: 0))"
STATUS_FILTERS = {
    "idle": "JobStatus == 1",
    "running": "(JobStatus == 2 || JobStatus == 6) && ResultsWaiting =!= true",
    "suspended": "JobStatus == 7",
    "held": "JobStatus == 5",
    "delivering": "JobStatus == 2 && ResultsWaiting =?= true",
    "completed": _COMPLETED,
    "succeeded": f"{_COMPLETED} && !{_UNSUCCESSFUL}",
    "failed": f"{_COMPLETED} && {_UNSUCCESSFUL}",
    "removed": "JobStatus == 3 && LastJobStatus =!= 4",
}
_ONLY_IN_THE_QUEUE = ("idle", "running", "suspended", "held", "delivering")
_ID = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")


class Filter(NamedTuple):
    """The fields are named as in a page's address."""

    q: str = ""
    """A job's id, a cluster, an owner, or part of the name of a batch, a DAG's node or a program."""
    owner: str = ""
    status: str = ""

    def terms(self) -> list[str]:
        terms = [STATUS_FILTERS[self.status]] if self.status else []
        if self.owner:
            terms.append(f"Owner =?= {unparse(self.owner)} || AccountingGroup =?= {unparse(self.owner)}")
        id, part = _ID.fullmatch(self.q), unparse(re.escape(self.q))
        if id and id[2]:
            terms.append(f"ClusterId == {int(id[1])} && ProcId == {int(id[2])}")
        elif id:
            number = int(id[1])
            terms.append(f'ClusterId == {number} || DAGManJobId =?= {number} || JobBatchName =?= "{id[1]}"')
        elif self.q:
            program = unparse(re.escape(self.q) + "[^/]*$")
            names = ((part, "JobBatchName"), (part, "DAGNodeName"), (program, "Cmd"))
            found = (f'regexp({pattern}, {name}, "i") =?= true' for pattern, name in names)
            terms.append(" || ".join((*found, f"(Owner == {unparse(self.q)}) =?= true")))
        return terms


class Listing(NamedTuple):
    place: str
    """"queue" or "history"."""
    rows: list[JobRow]
    has_more: bool


def job_id(text: str) -> tuple[int, int | None]:
    """A cluster, and the proc if one is given."""
    if not (found := _ID.fullmatch(text)):
        raise LookupError(f"{text} is not a job's id, such as 12.0, or a cluster's, such as 12.")
    return int(found[1]), int(found[2]) if found[2] else None


async def jobs(viewer: Viewer, place: str, wanted: Filter, after: JobId | None) -> dict[str, object]:
    """A page of the queue, by id, or of the history, from its latest. With no `place`, the start of each."""
    if wanted.status and wanted.status not in STATUS_FILTERS:
        raise LookupError(f"There is no status {wanted.status}. There are: {', '.join(STATUS_FILTERS)}.")
    await viewer.metrics("schedd")
    if place:
        lists = [await _listing(viewer, place, wanted.terms(), ROWS, after)]
    else:
        places = ("queue",) if wanted.status in _ONLY_IN_THE_QUEUE else ("queue", "history")
        lists = [await _listing(viewer, each, wanted.terms(), _ROWS_OF_BOTH) for each in places]
    statuses = [word for word in STATUS_FILTERS if place != "history" or word not in _ONLY_IN_THE_QUEUE]
    return {"place": place, "lists": lists, "wanted": wanted, "is_later": bool(after), "statuses": statuses}


async def only_job(viewer: Viewer, cluster: int) -> str:
    """The id of a cluster's one job; empty if it has several."""
    await viewer.metrics("schedd")
    query = JobQuery(selection=Selection(clusters=[cluster]), query=Query(projection=["ProcId"], limit=2))
    procs = {job.integer("ProcId") for past in (False, True) for job in await viewer.jobs(query, past=past)}
    if not procs:
        raise LookupError(f"There is no cluster {cluster} in the queue or the history.")
    return f"{cluster}.{procs.pop()}" if len(procs) == 1 else ""


async def _listing(
    viewer: Viewer, place: str, terms: list[str], size: int, after: JobId | None = None
) -> Listing:
    past = place == "history"
    if after and not past:
        terms.append(f"ClusterId > {after.cluster} || ClusterId == {after.cluster} && ProcId > {after.proc}")
    constraint = to_field(" && ".join(f"({term})" for term in terms))
    query = JobQuery(query=Query(constraint=constraint, projection=ATTRIBUTES, limit=size + 1), after=after)
    ads = await viewer.jobs(query, past=past)
    rows = list(map(row_of, ads[:size])) if past else await queued_rows(viewer, ads[:size])
    return Listing(place, rows, len(ads) > size)
