"""Opens a daemon's SQLite database, at the version of its schema that this release writes."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from condorlet.errors import CondorletError

Connect = Callable[[Path], sqlite3.Connection]

OLDEST_SQLITE = (3, 26, 0)
"""That of RHEL 8. The databases' tests run on it."""


def on_disk(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    return sqlite3.connect(path)


def open_database(
    path: Path,
    format: int,
    schema: str,
    *,
    additions: str = "",
    oldest: int | None = None,
    durable: bool = True,
    connect: Connect = on_disk,
) -> sqlite3.Connection:
    """Open a database of this `format`, or make one with the `schema`. A released schema never changes.

    `additions` makes the later tables, where they are missing. That is all that the formats from `oldest` on
    lack. Such a database gets this format, so that a release that would misread those tables refuses it.
    A `durable` commit is on disk when it returns. Any other survives the daemon's crash, not the host's.
    """
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, OLDEST_SQLITE))
        raise CondorletError(
            f"This Python uses SQLite {found}, and condorlet needs {needed} or later.\n"
            "  Install condorlet on a Python that brings a newer one, such as conda-forge's."
        )
    try:
        database = connect(path)
        database.isolation_level = None
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version not in (0, *range(oldest or format, format + 1)):
            database.close()
            way_out = "It was written by a newer condorlet: upgrade to open it."
            if version < format:
                way_out = "No release has written that format. Move the file away to start afresh."
            raise CondorletError(
                f"{path} has format {version}, and this condorlet reads up to {format}.\n  {way_out}"
            )
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        if not version:
            database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {format}; COMMIT")
        database.executescript(additions)
        if 0 < version < format:
            database.execute(f"PRAGMA user_version = {format}")
    except (sqlite3.Error, OSError) as error:
        raise CondorletError(f"Cannot open {path}: {error}.") from None
    return database
