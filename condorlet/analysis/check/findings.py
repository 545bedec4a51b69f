"""What a check reports. The codes are a promise to people's CI: add to them, and never rename one."""

import re
from enum import StrEnum
from typing import NamedTuple

from condorlet.errors import Place


class Code(StrEnum):
    UNREADABLE = "unreadable"
    NO_JOB_YET = "no-job-yet"
    AFTER_QUEUE = "after-queue"
    TERNARY_PRECEDENCE = "ternary-precedence"
    ELVIS_PRECEDENCE = "elvis-precedence"
    ONE_SIDED_LIMIT = "one-sided-limit"
    MEMORY_UNITS = "memory-units"
    DISK_UNITS = "disk-units"
    TIME_UNITS = "time-units"
    UNKNOWN_NAME = "unknown-name"
    UNQUOTED_STRING = "unquoted-string"
    UNKNOWN_RESOURCE = "unknown-resource"
    WRONG_ARGUMENTS = "wrong-arguments"
    QUOTED_NAME = "quoted-name"
    WRONG_TYPE = "wrong-type"
    IMPOSSIBLE_CODE = "impossible-code"
    NO_GROWTH = "no-growth"
    UNUSED_GROWTH = "unused-growth"
    NO_CEILING = "no-ceiling"
    UNMATCHABLE = "unmatchable"
    HELD_FOR_EVER = "held-for-ever"
    LOOPS_FOR_EVER = "loops-for-ever"
    RETRIES_MULTIPLY = "retries-multiply"
    FIRES_AT_ONCE = "fires-at-once"
    STOPS_HEALTHY_JOB = "stops-healthy-job"
    FROZEN_POLICY = "frozen-policy"
    NOT_TRANSFERRED = "not-transferred"
    HOLD_STOPS_RETRIES = "hold-stops-retries"
    REMOVAL_STOPS_RELEASE = "removal-stops-release"
    SIGNAL_NOT_RETRIED = "signal-not-retried"
    WRAPPER_HIDES_SIGNAL = "wrapper-hides-signal"
    AVOIDS_NOTHING = "avoids-nothing"
    GROUP_WITHOUT_USER = "group-without-user"
    REFUSED_BY_SITE = "refused-by-site"
    START_TIME = "start-time"
    SKIPPED = "skipped"
    NOT_PLAYED = "not-played"
    ASSUMED = "assumed"
    WARNING = "warning"


class Finding(NamedTuple):
    """A mistake; or, if `is_note`, something merely worth knowing."""

    code: Code
    place: Place
    message: str
    fix: str = ""
    is_note: bool = False


def note(code: Code, place: Place, message: str, fix: str = "") -> Finding:
    return Finding(code, place, message, fix, is_note=True)


def from_warning(warning: str, otherwise: Place) -> Finding:
    """A note for one of submit's or the config's warnings, which start with their place if they have one."""
    found = re.fullmatch(r"(.+?):(\d{1,9}): (.*)", warning, re.DOTALL)
    place, text = (Place(found[1], int(found[2])), found[3]) if found else (otherwise, warning)
    message, _, fix = text.partition("\n")
    return note(Code.WARNING, place, message, fix.strip())
