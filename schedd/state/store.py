"""The queue, the history and the record of events, in SQLite. docs/architecture.md describes the format."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import ClassAd, decode, encode
from condorlet.lang.codes import JobStatus
from condorlet.proto import schedd_pb2
from condorlet.proto.common_pb2 import Origin
from condorlet.proto.internal.stored_pb2 import StoredAttempt
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.runtime.daemon.database import Connect, on_disk, open_database
from condorlet.schedd.effects import Changes
from condorlet.schedd.job import MAX_ID, Attempt, Claim, Cluster, Job, JobFault, job_key, split_key
from condorlet.schedd.state import dag_reports, epochs, outbox
from condorlet.schedd.state.usage import Usage
from condorlet.schedd.userlog.spooled_logs import Row
from condorlet.schedd.userlog.writer import Pending

_LONGEST_AD = 8_000_000

FORMAT = 4
"""3 has no shadows. A release that knows only that would delete the results that wait for one."""
_SCHEMA = """
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE reserved (cluster INTEGER PRIMARY KEY, owner TEXT NOT NULL DEFAULT '');
    CREATE TABLE clusters (id INTEGER PRIMARY KEY, ad TEXT NOT NULL, origins TEXT NOT NULL);
    CREATE TABLE jobs (job INTEGER PRIMARY KEY, ad TEXT NOT NULL, attempt BLOB, waiting INTEGER NOT NULL);
    CREATE TABLE history (
        position INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL UNIQUE, ad TEXT NOT NULL
    );
    CREATE TABLE events (job INTEGER NOT NULL, attempt INTEGER NOT NULL, event BLOB NOT NULL);
    CREATE INDEX events_by_job ON events (job);
    CREATE TABLE claims (id TEXT PRIMARY KEY, terms BLOB NOT NULL, slot TEXT NOT NULL);
    CREATE TABLE unlogged (path BLOB PRIMARY KEY, start INTEGER NOT NULL, text BLOB NOT NULL);
    CREATE TABLE unannounced (cluster INTEGER PRIMARY KEY, proc INTEGER NOT NULL);
    CREATE TABLE spooled_logs (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        cluster INTEGER NOT NULL, log TEXT NOT NULL, text BLOB NOT NULL
    );
    CREATE INDEX spooled_logs_by_cluster ON spooled_logs (cluster, log)
"""

KEPT_ATTEMPTS = 1000
_PRUNE_EVENTS = """DELETE FROM events WHERE job = ?1
    AND rowid <= (SELECT max(rowid) FROM events WHERE job = ?1 AND attempt BETWEEN 1 AND ?2)
    AND (attempt > 0 OR rowid > (SELECT min(rowid) FROM events WHERE job = ?1))"""
"""Drops a job's events up to the end of an attempt. The first may be its submit event, and then stays."""
"""A job that restarts for ever keeps the events of about this many of its latest attempts."""

_ATTEMPT_FIELDS = list(StoredAttempt.DESCRIPTOR.fields_by_name)

_Statement = tuple[str, Collection[tuple[object, ...]]]
"""Some SQL, and the rows to run it with. Most commits have few kinds, so only those are worked out."""


class HistoryRow(NamedTuple):
    position: int
    key: int
    ad: str


