"""Puts into words, with the numbers, what keeps a job idle, and what would let it run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from condorlet.classad import ClassAd, unparse
from condorlet.lang.codes import JobStatus
from condorlet.model.causes import printable
from condorlet.model.resources import consumption, resource_names
from condorlet.negotiator.accounting.groups import EPSILON, Group
from condorlet.negotiator.analysis.advice import smallest_remedy
from condorlet.negotiator.analysis.survey import Access, Finding, Survey
from condorlet.negotiator.matching.matcher import LONGEST_LIMITS, Fit, Misfit
from condorlet.negotiator.matching.placing import Obstacle
from condorlet.negotiator.matching.planner import is_considered
from condorlet.negotiator.matching.preemption import Protection
from condorlet.negotiator.matching.reads import Reads
from condorlet.negotiator.matching.shapes import signature
from condorlet.proto.negotiator_pb2 import Analysis, Condition
from condorlet.proto.schedd_pb2 import Claim
from condorlet.proto.text import from_field

_UNITS = {"memory": "MB of memory", "disk": "KB of disk", "cpus": "cpus"}
_MOST_LINES = 12
_KINDS_TRIED = 100
_NODES_NAMED = 4


def explain(survey: Survey, result: Analysis) -> None:
    """Fill in the verdict, summary and advice for an idle job whose conditions are already there."""
    lines = [printable(line, 1000) for line in _reasons(survey, result)]
    result.summary = "\n".join(lines[:_MOST_LINES] + [f"Note: {warning}" for warning in result.warnings])
    result.advice = printable(from_field(result.advice), 4000)


def explain_status(job: ClassAd, result: Analysis) -> None:
    words = {status.value: status.name.lower().replace("_", " ") for status in JobStatus}
    result.verdict = Analysis.NOT_IDLE
    result.summary = f"The job is {words.get(job.integer('JobStatus'), 'not idle')}."


def warnings(survey: Survey) -> Iterator[str]:
    job, tree = survey.job.ad, survey.placer.matcher.settings.groups
    name, owner = job.string("AccountingGroup"), job.string("Owner", "user")
    if not name and "AccountingGroup" in job:
        yield f"AccountingGroup = {unparse(job['AccountingGroup'])} is ignored: it needs quotes."
    elif group := tree.named(name):
        yield (
            f'AccountingGroup = "{name}" names no user, so the job is outside {group.name}, whose quota '
            f'does not apply. Write "{name}.{owner}", or use accounting_group = {name}.'
        )
    elif "." in name and len(tree.all) > 1 and tree.of(survey.job.submitter) is tree.root:
        yield f'AccountingGroup = "{name}" is in none of GROUP_NAMES, so the job has no group\'s quota.'


def _reasons(survey: Survey, result: Analysis) -> list[str]:
    settings = survey.placer.matcher.settings
    if not is_considered(survey.job, survey.placer.matcher):
        result.verdict = Analysis.NOT_YET
        return [f"The job is left out by NEGOTIATOR_JOB_CONSTRAINT = {settings.job_constraint}."]
    if not survey.findings:
        result.verdict = Analysis.NO_SLOTS
        return ["There are no slots to match with."]
    if survey.claim is not None:
        result.verdict = Analysis.MATCHED
        return list(_awaited(survey, survey.claim))
    if _is_starting(survey):
        result.verdict = Analysis.MATCHED
        return ["The job has been matched, and starts as soon as its slot is ready."]
    if not survey.fitting:
        return _fits_nowhere(survey, result)
    return _held_back(survey, result) or _outbid(survey, result)


def _awaited(survey: Survey, claim: Claim) -> Iterator[str]:
    yield f"The job has been matched with {claim.slot}, and starts as soon as that slot is ready."
    for slot in survey.placer.snapshot.slots.values():
        if slot.claim_id in claim.preempts:
            victim = f"job {slot.ad.string('JobId')}" if "JobId" in slot.ad else "the job"
            left = slot.retirement_end(survey.now) - int(survey.now)
            delay = f"has {left:.0f} s of retirement time left" if left > 0 else "is being evicted"
            yield f"It waits for {victim} in {slot.name}, which {delay}."


def _is_starting(survey: Survey) -> bool:
    """The schedd offers no job that has been matched, though it stays idle until its slot takes it."""
    placer, job = survey.placer, survey.job
    shown = {slot.claim_id for slot in placer.snapshot.slots.values()}
    pending = [claim.submitter for claim in placer.snapshot.claims.values() if claim.id not in shown]
    if job.submitter not in pending + [match.job.submitter for match in placer.matches]:
        return False
    names = sorted(Reads(job.ad, ["requirements", "requestcpus", "requestmemory"]).own)
    return not any(
        count and other.submitter == job.submitter and signature(other.ad, names) == signature(job.ad, names)
        for other, count in placer.waiting.items()
    )


def _fits_nowhere(survey: Survey, result: Analysis) -> list[str]:
    earliest = survey.earliest_fit()
    result.hopeless = earliest == math.inf
    result.verdict = Analysis.NEVER if result.hopeless else Analysis.NOT_YET
    where = survey.where
    if result.hopeless:
        subject = f"No slot{where}" if where else "No node"
        lines = [f"{subject} could ever run this job, even with nothing else running."]
    elif earliest > survey.now:
        lines = [
            f"No slot{where} accepts the job yet. That may change in {earliest - int(survey.now):.0f} s."
        ]
    else:
        lines = [
            f"No slot{where} accepts the job now. That may change with time, or with the machines' state."
        ]
    lines += _draining(survey)
    shortfalls = dict(_shortfalls(survey))
    lines += shortfalls.values()
    for condition in result.conditions:
        if not condition.matched_if_empty and not _is_only_about(condition, list(shortfalls)):
            lines.append(f"No slot{where} meets {_spelt_out(condition)}.")
        elif 0 < condition.matched_if_empty < len(survey.findings) and result.refusals:
            lines.append(
                f"Only {condition.matched_if_empty} of {len(survey.findings)} slots{where} meet "
                f"{_spelt_out(condition)}."
            )
    if result.conflict:
        lines.append(f"These conditions each match some slot{where}, but never the same one:")
        lines += [f"  {_spelt_out(result.conditions[index])}" for index in result.conflict]
    for refusal in result.refusals:
        if not _is_only_about(refusal, list(shortfalls)):
            names = ", ".join(refusal.slots) + (", ..." if refusal.refusing > len(refusal.slots) else "")
            lines.append(f"It is refused by {names}, for failing {_spelt_out(refusal)}.")
    if not shortfalls and any(finding.fit.misfit is Misfit.SIZE for finding in survey.findings):
        lines.append(_odd_size(survey))
    if any(finding.fit.misfit is Misfit.LIMITS for finding in survey.findings):
        lines.append(
            f"The names of its concurrency limits are longer than {LONGEST_LIMITS} characters in all."
        )
    slots = [(families[0].slot.name, kind.ad) for kind, families in survey.by_kind.items()]
    _advise(survey, result, slots, "would fit {}")
    return lines


def _draining(survey: Survey) -> Iterator[str]:
    """The nodes that meet the job's Requirements, but take no jobs."""
    slots = (finding.family.slot for finding in survey.findings if finding.fit.misfit is Misfit.SLOT)
    reasons = {slot.node: slot.ad.string("DrainReason") for slot in slots if slot.draining}
    for node, reason in list(reasons.items())[:_NODES_NAMED]:
        yield f"{node} is draining{f' ({reason})' if reason else ''}, and takes no new jobs."
    if len(reasons) > _NODES_NAMED:
        yield f"So are {len(reasons) - _NODES_NAMED} more."


