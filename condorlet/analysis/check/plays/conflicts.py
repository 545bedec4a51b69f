"""Finds rules that are undone by another rule or by the job's wrapper, and requirements that avoid nothing.

A suspicion is tested by playing the job once more, with one thing changed.
"""

import os
import re
from collections.abc import Iterator, Mapping
from signal import NSIG

from condorlet.analysis.check import expressions, scenarios
from condorlet.analysis.check.awaited_codes import awaited
from condorlet.analysis.check.checked_job import CheckedJob
from condorlet.analysis.check.expressions import constant, key_of, shown
from condorlet.analysis.check.findings import Code, Finding
from condorlet.analysis.check.player import Player, all_of
from condorlet.analysis.check.plays import wrappers
from condorlet.analysis.check.scenarios import Ending, Play, ScenarioName
from condorlet.analysis.check.site import is_avoidance
from condorlet.classad import UNDEFINED, conjuncts, parse
from condorlet.model.outcomes import Evicted, Runs

_SHELLS_OFFSET = 128
_UNREMARKABLE_FAILURE = 57
_NEGATION = re.compile(r"!|false|(?:==|=\?=) 0", re.IGNORECASE)
_AVOID = (
    "Write job_machine_attrs = Machine, job_machine_attrs_history_length = 2 and "
    "TARGET.Machine =!= MachineAttrMachine1."
)


