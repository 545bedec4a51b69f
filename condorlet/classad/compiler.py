"""Compiles a ClassAd expression that is used often into one Python expression.

Nearly all the work of evaluation is allowing for errors, lists, odd types and limits. Compiled code knows
only plain values and UNDEFINED, so that Python's own operators do. It hands a subtree such as `countMatches`
to the evaluator. On any other value it raises Fallback, and the evaluator starts from the beginning. The code
is right for any ads: the sample ads only say what to try first. The user's text never enters the source,
where every name and literal is a numbered constant.

In place of counting steps, compiled code is told how many it may cost. It takes off the most that it can cost
itself, and each attribute that holds an expression gets an equal share of the rest, so a circular or
exponential expression soon falls back.
"""

from __future__ import annotations

from functools import lru_cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from condorlet.classad import compiler_support as support
from condorlet.classad import functions
from condorlet.classad.ad import KEYS, PLAIN, SPELLINGS, ClassAd
from condorlet.classad.compiler_support import EXACT_LIMIT, SHORT_STRING
from condorlet.classad.operators import UNARY
from condorlet.classad.tree import (
    WHOLE_ADS,
    Brackets,
    Chain,
    Conditional,
    Elvis,
    Expr,
    FunctionCall,
    ListOf,
    Literal,
    Record,
    Reference,
    Select,
    Subscript,
    Unary,
    is_choice,
    unbracketed,
)
from condorlet.classad.values import UNDEFINED, Value, is_true

if TYPE_CHECKING:
    from condorlet.classad.tree import Compiled

_MAX_SIZE: Final = 300
_MAX_DEPTH: Final = 20
_FALL_BACK: Final = "fall_back()"
_COMPARISONS: Final = ("==", "!=", "<", "<=", ">", ">=")
_ARITHMETIC: Final = {"+": "{} + {}", "-": "{} - {}", "*": "{} * {}", "/": "divide({}, {})"}
_NAMES: Final[dict[str, Any]] = {
    "EMPTY": {},
    "NO_NUMBER": support.NO_NUMBER,
    "PLAIN": PLAIN,
    "UNDEFINED": UNDEFINED,
    "divide": support.divide,
    "fall_back": support.fall_back,
    "operate": support.operate,
}


class _Conversion(NamedTuple):
    """The type in which a node's value is needed, and how to convert a value to it."""

    convert: support.Convert
    ready: str
    """A check that the value {0} has that type already. {1} is the variable that then holds the value."""


_VALUE: Final = _Conversion(support.as_value, "type({0}) in PLAIN")
_TRUTH: Final = _Conversion(support.as_truth, "{0} is True or {1} is False")
_IS_TRUE: Final = _Conversion(is_true, "{0} is True or {1} is False")
"""The conversion for a caller that only asks whether a value is true: false and UNDEFINED may be mixed up."""
_NUMBER: Final = _Conversion(support.as_number, "type({0}) is int")
_INPUT: Final = _Conversion(support.as_input, "type({0}) is int or type({1}) is str")


class _Unchecked(NamedTuple):
    """An operand that is not checked as it is fetched, since a comparison is about to look at its type."""

    first: str
    """Code that puts in `variable` either the value, or what an ad stores."""
    variable: str
    value: str


def compile_expr(
    expr: Expr, my: ClassAd, target: ClassAd, count_use: support.CountUse, *, only_if_true: bool = False
) -> Compiled | None:
    """The expression as a Python function; None if it is too large, or would always fall back.

    With `only_if_true` the function stops sooner, and gives True just when the value counts as true.
    """
    if expr.size > _MAX_SIZE or expr.depth > _MAX_DEPTH or isinstance(expr, (ListOf, Record)):
        return None
    generator = _Generator(expr, {"my": my, "target": target}, count_use)
    return generator.function(_IS_TRUE if only_if_true else _VALUE)


