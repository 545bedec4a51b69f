"""Measures what one owner's jobs take in the queue's database, and trims their history."""

import json
import sqlite3
from collections.abc import Iterable

from condorlet.classad import ClassAd, encode
from condorlet.runtime.ownership import TOKEN_SUBJECT
from condorlet.schedd.job import MAX_ID, job_key

PER_ROW = 100
"""What a job or an event counts for beyond its text, in bytes."""

_OF_A_CLUSTER = f"""SELECT (SELECT total(length(ad) + length(origins)) FROM clusters WHERE id = ?1)
    + (SELECT total(length(text)) FROM spooled_logs WHERE cluster = ?1)
    + (SELECT total(length(report) + length(node)) FROM dag_reports WHERE cluster = ?1)
    + (SELECT total(length(ad) + {PER_ROW}) FROM jobs WHERE job BETWEEN ?2 AND ?3)
    + (SELECT total(length(ad) + {PER_ROW}) FROM history WHERE job BETWEEN ?2 AND ?3)
    + (SELECT total(length(event) + {PER_ROW}) FROM events WHERE job BETWEEN ?2 AND ?3)"""
_FINISHED = """SELECT id, ad FROM clusters WHERE instr(ad, ?)
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE job >= id << 32 AND job < (id + 1) << 32) ORDER BY id DESC"""
_DELETIONS = (
    "DELETE FROM history WHERE job >= ?1 << 32 AND job < (?1 + 1) << 32",
    "DELETE FROM events WHERE job >= ?1 << 32 AND job < (?1 + 1) << 32",
    "DELETE FROM spooled_logs WHERE cluster = ?1",
    "DELETE FROM clusters WHERE id = ?1",
)


class Usage:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def of_file(self) -> int:
        """The bytes of the database that are in use."""
        pages, free, size = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def of_clusters(self, ids: Iterable[int]) -> int:
        spans = ((id, job_key(id, 0), job_key(id, MAX_ID)) for id in ids)
        return int(sum(self._db.execute(_OF_A_CLUSTER, span).fetchone()[0] for span in spans))

    def of_outbox(self, owner: str) -> int:
        """The events that wait for the owner's shadows, whose names end in the owner's."""
        query = f"SELECT total(length(item) + {PER_ROW}) FROM outbox WHERE substr(shadow, -length(?1)) = ?1"
        return int(self._db.execute(query, (f":{owner}",)).fetchone()[0])

    def trim_history(self, owner: str, room: int) -> int:
        """Drop the owner's oldest clusters that have left the queue, until the rest fit. Returns how many."""
        mark = encode(ClassAd({TOKEN_SUBJECT: owner}))[1:-1]
        rows = self._db.execute(_FINISHED, (mark,))
        dropped = []
        for id in [id for id, ad in rows if json.loads(ad).get(TOKEN_SUBJECT) == owner]:
            if room < 0 or (room := room - self.of_clusters([id])) < 0:
                dropped.append((id,))
        if dropped:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement in _DELETIONS:
                    self._db.executemany(statement, dropped)
        return len(dropped)
