"""What may yet happen to a job, judged from its ad, the site's rules and the slots' ads."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

from condorlet.classad import ClassAd, Expr, ParseError, accepts, literal, next_change, parse, references
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus, Reason
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.model.outcomes import Exit, Outcome, Stage, ending
from condorlet.testing.htcondor import player
from condorlet.testing.htcondor.commands import Commands
from condorlet.testing.htcondor.workspace import LIFETIME

_RULES: dict[int, tuple[str, ...]] = {
    JobStatus.IDLE: ("Hold", "Remove"),
    JobStatus.RUNNING: ("Hold", "Remove", "Vacate"),
    JobStatus.HELD: ("Release", "Remove"),
}
_ROUNDS = 3
"""In how many rounds of the schedd's or the negotiator's a thing that can happen does."""
_SLACK = 10
_ENDLESS = 10
"""How often a script's last outcome repeats before the job counts as being in a loop."""


class Outlook:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._slots = functools.cache(self._whole_slots)

    def dead_end(self, job: ClassAd, now: float) -> str | None:
        """Why a job in the queue will stay as it is until a person acts; None if it may yet move."""
        status = job.integer("JobStatus")
        if status in (JobStatus.COMPLETED, JobStatus.REMOVED):
            is_kept = job.boolean("LeaveJobInQueue", now=now)
            return "has ended, but leave_in_queue keeps it in the queue" if is_kept else None
        if status == JobStatus.HELD:
            codes = f"{job.integer('HoldReasonCode')}/{job.integer('HoldReasonSubCode')}"
            reason = f"is held ({codes}), and no policy will release it: {job.string('HoldReason')}"
        elif status == JobStatus.IDLE and self._fits_nowhere(job, now):
            reason = "will never start: its Requirements are false on every machine of the pool."
        else:
            return None
        rules = list(self._rules(job))
        is_pending = self._is_due(job, now) or any(next_change(r, job, None, now) != math.inf for r in rules)
        return None if is_pending else reason

    def is_at_rest(self, job: ClassAd, script: Sequence[Outcome], now: float, is_crowded: bool) -> bool:
        """Whether a scripted job waits only for time to pass. `is_crowded`: others of the test's run."""
        status = job.integer("JobStatus")
        if job.integer("NumJobStarts") + job.integer("NumHolds") > 2 * len(script) + _ENDLESS:
            return True
        if self._is_due(job, now):
            return False
        if status == JobStatus.IDLE:
            return (
                job.number("JobCoolDownExpiration") > now + _SLACK
                or self._fits_nowhere(job, now)
                or (is_crowded and self._has_lasted(job, "NEGOTIATOR_INTERVAL", now))
                or job.number("DeferralTime", now=now) > now + _SLACK
            )
        if status == JobStatus.RUNNING:
            return job.number("DeferralTime", now=now) > now + _SLACK or is_playing_runs(job, script)
        return status in (JobStatus.HELD, JobStatus.SUSPENDED) or job.boolean("LeaveJobInQueue", now=now)

    def _is_due(self, job: ClassAd, now: float) -> bool:
        """Whether a periodic rule is true, and the pool has yet to act on it."""
        return any(ClassAd({"_": rule}, job).boolean("_", now=now) for rule in self._rules(job))

    def _has_lasted(self, job: ClassAd, interval: str, now: float) -> bool:
        seconds = self.number(interval, 60)
        return now - job.number("EnteredCurrentStatus") > _ROUNDS * seconds + _SLACK

    def number(self, knob: str, default: float) -> float:
        with contextlib.suppress(ParseError):
            return ClassAd({"_": parse(self._commands.knob(knob))}).number("_", default)
        return default

    def _rules(self, job: ClassAd) -> Iterator[Expr]:
        """The job's and the site's periodic rules that apply in the job's present status."""
        if job.number("TimerRemove", math.inf) < job.number("QDate") + LIFETIME / 2:  # it is not the engine's
            yield parse("time() > TimerRemove")
        for verb in _RULES.get(job.integer("JobStatus"), ()):
            if verb == "Release" and not self._may_be_released(job):
                continue
            yield literal(job.get(f"Periodic{verb}", False))
            knob = f"SYSTEM_PERIODIC_{verb.upper()}"
            names = self._commands.knob(f"{knob}_NAMES").replace(",", " ").split()
            for each in (knob, *(f"{knob}_{name}" for name in names)):
                with contextlib.suppress(ParseError):
                    yield parse(self._commands.knob(each) or "false")

    def _may_be_released(self, job: ClassAd) -> bool:
        if job.integer("HoldReasonCode") == Reason.UserRequest:
            return False
        most = self.number("SYSTEM_MAX_RELEASES", -1)
        return most < 0 or job.integer("NumHolds") < most

    def _fits_nowhere(self, job: ClassAd, now: float) -> bool:
        """Whether the job's Requirements refuse every slot, even an empty one, for good. False if unknown."""
        reads = references(needs := job.get("Requirements", True), job)
        if runs_beside_schedd(job) or reads.opaque or self._commands.knob("FLOCK_TO"):
            return False
        if "availablegpus" in reads.target:  # a slot's ad lists only those that are free
            return False
        slots = self._slots(reads.target)
        return bool(slots) and not any(
            accepts(job, slot, now) or next_change(needs, job, slot, now) != math.inf for slot in slots
        )

    def _whole_slots(self, names: frozenset[str]) -> list[ClassAd]:
        wanted = ",".join(["Name", *sorted(names), *(f"TotalSlot{name}" for name in sorted(names))])
        try:
            slots = self._commands.ads(
                "condor_status", "-constraint", "DynamicSlot =!= true", "-attributes", wanted
            )
        except CondorletError:
            return []
        for slot in slots:
            slot.update({name: slot[f"TotalSlot{name}"] for name in names if f"TotalSlot{name}" in slot})
        return slots


def is_playing_runs(job: ClassAd, script: Sequence[Outcome]) -> bool:
    """Whether a running job's latest start plays a `Runs` or `Work`, at once or after some checkpoints."""
    checkpoint = job.get("SuccessCheckpointExitCode")
    starts, takes_time = job.integer("NumJobStarts"), False
    for outcome in (each for each in script if each != player.NO_INPUT):
        takes_time = isinstance(outcome, Stage)
        end = ending(outcome)
        if takes_time and (starts <= 1 or (isinstance(end, Exit) and end.code == checkpoint)):
            return True
        starts -= not (isinstance(end, Exit) and end.code == checkpoint)
        if starts <= 0:
            break
    return takes_time
