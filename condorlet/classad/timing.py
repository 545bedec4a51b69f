"""Works out when an expression's truth can next change as time passes.

From a given second, each node is either a constant or monotonic: a number that only rises or only falls.
Comparing a monotonic number gives a constant, which holds until the second at which the comparison flips.
The earliest such second ends the interval. If the truth is the same there, the next interval is examined.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from condorlet.classad import functions
from condorlet.classad.ad import ClassAd
from condorlet.classad.evaluator import NO_AD, binary, interpret, value_of
from condorlet.classad.limits import LIMIT_ERRORS
from condorlet.classad.operators import BINARY, UNARY, truth
from condorlet.classad.state import EvalState
from condorlet.classad.tree import (
    Brackets,
    Chain,
    Elvis,
    Expr,
    FunctionCall,
    ListOf,
    Reference,
    Select,
    Unary,
    is_choice,
)
from condorlet.classad.values import ERROR, UNDEFINED, RelTime, Value

_END_OF_TIME: Final = 1 << 38
"""The second, in about the year 10,000, after which a change counts as never."""
_LARGEST: Final = 1 << 62
_MAX_INTERVALS: Final = 64
_COMPARISONS: Final = ("==", "!=", "=?=", "=!=", "<", "<=", ">", ">=")
_ORDER_KEEPING: Final = ("int", "real", "floor", "ceil", "ceiling", "round")
_TYPE_TESTS: Final = ("isundefined", "iserror", "isinteger", "isreal", "isstring", "isboolean")
_NUMBER: Final = (int, float, bool)


class _Unpredictable(Exception):
    pass


class _Monotonic(NamedTuple):
    at: Callable[[int], Any]
    direction: int
    cost: int
    slope: int | None = None
    """The change per second, if the value is an integer that changes at a constant rate."""


_CLOCK: Final = _Monotonic(lambda second: second, 1, 1, 1)


def next_change(expr: Value | Expr, my: ClassAd | None, target: ClassAd | None, now: float) -> float | None:
    """The earliest whole second after `now` at which the value may turn true, false, undefined or error.

    The answer holds while no attribute changes. It is math.inf for never, and None if it cannot be predicted.

    The answer is never late. It is exact when the clock is added to, multiplied or divided by values that
    do not depend on time, and then compared, through any attributes and logic. It also follows int, real,
    floor, ceiling, round, min and max. For `time() % 60` or `random()` it gives None.
    """
    my = NO_AD if my is None else my
    state = EvalState(now)
    current = truth(interpret(expr, "", my, target, state))
    if not state.volatile or state.steps < 0:  # past the step limit, it is not worth a timer
        return math.inf
    if not isinstance(expr, Expr):
        return None
    first = second = int(now)
    state.restart_with_full_limits()
    for _ in range(_MAX_INTERVALS):
        interval = _Interval(second, state)
        try:
            if interval.truth(expr, my, target) is not current:
                break
        except (_Unpredictable, *LIMIT_ERRORS):
            break
        if interval.end >= _END_OF_TIME:
            return math.inf
        second = interval.end
    return None if second == first else float(second)


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _require_in_range(value: Any) -> None:
    if type(value) not in _NUMBER or not abs(value) < _LARGEST:
        raise _Unpredictable


def _as_monotonic(term: Any) -> _Monotonic:
    if isinstance(term, _Monotonic):
        return term
    return _Monotonic(lambda second: term, 0, 1, None if type(term) is float else 0)


class _Interval:
    """Evaluates nodes at second `start`, and brings `end` forward to when any constant may change."""

    def __init__(self, start: int, state: EvalState) -> None:
        self._start = start
        self._state = state
        self.end = _END_OF_TIME
        state.set_time(start)

    def truth(self, node: Expr, my: ClassAd, target: ClassAd | None) -> Value:
        return self._truth_of(self._term(node, my, target))

    def _truth_of(self, term: Any) -> Value:
        return self._binary("!=", term, 0) if isinstance(term, _Monotonic) else truth(term)

    def _term(self, node: Expr, my: ClassAd, target: ClassAd | None) -> Any:
        self._state.charge(4)
        if is_choice(node):
            condition = self.truth(node.children[0], my, target)
            if type(condition) is not bool:
                return condition
            return self._term(node.children[1 if condition else 2], my, target)
        match node:
            case Brackets():
                return self._term(node.inner, my, target)
            case Reference(absolute=False) | Select(side="my" | "target"):
                return self._name(node, my, target)
            case Chain() if node.operators[0] in ("&&", "||"):
                return self._logic(node, my, target)
            case Chain():
                result = self._term(node.operands[0], my, target)
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    result = self._binary(operator, result, self._term(operand, my, target))
                return result
            case Unary():
                return self._unary(node.operator, self._term(node.operand, my, target))
            case Elvis():
                result = self._term(node.preferred, my, target)
                return self._term(node.fallback, my, target) if result is UNDEFINED else result
            case FunctionCall():
                return self._call(node, my, target)
        return self._time_independent(lambda: value_of(node, "", my, target, self._state))

    def _time_independent(self, work: Callable[[], Value]) -> Value:
        """The result of something that is not analysed, provided that it does not look at the clock."""
        self._state.volatile = False
        value = work()
        if self._state.volatile:
            raise _Unpredictable
        return value

    def _name(self, node: Reference | Select, my: ClassAd, target: ClassAd | None) -> Any:
        places: list[tuple[ClassAd | None, ClassAd | None]] = []
        if node.side != "target":
            places.append((my, target))
        if node.side != "my":
            places.append((target, my))
        for holder, opposite in places:
            item = None if holder is None else holder._find(node.key)
            if holder is not None and isinstance(item, Expr):
                return self._follow(item, node.key, holder, opposite)
            if item is not None or holder is None or holder._outer is not None:
                break
            if node.key == "currenttime":
                return _CLOCK
        return self._time_independent(lambda: value_of(node, "", my, target, self._state))

    def _follow(self, expr: Expr, key: str, my: ClassAd, target: ClassAd | None) -> Any:
        active, mark = self._state.active, (id(my._values), key)
        assert active is not None
        if mark in active:
            return UNDEFINED
        active.add(mark)
        term = self._term(expr, my, target)
        active.remove(mark)
        return term

    def _logic(self, node: Chain, my: ClassAd, target: ClassAd | None) -> Value:
        decisive = node.operators[0] == "||"
        result: Value = not decisive
        for operand in node.operands:
            value = self.truth(operand, my, target)
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = UNDEFINED
        return result

    def _unary(self, operator: str, term: Any) -> Any:
        if operator == "!":
            return UNARY["!"](self._truth_of(term))
        if not isinstance(term, _Monotonic):
            return UNARY[operator](term)
        if operator == "~":
            raise _Unpredictable
        return self._binary(operator, 0, term)

    def _call(self, node: FunctionCall, my: ClassAd, target: ClassAd | None) -> Any:
        function = functions.find(node.key)
        if function is None or not function.least <= len(node.arguments) <= function.most:
            return ERROR
        if node.key == "time":
            return _CLOCK
        if node.key == "debug":
            return self._term(node.arguments[0], my, target)
        if function.takes == "expressions":
            return self._time_independent(lambda: value_of(node, "", my, target, self._state))
        if node.key in ("min", "max") and isinstance(node.arguments[0], ListOf):
            return self._extreme(
                function.body, [self._term(item, my, target) for item in node.arguments[0].items]
            )
        terms = [self._term(argument, my, target) for argument in node.arguments]
        if not any(isinstance(term, _Monotonic) for term in terms):
            return self._time_independent(lambda: function.apply(self._state, terms))
        if node.key in _TYPE_TESTS:
            return function.body(terms[0].at(self._start))
        if node.key not in _ORDER_KEEPING:
            raise _Unpredictable
        [inner] = terms
        return self._checked(
            _Monotonic(lambda second: function.body(inner.at(second)), inner.direction, inner.cost + 2)
        )

    def _extreme(self, choose: Callable[[list[Value]], Value], terms: list[Any]) -> Any:
        parts = [_as_monotonic(term) for term in terms]
        directions = {part.direction for part in parts} - {0}
        if len(directions) > 1:
            raise _Unpredictable

        def at(second: int) -> Value:
            return choose([part.at(second) for part in parts])

        if not directions or at(self._start) is ERROR:
            return at(self._start)
        if any(type(term) is bool for term in terms):
            raise _Unpredictable
        return self._checked(_Monotonic(at, directions.pop(), 2 + sum(part.cost for part in parts)))

    def _binary(self, operator: str, left: Any, right: Any) -> Any:
        if not isinstance(left, _Monotonic) and not isinstance(right, _Monotonic):
            return binary(operator, left, right, self._state)
        first, second = _as_monotonic(left), _as_monotonic(right)
        self._state.charge(first.cost + second.cost)
        a, b = first.at(self._start), second.at(self._start)
        if type(a) not in _NUMBER or type(b) not in _NUMBER:
            if RelTime in (type(a), type(b)):
                raise _Unpredictable
        elif operator in _COMPARISONS:
            self._end_when_order_changes(first, second)
        elif operator in ("+", "-", "*", "/"):
            return self._arithmetic(operator, first, second)
        else:
            raise _Unpredictable
        return BINARY[operator](a, b)

    def _arithmetic(self, operator: str, left: _Monotonic, right: _Monotonic) -> Any:
        a, b = left.at(self._start), right.at(self._start)
        if operator == "/" and right.direction:
            self._end_when_order_changes(right, _as_monotonic(0))
        if operator == "/" and b == 0:
            if type(a) is not float and type(b) is not float:
                return ERROR
            # Only the dividend's sign matters: HTCondor gives error, NaN or minus infinity.
            self._end_when_order_changes(left, _as_monotonic(0))
            if right.direction:
                self.end = self._start + 1
            return BINARY["/"](a, b)
        slope = None
        if operator in "+-":
            sign = 1 if operator == "+" else -1
            directions = {left.direction, sign * right.direction}
            if left.slope is not None and right.slope is not None:
                slope = left.slope + sign * right.slope
        elif left.direction and right.direction:
            raise _Unpredictable
        else:
            turn = -1 if operator == "/" else 1
            directions = {left.direction * _sign(b), turn * right.direction * _sign(a)}
            if operator == "*" and left.slope is not None and right.slope is not None:
                slope = left.slope * b + right.slope * a
        if slope is None:
            return self._nonlinear(operator, left, right, directions)
        value = a + b if operator == "+" else a - b if operator == "-" else a * b
        if abs(value) + abs(slope) * (self.end - self._start) >= _LARGEST:
            raise _Unpredictable
        origin = value - slope * self._start
        return _Monotonic(lambda second: origin + slope * second, _sign(slope), 1, slope) if slope else value

    def _nonlinear(self, operator: str, left: _Monotonic, right: _Monotonic, directions: set[int]) -> Any:
        """Arithmetic whose result does not change by a whole number each second."""
        if {-1, 1} <= directions:
            raise _Unpredictable
        if not any(directions):
            # The result is a zero, but its sign follows the operands' and shows if it is divided by.
            self._end_when_order_changes(left, _as_monotonic(0))
            self._end_when_order_changes(right, _as_monotonic(0))
        apply = BINARY[operator]
        for second in (self._start, self.end - 1):
            # In reals, where an overflow cannot hide by wrapping round.
            _require_in_range(apply(float(left.at(second)), float(right.at(second))))
        cost = left.cost + right.cost + 1
        return self._checked(_Monotonic(lambda at: apply(left.at(at), right.at(at)), sum(directions), cost))

    def _checked(self, term: _Monotonic) -> Any:
        """The term, if it is a number that overflows nowhere in the interval; its value if constant."""
        self._state.charge(4 * term.cost)
        _require_in_range(term.at(self._start))
        _require_in_range(term.at(self.end - 1))
        return term if term.direction else term.at(self._start)

    def _end_when_order_changes(self, left: _Monotonic, right: _Monotonic) -> None:
        """End the interval when `left` next moves between below, equal to and above `right`."""
        start = self._start
        if left.slope is not None and right.slope is not None:
            gap, closing = right.at(start) - left.at(start), left.slope - right.slope
            if closing and gap * closing >= 0:
                self.end = min(self.end, start + max(1, -(-abs(gap) // abs(closing))))
            return
        if left.direction and left.direction == right.direction:
            raise _Unpredictable

        def order(second: int) -> tuple[Value, Value]:
            a, b = left.at(second), right.at(second)
            return BINARY["<"](a, b), BINARY[">"](a, b)

        before = order(start)
        if order(self.end - 1) != before:
            self._state.charge(40 * (left.cost + right.cost))
            self.end = start + bisect_left(range(start, self.end), True, key=lambda at: order(at) != before)
