"""The state of one run of a DAG, and every decision about it, with no I/O.

The manager reports what has happened, asks what to start, and takes what has collected in `changes` and
`removals`. The whole state follows from each node's Progress and the Halt, which is how a manager recovers.
No step looks at more of the graph than the dependencies of the node concerned.
"""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from condorlet.dagman.node_cluster import NodeCluster
from condorlet.dagman.throttle import Throttle
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import Graph, Node, When
from condorlet.lang.dag.settings import Settings
from condorlet.model.dag.progress import (
    HALTED,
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
_ENDED = ("done", "failed", "futile")
_STAGE_OF: dict[When, Stage] = {"PRE": "pre", "POST": "post"}


class Removal(NamedTuple):
    cluster: int
    reason: str


def _initial_progress(graph: Graph, node: Node, saved: Progress | None) -> Progress:
    if saved is not None and saved.why:
        return saved
    named = list(itertools.islice(graph.parents(node.name), _PARENTS_NAMED + 1))
    more = " and others" * (len(named) > _PARENTS_NAMED)
    awaited = "every other node" if node.kind == "FINAL" else ", ".join(named[:_PARENTS_NAMED]) + more
    return (saved or Progress())._replace(
        why=f"it comes after {awaited}" if awaited else "the DAG has started"
    )


class DagState:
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
        self.removals: list[Removal] = []
        self.in_queue: dict[int, NodeCluster] = {}
        """The nodes' clusters that are in the queue, by cluster id."""
        self.jobs: Counter[int] = Counter()
        """How many of the DAG's jobs have each status."""
        counted = [node for node in graph.nodes.values() if node.kind != "SERVICE"]
        self.stages = Counter(self.progress[node.name].stage for node in counted)
        self._settings = settings
        self._throttle = Throttle(graph.nodes, graph.limits, settings)
        self._scripts: dict[When, deque[str]] = {"PRE": deque(), "POST": deque(), "HOLD": deque()}
        self._free_script_slots: dict[When, float] = {"PRE": settings.max_pre, "POST": settings.max_post}
        self._free_script_slots["HOLD"] = settings.max_hold
        self.hold_scripts = 0
        """How many HOLD scripts have yet to end."""
        self._deferred: list[tuple[float, When, str]] = []
        self._unsent: list[tuple[float, int]] = []
        self._unfinished = sum(
            n.kind != "FINAL" and self.progress[n.name].stage not in _ENDED for n in counted
        )
        self._services = [node for node in graph.nodes.values() if node.kind == "SERVICE"]
        self._futile_dependencies: set[int] = set()
        for node in graph.nodes.values():
            if node.done and self.progress[node.name].stage == "waiting":
                self._move(node, "done", "it is marked DONE, in the DAG or its rescue file")
        self._unfinished_parents = [
            sum(self.progress[p].stage != "done" for p in dependency.parents)
            for dependency in graph.dependencies
        ]
        """For each dependency, how many of its parents are not done."""
        self._unmet_dependencies = {
            name: sum(bool(self._unfinished_parents[n]) for n in dependencies)
            for name, dependencies in graph.incoming.items()
        }
        """For each node, how many of its dependencies are unmet."""
        for node in graph.nodes.values():
            self._resume(node)
        if halt is not None:
            self._stop_nodes((node for node in graph.nodes.values() if node.kind != "FINAL"), halt.why)
        self._finish_if_over()

    def _resume(self, node: Node) -> None:
        match (state := self.progress[node.name]).stage:
            case "waiting" if node.kind != "FINAL" and not self._unmet_dependencies[node.name]:
                self._begin(
                    node, "its parents are done" if self.graph.incoming[node.name] else "it has no parents"
                )
            case "pre" | "post":
                self._scripts["PRE" if state.stage == "pre" else "POST"].append(node.name)
            case "ready":
                self._throttle.add(node)
            case "queued":
                self.in_queue[state.cluster] = self.new_cluster(node, state.jobs)
            case "failed":
                self._mark_futile_below(node)

    # The DAG's status

    @property
    def status(self) -> int:
        if self.halt is not None and self.halt.status:
            return self.halt.status
        if self._is_paused and not self._is_over:
            return DagStatus.HALTED
        return DagStatus.NODE_FAILED if self.stages["failed"] else DagStatus.OK

    @property
    def has_failed(self) -> bool:
        """Whether a node failed or the DAG was stopped. A halt that lets all nodes finish is no failure."""
        return bool(self.stages["failed"] or (self.halt and self.halt.status))

    @property
    def _is_over(self) -> bool:
        final = self.graph.final and self.progress[self.graph.final.name].stage
        return not (self._unfinished or self.in_queue or (final and final not in _ENDED))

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

    @property
    def wake_at(self) -> float:
        """When a deferred script or a repeated submit is next due."""
        return min(heap[0][0] if heap else math.inf for heap in (self._deferred, self._unsent))

    # What to start

    @property
    def _starts_nothing(self) -> bool:
        return self._is_paused and not self.is_at_final

    def next_script(self, now: float) -> tuple[Node, When] | None:
        while self._deferred and self._deferred[0][0] <= now:
            _, when, name = heapq.heappop(self._deferred)
            self._scripts[when].append(name)
        for when, names in self._scripts.items():
            while (
                names and self._free_script_slots[when] > 0 and not (when == "PRE" and self._starts_nothing)
            ):
                node = self.graph.nodes[names.popleft()]
                if not self.awaits(node, when):
                    continue
                self._free_script_slots[when] -= 1
                if when in node.scripts:
                    return node, when
                self.script_ended(node, when, 0, now, "is no longer in the DAG file")
        return None

    def awaits(self, node: Node, when: When) -> bool:
        return when == "HOLD" or self.progress[node.name].stage == _STAGE_OF[when]

    def next_node(self) -> Node | None:
        """The next node to submit. Follow with `new_cluster` and `reserved`, or with `not_submitted`."""
        if self._starts_nothing:
            return None
        while node := self._throttle.next(self.jobs[JobStatus.IDLE] + self.jobs[JobStatus.HELD]):
            if not node.noop and self.progress[node.name].stage == "ready":
                return node
            self._throttle.enter(node)
            self._throttle.leave(node)
            if self.progress[node.name].stage == "ready":
                self._job_ended(node, 0, "its job is a NOOP")
        return None

    def next_resend(self, now: float) -> int | None:
        """A cluster to submit again. It keeps its id, so the schedd takes it at most once."""
        while self._unsent and self._unsent[0][0] <= now:
            if queued := self.in_queue.get(cluster := heapq.heappop(self._unsent)[1]):
                queued.is_sent = True
                return cluster
        return None

    # What has happened

    def new_cluster(self, node: Node, jobs: int) -> NodeCluster:
        """Begin a node's cluster, whose jobs count against the limits from now on."""
        self._throttle.enter(node)
        return NodeCluster(node, jobs, self.jobs)

    def reserved(self, queued: NodeCluster, cluster: int) -> None:
        if self.progress[queued.node.name].stage in _ENDED:  # a NOOP has aborted the DAG meanwhile
            queued.remove_remaining("")
            self._throttle.leave(queued.node)
            return
        self.in_queue[cluster] = queued
        what = f"job {cluster}.0" if queued.size == 1 else f"jobs {cluster}.0-{queued.size - 1}"
        self._move(queued.node, "queued", f"it is submitted as {what}", cluster=cluster, jobs=queued.size)

    def resized(self, cluster: int, jobs: int) -> None:
        """Note a cluster's new size: a description that is read again may make another number of jobs."""
        if (queued := self.in_queue[cluster]).size != jobs:
            self.jobs[JobStatus.IDLE] += jobs - queued.size
            queued.size = jobs
            self.reserved(queued, cluster)

    def not_submitted(self, node: Node, why: str) -> None:
        """Fail a node whose submit description has a mistake, which trying again would not mend."""
        if (state := self.progress[node.name]).stage in _ENDED:
            return  # another node has aborted the DAG meanwhile
        if (queued := self.in_queue.get(state.cluster)) and queued.is_stopping:
            self.cluster_gone(state.cluster)
            return
        if queued:
            self.in_queue.pop(state.cluster).remove_remaining("")
        else:
            self._throttle.enter(node)
        self._throttle.leave(node)
        self._job_ended(node, SUBMIT_FAILED, f"its job could not be submitted: {why}", cluster=0, jobs=0)

    def unsent(self, cluster: int, now: float, refusal: str = "") -> None:
        """Note that the schedd has refused the cluster, or has never heard of it."""
        queued = self.in_queue[cluster]
        queued.is_sent = False
        queued.refusals += bool(refusal)
        if queued.is_stopping:
            self.cluster_gone(cluster)
        elif queued.refusals >= self._settings.submit_attempts:
            self.not_submitted(queued.node, refusal)
        else:
            heapq.heappush(self._unsent, (now + (2 ** (queued.refusals - 1) if refusal else 0), cluster))

    def job_changed(
        self,
        cluster: int,
        proc: int,
        status: int,
        result: int = 0,
        holds: int = 0,
        runs: int = 0,
        reason: str = "",
    ) -> None:
        if (queued := self.in_queue.get(cluster)) is None:
            return
        had_failed = bool(queued.result)
        queued.record(proc, status, result, reason)
        queued.runs = max(queued.runs, runs)
        if queued.has_new_holds(proc, holds):
            if "HOLD" in queued.node.scripts and queued.holds > self.progress[queued.node.name].holds:
                why = f"job {cluster}.{proc} has been held, so its HOLD script runs"
                self._move(queued.node, "queued", why, holds=queued.holds)
                self._scripts["HOLD"].append(queued.node.name)
                self.hold_scripts += 1
            if (held := queued.held_with(proc)) >= self._settings.max_job_holds:
                why = f"DAG Limit: {held} of the node's jobs are held, which is DAGMAN_MAX_JOB_HOLDS."
                self.removals.append(Removal(cluster, why))
        if queued.is_over:
            self._cluster_ended(cluster)
        elif queued.result and not had_failed:
            why = f"Node Error: DAG node {queued.node.name} has failed, with job {cluster}.{proc}."
            self.removals.append(Removal(cluster, why))

    def cluster_gone(self, cluster: int) -> None:
        if queued := self.in_queue.get(cluster):
            queued.remove_remaining(_UNRECORDED)
            self._cluster_ended(cluster)

    def script_ended(self, node: Node, when: When, result: int, now: float, note: str = "") -> None:
        self._free_script_slots[when] += 1
        if not self.awaits(node, when):
            return
        script, why = node.scripts.get(when), f"its {when} script {note or ending(result)}"
        pre, job, post = self.progress[node.name].turns
        turns = (pre + (when == "PRE"), job, post + (when == "POST"))
        if script and script.defer and result == script.defer[0]:
            heapq.heappush(self._deferred, (now + max(script.defer[1], 1), when, node.name))
            if when != "HOLD":
                self._move(node, _STAGE_OF[when], f"{why}, so DEFER runs it again", turns=turns)
        elif when == "POST":
            self._node_ended(node, result, why, turns=turns)
        elif when == "PRE":
            self._pre_ended(node, result, why, turns=turns, pre_return=result)
        else:
            self.hold_scripts -= 1

    def pause(self) -> None:
        """Obey the halt file. A paused DAG ends once no job and no POST script is left to wait for."""
        self._is_paused = True
        if self._unfinished and not (self.stages["queued"] or self.stages["post"]):
            self._halt(HALTED)
            self._finish_if_over()

    def removed(self) -> None:
        if self.halt is None or self.halt.status != DagStatus.RM:
            self._halt(REMOVED)
            self._finish_if_over()

    # One node's transitions

    def _move(self, node: Node, stage: Stage, why: str, **fields: Any) -> None:
        before = self.progress[node.name]
        self.progress[node.name] = after = before._replace(stage=stage, why=why, **fields)
        self.changes.append((node.name, after))
        if node.kind != "SERVICE":
            self.stages[before.stage] -= 1
            self.stages[stage] += 1
            self._unfinished -= stage in _ENDED and node.kind != "FINAL"

    def _begin(self, node: Node, why: str, **fields: Any) -> None:
        fields |= {"cluster": 0, "jobs": 0, "pre_return": -1, "job_return": 0, "exit_codes": (), "holds": 0}
        if "PRE" in node.scripts:
            self._move(node, "pre", why, **fields)
            self._scripts["PRE"].append(node.name)
        else:
            self._ready(node, why, **fields)

    def _ready(self, node: Node, why: str, **fields: Any) -> None:
        self._move(node, "ready", why, **fields)
        self._throttle.add(node, first=self._settings.retry_first and self.progress[node.name].retry > 0)

    def _pre_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        if result == node.pre_skip:
            self._succeed(node, f"{why}, which is its PRE_SKIP", **fields)
            self._finish_if_over()
        elif result == node.abort_on:
            self._abort(node, "failed" if result else "futile", result, why, **fields)
        elif not result:
            self._ready(node, why, **fields)
        elif self._settings.always_run_post and "POST" in node.scripts:
            self._job_ended(node, JOB_SKIPPED, why, **fields)
        else:
            self._node_ended(node, result, why, **fields)

    def _cluster_ended(self, cluster: int) -> None:
        queued = self.in_queue.pop(cluster)
        node, result = queued.node, queued.result
        self._throttle.leave(node)
        pre, job, post = self.progress[node.name].turns
        fields = {
            "turns": (pre, job + queued.runs, post),
            "exit_codes": tuple(sorted(queued.results.items())),
        }
        subject = "its job" if queued.size == 1 else "one of its jobs" if result else "each of its jobs"
        why = f"{subject} {ending(result)}" + f": {queued.reason}" * bool(queued.reason)
        if queued.reason == _UNRECORDED:
            why = f"{subject} {_UNRECORDED}"
        elif not result and self.is_assumed(node):
            why = f"{subject} was not run, and is assumed to exit with 0"
        if not queued.is_stopping:
            self._job_ended(node, result, why, **fields)
            return
        if result or "POST" in node.scripts:
            self._move(node, "futile", self.halt.why if self.halt else "the other nodes have ended", **fields)
        else:
            self._move(node, "done", why, **fields)
        self._finish_if_over()

    def _job_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        if "POST" in node.scripts:
            self._move(node, "post", why, job_return=result, **fields)
            self._scripts["POST"].append(node.name)
        else:
            self._node_ended(node, result, why, job_return=result, **fields)

    def _node_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        """Finish or retry a node. Its result is that of the last script or job that ran."""
        state = self.progress[node.name]
        if result == node.abort_on:
            self._abort(node, "failed" if result else "done", result, why, **fields)
        elif not result:
            self._succeed(node, why, **fields)
        elif state.retry >= node.retries:
            spent = f", and its {node.retries} {'retry is' if node.retries == 1 else 'retries are'} spent"
            self._fail(node, why + spent * bool(node.retries), **fields)
        elif result == node.unless_exit:
            self._fail(node, f"{why}, which is its UNLESS-EXIT", **fields)
        elif fields.get("job_return", state.job_return) == SUBMIT_FAILED:
            self._fail(node, why, **fields)
        else:
            why += f", so this is retry {state.retry + 1} of {node.retries}"
            self._begin(node, why, retry=state.retry + 1, **fields)
        self._finish_if_over()

    def _succeed(self, node: Node, why: str, **fields: Any) -> None:
        self._move(node, "done", why, **fields)
        for position in self.graph.outgoing[node.name]:
            self._unfinished_parents[position] -= 1
            for child in (
                () if self._unfinished_parents[position] else self.graph.dependencies[position].children
            ):
                self._unmet_dependencies[child] -= 1
                if not self._unmet_dependencies[child] and self.progress[child].stage == "waiting":
                    self._begin(self.graph.nodes[child], f"its last parent, {node.name}, is done")

    def _fail(self, node: Node, why: str, **fields: Any) -> None:
        self._move(node, "failed", why, **fields)
        self._mark_futile_below(node)

    def _mark_futile_below(self, failed: Node) -> None:
        names = [failed.name]
        while names:
            for position in self.graph.outgoing[names.pop()]:
                if position in self._futile_dependencies:
                    continue
                self._futile_dependencies.add(position)
                for child in self.graph.dependencies[position].children:
                    if self.progress[child].stage == "waiting":
                        self._move(
                            self.graph.nodes[child], "futile", f"it depends on {failed.name}, which failed"
                        )
                        names.append(child)

    # The end of the DAG

    def _abort(self, node: Node, stage: Stage, result: int, why: str, **fields: Any) -> None:
        self._move(node, stage, f"{why}, which is its ABORT-DAG-ON", **fields)
        code = result % 256 if node.abort_return is None else node.abort_return
        self._halt(Halt(DagStatus.ABORT if code else DagStatus.OK, code, f"{node.name} aborted the DAG"))
        self._finish_if_over()

    def _halt(self, halt: Halt) -> None:
        self.halt = halt
        self._throttle.clear()
        # A FINAL node that has yet to begin is spared: it runs whatever happens.
        nodes = self.graph.nodes.values()
        self._stop_nodes(
            (n for n in nodes if n.kind != "FINAL" or self.progress[n.name].stage != "waiting"), halt.why
        )

    def _stop_nodes(self, nodes: Iterable[Node], why: str) -> None:
        unsent = []
        for node in nodes:
            if (state := self.progress[node.name]).stage == "queued":
                queued = self.in_queue[state.cluster]
                queued.is_stopping = True
                self.removals.append(Removal(state.cluster, f"DAG Abort: {why}."))
                unsent += [state.cluster] * (not queued.is_sent)
            elif state.stage not in _ENDED:
                self._move(node, "futile", why)
        for cluster in unsent:
            self.cluster_gone(cluster)

    def _finish_if_over(self) -> None:
        if self._unfinished:
            return
        if (final := self.graph.final) and self.progress[final.name].stage == "waiting":
            self._begin(final, "every other node has ended")
        elif not final or self.progress[final.name].stage in _ENDED:
            services, self._services = self._services, []
            self._stop_nodes(services, "the other nodes have ended")
