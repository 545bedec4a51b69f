"""Puts into words, with the numbers, what keeps a job idle, and what would let it run."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from condorlet.classad import ClassAd, next_change, unparse
from condorlet.lang.codes import JobStatus, means_hold
from condorlet.model import start_times
from condorlet.model.causes import printable
from condorlet.model.resources import consumption, resource_names
from condorlet.negotiator.analysis import engines
from condorlet.negotiator.analysis.advice import smallest_suggestion
from condorlet.negotiator.analysis.analyzer import Availability, JobAnalyzer, SlotResult
from condorlet.negotiator.groups import EPSILON, Group
from condorlet.negotiator.matching.matcher import LONGEST_LIMITS, Fit, Rejection
from condorlet.negotiator.matching.placing import Obstacle
from condorlet.negotiator.matching.planner import is_considered
from condorlet.negotiator.matching.preemption import Protection
from condorlet.negotiator.matching.shapes import signature
from condorlet.negotiator.reads import Reads
from condorlet.proto.negotiator_pb2 import Analysis, Condition
from condorlet.proto.schedd_pb2 import Claim
from condorlet.proto.text import from_field

_UNITS = {"memory": "MB of memory", "disk": "KB of disk", "cpus": "cpus"}
_MOST_LINES = 12
_SHAPES_TRIED = 100
_PLUGIN_METHOD = re.compile(r'(?i)Member\("(\w+)", *(TARGET\.)?HasFileTransferPluginMethods\)')
_NODES_NAMED = 4
_NO_DEMAND = (
    "as at MAX_JOBS_RUNNING, in a peaceful shutdown, "
    "or after a start with a next_job_start_delay or JOB_START_DELAY"
)


def explain(analyzer: JobAnalyzer, result: Analysis) -> None:
    """Fill in the verdict, summary and advice for an idle job whose conditions are already there."""
    lines = [printable(line, 1000) for line in _reasons(analyzer, result)]
    result.summary = "\n".join(lines[:_MOST_LINES] + [f"Note: {warning}" for warning in result.warnings])
    result.advice = printable(from_field(result.advice), 4000)


def explain_status(job: ClassAd, result: Analysis) -> None:
    words = {status.value: status.name.lower().replace("_", " ") for status in JobStatus}
    result.verdict = Analysis.NOT_IDLE
    result.summary = f"The job is {words.get(job.integer('JobStatus'), 'not idle')}."


def warnings(analyzer: JobAnalyzer) -> Iterator[str]:
    job, tree = analyzer.job.ad, analyzer.placer.matcher.settings.groups
    name, owner = job.string("AccountingGroup"), job.string("Owner", "user")
    if not name and "AccountingGroup" in job:
        yield f"AccountingGroup = {unparse(job['AccountingGroup'])} is ignored: it needs quotes."
    elif group := tree.named(name):
        yield (
            f'AccountingGroup = "{name}" names no user, so the job is outside {group.name}, whose quota '
            f'does not apply. Write "{name}.{owner}", or use accounting_group = {name}.'
        )
    elif "." in name and len(tree.all) > 1 and tree.of(analyzer.job.submitter) is tree.root:
        yield f'AccountingGroup = "{name}" is in none of GROUP_NAMES, so the job has no group\'s quota.'


def _reasons(analyzer: JobAnalyzer, result: Analysis) -> list[str]:
    settings = analyzer.placer.matcher.settings
    if cooling := start_times.cooling(analyzer.job.ad, analyzer.now):
        result.verdict = Analysis.NOT_YET
        return [cooling]
    if not is_considered(analyzer.job, analyzer.placer.matcher):
        result.verdict = Analysis.NOT_YET
        knob = "NEGOTIATOR_JOB_CONSTRAINT"
        return [f"The job is left out by {knob} = {settings.job_constraint} ({settings.place(knob)})."]
    if not analyzer.slot_results:
        result.verdict = Analysis.NO_SLOTS
        result.hopeless = bool(analyzer.hidden) and not _may_be_shown(analyzer)
        return ["There are no slots to match with.", *_hidden(analyzer)]
    if analyzer.claim is not None:
        result.verdict = Analysis.MATCHED
        return list(_claim_pending(analyzer, analyzer.claim))
    if _is_starting(analyzer):
        result.verdict = Analysis.MATCHED
        return ["The job has been matched, and starts as soon as its slot is ready."]
    if not analyzer.fitting:
        return _fits_nowhere(analyzer, result)
    return _over_limit(analyzer, result) or _slots_busy(analyzer, result)


def _claim_pending(analyzer: JobAnalyzer, claim: Claim) -> Iterator[str]:
    yield f"The job has been matched with {claim.slot}, and starts as soon as that slot is ready."
    for slot in analyzer.placer.snapshot.slots():
        if slot.claim_id in claim.preempts:
            victim = f"job {slot.ad.string('JobId')}" if "JobId" in slot.ad else "the job"
            left = slot.retirement_end(analyzer.now) - int(analyzer.now)
            delay = f"has {left:.0f} s of retirement time left" if left > 0 else "is being evicted"
            yield f"It waits for {victim} in {slot.name}, which {delay}."


def _is_starting(analyzer: JobAnalyzer) -> bool:
    """Whether the job has been matched: it then stays idle, but the schedd asks for no slot for it."""
    placer, job = analyzer.placer, analyzer.job
    shown = {slot.claim_id for slot in placer.snapshot.slots()}
    pending = [claim.submitter for claim in placer.snapshot.claims.values() if claim.id not in shown]
    if job.submitter not in pending + [match.job.submitter for match in placer.matches]:
        return False
    names = sorted(Reads(job.ad, ["requirements", "requestcpus", "requestmemory"]).own)
    return not any(
        count and other.submitter == job.submitter and signature(other.ad, names) == signature(job.ad, names)
        for other, count in placer.waiting.items()
    )


def _fits_nowhere(analyzer: JobAnalyzer, result: Analysis) -> list[str]:
    earliest = analyzer.earliest_fit()
    if _may_be_shown(analyzer):
        earliest = analyzer.now
    result.hopeless = earliest == math.inf
    result.verdict = Analysis.NEVER if result.hopeless else Analysis.NOT_YET
    where = analyzer.where
    deferral = start_times.deferral(analyzer.job.ad, analyzer.now)
    if deferral and all(each.matched_if_empty or "Deferral" in each.text for each in result.conditions):
        return [deferral]
    if result.hopeless:
        subject = f"No slot{where}" if where else "No node"
        lines = [f"{subject} could ever run this job, even with nothing else running."]
    elif earliest > analyzer.now:
        lines = [
            f"No slot{where} accepts the job yet. That may change in {earliest - int(analyzer.now):.0f} s."
        ]
    else:
        lines = [
            f"No slot{where} accepts the job now. That may change with time, or with the machines' state."
        ]
    lines += filter(None, [deferral])
    lines += _hidden(analyzer)
    lines += _draining(analyzer)
    shortfalls = dict(_shortfalls(analyzer))
    lines += shortfalls.values()
    for condition in result.conditions:
        if not condition.matched_if_empty and not _is_only_about(condition, list(shortfalls)):
            lines.append(f"No slot{where} meets {_condition_text(condition)}.")
            if found := _PLUGIN_METHOD.search(condition.text):
                lines.append(
                    f"Install a plug-in for {found[1]}:// URLs on a node and add it to FILETRANSFER_PLUGINS, "
                    "or send one with the job in transfer_plugins."
                )
            ads = (found.emptied.ad for found in analyzer.slot_results)
            lines += [line for line in engines.advice(condition.text, ads) if line not in lines]
        elif 0 < condition.matched_if_empty < len(analyzer.slot_results) and result.refusals:
            lines.append(
                f"Only {condition.matched_if_empty} of {len(analyzer.slot_results)} slots{where} meet "
                f"{_condition_text(condition)}."
            )
    if result.conflict:
        lines.append(f"These conditions each match some slot{where}, but never the same one:")
        lines += [f"  {_condition_text(result.conditions[index])}" for index in result.conflict]
    for refusal in result.refusals:
        if not _is_only_about(refusal, list(shortfalls)):
            names = ", ".join(refusal.slots) + (", ..." if refusal.refusing > len(refusal.slots) else "")
            lines.append(f"It is refused by {names}, for failing {_condition_text(refusal)}.")
    if not shortfalls and any(found.fit.rejection is Rejection.SIZE for found in analyzer.slot_results):
        lines.append(_unusable_request(analyzer))
    if any(found.fit.rejection is Rejection.LIMITS for found in analyzer.slot_results):
        lines.append(
            f"The names of its concurrency limits are longer than {LONGEST_LIMITS} characters in all."
        )
    slots = [(families[0].slot.name, shape.ad) for shape, families in analyzer.by_shape.items()]
    _advise(analyzer, result, slots, "would fit {}")
    return lines


def _hidden(analyzer: JobAnalyzer) -> Iterator[str]:
    if slots := analyzer.hidden:
        knob, settings = "NEGOTIATOR_SLOT_CONSTRAINT", analyzer.placer.matcher.settings
        names = ", ".join(slot.name for slot in slots[:_NODES_NAMED]) + ", ..." * (len(slots) > _NODES_NAMED)
        which = "" if analyzer.slot_results else f"every slot{analyzer.where}: "
        yield f"{knob} = {settings.slot_constraint} ({settings.place(knob)}) hides {which}{names}."


def _may_be_shown(analyzer: JobAnalyzer) -> bool:
    """Whether time, or the end of a job or a drain, could let a hidden slot meet the constraint."""
    constraint = analyzer.placer.matcher.settings.slot_constraint
    in_use = {slot.node for slot in analyzer.slots if slot.state != "Unclaimed"}
    return constraint is not None and any(
        slot.node in in_use or next_change(constraint, slot.ad, None, analyzer.now) != math.inf
        for slot in analyzer.hidden
    )


def _draining(analyzer: JobAnalyzer) -> Iterator[str]:
    """The nodes that meet the job's Requirements, but take no jobs."""
    slots = (found.family.slot for found in analyzer.slot_results if found.fit.rejection is Rejection.SLOT)
    reasons = {slot.node: slot.ad.string("DrainReason") for slot in slots if slot.draining}
    for node, reason in list(reasons.items())[:_NODES_NAMED]:
        yield f"{node} is draining{f' ({reason})' if reason else ''}, and takes no new jobs."
    if len(reasons) > _NODES_NAMED:
        yield f"So are {len(reasons) - _NODES_NAMED} more."


