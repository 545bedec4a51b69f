"""Decides what a manager still has to report of its DAG. The reports ride on its `Follow` calls."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence

from condorlet.lang.dag.graph import Graph
from condorlet.model.dag.progress import NOT_SUBMITTED, Halt, Progress
from condorlet.model.dag.report import GRAPH_BYTES, MOST_NODES, NODE_BYTES, NODES_PER_REPORT, clipped
from condorlet.proto.internal.nodejobs_pb2 import DagGraph, DagNode, DagOutline, DagReport, DagStep

_MOST_STEPS = 24
_OUTLINE, _GRAPH = -2, -1
"""Parts of a report, beside the nodes' positions."""

Steps = Sequence[tuple[float, Progress]]


class Publisher:
    def __init__(self) -> None:
        self._outline = DagOutline()
        self._graph: Graph | None = None
        self._names: list[str] = []
        self._positions: dict[str, int] = {}
        self._steps: list[list[tuple[float, Progress]]] = []
        self._unsent: dict[int, None] = {}
        self._under_way: list[int] = []
        self._serial = 0

    @property
    def has_more(self) -> bool:
        return bool(self._unsent)

    def begin(self, files: Sequence[str], graph: Graph, steps: Mapping[str, Steps]) -> None:
        self._outline = DagOutline(name=_name_of(files), nodes=len(graph.nodes))
        self._graph = graph
        self._names = list(itertools.islice(graph.nodes, MOST_NODES))
        self._positions = {name: position for position, name in enumerate(self._names)}
        self._steps = [list(steps[name][-_MOST_STEPS:]) for name in self._names]
        self.repeat()

    def repeat(self) -> None:
        """Report everything anew, since the schedd may have lost some."""
        parts = range(_OUTLINE, len(self._names)) if self._graph else [_OUTLINE] * bool(self._outline.name)
        self._unsent, self._under_way = dict.fromkeys(parts), []

    def changed(self, now: float, changes: Iterable[tuple[str, Progress]], halt: Halt | None) -> None:
        for name, state in changes:
            if (position := self._positions.get(name)) is not None:
                self._steps[position].append((now, state))
                del self._steps[position][:-_MOST_STEPS]
                self._unsent[position] = None
        if halt and self._outline.problem != (why := clipped(halt.why)):
            self._outline.problem, self._unsent[_OUTLINE] = why, None

    def ended(self, exit_code: int) -> None:
        self._outline.exit_code, self._unsent[_OUTLINE] = exit_code, None

    def could_not_start(self, files: Sequence[str], cause: str) -> None:
        self._outline = DagOutline(name=_name_of(files), problem="it could not start", private=clipped(cause))
        self.ended(1)

    def fill(self, report: DagReport) -> None:
        """Put the next parts into a report. Unless `delivered` follows, they come again."""
        self._unsent.update(dict.fromkeys(self._under_way))
        self._under_way = list(itertools.islice(self._unsent, NODES_PER_REPORT))
        for part in self._under_way:
            del self._unsent[part]
            if part == _OUTLINE:
                report.outline.CopyFrom(self._outline)
            elif part == _GRAPH:
                report.graph.CopyFrom(self._dependencies())
            else:
                self._describe(part, report.nodes.add())
        if self._under_way:
            report.serial = self._serial = self._serial + 1

    def delivered(self) -> None:
        self._under_way = []

    def _describe(self, position: int, node: DagNode) -> None:
        assert self._graph
        name = self._names[position]
        node.position, node.name, node.kind = position, clipped(name), self._graph.nodes[name].kind
        node.steps.extend(_step(*step) for step in self._steps[position])
        while node.ByteSize() > NODE_BYTES:
            del node.steps[0]

    def _dependencies(self) -> DagGraph:
        if self._graph is None or len(self._graph.nodes) > MOST_NODES:
            return DagGraph()
        graph, position = DagGraph(is_whole=True), self._positions.__getitem__
        for line in self._graph.dependencies:
            graph.dependencies.add(parents=map(position, line.parents), children=map(position, line.children))
        return graph if graph.ByteSize() <= GRAPH_BYTES else DagGraph()


def _name_of(files: Sequence[str]) -> str:
    return clipped(" ".join(map(os.path.basename, files)))


def _step(time: float, state: Progress) -> DagStep:
    why, private = state.why, ""
    if why.startswith(NOT_SUBMITTED):
        why, private = NOT_SUBMITTED, why.removeprefix(f"{NOT_SUBMITTED}: ")
    return DagStep(
        time=time,
        stage=state.stage,
        why=clipped(why),
        private=private and clipped(private),
        retry=state.retry,
        cluster=state.cluster,
        jobs=state.jobs,
        job_return=state.job_return,
    )
