"""Writes whole ads in the old, new, JSON and XML forms."""

from __future__ import annotations

import math
from typing import Final

from condorlet.classad.ad import SPELLINGS, ClassAd
from condorlet.classad.printer import NEW, short_real, unparse
from condorlet.classad.tree import Expr, ListOf, Record
from condorlet.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Value

_XML_ENTITIES: Final = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def format_old(ad: ClassAd) -> str:
    """`Name = expression` lines, sorted as `condor_q -long` sorts them."""
    flat = ad.flattened()
    values = flat._values
    spelling = flat._name if flat._spellings else SPELLINGS.__getitem__
    return "".join(
        [
            f"{name if (name := spelling(key)).isidentifier() else NEW.name(name)} = "
            f"{item if type(item := values[key]) is int else unparse(item)}\n"
            for key in sorted(values)
        ]
    )


def _sorted(ad: ClassAd | Record) -> list[tuple[str, Value | Expr]]:
    pairs = ad.items() if isinstance(ad, ClassAd) else list(zip(ad.names, ad.values, strict=True))
    return sorted(pairs, key=lambda pair: pair[0].lower())


def _members(item: list[Value] | ListOf) -> list[Value | Expr]:
    members = item if isinstance(item, list) else item.items
    return [getattr(member, "value", member) for member in members]


def format_new(ad: ClassAd) -> str:
    """The bracketed form, an attribute to a line."""
    lines = [f"  {NEW.name(name)} = {NEW.text(item)}" for name, item in _sorted(ad)]
    return "[\n" + ";\n".join(lines) + "\n" * bool(lines) + "]\n"


def format_json(ad: ClassAd) -> str:
    """HTCondor's JSON form, with no final newline."""
    return _json(ad, "\n")


def _json(item: Value | Expr, newline: str) -> str:
    import json

    item = getattr(item, "value", item)
    inner = newline + "  "
    if isinstance(item, (ClassAd, Record)):
        fields = [f"{inner}{_json(name, inner)}: {_json(value, inner)}" for name, value in _sorted(item)]
        return "{" + ",".join(fields) + newline + "}"
    if isinstance(item, (list, ListOf)):
        return "[" + ",".join([inner + _json(member, inner) for member in _members(item)]) + newline + "]"
    if isinstance(item, (str, int)):
        return json.dumps(item, ensure_ascii=False)
    if isinstance(item, float) and math.isfinite(item):
        return short_real(item)
    return "null" if item is UNDEFINED else f'"\\/Expr({_json(NEW.text(item), "")[1:-1]})\\/"'


def format_xml(ad: ClassAd) -> str:
    """One `<c>` element, as `condor_q -xml` prints between its header and footer."""
    lines = [f'    <a n="{_xml_name(name)}">{_xml(item)}</a>\n' for name, item in _sorted(ad)]
    return "<c>\n" + "".join(lines) + "</c>\n"


def _xml_name(name: str) -> str:
    return name.translate(_XML_ENTITIES).replace('"', "&quot;")


def _xml(item: Value | Expr) -> str:
    item = getattr(item, "value", item)
    if isinstance(item, (ClassAd, Record)):
        return f"<c>{''.join(f'<a n={chr(34)}{_xml_name(n)}{chr(34)}>{_xml(v)}</a>' for n, v in _sorted(item))}</c>"
    if isinstance(item, (list, ListOf)):
        return f"<l>{''.join(map(_xml, _members(item)))}</l>"
    if isinstance(item, bool):
        return '<b v="t"/>' if item else '<b v="f"/>'
    if isinstance(item, int):
        return f"<i>{item}</i>"
    if isinstance(item, float):
        return f"<r>{item:.15E}</r>".replace("NAN", "NaN")
    if isinstance(item, str):
        return f"<s>{item.translate(_XML_ENTITIES)}</s>"
    if isinstance(item, (AbsTime, RelTime)):
        tag = "at" if isinstance(item, AbsTime) else "rt"
        return f"<{tag}>{NEW.text(item)[9:-2]}</{tag}>"
    if item is UNDEFINED or item is ERROR:
        return "<un/>" if item is UNDEFINED else "<er/>"
    return f"<e>{NEW.text(item).translate(_XML_ENTITIES)}</e>"
