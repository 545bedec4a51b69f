"""Finds rules that are undone by another rule or by the job's wrapper, and requirements that avoid nothing.

A suspicion is settled by playing the job once more, with one thing changed.
"""

import os
import re
from collections.abc import Iterator, Mapping
from signal import NSIG

from condorlet.analysis.check import expressions, fates, wrappers
from condorlet.analysis.check.awaited_codes import awaited
from condorlet.analysis.check.expressions import constant, key_of, shown
from condorlet.analysis.check.fates import Ending, FateName, Play
from condorlet.analysis.check.findings import Code, Finding
from condorlet.analysis.check.player import Player, all_of
from condorlet.analysis.check.site import is_avoidance
from condorlet.analysis.check.subject import Subject
from condorlet.classad import UNDEFINED, conjuncts, parse
from condorlet.model.outcomes import Evicted, Runs

_SHELLS_OFFSET = 128
_UNREMARKABLE_FAILURE = 57
_NEGATION = re.compile(r"!|false|(?:==|=\?=) 0", re.IGNORECASE)
_AVOID = (
    "Write job_machine_attrs = Machine, job_machine_attrs_history_length = 2 and "
    "TARGET.Machine =!= MachineAttrMachine1."
)


def check(player: Player, plays: Mapping[FateName, Play]) -> Iterator[Finding]:
    yield from _host_against_slot(player.subject)
    if plays[FateName.SUCCESS].attempts:
        yield from _hold_stops_retries(player, plays[FateName.FAILURE])
        yield from _removal_stops_release(player, plays)
        yield from _signal_not_retried(player.subject, plays[FateName.FAILURE], plays[FateName.SIGNAL])
        yield from _wrapper(player, plays[FateName.SIGNAL])
        yield from _avoidance(player, plays)


def _is_always_held(play: Play) -> bool:
    return all(
        attempt.cause and attempt.cause.rule == "OnExitHold" for attempt in play.attempts if attempt.ending
    )


def _hold_stops_retries(player: Player, failure: Play) -> Iterator[Finding]:
    subject, job = player.subject, player.subject.admitted
    if job.integer("JobMaxRetries") < 1 or not _is_always_held(failure):
        return
    if any(
        "jobmaxretries" in expressions.reads(subject.expr(f"Periodic{name}"), job)
        for name in ("Release", "Remove")
    ):
        return
    if _is_always_held(player.play(fates.failing_with(subject, _UNREMARKABLE_FAILURE))):
        yield Finding(
            Code.HOLD_STOPS_RETRIES,
            subject.place("on_exit_hold"),
            "on_exit_hold is looked at first and holds every failure, so max_retries never retries one.",
            "Hold only the last: on_exit_hold = (...) && NumJobCompletions > JobMaxRetries",
        )


def _removal_stops_release(player: Player, plays: Mapping[FateName, Play]) -> Iterator[Finding]:
    subject = player.subject
    removal = expressions.reads(subject.expr("PeriodicRemove"), subject.admitted)
    # A removal that picks among holds leaves the others to the release.
    if not subject.rule("periodic_release") or any(
        name.startswith(("holdreason", "exit")) for name in removal
    ):
        return
    if any(play.rule_behind("released") == "PeriodicRelease" for play in plays.values()):
        return
    for play in plays.values():
        if play.rule_behind("removed") != "PeriodicRemove":
            continue
        if player.play(play.fate, {"PeriodicRemove": False}).rule_behind("released") == "PeriodicRelease":
            yield Finding(
                Code.REMOVAL_STOPS_RELEASE,
                subject.place("periodic_remove"),
                f"periodic_remove takes a job that {play.fate.phrase} before it is ever released.",
                "Remove it only once the tries have run out: && NumHolds >= 5",
            )
            return


def _signal_not_retried(subject: Subject, failure: Play, signal: Play) -> Iterator[Finding]:
    if len(signal.attempts) != 1 or signal.ending is not Ending.DONE:
        return
    is_retried = len(failure.attempts) > 1
    if not is_retried and failure.ending is Ending.DONE:
        return
    first = failure.attempts[0].cause
    commands = (
        ("on_exit_hold",) if first and first.rule == "OnExitHold" else ("on_exit_remove", "retry_until")
    )
    for rule in filter(None, map(subject.rule, commands)):
        read = expressions.reads(rule.expr, signal.ad)
        if "exitcode" not in read or (
            rule.expr.evaluate(signal.ad) is not UNDEFINED and "exitbysignal" in read
        ):
            continue
        fix = "Write ExitCode =?= 0 for success, and ExitCode =!= 0 for failure."
        yield Finding(
            Code.SIGNAL_NOT_RETRIED,
            rule.place,
            f"A job killed by a signal has no ExitCode, so {rule.name} lets it leave the queue as done, "
            f"though one that fails is {'tried again' if is_retried else 'kept'}.",
            "Compare ExitCode with =?=, or add && !ExitBySignal." if rule.command == "retry_until" else fix,
            is_note=not is_retried
            or rule.command == "retry_until"
            or rule.expr.evaluate(signal.ad) is not UNDEFINED,
        )


