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
"""Under `condorlet run`, on the jobs of a node's retries: 2 and up. DAGManNodeRetry depends on a knob."""
UNMADE = 0
"""In place of a JobStatus: max_materialize or max_idle has yet to let the job into the queue."""

# What $RETURN is for a job that did not end by itself. A signal gives minus its number.
SUBMIT_FAILED, JOB_REMOVED, JOB_SKIPPED = -1001, -1002, -1004
NOT_SUBMITTED = "its job could not be submitted"
"""The start of such a node's `why`. The rest may quote its submit file."""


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
    exit_list: tuple[int, ...] = ()
    """Each job's result, by proc; only for a POST script, and if there are several."""
    is_tolerated: bool = False
    """Whether some of its jobs failed, but no more than its TOLERANCE."""
    error: str = ""
    """How this try has failed, in the words of HTCondor's node status file."""
    is_provisioned: bool = False
    """Whether a PROVISIONER's job has said that the other nodes may start."""
    left_at: Stage | None = None
    """For a futile node that HTCondor does not call so, the stage at which it counts the node."""

    @property
    def shown(self) -> Stage:
        """The stage in HTCondor's counts and files."""
        return self.left_at or self.stage

    @property
    def have_jobs_failed(self) -> bool:
        return bool(self.error or self.job_return) and not self.is_tolerated

    @property
    def was_refused(self) -> bool:
        """Whether the last step gave up a cluster that never reached the queue."""
        return self.job_return == SUBMIT_FAILED


class Halt(NamedTuple):
    """Why a DAG was cut short."""

    status: int
    exit_code: int
    why: str
    is_abrupt: bool = False
    """Whether the manager exits with no rescue file, no FINAL node and no metrics."""


REMOVED = Halt(DagStatus.RM, 2, "the DAG was removed")
HALTED = Halt(DagStatus.HALTED, 1, "the DAG was halted")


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


def pre_error(result: int) -> str:
    """A failed PRE script in the words of HTCondor's node status file; empty for a success."""
    return f"PRE Script {_failure(result)}" * bool(result)


def post_error(job_return: int, result: int) -> str:
    """A failed POST script in the words of HTCondor's node status file; empty for a success."""
    job = f"exited with status {job_return}" if job_return > 0 else f"failed due to DAGMAN error {job_return}"
    job = _failure(job_return) if SUBMIT_FAILED < job_return < 0 else job
    return f"Job {job} and POST Script {_failure(result)}" * bool(result)


def _failure(result: int) -> str:
    return f"died on signal {-result}" if result < 0 else f"failed with status {result}"
