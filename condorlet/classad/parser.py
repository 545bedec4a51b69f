"""Turns text into a syntax tree, by precedence climbing."""

from typing import Final, NoReturn

from condorlet.classad.lexer import CURLY_QUOTES, ParseError, advice, describe, offset_of, tokenize, unquote
from condorlet.classad.limits import MAX_NESTING, MAX_TEXT
from condorlet.classad.tree import (
    PRECEDENCE,
    WORD_OPERATORS,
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
)
from condorlet.classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, Value, fold, rejoined

_CONSTANTS: Final[dict[str, Value]] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
RESERVED: Final = frozenset({*_CONSTANTS, *WORD_OPERATORS})
_LETTERS: Final = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_")
_DIGITS: Final = frozenset("0123456789")
_TOO_DEEP: Final = f"the expression is nested more than {MAX_NESTING} levels deep"
_TIME_EXAMPLES: Final = {"abstime": '"2024-02-29T12:30:00Z"', "reltime": '"1+02:30:00"'}
_PREFIXES: Final = ("-", "+", "!", "~")


class _Cache(dict[str, Expr]):
    """A cache of syntax trees by their text. It is emptied when the texts add up to too much."""

    _BUDGET: Final = 1 << 20

    def __init__(self, old: bool, stored: bool = False) -> None:
        self._old = old
        self._stored = stored
        self._held = 0

    def __missing__(self, text: str) -> Expr:
        if len(text) > MAX_TEXT and not self._stored:
            raise ParseError(f"the expression is longer than {MAX_TEXT:,} characters", MAX_TEXT)
        expr = _Parser(text, self._old, self._stored).whole()
        self._held += len(text) + 50
        if self._held > self._BUDGET:
            self.clear()
            self._held = len(text)
        self[text] = expr
        return expr


_old_trees: Final = _Cache(old=True)
_new_trees: Final = _Cache(old=False)
_stored_trees: Final = _Cache(old=False, stored=True)


def parse(text: str) -> Expr:
    """Parse the old dialect: that of submit files, configs, constraints and `-long` output."""
    return _old_trees[text]


def parse_new(text: str) -> Expr:
    """Parse the new dialect, in which strings have C's backslash escapes."""
    return _new_trees[text]


def parse_stored(text: str) -> Expr:
    """Parse the new dialect as `encode` writes it. What was once accepted is never refused here."""
    return _stored_trees[text]


