"""The ClassAd: case-insensitive names bound to values or expressions, with an optional parent."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final, TypeVar, overload

from condorlet.classad.tree import ENGINE, Expr, ListOf, Literal, Record, is_constant
from condorlet.classad.values import UNDEFINED, AbsTime, RelTime, Special, Value, fold, truncate

_Default = TypeVar("_Default")

HIDDEN: Final = Special("HIDDEN")
"""The marker stored in place of a value to hide the parent's attribute."""
PLAIN: Final = frozenset({bool, int, float, str})
_PLAIN_OR_SPECIAL: Final = PLAIN | {Special}

# An ad holds one dict, keyed by lower-case name. The first spelling of each name that the process sees is
# kept here for all ads, so only an ad that spells a name differently pays for spellings of its own.
KEYS: Final[dict[str, str]] = {}
SPELLINGS: Final[dict[str, str]] = {}
_MAX_SHARED_NAMES: Final = 20_000
_MAX_SHARED_LENGTH: Final = 100


class _LookupKeys(dict[str, str]):
    """A cache of the lower-case key for each name that is looked up, be it in an ad or not."""

    def __missing__(self, name: str) -> str:
        key = fold(name)
        if len(self) < _MAX_SHARED_NAMES and len(key) <= _MAX_SHARED_LENGTH:
            key = self[name] = sys.intern(key)
        return key


_KEY_OF: Final = _LookupKeys()


