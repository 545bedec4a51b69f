"""Takes Requirements apart into conditions, and says what each one reads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from condorlet.classad import (
    ClassAd,
    Expr,
    Value,
    conjuncts,
    is_true,
    literal,
    next_change,
    references,
    unparse,
    values_read,
)
from condorlet.classad.tree import Reference, Select
from condorlet.model.causes import printable
from condorlet.proto.negotiator_pb2 import Condition, Definition

MOST_CLAUSES = 200
_DEEPEST = 8
_VALUES_SHOWN = 4
_CHANGING = (
    *("state", "activity", "entered", "remote", "child", "numdynamicslots", "job", "totaljob", "totalclaim"),
    *("currentrank", "accountinggroup", "publicclaimid", "clientmachine", "concurrencylimits", "preempting"),
    *("retirementtimeremaining", "loadavg", "condorloadavg", "totalloadavg", "totalcondorloadavg"),
)
"""How the names begin of those slot attributes that come and go with its claims."""


class Clause(NamedTuple):
    """One `&&` term of a job's Requirements, or of a slot's. `within` is the attribute that it stands in."""

    expr: Expr
    of_job: bool
    within: str = "Requirements"

    def sides(self, job: ClassAd, slot: ClassAd) -> tuple[ClassAd, ClassAd]:
        return (job, slot) if self.of_job else (slot, job)

    def holds(self, job: ClassAd, slot: ClassAd, now: float) -> bool:
        return is_true(self.expr.evaluate(*self.sides(job, slot), now))

    def next_change(self, job: ClassAd, slot: ClassAd, now: float) -> float:
        """When time alone may change it; `now` if there is no telling."""
        when = next_change(self.expr, *self.sides(job, slot), now)
        return now if when is None else when

    def reads_claims(self, job: ClassAd, slot: ClassAd) -> bool:
        """Whether it may change as jobs come and go on the node, for another reason than their size."""
        found = references(self.expr, job if self.of_job else slot)
        names = set(found.target if self.of_job else found.my)
        for name in list(names):
            names |= references(slot.get(name, 0), slot).my
        # Another slot's attribute is spelt like slot2_State. A bare name that the job has is the job's.
        own = (
            n.partition("_")[2] or n if n.startswith("slot") else n
            for n in names
            if n in slot or n not in job
        )
        return found.opaque or any(name.startswith(_CHANGING) for name in own)

    def values(self, job: ClassAd, slot: ClassAd, now: float) -> tuple[dict[str, Value], dict[str, Value]]:
        """The references written in it, with their values: the job's, and the slot's."""
        my, target = self.sides(job, slot)
        mine: dict[str, Value] = {}
        theirs: dict[str, Value] = {}
        for written, value in values_read(self.expr, my, target, now).items():
            scope, _, rest = written.partition(".")
            if scope.lower() in ("my", "target") and rest:
                (mine if scope.lower() == "my" else theirs)[rest] = value
            elif scope.lower() != "currenttime":
                (mine if scope in my else theirs)[written] = value
        return (mine, theirs) if self.of_job else (theirs, mine)


def job_clauses(job: ClassAd) -> list[Clause]:
    return [Clause(term, True) for term in conjuncts(literal(job.get("Requirements", False)))]


def slot_clauses(slot: ClassAd, name: str = "Requirements", depth: int = _DEEPEST) -> list[Clause]:
    """A term that only names another of the slot's expressions, as START does, is taken apart in turn."""
    clauses: list[Clause] = []
    for term in conjuncts(literal(slot.get(name, False))):
        inner = (
            term.name
            if isinstance(term, Reference) or (isinstance(term, Select) and term.side == "my")
            else ""
        )
        if inner in slot and depth and len(clauses) < MOST_CLAUSES:
            clauses += slot_clauses(slot, inner, depth - 1)
        else:
            clauses.append(Clause(term, False, name))
    return clauses


def describe(clause: Clause, job: ClassAd, slots: Iterable[ClassAd], now: float) -> Condition:
    """The condition with the values that it reads; the caller fills in the counts."""
    job_values: dict[str, list[Value]] = {}
    slot_values: dict[str, list[Value]] = {}
    for slot in slots:
        for found, values in zip((job_values, slot_values), clause.values(job, slot, now), strict=True):
            for name, value in values.items():
                found.setdefault(name, []).append(value)
    return Condition(
        text=printable(str(clause.expr)),
        origin=printable(clause.within),
        job_values=[Definition(name=printable(name), text=_variety(v)) for name, v in job_values.items()],
        slot_values=[Definition(name=printable(name), text=_variety(v)) for name, v in slot_values.items()],
    )


def _variety(values: Sequence[Value]) -> str:
    numbers = [
        v for v in values if type(v) in (int, float) and isinstance(v, int | float) and not math.isnan(v)
    ]
    numeric = len(numbers) == len(values)
    texts = list(
        dict.fromkeys(printable(unparse(value), 120) for value in (sorted(numbers) if numeric else values))
    )
    if len(texts) <= _VALUES_SHOWN:
        return " or ".join(texts)
    return f"{texts[0]} to {texts[-1]}" if numeric else " or ".join(texts[:_VALUES_SHOWN]) + " or others"


def conflict(matched_by: Sequence[frozenset[int]]) -> list[int]:
    """Given the slots that each condition matches: conditions that never match together, none to spare.

    Those that match nowhere are left out, as each is a reason by itself.
    """

    def clash(indexes: list[int]) -> bool:
        return bool(indexes) and not frozenset.intersection(*(matched_by[i] for i in indexes))

    core = [index for index, slots in enumerate(matched_by) if slots]
    if not clash(core):
        return []
    for index in reversed(core):
        if clash(rest := [other for other in core if other != index]):
            core = rest
    return core