def _shortfalls(survey: Survey) -> Iterator[tuple[str, str]]:
    """The resources of which the job asks for more than any slot has, each with a sentence."""
    job, slots = survey.job.ad, [(kind.ad, families[0].slot) for kind, families in survey.by_kind.items()]
    for name in dict.fromkeys(name for ad, _ in slots for name in resource_names(ad)):
        amounts = [
            (ad.number(name), job.number(f"Request{name}", target=ad, now=survey.now), s) for ad, s in slots
        ]
        if all(asked > has for has, asked, _ in amounts):
            has, asked, slot = max(amounts, key=lambda amount: amount[0])
            kind = "node" if slot.partitionable and slot.ad.number(f"Total{name}") == has else "slot"
            largest = f"slot{survey.where}" if survey.where else kind
            text = f"It asks for {_n(asked)} {_UNITS.get(name.lower(), name)} (Request{name})"
            yield name.lower(), f"{text} while the largest {largest} has {_n(has)} ({slot.name})."


def _is_only_about(condition: Condition, resources: Sequence[str]) -> bool:
    read = {value.name.lower() for value in (*condition.job_values, *condition.slot_values)}
    return any(read == {name, f"request{name}"} for name in resources)


def _odd_size(survey: Survey) -> str:
    job = survey.job.ad
    slot = next(finding.emptied.ad for finding in survey.findings if finding.fit.misfit is Misfit.SIZE)
    names = [f"Request{name}" for name in resource_names(slot) if f"Request{name}" in job]
    requests = ", ".join(f"{name} = {unparse(job.evaluate(name, slot, survey.now))}" for name in names)
    if consumption(job, slot, survey.now) is None:
        return f"One of its requests is missing or is not an amount: {requests}."
    return f"No slot{survey.where} that accepts it has all that it requests: {requests}."