class ClassAd:
    """An ad: attributes by name. Lookups fall through to `parent`; changes never do.

    A str is always a string, never parsed. Copies share nested ads and lists, so never change those.
    """

    __slots__ = ("_outer", "_spellings", "_values", "parent")

    def __init__(
        self, attributes: Mapping[str, Value | Expr] | None = None, parent: ClassAd | None = None
    ) -> None:
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] | None = None
        # For a nested ad that evaluation has reached: the ad around it, and that ad's target.
        self._outer: tuple[ClassAd, ClassAd | None] | None = None
        self.parent = parent
        if attributes:
            self.update(attributes)

    def __setitem__(self, name: str, item: Value | Expr) -> None:
        key = KEYS.get(name) or self._spell(name)
        self._values[key] = item if type(item) in PLAIN else _storable(item)

    def _spell(self, name: str) -> str:
        """The key for a name that is not yet a shared spelling, having noted how it is spelt."""
        key = fold(name)
        if self._find(key) is not None:
            name = self._name(key)
        if len(SPELLINGS) < _MAX_SHARED_NAMES and len(key) <= _MAX_SHARED_LENGTH:
            SPELLINGS.setdefault(key, name)
        if SPELLINGS.get(key) == name:
            return KEYS.setdefault(name, sys.intern(key))
        if self._spellings is None:
            self._spellings = {}
        self._spellings[key] = name
        return key

    def _name(self, key: str) -> str:
        ad: ClassAd | None = self
        while ad is not None and key not in ad._values:
            ad = ad.parent
        return ad._spellings[key] if ad and ad._spellings and key in ad._spellings else SPELLINGS[key]

    def _find(self, key: str) -> Any:
        """The item stored under a lower-case name, here or in a parent; None if nothing."""
        ad: ClassAd | None = self
        while ad is not None:
            if key in ad._values:
                item = ad._values[key]
                return None if item is HIDDEN else item
            ad = ad.parent
        return None

    def _own(self) -> dict[str, Any]:
        """Own attributes by their spelling, the hidden ones included."""
        values, spellings = self._values, self._spellings
        if spellings is None:
            return dict(zip(map(SPELLINGS.__getitem__, values), values.values()))  # noqa: B905  (quicker)
        return {spellings[key] if key in spellings else SPELLINGS[key]: item for key, item in values.items()}

    def __getitem__(self, name: str) -> Value | Expr:
        item: Value | Expr | None = self._find(_KEY_OF[name])
        if item is None:
            raise KeyError(name)
        return item

    @overload
    def get(self, name: str) -> Value | Expr | None: ...
    @overload
    def get(self, name: str, default: _Default) -> Value | Expr | _Default: ...
    def get(self, name: str, default: object = None) -> object:
        """The stored item, unevaluated: a plain value for a literal, else an expression."""
        item = self._find(_KEY_OF[name])
        return default if item is None else item

    def __contains__(self, name: str) -> bool:
        return self._find(_KEY_OF[name]) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.flattened()._own())

    def __len__(self) -> int:
        return len(self.flattened()._values)

    def __bool__(self) -> bool:
        """An ad is always true, so that `if ad` asks whether there is one and never counts attributes."""
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ClassAd):
            return NotImplemented
        return self is other or self.flattened()._values == other.flattened()._values

    def __repr__(self) -> str:
        return ENGINE.unparse(self)

    def items(self) -> list[tuple[str, Value | Expr]]:
        return list(self.flattened()._own().items())

    def own_items(self) -> list[tuple[str, Value | Expr]]:
        if self._spellings is None:
            return [(SPELLINGS[key], item) for key, item in self._values.items() if item is not HIDDEN]
        return [pair for pair in self._own().items() if pair[1] is not HIDDEN]

    def update(self, attributes: Mapping[str, Value | Expr] | ClassAd) -> None:
        """Set every attribute of a mapping, or of an ad and its parents."""
        if isinstance(attributes, ClassAd) and attributes._spellings is None and attributes.parent is None:
            self._values.update({key: item for key, item in attributes._values.items() if item is not HIDDEN})
            return
        values = self._values
        for name, item in attributes.items():
            values[KEYS.get(name) or self._spell(name)] = item if type(item) in PLAIN else _storable(item)

    def discard(self, name: str) -> None:
        """Remove the attribute if there is one, and hide the parent's."""
        key = _KEY_OF[name]
        if self.parent is not None and self.parent._find(key) is not None:
            self._values[KEYS.get(name) or self._spell(name)] = HIDDEN
        elif self._values.pop(key, None) is not None and self._spellings:
            self._spellings.pop(key, None)

    def copy(self) -> ClassAd:
        """An ad with the same own attributes and the same parent."""
        twin = ClassAd(None, self.parent)
        twin._values = self._values.copy()
        twin._spellings = self._spellings.copy() if self._spellings else None
        return twin

    def is_copy_of(self, other: ClassAd) -> bool:
        """A quick test that the own attributes are the same. Unlike `==`, it tells 1 from 1.0 and true.

        It may say no for expressions and nested ads that are equal but were made apart.
        """
        if self._spellings != other._spellings or list(self._values) != list(other._values):
            return False
        if all(map(operator.is_, self._values.values(), other._values.values())):
            return True
        for mine, theirs in zip(self._values.values(), other._values.values(), strict=True):
            if mine is not theirs and not _is_same_plain(mine, theirs):
                return False
        return True

    def only(self, keys: frozenset[str]) -> ClassAd:
        """A copy with only the own attributes that have these lower-case names. Hidden ones stay hidden."""
        part = ClassAd(None, self.parent)
        part._values = {key: item for key, item in self._values.items() if key in keys}
        part._spellings = self._spellings.copy() if self._spellings else None
        return part

    def stored(self, keys: Iterable[str]) -> tuple[Value | Expr | None, ...]:
        """The stored item for each of these lower-case names, as `get` gives it but quicker."""
        found = tuple(map(self._values.get, keys) if self.parent is None else self._in_layers(tuple(keys)))
        if Special not in map(type, found):
            return found
        return tuple([None if item is HIDDEN else item for item in found])

    def _in_layers(self, keys: tuple[str, ...]) -> Iterator[Any]:
        if self.parent is None:
            return map(self._values.get, keys)
        return map(self._values.get, keys, self.parent._in_layers(keys))

    def may_have(self, keys: frozenset[str]) -> bool:
        """A quick test for rare attributes: False if the ad has none of these lower-case names."""
        return not self._values.keys().isdisjoint(keys) or (
            self.parent is not None and self.parent.may_have(keys)
        )

    def own_keys(self) -> tuple[str, ...]:
        """In lower case, the names that this ad sets or hides."""
        return tuple(self._values)

    def is_plain(self) -> bool:
        """Whether every own attribute is a boolean, a number or a string."""
        return PLAIN.issuperset(map(type, self._values.values()))

    def flattened(self) -> ClassAd:
        """An ad with the same attributes and no parent."""
        flat = ClassAd() if self.parent is None else self.parent.flattened()
        flat._values.update(self._values)
        if self._spellings:
            flat._spellings = (flat._spellings or {}) | self._spellings
        for key, item in self._values.items():
            if item is HIDDEN:
                del flat._values[key]
        return flat

    def evaluate(self, name: str, target: ClassAd | None = None, now: float = 0) -> Value:
        """The attribute's value, matched against `target`, at pool time `now`. Never raises."""
        key = _KEY_OF[name]
        item: Value | Expr | None = self._find(key)
        if type(item) in PLAIN:
            return item  # type: ignore[return-value]
        return UNDEFINED if item is None else ENGINE.evaluate(item, self, target, now, key)

    def integer(self, name: str, default: int = 0, *, target: ClassAd | None = None, now: float = 0) -> int:
        """The value as an integer. As in HTCondor, a real is truncated and a boolean is 0 or 1."""
        value = self._find(_KEY_OF[name])
        if type(value) is not int and value is not None:
            value = self.evaluate(name, target, now)
        if type(value) is int:
            return value
        return truncate(value) if isinstance(value, (bool, float)) and math.isfinite(value) else default

    def number(
        self, name: str, default: float = 0.0, *, target: ClassAd | None = None, now: float = 0
    ) -> float:
        value = self._find(_KEY_OF[name])
        if type(value) not in PLAIN and value is not None:
            value = self.evaluate(name, target, now)
        return float(value) if isinstance(value, (int, float)) else default

    def string(self, name: str, default: str = "", *, target: ClassAd | None = None, now: float = 0) -> str:
        value = self._find(_KEY_OF[name])
        if type(value) is not str and value is not None:
            value = self.evaluate(name, target, now)
        return value if type(value) is str else default

    def boolean(
        self, name: str, default: bool = False, *, target: ClassAd | None = None, now: float = 0
    ) -> bool:
        """The value as a boolean. As in HTCondor, a number is true unless it is zero."""
        value = self.evaluate(name, target, now)
        return value != 0 if isinstance(value, (int, float)) else default


