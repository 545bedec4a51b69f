"""The front page, and a node's page."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable
from typing import NamedTuple, TypeVar

from condorlet.classad import ClassAd, decode, unparse
from condorlet.model.resources import resource_names
from condorlet.pool.web.views.viewer import Silent, Viewer, answering
from condorlet.proto.collector_pb2 import FindRequest
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery
from condorlet.proto.text import to_field
from condorlet.runtime.daemon.advertiser import HEARTBEAT

T = TypeVar("T")

_SILENT_AFTER = 4 * HEARTBEAT
_ALWAYS_COUNTED = ("running", "idle", "held", "suspended")
_COUNTED = (*_ALWAYS_COUNTED, "delivering", "completed", "removed")


class Use(NamedTuple):
    used: float
    total: float


class NodeRow(NamedTuple):
    name: str
    state: str
    resources: dict[str, Use]
    slots: list[ClassAd]
    silence: float | None = None
    """Seconds since its last word; None once its ads have expired."""

    @property
    def jobs(self) -> int:
        return sum("JobId" in slot for slot in self.slots)


async def overview(viewer: Viewer) -> dict[str, object]:
    """`nodes` or `people` is None where the daemon that knows them is silent."""
    nodes, people, negotiator = await asyncio.gather(
        _unless_silent(_nodes(viewer)),
        _unless_silent(_jobs_by_submitter(viewer)),
        _unless_silent(viewer.metrics("negotiator")),
    )
    if people and sum(own["running"] for own in people.values()) > sum(node.jobs for node in nodes or ()):
        await _unless_silent(_count_deliveries(viewer, people))
    total = sum((people or {}).values(), Counter[str]())
    return {
        "nodes": nodes,
        "silent": [node for node in nodes or () if node.state == "silent"],
        "people": people,
        "counts": {word: total[word] for word in _COUNTED if total[word] or word in _ALWAYS_COUNTED},
        "has_negotiator": negotiator is not None,
    }


async def node(viewer: Viewer, name: str) -> dict[str, object]:
    found = [each for each in await _nodes(viewer, f"Machine =?= {unparse(name)}") if each.name == name]
    if not found:
        raise LookupError(f"The pool has no node {name}.")
    return {"node": found[0]}


async def _unless_silent(answer: Awaitable[T]) -> T | None:
    try:
        return await answer
    except Silent:
        return None


async def _jobs_by_submitter(viewer: Viewer) -> dict[str, Counter[str]]:
    """The schedd is asked itself, since its ads in the collector outlive it and then just vanish."""
    people: dict[str, Counter[str]] = defaultdict(Counter)
    for figure in await viewer.metrics("schedd"):
        for sample in figure.samples if figure.name == "condorlet_jobs" else ():
            status = sample.labels["status"].replace("transferring_output", "running")
            people[sample.labels["submitter"].rpartition("@")[0]][status] += int(sample.value)
    return dict(sorted(people.items()))


async def _count_deliveries(viewer: Viewer, people: dict[str, Counter[str]]) -> None:
    """Tell the jobs that only wait to deliver their results from those that run."""
    query = Query(constraint="JobStatus == 2 && ResultsWaiting", projection=["Owner", "AccountingGroup"])
    async with answering("schedd"):
        jobs = await viewer.jobs(JobQuery(query=query))
    for job in jobs:
        own = people.get(to_field(job.string("AccountingGroup") or job.string("Owner")))
        if own and own["running"]:
            own.update(running=-1, delivering=1)


async def _nodes(viewer: Viewer, constraint: str = "") -> list[NodeRow]:
    slots: dict[str, list[ClassAd]] = {name: [] for name in viewer.members()}
    request, now = FindRequest(type="Machine", query=Query(constraint=constraint)), 0.0
    async with answering("collector"):
        async for page in viewer.collector.find(request):
            now = page.now
            for slot in (decode(ad.json) for ad in page.ads):
                slots.setdefault(slot.string("Machine"), []).append(slot)
    return [_node(name, slots[name], now) for name in sorted(slots)]


def _node(name: str, slots: list[ClassAd], now: float) -> NodeRow:
    if not slots:
        return NodeRow(name, "silent", {}, [])
    slots.sort(key=lambda slot: (slot.integer("SlotID"), slot.integer("DSlotId")))
    busy = [slot for slot in slots if slot.string("State") in ("Claimed", "Preempting")]
    resources = {
        kind: Use(sum(slot.number(kind) for slot in busy), slots[0].number(f"Total{kind}"))
        for kind in resource_names(slots[0])
    }
    if (silence := now - max(slot.number("LastHeardFrom") for slot in slots)) > _SILENT_AFTER:
        state = "silent"
    elif slots[0].boolean("Draining"):
        state = "draining" if busy else "drained"
    else:
        state = "busy" if busy else "owner" if slots[0].string("State") == "Owner" else "free"
    return NodeRow(name, state, resources, slots, silence)
