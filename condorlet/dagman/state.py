"""A DAG's state as its manager sees it: every decision, with no I/O.

The manager reports what has happened, asks what to start, and takes what has collected in `changes`,
`events`, `saves` and `removals`. What follows for each node is in `transitions`.
"""

import heapq
import math

from condorlet.dagman.node_cluster import NodeCluster
from condorlet.dagman.nodes_log import NodeEvent
from condorlet.dagman.transitions import ENDED, Removal, Transitions
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import Node, When
from condorlet.lang.dag.script_macros import macro_mistake
from condorlet.lang.dag.settings import Settings
from condorlet.model.dag.progress import (
    HALTED,
    NOT_SUBMITTED,
    REMOVED,
    SUBMIT_FAILED,
    DagStatus,
    Stage,
    ending,
    post_error,
    pre_error,
)

_STAGE_OF: dict[When, Stage] = {"PRE": "pre", "POST": "post"}


class DagState(Transitions):
    @property
    def wake_at(self) -> float:
        """When a deferred script, or a repeated or delayed submit, is next due."""
        submit_at = math.inf if self._starts_nothing else self._throttle.wake_at
        return min(self._scripts.wake_at, submit_at, self._unsent[0][0] if self._unsent else math.inf)

    # What to start

    @property
    def _starts_nothing(self) -> bool:
        return self._is_paused and not self.is_at_final

    def next_script(self, now: float) -> tuple[Node, When] | None:
        while taken := self._scripts.take(now, no_pre=self._starts_nothing):
            node, when = self.graph.nodes[taken[0]], taken[1]
            if not (self.awaits(node, when) and (script := node.scripts.get(when))):
                self.script_ended(node, when, 0, now, "is no longer in the DAG file")
            elif self._settings.strictness and (mistake := macro_mistake(script, when)):
                self._scripts.ended(when)
                self.hold_scripts -= when == "HOLD"
                self.fail(f"{script.place}: {mistake}, which DAGMAN_USE_STRICT makes fatal")
            else:
                return node, when
        return None

    def awaits(self, node: Node, when: When) -> bool:
        return when == "HOLD" or self.progress[node.name].stage == _STAGE_OF[when]

    def next_node(self, now: float) -> Node | None:
        """The next node to submit. Follow with `new_cluster` and `reserved`, or with `not_submitted`."""
        if self._starts_nothing:
            return None
        while node := self._throttle.next(self.jobs[JobStatus.IDLE] + self.jobs[JobStatus.HELD], now):
            if not node.noop and self.progress[node.name].stage == "ready":
                return node
            self._throttle.enter(node)
            self._throttle.leave(node)
            if self.progress[node.name].stage == "ready":
                self.events.append(NodeEvent("NOOP", node.name))
                self.jobs[JobStatus.COMPLETED] += 1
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

    def reserved(self, queued: NodeCluster, cluster: int) -> None:
        if self.progress[queued.node.name].stage in ENDED:  # a NOOP has aborted the DAG meanwhile
            queued.withdraw()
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
        if (state := self.progress[node.name]).stage in ENDED:
            return  # another node has aborted the DAG meanwhile
        if (queued := self.in_queue.get(state.cluster)) and queued.is_stopping:
            self.cluster_gone(state.cluster)
            return
        if queued:
            self.in_queue.pop(state.cluster).withdraw()
        else:
            self._throttle.enter(node)
        self._throttle.leave(node)
        why = f"{NOT_SUBMITTED}: {why}"
        self._job_ended(node, SUBMIT_FAILED, why, cluster=0, jobs=0, error="Job submit failed")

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
        had_failed = queued.has_failed
        queued.record(proc, status, result, reason)
        queued.runs = max(queued.runs, runs)
        if queued.has_new_holds(proc, holds):
            if "HOLD" in queued.node.scripts and queued.holds > self.progress[queued.node.name].holds:
                why = f"job {cluster}.{proc} has been held, so its HOLD script runs"
                self._move(queued.node, "queued", why, holds=queued.holds)
                self._scripts.add(queued.node.name, "HOLD")
                self.hold_scripts += 1
            if queued.held_with(proc) >= self._settings.max_job_holds:
                self.removals.append(Removal(cluster, "DAG Limit: Max number of held jobs was reached."))
        if not queued.remaining:
            self._cluster_ended(cluster)
        elif queued.has_failed and queued.fails_fast and not had_failed:
            self.removals.append(Removal(cluster, queued.removal_reason(cluster, proc)))

    def provisioned(self, cluster: int) -> None:
        """Note that a job has ProvisionerState 2. If it is the PROVISIONER's, the other nodes may start."""
        if (
            (queued := self.in_queue.get(cluster))
            and queued.node.kind == "PROVISIONER"
            and not self._is_provisioned
        ):
            self._move(
                queued.node, "queued", "its job says that provisioning is complete", is_provisioned=True
            )
            for node in filter(self._may_begin, self.graph.nodes.values()):
                self._begin(node, f"{queued.node.name} has completed provisioning")

    def script_ended(self, node: Node, when: When, result: int, now: float, note: str = "") -> None:
        self._scripts.ended(when)
        if not self.awaits(node, when):
            return
        script, why = node.scripts.get(when), f"its {when} script {note or ending(result)}"
        pre, job, post = (state := self.progress[node.name]).turns
        turns = (pre + (when == "PRE"), job, post + (when == "POST"))
        if script and script.defer and result == script.defer[0]:
            self._scripts.defer(node.name, when, now + max(script.defer[1], 1))
            if when != "HOLD":
                self._move(node, _STAGE_OF[when], f"{why}, so DEFER runs it again", turns=turns)
        elif when == "POST":
            self.events.append(NodeEvent("POST", node.name, state.cluster, result))
            error = post_error(state.job_return, result)
            self._node_ended(node, result, why, turns=turns, error=error, is_tolerated=False)
        elif when == "PRE":
            self._pre_ended(node, result, why, turns=turns, pre_return=result, error=pre_error(result))
        else:
            self.hold_scripts -= 1

    def pause(self) -> None:
        """Obey a halt. A paused DAG ends once no job and no POST script is left to wait for."""
        self._is_paused = True
        if self._unfinished and not (self.stages["queued"] or self.stages["post"]):
            self._halt(HALTED)

    def resume(self) -> None:
        self._is_paused = False

    def set_limits(self, settings: Settings) -> None:
        """Change the limits on jobs and scripts. What is already under way goes on."""
        self._settings = self._throttle.settings = settings
        self._scripts.set_limits(settings)

    def removed(self) -> None:
        if self.halt is None or self.halt.status != DagStatus.RM:
            self._halt(REMOVED)
