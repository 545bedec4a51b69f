"""The job's own rules and the site's: which one fires now, and when one next might.

The order is HTCondor's, and the first to fire wins: allowed durations, vacate, TimerRemove, hold, release,
remove; then, for a job that has just exited, on_exit_hold and on_exit_remove. At each step the job's own
rule comes before the site's.
"""

import enum
import functools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from condorlet.classad import (
    ClassAd,
    Expr,
    as_number,
    excess_in,
    is_true,
    literal,
    next_change,
    parse,
    unparse,
)
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus, Reason, Universe
from condorlet.lang.config import Config
from condorlet.lang.config.transforms import Transform, parse_transform
from condorlet.model.causes import because, printable
from condorlet.model.job_terms import freeze_requests, is_spooled, runs_beside_schedd
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import RuleState
from condorlet.schedd.queue.eviction_transforms import GUARDED, eviction_transforms, plain_transform
from condorlet.schedd.queue.frozen import FrozenAttributes
from condorlet.schedd.queue.lifecycle import FIXED
from condorlet.schedd.queue.start_times import StartRules

# HTCondor's shadow counts the present run into this while it evaluates policy, and recipes rely on it.
_WALL_CLOCK = parse("EarlierWallClockTime + (time() - JobCurrentStartDate)")
_NOW = parse("time()")


class Action(enum.StrEnum):
    VACATE = "Vacate"
    EXPIRE = "Expire"
    """The step for TimerRemove, whose verdict is REMOVE."""
    HOLD = "Hold"
    RELEASE = "Release"
    REMOVE = "Remove"
    REQUEUE = "Requeue"
    COMPLETE = "Complete"


class Verdict(NamedTuple):
    action: Action
    reason: str
    code: int
    subcode: int
    cause: Cause | None


class _Rule(NamedTuple):
    action: Action
    name: str
    when: Expr
    code: int
    reason: Expr | None = None
    subcode: Expr | None = None
    kind: str = "job attribute"

    def verdict(self, job: ClassAd, now: float, outcome: str = "TRUE") -> Verdict:
        reason = self.reason.evaluate(job, None, now) if self.reason else None
        if not (isinstance(reason, str) and reason):
            name = "_".join(self.name.split("_")[:3])  # HTCondor leaves out the tag of a site's named rule
            reason = f"The {self.kind} {name} expression '{self.when}' evaluated to {outcome}"
        subcode = as_number(self.subcode.evaluate(job, None, now)) if self.subcode else 0
        if self.action is Action.REMOVE:
            subcode = 0  # HTCondor keeps none for a removal
        cause = because("schedd", self.name, self.when, job, None, now)
        small = int(subcode) if subcode and abs(subcode) < 2**31 else 0
        return Verdict(self.action, printable(reason), self.code, small, cause)


_ACTIVE = (JobStatus.RUNNING, JobStatus.SUSPENDED)
_ACTIONS: dict[int, tuple[Action, ...]] = {
    JobStatus.IDLE: (Action.EXPIRE, Action.HOLD, Action.REMOVE),
    JobStatus.HELD: (Action.EXPIRE, Action.RELEASE, Action.REMOVE),
    JobStatus.COMPLETED: (Action.EXPIRE, Action.REMOVE),
    **dict.fromkeys(_ACTIVE, (Action.VACATE, Action.EXPIRE, Action.HOLD, Action.REMOVE)),
}
_AT_EXIT = (Action.EXPIRE, Action.HOLD, Action.REMOVE)
_ATTRIBUTES = {action: f"Periodic{action.value}" for action in Action} | {Action.EXPIRE: "TimerRemove"}
_TIMER_IS_UP = parse("TimerRemove >= 0 && time() > TimerRemove")
_TIMER_IS_UNSOUND = parse("!isInteger(TimerRemove) && !isReal(TimerRemove) && !isBoolean(TimerRemove)")

_JOB_TOO_LONG = parse("time() - JobCurrentStartDate >= AllowedJobDuration")
_EXECUTION_TOO_LONG = parse(
    "time() - max({JobCurrentStartExecutingDate, JobLastCheckpointTime ?: 0}) > AllowedExecuteDuration"
)


