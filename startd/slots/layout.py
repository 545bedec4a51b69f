"""Divides a node among its slots, as NUM_SLOTS and SLOT_TYPE_n say."""

import math
import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from condorlet.classad import ClassAd, ParseError, as_number, parse
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.config.values import to_words
from condorlet.model.resources import STANDARD, Resources
from condorlet.startd.machine.detect import Machine

MAX_SLOTS = 10_000
SWAP = "Swap"
GPUS = "GPUs"
_BUILT_IN = (*STANDARD, SWAP)
_TAKEN_NAMES = ("Name", "Machine", "Slotid", "State", "Activity", "Start", "Rank", "Requirements")
_BY_INITIAL = {"c": "Cpus", "m": "Memory", "r": "Memory", "d": "Disk", "s": SWAP, "v": SWAP}
_UNIT_KIB = {"Memory": 1024, "Disk": 1, SWAP: 1}
_NUMBER = r"(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})"


@dataclass
class Allocation:
    """Amounts of each resource, and for named resources which ones."""

    amounts: Resources = field(default_factory=dict)
    ids: dict[str, list[str]] = field(default_factory=dict)


class SlotPlan(NamedTuple):
    """One slot as the config describes it."""

    number: int
    type: int
    partitionable: bool
    allocation: Allocation


class Layout(NamedTuple):
    """All that a node has, and its division into slots."""

    total: Allocation
    slots: list[SlotPlan]


class _SlotType(NamedTuple):
    """One SLOT_TYPE_n, and how many slots are of it."""

    number: int
    slots: int
    knob: str
    """The knob that an error names."""
    asks: dict[str, Fraction]
    """What each slot of this type asks for. The resources left out are `auto`."""


def plan(config: Config, machine: Machine) -> Layout:
    total = _total(config, machine)
    types = _slot_types(config, total)
    each = [slot_type for slot_type in types for _ in range(slot_type.slots)]
    amounts = {name: _divide(config, name, amount, each) for name, amount in total.amounts.items()}
    unassigned = {name: iter(ids) for name, ids in total.ids.items()}
    slots = []
    for index, slot_type in enumerate(each):
        allocation = Allocation({name: parts[index] for name, parts in amounts.items()})
        for name, ids in unassigned.items():
            allocation.ids[name] = [next(ids) for _ in range(amounts[name][index])]
        partitionable = config.boolean(f"SLOT_TYPE_{slot_type.number}_PARTITIONABLE", slot_type.number == 0)
        slots.append(SlotPlan(index + 1, slot_type.number, partitionable, allocation))
    return Layout(total, slots)


def _total(config: Config, machine: Machine) -> Allocation:
    cpus = config.integer("NUM_CPUS", 0) or machine.cpus
    amounts: Resources = {
        "Cpus": min(cpus, config.integer("MAX_NUM_CPUS", 0) or cpus),
        "Memory": (config.integer("MEMORY", 0) or machine.memory_mib) - config.integer("RESERVED_MEMORY", 0),
        "Disk": config.integer("DISK", machine.disk_kib) - 1024 * config.integer("RESERVED_DISK", 0),
        SWAP: machine.swap_kib,
    }
    for name, knobs in (("Cpus", ["NUM_CPUS"]), ("Memory", ["RESERVED_MEMORY", "MEMORY"])):
        if amounts[name] < 1:
            knob = next((knob for knob in knobs if config.place(knob)), knobs[-1])
            raise InputError(config.place(knob), f"{knob} leaves this node with no {name}.")
    # A full disk is no fault of the config, and may be cleared.
    amounts["Disk"] = max(amounts["Disk"], 0)
    total = Allocation(amounts)
    for name in _custom_names(config):
        _add_custom(config, name, total)
    for name, ad in machine.inventories.items():
        _add_inventory(name, ad, total)
    chosen = [name.lower() for name in config.words("MACHINE_RESOURCE_NAMES") or [GPUS]]
    is_listed = GPUS.lower() in map(str.lower, total.amounts)
    if machine.gpus and GPUS.lower() in chosen and not is_listed:
        total.ids[GPUS] = [str(gpu["Id"]) for gpu in machine.gpus]
        total.amounts[GPUS] = len(machine.gpus)
    return total


