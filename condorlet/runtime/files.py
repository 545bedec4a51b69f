"""Reads and replaces the small files in which a pool keeps its settings and secrets."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from condorlet.errors import CondorletError, InputError, Place


@contextlib.contextmanager
def reading_versioned(
    path: Path,
    known: int,
    *,
    if_newer: str,
    if_damaged: str,
    newer: str = "a newer condorlet wrote this, in format {found}; this one knows {known}.",
    damaged: str = "this file is damaged.",
) -> Iterator[Any]:
    """Yields what a JSON file holds, unless its "format" is above the `known` one.

    A field that the block finds missing or of the wrong kind counts as damage. `if_newer` and `if_damaged`
    say what to do about each. An OSError is left to the caller.
    """
    place = Place(str(path))
    try:
        found = json.loads(path.read_bytes())
        if found["format"] > known:
            raise InputError(place, newer.format(found=found["format"], known=known), if_newer)
        yield found
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(place, damaged, if_damaged) from None


def replace_file(path: Path, content: bytes, *, mode: int = 0o600, durable: bool = False) -> None:
    """Readers see the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise CondorletError(f"Cannot write {path}: {error.strerror}.") from None
