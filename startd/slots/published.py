"""The ads that cron jobs have printed, and which slots take them."""

from collections.abc import Iterable
from typing import NamedTuple

from condorlet.classad import ClassAd

_SELECTORS = ("SlotMergeConstraint", "SlotName", "Name", "SlotTypeID", "SlotID")
IDENTITY = ("MyType", "TargetType", "Machine", "MyAddress", "StartdIpAddr", "MachineResources", *_SELECTORS)
"""What no program of the site may change in a slot's ad."""


class Published(NamedTuple):
    ad: ClassAd
    slots: frozenset[int]
    """The numbers of the only slots that may take it; empty if any may."""


def taken_by(slot: ClassAd, published: Iterable[Published]) -> ClassAd:
    """The attributes for one slot. Later ads win."""
    taken = ClassAd()
    for ad, slots in published:
        if (not slots or slot.integer("SlotID") in slots) and _selects(ad, slot):
            taken.update(ad)
    for name in IDENTITY:
        taken.discard(name)
    return taken


def _selects(ad: ClassAd, slot: ClassAd) -> bool:
    if "SlotMergeConstraint" in ad:
        return ad.boolean("SlotMergeConstraint", target=slot)
    if start := ad.string("SlotName") or ad.string("Name"):
        return slot.string("Name").startswith(start)
    for name in ("SlotTypeID", "SlotID"):
        if isinstance(number := ad.evaluate(name), int):
            return number == slot.integer(name)
    return True
