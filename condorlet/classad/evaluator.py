"""Evaluation: how names are found, and what each kind of node means.

Every step takes `my`, the ad that the expression stands in, `target`, the other side of the match, and the
Run, which holds the time and counts the work done.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from condorlet.classad import functions
from condorlet.classad.ad import PLAIN, ClassAd
from condorlet.classad.limits import CHARACTERS_PER_STEP, MAX_DEPTH, MAX_STEPS, MAX_STRING, LimitExceeded
from condorlet.classad.operators import BINARY, UNARY, truth
from condorlet.classad.tree import (
    Brackets,
    Call,
    Chain,
    Conditional,
    Elvis,
    Expr,
    ListOf,
    Literal,
    Record,
    Reference,
    Select,
    Subscript,
    Unary,
)
from condorlet.classad.values import ERROR, UNDEFINED, Value, fold, is_true

_NO_AD: Final = ClassAd()


class Run:
    """One evaluation: the time it sees, and how much more work it may do."""

    __slots__ = ("depth", "now", "steps")

    def __init__(self, now: float) -> None:
        self.now = now
        self.steps = MAX_STEPS
        self.depth = MAX_DEPTH

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded

    def pay_for(self, value: Value) -> None:
        """Charge for handling a string or list, in proportion to its size."""
        if type(value) is str:
            if len(value) > MAX_STRING:
                raise LimitExceeded
            self.spend(len(value) // CHARACTERS_PER_STEP)
        elif type(value) is list:
            self.spend(len(value))


def evaluate(item: Value | Expr, my: ClassAd | None, target: ClassAd | None, now: float) -> Value:
    try:
        return value_of(item, _NO_AD if my is None else my, target, Run(now))
    except (LimitExceeded, RecursionError):
        return ERROR


def symmetric_match(a: ClassAd, b: ClassAd, now: float = 0) -> bool:
    """Whether each ad's Requirements is true with the other as its target."""
    return is_true(a.evaluate("Requirements", b, now)) and is_true(b.evaluate("Requirements", a, now))


