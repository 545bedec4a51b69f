"""Compiles a macro once, for sweeps that expand it for job after job.

It covers text, plain `$(name)` and `$INT()` of arithmetic on per-job numbers: the macros between are followed
once, and the arithmetic is parsed once. The macro table expands anything else. This makes a large sweep's ads
in between a quarter and three quarters of the time.
"""

import re
from collections.abc import Callable, Collection
from operator import itemgetter

from condorlet.classad import ClassAd, Expr, ParseError, Value, parse, references
from condorlet.classad.operators import BINARY
from condorlet.classad.tree import Brackets, Chain, Literal
from condorlet.classad.tree import Reference as Attribute
from condorlet.lang.macros import Macros
from condorlet.lang.macros.template import MacroCall, Reference, parse_template
from condorlet.lang.text import WHOLE_NUMBER

_INT_ARGUMENTS = re.compile(r"\s*([\w.]+)\s*(?:,%(0?[1-9]?[0-9]?)d)?", re.ASCII)
_FIELD = re.compile(r"%%|%\(([^)]*)\)s")
_TOUCHING = re.compile(r"[\w.]%\(|\)s(?:[\w.]|%\()|[\"']")
_LONGEST = 1 << 16
_ARITHMETIC = frozenset("+-*/%")
_LARGEST_ARITHMETIC = 50

_Arithmetic = Callable[[dict[str, int]], Value]
"""A compiled expression. It takes the operands by attribute name."""


class _NotCompilable(Exception):
    pass


class CompiledMacro:
    """Expands one macro. `per_job` are the names in `macros.live` that change from job to job."""

    def __init__(self, name: str, macros: Macros, per_job: Collection[str]) -> None:
        self._macros, self._per_job = macros, per_job
        self._calculations: list[tuple[str, _Arithmetic]] = []
        self._operands: dict[str, str] = {}  # each per-job name in the sums, and its attribute there
        try:
            self._format: str | None = self._reference(name.lower())
        except _NotCompilable:
            self._format = None

    def expand(self) -> str | None:
        """What `Macros.value` would give; None if that has to be asked."""
        if self._format is None:
            return None
        live = self._macros.live
        if not self._calculations:
            text = self._format % live
        else:
            numbers = {}
            for name, attribute in self._operands.items():
                if not WHOLE_NUMBER.fullmatch(digits := live[name]):
                    return None
                numbers[attribute] = int(digits)
            fields: dict[str, object] = {**live}
            for field, calculate in self._calculations:
                number = fields[field] = calculate(numbers)
                if type(number) is not int:
                    return None
            text = self._format % fields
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
            elif isinstance(part, MacroCall) and part.function == "INT":
                pieces.append(self._integer(part))
            else:
                raise _NotCompilable
        return "".join(pieces)

    def _integer(self, call: MacroCall) -> str:
        arguments = _INT_ARGUMENTS.fullmatch(call.source[len("$INT(") : -1])
        if not arguments:
            raise _NotCompilable
        template = self._reference(arguments[1].lower())
        # A number that touches other text, as in `1$(Process)`, is no operand of its own.
        if _TOUCHING.search(template) or "%(#" in template or "$" in template:
            raise _NotCompilable
        try:
            expr = parse(_FIELD.sub(self._operand, template))
        except ParseError:
            raise _NotCompilable from None
        reads = references(expr)
        if reads.opaque or not reads.my <= set(self._operands.values()):
            raise _NotCompilable
        field = f"#{len(self._calculations)}"
        self._calculations.append((field, self._compile_arithmetic(expr)))
        return f"%({field}){arguments[2] or ''}d"

    def _compile_arithmetic(self, expr: Expr) -> _Arithmetic:
        """Compile an expression. `+ - * / %` need no ad, and none of the evaluator's guards."""
        match expr if expr.size <= _LARGEST_ARITHMETIC else None:
            case Literal(int(value)):
                return lambda _: value
            case Attribute(name, False) if name in self._operands.values():
                return itemgetter(name)
            case Brackets(inner):
                return self._compile_arithmetic(inner)
            case Chain(operands, operators) if _ARITHMETIC.issuperset(operators):
                total = self._compile_arithmetic(operands[0])
                for symbol, term in zip(operators, operands[1:], strict=True):
                    total = _applied(BINARY[symbol], total, self._compile_arithmetic(term))
                return total
        return lambda numbers: expr.evaluate(ClassAd(numbers), None, self._macros.now)

    def _operand(self, field: re.Match[str]) -> str:
        return self._operands.setdefault(field[1], f"_operand{len(self._operands)}") if field[1] else "%"


def _applied(
    operation: Callable[[Value, Value], Value], left: _Arithmetic, right: _Arithmetic
) -> _Arithmetic:
    return lambda numbers: operation(left(numbers), right(numbers))
