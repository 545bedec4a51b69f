"""When an expression's truth can next change as time passes.

From a given second, each node is either steady, a plain value, or Moving, a number that only rises or only
falls. Comparing a moving number gives a steady result, good until the second at which the comparison tips.
The earliest such second ends the stretch. If the truth is still the same there, the next stretch is examined.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from condorlet.classad import functions
from condorlet.classad.ad import ClassAd
from condorlet.classad.evaluator import NO_AD, binary, finish, value_of
from condorlet.classad.limits import PAST_A_LIMIT
from condorlet.classad.operators import BINARY, UNARY, truth
from condorlet.classad.run import Run
from condorlet.classad.tree import (
    Brackets,
    Call,
    Chain,
    Elvis,
    Expr,
    ListOf,
    Reference,
    Select,
    Unary,
    is_choice,
)
from condorlet.classad.values import ERROR, UNDEFINED, RelTime, Value

_END_OF_TIME: Final = 1 << 38
"""About the year 10,000. What happens later counts as never."""
_LARGEST: Final = 1 << 62
_MAX_STRETCHES: Final = 64
_COMPARISONS: Final = ("==", "!=", "=?=", "=!=", "<", "<=", ">", ">=")
_ORDER_KEEPING: Final = ("int", "real", "floor", "ceil", "ceiling", "round")
_TYPE_TESTS: Final = ("isundefined", "iserror", "isinteger", "isreal", "isstring", "isboolean")
_NUMBER: Final = (int, float, bool)


class _CannotTell(Exception):
    pass


class _Moving(NamedTuple):
    at: Callable[[int], Any]
    direction: int
    cost: int
    slope: int | None = None
    """Set if the value is an integer that changes by exactly this much each second."""


_CLOCK: Final = _Moving(lambda second: second, 1, 1, 1)


def next_change(expr: Value | Expr, my: ClassAd | None, target: ClassAd | None, now: float) -> float | None:
    """The earliest whole second after `now` at which the value may turn true, false, undefined or error.

    Holds while no attribute changes. math.inf if that is never; None if there is no telling.

    It is never late. It is exact when the clock is added to, multiplied or divided by values that do not
    depend on time, and then compared, through any attributes and logic. It also follows int, real, floor,
    ceiling, round, min and max. For `time() % 60` or `random()` it gives None.
    """
    my = NO_AD if my is None else my
    run = Run(now)
    current = truth(finish(expr, "", my, target, run))
    if not run.volatile or run.steps < 0:  # one that has run away is not worth waking for
        return math.inf
    if not isinstance(expr, Expr):
        return None
    first = second = int(now)
    run.restart_carefully()
    for _ in range(_MAX_STRETCHES):
        stretch = _Stretch(second, run)
        try:
            if stretch.truth(expr, my, target) is not current:
                break
        except (_CannotTell, *PAST_A_LIMIT):
            break
        if stretch.end >= _END_OF_TIME:
            return math.inf
        second = stretch.end
    return None if second == first else float(second)


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _require_in_range(value: Any) -> None:
    if type(value) not in _NUMBER or not abs(value) < _LARGEST:
        raise _CannotTell


def _as_moving(term: Any) -> _Moving:
    if isinstance(term, _Moving):
        return term
    return _Moving(lambda second: term, 0, 1, None if type(term) is float else 0)


class _Stretch:
    """Works out nodes at second `start`, and brings `end` forward to when any steady result may change."""

    def __init__(self, start: int, run: Run) -> None:
        self._start = start
        self._run = run
        self.end = _END_OF_TIME
        run.move_to(start)

    def truth(self, node: Expr, my: ClassAd, target: ClassAd | None) -> Value:
        return self._truth_of(self._term(node, my, target))

    def _truth_of(self, term: Any) -> Value:
        return self._binary("!=", term, 0) if isinstance(term, _Moving) else truth(term)

    def _term(self, node: Expr, my: ClassAd, target: ClassAd | None) -> Any:
        self._run.spend(4)
        if is_choice(node):
            condition = self.truth(node.children[0], my, target)
            if type(condition) is not bool:
                return condition
            return self._term(node.children[1 if condition else 2], my, target)
        match node:
            case Brackets():
                return self._term(node.inner, my, target)
            case Reference(absolute=False):
                return self._name(node, "", my, target)
            case Select() if node.side:
                return self._name(node, node.side, my, target)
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
            case Call():
                return self._call(node, my, target)
        return self._steady(lambda: value_of(node, "", my, target, self._run))

    def _steady(self, work: Callable[[], Value]) -> Value:
        """The result of something that is not analysed, provided that it does not look at the clock."""
        self._run.volatile = False
        value = work()
        if self._run.volatile:
            raise _CannotTell
        return value

    def _name(self, node: Reference | Select, side: str, my: ClassAd, target: ClassAd | None) -> Any:
        places: list[tuple[ClassAd | None, ClassAd | None]] = [] if side == "target" else [(my, target)]
        if side != "my":
            places.append((target, my))
        for home, facing in places:
            item = None if home is None else home._find(node.key)
            if home is not None and isinstance(item, Expr):
                return self._follow(item, node.key, home, facing)
            if item is not None or home is None or home._outer is not None:
                break
            if node.key == "currenttime":
                return _CLOCK
        return self._steady(lambda: value_of(node, "", my, target, self._run))

    def _follow(self, expr: Expr, key: str, my: ClassAd, target: ClassAd | None) -> Any:
        active, mark = self._run.active, (id(my._values), key)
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
        if not isinstance(term, _Moving):
            return UNARY[operator](term)
        if operator == "~":
            raise _CannotTell
        return self._binary(operator, 0, term)

    def _call(self, node: Call, my: ClassAd, target: ClassAd | None) -> Any:
        function = functions.find(node.key)
        if function is None or not function.least <= len(node.arguments) <= function.most:
            return ERROR
        if node.key == "time":
            return _CLOCK
        if node.key == "debug":
            return self._term(node.arguments[0], my, target)
        if function.takes == "expressions":
            return self._steady(lambda: value_of(node, "", my, target, self._run))
        if node.key in ("min", "max") and isinstance(node.arguments[0], ListOf):
            return self._extreme(
                function.body, [self._term(item, my, target) for item in node.arguments[0].items]
            )
        terms = [self._term(argument, my, target) for argument in node.arguments]
        if not any(isinstance(term, _Moving) for term in terms):
            return self._steady(lambda: function.apply(self._run, terms))
        if node.key in _TYPE_TESTS:
            return function.body(terms[0].at(self._start))
        if node.key not in _ORDER_KEEPING:
            raise _CannotTell
        [inner] = terms
        return self._checked(
            _Moving(lambda second: function.body(inner.at(second)), inner.direction, inner.cost + 2)
        )

    def _extreme(self, choose: Callable[[list[Value]], Value], terms: list[Any]) -> Any:
        parts = [_as_moving(term) for term in terms]
        directions = {part.direction for part in parts} - {0}
        if len(directions) > 1:
            raise _CannotTell

        def at(second: int) -> Value:
            return choose([part.at(second) for part in parts])

        if not directions or at(self._start) is ERROR:
            return at(self._start)
        if any(type(term) is bool for term in terms):
            raise _CannotTell
        return self._checked(_Moving(at, directions.pop(), 2 + sum(part.cost for part in parts)))

    def _binary(self, operator: str, left: Any, right: Any) -> Any:
        if not isinstance(left, _Moving) and not isinstance(right, _Moving):
            return binary(operator, left, right, self._run)
        first, second = _as_moving(left), _as_moving(right)
        self._run.spend(first.cost + second.cost)
        a, b = first.at(self._start), second.at(self._start)
        if type(a) not in _NUMBER or type(b) not in _NUMBER:
            if RelTime in (type(a), type(b)):
                raise _CannotTell
        elif operator in _COMPARISONS:
            self._end_when_order_changes(first, second)
        elif operator in ("+", "-", "*", "/"):
            return self._arithmetic(operator, first, second)
        else:
            raise _CannotTell
        return BINARY[operator](a, b)

    def _arithmetic(self, operator: str, left: _Moving, right: _Moving) -> Any:
        a, b = left.at(self._start), right.at(self._start)
        if operator == "/" and right.direction:
            self._end_when_order_changes(right, _as_moving(0))
        if operator == "/" and b == 0:
            if type(a) is not float and type(b) is not float:
                return ERROR
            # Only the dividend's sign matters: HTCondor gives error, NaN or minus infinity.
            self._end_when_order_changes(left, _as_moving(0))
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
            raise _CannotTell
        else:
            turn = -1 if operator == "/" else 1
            directions = {left.direction * _sign(b), turn * right.direction * _sign(a)}
            if operator == "*" and left.slope is not None and right.slope is not None:
                slope = left.slope * b + right.slope * a
        if slope is None:
            return self._curved(operator, left, right, directions)
        value = a + b if operator == "+" else a - b if operator == "-" else a * b
        if abs(value) + abs(slope) * (self.end - self._start) >= _LARGEST:
            raise _CannotTell
        origin = value - slope * self._start
        return _Moving(lambda second: origin + slope * second, _sign(slope), 1, slope) if slope else value

    def _curved(self, operator: str, left: _Moving, right: _Moving, directions: set[int]) -> Any:
        """Arithmetic whose result does not change by a whole number each second."""
        if {-1, 1} <= directions:
            raise _CannotTell
        if not any(directions):
            # The result is a zero, but its sign follows the operands' and shows if it is divided by.
            self._end_when_order_changes(left, _as_moving(0))
            self._end_when_order_changes(right, _as_moving(0))
        apply = BINARY[operator]
        for second in (self._start, self.end - 1):
            # In reals, where an overflow cannot hide by wrapping round.
            _require_in_range(apply(float(left.at(second)), float(right.at(second))))
        cost = left.cost + right.cost + 1
        return self._checked(_Moving(lambda at: apply(left.at(at), right.at(at)), sum(directions), cost))

    def _checked(self, term: _Moving) -> Any:
        """The term, if it is a number that overflows nowhere in the stretch; its value if it stands still."""
        self._run.spend(4 * term.cost)
        _require_in_range(term.at(self._start))
        _require_in_range(term.at(self.end - 1))
        return term if term.direction else term.at(self._start)

    def _end_when_order_changes(self, left: _Moving, right: _Moving) -> None:
        """End the stretch when `left` next moves between below, equal to and above `right`."""
        start = self._start
        if left.slope is not None and right.slope is not None:
            gap, closing = right.at(start) - left.at(start), left.slope - right.slope
            if closing and gap * closing >= 0:
                self.end = min(self.end, start + max(1, -(-abs(gap) // abs(closing))))
            return
        if left.direction and left.direction == right.direction:
            raise _CannotTell

        def order(second: int) -> tuple[Value, Value]:
            a, b = left.at(second), right.at(second)
            return BINARY["<"](a, b), BINARY[">"](a, b)

        before = order(start)
        if order(self.end - 1) != before:
            self._run.spend(40 * (left.cost + right.cost))
            self.end = start + bisect_left(range(start, self.end), True, key=lambda at: order(at) != before)
