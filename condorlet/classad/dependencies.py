"""Finds the attributes that an expression reads."""

from __future__ import annotations

from typing import Final, NamedTuple

from condorlet.classad.ad import PLAIN, ClassAd, literal
from condorlet.classad.evaluator import NO_AD, RULES
from condorlet.classad.limits import LIMIT_ERRORS
from condorlet.classad.printer import unparse
from condorlet.classad.state import EvalState
from condorlet.classad.tree import SIDES, WHOLE_ADS, Expr, FunctionCall, Literal, Reference, Select, Subscript
from condorlet.classad.values import ERROR, Value, fold


class References(NamedTuple):
    """The lower-case names that an expression reads in each ad.

    It is `volatile` if it reads the time or random(), and `opaque` if it may read any attribute.
    """

    my: frozenset[str]
    target: frozenset[str]
    volatile: bool
    opaque: bool


class _DirectReferences(NamedTuple):
    """The names in one expression, before any reference is followed."""

    bare: frozenset[str]
    my: frozenset[str]
    target: frozenset[str]
    volatile: bool
    opaque: bool


_NOTHING: Final = References(frozenset(), frozenset(), False, False)
_CLOCK_WHEN_BARE: Final = frozenset({"formattime", "abstime"})
_VOLATILE: Final = frozenset({"time", "random", "currenttime", "daytime", "timezoneoffset"})


def _scoped_name(node: Expr) -> tuple[str, str] | None:
    """The side and key of `MY.x`, `TARGET.x`, `MY["x"]`, `TARGET["x"]` or `.x`."""
    match node:
        case Select() if node.side:
            return node.side, node.key
        case Subscript(Reference(key=side), Literal(str(name))) if side in SIDES:
            return SIDES[side], fold(name)
        case Reference(absolute=True):
            return "my", node.key
    return None


def _direct_references(expr: Expr) -> _DirectReferences:
    if expr._references is not None:
        return expr._references  # type: ignore[no-any-return]
    names: dict[str, set[str]] = {"": set(), "my": set(), "target": set()}
    volatile = opaque = False
    pending = [expr]
    while pending:
        node = pending.pop()
        if scoped := _scoped_name(node):
            names[scoped[0]].add(scoped[1])
            continue
        if isinstance(node, Reference):
            names[""].add(node.key)
        elif isinstance(node, FunctionCall):
            volatile |= node.key in _VOLATILE or (node.key in _CLOCK_WHEN_BARE and not node.arguments)
            opaque |= node.key == "eval"
        elif isinstance(node, Select):
            # A name that a nested ad lacks is looked for in the ad around it, which may be on either side.
            names["my"].add(node.key)
            names["target"].add(node.key)
        pending.extend(node.children)
    for keys in names.values():
        volatile |= "currenttime" in keys
        opaque |= not keys.isdisjoint(WHOLE_ADS)
    bare, my, target = (frozenset(keys - {"my", "target"}) for keys in names.values())
    written = expr._references = _DirectReferences(bare, my, target, volatile, opaque)
    return written


def references(item: Value | Expr, ad: ClassAd | None = None) -> References:
    """The names that evaluating `item` in `ad` may read, followed through the ad's own expressions.

    A bare name that the ad lacks is on both sides.
    """
    if type(item) in PLAIN:
        return _NOTHING
    my: set[str] = set()
    bare: set[str] = set()
    target: set[str] = set()
    present = set()
    volatile = opaque = False
    pending = [item]
    while pending:
        written = _direct_references(literal(pending.pop()))
        volatile |= written.volatile
        opaque |= written.opaque
        target |= written.target
        bare |= written.bare
        fresh = (written.bare | written.my) - my
        my |= fresh
        if ad is not None:
            for key in fresh:
                if (stored := ad._find(key)) is not None:
                    present.add(key)
                    if type(stored) not in PLAIN:
                        pending.append(stored)
    target |= bare - present
    if "currenttime" not in present:
        my.discard("currenttime")
    target.discard("currenttime")
    return References(frozenset(my), frozenset(target), volatile, opaque)


def _is_path(node: Expr) -> bool:
    while isinstance(node, Select):
        node = node.base
    return isinstance(node, Reference)


def values_read(
    expr: Expr, my: ClassAd | None, target: ClassAd | None = None, now: float = 0
) -> dict[str, Value]:
    """Each reference written in the expression, as first spelt and in written order, with its value."""
    found: dict[Expr, None] = {}
    pending = [expr]
    while pending:
        node = pending.pop()
        if _is_path(node) or _scoped_name(node):
            found[node] = None
        else:
            pending.extend(reversed(node.children))
    # One allowance for them all, or each of a thousand names could spend a whole one.
    state = EvalState(now)
    state.restart_with_full_limits()
    return {unparse(node): _value(node, NO_AD if my is None else my, target, state) for node in found}


def _value(node: Expr, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    try:
        return RULES[type(node)](node, my, target, state)
    except LIMIT_ERRORS:
        return ERROR
