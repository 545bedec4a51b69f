"""The text of a submit description that a test gave as a str or a dict."""

import os
import re
import textwrap
from collections.abc import Mapping

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.submit.commands import COMMANDS

Commands = Mapping[str, str | int | float | bool | os.PathLike[str]]


def submit_text(description: str | Commands) -> str:
    if isinstance(description, str):
        refuse_file_name(description, "submit description")
        return textwrap.dedent(description)
    if not isinstance(description, Mapping):
        raise InputError(None, f"A submit description is a Path, a str or a dict, not {description!r}.")
    lines, queue = [], "queue"
    for name, value in description.items():
        if not isinstance(name, str) or len(name.split()) != 1 or "=" in name or name.startswith("#"):
            raise InputError(None, f"{name!r} is not the name of a submit command.")
        text = _text(name, value)
        if name.lower() == "queue":
            queue = f"queue {text}"
        elif "\n" in text or text.rstrip().endswith("\\"):
            raise InputError(None, f"The value of {name} must be one line, and not end in a backslash.")
        else:
            lines.append(f"{name} = {text}")
    return "\n".join([*lines, queue, ""])


def definitions(macros: Commands | None) -> list[str]:
    """The macros as condor_submit takes them on its command line."""
    if not isinstance(macros, Mapping | None):
        raise InputError(None, f'macros takes a dict, such as {{"size": 3}}, not {macros!r}.')
    lines = []
    for name, value in (macros or {}).items():
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w.]*", name, re.ASCII)):
            raise InputError(
                None, f"{name!r} is not the name of a macro.", "For an attribute, write MY.Name."
            )
        if "\n" in (text := _text(name, value)):
            raise InputError(None, f"The value of {name} must be one line.")
        lines.append(f"{name}={text}")
    return lines


def refuse_file_name(text: str, kind: str) -> None:
    if len(text.split()) == 1 and "=" not in text and ":" not in text and text.strip().lower() != "queue":
        raise InputError(
            None, f"A str is the text of a {kind}, and {text!r} is none.", f"For a file, pass Path({text!r})."
        )


def _text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | int | float):
        return str(value)
    raise InputError(None, f"The value of {name} must be a str, a number, a bool or a Path, not {value!r}.")


def refuse_command(name: str, job: ClassAd) -> None:
    """Raise if the name is a submit command's. Editing `request_memory` would change nothing."""
    command, key = COMMANDS.get(name.lower()), name.lower()
    if name in job or not (command or key.startswith("request_")):
        return
    attribute = command.attribute if command else ""
    if "_" not in key and (attribute or key).lower() == key:
        return
    spellings = {key.replace("_", ""), *(command.aliases if command else ())}
    attribute = attribute or next((each for each in job if each.lower() in spellings), "")
    if not attribute and key.startswith(("request_", "on_exit_")):
        attribute = key.title().replace("_", "")
    fix = f"Write {attribute}." if attribute else "job.ad has the attributes' names."
    raise InputError(None, f"{name} is a submit command, and edit takes a job's attributes.", fix)
