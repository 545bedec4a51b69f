"""Reads a user's file as lines of text. Only a byte order mark says that it is not in UTF-8."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import webencodings

from condorlet.errors import InputError, Place
from condorlet.lang.macros.limits import MAX_FILE_BYTES

_CHUNK_BYTES = 1 << 16


class Line(NamedTuple):
    """A trimmed line with its continuations joined, and where it starts."""

    text: str
    place: Place


def read_text(path: Path, place: Place | None = None, name: str = "") -> str:
    """The file's text. `place` is the line that asked for it, and `name` what to call it in errors."""
    return "".join(read_pieces(path, place, name))


def read_pieces(path: Path, place: Place | None = None, name: str = "") -> Iterator[str]:
    """As `read_text`, a piece at a time."""
    name = name or str(path)
    try:
        with open(path, "rb") as file:
            yield from _decoded(file, name)
    except (OSError, ValueError) as error:
        # A name with an unusual space in it looks just like that of the file that was meant.
        shown = name if name.isprintable() else repr(name)
        raise InputError(place, f"cannot read {shown}: {getattr(error, 'strerror', error)}") from None


def read_stream(stream: IO[bytes], source: str) -> str:
    """All the text of a pipe or an open file."""
    return "".join(_decoded(stream, source))


def physical_lines(pieces: Iterable[str]) -> Iterator[str]:
    """The lines of a text that comes in pieces, without their ends."""
    begun: list[str] = []
    for piece in pieces:
        first, *rest = piece.split("\n")
        begun.append(first)
        if rest:
            yield "".join(begun)
            begun = [rest.pop()]
            yield from rest
    if last := "".join(begun):
        yield last


def _decoded(stream: IO[bytes], source: str) -> Iterator[str]:
    """The stream's text, with each line ended by a newline, as Windows and old Mac files' are not."""
    line, carriage_return = 1, ""
    held = ""
    try:
        for piece in webencodings.iter_decode(_chunks(stream, source), "utf-8", "surrogateescape")[0]:
            # Among lines that end in a newline, a carriage return by itself is a character like any other.
            carriage_return = carriage_return or ("\r" if "\n" in piece else "\n" if "\r" in piece else "")
            piece, held = (held + piece).removesuffix("\r"), "\r" * piece.endswith("\r")
            piece = piece.replace("\r\n", "\n").replace("\r", carriage_return)
            if "\0" in piece:
                place = Place(source, line + piece.count("\n", 0, piece.index("\0")))
                raise InputError(place, "this is not a text file: it has a NUL (U+0000)", "Save it as UTF-8.")
            line += piece.count("\n")
            yield piece
    except UnicodeDecodeError:
        cause = "this is not a text file: it starts as UTF-16 does, and goes on otherwise"
        raise InputError(Place(source), cause, "Save it as UTF-8.") from None
    if held:
        yield "\n"


def _chunks(stream: IO[bytes], source: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        if (size := size + len(chunk)) > MAX_FILE_BYTES:
            raise InputError(Place(source), f"this is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        yield chunk
