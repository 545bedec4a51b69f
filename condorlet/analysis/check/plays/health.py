"""Finds rules that stop a job with which nothing is wrong, and the site's holds that nothing ends."""

from collections.abc import Iterator, Mapping

from condorlet.analysis.check import expressions, scenarios
from condorlet.analysis.check.findings import Code, Finding
from condorlet.analysis.check.player import Player
from condorlet.analysis.check.plays.endings import blamed, held_by_the_site
from condorlet.analysis.check.scenarios import Ending, Play, ScenarioName
from condorlet.lang.codes import Reason
from condorlet.lang.durations import format_duration
from condorlet.model.outcomes import Held, Runs

_RULES = ("Periodic", "SYSTEM_PERIODIC", "OnExitHold", "Allowed")


def play_healthy(player: Player, plays: Mapping[ScenarioName, Play]) -> Play | None:
    """The play of a healthy job that a rule keeps from ending well; None if there is no such rule."""
    success = plays[ScenarioName.SUCCESS]
    if not success.attempts or ("DeferralTime" in success.ad and not success.ad.integer("NumJobStarts")):
        return None
    if _is_stopped(success):
        return success
    if not scenarios.stopping_rules(player.checked):
        return None
    requested = success.attempts[0].requested
    play = player.play(
        scenarios.healthy(player.checked, requested.get("Memory", 0), requested.get("Cpus", 1))
    )
    return play if _is_stopped(play) else None


def _is_stopped(play: Play) -> bool:
    cause = play.attempts[0].cause if play.attempts else None
    return play.ending is not Ending.DONE and cause is not None and cause.rule.startswith(_RULES)


def stopped(player: Player, play: Play) -> Finding:
    attempt = play.attempts[0]
    assert attempt.cause is not None
    name, place = blamed(player.checked, attempt.cause.rule)
    read = ", ".join(f"{attribute} = {value}" for attribute, value in attempt.cause.values.items())
    when = f"after {format_duration((attempt.ended or 0) - (attempt.started or 0))}"
    if attempt.exit_code is not None:
        when = f"as it exits with {attempt.exit_code}"
    message = f"{name} stops a job that {play.scenario.phrase}: it is {attempt.ending} {when}"
    fix = (
        "See that each comparison is the right way round, and that each attribute is set while the job runs."
    )
    if any("cpu" in attribute.lower() for attribute in attempt.cause.values):
        fix = "CPU time is reported late. Judge it only after a while: && time() - JobCurrentStartDate > 1800"
    return Finding(Code.STOPS_HEALTHY_JOB, place, message + f", with {read}" * bool(read) + ".", fix)


def unplayed_holds(player: Player, plays: Mapping[ScenarioName, Play]) -> Iterator[Finding]:
    """Notes of the site's holds that no fate has met, and that would last for ever."""
    checked, job = player.checked, player.checked.admitted
    met = {event.cause.rule for play in plays.values() for event in play.events if event.cause}
    ends = [*checked.periodic("Release"), *checked.periodic("Remove")]
    read_by_ends = {name for rule in ends for name in expressions.reads(rule, job)} - {"jobstatus"}
    for knob, rule in checked.site.periodic("Hold").items():
        # What makes the rule true is not played, so nothing is known of a rule that reads the same.
        shared = read_by_ends & {*expressions.reads(rule, job), "holdreason"}
        if knob in met or shared or str(rule) == "false" or not plays[ScenarioName.SUCCESS].attempts:
            continue
        written = checked.site.config.scoped("SCHEDD").expr_if_sound(f"{knob}_SUBCODE")
        if (subcode := expressions.constant(written, job) if written else 0) is None or abs(subcode) >= 2**31:
            continue
        success = plays[ScenarioName.SUCCESS].scenario
        hold = Runs(seconds=1, then=Held(Reason.SystemPolicy.value, int(subcode)))
        if player.play(success._replace(outcomes=[hold, *success.outcomes])).ending is Ending.HELD:
            yield held_by_the_site(checked, knob, "a job of which it is true")._replace(is_note=True)
