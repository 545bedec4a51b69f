"""File names with `$$()` in them. Only the startd knows what they became, so it tells the schedd."""

import os
import re
from collections.abc import Mapping

from condorlet.classad import ClassAd
from condorlet.transfer.plan import PATH_ATTRIBUTES

_REFERENCE = re.compile(r"\$\$\((?:\[.*?\]|[^)]*)\)")


def filled_in(job: ClassAd) -> dict[str, bytes]:
    """The paths in a matched job's ad that had a `$$()`, as they are now."""
    return {name: os.fsencode(job.string(name)) for name in PATH_ATTRIBUTES if f"MATCH_EXP_{name}" in job}


def with_filled_in(job: ClassAd, claimed: Mapping[str, bytes]) -> ClassAd:
    """The queue's ad, with those of the startd's values that fit what the submit file left open."""
    values = {name: os.fsdecode(claimed[name]) for name in PATH_ATTRIBUTES if name in claimed}
    return ClassAd({name: text for name, text in values.items() if _fits(job.string(name), text)}, parent=job)


def _fits(template: str, text: str) -> bool:
    """The template's own text is all there, in order, and the rest adds no step up out of a folder."""
    first, *others = _REFERENCE.split(template)
    if not others or not text.startswith(first) or _steps_up(text) > _steps_up(" ".join([first, *others])):
        return False
    position = len(first)
    for fixed in others[:-1]:
        if (found := text.find(fixed, position)) < 0:
            return False
        position = found + len(fixed)
    return text[position:].endswith(others[-1])


def _steps_up(text: str) -> int:
    return re.split(r"[/,;=\s]", text).count("..")
