"""Tables of ads, and the ways in which HTCondor's tables show times."""

import itertools
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from condorlet.classad import ClassAd, unparse
from condorlet.commands.options.flags import Arguments, Flag

WIDE_FLAG = Flag("w|ide", "", "Cut no line at the terminal's edge, or cut at this width", options="<width>")


class Layout(NamedTuple):
    """A column's heading, alignment and width."""

    heading: str
    align: str
    """"<" or ">"."""
    width: int = 0
    """The least width. A column is also as wide as its heading."""


class Column(NamedTuple):
    """A column of a table of ads."""

    layout: Layout
    reads: str
    """The attributes that `cell` needs, separated by spaces."""
    cell: Callable[[ClassAd, float], str]


def attribute(heading: str, align: str, width: int, name: str, missing: str = "") -> Column:
    """A column that shows one attribute's value."""

    def cell(ad: ClassAd, now: float) -> str:
        value = ad.evaluate(name, None, now) if name in ad else missing
        return value if isinstance(value, str) else unparse(value)

    return Column(Layout(heading, align, width), name, cell)


def attributes_read(columns: Iterable[Column]) -> list[str]:
    return list(dict.fromkeys(name for column in columns for name in column.reads.split()))


def table(columns: Sequence[Column], ads: Iterable[ClassAd], now: float) -> list[str]:
    """The heading and a line for each ad, every column as wide as its widest cell."""
    rows = [[column.cell(ad, now) for column in columns] for ad in ads]
    return fitted([column.layout for column in columns], rows)


def streamed_table(columns: Sequence[Column], ads: Iterable[ClassAd], now: float) -> Iterator[str]:
    """Like `table`, but with fixed widths, so that each line is ready as soon as its ad is."""
    template = _template([column.layout for column in columns], [])
    yield template.format(*(column.layout.heading for column in columns)).rstrip()
    for ad in ads:
        yield printable(template.format(*[column.cell(ad, now) for column in columns]).rstrip())


def fitted(layouts: Sequence[Layout], rows: Sequence[Sequence[str]]) -> list[str]:
    template = _template(layouts, rows)
    return [printable(template.format(*row).rstrip()) for row in [[each.heading for each in layouts], *rows]]


def printable(line: str) -> str:
    """The line with "?" for control characters, so that no job's text steers the terminal or fakes a row."""
    return line if line.isprintable() else re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", "?", line)


def _template(layouts: Sequence[Layout], rows: Sequence[Sequence[str]]) -> str:
    widths = [
        max(layout.width, len(layout.heading), max((len(row[n]) for row in rows), default=0))
        for n, layout in enumerate(layouts)
    ]
    return " ".join(f"{{:{layout.align}{width}}}" for layout, width in zip(layouts, widths, strict=True))


def line_limit(arguments: Arguments) -> int | None:
    """Where to cut a table's lines: at -wide's width, or else at a terminal's edge. None for nowhere."""
    if wide := arguments.last("wide"):
        if wide.options and not (wide.options.isdecimal() and len(wide.options) < 10):
            raise arguments.usage.error(f'-wide needs a width after its colon, not "{wide.options}"')
        columns = int(wide.options or 0)
    else:
        columns = os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0
    return columns - 1 if columns > 1 else None


def print_lines(lines: Iterable[str], limit: int | None = None) -> None:
    write(f"{line[:limit]}\n" for line in lines)


def write(pieces: Iterable[str]) -> None:
    """Write to standard output in blocks, since a write for each piece would cost as much as making it."""
    rest = iter(pieces)
    while block := list(itertools.islice(rest, 256)):
        sys.stdout.write("".join(block))


def duration(seconds: float) -> str:
    """Days, hours, minutes and seconds: "  0+01:02:03"."""
    if not 0 <= seconds < 1 << 63:
        return "[?????]"
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{days:3}+{hour:02}:{minute:02}:{second:02}"


def moment(stamp: int | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(stamp)) if stamp else "never"


def date(stamp: float) -> str:
    """Month, day and local time: " 4/12 07:13"."""
    try:
        then = time.localtime(stamp)
    except (OverflowError, OSError, ValueError):
        return "???"
    return f"{then.tm_mon:2}/{then.tm_mday:<2} {then.tm_hour:02}:{then.tm_min:02}"
