"""The `queue` statement: how many jobs it asks for, and the items that they go through."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.errors import InputError, Place
from condorlet.macros import Line, Macros, refuse_odd_characters
from condorlet.macros.sources import Sources
from condorlet.submit.settings import Setting

_KEYWORD = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_SLICE = re.compile(r"\[([\s\d:-]*)\](?![^\s(])")
_KIND = re.compile(r"(files|dirs|any)(?![^\s(\[])", re.IGNORECASE)
_TABLE = re.compile(r"table(?:\(([^)]*)\)|(?=[\s\[]))", re.IGNORECASE)
_FIELD_BREAK = re.compile(r"[, \t][ \t]*")
_UNIT_SEPARATOR = "\x1f"
_FORMS = (
    "Write: queue [COUNT], queue [COUNT] [NAME] in (ITEMS), queue [COUNT] [NAMES] from FILE, "
    "or queue [COUNT] [NAME] matching [files|dirs] PATTERNS"
)


class Queue(NamedTuple):
    """`repeats` jobs for each of `items` that `rows` selects."""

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
        """One for each variable; the last takes the rest of the item."""
        item, wanted = self.items[row], len(self.variables)
        if wanted < 2:
            return [item][:wanted]
        if _UNIT_SEPARATOR in item:
            fields = [field.strip() for field in item.split(_UNIT_SEPARATOR)[:wanted]]
        elif self.separator:
            fields = [field.strip() for field in item.split(self.separator, wanted - 1)]
        else:
            fields = _FIELD_BREAK.split(item, wanted - 1)
        return fields + [""] * (wanted - len(fields))


def read_queue(text: str, place: Place, macros: Macros, following: Iterable[Line], sources: Sources) -> Queue:
    """`text` is what follows the word `queue`; `following` has the file's next lines, blank ones too."""
    text = macros.expand(text, place).strip()
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Queue(place, _count(text, place))
    count, variables = _count_and_variables(text[: keyword.start()])
    repeats = _count(count, place)
    form, rest = keyword[1].lower(), text[keyword.end() :].strip()
    modifier = {"from": _TABLE, "matching": _KIND}[form].match(rest) if form != "in" else None
    chosen, rest = _slice(rest[modifier.end() :].strip() if modifier else rest, place)
    if not rest:
        raise InputError(place, f'nothing follows "{form}" in the queue statement', _FORMS)
    separator = ""
    if form == "from":
        is_listed = rest[0] == "("
        lines = _bracketed(rest, place, following) if is_listed else _lines_of(rest, place, macros, sources)
        if modifier:
            variables, separator, lines = _table(modifier[1] or "", variables, lines, place)
        items = _checked(lines, macros)
        if len(variables) > 1 and not separator:
            _check_fields(lines, variables, macros)
    else:
        lines = _bracketed(rest, place, following) if rest[0] == "(" else [Line(rest, place)]
        items = " ".join(_checked([line for line in lines if line.text], macros)).replace(",", " ").split()
    if form == "matching":
        items = _matches(items, modifier[1].lower() if modifier else "", place, macros)
    return Queue(place, repeats, tuple(variables or ["Item"]), items, range(len(items))[chosen], separator)


def _count_and_variables(text: str) -> tuple[str, list[str]]:
    words = list(re.finditer(r"[^\s,]+", text))
    variables: list[str] = []
    while words and _VARIABLE.fullmatch(words[-1][0]):
        variables.append(words.pop()[0])
    return text[: words[-1].end()] if words else "", variables[::-1]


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
        raise InputError(place, f'"{text}" is not a count of jobs', fix)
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
    return slice(start, stop, step), text[found.end() :].strip()


def _bracketed(text: str, place: Place, following: Iterable[Line]) -> list[Line]:
    first = text[1:].removesuffix(")").strip()
    lines = [Line(first, place)] if first else []
    if text.endswith(")"):
        return lines
    for line in following:
        if line.text.startswith(")"):
            return lines
        lines.append(line)
    raise InputError(
        place,
        "the list of items is never closed",
        'A list of several lines ends with ")" on a line of its own.',
    )


