"""The course of one run of a DAG: every decision, and no I/O.

The manager tells it what has happened, asks it what to start, and takes what has piled up in `changes` and
`removals`. Its whole state follows from each node's Progress and the Halt, which is how a manager recovers.
No step looks at more of the graph than the links of the node concerned.
"""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from condorlet.dagman.flights import Flight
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


def _at_first(graph: Graph, node: Node, saved: Progress | None) -> Progress:
    if saved is not None and saved.why:
        return saved
    named = list(itertools.islice(graph.parents(node.name), _PARENTS_NAMED + 1))
    more = " and others" * (len(named) > _PARENTS_NAMED)
    awaited = "every other node" if node.kind == "FINAL" else ", ".join(named[:_PARENTS_NAMED]) + more
    return (saved or Progress())._replace(
        why=f"it comes after {awaited}" if awaited else "the DAG has started"
    )


class Course:
    def __init__(
        self, graph: Graph, settings: Settings, saved: Mapping[str, Progress], halt: Halt | None = None
    ) -> None:
        self.graph = graph
        self.opening = [(name, _at_first(graph, node, saved.get(name))) for name, node in graph.nodes.items()]
        """How the nodes stood before any of `changes`."""
        self.progress = dict(self.opening)
        self.halt = halt
        self.is_assumed: Callable[[Node], bool] = lambda node: False
        """Whether a node's jobs neither run nor have scripted outcomes."""
        self._is_paused = False
        self.changes: list[tuple[str, Progress]] = []
        self.removals: list[Removal] = []
        self.flights: dict[int, Flight] = {}
        """By cluster."""
        self.jobs: Counter[int] = Counter()
        """By status."""
        counted = [node for node in graph.nodes.values() if node.kind != "SERVICE"]
        self.stages = Counter(self.progress[node.name].stage for node in counted)
        self._settings = settings
        self._throttle = Throttle(graph.nodes, graph.limits, settings)
        self._scripts: dict[When, deque[str]] = {"PRE": deque(), "POST": deque(), "HOLD": deque()}
        self._room: dict[When, float] = {"PRE": settings.max_pre, "POST": settings.max_post}
        self._room["HOLD"] = settings.max_hold
        self.hold_scripts = 0
        """How many have yet to end."""
        self._deferred: list[tuple[float, When, str]] = []
        self._unsent: list[tuple[float, int]] = []
        self._unfinished = sum(
            n.kind != "FINAL" and self.progress[n.name].stage not in _ENDED for n in counted
        )
        self._services = [node for node in graph.nodes.values() if node.kind == "SERVICE"]
        self._doomed_links: set[int] = set()
        for node in graph.nodes.values():
            if node.done and self.progress[node.name].stage == "waiting":
                self._move(node, "done", "it is marked DONE, in the DAG or its rescue file")
        self._unmet = [sum(self.progress[p].stage != "done" for p in link.parents) for link in graph.links]
        """For each link, how many of its parents are not done."""
        self._awaited = {
            name: sum(bool(self._unmet[n]) for n in links) for name, links in graph.above.items()
        }
        """For each node, how many of its links are unmet."""
        for node in graph.nodes.values():
            self._take_up(node)
        if halt is not None:
            self._cut_short((node for node in graph.nodes.values() if node.kind != "FINAL"), halt.why)
        self._wind_up()

    def _take_up(self, node: Node) -> None:
        match (state := self.progress[node.name]).stage:
            case "waiting" if node.kind != "FINAL" and not self._awaited[node.name]:
                self._begin(
                    node, "its parents are done" if self.graph.above[node.name] else "it has no parents"
                )
            case "pre" | "post":
                self._scripts["PRE" if state.stage == "pre" else "POST"].append(node.name)
            case "ready":
                self._throttle.add(node)
            case "queued":
                self.flights[state.cluster] = self.board(node, state.jobs)
            case "failed":
                self._doom_below(node)

    # How it stands

    @property
    def status(self) -> int:
        if self.halt is not None and self.halt.status:
            return self.halt.status
        if self._is_paused and not self._is_over:
            return DagStatus.HALTED
        return DagStatus.NODE_FAILED if self.stages["failed"] else DagStatus.OK

    @property
    def has_gone_wrong(self) -> bool:
        """A pause in which all its nodes get done is no failure."""
        return bool(self.stages["failed"] or (self.halt and self.halt.status))

    @property
    def _is_over(self) -> bool:
        final = self.graph.final and self.progress[self.graph.final.name].stage
        return not (self._unfinished or self.flights or (final and final not in _ENDED))

    @property
    def exit_code(self) -> int | None:
        """None until it is over. A FINAL node has the last word."""
        if not self._is_over:
            return None
        if (final := self.graph.final) and self.status != DagStatus.RM:
            return int(self.progress[final.name].stage != "done")
        return self.halt.exit_code if self.halt else int(self.has_gone_wrong)

    @property
    def is_at_final(self) -> bool:
        """Whether there is a FINAL node, and every other node has ended."""
        return self.graph.final is not None and not self._unfinished

    @property
    def alarm(self) -> float:
        """When it next has something to start unprompted."""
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
            while names and self._room[when] > 0 and not (when == "PRE" and self._starts_nothing):
                node = self.graph.nodes[names.popleft()]
                if not self.awaits(node, when):
                    continue
                self._room[when] -= 1
                if when in node.scripts:
                    return node, when
                self.script_ended(node, when, 0, now, "is no longer in the DAG file")
        return None

    def awaits(self, node: Node, when: When) -> bool:
        return when == "HOLD" or self.progress[node.name].stage == _STAGE_OF[when]

    def next_node(self) -> Node | None:
        """One to submit. Follow with `board` and `reserved`, or with `not_submitted`."""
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
            if flight := self.flights.get(cluster := heapq.heappop(self._unsent)[1]):
                flight.is_sent = True
                return cluster
        return None

    # What has happened

    def board(self, node: Node, jobs: int) -> Flight:
        """From now on its jobs count against the limits."""
        self._throttle.enter(node)
        return Flight(node, jobs, self.jobs)

    def reserved(self, flight: Flight, cluster: int) -> None:
        if self.progress[flight.node.name].stage in _ENDED:  # a NOOP has aborted the DAG meanwhile
            flight.end_the_rest("")
            self._throttle.leave(flight.node)
            return
        self.flights[cluster] = flight
        what = f"job {cluster}.0" if flight.size == 1 else f"jobs {cluster}.0-{flight.size - 1}"
        self._move(flight.node, "queued", f"it is submitted as {what}", cluster=cluster, jobs=flight.size)

    def resized(self, cluster: int, jobs: int) -> None:
        """A description that is read again may make another number of jobs."""
        if (flight := self.flights[cluster]).size != jobs:
            self.jobs[JobStatus.IDLE] += jobs - flight.size
            flight.size = jobs
            self.reserved(flight, cluster)

    def not_submitted(self, node: Node, why: str) -> None:
        """Its description has a mistake, which trying again would not mend."""
        if (state := self.progress[node.name]).stage in _ENDED:
            return  # another node has aborted the DAG meanwhile
        if (flight := self.flights.get(state.cluster)) and flight.is_cut_short:
            self.cluster_gone(state.cluster)
            return
        if flight:
            self.flights.pop(state.cluster).end_the_rest("")
        else:
            self._throttle.enter(node)
        self._throttle.leave(node)
        self._job_ended(node, SUBMIT_FAILED, f"its job could not be submitted: {why}", cluster=0, jobs=0)

    def unsent(self, cluster: int, now: float, refusal: str = "") -> None:
        """The schedd has refused the cluster, or has never heard of it."""
        flight = self.flights[cluster]
        flight.is_sent = False
        flight.refusals += bool(refusal)
        if flight.is_cut_short:
            self.cluster_gone(cluster)
        elif flight.refusals >= self._settings.submit_attempts:
            self.not_submitted(flight.node, refusal)
        else:
            heapq.heappush(self._unsent, (now + (2 ** (flight.refusals - 1) if refusal else 0), cluster))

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
        if (flight := self.flights.get(cluster)) is None:
            return
        had_failed = bool(flight.result)
        flight.note(proc, status, result, reason)
        flight.runs = max(flight.runs, runs)
        if flight.is_held_anew(proc, holds):
            if "HOLD" in flight.node.scripts and flight.holds > self.progress[flight.node.name].holds:
                why = f"job {cluster}.{proc} has been held, so its HOLD script runs"
                self._move(flight.node, "queued", why, holds=flight.holds)
                self._scripts["HOLD"].append(flight.node.name)
                self.hold_scripts += 1
            if (held := flight.held_with(proc)) >= self._settings.max_job_holds:
                why = f"DAG Limit: {held} of the node's jobs are held, which is DAGMAN_MAX_JOB_HOLDS."
                self.removals.append(Removal(cluster, why))
        if flight.is_over:
            self._land(cluster)
        elif flight.result and not had_failed:
            why = f"Node Error: DAG node {flight.node.name} has failed, with job {cluster}.{proc}."
            self.removals.append(Removal(cluster, why))

    def cluster_gone(self, cluster: int) -> None:
        if flight := self.flights.get(cluster):
            flight.end_the_rest(_UNRECORDED)
            self._land(cluster)

    def script_ended(self, node: Node, when: When, result: int, now: float, note: str = "") -> None:
        self._room[when] += 1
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
            self._conclude(node, result, why, turns=turns)
        elif when == "PRE":
            self._pre_ended(node, result, why, turns=turns, pre_return=result)
        else:
            self.hold_scripts -= 1

    def pause(self) -> None:
        """As its halt file says. A paused DAG ends once no job and no POST script is left to wait for."""
        self._is_paused = True
        if self._unfinished and not (self.stages["queued"] or self.stages["post"]):
            self._halt(HALTED)
            self._wind_up()

    def removed(self) -> None:
        if self.halt is None or self.halt.status != DagStatus.RM:
            self._halt(REMOVED)
            self._wind_up()

    # One node's way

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
            self._wind_up()
        elif result == node.abort_on:
            self._abort(node, "failed" if result else "futile", result, why, **fields)
        elif not result:
            self._ready(node, why, **fields)
        elif self._settings.always_run_post and "POST" in node.scripts:
            self._job_ended(node, JOB_SKIPPED, why, **fields)
        else:
            self._conclude(node, result, why, **fields)

    def _land(self, cluster: int) -> None:
        flight = self.flights.pop(cluster)
        node, result = flight.node, flight.result
        self._throttle.leave(node)
        pre, job, post = self.progress[node.name].turns
        fields = {
            "turns": (pre, job + flight.runs, post),
            "exit_codes": tuple(sorted(flight.results.items())),
        }
        subject = "its job" if flight.size == 1 else "one of its jobs" if result else "each of its jobs"
        why = f"{subject} {ending(result)}" + f": {flight.reason}" * bool(flight.reason)
        if flight.reason == _UNRECORDED:
            why = f"{subject} {_UNRECORDED}"
        elif not result and self.is_assumed(node):
            why = f"{subject} was not run, and is assumed to exit with 0"
        if not flight.is_cut_short:
            self._job_ended(node, result, why, **fields)
            return
        if result or "POST" in node.scripts:
            self._move(node, "futile", self.halt.why if self.halt else "the other nodes have ended", **fields)
        else:
            self._move(node, "done", why, **fields)
        self._wind_up()

    def _job_ended(self, node: Node, result: int, why: str, **fields: Any) -> None:
        if "POST" in node.scripts:
            self._move(node, "post", why, job_return=result, **fields)
            self._scripts["POST"].append(node.name)
        else:
            self._conclude(node, result, why, job_return=result, **fields)

    def _conclude(self, node: Node, result: int, why: str, **fields: Any) -> None:
        """The result of the last of its parts that ran is the node's."""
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
        self._wind_up()

    def _succeed(self, node: Node, why: str, **fields: Any) -> None:
        self._move(node, "done", why, **fields)
        for position in self.graph.below[node.name]:
            self._unmet[position] -= 1
            for child in () if self._unmet[position] else self.graph.links[position].children:
                self._awaited[child] -= 1
                if not self._awaited[child] and self.progress[child].stage == "waiting":
                    self._begin(self.graph.nodes[child], f"its last parent, {node.name}, is done")

    def _fail(self, node: Node, why: str, **fields: Any) -> None:
        self._move(node, "failed", why, **fields)
        self._doom_below(node)

    def _doom_below(self, failed: Node) -> None:
        names = [failed.name]
        while names:
            for position in self.graph.below[names.pop()]:
                if position in self._doomed_links:
                    continue
                self._doomed_links.add(position)
                for child in self.graph.links[position].children:
                    if self.progress[child].stage == "waiting":
                        self._move(
                            self.graph.nodes[child], "futile", f"it depends on {failed.name}, which failed"
                        )
                        names.append(child)

    # The end of the whole

    def _abort(self, node: Node, stage: Stage, result: int, why: str, **fields: Any) -> None:
        self._move(node, stage, f"{why}, which is its ABORT-DAG-ON", **fields)
        code = result % 256 if node.abort_return is None else node.abort_return
        self._halt(Halt(DagStatus.ABORT if code else DagStatus.OK, code, f"{node.name} aborted the DAG"))
        self._wind_up()

    def _halt(self, halt: Halt) -> None:
        self.halt = halt
        self._throttle.clear()
        # A FINAL node that has yet to begin is spared: it runs whatever happens.
        nodes = self.graph.nodes.values()
        self._cut_short(
            (n for n in nodes if n.kind != "FINAL" or self.progress[n.name].stage != "waiting"), halt.why
        )

    def _cut_short(self, nodes: Iterable[Node], why: str) -> None:
        unsent = []
        for node in nodes:
            if (state := self.progress[node.name]).stage == "queued":
                flight = self.flights[state.cluster]
                flight.is_cut_short = True
                self.removals.append(Removal(state.cluster, f"DAG Abort: {why}."))
                unsent += [state.cluster] * (not flight.is_sent)
            elif state.stage not in _ENDED:
                self._move(node, "futile", why)
        for cluster in unsent:
            self.cluster_gone(cluster)

    def _wind_up(self) -> None:
        if self._unfinished:
            return
        if (final := self.graph.final) and self.progress[final.name].stage == "waiting":
            self._begin(final, "every other node has ended")
        elif not final or self.progress[final.name].stage in _ENDED:
            services, self._services = self._services, []
            self._cut_short(services, "the other nodes have ended")
