"""A slot: what it has, its ad, and the carving of dynamic slots from a partitionable one."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from condorlet.classad import UNDEFINED, ClassAd, Expr, Value, encode, encode_flat, is_true, parse
from condorlet.classad.ad import PLAIN
from condorlet.model.resources import STANDARD, Resources, consumption
from condorlet.startd.machine.detect import Machine
from condorlet.startd.slots import confinement
from condorlet.startd.slots.layout import GPUS, SWAP, Allocation, SlotPlan
from condorlet.startd.slots.published import IDENTITY, Published, taken_by
from condorlet.startd.slots.settings import Settings
from condorlet.startd.slots.states import MOVES, Phase

_CAPABILITIES = (
    "HasFileTransfer",
    "HasJobDeferral",
    "HasReconnect",
    "HasSelfCheckpointTransfers",
    "HasTransferInputRemaps",
)
_STATE_ATTRIBUTES = ("State", "Activity", "EnteredCurrentState", "EnteredCurrentActivity")
_CHILD_ATTRIBUTES = (
    *("Name", "State", "Activity", "EnteredCurrentState", "CurrentRank", "DSlotId"),
    *("RemoteUser", "RemoteOwner", "AccountingGroup"),
)
# What HTCondor measures on each poll is a formula here, so that it follows pool time with no polling.
_FORMULAS = {
    "ClockMin": 'int(real(formatTime(time(), "%H")) * 60 + real(formatTime(time(), "%M")))',
    "ClockDay": 'int(formatTime(time(), "%w"))',
    "KeyboardIdle": "time() - DaemonStartTime + 1200",
    "ConsoleIdle": "KeyboardIdle",
    "MyCurrentTime": "time()",
}


def node_attributes(total: Allocation, machine: Machine) -> ClassAd:
    """What all of a node's slots say about it."""
    ad = ClassAd(machine.attributes)
    ad.update({name: parse(text) for name, text in _FORMULAS.items()})
    ad.update(dict.fromkeys(_CAPABILITIES, True))
    ad.update(dict.fromkeys(("LoadAvg", "CondorLoadAvg", "TotalLoadAvg", "TotalCondorLoadAvg"), 0.0))
    ad.update({"DetectedCpus": machine.cpus, "DetectedMemory": machine.memory_mib, "CpuBusy": False})
    ad["MachineResources"] = " ".join(total.amounts)
    for name, amount in total.amounts.items():
        ad[f"Total{_attribute(name)}"] = float(amount) if name == "Cpus" else amount
        if name not in (*STANDARD, SWAP):
            ad[f"Detected{name}"] = amount
    for name, ids in total.ids.items():
        ad.update({_device(name, each): ClassAd({"Id": each}) for each in ids})
    ad.update(_gpu_attributes(total, machine))
    for name, printed in machine.inventories.items():
        ad.update(_inventory_attributes(name, total.ids.get(name, []), printed))
    return ad


def _inventory_attributes(resource: str, ids: list[str], printed: ClassAd) -> ClassAd:
    """What a script printed. A nested ad that is named Common, or for a unit, holds units' properties."""
    ad, units = printed.copy(), {each: ClassAd({"Id": each}) for each in ids}
    for name in sorted(printed, key=lambda name: name.lower() != "common"):
        if isinstance(nested := printed.evaluate(name), ClassAd):
            meant = ids if name.lower() == "common" else [nested.string("Id", name)]
            for each in units.keys() & meant:
                units[each].update(nested)
                ad.discard(name)
    for name in (*IDENTITY, resource, f"Total{resource}"):
        ad.discard(name)
    ad.update({_device(resource, each): unit for each, unit in units.items()})
    return ad


def _gpu_attributes(total: Allocation, machine: Machine) -> ClassAd:
    """The properties of each detected GPU that is in use, and on their own those that all share."""
    ids = next((ids for name, ids in total.ids.items() if name.lower() == GPUS.lower()), [])
    gpus = {str(gpu["Id"]): gpu for gpu in machine.gpus if gpu["Id"] in ids}
    ad = ClassAd({_device(GPUS, each): ClassAd(gpu) for each, gpu in gpus.items()})
    if gpus.keys() == set(ids) and ids:
        ad[f"Detected{GPUS}"] = ", ".join(gpus)
        for name, value in gpus[ids[0]].items():
            if name != "Id" and all(gpu.get(name) == value for gpu in gpus.values()):
                ad[f"{GPUS}_{name}"] = value
    return ad


def _attribute(resource: str) -> str:
    return "VirtualMemory" if resource == SWAP else resource


def _device(resource: str, identifier: str) -> str:
    """The attribute that holds the properties of one named unit."""
    return re.sub(r"\W", "_", f"{resource}_{identifier}", flags=re.ASCII)


def combined(first: Allocation, second: Allocation, sign: int = 1) -> Allocation:
    """The sum of two allocations, or with a negative sign what is left of the first."""
    amounts = {name: _rounded(n + sign * second.amounts.get(name, 0)) for name, n in first.amounts.items()}
    ids = {}
    for name, own in first.ids.items():
        other = second.ids.get(name, [])
        ids[name] = own + other if sign > 0 else _in_order(own, Counter(own) - Counter(other))
    return Allocation(amounts, ids)


