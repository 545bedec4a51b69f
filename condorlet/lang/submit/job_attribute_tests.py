"""Refuses an `if` that tests a job attribute, and works out the expression to write in its place."""

import re
from typing import NoReturn

from condorlet.classad import ParseError, parse
from condorlet.classad.tree import Reference, Select
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.macros import ComplexCondition, Line, Macros
from condorlet.lang.submit.commands import COMMANDS, main_name
from condorlet.lang.submit.settings import KIB, MIB, Setting

_ASSIGNMENT = re.compile(r"(\+?[\w.]+)\s*=\s*(.*)")
_MACRO = re.compile(r"\$\((\w+)\)")
# Attributes are spelt like NumJobStarts, or, in any letter case, are made of words such as these.
_ATTRIBUTE = re.compile(
    r"[A-Z][a-z]+[A-Z]\w*|(?i:num(job|hold|shadow|restart)|job(status|runcount)|(last)?holdreason|exit)[a-z]*"
    r"|(?i:[a-z]+(usage|provisioned)|request[a-z]+|owner|cmd|qdate)"
)
_UNITS = {"request_memory": MIB, "request_disk": KIB}
_WHEN_ABSENT = {"requirements": "true", "rank": "0", "on_exit_remove": "true", "on_exit_hold": "false"}
_EXAMPLE = "Put the choice in an expression, such as: request_memory = ifThenElse({}, 2048, 8192)"


class NoJobYet(InputError):
    """An `if` tests a job attribute."""


def refuse_condition(condition: ComplexCondition, macros: Macros, config: Config) -> NoReturn:
    branches = [(_as_expression(test, macros), lines) for test, lines in condition.branches()]
    attribute = _job_attribute(branches[0][0], macros)
    if attribute is None:
        raise condition.refusal()
    choices = _choices(branches, macros, config)
    if not choices:
        fix = _EXAMPLE.format(branches[0][0])
    elif len(choices) > 1:
        fix = "\n    ".join(["Put the choice in the commands:", *choices])
    else:
        where = "request" if choices[0].lower().startswith("request") else "command"
        fix = f"Put the choice in the {where}: {choices[0]}"
    cause = f'"{attribute}" is a job attribute, and no job exists yet while this file is read.'
    raise NoJobYet(condition.place, cause, fix)


def _as_expression(test: str, macros: Macros) -> str:
    """The condition with its macros expanded, and with `$(NumJobStarts)` read as the attribute."""

    def bare(macro: re.Match[str]) -> str:
        return macro[1] if not macros.find(macro[1]) and _ATTRIBUTE.fullmatch(macro[1]) else macro[0]

    return macros.expand(_MACRO.sub(bare, test)).strip()


def _job_attribute(test: str, macros: Macros) -> str | None:
    try:
        nodes = parse(test).walk()
    except ParseError:
        return None
    for node in nodes:
        if isinstance(node, Select) and node.side == "my":
            return node.name
        if not isinstance(node, Reference) or macros.find(node.name):
            continue
        if _ATTRIBUTE.fullmatch(node.name) or f"my.{node.key}" in macros:
            return node.name
    return None


def _choices(branches: list[tuple[str, list[Line]]], macros: Macros, config: Config) -> list[str]:
    """A line for each command that the branches set; none unless that says all that they do."""
    spellings: dict[str, str] = {}
    values: list[dict[str, str]] = []
    for _, lines in branches:
        values.append({})
        for line in lines:
            if not (assignment := _ASSIGNMENT.fullmatch(line.text)):
                return []
            name = main_name(re.sub(r"^\+", "MY.", assignment[1]))
            if not _can_choose(name, assignment[2]):
                return []
            spellings.setdefault(name, assignment[1])
            values[-1][name] = assignment[2]
    choices = []
    for name, spelling in spellings.items():
        otherwise = _value_so_far(name, macros, config)
        chosen = _operand(name, otherwise)
        for (test, _), assigned in reversed(list(zip(branches, values, strict=True))):
            value = _operand(name, assigned.get(name, otherwise))
            chosen = f"ifThenElse({test}, {value}, {chosen})" if test else value
        if name == "arguments":
            chosen = "$$([" + chosen.replace('"', '\\"') + "])"
        choices.append(f"{spelling} = {chosen}")
    return choices


def _can_choose(name: str, value: str) -> bool:
    if name == "arguments":
        return '"' not in value
    if name.startswith(("my.", "request_")) or name in _WHEN_ABSENT:
        return True
    return name in COMMANDS and bool(COMMANDS[name].attribute) and COMMANDS[name].read is Setting.expression


def _value_so_far(name: str, macros: Macros, config: Config) -> str:
    if (macro := macros.find(name)) and macro.value:
        return macro.value
    if name.startswith("request_"):
        return config.get(f"JOB_DEFAULT_{name.replace('_', '')}") or "0"
    return _WHEN_ABSENT.get(name, "")


def _operand(name: str, text: str) -> str:
    if name == "arguments":
        return f'"{text}"'
    size = Setting(name, text, None).quantity(_UNITS[name]) if name in _UNITS else None
    return (text or "undefined") if size is None else str(size)