class Policy:
    def __init__(self, config: Config) -> None:
        self.interval = max(config.number("PERIODIC_EXPR_INTERVAL", 60), 1.0)
        self.starts = StartRules(config)
        self._graceful = config.boolean("GRACEFULLY_REMOVE_JOBS")
        self.frozen = FrozenAttributes(config)
        self._fixed = FIXED | self.frozen.all
        self._max_releases = config.integer("SYSTEM_MAX_RELEASES", -1)
        # HTCondor 25.14 reads SYSTEM_PERIODIC_VACATE, but never looks at it again.
        periodic = (Action.HOLD, Action.RELEASE, Action.REMOVE)
        self._site = {action: list(_site_rules(config, action)) for action in periodic}
        rules = [str(rule.when).lower() for each in self._site.values() for rule in each]
        self.reads_first_match = any("firstjobmatchdate" in rule for rule in rules)
        self._only_own = {
            status: frozenset(_ATTRIBUTES[action].lower() for action in actions)
            for status, actions in _ACTIONS.items()
            if status not in _ACTIVE and not any(self._site.get(action) for action in actions)
        }
        """For each status in which only a job's own rules apply: their attributes."""
        self._transform = functools.lru_cache(256)(functools.partial(_on_evict_transform, config))
        self._plain_transform = functools.lru_cache(256)(functools.partial(plain_transform, config))

    def is_graceful(self, job: ClassAd, now: float) -> bool:
        """Whether the job gets its soft signal when it is held, removed, or vacated by a rule."""
        return runs_beside_schedd(job) or job.boolean("WantGracefulRemoval", self._graceful, now=now)

    def may_release(self, job: ClassAd) -> bool:
        """Whether a person may release the job. As in HTCondor, a rule stops one release sooner."""
        return not 0 <= self._max_releases < job.integer("NumHolds")

    def periodic(
        self, job: ClassAd, now: float, executing: bool, tick: float, requested: Mapping[str, float]
    ) -> Verdict | float:
        """The rule that fires now, or else when to ask again: infinity if never, `tick` if it cannot tell."""
        status = job.integer("JobStatus")
        if status in self._only_own and not job.may_have(self._only_own[status]):
            return math.inf
        if status == JobStatus.HELD and job.integer("HoldReasonCode") == Reason.ShadowException:
            return math.inf  # it has tripped a fault of ours, perhaps in this very code
        rules = list(self._rules(job, _ACTIONS.get(status, ())))
        again = math.inf
        if status in _ACTIVE:
            # Until the process starts, the ad still describes the run before. HTCondor first looks
            # a whole interval after the match, so rules are not written to be safe in that moment.
            first_look = job.integer("JobCurrentStartDate") + self.interval
            if rules and not executing and now < first_look:
                rules, again = [], first_look
            if rules := [*_duration_rules(job, executing), *rules]:
                job = _with_present_run(job, requested, executing)
        for rule in rules:
            if is_true(rule.when.evaluate(job, None, now)):
                return rule.verdict(job, now)
            change = next_change(rule.when, job, None, now)
            again = min(again, tick if change is None else change)
        return again

    def releases(self, job: ClassAd, now: float) -> Iterator[RuleState]:
        """How each release rule stands, if the job is held."""
        if job.integer("JobStatus") == JobStatus.HELD:
            for rule in (*_job_rule(job, Action.RELEASE, "PeriodicRelease"), *self._site[Action.RELEASE]):
                value = printable(unparse(rule.when.evaluate(job, None, now)))
                yield RuleState(rule=because("schedd", rule.name, rule.when, job, None, now), value=value)

    def before_completion(self, job: ClassAd, now: float, requested: Mapping[str, float]) -> Verdict | None:
        """The periodic rule that holds or removes a job whose process has just ended by itself, if any."""
        rules = [*_duration_rules(job, executing=True), *self._rules(job, _AT_EXIT)]
        view = _with_present_run(job, requested) if rules else job
        fired = (rule.verdict(view, now) for rule in rules if is_true(rule.when.evaluate(view, None, now)))
        return next(fired, None)

    def after_exit(self, job: ClassAd, now: float, requested: Mapping[str, float]) -> Verdict:
        """What becomes of a job once its completion is counted: HOLD, REQUEUE or COMPLETE."""
        rules = [*self._rules(job, _AT_EXIT), *_job_rule(job, Action.HOLD, "OnExitHold")]
        leave = job.get("OnExitRemove", True)
        if not rules and leave is True:
            return Verdict(Action.COMPLETE, "", 0, 0, None)
        job = _with_present_run(job, requested)
        for rule in rules:
            if is_true(rule.when.evaluate(job, None, now)):
                verdict = rule.verdict(job, now)
                # A removal that only the count of completions fires lets the job complete.
                return verdict._replace(action=Action.COMPLETE) if rule.action is Action.REMOVE else verdict
        rule = _Rule(Action.REQUEUE, "OnExitRemove", literal(leave), Reason.JobShouldRequeue)
        if as_number(rule.when.evaluate(job, None, now)) == 0:
            return rule.verdict(job, now, "FALSE")
        return Verdict(Action.COMPLETE, "", 0, 0, because("schedd", rule.name, rule.when, job, None, now))

    def after_eviction(self, job: ClassAd, now: float) -> dict[str, str]:
        """Apply the job's TransformOnEvict, which is how retry_request_memory works.

        Returns the requests that it changed, each with its transform's name. If there are any,
        the job has earned another try in place of a hold, and the later transforms are left out.
        """
        raised = {}
        spooled = is_spooled(job)
        fixed = self._fixed | GUARDED if spooled else self._fixed
        for tag, body in eviction_transforms(job):
            transform = self._plain_transform(tag, body) if spooled else self._transform(tag, body)
            if transform is None:
                continue
            after = job.copy()
            try:
                touched = transform.apply(after, now)
            except CondorletError:
                continue
            if spooled and excess_in(after.own_items()):
                continue
            for name in (name for name in touched if name.lower() not in fixed):
                if name.lower().startswith("request") and after.get(name) != job.get(name):
                    raised[name] = tag
                if name in after:
                    job[name] = after[name]
                else:
                    job.discard(name)
            if raised:
                break
        return raised

    def _rules(self, job: ClassAd, actions: tuple[Action, ...]) -> Iterator[_Rule]:
        for action in actions:
            if action is Action.RELEASE and (
                job.integer("HoldReasonCode") == Reason.UserRequest
                or 0 <= self._max_releases <= job.integer("NumHolds")
            ):
                continue
            if action is Action.EXPIRE:
                if "TimerRemove" in job:
                    yield from _timer_rule(job)
                    if as_number(job.evaluate("TimerRemove")) is None:
                        return  # as in HTCondor
                continue
            yield from _job_rule(job, action, _ATTRIBUTES[action])
            yield from self._site.get(action, ())


