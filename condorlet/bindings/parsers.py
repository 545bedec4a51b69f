"""The functions of `classad2` that read ads and strings from text or files."""

import io
import json
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import IO

from condorlet import HTCONDOR_VERSION
from condorlet import classad as own
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.errors import ClassAdException, Unsupported, parsing, require
from condorlet.classad.lexer import token_pattern
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW
from condorlet.classad.tree import Literal


class ParserType(IntEnum):
    """The forms of an ad's text. Here the form is always told from the text."""

    Auto = -1
    Old = 0
    XML = 1
    JSON = 2
    New = 3
    FileAuto = 4


def parseAds(input: str | IO[str], parser: ParserType = ParserType.Auto) -> Iterator[ClassAd]:
    """Every ad in the text, or in the rest of the file."""
    yield from _ads(input if isinstance(input, str) else input.read(), parser)


def parseOne(input: str | IO[str], parser: ParserType = ParserType.Auto) -> ClassAd:
    """All of the input's ads, merged into one."""
    merged = ClassAd()
    for ad in parseAds(input, parser):
        merged._ad.update(ad._ad)
    return merged


def parseNext(input: str | IO[str], parser: ParserType = ParserType.Auto) -> ClassAd | None:
    """The first ad, or None. A file is left just after it."""
    file = io.StringIO(input) if isinstance(input, str) else input
    start = file.tell() if file.seekable() else None
    text = ""
    while line := file.readline():
        text += line
        if (not line.strip() or "]" in line or "}" in line) and (span := _first_ad(text)):
            if text[span.stop :].strip(", \t\r\n"):
                if start is None:
                    raise ClassAdException("parseNext needs each ad of a stream to end its line.")
                file.seek(start)
                file.read(span.stop)
            return next(iter(_ads(text[span], parser)), None)
    return next(iter(_ads(text, parser)), None) if text.strip("]}, \t\r\n") else None


def _first_ad(text: str) -> slice | None:
    """Where the first ad is in the text, if all of it is there."""
    if opening := re.match(r'[\s,]*(?:\[\s*)?(?=\{\s*["}])', text):
        try:
            return slice(opening.end(), json.JSONDecoder(strict=False).raw_decode(text, opening.end())[1])
        except ValueError:
            return None
    tokens = (token for token in token_pattern(old=False).finditer(text) if token[1] not in ("{", ","))
    if (first := next(tokens))[1] != "[":
        gap = re.search(r"(?m)^\s*[^#\s].*\n\s*?\n", text)
        return slice(0, gap.end()) if gap and first[1] not in ("]", "}") else None
    depth = 1
    for token in tokens:
        depth += (token[1] == "[") - (token[1] == "]")
        if not depth:
            return slice(first.start(1), token.end())
    return None


def _ads(text: str, parser: ParserType) -> list[ClassAd]:
    if parser == ParserType.XML or text.lstrip().startswith("<"):
        raise Unsupported("classad2.ParserType.XML")
    with parsing(ValueError):
        return [ClassAd._of(ad) for ad in own.parse_ads(_without_comments(text))]


def _without_comments(text: str) -> str:
    """The text less the lines of comment that its form has no syntax for, which HTCondor passes over."""
    lines = text.split("\n")
    first = token_pattern(old=False).match(text)
    if not (first and first[1] in ("[", "{")):
        return "\n".join("#" if line.lstrip().startswith("//") else line for line in lines)
    while lines and lines[-1].lstrip()[:1] in ("", "#"):
        lines.pop()
    return "\n".join(lines)


def quote(input: str) -> str:
    """The string as an expression."""
    require(input, str, "input")
    return NEW.string(input)


def unquote(input: str) -> str:
    """The string that an expression spells."""
    require(input, str, "input")
    with parsing(ValueError):
        expr = parse_new(input)
    if not (isinstance(expr, Literal) and isinstance(expr.value, str)):
        raise ValueError(f"{input!r} is not a quoted string")
    return expr.value


def version() -> str:
    return HTCONDOR_VERSION
