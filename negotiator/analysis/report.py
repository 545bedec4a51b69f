"""Why a job is idle: the table of its conditions, the verdict, and the way out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from condorlet.classad import ClassAd, Expr, ParseError, conjuncts, is_true, parse, references, unparse
from condorlet.lang.codes import JobStatus
from condorlet.model.causes import printable
from condorlet.negotiator.analysis import verdicts
from condorlet.negotiator.analysis.analyzer import Availability, JobAnalyzer
from condorlet.negotiator.analysis.clauses import (
    MOST_CLAUSES,
    Clause,
    conflict,
    describe,
    job_clauses,
    slot_clauses,
)
from condorlet.negotiator.matching.matcher import Matcher, Rejection
from condorlet.negotiator.snapshot import Autocluster, Slot
from condorlet.proto.common_pb2 import Origin
from condorlet.proto.negotiator_pb2 import Analysis, Definition, SlotAnalysis, Tally
from condorlet.proto.text import from_field

_SLOTS_NAMED = 4
_MOST_SLOTS = 500
_LONGEST_EXPRESSION = 20_000
_MATCHED_ON = ("requirements", "rank", "concurrencylimits")


def autocluster_of(job: ClassAd, matcher: Matcher) -> Autocluster:
    """An autocluster that stands for just this job, whatever its status."""
    user = job.string("AccountingGroup") or job.string("Owner")
    requests = [name for name in map(str.lower, job) if name.startswith("request")]
    names = {*_MATCHED_ON, *requests, *matcher.significant}
    return Autocluster(0, printable(f"{user}@{matcher.settings.domain}"), job, names)


def analyze(analyzer: JobAnalyzer, origins: Iterable[Origin], *, reverse: bool) -> Analysis:
    job, sources = analyzer.job.ad, _Sources(origins)
    result = Analysis(requirements=printable(unparse(job.get("Requirements", False)), _LONGEST_EXPRESSION))
    _add_conditions(result, analyzer, sources)
    _add_refusals(result, analyzer)
    read = references(job.get("Requirements", False), job).my
    for name, value in sorted(job.items(), key=lambda item: item[0].lower()):
        if name.lower() in read and len(result.attributes) < MOST_CLAUSES:
            origin = sources.of_attribute(name)
            result.attributes.add(name=printable(name), text=printable(unparse(value)), origin=origin)
    result.tally.CopyFrom(_tally(analyzer))
    result.warnings.extend(map(printable, verdicts.warnings(analyzer)))
    if job.integer("JobStatus") == JobStatus.IDLE:
        verdicts.explain(analyzer, result)
    else:
        verdicts.explain_status(job, result)
    if reverse:
        result.slots.extend(_slot_side(analyzer, slot) for slot in analyzer.slots[:_MOST_SLOTS])
        result.slots_left_out = len(analyzer.slots) - len(result.slots)
    return result


class _Sources:
    """Where the job's attributes, and the clauses of its Requirements, came from."""

    def __init__(self, origins: Iterable[Origin]) -> None:
        self._attributes: dict[str, str] = {}
        self._clauses: dict[Expr, str] = {}
        for origin in origins:
            if not origin.clause:
                self._attributes[origin.attribute.lower()] = origin.source
                continue
            try:
                self._clauses.update(
                    dict.fromkeys(conjuncts(parse(from_field(origin.clause))), origin.source)
                )
            except ParseError:
                continue  # cut short for its length; the attribute's own origin stands in

    def of_attribute(self, name: str) -> str:
        return self._attributes.get(name.lower(), "")

    def of_clause(self, clause: Clause) -> str:
        return self._clauses.get(clause.expr) or self.of_attribute("Requirements")


def _add_conditions(result: Analysis, analyzer: JobAnalyzer, sources: _Sources) -> None:
    job, now, matcher = analyzer.job.ad, analyzer.now, analyzer.placer.matcher
    present = Counter(
        matcher.shapes_of(slot_result.family.slot).for_match for slot_result in analyzer.slot_results
    )
    shapes = list(analyzer.by_shape)
    matched_by = []
    for clause in job_clauses(job)[:MOST_CLAUSES]:
        condition = describe(clause, job, [shape.ad for shape in shapes] or [ClassAd()], now)
        condition.origin = sources.of_clause(clause)
        condition.matched = sum(count for shape, count in present.items() if clause.holds(job, shape.ad, now))
        met = frozenset(index for index, shape in enumerate(shapes) if clause.holds(job, shape.ad, now))
        condition.matched_if_empty = sum(len(analyzer.by_shape[shapes[index]]) for index in met)
        matched_by.append(met)
        result.conditions.append(condition)
    result.conflict.extend(conflict(matched_by))


def _add_refusals(result: Analysis, analyzer: JobAnalyzer) -> None:
    job, now = analyzer.job.ad, analyzer.now
    refusing: dict[Clause, tuple[list[ClassAd], list[str]]] = {}
    for shape, families in analyzer.by_shape.items():
        # A draining slot's Requirements are just `false`, so the verdict speaks of the drain instead.
        in_service = [family.slot.name for family in families if not family.slot.draining]
        if in_service and analyzer.placer.matcher.fit(analyzer.job, shape).rejection is Rejection.SLOT:
            for clause in dict.fromkeys(analyzer.failing(shape.ad)):
                ads, names = refusing.setdefault(clause, ([], []))
                ads.append(shape.ad)
                names.extend(in_service)
    for clause, (ads, names) in list(refusing.items())[:MOST_CLAUSES]:
        refusal = describe(clause, job, ads, now)
        refusal.slots.extend(names[:_SLOTS_NAMED])
        refusal.refusing = len(names)
        result.refusals.append(refusal)


def _tally(analyzer: JobAnalyzer) -> Tally:
    by_job = sum(slot_result.fit.rejection is Rejection.JOB for slot_result in analyzer.slot_results)
    busy = Counter(
        (slot_result.availability, slot_result.family.slot.partitionable)
        for slot_result in analyzer.slot_results
    )
    return Tally(
        rejected_by_job=by_job,
        reject_job=analyzer.count(Availability.NONE) - by_job,
        running_own=busy[Availability.OWN, False],
        serving_others=busy[Availability.OTHERS, False],
        if_drained=busy[Availability.OWN, True] + busy[Availability.OTHERS, True],
        machines=len({slot_result.family.slot.node for slot_result in analyzer.slot_results}),
        available=analyzer.count(Availability.FREE, Availability.BY_PREEMPTION),
    )


def _slot_side(analyzer: JobAnalyzer, slot: Slot) -> SlotAnalysis:
    job, ad, now = analyzer.job.ad, slot.ad, analyzer.now
    result = SlotAnalysis(
        name=slot.name,
        type="Partitionable" if slot.partitionable else "Dynamic" if slot.dynamic else "Static",
        accepts_job=is_true(ad.evaluate("Requirements", job, now)),
        suits_job=is_true(job.evaluate("Requirements", ad, now)),
    )
    clauses = slot_clauses(ad)[:MOST_CLAUSES]
    for name in dict.fromkeys(["Requirements", *(clause.within for clause in clauses)]):
        result.expressions.append(
            Definition(name=printable(name), text=printable(unparse(ad.get(name, False))))
        )
    for clause in clauses:
        condition = describe(clause, job, [ad], now)
        condition.matched = int(clause.holds(job, ad, now))
        result.conditions.append(condition)
    return result
