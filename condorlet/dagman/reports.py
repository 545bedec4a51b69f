"""What a manager writes for people and tools: its ad's counts, its log, the status file, DOT and metrics."""

import itertools
import json
import math
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from condorlet import HTCONDOR_VERSION
from condorlet.classad import unparse
from condorlet.dagman.state import DagState
from condorlet.errors import InputError
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.settings import LIMIT_ATTRIBUTES, Settings
from condorlet.lang.macros import read_text
from condorlet.lang.text import as_bytes, words
from condorlet.model.dag.journal import Header
from condorlet.model.dag.progress import DagStatus, Stage

_WARNING = re.compile(r"(?am)^\S+ \S+ Warning: (.*)")
_SCAN_INTERVAL = 5.0
"""The fewest seconds between writes of an unchanged status file: HTCondor's manager's scan interval."""
_COUNTED: dict[Stage, str] = {
    "done": "Done",
    "pre": "Prerun",
    "queued": "Queued",
    "post": "Postrun",
    "ready": "Ready",
    "waiting": "Unready",
    "failed": "Failed",
    "futile": "Futile",
}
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


def ad_counts(dag: DagState, settings: Settings) -> dict[str, int]:
    jobs = dag.jobs
    limits = {name: getattr(settings, field) for field, name in LIMIT_ATTRIBUTES.items()}
    return {
        "DAG_Status": int(dag.status),
        "DAG_InRecovery": 0,
        "DAG_NodesTotal": dag.stages.total(),
        **{f"DAG_Nodes{word}": dag.stages[stage] for stage, word in _COUNTED.items()},
        "DAG_NodesHoldrun": dag.hold_scripts,
        "DAG_JobsSubmitted": jobs.total(),
        "DAG_JobsIdle": jobs[JobStatus.IDLE],
        "DAG_JobsHeld": jobs[JobStatus.HELD],
        "DAG_JobsRunning": jobs[JobStatus.RUNNING] + jobs[JobStatus.SUSPENDED],
        "DAG_JobsCompleted": jobs[JobStatus.COMPLETED],
        **{name: int(most) if most < math.inf else 0 for name, most in limits.items()},
    }


def add_to_log(path: Path, now: float, lines: Iterable[str]) -> None:
    stamp = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(now))
    if text := "".join(f"{stamp} {part}\n" for line in lines for part in line.split("\n")):
        with open(path, "ab") as file:
            file.write(as_bytes(text))


def warning_line(text: str) -> str:
    return f"Warning: {' '.join(words(text))}"


def logged_warnings(folder: Path) -> list[str]:
    """The distinct warnings in the logs of all the managers whose files are below the folder."""
    logs = (log.read_text("utf-8", "surrogateescape") for log in sorted(folder.rglob("*.dagman.out")))
    return list(dict.fromkeys(text for log in logs for text in _WARNING.findall(log)))


