"""What an expression can evaluate to."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Final, TypeAlias

if TYPE_CHECKING:
    from condorlet.classad.ad import ClassAd

INT_MIN: Final = -(1 << 63)
INT_MAX: Final = (1 << 63) - 1
DAY: Final = 86400
_FARTHEST: Final = 1 << 55
"""Seconds from the epoch within which C's calendar functions work."""


class Special:
    """The type of UNDEFINED and ERROR. Both are false in Python, and survive copying and pickling."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def __str__(self) -> str:
        return self._name.lower()

    def __bool__(self) -> bool:
        return False

    def __reduce__(self) -> str:
        return self._name


UNDEFINED: Final = Special("UNDEFINED")
ERROR: Final = Special("ERROR")


class AbsTime:
    """A moment: seconds since the epoch, and the zone it is shown in as seconds east of Greenwich."""

    __slots__ = ("offset", "seconds")

    def __init__(self, seconds: int, offset: int = 0) -> None:
        self.seconds: Final = seconds
        self.offset: Final = offset

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AbsTime) and (self.seconds, self.offset) == (other.seconds, other.offset)

    def __hash__(self) -> int:
        return hash((self.seconds, self.offset))

    def __repr__(self) -> str:
        return f"AbsTime({self.seconds}, {self.offset})"

    def calendar(self) -> time.struct_time:
        return time.gmtime(clamped(self.seconds + self.offset))

    def text(self) -> str:
        """The text between the quotes of absTime("...")."""
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        zone = f"{'+' if self.offset > 0 else '-'}{hours:02}:{minutes:02}"
        return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*self.calendar()[:6]) + zone


class RelTime:
    """A length of time."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        self.seconds: Final = float(seconds)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RelTime) and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"RelTime({self.seconds})"

    def text(self) -> str:
        """The text between the quotes of relTime("...")."""
        days, hours, minutes, seconds = split_seconds(abs(truncate(self.seconds)))
        head = f"{days}+{hours:02}:" if days else f"{hours:02}:" if hours else ""
        head += f"{minutes:02}:" if head or minutes else ""
        return "-" * (self.seconds < 0) + f"{head}{seconds:02}"


def clamped(seconds: int) -> int:
    return max(-_FARTHEST, min(seconds, _FARTHEST))


def split_seconds(seconds: int) -> tuple[int, int, int, int]:
    return seconds // DAY, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60


Value: TypeAlias = "bool | int | float | str | list[Value] | ClassAd | AbsTime | RelTime | Special"


def is_true(value: Value) -> bool:
    """Whether a policy with this value fires: true, or a number other than zero."""
    return value is True or (isinstance(value, (int, float)) and value != 0)


def wrong_type(*operands: Value) -> Special:
    """The result of an operator or a function when some operand is of a type that it cannot use."""
    return UNDEFINED if UNDEFINED in operands and ERROR not in operands else ERROR


def as_number(value: Value) -> int | float | None:
    """The value as a number, with false and true as 0 and 1; None for anything else."""
    if isinstance(value, int):
        return int(value)
    return value if isinstance(value, float) else None


def wrap(number: int) -> int:
    """The number as a 64-bit two's complement integer holds it."""
    if INT_MIN <= number <= INT_MAX:
        return number
    return (number - INT_MIN) % (1 << 64) + INT_MIN


def truncate(number: float) -> int:
    """C's cast to a 64-bit integer, which on x86-64 gives the least one for whatever does not fit."""
    return int(number) if INT_MIN <= number <= INT_MAX else INT_MIN


def to_bytes(text: str) -> bytes:
    """The bytes that HTCondor would hold, which is what it measures, cuts and orders."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def rejoined(text: str) -> str:
    """The text with stray bytes that together make a character turned into it, so that it compares equal."""
    return text if text.isascii() else from_bytes(to_bytes(text))


def fold(text: str) -> str:
    """Lower case as HTCondor has it: ASCII letters only."""
    return text.lower() if text.isascii() else from_bytes(to_bytes(text).lower())
