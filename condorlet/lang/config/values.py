"""A knob's expanded text as a number, a truth value, a list or an expression."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

from condorlet.errors import InputError, Place
from condorlet.lang.macros import hint_about
from condorlet.lang.text import words

if TYPE_CHECKING:
    from condorlet.classad import Expr

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_BY_FIRST_LETTER = (
    "REQUIRE_LOCAL_CONFIG_FILE",
    "SUBMIT_SKIP_FILECHECKS",
    "WARN_ON_UNUSED_SUBMIT_FILE_MACROS",
)
"""The knobs for which HTCondor takes any word that starts with t or f."""


def to_words(text: str) -> list[str]:
    return words(text.replace(",", " "))


def to_expr(name: str, text: str, place: Place | None) -> Expr:
    from condorlet.classad import ParseError, parse

    try:
        return parse(text)
    except ParseError as error:
        cause = f"{name} is not a valid expression: {error.cause}"
        raise InputError(place, cause, _hint(text) or f"Its value is: {_short(text)}") from None


def to_number(name: str, text: str, place: Place | None) -> int | float:
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    number = _evaluated(text)
    if number is None:
        raise InputError(place, f'{name} must be a number, but is "{_short(text)}"', _hint(text))
    return number


def to_integer(name: str, text: str, place: Place | None) -> int:
    return int(to_number(name, text, place))


def to_boolean(name: str, text: str, place: Place | None) -> bool:
    if name.upper().endswith(_BY_FIRST_LETTER) and text[:1] in ("t", "T", "f", "F"):
        return text[0] in "tT"
    truth = _TRUTH[text.lower()] if text.lower() in _TRUTH else _evaluated(text)
    if truth is None:
        raise InputError(place, f'{name} must be true or false, but is "{_short(text)}"', _hint(text))
    return bool(truth)


def _evaluated(text: str) -> int | float | None:
    from condorlet.classad import ParseError, as_number, parse

    try:
        number = as_number(parse(text).evaluate())
    except ParseError:
        return None
    return number if number is not None and math.isfinite(number) else None


def _hint(text: str) -> str:
    if "#" in re.sub(r'"[^"]*"', "", text):
        return 'A "#" starts a comment only at the start of a line.'
    if re.fullmatch(r"(?ai)[\d.]+\s*[kmgt]i?b?", text):
        return "This knob takes no unit."
    return hint_about(text)


def _short(text: str) -> str:
    text = text.replace("\n", " ")
    return text if len(text) <= 200 else text[:197] + "..."
