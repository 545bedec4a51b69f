"""Turns text into a syntax tree, by precedence climbing."""

from typing import Final, NoReturn

from condorlet.classad.lexer import ParseError, describe, offset_of, tokenize, unquote
from condorlet.classad.limits import MAX_NESTING, MAX_TEXT
from condorlet.classad.tree import (
    PRECEDENCE,
    Brackets,
    Call,
    Chain,
    Conditional,
    Elvis,
    Expr,
    ListOf,
    Literal,
    Record,
    Reference,
    Select,
    Subscript,
    Unary,
)
from condorlet.classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, Value, fold

_CONSTANTS: Final[dict[str, Value]] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_WORD_OPERATORS: Final = {"is": "=?=", "isnt": "=!="}
RESERVED: Final = frozenset({*_CONSTANTS, *_WORD_OPERATORS})
_LETTERS: Final = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_")
_DIGITS: Final = frozenset("0123456789")
_TOO_DEEP: Final = f"the expression is nested more than {MAX_NESTING} levels deep"
_ADVICE: Final = {
    token: advice
    for tokens, advice in (
        ("=", "to compare, write '=='"),
        ("and", "write '&&'"),
        ("or", "write '||'"),
        ("$", "a macro was not expanded"),
        ("#", "a comment must have a line of its own"),
        ("\u201c \u201d \u201e \u2018 \u2019", 'write a plain "'),
        ("\u2010 \u2011 \u2012 \u2013 \u2014 \u2212", "write a plain -"),
        ("\u00a0 \u2007 \u2009 \u202f \u3000", "write a plain space"),
        ("\u200b \u200c \u200d \u2060 \u00ad \ufeff", "it is invisible: delete it"),
    )
    for token in tokens.split(" ")
}


class _Cache(dict[str, Expr]):
    """Trees by their text. It starts afresh when the texts add up to too much."""

    _BUDGET: Final = 1 << 20

    def __init__(self, old: bool, longest: float = MAX_TEXT) -> None:
        self._old = old
        self._longest = longest
        self._held = 0

    def __missing__(self, text: str) -> Expr:
        if len(text) > self._longest:
            raise ParseError(f"the expression is longer than {MAX_TEXT:,} characters", MAX_TEXT)
        expr = _Parser(text, self._old).whole()
        self._held += len(text) + 50
        if self._held > self._BUDGET:
            self.clear()
            self._held = len(text)
        self[text] = expr
        return expr


_old_trees: Final = _Cache(old=True)
_new_trees: Final = _Cache(old=False)
_stored_trees: Final = _Cache(old=False, longest=float("inf"))


def parse(text: str) -> Expr:
    """Parse the old dialect: that of submit files, configs, constraints and `-long` output."""
    return _old_trees[text]


def parse_new(text: str) -> Expr:
    """Parse the new dialect, in which strings have C's backslash escapes."""
    return _new_trees[text]


def parse_stored(text: str) -> Expr:
    """Parse the new dialect as `encode` writes it, which may be longer than the text that was accepted."""
    return _stored_trees[text]


class _Parser:
    __slots__ = ("_index", "_nesting", "_old", "_text", "_tokens")

    def __init__(self, text: str, old: bool) -> None:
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
        advice = f"; {_ADVICE[token.lower()]}" if token.lower() in _ADVICE else ""
        self._fail(f"expected {wanted}{after}, but found {describe(token)}{advice}")

    def _accept(self, token: str) -> bool:
        if self._tokens[self._index] != token:
            return False
        self._index += 1
        return True

    def _require(self, token: str, wanted: str = "") -> None:
        if not self._accept(token):
            self._expected(wanted or f"'{token}'")

    def _expression(self) -> Expr:
        """Operands and binary operators, then perhaps `? :`."""
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self._fail(_TOO_DEEP)
        # The chains not yet complete, from the loosest to the tightest.
        chains: list[tuple[int, list[Expr], list[str]]] = []
        while True:
            expr = self._operand()
            operator = self._tokens[self._index]
            operator = _WORD_OPERATORS.get(operator.lower(), operator)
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
        """A primary with its prefix and postfix operators."""
        tokens = self._tokens
        prefixes = []
        while tokens[self._index] in ("-", "+", "!", "~"):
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
        expr = self._operand()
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
        return Call(name, self._sequence(")")) if self._accept("(") else Reference(name)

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
            curly = next((mark for mark in "\u201d\u201c\u2019" if mark in token), "")
            advice = f"; {describe(curly)} does not close it" if curly else ""
            self._fail(f"the quote that opens {describe(token)} is never closed{advice}")
        self._index += 1
        return text

    def _string(self) -> Expr:
        parts = [self._quoted()]
        while self._tokens[self._index][:1] == '"':
            parts.append(self._quoted())
        return Literal("".join(parts))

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
