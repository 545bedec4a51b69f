"""Whether a class of jobs fits a shape of slot, and how each ranks the other. Answers are remembered."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from enum import Enum
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr, Value, accepts, as_number, next_change, references
from condorlet.model.job_terms import limits_of
from condorlet.model.resources import request_of, resource_names, size_of
from condorlet.negotiator.matching.carving import Requests
from condorlet.negotiator.matching.reads import KnobReads, Reads
from condorlet.negotiator.matching.shapes import Catalog, Shape, Size, signature
from condorlet.negotiator.settings import Settings
from condorlet.negotiator.snapshot import Autocluster, Slot, Snapshot, weight_of

_ALWAYS_READ = ("requirements", "rank", "slotweight", "partitionableslot", "machineresources", "cpus")
_SPARE_SHAPES = 2000
_MOST_RANKINGS = 200_000
WORST_RANK = -math.inf
LONGEST_LIMITS = 1000
"""Every claim carries its limits' names, and a cycle's matches must fit in one message."""


class Misfit(Enum):
    JOB = "the job's Requirements reject the slot"
    SLOT = "the slot's Requirements reject the job"
    SIZE = "the slot lacks what the job requests"
    LIMITS = "the job's concurrency limits are too long"


class Fit(NamedTuple):
    misfit: Misfit | None
    size: Size = ()
    """What the job would hold, its SlotWeight, and the concurrency limits that it would use."""
    weight: float = 0.0
    limits: Size = ()
    machine_rank: float = 0.0
    until: float = math.inf
    """The pool time when this may stop being true; the time of asking if that is unknown."""

    def times(self, count: int) -> Fit:
        """What that many such jobs count for together, against shares and limits."""
        limits = tuple((name, count * amount) for name, amount in self.limits)
        return Fit(self.misfit, self.size, count * self.weight, limits, self.machine_rank, self.until)


class Form(NamedTuple):
    """A slot's two shapes: as Requirements and Rank see it, and as the negotiator's own ranks do."""

    kind: Shape
    grade: Shape


class _Memory:
    """What is known about one class."""

    def __init__(self, job: Autocluster, taste: Hashable) -> None:
        self.taste = taste
        self.requests = Requests(job.ad)
        self.fits: dict[Shape, Fit] = {}
        self.ranks: dict[Shape, float] = {}
        self.plain_rank = None if isinstance(rank := job.ad.get("Rank", 0), Expr) else _number(rank, 0.0)
        """Its Rank of every slot, unless that is an expression."""


class Matcher:
    """Call `prepare` before each plan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.now = 0.0
        self.next_change = math.inf
        """The earliest time at which a refusal given since `prepare` may turn into a match."""
        self.drifting: set[Autocluster] = set()
        """The classes, asked about since `prepare`, whose machine rank or limits may change with time."""
        self.significant: frozenset[str] = frozenset()
        """The job attributes that must tell classes apart. It only grows, as each change costs the schedd."""
        self._ranking = KnobReads(settings.pre_job_rank, settings.post_job_rank)
        self.policy = KnobReads(settings.preemption_requirements)
        self.victim_ranking = KnobReads(settings.preemption_rank)
        self._note_job_names(self._ranking.job | self.policy.job | self.victim_ranking.job)
        self._note_job_names(KnobReads(settings.job_constraint).slot)
        self._forms: dict[Slot, Form] = {}
        self._memories: dict[Autocluster, _Memory] = {}
        self._rankings: dict[tuple[Hashable, Shape], tuple[float, float]] = {}
        self._seen_version = self._tasted = -1
        self.generation = 0
        """Grows whenever the shapes handed out so far are given up."""
        self._restart(Catalog(_ALWAYS_READ), Catalog(self._ranking.slot))

    def prepare(self, snapshot: Snapshot, now: float, more: Iterable[Autocluster] = ()) -> None:
        self.now, self.next_change, self.drifting = now, math.inf, set()
        classes = [*snapshot.autoclusters.values(), *more]
        self._memories = {job: self._memories[job] for job in classes if job in self._memories}
        if self._is_cluttered(len(classes)):
            self._restart(Catalog(_ALWAYS_READ), Catalog(self._ranking.slot))
        if len(self._rankings) > _MOST_RANKINGS:
            self._rankings.clear()
        while True:
            if self._seen_version != snapshot.slots_version:
                self._seen_version = snapshot.slots_version
                self._forms = {
                    slot: self._forms.get(slot) or self._sort(slot) for slot in snapshot.slots.values()
                }
            if self._tasted != len(self._grades.job_names):
                self._tasted, self._memories = len(self._grades.job_names), {}
            for job in classes:
                if job not in self._memories:
                    self._memories[job] = self._meet(job)
            if self._kinds.complete and self._grades.complete:
                break
            self._refine()
        self._note_job_names(self._kinds.job_names | self._grades.job_names)

    def form(self, slot: Slot) -> Form:
        return self._forms[slot]

    def kind_with(self, parent: Slot, back: Iterable[Slot], less: Iterable[Size]) -> Shape:
        """The kind of a partitionable slot once those children are given back, and those amounts taken."""
        kind = self._forms[parent].kind
        for child in back:
            kind = self._kinds.merger(kind, self._forms[child].kind)
        for size in less:
            kind = self._kinds.remainder(kind, size)
        return kind

    def remainder(self, form: Form, size: Size) -> Form:
        return Form(self._kinds.remainder(form.kind, size), self._grades.remainder(form.grade, size))

    def fit(self, job: Autocluster, kind: Shape) -> Fit:
        known = self._memories[job].fits
        fit = known.get(kind)
        if fit is None or fit.until <= self.now:
            volatile = job.reads.volatile or kind.volatile
            requests = None if volatile else self._memories[job].requests
            fit = known[kind] = judge(job.ad, kind.ad, self.now, requests, weighted=self.settings.weighted)
            if volatile:
                fit = known[kind] = fit._replace(until=self._lasts_until(fit, job.ad, kind.ad))
                if not fit.misfit and _drifts(job.ad, kind.ad):
                    self.drifting.add(job)
        if fit.misfit and fit.until < self.next_change:
            self.next_change = fit.until
        return fit

    def known_misfit(self, job: Autocluster, kind: Shape) -> bool:
        """Whether it is already known that the job never fits."""
        fit = self._memories[job].fits.get(kind)
        return fit is not None and fit.misfit is not None and fit.until == math.inf

    def job_rank(self, job: Autocluster, kind: Shape) -> float:
        memory = self._memories[job]
        rank = memory.ranks.get(kind, memory.plain_rank)
        if rank is None:
            rank = _number(job.ad.evaluate("Rank", kind.ad, self.now), 0.0)
            if not (job.reads.volatile or kind.volatile):
                memory.ranks[kind] = rank
        return rank

    def taste(self, job: Autocluster) -> Hashable:
        """Equal for classes for which the negotiator's own ranks put all slots in the same order."""
        return self._memories[job].taste

    def pool_ranks(self, job: Autocluster, grade: Shape) -> tuple[float, float]:
        """NEGOTIATOR_PRE_JOB_RANK and NEGOTIATOR_POST_JOB_RANK."""
        key = (self._memories[job].taste, grade)
        ranks = self._rankings.get(key)
        if ranks is None:
            pre, post = self.settings.pre_job_rank, self.settings.post_job_rank
            ranks = rank_by(pre, grade.ad, job.ad, self.now), rank_by(post, grade.ad, job.ad, self.now)
            if self.has_fixed_ranks(job, grade):
                self._rankings[key] = ranks
        return ranks

    def has_fixed_ranks(self, job: Autocluster, grade: Shape) -> bool:
        """Whether `pool_ranks` reads neither the clock nor random numbers."""
        return not (self._ranking.volatile or grade.volatile or job.reads.volatile)

    def watch(self, expr: Expr, my: ClassAd, target: ClassAd | None) -> None:
        """Note that the plan may differ once this expression's value does."""
        when = next_change(expr, my, target, self.now)
        self.next_change = min(self.next_change, self.now if when is None else when)

    def _is_cluttered(self, classes: int) -> bool:
        """Whether far more is remembered than the slots and classes that are there now could need."""
        return (
            len(self._kinds) + len(self._grades) > 4 * len(self._forms) + _SPARE_SHAPES
            or len(self._tastes) > 2 * classes + _SPARE_SHAPES
        )

    def _restart(self, kinds: Catalog, grades: Catalog) -> None:
        self._kinds, self._grades = kinds, grades
        self.generation += 1
        self._forms, self._memories = {}, {}
        self._rankings.clear()
        self._tastes: dict[Hashable, int] = {}
        self._resources: set[str] = set()
        self.machines_rank = False
        """Whether some slot's Rank may tell jobs apart."""
        self._seen_version = self._tasted = -1

    def _refine(self) -> None:
        """Start again with catalogs that read all that is wanted. Of slots that stay alike, one is sorted."""
        catalogs, forms = (self._kinds, self._grades), self._forms
        self._restart(*(Catalog(c.wanted, whole_ads=c.wants_whole_ads) for c in catalogs))
        if any(catalog.wants_whole_ads for catalog in catalogs):
            return
        added = sorted({name for catalog in catalogs for name in catalog.wanted - catalog.names})
        alike: dict[Hashable, Form] = {}
        for slot, form in forms.items():
            # Of a claimed slot, `_sort` also notes what the preemption knobs read.
            if not slot.claim_id:
                key = (form, signature(slot.ad, added))
                self._forms[slot] = alike.get(key) or alike.setdefault(key, self._sort(slot))

    def _sort(self, slot: Slot) -> Form:
        if (listed := slot.ad.string("MachineResources")) not in self._resources:
            self._resources.add(listed)
            for name in map(str.lower, resource_names(slot.ad)):
                self._kinds.wanted |= {name, f"modifyrequest{name}"}
        for knob in (self.policy, self.victim_ranking) if slot.claim_id else ():
            knob.job |= Reads(slot.ad, knob.slot).other
            self._note_job_names(knob.job)
        known = len(self._kinds)
        form = Form(self._kinds.shape_of(slot.ad), self._grades.shape_of(slot.ad))
        if len(self._kinds) > known:
            self.machines_rank |= isinstance(slot.ad.get("Rank"), Expr)
            # Unlike a slot's other expressions, these are evaluated in the job.
            rules = (slot.ad.get(f"ModifyRequest{name}") for name in resource_names(slot.ad))
            reads = KnobReads(*(rule for rule in rules if isinstance(rule, Expr)))
            self._kinds.wanted |= reads.job
            self._note_job_names(reads.slot)
        return form

    def _meet(self, job: Autocluster) -> _Memory:
        self._kinds.wanted |= job.reads.other
        self._kinds.wants_whole_ads |= job.reads.opaque
        for knob in (self.policy, self.victim_ranking):
            knob.slot |= Reads(job.ad, knob.job).other
        ranked = Reads(job.ad, self._ranking.job | self._grades.job_names)
        self._grades.wanted |= ranked.other
        self._grades.wants_whole_ads |= ranked.opaque or self._ranking.opaque
        names = tuple(sorted(ranked.own))
        return _Memory(job, self._tastes.setdefault((names, signature(job.ad, names)), len(self._tastes)))

    def _note_job_names(self, names: set[str]) -> None:
        if not names <= self.significant:
            self.significant |= names

    def _lasts_until(self, fit: Fit, job: ClassAd, slot: ClassAd) -> float:
        my, target = (job, slot) if fit.misfit is Misfit.JOB else (slot, job)
        expr = my.get("Requirements")
        if fit.misfit not in (Misfit.JOB, Misfit.SLOT):
            return self.now
        when = next_change(expr, my, target, self.now) if isinstance(expr, Expr) else math.inf
        return self.now if when is None else when