def _custom_names(config: Config) -> list[str]:
    matches = map(re.compile(r"(?i)MACHINE_RESOURCE_(?!NAMES$|INVENTORY_)(\w+)").fullmatch, config.names())
    names = config.words("MACHINE_RESOURCE_NAMES") or [match[1] for match in matches if match]
    return [name for _, name in sorted({name.lower(): name for name in names}.items())]


def _add_custom(config: Config, name: str, total: Allocation) -> None:
    knob = f"MACHINE_RESOURCE_{name}"
    if (text := config.get(knob)) is None:
        return
    if name.capitalize() in (*_BUILT_IN, *_TAKEN_NAMES):
        fix = "Choose another name. NUM_CPUS, MEMORY and DISK set the standard resources."
        raise InputError(config.place(knob), f"{knob} redefines an attribute that every slot has.", fix)
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(config.place(knob), f'{knob} cannot work: "{name}" is no name for an attribute.')
    try:
        count = as_number(parse(text).evaluate())
    except ParseError:
        count = None
    if count is None:
        total.ids[name] = [word.strip('"') for word in config.words(knob)]
        count = len(total.ids[name])
    elif not 0 <= count < 2**62:
        raise InputError(config.place(knob), f"{knob} is {text}; it must be a count or a list of names.")
    total.amounts[name] = int(count)


def _add_inventory(name: str, ad: ClassAd, total: Allocation) -> None:
    """Add what a script found: a count or a list of names, less those that are offline."""
    if name.capitalize() in (*_BUILT_IN, *_TAKEN_NAMES):
        raise InputError(
            None, f"MACHINE_RESOURCE_INVENTORY_{name} redefines an attribute that every slot has."
        )
    found, offline = (ad.evaluate(f"{start}{name}") for start in ("Detected", "Offline"))
    if isinstance(found, str) and not re.fullmatch(rf"\s*{_NUMBER}\s*", found):
        away = to_words(offline) if isinstance(offline, str) else []
        total.ids[name] = [each for each in to_words(found) if each not in away]
        total.amounts[name] = len(total.ids[name])
    else:
        count = float(found) if isinstance(found, str) else as_number(found) or 0
        total.amounts[name] = int(count) if 0 <= count < 2**62 else 0


def _slot_types(config: Config, total: Allocation) -> list[_SlotType]:
    matches = map(re.compile(r"(?i)NUM_SLOTS_TYPE_([1-9]\d{0,8})").fullmatch, config.names())
    types = []
    for number in sorted({int(match[1]) for match in matches if match}):
        counter, knob = f"NUM_SLOTS_TYPE_{number}", f"SLOT_TYPE_{number}"
        if count := _count(config, counter):
            blamed = knob if config.get(knob) else counter
            types.append(_SlotType(number, count, blamed, _read_type(config, knob, total)))
    # As in HTCondor, NUM_SLOTS cannot make more slots than there are CPUs.
    count = 0 if types else min(_count(config, "NUM_SLOTS") or 1, int(total.amounts["Cpus"]))
    return types or [_SlotType(0, count, "NUM_SLOTS", {})]


def _count(config: Config, knob: str) -> int:
    count = config.integer(knob, 0)
    if not 0 <= count <= MAX_SLOTS:
        raise InputError(config.place(knob), f"{knob} is {count}; it must be from 0 to {MAX_SLOTS}.")
    return count


