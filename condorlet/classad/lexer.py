"""Cuts text into tokens, and reads the two dialects' quoted strings."""

import re
from functools import cache
from itertools import islice
from typing import Final

from condorlet.classad.limits import MAX_TOKENS
from condorlet.classad.values import from_bytes, rejoined, to_bytes
from condorlet.errors import CondorletError


class ParseError(CondorletError):
    """Text that is no expression or ad.

    `offset` counts characters from 0. Where one character is at fault, such as a pasted no-break space or a
    curly quote, it is `text[offset]`.
    """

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

CURLY_QUOTES: Final = "\u201c\u201d\u201e\u201f\u2018\u2019\u201a\u2033\udc91\udc92\udc93\udc94"
"""The characters that word processors put for quotes. The last four are bytes of Windows-1252."""
_ADVICE: Final = {
    "=": "to compare, write '=='",
    "and": "write '&&'",
    "or": "write '||'",
    "$": "a macro was not expanded",
    "#": "a comment must have a line of its own",
    "\u2212": "write a plain -",
    "\u00d7": "write '*'",
    "\u2264": "write '<='",
    "\u2265": "write '>='",
    "\u2260": "write '!='",
    **dict.fromkeys(CURLY_QUOTES + "\u00ab\u00bb", 'write a plain "'),
}
_ADVICE_BY_CATEGORY: Final = {
    **dict.fromkeys(("Zs", "Zl", "Zp"), "write a plain space"),
    "Pd": "write a plain -",
    "Cf": "it is invisible: delete it",
}


@cache
def token_pattern(old: bool) -> re.Pattern[str]:
    """The pattern that matches one token as group 1, which is empty at the end of the text."""
    string = _OLD_STRING if old else _NEW_STRING
    # What opens a string or comment that never ends takes the rest, so that the scan stays linear.
    return re.compile(rf"""{_SKIPPED}({_UNQUOTED}.*|{string}|{_QUOTED_NAME}|["'].*|.|\Z)""", re.S)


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
    text = re.sub(r"((?:\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?))++)|\\(.)", _unescape, token[1:-1], flags=re.S)
    return rejoined(text)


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
        return f"'{to_bytes(shown).decode('utf-8', 'backslashreplace')}'"
    if "\udc80" <= token <= "\udcff":
        windows = _in_windows_1252(token)
        meaning = "" if windows == token else f" ({_character_name(windows)} in Windows-1252)"
        return f"the byte 0x{ord(token) - 0xDC00:02X}, which is not UTF-8{meaning}"
    return f"the character U+{ord(token):04X} ({_character_name(token)})"


def advice(token: str) -> str:
    """What to write in place of an unexpected token, as the end of an error message; empty if not known."""
    import unicodedata

    if len(token) == 1 and not token.isascii():
        token = _in_windows_1252(token)
        text = _ADVICE.get(token) or _ADVICE_BY_CATEGORY.get(unicodedata.category(token))
    else:
        text = _ADVICE.get(token.lower())
    return f"; {text}" if text else ""


def _in_windows_1252(character: str) -> str:
    """The character that a stray byte is in Windows-1252, for messages only. Any other stays as it is."""
    is_byte = "\udc80" <= character <= "\udcff"
    return to_bytes(character).decode("cp1252", "surrogateescape") if is_byte else character


def _character_name(character: str) -> str:
    import unicodedata

    return "byte order mark" if character == "\ufeff" else unicodedata.name(character, "unprintable").lower()
