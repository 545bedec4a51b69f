"""From a user's bytes to logical lines, whatever editor or e-mail they came through."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condorlet.errors import InputError, Place
from condorlet.macros.limits import MAX_FILE_BYTES

_ODD_SPACE = "[\u00a0\u2000-\u200a\u202f\u205f]"
_INVISIBLE = (
    "[\x80-\x9f\u00ad\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff]"
    # Joiners belong in Persian words and in emoji, but not between ASCII characters.
    "|(?<![^\0-\x7f])[\u200c\u200d](?![^\0-\x7f])"
)
# A closing single quote is left alone: it is also the apostrophe.
_STRING_OR_CURLY_QUOTE = '"(?:[^"\\\\]|\\\\.)*+"|\\\\"|([\u2018\u201c\u201d\u201e])'


class Line(NamedTuple):
    """A trimmed line with its continuations joined, and where it starts."""

    text: str
    place: Place


def read_text(path: Path, place: Place | None = None, name: str = "") -> str:
    """The file's text. `place` is the line that asked for it, and `name` what to call it in errors."""
    name = name or str(path)
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(place, f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
    return decode_text(data, name)


def decode_text(data: bytes, source: str) -> str:
    """Text with plain spaces and newlines, from UTF-8, Latin-1, or UTF-16 with a byte order mark."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(Place(source), f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes

        best = from_bytes(data, cp_isolation=["utf_16", "utf_32", "cp1252"], threshold=10).best()
        if best is None:
            raise InputError(Place(source), "this is not a text file", "Save it as UTF-8.") from None
        text = str(best)
    text = _plain(text)
    if "\0" in text:
        place = Place(source, text.count("\n", 0, text.index("\0")) + 1)
        raise InputError(place, "this is not a text file: it has a NUL (U+0000)", "Save it as UTF-8.")
    return text


def _plain(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    # Files joined with `cat` have a byte order mark at the start of each part.
    return re.sub(_ODD_SPACE, " ", re.sub("(?m)^\ufeff+", "", text))


def logical_lines(text: str, source: str) -> Iterator[Line]:
    """The lines that are neither blank nor comments.

    A comment never continues. One inside a continued line is left out, and ends that line unless
    it too ends with a backslash.
    """
    parts: list[str] = []
    start = 0
    for number, physical in enumerate(_plain(text).split("\n"), 1):
        line = physical.strip()
        if not parts:
            if not line or line[0] == "#":
                continue
            start = number
        continued = line.endswith("\\")
        if not line.startswith("#"):
            parts.append(line[:-1] if continued else line)
        if not continued:
            if joined := "".join(parts).strip():
                yield Line(joined, Place(source, start))
            parts = []
    if joined := "".join(parts).strip():
        yield Line(joined, Place(source, start))


def refuse_odd_characters(line: Line) -> None:
    """Raise for a character that would make the line mean something other than it seems to."""
    if line.text.isascii():
        return
    if found := re.search(_INVISIBLE, line.text):
        before = line.text[: found.start()][-20:]
        where = f'after "{before}"' if before else "at the start of the line"
        raise InputError(line.place, f"there is an invisible {_named(found[0])} {where}", "Delete it.")
    for found in re.finditer(_STRING_OR_CURLY_QUOTE, line.text):
        if found[1]:
            raise InputError(
                line.place,
                f"{found[1]} is a {_named(found[1])}, which does not quote anything",
                "Type a straight quote instead. To keep it as text, put it inside straight double quotes.",
            )


def _named(character: str) -> str:
    import unicodedata

    return f"{unicodedata.name(character, 'control character')} (U+{ord(character):04X})"
