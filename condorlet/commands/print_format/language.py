"""Reads a print format: SELECT, a line for each column, then WHERE, GROUP BY and SUMMARY."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import Expr, ParseError, parse, references
from condorlet.client.requests import require_utf8
from condorlet.commands.output.fields import unescaped
from condorlet.commands.print_format.functions import FUNCTIONS, Function
from condorlet.errors import InputError, Place
from condorlet.lang.macros import logical_lines, read_stream, read_text

_WORD = re.compile(r""""([^"]*)"?|'([^']*)'?|(\S+)""")
_COLUMN_KEYWORDS = {
    *("AS", "WIDTH", "FIT", "TRUNCATE", "LEFT", "RIGHT", "NOPREFIX", "NOSUFFIX"),
    *("PRINTF", "PRINTAS", "RENDERAS", "OR", "ALWAYS"),
}
_SEPARATORS = ("RECORDPREFIX", "FIELDPREFIX", "FIELDSUFFIX", "RECORDSUFFIX")
_FILLERS = " ?*.-_#0"


@dataclass
class Column:
    """One formatting line."""

    expr: Expr
    heading: str
    width: int | None = None
    """The width that is given, negative to align left. None to begin with the heading's."""
    grows: bool = True
    truncates: bool = False
    """Whether a value that is too wide is cut, unless FIT is among the switches."""
    template: str | None = None
    """The printf format."""
    function: Function | None = None
    filler: str = ""
    """What OR puts in place of a missing value. Doubled, it fills the column."""
    switches: set[str] = field(default_factory=set)
    """The keywords that take no value, such as NOPREFIX."""


class SortKey(NamedTuple):
    expr: Expr
    descends: bool


@dataclass
class PrintFormat:
    """A whole file. The defaults are HTCondor's, which puts the space before a field and not after it."""

    columns: list[Column] = field(default_factory=list)
    grouping: str = ""
    """UNIQUE or AUTOCLUSTER if a row stands for several jobs."""
    has_title: bool = True
    has_headings: bool = True
    has_summary: bool = False
    label_separator: str | None = None
    """Set if each value has a label."""
    separators: dict[str, str] = field(
        default_factory=lambda: dict(zip(_SEPARATORS, ("", " ", "", "\n"), strict=True))
    )
    constraint: str = ""
    order: list[SortKey] = field(default_factory=list)

    def attributes(self) -> list[str]:
        """The attributes that the columns and GROUP BY are seen to read."""
        named = (name for expr in self._expressions() for name in sorted(references(expr).my))
        implied = (name for each in self.columns if each.function for name in each.function.reads.split())
        return list(dict.fromkeys([*map(require_utf8, named), *implied]))

    def projection(self, identity: list[str]) -> list[str]:
        """The attributes to ask for; empty, for all, if there is no telling."""
        if any(references(expr).opaque for expr in self._expressions()):
            return []
        return list(dict.fromkeys([*self.attributes(), *identity]))

    def _expressions(self) -> list[Expr]:
        return [column.expr for column in self.columns] + [key.expr for key in self.order]


class _Words:
    """The words of one line, which are taken from left to right."""

    def __init__(self, text: str, place: Place) -> None:
        self.text, self.place = text, place
        self._rest = list(_WORD.finditer(text))[::-1]

    def __bool__(self) -> bool:
        return bool(self._rest)

    def take(self, keyword: str) -> bool:
        """Take the next word if it is this keyword."""
        return bool(self._rest and self._rest[-1][3] == keyword and self._rest.pop())

    def word(self, after: str = "") -> str:
        if not self._rest:
            raise InputError(self.place, f"{after} needs a word after it")
        found = self._rest.pop()
        return found[found.lastindex or 0]

    def expression(self, keywords: set[str]) -> tuple[str, Expr]:
        """All up to the first of the keywords, as it is written and parsed."""
        start = self._rest[-1].start()
        while self._rest and self._rest[-1][3] not in keywords:
            self._rest.pop()
        text = self.text[start : self._rest[-1].start() if self._rest else None].strip()
        try:
            return text, parse(text)
        except ParseError as error:
            fix = "Keywords such as AS and WIDTH are in capitals."
            raise InputError(self.place, f'"{text}" is not an expression: {error.cause}', fix) from None

    def ignore(self, word: str) -> None:
        if word.startswith("#"):
            self._rest.clear()
        else:
            print(f'Warning: {self.place}: "{word}" is no keyword here, and is ignored.', file=sys.stderr)


def read_print_format(
    path: str, queue_functions: Mapping[str, Function] | None = None, *, width_truncates: bool = True
) -> PrintFormat:
    """Read a file, or standard input for "-".

    Only condor_q has `queue_functions`, and groups and sorts its rows. In condor_status a WIDTH cuts nothing.
    """
    source = "standard input" if path == "-" else path
    text = read_stream(sys.stdin.buffer, source) if path == "-" else read_text(Path(path))
    return parse_print_format(text, source, queue_functions, width_truncates=width_truncates)


