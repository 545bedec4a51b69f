"""Finds the smallest edit to a job that makes it fit a slot. Each is tried with the real matching test."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from condorlet.classad import ERROR, UNDEFINED, ClassAd, Expr, Value, literal, references
from condorlet.classad.tree import Brackets, Chain, Literal
from condorlet.model.resources import consumption, size_of
from condorlet.negotiator.analysis import engines
from condorlet.negotiator.analysis.clauses import Clause, job_clauses, slot_clauses
from condorlet.negotiator.matching.matcher import Rejection, evaluate_fit

_MOST_EDITS = 6
_LARGEST = 1 << 50
_STANDARD = ("cpus", "memory", "disk")
_NOT_EDITABLE = frozenset(
    {"owner", "user", "clusterid", "procid", "jobstatus", "jobuniverse", "qdate", "mytype", "globaljobid"}
    | {"numjobstarts", "jobruncount", "enteredcurrentstatus", "filesystemdomain", "lastremotehost"}
)


class Suggestion(NamedTuple):
    """Edits to a job's attributes that would make it fit one slot."""

    cost: tuple[int, int, float]
    """The conditions and requests given up, then the number of edits, then how far they move values."""
    edits: dict[str, Value | Expr]
    slot: str
    dropped: list[Clause]
    """The clauses that the edit of Requirements leaves out."""


def smallest_suggestion(
    job: ClassAd, slots: Iterable[tuple[str, ClassAd]], now: float, *, requests_only: bool = False
) -> Suggestion | None:
    suggestions = []
    for name, slot in slots:
        edits = _edits_for(job, slot, now)
        if edits and not (requests_only and not all(map(_is_request, edits))):
            distance = sum(_distance(job.evaluate(key, slot, now), value) for key, value in edits.items())
            kept = job_clauses(ClassAd(edits, job))
            dropped = [clause for clause in dict.fromkeys(job_clauses(job)) if clause not in kept]
            given_up = len(dropped) + sum(_is_request(key) and value == 0 for key, value in edits.items())
            suggestions.append(Suggestion((given_up, len(edits), distance), edits, name, dropped))
    return min(suggestions, key=lambda suggestion: suggestion.cost, default=None)


def _edits_for(job: ClassAd, slot: ClassAd, now: float) -> dict[str, Value | Expr] | None:
    edits: dict[str, Value | Expr] = {}
    for _ in range(_MOST_EDITS):
        edited = ClassAd(edits, job)
        rejection = evaluate_fit(edited, slot, now).rejection
        if rejection is None:
            return edits
        if rejection is Rejection.SIZE:
            step = _shrink(edited, slot, now)
        else:
            clauses = job_clauses(edited) if rejection is Rejection.JOB else slot_clauses(slot)
            failing = next((clause for clause in clauses if not clause.holds(edited, slot, now)), None)
            step = None if failing is None else _satisfy(failing, edited, slot, now)
        if step is None:
            return None
        edits[step[0]] = step[1]
    return None


def _shrink(job: ClassAd, slot: ClassAd, now: float) -> tuple[str, Value | Expr] | None:
    wanted = consumption(job, slot, now) or {}
    return next(
        ((f"Request{n}", int(has)) for n, has in size_of(slot).items() if wanted.get(n, 0) > has), None
    )


def _satisfy(clause: Clause, job: ClassAd, slot: ClassAd, now: float) -> tuple[str, Value | Expr] | None:
    """An edit that meets a clause: change one attribute, preferably a request, or else drop the clause."""
    names = [name for name in clause.values(job, slot, now)[0] if name.isidentifier()]
    for name in sorted(names, key=lambda name: not _is_request(name)):
        if name.lower() not in _NOT_EDITABLE:
            for value in _candidates(clause, name, job, slot, now):
                if clause.holds(ClassAd({name: value}, job), slot, now):
                    return name, value
    if not clause.of_job or _secures_request(clause, job) or engines.is_needed_by(clause.expr, job):
        return None
    rest = [other.expr for other in job_clauses(job) if other.expr != clause.expr]
    parts = tuple(map(Brackets, rest))
    return "Requirements", Chain(parts, ("&&",) * (len(parts) - 1)) if rest[1:] else (*rest, literal(True))[0]


def _secures_request(clause: Clause, job: ClassAd) -> bool:
    """Whether the job might, without the clause, start where a resource that it requests is lacking."""
    read = references(clause.expr, job)
    for resource in (name.removeprefix("available") for name in read.target):
        request = f"request{resource}"
        # Submit adds no clause for a custom resource that the user's own clause mentions.
        if request in job and (request in read.my or resource not in _STANDARD):
            return True
    return False


def _candidates(clause: Clause, name: str, job: ClassAd, slot: ClassAd, now: float) -> Iterator[Value]:
    """Values for the attribute that might satisfy the clause, the nearest first."""
    current = job.evaluate(name, slot, now)
    if type(current) in (int, float) and isinstance(current, int | float) and math.isfinite(current):
        least = 1 if name.lower() in ("requestcpus", "requestmemory", "requestdisk") else 0
        for far in (least, _LARGEST):
            if (value := _nearest(clause, name, int(current), far, job, slot, now)) is not None:
                yield value
    written = [node.value for node in clause.expr.walk() if isinstance(node, Literal)]
    for other in (*written, *clause.values(job, slot, now)[1].values(), True, False):
        if other is not UNDEFINED and other is not ERROR and not _is_request(name):
            yield other
            if type(other) is int:
                yield from (other + 1, other - 1)
            elif isinstance(other, str) and "," in other:
                yield other.partition(",")[0].strip()


def _nearest(
    clause: Clause, name: str, near: int, far: int, job: ClassAd, slot: ClassAd, now: float
) -> int | None:
    """The value closest to `near` that satisfies the clause, supposing that all beyond it do too."""

    def holds(value: int) -> bool:
        return clause.holds(ClassAd({name: value}, job), slot, now)

    if not holds(far):
        return None
    while abs(far - near) > 1:
        middle = (far + near) // 2
        near, far = (near, middle) if holds(middle) else (middle, far)
    return near if holds(near) else far


def _distance(old: Value, new: Value | Expr) -> float:
    """How large an edit is: under 1 for a number, 1 for any other value, 2 for dropping a condition."""
    if isinstance(old, int | float) and isinstance(new, int | float) and math.isfinite(old):
        return abs(old - new) / (max(abs(old), abs(new)) + 1)
    return 2.0 if isinstance(new, Expr) else 1.0


def _is_request(name: str) -> bool:
    return name.lower().startswith("request")
