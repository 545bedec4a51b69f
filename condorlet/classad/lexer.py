"""Cuts text into tokens, and reads the two dialects' quoted strings."""

import re
from itertools import islice
from typing import Final

from condorlet.classad.limits import MAX_TOKENS
from condorlet.classad.values import from_bytes, to_bytes
from condorlet.errors import CondorletError


class ParseError(CondorletError):
    """Text that is no expression or ad. `offset` counts characters from 0."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause, offset)
        self.cause = cause
        self.offset = offset

    def __str__(self) -> str:
        return f"{self.cause} (at character {self.offset + 1})"


_SKIPPED: Final = r"(?:[ \t\r\n\f\v]++|//[^\n]*+|/\*.*?\*/)*+"
_UNQUOTED: Final = (
    r"[A-Za-z_][A-Za-z0-9_]*+|(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?[A-Za-z0-9_]*+"
    r"|=\?=|=!=|>>>|[=!<>]=|&&|\|\||<<|>>|/\*"
)
# In the old dialect only \" is an escape, and not even that at the very end: "C:\" is a whole string.
_OLD_STRING: Final = r'"(?:[^"\\]++|\\"(?![ \t\r\n]*+\Z)|\\)*+"'
_NEW_STRING: Final = r'"(?:[^"\\]++|\\.)*+"'
_QUOTED_NAME: Final = r"'(?:[^'\\]++|\\.)*+'"
_ESCAPES: Final = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_patterns: dict[bool, re.Pattern[str]] = {}


def token_pattern(old: bool) -> re.Pattern[str]:
    """Matches one token as group 1, which is empty at the end of the text."""
    if old not in _patterns:
        string = _OLD_STRING if old else _NEW_STRING
        # What opens a string or comment that never ends takes the rest, so that the scan stays linear.
        unquoted = _UNQUOTED + ".*"
        _patterns[old] = re.compile(rf"""{_SKIPPED}({unquoted}|{string}|{_QUOTED_NAME}|["'].*|.|\Z)""", re.S)
    return _patterns[old]


def tokenize(text: str, old: bool) -> list[str]:
    """The tokens, ending with an empty one."""
    if len(text) <= MAX_TOKENS:
        return token_pattern(old).findall(text)
    found = list(islice(token_pattern(old).finditer(text), MAX_TOKENS + 1))
    if found[-1][1]:
        raise ParseError(f"the expression has more than {MAX_TOKENS:,} parts", found[-1].start(1))
    return [match[1] for match in found]


def offset_of(text: str, old: bool, index: int) -> int:
    """Where the token with this index starts."""
    match = next(islice(token_pattern(old).finditer(text), index, None), None)
    return match.start(1) if match else len(text)


def unquote(token: str, old: bool) -> str | None:
    """The text of a string or quoted name; None if it is never closed."""
    if "\\" not in token:
        return token[1:-1] if len(token) > 1 and token[-1] == token[0] else None
    if old and token[0] == '"':
        return token[1:-1].replace('\\"', '"') if token[-1] == '"' else None
    # Masking the pairs of backslashes shows what each remaining one escapes.
    masked = token[1:].replace("\\\\", "..").replace("\\" + token[0], "..")
    if not masked.endswith(token[0]):
        return None
    if "\\" not in masked:
        return "\\".join([part.replace("\\" + token[0], token[0]) for part in token[1:-1].split("\\\\")])
    return re.sub(r"((?:\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?))++)|\\(.)", _unescape, token[1:-1], flags=re.S)


def _unescape(match: re.Match[str]) -> str:
    if match[1]:
        return from_bytes(bytes(int(digits, 8) for digits in match[1].split("\\")[1:]))
    return _ESCAPES.get(match[2], match[2])


def describe(token: str) -> str:
    """A token as an error message names it."""
    if not token:
        return "the end of the expression"
    if len(token) > 1 or " " < token <= "~":
        shown = token if len(token) <= 30 else token[:27] + "..."
        return f"'{to_bytes(shown).decode('utf-8', 'replace')}'"
    import unicodedata

    if "\udc80" <= token <= "\udcff":
        return f"the byte 0x{ord(token) - 0xDC00:02X}, which is not UTF-8"
    name = "byte order mark" if token == "\ufeff" else unicodedata.name(token, "control character").lower()
    return f"the character U+{ord(token):04X} ({name})"
