"""Turns values and trees back into text, as HTCondor prints them."""

from __future__ import annotations

import math
import re
from typing import Any, ClassVar, Final

from condorlet.classad.ad import ClassAd, literal
from condorlet.classad.parser import RESERVED
from condorlet.classad.tree import (
    PRECEDENCE,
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
)
from condorlet.classad.values import AbsTime, RelTime, Value, to_bytes

_PREFIX: Final = 11
_POSTFIX: Final = 12
_AD_STEP: Final = 4
_LIST_STEP: Final = 3
_ESCAPES: Final = dict(zip("\a\b\f\n\r\t\v\\'", "abfnrtv\\'", strict=True))


def unparse(item: Value | Expr) -> str:
    """The old dialect's text, as `condor_q -long` shows it. A str is quoted."""
    kind = type(item)
    if kind is int:
        return str(item)
    if kind is str:
        return '"' + item.replace('"', '\\"') + '"'  # type: ignore[union-attr]
    if kind is bool:
        return "true" if item else "false"
    if not isinstance(item, Expr):
        return OLD.text(item)
    if item._text is None:
        item._text = unparse(item.value) if isinstance(item, Literal) else OLD.text(item)
    return item._text


def short_real(number: float) -> str:
    text = f"{number:.16G}"
    return text + ".0" if text.lstrip("-").isdigit() else text


def _escape(match: re.Match[str]) -> str:
    if match[0] in _ESCAPES:
        return "\\" + _ESCAPES[match[0]]
    return "".join(f"\\{byte:03o}" for byte in to_bytes(match[0]))


def _binding(node: Expr) -> int:
    """How tightly the node's text holds together."""
    if isinstance(node, Chain):
        return PRECEDENCE[node.operators[0]]
    if isinstance(node, Conditional):
        return 0
    return _PREFIX if isinstance(node, (Unary, Elvis)) else _POSTFIX


class NewDialect:
    """Prints the new dialect. The other dialects override what differs."""

    _ESCAPED_IN_NAME = r"['\\]|[^ -~]"
    _WORDS: ClassVar = {"=?=": "is", "=!=": "isnt"}
    """The operators that are printed as words."""

    def string(self, text: str) -> str:
        return '"' + re.sub("[^ -~]", _escape, text.replace("\\", "\\\\").replace('"', '\\"')) + '"'

    def name(self, name: str) -> str:
        if name.isascii() and name.isidentifier() and name.lower() not in RESERVED:
            return name
        return "'" + re.sub(self._ESCAPED_IN_NAME, _escape, name) + "'"

    def real(self, number: float) -> str:
        return f"{number:.15E}" if number else f"{number:.1f}"

    def not_finite(self, number: float) -> str:
        return 'real("NaN")' if math.isnan(number) else f'real("{number:G}")'

    def ordered(self, pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """The order in which HTCondor keeps an ad's attributes."""
        return sorted(pairs, key=lambda pair: (len(pair[0]), pair[0].lower()))

    def constant(self, value: Value) -> str:
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, float):
            return self.real(value) if math.isfinite(value) else self.not_finite(value)
        if isinstance(value, (AbsTime, RelTime)):
            return f'{"absTime" if isinstance(value, AbsTime) else "relTime"}("{value.text()}")'
        return str(int(value)) if isinstance(value, int) and type(value) is not bool else str(value).lower()

    def text(self, item: Value | Expr, binding: int = 0) -> str:
        """The item's text, in brackets if it is a hand-built tree that binds less tightly than it must."""
        if not isinstance(item, Expr):
            return self.text(literal(item)) if isinstance(item, (list, ClassAd)) else self.constant(item)
        text = self._node(item)
        return f"({text})" if binding and _binding(item) < binding else text

    def _node(self, node: Expr) -> str:
        text = self.text
        match node:
            case Literal():
                return self.constant(node.value)
            case Reference():
                return "." * node.absolute + self.name(node.name)
            case Select():
                gap = " " * (isinstance(node.base, Literal) and isinstance(node.base.value, int))
                return f"{text(node.base, _POSTFIX)}{gap}.{self.name(node.name)}"
            case Brackets():
                return f"({text(node.inner)})"
            case Chain():
                level = PRECEDENCE[node.operators[0]]
                parts = [text(node.operands[0], level)]
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    parts += self._WORDS.get(operator, operator), text(operand, level + 1)
                return " ".join(parts)
            case FunctionCall():
                return f"{self.name(node.name)}({','.join(map(text, node.arguments))})"
            case Unary():
                return f" {node.operator}{text(node.operand, _PREFIX)}"
            case Conditional():
                return f"{text(node.condition, 1)} ? {text(node.then)} : {text(node.otherwise)}"
            case Elvis():
                binding = _POSTFIX if isinstance(node.fallback, Unary) else _PREFIX
                return f"{text(node.preferred, _POSTFIX)} ?: {text(node.fallback, binding)}"
            case Subscript():
                return f"{text(node.base, _POSTFIX)}[{text(node.index)}]"
            case ListOf():
                return "{ " + ",".join(map(text, node.items)) + " }"
        assert isinstance(node, Record)
        pairs = self.ordered(node.items())
        return "[ " + "; ".join([f"{self.name(name)} = {text(value)}" for name, value in pairs]) + " ]"


class IndentedDialect(NewDialect):
    """The new dialect with ads and lists spread over lines. An instance prints one item at a time."""

    def __init__(self) -> None:
        self._margin = 0

    def _node(self, node: Expr) -> str:
        if not isinstance(node, Record | ListOf):
            return super()._node(node)
        step = _AD_STEP if isinstance(node, Record) else _LIST_STEP
        outer = "\n" + " " * (self._margin + step)
        inner = outer + " " * step
        self._margin += 2 * step
        if isinstance(node, Record):
            pairs = self.ordered(node.items())
            body = "; ".join(f"{inner}{self.name(name)} = {self.text(value)}" for name, value in pairs)
            text = f"{outer}[{body}{outer}]"
        else:
            body = ",".join(inner + self.text(item) for item in node.items)
            text = f"{outer}{{{body}{outer}}}"
        self._margin -= 2 * step
        return text


class _OldDialect(NewDialect):
    _WORDS: ClassVar = {}

    def string(self, text: str) -> str:
        escaped = text.replace('"', '\\"')
        # Inside an expression, a final backslash would escape the closing quote.
        return f'substr("{escaped} ",0,-1)' if text.endswith("\\") else f'"{escaped}"'

    def real(self, number: float) -> str:
        return short_real(number)


class _StoredDialect(NewDialect):
    """The new dialect with nothing rounded, reordered or re-encoded."""

    _ESCAPED_IN_NAME = r"['\\\0-\x1f]"
    _WORDS: ClassVar = {}

    def string(self, text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    def real(self, number: float) -> str:
        return repr(number)

    def constant(self, value: Value) -> str:
        if isinstance(value, AbsTime):
            return f"absTime({value.seconds},{value.offset})"
        if isinstance(value, RelTime):
            return f"relTime({self.constant(value.seconds)})"
        return super().constant(value)

    def not_finite(self, number: float) -> str:
        return super().not_finite(number) if math.isnan(number) else repr(number).replace("inf", "1e999")

    def ordered(self, pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return pairs


NEW: Final = NewDialect()
OLD: Final = _OldDialect()
STORED: Final = _StoredDialect()
