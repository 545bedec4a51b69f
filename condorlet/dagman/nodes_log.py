"""The nodes' user log: where it is, the events that the manager adds to it, and how its jobs ended."""

import contextlib
import os
import re
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.options import Options
from condorlet.lang.text import as_bytes
from condorlet.model.dag.progress import JOB_REMOVED
from condorlet.model.userlog.event_ads import event_attributes
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event, UserLog

EVENT_MASK = "0,1,2,4,5,7,8,9,10,11,12,13,16,17,24,27,35,36"
"""DAGManNodesMask: the events that the schedd writes to this log."""
NOOP_ID = "0.2147483647"
"""The cluster and proc of every job that is skipped. A third number tells them apart."""

_SKIPPED = re.compile(rb"(?m)^\d{3} \(000\.2147483647\.(\d+)\)")
_STARTS_AND_ENDS = (JobEventType.SUBMIT, JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED)
_NO_USAGE = "".join(
    [
        *(
            f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} {side} Usage\n"
            for span in ("Run", "Total")
            for side in ("Remote", "Local")
        ),
        *(
            f"\t0  -  {span} Bytes {way} By Job\n"
            for span in ("Run", "Total")
            for way in ("Sent", "Received")
        ),
    ]
)


class NodeEvent(NamedTuple):
    """What has happened to a node without the schedd's knowing."""

    kind: Literal["NOOP", "PRE_SKIP", "POST"]
    node: str
    cluster: int = 0
    result: int = 0


def nodes_log_path(pattern: str, options: Options, manager: ClassAd) -> Path:
    """The path that DAGMAN_DEFAULT_NODE_LOG gives."""
    folder, name = os.path.split(options.dags[0])
    macros = {"DAG_DIR": options.files_dir or folder or ".", "DAG_FILE": name}
    macros |= {"CLUSTER": str(manager.integer("ClusterId")), "OWNER": manager.string("Owner")}
    macros["NODE_NAME"] = manager.string("DAGNodeName", "undef")
    return Path(manager.string("Iwd"), re.sub(r"@\((\w+)\)", lambda m: macros.get(m[1], m[0]), pattern))


class NodesLog:
    """Appends the manager's own events. The schedd appends to the same file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._skipped = 0
        self._noops: dict[str, int] = {}
        with contextlib.suppress(FileNotFoundError):
            self._skipped = max(map(int, _SKIPPED.findall(path.read_bytes())), default=0)

    def add(self, events: Iterable[NodeEvent], now: float) -> None:
        if entries := [entry for event in events for entry in self._entries(event)]:
            stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
            with open(self._path, "ab") as file:
                file.write(as_bytes("".join(f"{head} {stamp} {body}...\n" for head, body in entries)))

    def _entries(self, event: NodeEvent) -> Iterator[tuple[str, str]]:
        note = f"    DAG Node: {event.node}\n"
        if event.kind == "POST":
            number = self._noops.pop(event.node, 0)
            job = _skipped_id(number) if number else f"({event.cluster or -1:03}.000.000)"
            yield f"016 {job}", f"POST Script terminated.\n{_exit(event.result)}{note}"
            return
        self._skipped += 1
        job = _skipped_id(self._skipped)
        if event.kind == "PRE_SKIP":
            yield f"034 {job}", f"PRE script return value is PRE_SKIP value\n{note}"
        else:
            self._noops[event.node] = self._skipped
            yield f"000 {job}", f"Job submitted from host: <dummy-submit-for-noop-job>\n{note}"
            yield f"005 {job}", f"Job terminated.\n{_exit(0)}{_NO_USAGE}"


def _skipped_id(number: int) -> str:
    return f"(00{NOOP_ID}.{number:03})"


def _exit(result: int) -> str:
    if result < 0:
        return f"\t(0) Abnormal termination (signal {-result})\n"
    return f"\t(1) Normal termination (return value {result})\n"


def logged_endings(log: Path, nodes: Mapping[int, str]) -> list[tuple[int, int, JobStatus, int]]:
    """From the nodes' log, the cluster, proc, status and result of each job that has ended.

    `nodes` has the clusters that are wanted, each with its node's name. After a restore from a backup, the
    log may also tell of earlier jobs with the same numbers.
    """
    endings: dict[tuple[int, int], tuple[JobStatus, int]] = {}
    of_other_nodes: set[tuple[int, int]] = set()
    for event, ad in _starts_and_ends(log, nodes) if nodes else ():
        job = event.cluster, event.proc
        if event.kind == JobEventType.SUBMIT:
            endings.pop(job, None)
            notes = ad.get("StructuredNotes")
            name = notes.string("DAGNodeName") if isinstance(notes, ClassAd) else ""
            (of_other_nodes.add if name not in ("", nodes[event.cluster]) else of_other_nodes.discard)(job)
        elif event.kind == JobEventType.JOB_ABORTED:
            endings.setdefault(job, (JobStatus.REMOVED, JOB_REMOVED))
        elif "ReturnValue" in ad or "TerminatedBySignal" in ad:
            endings[job] = JobStatus.COMPLETED, ad.integer("ReturnValue", -ad.integer("TerminatedBySignal"))
    return [(*job, *ending) for job, ending in endings.items() if job not in of_other_nodes]


def _starts_and_ends(log: Path, clusters: Container[int]) -> Iterator[tuple[Event, ClassAd]]:
    """The clusters' submit, terminate and abort events, as far as the log can be read."""
    with contextlib.suppress(CondorletError, OSError), UserLog(str(log)) as reader:
        for event in reader.new_events():
            if event.kind in _STARTS_AND_ENDS and event.cluster in clusters and event.proc >= 0:
                yield event, event_attributes(event)
