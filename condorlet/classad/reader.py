"""Reads a file of ads in the old, new or JSON form."""

from __future__ import annotations

import json
import re
import string
from typing import Any, Final

from condorlet.classad.ad import ClassAd
from condorlet.classad.lexer import ParseError, advice, describe, token_pattern, unquote
from condorlet.classad.limits import MAX_NESTING
from condorlet.classad.parser import parse, parse_new
from condorlet.classad.tree import Expr, Record
from condorlet.classad.values import INT_MAX, INT_MIN, UNDEFINED, Value, rejoined

_TOO_DEEP: Final = f"the JSON is nested more than {MAX_NESTING} levels deep"
_JSON_STRING: Final = r'(?s)"(?:[^"\\]++|\\.)*+(?:"\s*+:?)?'
_EXPRESSION_MARK: Final = "\udbff("
"""The mark that starts the decoded text of an expression. No UTF-8 text holds this lone surrogate."""


def parse_ads(text: str) -> list[ClassAd]:
    """Every ad in the text, whose form is told from how it starts."""
    if text.startswith("\ufeff"):
        text = " " + text[1:]
    if re.match(r'\s*(\[\s*\{|\{\s*["}]|\[\s*\]\s*\Z)', text, re.ASCII):
        return _json_ads(text)
    first = token_pattern(old=False).match(text)
    return _new_ads(text) if first and first[1] in ("[", "{") else _old_ads(text)


def _old_ads(text: str) -> list[ClassAd]:
    """The ads in `Name = expression` lines. A blank line or a banner of dashes or stars ends an ad."""
    ads = [ClassAd()]
    assignment = re.compile(r"\s*([A-Za-z_][A-Za-z0-9_]*|'(?:[^'\\]|\\.)+')?\s*(=?)", re.ASCII)
    offset = 0
    for line in text.split("\n"):
        content = line.strip(string.whitespace)
        if not content or content.startswith(("--", "***")):
            if ads[-1]._values:
                ads.append(ClassAd())
        elif not content.startswith("#"):
            match = assignment.match(line)
            assert match is not None
            if not (match[1] and match[2]):
                where = match.start(2)
                found = describe(line[where]) + advice(line[where]) if line[where:] else "the end of the line"
                raise ParseError(f"expected 'Name = value', but found {found}", offset + where)
            name = (unquote(match[1], old=False) or "") if match[1][0] == "'" else match[1]
            try:
                ads[-1][name] = parse(line[match.end() :])
            except ParseError as error:
                raise ParseError(f"{name}: {error.cause}", offset + match.end() + error.offset) from None
        offset += len(line) + 1
    return [ad for ad in ads if ad._values]


def _new_ads(text: str) -> list[ClassAd]:
    """The ads in bracketed text, one after another or in a list."""
    ads = []
    start = depth = 0
    for match in token_pattern(old=False).finditer(text):
        token = match[1]
        if token == "[":
            start = start if depth else match.start(1)
            depth += 1
        elif depth == 0 and token not in ("{", "}", ",", ""):
            raise ParseError(
                f"expected '[' to open an ad, but found {describe(token)}{advice(token)}", match.start(1)
            )
        elif (token == "]" and (depth := depth - 1) == 0) or (depth and not token):
            try:
                record = parse_new(text[start : match.end()])
            except ParseError as error:
                raise ParseError(error.cause, start + error.offset) from None
            assert isinstance(record, Record)
            ads.append(ClassAd(dict(record.items())))
    return ads


def _json_ads(text: str) -> list[ClassAd]:
    """The ads in JSON objects, one after another or in an array."""
    ads = []
    decoder, blank = json.JSONDecoder(strict=False), re.compile(r"[\s,]*", re.ASCII)
    text = re.sub(_JSON_STRING, _mark_expression, text)
    offset = 0
    while (gap := blank.match(text, offset)) and (start := gap.end()) < len(text):
        try:
            found, offset = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = text[error.pos : error.pos + 1]
            found = "" if at.isascii() else f", but found {describe(at)}{advice(at)}"
            raise ParseError(f"bad JSON: {error.msg}{found}", error.pos) from None
        except (ValueError, RecursionError):
            raise ParseError("the JSON is too deep or holds too long a number", start) from None
        for fields in found if isinstance(found, list) else [found]:
            ad = _from_json(fields, MAX_NESTING)
            if not isinstance(ad, ClassAd):
                raise ParseError("expected a JSON object for each ad", start)
            ads.append(ad)
    return ads


def _mark_expression(match: re.Match[str]) -> str:
    """A JSON string, marked if it is an expression. Only its escaped slashes tell, which decoding loses."""
    token = match[0]
    if token.startswith(r'"\/Expr(') and token.rstrip().endswith(r')\/"'):
        return r'"\udbff(' + token[8:]  # of the same length, so that offsets stay right
    return token


def _from_json(item: Any, levels: int) -> Value | Expr:
    if not levels:
        raise ParseError(_TOO_DEEP)
    if isinstance(item, dict):
        return ClassAd({rejoined(name): _from_json(value, levels - 1) for name, value in item.items()})
    if isinstance(item, list):
        return [_from_json(member, levels - 1) for member in item]  # type: ignore[misc]
    if isinstance(item, str) and item.startswith(_EXPRESSION_MARK):
        expr = parse_new(rejoined(item[2:-2]))
        if expr.depth > levels + 1:
            raise ParseError(_TOO_DEEP)
        return expr
    if isinstance(item, str):
        return rejoined(item)
    if isinstance(item, int) and not INT_MIN <= item <= INT_MAX:
        raise ParseError(f"{describe(str(item))} does not fit in a 64-bit integer")
    return UNDEFINED if item is None else item
