"""Writes a run of `&&` or `||` terms as one Python expression, for ads like the samples.

Nearly all the work of evaluation is allowing for undefined, error and odd types. So guards first check that
each attribute has the type that it has in the samples, and then Python's own operators do. Where a guard
fails, the compiler's general code runs. As there, the user's text is only ever a numbered constant.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple

from condorlet.classad.ad import KEYS, PLAIN, SPELLINGS, ClassAd
from condorlet.classad.tree import (
    Brackets,
    Call,
    Chain,
    Conditional,
    Expr,
    ListOf,
    Literal,
    Reference,
    Select,
    Unary,
)
from condorlet.classad.values import Value

SHORT_STRING: Final = 256
_MAX_NODES: Final = 300
_MAX_DEPTH: Final = 24
_REMEMBERED: Final = 256
_COMPARISONS: Final = {operator: operator for operator in ("==", "!=", "<", "<=", ">", ">=")}
_ARITHMETIC: Final = frozenset(
    {"max", "min", "int", "real", "floor", "ceiling", "round", "pow", "quantize", "ifthenelse"}
)

Sides = tuple[str, str]
"""The variables that play my and target."""


class _Unfit(Exception):
    """This node needs the general code."""


class _Typed(NamedTuple):
    code: str
    kind: type
    short: bool = False
    """Whether it is a string known to be too short to charge for."""


class Shortcut:
    """`variable` names a new variable, and `constant` a value."""

    def __init__(
        self,
        samples: dict[str, ClassAd | None],
        variable: Callable[[], str],
        constant: Callable[[object], str],
    ) -> None:
        self._samples = samples
        self._variable = variable
        self._constant = constant
        self._room = _MAX_NODES
        self._known: dict[tuple[str, str], _Typed] = {}
        self.guards: list[str] = []
        self.opened: set[str] = set()

    def terms(self, operands: Sequence[Expr], sides: Sides) -> list[str]:
        """Code for as many of the first operands as fit. Each gives a bool, if all the guards hold."""
        terms = []
        for operand in operands:
            guards = len(self.guards)
            try:
                terms.append(self._boolean(operand, sides, 0))
            except _Unfit:
                del self.guards[guards:]
                break
        return terms

    def _boolean(self, node: Expr, sides: Sides, depth: int) -> str:
        code, kind, _ = self._write(node, sides, depth)
        if kind is not bool:
            raise _Unfit
        return code

    def _spend(self, depth: int) -> None:
        self._room -= 1
        if self._room < 0 or depth > _MAX_DEPTH:
            raise _Unfit

    def _write(self, node: Expr, sides: Sides, depth: int) -> _Typed:
        self._spend(depth := depth + 1)
        if name := _name(node):
            side, key = name
            theirs = side == "target" or (not side and self._lacks(key, sides[0]))
            return self._attribute(key, sides[::-1] if theirs else sides, depth)
        match node:
            case Literal() if type(node.value) in PLAIN:
                short = type(node.value) is str and len(node.value) < SHORT_STRING
                return _Typed(self._constant(node.value), type(node.value), short)
            case Brackets():
                return self._write(node.inner, sides, depth)
            case Unary(operator="!"):
                return _Typed(f"(not {self._boolean(node.operand, sides, depth)})", bool)
            case Chain() if node.operators[0] in ("&&", "||"):
                word = " and " if node.operators[0] == "&&" else " or "
                terms = [self._boolean(operand, sides, depth) for operand in node.operands]
                return _Typed(f"({word.join(terms)})", bool)
            case Chain() if len(node.operators) == 1 and node.operators[0] in _COMPARISONS:
                left, right = (self._write(operand, sides, depth) for operand in node.operands)
                return _Typed(_comparison(_COMPARISONS[node.operators[0]], left, right), bool)
        return self._formula(node, sides, depth)

    def _lacks(self, key: str, ad: str) -> bool:
        """Whether a bare name falls through to the target."""
        sample = self._samples[ad]
        if sample is None or sample._find(key) is not None or key == "currenttime":
            return False
        self.guards.append(f"{ad}._outer is None and {ad}._find({self._constant(key)}) is None")
        return True

    def _stored(self, key: str, ad: str) -> tuple[Any, str]:
        """What the sample holds, and the code that fetches it or raises KeyError."""
        sample = self._samples[ad]
        if sample is None:
            raise _Unfit
        self.opened.add(ad)
        # The very string that ads use, which a dict finds without comparing characters.
        name = self._constant(KEYS.get(SPELLINGS.get(key, key), key))
        if sample.parent is None and key in sample._values:
            return sample._values[key], f"{ad}_own[{name}]"
        return sample._find(key), f"({ad}_own[{name}] if {name} in {ad}_own else {ad}_shared[{name}])"

    def _attribute(self, key: str, sides: Sides, depth: int) -> _Typed:
        if (sides[0], key) not in self._known:
            expected, fetch = self._stored(key, sides[0])
            if isinstance(expected, Expr):
                self.guards.append(f"{fetch} is {self._constant(expected)}")
                return self._write(expected, sides, depth)
            self._known[sides[0], key] = self._guarded(fetch, expected)
        return self._known[sides[0], key]

    def _guarded(self, code: str, expected: object) -> _Typed:
        if type(expected) not in PLAIN:
            raise _Unfit
        variable = self._variable()
        self.guards.append(f"type({variable} := {code}) is {type(expected).__name__}")
        return _Typed(variable, type(expected))

    def _formula(self, node: Expr, sides: Sides, depth: int) -> _Typed:
        """Arithmetic on an ad's own integers, as requests are, is remembered by those integers."""
        inputs: dict[str, Any] = {}
        self._gather(node, sides[0], inputs, depth)
        fixed = {key: item for key, item in inputs.items() if isinstance(item, Expr)}
        keys = [key for key in inputs if key not in fixed]

        @lru_cache(_REMEMBERED)
        def value(*integers: int) -> Value:
            ad = ClassAd()
            ad._values = fixed | dict(zip(keys, integers, strict=True))
            return node.evaluate(ad)

        arguments = ", ".join(self._attribute(key, sides, depth).code for key in keys)
        return self._guarded(f"{self._constant(value)}({arguments})", value(*map(inputs.get, keys)))

    def _gather(self, node: Expr, ad: str, inputs: dict[str, Any], depth: int) -> None:
        self._spend(depth := depth + 1)
        if name := _name(node):
            if name[0] == "target":
                raise _Unfit
            stored, fetch = self._stored(name[1], ad)
            inputs[name[1]] = stored
            if isinstance(stored, Expr):
                self.guards.append(f"{fetch} is {self._constant(stored)}")
                self._gather(stored, ad, inputs, depth)
            elif type(stored) is not int:
                raise _Unfit
        elif isinstance(node, (Literal, Brackets, Chain, Unary, Conditional, ListOf)) or (
            isinstance(node, Call) and node.key in _ARITHMETIC
        ):
            for child in node.children:
                self._gather(child, ad, inputs, depth)
        else:
            raise _Unfit


def _name(node: Expr) -> tuple[str, str] | None:
    """The side and key of a plain reference. A bare name has no side."""
    match node:
        case Reference(absolute=False):
            return "", node.key
        case Select() if node.side:
            return node.side, node.key
    return None


def _comparison(operator: str, left: _Typed, right: _Typed) -> str:
    kinds = {left.kind, right.kind}
    if kinds <= {int, float}:
        # Python would compare an integer with a real exactly; HTCondor converts it first.
        first, second = (
            f"{side.code} + 0.0" if len(kinds) == 2 and side.kind is int else side.code
            for side in (left, right)
        )
        return f"({first} {operator} {second})"
    if kinds == {str} and operator in ("==", "!="):
        short = "" if left.short or right.short else f"len({right.code}) < {SHORT_STRING} and "
        equal = f"({short}{left.code} == {right.code} or binary('==', {left.code}, {right.code}, run))"
        return equal if operator == "==" else f"(not {equal})"
    raise _Unfit
