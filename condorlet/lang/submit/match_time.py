"""Fills in a job's `$$(Attr)`, `$$(Attr:fallback)` and `$$([expression])` from the slot it matched."""

import re

from condorlet.classad import ClassAd, Expr, ParseError, Value, parse, unparse
from condorlet.classad.limits import MAX_AD
from condorlet.errors import CondorletError
from condorlet.lang.submit.arguments import SCRATCH_MARK

_REFERENCE = re.compile(r"\$\$\((?:(?P<expression>\[.*?\])|(?P<name>[\w.]+)(?::(?P<fallback>[^)]*))?)\)")
_STRING_LITERAL = re.compile(r'"(?:[^"\\]|\\.)*+"')

_NUMBERS = frozenset({bool, int, float})


class ExpansionError(CondorletError):
    """The slot cannot fill in a `$$()`. The message is the job's hold reason."""


def expand_for_match(job: ClassAd, machine: ClassAd, now: float) -> dict[str, Value | Expr]:
    """The attributes that held a `$$()`, filled in, and HTCondor's `MATCH_*` record of them.

    Only the `MATCH_*` attributes belong in the queue: the others hold for this match alone.
    """
    pending = [
        (name, item) for name, item in job.items() if type(item) not in _NUMBERS and _has_reference(item)
    ]
    match = _Match(job, machine, now)
    for name, item in pending:
        if not name.lower().startswith("match_"):
            match.changes[name] = match.changes[f"MATCH_EXP_{name}"] = match.fill(item)
    return match.changes


def has_own_references(ad: ClassAd) -> bool:
    """Whether there is anything to fill in, leaving the ad's parent aside."""
    return any(type(item) not in _NUMBERS and _has_reference(item) for _, item in ad.own_items())


def _has_reference(item: Value | Expr) -> bool:
    return "$$(" in (item if isinstance(item, str) else unparse(item))


class _Match:
    def __init__(self, job: ClassAd, machine: ClassAd, now: float) -> None:
        self.job, self.machine, self.now = job, machine, now
        self.changes: dict[str, Value | Expr] = {}
        self._room = MAX_AD

    def fill(self, item: Value | Expr) -> Value | Expr:
        if isinstance(item, str):
            return _REFERENCE.sub(self._replacement, item)
        # `$$(` is no ClassAd syntax, so within an expression it can only be in a string.
        return parse(_STRING_LITERAL.sub(self._fill_literal, unparse(item)))

    def _fill_literal(self, quoted: re.Match[str]) -> str:
        return unparse(self.fill(parse(quoted[0]).evaluate())) if "$$(" in quoted[0] else quoted[0]

    def _replacement(self, reference: re.Match[str]) -> str:
        if reference["expression"]:
            text = self._evaluate(reference["expression"][1:-1])
        else:
            text = self._look_up(reference["name"], reference["fallback"])
        if text is None:
            culprit = reference["expression"] or reference["name"]
            raise ExpansionError(f"Cannot expand $$ expression ({culprit}).")
        self._room -= len(text)
        if self._room < 0:
            raise ExpansionError(f"The job's $$ expressions come to more than {MAX_AD:,} characters.")
        return text

    def _evaluate(self, source: str) -> str | None:
        try:
            value = parse(source).evaluate(self.job, self.machine, self.now)
        except ParseError:
            return None
        text = parse("string(it)").evaluate(ClassAd({"it": value}))
        return text if isinstance(text, str) else None

    def _look_up(self, name: str, fallback: str | None) -> str | None:
        if name.upper() == "DOLLARDOLLAR":
            return "$$"
        item = self.machine.get(name, SCRATCH_MARK if name.lower() == "condorscratchdir" else fallback)
        if item is None:
            return None
        self.changes[f"MATCH_{name}"] = item
        # HTCondor pastes in the slot's expression, not its value.
        return item if isinstance(item, str) else unparse(item)
