"""The `queue` statement: how many jobs it asks for, and the items that they go through."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.errors import InputError, Place
from condorlet.lang.macros import Line, Macros, as_typed, doubt_about, hint_about
from condorlet.lang.macros.decoding import physical_lines
from condorlet.lang.macros.sources import Sources
from condorlet.lang.submit.settings import Setting
from condorlet.lang.text import trim, words

MAX_JOBS = 10_000_000
"""The most jobs in one submit, whatever MAX_JOBS_PER_SUBMISSION says."""

_KEYWORD = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])", re.IGNORECASE | re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_SLICE = re.compile(r"\[([\s\d:-]*)\](?![^\s(])", re.ASCII)
_QUALIFIER = re.compile(
    r"(files|dirs|any|table)(?:(?<=table)\(([^)]*)\)|(?=[\s(\[]))", re.IGNORECASE | re.ASCII
)
_FIELD_BREAK = re.compile(r"[, \t][ \t]*")
_UNIT_SEPARATOR = "\x1f"
_PIECE = 1 << 16
_FORMS = (
    "Write: queue [COUNT], queue [COUNT] [NAME] in (ITEMS), queue [COUNT] [NAMES] from FILE, "
    "or queue [COUNT] [NAME] matching [files|dirs] PATTERNS"
)


class TooManyItems(InputError):
    """The items were not read to their end, since they make more jobs than there is room for."""


class Queue(NamedTuple):
    """A queue statement: `repeats` jobs for each of the `items` that `rows` selects."""

    place: Place
    repeats: int
    variables: tuple[str, ...] = ()
    items: Sequence[str] = ("",)
    rows: range = range(1)
    separator: str = ""  # between a table's columns

    @property
    def size(self) -> int:
        return self.repeats * len(self.rows)

    def values(self, row: int) -> list[str]:
        """A row's value for each variable. The last variable takes the rest of the item."""
        item, wanted = self.items[row], len(self.variables)
        if wanted < 2:
            return [item][:wanted]
        if _UNIT_SEPARATOR in item:
            fields = [trim(field) for field in item.split(_UNIT_SEPARATOR)[:wanted]]
        elif self.separator:
            fields = [trim(field) for field in item.split(self.separator, wanted - 1)]
        else:
            fields = _FIELD_BREAK.split(item, wanted - 1)
        return fields + [""] * (wanted - len(fields))


def read_queue(
    text: str, place: Place, macros: Macros, following: Iterable[Line], sources: Sources, room: int = MAX_JOBS
) -> Queue:
    """Read a queue statement, of which `text` is what follows the word `queue`.

    `following` has the file's next lines, blank ones too. `room` is how many jobs the statement may have.
    """
    text = trim(macros.expand(text, place))
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Queue(place, _count(text, place))
    count, variables = _count_and_variables(text[: keyword.start()])
    repeats = _count(count, place)
    form = keyword[1].lower()
    qualifier, chosen, rest = _qualifiers(form, trim(text[keyword.end() :]), place)
    if not rest:
        raise InputError(place, f'nothing follows "{form}" in the queue statement', _FORMS)
    separator = ""
    lines: Iterator[Line]
    if rest[0] == "(":
        lines = _typed_items(_bracketed(rest, place, following), macros)
    elif form == "from":
        lines = _lines_of(rest, place, macros, sources)
    else:
        lines = _typed_items([Line(rest, place)], macros)
    if form == "from":
        if qualifier:
            variables, separator, lines = _table(qualifier[2] or "", variables, lines, place)
        lines = _with_warnings(lines, [] if separator else variables, macros)
        most = room // repeats if repeats and chosen == slice(None) else MAX_JOBS
        items = [line.text for line in itertools.islice(lines, most + 1)]
        if len(items) > most:
            raise TooManyItems(place, f"there are more than {most:,} items")
    else:
        items = words(" ".join(line.text for line in lines).replace(",", " "))
        if rest[0] != "(" and len(items) > 1 and items[1][0] == "(" and items[-1][-1] == ")":
            macros.warn(place, f'"{items[0]}" comes before the bracket, so it and the brackets are items.')
    if form == "matching":
        items = _matches(items, qualifier[1].lower() if qualifier else "", place, macros)
    rows = range(len(items))[chosen]
    if "" in items:
        for before, row in itertools.pairwise(rows):
            items[row] = items[row] or items[before]
    return Queue(place, repeats, tuple(variables or ["Item"]), items, rows, separator)


