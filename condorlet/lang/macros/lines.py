"""Joins a text's continued lines, and drops its blank lines and comments."""

from collections.abc import Iterator

from condorlet.errors import Place
from condorlet.lang.macros.decoding import Line
from condorlet.lang.macros.pasted import BLANKS
from condorlet.lang.text import trim


def logical_lines(text: str, source: str) -> Iterator[Line]:
    """The lines that are neither blank nor comments.

    A comment never continues. One inside a continued line is left out, and ends that line unless
    it too ends with a backslash.
    """
    parts: list[str] = []
    start = 0
    for number, physical in enumerate(text.split("\n"), 1):
        line = trim(physical)
        seen = line if line.isascii() else line.strip(BLANKS)
        is_comment, continued = seen.startswith("#"), seen.endswith("\\")
        if not parts:
            if is_comment or not seen:
                continue
            start = number
        if not is_comment:
            parts.append(line[: line.rindex("\\")] if continued else line)
        if not continued:
            if (joined := trim("".join(parts))).strip(BLANKS):
                yield Line(joined, Place(source, start))
            parts = []
    if (joined := trim("".join(parts))).strip(BLANKS):
        yield Line(joined, Place(source, start))
