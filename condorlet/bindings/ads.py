"""`classad2.ClassAd` and `classad2.ExprTree`, over our own ads and trees."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any, Self

from condorlet import classad as own
from condorlet.bindings import backend
from condorlet.bindings.errors import ClassAdException, Unpicklable, parsing, require
from condorlet.bindings.partial import flattened, names_read
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW, IndentedDialect
from condorlet.classad.tree import FunctionCall, ListOf, Literal, Record, Reference, unbracketed
from condorlet.classad.values import INT_MAX, INT_MIN, from_bytes
from condorlet.proto.text import to_field


class Value(IntEnum):
    """The two values that Python has no word for. As in HTCondor, both are true."""

    Error = 1
    Undefined = 2


class ExprTree(Unpicklable):
    """An expression, read from text in the new ClassAd syntax."""

    def __init__(self, expr: object = None) -> None:
        if isinstance(expr, ExprTree):
            self._tree: own.Expr = expr._tree
        else:
            with parsing(ClassAdException):
                self._tree = parse_new("undefined" if expr is None else str(expr))

    @classmethod
    def _of(cls, item: own.Value | own.Expr) -> Self:
        expr = cls.__new__(cls)
        expr._tree = own.literal(item)
        return expr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExprTree) and self._tree == other._tree and repr(self) == repr(other)

    def __repr__(self) -> str:
        return NEW.text(self._tree)

    def __str__(self) -> str:
        return IndentedDialect().text(self._tree)

    def eval(self, scope: ClassAd | None = None, target: ClassAd | None = None) -> Any:
        """The value, with `scope` as MY and `target` as TARGET."""
        value = self._value(scope, target)
        return float(value.seconds) if isinstance(value, own.RelTime) else to_python(value)

    def simplify(self, scope: ClassAd | None = None, target: ClassAd | None = None) -> ExprTree:
        """The value, as an expression."""
        return ExprTree._of(self._value(scope, target))

    def _value(self, scope: ClassAd | None, target: ClassAd | None) -> own.Value | own.Expr:
        for name, ad in (("scope", scope), ("target", target)):
            if ad is not None:
                require(ad, ClassAd, name)
        my = None if scope is None else scope._ad
        other = None if scope is None or target is None else target._ad
        value = self._tree.evaluate(my, other, _now_for(self._tree, my, other))
        return (isinstance(value, list) and _list_as_written(self._tree, my)) or value


def _now_for(item: own.Value | own.Expr, my: own.ClassAd | None, target: own.ClassAd | None) -> float:
    """Pool time, if the evaluation may read it: finding the pool costs far more than most evaluations."""
    reads = own.references(item, my)
    beyond = (target.get(name) for name in reads.target) if target is not None else ()
    if reads.volatile or reads.opaque or any(isinstance(each, own.Expr) for each in beyond):
        return backend.current().now()
    return 0


def _list_as_written(expr: own.Expr, ad: own.ClassAd | None) -> ListOf | None:
    """The list that `expr` names, with its members unevaluated, as HTCondor gives it.

    `expr` is known to evaluate to a list, so its references have no cycle.
    """
    node: object = unbracketed(expr)
    while isinstance(node, Reference) and ad is not None:
        item = ad.get(node.name)
        node = unbracketed(item) if isinstance(item, own.Expr) else item
    return node if isinstance(node, ListOf) else None


class ClassAd(MutableMapping[str, Any]):
    """Attributes by case-insensitive name. A constant reads as a Python value, all else as an ExprTree."""

    def __init__(self, input: str | dict[str, Any] | None = None) -> None:
        self._ad = own.ClassAd()
        if isinstance(input, str):
            self._ad = _parse_ad(input)
        elif input is not None:
            require(input, (str, dict), "input")
            self.update(input)

    @classmethod
    def _of(cls, ad: own.ClassAd) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._ad = ad.flattened()
        return wrapper

    def __getitem__(self, key: str) -> Any:
        require(key, str, "a ClassAd's key")
        return to_python(self._ad[key])

    def __setitem__(self, key: str, value: object) -> None:
        require(key, str, "a ClassAd's key")
        if not key:
            raise ValueError("a ClassAd's key cannot be empty")
        self._ad[key] = _from_python(value)

    def __delitem__(self, key: str) -> None:
        self.lookup(key)
        self._ad.discard(key)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in NEW.ordered(self._ad.items()))

    def __len__(self) -> int:
        return len(self._ad)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ClassAd):
            return NotImplemented
        return own.literal(_in_order(self._ad)) == own.literal(_in_order(other._ad))

    def __repr__(self) -> str:
        return NEW.text(self._ad)

    def __str__(self) -> str:
        return IndentedDialect().text(self._ad)

    def __reduce__(self) -> tuple[object, tuple[str]]:
        """As text, so that a process with HTCondor's own `classad2` can load it too."""
        return type(self), (repr(self),)

    def lookup(self, attr: str) -> ExprTree:
        """The attribute as an expression, even if it is a constant."""
        require(attr, str, "a ClassAd's key")
        return ExprTree._of(self._ad[attr])

    def eval(self, attr: str) -> Any:
        return self.lookup(attr).eval(self)

    def flatten(self, expr: ExprTree) -> Any:
        """The expression with all that this ad decides worked out; a Python value if that is all of it."""
        require(expr, ExprTree, "expr")
        rest = flattened(expr._tree, self._ad, _now_for(expr._tree, self._ad, None))
        return to_python(rest.value) if isinstance(rest, Literal) else ExprTree._of(rest)

    def internalRefs(self, expr: ExprTree) -> list[str]:
        """The attributes of this ad that the expression reads, at first hand or through others."""
        require(expr, ExprTree, "expr")
        return names_read(expr._tree, self._ad)[0] or [""]  # as HTCondor says that there are none

    def externalRefs(self, expr: ExprTree) -> list[str]:
        """The names that the expression reads and that this ad cannot supply."""
        require(expr, ExprTree, "expr")
        return names_read(expr._tree, self._ad)[1] or [""]

    def matches(self, ad: ClassAd) -> bool:
        """Whether this ad meets the Requirements of `ad`."""
        require(ad, ClassAd, "ad")
        now = _now_for(ad._ad.get("Requirements", False), ad._ad, self._ad)
        return own.is_true(ad._ad.evaluate("Requirements", self._ad, now))

    def symmetricMatch(self, ad: ClassAd) -> bool:
        return self.matches(ad) and ad.matches(self)

    def printOld(self) -> str:
        """`Name = expression` lines."""
        return "".join(f"{NEW.name(name)} = {own.unparse(self._ad[name])}\n" for name in self)

    def printJson(self) -> str:
        return own.format_json(self._ad)

    formatOld = printOld
    formatJson = printJson


