"""A user's text: a `str` that stands for bytes exactly, as UTF-8 with any other byte as a lone surrogate.

As in HTCondor, only ASCII white space separates words, so use `trim` and `words` on a user's text:
`str.strip` and `str.split` know other spaces.
"""

import re

WHITE_SPACE = " \t\n\r\f\v"

WHOLE_NUMBER = re.compile(r"[1-9][0-9]{0,17}|0")
_WORD = re.compile(r"\S+", re.ASCII)


def trim(text: str) -> str:
    return text.strip(WHITE_SPACE)


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def counted(number: int, noun: str) -> str:
    """A number with its noun, for a message: "1 job", "2,000 jobs"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_bytes(text: str) -> bytes:
    """The bytes that the text stands for. A surrogate that stands for no byte is written as an escape."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        escaped = re.sub(r"[\ud800-\udc7f\udd00-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)
        return escaped.encode(errors="surrogateescape")
