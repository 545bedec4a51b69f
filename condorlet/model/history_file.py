"""Reads the history and epoch files of a real HTCondor pool.

Each record is an ad in `Name = value` lines, followed by a banner: a line of stars, the record's type, and a
few attributes. The files can be far larger than memory, and only the attributes that are wanted are parsed.
"""

import functools
import io
import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from condorlet.classad import ClassAd, Expr, ParseError, parse
from condorlet.errors import CondorletError

_BLOCK = 1 << 20
_LONGEST_RECORD = 64 << 20
_BANNER = re.compile(rb"\n(\*\*\*.*)")
_TYPE = re.compile(r"\*+\s*(\w+)\s+\w")
_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=(.*)", re.ASCII)

Closure = Callable[[ClassAd], frozenset[str] | None]
"""Gives the lower-case names that are wanted from an ad, given those read so far; None for all."""


class Record(NamedTuple):
    banner: str
    body: bytes
    """The ad's lines, each after a line break."""

    @property
    def type(self) -> str:
        """JOB in a history file. An epoch file has EPOCH, SPAWN, INPUT, OUTPUT and others."""
        return found[1].upper() if (found := _TYPE.match(self.banner)) else "JOB"

    @property
    def cluster(self) -> int | None:
        return int(found[1]) if (found := re.search(r"\bClusterId ?= ?(\d{1,18})", self.banner)) else None

    def ad(self, wanted: Closure) -> ClassAd:
        """The wanted part of the ad. Raises ParseError if that is malformed."""
        ad, read = ClassAd(), frozenset[str]()
        while (names := wanted(ad)) != read:
            for line in _lines_of(names and names - read).findall(self.body):
                name, value = _assignment(line)
                ad[name] = value
            if names is None:
                break
            read = names
        return ad


@functools.lru_cache(256)
def _lines_of(names: frozenset[str] | None) -> re.Pattern[bytes]:
    if names is None:
        return re.compile(rb"\n[ \t]*([^#\s].*)")
    choices = b"|".join(re.escape(os.fsencode(name)) for name in names)
    return re.compile(rb"\n[ \t]*((?i:%b)[ \t]*=.*)" % choices)


@functools.lru_cache(8192)
def _assignment(line: bytes) -> tuple[str, Expr]:
    if not (found := _ASSIGNMENT.match(line.decode(errors="surrogateescape"))):
        raise ParseError("expected 'Name = value'")
    try:
        return found[1], parse(found[2])
    except ParseError as error:
        raise ParseError(f"{found[1]}: {error.cause}") from None


def records(path: str, *, forwards: bool) -> Iterator[Record]:
    """The file's records. One that has no banner yet is still being written, and is left out."""
    try:
        with open(path, "rb") as file:
            for text in _forwards(file) if forwards else _backwards(file):
                parts = _BANNER.split(text)
                found = [
                    Record(banner.decode(errors="surrogateescape").rstrip(), body)
                    for body, banner in zip(parts[::2], parts[1::2], strict=False)
                    if body.strip()
                ]
                yield from found if forwards else reversed(found)
    except OSError as error:
        raise CondorletError(f"Cannot read the history file {path}: {error.strerror}") from None


def _forwards(file: BinaryIO) -> Iterator[bytes]:
    """The text in pieces, each of which starts with a line break and holds only whole records."""
    rest = b"\n"
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        text = rest + block
        end = last.end() if (last := _BANNER.match(text, max(text.rfind(b"\n***"), 0))) else 0
        yield text[:end]
        rest = _bounded(text[end:], file)


def _backwards(file: BinaryIO) -> Iterator[bytes]:
    """As `_forwards`, from the end."""
    source = file if file.seekable() else io.BytesIO(file.read())
    rest, end = b"", source.seek(0, os.SEEK_END)
    while end:
        start = source.seek(max(end - _BLOCK, 0))
        text, end = source.read(end - start) + rest, start
        if not start:
            yield b"\n" + text
        elif first := _BANNER.search(text):
            yield text[first.end() :]
            rest = text[: first.end()]
        else:
            rest = _bounded(text, file)


def _bounded(text: bytes, file: BinaryIO) -> bytes:
    if len(text) > _LONGEST_RECORD:
        raise CondorletError(f"{file.name} is not a history file.")
    return text


def with_rotations(path: str) -> list[str]:
    """The file and those that it was rotated to, such as history.20260131T120000, the oldest first."""
    folder, name = os.path.split(path)
    found = _files_in(folder, rf"{re.escape(name)}\.\d{{8}}T\d{{6}}")
    return [*found, path] if os.path.exists(path) or not found else found


def epoch_files(folder: str) -> list[str]:
    """The files in a JOB_EPOCH_HISTORY_DIR, by job."""
    found = _files_in(folder, r"job\.runs\.\d+\.\d+\.ads")
    return sorted(found, key=lambda path: [int(number) for number in path.split(".")[-3:-1]])


def _files_in(folder: str, pattern: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder or "."))
    except OSError as error:
        raise CondorletError(f"Cannot search {folder or '.'}: {error.strerror}") from None
    return [os.path.join(folder, name) for name in names if re.fullmatch(pattern, name)]