def _spelt_out(condition: Condition) -> str:
    text = f"{condition.text} ({condition.origin})" if condition.origin else condition.text
    sides = [
        f"{who} " + ", ".join(f"{value.name} = {value.text}" for value in values)
        for who, values in (("the job has", condition.job_values), ("slots have", condition.slot_values))
        if values
    ]
    return from_field(f"{text}: {'; '.join(sides)}" if sides else text)


def _held_back(survey: Survey, result: Analysis) -> list[str]:
    """If a limit or quota keeps the job from every slot that it fits."""
    placer, job = survey.placer, survey.job
    group = placer.ledger.group_of(job.submitter)
    fits = sorted({finding.fit for finding in survey.fitting}, key=lambda fit: (fit.weight, fit.limits))
    if not all(placer.obstacle(job, fit, [], regrouped=group.regroups) for fit in fits):
        return []
    possible = [fit for fit in fits if placer.standings.could_ever_hold(job.submitter, fit)]
    fit = (possible or fits)[0]
    # A slot that time may yet open to the job could cost it less.
    result.hopeless = not possible and not job.reads.volatile and not any(k.volatile for k in survey.by_kind)
    obstacle = placer.obstacle(job, fit, [], regrouped=group.regroups)
    result.verdict = Analysis.LIMIT if obstacle is Obstacle.LIMIT else Analysis.QUOTA
    lines = [] if possible else [f"The job could never run{survey.where}, even with nothing else running."]
    if obstacle is Obstacle.LIMIT:
        return lines + list(_full_limits(survey, fit, result))
    if obstacle is Obstacle.CEILING:
        used, ceiling = placer.ledger.usage[job.submitter], placer.standings.terms(job.submitter).ceiling
        result.advice = (
            f"Raise the ceiling: condor_userprio -setceiling {job.submitter} {math.ceil(used + fit.weight)}"
        )
        return [
            *lines,
            f"{job.submitter} uses {_n(used)} of a ceiling of {_n(ceiling)}, and it needs {_n(fit.weight)}.",
        ]
    full = placer.standings.full_group(group, fit.weight)
    assert full is not None
    return [*lines, _full_quota(survey, full, fit, result)]


def _full_limits(survey: Survey, fit: Fit, result: Analysis) -> Iterator[str]:
    placer, raised = survey.placer, []
    settings = placer.matcher.settings
    for name in placer.standings.full_limits(fit.limits):
        (knob, limit), used, needs = settings.limit(name), placer.ledger.tokens[name], dict(fit.limits)[name]
        raised.append(f"{name.upper()}_LIMIT = {_n(used + needs)}")
        yield (
            f"It needs {_n(needs)} of the concurrency limit {name}, and {_n(used)} of {_n(limit)} are in use "
            f"({knob}, {settings.place(knob)})."
        )
    result.advice = f"Set {' and '.join(raised)} in the pool's configuration, and run condor_reconfig."


def _full_quota(survey: Survey, group: Group, fit: Fit, result: Analysis) -> str:
    placer = survey.placer
    used, quota = placer.ledger.subtree_usage[group], placer.standings.quotas.subtree[group]
    knob = f"GROUP_QUOTA_{group.name}" if group.static else f"GROUP_QUOTA_DYNAMIC_{group.name}"
    result.advice = (
        f"Set GROUP_ACCEPT_SURPLUS_{group.name} = True in the pool's configuration, and run condor_reconfig."
    )
    return (
        f"The group {group.name} uses {_n(used)} of its quota of {_n(quota)} ({knob} = "
        f"{_n(group.configured)}, {placer.matcher.settings.place(knob)}) and accepts no surplus. "
        f"The job needs {_n(fit.weight)}."
    )


