"""A value parsed into plain text, `$(NAME)` references and `$FUNCTION(...)` calls."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from condorlet.errors import Place
from condorlet.lang.macros.limits import MAX_MACRO_DEPTH


class Macro(NamedTuple):
    """A definition: the name as first spelt, the unexpanded value, and its place (None if built in)."""

    name: str
    value: str
    place: Place | None = None


class MacroFault(Exception):
    """Something that cannot be expanded. The table knows the place, and makes an InputError of it."""


class Reference(NamedTuple):
    """`$(name:default)`. `key` is the name in lower case, or empty if other macros make the name."""

    key: str
    name: "Template"
    default: "Template | None"
    source: str


class MacroCall(NamedTuple):
    """`$function(arguments)`."""

    function: str
    arguments: "Template"
    source: str


class Verbatim(NamedTuple):
    """What looks like `$(name:default)` but has a default that HTCondor does not accept."""

    inside: "Template"
    source: str


Part = str | Reference | MacroCall | Verbatim
Template = tuple[Part, ...]

NAME = re.compile(r"[\w./]*", re.ASCII)
_OPENING = re.compile(
    r"\$\$|\$(|ENV|INT|REAL|STRING|EVAL|BASENAME|DIRNAME|CHOICE|SUBSTR|RANDOM_CHOICE|RANDOM_INTEGER"
    r"|F[fpduwnxbqaFPDUWNXBQA]*)\("
)
_BRACKET = re.compile(r"[()]")
_DEFAULT = re.compile(r"(?:[\w./$ ,\\:)]|\([^)]*\))*+", re.ASCII)


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    return _parse(text, 0)


def _parse(text: str, depth: int) -> Template:
    if "$" not in text:
        return (text,) if text else ()
    if depth > MAX_MACRO_DEPTH:
        raise MacroFault(f"macros are nested more than {MAX_MACRO_DEPTH} deep")
    closing = _closing_brackets(text)
    parts: list[Part] = []
    done = 0
    for found in _OPENING.finditer(text):
        end = closing.get(found.end() - 1)
        if found.start() < done or found[1] is None or end is None:
            continue
        source, body = text[found.start() : end + 1], text[found.end() : end]
        if found.start() > done:
            parts.append(text[done : found.start()])
        if found[1]:
            parts.append(MacroCall(found[1], _parse(body, depth + 1), source))
        else:
            parts += _reference(_parse(body, depth + 1), source)
        done = end + 1
    if done < len(text):
        parts.append(text[done:])
    return tuple(parts)


def _closing_brackets(text: str) -> dict[int, int]:
    closing: dict[int, int] = {}
    opened: list[int] = []
    for found in _BRACKET.finditer(text):
        if found[0] == "(":
            opened.append(found.start())
        elif opened:
            closing[opened.pop()] = found.start()
    return closing


def marks(arguments: str) -> Iterator[tuple[int, str]]:
    """The commas, strings and closing brackets that leave no bracket open, each with its index."""
    depth = 0
    for found in re.finditer(r'"(?:[^"\\]|\\.)*+"?|[(){}\[\],]', arguments):
        depth += (found[0] in "({[") - (found[0] in ")}]")
        if depth == 0:
            yield found.start(), found[0]


def _reference(body: Template, source: str) -> Template:
    name, default = _split_at_colon(body)
    if not all(NAME.fullmatch(part) for part in name if isinstance(part, str)):
        return ("$(", *body, ")")  # Not ours: a shell's `$(date +%s)`, say.
    if default and not _DEFAULT.fullmatch(rewrite(default, lambda _: None)):
        return (Verbatim(body, source),)
    key = name[0].lower() if len(name) == 1 and isinstance(name[0], str) else ""
    return (Reference(key, name, default, source),)


def _split_at_colon(body: Template) -> tuple[Template, Template | None]:
    for index, part in enumerate(body):
        if isinstance(part, str) and ":" in part:
            before, _, after = part.partition(":")
            return (*body[:index], before), (after, *body[index + 1 :])
    return body, None


def rewrite(template: Template, replace: Callable[[Reference | MacroCall], str | None]) -> str:
    """The template's text again, with each macro for which `replace` has an answer replaced by it."""
    pieces = []
    for part in template:
        if isinstance(part, str):
            pieces.append(part)
        elif isinstance(part, Verbatim):
            pieces.append(f"$({rewrite(part.inside, replace)})")
        elif (replacement := replace(part)) is not None:
            pieces.append(replacement)
        elif isinstance(part, MacroCall):
            pieces.append(f"${part.function}({rewrite(part.arguments, replace)})")
        else:
            default = "" if part.default is None else ":" + rewrite(part.default, replace)
            pieces.append(f"$({rewrite(part.name, replace)}{default})")
    return "".join(pieces)


def escaped(text: str) -> str:
    """The text, written so that it expands to itself."""
    return text.replace("$", "$(DOLLAR)")
