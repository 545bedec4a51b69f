"""The files that show each node's status: NODE_STATUS_FILE and DOT."""

import itertools
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path

from condorlet.classad import unparse
from condorlet.dagman.dependencies import gave_up
from condorlet.dagman.reports import COUNTED
from condorlet.dagman.state import DagState
from condorlet.errors import InputError
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import Node
from condorlet.lang.macros import read_text
from condorlet.lang.text import as_bytes
from condorlet.model.dag.progress import UNMADE, DagStatus, Stage

_SCAN_INTERVAL = 5.0
"""The fewest seconds between writes of an unchanged status file: HTCondor's manager's scan interval."""
_NODE_STATUS: dict[Stage, tuple[int, str, str]] = {
    "waiting": (0, "NOT_READY", "I"),
    "ready": (1, "READY", "I"),
    "pre": (2, "PRERUN", "Pre"),
    "queued": (3, "SUBMITTED", "R"),
    "post": (4, "POSTRUN", "Post"),
    "done": (5, "DONE", "Done"),
    "failed": (6, "ERROR", "E"),
    "futile": (7, "FUTILE", "F"),
}
_ACTIVE: tuple[Stage, ...] = ("pre", "queued", "post")


class StatusFiles:
    """The node status file and the DOT file. Writing them costs more for a large DAG, so it is spaced out."""

    def __init__(self, dag: DagState, dags: Iterable[str], cwd: Path) -> None:
        self._dag = dag
        self._dags = list(dags)
        self._cwd = cwd
        self._extras = extras = dag.graph.extras
        self._interval = max(
            extras.status_file.seconds if extras.status_file else 0, len(dag.graph.nodes) / 1000
        )
        self._written = -math.inf
        self._has_changed = False
        self._dot_numbers = itertools.count()
        self.wake_at = 0.0
        """When the files are next due to be written."""

    def changed(self) -> None:
        self._has_changed = True
        if self._extras.status_file or (self._extras.dot and self._extras.dot.updates):
            self.wake_at = self._written + self._interval

    def write(self, now: float) -> None:
        if status := self._extras.status_file:
            self._replace(status.file, self._status(now))
        if (dot := self._extras.dot) and (self._written == -math.inf or (dot.updates and self._has_changed)):
            names = (f"{dot.file}.{number}" for number in self._dot_numbers)
            unused = (name for name in names if not os.path.lexists(self._cwd / name))
            self._replace(dot.file if dot.overwrites else next(unused), self._dot(now, dot.header))
        self._written, self.wake_at, self._has_changed = now, math.inf, False
        if status and status.always_updates:
            self.wake_at = now + max(self._interval, _SCAN_INTERVAL)

    def _replace(self, name: str, text: str) -> None:
        temporary = self._cwd / f"{name}.tmp"
        temporary.write_bytes(as_bytes(text))
        temporary.replace(self._cwd / name)

    def _status(self, now: float) -> str:
        dag = self._dag
        stage, note = self._verdict()
        # As in HTCondor, once the DAG has a verdict, the nodes that were at work count as failed.
        is_over, counts = stage != "queued", dag.shown.copy()
        for active in _ACTIVE if is_over else ():
            counts["failed"] += counts.pop(active, 0)
        held, idle = (0, 0) if is_over else (dag.jobs[JobStatus.HELD], dag.jobs[JobStatus.IDLE])
        order: tuple[Stage, ...] = ("done", *_ACTIVE, "ready", "waiting", "futile", "failed")
        whole = {
            "Type": '"DagStatus"',
            "DagFiles": "{\n    " + ",\n    ".join(map(unparse, self._dags)) + "\n  }",
            "Timestamp": _time(now),
            "DagStatus": _status_text(stage, f" ({note})"),
            "NodesTotal": dag.stages.total(),
            **{f"Nodes{COUNTED[each].removesuffix('run')}": counts[each] for each in order},
            "JobProcsHeld": held,
            "JobProcsIdle": (idle + held, "includes held"),
        }
        end: dict[str, object] = {"Type": '"StatusEnd"', "EndTime": _time(now)}
        end["NextUpdate"] = _time(now + self._interval) if dag.exit_code is None else (0, '"none"')
        nodes = (
            self._node_status(node, is_over) for node in dag.graph.nodes.values() if node.kind != "SERVICE"
        )
        return "".join("[\n" + "".join(map(_assignment, ad.items())) + "]\n" for ad in (whole, *nodes, end))

    def _verdict(self) -> tuple[Stage, str]:
        dag = self._dag
        notes: dict[int, str] = {DagStatus.ABORT: "aborted", DagStatus.RM: "removed"}
        # An error ends HTCondor's manager on the spot, and its file still shows the DAG at work.
        is_cut_off = (
            dag.status == DagStatus.ERROR and not dag.graph.final and any(map(dag.shown.get, _ACTIVE))
        )
        if dag.exit_code is None or is_cut_off:
            return "queued", notes.get(dag.status, "")
        if dag.status == DagStatus.ABORT and not dag.graph.final:
            return "failed", "aborted"
        return ("failed", notes.get(dag.status, "failed")) if dag.exit_code else ("done", "success")

    def _node_status(self, node: Node, is_over: bool) -> dict[str, object]:
        dag = self._dag
        state = dag.progress[node.name]
        stage, details, queued = state.shown, "", dag.in_queue.get(state.cluster)
        if stage in _ACTIVE and is_over:
            stage, details = "failed", f"Was STATUS_{_NODE_STATUS[stage][1]}"
        elif stage == "failed":
            is_spent = node.retries and not (gave_up(node, state) or state.was_refused)
            details = (state.error or state.why) + f" (after {state.retry} node retries)" * bool(is_spent)
        elif node.is_declared_done:
            details = "User defined as DONE"
        elif stage == "futile":
            details = "Had an ancestor node fail"
        elif stage == "waiting" and node.kind != "FINAL" and dag.dependencies.are_met(node.name):
            stage = "ready"
        elif queued:
            details = "idle" if queued.status(0) in (JobStatus.IDLE, JobStatus.HELD) else "not_idle"
        return {
            "Type": '"NodeStatus"',
            "Node": unparse(node.name),
            "NodeStatus": _status_text(stage),
            "StatusDetails": unparse(details),
            "RetryCount": node.retries if state.was_refused else state.retry,
            "JobProcsQueued": queued.remaining - queued.count(UNMADE) if queued else 0,
            "JobProcsHeld": queued.count(JobStatus.HELD) if queued else 0,
        }

    def _dot(self, now: float, header: str) -> str:
        def group(names: tuple[str, ...]) -> str:
            return unparse(names[0]) if len(names) == 1 else "{" + " ".join(map(unparse, names)) + "}"

        lines = [f'label="DAGMan Job status at {time.ctime(now)}";']
        if header:
            try:
                lines += read_text(self._cwd / header, name=header).removesuffix("\n").split("\n")
            except InputError as error:  # As in HTCondor, the DAG and its picture go on without it.
                lines.append(f"// {error.cause!r}")
        for name, state in self._dag.progress.items():
            label = unparse(f"{name} ({_NODE_STATUS[state.stage][2]})")
            lines.append(f"{unparse(name)} [shape=ellipse label={label}];")
        lines += [
            f"{group(dependency.parents)} -> {group(dependency.children)};"
            for dependency in self._dag.graph.dependencies
        ]
        return "digraph DAG {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def _status_text(stage: Stage, note: str = "") -> tuple[int, str]:
    number, name, _ = _NODE_STATUS[stage]
    return number, f'"STATUS_{name}{note}"'


def _time(when: float) -> tuple[int, str]:
    return int(when), f'"{time.ctime(when)}"'


def _assignment(item: tuple[str, object]) -> str:
    """An attribute's line. A pair is a value and a comment."""
    name, value = item
    return (
        f"  {name} = {value[0]}; /* {value[1]} */\n" if isinstance(value, tuple) else f"  {name} = {value};\n"
    )
