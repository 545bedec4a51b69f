"""`classad.ClassAd` and `classad.ExprTree`. In version 1, Python's operators build expressions."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from condorlet import classad as own
from condorlet.bindings import ads, parsers
from condorlet.bindings.version1.errors import ClassAdEvaluationError, ClassAdValueError, classad_errors
from condorlet.classad.tree import Chain, Conditional, Elvis, FunctionCall, Reference

Errors = Callable[[], contextlib.AbstractContextManager[None]]
_Class = TypeVar("_Class", bound=type)

_SPECIAL = ("__init__", "__getitem__", "__setitem__", "__next__")
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "mod": "%"}
_BITWISE = {"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_NAMED = {"and_": "&&", "or_": "||", "is_": "=?=", "isnt_": "=!="}


def older(value: Any) -> Any:
    """A result of version 2's, which nobody else holds yet, with its ads and expressions as version 1's."""
    if type(value) in (ads.ClassAd, ads.ExprTree):
        value.__class__ = ClassAd if type(value) is ads.ClassAd else ExprTree
    return list(map(older, value)) if type(value) is list else value


def older_function(function: Callable[..., Any], errors: Errors) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with errors():
            return older(function(*arguments, **keywords))

    return call


def older_methods(errors: Errors) -> Callable[[_Class], _Class]:
    """Have a class's methods, inherited ones too, give version 1's results and exceptions."""

    def change(kind: _Class) -> _Class:
        for name in dir(kind):
            method = inspect.getattr_static(kind, name)
            is_ours = inspect.isfunction(method) and method.__module__.startswith("condorlet")
            if is_ours and (name in _SPECIAL or not name.startswith("_")):
                setattr(kind, name, older_function(method, errors))
        return kind

    return change


@older_methods(classad_errors)
class ClassAd(ads.ClassAd):
    """Attributes by case-insensitive name."""


@older_methods(classad_errors)
class ExprTree(ads.ExprTree):
    """An expression. `bool`, `int` and `float` evaluate it."""

    def sameAs(self, other: ads.ExprTree) -> bool:
        return ads.ExprTree.__eq__(self, other)

    def __bool__(self) -> bool:
        if (value := self.eval()) is ads.Value.Error:
            raise ClassAdEvaluationError(f"{self!r} is an error")
        return value is not ads.Value.Undefined and bool(value)

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def _number(self) -> float:
        value = self.eval()
        if isinstance(value, ads.Value) or not isinstance(value, int | float):
            raise ClassAdValueError(f"{self!r} is not a number")
        return value


def _operand(value: object) -> str:
    tree = own.literal(ads._from_python(value))
    text = repr(ExprTree._of(tree))
    return f"({text})" if isinstance(tree, Chain | Conditional | Elvis) else text


def _operator(symbol: str, *, swapped: bool = False) -> Callable[[ExprTree, object], ExprTree]:
    def combine(self: ExprTree, other: object) -> ExprTree:
        left, right = (other, self) if swapped else (self, other)
        return ExprTree(f"{_operand(left)} {symbol} {_operand(right)}")

    return combine


for _name, _symbol in (_ARITHMETIC | _BITWISE | _COMPARISONS).items():
    setattr(ExprTree, f"__{_name}__", _operator(_symbol))
    if _name not in _COMPARISONS:
        setattr(ExprTree, f"__r{_name}__", _operator(_symbol, swapped=True))
for _name, _symbol in _NAMED.items():
    setattr(ExprTree, _name, _operator(_symbol))


def Attribute(name: str) -> ExprTree:
    """A reference to an attribute."""
    return ExprTree._of(Reference(name))


def Function(name: str, *arguments: object) -> ExprTree:
    return ExprTree._of(FunctionCall(name, tuple(own.literal(ads._from_python(each)) for each in arguments)))


def Literal(value: object) -> ExprTree:
    """A Python value, or an expression's value, as an expression."""
    return ExprTree._of(ExprTree._of(ads._from_python(value))._value(None, None))


def parseAds(input: Any, parser: parsers.ParserType = parsers.ParserType.Auto) -> Iterator[ClassAd]:
    with classad_errors():
        return map(older, list(parsers.parseAds(input, parser)))


parseNext = older_function(parsers.parseNext, classad_errors)
parseOne = older_function(parsers.parseOne, classad_errors)
unquote = older_function(parsers.unquote, classad_errors)
