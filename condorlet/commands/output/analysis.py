"""Prints the negotiator's analysis of jobs, for `condor_q -analyze` and its variants."""

import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.commands.options.constraints import all_of, any_of, equals
from condorlet.commands.output.job_tables import ACTIVE
from condorlet.commands.output.tables import Layout, fitted, printable
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus
from condorlet.model.query import id_of
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import Analysis, Condition, Definition, SlotAnalysis
from condorlet.proto.text import from_field, to_field

_UNITS = {"requestmemory": " (mb)", "requestdisk": " (kb)"}
_SLOT_TYPES = {"Static": "Stat", "Partitionable": "Part", "Dynamic": "Dyn"}
_HEADING = ("Step   Matched  Condition", "----- --------- ---------")
_UNDER_CONDITION = " " * 19
_SUMMARY_HEADING = """\
               Autocluster    Matches     Machine     Running     Serving
 JobId        Members/Idle Requirements Rejects Job  Users Job  Other User Available Owner
------------- ------------ ------------ ----------- ----------- ---------- --------- -----"""


class _Analyzed(NamedTuple):
    """A job, with the negotiator's analysis of it."""

    job: ClassAd
    cluster: int
    proc: int
    analysis: Analysis


def print_analysis(
    client: Client, jobs: Iterable[ClassAd], *, better: bool, reverse: bool, machine: str | None
) -> int:
    def analyzed(job: ClassAd) -> _Analyzed:
        cluster, proc = id_of(job)
        analysis = client.analyze(JobId(cluster=cluster, proc=proc), reverse=reverse, machine=machine or "")
        if machine and not _slots_counted(analysis) and not analysis.slots:
            raise CondorletError(
                f'No slot has the Name or Machine "{machine}".\n  `condor_status` lists them.'
            )
        return _Analyzed(job, cluster, proc, analysis)

    results = map(analyzed, jobs)
    if reverse:
        lines = _slots_side(list(results), better)
    else:
        lines = (line for result in results for line in _job_side(result, better))
    for line in lines:
        print(from_field(line))
    return 0


def print_summary(client: Client, jobs: Iterable[ClassAd], machine: str | None) -> int:
    """Print a line for each autocluster, and one for each job that is in none."""
    groups: dict[tuple[int, ...], list[ClassAd]] = {}
    key: tuple[int, ...]
    for job in jobs:
        key = (job.integer("AutoClusterId"),) if "AutoClusterId" in job else (-1, *id_of(job))
        groups.setdefault(key, []).append(job)
    named = [any_of(equals(key, machine) for key in ("Name", "Machine"))] if machine else []
    slots = sum(1 for _ in client.ads("Machine", all_of(["DynamicSlot =!= true", *named]), ["Name"]))
    print(f"{machine}: " * bool(machine) + f"Analyzing matches for {slots} slots", _SUMMARY_HEADING, sep="\n")
    for key, members in sorted(groups.items()):
        cluster, proc = id_of(members[0])
        analysis = client.analyze(JobId(cluster=cluster, proc=proc), machine=machine or "")
        tally, statuses = analysis.tally, [job.integer("JobStatus") for job in members]
        size = f"{len(members)}/{statuses.count(JobStatus.IDLE)}" if key[0] >= 0 else ""
        active = sum(status in ACTIVE for status in statuses)
        running = f"{active}/" * bool(active) + str(tally.running_own)
        print(
            f"{f'{cluster}.{proc}':<13} {size:<12} {_slots_counted(analysis) - tally.rejected_by_job:12}",
            f"{tally.reject_job:11} {running:>11} {tally.serving_others:10} {tally.available:9}",
            printable(members[0].string("Owner")),
        )
    return 0


def _job_side(result: _Analyzed, better: bool) -> Iterator[str]:
    analysis, name = result.analysis, f"{result.cluster}.{result.proc:03}"
    yield from ("", f"The Requirements expression for job {name} is", "", _wrapped(analysis.requirements), "")
    if better:
        yield from (f"Job {name} defines the following attributes:", "")
        for each in analysis.attributes:
            origin = f"    # {each.origin}" if each.origin else ""
            yield f"    {each.name} = {each.text}{_UNITS.get(each.name.lower(), '')}{origin}"
        yield from ("", f"The Requirements expression for job {name} reduces to these conditions:", "")
        yield from ("        Slots", *_HEADING)
        for step, condition in enumerate(analysis.conditions):
            yield _row(step, condition.matched, condition.text)
            yield from (_UNDER_CONDITION + note for note in _notes(analysis, step))
        yield ""
    yield from _summary(result)


def _notes(analysis: Analysis, step: int) -> Iterator[str]:
    condition = analysis.conditions[step]
    if condition.origin:
        yield condition.origin if condition.origin.startswith("added") else f"from {condition.origin}"
    if condition.matched < condition.matched_if_empty:
        yield f"{condition.matched_if_empty} would match if they were empty"
    if condition.matched_if_empty < _slots_counted(analysis):
        yield from _values(condition)
    if step in analysis.conflict:
        yield "never met together with " + ", ".join(
            f"[{other}]" for other in analysis.conflict if other != step
        )


def _values(condition: Condition) -> Iterator[str]:
    for side, values in (("job", condition.job_values), ("slots", condition.slot_values)):
        if values:
            yield f"{side}: " + ", ".join(f"{value.name} = {value.text}" for value in values)


