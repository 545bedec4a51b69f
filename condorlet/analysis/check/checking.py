"""Runs every check on a file, and keeps one finding for each mistake."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check import (
    awaited_codes,
    conflicts,
    endings,
    growth,
    names,
    operands,
    precedence,
    units,
)
from condorlet.analysis.check.fates import Play, fates_for
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.analysis.check.player import Player
from condorlet.analysis.check.reading import Reading, Submitter
from condorlet.analysis.check.site import Site
from condorlet.analysis.check.subject import Subject, command_of
from condorlet.classad import set_user_maps
from condorlet.errors import Place
from condorlet.lang.codes import Reason
from condorlet.lang.config.user_maps import user_maps
from condorlet.runtime.rpc.errors import Refused

_READERS = (precedence.check, units.check, names.check, operands.check, awaited_codes.check)
_HOLDS_BY_POLICY = "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded"


class Checked(NamedTuple):
    """How the jobs with one policy fare."""

    queue: Place
    jobs: int
    plays: list[Play]
    label: str = ""
    """In a DAG, the first node that has it."""


class NodeRuns(NamedTuple):
    """The worst case for one node of a DAG. A figure that has no limit is infinity."""

    name: str
    jobs: int
    tries: int
    """By its RETRY, and those of the DAGs around it."""
    attempts: float
    """Of one job, by its own policy."""
    runs: float


class Result(NamedTuple):
    findings: list[Finding]
    notes: list[Finding]
    policies: list[Checked]
    nodes: list[NodeRuns] | None = None
    """For a DAG."""


def check_file(
    file: Path,
    definitions: Sequence[str],
    site: Site,
    submitter: Submitter,
    *,
    appended: Sequence[str] = (),
    text: str | None = None,
) -> Result:
    """Raises InputError if the file or the site's config cannot be read. `text` stands in for the file."""
    set_user_maps(user_maps(site.config.scoped("SCHEDD")))  # the reading applies the schedd's transforms
    reading = Reading(file, definitions, site, submitter, appended, text)
    found = [*reading.findings, *site.notes]
    found += [finding for subject in reading.subjects for check in _READERS for finding in check(subject)]
    policies: list[Checked] = []
    for subject in reading.played:
        found += (_allowing_for_guesses(finding, subject) for finding in _play(subject, policies))
    kept = sorted(distinct(found), key=lambda finding: (finding.place.source != str(file), finding.place))
    return Result([f for f in kept if not f.is_note], [f for f in kept if f.is_note], policies)


def _play(subject: Subject, policies: list[Checked]) -> Iterator[Finding]:
    config = subject.site.config
    codes = awaited_codes.awaited(subject.expr("PeriodicRelease"), "holdreasoncode", subject.admitted)
    if Reason.StartdHeldJob in codes and Reason.JobOutOfResources not in codes and not subject.site.is_given:
        config = config.followed_by(_HOLDS_BY_POLICY)
        message = "The pool is taken to hold a job that is over memory with code 21. By default it is 34."
        yield note(Code.ASSUMED, subject.place("periodic_release"), message, "Pass the pool's --config.")
    with Player(subject, config) as player:
        try:
            plays = {play.fate.name: play for play in player.play_all(list(fates_for(subject)))}
        except Refused as refusal:
            yield _refused(subject, str(refusal))
            return
        policies.append(Checked(subject.queue, subject.jobs, list(plays.values())))
        yield from (note(Code.WARNING, subject.queue, warning) for warning in player.warnings)
        yield from growth.check(subject, plays)
        yield from endings.check(subject, plays)
        yield from conflicts.check(player, plays)


def _allowing_for_guesses(finding: Finding, subject: Subject) -> Finding:
    """A rule that went wrong with a guessed value in it may be right with the real one."""
    depends_on_values = finding.code not in (Code.NO_GROWTH, Code.UNUSED_GROWTH, Code.SIGNAL_NOT_RETRIED)
    is_guessed = any(rule.is_assumed and rule.place == finding.place for rule in subject.rules)
    return finding._replace(is_note=True) if depends_on_values and is_guessed else finding


def _refused(subject: Subject, refusal: str) -> Finding:
    knob = re.search(r"SUBMIT_REQUIREMENT_\w+", refusal)
    rule = subject.site.config.scoped("SCHEDD").get(knob[0]) if knob else None
    fix = f"Meet {knob[0]}, which is {rule}" if knob else "Change the job to suit the site's config."
    # The line to change is most likely the one whose attribute the rule reads.
    place = subject.place(*(command_of(f"my.{word}") for word in re.findall(r"\w+", rule or "")))
    return Finding(Code.REFUSED_BY_SITE, place, f"The site refuses the job: {refusal.splitlines()[0]}", fix)


def distinct(findings: Iterable[Finding]) -> Iterable[Finding]:
    """A mistake shows in many jobs and fates; the first stands for them, unless it is only a note."""
    kept: dict[tuple[Code, Place, str], Finding] = {}
    for finding in findings:
        is_one_of_many = finding.code in (Code.ASSUMED, Code.WARNING, Code.UNKNOWN_NAME, Code.NOT_PLAYED)
        key = (finding.code, finding.place, finding.message if is_one_of_many else "")
        if key not in kept or kept[key].is_note > finding.is_note:
            kept[key] = finding
    return kept.values()
