"""Reads the statements that concern a DAG's manager, and no node. `folder` is where their paths start."""

import os
import re
from collections.abc import Callable

from condorlet.lang.dag.graph import Dot, Extras, StatusFile
from condorlet.lang.dag.statements import Statement
from condorlet.lang.submit.arguments import QuotingError, read_environment
from condorlet.lang.text import words


def _config(statement: Statement, extras: Extras, folder: str) -> None:
    file, earlier = os.path.join(folder, statement.path("a file")), extras.config
    if earlier and os.path.normpath(earlier[0]) != os.path.normpath(file):
        raise statement.error(f"a DAG has one CONFIG file, and {earlier[1]} names another", "Keep one.")
    extras.config = file, statement.place


def _job_attribute(statement: Statement, extras: Extras, folder: str) -> None:
    text = statement.rest("name = value")
    if not (found := re.fullmatch(r"(?i)(?:\+|my\.)?([a-z_]\w*)\s*=\s*(.+)", text, re.ASCII)):
        raise statement.error(f'{statement.written} needs name = value, not "{text[:60]}"')
    extras.job_attributes.append(f"My.{found[1]} = {found[2]}")


def _env(statement: Statement, extras: Extras, folder: str) -> None:
    if statement.choice("GET", "SET") == "GET":
        extras.getenv += words(statement.rest("a variable's name").replace(",", " "))
        return
    extras.environment.append(statement.rest("NAME=value"))
    try:
        read_environment(extras.environment[-1])
    except QuotingError as error:
        raise statement.error(str(error)) from None


def _dot(statement: Statement, extras: Extras, folder: str) -> None:
    dot = Dot(os.path.join(folder, statement.path("a file")))
    while option := statement.option("UPDATE", "DONT_UPDATE", "OVERWRITE", "DONT_OVERWRITE", "INCLUDE"):
        if option == "INCLUDE":
            dot = dot._replace(header=os.path.join(folder, statement.word("a file after INCLUDE")))
        elif option.endswith("UPDATE"):
            dot = dot._replace(updates=option == "UPDATE")
        else:
            dot = dot._replace(overwrites=option == "OVERWRITE")
    extras.dot = dot


def _status_file(statement: Statement, extras: Extras, folder: str) -> None:
    status = StatusFile(os.path.join(folder, statement.path("a file")))
    while statement:
        option = statement.option("ALWAYS_UPDATE", "COMPACT", "JSON", "CLASSAD")
        if option in ("COMPACT", "JSON"):
            fix = "Leave it out: the file then holds ClassAds, an attribute a line."
            raise statement.error(f"condorlet does not have NODE_STATUS_FILE's {option}", fix)
        if option == "ALWAYS_UPDATE":
            status = status._replace(always_updates=True)
        elif not option:
            status = status._replace(seconds=statement.integer("the seconds between updates", 0))
    if extras.status_file:
        extras.doubt(3, statement.place, "there is already a NODE_STATUS_FILE")
    extras.status_file = extras.status_file or status


MANAGER_KEYWORDS: dict[str, tuple[Callable[[Statement, Extras, str], None], str]] = {
    "CONFIG": (_config, "CONFIG <file>"),
    "SET_JOB_ATTR": (_job_attribute, "SET_JOB_ATTR <name> = <expression>"),
    "ENV": (_env, "ENV GET <name>...   or   ENV SET <name>=<value>;..."),
    "DOT": (_dot, "DOT <file> [UPDATE] [DONT-OVERWRITE] [INCLUDE <file>]"),
    "NODE_STATUS_FILE": (_status_file, "NODE_STATUS_FILE <file> [<seconds>] [ALWAYS-UPDATE]"),
}
"""For each keyword, its reader and how it is written."""
