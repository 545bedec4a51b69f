"""What waits for each shadow, in the order of delivery. It is part of the queue's database."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from condorlet.proto.internal.spool_pb2 import OutboxItem, Receipt
from condorlet.runtime.clock import wall_time
from condorlet.schedd.effects import Changes, OutboxRow

SCHEMA = """
    CREATE TABLE IF NOT EXISTS outbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT, nonce INTEGER NOT NULL, shadow TEXT NOT NULL,
        job INTEGER, failed INTEGER NOT NULL, written REAL NOT NULL, item BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS outbox_by_shadow ON outbox (shadow, failed);
    CREATE INDEX IF NOT EXISTS outbox_by_job ON outbox (job);
"""
_COLUMNS = "INSERT INTO outbox (nonce, shadow, job, failed, written, item)"
_SELECT = "SELECT position, nonce, written, item FROM outbox WHERE shadow = ? AND failed = 0"


class Listed(NamedTuple):
    """An item, without its contents."""

    position: int
    job: int | None
    size: int
    written: float


class Outbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.nonce = 0
        """That of this start of the schedd. With it, no item's position repeats after a restore."""
        self._db = database

    def write(self, changes: Changes) -> None:
        """Carry out the changes, inside their transaction.

        Output comes before the events that tell of its attempt's end, and a job's end after its other events.
        """
        db, outputs = self._db, changes.outputs.values()
        if not (
            outputs
            or changes.shadow_logs
            or changes.delivered
            or changes.undelivered
            or changes.offered_again
        ):
            return
        db.executemany("DELETE FROM outbox WHERE position = ?", [(each,) for each in changes.delivered])
        db.executemany("UPDATE outbox SET failed = 1 WHERE position = ?", [(p,) for p in changes.undelivered])
        self._add([*(row for row in outputs if not row.item.is_last), *changes.shadow_logs])
        self._add([row for row in outputs if row.item.is_last])
        for key, is_offered in changes.offered_again.items():
            if is_offered:
                again = "SELECT ?, shadow, job, 0, written, item FROM outbox WHERE job = ? AND failed"
                db.execute(f"{_COLUMNS} {again}", (self.nonce, key))
            db.execute("DELETE FROM outbox WHERE job = ? AND failed >= ?", (key, is_offered))

    def items(self, shadow: str) -> Iterator[OutboxItem]:
        """The shadow's items, oldest first, without those that it has failed to deliver."""
        cursor = self._db.execute(f"{_SELECT} ORDER BY position", (shadow,))
        try:
            yield from (_item(*row) for row in cursor)
        finally:
            cursor.close()

    def item(self, shadow: str, receipt: Receipt) -> OutboxItem | None:
        query = f"{_SELECT} AND position = ? AND nonce = ?"
        row = self._db.execute(query, (shadow, receipt.position, receipt.nonce)).fetchone()
        return _item(*row) if row else None

    def shadows(self) -> list[str]:
        """The shadows that have items."""
        return [name for (name,) in self._db.execute("SELECT DISTINCT shadow FROM outbox ORDER BY shadow")]

    def listing(self, shadow: str) -> list[Listed]:
        query = "SELECT position, job, length(item), written FROM outbox WHERE shadow = ?"
        return list(map(Listed._make, self._db.execute(query, (shadow,))))

    def _add(self, rows: list[OutboxRow]) -> None:
        now = wall_time()
        values = [(self.nonce, shadow, job, now, item.SerializeToString()) for shadow, job, item in rows]
        self._db.executemany(f"{_COLUMNS} VALUES (?, ?, ?, 0, ?, ?)", values)


def _item(position: int, nonce: int, written: float, data: bytes) -> OutboxItem:
    item = OutboxItem.FromString(data)
    item.position, item.nonce, item.written = position, nonce, written
    return item
