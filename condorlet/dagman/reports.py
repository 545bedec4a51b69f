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
from condorlet.dagman.course import Course
from condorlet.errors import InputError
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.settings import LIMIT_ATTRIBUTES, Settings
from condorlet.lang.macros import read_text, words
from condorlet.model.dag.journal import Header
from condorlet.model.dag.progress import DagStatus, Stage
from condorlet.proto.text import as_bytes

_WARNING = re.compile(r"(?am)^\S+ \S+ Warning: (.*)")
_SCAN_INTERVAL = 5.0
"""Seconds. HTCondor's manager looks no more often, so it writes no unchanged status file more often."""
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


def ad_counts(course: Course, settings: Settings) -> dict[str, int]:
    jobs = course.jobs
    limits = {name: getattr(settings, field) for field, name in LIMIT_ATTRIBUTES.items()}
    return {
        "DAG_Status": int(course.status),
        "DAG_InRecovery": 0,
        "DAG_NodesTotal": course.stages.total(),
        **{f"DAG_Nodes{word}": course.stages[stage] for stage, word in _COUNTED.items()},
        "DAG_NodesHoldrun": course.hold_scripts,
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
    """Each once, from the logs of the managers whose files are below it."""
    logs = (log.read_text("utf-8", "surrogateescape") for log in sorted(folder.rglob("*.dagman.out")))
    return list(dict.fromkeys(text for log in logs for text in _WARNING.findall(log)))


def summary(course: Course) -> list[str]:
    """As HTCondor's log has it, for the tools that read it there."""
    titles = ("Done", "Pre", "Queued", "Post", "Ready", "Un-Ready", "Failed", "Futile")
    rows = (titles, ["==="] * len(titles), [str(course.stages[stage]) for stage in _COUNTED])
    return [
        f"DAG status: {course.status:d} (DAG_STATUS_{DagStatus(course.status).name})",
        f"Of {course.stages.total()} nodes total:",
        *(
            "   ".join(cell.rjust(len(title) + 1) for cell, title in zip(row, titles, strict=True))
            for row in rows
        ),
    ]


class Snapshots:
    """The files that show the whole DAG. Each costs as much as the DAG is large, so they are kept apart."""

    def __init__(self, course: Course, dags: Iterable[str], cwd: Path) -> None:
        self._course = course
        self._dags = list(dags)
        self._cwd = cwd
        self._extras = extras = course.graph.extras
        self._interval = max(
            extras.status_file.seconds if extras.status_file else 0, len(course.graph.nodes) / 1000
        )
        self._written = -math.inf
        self._has_changed = False
        self._dot_numbers = itertools.count()
        self.alarm = 0.0
        """When they are next due."""

    def changed(self) -> None:
        self._has_changed = True
        if self._extras.status_file or (self._extras.dot and self._extras.dot.updates):
            self.alarm = self._written + self._interval

    def write(self, now: float) -> None:
        if status := self._extras.status_file:
            self._replace(status.file, self._status(now))
        if (dot := self._extras.dot) and (self._written == -math.inf or (dot.updates and self._has_changed)):
            names = (f"{dot.file}.{number}" for number in self._dot_numbers)
            unused = (name for name in names if not os.path.lexists(self._cwd / name))
            self._replace(dot.file if dot.overwrites else next(unused), self._dot(now, dot.header))
        self._written, self.alarm, self._has_changed = now, math.inf, False
        if status and status.always_updates:
            self.alarm = now + max(self._interval, _SCAN_INTERVAL)

    def _replace(self, name: str, text: str) -> None:
        draft = self._cwd / f"{name}.tmp"
        draft.write_bytes(as_bytes(text))
        draft.replace(self._cwd / name)

    def _status(self, now: float) -> str:
        course, code = self._course, self._course.exit_code
        whole = {
            "Type": '"DagStatus"',
            "DagFiles": "{" + ", ".join(map(unparse, self._dags)) + "}",
            "Timestamp": int(now),
            "DagStatus": _status_text("queued" if code is None else "failed" if code else "done"),
            "NodesTotal": course.stages.total(),
            **{f"Nodes{word.removesuffix('run')}": course.stages[stage] for stage, word in _COUNTED.items()},
            "JobProcsHeld": course.jobs[JobStatus.HELD],
            "JobProcsIdle": course.jobs[JobStatus.IDLE] + course.jobs[JobStatus.HELD],
        }
        end = {"Type": '"StatusEnd"', "EndTime": int(now)}
        end["NextUpdate"] = int(now + self._interval) if code is None else 0
        ads = [whole, *map(self._node_status, course.progress), end]
        return "".join("[\n" + "".join(map(_assignment, ad.items())) + "]\n" for ad in ads)

    def _node_status(self, name: str) -> dict[str, object]:
        state = self._course.progress[name]
        flight = self._course.flights.get(state.cluster)
        details = state.why if state.stage in ("failed", "futile") else ""
        if flight:
            details = "not_idle" if flight.count(JobStatus.RUNNING) else "idle"
        return {
            "Type": '"NodeStatus"',
            "Node": unparse(name),
            "NodeStatus": _status_text(state.stage),
            "StatusDetails": unparse(details),
            "RetryCount": state.retry,
            "JobProcsQueued": flight.size - flight.results.total() if flight else 0,
            "JobProcsHeld": flight.count(JobStatus.HELD) if flight else 0,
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
        for name, state in self._course.progress.items():
            label = unparse(f"{name} ({_NODE_STATUS[state.stage][2]})")
            lines.append(f"{unparse(name)} [shape=ellipse label={label}];")
        lines += [f"{group(link.parents)} -> {group(link.children)};" for link in self._course.graph.links]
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


def metrics(course: Course, header: Header, began: float, now: float, version: int) -> str:
    found: dict[str, object] = {"client": "condor_dagman", "version": HTCONDOR_VERSION, "type": "metrics"}
    found |= {"start_time": round(began, 3), "end_time": round(now, 3), "duration": round(now - began, 3)}
    found |= {"exitcode": course.exit_code, "dagman_id": str(header.cluster)}
    found |= {"parent_dagman_id": str(header.parent or ""), "rescue_dag_number": header.rescue}
    found |= _first_counts(course) if version == 1 else _counts(course)
    return json.dumps(found | {"DagStatus": int(course.status)}, indent=4, separators=(",", ":")) + "\n"


def _counts(course: Course) -> dict[str, int]:
    """As in HTCondor, a job has succeeded if it has completed, whatever its exit code."""
    submitted, completed = course.jobs.total(), course.jobs[JobStatus.COMPLETED]
    return {
        "metrics_version": 2,
        "has_final_node": course.graph.final is not None,
        **_tally(course, "nodes", "JOB", "FINAL"),
        **_tally(course, "dag_nodes", "SUBDAG"),
        "provisioner_nodes": 0,
        **_tally(course, "service_nodes", "SERVICE"),
        "total_nodes": len(course.progress),
        "total_nodes_run": course.stages["done"] + course.stages["failed"],
        "jobs_submitted": submitted,
        "jobs_succeeded": completed,
        "jobs_failed": submitted - completed,
    }


def _first_counts(course: Course) -> dict[str, int]:
    """Version 1 calls nodes jobs."""
    return {
        **_tally(course, "jobs", "JOB", "FINAL"),
        **_tally(course, "dag_jobs", "SUBDAG"),
        "total_jobs": course.stages.total(),
        "total_jobs_run": course.stages["done"] + course.stages["failed"],
    }


def _tally(course: Course, key: str, *kinds: str) -> dict[str, int]:
    stages = [course.progress[name].stage for name, node in course.graph.nodes.items() if node.kind in kinds]
    return {
        key: len(stages),
        f"{key}_failed": stages.count("failed"),
        f"{key}_succeeded": stages.count("done"),
    }