def _summary(result: _Analyzed) -> Iterator[str]:
    analysis, tally, name = result.analysis, result.analysis.tally, f"{result.cluster:03}.{result.proc:03}"
    idle = analysis.verdict != Analysis.NOT_IDLE
    if not idle:
        yield from (f"{name}:  {analysis.summary}", "")
        if reason := result.job.string("HoldReason"):
            yield from (f"Hold reason: {to_field(reason)}", "")
    scope = f"{_slots_counted(analysis)} slots on {tally.machines} machines"
    yield f"{name}:  Run analysis summary ignoring user priority.  Of {scope},"
    for count, always, text in (
        (tally.rejected_by_job, True, "are rejected by your job's requirements"),
        (tally.reject_job, True, "reject your job because of their own requirements"),
        (tally.running_own, False, "match and are already running your jobs"),
        (tally.serving_others, False, "match but are serving other users"),
        (tally.available, True, "match and are willing to run your job"),
        (tally.if_drained, False, "would match if drained"),
    ):
        if count or always:
            yield f"{count:7} slots {text}"
    yield ""
    if _slots_counted(analysis) == tally.rejected_by_job:
        yield from ("WARNING:  Be advised:", "   No machines matched the jobs's constraints", "")
    elif _slots_counted(analysis) == tally.rejected_by_job + tally.reject_job:
        yield from ("WARNING:  Be advised:", "   Job did not match any machines's constraints", "")
    if idle:
        yield from (analysis.summary, "")
    else:
        yield from (f"Note: {warning}\n" for warning in analysis.warnings)
    if analysis.advice:
        yield analysis.advice
        for edit in analysis.edits:
            yield f"    condor_qedit {result.cluster}.{result.proc} {edit.name} {shlex.quote(edit.text)}"


def _slots_side(results: Sequence[_Analyzed], better: bool) -> Iterator[str]:
    by_slot: dict[str, list[SlotAnalysis]] = {}
    for result in results:
        for slot in result.analysis.slots:
            by_slot.setdefault(slot.name, []).append(slot)
    if better:
        for views in by_slot.values():
            yield from _one_slot(views, results)
    elif results:
        yield f"Analyzing matches for {len(results)} job{'s' * (len(results) > 1)}"
        yield from _slot_table(by_slot.values())
    if left_out := max((result.analysis.slots_left_out for result in results), default=0):
        yield f"\n{left_out} more slots are not shown. Name one with -machine."


def _slot_table(slots: Iterable[Sequence[SlotAnalysis]]) -> Iterator[str]:
    layouts = [Layout("Name", "<", 18), Layout("Type", "<"), Layout("Matches Job", ">", 12)]
    layouts += [Layout("Matches Slot", ">"), Layout("Match %", ">", 10)]
    rows = []
    for views in slots:
        accepts, suits, both = _counts(views)
        kind = _SLOT_TYPES[views[0].type]
        rows.append([views[0].name, kind, str(accepts), str(suits), f"{100 * both / len(views):.2f}"])
    heading, *lines = fitted(layouts, rows)
    width = heading.index("Type") - 1
    yield " " * width + " Slot  Slot's Req    Job's Req     Both"
    yield from (heading, "-" * width + " ---- ------------ ------------ ----------", *lines)


def _one_slot(views: Sequence[SlotAnalysis], results: Sequence[_Analyzed]) -> Iterator[str]:
    slot = views[0]
    yield from ("", f"-- Slot: {slot.name} : Analyzing matches for {len(views)} Jobs", "")
    requirements, *parts = slot.expressions
    yield from ("The Requirements expression for this slot is", "", _wrapped(requirements.text), "")
    for part in parts:
        yield from (f"  {part.name} is", _wrapped(part.text), "")
    yield from ("This slot defines the following attributes:", "")
    yield from _listed("", (value for condition in slot.conditions for value in condition.slot_values))
    if len(results) == 1:
        yield from ("", f"Job {results[0].cluster}.{results[0].proc} has the following attributes:", "")
        yield from _listed("TARGET.", (value for each in slot.conditions for value in each.job_values))
    yield from ("", "The Requirements expression for this slot reduces to these conditions:", "")
    yield from ("         Jobs", *_HEADING)
    for step, condition in enumerate(slot.conditions):
        met = sum(
            any(each.matched and each.text == condition.text for each in view.conditions) for view in views
        )
        yield _row(step, met, condition.text)
        if met < len(views):
            yield f"{_UNDER_CONDITION}from {condition.origin}"
    accepts, suits, both = _counts(views)
    yield from ("", f"{slot.name}: Run analysis summary of {len(views)} jobs.")
    yield f"{both:5} ({100 * both / len(views):.2f} %) match both slot and job requirements."
    yield f"{accepts:5} match the requirements of this slot."
    yield f"{suits:5} have job requirements that match this slot."


def _counts(views: Sequence[SlotAnalysis]) -> tuple[int, int, int]:
    accepts, suits = sum(view.accepts_job for view in views), sum(view.suits_job for view in views)
    return accepts, suits, sum(view.accepts_job and view.suits_job for view in views)


def _listed(prefix: str, values: Iterable[Definition]) -> list[str]:
    return sorted({f"    {prefix}{value.name} = {value.text}" for value in values})


def _row(step: int, matched: int, text: str) -> str:
    return f"{f'[{step}]':<5} {matched:9}  {text}"


def _slots_counted(analysis: Analysis) -> int:
    tally = analysis.tally
    busy = tally.running_own + tally.serving_others + tally.if_drained
    return tally.rejected_by_job + tally.reject_job + busy + tally.available


def _wrapped(expression: str) -> str:
    """The expression indented, with its lines broken only after `&&` and `||`."""
    lines = [""]
    for piece in expression.replace(" && ", " &&\n").replace(" || ", " ||\n").split("\n"):
        if lines[-1] and len(lines[-1]) + len(piece) >= 76:
            lines.append("")
        lines[-1] += f" {piece}" if lines[-1] else piece
    return textwrap.indent("\n".join(lines), "    ")
