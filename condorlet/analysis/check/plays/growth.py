"""Finds requests that do not grow when they must, grow without end, or never get the chance to."""

import re
from collections.abc import Iterator, Mapping

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.awaited_codes import awaited
from condorlet.analysis.check.checked_job import CheckedJob
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.analysis.check.scenarios import Ending, Play, ScenarioName, grows
from condorlet.classad import Expr, as_number
from condorlet.lang.codes import Reason

_RESOURCES = {"Memory": ScenarioName.MEMORY, "Disk": ScenarioName.DISK}
_OVERUSE = {Reason.JobOutOfResources, Reason.StartdHeldJob}
_RARE_MEMORY = 256 << 10
_DAG_RETRY = re.compile(r"\$\w*\((?:RETRY)[,:)]|\bDAGManNodeRetry\b", re.IGNORECASE)


def check(checked: CheckedJob, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    if not plays[ScenarioName.SUCCESS].attempts:
        return
    for resource, scenario in _RESOURCES.items():
        if scenario in plays:
            yield from _no_growth(checked, plays[scenario], resource)
            yield from _step_down(checked, plays[scenario], resource)
            yield from _unused(checked, plays, resource)
    for play in plays.values():
        yield from _no_ceiling(checked, play)
    yield from _multiplied(checked, plays)


def size_text(resource: str, amount: float) -> str:
    if resource not in _RESOURCES:
        return f"{amount:g}"
    for unit in ("KB", "MB", "GB", "TB")[resource == "Memory" :]:
        if unit == "TB" or amount < 1024 or (amount < 100 << 10 and amount % 256):
            break
        amount /= 1024
    return f"{amount:.5g} {unit}"


def outgrown(play: Play) -> tuple[str, float] | None:
    """The resource of which a job that is left idle now wants more than it last got, and how much."""
    if not (play.attempts and play.analysis):
        return None
    for resource in ("Memory", "Disk", "Cpus"):
        wanted = as_number(play.ad.evaluate(f"Request{resource}"))
        is_too_much = any(
            f"Request{resource}" in condition.text and not condition.matched_if_empty
            for condition in (*play.analysis.conditions, *play.analysis.refusals)
        )
        if wanted is not None and wanted > play.requests(resource)[-1] and is_too_much:
            return resource, wanted
    return None


def has_outgrown(play: Play) -> bool:
    return bool(outgrown(play)) or (play.ending is Ending.LOOPING and play.is_growing)


def _no_growth(checked: CheckedJob, play: Play, resource: str) -> Iterator[Finding]:
    sizes, command, noun = play.requests(resource), f"request_{resource.lower()}", resource.lower()
    if len(sizes) < 2 or max(sizes) > sizes[0] or play.attempts[0].ending != "held" or outgrown(play):
        return
    rule, job = play.rule_behind("released"), checked.admitted
    is_own, code = rule == "PeriodicRelease", play.attempts[0].code
    release = checked.expr(rule) if is_own else checked.site.config.scoped("SCHEDD").expr(rule)
    is_aimed = release is not None and bool(awaited(release, "holdreasoncode", job) & _OVERUSE)
    place = checked.place("periodic_release") if is_own else checked.site.place(rule) or checked.queue
    fix = f"Write {command} = {sizes[0]:.10g} * pow(2, NumJobStarts), or do not release hold {code}."
    if grows(checked, resource):
        place = checked.place(command)
        if "holdreasoncode" in expressions.reads(checked.expr(f"Request{resource}"), job):
            fix = (
                "A release clears HoldReasonCode before the request is worked out. Write LastHoldReasonCode."
            )
    message = (
        f"After a hold for {noun}, the job is released and asks for {size_text(resource, sizes[1])} again."
    )
    # A few tries wasted by a rule that is there for other holds, and which does end the job, do little harm.
    has_other_holds = any(name in job and job[name] is not False for name in ("OnExitHold", "PeriodicHold"))
    is_incidental = (
        (has_other_holds and play.ending is Ending.REMOVED) if is_own else play.ending is not Ending.LOOPING
    )
    yield Finding(
        Code.NO_GROWTH, place, message, fix, is_incidental and not (is_aimed or grows(checked, resource))
    )


def _step_down(checked: CheckedJob, play: Play, resource: str) -> Iterator[Finding]:
    """Submit sees that the retry sizes rise, but does not compare the first of them with the request."""
    sizes, command = play.requests(resource), f"request_{resource.lower()}"
    steps = checked.admitted.evaluate(f"RetryRequest{resource}")
    step = as_number(steps[0]) if isinstance(steps, list | tuple) and steps else None
    if len(sizes) > 1 and play.attempts[0].ending == "evicted":  # a single step is in no list
        step = sizes[1]
    if f"retry_{command}" in checked.macros and sizes and step is not None and step <= sizes[0]:
        yield Finding(
            Code.NO_GROWTH,
            checked.place(f"retry_{command}"),
            f"retry_{command} starts at {size_text(resource, step)}, which does not help a job that has "
            f"outgrown {size_text(resource, sizes[0])}.",
            f"Give it only sizes that are larger than {command}.",
        )


def _unused(checked: CheckedJob, plays: Mapping[ScenarioName, Play], resource: str) -> Iterator[Finding]:
    rule, play = checked.rule(f"request_{resource.lower()}"), plays[_RESOURCES[resource]]
    read = expressions.reads(rule.expr, checked.admitted) if rule else frozenset()
    # DiskUsage is known at submit, so a request may be written in its terms with no thought of growth.
    if rule is None or not (read & attributes.HISTORY.keys()) - {"diskusage"}:
        return
    if len(play.attempts) != 1 or play.attempts[0].ending != "held" or outgrown(play):
        return
    code, job = play.attempts[0].code, checked.admitted
    # A memory hold has the same code, and more disk would not help it.
    subcode = f" && HoldReasonSubCode == {play.attempts[0].subcode}" if resource == "Disk" else ""
    release = f"periodic_release = HoldReasonCode == {code}{subcode} && NumHolds < 5"
    others = [
        other for name, other in plays.items() if name not in (ScenarioName.EVICTION, ScenarioName.TRANSFER)
    ]
    is_rerun = any(len(other.attempts) > 1 for other in others) or any(
        isinstance(job.get(name), Expr) for name in ("PeriodicRelease", "PeriodicVacate")
    )
    # A rule of the user's own may retry an exit code that no scenario has.
    is_rerun |= any(rule.command == "on_exit_remove" and rule.expr.size > 1 for rule in checked.rules)
    wanted = awaited(checked.expr("PeriodicRelease"), "holdreasoncode", job) & _OVERUSE
    if wanted and code not in wanted and checked.site.is_given:
        message = (
            f"The rule waits for hold {min(wanted):g}, but in this pool outgrowing a slot is hold {code}."
        )
        fix = f"Write HoldReasonCode == {code}."
        yield Finding(Code.IMPOSSIBLE_CODE, checked.place("periodic_release"), message, fix)
    elif not is_rerun and expressions.counts_tries(rule.expr, job):
        yield Finding(
            Code.UNUSED_GROWTH,
            rule.place,
            f"{rule.name} grows with each try, but nothing here tries the job again. "
            "A DAG's RETRY does not count: it makes a new job, whose counts start at 0.",
            f'Add {release}. In a DAG, pass VARS node attempt="$(RETRY)" and grow by $(attempt).',
        )
    else:
        message = f"{rule.name} can grow, but a job that {play.scenario.phrase} is held and not released."
        yield note(Code.UNUSED_GROWTH, rule.place, message, f"To try it again, add: {release}")


def _no_ceiling(checked: CheckedJob, play: Play) -> Iterator[Finding]:
    grown = [name for name in ("Memory", "Disk", "Cpus") if len(set(play.requests(name))) > 1]
    resource, wanted = outgrown(play) or (grown[0] if grown else "Memory", 0)
    command = f"request_{resource.lower()}"
    place = checked.place(f"retry_{command}", f"retry_{command}_max", command)
    fix = f"Cap all of it, as in {command} = min({{LARGEST, ...}}), and end the tries: && NumHolds < 5"
    start = f"For a job that {play.scenario.phrase}, {command} grows"
    is_sized = checked.site.sets({"Cpus": "NUM_CPUS"}.get(resource, resource))
    peak = max(play.requests(resource), default=0)
    if has_outgrown(play):
        if play.is_aged:
            how = "without limit, so sooner or later it is more than any slot has"
        else:
            how = f"to {size_text(resource, wanted)}, more than any {'slot' if is_sized else 'machine'} has"
        is_ended = play.ending is Ending.REMOVED
        then = "The job idles until it is removed." if is_ended else "The job then idles for ever."
        yield Finding(Code.NO_CEILING, place, f"{start} {how}. {then}", fix, is_note=is_ended)
    elif resource == "Memory" and grown and not is_sized and peak > _RARE_MEMORY:
        message = f"{start} to {size_text(resource, peak)}, which few machines have."
        yield note(Code.NO_CEILING, place, message, "Pass the pool's --config to see whether it fits.")


def _multiplied(checked: CheckedJob, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    if not any(_DAG_RETRY.search(macro.value) for macro in checked.macros.values()):
        return
    ending = [
        play
        for name, play in plays.items()
        if play.ending in (Ending.REMOVED, Ending.DONE) and name is not ScenarioName.EVICTION
    ]
    if (tries := max((play.attempts[-1].number for play in ending if play.attempts), default=0)) > 1:
        yield Finding(
            Code.RETRIES_MULTIPLY,
            checked.place("periodic_release", "max_retries", "on_exit_remove"),
            f"The file is for a DAG node with RETRY, and each retry makes {tries} tries of its own.",
            "Retry in one place: drop the DAG's RETRY, or drop this rule and remove a job that is held.",
        )