def _outbid(survey: Survey, result: Analysis) -> list[str]:
    """The job fits somewhere and is within every limit, so slots are what it lacks."""
    placer = survey.placer
    if free := [finding.family.slot for finding in survey.fitting if finding.access is Access.FREE]:
        avoided = {node for nodes in placer.snapshot.avoid.values() for node in nodes}
        if all(slot.node in avoided for slot in free):
            result.verdict = Analysis.NOT_YET
            return [f"It fits {free[0].name}, but that node has lately refused a job or not answered."]
        if not placer.snapshot.autoclusters:
            result.verdict = Analysis.LIMIT
            return [f"It fits {free[0].name}, but the schedd asks for no slots, as at MAX_JOBS_RUNNING."]
        result.verdict = Analysis.MATCHED
        return [f"The job fits {free[0].name}, which is free."]
    standing = list(_standing(survey))
    result.verdict = Analysis.PRIORITY if standing else Analysis.BUSY
    lines = [f"Every slot{survey.where} that could run the job is busy now: {_busy_with(survey)}."]
    lines += _draining(survey)
    lines += _room_left(survey)
    for (_, name), large in placer.kept.items():
        lines.append(f"What is free in {name} is kept a moment for job {large.order[1]}.{large.order[2]}.")
    if placer.preemption.possible:
        lines += _protected(survey)
    offers = {f.family.offer.form.kind: f.family.slot.name for f in survey.fitting if f.family.offer}
    _advise(survey, result, [(name, kind.ad) for kind, name in offers.items()], "would fit {} now")
    return lines + standing


def _busy_with(survey: Survey) -> str:
    me, holders = survey.job.submitter, [survey.holders(finding.family) for finding in survey.fitting]
    own, others = holders.count({me}), sum(me not in names for names in holders)
    both = len(holders) - own - others
    return f"{own} with your jobs, {others} with other users'" + (f", {both} with both" if both else "")


def _protected(survey: Survey) -> Iterator[str]:
    for why, count in survey.protections.items():
        reason = why.value
        if why is Protection.RETIRING:
            reason += f" ({min(survey.retirements):.0f} s{' for the first to end' if count > 1 else ''})"
        yield f"It cannot preempt {count} claimed slot(s): {reason}."


def _room_left(survey: Survey) -> Iterator[str]:
    def room(finding: Finding) -> float:
        offer = finding.family.offer
        return offer.form.kind.ad.number("Cpus") if offer else 0.0

    family, _, fit, _ = max(survey.fitting, key=room)
    if family.slot.partitionable:
        left = survey.placer.market.kind_with(family, [], family.spoken_for).ad
        for name, amount in fit.size:
            if amount > (has := left.number(name)):
                unit = _UNITS.get(name.lower(), name)
                yield f"It needs {_n(amount)} {unit}, and {family.slot.name} has {_n(has)} free."


def _standing(survey: Survey) -> Iterator[str]:
    """Nothing if the job's submitter is next in line."""
    placer, me = survey.placer, survey.job.submitter
    standings, ledger = placer.standings, placer.ledger
    group, priority = ledger.group_of(me), standings.terms(me).priority
    rivals = sorted({job.submitter for job, count in placer.waiting.items() if count} - {me})
    if not rivals and not survey.count(Access.BY_PREEMPTION):
        return
    used, share = ledger.usage[me], standings.shares.get(me, 0.0)
    if used + min(finding.fit.weight for finding in survey.fitting) > share + EPSILON:
        yield f"{me} uses {_n(used)} of a fair share of {_n(share)}, at priority {priority:.2f}."
        if group.parent is not None:
            has, due = ledger.group_usage[group], standings.allocation[group]
            yield f"Its group {group.name} uses {_n(has)} of the {_n(due)} allotted to it."
    for name in sorted(rivals, key=lambda name: standings.terms(name).priority)[:3]:
        theirs, has, due = standings.terms(name).priority, ledger.usage[name], standings.shares.get(name, 0.0)
        if has < due - EPSILON and (theirs < priority or used >= share):
            yield f"{name} is ahead: it uses {_n(has)} of a share of {_n(due)}, at priority {theirs:.2f}."


def _advise(survey: Survey, result: Analysis, slots: list[tuple[str, ClassAd]], effect: str) -> None:
    remedy = smallest_remedy(
        survey.job.ad, slots[:_KINDS_TRIED], survey.now, requests_only=bool(survey.fitting)
    )
    if remedy is None:
        return
    texts = {name: unparse(value) for name, value in remedy.edits.items()}
    if all(printable(name + text, 20_000) == name + text for name, text in texts.items()):
        origins = {condition.text: condition.origin for condition in result.conditions}
        dropped = " and ".join(
            f"{text} ({origins[text]})" if origins.get(text) else text
            for text in (printable(str(clause.expr)) for clause in remedy.dropped)
        )
        loss = f", which drops {dropped} from Requirements," if dropped else ""
        result.advice = f"With this change{loss} the job {effect.format(remedy.slot)}:"
        for name, text in texts.items():
            result.edits.add(name=name, text=text)


def _n(amount: float) -> str:
    return f"{amount:.2f}".rstrip("0").rstrip(".")
