"""The words that `check` and `run` take: one submit file or DAG, and definitions of macros."""

import os
import re
from pathlib import Path

from condorlet.commands.options.flags import Arguments

_DEFINITION = re.compile(r"\+?[\w.]+\s*=.*", re.DOTALL)

NO_DEFINITIONS_FOR_A_DAG = "a DAG gives its nodes their macros with VARS, and takes no <name>=<value>"


def file_and_definitions(arguments: Arguments) -> tuple[Path, list[str]]:
    definitions = [
        word for word in arguments.words if _DEFINITION.fullmatch(word) and not os.path.exists(word)
    ]
    files = [word for word in arguments.words if word not in definitions]
    if len(files) != 1:
        raise arguments.usage.error("it takes one submit file or DAG file")
    return Path(files[0]), definitions