def _qualifiers(form: str, text: str, place: Place) -> tuple[re.Match[str] | None, slice, str]:
    """The word such as `files` and the slice that stand before the items, in either order, and the rest."""
    qualifier = None
    chosen, text = _slice(text, place)
    while found := _QUALIFIER.match(text):
        word = found[1].lower()
        wanted = "from" if word == "table" else "matching"
        if qualifier or form != wanted:
            before = qualifier[1] if qualifier else form
            fix = f'It goes just after "{wanted}". For an item or a file of that name, write '
            fix += f"./{found[1]}" if form == "from" else "the list in brackets."
            raise InputError(place, f'"{found[1]}" cannot follow "{before}" in a queue statement', fix)
        qualifier, text = found, trim(text[found.end() :])
        if chosen == slice(None):
            chosen, text = _slice(text, place)
    return qualifier, chosen, text


def _count_and_variables(text: str) -> tuple[str, list[str]]:
    found = list(re.finditer(r"[^\s,]+", text))
    variables: list[str] = []
    while found and _VARIABLE.fullmatch(found[-1][0]):
        variables.append(found.pop()[0])
    return text[: found[-1].end()] if found else "", variables[::-1]


def _count(text: str, place: Place) -> int:
    if not text:
        return 1
    count = Setting("queue", text, place).constant()
    if count is None and text.isascii() and text.isdigit():
        raise InputError(place, f"{text[:40]} is too large a count of jobs")
    if count is None or count < 0:
        fix = _FORMS
        if "#" in text:
            fix = "A comment must be on a line of its own."
        elif _VARIABLE.fullmatch(text):
            fix = f"If {text} is a macro, write: queue $({text})"
        raise InputError(place, f'"{text}" is not a count of jobs', hint_about(text, fix))
    return int(count)


def _slice(text: str, place: Place) -> tuple[slice, str]:
    found = _SLICE.match(text)
    if not found:
        return slice(None), text
    try:
        bounds = [int(bound) if bound.strip() else None for bound in found[1].split(":")]
        start, stop, step = bounds + [None] * (3 - len(bounds))
    except ValueError:
        raise InputError(place, f"{found[0]} is not a slice", "Write [start:stop:step].") from None
    if step is not None and step < 1:
        raise InputError(place, f"the step of {found[0]} must be at least 1")
    return slice(start, stop, step), trim(text[found.end() :])


def _bracketed(text: str, place: Place, following: Iterable[Line]) -> list[Line]:
    first = trim(text[1:].removesuffix(")"))
    lines = [Line(first, place)] if first else []
    if text.endswith(")"):
        return lines
    for line in following:
        if as_typed(line)[0].text.startswith(")"):
            return lines
        lines.append(line)
    raise InputError(
        place,
        "the list of items is never closed",
        hint_about(text[-1]) or 'A list of several lines ends with ")" on a line of its own.',
    )


def _typed_items(lines: list[Line], macros: Macros) -> Iterator[Line]:
    """The lines of items in the submit file itself, with a warning about the first that seems pasted."""
    if pasted := next((line for line in lines if doubt_about(line.text)), None):
        macros.warn(pasted.place, doubt_about(pasted.text))
    return iter(lines)


def _lines_of(name: str, place: Place, macros: Macros, sources: Sources) -> Iterator[Line]:
    """The items in a file or a command's output. As in HTCondor, every line is one: none is a comment."""
    pieces: Iterable[str]
    if name.endswith("|"):
        command = trim(name[:-1])
        text, status = sources.output(command, place, macros.folder, macros.environ)
        if status is None:
            raise InputError(place, f'cannot run "{command}": {text}')
        if status:
            macros.warn(place, f'"{command}" failed with exit status {status}. Its output is still read.')
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    else:
        pieces = sources.items(Path(macros.folder or "", "/dev/stdin" if name == "-" else name), place, name)
    continued: list[str] = []
    for number, physical in enumerate(physical_lines(pieces), 1):
        item = trim(physical)
        if item.endswith("\\"):
            continued.append(item[:-1])
        else:
            yield Line("".join([*continued, item]), Place(name, number))
            continued = []
    if any(continued):
        yield Line("".join(continued), place)


