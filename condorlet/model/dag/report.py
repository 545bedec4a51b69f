"""A DAG as its manager reports it to the schedd, for readers who cannot reach its journal."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast, get_args

from condorlet.classad import ClassAd
from condorlet.lang.dag.graph import JOIN_NODE
from condorlet.model.dag.progress import Progress, Stage
from condorlet.model.dag.story import DagStory, NodeStory, has_manager
from condorlet.proto.internal.nodejobs_pb2 import DagNode, DagReport, DagStep
from condorlet.proto.text import from_field, to_field

MOST_NODES = 50_000
"""The nodes past this many are only counted."""
NODES_PER_REPORT = 500
NODE_BYTES = 2048
"""The most that one node takes, and the outline. A node's earliest steps make room for its latest."""
GRAPH_BYTES = 2 << 20
"""Dependencies that take more are left out."""

_STAGES = frozenset(get_args(Stage))
_LATEST_TIME = 1e11


class ReportedDag(NamedTuple):
    story: DagStory
    names: dict[int, str]
    """Every node's name by its position, join nodes included."""
    kinds: dict[str, str]
    dependencies: list[tuple[Sequence[int], Sequence[int]]] | None
    """The parents and the children of each; None if they were not reported."""


def clipped(text: str, size: int = 500) -> str:
    """Text for a report's field, in at most about `size` bytes."""
    data = to_field(text).encode()
    return data.decode() if len(data) <= size else data[:size].decode(errors="ignore") + "..."


def read_report(manager: ClassAd, parts: Iterable[DagReport]) -> ReportedDag | None:
    """The DAG in the schedd's answer; None if its manager has reported nothing. It is not trusted."""
    report = DagReport()
    for part in parts:
        report.MergeFrom(part)
    if not report.HasField("outline"):
        return None
    outline = report.outline
    known = [node for node in report.nodes if node.position < outline.nodes and node.steps]
    stories = (
        NodeStory(from_field(node.name), [_step(step) for step in node.steps])
        for node in known
        if not _is_hidden(node)
    )
    story = DagStory(
        from_field(outline.name),
        {node.name: node for node in stories},
        outline.exit_code if outline.HasField("exit_code") else None,
        has_manager(manager),
        from_field(": ".join(filter(None, (outline.problem, outline.private)))),
        max(outline.nodes - MOST_NODES, 0),
    )
    lines = [(each.parents, each.children) for each in report.graph.dependencies]
    return ReportedDag(
        story,
        {node.position: from_field(node.name) for node in known},
        {from_field(node.name): node.kind for node in known},
        list(lines) if report.graph.is_whole else None,
    )


def _is_hidden(node: DagNode) -> bool:
    return JOIN_NODE in node.name and not any(step.stage == "failed" for step in node.steps)


def _step(step: DagStep) -> tuple[float, Progress]:
    stage = cast(Stage, step.stage) if step.stage in _STAGES else "waiting"
    why = from_field(f"{step.why}: {step.private}" if step.private else step.why)
    state = Progress(stage, why, step.retry, step.cluster, step.jobs, job_return=step.job_return)
    return step.time if 0 < step.time < _LATEST_TIME else 0, state
