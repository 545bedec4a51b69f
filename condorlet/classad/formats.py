"""Writes whole ads in the old, new, JSON and XML forms."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Final

from condorlet.classad.ad import SPELLINGS, ClassAd
from condorlet.classad.printer import NEW, short_real, unparse
from condorlet.classad.tree import Expr, ListOf, Literal, Record
from condorlet.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Value

_XML_ENTITIES: Final = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def format_old(ad: ClassAd) -> str:
    """The ad as `Name = expression` lines, sorted as `condor_q -long` sorts them."""
    flat = ad.flattened()
    values = flat._values
    spelling = flat._name if flat._spellings else SPELLINGS.__getitem__
    return "".join(
        [
            f"{name if (name := spelling(key)).isidentifier() and name.isascii() else NEW.name(name)} = "
            f"{item if type(item := values[key]) is int else unparse(item)}\n"
            for key in sorted(values)
        ]
    )


def _sorted(ad: ClassAd | Record) -> Sequence[tuple[str, Value | Expr]]:
    return sorted(ad.items(), key=lambda pair: pair[0].lower())


def _members(item: list[Value] | ListOf) -> Sequence[Value | Expr]:
    return item if isinstance(item, list) else item.items


def _plain(item: Value | Expr) -> Value | Expr:
    return item.value if isinstance(item, Literal) else item


def format_new(ad: ClassAd) -> str:
    """The ad in the bracketed form, on one line as `condor_q -long:new` prints it."""
    return "[ " + "; ".join([f"{NEW.name(name)} = {NEW.text(item)}" for name, item in _sorted(ad)]) + " ]\n"


def format_json(ad: ClassAd) -> str:
    """The ad in HTCondor's JSON form, with no final newline."""
    return _json(ad, "\n")


def _json(item: Value | Expr, newline: str) -> str:
    import json

    item = _plain(item)
    inner = newline + "  "
    if isinstance(item, (ClassAd, Record)):
        fields = [f"{inner}{_json(name, inner)}: {_json(value, inner)}" for name, value in _sorted(item)]
        return "{" + ",".join(fields) + newline + "}"
    if isinstance(item, (list, ListOf)):
        return "[" + ",".join([inner + _json(member, inner) for member in _members(item)]) + newline + "]"
    if isinstance(item, (str, int)):
        text = json.dumps(item, ensure_ascii=False)
        # HTCondor writes the hexadecimal digits of a control character in capitals.
        return re.sub(r"(\\u00.)(.)|\\.", _capital_digit, text) if "\\u00" in text else text
    if isinstance(item, float) and math.isfinite(item):
        return short_real(item)
    return "null" if item is UNDEFINED else f'"\\/Expr({_json(NEW.text(item), "")[1:-1]})\\/"'


def _capital_digit(match: re.Match[str]) -> str:
    return match[1] + match[2].upper() if match[1] else match[0]


def format_xml(ad: ClassAd) -> str:
    """The ad as one `<c>` element, as `condor_q -xml` prints between its header and footer."""
    return _xml(ad, "\n") + "\n"


def _xml_name(name: str) -> str:
    return name.translate(_XML_ENTITIES).replace('"', "&quot;")


def _xml(item: Value | Expr, newline: str) -> str:
    item = _plain(item)
    if isinstance(item, (ClassAd, Record)):
        inner = newline + "    "
        fields = [
            f'{inner}<a n="{_xml_name(name)}">{_xml(value, inner)}</a>' for name, value in _sorted(item)
        ]
        return f"<c>{''.join(fields)}{newline}</c>"
    if isinstance(item, (list, ListOf)):
        return f"<l>{''.join([_xml(member, newline) for member in _members(item)])}</l>"
    if isinstance(item, bool):
        return '<b v="t"/>' if item else '<b v="f"/>'
    if isinstance(item, int):
        return f"<i>{item}</i>"
    if isinstance(item, float):
        return f"<r>{item:.15E}</r>".replace("NAN", "NaN")
    if isinstance(item, str):
        text = '"'.join([NEW.string(part)[1:-1] for part in item.split('"')])
        return f"<s>{text.translate(_XML_ENTITIES)}</s>"
    if isinstance(item, (AbsTime, RelTime)):
        tag = "at" if isinstance(item, AbsTime) else "rt"
        return f"<{tag}>{NEW.text(item)[9:-2]}</{tag}>"
    if item is UNDEFINED or item is ERROR:
        return "<un/>" if item is UNDEFINED else "<er/>"
    return f"<e>{NEW.text(item).translate(_XML_ENTITIES)}</e>"