def check(player: Player, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    yield from _host_against_slot(player.checked)
    if plays[ScenarioName.SUCCESS].attempts:
        failure, signal = plays[ScenarioName.FAILURE], plays[ScenarioName.SIGNAL]
        yield from _hold_stops_retries(player, failure)
        yield from _removal_stops_release(player, plays)
        yield from _signal_not_retried(player.checked, failure, signal)
        yield from _wrapper(player, signal)
        yield from _avoidance(player, plays)


def _is_always_held(play: Play) -> bool:
    return all(
        attempt.cause and attempt.cause.rule == "OnExitHold" for attempt in play.attempts if attempt.ending
    )


def _hold_stops_retries(player: Player, failure: Play) -> Iterator[Finding]:
    checked, job = player.checked, player.checked.admitted
    if job.integer("JobMaxRetries") < 1 or not _is_always_held(failure):
        return
    if any(
        "jobmaxretries" in expressions.reads(checked.expr(f"Periodic{name}"), job)
        for name in ("Release", "Remove")
    ):
        return
    if _is_always_held(player.play(scenarios.failing_with(checked, _UNREMARKABLE_FAILURE))):
        yield Finding(
            Code.HOLD_STOPS_RETRIES,
            checked.place("on_exit_hold"),
            "on_exit_hold is looked at first and holds every failure, so max_retries never retries one.",
            "Hold only the last: on_exit_hold = (...) && NumJobCompletions > JobMaxRetries",
        )


def _removal_stops_release(player: Player, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    checked = player.checked
    removal = expressions.reads(checked.expr("PeriodicRemove"), checked.admitted)
    # A removal that picks among holds leaves the others to the release.
    if not checked.rule("periodic_release") or any(
        name.startswith(("holdreason", "exit")) for name in removal
    ):
        return
    if any(play.rule_behind("released") == "PeriodicRelease" for play in plays.values()):
        return
    for play in plays.values():
        if play.rule_behind("removed") != "PeriodicRemove":
            continue
        if player.play(play.scenario, {"PeriodicRemove": False}).rule_behind("released") == "PeriodicRelease":
            yield Finding(
                Code.REMOVAL_STOPS_RELEASE,
                checked.place("periodic_remove"),
                f"periodic_remove takes a job that {play.scenario.phrase} before it is ever released.",
                "Remove it only once the tries have run out: && NumHolds >= 5",
            )
            return


def _signal_not_retried(checked: CheckedJob, failure: Play, signal: Play) -> Iterator[Finding]:
    if len(signal.attempts) != 1 or signal.ending is not Ending.DONE:
        return
    is_retried = len(failure.attempts) > 1
    if not is_retried and failure.ending is Ending.DONE:
        return
    first = failure.attempts[0].cause
    commands = (
        ("on_exit_hold",) if first and first.rule == "OnExitHold" else ("on_exit_remove", "retry_until")
    )
    for rule in filter(None, map(checked.rule, commands)):
        read = expressions.reads(rule.expr, signal.ad)
        is_defined = rule.expr.evaluate(signal.ad) is not UNDEFINED
        if "exitcode" not in read or (is_defined and "exitbysignal" in read):
            continue
        fix = "Write ExitCode =?= 0 for success, and ExitCode =!= 0 for failure."
        yield Finding(
            Code.SIGNAL_NOT_RETRIED,
            rule.place,
            f"A job killed by a signal has no ExitCode, so {rule.name} lets it leave the queue as done, "
            f"though one that fails is {'tried again' if is_retried else 'kept'}.",
            "Compare ExitCode with =?=, or add && !ExitBySignal." if rule.command == "retry_until" else fix,
            is_note=not is_retried or rule.command == "retry_until" or is_defined,
        )


def _result(play: Play) -> tuple[Ending, bool]:
    return play.ending, len(play.attempts) > 1


def _wrapper(player: Player, killed: Play) -> Iterator[Finding]:
    checked, job = player.checked, player.checked.admitted
    acting = [
        rule for rule in checked.rules if rule.command.startswith(("on_exit", "periodic", "retry_until"))
    ]
    rules = [rule for rule in acting if expressions.reads(rule.expr, job) & {"exitbysignal", "exitsignal"}]
    codes = (
        constant(other, job)
        for rule in acting
        for comparison in expressions.comparisons(rule.expr)
        for side, other in comparison.both_ways()
        if key_of(side) == "exitcode"
    )
    named = {code for rule in acting for code in awaited(rule.expr, "exitcode", job)}
    named.update(filter(None, codes))
    if not rules or any(code >= _SHELLS_OFFSET - 1 for code in named):
        return
    if (hides := wrappers.hides_signals(job, checked.queue.source)) is False:
        return
    signals = {int(n) for rule in rules for n in awaited(rule.expr, "exitsignal", job) if 0 < n < NSIG}
    for number in sorted(signals)[:3] or [killed.attempts[0].signal or 9]:
        direct = player.play(scenarios.dying_of(checked, number)) if signals else killed
        if _result(direct) == _result(player.play(scenarios.failing_with(checked, _SHELLS_OFFSET + number))):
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


def _host_against_slot(checked: CheckedJob) -> Iterator[Finding]:
    for rule in checked.rules:
        for comparison in expressions.comparisons(rule.expr):
            if {key_of(comparison.left), key_of(comparison.right)} == {"machine", "lastremotehost"}:
                message = f"{shown(comparison.whole)} compares host with slot@host, so the two always differ."
                yield Finding(Code.AVOIDS_NOTHING, rule.place, message, _AVOID)


def _avoidance(player: Player, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    checked, job = player.checked, player.checked.admitted
    if not (rule := checked.rule("requirements")):
        return
    clauses = [c for c in conjuncts(rule.expr) if is_avoidance(c, job) and _NEGATION.search(str(c))]
    if not clauses:
        return
    # With one node to choose from, a job that avoids it cannot run again.
    node = plays[ScenarioName.SUCCESS].attempts[0].node
    changes = {"Requirements": all_of([*clauses, parse(f'TARGET.Machine == "{node}"')])}
    evicted = Runs(seconds=1, then=Evicted())
    scenario = plays[ScenarioName.EVICTION].scenario
    trial = player.play(scenario._replace(outcomes=[evicted, evicted, *scenario.outcomes]), changes)
    if not trial.attempts:
        message = f"The job never starts: before its first run, {shown(clauses[0])} is undefined or false."
        yield Finding(
            Code.UNMATCHABLE, rule.place, message, "Compare with =!=, which takes an undefined value."
        )
    elif len(trial.attempts) > len(scenario.outcomes) and trial.analysis is None:
        message = f"Despite {shown(clauses[0])}, the job goes back to the machine where it last ran."
        # The trial had no failure, so a clause that waits for one has not had its turn.
        read = expressions.reads(all_of(clauses), job)
        if not any(name.startswith(("exit", "lasthold", "numholds", "numjobcompl")) for name in read):
            yield Finding(Code.AVOIDS_NOTHING, rule.place, message, _AVOID)
