"""How far a scripted job has got in its list of outcomes.

Each start of the program takes the next outcome, with one exception. Work that is interrupted is not done, so
an outcome that leads to a checkpoint *must finish*: it is played again until it does.
"""

import contextlib
from collections.abc import Sequence

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.model import outcomes
from condorlet.model.outcomes import Exit, Outcome, Signal, Work

TURN, STARTS = "ScriptedTurn", "ScriptedStarts"
"""The turn after the last outcome that had to finish, and the program's starts by then."""
SAVED = "ScriptedWorkSaved"
"""The seconds of `Work` that the job's next attempt will not have to do."""
NOTED = (TURN, STARTS, SAVED)
"""The attributes that a node keeps in a scripted job's ad."""


def starts(job: ClassAd) -> int:
    """How often the job has had a slot, or has been restarted in one after a checkpoint."""
    tally = job.get("NumVacatesByReason")
    moves = tally.integer(Reason.SuccessfulCheckpoint.name) if isinstance(tally, ClassAd) else 0
    return max(job.integer("JobRunCount") + job.integer("CheckpointNumber", -1) + 1 - moves, 0)


def checkpoint_exit(job: ClassAd) -> Exit | Signal | None:
    """How the program ends to have its checkpoint saved; None if the job has no such ending."""
    if not job.boolean("WantFTOnCheckpoint"):
        return None
    try:
        if job.boolean("SuccessCheckpointExitBySignal"):
            return Signal(job.integer("SuccessCheckpointExitSignal"))
        return Exit(job.integer("SuccessCheckpointExitCode"))
    except outcomes.BadOutcome:
        return None


def must_finish(outcome: Outcome, job: ClassAd) -> bool:
    if not isinstance(outcome, outcomes.Stage):
        return False
    has_work = any(isinstance(stage, Work) for stage in outcomes.stages(outcome))
    return has_work or outcomes.ending(outcome) == checkpoint_exit(job)


def next_turn(job: ClassAd, script: Sequence[Outcome], started: int) -> int:
    """The number of the outcome that follows so many starts. It may be past the script's end."""
    first = max(job.integer(TURN), 0)
    turn = first + max(started - job.integer(STARTS), 0)
    return next((n for n in range(first, min(turn, len(script) - 1)) if must_finish(script[n], job)), turn)


def turns_taken(job: ClassAd) -> int:
    """How many of its outcomes the job has used up."""
    started, script = starts(job), []
    if started and ("Work" in job.string(outcomes.ATTRIBUTE) or "WantFTOnCheckpoint" in job):
        with contextlib.suppress(outcomes.BadOutcome):
            script = outcomes.script_of(job)
    return next_turn(job, script, started)