def _shortfalls(analyzer: JobAnalyzer) -> Iterator[tuple[str, str]]:
    """The resources of which the job asks for more than any slot has, each with a sentence."""
    job, slots = (
        analyzer.job.ad,
        [(shape.ad, families[0].slot) for shape, families in analyzer.by_shape.items()],
    )
    for name in dict.fromkeys(name for ad, _ in slots for name in resource_names(ad)):
        amounts = [
            (ad.number(name), job.number(f"Request{name}", target=ad, now=analyzer.now), s) for ad, s in slots
        ]
        if all(asked > has for has, asked, _ in amounts):
            has, asked, slot = max(amounts, key=lambda amount: amount[0])
            what = "node" if slot.partitionable and slot.ad.number(f"Total{name}") == has else "slot"
            largest = f"slot{analyzer.where}" if analyzer.where else what
            text = f"It asks for {_n(asked)} {_UNITS.get(name.lower(), name)} (Request{name})"
            yield name.lower(), f"{text} while the largest {largest} has {_n(has)} ({slot.name})."


def _is_only_about(condition: Condition, resources: Sequence[str]) -> bool:
    read = {value.name.lower() for value in (*condition.job_values, *condition.slot_values)}
    return any(read == {name, f"request{name}"} for name in resources)


def _unusable_request(analyzer: JobAnalyzer) -> str:
    job = analyzer.job.ad
    slot = next(found.emptied.ad for found in analyzer.slot_results if found.fit.rejection is Rejection.SIZE)
    names = [f"Request{name}" for name in resource_names(slot) if f"Request{name}" in job]
    requests = ", ".join(f"{name} = {unparse(job.evaluate(name, slot, analyzer.now))}" for name in names)
    if consumption(job, slot, analyzer.now) is None:
        return f"One of its requests is missing or is not an amount: {requests}."
    return f"No slot{analyzer.where} that accepts it has all that it requests: {requests}."


