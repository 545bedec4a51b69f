"""One submit command's text, read as the kind of value that the command takes."""

import re
from collections.abc import Callable
from typing import NamedTuple

from condorlet.classad import Expr, ParseError, Value, as_number, functions, parse
from condorlet.classad.tree import FunctionCall, Literal, is_choice
from condorlet.errors import InputError, Place
from condorlet.lang.macros import hint_about
from condorlet.lang.text import WHOLE_NUMBER, trim, words

KIB = 1024
MIB = 1024 * KIB

_QUANTITY = re.compile(r"\+?(?=\.?\d)(\d*)(?:\.(\d*))?\s*(?:([kmgt])b?)?", re.ASCII | re.IGNORECASE)
_UNITS = {"k": KIB, "m": MIB, "g": 1024 * MIB, "t": 1024 * 1024 * MIB}
_SHOWN = 200
_SAFE_DIGITS = 19
_TOO_MANY_DIGITS = 30


class Setting(NamedTuple):
    """A command, or a knob that stands in for one, with its macros expanded."""

    name: str
    text: str
    place: Place | None
    is_knob: bool = False
    warn: Callable[[str, Place | None, str], None] | None = None
    """A function to call with the subject, the place and the text of a warning about the value."""

    def error(self, cause: str, fix: str = "") -> InputError:
        shown = self.text if len(self.text) <= _SHOWN else self.text[:_SHOWN] + "..."
        return InputError(self.place, f"{self.name} = {shown}: {cause}", hint_about(self.text, fix))

    def expression(self, fix: str = "") -> Value | Expr:
        """The text as an ad stores it: an expression, or a plain value if it is a literal."""
        if WHOLE_NUMBER.fullmatch(self.text):
            return int(self.text)
        try:
            item = parse_item(self.text)
        except ParseError as error:
            # The parser names a pasted character itself.
            refusal = self.error(f"not a ClassAd expression ({error.cause})")
            raise InputError(self.place, refusal.cause, self._advice(fix)) from None
        if self.warn and isinstance(item, Expr) and "(" in self.text:
            for node in item.walk():
                if isinstance(node, FunctionCall) and not (is_choice(node) or functions.find(node.key)):
                    self.warn(f"{self.place} {node.key}()", self.place, self._no_function(node.name))
        return item

    def integer(self) -> int:
        number = self.constant()
        if number is None:
            raise self.error("must be an integer")
        return int(number)

    def boolean(self) -> bool:
        number = self.constant()
        if number is None:
            raise self.error("must be true or false")
        return bool(number)

    def constant(self) -> int | float | None:
        """The number that this is, or works out to with no job to look at."""
        try:
            number = as_number(parse(self.text).evaluate())
        except ParseError:
            return None
        return number if number is not None and abs(number) < 2**63 else None

    def quantity(self, unit: int) -> int | None:
        """A size such as `1.5 GB` in whole units, rounded up; None if it is no plain size."""
        if WHOLE_NUMBER.fullmatch(self.text):
            return int(self.text)
        size = _QUANTITY.fullmatch(self.text)
        if not size:
            return None
        # HTCondor reads three decimals and drops the rest.
        whole = size[1].lstrip("0")[:_TOO_MANY_DIGITS]
        thousandths = int(whole + (size[2] or "")[:3].ljust(3, "0"))
        amount = -(-thousandths * (_UNITS[size[3].lower()] if size[3] else unit) // (1000 * unit))
        if amount >= 2**63:
            raise self.error("the number is too large")
        return amount

    def size(self, unit: int) -> Value | Expr:
        """A quantity, or else an expression."""
        if len(text := self.text) < _SAFE_DIGITS and text.isdigit() and text.isascii():
            return int(text)
        amount = self.quantity(unit)
        if amount is not None:
            return amount
        bare = "MB" if unit == MIB else "KB"
        return self.expression(
            "Write a number with K, M, G or T (powers of 1024; KB, MB, GB and TB mean the same), "
            f"or an expression in {bare} with no units in it."
        )

    def choice(self, *choices: str) -> str:
        for choice in choices:
            if self.text.lower() == choice.lower():
                return choice
        raise self.error(f"must be {', '.join(choices[:-1])} or {choices[-1]}")

    def unquoted(self) -> str:
        text = self.text
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text

    def paths(self) -> list[str]:
        """A comma-separated list, whose entries may hold spaces."""
        return [path for entry in self.unquoted().split(",") if (path := trim(entry))]

    def words(self) -> list[str]:
        return words(self.text.replace(",", " "))

    def _no_function(self, name: str) -> str:
        import difflib

        known = {spelling.lower(): spelling for spelling in functions.names()}
        close = difflib.get_close_matches(name.lower(), known, n=1)
        hint = f" Did you mean {known[close[0]]}()?" if close else ""
        return f"{self.name} calls {name}(), which is no ClassAd function and gives an error.{hint}"

    def _advice(self, usual: str) -> str:
        if "$$(" in self.text:
            return "$$() works only inside a string. In an expression, write TARGET.Name."
        if "#" in self.text:
            return "A comment must be on a line of its own."
        if not usual and re.fullmatch(r"[\w./@: -]+", self.text):
            return f'If it is meant as text, put it in double quotes: {self.name} = "{self.text}"'
        return usual


def parse_item(text: str) -> Value | Expr:
    expr = parse(text)
    return expr.value if isinstance(expr, Literal) else expr
