"""Errors that a person can act on. Commands print them as they are, with no traceback."""

from typing import NamedTuple


class Place(NamedTuple):
    """Where some text came from: a file and line, or a label such as "the command line"."""

    source: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class CondorletError(Exception):
    """Something went wrong that is no bug of ours; the message says what."""


class InputError(CondorletError):
    """A fault in a user's file or argument: the place, the cause and, where known, the way out."""

    def __init__(self, place: Place | None, cause: str, fix: str = "") -> None:
        super().__init__(place, cause, fix)
        self.place = place
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        head = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{head}\n  {self.fix}" if self.fix else head