def _with_warnings(lines: Iterator[Line], variables: list[str], macros: Macros) -> Iterator[Line]:
    """The same lines, with one warning for each way in which HTCondor reads them otherwise than they look."""
    said: set[str] = set()

    def warn(line: Line, warning: str) -> None:
        if warning not in said:
            said.add(warning)
            macros.warn(line.place, warning)

    for index, line in enumerate(lines):
        text = line.text
        if not text:
            warn(line, "this line is blank, yet is an item: as in HTCondor, it repeats the item before it.")
        elif not text.strip(", \t"):
            warn(line, "this line has no values, yet is an item and gets its jobs, as in HTCondor.")
        elif text[0] == "\ufeff":
            warn(line, "this item starts with a byte order mark (U+FEFF), as where two files were joined.")
        elif len(variables) > 1 and _UNIT_SEPARATOR not in text:
            if not index and not _FIELD_BREAK.search(text):
                fix = (
                    hint_about(text)
                    or "Every line is an item, and only commas and spaces separate its values."
                )
                warn(line, f"this line has one value for {', '.join(variables)}. {fix}")
            elif " ," in text and _has_space_before_comma(text, len(variables)):
                warn(line, "a space and then a comma are two separators. Remove the space.")
        yield line


def _has_space_before_comma(item: str, fields: int) -> bool:
    breaks = itertools.islice(_FIELD_BREAK.finditer(item), fields - 1)
    return any(gap[0][0] != "," and item.startswith(",", gap.end()) for gap in breaks)


def _table(
    options: str, variables: list[str], lines: Iterator[Line], place: Place
) -> tuple[list[str], str, Iterator[Line]]:
    """The names, the separator and the rows of `from table(options)`."""
    separator, has_header = ",", True
    for option in filter(None, (option.strip() for option in options.split(","))):
        name, _, value = option.lower().replace(" ", "").partition("=")
        if name == "standard":
            separator, has_header = "", False
        elif name == "skip" and re.fullmatch("[0-9]{1,9}", value):
            lines = itertools.islice(lines, int(value), None)
        elif name == "sep" and len(value) == 1:
            separator = value
        elif name != "csv":
            raise InputError(
                place, f'"{option}" is no option of a table', "Use csv, standard, sep=; or skip=N."
            )
    if not (header := next(lines, None) if has_header else None):
        return variables, separator, lines
    columns = [column.strip() for column in header.text.split(separator)]
    for column in columns:
        if not _VARIABLE.fullmatch(column):
            raise InputError(header.place, f'the column "{column}" cannot be the name of a macro')
    if {name.lower() for name in variables} - {column.lower() for column in columns}:
        raise InputError(
            place,
            f"the table's first line names its columns {', '.join(columns)}, not {', '.join(variables)}",
            'Leave the names out; or, if that line is an item, leave out the word "table".',
        )
    return columns, separator, lines


def _matches(patterns: list[str], kind: str, place: Place, macros: Macros) -> list[str]:
    import glob

    def written(name: str) -> str:
        return macros.value(f"submit{name.replace('_', '')}") or macros.value(f"submit_{name}") or ""

    def option(name: str, default: bool) -> bool:
        text = written(name)
        return Setting(f"submit_{name}", text, place).boolean() if text else default

    directories = written("match_directories").lower()
    kind = kind or {"only": "dirs", "never": "files", "no": "files", "false": "files"}.get(directories, "any")
    keep_repeats = option("allow_duplicate_matches", False)
    items: list[str] = []
    seen: set[str] = set()
    for pattern in patterns:
        marked = [
            f"{name}/" if os.path.isdir(Path(macros.folder or "", name)) else name
            for name in glob.glob(pattern, root_dir=macros.folder)
        ]
        names = sorted(name for name in marked if kind in ("any", "dirs" if name[-1] == "/" else "files"))
        nothing = f'"{pattern}" matches no {"directory" if kind == "dirs" else "file"}'
        if not names and option("fail_empty_matches", False):
            raise InputError(place, nothing)
        if not names and option("warn_empty_matches", True):
            macros.warn(place, nothing)
        if not keep_repeats and seen.intersection(names) and option("warn_duplicate_matches", True):
            macros.warn(place, f'"{pattern}" matches names that an earlier pattern did; they count once.')
        items += [name for name in names if keep_repeats or name not in seen]
        seen.update(names)
    return items
