"""Runs every check on a file, and keeps one finding for each mistake."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check import (
    awaited_codes,
    names,
    operands,
    portability,
    precedence,
    site_rules,
    units,
)
from condorlet.analysis.check.checked_job import CheckedJob, command_of
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.analysis.check.player import Player
from condorlet.analysis.check.plays import conflicts, endings, growth, health
from condorlet.analysis.check.reading import SubmitFile, Submitter
from condorlet.analysis.check.scenarios import Play, scenarios_for, success_of
from condorlet.analysis.check.site import SiteConfig
from condorlet.classad import set_user_maps
from condorlet.errors import Place
from condorlet.lang.codes import Reason
from condorlet.lang.config.user_maps import user_maps
from condorlet.model.script_turns import checkpoint_exit
from condorlet.runtime.rpc.errors import Refused

_STATIC_CHECKS = (
    precedence.check,
    units.check,
    names.check,
    operands.check,
    awaited_codes.check,
    endings.check_start,
    site_rules.check,
    portability.check,
)
_CAUSES = (
    *(Code.TERNARY_PRECEDENCE, Code.ONE_SIDED_LIMIT, Code.FIRES_AT_ONCE, Code.WRONG_TYPE, Code.QUOTED_NAME),
    *(Code.MEMORY_UNITS, Code.DISK_UNITS, Code.TIME_UNITS, Code.UNKNOWN_NAME),
)
"""The findings that say better why their rule stops a healthy job."""
_HOLDS_BY_POLICY = "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded"


class PolicyResult(NamedTuple):
    """What happens in each scenario to the jobs that have one policy."""

    queue: Place
    jobs: int
    plays: list[Play]
    label: str = ""
    """In a DAG, the first node that has the policy."""


class NodeRuns(NamedTuple):
    """The worst case for one node of a DAG. A figure that has no limit is infinity."""

    name: str
    jobs: int
    tries: int
    """How often the node is tried, by its own RETRY and those of the DAGs around it."""
    attempts: float
    """The most attempts that one job makes, by its own policy."""
    runs: float


class Result(NamedTuple):
    findings: list[Finding]
    notes: list[Finding]
    policies: list[PolicyResult]
    nodes: list[NodeRuns] | None = None
    """The worst case of each node of a DAG; None for a submit file."""


def check_file(
    file: Path,
    definitions: Sequence[str],
    site: SiteConfig,
    submitter: Submitter,
    *,
    appended: Sequence[str] = (),
    text: str | None = None,
) -> Result:
    """Check a submit file, or `text` in its place. Raises InputError if it or the config cannot be read."""
    set_user_maps(user_maps(site.config.scoped("SCHEDD")))  # the reading applies the schedd's transforms
    submit_file = SubmitFile(file, definitions, site, submitter, appended, text)
    found = [*submit_file.findings, *site.notes]
    for checked in submit_file.checked_jobs:
        for check in _STATIC_CHECKS:
            found += check(checked)
    policies: list[PolicyResult] = []
    for checked in submit_file.played:
        found += (_allowing_for_guesses(finding, checked) for finding in _play(checked, policies))
    return Result(*sifted(found, file), policies)


def _play(checked: CheckedJob, policies: list[PolicyResult]) -> Iterator[Finding]:
    if checkpoint_exit(checked.admitted) == success_of(checked.admitted):
        message = (
            "Success has the checkpoint's exit code, so the job is restarted for ever. No fate is played."
        )
        fix = "Have the program exit with another code for a checkpoint, such as 85."
        yield Finding(Code.LOOPS_FOR_EVER, checked.place("checkpoint_exit_code"), message, fix)
        return
    config = checked.site.config
    codes = awaited_codes.awaited(checked.expr("PeriodicRelease"), "holdreasoncode", checked.admitted)
    if Reason.StartdHeldJob in codes and Reason.JobOutOfResources not in codes and not checked.site.is_given:
        config = config.followed_by(_HOLDS_BY_POLICY)
        message = "The pool is taken to hold a job that is over memory with code 21. By default it is 34."
        yield note(Code.ASSUMED, checked.place("periodic_release"), message, "Pass the pool's --config.")
    with closing(Player(checked, config)) as player:
        try:
            plays = {play.scenario.name: play for play in player.play_all(list(scenarios_for(checked)))}
        except Refused as refusal:
            yield _refused(checked, str(refusal))
            return
        stopped = health.play_healthy(player, plays)
        shown = plays | ({stopped.scenario.name: stopped} if stopped else {})
        policies.append(PolicyResult(checked.queue, checked.jobs, list(shown.values())))
        yield from (note(Code.WARNING, checked.queue, warning) for warning in player.warnings)
        yield from [health.stopped(player, stopped)] if stopped else ()
        yield from growth.check(checked, plays)
        yield from endings.check(checked, plays)
        yield from conflicts.check(player, plays)
        yield from health.unplayed_holds(player, plays)


def _allowing_for_guesses(finding: Finding, checked: CheckedJob) -> Finding:
    """The finding, made a note if its rule holds a guessed value: the real value may be right."""
    depends_on_values = finding.code not in (Code.NO_GROWTH, Code.UNUSED_GROWTH, Code.SIGNAL_NOT_RETRIED)
    is_guessed = any(rule.is_assumed and rule.place == finding.place for rule in checked.rules)
    return finding._replace(is_note=True) if depends_on_values and is_guessed else finding


def _refused(checked: CheckedJob, refusal: str) -> Finding:
    knob = re.search(r"SUBMIT_REQUIREMENT_\w+", refusal)
    rule = checked.site.config.scoped("SCHEDD").get(knob[0]) if knob else None
    fix = f"Meet {knob[0]}, which is {rule}" if knob else "Change the job to suit the site's config."
    # The line to change is most likely the one whose attribute the rule reads.
    place = checked.place(*(command_of(f"my.{word}") for word in re.findall(r"\w+", rule or "")))
    return Finding(Code.REFUSED_BY_SITE, place, f"The site refuses the job: {refusal.splitlines()[0]}", fix)


def sifted(findings: Iterable[Finding], file: Path) -> tuple[list[Finding], list[Finding]]:
    """The mistakes and the notes, by their places, with those in `file` first.

    Each is given once: as the first of its jobs and scenarios has it, unless there it is only a note.
    """
    kept: dict[tuple[Code, Place, str], Finding] = {}
    for finding in findings:
        is_one_of_many = finding.code in (Code.ASSUMED, Code.WARNING, Code.UNKNOWN_NAME, Code.NOT_PLAYED)
        key = (finding.code, finding.place, finding.message if is_one_of_many else "")
        if key not in kept or kept[key].is_note > finding.is_note:
            kept[key] = finding
    for place in [
        finding.place for finding in kept.values() if finding.code in _CAUSES and not finding.is_note
    ]:
        kept.pop((Code.STOPS_HEALTHY_JOB, place, ""), None)
    ordered = sorted(kept.values(), key=lambda finding: (finding.place.source != str(file), finding.place))
    return [each for each in ordered if not each.is_note], [each for each in ordered if each.is_note]
