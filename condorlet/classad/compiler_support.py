"""The functions that compiled expressions call, for the values that they do not handle in line.

Each function gives exactly what the evaluator would, or raises Fallback.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Final, NoReturn

from condorlet.classad.ad import HIDDEN, PLAIN, ClassAd
from condorlet.classad.evaluator import NO_TARGET, value_of
from condorlet.classad.limits import MAX_STEPS, PATTERN_SECONDS, STEPS_PER_PATTERN_CHARACTER, LimitExceeded
from condorlet.classad.operators import BINARY
from condorlet.classad.state import INITIAL_STEPS, EvalState
from condorlet.classad.tree import Expr, Literal
from condorlet.classad.values import UNDEFINED, Value

SHORT_STRING: Final = 256
"""The length below which comparing two strings is too little work to charge for."""
EXACT_LIMIT: Final = 2**53
"""The bound below which Python compares an integer with a real as HTCondor does, which converts it first."""
_STEPS_PER_MEMOIZED: Final = 250
_SECONDS_PER_STEP: Final = PATTERN_SECONDS / MAX_STEPS
_MAX_MEMOIZED_TEXT: Final = 2048
"""The most characters in the inputs and the result of one memoized call."""
_MEMOIZED_RESULTS: Final = 8192
"""The number of results that are kept, for all memoized subtrees together."""

Convert = Callable[[Value], object]
CountUse = Callable[[Expr, ClassAd, ClassAd], Callable[..., Value] | None]
"""Counts one use of an attribute's expression, and gives its compiled code once it has some."""


class Fallback(LimitExceeded):
    """Raised by compiled code that cannot handle these ads, so that the evaluator does."""


def fall_back() -> NoReturn:
    raise Fallback


class StepBudget:
    """The most steps that a compiled expression's own nodes cost, and how many share the rest."""

    __slots__ = ("cost", "shares")

    def __init__(self) -> None:
        self.cost = 0
        self.shares = 2  # to spare, so that a chain of single references ends well within MAX_DEPTH


class _NoNumber:
    """A stand-in for UNDEFINED among numbers, on which Python's own operators work."""

    def _compare(self, other: object) -> Any:
        return UNDEFINED

    def _combine(self, other: object) -> _NoNumber:
        return self

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _combine


NO_NUMBER: Final = _NoNumber()


def as_value(value: Value) -> Value:
    """A plain value or UNDEFINED. Lists and ads are left to the evaluator, which charges for them."""
    if type(value) in PLAIN or value is UNDEFINED:
        return value
    raise Fallback


def as_truth(value: Value) -> Value:
    if value is True or value is False or value is UNDEFINED:
        return value
    if type(value) is int or type(value) is float:
        return value != 0
    raise Fallback


def as_number(value: Value) -> float | _NoNumber:
    if (
        type(value) is int
        or (type(value) is float and -EXACT_LIMIT < value < EXACT_LIMIT)
        or type(value) is bool
    ):
        return value
    if value is UNDEFINED:
        return NO_NUMBER
    raise Fallback


def as_input(value: Value) -> object:
    """A value as a cache key. Python would take 1, 1.0 and true for the same, and 0.0 and -0.0."""
    return (value, repr(value)) if type(value) is bool or type(value) is float else value


def divide(left: Any, right: Any) -> object:
    if type(left) is type(right) is int and left >= 0 and right > 0:
        return left // right
    return NO_NUMBER if left is NO_NUMBER or right is NO_NUMBER else as_number(BINARY["/"](left, right))


def operate(operator: str, left: Value, right: Value) -> Value:
    if type(left) is str and type(right) is str and len(left) + len(right) >= 2 * SHORT_STRING:
        raise Fallback
    return as_value(BINARY[operator](left, right))


def attribute_reader(
    key: str, bare: bool, convert: Convert, budget: StepBudget, count_use: CountUse
) -> Callable[..., object]:
    """A function that gives an attribute's value, from what a dict lookup found, which may be nothing."""
    undefined, usual = convert(UNDEFINED), type(convert(1))

    def read(item: Any, holder: ClassAd, opposite: ClassAd, now: float, steps: int) -> object:
        if (item is None or item is HIDDEN) and (item := holder._find(key)) is None:
            if holder._outer is not None or opposite._outer is not None:
                raise Fallback
            if key == "currenttime":
                return convert(int(now))
            if not bare or (item := opposite._find(key)) is None:
                return undefined
            holder, opposite = opposite, holder
        if isinstance(item, Expr):
            compiled = item._compiled or count_use(item, holder, opposite) or fall_back()
            value = compiled(holder, opposite, now, (steps - budget.cost) // budget.shares)
            return value if type(value) is usual else convert(value)
        return convert(item) if type(item) in PLAIN or item is UNDEFINED else fall_back()

    return read


class _SubtreeState(EvalState):
    """The state for a subtree of compiled code, which must have no effects, as it may be evaluated again."""

    def random_source(self) -> NoReturn:
        raise Fallback


def _interpret(subtree: Expr, my: ClassAd, target: ClassAd | None, now: float, steps: int) -> Value:
    """The subtree's value, if the evaluator finds it within these steps and their share of pattern time."""
    state = _SubtreeState(now)
    state.steps = steps
    value = value_of(subtree, "", my, target, state)
    if PATTERN_SECONDS - state.pattern_seconds > steps * _SECONDS_PER_STEP:
        raise Fallback
    return value


def interpreted(subtree: Expr, convert: Convert, budget: StepBudget) -> Callable[..., object]:
    """A function that has the evaluator work out a subtree for which no code is generated."""

    def value(my: ClassAd, target: ClassAd, now: float, steps: int) -> object:
        share = min((steps - budget.cost) // budget.shares, INITIAL_STEPS)
        return convert(as_value(_interpret(subtree, my, None if target is NO_TARGET else target, now, share)))

    return value


def memoized(subtree: Expr, names: Sequence[tuple[str, str]], convert: Convert, budget: StepBudget) -> Any:
    """The subtree as a function of the attributes with these sides and keys, whose results are cached."""
    texts = [node.value for node in subtree.walk() if isinstance(node, Literal) and type(node.value) is str]
    # Any of the texts may be a pattern, which repeats may make twice its length.
    steps = _STEPS_PER_MEMOIZED + 2 * STEPS_PER_PATTERN_CHARACTER * min(
        sum(map(len, texts)), _MAX_MEMOIZED_TEXT
    )
    budget.cost += steps

    def value(inputs: tuple[Any, ...]) -> object:
        if (text := sum(len(item) for item in inputs if type(item) is str)) > _MAX_MEMOIZED_TEXT:
            raise Fallback
        my, target = ClassAd(), ClassAd()
        for (side, key), item in zip(names, inputs, strict=True):
            (target if side == "target" else my)._values[key] = item[0] if type(item) is tuple else item
        result = _interpret(subtree, my, target, 0, steps)
        if type(result) is str and text + len(result) > _MAX_MEMOIZED_TEXT:
            raise Fallback
        return convert(as_value(result))

    return partial(_cached, value)


@lru_cache(_MEMOIZED_RESULTS)
def _cached(function: Callable[[tuple[Any, ...]], object], *inputs: Any) -> object:
    return function(inputs)