def beyond(wanted: Allocation, others: Iterable[Allocation]) -> Allocation:
    """The part of an allocation that the others don't cover."""
    for other in others:
        wanted = combined(wanted, other, -1)
    amounts = {name: max(amount, 0) for name, amount in wanted.amounts.items()}
    return Allocation(amounts | {name: len(ids) for name, ids in wanted.ids.items()}, wanted.ids)


def _in_order(order: list[str], wanted: Counter[str]) -> list[str]:
    """The wanted ids in this order. One may be listed several times, to share a device among jobs."""
    found = []
    for each in order:
        if wanted[each] > 0:
            wanted[each] -= 1
            found.append(each)
    return found


def _rounded(amount: float) -> float:
    """An amount without floating-point error, and as an integer if it is whole."""
    amount = round(amount, 6)
    return int(amount) if amount == int(amount) else amount


class Slot:
    """One slot. Its ad has three layers: what the config fixes; its size; its state, claim and job."""

    def __init__(self, name: str, plan: SlotPlan, now: float, parent: Slot | None = None) -> None:
        self.name = name
        self.plan = plan
        self.parent = parent
        self.children: dict[int, Slot] = {}
        self.phase = Phase.UNCLAIMED
        self.settings: Settings
        self.free = plan.allocation
        """For a partitionable slot: what is neither carved nor reserved for a preempting claim."""
        self._fixed: ClassAd | None = parent._fixed if parent else None
        self._fixed_text: str = parent._fixed_text if parent else "{}"
        self._published: Sequence[Published] = parent._published if parent else ()
        self.base_ad: ClassAd = ClassAd({"Name": name, "CurrentRank": 0.0}, self._fixed)
        self.ad = ClassAd({"State": self.phase.state, "Activity": self.phase.activity}, self.base_ad)
        self.ad.update({"EnteredCurrentState": int(now), "EnteredCurrentActivity": int(now)})
        self._summary: list[Value] | None = None
        """What the parent's ad says of this slot, until its phase or its claim changes."""
        self._describe_kind()
        if parent:
            self.settings = parent.settings

    @property
    def partitionable(self) -> bool:
        return self.plan.partitionable

    @property
    def size(self) -> Resources:
        return {name: amount for name, amount in self.plan.allocation.amounts.items() if name != SWAP}

    @property
    def assigned(self) -> dict[str, str]:
        return {f"Assigned{name}": ",".join(ids) for name, ids in self.plan.allocation.ids.items() if ids}

    def configure(self, node: ClassAd, settings: Settings, draining_start: Expr | None = None) -> None:
        """Give a static or partitionable slot its settings, which its dynamic slots share."""
        fixed, is_closed = node.flattened(), node.boolean("Draining") and draining_start is None
        servable = settings.confinement.requirements(node.string(confinement.ATTRIBUTE))
        fixed["Requirements"] = parse("false" if is_closed else f"START && WithinResourceLimits{servable}")
        fixed["WithinResourceLimits"] = _within_limits(self.size)
        fixed.update(settings.plugins.attributes())
        fixed.update(settings.attributes)
        if draining_start is not None:
            fixed["Start"] = draining_start
        fixed.update({"SlotID": self.plan.number, "SlotTypeID": self.plan.type})
        text = encode(fixed)
        for slot in (self, *self.children.values()):
            slot.settings, slot._fixed, slot._fixed_text = settings, fixed, text
        self.publish(self._published)

    def publish(self, published: Sequence[Published]) -> None:
        """Lay what cron jobs have printed over what the config fixes, here and in the dynamic slots."""
        self._published, self.base_ad.parent, self._summary = published, self._fixed, None
        if published and self._fixed and len(taken := taken_by(self.ad, published)):
            taken.parent = self._fixed
            self.base_ad.parent = taken
        for child in self.children.values():
            child.publish(published)

    def move(self, phase: Phase, now: float) -> None:
        if phase is self.phase:
            return
        if phase not in MOVES[self.phase]:
            raise AssertionError(f"{self.name} cannot go from {self.phase} to {phase}")
        if phase.state != self.phase.state:
            self.ad["State"], self.ad["EnteredCurrentState"] = phase.state, int(now)
        self.ad["Activity"], self.ad["EnteredCurrentActivity"] = phase.activity, int(now)
        left, self.phase, self._summary = self.phase, phase, None
        if Phase.OWNER in (left, phase):
            self.show_only({"Requirements": False} if phase is Phase.OWNER else {})

    def show_only(self, attributes: Mapping[str, Value | Expr] | ClassAd) -> None:
        """Replace all that the ad says of a claim and its job."""
        ad = ClassAd({name: self.ad[name] for name in _STATE_ATTRIBUTES}, self.base_ad)
        ad.update(attributes)
        self.ad, self._summary = ad, None

    def with_room(self, ad: ClassAd, freed: Iterable[Allocation]) -> tuple[ClassAd, Allocation]:
        """This partitionable slot's ad and free resources, as they would be if these were given back."""
        room = self.free
        for allocation in freed:
            room = combined(room, allocation)
        if room is self.free:
            return ad, room
        return _describe_free(ClassAd(None, ad), self._ordered(room)), self._ordered(room)

    def take(self, allocation: Allocation) -> None:
        self.free = combined(self.free, allocation, -1)
        _describe_free(self.base_ad, self.free)

    def give_back(self, allocation: Allocation) -> None:
        self.free = self._ordered(combined(self.free, allocation))
        _describe_free(self.base_ad, self.free)

    def carve(self, allocation: Allocation, now: float) -> Slot:
        number = next(n for n in itertools.count(1) if n not in self.children)
        name = self.name.replace("@", f"_{number}@", 1)
        child = self.children[number] = Slot(
            name, self.plan._replace(partitionable=False, allocation=allocation), now, self
        )
        child.base_ad.update({"DynamicSlot": True, "DSlotId": number, "ParentSlotId": self.plan.number})
        if self._published:
            child.publish(self._published)
        self.take(allocation)
        return child

    def remove_child(self, child: Slot) -> None:
        del self.children[child.base_ad.integer("DSlotId")]
        self.give_back(child.plan.allocation)

    def encoded(self) -> str:
        return encode_flat(self.ad, self._fixed_text)

    def advertised(self) -> ClassAd:
        """The ad, for a partitionable slot with a summary of its dynamic slots."""
        if not self.partitionable:
            return self.ad
        ad = ClassAd({"NumDynamicSlots": len(self.children)}, self.ad)
        names = (*_CHILD_ATTRIBUTES, *self.size)
        keys = tuple(map(str.lower, names))
        rows = [child._summarised(keys) for _, child in sorted(self.children.items())]
        columns = zip(*rows, strict=True) if rows else itertools.repeat((), len(names))
        ad.update({f"Child{name}": list(column) for name, column in zip(names, columns, strict=True)})
        return ad

    def _summarised(self, keys: tuple[str, ...]) -> list[Value]:
        """The values of the attributes with these lower-case names."""
        if self._summary is not None:
            return self._summary
        items = self.ad.stored(keys)
        row: list[Value] = [
            item if type(item) in PLAIN else UNDEFINED if item is None else self.ad.evaluate(key)  # type: ignore[misc]
            for key, item in zip(keys, items, strict=True)
        ]
        if not any(isinstance(item, Expr) for item in items):
            self._summary = row
        return row

    def _ordered(self, allocation: Allocation) -> Allocation:
        order = self.plan.allocation.ids
        return Allocation(
            allocation.amounts, {n: _in_order(order[n], Counter(ids)) for n, ids in allocation.ids.items()}
        )

    def _describe_kind(self) -> None:
        kind = "Partitionable" if self.partitionable else "Dynamic" if self.parent else "Static"
        self.base_ad["SlotType"] = kind
        if self.partitionable:
            self.base_ad["PartitionableSlot"] = True
        self.base_ad.update({f"TotalSlot{name}": amount for name, amount in self.size.items()})
        self.base_ad.update(self.assigned)
        _describe_free(self.base_ad, self.plan.allocation)


