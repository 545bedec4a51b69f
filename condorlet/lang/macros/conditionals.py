"""The conditions of `if` and `elif`. They are not ClassAd expressions: HTCondor takes only simple ones."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from condorlet import HTCONDOR_VERSION
from condorlet.errors import InputError, Place
from condorlet.lang.macros.decoding import Line
from condorlet.lang.macros.pasted import hint_about
from condorlet.lang.macros.table import Macros
from condorlet.lang.macros.template import NAME

Templates = Callable[[str, str], str | None]
"""The text of `use CATEGORY : name`, or None. An empty name asks whether the category exists."""

TRUTH_WORDS = dict.fromkeys(("true", "t", "yes", "y"), True) | dict.fromkeys(("false", "f", "no", "n"), False)
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


class ComplexCondition(NamedTuple):
    """An `if` or `elif` that is not a simple condition, for the caller to decide or refuse.

    `branches` gives this branch and the later ones of the same `if`: each one's condition as written
    (empty for `else`), and its lines.
    """

    text: str
    place: Place
    branches: Callable[[], list[tuple[str, list[Line]]]]

    def refusal(self) -> InputError:
        return InputError(
            self.place,
            f'"{self.text}" is not a condition that "if" can test',
            hint_about(self.text)
            or "It takes true, false, a number, defined NAME or version >= X.Y. "
            "For an expression, write TEST = expression and then: if $INT(TEST)",
        )


def simple_condition(text: str, place: Place, macros: Macros, templates: Templates) -> bool | None:
    """The truth of an expanded condition, or None if it is not a simple one."""
    negated = text.startswith("!")
    truth = _truth(text.removeprefix("!").strip(), place, macros, templates)
    return None if truth is None else truth != negated


def _truth(text: str, place: Place, macros: Macros, templates: Templates) -> bool | None:
    lowered = text.lower()
    if not text or lowered in TRUTH_WORDS:
        return TRUTH_WORDS.get(lowered, False)
    if re.fullmatch(_NUMBER, text):
        return float(text) != 0
    if lowered.split()[0] == "defined":
        return _defined(text[len("defined") :].strip(), place, macros, templates)
    if found := re.fullmatch(r"version\s*([<>=!]=|[<>=])\s*(\S+)", lowered):
        if not re.fullmatch(r"\d{1,9}(\.\d{1,9}){1,2}", found[2]):
            raise InputError(place, f'"{found[2]}" is not a version', "Write it as 25.0 or 25.0.1.")
        wanted = [int(part) for part in found[2].split(".")]
        ours = [int(part) for part in HTCONDOR_VERSION.split(".")]
        return bool(_COMPARISONS[found[1]](ours[: len(wanted)], wanted))
    return None


def _defined(subject: str, place: Place, macros: Macros, templates: Templates) -> bool:
    if found := re.fullmatch(r"(?i)use\s+(\w+)\s*(?::\s*(\w*))?", subject):
        return templates(found[1], found[2] or "") is not None
    if subject.lower() in TRUTH_WORDS or re.fullmatch(_NUMBER, subject):
        return True
    if not NAME.fullmatch(subject):
        raise InputError(
            place, f'"defined" takes the name of one macro, not "{subject}"', hint_about(subject)
        )
    macros.used.add(subject.lower())
    macro = macros.find(subject)
    return bool(macro and macro.value)
