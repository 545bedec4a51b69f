"""Type tests, conversions to numbers and booleans, and arithmetic."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, Final

from condorlet.classad.ad import ClassAd
from condorlet.classad.functions import builtin
from condorlet.classad.operators import BINARY, divide_real
from condorlet.classad.state import EvalState
from condorlet.classad.values import (
    ERROR,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    Value,
    truncate,
    wrap,
)

_C_NUMBER: Final = (
    r"(?ai)\s*+([-+]?(?:(0x(?:[0-9a-f]++\.?[0-9a-f]*+|\.[0-9a-f]++)(?:p[-+]?\d++)?)"
    r"|(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf|nan))"
)
_NEGLIGIBLE: Final = 1e-8

builtin("isUndefined")(lambda value: value is UNDEFINED)
builtin("isError")(lambda value: value is ERROR)
builtin("isString")(lambda value: type(value) is str)
builtin("isInteger")(lambda value: type(value) is int)
builtin("isReal")(lambda value: type(value) is float)
builtin("isBoolean")(lambda value: type(value) is bool)
builtin("isList")(lambda value: type(value) is list)
builtin("isClassAd")(lambda value: type(value) is ClassAd)
builtin("isAbsTime")(lambda value: type(value) is AbsTime)
builtin("isRelTime")(lambda value: type(value) is RelTime)
builtin("time", "state")(lambda state: state.clock())


def leading_number(text: str) -> float | None:
    """The number that the text starts with, as C's strtod reads it."""
    match = re.match(_C_NUMBER, text)
    if match is None:
        return None
    try:
        return float.fromhex(match[1]) if match[2] else float(match[1])
    except OverflowError:
        return -math.inf if match[1][0] == "-" else math.inf


@builtin("real")
def to_real(value: Value) -> float | Special:
    if isinstance(value, (int, float)):
        return float(value)
    if isinstance(value, str):
        number = leading_number(value)
        return ERROR if number is None else number
    if isinstance(value, (AbsTime, RelTime)):
        return float(truncate(value.seconds))
    return UNDEFINED if value is UNDEFINED else ERROR


@builtin("int")
def to_integer(value: Value) -> int | Special:
    if isinstance(value, int):
        return int(value)
    number = to_real(value)
    return number if isinstance(number, Special) else truncate(number)


@builtin("bool")
def _to_boolean(value: Value) -> Value:
    if isinstance(value, (int, float)):
        return value != 0
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), UNDEFINED)
    if isinstance(value, RelTime):
        return value.seconds != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def _rounding(how: Callable[[float], int]) -> Callable[[Value], Value]:
    def apply(value: Value) -> Value:
        if type(value) is int:
            return value
        number = to_real(value)
        if isinstance(number, Special):
            return ERROR
        return truncate(how(number)) if math.isfinite(number) else INT_MIN

    return apply


builtin("floor")(_rounding(math.floor))
builtin("ceiling")(builtin("ceil")(_rounding(math.ceil)))
builtin("round")(_rounding(round))


def _real_power(base: float, exponent: float) -> float:
    """C's pow, which gives infinity or NaN where Python's raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("pow")
def _power(base: Value, exponent: Value) -> Value:
    x, y = to_real(base), to_real(exponent)
    if isinstance(x, Special) or isinstance(y, Special):
        return ERROR
    result = _real_power(x, y)
    # HTCondor rounds by adding a half, which leaves a negative result one too high.
    return truncate(result + 0.5) if type(base) is int and type(exponent) is int and y >= 0 else result


@builtin("quantize")
def _quantize(value: Any, steps: Any) -> Value:
    number = to_real(value)
    if isinstance(number, Special):
        return ERROR
    step = steps
    if isinstance(steps, list):
        step = 0
        for step in steps:
            size = to_real(step)
            if isinstance(size, Special):
                return ERROR
            if size >= number:
                return step  # type: ignore[no-any-return]
    size = to_real(step)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= _NEGLIGIBLE:
        return value  # type: ignore[no-any-return]
    if type(value) is int and type(step) is int:
        return BINARY["*"](BINARY["/"](wrap(value + step - 1), step), step)
    count = divide_real(number, size)
    return (math.copysign(math.ceil(count), count) if math.isfinite(count) else count) * size


@builtin("random", "state")
def _random(state: EvalState, limit: Value = 1.0) -> Value:
    import random

    rng = state.random_source() or random
    if type(limit) is int and limit > 0:
        return rng.randrange(limit)
    return rng.random() * limit if type(limit) is float and limit > 0 else ERROR


def _fold_numbers(items: Value, combine: Callable[[Any, Any], Value], if_none: Value) -> Value:
    """Combine a list's numbers from the left, passing over undefined members."""
    if not isinstance(items, list):
        return UNDEFINED if items is UNDEFINED else ERROR
    result: Value | None = None
    for item in items:
        if isinstance(item, (int, float)):
            result = item if result is None else combine(result, item)
        elif item is not UNDEFINED:
            return ERROR
    return if_none if result is None else result


def _extreme(beats: str) -> Callable[[Value], Value]:
    def choose(best: Any, item: Any) -> Any:
        winner = item if BINARY[beats](item, best) else best
        return float(winner) if float in (type(best), type(item)) else int(winner)

    return lambda items: _fold_numbers(items, choose, UNDEFINED)


builtin("min")(_extreme("<"))
builtin("max")(_extreme(">"))


@builtin("sum")
def _sum(items: Value) -> Value:
    return _fold_numbers(items, BINARY["+"], 0)


@builtin("avg")
def _average(items: Value) -> Value:
    total = _sum(items)
    count = sum(item is not UNDEFINED for item in items) if isinstance(items, list) else 0
    return BINARY["/"](total, float(count)) if count else total
