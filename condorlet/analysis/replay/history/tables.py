"""Reads a table of jobs, as a spreadsheet saves it or `condor_history -af:h` prints it, into ads."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from condorlet.analysis.replay.history.needs import LEFT_OUT
from condorlet.classad import ClassAd, Expr, ParseError, Value, parse
from condorlet.errors import InputError, Place
from condorlet.lang.durations import parse_duration

_KB, _MB = 1 << 10, 1 << 20
_SIZES = {
    f"{letter}{end}": 1 << 10 * power for power, letter in enumerate("kmgt", 1) for end in ("", "b", "ib")
}
_SIZES |= {"b": 1, "bytes": 1}
_TIMES = dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0) | dict.fromkeys(("min", "mins", "minutes"), 60.0)
_TIMES |= dict.fromkeys(("h", "hr", "hrs", "hours"), 3600.0) | {"ms": 0.001, "days": 86400.0}
_UNITS: dict[str, Mapping[str, float]] = {"size": _SIZES, "time": _TIMES}


class _Kind(NamedTuple):
    """What a column holds."""

    attribute: str
    form: str
    """A "size", "time", "date", "count" or "text"."""
    names: str = ""
    """Its headings beside the attribute's name. A size under one of these is in MB."""
    unit: int = 1
    """The bytes in the attribute's own unit."""


_KINDS = (
    _Kind("MemoryUsage", "size", "memory mem maxmemory peakmemory memorypeak memoryused maxrss rss ram", _MB),
    _Kind("ResidentSetSize", "size", "", _KB),
    _Kind("ResidentSetSize_RAW", "size", "", _KB),
    _Kind("DiskUsage", "size", "disk maxdisk peakdisk diskused", _KB),
    _Kind("DiskUsage_RAW", "size", "", _KB),
    _Kind("RequestMemory", "size", "memoryrequest requestedmemory memoryrequested reqmem", _MB),
    _Kind("RequestDisk", "size", "diskrequest requesteddisk diskrequested", _KB),
    _Kind("MemoryProvisioned", "size", "", _MB),
    _Kind(
        "LastRemoteWallClockTime", "time", "walltime runtime wallclock wallclocktime wall duration elapsed"
    ),
    _Kind("RemoteWallClockTime", "time"),
    _Kind("CommittedTime", "time", "time seconds"),
    _Kind("RemoteUserCpu", "time", "cputime"),
    _Kind("RequestCpus", "count", "cores cpus ncpus ncores"),
    _Kind("RequestGPUs", "count", "gpus"),
    _Kind("ExitCode", "count"),
    _Kind("QDate", "date", "submit submitted submittime submitdate arrival arrivaltime"),
    _Kind("JobCurrentStartDate", "date", "start started starttime"),
    _Kind("Owner", "text", "user username"),
    _Kind("AccountingGroup", "text"),
    _Kind("AcctGroup", "text", "group"),
)
_MEMORY = {"MemoryUsage", "ResidentSetSize", "ResidentSetSize_RAW"}
_RUN_TIME = {"LastRemoteWallClockTime", "RemoteWallClockTime", "CommittedTime"}
_MISSING = frozenset({"", "undefined", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "\u2014"})
_TOTALS = re.compile(r"(?i)(grand |sub)?(totals?|sum|average|mean):?")
_HEADER_WITHIN = 50
_NUMBER = re.compile(r"\+?((?:\d[\d.,' ]*|[.,]\d+)(?:[eE][-+]?\d{1,3})?) ?([A-Za-z]*)", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+)[-+])?(\d+):(\d\d):(\d\d(?:\.\d+)?)", re.ASCII)
_SECONDS = re.compile(r"\d{1,11}(\.\d*)?", re.ASCII)
_LOCAL_DATE = re.compile(r"(\d\d?)([./])(\d\d?)\2(\d{4})(?:,? (\d\d?)((?::\d\d){1,2}) ?([AP]M)?)?", re.ASCII)
_SPREADSHEET_DAYS = range(36526, 73051)
"""The years 2000 to 2099, as a spreadsheet counts them."""
_DATE_FIX = "Write it as 2026-01-31 14:30:00, or in seconds since 1970."
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


class _Column(NamedTuple):
    heading: str
    kind: _Kind
    scale: float
    """The bytes or seconds that a bare 1 stands for."""


