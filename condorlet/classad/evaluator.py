"""The evaluator, which walks the syntax tree: how names are found, and what each kind of node means.

Every step takes `my`, the ad that the expression stands in, `target`, the other side of the match, and the
EvalState, which holds the time and counts the work done. Nothing here uses compiled code, so it is the
reference that the compiler is tested against.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from condorlet.classad import functions
from condorlet.classad.ad import PLAIN, ClassAd
from condorlet.classad.limits import LIMIT_ERRORS, LimitExceeded
from condorlet.classad.operators import BINARY, UNARY, truth
from condorlet.classad.state import EvalState, KnownValue
from condorlet.classad.tree import (
    SIDES,
    Brackets,
    Chain,
    Conditional,
    Elvis,
    Expr,
    FunctionCall,
    ListOf,
    Literal,
    Record,
    Reference,
    Select,
    Subscript,
    Unary,
    is_choice,
)
from condorlet.classad.values import ERROR, UNDEFINED, Value, fold, wrong_type

NO_AD: Final = ClassAd()
"""The empty ad that is `my` when an expression is evaluated in no ad."""
NO_TARGET: Final = ClassAd()
"""The empty ad that compiled code is given for a target of None."""
_STEPS_IF_UNREPEATABLE: Final = 100
"""The extra cost of an attribute that is random or circular, so that doubling those also ends soon."""


def interpret(item: Value | Expr, key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """Evaluate an expression from start to end by walking its tree. Past a limit, the value is ERROR."""
    try:
        return value_of(item, key, my, target, state)
    except LIMIT_ERRORS:
        state.restart_with_full_limits()
    try:
        return value_of(item, key, my, target, state)
    except LIMIT_ERRORS:
        return ERROR


def value_of(item: Any, key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """The value of something that `my` stores under `key`, or with no key, of any expression."""
    if not isinstance(item, Expr):
        return _with_scope(item, my, target, state)
    depth = state.depth
    state.depth = depth - item.depth
    state.steps -= item.size
    if state.steps < 0 or state.depth < 0:
        raise LimitExceeded
    if state.active is None:
        value = RULES[type(item)](item, my, target, state)
    else:
        value = _checked_value(item, key, my, target, state)
    state.depth = depth
    return value


def _checked_value(expr: Expr, key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """An attribute's value, which is UNDEFINED where it refers to itself.

    An attribute that is read again costs its steps again, but is not worked out again. So attributes that
    double each other's work reach the limit at once, and a cluster of such jobs does not stall a daemon.
    """
    assert state.active is not None
    if not key:
        return RULES[type(expr)](expr, my, target, state)
    mark, place = (id(my._values), key), (key, id(my), id(target))
    if mark in state.active:
        state.unrepeatable += 1
        return UNDEFINED
    if known := state.known.get(place):
        state.charge(known.steps)
        state.volatile |= known.volatile
        return known.value
    steps, unrepeatable, was_volatile = state.steps, state.unrepeatable, state.volatile
    state.volatile = False
    state.active.add(mark)
    try:
        value = RULES[type(expr)](expr, my, target, state)
        if state.unrepeatable == unrepeatable:
            state.known[place] = KnownValue(value, steps - state.steps, state.volatile, (my, target))
        else:
            state.charge(_STEPS_IF_UNREPEATABLE)
        return value
    finally:
        state.active.discard(mark)
        state.volatile |= was_volatile


def _with_scope(value: Value, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """A stored value, with any ad in it made to see `my` around it."""
    if type(value) is list:
        state.charge(len(value))
        return [each if type(each) in PLAIN else _with_scope(each, my, target, state) for each in value]
    if type(value) is ClassAd:
        nested = ClassAd(None, value.parent)
        nested._values, nested._spellings, nested._outer = value._values, value._spellings, (my, target)
        return nested
    return value


def locate(
    key: str, my: ClassAd, target: ClassAd | None, state: EvalState
) -> tuple[Any, ClassAd, ClassAd | None]:
    """The item that a name finds in an ad or those around it (None if none), with that ad and its target."""
    while (item := my._find(key)) is None and my._outer is not None:
        state.steps -= 1
        my, target = my._outer
    return item, my, target


def outermost(my: ClassAd, target: ClassAd | None) -> tuple[ClassAd, ClassAd | None]:
    while my._outer is not None:
        my, target = my._outer
    return my, target


def _target_of(ad: ClassAd, my: ClassAd, target: ClassAd | None) -> ClassAd | None:
    """The target of an ad that is the value of an expression. A nested ad has none of its own."""
    if ad._outer is not None:
        return None
    my, target = outermost(my, target)
    return my if ad is target else target


def attribute(key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """The value of `MY.key`."""
    item, holder, opposite = locate(key, my, target, state)
    if item is not None:
        return value_of(item, key, holder, opposite, state)
    if key == "currenttime":
        return state.clock()
    if key in SIDES:
        return my if SIDES[key] == "my" else opposite or UNDEFINED
    if key in ("root", "toplevel"):
        return holder
    return my._outer[0] if key == "parent" and my._outer is not None else UNDEFINED


def bare_name(key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """The value of an unscoped name: my attribute, or failing that the target's."""
    item = my._find(key)
    if item is not None:
        return item if type(item) in PLAIN else value_of(item, key, my, target, state)
    if target is not None and key != "currenttime":
        item = target._find(key)
        if item is not None and (my._outer is None or locate(key, my, target, state)[0] is None):
            return item if type(item) in PLAIN else value_of(item, key, target, my, state)
    return attribute(key, my, target, state)


