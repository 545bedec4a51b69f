"""Lengths of time as people write them: 90s, 1h30m, 2d."""

import re

from condorlet.errors import InputError

_UNITS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?) *([wdhms]) *"


def parse_duration(text: str) -> float:
    """A duration in seconds. A bare number is refused, since the wrong unit is a common mistake."""
    words = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", words):
        raise InputError(
            None,
            f'"{text}" is not a length of time.',
            "Give each number a unit, one of s, m, h, d and w: 90s, 1h30m, 2d.",
        )
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, words))


def format_duration(seconds: float) -> str:
    """A duration to the nearest second, in a form that `parse_duration` reads."""
    left, parts = max(round(seconds), 0), []
    for unit in "dhms":
        count, left = divmod(left, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
