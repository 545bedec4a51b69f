"""Reads what condor_history and condor_status print with -long or -json.

A month of ads is hundreds of megabytes, so only the attributes that are wanted are parsed.
"""

from __future__ import annotations

import functools
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import webencodings

from condorlet.classad import UNDEFINED, ClassAd, Expr, ParseError, Value, parse, parse_ads, references
from condorlet.classad.parser import parse_new
from condorlet.classad.tree import Literal
from condorlet.errors import InputError, Place

_JSON = re.compile(r'\s*(\[\s*)*(\{\s*["}]|\]\s*\Z)')
_NEW = re.compile(r"\s*(\{\s*)?\[\s*\w+\s*=")
_LONG = re.compile(r"(?:\s*(?:#|--|\*\*\*).*\n)*\s*(?!sep=.\n)\w+[ \t]*=")
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_BETWEEN_ADS = ("--", "***")


def read_file(name: str) -> str:
    """The text of a file of any size, or of standard input for "-"."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        text: str = webencodings.decode(data, "utf-8", "surrogateescape")[0]
    except OSError as error:
        raise InputError(None, f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        fix = "Unpack it if it is compressed, or save it as UTF-8 text. A spreadsheet can be saved as CSV."
        raise InputError(Place(name), "this is not a text file", fix)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def has_ads(text: str) -> bool:
    return any(form.match(text) for form in (_JSON, _NEW, _LONG)) or text.startswith("<?xml")


def ads_in(text: str, name: str, wanted: frozenset[str]) -> Iterator[ClassAd]:
    """The ads, with the attributes whose lower-case names are `wanted`, and all that those refer to."""
    if text.startswith("<?xml"):
        raise InputError(Place(name), "ads in XML cannot be read", "Print them with -json or -long.")
    if _JSON.match(text):
        return _json_ads(text, name, wanted)
    if not _NEW.match(text):
        return _long_ads(text, name, wanted)
    try:
        return iter(parse_ads(text))
    except ParseError as error:
        raise InputError(_place(name, text, error.offset), error.cause) from None


def _json_ads(text: str, name: str, wanted: frozenset[str]) -> Iterator[ClassAd]:
    """Objects in an array, in several arrays as from several schedds, or one to a line."""
    decoder, offset = json.JSONDecoder(strict=False), 0
    while (gap := _BETWEEN_OBJECTS.match(text, offset)) and (start := gap.end()) < len(text):
        try:
            fields, offset = decoder.raw_decode(text, start)
            if not isinstance(fields, dict):
                raise ParseError("expected a JSON object for each ad")
            ad = _chosen(fields, wanted, _from_json)
        except json.JSONDecodeError as error:
            raise InputError(_place(name, text, error.pos), f"bad JSON: {error.msg}") from None
        except ParseError as error:
            raise InputError(
                _place(name, text, start), f"in the ad that starts here, {error.cause}"
            ) from None
        except (ValueError, RecursionError):
            raise InputError(
                _place(name, text, start), "the JSON is too deep, or has too long a number"
            ) from None
        yield ad


def _long_ads(text: str, name: str, wanted: frozenset[str]) -> Iterator[ClassAd]:
    fields: dict[str, tuple[int, str]] = {}

    def parsed(field: tuple[int, str]) -> Value | Expr:
        try:
            return _item(field[1], parse)
        except ParseError as error:
            raise InputError(Place(name, field[0]), f"not a ClassAd expression ({error.cause})") from None

    for number, match in enumerate(re.finditer(r"(.*)\n?", text), 1):
        line = match[1].strip()
        if not line or line.startswith(_BETWEEN_ADS):
            if fields:
                yield _chosen(fields, wanted, parsed)
            fields = {}
        elif not line.startswith("#"):
            attribute, equals, value = line.partition("=")
            if not equals:
                raise InputError(Place(name, number), f"expected 'Name = value', but found {line[:60]!r}")
            fields[attribute.rstrip()] = (number, value)


def _chosen(
    fields: Mapping[str, Any], wanted: frozenset[str], read: Callable[[Any], Value | Expr]
) -> ClassAd:
    spellings, ad = {name.lower(): name for name in fields}, ClassAd()
    # A job's transforms are text, so nothing shows what they refer to.
    pending = [key for key in spellings if key in wanted or key.startswith("transformbody_")]
    while pending:
        if (name := spellings.pop(pending.pop(), None)) is None:
            continue
        try:
            ad[name] = item = read(fields[name])
        except ParseError as error:
            raise ParseError(f"{name}: {error.cause}") from None
        if isinstance(item, Expr):
            pending += _names_in(item)
    return ad


@functools.lru_cache(1024)
def _names_in(expr: Expr) -> frozenset[str]:
    return references(expr).my


@functools.lru_cache(4096)
def _item(text: str, parser: Callable[[str], Expr]) -> Value | Expr:
    return expr.value if isinstance(expr := parser(text), Literal) else expr


def _from_json(item: Any) -> Value | Expr:
    if isinstance(item, str) and item.startswith("/Expr(") and item.endswith(")/"):
        return _item(item[len("/Expr(") : -2], parse_new)
    if isinstance(item, dict):
        return ClassAd({name: _from_json(value) for name, value in item.items()})
    if isinstance(item, list):
        return [_from_json(member) for member in item]  # type: ignore[misc]
    if isinstance(item, int) and abs(item) >= 2**63:
        return float(item)
    return UNDEFINED if item is None else item


def _place(name: str, text: str, offset: int) -> Place:
    return Place(name, text.count("\n", 0, offset) + 1)
