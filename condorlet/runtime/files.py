"""Reads, replaces and probes the small files in which a pool keeps its settings and secrets."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from condorlet.errors import CondorletError, InputError, Place


@contextlib.contextmanager
def reading_versioned(
    path: Path,
    known: int,
    *,
    if_damaged: str,
    if_newer: str = "Upgrade condorlet, or choose another folder with --dir.",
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


def write_versioned(path: Path, format: int, fields: Mapping[str, object]) -> None:
    """Replace, durably, a JSON file that `reading_versioned` reads."""
    replace_file(path, (json.dumps({"format": format, **fields}, indent=1) + "\n").encode(), durable=True)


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


def is_locked(path: str | Path) -> bool:
    """Whether some process holds an exclusive flock on the file or folder. False if it is missing."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False
