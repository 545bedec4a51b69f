"""A quick way to expand, job after job, the commands that large sweeps are made of.

It covers text, plain `$(name)` and `$INT()` of arithmetic on per-job numbers: the macros between are
followed once, and the arithmetic is parsed once. For anything else there is no shortcut, and the
macro table does the work.
"""

import re
from collections.abc import Callable, Collection
from operator import itemgetter

from condorlet.classad import ClassAd, Expr, ParseError, Value, parse, references
from condorlet.classad.operators import BINARY
from condorlet.classad.tree import Brackets, Chain, Literal
from condorlet.classad.tree import Reference as Attribute
from condorlet.lang.macros import Macros
from condorlet.lang.macros.template import Call, Reference, parse_template
from condorlet.lang.submit.settings import WHOLE_NUMBER

_INT_ARGUMENTS = re.compile(r"\s*([\w.]+)\s*(?:,%(0?[1-9]?[0-9]?)d)?", re.ASCII)
_FIELD = re.compile(r"%%|%\(([^)]*)\)s")
_TOUCHING = re.compile(r"[\w.]%\(|\)s(?:[\w.]|%\()|[\"']")
_LONGEST = 1 << 16
_ARITHMETIC = frozenset("+-*/%")
_LARGEST_SUM = 50

_Sum = Callable[[dict[str, int]], Value]
"""Is given the operands by attribute."""


class _NoShortcut(Exception):
    pass


class Shortcut:
    """Expands one macro. `per_job` are the names in `macros.live` that change from job to job."""

    def __init__(self, name: str, macros: Macros, per_job: Collection[str]) -> None:
        self._macros, self._per_job = macros, per_job
        self._sums: list[tuple[str, _Sum]] = []
        self._operands: dict[str, str] = {}  # each per-job name in the sums, and its attribute there
        try:
            self._form: str | None = self._reference(name.lower())
        except _NoShortcut:
            self._form = None

    def expand(self) -> str | None:
        """What `Macros.value` would give; None if that has to be asked."""
        if self._form is None:
            return None
        live = self._macros.live
        if not self._sums:
            text = self._form % live
        else:
            numbers = {}
            for name, attribute in self._operands.items():
                if not WHOLE_NUMBER.fullmatch(digits := live[name]):
                    return None
                numbers[attribute] = int(digits)
            fields: dict[str, object] = {**live}
            for field, work_out in self._sums:
                number = fields[field] = work_out(numbers)
                if type(number) is not int:
                    return None
            text = self._form % fields
        # An item may itself hold macros.
        return None if "$" in text or len(text) > _LONGEST else text

    def _reference(self, key: str) -> str:
        if key in self._per_job:
            return f"%({key})s"
        macro = self._macros.find(key)
        if macro is None:
            return "$" if key == "dollar" else ""
        pieces = []
        for part in parse_template(macro.value):
            if isinstance(part, str):
                pieces.append(part.replace("%", "%%"))
            elif isinstance(part, Reference) and part.key and part.default is None:
                pieces.append(self._reference(part.key))
            elif isinstance(part, Call) and part.function == "INT":
                pieces.append(self._integer(part))
            else:
                raise _NoShortcut
        return "".join(pieces)

    def _integer(self, call: Call) -> str:
        arguments = _INT_ARGUMENTS.fullmatch(call.source[len("$INT(") : -1])
        if not arguments:
            raise _NoShortcut
        form = self._reference(arguments[1].lower())
        # A number that touches other text, as in `1$(Process)`, is no operand of its own.
        if _TOUCHING.search(form) or "%(#" in form or "$" in form:
            raise _NoShortcut
        try:
            expr = parse(_FIELD.sub(self._operand, form))
        except ParseError:
            raise _NoShortcut from None
        reads = references(expr)
        if reads.opaque or not reads.my <= set(self._operands.values()):
            raise _NoShortcut
        field = f"#{len(self._sums)}"
        self._sums.append((field, self._sum(expr)))
        return f"%({field}){arguments[2] or ''}d"

    def _sum(self, expr: Expr) -> _Sum:
        """The four operations and `%` need no ad, and none of the evaluator's guards."""
        match expr if expr.size <= _LARGEST_SUM else None:
            case Literal(int(value)):
                return lambda _: value
            case Attribute(name, False) if name in self._operands.values():
                return itemgetter(name)
            case Brackets(inner):
                return self._sum(inner)
            case Chain(operands, operators) if _ARITHMETIC.issuperset(operators):
                total = self._sum(operands[0])
                for symbol, term in zip(operators, operands[1:], strict=True):
                    total = _applied(BINARY[symbol], total, self._sum(term))
                return total
        return lambda numbers: expr.evaluate(ClassAd(numbers), None, self._macros.now)

    def _operand(self, field: re.Match[str]) -> str:
        return self._operands.setdefault(field[1], f"_operand{len(self._operands)}") if field[1] else "%"


def _applied(operation: Callable[[Value, Value], Value], left: _Sum, right: _Sum) -> _Sum:
    return lambda numbers: operation(left(numbers), right(numbers))
