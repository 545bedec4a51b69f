"""Makes the lines of a print format. Columns get their widths as in HTCondor, so its files line up alike."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from condorlet.classad import ERROR, UNDEFINED, ClassAd, Expr, Value, unparse
from condorlet.commands.output import fields
from condorlet.commands.output.tables import printable
from condorlet.commands.print_format.functions import Call
from condorlet.commands.print_format.language import Column, PrintFormat, SortKey


class _Printer:
    """Prints one column, which may grow as it does."""

    def __init__(self, column: Column, label_separator: str | None) -> None:
        self.column = column
        self._truncates = column.truncates and "FIT" not in column.switches
        width, label = column.width, ""
        template = column.template
        if template is None:
            cut = f".{abs(width)}" if width and self._truncates else ""
            is_sized = width and (label_separator is not None or not column.function)
            template = f"%{width}{cut}v" if is_sized else "%v"
        if label_separator is not None:
            width, label = 0, (column.heading + label_separator).replace("%", "%%")
        elif width is None:
            width = -len(column.heading)
        self._head, self._spec, self._letter, self._tail = fields.template_parts(label + template)
        if not width and (given := re.match(r"%([-+ #0]*)([0-9]*)", self._spec)):
            width = int(given[2] or 0) * (-1 if "-" in given[1] else 1)
        self.width = abs(width)
        self._is_left = width < 0 or "LEFT" in column.switches

    def value(self, ad: ClassAd, now: float) -> Value | None:
        """What the column shows for an ad, before its printf format; None if that is missing."""
        expr, function = self.column.expr, self.column.function
        if function:
            is_narrow = not self.column.grows and self.width < 10
            shown = function.render(Call(expr.evaluate(ad, None, now), ad, now, is_narrow))
            if shown is None and function.is_final and "ALWAYS" in self.column.switches:
                return function.render(Call(0, ad, now, is_narrow))
            return shown
        if self._letter == "s":
            return fields.string_for(expr, ad, now)
        return fields.raw(expr)(ad, now) if self._letter in ("r", "R") else expr.evaluate(ad, None, now)

    def allow_for(self, value: Value | None) -> None:
        """Widen the column ahead of the headings. Like HTCondor, it goes by the bare value where it can."""
        function = self.column.function
        is_worded = function and function.is_final and not function.template
        if is_worded or not (self.column.grows and self._letter):
            return
        if isinstance(value, int | float) and not isinstance(value, bool):
            is_bare = self._letter in "svVrR"
            self.width = max(self.width, len(unparse(value) if is_bare else self._text(value) or ""))
        elif isinstance(value, str) and self._text(value) is not None:
            self.width = max(self.width, len(value))

    def cell(self, value: Value | None) -> str:
        text = None if value is None else self._text(value)
        if text is None:
            text = self._filler()
        if self.column.grows:
            self.width = max(self.width, len(text))
        if self._truncates and self.width:
            text = text[: self.width]
        return text.ljust(self.width) if self._is_left else text.rjust(self.width)

    def _text(self, value: Value) -> str | None:
        if self.column.function and self.column.function.is_final:
            return str(value)
        if not self._letter:
            return self._head
        if self._letter in "svVrR":
            text = value if isinstance(value, str) and self._letter != "V" else unparse(value)
            return self._head + f"{self._spec}s" % printable(text) + self._tail
        if self._letter in "TY":
            number = fields.number_text(value, "%", self._letter)
            return number and number.rjust(self.width)
        number = fields.number_text(value, self._spec, self._letter)
        return number and (self._head + number + self._tail).rjust(self.width)

    def _filler(self) -> str:
        mark = self.column.filler[:1] or " "
        if self.column.filler[1:2] != mark:
            return mark.strip()
        if self.width < 3:
            return mark[: self.width]
        return f"[{mark * (self.width - 2)}]" if mark == "?" else mark * self.width


def records(
    form: PrintFormat, ads: Iterable[ClassAd], now: float, limit: int | None, *, streams: bool = False
) -> Iterator[str]:
    """The headings and a record for each ad, cut at `limit`. With `streams`, no ad is read ahead."""
    printers = [_Printer(column, form.label_separator) for column in form.columns]
    if not printers:
        return
    rows: Iterable[list[Value | None]] = ([each.value(ad, now) for each in printers] for ad in ads)
    if not streams:
        rows = list(rows)
        for row in rows:
            for printer, value in zip(printers, row, strict=True):
                printer.allow_for(value)
    if form.has_headings and form.label_separator is None:
        yield _record(form, [each.column.heading.ljust(each.width) for each in printers], limit)
    for row in rows:
        yield _record(form, [each.cell(value) for each, value in zip(printers, row, strict=True)], limit)


def _record(form: PrintFormat, cells: Sequence[str], limit: int | None) -> str:
    separators = form.separators
    pieces = [separators["RECORDPREFIX"]]
    for number, (column, cell) in enumerate(zip(form.columns, cells, strict=True), 1):
        has_prefix = number > 1 and "NOPREFIX" not in column.switches
        has_suffix = number < len(cells) and "NOSUFFIX" not in column.switches
        pieces += [separators["FIELDPREFIX"] * has_prefix, cell, separators["FIELDSUFFIX"] * has_suffix]
    lines = "".join(pieces).split("\n")
    return "\n".join(line[:limit] for line in lines) + separators["RECORDSUFFIX"]


def in_order(ads: Iterable[ClassAd], order: Sequence[SortKey], now: float) -> list[ClassAd]:
    """The ads as GROUP BY sorts them. Those that tie keep their order."""
    result = list(ads)
    for key in reversed(order):
        result.sort(key=partial(_sortable, key.expr, now), reverse=key.descends)
    return result


def _sortable(expr: Expr, now: float, ad: ClassAd) -> tuple[int, float, str]:
    value = expr.evaluate(ad, None, now)
    if isinstance(value, int | float) and not math.isnan(value):
        return 0, value, ""
    return 1 + (value is UNDEFINED or value is ERROR), 0, value if isinstance(value, str) else unparse(value)