def value_of(item: Any, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    """The value of something that `my` stores."""
    if isinstance(item, Expr):
        run.steps -= item.size
        run.depth -= item.depth
        if run.steps < 0 or run.depth < 0:
            raise LimitExceeded
        value = RULES[type(item)](item, my, target, run)
        run.depth += item.depth
        return value
    if type(item) is list:
        run.spend(len(item))
        return [each if type(each) in PLAIN else value_of(each, my, target, run) for each in item]
    if type(item) is ClassAd:
        nested = ClassAd(None, item.parent)
        nested._values, nested._spellings, nested._outer = item._values, item._spellings, (my, target)
        return nested
    return item  # type: ignore[no-any-return]


def locate(key: str, my: ClassAd, target: ClassAd | None) -> tuple[Any, ClassAd, ClassAd | None]:
    """What a name means in an ad or those around it (None if nothing), and the two sides it stands between."""
    while (item := my._find(key)) is None and my._outer is not None:
        my, target = my._outer
    return item, my, target


def _outermost(my: ClassAd, target: ClassAd | None) -> tuple[ClassAd, ClassAd | None]:
    while my._outer is not None:
        my, target = my._outer
    return my, target


def _facing(ad: ClassAd, my: ClassAd, target: ClassAd | None) -> ClassAd | None:
    """The target of an ad that an expression has got hold of."""
    my, target = _outermost(my, target)
    return my if ad is target else target


def attribute(key: str, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    """The value of `MY.key`."""
    item, home, facing = locate(key, my, target)
    if item is not None:
        return value_of(item, home, facing, run)
    if key == "currenttime":
        return int(run.now)
    if key in ("my", "self"):
        return my
    if key in ("root", "toplevel"):
        return home
    if key == "parent" and my._outer is not None:
        return my._outer[0]
    return facing if key == "target" and facing is not None else UNDEFINED


def bare_name(key: str, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    """The value of an unscoped name: my attribute, or failing that the target's."""
    item = my._find(key)
    if item is not None:
        return value_of(item, my, target, run)
    if target is not None and my._outer is None and key != "currenttime":
        item = target._find(key)
        if item is not None:
            return value_of(item, target, my, run)
    return attribute(key, my, target, run)


def target_attribute(key: str, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    """The value of `TARGET.key`."""
    my, target = _outermost(my, target)
    return UNDEFINED if target is None else attribute(key, target, my, run)


def _reference(node: Reference, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    if node.absolute:
        return attribute(node.key, *_outermost(my, target), run)
    return bare_name(node.key, my, target, run)


def _select(node: Select, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    if node.side:
        return (attribute if node.side == "my" else target_attribute)(node.key, my, target, run)
    return _member(RULES[type(node.base)](node.base, my, target, run), node.key, my, target, run)


def _member(base: Value, key: str, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    if isinstance(base, ClassAd):
        return attribute(key, base, _facing(base, my, target), run)
    if isinstance(base, list):
        run.spend(len(base))
        return [_member(each, key, my, target, run) for each in base]
    return UNDEFINED if base is UNDEFINED else ERROR


def _subscript(node: Subscript, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    base = RULES[type(node.base)](node.base, my, target, run)
    index = RULES[type(node.index)](node.index, my, target, run)
    if isinstance(base, list) and type(index) is int:
        return base[index] if 0 <= index < len(base) else ERROR
    if isinstance(base, ClassAd) and type(index) is str:
        run.pay_for(index)
        return _member(base, fold(index), my, target, run)
    return UNDEFINED if ERROR not in (base, index) and UNDEFINED in (base, index) else ERROR


def _chain(node: Chain, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    if node.operators[0] in ("&&", "||"):
        decisive = node.operators[0] == "||"
        result: Value = not decisive
        for operand in node.operands:
            value = truth(RULES[type(operand)](operand, my, target, run))
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = UNDEFINED
        return result
    operands = iter(node.operands)
    first = next(operands)
    result = RULES[type(first)](first, my, target, run)
    for operator, operand in zip(node.operators, operands, strict=True):
        value = RULES[type(operand)](operand, my, target, run)
        if type(value) is str:
            run.pay_for(result)
            run.pay_for(value)
        result = BINARY[operator](result, value)
    return result


def _choice(node: Expr, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    condition, then, otherwise = node.children
    value = truth(RULES[type(condition)](condition, my, target, run))
    if type(value) is not bool:
        return value
    branch = then if value else otherwise
    return RULES[type(branch)](branch, my, target, run)


def _elvis(node: Elvis, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    value = RULES[type(node.preferred)](node.preferred, my, target, run)
    return RULES[type(node.fallback)](node.fallback, my, target, run) if value is UNDEFINED else value


def is_choice(node: Expr) -> bool:
    """Whether the node's three children are a condition and two branches."""
    if isinstance(node, Call):
        return node.key == "ifthenelse" and len(node.arguments) == 3
    return isinstance(node, Conditional)


def _call(node: Call, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    if is_choice(node):
        return _choice(node, my, target, run)
    function = functions.find(node.key)
    if function is None or not function.least <= len(node.arguments) <= function.most:
        return ERROR
    if function.takes == "expressions":
        return function.body(my, target, run, *node.arguments)
    values = []
    for argument in node.arguments:
        values.append(RULES[type(argument)](argument, my, target, run))
    return function.apply(run, values)


def _record(node: Record, my: ClassAd, target: ClassAd | None, run: Run) -> Value:
    run.spend(node.size * node.depth)
    nested = ClassAd(dict(zip(node.names, node.values, strict=True)))
    nested._outer = my, target
    return nested


RULES: Final[dict[type, Callable[[Any, ClassAd, ClassAd | None, Run], Value]]] = {
    Literal: lambda node, my, target, run: node.value,
    Reference: _reference,
    Select: _select,
    Subscript: _subscript,
    Unary: lambda node, *where: UNARY[node.operator](RULES[type(node.operand)](node.operand, *where)),
    Chain: _chain,
    Conditional: _choice,
    Elvis: _elvis,
    Brackets: lambda node, my, target, run: RULES[type(node.inner)](node.inner, my, target, run),
    Call: _call,
    ListOf: lambda node, my, target, run: [RULES[type(item)](item, my, target, run) for item in node.items],
    Record: _record,
}