def _condition_text(condition: Condition) -> str:
    text = f"{condition.text} ({condition.origin})" if condition.origin else condition.text
    sides = [
        f"{who} " + ", ".join(f"{value.name} = {value.text}" for value in values)
        for who, values in (("the job has", condition.job_values), ("slots have", condition.slot_values))
        if values
    ]
    return from_field(f"{text}: {'; '.join(sides)}" if sides else text)


def _over_limit(analyzer: JobAnalyzer, result: Analysis) -> list[str]:
    """The reasons, if a limit, ceiling or quota keeps the job from every slot that it fits."""
    placer, job = analyzer.placer, analyzer.job
    group = placer.ledger.group_of(job.submitter)
    fits = sorted({found.fit for found in analyzer.fitting}, key=lambda fit: (fit.weight, fit.limits))
    if not all(placer.obstacle(job, fit, [], regrouped=group.regroups) for fit in fits):
        return []
    possible = [
        fit for fit in fits if placer.fair_shares.could_ever_hold(job.submitter, fit.weight, fit.limits)
    ]
    fit = (possible or fits)[0]
    # A slot that time may yet open to the job could cost it less.
    result.hopeless = (
        not possible and not job.reads.volatile and not any(k.volatile for k in analyzer.by_shape)
    )
    obstacle = placer.obstacle(job, fit, [], regrouped=group.regroups)
    result.verdict = Analysis.LIMIT if obstacle is Obstacle.LIMIT else Analysis.QUOTA
    lines = [] if possible else [f"The job could never run{analyzer.where}, even with nothing else running."]
    if obstacle is Obstacle.LIMIT:
        return lines + list(_full_limits(analyzer, fit, result))
    if obstacle is Obstacle.CEILING:
        used, ceiling = placer.ledger.usage[job.submitter], placer.fair_shares.userprio(job.submitter).ceiling
        result.advice = (
            f"Raise the ceiling: condor_userprio -setceiling {job.submitter} {math.ceil(used + fit.weight)}"
        )
        return [
            *lines,
            f"{job.submitter} uses {_n(used)} of a ceiling of {_n(ceiling)}, and it needs {_n(fit.weight)}.",
        ]
    full = placer.fair_shares.full_group(group, fit.weight)
    assert full is not None
    return [*lines, _full_quota(analyzer, full, fit, result)]


