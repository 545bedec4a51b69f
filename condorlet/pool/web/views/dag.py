"""A DAG on its manager's page, and the page of one of its nodes."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from condorlet.classad import ClassAd, decode
from condorlet.model.dag.report import ReportedDag, clipped, read_report
from condorlet.model.dag.story import NodeStory
from condorlet.pool.web.dag_graph import Drawing, draw
from condorlet.pool.web.views.lists import ROWS
from condorlet.pool.web.views.rows import ATTRIBUTES, CANNOT_RUN, JobRow, queued_rows
from condorlet.pool.web.views.viewer import Viewer, answering
from condorlet.proto.common_pb2 import JobId, Query
from condorlet.proto.internal.nodejobs_pb2 import DagQuery
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from condorlet.proto.text import from_field

STATUSES = (
    *("failed", CANNOT_RUN, "held", "suspended", "running", "delivering", "pre", "post", "idle", "queued"),
    *("ready", "futile", "waiting", "done"),
)
"""A node's stage, or for a queued one its jobs' status. The most telling comes first."""
_WIDTHS = {"wide": (7, 150), "narrow": (3, 106)}
"""For each kind of screen: how many boxes go side by side, and their width."""
_MOST_JOBS = 2000
_MOST_TROUBLES = 3
_MOST_RELATIVES = 50


class NodeRow(NamedTuple):
    name: str
    kind: str
    status: str
    retries: int
    clusters: list[int]
    why: str


class DagView(NamedTuple):
    name: str
    headline: str
    counts: dict[str, int]
    troubles: list[NodeRow]
    """The first nodes that have failed or are stuck."""
    more_troubles: int
    drawings: dict[str, Drawing]
    kinds: dict[str, str]
    rows: list[NodeRow]
    """One page of the nodes that were asked for."""
    first: int
    selected: int
    unreported: int
    asked: dict[str, str]


async def whole(viewer: Viewer, manager: ClassAd, asked: Mapping[str, str]) -> DagView | None:
    if (dag := await _read(viewer, manager)) is None:
        return None
    jobs = await _jobs_of(viewer, dag.story.nodes.values())
    return await asyncio.to_thread(_view, dag, jobs, asked)


async def node(viewer: Viewer, id: JobId, name: str) -> dict[str, object]:
    async with answering("schedd"):
        manager = decode((await viewer.schedd.story(id)).ad.json)
    dag, known_as = await _read(viewer, manager), from_field(clipped(name))
    if dag is None or (story := dag.story.nodes.get(known_as)) is None:
        raise LookupError(f"Job {id.cluster}.{id.proc} has told of no node {name}.")
    parents, children = (_relatives(dag, known_as, side) for side in (1, 0))
    nodes = [dag.story.nodes[each] for each in (*parents[:_MOST_RELATIVES], *children[:_MOST_RELATIVES])]
    jobs = await _jobs_of(viewer, [story, *nodes])
    return {
        "manager": f"{id.cluster}.{id.proc}",
        "dag": dag.story,
        "node": _row(dag, story, jobs),
        "steps": story.steps,
        "relatives": {
            title: ([_row(dag, dag.story.nodes[each], jobs) for each in names[:_MOST_RELATIVES]], len(names))
            for title, names in (("Parents", parents), ("Children", children))
        },
    }


async def _read(viewer: Viewer, manager: ClassAd) -> ReportedDag | None:
    parts = [part async for part in viewer.node_jobs.report(DagQuery(cluster=manager.integer("ClusterId")))]
    return await asyncio.to_thread(read_report, manager, parts)


async def _jobs_of(viewer: Viewer, nodes: Iterable[NodeStory]) -> dict[int, JobRow]:
    """For each cluster of a queued node, its most telling job."""
    clusters = [each.latest.cluster for each in nodes if each.latest.stage == "queued"]
    if not clusters:
        return {}
    query = Query(constraint="JobStatus != 3 && JobStatus != 4", projection=ATTRIBUTES, limit=_MOST_JOBS)
    ads = await viewer.jobs(JobQuery(selection=Selection(clusters=clusters), query=query))
    rows = sorted(await queued_rows(viewer, ads), key=lambda row: -STATUSES.index(row.status))
    return {int(row.id.partition(".")[0]): row for row in rows}


def _row(dag: ReportedDag, story: NodeStory, jobs: Mapping[int, JobRow]) -> NodeRow:
    state, clusters = story.latest, story.clusters
    status: str = state.stage
    why = f"never ran: {state.why}" if state.stage == "futile" and not clusters else state.why
    if state.stage == "queued" and (job := jobs.get(state.cluster)):
        status, why = job.status, f"job {job.id}: {job.remark}" if job.remark else why
    return NodeRow(story.name, dag.kinds[story.name], status, state.retry, clusters, why)


def _view(dag: ReportedDag, jobs: Mapping[int, JobRow], asked: Mapping[str, str]) -> DagView:
    rows = {name: _row(dag, story, jobs) for name, story in dag.story.nodes.items()}
    counts = Counter(row.status for row in rows.values())
    drawings = draw(dag, {name: row.status for name, row in rows.items()}, STATUSES, _WIDTHS)
    telling = sorted(rows.values(), key=lambda row: STATUSES.index(row.status))
    selected = telling if len(rows) > ROWS else list(rows.values())
    filters = {key: asked[key] for key in ("status", "box", "name") if asked.get(key)}
    if status := filters.get("status"):
        selected = [row for row in selected if row.status == status]
    if part := filters.get("name", "").strip().casefold():
        selected = [row for row in selected if part in row.name.casefold()]
    if key := filters.get("box"):
        boxes = (box for drawing in drawings.values() for box in drawing.boxes if box.key == key)
        inside = {name for box in boxes for name in box.nodes}
        selected = [row for row in selected if row.name in inside]
    start = asked.get("from", "")
    first = int(start) if start.isdecimal() and len(start) < 10 and int(start) < len(selected) else 0
    return DagView(
        dag.story.name,
        dag.story.headline(),
        {status: counts[status] for status in STATUSES if counts[status]},
        [row for row in telling[:_MOST_TROUBLES] if row.status in STATUSES[:3]],
        sum(row.status in STATUSES[:3] for row in telling[_MOST_TROUBLES:]),
        drawings,
        dag.kinds,
        selected[first : first + ROWS],
        first,
        len(selected),
        dag.story.unreported,
        filters,
    )


def _relatives(dag: ReportedDag, name: str, side: int) -> list[str]:
    """The nodes across the dependencies that have this one on `side`, looking through join nodes."""

    def across(positions: set[int]) -> list[int]:
        lines = (line for line in dag.dependencies or () if not positions.isdisjoint(line[side]))
        return [position for line in lines for position in line[1 - side]]

    near = across({position for position, each in dag.names.items() if each == name})
    joins = {position for position in near if dag.names.get(position) not in dag.story.nodes}
    names = (dag.names.get(position, "") for position in dict.fromkeys(near + across(joins)))
    return [each for each in names if each in dag.story.nodes]
