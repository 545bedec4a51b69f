"""The fates that a job is played through, and the record of how it fared under one."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from signal import SIGKILL
from typing import NamedTuple

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.awaited_codes import awaited
from condorlet.analysis.check.subject import Subject
from condorlet.classad import ClassAd, Expr, is_true
from condorlet.lang.codes import JobStatus, Overuse, Reason
from condorlet.model.outcomes import Evicted, Exit, Held, Outcome, Overuses, Runs, Signal
from condorlet.model.story import Attempt, Event
from condorlet.proto.negotiator_pb2 import Analysis

_NO_SUCH_FILE = 2


class FateName(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    SIGNAL = "signal"
    MEMORY = "out-of-memory"
    DISK = "out-of-disk"
    TRANSFER = "failed-transfer"
    EVICTION = "eviction"
    HANG = "hang"


class Ending(StrEnum):
    DONE = "done"
    REMOVED = "removed"
    HELD = "held-for-ever"
    LOOPING = "looping-for-ever"
    UNMATCHABLE = "unmatchable"


class Fate(NamedTuple):
    name: FateName
    label: str
    phrase: str
    """Goes after "a job that"."""
    outcomes: list[Outcome]


@dataclass(frozen=True)
class Play:
    fate: Fate
    ending: Ending
    attempts: list[Attempt]
    """Their numbers have gaps where the job was moved on past attempts that would have been alike."""
    events: list[Event]
    ad: ClassAd
    """As it was at the end."""
    analysis: Analysis | None
    """Why it was not matched, if it was left idle at some time."""
    is_aged: bool
    """Whether the job was moved far ahead after these attempts, to see if it ever ends."""
    is_growing: bool
    """Whether its request was still rising at the end."""

    def requests(self, resource: str) -> list[float]:
        return [attempt.requested.get(resource, 0) for attempt in self.attempts]

    def rule_behind(self, *kinds: str) -> str:
        """The attribute or knob that caused the last event of one of these kinds."""
        event = next((event for event in reversed(self.events) if event.kind in kinds), None)
        return event.cause.rule if event and event.cause else ""


def ending_in(subject: Subject, outcome: Outcome) -> Outcome:
    """After a run that is short, but not so short that a rule takes it for a false start."""
    rules = map(subject.expr, ("OnExitHold", "OnExitRemove"))
    limits = (
        expressions.time_limit(c, subject.admitted) for rule in rules for c in expressions.comparisons(rule)
    )
    return Runs(seconds=min(max([0, *filter(None, limits)]), 86400) + 1, then=outcome)


def failing_with(subject: Subject, code: int) -> Fate:
    return Fate(
        FateName.FAILURE, f"exit {code}", f"keeps exiting with {code}", [ending_in(subject, Exit(code))]
    )


def dying_of(subject: Subject, signal: int) -> Fate:
    return Fate(
        FateName.SIGNAL, f"signal {signal}", "keeps dying of a signal", [ending_in(subject, Signal(signal))]
    )


def fates_for(subject: Subject) -> Iterator[Fate]:
    """The common ones, and two more for a policy that is written with them in mind."""
    job = subject.admitted
    code = job.integer("JobSuccessExitCode")
    success = ending_in(subject, Exit(code if 0 <= code <= 255 else 0))
    yield Fate(FateName.SUCCESS, "success", "would succeed", [success])
    yield failing_with(subject, min({1, 2, 3} - {code, job.integer("SuccessCheckpointExitCode")}))
    yield dying_of(subject, SIGKILL.value)
    yield Fate(
        FateName.MEMORY, "out of memory", "keeps running out of memory", [Runs(seconds=1, then=Overuses())]
    )
    awaits_disk = Overuse.DISK in awaited(subject.expr("PeriodicRelease"), "holdreasonsubcode", job)
    if awaits_disk or grows(subject, "Disk") or "TransformBody_RequestDisk" in job:
        yield Fate(
            FateName.DISK,
            "out of disk",
            "keeps running out of disk",
            [Runs(seconds=1, then=Overuses("disk"))],
        )
    failed = Held(Reason.TransferInputError.value, _NO_SUCH_FILE)
    yield Fate(FateName.TRANSFER, "failed input transfer", "cannot fetch its input", [failed])
    yield Fate(FateName.EVICTION, "evicted once", "is evicted", [Runs(seconds=1, then=Evicted()), success])
    watchdogs = [subject.expr("PeriodicHold"), subject.expr("PeriodicVacate")]
    is_timed = "AllowedJobDuration" in job or "AllowedExecuteDuration" in job
    if is_timed or any(expressions.measures_time(rule, job) for rule in watchdogs):
        run = Runs(days=365, cpus=0 if _catches_a_stall(watchdogs, job) else 1, then=success)
        yield Fate(FateName.HANG, "runs too long", "keeps running too long", [run])


def _catches_a_stall(watchdogs: list[Expr], job: ClassAd) -> bool:
    """Whether one is true of a job that has run for a year and used no CPU."""
    year = 365 * 86400
    stalled = ClassAd(dict.fromkeys(attributes.DURATIONS, year), expressions.with_count(job, 1))
    stalled.update(dict.fromkeys(attributes.DATES, 0))
    stalled.update(dict.fromkeys(("RemoteUserCpu", "RemoteSysCpu", "CumulativeRemoteUserCpu"), 0))
    stalled["JobStatus"] = JobStatus.RUNNING
    return any(is_true(rule.evaluate(stalled, None, year)) for rule in watchdogs)


def grows(subject: Subject, resource: str) -> bool:
    """Whether the request is written in terms of what has happened to the job."""
    read = expressions.reads(subject.expr(f"Request{resource}"), subject.admitted)
    return not read.isdisjoint(attributes.HISTORY)