def _describe_free(ad: ClassAd, allocation: Allocation) -> ClassAd:
    ad.update({_attribute(name): amount for name, amount in allocation.amounts.items()})
    for name, ids in allocation.ids.items():
        ad[f"Available{name}"] = parse("{" + ",".join(_device(name, each) for each in ids) + "}")
    return ad


def _within_limits(resources: Iterable[str]) -> Expr:
    terms = (
        f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}"
        if name in STANDARD
        else f"(TARGET.Request{name} =?= undefined || MY.{name} >= TARGET.Request{name})"
        for name in resources
    )
    return parse(f"({' && '.join(terms)})")


def allocation_for(job: ClassAd, slot: ClassAd, room: Allocation, now: float) -> Allocation | str:
    """What the job would get from a partitionable slot that has `room`, or why it gets nothing."""
    if (wanted := consumption(job, slot, now)) is None:
        return "one of its requests is not an amount"
    allocation = Allocation({name: _rounded(wanted.get(name, 0)) for name in room.amounts})
    for name, amount in allocation.amounts.items():
        has = room.amounts[name]
        if name in room.ids:
            usable = [each for each in room.ids[name] if _meets_requirement(job, slot, name, each, now)]
            amount = allocation.amounts[name] = int(-(-amount // 1))
            allocation.ids[name], has = usable[:amount], len(usable)
        if amount > has:
            return f"it needs {amount} {name} and {has} is free"
    return allocation


def _meets_requirement(job: ClassAd, slot: ClassAd, resource: str, identifier: str, now: float) -> bool:
    """Whether one unit's properties meet the job's `require_gpus`, or the like."""
    requirement = job.get(f"Require{resource}")
    device = slot.evaluate(_device(resource, identifier))
    if not isinstance(requirement, Expr) or not isinstance(device, ClassAd):
        return True
    return is_true(requirement.evaluate(device, job, now))
