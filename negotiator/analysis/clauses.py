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
"""The prefixes of the slot attributes that change as claims come and go."""


class Clause(NamedTuple):
    """One `&&` term of a job's or a slot's Requirements. `within` is the attribute that contains it."""

    expr: Expr
    of_job: bool
    within: str = "Requirements"

    def sides(self, job: ClassAd, slot: ClassAd) -> tuple[ClassAd, ClassAd]:
        return (job, slot) if self.of_job else (slot, job)

    def holds(self, job: ClassAd, slot: ClassAd, now: float) -> bool:
        return is_true(self.expr.evaluate(*self.sides(job, slot), now))

    def next_change(self, job: ClassAd, slot: ClassAd, now: float) -> float:
        """When time alone may change the clause's value; `now` if that is unknown."""
        when = next_change(self.expr, *self.sides(job, slot), now)
        return now if when is None else when

    def reads_claims(self, job: ClassAd, slot: ClassAd) -> bool:
        """Whether the clause may change as jobs come and go on the node, other than through their size."""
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
        """The attributes that the clause names, with their values: first the job's, then the slot's."""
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
    """The clauses of a slot's Requirements. One that only names an expression, like START, is split too."""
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
    texts = {name: _values_text(values) for name, values in job_values.items()}
    for name in texts:
        # RequireGPUs and its like are asked of each unit, so by themselves they have no value.
        if name.lower().startswith("require") and texts[name] == "undefined" and name in job:
            texts[name] = printable(unparse(job[name]), 200)
    return Condition(
        text=printable(str(clause.expr)),
        origin=printable(clause.within),
        job_values=[Definition(name=printable(name), text=text) for name, text in texts.items()],
        slot_values=[
            Definition(name=printable(name), text=_values_text(v)) for name, v in slot_values.items()
        ],
    )


def _values_text(values: Sequence[Value]) -> str:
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
    """The indexes of a minimal set of conditions that no slot meets together.

    `matched_by` has the slots that meet each condition. A condition that no slot meets is left out, as it is
    a reason by itself.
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