def judge(
    job: ClassAd, slot: ClassAd, now: float, requests: Requests | None = None, *, weighted: bool = True
) -> Fit:
    """The one test of whether a job may run in a slot, leaving aside who holds what."""
    if not accepts(job, slot, now):
        return Fit(Misfit.JOB)
    if not accepts(slot, job, now):
        return Fit(Misfit.SLOT)
    if slot.boolean("PartitionableSlot"):
        request = request_of(job, slot, now) if requests is None else requests.of(slot)
        if request is None or (size := request.size_in(slot)) is None:
            return Fit(Misfit.SIZE)
        held = ClassAd({name: int(n) if n == int(n) else n for name, n in size.items()}, slot)
    else:
        size, held = size_of(slot), slot
    weight = weight_of(held) if weighted else 1.0
    limits = tuple(limits_of(job, slot, now).items())
    if limits and sum(len(name) for name, _ in limits) > LONGEST_LIMITS:
        return Fit(Misfit.LIMITS)
    # The rank is the one that the job's own slot would give it, which is what later jobs must beat.
    return Fit(None, tuple(size.items()), weight, limits, _number(held.evaluate("Rank", job, now), 0.0))


def _drifts(job: ClassAd, slot: ClassAd) -> bool:
    for my, name, target in ((slot, "Rank", job), (job, "ConcurrencyLimits", slot)):
        if isinstance(expr := my.get(name), Expr):
            found = references(expr, my)
            if found.volatile or found.opaque or Reads(target, found.target).volatile:
                return True
    return False


def rank_by(knob: Expr | None, slot: ClassAd, job: ClassAd, now: float) -> float:
    return WORST_RANK if knob is None else _number(knob.evaluate(slot, job, now), WORST_RANK)


def _number(value: Value, default: float) -> float:
    number = as_number(value)
    return default if number is None or math.isnan(number) else float(number)
