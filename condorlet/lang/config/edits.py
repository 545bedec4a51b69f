"""The commands of a job transform: SET, DEFAULT, EVALSET, EVALMACRO, COPY, RENAME and DELETE."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from condorlet.classad import ClassAd, Expr, Value
from condorlet.errors import InputError, Place
from condorlet.lang.config.values import to_expr
from condorlet.lang.text import trim

if TYPE_CHECKING:
    import regex

_ASSIGNING = ("SET", "DEFAULT", "EVALSET", "EVALMACRO")
COMMANDS = (*_ASSIGNING, "COPY", "RENAME", "DELETE")
_ATTRIBUTE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_MATCH_SECONDS = 0.25


class BadExpression(InputError):
    """HTCondor skips a command whose expression is malformed, and carries out the others."""


class Edit(NamedTuple):
    """One command. With a `pattern`, it applies to every attribute whose name matches."""

    command: str
    name: str
    place: Place
    expr: Expr | None = None
    destination: str = ""
    pattern: regex.Pattern[str] | None = None


def split_command(text: str) -> tuple[str, str]:
    """The first word, in capitals, and the rest."""
    word = re.split(r"[\s=]", text, maxsplit=1)[0]
    return word.upper(), trim(text[len(word) :])


@lru_cache(maxsize=1024)
def parse_edit(text: str, place: Place) -> Edit:
    command, rest = split_command(text)
    if command not in COMMANDS:
        raise InputError(place, f'"{text}" is not a transform command', f"They are: {', '.join(COMMANDS)}.")
    found = re.fullmatch(r"(?s)(?:/((?:[^/\\]|\\.)*)/[imgU]*|([^\s=,]*))\s*[=,]?\s*(.*)", rest)
    assert found is not None
    pattern, name, rest = found[1], found[2] or "", found[3]
    if pattern is not None and command not in _ASSIGNING:
        edit = Edit(command, "", place, destination=rest, pattern=_compile(pattern, place))
    elif not _ATTRIBUTE.fullmatch(name):
        raise InputError(place, f'"{text}" needs the name of an attribute after {command}')
    elif command in _ASSIGNING:
        return Edit(command, name, place, expr=_expression(f"{command} {name}", rest, place))
    else:
        edit = Edit(command, name, place, destination=rest)
    if command == "DELETE" and rest:
        raise InputError(place, f'"{text}": DELETE takes one attribute or /pattern/')
    if command != "DELETE" and not _ATTRIBUTE.fullmatch(re.sub(r"\\\d", "x", rest) if edit.pattern else rest):
        raise InputError(place, f'"{text}" needs the name of an attribute to {command.lower()} to')
    return edit


def _expression(subject: str, text: str, place: Place) -> Expr:
    if not text:
        raise InputError(place, f"{subject} needs a value")
    try:
        return to_expr(subject, text, place)
    except InputError as error:
        raise BadExpression(place, error.cause, "That line is skipped.") from None


def _compile(pattern: str, place: Place) -> regex.Pattern[str]:
    import regex

    try:
        return regex.compile(pattern, regex.IGNORECASE)
    except regex.error as error:
        raise InputError(place, f"/{pattern}/ is not a regular expression: {error}") from None


class Editor:
    """Carries edits out on one job, and remembers what it held before."""

    def __init__(self, job: ClassAd, now: float) -> None:
        self.job = job
        self.now = now
        self._before: dict[str, tuple[str, Value | Expr | None]] = {}

    def evaluate(self, edit: Edit) -> Value:
        assert edit.expr is not None
        return edit.expr.evaluate(self.job, None, self.now)

    def apply(self, edit: Edit) -> None:
        if edit.command == "EVALSET":
            self._put(edit.name, self.evaluate(edit))
        elif edit.command == "SET" or (edit.command == "DEFAULT" and edit.name not in self.job):
            self._put(edit.name, edit.expr)
        elif edit.command != "DEFAULT":
            moves = [(old, new, self.job[old]) for old, new in self._targets(edit)]
            for old, _, _ in moves if edit.command != "COPY" else ():
                self._put(old, None)
            for _, new, item in moves if edit.command != "DELETE" else ():
                self._put(new, item)

    def changed(self) -> list[str]:
        return [name for name, item in self._before.values() if not _same(item, self.job.get(name))]

    def _put(self, name: str, item: Value | Expr | None) -> None:
        self._before.setdefault(name.lower(), (name, self.job.get(name)))
        if item is None:
            self.job.discard(name)
        else:
            self.job[name] = item

    def _targets(self, edit: Edit) -> list[tuple[str, str]]:
        """Each attribute that the edit names and the job has, with its new name."""
        if edit.pattern is None:
            return [(edit.name, edit.destination)] if edit.name in self.job else []
        try:
            matches = [edit.pattern.search(name, timeout=_MATCH_SECONDS) for name in self.job]
        except TimeoutError:
            raise InputError(edit.place, f"/{edit.pattern.pattern}/ takes too long to match") from None
        targets = [(found.string, _filled(edit.destination, found)) for found in matches if found]
        return [(old, new) for old, new in targets if edit.command == "DELETE" or _ATTRIBUTE.fullmatch(new)]


def _filled(destination: str, found: regex.Match[str]) -> str:
    groups = dict(enumerate([found[0], *found.groups()]))
    return re.sub(r"\\(\d)", lambda number: groups.get(int(number[1])) or "", destination)


def _same(old: Value | Expr | None, new: Value | Expr | None) -> bool:
    return type(old) is type(new) and old == new
