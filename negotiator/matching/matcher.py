"""Whether an autocluster fits a shape of slot, and how each ranks the other. Results are cached."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Set
from enum import Enum
from itertools import filterfalse
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr, Value, accepts, as_number, next_change, references
from condorlet.model.job_terms import limits_of
from condorlet.model.resources import request_of, resource_names, size_of
from condorlet.negotiator.matching.requests import RequestCache
from condorlet.negotiator.matching.shapes import Shape, ShapeTable, Size, signature
from condorlet.negotiator.reads import KnobReads, Reads
from condorlet.negotiator.settings import NegotiatorSettings
from condorlet.negotiator.snapshot import KEPT_AUTOCLUSTERS, Autocluster, Slot, Snapshot, weight_of

_ALWAYS_READ = ("requirements", "rank", "slotweight", "partitionableslot", "machineresources", "cpus")
_OF_CHILDREN = ("child", "numdynamicslots")
_SPARE_SHAPES = 2000
_MOST_RANKINGS = 200_000
WORST_RANK = -math.inf
LONGEST_LIMITS = 1000
"""The most characters in a job's limit names. Each claim carries them, and matches share a message."""


class Rejection(Enum):
    """Why a job cannot run in a slot."""

    JOB = "the job's Requirements reject the slot"
    SLOT = "the slot's Requirements reject the job"
    SIZE = "the slot lacks what the job requests"
    LIMITS = "the job's concurrency limits are too long"


class Fit(NamedTuple):
    """The result of trying a job in a slot: a rejection, or else what the job would use there."""

    rejection: Rejection | None
    size: Size = ()
    """The resources that the job would hold. `weight` is their SlotWeight."""
    weight: float = 0.0
    limits: Size = ()
    machine_rank: float = 0.0
    until: float = math.inf
    """The pool time when this result may stop being true; the time of asking if that is unknown."""

    def times(self, count: int) -> Fit:
        """What that many such jobs count for together, against shares and limits."""
        limits = tuple((name, count * amount) for name, amount in self.limits)
        return Fit(self.rejection, self.size, count * self.weight, limits, self.machine_rank, self.until)


class Shapes(NamedTuple):
    """A slot's two shapes: by what Requirements and Rank read, and by what the negotiator's ranks read."""

    for_match: Shape
    for_rank: Shape


class _AutoclusterCache:
    """The fits and ranks computed so far for one autocluster."""

    def __init__(self, job: Autocluster, rank_key: Hashable) -> None:
        self.rank_key = rank_key
        self.requests = RequestCache(job.ad)
        self.fits: dict[Shape, Fit] = {}
        self.never: set[Shape] = set()
        """The shapes whose rejection time cannot change."""
        self.ranks: dict[Shape, float] = {}
        self.plain_rank = None if isinstance(rank := job.ad.get("Rank", 0), Expr) else _number(rank, 0.0)
        """The job's Rank if that is a constant; None if it is an expression."""


