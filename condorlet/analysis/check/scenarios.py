"""The scenarios that a job is played through, such as running out of memory, and the record of one."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from signal import SIGKILL
from typing import NamedTuple

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.awaited_codes import awaited
from condorlet.analysis.check.checked_job import CheckedJob
from condorlet.classad import ClassAd, Expr, conjuncts, is_true
from condorlet.lang.codes import JobStatus, Overuse, Reason
from condorlet.model.outcomes import Evicted, Exit, Held, Outcome, Overuses, Runs, Signal
from condorlet.model.story import Attempt, Event
from condorlet.proto.negotiator_pb2 import Analysis

YEAR = 365 * 86400
_NO_SUCH_FILE = 2
_DAY = 86400
_A_WHILE, _LONGEST_GRACE = 600, 6 * 3600
_MOST_CPUS = 4096
_START_UP = 10
"""The seconds for which a healthy job reads its input, and uses no CPU."""
_HEALTHY_SHARE = 0.6
"""Of the memory that a healthy job asks for."""
_USAGE = frozenset(
    ("remoteusercpu", "cumulativeremoteusercpu", "cpususage", "memoryusage", "residentsetsize")
)


class ScenarioName(StrEnum):
    """The values are the "fate" of the JSON report."""

    SUCCESS = "success"
    FAILURE = "failure"
    SIGNAL = "signal"
    MEMORY = "out-of-memory"
    DISK = "out-of-disk"
    TRANSFER = "failed-transfer"
    EVICTION = "eviction"
    HANG = "hang"
    HEALTHY = "healthy"


class Ending(StrEnum):
    DONE = "done"
    REMOVED = "removed"
    HELD = "held-for-ever"
    LOOPING = "looping-for-ever"
    UNMATCHABLE = "unmatchable"


class Scenario(NamedTuple):
    name: ScenarioName
    label: str
    phrase: str
    """The words that follow "a job that" in a message."""
    outcomes: list[Outcome]


@dataclass(frozen=True)
class Play:
    """What happened to a job in one scenario."""

    scenario: Scenario
    ending: Ending
    attempts: list[Attempt]
    """The attempts. Their numbers have gaps where the job was moved past attempts that would be alike."""
    events: list[Event]
    ad: ClassAd
    """The job's ad at the end."""
    analysis: Analysis | None
    """Why the job was not matched, if it was left idle at some time."""
    is_aged: bool
    """Whether the job was moved far ahead after these attempts, to see if it ever ends."""
    is_growing: bool
    """Whether the job's request was still rising at the end."""

    def requests(self, resource: str) -> list[float]:
        return [attempt.requested.get(resource, 0) for attempt in self.attempts]

    def last_event(self, *kinds: str) -> Event | None:
        return next((event for event in reversed(self.events) if event.kind in kinds), None)

    def rule_behind(self, kind: str) -> str:
        """The attribute or knob that caused the last event of this kind."""
        event = self.last_event(kind)
        return event.cause.rule if event and event.cause else ""


def _ending_in(checked: CheckedJob, outcome: Outcome) -> Outcome:
    """The outcome, after a run that is short, but not so short that a rule takes it for a false start."""
    return Runs(seconds=_shortest_run(checked) + 1, then=outcome)


def _shortest_run(checked: CheckedJob) -> float:
    rules = map(checked.expr, ("OnExitHold", "OnExitRemove"))
    found = (expressions.time_limit(c, checked.admitted) for r in rules for c in expressions.comparisons(r))
    if not (limits := [min(limit, _DAY) for limit in found if limit]):
        return 0
    longest = longest_run(checked)
    return max([0, *(limit for limit in limits if limit + 1 < longest)])


def stopping_rules(checked: CheckedJob) -> list[Expr]:
    """The rules that may stop a running job."""
    rules = [*checked.periodic("Hold"), *checked.periodic("Remove"), checked.expr("PeriodicVacate")]
    return [rule for rule in rules if str(rule) != "false"]


def longest_run(checked: CheckedJob) -> float:
    """For how many seconds the policy means to let a busy job run; infinity if for a day or more."""
    job = checked.admitted
    cpus = max(job.number("RequestCpus", 1), 1)

    def is_stopped(rule: Expr, seconds: int) -> bool:
        running = ClassAd(dict.fromkeys(attributes.DATES | attributes.ALLOWANCES, 0), job)
        running.update(dict.fromkeys(attributes.DURATIONS, seconds))
        running.update(dict.fromkeys(("RemoteUserCpu", "CumulativeRemoteUserCpu"), seconds * cpus))
        running.update({"JobStatus": JobStatus.RUNNING, "NumJobStarts": 1, "JobRunCount": 1})
        return is_true(rule.evaluate(running, None, seconds))

    limits = [job.number(f"Allowed{which}Duration") or math.inf for which in ("Job", "Execute")]
    for rule in stopping_rules(checked):
        # A rule that is true from the start is no time limit.
        if is_stopped(rule, _DAY) and not is_stopped(rule, 1):
            limits.append(bisect.bisect(range(_DAY), False, 1, key=lambda t: is_stopped(rule, t)))
    return min(limits)