def _course(play: Play) -> tuple[Ending, bool]:
    return play.ending, len(play.attempts) > 1


def _wrapper(player: Player, killed: Play) -> Iterator[Finding]:
    subject, job = player.subject, player.subject.admitted
    acting = [
        rule for rule in subject.rules if rule.command.startswith(("on_exit", "periodic", "retry_until"))
    ]
    rules = [rule for rule in acting if expressions.reads(rule.expr, job) & {"exitbysignal", "exitsignal"}]
    codes = (
        constant(other, job)
        for rule in acting
        for comparison in expressions.comparisons(rule.expr)
        for side, other in comparison.both_ways()
        if key_of(side) == "exitcode"
    )
    named = {code for rule in acting for code in awaited(rule.expr, "exitcode", job)} | set(
        filter(None, codes)
    )
    if not rules or any(code >= _SHELLS_OFFSET - 1 for code in named):
        return
    if (hides := wrappers.hides_signals(job, subject.queue.source)) is False:
        return
    signals = {int(n) for rule in rules for n in awaited(rule.expr, "exitsignal", job) if 0 < n < NSIG}
    for number in sorted(signals)[:3] or [killed.attempts[0].signal or 9]:
        direct = player.play(fates.dying_of(subject, number)) if signals else killed
        if _course(direct) == _course(player.play(fates.failing_with(subject, _SHELLS_OFFSET + number))):
            continue
        script = os.path.basename(job.string("Cmd"))
        yield Finding(
            Code.WRAPPER_HIDES_SIGNAL,
            rules[0].place,
            f"{rules[0].name} looks for a signal, but {'' if hides else 'unless it uses exec, '}{script} "
            f"turns its program's signal {number} into exit code {_SHELLS_OFFSET + number}, "
            "which the policy treats otherwise.",
            f"Start the program with exec, or test ExitCode =?= {_SHELLS_OFFSET + number} too.",
            is_note=not hides,
        )
        return


def _host_against_slot(subject: Subject) -> Iterator[Finding]:
    for rule in subject.rules:
        for comparison in expressions.comparisons(rule.expr):
            if {key_of(comparison.left), key_of(comparison.right)} == {"machine", "lastremotehost"}:
                message = f"{shown(comparison.whole)} compares host with slot@host, so the two always differ."
                yield Finding(Code.AVOIDS_NOTHING, rule.place, message, _AVOID)


def _avoidance(player: Player, plays: Mapping[FateName, Play]) -> Iterator[Finding]:
    subject, job = player.subject, player.subject.admitted
    if not (rule := subject.rule("requirements")):
        return
    clauses = [c for c in conjuncts(rule.expr) if is_avoidance(c, job) and _NEGATION.search(str(c))]
    if not clauses:
        return
    # With one node to choose from, a job that avoids it cannot run again.
    node = plays[FateName.SUCCESS].attempts[0].node
    changes = {"Requirements": all_of([*clauses, parse(f'TARGET.Machine == "{node}"')])}
    evicted = Runs(seconds=1, then=Evicted())
    fate = plays[FateName.EVICTION].fate
    trial = player.play(fate._replace(outcomes=[evicted, evicted, *fate.outcomes]), changes)
    read = expressions.reads(all_of(clauses), job)
    if not trial.attempts:
        message = f"The job never starts: before its first run, {shown(clauses[0])} is undefined or false."
        yield Finding(
            Code.UNMATCHABLE, rule.place, message, "Compare with =!=, which takes an undefined value."
        )
    elif len(trial.attempts) > len(fate.outcomes) and trial.analysis is None:
        message = f"Despite {shown(clauses[0])}, the job goes back to the machine where it last ran."
        # The trial had no failure, so a clause that waits for one has not had its turn.
        is_conditional = any(
            name.startswith(("exit", "lasthold", "numholds", "numjobcompl")) for name in read
        )
        if not is_conditional:
            yield Finding(Code.AVOIDS_NOTHING, rule.place, message, _AVOID)
