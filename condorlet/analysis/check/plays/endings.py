"""Finds the mistakes that show in how a job ends: it never starts, never stops, or is left on hold."""

import re
from collections.abc import Iterator, Mapping

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.checked_job import CheckedJob
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.analysis.check.plays.growth import has_outgrown
from condorlet.analysis.check.scenarios import YEAR, Ending, Play, ScenarioName
from condorlet.classad import ClassAd, Expr, is_true, unparse
from condorlet.errors import Place
from condorlet.lang import cron
from condorlet.lang.durations import format_duration
from condorlet.lang.text import words
from condorlet.model.start_times import moment, never_in_time
from condorlet.proto.text import from_field

_HELD_FOR_A_WEEK = "time() - EnteredCurrentStatus > 7 * 86400"
_COMMANDS = {
    "PeriodicHold": ("periodic_hold",),
    "PeriodicRelease": ("periodic_release",),
    "PeriodicRemove": ("periodic_remove",),
    "PeriodicVacate": ("periodic_vacate",),
    "AllowedJobDuration": ("allowed_job_duration",),
    "AllowedExecuteDuration": ("allowed_execute_duration",),
    "OnExitHold": ("on_exit_hold",),
    "OnExitRemove": ("on_exit_remove", "retry_until", "max_retries"),
}


