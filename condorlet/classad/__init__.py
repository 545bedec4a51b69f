"""HTCondor's ClassAd language: parse, evaluate, print, store and analyse. See docs/classads.md.

Of condorlet it imports only `errors`. Its own modules import one way: `tree` and `ad` hold the data, and
reach the evaluator and the printer only through the `ENGINE` that is set here.
"""

import copyreg
from importlib import import_module
from typing import TYPE_CHECKING, Any

from condorlet.classad.ad import ClassAd, literal
from condorlet.classad.jit import accepts, evaluate, symmetric_match
from condorlet.classad.lexer import ParseError
from condorlet.classad.parser import parse
from condorlet.classad.printer import unparse
from condorlet.classad.tree import ENGINE, Expr, conjuncts
from condorlet.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, as_number, is_true


def _pickled(ad: ClassAd) -> tuple[Any, ...]:
    from condorlet.classad.wire import decode, encode

    return decode, (encode(ad), ad.parent)


copyreg.pickle(ClassAd, _pickled)
ENGINE.evaluate, ENGINE.unparse = evaluate, unparse

_LOADED_ON_USE = {
    "decode": "wire",
    "encode": "wire",
    "encode_added": "wire",
    "encode_flat": "wire",
    "excess_in": "sizes",
    "format_json": "formats",
    "format_new": "formats",
    "format_old": "formats",
    "format_xml": "formats",
    "next_change": "timing",
    "parse_ads": "reader",
    "References": "dependencies",
    "references": "dependencies",
    "set_user_maps": "functions.jobs",
    "values_read": "dependencies",
}

if TYPE_CHECKING:
    from condorlet.classad.dependencies import References, references, values_read
    from condorlet.classad.formats import format_json, format_new, format_old, format_xml
    from condorlet.classad.functions.jobs import set_user_maps
    from condorlet.classad.reader import parse_ads
    from condorlet.classad.sizes import excess_in
    from condorlet.classad.timing import next_change
    from condorlet.classad.values import Value
    from condorlet.classad.wire import decode, encode, encode_added, encode_flat
else:
    # A real union, so that `Value | Expr` works in annotations that are evaluated.
    Value = bool | int | float | str | list | ClassAd | AbsTime | RelTime | type(UNDEFINED)

    def __getattr__(name):
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)
        return found


__all__ = [
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "ClassAd",
    "Expr",
    "ParseError",
    "References",
    "RelTime",
    "Value",
    "accepts",
    "as_number",
    "conjuncts",
    "decode",
    "encode",
    "encode_added",
    "encode_flat",
    "excess_in",
    "format_json",
    "format_new",
    "format_old",
    "format_xml",
    "is_true",
    "literal",
    "next_change",
    "parse",
    "parse_ads",
    "references",
    "set_user_maps",
    "symmetric_match",
    "unparse",
    "values_read",
]
