"""File names with `$$()` in them. Only the startd knows what they became, so it tells the schedd."""

import glob
import os
import re
from collections.abc import Mapping

from condorlet.classad import ClassAd
from condorlet.lang.text import as_bytes
from condorlet.model.transfer.plan import PATH_ATTRIBUTES

_REFERENCE = re.compile(r"\$\$\((?:\[.*?\]|[^)]*)\)")
_SEPARATOR = re.compile(r"[/,;=:%\\\s]", re.ASCII)
"""What means something in a path, a URL, a list or a remap."""


def filled_in(job: ClassAd) -> dict[str, bytes]:
    """The paths in a matched job's ad that had a `$$()`, as they are now."""
    return {name: os.fsencode(job.string(name)) for name in PATH_ATTRIBUTES if f"MATCH_EXP_{name}" in job}


def recorded_paths(job: ClassAd) -> dict[str, bytes]:
    """As `filled_in`, from the queue's ad."""
    return {name: as_bytes(text) for name in PATH_ATTRIBUTES if (text := job.string(f"MATCH_EXP_{name}"))}


def with_filled_in(job: ClassAd, claimed: Mapping[str, bytes], *, words_only: bool = False) -> ClassAd:
    """The queue's ad, with those of the startd's values that fit what the submit file left open.

    With `words_only`, a `$$()` may become part of one name, but no folder and no further entry of a list.
    """
    values = {name: os.fsdecode(claimed[name]) for name in PATH_ATTRIBUTES if name in claimed}
    fits = _fits_with_words if words_only else _fits
    return ClassAd({name: text for name, text in values.items() if fits(job.string(name), text)}, parent=job)


def as_pattern(path: str) -> str:
    """The path for `glob`, with a `*` for each `$$()`."""
    return "*".join(map(glob.escape, _REFERENCE.split(path)))


def _fits_with_words(template: str, text: str) -> bool:
    plain = _REFERENCE.sub("x", template)
    wanted, found = _SEPARATOR.split(plain), _SEPARATOR.split(text)
    return (
        _fits(template, text)
        and _SEPARATOR.findall(plain) == _SEPARATOR.findall(text)
        and all(new == old or new.strip(".") for old, new in zip(wanted, found, strict=True))
    )


def _fits(template: str, text: str) -> bool:
    """Whether the text keeps all of the template's own text, in order, and adds no `..` step."""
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
    return re.split(r"[/,;=\s]", text, flags=re.ASCII).count("..")
