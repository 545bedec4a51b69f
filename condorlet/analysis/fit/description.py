"""What is assumed of a node beyond its config: its sizes, its devices' properties and its attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from condorlet.classad import ClassAd, Value, unparse
from condorlet.lang.config import Config
from condorlet.lang.macros import escaped
from condorlet.lang.text import counted

SIZE_KNOBS = {"Cpus": "NUM_CPUS", "Memory": "MEMORY", "Disk": "DISK"}
GPUS = "GPUs"
_TOTALS = ("", "Total", "TotalSlot", "Detected")
_KIB_IN = {"Memory": 1024, "Disk": 1}


class Variable(NamedTuple):
    """One thing that can be assumed: an attribute, the amount of a resource, or a property of its devices."""

    resource: str
    key: str
    """In lower case. It is empty for an amount."""

    @classmethod
    def of(cls, name: str, resources: Mapping[str, str]) -> Variable:
        """What a slot's attribute stands for. `resources` are spelt by their lower-case names."""
        key = name.lower()
        for prefix in _TOTALS:
            if resource := resources.get(key.removeprefix(prefix.lower())):
                return cls(resource, "")
        return cls(GPUS, key[5:]) if key.startswith("gpus_") else cls("", key)


class Description:
    """The value of each variable that is assumed, with its name as the job spells it. It never changes."""

    def __init__(self, values: Mapping[Variable, tuple[str, Value]] | None = None) -> None:
        self.values = dict(values or {})
        self.amounts = {
            each.resource: value
            for each, (_, value) in self.values.items()
            if not each.key and isinstance(value, int)
        }

    def with_value(self, variable: Variable, name: str, value: Value) -> Description:
        return Description({**self.values, variable: (name, value)})

    def without(self, variables: set[Variable]) -> Description:
        return Description({each: value for each, value in self.values.items() if each not in variables})

    def properties(self, resource: str) -> dict[str, Value]:
        """The properties of the resource's devices or, with no resource, the machine's attributes."""
        return dict(value for each, value in self.values.items() if each.key and each.resource == resource)

    def ad(self, slot: ClassAd) -> ClassAd:
        """The slot's ad as it would be."""
        ad = ClassAd(self.properties(""), slot)
        ad.update({f"{GPUS}_{name}": value for name, value in self.properties(GPUS).items()})
        ad.update({prefix + name: amount for name, amount in self.amounts.items() for prefix in _TOTALS})
        return ad

    def knobs(self, config: Config) -> Iterator[tuple[str, str]]:
        """The knobs that make a node so, and their values."""
        attributes = self.properties("")
        attributes |= {f"{GPUS}_{name}": value for name, value in self.properties(GPUS).items()}
        reserved = {"Memory": config.integer("RESERVED_MEMORY", 0)}
        reserved["Disk"] = 1024 * config.integer("RESERVED_DISK", 0)
        for resource, amount in self.amounts.items():
            knob, properties = size_knob(resource), self.properties(resource)
            if amount and (resource == GPUS or properties):
                ids = [f"{'CUDA' if resource == GPUS else resource}{number}" for number in range(amount)]
                attributes |= {f"{resource}_{each}": ClassAd({"Id": each, **properties}) for each in ids}
                yield knob, ", ".join(ids)
            else:
                yield knob, str(amount + reserved.get(resource, 0))
        for name, value in attributes.items():
            yield name, escaped(unparse(value))
        if attributes:
            yield "STARTD_ATTRS", " ".join(["$(STARTD_ATTRS)", *attributes])

    def phrases(self) -> list[str]:
        """For people: each thing that is assumed."""
        found = []
        for resource, amount in self.amounts.items():
            properties = " and ".join(_equations(self.properties(resource)))
            found.append(_amount(resource, amount) + f" with {properties}" * bool(properties))
        if GPUS not in self.amounts:
            found += (f"{GPUS}_{each}" for each in _equations(self.properties(GPUS)))
        return found + _equations(self.properties(""))


def size_knob(resource: str) -> str:
    return SIZE_KNOBS.get(resource, f"MACHINE_RESOURCE_{resource}")


def _equations(values: Mapping[str, Value]) -> list[str]:
    return [f"{name} = {unparse(value)}" for name, value in values.items()]


def _amount(resource: str, amount: int) -> str:
    if resource in _KIB_IN:
        kib = amount * _KIB_IN[resource]
        power = min(max(kib.bit_length() - 1, 0) // 10, 4)
        return f"{round(kib / 1024**power, 1):g} {'KMGTP'[power]}B of {resource.lower()}"
    return counted(amount, resource[:3].upper()) if resource in ("Cpus", GPUS) else f"{amount} {resource}"