def target_attribute(key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    """The value of `TARGET.key`."""
    if target is None:
        my, target = outermost(my, target)
    return UNDEFINED if target is None else attribute(key, target, my, state)


def binary(operator: str, left: Value, right: Value, state: EvalState) -> Value:
    if type(left) is str and type(right) is str and len(left) + len(right) > 64:
        state.charge_for(left)
        state.charge_for(right)
    return BINARY[operator](left, right)


def _reference(node: Reference, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    if node.absolute:
        root, opposite = outermost(my, target)
        # During a match, HTCondor's outermost ad is one that only holds the two sides.
        return attribute(node.key, root, None, state) if opposite is None else UNDEFINED
    return bare_name(node.key, my, target, state)


def _select(node: Select, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    if node.side:
        return (attribute if node.side == "my" else target_attribute)(node.key, my, target, state)
    return _member(RULES[type(node.base)](node.base, my, target, state), node.key, my, target, state)


def _member(base: Value, key: str, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    if isinstance(base, ClassAd):
        return attribute(key, base, _target_of(base, my, target), state)
    if isinstance(base, list):
        state.charge(len(base))
        return [_member(each, key, my, target, state) for each in base]
    return wrong_type(base)


def _subscript(node: Subscript, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    base = RULES[type(node.base)](node.base, my, target, state)
    index = RULES[type(node.index)](node.index, my, target, state)
    if isinstance(base, list) and type(index) is int:
        return base[index] if 0 <= index < len(base) else ERROR
    if isinstance(base, ClassAd) and type(index) is str:
        state.charge_for(index)
        key = fold(index)
        return UNDEFINED if base._find(key) is None else _member(base, key, my, target, state)
    return wrong_type(base, index)


def _chain(node: Chain, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    if node.operators[0] in ("&&", "||"):
        decisive = node.operators[0] == "||"
        result: Value = not decisive
        for operand in node.operands:
            value = truth(RULES[type(operand)](operand, my, target, state))
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = UNDEFINED
        return result
    operands = iter(node.operands)
    first = next(operands)
    result = RULES[type(first)](first, my, target, state)
    for operator, operand in zip(node.operators, operands, strict=True):
        result = binary(operator, result, RULES[type(operand)](operand, my, target, state), state)
    return result


def _choice(node: Expr, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    condition, then, otherwise = node.children
    value = truth(RULES[type(condition)](condition, my, target, state))
    if type(value) is not bool:
        return value
    branch = then if value else otherwise
    return RULES[type(branch)](branch, my, target, state)


def _elvis(node: Elvis, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    value = RULES[type(node.preferred)](node.preferred, my, target, state)
    return RULES[type(node.fallback)](node.fallback, my, target, state) if value is UNDEFINED else value


def _call(node: FunctionCall, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    if is_choice(node):
        return _choice(node, my, target, state)
    function = functions.find(node.key)
    if function is None or not function.least <= len(node.arguments) <= function.most:
        return ERROR
    if function.takes == "expressions":
        return function.body(my, target, state, *node.arguments)
    values = []
    for argument in node.arguments:
        values.append(RULES[type(argument)](argument, my, target, state))
    return function.apply(state, values)


def _list(node: ListOf, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    values = [RULES[type(item)](item, my, target, state) for item in node.items]
    state.written_lists = state.written_lists or {}
    state.written_lists[id(values)] = node, values
    return values


def _record(node: Record, my: ClassAd, target: ClassAd | None, state: EvalState) -> Value:
    state.charge(node.size * node.depth)
    nested = ClassAd(dict(node.items()))
    nested._outer = my, target
    return nested


RULES: Final[dict[type, Callable[[Any, ClassAd, ClassAd | None, EvalState], Value]]] = {
    Literal: lambda node, my, target, state: node.value,
    Reference: _reference,
    Select: _select,
    Subscript: _subscript,
    Unary: lambda node, *where: UNARY[node.operator](RULES[type(node.operand)](node.operand, *where)),
    Chain: _chain,
    Conditional: _choice,
    Elvis: _elvis,
    Brackets: lambda node, my, target, state: RULES[type(node.inner)](node.inner, my, target, state),
    FunctionCall: _call,
    ListOf: _list,
    Record: _record,
}
