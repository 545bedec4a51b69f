"""What each operator makes of its operands' values."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Final

from condorlet.classad.ad import ClassAd
from condorlet.classad.values import (
    ERROR,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    RelTime,
    Value,
    to_bytes,
    truncate,
    wrap,
)

Binary = Callable[[Any, Any], Value]

_WHOLE: Final = (int, bool)
_NUMBER: Final = (int, float, bool)
_TIME: Final = (AbsTime, RelTime)


def truth(value: Value) -> Value:
    """True, False, UNDEFINED or ERROR: the value as a logical operator sees it."""
    if type(value) in _NUMBER:
        return value != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def _mismatch(left: Value, right: Value) -> Value:
    """As `wrong_type`, but quicker: matching often compares with an attribute that is undefined."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(compare: Callable[[Any, Any], bool]) -> Binary:
    def apply(left: Any, right: Any) -> Value:
        first, second = type(left), type(right)
        if first in _NUMBER and second in _NUMBER:
            if first is second or float not in (first, second):
                return compare(left, right)
            return compare(float(left), float(right))
        if first is str and second is str:
            if left.isascii() and right.isascii():
                return compare(left.lower(), right.lower())
            return compare(to_bytes(left).lower(), to_bytes(right).lower())
        if first is second and first in _TIME:
            return compare(left.seconds, right.seconds)
        return _mismatch(left, right)

    return apply


def _identical(left: Value, right: Value) -> Value:
    if type(left) is not type(right):
        return False
    return ERROR if isinstance(left, (list, ClassAd)) else left == right


def _not_identical(left: Value, right: Value) -> Value:
    same = _identical(left, right)
    return same if same is ERROR else not same


def _divide_whole(left: int, right: int) -> Value:
    if right == 0:
        return ERROR
    if left == INT_MIN and right == -1:
        return -INT_MIN - 1
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _remainder(left: int, right: int) -> Value:
    if right == 0:
        return ERROR
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


def divide_real(left: float, right: float) -> float:
    if right:
        return left / right
    return left * math.copysign(math.inf, right)


def _time_arithmetic(symbol: str, left: Any, right: Any) -> Value:
    kinds = type(left), type(right)
    if symbol in "+-":
        sign = 1 if symbol == "+" else -1
        if kinds == (AbsTime, RelTime):
            return AbsTime(wrap(left.seconds + sign * truncate(right.seconds)), left.offset)
        if kinds == (RelTime, RelTime) or (kinds == (AbsTime, AbsTime) and symbol == "-"):
            return RelTime(float(left.seconds + sign * right.seconds))
        if kinds == (RelTime, AbsTime) and symbol == "+":
            return _time_arithmetic(symbol, right, left)
    elif symbol in "*/" and kinds[0] is RelTime and kinds[1] in (int, float):
        return RelTime(left.seconds * right if symbol == "*" else divide_real(left.seconds, right))
    elif symbol == "*" and kinds[1] is RelTime and kinds[0] in (int, float):
        return RelTime(left * right.seconds)
    return _mismatch(left, right)


def _arithmetic(symbol: str, whole: Binary, real: Callable[[float, float], float] | None) -> Binary:
    def apply(left: Any, right: Any) -> Value:
        if type(left) in _WHOLE and type(right) in _WHOLE:
            result = whole(left, right)
            return wrap(result) if isinstance(result, int) else result
        if type(left) in _NUMBER and type(right) in _NUMBER:
            number = real(float(left), float(right)) if real else math.inf
            # HTCondor reports overflow upwards only.
            return ERROR if number == math.inf else number
        return _time_arithmetic(symbol, left, right)

    return apply


def _bitwise(combine: Callable[[int, int], int]) -> Binary:
    def apply(left: Any, right: Any) -> Value:
        if type(left) is int and type(right) is int:
            return wrap(combine(left, right))
        return _mismatch(left, right)

    return apply


def _shift_right(left: int, right: int) -> int:
    return left >> (right & 63 if left >= 0 else max(right, 0) if right < 64 else 63)


def _shift_right_unsigned(left: int, right: int) -> int:
    if left >= 0:
        return left >> (right & 63)
    return (left % (1 << 64)) >> 1 >> ((right - 1) & 63)


BINARY: Final[dict[str, Binary]] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": _identical,
    "=!=": _not_identical,
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", _divide_whole, divide_real),
    "%": _arithmetic("%", _remainder, None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda left, right: left << (right & 63)),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_right_unsigned),
}


def _negate(value: Any) -> Value:
    if type(value) is int:
        return wrap(-value)
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if type(value) is RelTime else _mismatch(value, value)


def _not(value: Value) -> Value:
    value = truth(value)
    return not value if type(value) is bool else value


UNARY: Final[dict[str, Callable[[Any], Value]]] = {
    "-": _negate,
    "+": lambda value: value if type(value) in (int, float, RelTime) else _mismatch(value, value),
    "!": _not,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