def _in_order(ad: own.ClassAd) -> own.ClassAd:
    pairs = NEW.ordered(ad.items())
    return own.ClassAd({name: _in_order(v) if isinstance(v, own.ClassAd) else v for name, v in pairs})


def _parse_ad(text: str) -> own.ClassAd:
    with parsing(ClassAdException):
        record = parse_new(text)
    if not isinstance(record, Record):
        raise ClassAdException("A ClassAd's text is in square brackets. For other forms, use parseOne.")
    return own.ClassAd(dict(record.items()))


def to_python(item: own.Value | own.Expr) -> Any:
    match item:
        case bool() | int() | float() | str():
            return item
        case Literal():
            return to_python(item.value)
        case list() | ListOf():
            return [to_python(member) for member in (item if isinstance(item, list) else item.items)]
        case own.ClassAd() | Record():
            return ClassAd._of(own.ClassAd(dict(item.items())) if isinstance(item, Record) else item)
        case own.AbsTime():
            return datetime.fromtimestamp(item.seconds, UTC)
        case FunctionCall(key="abstime", arguments=[Literal(str())]) if isinstance(
            at := item.evaluate(), own.AbsTime
        ):
            return to_python(at)
        case own.Expr() | own.RelTime():
            return ExprTree._of(item)
    return Value.Undefined if item is own.UNDEFINED else Value.Error


def _from_python(value: object) -> own.Value | own.Expr:
    match value:
        case None | Value():
            return own.ERROR if value is Value.Error else own.UNDEFINED
        case int() if not INT_MIN <= value <= INT_MAX:
            raise OverflowError(f"{value} does not fit in a ClassAd's 64-bit integer")
        case bool() | int() | float() | str():
            return value
        case bytes():
            return from_bytes(value)
        case ExprTree():
            return value._tree
        case ClassAd():
            return value._ad.copy()
        case datetime():
            return own.AbsTime(int(value.timestamp()))
        case Mapping():
            return ClassAd(dict(value))._ad
        case Iterable():
            return ListOf(tuple(own.literal(_from_python(member)) for member in value))
    raise TypeError(f"a ClassAd cannot hold a value of type {type(value).__name__}")


def constraint_text(constraint: object) -> str:
    """A constraint in the old syntax, ready for a message. None selects everything."""
    if isinstance(constraint, ExprTree):
        return to_field(own.unparse(constraint._tree))
    return "" if constraint is None else to_field(str(constraint))
