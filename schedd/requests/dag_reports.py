"""Checks what a DAG's manager reports before it is stored, and gives it out to readers."""

import asyncio
from collections.abc import AsyncIterator

from condorlet.errors import CondorletError
from condorlet.model.dag.report import GRAPH_BYTES, MOST_NODES, NODE_BYTES, NODES_PER_REPORT
from condorlet.proto.internal.nodejobs_pb2 import DagQuery, DagReport
from condorlet.runtime.ownership import owns
from condorlet.runtime.rpc.callers import Caller
from condorlet.schedd.state.dag_reports import GRAPH, OUTLINE
from condorlet.schedd.state.store import Store


def rows_of(cluster: int, report: DagReport) -> list[tuple[int, int, str, bytes]]:
    """The rows that store a report. Raises CondorletError for one that no manager would send."""
    if (
        len(report.nodes) > NODES_PER_REPORT
        or report.graph.ByteSize() > GRAPH_BYTES
        or report.outline.ByteSize() > NODE_BYTES
        or any(node.position >= MOST_NODES or node.ByteSize() > NODE_BYTES for node in report.nodes)
    ):
        raise CondorletError(f"The report of DAG {cluster} is too large.")
    parts = [(node.position, node.name, DagReport(nodes=[node])) for node in report.nodes]
    if report.HasField("outline"):
        parts.append((OUTLINE, "", DagReport(outline=report.outline)))
    if report.HasField("graph"):
        parts.append((GRAPH, "", DagReport(graph=report.graph)))
    return [(cluster, part, name, message.SerializeToString()) for part, name, message in parts]


async def read(store: Store, request: DagQuery, caller: Caller) -> AsyncIterator[DagReport]:
    if (manager := store.cluster_ad(request.cluster)) is None:
        return
    is_owner = owns(caller, manager)
    for data in store.dag_reports.pages(request.cluster, request.node):
        page = DagReport.FromString(data)
        if not is_owner:
            _hide_private(page)
        yield page
        await asyncio.sleep(0)


def _hide_private(page: DagReport) -> None:
    if page.outline.private:
        page.outline.private = ""
    for node in page.nodes:
        for step in node.steps:
            step.private = ""
