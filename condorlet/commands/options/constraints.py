"""Turns expressions on a command line into the constraints and projections that daemons take."""

from collections.abc import Iterable

from condorlet.classad import Expr, ParseError, parse, unparse
from condorlet.errors import InputError
from condorlet.proto.text import to_field


def expression(text: str, flag: str) -> Expr:
    try:
        return parse(text)
    except ParseError as error:
        raise InputError(None, f'{flag}: cannot parse "{text}": {error}') from None


def all_of(terms: Iterable[str]) -> str:
    """One constraint that asks for every term; empty if there are none."""
    return _joined(terms, " && ", "-constraint")


def any_of(terms: Iterable[str], flag: str = "-constraint") -> str:
    return _joined(terms, " || ", flag)


def _joined(terms: Iterable[str], operator: str, flag: str) -> str:
    # Each is parsed alone, so that no stray bracket or comment in one can reach into the next.
    return to_field(operator.join(f"({expression(term, flag)})" for term in terms))


def equals(attribute: str, value: str) -> str:
    return f"{attribute} == {unparse(value)}"