class _Parser:
    __slots__ = ("_index", "_nesting", "_old", "_stored", "_text", "_tokens")

    def __init__(self, text: str, old: bool, stored: bool) -> None:
        self._stored = stored
        self._text = text
        self._old = old
        self._tokens = tokenize(text, old)
        self._index = 0
        self._nesting = 0

    def whole(self) -> Expr:
        try:
            expr = self._expression()
        except RecursionError:
            self._fail(_TOO_DEEP)
        self._accept(";")
        if self._tokens[self._index]:
            self._expected("an operator or the end of the expression")
        if expr.depth > MAX_NESTING:
            raise ParseError(_TOO_DEEP)
        return expr

    def _fail(self, cause: str) -> NoReturn:
        raise ParseError(cause, offset_of(self._text, self._old, self._index)) from None

    def _expected(self, wanted: str) -> NoReturn:
        token = self._tokens[self._index]
        if token.startswith("/*"):
            self._fail("a comment is opened with /* and never closed")
        after = f" after {describe(self._tokens[self._index - 1])}" if self._index else ""
        cause = f"expected {wanted}{after}, but found {describe(token)}"
        if self._index and (token[:1] in _LETTERS or token[:1] in _DIGITS):
            # In "a” || x == "b", the first string runs on to the quote that should open the second.
            self._blame_curly_quote(self._index - 1, cause)
        self._fail(cause + advice(token))

    def _blame_curly_quote(self, index: int, cause: str) -> None:
        """Fail at the first curly quote in the token with this index, if it is quoted and holds one."""
        token = self._tokens[index]
        if token[0] in "\"'" and (marks := [token.index(mark) for mark in CURLY_QUOTES if mark in token]):
            cause += f"; {describe(token[min(marks)])} does not close it: write a plain {token[0]}"
            raise ParseError(cause, offset_of(self._text, self._old, index) + min(marks))

    def _accept(self, token: str) -> bool:
        if self._tokens[self._index] != token:
            return False
        self._index += 1
        return True

    def _require(self, token: str, wanted: str = "") -> None:
        if not self._accept(token):
            self._expected(wanted or f"'{token}'")

    def _expression(self) -> Expr:
        """Parse operands and binary operators, then perhaps `? :`."""
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self._fail(_TOO_DEEP)
        # The chains not yet complete, from the loosest to the tightest.
        chains: list[tuple[int, list[Expr], list[str]]] = []
        while True:
            expr = self._operand()
            operator = self._tokens[self._index]
            operator = WORD_OPERATORS.get(operator.lower(), operator)
            level = PRECEDENCE.get(operator, 0)
            while chains and chains[-1][0] > level:
                _, operands, operators = chains.pop()
                expr = Chain((*operands, expr), tuple(operators))
            if not level:
                break
            self._index += 1
            if not chains or chains[-1][0] < level:
                chains.append((level, [], []))
            chains[-1][1].append(expr)
            chains[-1][2].append(operator)
        if self._accept("?"):
            then = self._expression()
            self._require(":", "the ':' that goes with '?'")
            expr = Conditional(expr, then, self._expression())
        self._nesting -= 1
        return expr

    def _operand(self) -> Expr:
        """Parse a primary with its prefix and postfix operators."""
        tokens = self._tokens
        prefixes = []
        while tokens[self._index] in _PREFIXES:
            prefixes.append(tokens[self._index])
            self._index += 1
        if prefixes and prefixes[-1] == "-" and self._at_number():
            prefixes.pop()
            expr = self._number("-")
        else:
            expr = self._primary()
        while (token := tokens[self._index]) in (".", "[", "?") and expr.depth <= MAX_NESTING:
            if token == "?" and tokens[self._index + 1] != ":":
                break
            self._index += 2 if token == "?" else 1
            if token == ".":
                expr = Select(expr, self._name())
            elif token == "[":
                expr = Subscript(expr, self._expression())
                self._require("]")
            else:
                expr = Elvis(expr, self._fallback())
        if expr.depth + len(prefixes) > MAX_NESTING:
            self._fail(_TOO_DEEP)
        while prefixes:
            expr = Unary(prefixes.pop(), expr)
        return expr

    def _fallback(self) -> Expr:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self._fail(_TOO_DEEP)
        start = self._index
        expr = self._operand()
        if isinstance(expr, Unary) and not self._stored:
            self._index = start
            self._fail(
                f"'{expr.operator}' cannot follow '?:'; put brackets round it, as in x ?: ({expr.operator}y)"
            )
        self._nesting -= 1
        return expr

    def _primary(self) -> Expr:
        token = self._tokens[self._index]
        if self._at_number():
            return self._number("")
        if token[:1] == '"':
            return self._string()
        if token[:1] in _LETTERS and token.lower() in _CONSTANTS:
            self._index += 1
            return Literal(_CONSTANTS[token.lower()])
        if self._accept("("):
            inner = self._expression()
            self._require(")", "an operator or ')'")
            return Brackets(inner)
        if self._accept("{"):
            return ListOf(self._sequence("}"))
        if self._accept("["):
            return self._record()
        if self._accept("."):
            return Reference(self._name(), absolute=True)
        name = self._name("a value")
        if not self._accept("("):
            return Reference(name)
        return self._checked_call(self._index, FunctionCall(name, self._sequence(")")))

    def _checked_call(self, start: int, call: FunctionCall) -> Expr:
        """The call whose arguments start at this token. As in HTCondor, a malformed time is refused."""
        if call.key in _TIME_EXAMPLES and not self._stored:
            match call.arguments:
                case [Literal(str())] if call.evaluate() is ERROR:
                    self._index = start
                    example = _TIME_EXAMPLES[call.key]
                    self._fail(f"{describe(self._tokens[start])} is not a time; write one like {example}")
        return call

    def _name(self, wanted: str = "an attribute name") -> str:
        token = self._tokens[self._index]
        if token[:1] == "'":
            return self._quoted()
        if token[:1] not in _LETTERS or token.lower() in RESERVED:
            self._expected(wanted)
        self._index += 1
        return token

    def _quoted(self) -> str:
        token = self._tokens[self._index]
        text = unquote(token, self._old)
        if text is None:
            cause = f"the quote that opens {describe(token)} is never closed"
            self._blame_curly_quote(self._index, cause)
            self._fail(cause)
        self._index += 1
        return text

    def _string(self) -> Expr:
        parts = [self._quoted()]
        while self._tokens[self._index][:1] == '"':
            parts.append(self._quoted())
        return Literal(parts[0] if len(parts) == 1 else rejoined("".join(parts)))

    def _at_number(self) -> bool:
        token = self._tokens[self._index]
        return token[:1] in _DIGITS or (token[:1] == "." and len(token) > 1)

    def _number(self, sign: str) -> Expr:
        token = self._tokens[self._index]
        value: Value
        if token.isdigit():
            if token[0] == "0" and len(token) > 1:
                self._fail(f"{describe(token)} is not a number; an integer cannot start with 0")
            value = int(sign + token[:20])
            if not INT_MIN <= value <= INT_MAX:
                self._fail(f"{describe(token)} does not fit in a 64-bit integer")
        elif "_" in token or token[-1] not in _DIGITS or ".e" in token.lower():
            self._not_a_number(token)
        else:
            try:
                value = float(sign + token)
            except ValueError:
                self._not_a_number(token)
        self._index += 1
        return Literal(value)

    def _not_a_number(self, token: str) -> NoReturn:
        unit = token.lstrip("0123456789.").upper().removesuffix("B").removesuffix("I")
        advice = "; an expression cannot have units" if unit in ("K", "M", "G", "T") else ""
        self._fail(f"{describe(token)} is not a number{advice}")

    def _sequence(self, closer: str) -> tuple[Expr, ...]:
        if self._accept(closer):
            return ()
        items = [self._expression()]
        while self._accept(",") or (closer == ")" and self._accept(";")):
            items.append(self._expression())
        self._require(closer, f"an operator, ',' or '{closer}'")
        return tuple(items)

    def _record(self) -> Expr:
        names: dict[str, str] = {}
        values: dict[str, Expr] = {}
        while not self._accept("]"):
            if self._accept(";"):
                continue
            name = self._name("an attribute name or ']'")
            self._require("=")
            names.setdefault(fold(name), name)
            values[fold(name)] = self._expression()
            if self._tokens[self._index] != "]":
                self._require(";", "an operator, ';' or ']'")
        return Record(tuple(names.values()), tuple(values.values()))
