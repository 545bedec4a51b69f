"""A job's cron schedule, read as HTCondor reads it, which is not quite as cron does.

A step picks the multiples of its number, wherever the range starts: `1-30/7` is 7, 14, 21 and 28.
A lone number that is out of range stands for the whole range, and an absent field for `*`.
"""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError


class Field(NamedTuple):
    command: str
    attribute: str
    least: int
    most: int


FIELDS = (
    Field("cron_minute", "CronMinute", 0, 59),
    Field("cron_hour", "CronHour", 0, 23),
    Field("cron_day_of_month", "CronDayOfMonth", 1, 31),
    Field("cron_month", "CronMonth", 1, 12),
    Field("cron_day_of_week", "CronDayOfWeek", 0, 7),
)
_WEEKDAY = FIELDS[-1]
_MOST_DAYS = 8 * 366
"""The longest wait is for a 29 February, across a century."""


class BadSchedule(CondorletError):
    """A schedule that names no time."""


class Schedule(NamedTuple):
    minutes: list[int]
    hours: list[int]
    days: list[int]
    months: list[int]
    weekdays: list[int]
    """Sunday is 0. Empty if the field is `*`."""

    def after(self, now: float) -> int:
        """The schedule's first time that is later than `now`, by the local clock."""
        today = datetime.date.fromtimestamp(now)
        days = (today + datetime.timedelta(ahead) for ahead in range(_MOST_DAYS))
        for day in filter(self._includes, days):
            for hour in self.hours:
                if _timestamp(day, hour, self.minutes[-1]) > now:
                    return next(when for m in self.minutes if (when := _timestamp(day, hour, m)) > now)
        raise BadSchedule("None of the months in CronMonth has a day in CronDayOfMonth")

    def _includes(self, day: datetime.date) -> bool:
        by_date = day.day in self.days and not (self.weekdays and len(self.days) == 31)
        return day.month in self.months and (by_date or day.isoweekday() % 7 in self.weekdays)


def _timestamp(day: datetime.date, hour: int, minute: int) -> int:
    return int(datetime.datetime.combine(day, datetime.time(hour, minute)).timestamp())


def is_scheduled(job: ClassAd) -> bool:
    return any(field.attribute in job for field in FIELDS)


def schedule_of(job: ClassAd) -> Schedule:
    """Raises BadSchedule. An attribute that is no string counts as `*`."""
    return Schedule(*(values(field, job.string(field.attribute, "*")) for field in FIELDS))


@lru_cache(256)
def values(field: Field, text: str) -> list[int]:
    """The numbers that a field's text stands for, in order. Raises BadSchedule."""
    if re.search(r"[^0-9,*/ -]", text):
        raise BadSchedule(f"Invalid parameter value '{text}' for {field.attribute}")
    found: set[int] = set()
    for entry in filter(None, text.replace(" ", "").split(",")):
        span, slash, divisor = entry.partition("/")
        first, dash, last = span.partition("-")
        least, most = field.least, field.most
        if not (step := _number(divisor) if slash else 1):
            raise BadSchedule(f"Invalid parameter value '{text}' for {field.attribute}")
        if dash:
            least, most = max(_number(first), least), min(_number(last), most)
        elif "*" in span:
            if field is _WEEKDAY:
                continue
        elif least <= _number(span) <= most:
            least = most = _number(span)
        numbers = (n % 7 if field is _WEEKDAY else n for n in range(least, most + 1))
        found.update(n for n in numbers if n % step == 0)
    if not found and field is not _WEEKDAY:
        raise BadSchedule(f"Invalid cron attribute: {text.replace(' ', '')}")
    return sorted(found)


def _number(text: str) -> int:
    digits = re.match(r"-?[0-9]{1,18}", text)
    return int(digits[0]) if digits else 0
