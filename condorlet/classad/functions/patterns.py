"""Functions that match and replace with regular expressions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from condorlet.classad.functions import builtin
from condorlet.classad.functions.lists import DELIMITERS, string_list
from condorlet.classad.functions.search import SearchTimeout, compile_pattern, search
from condorlet.classad.state import EvalState
from condorlet.classad.values import ERROR, UNDEFINED, Value, from_bytes, to_bytes, wrong_type


def _matches(state: EvalState, pattern: str, options: str, subject: str) -> Value:
    """Whether the pattern matches; ERROR if it is malformed or the search runs out of time."""
    compiled = compile_pattern(state, pattern, options)
    if compiled is None:
        return ERROR
    try:
        return search(state, compiled, to_bytes(subject)) is not None
    except SearchTimeout:
        return ERROR


def matches_any(state: EvalState, pattern: str, options: str, subjects: Sequence[Value]) -> Value:
    """Whether the pattern matches any subject. As in HTCondor, a search that fails counts as no match."""
    result: Value = False
    for subject in subjects:
        if subject is UNDEFINED:
            result = UNDEFINED
        elif not isinstance(subject, str):
            return ERROR
        elif _matches(state, pattern, options, subject) is True:
            return True
        state.charge_for(subject)
    return result


@builtin("regexp", "state")
def _regexp(state: EvalState, pattern: Value, subject: Value, options: Value = "") -> Value:
    if isinstance(pattern, str) and isinstance(subject, str) and isinstance(options, str):
        return _matches(state, pattern, options, subject)
    return wrong_type(pattern, subject, options)


@builtin("regexpMember", "state")
def _regexp_member(state: EvalState, pattern: Value, items: Value, options: Value = "") -> Value:
    if isinstance(pattern, str) and isinstance(items, list) and isinstance(options, str):
        if all(item is UNDEFINED for item in items):
            return UNDEFINED if items else False
        return matches_any(state, pattern, options, items)
    return wrong_type(pattern, items, options)


@builtin("stringList_regexpMember", "state")
def _regexp_in_string_list(
    state: EvalState, pattern: Value, text: Value, delimiters: Value = DELIMITERS, options: Value = ""
) -> Value:
    if not (
        isinstance(pattern, str)
        and isinstance(text, str)
        and isinstance(delimiters, str)
        and isinstance(options, str)
    ):
        return ERROR
    items = string_list(state, text, delimiters)
    if not items:
        return UNDEFINED
    if compile_pattern(state, pattern, options.lower()) is None:
        return ERROR
    return matches_any(state, pattern, options.lower(), items)


def _substitute(state: EvalState, pattern: str, text: str, template: str, options: str) -> Value:
    """The template, filled in from a match. The option f keeps the text around it, and g finds every one."""
    compiled = compile_pattern(state, pattern, options)
    if compiled is None:
        return ERROR
    subject, keep = to_bytes(text), "f" in options
    pieces = re.split(rb"\\(\d)", to_bytes(template))
    output = bytearray()
    position = 0
    while match := search(state, compiled, subject, position):
        state.charge(len(pieces))
        output += subject[position : match.start()] * keep
        for index, piece in enumerate(pieces):
            if index % 2 and all(match.start(later) < 0 for later in range(int(piece), compiled.groups + 1)):
                return ERROR
            addition = (match[int(piece)] or b"") if index % 2 else piece
            state.charge_for_text(len(addition))
            output += addition
        if position and not match[0]:
            return ERROR  # It would match here for ever.
        if not position:
            # Only the first match may be at the start of the text, as ^ sees it.
            subject = b"\0" + subject
        position = match.end() + (not position)
        if "g" not in options:
            break
    return from_bytes(bytes(output + subject[position:] * keep))


def _substituter(always: str) -> Callable[..., Value]:
    def apply(state: EvalState, pattern: Value, text: Value, template: Value, options: Value = "") -> Value:
        if (
            isinstance(pattern, str)
            and isinstance(text, str)
            and isinstance(template, str)
            and isinstance(options, str)
        ):
            try:
                return _substitute(state, pattern, text, template, options + always)
            except SearchTimeout:
                return ERROR
        return wrong_type(pattern, text, template, options)

    return apply


builtin("regexps", "state")(_substituter(""))
builtin("replace", "state")(_substituter("f"))
builtin("replaceAll", "state")(_substituter("fg"))
