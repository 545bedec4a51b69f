"""Functions that search lists, and those for string lists such as "a, b, c"."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

from condorlet.classad.ad import ClassAd
from condorlet.classad.evaluator import binary
from condorlet.classad.functions import builtin
from condorlet.classad.functions.numbers import leading_number
from condorlet.classad.state import EvalState
from condorlet.classad.tree import WORD_OPERATORS
from condorlet.classad.values import ERROR, UNDEFINED, Value, fold, from_bytes, to_bytes, truncate, wrong_type

DELIMITERS: Final = ", "
_LEAST_FLOAT: Final = 2.0**-126
_COMPARISONS: Final = ("<", "<=", "==", "!=", ">", ">=", "is", "isnt")


@builtin("member", "state")
def _member(state: EvalState, wanted: Value, items: Value) -> Value:
    if wanted is UNDEFINED or items is UNDEFINED:
        return UNDEFINED
    return ERROR if wanted is ERROR else _search(state, "==", wanted, items)


@builtin("identicalMember", "state")
def _identical_member(state: EvalState, wanted: Value, items: Value) -> Value:
    return UNDEFINED if items is UNDEFINED else _search(state, "=?=", wanted, items)


def _search(state: EvalState, operator: str, wanted: Value, items: Value) -> Value:
    if not isinstance(items, list) or isinstance(wanted, (list, ClassAd)):
        return ERROR
    return any(binary(operator, item, wanted, state) is True for item in items)


def _quantifier(decisive: bool) -> Callable[[EvalState, Value, Value, Value], Value]:
    def compare(state: EvalState, operator: Value, items: Value, other: Value) -> Value:
        if operator is UNDEFINED:
            return UNDEFINED
        if not isinstance(operator, str) or operator not in _COMPARISONS:
            return ERROR
        if not isinstance(items, list):
            return UNDEFINED if items is UNDEFINED else ERROR
        for item in items:
            result = binary(WORD_OPERATORS.get(operator, operator), item, other, state)
            if type(result) is not bool:
                return ERROR if result is ERROR else False
            if result is decisive:
                return decisive
        return not decisive

    return compare


builtin("anyCompare", "state")(_quantifier(True))
builtin("allCompare", "state")(_quantifier(False))


def _pieces(state: EvalState, text: str, delimiters: str) -> list[str]:
    state.charge(len(text) // 16 + len(delimiters))
    if not delimiters:
        return [text]
    marks = to_bytes(delimiters)
    data = to_bytes(text).translate(bytes.maketrans(marks, marks[:1] * len(marks)))
    state.charge(data.count(marks[:1]) // 2)
    return data.decode().split(chr(marks[0])) if data.isascii() else [*map(from_bytes, data.split(marks[:1]))]


def string_list(state: EvalState, text: str, delimiters: str) -> list[str]:
    """The items of a string list, trimmed, with the empty ones left out."""
    pieces = _pieces(state, text, delimiters)
    return [item for piece in pieces if (item := piece.strip(" \t\r\n\f\v"))]


@builtin("stringListSize", "state")
def _count(state: EvalState, text: Value, delimiters: Value = DELIMITERS) -> Value:
    if not isinstance(text, str) or not isinstance(delimiters, str):
        return ERROR
    return len(string_list(state, text, delimiters))


def _summary(summarize: Callable[[list[float]], float], if_empty: Value) -> Callable[..., Value]:
    def apply(state: EvalState, text: Value, delimiters: Value = DELIMITERS) -> Value:
        if not isinstance(text, str) or not isinstance(delimiters, str):
            return ERROR
        items = string_list(state, text, delimiters)
        if not items:
            return if_empty
        state.charge(2 * len(items))
        numbers = [number for number in map(leading_number, items) if number is not None]
        if len(numbers) < len(items):
            return ERROR
        result = summarize(numbers)
        return result if "".join(items).strip("+-0123456789") else truncate(result)

    return apply


def _total(numbers: list[float]) -> float:
    """The sum, added one by one as HTCondor does, where Python's sum may correct for rounding."""
    total = 0.0
    for number in numbers:
        total += number
    return total


builtin("stringListSum", "state")(_summary(_total, 0.0))
builtin("stringListAvg", "state")(_summary(lambda numbers: _total(numbers) / len(numbers), 0.0))
builtin("stringListMin", "state")(_summary(lambda numbers: min(math.inf, *numbers), UNDEFINED))
# HTCondor starts from the least positive real, so the largest of negative numbers is 0.
builtin("stringListMax", "state")(_summary(lambda numbers: max(_LEAST_FLOAT, *numbers), UNDEFINED))


def _containment(whole_item: bool, normalize: Callable[[str], str]) -> Callable[..., Value]:
    """Whether an item, or every item of a string list, is in a string list. Undefined counts as empty."""

    def apply(state: EvalState, wanted: Value, text: Value, delimiters: Value = UNDEFINED) -> Value:
        if not all(each is UNDEFINED or isinstance(each, str) for each in (wanted, text, delimiters)):
            return ERROR
        if wanted is UNDEFINED and text is UNDEFINED:
            return UNDEFINED
        marks = delimiters if isinstance(delimiters, str) else ", \t\r\n"
        sought, among = (each if isinstance(each, str) else "" for each in (wanted, text))
        items = [sought] if whole_item else string_list(state, sought, marks)
        if sought and not items:
            return False
        return set(map(normalize, items)) <= set(map(normalize, string_list(state, among, marks)))

    return apply


builtin("stringListMember", "state")(_containment(True, str))
builtin("stringListIMember", "state")(_containment(True, fold))
builtin("stringListSubsetMatch", "state")(_containment(False, str))
builtin("stringListISubsetMatch", "state")(_containment(False, fold))


@builtin("stringListsIntersect", "state")
def _intersect(state: EvalState, left: Value, right: Value, delimiters: Value = DELIMITERS) -> Value:
    if isinstance(left, str) and isinstance(right, str) and isinstance(delimiters, str):
        first, second = (_pieces(state, text, delimiters or DELIMITERS) for text in (left, right))
        return any(set(first) & set(second))
    return wrong_type(left, right, delimiters)