def _is_same_plain(one: object, other: object) -> bool:
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(map(_is_same_plain, one, other))
    return one is other or (type(one) in PLAIN and repr(one) == repr(other))


def _storable(item: object) -> Value | Expr:
    """The form in which an ad holds something: a constant as a plain value of an exact type."""
    if type(item) is list and _PLAIN_OR_SPECIAL.issuperset(map(type, item)):
        return item.copy()
    if isinstance(item, Expr):
        if isinstance(item, Literal):
            return item.value
        if isinstance(item, (ListOf, Record)) and is_constant(item):
            if isinstance(item, Record):
                return ClassAd(dict(item.items()))
            return _storable(list(item.items))
        return item
    if isinstance(item, (bool, Special, ClassAd, AbsTime, RelTime)):
        return item
    if isinstance(item, list):
        members: list[Any] = [member if type(member) in PLAIN else _storable(member) for member in item]
        if any(isinstance(member, Expr) for member in members):
            return ListOf(tuple(map(literal, members)))
        return members
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, int):
        return int(item)
    if isinstance(item, float):
        return float(item)
    raise TypeError(f"a ClassAd cannot hold {item!r}")


def literal(value: Value | Expr) -> Expr:
    """The expression that stands for a value. An expression is returned as it is."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, list):
        return ListOf(tuple(map(literal, value)))
    if isinstance(value, ClassAd):
        items = value.items()
        return Record(tuple(name for name, _ in items), tuple(literal(item) for _, item in items))
    return Literal(_storable(value))  # type: ignore[arg-type]