class Store:
    def __init__(self, path: Path, connect: Connect = on_disk) -> None:
        self.path = path
        self.history_limit = MAX_ID
        additions = f"{epochs.SCHEMA}; {dag_reports.SCHEMA}; {outbox.SCHEMA}"
        self._db = open_database(path, FORMAT, _SCHEMA, additions=additions, oldest=3, connect=connect)
        self.dag_reports = dag_reports.DagReports(self._db)
        self.outbox = outbox.Outbox(self._db)
        self.epochs = epochs.Epochs(self._db)
        self.usage = Usage(self._db)

    def close(self) -> None:
        self._db.close()

    def commit(self, changes: Changes, spooled: list[Row], unlogged: Mapping[str, Pending | None]) -> None:
        """Store all of it, or raise sqlite3.Error and store none. None stands for an entry that is gone."""
        if not (spooled or unlogged or any(vars(changes).values())):
            return
        statements = [*_of_submits(changes), *_of_jobs(changes), *_of_logs(changes, spooled, unlogged)]
        try:
            self._db.execute("BEGIN IMMEDIATE")
            for statement, rows in statements:
                if rows:
                    self._db.executemany(statement, rows)
            self.outbox.write(changes)
            if changes.epochs and self.epochs.limit:
                self.epochs.add(changes.epochs)
            if changes.left:
                self._prune_history()
            self._db.execute("COMMIT")
        except BaseException:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
            raise

    def probe(self) -> None:
        """Raise sqlite3.Error unless a small commit goes through."""
        self._db.execute(
            "INSERT INTO counters VALUES ('probe', 1) ON CONFLICT (name) DO UPDATE SET value = value + 1"
        )

    def _prune_history(self) -> None:
        last = self.history_span().stop - 1 - self.history_limit
        if last < 1:
            return
        keys = self._db.execute("SELECT job FROM history WHERE position <= ?", (last,)).fetchall()
        if not keys:
            return
        self._db.execute("DELETE FROM history WHERE position <= ?", (last,))
        self._db.executemany("DELETE FROM events WHERE job = ?", keys)
        clusters = {split_key(key)[0] for (key,) in keys}
        self._db.executemany(
            """DELETE FROM clusters WHERE id = ?1
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE job BETWEEN ?2 AND ?3)
            AND NOT EXISTS (SELECT 1 FROM history WHERE job BETWEEN ?2 AND ?3)""",
            [(id, *_span(id)) for id in clusters],
        )
        self._db.executemany(
            "DELETE FROM spooled_logs WHERE cluster = ?1 AND ?1 NOT IN (SELECT id FROM clusters)",
            [(id,) for id in clusters],
        )

    def last_cluster(self) -> int:
        """The highest cluster id that has been given out."""
        row = self._db.execute("SELECT value FROM counters WHERE name = 'cluster'").fetchone()
        return row[0] if row else 0

    def queued_clusters(self) -> Iterator[Cluster]:
        """The clusters that have jobs in the queue, each with its jobs."""
        first = "SELECT min(job) FROM jobs WHERE job > ?"
        key = -1
        while (key := self._db.execute(first, (key,)).fetchone()[0]) is not None:
            id = split_key(key)[0]
            if not self.is_reserved(id):
                yield self._with_jobs(self.cluster(id))
            key = job_key(id, MAX_ID)

    def _with_jobs(self, cluster: Cluster) -> Cluster:
        rows = self._db.execute(
            "SELECT * FROM jobs WHERE job BETWEEN ? AND ? ORDER BY job", _span(cluster.id)
        )
        for key, text, attempt, waiting in rows:
            job = Job(cluster, key, decode(text, cluster.ad))
            if attempt:
                job.attempt = _attempt_from(attempt)
            if waiting:
                cluster.waiting[key] = job
            else:
                cluster.add(job)
        return cluster

    def stored_jobs(self) -> dict[int, tuple[str, Attempt | None]]:
        """The encoded ad and the attempt of each job whose submit is complete, by key."""
        query = "SELECT job, ad, attempt FROM jobs WHERE job >> 32 NOT IN (SELECT cluster FROM reserved)"
        return {key: (ad, _attempt_from(data) if data else None) for key, ad, data in self._db.execute(query)}

    def claim_ids(self) -> set[str]:
        return {id for (id,) in self._db.execute("SELECT id FROM claims")}

    def unannounced(self) -> Iterator[tuple[int, int, list[int]]]:
        """Each cluster with submit events to log: its id, the first proc, and the later jobs with events."""
        with_events = "SELECT DISTINCT job FROM events WHERE job BETWEEN ? AND ?"
        for id, proc in self._db.execute("SELECT * FROM unannounced").fetchall():
            rows = self._db.execute(with_events, (job_key(id, proc), job_key(id, MAX_ID)))
            yield id, proc, [key for (key,) in rows]

    def half_submitted(self) -> list[int]:
        """The reserved clusters that have staged jobs."""
        staged = "SELECT 1 FROM jobs WHERE job BETWEEN ? AND ? LIMIT 1"
        reserved = self._db.execute("SELECT cluster FROM reserved").fetchall()
        return [id for (id,) in reserved if self._db.execute(staged, _span(id)).fetchone()]

    def is_reserved(self, id: int) -> bool:
        """Whether the id has been given out and not yet used."""
        return self._db.execute("SELECT 1 FROM reserved WHERE cluster = ?", (id,)).fetchone() is not None

    def reserved_for(self, id: int) -> str | None:
        """The name of whoever was given the id, empty for the pool itself. None if it is not reserved."""
        row = self._db.execute("SELECT owner FROM reserved WHERE cluster = ?", (id,)).fetchone()
        return row[0] if row else None

    def cluster_ad(self, id: int) -> ClassAd | None:
        """The cluster's ad; None unless it has jobs in the queue or the history."""
        row = self._db.execute("SELECT ad FROM clusters WHERE id = ?", (id,)).fetchone()
        return decode(row[0]) if row else None

    def spooled_log(self, cluster: int, log: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        """The next rows, each with its position."""
        query = """SELECT position, text FROM spooled_logs WHERE cluster = ? AND log = ? AND position > ?
            ORDER BY position LIMIT ?"""
        return self._db.execute(query, (cluster, log, after, limit)).fetchall()

    def cluster(self, id: int) -> Cluster:
        """The cluster, without its jobs."""
        text, origins = self._db.execute("SELECT ad, origins FROM clusters WHERE id = ?", (id,)).fetchone()
        return Cluster(
            id,
            decode(text),
            text,
            [_origin(*fields) for fields in json.loads(origins)],
        )

    def claims(self) -> dict[str, Claim]:
        return {
            id: Claim(schedd_pb2.Claim.FromString(terms), slot=decode(slot) if slot else None, slot_text=slot)
            for id, terms, slot in self._db.execute("SELECT * FROM claims")
        }

    def unlogged(self) -> dict[str, Pending]:
        rows = self._db.execute("SELECT * FROM unlogged")
        return {os.fsdecode(path): Pending(start, text) for path, start, text in rows}

    def events(self, key: int) -> list[JobEvent]:
        rows = self._db.execute("SELECT event FROM events WHERE job = ? ORDER BY rowid", (key,))
        return [JobEvent.FromString(event) for (event,) in rows]

    def history_positions(self, keys: list[int], clusters: list[int]) -> list[int]:
        """Where these jobs, and all of these clusters' jobs, stand in the history, in order."""
        spans = [(key, key) for key in keys] + [_span(id) for id in clusters]
        query = "SELECT position FROM history WHERE job BETWEEN ? AND ?"
        return sorted({position for span in spans for (position,) in self._db.execute(query, span)})

    def history_span(self) -> range:
        first, last = self._db.execute(
            "SELECT (SELECT min(position) FROM history), (SELECT max(position) FROM history)"
        ).fetchone()
        return range(first or 0, (last or -1) + 1)

    def history_at(self, position: int) -> HistoryRow | None:
        row = self._db.execute("SELECT * FROM history WHERE position = ?", (position,)).fetchone()
        return HistoryRow(*row) if row else None


def _of_submits(changes: Changes) -> Iterator[_Statement]:
    yield "REPLACE INTO counters VALUES (?, ?)", changes.counters.items()
    yield "INSERT INTO reserved VALUES (?, ?)", changes.reserved
    for cluster in changes.clusters:
        origins = json.dumps([[o.attribute, o.clause, o.source, o.first_proc] for o in cluster.origins])
        yield "DELETE FROM reserved WHERE cluster = ?", [(cluster.id,)]
        yield "INSERT INTO clusters VALUES (?, ?, ?)", [(cluster.id, cluster.text, origins)]
    for cluster in changes.matched:
        yield "UPDATE clusters SET ad = ? WHERE id = ?", [(cluster.text, cluster.id)]
    for id in changes.abandoned:
        yield "DELETE FROM jobs WHERE job BETWEEN ? AND ?", [_span(id)]
    if new := (*changes.staged, *changes.waiting):
        rows = [(job.key, encode(job.ad), job.key not in job.cluster.jobs) for job in new]
        yield "REPLACE INTO jobs VALUES (?, ?, NULL, ?)", rows


def _of_jobs(changes: Changes) -> Iterator[_Statement]:
    if jobs := changes.jobs.items():
        rows = [(key, _sendable(job), job.attempt and _stored(job.attempt)) for key, job in jobs]
        yield "REPLACE INTO jobs VALUES (?, ?, ?, 0)", rows
    if gone := (*changes.left, *changes.dropped):
        yield "DELETE FROM jobs WHERE job = ?", [(job.key,) for job in gone]
        yield "INSERT INTO history (job, ad) VALUES (?, ?)", [(j.key, encode(j.ad)) for j in changes.left]
    if events := changes.events:
        yield (
            "INSERT INTO events VALUES (?, ?, ?)",
            [(k, e.attempt, e.SerializeToString()) for k, e in events],
        )
    for key, event in events:
        if event.attempt > KEPT_ATTEMPTS and event.attempt % 100 == 0 and event.kind == JobEvent.PLACED:
            yield _PRUNE_EVENTS, [(key, event.attempt - KEPT_ATTEMPTS)]
    yield dag_reports.WRITE, changes.dag_reports
    for id, claim in changes.claims.items():
        if claim:
            yield (
                "REPLACE INTO claims VALUES (?, ?, ?)",
                [(id, claim.terms.SerializeToString(), claim.slot_text)],
            )
        else:
            yield "DELETE FROM claims WHERE id = ?", [(id,)]


def _of_logs(
    changes: Changes, spooled: list[Row], unlogged: Mapping[str, Pending | None]
) -> Iterator[_Statement]:
    yield "INSERT INTO spooled_logs (cluster, log, text) VALUES (?, ?, ?)", spooled
    for id, proc in changes.unannounced.items():
        if proc is None:
            yield "DELETE FROM unannounced WHERE cluster = ?", [(id,)]
        else:
            yield "REPLACE INTO unannounced VALUES (?, ?)", [(id, proc)]
    for path, entry in unlogged.items():
        if entry is None:
            yield "DELETE FROM unlogged WHERE path = ?", [(os.fsencode(path),)]
        else:
            yield "REPLACE INTO unlogged VALUES (?, ?, ?)", [(os.fsencode(path), *entry)]


def _span(cluster: int) -> tuple[int, int]:
    return job_key(cluster, 0), job_key(cluster, MAX_ID)


def _sendable(job: Job) -> str:
    """The job's own ad, encoded. One that has outgrown a message would cut off the other jobs in it."""
    if len(text := encode(job.ad)) > _LONGEST_AD and job.status not in (JobStatus.HELD, JobStatus.REMOVED):
        raise JobFault(job, ValueError(f"its ad has grown past {_LONGEST_AD:,} characters"))
    return text


def _stored(attempt: Attempt) -> bytes:
    fields = {name: value for name in _ATTEMPT_FIELDS if (value := getattr(attempt, name))}
    return StoredAttempt(**fields).SerializeToString()


def _attempt_from(data: bytes) -> Attempt:
    stored = StoredAttempt.FromString(data)
    attempt = Attempt(**{name: getattr(stored, name) for name in _ATTEMPT_FIELDS})
    attempt.requested, attempt.provisioned = dict(stored.requested), dict(stored.provisioned)
    attempt.deferred = list(stored.deferred)
    attempt.stop = stored.stop if stored.HasField("stop") else None
    return attempt


def _origin(attribute: str, clause: str, source: str, first_proc: int) -> Origin:
    return Origin(attribute=attribute, clause=clause, source=source, first_proc=first_proc)
