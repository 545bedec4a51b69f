"""What a manager does about the run before its own: it ends that run's jobs, and may go on from it."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from condorlet.classad import ClassAd, unparse
from condorlet.dagman import reports
from condorlet.dagman.nodes_log import logged_endings
from condorlet.dagman.schedd_calls import ScheddCalls, next_look
from condorlet.dagman.state import DagState
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.settings import Settings
from condorlet.model.dag.journal import RunRecord
from condorlet.model.dag.progress import Halt, Progress
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery
from condorlet.proto.text import to_field


async def remove_earlier_jobs(
    schedd: ScheddCalls, job: ClassAd, nodes_log: Path, only_of: int, log: Path, began: float
) -> tuple[float, bool]:
    """Ends the jobs of earlier managers, so that no node runs twice at once.

    `only_of` is a manager's cluster, for a log that other DAGs may share; or else 0.
    Returns the time, and whether this manager was removed as it waited.
    """
    # A cluster's id would not tell them, since the journal may come from another pool.
    owner, named = unparse(job.string("Owner")), unparse(str(nodes_log))
    is_live = "JobStatus != 3 && JobStatus != 4 || ShadowBday isnt undefined"
    left_over = f"DAGManNodesLog =?= {named} && Owner =?= {owner} && ({is_live})"
    left_over += f" && DAGManJobId =?= {only_of}" * bool(only_of)
    query, now = JobQuery(query=Query(constraint=to_field(left_over), projection=["ClusterId"])), began
    if await schedd.finds(query):
        reports.add_to_log(log, now, ["Waiting for the jobs of this DAG's last manager to be removed"])
    while await schedd.finds(query):
        await schedd.remove_all(left_over, "DAG Abort: the job's manager has left the queue.")
        reply = await schedd.follow((), {}, next_look(began, now))
        now = reply.now
        if reply.removed:
            return now, True
    return now, False


def recovered_state(
    earlier: RunRecord,
    graph: Graph,
    settings: Settings,
    nodes_log: Path,
    parent: int,
    halt: Halt | None,
    *,
    is_recovery: bool,
) -> DagState:
    """The state that carries over from an earlier manager, whose jobs have all ended.

    As in HTCondor, the nodes' log tells how they ended.
    """
    # A node that has been marked DONE since is done, however it stood.
    states = {
        name: state
        for name, state in earlier.latest().items()
        if name in graph.nodes and (state.stage == "done" or not graph.nodes[name].done)
        if graph.nodes[name].kind != "PROVISIONER"  # whose job went with its manager
    }
    # A SERVICE node has not failed if it went with its manager.
    names = {
        state.cluster: name
        for name, state in states.items()
        if state.stage == "queued" and graph.nodes[name].kind != "SERVICE"
    }
    sizes = {cluster: states[name].jobs for cluster, name in names.items()}
    tolerant = {
        cluster for cluster, name in names.items() if graph.nodes[name].tolerance or settings.tolerance
    }
    endings = list(logged_endings(nodes_log, names))
    saved = _carried_over(earlier, states, is_recovery, parent, _decided(endings, sizes, tolerant))
    dag = DagState(graph, settings, saved, halt)
    for cluster, proc, status, result in endings:
        reason = f"its manager, job {earlier.header.cluster}.0, is gone" * (status == JobStatus.REMOVED)
        dag.job_changed(cluster, proc, status, result, reason=reason)
    for cluster in list(dag.in_queue):
        dag.cluster_gone(cluster)
    dag.removals.clear()  # in another pool, their ids would be those of other jobs
    return dag


def ended_jobs(record: RunRecord, graph: Graph) -> int:
    """How many jobs the run has seen to their end. As in HTCondor, a NOOP counts as one."""
    count = 0
    for name, steps in record.steps.items():
        for (_, before), (_, after) in itertools.pairwise(steps):
            if before.stage == "queued" != after.stage and not after.was_refused:
                count += before.jobs
            elif before.stage == "ready" and after.stage != "futile" and name in graph.nodes:
                count += graph.nodes[name].noop
    return count


def _decided(
    endings: Iterable[tuple[int, int, JobStatus, int]], sizes: Mapping[int, int], tolerant: Set[int]
) -> set[int]:
    """The clusters of which all jobs have ended, or one has failed where none may."""
    failed, procs = set(), defaultdict(set)
    for cluster, proc, _, result in endings:
        procs[cluster].add(proc)
        if result and cluster not in tolerant:
            failed.add(cluster)
    return failed | {cluster for cluster, ended in procs.items() if len(ended) >= sizes[cluster]}


def _carried_over(
    record: RunRecord, states: Mapping[str, Progress], is_recovery: bool, parent: int, decided: Set[int]
) -> dict[str, Progress]:
    """The progress that the new run starts with.

    Recovery goes on with a run that broke off. From a run that was ending, it keeps only the nodes that are
    done.
    """
    # The scripted outcomes of a sub-DAG's nodes go on across its retries.
    is_retry = parent and parent == record.header.parent
    has_broken_off = not (record.end or record.halt)
    kept = {}
    for name, state in states.items():
        kept[name] = fresh = Progress(turns=state.turns) if is_retry else Progress()
        # Which nodes are futile follows from which have failed.
        stands = state.cluster in decided if state.stage == "queued" else state.stage != "futile"
        if is_recovery and (state.stage == "done" or (has_broken_off and stands)):
            kept[name] = state._replace(turns=fresh.turns)
        elif is_recovery:
            kept[name] = fresh._replace(retry=state.retry)
    return kept
