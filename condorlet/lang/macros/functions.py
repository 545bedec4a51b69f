"""The macro functions: `$INT()`, `$ENV()`, `$F()` and the rest. A bad argument is a ValueError."""

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from condorlet.classad import ClassAd, ParseError, Value, as_number, parse, unparse
from condorlet.lang.macros.template import NAME, Macro, marks
from condorlet.lang.text import as_bytes, trim

if TYPE_CHECKING:
    from random import Random

_CONVERSION = re.compile(r"%%|%([-+ #0]*\d{0,4}(?:\.\d{0,4})?)(?:hh|h|ll|l|L)?([a-zA-Z])|%")


class _Table(Protocol):
    environ: Mapping[str, str]
    folder: Path | None
    now: float
    ad: ClassAd | None

    def random(self) -> "Random": ...


class _Expander(Protocol):
    """What a function uses of the `table.Expander` that calls it."""

    is_random: bool

    @property
    def macros(self) -> _Table: ...
    def lookup(self, name: str) -> str | None: ...
    def within(self, macro: Macro) -> str: ...


def apply(function: str, arguments: str, expander: _Expander) -> str:
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](arguments, expander)
    return _file_parts(function[1:].lower(), _subject(arguments, expander), expander)


def _subject(argument: str, expander: _Expander) -> str:
    """The value of the macro that the argument names, or else the argument itself."""
    argument = trim(argument)
    value = expander.lookup(argument) if NAME.fullmatch(argument) else None
    return argument if value is None else value


def _split(arguments: str) -> tuple[str, str]:
    """The first argument and the rest, at the first comma outside brackets and strings."""
    for index, mark in marks(arguments):
        if mark == ",":
            return arguments[:index], arguments[index + 1 :]
    return arguments, ""


def _evaluate(text: str, expander: _Expander, ad: ClassAd | None = None) -> Value:
    try:
        expr = parse(text)
    except ParseError as error:
        raise ValueError(f'"{text}" is not an expression: {error.cause}') from None
    if "random" in text.lower():
        expander.is_random = True
    return expr.evaluate(ad, now=expander.macros.now)


def _number(argument: str, expander: _Expander) -> int | float:
    text = _subject(argument, expander)
    if text.isascii() and text.isdigit() and len(text) < 19:
        return int(text)
    number = as_number(_evaluate(text, expander))
    if number is None or not math.isfinite(number):
        raise ValueError(f'"{text}" does not evaluate to a number')
    return number


