"""The right side of `use CATEGORY : name(arguments), ...`, and a template's `$(1)`, `$(2?)`, `$(0#)`."""

import re

from condorlet.errors import InputError, Place
from condorlet.lang.macros.pasted import hint_about
from condorlet.lang.macros.template import marks
from condorlet.lang.text import trim

_PARAMETER = r"\$\((\d{1,3})([?#+]?)(?::((?:[^()]|\([^()]*\))*))?\)"


def parse_uses(text: str, place: Place) -> list[tuple[str, str]]:
    """Each template's name, with the text between its brackets."""
    uses = []
    rest = text.strip(", \t")
    while rest:
        name = re.match(r"(\w+)\s*", rest)
        if not name:
            raise InputError(place, f'expected the name of a template at "{rest}"', hint_about(rest))
        rest, arguments = rest[name.end() :], ""
        if rest.startswith("("):
            end = next((index for index, mark in marks(rest) if mark == ")"), None)
            if end is None:
                raise InputError(place, f'the "(" after {name[1]} is never closed')
            arguments, rest = rest[1:end], rest[end + 1 :]
        uses.append((name[1], trim(arguments)))
        rest = rest.lstrip(", \t")
    return uses


def fill_arguments(template: str, arguments: str) -> str:
    commas = [index for index, mark in marks(arguments) if mark == ","]
    starts = [0, *(index + 1 for index in commas)] if arguments else []
    items = [trim(arguments[start:end]) for start, end in zip(starts, [*commas, None], strict=False)]

    def fill(found: re.Match[str]) -> str:
        number, mark = int(found[1]), found[2]
        index = max(number - 1, 0)
        if mark == "#":
            return str(len(items[index:]))
        value = ""
        if index < len(items):
            value = trim(arguments[starts[index] :]) if mark == "+" or number == 0 else items[index]
        if mark == "?":
            return "1" if value else "0"
        return value or re.sub(_PARAMETER, fill, found[3] or "")

    return re.sub(_PARAMETER, fill, template)
