"""Caches what one autocluster requests of partitionable slots."""

from __future__ import annotations

import functools
from collections.abc import Hashable

from condorlet.classad import ClassAd, Expr
from condorlet.model.resources import Request, request_of, resource_names
from condorlet.negotiator.matching.shapes import signature
from condorlet.negotiator.reads import KnobReads, Reads

_rounding_reads = functools.lru_cache(16)(KnobReads)


class RequestCache:
    """One job's resource requests, cached by the slot attributes that they read.

    A request seldom depends on how much of a slot is left, so one entry serves many shapes. Use it only if
    neither the job nor the slots read the clock, random numbers or computed names.
    """

    __slots__ = ("_job", "_known", "_names")

    def __init__(self, job: ClassAd) -> None:
        self._job = job
        self._names: tuple[str, ...] = ()
        """The slot attributes that the most recently computed request read."""
        self._known: dict[Hashable, Request | None] = {}

    def of(self, slot: ClassAd) -> Request | None:
        key = (self._names, signature(slot, self._names))
        if key not in self._known:
            self._names = _read_in_slot(self._job, slot)
            key = (self._names, signature(slot, self._names))
            self._known[key] = request_of(self._job, slot, 0)
        return self._known[key]


def _read_in_slot(job: ClassAd, slot: ClassAd) -> tuple[str, ...]:
    resources = [name.lower() for name in resource_names(slot)]
    rules = [f"modifyrequest{name}" for name in resources]
    # The rules stand in the slot but are evaluated in the job, so a knob's two sides change places.
    rounding = _rounding_reads(*(rule for rule in slot.stored(rules) if isinstance(rule, Expr)))
    in_job, in_slot = rounding.slot.union(f"request{name}" for name in resources), rounding.job
    while True:
        jobs = Reads(job, in_job)
        slots = Reads(slot, {"machineresources", *in_slot, *jobs.other})
        if slots.other <= jobs.own:
            return (*rules, *sorted(slots.own))
        in_job, in_slot = jobs.own | slots.other, slots.own
