"""transfer_output_remaps: its syntax, and what it makes of a name."""

import posixpath
import re
from collections.abc import Mapping

from condorlet.lang.text import trim

_TOKEN = re.compile(r"\\[;=\\]|.", re.DOTALL)


def parse_remaps(text: str) -> dict[str, str]:
    """Read `name = new name; ...`, where a backslash escapes `;`, `=` or itself. First rules win."""
    rules: list[list[str]] = [[""]]
    for token in _TOKEN.findall(text):
        if token == ";":
            rules.append([""])
        elif token == "=" and len(rules[-1]) == 1:
            rules[-1].append("")
        else:
            rules[-1][-1] += token[-1]
    remaps: dict[str, str] = {}
    for rule in rules:
        sides = [trim(side) for side in rule]
        if len(sides) == 2 and all(sides):
            remaps.setdefault(posixpath.normpath(sides[0]), sides[1])
    return remaps


def remap(remaps: Mapping[str, str], path: str, unnamed: int) -> tuple[str, int]:
    """Apply the rule for the path, or else for its innermost folder that has one, and again to the result.

    Each rule is used once at most. `unnamed` counts the path's last components that the submit file does not
    spell out; the count for the result comes back with it.
    """
    used: set[str] = set()
    parts = path.split("/")
    key, length = path, len(parts) if remaps else 0
    while length:
        if key in remaps and key not in used:
            used.add(key)
            rest = parts[length:]
            unnamed = min(unnamed, len(rest))
            parts = remaps[key].split("/") + rest
            key, length = "/".join(parts), len(parts)
        else:
            key, length = key.rpartition("/")[0], length - 1
    return "/".join(parts), unnamed
