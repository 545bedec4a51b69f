"""What DAGs' managers have reported, in the queue's database. Each row is a `DagReport` with one part."""

import sqlite3
from collections.abc import Iterator

SCHEMA = """
    CREATE TABLE IF NOT EXISTS dag_reports (
        cluster INTEGER NOT NULL, part INTEGER NOT NULL, node TEXT NOT NULL, report BLOB NOT NULL,
        PRIMARY KEY (cluster, part)
    ) WITHOUT ROWID;
    CREATE TRIGGER IF NOT EXISTS dag_reports_go_with_clusters AFTER DELETE ON clusters
        BEGIN DELETE FROM dag_reports WHERE cluster = old.id; END
"""
WRITE = "REPLACE INTO dag_reports VALUES (?, ?, ?, ?)"
OUTLINE, GRAPH = -2, -1
"""The parts that come before the nodes, whose parts are their positions."""

_ROWS_PER_READ = 500


class DagReports:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def pages(self, cluster: int, node: str) -> Iterator[bytes]:
        """A DAG's parts, joined; with `node`, only that one's and the outline. Commits may intervene."""
        query = f"""SELECT part, report FROM dag_reports WHERE cluster = ?1 AND part >= ?2
            AND (?3 IN ('', node) OR part = {OUTLINE}) ORDER BY part LIMIT {_ROWS_PER_READ}"""
        first = OUTLINE
        while rows := self._db.execute(query, (cluster, first, node)).fetchall():
            yield b"".join(report for _, report in rows)
            first = rows[-1][0] + 1
