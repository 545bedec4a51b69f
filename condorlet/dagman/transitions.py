"""Each node's progress in one run of a DAG, and the moves between its stages, with no I/O.

The whole state follows from each node's Progress and the Halt, which is how a manager recovers. Until the DAG
ends, no move looks at more of the graph than the dependencies of the node concerned.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from condorlet.dagman.dependencies import Dependencies, gave_up
from condorlet.dagman.node_cluster import NodeCluster
from condorlet.dagman.nodes_log import NodeEvent
from condorlet.dagman.script_queue import ScriptQueue
from condorlet.dagman.throttle import Throttle
from condorlet.lang.dag.graph import JOIN_NODE, Graph, Node
from condorlet.lang.dag.node_statements import ORDINARY
from condorlet.lang.dag.settings import Settings
from condorlet.model.dag.progress import (
    JOB_SKIPPED,
    REMOVED,
    SUBMIT_FAILED,
    DagStatus,
    Halt,
    Progress,
    Stage,
    ending,
)

_PARENTS_NAMED = 4
_UNRECORDED = "left the queue with no record of its end, which counts as a removal"
ENDED = ("done", "failed", "futile")


class Removal(NamedTuple):
    cluster: int
    reason: str


def _initial_progress(graph: Graph, node: Node, saved: Progress | None) -> Progress:
    if saved is not None and saved.why:
        return saved
    parents = (graph.parents(name) if JOIN_NODE in name else [name] for name in graph.parents(node.name))
    named = list(itertools.islice(itertools.chain.from_iterable(parents), _PARENTS_NAMED + 1))
    more = " and others" * (len(named) > _PARENTS_NAMED)
    awaited = "every other node" if node.kind == "FINAL" else ", ".join(named[:_PARENTS_NAMED]) + more
    return (saved or Progress())._replace(
        why=f"it comes after {awaited}" if awaited else "the DAG has started"
    )


class Transitions:
    def __init__(
        self, graph: Graph, settings: Settings, saved: Mapping[str, Progress], halt: Halt | None = None
    ) -> None:
        self.graph = graph
        self.initial = [
            (name, _initial_progress(graph, node, saved.get(name))) for name, node in graph.nodes.items()
        ]
        """Each node's progress before any of `changes`."""
        self.progress = dict(self.initial)
        self.halt = halt
        self.is_assumed: Callable[[Node], bool] = lambda node: False
        """Whether a node's jobs are assumed to succeed: they neither run nor have scripted outcomes."""
        self._is_paused = False
        self.changes: list[tuple[str, Progress]] = []
        self.events: list[NodeEvent] = []
        self.saves: list[tuple[Node, dict[str, Progress]]] = []
        """The nodes with a SAVE_POINT_FILE that have started, each with the DAG's progress at that moment."""
        self.removals: list[Removal] = []
        self.in_queue: dict[int, NodeCluster] = {}
        """The nodes' clusters that are in the queue, by cluster id."""
        self.jobs: Counter[int] = Counter()
        """How many of the DAG's jobs have each status."""
        self.failed_jobs = 0
        counted = [node for node in graph.nodes.values() if node.kind != "SERVICE"]
        self.stages = Counter(self.progress[node.name].stage for node in counted)
        self.shown = Counter(self.progress[node.name].shown for node in counted)
        self._settings = settings
        self._throttle = Throttle(graph.nodes, graph.limits, settings)
        self._scripts = ScriptQueue(settings)
        self.hold_scripts = 0
        """How many HOLD scripts have yet to end."""
        self._unsent: list[tuple[float, int]] = []
        self._unfinished = sum(
            n.kind != "FINAL" and self.progress[n.name].stage not in ENDED for n in counted
        )
        self._services = [node for node in graph.nodes.values() if node.kind == "SERVICE"]
        for node in graph.nodes.values():
            if node.done and self.progress[node.name].stage == "waiting":
                self._move(node, "done", "it is marked DONE, in the DAG or its rescue file")
        self.dependencies = Dependencies(graph, self.progress)
        for node in graph.nodes.values():
            self._resume(node)
        if halt is not None:
            self._stop_for(halt, spares_final=True)
        self._finish_if_over()

    def _resume(self, node: Node) -> None:
        match (state := self.progress[node.name]).stage:
            case "waiting" if self._may_begin(node):
                self._begin(
                    node, "its parents are done" if self.graph.incoming[node.name] else "it has no parents"
                )
            case "pre" | "post":
                self._scripts.add(node.name, "PRE" if state.stage == "pre" else "POST")
            case "ready":
                self._throttle.add(node)
            case "queued":
                self.in_queue[state.cluster] = self.new_cluster(node, state.jobs)
            case "failed":
                self._mark_futile_below(node)

    def _may_begin(self, node: Node) -> bool:
        if self.halt or node.kind == "FINAL" or self.progress[node.name].stage != "waiting":
            return False
        return node.kind not in ORDINARY or (self.dependencies.are_met(node.name) and self._is_provisioned)

    @property
    def _is_provisioned(self) -> bool:
        return not self.graph.provisioner or self.progress[self.graph.provisioner.name].is_provisioned

    # The DAG's status

    @property
    def status(self) -> int:
        if self.halt is not None and self.halt.status:
            return self.halt.status
        if self._is_paused and not self._is_over:
            return DagStatus.HALTED
        return DagStatus.NODE_FAILED if self.stages["failed"] or self._has_failed_service else DagStatus.OK

    @property
    def _has_failed_service(self) -> bool:
        return any(self.progress[node.name].stage == "failed" for node in self._services)

    @property
    def has_failed(self) -> bool:
        """Whether a node failed or the DAG was stopped. A halt that lets all nodes finish is no failure."""
        return bool(self.stages["failed"] or (self.halt and self.halt.exit_code))

    @property
    def _is_over(self) -> bool:
        final = self.graph.final and self.progress[self.graph.final.name].stage
        return not (self._unfinished or self.in_queue or (final and final not in ENDED))

    @property
    def exit_code(self) -> int | None:
        """The manager's exit code; None until the DAG is over. A FINAL node decides it."""
        if not self._is_over:
            return None
        if (final := self.graph.final) and self.status != DagStatus.RM:
            return int(self.progress[final.name].stage != "done")
        return self.halt.exit_code if self.halt else int(self.has_failed)

    @property
    def is_at_final(self) -> bool:
        """Whether there is a FINAL node, and every other node has ended."""
        return self.graph.final is not None and not self._unfinished

    # One node's transitions

    def _move(self, node: Node, stage: Stage, why: str, **fields: Any) -> None:
        before = self.progress[node.name]
        self.progress[node.name] = after = before._replace(stage=stage, why=why, **fields)
        self.changes.append((node.name, after))
        if node.kind != "SERVICE":
            self.stages[before.stage] -= 1
            self.stages[stage] += 1
            self.shown[before.shown] -= 1
            self.shown[after.shown] += 1
            self._unfinished -= stage in ENDED and before.stage not in ENDED and node.kind != "FINAL"

    def _begin(self, node: Node, why: str, **fields: Any) -> None:
        fields |= {"cluster": 0, "jobs": 0, "pre_return": -1, "job_return": 0, "exit_codes": (), "holds": 0}
        fields |= {"exit_list": (), "is_tolerated": False, "error": ""}
        if node.save_file and self.progress[node.name].stage == "waiting":
            self.saves.append((node, dict(self.progress)))
        if "PRE" in node.scripts:
            self._move(node, "pre", why, **fields)
            self._scripts.add(node.name, "PRE")
        else:
            self._ready(node, why, **fields)

    def _ready(self, node: Node, why: str, **fields: Any) -> None:
        self._move(node, "ready", why, **fields)
        self._throttle.add(node, first=self._settings.retry_first and self.progress[node.name].retry > 0)

    def _pre_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        if result == node.pre_skip:
            self.events.append(NodeEvent("PRE_SKIP", node.name))
            self._end(node, "done", f"{why}, which is its PRE_SKIP", **fields | {"error": ""})
            self._finish_if_over()
        elif result == node.abort_on:
            self._abort(node, "failed" if result else "futile", result, why, **fields)
        elif not result:
            self._ready(node, why, **fields)
        elif self._settings.always_run_post and "POST" in node.scripts:
            self._job_ended(node, JOB_SKIPPED, why, **fields)
        else:
            self._node_ended(node, result, why, **fields)

    def new_cluster(self, node: Node, jobs: int) -> NodeCluster:
        """Begin a node's cluster, whose jobs count against the limits from now on."""
        self._throttle.enter(node)
        return NodeCluster(node, jobs, self.jobs, self._settings)

    def cluster_gone(self, cluster: int) -> None:
        if queued := self.in_queue.get(cluster):
            queued.remove_remaining(_UNRECORDED)
            self._cluster_ended(cluster)

    def _cluster_ended(self, cluster: int) -> None:
        queued = self.in_queue.pop(cluster)
        node, result = queued.node, queued.result
        self.failed_jobs += queued.failures
        self._throttle.leave(node)
        pre, job, post = self.progress[node.name].turns
        fields = {"turns": (pre, job + queued.runs, post), **queued.outcome(cluster)}
        subject = "its job" if queued.size == 1 else "one of its jobs" if result else "each of its jobs"
        why = f"{subject} {ending(result)}" + f": {queued.reason}" * bool(queued.reason)
        if queued.reason == _UNRECORDED:
            why = f"{subject} {_UNRECORDED}"
        elif queued.failures and not (queued.has_failed and result):
            side = "beyond" if queued.has_failed else "within"
            why = f"{queued.failures} of its {queued.size} jobs failed, which is {side} its tolerance"
        elif not result and self.is_assumed(node):
            why = f"{subject} was not run, and is assumed to exit with 0"
        if not queued.is_stopping:
            self._job_ended(node, result, why, **fields)
            return
        if queued.has_failed or "POST" in node.scripts:
            self._move(node, "futile", self.halt.why if self.halt else why, left_at="queued", **fields)
        else:
            self._move(node, "done", why, **fields)
        self._finish_if_over()

    def _job_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        if (
            node.kind == "PROVISIONER"
            and not self._is_provisioned
            and result not in (SUBMIT_FAILED, JOB_SKIPPED)
        ):
            self._move(node, "failed", f"{why}, and had not set ProvisionerState to 2", **fields)
            self.fail(f"the PROVISIONER {node.name} ended before provisioning was complete", is_abrupt=True)
        elif "POST" in node.scripts:
            self._move(node, "post", why, job_return=result, **fields)
            self._scripts.add(node.name, "POST")
        else:
            self._node_ended(node, result, why, job_return=result, **fields)

    def _node_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        """Finish or retry a node. Its result is that of the last script or job that ran."""
        state = self.progress[node.name]._replace(**fields)
        has_failed = bool(result or state.error) and not state.is_tolerated
        # The knob is for a node that its jobs have failed, and no script.
        is_held = self._settings.holds_failed and state.cluster and "POST" not in node.scripts
        if result == node.abort_on:
            self._abort(node, "failed" if has_failed else "done", result, why, **fields)
        elif not has_failed:
            self._end(node, "done", why, **fields)
        elif state.retry >= node.retries and (
            not is_held or node.kind == "FINAL" or result == node.unless_exit
        ):
            spent = f", and its {node.retries} {'retry is' if node.retries == 1 else 'retries are'} spent"
            self._end(node, "failed", why + spent * bool(node.retries), **fields)
        elif result == node.unless_exit:
            self._end(node, "failed", f"{why}, which is its UNLESS-EXIT", **fields)
        elif state.was_refused:
            self._end(node, "failed", why, **fields)
        else:
            then = f"this is retry {state.retry + 1} of {node.retries}"
            then = then if state.retry < node.retries else "DAGMAN_PUT_FAILED_JOBS_ON_HOLD queues it on hold"
            self._begin(node, f"{why}, so {then}", retry=state.retry + 1, **fields)
        self._finish_if_over()

    def _end(self, node: Node, stage: Stage, why: str, **fields: Any) -> None:
        """Mark a node done or failed, and go on to its children."""
        self._move(node, stage, why, **fields)
        if stage == "failed":
            self._mark_futile_below(node)
        if not gave_up(node, self.progress[node.name]):
            why = (
                f"its last parent, {node.name}, {'is done' if stage == 'done' else 'has failed, but is WEAK'}"
            )
            why = "its parents have ended" if JOIN_NODE in node.name else why
            for child in self.dependencies.release(node.name, weak_only=stage == "failed"):
                if self._may_begin(self.graph.nodes[child]):
                    self._begin(self.graph.nodes[child], why)
        if node.kind == "PROVISIONER" and not self._is_provisioned:
            status = DagStatus.NODE_FAILED if stage == "failed" else DagStatus.ERROR
            self._halt(Halt(status, 1, f"the PROVISIONER {node.name} never ran its job"))

    def _mark_futile_below(self, failed: Node, *, is_abort: bool = False) -> None:
        def is_waiting(name: str) -> bool:
            return self.progress[name].shown == "waiting"

        # HTCondor goes on counting the nodes below an UNLESS-EXIT as unready.
        is_unless = not is_abort and gave_up(failed, self.progress[failed.name])
        why = f"it depends on {failed.name}, which failed"
        for name in self.dependencies.below(failed.name, is_waiting, weak_too=is_unless):
            if (state := self.progress[name]).stage == "waiting":
                self._move(self.graph.nodes[name], "futile", why, left_at="waiting" if is_unless else None)
            elif not is_unless:
                self._move(self.graph.nodes[name], "futile", state.why, left_at=None)

    # The end of the DAG

    def _abort(self, node: Node, stage: Stage, result: int, why: str, **fields: Any) -> None:
        # As in HTCondor, the children of a node that has succeeded are ready by the time of the abort.
        (self._end if stage == "done" else self._move)(
            node, stage, f"{why}, which is its ABORT-DAG-ON", **fields
        )
        if stage == "failed":
            self._mark_futile_below(node, is_abort=True)
        code = result % 256 if node.abort_return is None else node.abort_return
        self._halt(
            Halt(
                DagStatus.OK if node.abort_return == 0 else DagStatus.ABORT,
                code,
                f"{node.name} aborted the DAG",
            )
        )

    def fail(self, why: str, *, is_abrupt: bool = False) -> None:
        """End the DAG for an error that is no node's result."""
        is_removed = self.status == DagStatus.RM
        self._halt(REMOVED if is_removed else Halt(DagStatus.ERROR, 1, why, is_abrupt))

    def _halt(self, halt: Halt) -> None:
        self.halt = halt
        self._throttle.clear()
        self._stop_for(halt, spares_final=self._awaits_final)
        self._finish_if_over()

    @property
    def _awaits_final(self) -> bool:
        return self.graph.final is not None and self.progress[self.graph.final.name].stage == "waiting"

    def _stop_for(self, halt: Halt, *, spares_final: bool) -> None:
        """Stop the nodes. A FINAL node that is spared waits for their jobs, and keeps the SERVICE nodes."""
        spares_final &= self.graph.final is not None and not halt.is_abrupt
        nodes = [
            n for n in self.graph.nodes.values() if not (spares_final and n.kind in ("FINAL", "SERVICE"))
        ]
        self._stop_nodes(nodes, halt.why, waits=spares_final)

    def _stop_nodes(self, nodes: Iterable[Node], why: str, *, waits: bool) -> None:
        unsent = []
        for node in nodes:
            if (state := self.progress[node.name]).stage == "queued" and waits:
                queued = self.in_queue[state.cluster]
                queued.is_stopping = True
                self.removals.append(Removal(state.cluster, self.removal_reason))
                unsent += [state.cluster] * (not queued.is_sent)
            elif state.stage not in ENDED:
                self.in_queue.pop(state.cluster, None)
                left_at = "waiting" if waits and state.stage == "ready" else state.stage
                self._move(node, "futile", why, left_at=left_at)
        for cluster in unsent:
            self.cluster_gone(cluster)

    @property
    def removal_reason(self) -> str:
        if self.status == DagStatus.RM:
            return "DAG Removed: User removed scheduler job from queue."
        return (
            "DAG Abort: DAG is exiting and writing rescue file."
            if self.has_failed or self.halt
            else "DAG has ended."
        )

    def _finish_if_over(self) -> None:
        if self._unfinished:
            return
        if (final := self.graph.final) and self._awaits_final:
            self._begin(final, "every other node has ended")
        elif not final or self.progress[final.name].stage in ENDED:
            self._count_removed_as_failed()
            self._stop_nodes(self._services, "the other nodes have ended", waits=False)

    def _count_removed_as_failed(self) -> None:
        """HTCondor hears of the jobs that a halt has removed only while its FINAL node runs."""
        for name in self.graph.nodes if self.halt and self.graph.final else ():
            if (state := self.progress[name]).left_at == "queued" and state.error:
                self._move(self.graph.nodes[name], "futile", state.why, left_at="failed")
                self._mark_futile_below(self.graph.nodes[name], is_abort=True)
