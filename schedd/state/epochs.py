"""The epochs: each job's ad as it was at the end of each of its runs. They are in the queue's database.

A row's position is the number of characters stored up to its end, so that the table is bounded by size.
"""

import sqlite3
from collections.abc import Iterator

from condorlet.classad import ClassAd, encode
from condorlet.lang.config import Config

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS epochs (position INTEGER PRIMARY KEY, job INTEGER NOT NULL, ad TEXT NOT NULL)"
)
_ROWS_PER_READ = 100


def size_limit(config: Config) -> int:
    """How many characters to keep: as many as HTCondor's file and its rotations hold. 0 turns epochs off."""
    files = max(config.integer("MAX_EPOCH_HISTORY_ROTATIONS"), 1) + 1
    size = max(config.integer("MAX_EPOCH_HISTORY_LOG"), 0)
    return min(files * size, 2**62) if config.get("JOB_EPOCH_HISTORY") else 0


class Epochs:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.limit = 0
        self._db = database

    def add(self, epochs: list[tuple[int, ClassAd]]) -> None:
        """Store ads under their jobs' keys, and drop the oldest. Call it within a transaction."""
        position, rows = self._end(), []
        for key, ad in epochs:
            position += len(text := encode(ad))
            rows.append((position, key, text))
        self._db.executemany("INSERT INTO epochs VALUES (?, ?, ?)", rows)
        if position > self.limit:
            self._db.execute("DELETE FROM epochs WHERE position <= ?", (position - self.limit,))

    def rows(self, *, forwards: bool) -> Iterator[tuple[int, str]]:
        """Each epoch's job key and encoded ad. No statement stays open, so commits may come in between."""
        low, high = 0, self._end()
        query = f"""SELECT * FROM epochs WHERE position BETWEEN ? AND ?
            ORDER BY position {"ASC" if forwards else "DESC"} LIMIT {_ROWS_PER_READ}"""
        while rows := self._db.execute(query, (low, high)).fetchall():
            yield from (row[1:] for row in rows)
            low, high = (rows[-1][0] + 1, high) if forwards else (low, rows[-1][0] - 1)

    def _end(self) -> int:
        return self._db.execute("SELECT max(position) FROM epochs").fetchone()[0] or 0
