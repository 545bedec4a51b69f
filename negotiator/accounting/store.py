"""Keeps the accountant's records in SQLite."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.negotiator.accounting.accountant import Account, Lease
from condorlet.runtime.daemon.database import Connect, on_disk, open_database

_FORMAT = 1
_SCHEMA = """CREATE TABLE accounts (
        name TEXT PRIMARY KEY, updated REAL, priority REAL, factor REAL, floor REAL, ceiling REAL,
        claims INTEGER, weight REAL, usage REAL, unweighted_usage REAL, first_used REAL, last_used REAL
    )"""
_LEASES = "CREATE TABLE IF NOT EXISTS leases (name TEXT, field TEXT, value REAL, until REAL)"
_COLUMNS = ", ".join(Account._fields)
_INSERT = f"INSERT OR REPLACE INTO accounts ({_COLUMNS}) VALUES ({', '.join('?' * len(Account._fields))})"


class AccountStore:
    """The accounts' database. Raises CondorletError, naming the file, if it cannot be read or written."""

    def __init__(self, path: Path, connect: Connect = on_disk) -> None:
        self._path = path
        self._db = open_database(path, _FORMAT, _SCHEMA, additions=_LEASES, durable=False, connect=connect)

    def load(self) -> list[Account]:
        try:
            return [Account(*row) for row in self._db.execute(f"SELECT {_COLUMNS} FROM accounts")]
        except sqlite3.Error as error:
            raise CondorletError(f"Cannot read {self._path}: {error}.") from None

    def load_leases(self) -> list[Lease]:
        try:
            return [Lease(*row) for row in self._db.execute("SELECT name, field, value, until FROM leases")]
        except sqlite3.Error as error:
            raise CondorletError(f"Cannot read {self._path}: {error}.") from None

    def save(
        self, accounts: Mapping[str, Account | None], leases: Iterable[Lease] | None = None, *, durably: bool
    ) -> None:
        """Write the accounts, and delete those that are None. Any `leases` replace all the stored ones.

        Any save outlives this process. A durable one waits for the disk, and outlives a power cut.
        """
        try:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
            with self._db:
                self._db.execute("BEGIN")
                for name, account in accounts.items():
                    if account is None:
                        self._db.execute("DELETE FROM accounts WHERE name = ?", (name,))
                    else:
                        self._db.execute(_INSERT, account)
                if leases is not None:
                    self._db.execute("DELETE FROM leases")
                    self._db.executemany("INSERT INTO leases VALUES (?, ?, ?, ?)", leases)
        except sqlite3.Error as error:
            raise CondorletError(f"Cannot write {self._path}: {error}.") from None

    def close(self) -> None:
        self._db.close()
