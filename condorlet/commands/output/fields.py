"""-autoformat and -format: the values of chosen expressions, a record for each ad."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from condorlet.classad import UNDEFINED, ClassAd, Expr, Value, unparse
from condorlet.classad.tree import Reference
from condorlet.commands.options.constraints import expression
from condorlet.commands.output.tables import date, duration
from condorlet.errors import InputError

AUTOFORMAT_OPTIONS = "jlhVr,tng"

_CONVERSION = r"%%|%([-+ #0]*)([0-9]{0,4})(\.[0-9]{0,4})?[lhLqjzt]*([diouxXcfFeEgGsvVrRTY])"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}

Cell = Callable[[ClassAd, float], str]


class Field(NamedTuple):
    """One value of a record: its heading, the expressions that it reads, and how it is printed."""

    heading: str
    reads: tuple[Expr, ...]
    cell: Cell


class Separators(NamedTuple):
    """The text before a record, between its values and after it, and whether there are headings."""

    before: str = ""
    between: str = ""
    after: str = ""
    headings: bool = False


def separators(options: str) -> Separators:
    """What -autoformat puts around the values of a record."""
    suffix, prefix = "", " "
    for option in options:
        suffix = {",": ",", "n": "\n"}.get(option, suffix)
        prefix = {"t": "\t", "g": ""}.get(option, prefix)
    return Separators("\n" if "g" in options else "", suffix + prefix, "\n", "h" in options)


def autoformat_fields(texts: Sequence[str], options: str) -> list[Field]:
    if unknown := set(options) - set(AUTOFORMAT_OPTIONS + "o"):
        raise InputError(None, f'-af has no option "{min(unknown)}". It has: {AUTOFORMAT_OPTIONS}')
    fields = [_job_id_field(aligned="h" in options)] if "j" in options else []
    for text in texts:
        expr = expression(text, "-af")
        if "r" in options or "o" in options:
            cell = raw(expr)
        else:
            cell = _quoted(expr) if "V" in options else _plain(expr)
        fields.append(Field(text, (expr,), cell))
    if "l" in options and "h" not in options:
        return [_labelled(field) for field in fields]
    return fields


def records(
    fields: Sequence[Field], separators: Separators, ads: Iterable[ClassAd], now: float
) -> Iterator[str]:
    cells = [field.cell for field in fields]
    rows: Iterable[list[str]] = ([cell(ad, now) for cell in cells] for ad in ads)
    if separators.headings:
        rows = _aligned([[field.heading for field in fields], *rows])
    before, join, after = separators.before, separators.between.join, separators.after
    return (f"{before}{join(row)}{after}" for row in rows)


def _aligned(rows: list[list[str]]) -> Iterator[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return (list(map(str.ljust, row, widths)) for row in rows)


def _job_id_field(aligned: bool) -> Field:
    template = "{:4}.{:<3}" if aligned else "{}.{}"
    return Field(
        " ID" if aligned else "ID",
        (expression("ClusterId", "-af"), expression("ProcId", "-af")),
        lambda ad, _: template.format(ad.integer("ClusterId"), ad.integer("ProcId")),
    )


def _labelled(field: Field) -> Field:
    return field._replace(cell=lambda ad, now: f"{field.heading} = {field.cell(ad, now)}")


def _attribute_name(expr: Expr) -> str | None:
    """The attribute's name, if the expression is only that. CurrentTime is not an attribute."""
    return expr.name if isinstance(expr, Reference) and expr.key != "currenttime" else None


def _plain(expr: Expr) -> Cell:
    name = _attribute_name(expr)

    def cell(ad: ClassAd, now: float) -> str:
        value = ad.evaluate(name, None, now) if name else expr.evaluate(ad, None, now)
        return str(value) if type(value) is int or type(value) is str else unparse(value)

    return cell


def _quoted(expr: Expr) -> Cell:
    return lambda ad, now: unparse(expr.evaluate(ad, None, now))


def raw(expr: Expr) -> Cell:
    name = _attribute_name(expr)
    return lambda ad, _: unparse(ad.get(name, UNDEFINED) if name else expr)


def format_field(template: str, text: str) -> Field:
    """The field of one -format. It prints nothing for a value that does not suit its conversion."""
    expr = expression(text, "-format")
    head, spec, letter, tail = template_parts(unescaped(template))
    if not letter:
        return Field(text, (), lambda _ad, _now: head)
    convert = _conversion(expr, spec, letter)

    def cell(ad: ClassAd, now: float) -> str:
        converted = convert(ad, now)
        return "" if converted is None else head + converted + tail

    return Field(text, (expr,), cell)


def template_parts(template: str) -> tuple[str, str, str, str]:
    """A printf format's text before its conversion, that up to its letter, the letter, and the text after."""
    found = next((match for match in re.finditer(_CONVERSION, template) if match[4]), None)
    if found is None:
        return template.replace("%%", "%"), "", "", ""
    head, tail = (part.replace("%%", "%") for part in (template[: found.start()], template[found.end() :]))
    return head, f"%{found[1]}{found[2]}{found[3] or ''}", found[4], tail


def unescaped(text: str) -> str:
    return re.sub(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", _unescaped, text)


def _unescaped(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "01234567":
        return _byte(int(escape, 8))
    if len(escape) > 1:
        return _byte(int(escape[1:], 16))
    return escape if escape in "\\'\"?" else _ESCAPES.get(escape, match[0])


def _byte(number: int) -> str:
    return bytes([number & 0xFF]).decode(errors="surrogateescape")


def _conversion(expr: Expr, spec: str, letter: str) -> Callable[[ClassAd, float], str | None]:
    if letter in "vVrR":
        cell = {"v": _plain, "V": _quoted}.get(letter, raw)(expr)
        return lambda ad, now: f"{spec}s" % cell(ad, now)
    if letter == "s":
        return lambda ad, now: None if (text := string_for(expr, ad, now)) is None else f"{spec}s" % text
    return lambda ad, now: number_text(expr.evaluate(ad, None, now), spec, letter)


def string_for(expr: Expr, ad: ClassAd, now: float) -> str | None:
    """The value for %s. An attribute that is no string shows as written, as Requirements does."""
    if isinstance(value := expr.evaluate(ad, None, now), str):
        return value
    name = _attribute_name(expr)
    return unparse(ad[name]) if name and name in ad else None


def number_text(value: Value, spec: str, letter: str) -> str | None:
    if not isinstance(value, int | float):
        return None
    if letter in "fFeEgG":
        return f"{spec}{letter}" % value
    if not math.isfinite(value):
        return None
    whole = int(value)
    if letter in "TYc":
        return f"{spec}s" % {"T": duration, "Y": date, "c": _byte}[letter](whole)
    return f"{spec}{letter}" % (whole if letter in "di" else whole % (1 << 64))
