"""Checks that attributes from a user or a node are small enough to store and to send on."""

from __future__ import annotations

from collections.abc import Iterable

from condorlet.classad.ad import ClassAd
from condorlet.classad.limits import MAX_AD
from condorlet.classad.tree import Expr
from condorlet.classad.values import INT_MAX, INT_MIN, AbsTime, Value

_DEEPEST = 50
_PER_ITEM = 8
_LONGEST_ESCAPE = 6


def excess_in(attributes: Iterable[tuple[str, Value | Expr]], room: int = MAX_AD) -> str:
    """Why the attributes are too large; empty if they are not. `room` bounds their encoded length, roughly.

    The encoded form can state integers that no expression can, and a list can hold one value many times over.
    """
    left = room
    for name, value in attributes:
        pending = [(name, 0), (value, 0)]
        while pending:
            item, depth = pending.pop()
            left -= _PER_ITEM
            if isinstance(item, (str, Expr)):
                text = str(item)
                left -= len(text) * (1 if text.isprintable() else _LONGEST_ESCAPE)
            elif isinstance(item, int) and not INT_MIN <= item <= INT_MAX:
                return f"{name[:100]} holds an integer of more than 64 bits"
            elif depth > _DEEPEST:
                return f"{name[:100]} has lists or ads that are more than {_DEEPEST} deep"
            else:
                pending += [(part, depth + 1) for part in _parts(item)]
            if left < 0:
                return f"with {name[:100]}, the attributes take more than {room:,} characters"
    return ""


def _parts(item: Value | Expr) -> Iterable[Value | Expr]:
    if isinstance(item, ClassAd):
        return [part for pair in item.items() for part in pair]
    if isinstance(item, AbsTime):
        return item.seconds, item.offset
    return item if isinstance(item, list) else ()
