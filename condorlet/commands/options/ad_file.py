"""Reads the ad in a file that a command line names."""

from pathlib import Path

from condorlet.classad import ClassAd, ParseError, parse_ads
from condorlet.errors import InputError, Place
from condorlet.lang.macros import read_text


def read_ad(path: str) -> ClassAd:
    """The file's first ad, in the old, new or JSON form."""
    try:
        ads = parse_ads(read_text(Path(path)))
    except ParseError as error:
        raise InputError(Place(path), str(error)) from None
    return ads[0] if ads else ClassAd()