def healthy(checked: CheckedJob, memory: float, cpus: float) -> Scenario:
    """A job that works for a while within these requests, and succeeds.

    It stays within the policy's time limits, but outlasts any grace before a rule judges what it uses.
    """
    job = checked.admitted
    graces = (
        expressions.time_limit(comparison, job) or 0
        for rule in stopping_rules(checked)
        for node in rule.walk()
        if expressions.is_chain(node, "&&") and not _USAGE.isdisjoint(expressions.reads(node, job))
        for comparison in filter(None, map(expressions.as_comparison, conjuncts(node)))
    )
    wanted = max([_A_WHILE, *(grace + _A_WHILE for grace in graces if grace <= _LONGEST_GRACE)])
    seconds = max(min(wanted, longest_run(checked) * 0.8), _shortest_run(checked) + 1)
    start_up = min(_START_UP, seconds / 10)
    work = Runs(
        seconds=seconds - start_up,
        memory=memory * _HEALTHY_SHARE,
        cpus=min(cpus, _MOST_CPUS),
        then=success_of(job),
    )
    phrase = "works within its request"
    return Scenario(ScenarioName.HEALTHY, "healthy", phrase, [Runs(seconds=start_up, cpus=0, then=work)])


def success_of(job: ClassAd) -> Exit:
    code = job.integer("JobSuccessExitCode")
    return Exit(code if 0 <= code <= 255 else 0)


def failing_with(checked: CheckedJob, code: int) -> Scenario:
    outcome = _ending_in(checked, Exit(code))
    return Scenario(ScenarioName.FAILURE, f"exit {code}", f"keeps exiting with {code}", [outcome])


def dying_of(checked: CheckedJob, signal: int) -> Scenario:
    outcome = _ending_in(checked, Signal(signal))
    return Scenario(ScenarioName.SIGNAL, f"signal {signal}", "keeps dying of a signal", [outcome])


def _running_out_of(name: ScenarioName, resource: str) -> Scenario:
    outcome = Runs(seconds=1, then=Overuses(resource))
    return Scenario(name, f"out of {resource}", f"keeps running out of {resource}", [outcome])


def scenarios_for(checked: CheckedJob) -> Iterator[Scenario]:
    """The common scenarios, and those of disk and run time if the policy is written with them in mind."""
    job = checked.admitted
    code = job.integer("JobSuccessExitCode")
    success = _ending_in(checked, success_of(job))
    yield Scenario(ScenarioName.SUCCESS, "success", "would succeed", [success])
    yield failing_with(checked, min({1, 2, 3} - {code, job.integer("SuccessCheckpointExitCode")}))
    yield dying_of(checked, SIGKILL.value)
    yield _running_out_of(ScenarioName.MEMORY, "memory")
    awaits_disk = Overuse.DISK in awaited(checked.expr("PeriodicRelease"), "holdreasonsubcode", job)
    if awaits_disk or grows(checked, "Disk") or "TransformBody_RequestDisk" in job:
        yield _running_out_of(ScenarioName.DISK, "disk")
    failed = Held(Reason.TransferInputError.value, _NO_SUCH_FILE)
    yield Scenario(ScenarioName.TRANSFER, "failed input transfer", "cannot fetch its input", [failed])
    yield Scenario(
        ScenarioName.EVICTION, "evicted once", "is evicted", [Runs(seconds=1, then=Evicted()), success]
    )
    watchdogs = [*checked.periodic("Hold"), checked.expr("PeriodicVacate")]
    is_timed = "AllowedJobDuration" in job or "AllowedExecuteDuration" in job
    if is_timed or any(expressions.measures_time(rule, job) for rule in watchdogs):
        run = Runs(days=365, cpus=0 if _catches_a_stall(watchdogs, job) else 1, then=success)
        yield Scenario(ScenarioName.HANG, "runs too long", "keeps running too long", [run])


def _catches_a_stall(watchdogs: list[Expr], job: ClassAd) -> bool:
    """Whether one of these rules is true of a job that has run for a year and used no CPU."""
    stalled = ClassAd(dict.fromkeys(attributes.DURATIONS, YEAR), expressions.with_count(job, 1))
    stalled.update(dict.fromkeys(attributes.DATES, 0))
    stalled.update(dict.fromkeys(("RemoteUserCpu", "RemoteSysCpu", "CumulativeRemoteUserCpu"), 0))
    stalled["JobStatus"] = JobStatus.RUNNING
    return any(is_true(rule.evaluate(stalled, None, YEAR)) for rule in watchdogs)


def grows(checked: CheckedJob, resource: str) -> bool:
    """Whether the request is written in terms of what has happened to the job."""
    read = expressions.reads(checked.expr(f"Request{resource}"), checked.admitted)
    return not read.isdisjoint(attributes.HISTORY)