class _Style(NamedTuple):
    """How a table writes what can be read in two ways."""

    decimal: str
    is_day_first: bool


def ads_in(text: str, name: str) -> Iterator[ClassAd]:
    delimiter, columns, rows = _table(text, name)
    numeric = [index for index, column in enumerate(columns) if column.kind.form in ("size", "time")]
    cells = ((line, row[index]) for line, row in rows for index in numeric if index < len(row))
    decimal = _decimal_mark(cells, delimiter, name)
    headings = [column.heading for column in columns]
    dated = [index for index, column in enumerate(columns) if column.kind.form == "date"]
    dates = [(line, row[i]) for line, row in rows for i in dated if i < len(row)]
    style = _Style(decimal, _is_day_first(dates, name))
    for line, row in rows:
        if row[: len(headings)] == headings:
            continue  # two tables have been joined
        if _TOTALS.fullmatch(row[0]):
            yield ClassAd({LEFT_OUT: "a row of totals"})
            continue
        if any(row[len(columns) :]):
            cause = f"this row has {len(row)} cells, and the header has {len(columns)}"
            raise InputError(Place(name, line), cause, "Put quotes round a cell that has a separator in it.")
        ad = ClassAd()
        for column, cell in zip(columns, row, strict=False):
            if cell.lower() not in _MISSING and column.kind.attribute:
                ad[column.kind.attribute] = _value(cell, column, style, Place(name, line))
        if "AcctGroup" in ad and "AccountingGroup" not in ad:
            ad["AccountingGroup"] = f"{ad.string('AcctGroup')}.{ad.string('Owner', 'nobody')}"
        yield ad


def attribute_of(heading: str) -> str:
    """The attribute that a column with this heading becomes."""
    return _column(heading).kind.attribute


def _table(text: str, name: str) -> tuple[str, list[_Column], list[tuple[int, list[str]]]]:
    """The delimiter, the columns, and each row below the header with the number of its line."""
    for delimiter in ",;\t| ":
        rows = _rows(text, delimiter, name)
        for line, row in itertools.islice(rows, _HEADER_WITHIN):
            columns = [_column(heading) for heading in row]
            found = [column.kind.attribute for column in columns]
            if _MEMORY.isdisjoint(found) or _RUN_TIME.isdisjoint(found):
                continue
            for kind in _KINDS:
                if len(twins := [column.heading for column in columns if column.kind is kind]) > 1:
                    cause = f'the columns "{twins[0]}" and "{twins[1]}" say the same thing'
                    raise InputError(Place(name, line), cause, "Rename the one that is not to be used.")
            return delimiter, columns, list(rows)
    raise InputError(
        Place(name),
        "this is no history: it has no job ads, no user log events, and no memory and run-time columns",
        'Make one with `condor_history -json`, or head the columns "memory" (MB) and "wall_time" (seconds).',
    )


def _rows(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [" ".join(cell.split()) for cell in row]
            if any(cell.strip("-:") for cell in cells) and not cells[0].startswith(("#", "```")):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(Place(name, reader.line_num), f"this is no table: {error}") from None


def _column(heading: str) -> _Column:
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])([KMGT]i?B)\b", r" \1", heading).lower())
    for kind in _KINDS:
        own, units = (
            kind.attribute.lower().replace("_", ""),
            _UNITS.get(kind.form, {}),
        )
        if (whole := "".join(words)) == own and (kind.unit != _KB or "_" not in heading.removesuffix("_RAW")):
            return _Column(heading, kind, kind.unit)
        if whole in (names := (own, *kind.names.split())):
            return _Column(heading, kind, _MB if kind.form == "size" else 1)
        if words and words[-1] in units and "".join(word for word in words[:-1] if word != "in") in names:
            return _Column(heading, kind, units[words[-1]])
    return _Column(heading, _Kind(re.sub(r"\W+", "_", heading, flags=re.ASCII).strip("_"), "any"), 1)


