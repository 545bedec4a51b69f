"""What each page shows. It is read with the viewer's own token, so it reveals no more than a command."""

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from condorlet.classad import ClassAd, decode, unparse
from condorlet.client.diagnosis import loop, unfired_releases
from condorlet.lang.codes import JobStatus
from condorlet.model.query import jobs_in
from condorlet.model.resources import resource_names
from condorlet.model.story import STATUSES, tell
from condorlet.pool.web.timeline import lay_out
from condorlet.proto import services
from condorlet.proto.common_pb2 import JobId, Query
from condorlet.proto.negotiator_pb2 import AnalyzeRequest
from condorlet.proto.schedd_pb2 import JobPage, JobQuery, Selection
from condorlet.runtime.daemon.advertiser import find_ads
from condorlet.runtime.daemon.context import Network
from condorlet.runtime.ownership import hide_private
from condorlet.runtime.rpc.errors import RpcError

ROWS = 200
"""How many jobs one page lists."""
_LATEST_ATTEMPTS = 100
_LATEST_EVENTS = 500
_JOB_ATTRIBUTES = (
    *("ClusterId", "Owner", "JobStatus", "Cmd", "Args", "Arguments", "JobBatchName", "DAGNodeName", "QDate"),
    *("RemoteHost", "NumJobStarts", "HoldReason", "RemoveReason", "ExitCode", "ExitSignal", "ExitBySignal"),
)


class Use(NamedTuple):
    used: float
    total: float


class NodeRow(NamedTuple):
    name: str
    state: str
    resources: dict[str, Use]
    slots: list[ClassAd]

    @property
    def jobs(self) -> int:
        return sum("JobId" in slot for slot in self.slots)


class JobRow(NamedTuple):
    id: str
    owner: str
    status: str
    batch: str
    command: str
    submitted: float
    starts: int
    remark: str


class Viewer:
    """Each view gives the values for the template of its name."""

    def __init__(self, network: Network, central: Mapping[str, str]) -> None:
        self._collector = network.connect(services.Collector, central["collector"])
        self._schedd = network.connect(services.Schedd, central["schedd"])
        self._negotiator = network.connect(services.Negotiator, central["negotiator"])

    async def overview(self) -> dict[str, object]:
        people = sorted(
            await find_ads(self._collector, "Submitter", Query()), key=lambda ad: ad.string("Name")
        )
        counts = {
            word: sum(ad.integer(f"{word}Jobs") for ad in people) for word in ("Running", "Idle", "Held")
        }
        return {"nodes": await self._nodes(), "people": people, "counts": counts}

    async def node(self, name: str) -> dict[str, object]:
        found = await self._nodes(f"Machine =?= {unparse(name)}")
        if not found:
            raise LookupError(f"The pool has no node {name}.")
        return {"node": found[0], "resource_names": resource_names(found[0].slots[0])}

    async def jobs(self, *, past: bool, owner: str, status: str, after: JobId | None) -> dict[str, object]:
        """The queue by id, or the history from its latest."""
        terms = []
        if codes := [f"{code:d}" for code, word in STATUSES.items() if word == status]:
            terms.append(f"member(JobStatus, {{{', '.join(codes)}}})")
        if after is not None:
            terms.append(
                f"(ClusterId > {after.cluster} || ClusterId == {after.cluster} && ProcId > {after.proc})"
            )
        query = JobQuery(
            selection=Selection(owners=[owner] if owner else []),
            query=Query(constraint=" && ".join(terms), projection=_JOB_ATTRIBUTES, limit=ROWS + 1),
        )
        rows = [
            _row(ad) async for ad in _ads_in((self._schedd.history if past else self._schedd.queue)(query))
        ]
        return {"past": past, "rows": rows[:ROWS], "more": len(rows) > ROWS, "owner": owner, "status": status}

    async def job(self, id: JobId) -> dict[str, object]:
        record = await self._schedd.story(id)
        hide_private(record, decode(record.ad.json))  # Not even for its owner: a cookie opens this page.
        story = tell(record)
        reasons = [loop(record), *unfired_releases(record)]
        if story.status == "idle":
            reasons += await self._why_idle(id)
        timeline = lay_out(story, record.now)
        return {
            "job": _row(decode(record.ad.json)),
            "story": story,
            "reasons": list(filter(None, reasons)),
            "lanes": timeline.lanes[-_LATEST_ATTEMPTS:],
            "ticks": timeline.ticks,
            "attempts": story.attempts[-_LATEST_ATTEMPTS:],
            "events": story.events[-_LATEST_EVENTS:],
        }

    async def _why_idle(self, id: JobId) -> list[str]:
        try:
            analysis = await self._negotiator.analyze(AnalyzeRequest(job=id))
        except RpcError as error:
            return [f"The negotiator cannot say why it is idle: {error}"]
        return [analysis.summary, analysis.advice, *(f"{edit.name} = {edit.text}" for edit in analysis.edits)]

    async def _nodes(self, constraint: str = "") -> list[NodeRow]:
        slots = defaultdict(list)
        for slot in await find_ads(self._collector, "Machine", Query(constraint=constraint)):
            slots[slot.string("Machine")].append(slot)
        return [_node(name, slots[name]) for name in sorted(slots)]


def _node(name: str, slots: list[ClassAd]) -> NodeRow:
    slots.sort(key=lambda slot: (slot.integer("SlotID"), slot.integer("DSlotId")))
    busy = [slot for slot in slots if slot.string("State") in ("Claimed", "Preempting")]
    resources = {
        kind: Use(sum(slot.number(kind) for slot in busy), slots[0].number(f"Total{kind}"))
        for kind in resource_names(slots[0])
    }
    if slots[0].boolean("Draining"):
        state = "draining" if busy else "drained"
    else:
        state = "busy" if busy else "owner" if slots[0].string("State") == "Owner" else "free"
    return NodeRow(name, state, resources, slots)


async def _ads_in(pages: AsyncIterator[JobPage]) -> AsyncIterator[ClassAd]:
    clusters: dict[int, ClassAd] = {}
    async for page in pages:
        for ad in jobs_in(page, clusters):
            yield ad


def _row(job: ClassAd) -> JobRow:
    status = STATUSES[job.integer("JobStatus")]
    return JobRow(
        id=f"{job.integer('ClusterId')}.{job.integer('ProcId')}",
        owner=job.string("Owner"),
        status=status,
        batch=job.string("DAGNodeName") or job.string("JobBatchName"),
        command=f"{os.path.basename(job.string('Cmd'))} {job.string('Arguments') or job.string('Args')}",
        submitted=job.number("QDate"),
        starts=job.integer("NumJobStarts"),
        remark=_remark(job),
    )


def _remark(job: ClassAd) -> str:
    match job.integer("JobStatus"):
        case JobStatus.HELD:
            return job.string("HoldReason")
        case JobStatus.REMOVED:
            return job.string("RemoveReason")
        case JobStatus.COMPLETED if job.boolean("ExitBySignal"):
            return f"signal {job.integer('ExitSignal')}"
        case JobStatus.COMPLETED:
            return f"exit {job.integer('ExitCode')}"
    return job.string("RemoteHost")