def _lines_of(name: str, place: Place, macros: Macros, sources: Sources) -> list[Line]:
    """Every line is an item, as in HTCondor: a file has no comments."""
    if name.endswith("|"):
        command = name[:-1].strip()
        text, status = sources.output(command, place, macros.folder, macros.environ)
        if status is None:
            raise InputError(place, f'cannot run "{command}": {text}')
        if status:
            macros.warn(place, f'"{command}" failed with exit status {status}. Its output is still read.')
    else:
        text = sources.items(Path(macros.folder or "", "/dev/stdin" if name == "-" else name), place, name)
    lines = []
    continued = ""
    for number, physical in enumerate(text.removesuffix("\n").split("\n") if text else (), 1):
        # Not str.strip(), which takes the unit separator for white space.
        item = continued + physical.strip(" \t")
        if item.endswith("\\"):
            continued = item[:-1]
        else:
            lines.append(Line(item, Place(name, number)))
            continued = ""
    return [*lines, Line(continued, place)] if continued else lines


def _checked(lines: list[Line], macros: Macros) -> list[str]:
    """The items, with a warning about the first empty one and the first that is not what it seems."""
    if blank := next((line for line in lines if not line.text.strip(", \t")), None):
        macros.warn(blank.place, "this line has no values, yet is an item and gets its jobs, as in HTCondor.")
    try:
        for line in lines:
            refuse_odd_characters(line)
    except InputError as oddity:
        macros.warn(oddity.place, oddity.cause)
    return [line.text for line in lines]


def _check_fields(lines: list[Line], variables: list[str], macros: Macros) -> None:
    """Warn of lines that HTCondor splits otherwise than their writer is likely to have meant."""
    if lines and lines[0].text and not re.search(f"[, \t{_UNIT_SEPARATOR}]", lines[0].text):
        macros.warn(
            lines[0].place,
            f"this line has one value for {', '.join(variables)}. "
            "Every line is an item, and only commas and spaces separate its values.",
        )
    for line in lines:
        if " ," not in line.text or _UNIT_SEPARATOR in line.text:
            continue
        breaks = list(_FIELD_BREAK.finditer(line.text))[: len(variables) - 1]
        if any(gap[0][0] != "," and line.text.startswith(",", gap.end()) for gap in breaks):
            macros.warn(line.place, "a space and then a comma are two separators. Remove the space.")
            return


def _table(
    options: str, variables: list[str], lines: list[Line], place: Place
) -> tuple[list[str], str, list[Line]]:
    """The names, the separator and the rows of `from table(options)`."""
    separator, has_header = ",", True
    for option in filter(None, (option.strip() for option in options.split(","))):
        name, _, value = option.lower().replace(" ", "").partition("=")
        if name == "standard":
            separator, has_header = "", False
        elif name == "skip" and re.fullmatch("[0-9]{1,9}", value):
            lines = lines[int(value) :]
        elif name == "sep" and len(value) == 1:
            separator = value
        elif name != "csv":
            raise InputError(
                place, f'"{option}" is no option of a table', "Use csv, standard, sep=; or skip=N."
            )
    if not (has_header and lines):
        return variables, separator, lines
    columns = [column.strip() for column in lines[0].text.split(separator)]
    for column in columns:
        if not _VARIABLE.fullmatch(column):
            raise InputError(lines[0].place, f'the column "{column}" cannot be the name of a macro')
    if {name.lower() for name in variables} - {column.lower() for column in columns}:
        raise InputError(
            place,
            f"the table's first line names its columns {', '.join(columns)}, not {', '.join(variables)}",
            'Leave the names out; or, if that line is an item, leave out the word "table".',
        )
    return columns, separator, lines[1:]


def _matches(patterns: list[str], kind: str, place: Place, macros: Macros) -> list[str]:
    import glob

    def option(name: str, default: bool) -> bool:
        text = macros.value(f"submit_{name}")
        return Setting(f"submit_{name}", text, place).boolean() if text else default

    directories = (macros.value("submit_match_directories") or "").lower()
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