class Matcher:
    """Evaluates jobs against slots, and keeps the results from plan to plan. Call `prepare` before each."""

    def __init__(self, settings: NegotiatorSettings) -> None:
        self.settings = settings
        self.now = 0.0
        self.next_change = math.inf
        """The earliest time at which a refusal given since `prepare` may turn into a match."""
        self.drifting: set[Autocluster] = set()
        """The autoclusters, tried since `prepare`, whose machine rank or limits may change with time."""
        self.significant: frozenset[str] = frozenset()
        """The job attributes that define autoclusters. It only grows, as each change costs the schedd."""
        self._ranking = KnobReads(settings.pre_job_rank, settings.post_job_rank)
        self.policy = KnobReads(settings.preemption_requirements)
        self.victim_ranking = KnobReads(settings.preemption_rank)
        self._note_job_names(self._ranking.job | self.policy.job | self.victim_ranking.job)
        self._note_job_names(KnobReads(settings.job_constraint).slot)
        self._shapes: dict[Slot, Shapes] = {}
        self._caches: dict[Autocluster, _AutoclusterCache] = {}
        self._rankings: dict[tuple[Hashable, Shape], tuple[float, float]] = {}
        self._seen_version = self._rank_names_seen = -1
        self.generation = 0
        """Grows whenever the shapes handed out so far become invalid."""
        self._restart(ShapeTable(_ALWAYS_READ), ShapeTable(self._ranking.slot))

    def prepare(self, snapshot: Snapshot, now: float, more: Iterable[Autocluster] = ()) -> None:
        self.now, self.next_change, self.drifting = now, math.inf, set()
        autoclusters = [*snapshot.autoclusters.values(), *more]
        if len(self._caches) > len(autoclusters) + 2 * KEPT_AUTOCLUSTERS:
            self._caches = {job: self._caches[job] for job in autoclusters if job in self._caches}
        if self._cache_too_large(len(autoclusters)):
            self._restart(ShapeTable(_ALWAYS_READ), ShapeTable(self._ranking.slot))
        if len(self._rankings) > _MOST_RANKINGS:
            self._rankings.clear()
        while True:
            for node in snapshot.changed_nodes.since(self._seen_version):
                self._classify_node(node, snapshot.slots_on.get(node, {}).values())
            self._seen_version = snapshot.changed_nodes.version
            if self._rank_names_seen != len(self._rank_table.job_names):
                self._rank_names_seen, self._caches = len(self._rank_table.job_names), {}
            for job in filterfalse(self._caches.__contains__, autoclusters):
                self._caches[job] = self._new_cache(job)
            if self._match_table.complete and self._rank_table.complete:
                break
            self._refine()
        self._note_job_names(self._match_table.job_names | self._rank_table.job_names)

    @property
    def may_preempt(self) -> bool:
        return self.settings.preemption and (self.settings.priority_preemption or self.machines_rank)

    @property
    def ignores_jobs(self) -> bool:
        """Whether no match depends on what slots' ads say of the jobs that run in them."""
        return not (self.may_preempt or self._reads_children or self.settings.slot_constraint)

    def shapes_of(self, slot: Slot) -> Shapes:
        return self._shapes[slot]

    def shape_with(self, parent: Slot, back: Iterable[Slot], less: Iterable[Size]) -> Shape:
        """The shape of a partitionable slot once those children are given back, and those amounts taken."""
        shape = self._shapes[parent].for_match
        for child in back:
            shape = self._match_table.merged(shape, self._shapes[child].for_match)
        for size in less:
            shape = self._match_table.remainder(shape, size)
        return shape

    def remainder(self, shapes: Shapes, size: Size) -> Shapes:
        return Shapes(
            self._match_table.remainder(shapes.for_match, size),
            self._rank_table.remainder(shapes.for_rank, size),
        )

    def fit(self, job: Autocluster, shape: Shape) -> Fit:
        known = self._caches[job].fits
        fit = known.get(shape)
        if fit is None or fit.until <= self.now:
            volatile = job.reads.volatile or shape.volatile
            requests = None if volatile else self._caches[job].requests
            fit = known[shape] = evaluate_fit(
                job.ad, shape.ad, self.now, requests, weighted=self.settings.weighted
            )
            if volatile:
                fit = known[shape] = fit._replace(until=self._lasts_until(fit, job.ad, shape.ad))
                if not fit.rejection and _changes_with_time(job.ad, shape.ad):
                    self.drifting.add(job)
            if fit.rejection and fit.until == math.inf:
                self._caches[job].never.add(shape)
        if fit.rejection and fit.until < self.next_change:
            self.next_change = fit.until
        return fit

    def known_to_reject(self, job: Autocluster) -> Set[Shape]:
        """The shapes that the cache already says the job never fits."""
        return self._caches[job].never

    def job_rank(self, job: Autocluster, shape: Shape) -> float:
        cache = self._caches[job]
        rank = cache.ranks.get(shape, cache.plain_rank)
        if rank is None:
            rank = _number(job.ad.evaluate("Rank", shape.ad, self.now), 0.0)
            if not (job.reads.volatile or shape.volatile):
                cache.ranks[shape] = rank
        return rank

    def rank_key(self, job: Autocluster) -> Hashable:
        """Equal for autoclusters for which the negotiator's own ranks put all slots in the same order."""
        return self._caches[job].rank_key

    def pool_ranks(self, job: Autocluster, rank_shape: Shape) -> tuple[float, float]:
        """The values of NEGOTIATOR_PRE_JOB_RANK and NEGOTIATOR_POST_JOB_RANK for a job and a slot."""
        key = (self._caches[job].rank_key, rank_shape)
        ranks = self._rankings.get(key)
        if ranks is None:
            pre = rank_by(self.settings.pre_job_rank, rank_shape.ad, job.ad, self.now)
            post = rank_by(self.settings.post_job_rank, rank_shape.ad, job.ad, self.now)
            ranks = pre, post
            if self.has_fixed_ranks(job, rank_shape):
                self._rankings[key] = ranks
        return ranks

    def has_fixed_ranks(self, job: Autocluster, rank_shape: Shape) -> bool:
        """Whether `pool_ranks` reads neither the clock nor random numbers."""
        return not (self._ranking.volatile or rank_shape.volatile or job.reads.volatile)

    def watch(self, expr: Expr, my: ClassAd, target: ClassAd | None) -> None:
        """Note that the plan may differ once this expression's value does."""
        when = next_change(expr, my, target, self.now)
        self.next_change = min(self.next_change, self.now if when is None else when)

    def _cache_too_large(self, autoclusters: int) -> bool:
        """Whether far more is cached than the present slots and autoclusters could need."""
        return (
            len(self._match_table) + len(self._rank_table) > 4 * len(self._shapes) + _SPARE_SHAPES
            or len(self._rank_keys) > 2 * autoclusters + _SPARE_SHAPES
        )

    def _restart(self, match_table: ShapeTable, rank_table: ShapeTable) -> None:
        self._match_table, self._rank_table = match_table, rank_table
        self._reads_children = any(
            table.whole_ads or any(name.startswith(_OF_CHILDREN) for name in table.names)
            for table in (match_table, rank_table)
        )
        self.generation += 1
        self._shapes, self._caches = {}, {}
        self._slots_on: dict[str, set[Slot]] = {}
        self._rankings.clear()
        self._rank_keys: dict[Hashable, int] = {}
        self._resources: set[str] = set()
        self.machines_rank = False
        """Whether some slot's Rank may tell jobs apart."""
        self._seen_version = self._rank_names_seen = -1

    def _refine(self) -> None:
        """Rebuild the shape tables with all the attributes that have turned out to be read.

        Slots that had the same shapes and agree on the added attributes are classified only once.
        """
        tables, old_shapes = (self._match_table, self._rank_table), self._shapes
        self._restart(*(ShapeTable(t.wanted, whole_ads=t.wants_whole_ads) for t in tables))
        if any(table.wants_whole_ads for table in tables):
            return
        added = sorted({name for table in tables for name in table.wanted - table.names})
        alike: dict[Hashable, Shapes] = {}
        for slot, shapes in old_shapes.items():
            # A claimed slot is never skipped: `_classify` notes what the preemption knobs read in it.
            if not slot.claim_id:
                key = (shapes, signature(slot.ad, added))
                self._shapes[slot] = alike.get(key) or alike.setdefault(key, self._classify(slot))

    def _classify_node(self, node: str, slots: Collection[Slot]) -> None:
        before = self._slots_on.get(node, set())
        self._slots_on[node] = present = set(slots)
        for slot in before - present:
            del self._shapes[slot]
        for slot in slots:
            if slot not in self._shapes:
                self._shapes[slot] = self._classify(slot)

    def _classify(self, slot: Slot) -> Shapes:
        if (listed := slot.ad.string("MachineResources")) not in self._resources:
            self._resources.add(listed)
            for name in map(str.lower, resource_names(slot.ad)):
                self._match_table.wanted |= {name, f"modifyrequest{name}"}
        for knob in (self.policy, self.victim_ranking) if slot.claim_id else ():
            knob.job |= Reads(slot.ad, knob.slot).other
            self._note_job_names(knob.job)
        known = len(self._match_table)
        shapes = Shapes(self._match_table.shape_of(slot.ad), self._rank_table.shape_of(slot.ad))
        if len(self._match_table) > known:
            self.machines_rank |= isinstance(slot.ad.get("Rank"), Expr)
            # Unlike a slot's other expressions, these are evaluated in the job.
            rules = (slot.ad.get(f"ModifyRequest{name}") for name in resource_names(slot.ad))
            reads = KnobReads(*(rule for rule in rules if isinstance(rule, Expr)))
            self._match_table.wanted |= reads.job
            self._note_job_names(reads.slot)
        return shapes

    def _new_cache(self, job: Autocluster) -> _AutoclusterCache:
        self._match_table.wanted |= job.reads.other
        self._match_table.wants_whole_ads |= job.reads.opaque
        for knob in (self.policy, self.victim_ranking):
            knob.slot |= Reads(job.ad, knob.job).other
        ranked = Reads(job.ad, self._ranking.job | self._rank_table.job_names)
        self._rank_table.wanted |= ranked.other
        self._rank_table.wants_whole_ads |= ranked.opaque or self._ranking.opaque
        names = tuple(sorted(ranked.own))
        return _AutoclusterCache(
            job, self._rank_keys.setdefault((names, signature(job.ad, names)), len(self._rank_keys))
        )

    def _note_job_names(self, names: set[str]) -> None:
        if not names <= self.significant:
            self.significant |= names

    def _lasts_until(self, fit: Fit, job: ClassAd, slot: ClassAd) -> float:
        my, target = (job, slot) if fit.rejection is Rejection.JOB else (slot, job)
        expr = my.get("Requirements")
        if fit.rejection not in (Rejection.JOB, Rejection.SLOT):
            return self.now
        when = next_change(expr, my, target, self.now) if isinstance(expr, Expr) else math.inf
        return self.now if when is None else when


