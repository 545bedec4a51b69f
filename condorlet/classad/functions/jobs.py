"""Functions about a job's arguments, environment and user."""

from __future__ import annotations

import pwd
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Final, NamedTuple

from condorlet.classad.functions import builtin
from condorlet.classad.functions.lists import DELIMITERS, string_list
from condorlet.classad.functions.search import compile_pattern, search
from condorlet.classad.state import EvalState
from condorlet.classad.values import ERROR, UNDEFINED, Value, fold, from_bytes, to_bytes

_STEPS_PER_ACCOUNT: Final = 1000
"""The cost of looking up an account, which may ask a directory server."""
_MAP_LINE: Final = r'(?a)\s*\S+\s+(?:/((?:[^/\\]|\\.)*)/(\w*)|"([^"]*)"|(\S+))\s+(?:"([^"]*)"|(\S+))'


def _words(state: EvalState, text: str) -> list[str] | None:
    """The words of the new arguments syntax; None if a quote is left open."""
    state.charge(len(text) // 2)
    if text.count("'") % 2:
        return None
    words = re.findall(r"(?:'[^']*+'|[^ \t\r\n'])++", text)
    return [re.sub(r"'((?:[^']|'')*+)'", lambda match: match[1].replace("''", "'"), word) for word in words]


def _quoted(state: EvalState, words: Iterable[str]) -> str:
    quoted = []
    for word in words:
        state.charge(1 + len(word) // 2)
        quoted.append(
            re.sub(r"[ \t\r\n']+", lambda match: "'" + match[0].replace("'", "''") + "'", word) or "''"
        )
    return " ".join(quoted)


@builtin("argsToList", "state")
def _arguments_to_list(state: EvalState, text: Value, syntax: Value = 2) -> Value:
    if not isinstance(text, str) or type(syntax) is not int or syntax not in (1, 2):
        return ERROR
    words = _words(state, text) if syntax == 2 else re.findall(r"[^ \t\r\n]+", text)
    return ERROR if words is None else list(words)


@builtin("listToArgs", "state")
def _list_to_arguments(state: EvalState, items: Value, syntax: Value = 2) -> Value:
    if not isinstance(items, list) or type(syntax) is not int or syntax not in (1, 2):
        return ERROR
    words = [item for item in items if isinstance(item, str)]
    if len(words) < len(items):
        return ERROR
    if syntax == 2:
        return _quoted(state, words)
    state.charge_for_text(sum(map(len, words)))
    return ERROR if re.search(r"[ \t\r\n]", "".join(words)) else " ".join(words).lstrip(" ")


def _environment(state: EvalState, entries: list[str]) -> Value:
    """The new syntax for NAME=value entries, of which the last for each name counts."""
    variables = {}
    for entry in entries:
        name, equals, _ = entry.partition("=")
        if not name or not (equals or "$$" in name):
            return ERROR
        variables[name] = entry
    return _quoted(state, [variables[name] for name in sorted(variables, key=to_bytes)])


@builtin("envV1ToV2", "state")
def _convert_environment(state: EvalState, text: Value) -> Value:
    if not isinstance(text, str):
        return UNDEFINED if text is UNDEFINED else ERROR
    state.charge(len(text) // 2)
    return _environment(state, [entry for part in re.split("[;\n]", text) if (entry := part.lstrip(" \t\r"))])


@builtin("mergeEnvironment", "state")
def _merge_environments(state: EvalState, *texts: Value) -> Value:
    entries = []
    for text in texts:
        words = [] if text is UNDEFINED else _words(state, text) if isinstance(text, str) else None
        if words is None:
            return ERROR
        entries += words
    return _environment(state, entries)


@builtin("userHome", "state")
def _home(state: EvalState, user: Value, default: Value = UNDEFINED) -> Value:
    fallback = default if isinstance(default, str) and default else UNDEFINED
    if not isinstance(user, str):
        return fallback or (UNDEFINED if user is UNDEFINED else ERROR)
    state.charge(_STEPS_PER_ACCOUNT)
    try:
        return pwd.getpwnam(user).pw_dir
    except (KeyError, ValueError):
        return fallback


class _Rule(NamedTuple):
    key: str
    options: str | None
    """The options of the key's regular expression; None if the key is a plain name."""
    result: str


_user_maps: dict[str, list[_Rule]] = {}
_context_maps: ContextVar[dict[str, list[_Rule]]] = ContextVar("user maps")


def set_user_maps(maps: Mapping[str, str], *, in_context: bool = False) -> None:
    """Give this process the maps that userMap() reads: for each name, its `* user result` lines.

    `in_context`, they are for the present context alone: a simulated daemon shares its process.
    """
    rules = {} if in_context else _user_maps
    if in_context:
        _context_maps.set(rules)
    rules.clear()
    for name, text in maps.items():
        lines = [re.match(_MAP_LINE, line) for line in text.split("\n") if not line.lstrip().startswith("#")]
        rules[fold(name)] = [
            _Rule(line[1] or line[3] or line[4] or "", line[2], line[5] or line[6] or "")
            for line in lines
            if line
        ]


def _mapped(state: EvalState, rules: list[_Rule], user: str) -> str | None:
    state.charge(len(rules) // 16)
    for key, options, result in rules:
        if options is None:
            if key == user:
                return result
        elif (pattern := compile_pattern(None, key, options)) and (
            match := search(state, pattern, to_bytes(user))
        ):
            for number, group in enumerate([match[0], *match.groups(b"")][:10]):
                result = result.replace(f"\\{number}", from_bytes(group))
            return result
    return None


@builtin("userMap", "state")
def _map_user(
    state: EvalState, name: Value, user: Value, preferred: Value | None = None, default: Value = UNDEFINED
) -> Value:
    if name is ERROR or user is ERROR:
        return ERROR
    if not isinstance(name, str) or not isinstance(user, str):
        return default
    result = _mapped(state, _context_maps.get(_user_maps).get(fold(name), []), user)
    if result is None or preferred is None:
        return default if result is None else result
    groups = string_list(state, result, DELIMITERS)
    wanted = fold(preferred) if isinstance(preferred, str) else None
    return next((group for group in groups if fold(group) == wanted), groups[0] if groups else default)
