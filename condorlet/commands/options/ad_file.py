"""Reads the ads in a file that a command line names."""

import sys
from pathlib import Path

from condorlet.classad import ClassAd, ParseError, parse_ads
from condorlet.errors import InputError, Place
from condorlet.lang.macros import read_stream, read_text


def read_ad(path: str) -> ClassAd:
    """The file's first ad, in the old, new or JSON form."""
    ads = read_ads(path)
    return ads[0] if ads else ClassAd()


def read_ads(path: str) -> list[ClassAd]:
    """All of the file's ads; for "-", those on standard input."""
    source = "standard input" if path == "-" else path
    try:
        return parse_ads(read_stream(sys.stdin.buffer, source) if path == "-" else read_text(Path(path)))
    except ParseError as error:
        raise InputError(Place(source), str(error)) from None