def _decimal_mark(cells: Iterator[tuple[int, str]], delimiter: str, name: str) -> str:
    """Whether "1,575" and "1.575" are large numbers or small ones, as the table's other numbers show."""
    shown: dict[str, tuple[int, str]] = {}
    unclear = None
    for line, cell in cells:
        if not (number := _NUMBER.fullmatch(cell)) or not (marks := re.findall("[.,]", number[1])):
            continue
        if not _GROUPED[marks[-1]].fullmatch(number[1].strip()):
            shown.setdefault(marks[-1], (line, cell))
        elif len(marks) > 1:
            shown.setdefault("," if marks[0] == "." else ".", (line, cell))
        elif marks[0] == "," or delimiter == ";":
            unclear = unclear or (line, cell)
    fix = "Write the numbers with a decimal point, and with no separator between thousands."
    if len(shown) > 1:
        (_, first), (line, second) = sorted(shown.values())
        raise InputError(Place(name, line), f'"{second}" has another decimal mark than "{first}"', fix)
    if unclear and not shown:
        raise InputError(Place(name, unclear[0]), f'"{unclear[1]}" may be a fraction or be in thousands', fix)
    return next(iter(shown), ".")


def _value(cell: str, column: _Column, style: _Style, place: Place) -> Value | Expr:
    kind, amount = column.kind, None
    if kind.form == "text":
        return cell
    if kind.form == "date":
        return _date(cell, column, style, place)
    units = _UNITS.get(kind.form, {})
    if (number := _NUMBER.fullmatch(cell)) and (not number[2] or number[2].lower() in units):
        amount = _number(number[1], style.decimal)
        amount = amount and amount * units.get(number[2].lower(), column.scale) / kind.unit
    elif kind.form == "time":
        amount = _duration(cell)
    if amount is not None and amount < 2**62:
        return int(amount) if amount == int(amount) else amount
    if kind.form == "any":
        return {"true": True, "false": False}.get(cell.lower(), cell)
    if kind.attribute.startswith("Request") and "(" in cell:
        try:
            return parse(cell)
        except ParseError as error:
            raise InputError(place, f"{column.heading} is not a ClassAd expression ({error.cause})") from None
    examples = {"size": "1500 or 1.5GB", "time": "90, 1h30m or 01:30:00", "count": "2"}[kind.form]
    cause = f'{column.heading} is "{cell[:60]}", which is no {kind.form.replace("time", "length of time")}'
    raise InputError(place, cause, f"Write one such as {examples}, or leave the cell empty.")


def _number(text: str, decimal: str) -> float | None:
    thousands = "," if decimal == "." else "."
    whole, _, fraction = re.sub("[ ']", thousands, text.strip()).partition(decimal)
    if thousands in whole and not _GROUPED[thousands].fullmatch(whole):
        return None
    try:
        return float(f"{whole.replace(thousands, '')}.{fraction}".removesuffix("."))
    except ValueError:
        return None


def _duration(cell: str) -> float | None:
    if clock := _CLOCK.fullmatch(cell):
        return sum(
            float(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True)
        )
    try:
        return parse_duration(cell)
    except InputError:
        return None


def _is_day_first(dates: list[tuple[int, str]], name: str) -> bool:
    """How to read 05/01/2026, as the table's other dates show. Raises InputError if they leave a doubt."""
    counts = [(float(cell), line, cell) for line, cell in dates if _SECONDS.fullmatch(cell)]
    if counts and int(min(counts)[0]) in _SPREADSHEET_DAYS and int(max(counts)[0]) in _SPREADSHEET_DAYS:
        _, line, cell = counts[0]
        raise InputError(Place(name, line), f'"{cell}" looks like a spreadsheet\'s count of days', _DATE_FIX)
    local = [(line, found) for line, cell in dates if (found := _LOCAL_DATE.fullmatch(cell))]
    if any(int(found[1]) > 12 or found[2] == "." for _, found in local):
        return True
    if local and not any(int(found[3]) > 12 for _, found in local):
        line, found = local[0]
        raise InputError(Place(name, line), f'"{found[0]}" may have the day or the month first', _DATE_FIX)
    return False


def _date(cell: str, column: _Column, style: _Style, place: Place) -> float:
    """Seconds since 1970. A date with no zone is in UTC, so that a replay is the same anywhere."""
    if _SECONDS.fullmatch(cell):
        return float(cell)
    text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", cell)
    if local := _LOCAL_DATE.fullmatch(cell):
        day, month = local.group(1, 3) if style.is_day_first else local.group(3, 1)
        hour = int(local[5]) % 12 + 12 * (local[7] == "PM") if local[7] else int(local[5] or 0)
        text = f"{local[4]}-{month:0>2}-{day:0>2} {hour:02}{local[6] or ''}"
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(place, f'{column.heading} is "{cell[:60]}", which is no date', _DATE_FIX) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
