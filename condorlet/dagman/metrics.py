"""The `.metrics` file that a manager writes as it ends."""

import json
from collections import Counter

from condorlet import HTCONDOR_VERSION
from condorlet.dagman.reports import jobs_ended, jobs_submitted
from condorlet.dagman.state import DagState
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.settings import Settings
from condorlet.model.dag.journal import Header


def metrics(dag: DagState, header: Header, began: float, now: float, settings: Settings) -> str:
    found: dict[str, object] = {"client": "condor_dagman", "version": HTCONDOR_VERSION, "type": "metrics"}
    found |= {"start_time": round(began, 3), "end_time": round(now, 3), "duration": round(now - began, 3)}
    found |= {"exitcode": dag.exit_code, "dagman_id": str(header.cluster)}
    found |= {"parent_dagman_id": str(header.parent or ""), "rescue_dag_number": header.rescue}
    found |= _first_counts(dag) if settings.metrics_version == 1 else _counts(dag)
    found |= _shape(dag.graph) if settings.graph_metrics else {}
    return json.dumps(found | {"DagStatus": int(dag.status)}, indent=4, separators=(",", ":")) + "\n"


def _counts(dag: DagState) -> dict[str, int]:
    """The counts in version 2 of the metrics. As in HTCondor, any job that ended has succeeded."""
    submitted, completed = jobs_submitted(dag), jobs_ended(dag)
    services = _tally(dag, "service_nodes", "SERVICE")
    return {
        "metrics_version": 2,
        "has_final_node": dag.graph.final is not None,
        **_tally(dag, "nodes", "JOB", "FINAL", "PROVISIONER"),
        **_tally(dag, "dag_nodes", "SUBDAG"),
        "provisioner_nodes": int(dag.graph.provisioner is not None),
        **services,
        "total_nodes": len(dag.progress),
        "total_nodes_run": dag.shown["done"]
        + dag.shown["failed"]
        + services["service_nodes_failed"]
        + services["service_nodes_succeeded"],
        "jobs_submitted": submitted,
        "jobs_succeeded": completed,
        "jobs_failed": submitted - completed,
    }


def _first_counts(dag: DagState) -> dict[str, int]:
    """The counts in version 1 of the metrics, which calls nodes jobs."""
    return {
        **_tally(dag, "jobs", "JOB", "FINAL", "PROVISIONER"),
        **_tally(dag, "dag_jobs", "SUBDAG"),
        "total_jobs": dag.stages.total(),
        "total_jobs_run": dag.shown["done"] + dag.shown["failed"],
    }


def _tally(dag: DagState, key: str, *kinds: str) -> dict[str, int]:
    stages = [dag.progress[name].shown for name, node in dag.graph.nodes.items() if node.kind in kinds]
    # A SERVICE node that lasts until the DAG succeeds has succeeded.
    lasted = stages.count("queued") if "SERVICE" in kinds and not dag.exit_code else 0
    return {
        key: len(stages),
        f"{key}_failed": stages.count("failed"),
        f"{key}_succeeded": stages.count("done") + lasted,
    }


def _shape(graph: Graph) -> dict[str, int]:
    """DAGMAN_REPORT_GRAPH_METRICS. A node's level is where a depth-first walk first meets it."""
    children = {
        name: dict.fromkeys(
            child for position in positions for child in graph.dependencies[position].children
        )
        for name, positions in graph.outgoing.items()
        if graph.nodes[name].kind != "SERVICE"
    }
    widths: Counter[int] = Counter()
    seen = set()
    stack = [(name, 0) for name in reversed(children) if not graph.incoming[name]]
    while stack:
        name, depth = stack.pop()
        if name not in seen:
            seen.add(name)
            widths[depth] += 1
            stack += [(child, depth + 1) for child in reversed(children[name])]
    return {
        "graph_height": max(widths, default=0),
        "graph_width": max(widths.values(), default=0),
        "graph_num_edges": sum(map(len, children.values())),
        "graph_num_vertices": len(children),
    }
