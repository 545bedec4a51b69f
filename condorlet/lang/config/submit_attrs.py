"""What a site's config adds to the submit language."""

import re

from condorlet.classad import Expr, ParseError, parse
from condorlet.lang.config import Config
from condorlet.lang.text import trim

EXTENDED_KNOB = "EXTENDED_SUBMIT_COMMANDS"
_ENTRY = re.compile(r"([A-Za-z_]\w*)\s*=(.*)", re.ASCII)


def submit_attrs(config: Config) -> list[str]:
    """The knobs that condor_submit copies into every job, as attributes of the same name."""
    return [
        re.sub(r"(?i)^(\+|my\.)", "", word)
        for listing in ("SUBMIT_ATTRS", "SUBMIT_EXPRS", "SYSTEM_SUBMIT_ATTRS")
        for word in config.words(listing)
    ]


def extended_commands(text: str) -> tuple[dict[str, Expr], str]:
    """The commands that EXTENDED_SUBMIT_COMMANDS defines, each with an example of its value.

    As in HTCondor, the first malformed line ends the list. It is returned too.
    """
    examples: dict[str, Expr] = {}
    for line in filter(None, map(trim, text.split("\n"))):
        if line.startswith("#"):
            continue
        if not (entry := _ENTRY.fullmatch(line)):
            return examples, line
        try:
            examples[entry[1]] = parse(entry[2])
        except ParseError:
            return examples, line
    return examples, ""
