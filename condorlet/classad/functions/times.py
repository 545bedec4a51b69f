"""Functions on dates and lengths of time. Local time is that of the process's time zone."""

from __future__ import annotations

import calendar
import math
import re
import time
from collections.abc import Callable
from typing import Final

from condorlet.classad.ad import ClassAd
from condorlet.classad.evaluator import value_of
from condorlet.classad.functions import builtin
from condorlet.classad.functions.numbers import to_integer, to_real
from condorlet.classad.state import EvalState
from condorlet.classad.tree import Expr, Literal
from condorlet.classad.values import (
    DAY,
    ERROR,
    AbsTime,
    RelTime,
    Special,
    Value,
    clamped,
    split_seconds,
    to_bytes,
    truncate,
)

_MAX_FORMATTED: Final = 1023
_DATE: Final = (
    r"(?a)\D*+(\d{4})(?:\D*+(\d\d))?(?:\D*+(\d\d))?(?:\D*+(\d\d))?(?:\D*+(\d\d))?(?:\D*+(\d\d))?\D*+"
)
_ZONE: Final = r"(?a)(?:[zZ]|([-+])(\d\d):?(\d\d))\s*+\Z"
_LENGTH: Final = (
    r"(?ai)\s*+(-?)\s*+(?:(\d++)\s*+[+d]\s*+)?(?:(\d++)\s*+(?:h|:(?=\s*+\d++\s*+[:m]))\s*+)?"
    r"(?:(\d++)\s*+[:m]\s*+)?(?:(\d++\.?\d*+|\.\d++)\s*+s?\s*+)?"
)


def _local_offset(seconds: int) -> int:
    return time.localtime(clamped(seconds)).tm_gmtoff


def _parse_date(text: str) -> Value:
    zone = re.search(_ZONE, text)
    match = re.fullmatch(_DATE, text[: zone.start()] if zone else text)
    if match is None:
        return ERROR
    year, month, day = int(match[1]), int(match[2] or 1), int(match[3] or 1)
    if not (year and 1 <= month <= 12 and 1 <= day <= 31):
        return ERROR
    seconds = calendar.timegm((year, month, day, *(int(part or 0) for part in match.groups()[3:])))
    if zone is None:
        offset = _local_offset(seconds - _local_offset(seconds))
    else:
        offset = (int(zone[2] or 0) * 3600 + int(zone[3] or 0) * 60) * (-1 if zone[1] == "-" else 1)
    return AbsTime(seconds - offset, offset)


@builtin("absTime", "expressions")
def _absolute_call(
    my: ClassAd,
    target: ClassAd | None,
    state: EvalState,
    moment: Expr | None = None,
    zone: Expr | None = None,
) -> Value:
    """absTime(). HTCondor reads a date only from one literal string, and gives any other string back."""
    if zone is None and isinstance(moment, Literal) and isinstance(moment.value, str):
        state.charge_for(moment.value)
        return _parse_date(moment.value)
    return _absolute(state, *[value_of(node, "", my, target, state) for node in (moment, zone) if node])


def _absolute(state: EvalState, moment: Value | None = None, zone: Value | None = None) -> Value:
    if isinstance(moment, (str, AbsTime)):
        return moment
    if isinstance(moment, bool):
        return ERROR
    seconds = state.clock() if moment is None else to_integer(moment)
    if isinstance(seconds, Special):
        return seconds
    offset = _local_offset(seconds) if zone is None else to_integer(zone)
    return ERROR if isinstance(offset, Special) else AbsTime(seconds, offset)


@builtin("relTime", "expressions")
def _relative(my: ClassAd, target: ClassAd | None, state: EvalState, argument: Expr) -> Value:
    """relTime(). HTCondor reads a length of time only from a literal string, and takes any other for 0."""
    length = value_of(argument, "", my, target, state)
    if isinstance(length, str):
        if not isinstance(argument, Literal):
            return RelTime(0)
        state.charge_for(length)
        match = re.fullmatch(_LENGTH, length)
        if match is None:
            return ERROR
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        total = days * DAY + hours * 3600 + minutes * 60 + seconds
        return -total if match[1] else total  # HTCondor gives a plain real for text.
    if isinstance(length, RelTime):
        return length
    number = ERROR if isinstance(length, bool) else to_real(length)
    return number if isinstance(number, Special) else RelTime(number)


