"""Reads the ad in a file that a command line names."""

from condorlet.classad import ClassAd, ParseError, parse_ads
from condorlet.errors import InputError, Place


def read_ad(path: str) -> ClassAd:
    """The file's first ad, in the old, new or JSON form."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            ads = parse_ads(file.read())
    except OSError as error:
        raise InputError(Place(path), f"cannot read it: {error.strerror}") from None
    except ParseError as error:
        raise InputError(Place(path), str(error)) from None
    return ads[0] if ads else ClassAd()