def _full_limits(analyzer: JobAnalyzer, fit: Fit, result: Analysis) -> Iterator[str]:
    placer, raised = analyzer.placer, []
    settings = placer.matcher.settings
    for name in placer.fair_shares.full_limits(fit.limits):
        (knob, limit), used, needs = (
            settings.limit(name),
            placer.ledger.limit_usage[name],
            dict(fit.limits)[name],
        )
        raised.append(f"{name.upper()}_LIMIT = {_n(used + needs)}")
        yield (
            f"It needs {_n(needs)} of the concurrency limit {name}, and {_n(used)} of {_n(limit)} are in use "
            f"({knob}, {settings.place(knob)})."
        )
    result.advice = f"Set {' and '.join(raised)} in the pool's configuration, and run condor_reconfig."


def _full_quota(analyzer: JobAnalyzer, group: Group, fit: Fit, result: Analysis) -> str:
    placer = analyzer.placer
    used, quota = placer.ledger.subtree_usage[group], placer.fair_shares.quotas.subtree[group]
    knob = f"GROUP_QUOTA_{group.name}" if group.static else f"GROUP_QUOTA_DYNAMIC_{group.name}"
    result.advice = (
        f"Set GROUP_ACCEPT_SURPLUS_{group.name} = True in the pool's configuration, and run condor_reconfig."
    )
    return (
        f"The group {group.name} uses {_n(used)} of its quota of {_n(quota)} ({knob} = "
        f"{_n(group.configured)}, {placer.matcher.settings.place(knob)}) and accepts no surplus. "
        f"The job needs {_n(fit.weight)}."
    )


def _slots_busy(analyzer: JobAnalyzer, result: Analysis) -> list[str]:
    """The reasons for a job that fits somewhere and is within every limit, but has no free slot."""
    placer = analyzer.placer
    if free := [found.family.slot for found in analyzer.fitting if found.availability is Availability.FREE]:
        avoided = {node for nodes in placer.snapshot.avoid.values() for node in nodes}
        if all(slot.node in avoided for slot in free):
            result.verdict = Analysis.NOT_YET
            return [f"It fits {free[0].name}, but {_why_avoided(analyzer.job.ad)}"]
        if not placer.snapshot.autoclusters:
            result.verdict = Analysis.LIMIT
            return [f"It fits {free[0].name}, but the schedd asks for no slots, {_NO_DEMAND}."]
        result.verdict = Analysis.MATCHED
        return [f"The job fits {free[0].name}, which is free."]
    share_lines = list(_fair_share(analyzer))
    result.verdict = Analysis.PRIORITY if share_lines else Analysis.BUSY
    lines = [f"Every slot{analyzer.where} that could run the job is busy now: {_busy_with(analyzer)}."]
    lines += _hidden(analyzer)
    lines += _draining(analyzer)
    lines += _room_left(analyzer)
    for (_, name), large in placer.reserved.items():
        lines.append(f"What is free in {name} is kept a moment for job {large.order[1]}.{large.order[2]}.")
    if placer.preemption.possible:
        lines += _protected(analyzer)
    free_slots = {
        f.family.free_slot.shapes.for_match: f.family.slot.name
        for f in analyzer.fitting
        if f.family.free_slot
    }
    _advise(analyzer, result, [(name, shape.ad) for shape, name in free_slots.items()], "would fit {} now")
    return lines + share_lines


