"""Keeps the accountant's records in SQLite."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.negotiator.accountant import Account

SCHEMA_VERSION = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE accounts (
        name TEXT PRIMARY KEY, updated REAL, priority REAL, factor REAL, floor REAL, ceiling REAL,
        claims INTEGER, weight REAL, usage REAL, unweighted_usage REAL, first_used REAL, last_used REAL
    );
    PRAGMA user_version = {SCHEMA_VERSION};
    COMMIT;
"""
_COLUMNS = ", ".join(Account._fields)


class Books:
    """Raises CondorletError, naming the file, if it cannot be read or written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path)
        except (OSError, sqlite3.Error) as error:
            raise self._failure("open", error) from None

    def load(self) -> list[Account]:
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise CondorletError(
                    f"{self._path} was written by a newer condorlet (format {version}; this one reads "
                    f"{SCHEMA_VERSION}). Upgrade condorlet, or delete the file to forget all priorities."
                )
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("PRAGMA journal_mode = WAL")
            if version == 0:
                self._db.executescript(_SCHEMA)
            return [Account(*row) for row in self._db.execute(f"SELECT {_COLUMNS} FROM accounts")]
        except sqlite3.Error as error:
            raise self._failure("read", error) from None

    def save(self, accounts: Mapping[str, Account | None], *, durably: bool) -> None:
        """Any save outlives this process. A durable one waits for the disk, and outlives a power cut."""
        insert = (
            f"INSERT OR REPLACE INTO accounts ({_COLUMNS}) VALUES ({', '.join('?' * len(Account._fields))})"
        )
        try:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
            with self._db:
                for name, account in accounts.items():
                    if account is None:
                        self._db.execute("DELETE FROM accounts WHERE name = ?", (name,))
                    else:
                        self._db.execute(insert, account)
        except sqlite3.Error as error:
            raise self._failure("write", error) from None

    def close(self) -> None:
        self._db.close()

    def _failure(self, verb: str, error: Exception) -> CondorletError:
        return CondorletError(f"cannot {verb} the accountant's records in {self._path}: {error}")