def evaluate_fit(
    job: ClassAd, slot: ClassAd, now: float, requests: RequestCache | None = None, *, weighted: bool = True
) -> Fit:
    """The one test of whether a job may run in a slot, leaving aside who holds what."""
    if not accepts(job, slot, now):
        return Fit(Rejection.JOB)
    if not accepts(slot, job, now):
        return Fit(Rejection.SLOT)
    if slot.boolean("PartitionableSlot"):
        request = request_of(job, slot, now) if requests is None else requests.of(slot)
        if request is None or (size := request.size_in(slot)) is None:
            return Fit(Rejection.SIZE)
        held = ClassAd({name: int(n) if n == int(n) else n for name, n in size.items()}, slot)
    else:
        size, held = size_of(slot), slot
    weight = weight_of(held) if weighted else 1.0
    limits = tuple(limits_of(job, slot, now).items())
    if limits and sum(len(name) for name, _ in limits) > LONGEST_LIMITS:
        return Fit(Rejection.LIMITS)
    # The rank is the one that the job's own slot would give it, which is what later jobs must beat.
    return Fit(None, tuple(size.items()), weight, limits, _number(held.evaluate("Rank", job, now), 0.0))


def _changes_with_time(job: ClassAd, slot: ClassAd) -> bool:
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
