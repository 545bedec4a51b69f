"""Turns the slots that condor_status prints into the config of a simulated node for each machine."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from condorlet.analysis.replay.history import ad_files
from condorlet.classad import ERROR, UNDEFINED, ClassAd, unparse
from condorlet.errors import InputError, Place
from condorlet.lang.macros import escaped
from condorlet.startd.scripted.launcher import DISK_KIB

_SIZES = ("Cpus", "Memory", "Disk", "GPUs")
_KNOBS = ("NUM_CPUS", "MEMORY", "DISK", "MACHINE_RESOURCE_GPUs")
_OF_OTHER_NODES = (
    "RESERVED_MEMORY",
    "RESERVED_DISK",
    "MAX_NUM_CPUS",
    *(f"NUM_SLOTS_TYPE_{n}" for n in range(1, 11)),
)
"""Knobs with which the site's config would cut the machine up in another way."""
_READ = frozenset(
    {"machine", "name", "mytype", "slottype", "dynamicslot", "partitionableslot", "backfillslot"}
    | {f"{start}{size.lower()}" for start in ("", "totalslot", "child") for size in _SIZES}
)
_OF_THE_MOMENT = ("total", "entered", "remote", "job", "slot", "child", "clock", "current", "daemon", "my")
_THE_NODES_OWN = frozenset(
    {
        "start",
        "rank",
        "requirements",
        "state",
        "activity",
        "isowner",
        "withinresourcelimits",
        "machineresources",
    }
    | {"arch", "opsys", "filesystemdomain", "uiddomain", "condorversion", "accountinggroup", "loadavg"}
    | {"maxjobretirementtime", "machinemaxvacatetime", "imagesize", "memoryusage", "diskusage"}
)


def read_machines(path: Path | str, attributes: Collection[str]) -> list[str]:
    """The config of each machine in the file. The nodes advertise those of the `attributes` that it has."""
    name, names = str(path), frozenset(map(str.lower, attributes))
    text = ad_files.read_file(name)
    fix = "Make the file with: condor_status -json > machines.json"
    if not ad_files.has_ads(text):
        raise InputError(Place(name), "this has no machine ads", fix)
    slots = [
        ad
        for ad in ad_files.ads_in(text, name, _READ | names)
        if ad.string("MyType", "Machine") in ("Machine", "Slot")
    ]
    if not (machines := configs_of(slots, names, name)):
        raise InputError(Place(name), "this has no static or partitionable slot", fix)
    return machines


def configs_of(slots: Iterable[ClassAd], attributes: frozenset[str], source: str = "") -> list[str]:
    machines: dict[str, list[ClassAd]] = defaultdict(list)
    for number, slot in enumerate(slots):
        if not slot.boolean("BackfillSlot"):  # it shares the resources of the others
            machines[
                slot.string("Machine") or slot.string("Name").rpartition("@")[2] or f"#{number + 1}"
            ].append(slot)
    configs = (_config(name, slots, attributes, source) for name, slots in machines.items())
    return [config for config in configs if config]


def _config(machine: str, slots: list[ClassAd], attributes: frozenset[str], source: str) -> str:
    dynamic = [slot for slot in slots if slot.boolean("DynamicSlot") or slot.string("SlotType") == "Dynamic"]
    if not (whole := [slot for slot in slots if not any(slot is each for each in dynamic)]):
        return ""
    types = Counter((_is_partitionable(slot), _size(slot, dynamic)) for slot in whole)
    if any(min(size[:2]) < 1 for _, size in types):
        fix = "Print whole ads, with condor_status -json or -long and no -attributes."
        raise InputError(Place(source), f"a slot of machine {machine} has no Cpus or no Memory", fix)
    knobs: dict[str, object] = dict.fromkeys(_OF_OTHER_NODES, 0)
    for index, knob in enumerate(_KNOBS):
        knobs[knob] = sum(size[index] * count for (_, size), count in types.items())
    for number, ((is_partitionable, size), count) in enumerate(types.items(), 1):
        knobs[f"SLOT_TYPE_{number}"] = ", ".join(
            f"{name}={amount}" for name, amount in zip(_SIZES, size, strict=True)
        )
        knobs[f"NUM_SLOTS_TYPE_{number}"], knobs[f"SLOT_TYPE_{number}_PARTITIONABLE"] = (
            count,
            is_partitionable,
        )
    advertised = {}
    for name in whole[0]:
        key, value = name.lower(), whole[0].evaluate(name)
        is_lasting = not (key in _READ or key in _THE_NODES_OWN or key.startswith(_OF_THE_MOMENT))
        if key in attributes and is_lasting and value is not UNDEFINED and value is not ERROR:
            advertised[name] = escaped(unparse(value))
    knobs |= advertised | {"STARTD_ATTRS": " ".join(["$(STARTD_ATTRS)", *advertised])}
    return "\n".join(f"{knob} = {value}" for knob, value in knobs.items())


def _is_partitionable(slot: ClassAd) -> bool:
    return slot.boolean("PartitionableSlot") or slot.string("SlotType") == "Partitionable"


def _size(slot: ClassAd, dynamic: list[ClassAd]) -> tuple[int, ...]:
    """A partitionable slot's own attributes give only what its dynamic slots have left."""
    start = slot.string("Name").partition("@")[0] + "_"
    parts = [slot, *(each for each in dynamic if each.string("Name").startswith(start))]
    cpus, memory, disk, gpus = (
        slot.integer(f"TotalSlot{name}") or sum(part.integer(name) for part in parts) for name in _SIZES
    )
    return cpus, memory, disk or DISK_KIB, gpus
