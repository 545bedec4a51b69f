"""Sorts slots into shapes: sets of ads that agree on every attribute that some expressions read."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from condorlet.classad import ClassAd, Expr, encode, literal, unparse
from condorlet.classad.tree import ListOf
from condorlet.model.resources import size_of
from condorlet.negotiator.reads import Reads, computed_job_names

Size = tuple[tuple[str, float], ...]
"""Amounts of resources by name, as a tuple so that it can be a key."""


def signature(ad: ClassAd, names: Iterable[str]) -> Hashable:
    """Equal for two ads exactly when these attributes, named in lower case, are.

    Python alone would take true for 1 and 1.0.
    """
    values: tuple[object, ...] = ad.stored(names)
    types = tuple(map(type, values))
    if list in types or ClassAd in types:
        values = tuple(unparse(v) if isinstance(v, list | ClassAd) else v for v in values)
    return values, types


class Shape:
    """The slots that agree on every attribute in a `ShapeTable`. `ad` is that of any one of them."""

    __slots__ = ("ad", "merges", "remainders", "used_up", "volatile")

    def __init__(self, ad: ClassAd, volatile: bool) -> None:
        self.ad = ad
        self.volatile = volatile
        self.used_up = ad.number("Cpus", 1) < 1
        """Whether nothing more can be carved from the slot, since every job takes a cpu."""
        self.remainders: dict[Size, Shape] = {}
        self.merges: dict[Shape, Shape] = {}


class ShapeTable:
    """Gives each slot's ad its shape, by the values of the attributes in `names`.

    The shapes are valid only while the table is `complete`. If it is not, make a new one for `wanted`.
    """

    def __init__(self, names: Iterable[str], *, whole_ads: bool = False) -> None:
        self.names = frozenset(names)
        self.wanted = set(self.names)
        self.whole_ads = self.wants_whole_ads = whole_ads
        self.job_names: set[str] = set()
        """The job attributes that the shapes' expressions read."""
        self._order = sorted(self.names)
        self._shapes: dict[Hashable, Shape] = {}

    def __len__(self) -> int:
        return len(self._shapes)

    @property
    def complete(self) -> bool:
        return len(self.wanted) == len(self.names) and self.whole_ads == self.wants_whole_ads

    def shape_of(self, ad: ClassAd) -> Shape:
        key = self._key(ad)
        shape = self._shapes.get(key)
        if shape is None:
            reads = Reads(ad, map(str.lower, ad) if self.whole_ads else self._order)
            if not self.whole_ads:
                self.wanted |= reads.own
            self.wants_whole_ads |= reads.opaque
            self.job_names |= reads.other
            if reads.opaque:
                self.job_names |= computed_job_names(ad)
            shape = self._shapes[key] = Shape(ad, reads.volatile)
        return shape

    def remainder(self, shape: Shape, size: Size) -> Shape:
        """The shape of a partitionable slot once a slot of that size has been carved from it."""
        left = shape.remainders.get(size)
        if left is None:
            # Carving puts in only numbers, so what is left reads nothing that the whole did not.
            ad = _carved(shape.ad, dict(size))
            left = shape.remainders[size] = self._shapes.setdefault(self._key(ad), Shape(ad, shape.volatile))
        return left

    def merged(self, shape: Shape, child: Shape) -> Shape:
        """The shape of a partitionable slot once a dynamic slot has been given back to it."""
        whole = shape.merges.get(child)
        if whole is None:
            whole = shape.merges[child] = self.shape_of(_merged(shape.ad, child.ad))
        return whole

    def _key(self, ad: ClassAd) -> Hashable:
        return encode(ad) if self.whole_ads else signature(ad, self._order)


def _carved(slot: ClassAd, size: Mapping[str, float]) -> ClassAd:
    """A partitionable slot's ad, less those amounts and as many of its free devices."""
    left = slot.copy()
    for name, amount in size.items():
        if amount:
            left[name] = _tidy(max(slot.number(name) - amount, 0.0))
            if available := _devices(slot, name):
                left[f"Available{name}"] = ListOf(available[int(amount) :])
    return left


def _merged(slot: ClassAd, child: ClassAd) -> ClassAd:
    whole = slot.copy()
    for name, amount in size_of(child).items():
        if amount:
            whole[name] = _tidy(slot.number(name) + amount)
            if returned := _devices(child, name):
                whole[f"Available{name}"] = ListOf(_devices(slot, name) + returned)
    return whole


def _devices(slot: ClassAd, resource: str) -> tuple[Expr, ...]:
    if (stored := slot.get(f"Available{resource}")) is None:
        return ()
    return listed.items if isinstance(listed := literal(stored), ListOf) else ()


def _tidy(amount: float) -> int | float:
    if not amount.is_integer():
        amount = round(amount, 6)
    return int(amount) if amount.is_integer() else amount