def _why_avoided(job: ClassAd) -> str:
    code, subcode = job.integer("VacateReasonCode"), job.integer("VacateReasonSubCode")
    if means_hold(code, subcode):
        return "that node has lately refused a job or not answered."
    return f"waits a little, since its last attempt failed ({code}/{subcode}): {job.string('VacateReason')}"


def _busy_with(analyzer: JobAnalyzer) -> str:
    me, holders = (analyzer.job.submitter, [analyzer.holders(found.family) for found in analyzer.fitting])
    own, others = holders.count({me}), sum(me not in names for names in holders)
    both = len(holders) - own - others
    return f"{own} with your jobs, {others} with other users'" + (f", {both} with both" if both else "")


def _protected(analyzer: JobAnalyzer) -> Iterator[str]:
    for why, count in analyzer.protections.items():
        reason = why.value
        if why is Protection.RETIRING:
            reason += f" ({min(analyzer.retirements):.0f} s{' for the first to end' if count > 1 else ''})"
        yield f"It cannot preempt {count} claimed slot(s): {reason}."


def _room_left(analyzer: JobAnalyzer) -> Iterator[str]:
    def room(found: SlotResult) -> float:
        free_slot = found.family.free_slot
        return free_slot.shapes.for_match.ad.number("Cpus") if free_slot else 0.0

    family, _, fit, _ = max(analyzer.fitting, key=room)
    if family.slot.partitionable:
        left = analyzer.placer.inventory.shape_with(family, [], family.deducted).ad
        for name, amount in fit.size:
            if amount > (has := left.number(name)):
                unit = _UNITS.get(name.lower(), name)
                yield f"It needs {_n(amount)} {unit}, and {family.slot.name} has {_n(has)} free."


def _fair_share(analyzer: JobAnalyzer) -> Iterator[str]:
    """Lines on the submitter's share and on who is ahead of it; none if it is next in line."""
    placer, me = analyzer.placer, analyzer.job.submitter
    fair_shares, ledger = placer.fair_shares, placer.ledger
    group, priority = ledger.group_of(me), fair_shares.userprio(me).priority
    rivals = sorted({job.submitter for job, count in placer.waiting.items() if count} - {me})
    if not rivals and not analyzer.count(Availability.BY_PREEMPTION):
        return
    used, share = ledger.usage[me], fair_shares.shares.get(me, 0.0)
    if used + min(found.fit.weight for found in analyzer.fitting) > share + EPSILON:
        yield f"{me} uses {_n(used)} of a fair share of {_n(share)}, at priority {priority:.2f}."
        if group.parent is not None:
            has, due = ledger.group_usage[group], fair_shares.allocation[group]
            yield f"Its group {group.name} uses {_n(has)} of the {_n(due)} allotted to it."
    for name in sorted(rivals, key=lambda name: fair_shares.userprio(name).priority)[:3]:
        theirs, has, due = (
            fair_shares.userprio(name).priority,
            ledger.usage[name],
            fair_shares.shares.get(name, 0.0),
        )
        if has < due - EPSILON and (theirs < priority or used >= share):
            yield f"{name} is ahead: it uses {_n(has)} of a share of {_n(due)}, at priority {theirs:.2f}."


def _advise(analyzer: JobAnalyzer, result: Analysis, slots: list[tuple[str, ClassAd]], effect: str) -> None:
    suggestion = smallest_suggestion(
        analyzer.job.ad, slots[:_SHAPES_TRIED], analyzer.now, requests_only=bool(analyzer.fitting)
    )
    if suggestion is None:
        return
    texts = {name: unparse(value) for name, value in suggestion.edits.items()}
    if all(printable(name + text, 20_000) == name + text for name, text in texts.items()):
        origins = {condition.text: condition.origin for condition in result.conditions}
        dropped = " and ".join(
            f"{text} ({origins[text]})" if origins.get(text) else text
            for text in (printable(str(clause.expr)) for clause in suggestion.dropped)
        )
        loss = f", which drops {dropped} from Requirements," if dropped else ""
        result.advice = f"With this change{loss} the job {effect.format(suggestion.slot)}:"
        for name, text in texts.items():
            result.edits.add(name=name, text=text)


def _n(amount: float) -> str:
    """A number for people, with at most two decimals."""
    return f"{amount:.2f}".rstrip("0").rstrip(".")
