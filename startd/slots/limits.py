"""A job's limits on memory and disk, and the hold for going over one, in HTCondor's words."""

import math
from typing import NamedTuple

from condorlet.classad import ClassAd, as_number
from condorlet.lang.codes import Overuse, Reason
from condorlet.proto.claims_pb2 import Interruption, Usage
from condorlet.proto.common_pb2 import Cause
from condorlet.startd.slots.policy import Eviction, Speed
from condorlet.startd.slots.slot import Slot

_USABLE_DISK = 0.98
"""The part of a job's disk that HTCondor's hold reason gives as its limit, by default."""


class Limits(NamedTuple):
    """The most that a job may use; infinite where there is no limit."""

    memory_kib: float
    disk_kib: float


def of(slot: Slot, job: ClassAd, now: float, limits_disk: bool) -> Limits:
    """The limits of a job in a slot. `limits_disk` counts only where the config does not say."""
    settings = slot.settings
    rule = settings.memory_limit
    mib = (rule is not None and as_number(rule.evaluate(slot.ad, job, now))) or 0
    if settings.limits_disk is not None:
        limits_disk = settings.limits_disk
    return Limits(
        int(mib) * 1024 if 1 <= mib < math.inf else math.inf,
        slot.ad.integer("Disk") if limits_disk else math.inf,
    )


def overuse(node: str, slot: ClassAd, usage: Usage) -> Eviction | None:
    """The hold for a job that a limit has cut off. Only its cause, for the story, has the true figure."""
    if usage.uncapped_resident_kib:
        reason = memory_reason(slot)
        knob, subcode, resource = "CGROUP_MEMORY_LIMIT_POLICY", Overuse.MEMORY, "Memory"
        used, limit = -(-usage.uncapped_resident_kib // 1024), usage.resident_kib // 1024
    elif usage.uncapped_disk_kib:
        knob, subcode, resource = "STARTD_ENFORCE_DISK_LIMITS", Overuse.DISK, "Disk"
        used, limit = usage.uncapped_disk_kib, usage.disk_kib
        usable = _in_units(int(limit * 1024 * _USABLE_DISK))
        reason = f"Job has exceeded allocated disk ({usable}). Consider increasing the value of request_disk."
    else:
        return None
    values = {f"{resource}Usage": str(used), resource: str(limit)}
    why = Interruption(
        reason=f"Error from {slot.string('Name')}: {reason}",
        code=Reason.JobOutOfResources,
        subcode=subcode,
        cause=Cause(daemon=node, rule=knob, expression=f"{resource}Usage > {resource}", values=values),
    )
    return Eviction(Speed.KILL, why, holds=True)


def memory_reason(slot: ClassAd) -> str:
    """The hold reason for memory. HTCondor gives the slot's size twice, even under a custom limit."""
    size = slot.integer("Memory")
    return (
        f"Job has gone over cgroup memory limit of {size} megabytes. Last measured usage: {size} megabytes."
        "  Consider resubmitting with a higher request_memory."
    )


def _in_units(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.2f} {'KMGT'[power - 1]}B" if power else f"{size} B"