def _printf(form: str, value: int | float | str, letters: str) -> str:
    conversions = [found for found in _CONVERSION.finditer(form) if found[0] != "%%"]
    if len(conversions) > 1 or not all(found[2] and found[2] in letters for found in conversions):
        raise ValueError(f'the format "{form}" needs a single one of %{", %".join(letters)}')

    def convert(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        unsigned = isinstance(value, int) and found[2] in "uxXo"
        return f"%{found[1]}{found[2]}" % (int(value) % 2**64 if unsigned else value)

    return _CONVERSION.sub(convert, form)


def _int(arguments: str, expander: _Expander) -> str:
    subject, form = _split(arguments) if "," in arguments else (arguments, "")
    number = int(_number(subject, expander))
    return _printf(form, number, "diuxXo") if form else str(number)


def _real(arguments: str, expander: _Expander) -> str:
    subject, form = _split(arguments)
    return _printf(form or "%.16G", float(_number(subject, expander)), "feEgG")


def _string(arguments: str, expander: _Expander) -> str:
    subject, form = _split(arguments)
    text = _subject(subject, expander)
    try:
        value = _evaluate(text, expander)
    except ValueError:
        value = text
    return _printf(form or "%s", value if isinstance(value, str) else text, "s")


def _eval(arguments: str, expander: _Expander) -> str:
    value = _evaluate(_subject(arguments, expander), expander, expander.macros.ad)
    if isinstance(value, float) and value and math.isfinite(value):
        return f"{value:.15E}"
    return value if isinstance(value, str) else unparse(value)


def _env(arguments: str, expander: _Expander) -> str:
    name, colon, default = arguments.partition(":")
    value = expander.macros.environ.get(name)
    if value is None:
        return default if colon else "UNDEFINED"
    return expander.within(Macro(f"$ENV({name})", value))


def _items(arguments: str, expander: _Expander) -> list[str]:
    """A list written out, or the name of a macro that holds one."""
    if "," not in arguments:
        listed = expander.lookup(arguments.strip())
        if listed is None:
            raise ValueError(f'"{arguments.strip()}" is neither a list nor the name of one')
        arguments = listed
    return [trim(item) for item in arguments.split(",")]


def _choice(arguments: str, expander: _Expander) -> str:
    position, rest = _split(arguments)
    index, items = int(_number(position, expander)), _items(rest, expander)
    if not 0 <= index < len(items):
        raise ValueError(f"there is no item {index}: the items are numbered 0 to {len(items) - 1}")
    return items[index]


def _random_choice(arguments: str, expander: _Expander) -> str:
    expander.is_random = True
    return expander.macros.random().choice(_items(arguments, expander))


def _random_integer(arguments: str, expander: _Expander) -> str:
    numbers = [int(_number(argument, expander)) for argument in arguments.split(",")]
    if len(numbers) not in (2, 3):
        raise ValueError("it takes a minimum, a maximum and, if you like, a step")
    low, high, step = [*numbers, 1][:3]
    if low > high or step < 1:
        raise ValueError("the minimum must not be above the maximum, and the step must be at least 1")
    expander.is_random = True
    return str(expander.macros.random().randrange(low, high + 1, step))


def _substr(arguments: str, expander: _Expander) -> str:
    name, *bounds = arguments.split(",")
    if len(bounds) not in (1, 2):
        raise ValueError("it takes a macro's name, a start and, if you like, a length")
    start, *length = (int(_number(bound, expander)) for bound in bounds)
    # HTCondor counts bytes.
    data = as_bytes(expander.lookup(name.strip()) or "")[start:]
    return (data[: length[0]] if length else data).decode(errors="surrogateescape")


def _basename(arguments: str, expander: _Expander) -> str:
    subject, _, suffix = arguments.partition(",")
    return _file_parts("nx", _subject(subject, expander), expander).removesuffix(trim(suffix))


def _dirname(arguments: str, expander: _Expander) -> str:
    return _file_parts("p", _subject(arguments, expander), expander)


def _file_parts(options: str, path: str, expander: _Expander) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in options and expander.macros.folder:
        path = os.path.join(expander.macros.folder, path.removeprefix("./"))
    separator = "\\" if "w" in options else "/"
    if "w" in options or "u" in options:
        path = re.sub(r"[/\\]", lambda _: separator, path)
    if any(letter in options for letter in "pdnx"):
        path = _chosen_parts(options, path, separator)
    quote = "" if "q" not in options else "'" if "a" in options else '"'
    return f"{quote}{path}{quote}"


def _chosen_parts(options: str, path: str, separator: str) -> str:
    cut = path.rfind(separator) + 1
    folder, file = path[:cut], path[cut:]
    dot = file.rfind(".")
    stem, extension = (file[:dot], file[dot:]) if dot > 0 else (file, "")
    if "d" in options:
        folder = separator.join(folder.split(separator)[-options.count("d") - 1 :])
    elif "p" not in options:
        if "n" not in options:
            return extension[1:] if "b" in options else extension
        folder = ""
    if "x" in options:
        return folder + file
    if "n" in options:
        return folder + stem
    return folder.removesuffix(separator) if "b" in options else folder


_FUNCTIONS: dict[str, Callable[[str, _Expander], str]] = {
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": _dirname,
    "ENV": _env,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
