"""Characters that come along when text is pasted from a web page or a word processor.

In a value they are text, as they are to HTCondor, since a file's name may hold any of them. They are
read as what they look like only in a line that they would otherwise break.
"""

import re

from condorlet.lang.macros.decoding import Line
from condorlet.lang.text import WHITE_SPACE, trim

# The lone surrogates are the bytes that Windows-1252 has for the same characters.
_NO_BREAK = "\u00a0\udca0"
_SPACES = _NO_BREAK + "\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_BYTE_ORDER_MARK = "\ufeff"
_INVISIBLE = _BYTE_ORDER_MARK + "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\u2066\u2067\u2068\u2069"
_INVISIBLE += "".join(map(chr, range(0x2028, 0x202F)))
_DOUBLE_QUOTES = "\u201c\u201d\u201e\udc93\udc94\udc84"
_SINGLE_QUOTES = "\u2018\u2019\udc91\udc92"

_UNSEEN = _SPACES + _INVISIBLE
BLANKS = WHITE_SPACE + _UNSEEN
"""Every character that shows as nothing."""
_GAP = f"[{BLANKS}]*+"
# Patterns are compiled when first needed: most files are ASCII.
_HEAD = f"{_GAP}[^{WHITE_SPACE}{_SPACES}=:]*+{_GAP}"
_ANY = f"[{_UNSEEN}{_DOUBLE_QUOTES}{_SINGLE_QUOTES}]"
_SUSPECT = (
    f"^[{_UNSEEN}]|[{_UNSEEN}]$"
    # After a slash they are taken to be part of a path. Joiners belong in Persian words and in emoji.
    f"|(?<![^\0-\x7f])[{_NO_BREAK}{_INVISIBLE}](?![^\0-\x7f])(?P<inside>)"
)
_QUOTING = (
    f'^[{_DOUBLE_QUOTES}](?=.*["{_DOUBLE_QUOTES}]$)'
    f'|(?<=^")[^"{_DOUBLE_QUOTES}]*+(?P<closing>[{_DOUBLE_QUOTES}])$'
    f'|(?<=[ ="])(?P<single>[\u2018\udc91])(?=[^/]* [^/]*[\u2019\udc92])'
)


def as_typed(line: Line) -> tuple[Line, str]:
    """The statement that the line looks like, and a warning if HTCondor would not read it so.

    An unusual space or an invisible character before, in or just after the first word makes the line one
    that was pasted, and that character is then cleaned out of all of it.
    """
    if line.text.isascii():
        return line, ""
    head = re.match(_HEAD, line.text)
    found = [character for character in dict.fromkeys(head[0] if head else "") if character in _UNSEEN]
    if not found:
        return line, ""
    text = trim(line.text.translate({ord(each): " " if each in _SPACES else None for each in found}))
    # Files joined with `cat` have a byte order mark at the start of each part.
    if not (character := "".join(found).replace(_BYTE_ORDER_MARK, "")[:1]):
        return Line(text, line.place), ""
    reading = "read as a space" if character in _SPACES else "left out"
    warning = f"a {_named(character)} is {reading} in this line. HTCondor would not read the line: retype it."
    return Line(text, line.place), warning


def doubt_about(value: str) -> str:
    """A warning, if the value has a character that is kept as text but was likely meant otherwise."""
    if value.isascii():
        return ""
    if found := re.search(_QUOTING, value):
        quote = _named(found["closing"] or found["single"] or found[0])
        return f"a {quote} does not quote anything, and stays in the value. To quote, type a straight one."
    found = re.search(_SUSPECT, value)
    if found and found["inside"] is not None and "/" in value[: found.start()]:
        found = re.search(f"[{_UNSEEN}]$", value)
    if found:
        return f"{_located(found)} stays in the value, as in HTCondor. If it was pasted in, retype that part."
    return ""


def hint_about(text: str, fix: str = "") -> str:
    """The advice for an error about the text: any pasted character that may be the cause, then `fix`."""
    found = None if text.isascii() else re.search(_ANY, text)
    hint = f"There is {_located(found)}. If it was pasted in, retype that part." if found else ""
    return "\n  ".join(filter(None, (hint, fix)))


def _located(found: re.Match[str]) -> str:
    before = found.string[: found.start()][-20:]
    return f"a {_named(found[0])} " + (f'after "{before}"' if before else "at the start")


def _named(character: str) -> str:
    import unicodedata

    if "\udc80" <= character <= "\udcff":
        byte = ord(character) - 0xDC00
        return f"{unicodedata.name(bytes([byte]).decode('cp1252'))} (the byte 0x{byte:02X})"
    return f"{unicodedata.name(character)} (U+{ord(character):04X})"
