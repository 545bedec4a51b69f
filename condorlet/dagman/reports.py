"""What a manager reports as it goes: the counts in its ad, and the lines of its `.dagman.out` file."""

import math
import re
import time
from collections.abc import Iterable
from pathlib import Path

from condorlet.dagman.state import DagState
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.settings import LIMIT_ATTRIBUTES, Settings
from condorlet.lang.text import as_bytes, words
from condorlet.model.dag.progress import UNMADE, DagStatus, Stage

_WARNING = re.compile(r"(?am)^\S+ \S+ Warning: (.*)")
COUNTED: dict[Stage, str] = {
    "done": "Done",
    "pre": "Prerun",
    "queued": "Queued",
    "post": "Postrun",
    "ready": "Ready",
    "waiting": "Unready",
    "failed": "Failed",
    "futile": "Futile",
}


def ad_counts(dag: DagState, settings: Settings) -> dict[str, int]:
    jobs = dag.jobs
    limits = {name: getattr(settings, field) for field, name in LIMIT_ATTRIBUTES.items()}
    return {
        "DAG_Status": int(dag.status),
        "DAG_InRecovery": 0,
        "DAG_NodesTotal": dag.stages.total(),
        **{f"DAG_Nodes{word}": dag.shown[stage] for stage, word in COUNTED.items()},
        "DAG_NodesHoldrun": dag.hold_scripts,
        "DAG_JobsSubmitted": jobs_submitted(dag),
        "DAG_JobsIdle": jobs[JobStatus.IDLE],
        "DAG_JobsHeld": jobs[JobStatus.HELD],
        "DAG_JobsRunning": jobs[JobStatus.RUNNING] + jobs[JobStatus.SUSPENDED],
        "DAG_JobsCompleted": jobs_ended(dag),
        **{name: int(most) if most < math.inf else 0 for name, most in limits.items()},
    }


def jobs_submitted(dag: DagState) -> int:
    return dag.jobs.total() - dag.jobs[UNMADE]


def jobs_ended(dag: DagState) -> int:
    return dag.jobs[JobStatus.COMPLETED] + dag.jobs[JobStatus.REMOVED]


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


def node_table(dag: DagState) -> list[str]:
    """The table of node counts, as HTCondor's log has it, for the tools that read it there."""
    counts = zip((dag.shown[stage] for stage in COUNTED), (5, 7, 8, 7, 7, 10, 8, 8), strict=True)
    return [
        f"DAG status: {dag.status:d} (DAG_STATUS_{DagStatus(dag.status).name})",
        f"Of {dag.stages.total()} nodes total:",
        " Done     Pre   Queued    Post   Ready   Un-Ready   Failed   Futile",
        "  ===     ===      ===     ===     ===        ===      ===      ===",
        " ".join(f"{count:{width}}" for count, width in counts),
        f"{dag.jobs[JobStatus.HELD]} job proc(s) currently held",
    ]


def job_table(dag: DagState) -> list[str]:
    """The table of job counts, as HTCondor's log has it."""
    jobs, failed = dag.jobs, dag.failed_jobs
    running, succeeded = jobs[JobStatus.RUNNING] + jobs[JobStatus.SUSPENDED], jobs_ended(dag) - failed
    return [
        f"Total jobs placed to AP: {jobs_submitted(dag)}",
        "     Idle     Held     Running     Successful     Failed",
        "      ===      ===         ===            ===        ===",
        f"{jobs[JobStatus.IDLE]:9}{jobs[JobStatus.HELD]:9}{running:12}{succeeded:15}{failed:11}",
    ]
