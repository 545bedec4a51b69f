"""Functions that make, cut and compare strings. As in HTCondor, they count bytes and know ASCII case only."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import compress, count, dropwhile, groupby

from condorlet.classad.ad import ClassAd
from condorlet.classad.functions import builtin
from condorlet.classad.printer import NEW, NewDialect
from condorlet.classad.state import EvalState
from condorlet.classad.tree import Expr, Literal
from condorlet.classad.values import (
    ERROR,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    Value,
    fold,
    from_bytes,
    rejoined,
    to_bytes,
)


def source_text(state: EvalState, item: Value | Expr, dialect: NewDialect = NEW) -> str:
    """An item's text, charged for in advance: a short list may hold one huge string many times."""
    pending: list[object] = [item]
    while pending:
        part = pending.pop()
        state.charge(4)
        if isinstance(part, str):
            state.charge(len(part) // 32 if part.isascii() and part.isprintable() else len(part))
        elif isinstance(part, list):
            pending += part
        elif isinstance(part, ClassAd):
            pending += [each for pair in part.items() for each in pair]
        elif isinstance(part, Literal):
            pending.append(part.value)
        elif isinstance(part, Expr):
            pending += [*part.children, getattr(part, "name", ""), *getattr(part, "names", ())]
    return dialect.text(item)


@builtin("string", "state")
def to_string(state: EvalState, value: Value) -> str | Special:
    if isinstance(value, (str, Special)):
        return value
    if isinstance(value, (AbsTime, RelTime)):
        return value.text()
    if isinstance(value, list) and state.written_lists and id(value) in state.written_lists:
        return source_text(state, state.written_lists[id(value)][0])
    return source_text(state, value) if isinstance(value, (list, ClassAd)) else NEW.constant(value)


@builtin("strcat", "state")
def _concatenate(state: EvalState, *values: Value) -> Value:
    parts = []
    for value in values:
        text = to_string(state, value)
        if isinstance(text, Special):
            return text
        parts.append(text)
    return _joined(state, "", parts)


def _joined(state: EvalState, separator: str, parts: list[str]) -> str:
    state.charge_for_text(sum(map(len, parts)) + len(separator) * max(len(parts) - 1, 0))
    return rejoined(separator.join(parts))


@builtin("join", "state")
def _join(state: EvalState, separator: Value = "", *values: Value) -> Value:
    items = list(values)
    if not values and isinstance(separator, list):
        items = separator
        separator = ""
    elif len(values) == 1 and isinstance(values[0], list):
        items = values[0]
    between = to_string(state, separator)
    texts = [to_string(state, item) for item in items]
    if between is ERROR or ERROR in texts:
        return ERROR
    parts = [text for text in texts if isinstance(text, str)]
    if not parts and (texts or between is UNDEFINED):
        return UNDEFINED
    return _joined(state, between if isinstance(between, str) else "", list(dropwhile(operator.not_, parts)))


@builtin("toLower", "state")
def _to_lower(state: EvalState, value: Value) -> Value:
    text = to_string(state, value)
    return fold(text) if isinstance(text, str) else text


@builtin("toUpper", "state")
def _to_upper(state: EvalState, value: Value) -> Value:
    text = to_string(state, value)
    return from_bytes(to_bytes(text).upper()) if isinstance(text, str) else text


@builtin("size", "state")
def _size(state: EvalState, value: Value) -> Value:
    if isinstance(value, str):
        return len(to_bytes(value))
    if isinstance(value, ClassAd):
        state.charge(attributes := len(value))
        return attributes
    return len(value) if isinstance(value, list) else UNDEFINED if value is UNDEFINED else ERROR


@builtin("substr")
def _substring(text: Value, offset: Value, length: Value | None = None) -> Value:
    if UNDEFINED in (text, offset, length):
        return UNDEFINED
    if not isinstance(text, str) or type(offset) is not int or not (length is None or type(length) is int):
        return ERROR
    return from_bytes(to_bytes(text)[offset:][:length])


def _order(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def _version_order(left: bytes, right: bytes) -> int:
    """Compare versions by their bytes, except that digits count as a number and leading zeros lower it."""
    differs = next(compress(count(), map(operator.ne, left, right)), min(len(left), len(right)))
    start = len(left[:differs].rstrip(b"0123456789"))
    a, b = (text[start : len(text) - len(text[start:].lstrip(b"0123456789"))] for text in (left, right))
    if a and b:
        zeros_a, zeros_b = (len(digits) - max(len(digits.lstrip(b"0")), 1) for digits in (a, b))
        if zeros_a != zeros_b:
            return zeros_b - zeros_a
        if not zeros_a and len(a) != len(b):
            return len(a) - len(b)
    x, y = (int.from_bytes(text[differs : differs + 1], signed=True) for text in (left, right))
    return x - y


def _comparer(order: Callable[[bytes, bytes], Value]) -> Callable[[EvalState, Value, Value], Value]:
    def compare(state: EvalState, left: Value, right: Value) -> Value:
        a, b = to_string(state, left), to_string(state, right)
        if isinstance(a, str) and isinstance(b, str):
            state.charge(min(len(a), len(b)) // 8)
            return order(to_bytes(a), to_bytes(b))
        return UNDEFINED if UNDEFINED in (a, b) else ERROR

    return compare


def _version_test(holds: Callable[[int, int], bool]) -> Callable[[EvalState, Value, Value], Value]:
    return _comparer(lambda left, right: holds(_version_order(left, right), 0))


builtin("strcmp", "state")(_comparer(_order))
builtin("stricmp", "state")(_comparer(lambda left, right: _order(left.lower(), right.lower())))
builtin("versioncmp", "state")(_comparer(_version_order))
builtin("versionGT", "state")(_version_test(operator.gt))
builtin("versionGE", "state")(_version_test(operator.ge))
builtin("versionLT", "state")(_version_test(operator.lt))
builtin("versionEQ", "state")(_version_test(operator.eq))
_version_at_most = builtin("versionLE", "state")(_version_test(operator.le))


@builtin("version_in_range", "state")
def _version_in_range(state: EvalState, version: Value, lowest: Value, highest: Value) -> Value:
    if UNDEFINED in (lowest, highest):
        return UNDEFINED
    if isinstance(version, Special) or ERROR in (lowest, highest):
        return ERROR
    return _version_at_most(state, lowest, version) and _version_at_most(state, version, highest)


@builtin("split", "state")
def _split(state: EvalState, text: Value, delimiters: Value = ", \t\r\n") -> Value:
    if not isinstance(text, str) or not isinstance(delimiters, str):
        return ERROR
    items: list[Value] = []
    last_mark = b""
    state.charge(len(text) // 2 + len(delimiters))
    for between_items, characters in groupby(to_bytes(text), set(to_bytes(delimiters)).__contains__):
        part = bytes(characters)
        if not between_items:
            items.append(from_bytes(part))
        elif items:
            # The same mark twice over encloses an empty item. As in HTCondor, "a, b ,c" has one too.
            marks = (last_mark if part[:1].isspace() else b"") + b"".join(part.split())
            items += [""] * sum(map(operator.eq, marks, marks[1:]))
            last_mark = marks[-1:]
    return items


@builtin("splitUserName")
def _split_user_name(name: Value) -> Value:
    return list(name.partition("@")[::2]) if isinstance(name, str) else ERROR


@builtin("splitSlotName")
def _split_slot_name(name: Value) -> Value:
    return _split_user_name("@" + name if isinstance(name, str) and "@" not in name else name)
