"""When a scripted job's CPU time is worth a stop of the pool's clock."""

import math

from condorlet.classad import ClassAd, references
from condorlet.classad.tree import Literal
from condorlet.startd.slots.slot import Slot

_CPU_TIME = frozenset({"remoteusercpu", "cumulativeremoteusercpu", "cpususage"})
_WHILE_RUNNING = ("PeriodicHold", "PeriodicRemove", "PeriodicVacate")

INTERVAL = 300.0
"""Seconds between the updates of HTCondor's starter."""


def is_read(job: ClassAd, slot: Slot) -> bool:
    """Whether a rule of the job's, the site's or the machine's may act on the running job's CPU time."""
    settings = slot.settings
    machine = [references(rule, slot.ad) for rule in settings.rules.values() if not isinstance(rule, Literal)]
    # What a slot advertises, the negotiator may read. But every slot advertises CPUsUsage.
    shown = (name for name in settings.job_attributes if name.lower() != "cpususage")
    names = {*_WHILE_RUNNING, *shown, *(name for each in machine for name in each.target)}
    read = [references(item, job) for item in (*settings.site_rules, *(job.get(n, False) for n in names))]
    return not _CPU_TIME.isdisjoint(map(str.lower, names)) or any(
        each.opaque or not _CPU_TIME.isdisjoint(each.my) for each in (*machine, *read)
    )


def next_update(began: float, now: float) -> float:
    """Often at first, for short limits. On round times, so that all jobs share the stops of a jump."""
    interval = 10.0 if now - began < 60 else 60.0 if now - began < 600 else INTERVAL
    return (math.floor(now / interval) + 1) * interval