def parse_print_format(
    text: str, source: str, queue_functions: Mapping[str, Function] | None, *, width_truncates: bool = True
) -> PrintFormat:
    form, section = PrintFormat(), ""
    functions = {**FUNCTIONS, **(queue_functions or {})}
    for line in logical_lines(text, source):
        words = _Words(line.text, line.place)
        if keyword := next(filter(words.take, ("SELECT", "WHERE", "GROUP", "SUMMARY", "JOIN", "AND")), ""):
            section = keyword
        if keyword == "SELECT":
            _read_select(words, form, may_group=queue_functions is not None)
        elif keyword == "SUMMARY":
            form.has_summary = not words.take("NONE")
            if words and not words.take("STANDARD"):
                raise InputError(line.place, f'SUMMARY takes STANDARD or NONE, not "{words.word()}"')
        elif section == "SELECT":
            form.columns.append(_read_column(words, functions, width_truncates))
        elif section == "WHERE":
            form.constraint = words.expression(set())[0] if words else form.constraint
        elif section == "GROUP":
            if keyword:
                words.take("BY")
            if keyword and queue_functions is None:
                print(
                    f"Warning: {line.place}: as in HTCondor, only condor_q heeds GROUP BY.", file=sys.stderr
                )
            form.order += [_read_sort_key(words)] if words else []
        elif section == "SUMMARY":
            raise InputError(line.place, "condorlet does not have columns in a SUMMARY", "Delete the line.")
        elif section:
            raise InputError(line.place, f"condorlet does not have {section}", "Put it all in one WHERE.")
        else:
            raise InputError(line.place, "a print format begins with SELECT")
    if not section:
        raise InputError(Place(source), "a print format begins with SELECT, and this one is empty")
    return form


def _read_select(words: _Words, form: PrintFormat, may_group: bool) -> None:
    while words:
        match word := words.word():
            case "UNIQUE" | "FROM":
                form.grouping = words.word(word) if word == "FROM" else word
                if word == "FROM" and form.grouping != "AUTOCLUSTER":
                    raise InputError(words.place, f"condorlet does not have SELECT FROM {form.grouping}")
                if not may_group:
                    raise InputError(words.place, f"only condor_q has {form.grouping}")
            case "BARE" | "NOTITLE" | "NOHEADER" | "NOSUMMARY":
                form.has_title &= word not in ("BARE", "NOTITLE")
                form.has_headings &= word not in ("BARE", "NOHEADER")
            case "LABEL":
                form.label_separator = " = "
            case "SEPARATOR" if form.label_separator is not None:
                form.label_separator = unescaped(words.word(word))
            case _ if word in _SEPARATORS:
                form.separators[word] = unescaped(words.word(word))
            case _:
                words.ignore(word)


def _read_column(words: _Words, functions: Mapping[str, Function], width_truncates: bool) -> Column:
    text, expr = words.expression(_COLUMN_KEYWORDS)
    column = Column(expr, text)
    while words:
        match word := words.word():
            case "AS":
                column.heading = unescaped(words.word(word)) or text
            case "WIDTH":
                column.width = _read_width(words)
                column.grows = column.width is None
                column.truncates |= width_truncates and not column.grows
            case "TRUNCATE":
                column.truncates = True
                column.switches.discard("FIT")
            case "RIGHT":
                column.switches.discard("LEFT")
            case "PRINTF":
                column.template = unescaped(words.word(word))
            case "PRINTAS" | "RENDERAS":
                if (name := words.word(word)) not in functions:
                    known = f"This command has: {', '.join(sorted(functions))}"
                    raise InputError(words.place, f'{word} has no function "{name}"', known)
                column.function = functions[name]
                if word == "PRINTAS" or column.template is None:
                    column.template = column.function.template
            case "OR":
                column.filler = words.word(word)
                if not column.filler or column.filler[0] not in _FILLERS:
                    raise InputError(words.place, f'OR takes one of "{_FILLERS}", not "{column.filler}"')
            case _ if word in _COLUMN_KEYWORDS:
                column.switches.add(word)
            case _:
                words.ignore(word)
    return column


def _read_width(words: _Words) -> int | None:
    if not re.fullmatch(r"AUTO|[-+]?[0-9]{1,4}", word := words.word("WIDTH")):
        raise InputError(words.place, f'WIDTH takes AUTO or a number below 10000, not "{word}"')
    return None if word == "AUTO" else int(word)


def _read_sort_key(words: _Words) -> SortKey:
    _, expr = words.expression({"AS", "ASCENDING", "DESCENDING"})
    descends = False
    while words:
        if (word := words.word()) == "AS":
            words.word(word)
        elif word in ("ASCENDING", "DESCENDING"):
            descends = word == "DESCENDING"
        else:
            words.ignore(word)
    return SortKey(expr, descends)