builtin("currentTime", "state")(lambda state: _absolute(state))
builtin("timeZoneOffset", "state")(lambda state: RelTime(_local_offset(state.clock())))
builtin("dayTime", "state")(lambda state: RelTime((state.clock() + _local_offset(state.clock())) % DAY))


@builtin("interval")
def _interval(length: Value) -> Value:
    total = to_integer(length)
    if isinstance(total, Special):
        return ERROR
    days, hours, minutes, seconds = split_seconds(abs(total))
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}" if days else f"{hours}:{minutes:02}:{seconds:02}"
    return "-" * (total < 0) + (text.lstrip("0:") or "0")


@builtin("formatTime", "state")
def _format(state: EvalState, moment: Value | None = None, layout: Value = "%c") -> Value:
    if isinstance(moment, AbsTime):
        fields = moment.calendar()
    elif moment is None or isinstance(moment, (int, float)):
        fields = time.localtime(clamped(state.clock() if moment is None else truncate(moment)))
    else:
        return ERROR
    if not isinstance(layout, str):
        return ERROR
    # HTCondor formats into a fixed buffer, and gives nothing if the result does not fit.
    if len(layout) > 4 * _MAX_FORMATTED or re.search(r"%[-_0^#+]*+[1-9]\d{3}", layout):
        return ""
    state.charge(len(layout))
    try:
        text = time.strftime(layout, fields)
    except (ValueError, OverflowError):
        return ERROR
    return text if len(to_bytes(text)) <= _MAX_FORMATTED else ""


@builtin("splitTime")
def _split(value: Value) -> Value:
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        value = AbsTime(truncate(value), _local_offset(truncate(value)))
    if isinstance(value, AbsTime):
        fields = zip(("Year", "Month", "Day", "Hours", "Minutes", "Seconds"), value.calendar(), strict=False)
        return ClassAd({"Type": "AbsoluteTime", **dict(fields), "Offset": value.offset})
    if not isinstance(value, RelTime) or not math.isfinite(value.seconds):
        return ERROR
    parts: list[float] = [*split_seconds(int(abs(value.seconds)))[:3], abs(value.seconds) % 60]
    if value.seconds < 0:
        parts[next((index for index, part in enumerate(parts) if part), 3)] *= -1
    return ClassAd(
        {"Type": "RelativeTime", **dict(zip(("Days", "Hours", "Minutes", "Seconds"), parts, strict=True))}
    )


def _field(
    of_date: Callable[[time.struct_time], int] | None, of_length: int | None
) -> Callable[[Value], Value]:
    """A function that picks one field of a date, of a length of time, or of either."""

    def pick(value: Value) -> Value:
        if isinstance(value, AbsTime) and of_date is not None:
            return of_date(time.localtime(clamped(value.seconds)))
        if isinstance(value, RelTime) and of_length is not None:
            return split_seconds(abs(truncate(value.seconds)))[of_length] * (-1 if value.seconds < 0 else 1)
        return ERROR

    return pick


builtin("getYear")(_field(lambda date: date.tm_year, None))
builtin("getMonth")(_field(lambda date: date.tm_mon, None))
builtin("getDayOfYear")(_field(lambda date: date.tm_yday - 1, None))
builtin("getDayOfMonth")(_field(lambda date: date.tm_mday, None))
builtin("getDayOfWeek")(_field(lambda date: (date.tm_wday + 1) % 7, None))
builtin("getDays")(_field(None, 0))
builtin("getHours")(_field(lambda date: date.tm_hour, 1))
builtin("getMinutes")(_field(lambda date: date.tm_min, 2))
builtin("getSeconds")(_field(lambda date: date.tm_sec, 3))