def check(checked: CheckedJob, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    success = plays[ScenarioName.SUCCESS]
    if not success.attempts and success.ending is not Ending.LOOPING:
        yield _never_runs(checked, success)
        return
    if success.attempts and "DeferralTime" in success.ad and not success.ad.integer("NumJobStarts"):
        yield _stopped_while_waiting(checked, success)
        return
    yield from _holds_counted_over(checked, plays.get(ScenarioName.HANG))
    for play in plays.values():
        is_due_again = cron.is_scheduled(checked.admitted) and play.rule_behind("evicted") == "OnExitRemove"
        if has_outgrown(play) or (is_due_again and play.ending is Ending.LOOPING):
            continue
        if play.ending is Ending.LOOPING:
            yield _loops(checked, play)
        elif play.ending is Ending.HELD and play.rule_behind("released").startswith(("Periodic", "SYSTEM")):
            yield _left_held(checked, play)
        elif play.ending is Ending.HELD and play.rule_behind("held").startswith("SYSTEM"):
            yield held_by_the_site(checked, play.rule_behind("held"), f"a job that {play.scenario.phrase}")
        elif play.ending is Ending.UNMATCHABLE:
            yield _unmatchable(checked, play, f"A job that {play.scenario.phrase} then matches no slot")


def check_start(checked: CheckedJob) -> Iterator[Finding]:
    """Say when the job starts, if that is not as soon as it has a slot, and whether it may be skipped."""
    job = checked.admitted
    now = job.integer("QDate")
    if cron.is_scheduled(job) or "DeferralTime" in job:
        yield _start_time(checked, now)
    if (delay := job.integer("NextJobStartDelay")) > 0:
        message = f"After each such job gets a new slot, no other job does for {format_duration(delay)}."
        yield note(Code.START_TIME, checked.place("next_job_start_delay"), message)
    if job.boolean("SkipIfDataflow"):
        place = checked.place("skip_if_dataflow")
        if outputs := job.string("TransferOutput"):
            yield note(Code.SKIPPED, place, f"The job is skipped if its input is older than {outputs}.")
        else:
            fix = "Name the job's output in transfer_output_files."
            yield Finding(
                Code.SKIPPED, place, "The job is never skipped: it names no output to compare.", fix
            )


def _start_time(checked: CheckedJob, now: int) -> Finding:
    job = checked.admitted.copy()
    place = checked.place(*(field.command for field in cron.FIELDS), "deferral_time")
    if cron.is_scheduled(job):
        try:
            schedule = cron.schedule_of(job)
            job["DeferralTime"] = first = schedule.after(now)
        except cron.BadSchedule as error:
            fix = "Write each field as *, a number, a range such as 1-4 or */10, or a list of those."
            return Finding(Code.START_TIME, place, f"The job is held with code 25: {error}.", fix)
        message = f"The job is due once, at {moment(first)}. To repeat it, write: on_exit_remove = false"
        if "OnExitRemove" in job:
            second = schedule.after(first)
            times = ", ".join(map(moment, (first, second, schedule.after(second))))
            message = f"The job is due at {times}, and so on."
    else:
        message = f"The job is due at {moment(job.integer('DeferralTime', now=now))}."
    if "ScheddInterval" in job and (reason := never_in_time(job, now)):
        fix = "Give deferral_time a time to come, in seconds since 1970, such as QDate + 3600."
        return Finding(Code.START_TIME, place, f"The job never starts. {reason}", fix)
    return note(Code.START_TIME, place, message)


def _holds_counted_over(checked: CheckedJob, play: Play | None) -> Iterator[Finding]:
    if play and play.attempts and play.attempts[0].ending == "held" and play.rule_behind("released"):
        cause = play.attempts[0].cause
        if (
            cause
            and cause.daemon == "schedd"
            and "numholds" in expressions.reads(checked.expr("PeriodicRelease"), play.ad)
        ):
            message = "HTCondor 25.14 adds 2 to 4 to NumHolds when a rule holds a running job."
            yield note(
                Code.WARNING,
                checked.place("periodic_release"),
                message,
                "Count NumJobStarts for those holds.",
            )


def _stopped_while_waiting(checked: CheckedJob, play: Play) -> Finding:
    attempt = play.attempts[0]
    name, place = blamed(checked, attempt.cause.rule if attempt.cause else "")
    message = f"The job counts as running while it waits in its slot for its time, and {name} stops it there."
    fix = "Count from JobCurrentStartExecutingDate, as allowed_execute_duration does, or allow for the wait."
    return Finding(Code.FIRES_AT_ONCE, place, message, fix)


def blamed(checked: CheckedJob, rule: str) -> tuple[str, Place]:
    """The name and place of the command or knob behind an attribute or knob that fired."""
    if commands := _COMMANDS.get(rule):
        written = checked.rule(*commands)
        return written.name if written else rule, checked.place(*commands)
    return rule, checked.site.place(rule) or checked.queue


def _never_runs(checked: CheckedJob, play: Play) -> Finding:
    event = play.last_event("held", "removed")
    if play.analysis is not None or event is None:
        return _unmatchable(checked, play, "The job matches no slot")
    name, place = blamed(checked, event.cause.rule if event.cause else "")
    values = event.cause.values if event.cause else {}
    read = ", ".join(f"{attribute} = {value}" for attribute, value in values.items())
    message = f"The job is {event.kind} before it ever runs: " + (
        f"{name} is true at once" + f", with {read}" * bool(read) if name else event.reason
    )
    fix = "Limit the rule to the state that it is for, as in JobStatus == 2 && ..."
    if name.startswith("SYSTEM"):
        fix = "Change the job so that the site's rule leaves it alone."
    return Finding(Code.FIRES_AT_ONCE, place, f"{message}.", fix)


def _unmatchable(checked: CheckedJob, play: Play, headline: str) -> Finding:
    for resource in ("Memory", "Cpus", "Disk"):
        value = play.ad.evaluate(f"Request{resource}")
        rule = checked.rule(f"request_{resource.lower()}")
        read = expressions.reads(rule.expr, play.ad) if rule else frozenset()
        if rule and not isinstance(value, int | float) and read.isdisjoint(attributes.OF_MACHINES):
            unset = sorted(
                attributes.OF_JOBS[key] for key in read if key in attributes.OF_JOBS and key not in play.ad
            )
            fix = "Make it a number whatever has happened to the job."
            if unset:
                fix = f"{unset[0]} is undefined then: write ifThenElse(isUndefined({unset[0]}), 1024, ...)."
            message = f"{headline}: {rule.name} is {expressions.shown(unparse(value))}."
            return Finding(Code.UNMATCHABLE, rule.place, message, fix)
    analysis = play.analysis
    why = " ".join(words(from_field(analysis.summary))) if analysis else ""
    if analysis is None or not analysis.hopeless:
        return note(Code.UNMATCHABLE, checked.queue, f"{headline} in the simulated pool. {why}".strip())
    failing = next((condition for condition in analysis.conditions if not condition.matched_if_empty), None)
    origin = re.search(r"(?:^|\()([^()]+):(\d+)\)?$", failing.origin) if failing else None
    place = Place(from_field(origin[1]), int(origin[2])) if origin else checked.place("requirements")
    fix = "Ask for no more than a node has."
    if place == checked.place("requirements"):
        fix = (
            "Make the requirements true of some node on every try. =?= and =!= also take an undefined value."
        )
    return Finding(Code.UNMATCHABLE, place, f"{headline}, and idles. {why}", fix)


def _loops(checked: CheckedJob, play: Play) -> Finding:
    hold = play.last_event("held")
    if play.attempts and hold and hold.attempt is None and play.rule_behind("held") == "PeriodicHold":
        # HTCondor looks at its rules only now and then, so there a match may come in between.
        message = (
            f"Once released, a job that {play.scenario.phrase} is held again unless it is matched first."
        )
        return note(Code.LOOPS_FOR_EVER, checked.place("periodic_hold"), message, "Add: && JobStatus == 2")
    is_released = play.last_event("released") is not None
    rule = play.rule_behind("released" if is_released else "evicted")
    name, place = blamed(checked, rule)
    verb = "releases" if is_released else "restarts"
    message = f"{name or 'The pool'} {verb} a job that {play.scenario.phrase}, for ever."
    fix = "Add a limit, such as && NumHolds < 5, and: periodic_remove = JobStatus == 5 && NumHolds >= 5"
    if not is_released:
        fix = "Use max_retries, or add a limit: || NumJobStarts >= 5"
    if rule == "PeriodicVacate":
        fix = "Add: periodic_remove = JobStatus == 1 && NumJobStarts >= 5"
    counted = expressions.reads(checked.expr(rule), play.ad) if rule in _COMMANDS else frozenset()
    stuck = sorted(
        attributes.COUNTERS[key] for key in counted & attributes.COUNTERS.keys() if not play.ad.integer(key)
    )
    if stuck and is_released:
        message += f" Its limit is on {stuck[0]}, which such a hold does not raise."
        fix = f"Count NumHolds in place of {stuck[0]}, or pick the holds to release by HoldReasonCode."
    # A job that checkpoints gets further each time, and a machine's policy is not the job's to mend.
    job = checked.admitted
    resumes = "SuccessCheckpointExitCode" in job or job.string("WhenToTransferOutput") == "ON_EXIT_OR_EVICT"
    is_note = (play.scenario.name is ScenarioName.HANG and resumes) or not (
        rule in _COMMANDS or rule.startswith("SYSTEM")
    )
    return Finding(Code.LOOPS_FOR_EVER, place, message, fix, is_note)


def held_by_the_site(checked: CheckedJob, knob: str, whom: str) -> Finding:
    message = f"{knob} holds {whom}, and no rule releases or removes it."
    fix = f"Give it an end, such as: SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && {_HELD_FOR_A_WEEK}"
    return Finding(Code.HELD_FOR_EVER, checked.site.place(knob) or checked.queue, message, fix)


def _left_held(checked: CheckedJob, play: Play) -> Finding:
    rule = play.rule_behind("released")
    name, place = blamed(checked, rule)
    holds = play.ad.integer("NumHolds")
    message = f"When {name} stops releasing it, a job that {play.scenario.phrase} is held for ever."
    is_capped = 0 <= checked.site.config.integer("SYSTEM_MAX_RELEASES") <= holds
    counter = _exhausted_counter(checked, play) or ("NumHolds" if is_capped else None)
    end = f"{counter} >= {play.ad.integer(counter)}" if counter else _HELD_FOR_A_WEEK
    fix = f"Give it an end, such as: periodic_remove = JobStatus == 5 && {end}"
    if expressions.counts_tries(checked.expr("PeriodicRemove"), play.ad) and rule == "PeriodicRelease":
        message += " periodic_remove counts tries too, but does not take over."
        return Finding(Code.HELD_FOR_EVER, place, message, fix)
    # One that has tried larger slots ends as it would with no policy, or with retry_request_memory.
    has_grown = any(
        max(sizes := play.requests(resource), default=0) > min(sizes, default=0)
        for resource in ("Memory", "Disk")
    )
    is_note = (
        rule != "PeriodicRelease"
        or is_capped
        or play.scenario.name is ScenarioName.HANG
        or (has_grown and play.scenario.name in (ScenarioName.MEMORY, ScenarioName.DISK))
    )
    return Finding(Code.HELD_FOR_EVER, place, message, fix, is_note)


def _exhausted_counter(checked: CheckedJob, play: Play) -> str | None:
    """The counter that has ended the releases: with one less, a rule would release the job in time."""
    held_at = play.ad.integer("EnteredCurrentStatus")

    def releases(rule: Expr, job: ClassAd) -> bool:
        return any(is_true(rule.evaluate(job, None, now)) for now in (held_at, held_at + YEAR))

    for rule in checked.periodic("Release"):
        if releases(rule, play.ad):  # so something else stops it
            continue
        for key in sorted(expressions.reads(rule, play.ad) & attributes.COUNTERS.keys()):
            if (count := play.ad.integer(key)) and releases(rule, ClassAd({key: count - 1}, play.ad)):
                return attributes.COUNTERS[key]
    return None
