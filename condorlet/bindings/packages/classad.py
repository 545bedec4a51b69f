"""The public names of `classad`, version 1."""

from condorlet.bindings.ads import Value
from condorlet.bindings.errors import ClassAdException, lastError
from condorlet.bindings.parsers import ParserType, quote, version
from condorlet.bindings.version1.ads import (
    Attribute,
    ClassAd,
    ExprTree,
    Function,
    Literal,
    parseAds,
    parseNext,
    parseOne,
    unquote,
)
from condorlet.bindings.version1.errors import (
    ClassAdEnumError,
    ClassAdEvaluationError,
    ClassAdInternalError,
    ClassAdOSError,
    ClassAdParseError,
    ClassAdTypeError,
    ClassAdValueError,
)

Parser = ParserType

__all__ = [
    "Attribute",
    "ClassAd",
    "ClassAdEnumError",
    "ClassAdEvaluationError",
    "ClassAdException",
    "ClassAdInternalError",
    "ClassAdOSError",
    "ClassAdParseError",
    "ClassAdTypeError",
    "ClassAdValueError",
    "ExprTree",
    "Function",
    "Literal",
    "Parser",
    "Value",
    "lastError",
    "parseAds",
    "parseNext",
    "parseOne",
    "quote",
    "unquote",
    "version",
]
