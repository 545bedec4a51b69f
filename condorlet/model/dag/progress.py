"""How far a node has got, and how a DAG stands.

    waiting --> pre --> ready --> queued --> post --> done | failed
       |         ^                             |
       |         +---------- a retry ----------+
       +--> futile, when a node above it has failed

A node skips the stages that it has no script or job for.
"""

from enum import IntEnum
from typing import Literal, NamedTuple

Stage = Literal["waiting", "pre", "ready", "queued", "post", "done", "failed", "futile"]

TRY_ATTRIBUTE = "DAGNodeTry"
"""Our own attribute on the jobs of a node's retries, 2 and up. DAGManNodeRetry depends on a knob."""

# What $RETURN is for a job that did not end by itself. A signal gives minus its number.
SUBMIT_FAILED, JOB_REMOVED, JOB_SKIPPED = -1001, -1002, -1004


class DagStatus(IntEnum):
    """The values of $DAG_STATUS."""

    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORT = 3
    RM = 4
    HALTED = 6


class Progress(NamedTuple):
    """The part of a node's state that must outlive its manager. The field names are the journal's keys."""

    stage: Stage = "waiting"
    why: str = ""
    """What brought the node to this stage."""
    retry: int = 0
    cluster: int = 0
    """The id of this try's cluster. It is recorded before the jobs are submitted."""
    jobs: int = 0
    pre_return: int = -1
    job_return: int = 0
    exit_codes: tuple[tuple[int, int], ...] = ()
    """How many of its jobs ended with each result."""
    turns: tuple[int, int, int] = (0, 0, 0)
    """How often its PRE script, its job and its POST script have run, over all tries."""
    holds: int = 0
    """How many holds of this try's jobs its HOLD script has been started for."""

    @property
    def was_refused(self) -> bool:
        """Whether the last step gave up a cluster that never reached the queue."""
        return self.job_return == SUBMIT_FAILED


class Halt(NamedTuple):
    """Why a DAG was cut short."""

    status: int
    exit_code: int
    why: str


REMOVED = Halt(DagStatus.RM, 2, "the DAG was removed")
HALTED = Halt(DagStatus.HALTED, 1, "the DAG was halted by its .halt file")


def stage_words(stage: Stage) -> str:
    return {"pre": "at its PRE script", "post": "at its POST script"}.get(stage, stage)


def ending(result: int) -> str:
    """How a job or a script ended, to follow its name."""
    special = {
        SUBMIT_FAILED: "could not be submitted",
        JOB_REMOVED: "was removed",
        JOB_SKIPPED: "was skipped",
    }
    return special.get(result) or (f"died of signal {-result}" if result < 0 else f"exited with {result}")