def _read_type(config: Config, knob: str, total: Allocation) -> dict[str, Fraction]:
    text = re.sub(r"#.*", "", config.get(knob) or "")
    text = re.sub(r"[ \t]*([=/])[ \t]*|[ \t]+(?=%|[KMGTkmgt][Bb]?\b)", r"\1", text)
    written: dict[str, str] = {}
    others = "auto"
    for item in text.replace(",", " ").split():
        word, equals, amount = item.rpartition("=")
        if equals:
            written[_resource_named(config, knob, word, total)] = amount
        elif re.search(r"(?i)%|/|^auto", item):
            others = item
        else:
            fix = "Write a fraction (1/4), a percentage (25%), auto, or a resource's amount (cpus=2)."
            raise InputError(config.place(knob), f'{knob} has "{item}", which is no share of the node.', fix)
    asks = {}
    for name, whole in total.amounts.items():
        amount = written.get(name, others).lower()
        if amount not in ("auto", "automatic"):
            if (asked := _amount(amount, name, int(whole))) is None:
                fix = "Write a count (2), a fraction (1/4), a percentage (25%) or auto."
                raise InputError(config.place(knob), f'{knob} has "{amount}" as its amount of {name}.', fix)
            asks[name] = asked
    return asks


def _resource_named(config: Config, knob: str, word: str, total: Allocation) -> str:
    """The resource that a word names. As in HTCondor, a standard one's first letter is enough."""
    spellings = {name.lower(): name for name in total.amounts}
    if name := spellings.get(word.lower()) or _BY_INITIAL.get(word[:1].lower()):
        return name
    cause = f'{knob} asks for "{word}", and this node has no such resource.'
    raise InputError(config.place(knob), cause, f"Declare it with MACHINE_RESOURCE_{word}.")


def _amount(text: str, name: str, whole: int) -> Fraction | None:
    if match := re.fullmatch(rf"{_NUMBER}%", text):
        return whole * Fraction(match[1]) / 100
    if match := re.fullmatch(rf"{_NUMBER}/{_NUMBER}", text):
        return whole * Fraction(match[1]) / Fraction(match[2]) if Fraction(match[2]) else None
    if name in _UNIT_KIB and (match := re.fullmatch(rf"{_NUMBER}([kmgt])b?", text)):
        # As in HTCondor, the number is cut to a whole one first, and a unit never scales it down.
        scale = max((1 << 10 * "kmgt".index(match[2])) // _UNIT_KIB[name], 1)
        return Fraction(math.floor(Fraction(match[1])) * scale)
    return Fraction(text) if re.fullmatch(_NUMBER, text) else None


def _divide(config: Config, name: str, whole: float, slots: list[_SlotType]) -> list[int]:
    """Each slot's amount of one resource: what it asks for, or an equal part of what that leaves."""
    least = int(name in ("Cpus", "Memory"))
    left = Fraction(whole)
    for slot in slots:
        if name in slot.asks:
            left -= (
                max(slot.asks[name], Fraction(least)) if name in _BUILT_IN else math.floor(slot.asks[name])
            )
            if left < 0 and name != SWAP:
                raise _too_little(config, slot, name, whole)
    automatic = [slot for slot in slots if name not in slot.asks]
    part, odd = divmod(max(math.floor(left), 0), len(automatic) or 1)
    if automatic and part < least:
        raise _too_little(config, automatic[-1], name, whole)
    # The odd units of a custom resource go to the first slots, so that no GPU is left out.
    parts = (part + (index < odd and name not in _BUILT_IN) for index in range(len(automatic)))
    return [max(math.floor(s.asks[name]), least) if name in s.asks else next(parts) for s in slots]


def _too_little(config: Config, slot: _SlotType, name: str, whole: float) -> InputError:
    size = {"Cpus": "NUM_CPUS", "Memory": "MEMORY", "Disk": "DISK"}.get(name, f"MACHINE_RESOURCE_{name}")
    return InputError(
        config.place(slot.knob),
        f"With {slot.knob}, the slots need more {name} than the {int(whole)} that this node has.",
        f"Ask for less, or raise {size}: a node may advertise more than its host has.",
    )
