"""What a job would take from a partitionable slot.

The negotiator plans with this and the startd carves with it, so the two cannot disagree.
"""

from collections.abc import Mapping
from typing import NamedTuple

from condorlet.classad import UNDEFINED, ClassAd, Expr, as_number

STANDARD = ("Cpus", "Memory", "Disk")

Resources = dict[str, float]
"""Amounts by resource name, spelt as in the slot's MachineResources."""


class Request(NamedTuple):
    """What a job asks of a slot, before and after the slot's rounding."""

    asked: Resources
    rounded: Resources

    def size_in(self, slot: ClassAd) -> Resources | None:
        """The size that the job gets in the slot; None if it does not fit.

        As in HTCondor, if one request fits only unrounded, none is rounded.
        """
        return self.rounded if fits(self.rounded, slot) else self.asked if fits(self.asked, slot) else None


def resource_names(slot: ClassAd) -> list[str]:
    """The resources that jobs can ask this slot for. Swap is listed by machines but never handed out."""
    names = slot.string("MachineResources", " ".join(STANDARD)).replace(",", " ").split()
    return [name for name in names if name.lower() != "swap"]


def size_of(slot: ClassAd) -> Resources:
    """What the slot has; for a partitionable one, what is left."""
    return {name: slot.number(name) for name in resource_names(slot)}


def consumption(job: ClassAd, slot: ClassAd, now: float) -> Resources | None:
    """The size of the slot that would be carved for the job; None if a request is no amount."""
    request = request_of(job, slot, now)
    return None if request is None else request.size_in(slot) or request.asked


def request_of(job: ClassAd, slot: ClassAd, now: float) -> Request | None:
    """What the job asks of the slot; None if a request is no amount.

    A startd advertises each MODIFY_REQUEST_EXPR_REQUEST<name> as the slot's ModifyRequest<name>, to be
    evaluated in the job.
    """
    asked: Resources = {}
    rounded: Resources = {}
    for name in resource_names(slot):
        value = job.evaluate(f"Request{name}", slot, now)
        if value is UNDEFINED and name != "Memory":
            value = int(name in STANDARD)
        amount = as_number(value)
        if amount is None or not 0 <= amount < 2**62:
            return None
        modified = _modified(job, slot, name, now)
        asked[name] = _granted(name, amount)
        rounded[name] = _granted(name, modified if modified is not None and 0 <= modified < 2**62 else amount)
    return Request(asked, rounded)


def _granted(name: str, amount: float) -> float:
    return max(int(amount), 1) if name in STANDARD else amount


def _modified(job: ClassAd, slot: ClassAd, name: str, now: float) -> float | None:
    rule = slot.get(f"ModifyRequest{name}", UNDEFINED)
    return as_number(rule.evaluate(job, slot, now) if isinstance(rule, Expr) else rule)


def fits(wanted: Mapping[str, float], slot: ClassAd) -> bool:
    return all(amount <= slot.number(name) for name, amount in wanted.items())