def summary(dag: DagState) -> list[str]:
    """The closing table of node counts, as HTCondor's log has it, for the tools that read it there."""
    titles = ("Done", "Pre", "Queued", "Post", "Ready", "Un-Ready", "Failed", "Futile")
    rows = (titles, ["==="] * len(titles), [str(dag.stages[stage]) for stage in _COUNTED])
    return [
        f"DAG status: {dag.status:d} (DAG_STATUS_{DagStatus(dag.status).name})",
        f"Of {dag.stages.total()} nodes total:",
        *(
            "   ".join(cell.rjust(len(title) + 1) for cell, title in zip(row, titles, strict=True))
            for row in rows
        ),
    ]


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
        dag, code = self._dag, self._dag.exit_code
        whole = {
            "Type": '"DagStatus"',
            "DagFiles": "{" + ", ".join(map(unparse, self._dags)) + "}",
            "Timestamp": int(now),
            "DagStatus": _status_text("queued" if code is None else "failed" if code else "done"),
            "NodesTotal": dag.stages.total(),
            **{f"Nodes{word.removesuffix('run')}": dag.stages[stage] for stage, word in _COUNTED.items()},
            "JobProcsHeld": dag.jobs[JobStatus.HELD],
            "JobProcsIdle": dag.jobs[JobStatus.IDLE] + dag.jobs[JobStatus.HELD],
        }
        end = {"Type": '"StatusEnd"', "EndTime": int(now)}
        end["NextUpdate"] = int(now + self._interval) if code is None else 0
        ads = [whole, *map(self._node_status, dag.progress), end]
        return "".join("[\n" + "".join(map(_assignment, ad.items())) + "]\n" for ad in ads)

    def _node_status(self, name: str) -> dict[str, object]:
        state = self._dag.progress[name]
        queued = self._dag.in_queue.get(state.cluster)
        details = state.why if state.stage in ("failed", "futile") else ""
        if queued:
            details = "not_idle" if queued.count(JobStatus.RUNNING) else "idle"
        return {
            "Type": '"NodeStatus"',
            "Node": unparse(name),
            "NodeStatus": _status_text(state.stage),
            "StatusDetails": unparse(details),
            "RetryCount": state.retry,
            "JobProcsQueued": queued.size - queued.results.total() if queued else 0,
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


def _status_text(stage: Stage) -> tuple[int, str]:
    return _NODE_STATUS[stage][:2]


def _assignment(item: tuple[str, object]) -> str:
    name, value = item
    return (
        f'  {name} = {value[0]}; /* "STATUS_{value[1]}" */\n'
        if isinstance(value, tuple)
        else f"  {name} = {value};\n"
    )


def metrics(dag: DagState, header: Header, began: float, now: float, version: int) -> str:
    found: dict[str, object] = {"client": "condor_dagman", "version": HTCONDOR_VERSION, "type": "metrics"}
    found |= {"start_time": round(began, 3), "end_time": round(now, 3), "duration": round(now - began, 3)}
    found |= {"exitcode": dag.exit_code, "dagman_id": str(header.cluster)}
    found |= {"parent_dagman_id": str(header.parent or ""), "rescue_dag_number": header.rescue}
    found |= _first_counts(dag) if version == 1 else _counts(dag)
    return json.dumps(found | {"DagStatus": int(dag.status)}, indent=4, separators=(",", ":")) + "\n"


def _counts(dag: DagState) -> dict[str, int]:
    """The counts in version 2 of the metrics. As in HTCondor, any job that completed has succeeded."""
    submitted, completed = dag.jobs.total(), dag.jobs[JobStatus.COMPLETED]
    return {
        "metrics_version": 2,
        "has_final_node": dag.graph.final is not None,
        **_tally(dag, "nodes", "JOB", "FINAL"),
        **_tally(dag, "dag_nodes", "SUBDAG"),
        "provisioner_nodes": 0,
        **_tally(dag, "service_nodes", "SERVICE"),
        "total_nodes": len(dag.progress),
        "total_nodes_run": dag.stages["done"] + dag.stages["failed"],
        "jobs_submitted": submitted,
        "jobs_succeeded": completed,
        "jobs_failed": submitted - completed,
    }


def _first_counts(dag: DagState) -> dict[str, int]:
    """The counts in version 1 of the metrics, which calls nodes jobs."""
    return {
        **_tally(dag, "jobs", "JOB", "FINAL"),
        **_tally(dag, "dag_jobs", "SUBDAG"),
        "total_jobs": dag.stages.total(),
        "total_jobs_run": dag.stages["done"] + dag.stages["failed"],
    }


def _tally(dag: DagState, key: str, *kinds: str) -> dict[str, int]:
    stages = [dag.progress[name].stage for name, node in dag.graph.nodes.items() if node.kind in kinds]
    return {
        key: len(stages),
        f"{key}_failed": stages.count("failed"),
        f"{key}_succeeded": stages.count("done"),
    }
