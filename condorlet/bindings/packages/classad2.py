"""The public names of `classad2`."""

from condorlet.bindings.ads import ClassAd, ExprTree, Value
from condorlet.bindings.errors import ClassAdException, lastError
from condorlet.bindings.parsers import (
    ParserType,
    parseAds,
    parseNext,
    parseOne,
    quote,
    unquote,
    version,
)

Parser = ParserType

__all__ = [
    "ClassAd",
    "ClassAdException",
    "ExprTree",
    "Parser",
    "ParserType",
    "Value",
    "lastError",
    "parseAds",
    "parseNext",
    "parseOne",
    "quote",
    "unquote",
    "version",
]