class _Generator:
    """Writes the Python source for one expression. Each method returns the code for a node."""

    def __init__(self, expr: Expr, samples: dict[str, ClassAd], count_use: support.CountUse) -> None:
        self._expr = expr
        self._count_use = count_use
        self._samples = samples
        self._globals = dict(_NAMES)
        self._variables = 0
        # The variables that play my and target for the node being written.
        self._sides = "my", "target"
        # The size and depth of the expression, together with the attributes that are inlined in it.
        self._size, self._depth = expr.size, expr.depth
        self._budget = support.StepBudget()
        self._opened: set[str] = set()
        # The attributes that are sure to be in variables by this point. So code is written in running order,
        # and none that has been written is left out.
        self._known: dict[tuple[str, str, str, _Conversion], str] = {}

    def function(self, conversion: _Conversion) -> Compiled | None:
        if (code := self._write(self._expr, conversion)) == _FALL_BACK:
            return None
        # Comparing two short strings costs the evaluator up to eight steps, and takes three nodes.
        self._budget.cost += 4 * self._size
        check = f"if steps < {self._constant(self._budget.cost)}: fall_back()"
        lines = [check, *sorted(self._opened), f"return {code}"]
        body = _python_code("\n ".join(["def evaluate(my, target, now, steps):", *lines]))
        # A copy, since Python tunes a piece of code to the one set of globals that it runs with.
        return FunctionType(body.replace(), self._globals)

    def _constant(self, value: object) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def _variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def _write(self, node: Expr, conversion: _Conversion) -> str:
        if name := _name(node):
            return self._attribute(*name, conversion)
        if is_choice(node):
            return self._choice(node, conversion)
        match node:
            case Literal():
                return self._literal(node.value, conversion)
            case Brackets():
                return self._write(node.inner, conversion)
            case Elvis():
                value = self._variable()
                preferred = self._write(node.preferred, _VALUE)
                fallback = self._branch(node.fallback, conversion)
                converted = self._as(conversion, value)
                return f"({fallback} if ({value} := {preferred}) is UNDEFINED else {converted})"
            case FunctionCall(key="time", arguments=()):
                return self._as(conversion, "int(now)")
        if test := self._compiled_test(node, conversion):
            return test if conversion in (_TRUTH, _IS_TRUE, _VALUE) else self._as(conversion, test)
        if (names := _inputs(node)) is not None and not any(map(self._is_list_or_ad, names)):
            return self._memoized(node, names, conversion)
        match node:
            case Chain() if all(operator in _ARITHMETIC for operator in node.operators):
                return self._arithmetic(node, conversion)
            case Chain():
                return self._as(conversion, self._operations(node))
            case Unary():
                operator = self._constant(UNARY[node.operator])
                value = f"{operator}({self._write(node.operand, _VALUE)})"
                return self._as(conversion, self._checked(_VALUE, value))
        return self._interpreted(node, conversion)

    def _is_list_or_ad(self, name: tuple[str, str]) -> bool:
        """Whether a sample ad holds a list or an ad under the name, which no memoized subtree can take."""
        items = (sample._find(name[1]) for sample in self._samples.values())
        return any(isinstance(item, (list, ClassAd, ListOf, Record)) for item in items)

    def _interpreted(self, node: Expr, conversion: _Conversion) -> str:
        self._budget.shares += 1
        function = self._constant(support.interpreted(node, conversion.convert, self._budget))
        return f"{function}({', '.join(self._sides)}, now, steps)"

    def _branch(self, node: Expr, conversion: _Conversion) -> str:
        """Code for a node that may be skipped, so that later code cannot rely on its variables."""
        known = self._known.copy()
        code = self._write(node, conversion)
        self._known = known
        return code

    def _as(self, conversion: _Conversion, code: str) -> str:
        """Convert the result of `code`, which is a plain value or UNDEFINED."""
        return code if conversion is _VALUE else self._checked(conversion, code)

    def _checked(self, conversion: _Conversion, code: str) -> str:
        ready = conversion.ready.format(f"(x := {code})", "x")
        return f"(x if {ready} else {self._constant(conversion.convert)}(x))"

    def _literal(self, value: Value, conversion: _Conversion) -> str:
        try:
            return self._constant(conversion.convert(support.as_value(value)))
        except support.Fallback:
            return _FALL_BACK

    def _attribute(self, side: str, key: str, conversion: _Conversion) -> str:
        sides, name = self._sides_of(side), (self._sides[0], side, key)
        if known := self._known.get((*name, conversion)) or self._known.get((*name, _VALUE)):
            self._budget.shares += 1  # The evaluator would work it out again.
            return known if (*name, conversion) in self._known else self._as(conversion, known)
        found = self._variable()
        first = f"({found} := {self._dict_lookup(sides[0], key)})"
        rest = f"({found} := {self._read(found, side, key, conversion)})"
        expected = self._samples[sides[0]]._find(key)
        if isinstance(expected, Expr) and (inline := self._inline(expected, sides, conversion)):
            rest = f"{found} if {conversion.ready.format(found, found)} else {rest}"
            return f"({inline} if {first} is {self._constant(expected)} else {rest})"
        self._known[*name, conversion] = found
        return f"({found} if {conversion.ready.format(first, found)} else {rest})"

    def _unchecked(self, node: Expr) -> _Unchecked:
        variable = self._variable()
        if not (name := _name(node)):
            return _Unchecked(f"({variable} := {self._write(node, _VALUE)})", variable, variable)
        first = self._dict_lookup(self._sides_of(name[0])[0], name[1])
        value = f"({variable} if type({variable}) in PLAIN else {self._read(variable, *name, _VALUE)})"
        return _Unchecked(f"({variable} := {first})", variable, value)

    def _sides_of(self, side: str) -> tuple[str, str]:
        return self._sides[::-1] if side == "target" else self._sides

    def _read(self, variable: str, side: str, key: str, conversion: _Conversion) -> str:
        self._budget.shares += 1
        read = support.attribute_reader(key, not side, conversion.convert, self._budget, self._count_use)
        return f"{self._constant(read)}({variable}, {', '.join(self._sides_of(side))}, now, steps)"

    def _dict_lookup(self, ad: str, key: str) -> str:
        # The very string that ads use, which a dict finds without comparing characters.
        name = self._constant(KEYS.get(SPELLINGS.get(key, key), key))
        self._opened.add(f"{ad}_own = {ad}._values")
        if self._samples[ad].parent is None:
            return f"{ad}_own.get({name})"
        self._opened.add(f"{ad}_shared = EMPTY if {ad}.parent is None else {ad}.parent._values")
        return f"{ad}_own[{name}] if {name} in {ad}_own else {ad}_shared.get({name})"

    def _inline(self, expr: Expr, sides: tuple[str, str], conversion: _Conversion) -> str | None:
        """Code for a sample ad's attribute, which other jobs or slots likely share; None if too large."""
        if self._size + expr.size > _MAX_SIZE or self._depth + expr.depth > _MAX_DEPTH:
            return None
        self._size += expr.size
        self._depth += expr.depth
        outer, self._sides = self._sides, sides
        code = self._branch(expr, conversion)
        self._sides = outer
        self._depth -= expr.depth
        return code

    def _choice(self, node: Expr, conversion: _Conversion) -> str:
        condition, then, otherwise = node.children
        truth = self._variable()
        first = f"({truth} := {self._write(condition, _TRUTH)})"
        undefined = self._literal(UNDEFINED, conversion)
        rest = f"{self._branch(otherwise, conversion)} if {truth} is False else {undefined}"
        return f"({self._branch(then, conversion)} if {first} is True else {rest})"

    def _compiled_test(self, node: Expr, conversion: _Conversion) -> str | None:
        """Code for a node that is always true, false or UNDEFINED."""
        match node:
            case Chain() if node.operators[0] in ("&&", "||"):
                return self._logic(node, conversion)
            case Chain(operators=("=?=" | "=!=" as operator,), operands=(left, right)):
                return f"({'not ' * (operator == '=!=')}{self._identity(left, right)})"
            case Chain(operators=(operator,), operands=(left, right)) if operator in _COMPARISONS:
                return self._comparison(operator, left, right)
            case Unary(operator="!"):
                truth = self._variable()
                operand = f"({truth} := {self._write(node.operand, _TRUTH)})"
                return f"(UNDEFINED if {operand} is UNDEFINED else not {truth})"
            case FunctionCall(key="isundefined", arguments=(argument,)):
                return f"({self._write(argument, _VALUE)} is UNDEFINED)"
        return None

    def _logic(self, node: Chain, conversion: _Conversion) -> str:
        decisive = node.operators[0] == "||"
        conversions = [_TRUTH] * len(node.operands)
        if conversion is _IS_TRUE:
            # An error in one alternative spoils those after it, so of those only the last may be vague.
            conversions = [*conversions[1:], _IS_TRUE] if decisive else [_IS_TRUE] * len(conversions)
        terms = [self._write(node.operands[0], conversions[0])]
        known = self._known.copy()
        terms += map(self._write, node.operands[1:], conversions[1:])
        self._known = known
        if conversion is _IS_TRUE:
            return f"({(' or ' if decisive else ' and ').join(terms)})"
        truths = [self._variable() for _ in terms]
        decided = " or ".join(
            f"({truth} := {term}) is {decisive}" for truth, term in zip(truths, terms, strict=True)
        )
        if not decisive:
            return f"(False if {decided} else {' and '.join(truths)})"
        return f"(True if {decided} else False if {' is '.join(truths)} is False else UNDEFINED)"

    def _identity(self, left: Expr, right: Expr) -> str:
        known = _literal_in(right)
        if known is UNDEFINED or type(known) is bool:
            return f"({self._write(left, _VALUE)} is {self._constant(known)})"
        one, other = self._variable(), self._variable()
        first = f"({one} := {self._write(left, _VALUE)})"
        second = f"({other} := {self._write(right, _VALUE)})"
        if type(known) is str and len(known) < SHORT_STRING:
            return f"({first} == {second})"
        short = f"(type({one}) is not str or len({one}) < {SHORT_STRING} or fall_back())"
        return f"(type({first}) is type({second}) and {short} and {one} == {other})"

    def _comparison(self, operator: str, left: Expr, right: Expr) -> str:
        kinds = {type(_literal_in(left)), type(_literal_in(right))}
        if str not in kinds and (operator not in ("==", "!=") or kinds & {int, float, bool}):
            return f"({self._write(left, _NUMBER)} {operator} {self._write(right, _NUMBER)})"
        if operator not in ("==", "!="):
            return f"operate('{operator}', {self._write(left, _VALUE)}, {self._write(right, _VALUE)})"
        one, negation, text = self._unchecked(left), "not " * (operator == "!="), _literal_in(right)
        found = one.variable
        if type(text) is str and text.isascii() and len(text) < SHORT_STRING:
            exact, length, lower = map(self._constant, (text, len(text), text.lower()))
            alike = f"len({found}) == {length} and {found}.isascii() and {found}.lower() == {lower}"
            general = f"operate('{operator}', {one.value}, {exact})"
            rest = f"{negation}({alike}) if type({found}) is str else {general}"
            return f"({not negation} if {one.first} == {exact} else {rest})"
        other = self._unchecked(right)
        same = f"type({one.first}) is type({other.first}) is str and {found} == {other.variable}"
        return (
            f"({not negation} if {same} and len({found}) < {SHORT_STRING} "
            f"else operate('{operator}', {one.value}, {other.value}))"
        )

    def _arithmetic(self, node: Chain, conversion: _Conversion) -> str:
        """Code for a chain of + - * /. It falls back past EXACT_LIMIT, and so before any overflow."""
        result = self._variable()
        terms, so_far = [], self._write(node.operands[0], _NUMBER)
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            step = f"({result} := {_ARITHMETIC[operator].format(so_far, self._write(operand, _NUMBER))})"
            terms.append(f"({step} is NO_NUMBER or {-EXACT_LIMIT} < {result} < {EXACT_LIMIT})")
            so_far = result
        code = f"({result} if {' and '.join(terms)} else fall_back())"
        if conversion is _NUMBER:
            return code
        return self._as(conversion, f"(UNDEFINED if {code} is NO_NUMBER else {result})")

    def _operations(self, node: Chain) -> str:
        result = self._variable()
        terms, so_far = [], self._write(node.operands[0], _VALUE)
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            arguments = f"{self._constant(operator)}, {so_far}, {self._write(operand, _VALUE)}"
            terms.append(f"({result} := operate({arguments}))")
            so_far = result
        return terms[0] if len(terms) == 1 else f"({', '.join(terms)})[-1]"

    def _memoized(self, node: Expr, names: list[tuple[str, str]], conversion: _Conversion) -> str:
        # A name that comes twice is fetched twice, and so charged for as the evaluator would.
        arguments = [self._attribute(*name, _INPUT) for name in names]
        function = self._constant(support.memoized(node, names, conversion.convert, self._budget))
        return f"{function}({', '.join(arguments)})"