def _job_rule(job: ClassAd, action: Action, name: str) -> tuple[_Rule, ...]:
    when = job.get(name, False)
    if when is False:
        return ()
    code = Reason.JobPolicyVacate if action is Action.VACATE else Reason.JobPolicy
    return (_Rule(action, name, literal(when), code, parse(f"{name}Reason"), parse(f"{name}SubCode")),)


def _timer_rule(job: ClassAd) -> Iterator[_Rule]:
    """A TimerRemove that is no number holds a job that has a slot."""
    reason = f"The job attribute TimerRemove expression '{unparse(job['TimerRemove'])}' evaluated to"
    yield _Rule(Action.REMOVE, "TimerRemove", _TIMER_IS_UP, Reason.JobPolicy, literal(f"{reason} TRUE"))
    if job.integer("JobStatus") in _ACTIVE:
        code = Reason.JobPolicyUndefined
        yield _Rule(Action.HOLD, "TimerRemove", _TIMER_IS_UNSOUND, code, literal(f"{reason} UNDEFINED"))


def _duration_rules(job: ClassAd, executing: bool) -> Iterator[_Rule]:
    limits = [("Job", _JOB_TOO_LONG, Reason.JobDurationExceeded)]
    if executing:
        limits.append(("Execute", _EXECUTION_TOO_LONG, Reason.JobExecuteExceeded))
    for which, when, code in limits:
        if (name := f"Allowed{which}Duration") in job:
            reason = f"The job exceeded allowed {which.lower()} duration of {_span(job.integer(name))}"
            yield _Rule(Action.HOLD, name, when, code, literal(reason))


def _span(seconds: int) -> str:
    days, hours = divmod(seconds // 3600, 24)
    tail = f"{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{days}+{hours:02}:{tail}" if days else f"{hours:02}:{tail}" if hours else tail


def _site_rules(config: Config, action: Action) -> Iterator[_Rule]:
    knob = f"SYSTEM_PERIODIC_{action.name}"
    for name in [*(f"{knob}_{tag}" for tag in config.words(f"{knob}_NAMES")), knob]:
        when = config.expr_if_sound(name)
        if when is not None and when != literal(False):
            reason, subcode = config.expr_if_sound(f"{name}_REASON"), config.expr_if_sound(f"{name}_SUBCODE")
            yield _Rule(action, name, when, Reason.SystemPolicy, reason, subcode, "system macro")


def _with_present_run(job: ClassAd, requested: Mapping[str, float], executing: bool = True) -> ClassAd:
    """A running job as its rules see it. `requested` is what it asked for when it was matched."""
    earlier = job.number("RemoteWallClockTime")
    view = ClassAd({"EarlierWallClockTime": earlier, "RemoteWallClockTime": _WALL_CLOCK}, job)
    freeze_requests(view, requested)
    if "LastJobLeaseRenewal" in job and "JobDisconnectedDate" not in job:
        view["LastJobLeaseRenewal"] = _NOW  # the node renews it every few seconds
    if executing and job.integer("JobUniverse") == Universe.LOCAL:
        # HTCondor's starter applies these rules, to its own copy of the ad, which lacks this start.
        view["NumJobStarts"] = job.integer("NumJobStarts") - 1
    return view


def _on_evict_transform(config: Config, tag: str, body: str) -> Transform | None:
    """A job's transform for evictions; None if it is malformed, and then the job goes without."""
    try:
        return parse_transform(tag, body.replace("\x1e", "\n"), config)
    except CondorletError:
        return None