@lru_cache(maxsize=512)
def _python_code(source: str) -> CodeType:
    """The code object of a generated function, which expressions of the same shape share."""
    defined: dict[str, FunctionType] = {}
    exec(compile(source, "<compiled ClassAd expression>", "exec"), defined)
    return defined["evaluate"].__code__


def _name(node: Expr) -> tuple[str, str] | None:
    """The side and key of a plain reference to an attribute. A bare name has no side."""
    match node:
        case Reference(absolute=False) if node.key not in WHOLE_ADS:
            return "", node.key
        case Select() if node.side and node.key not in WHOLE_ADS and node.key != "currenttime":
            return node.side, node.key
    return None


def _literal_in(node: Expr) -> Value | None:
    return inner.value if isinstance(inner := unbracketed(node), Literal) else None


def _inputs(subtree: Expr) -> list[tuple[str, str]] | None:
    """The attributes that alone decide a subtree's value; None if it cannot be memoized, or gains nothing."""
    names = []
    pending, costly = [subtree], False
    while pending:
        node = pending.pop()
        if name := _name(node):
            names.append(name)
        elif isinstance(node, (Literal, Brackets, Chain, Unary, Conditional, Elvis, ListOf, Subscript)):
            pending += node.children
        elif isinstance(node, FunctionCall) and (is_choice(node) or functions.is_pure(node.key)):
            pending += node.children
            costly = True
        else:
            return None
    if any(side == "my" and ("", key) in names for side, key in names):
        return None  # The bare name may be the target's.
    return names if costly or not names else None
