"""A shadow's own record of what was submitted from this machine, and of what it has delivered.

The shadow takes every path and every command from here. The head only says which record is meant, by a
random name of the submit, which no other pool and no restored queue gives to other jobs.
"""

import contextlib
import os
import secrets
import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from condorlet.classad import ClassAd, decode, encode
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.client.spooling import signatures
from condorlet.model.job_terms import SHADOW_SUBMIT, is_of_local_universe
from condorlet.model.query import id_of
from condorlet.model.transfer.spooled import log_name, user_logs
from condorlet.proto.internal.files_pb2 import Failure
from condorlet.proto.internal.spool_pb2 import OutboxItem, Receipt
from condorlet.proto.schedd_pb2 import ShadowedJobs
from condorlet.runtime.clock import wall_time
from condorlet.runtime.daemon.database import open_database

FORMAT = 1
_SCHEMA = """
    CREATE TABLE shadow (id TEXT NOT NULL, incarnation INTEGER NOT NULL);
    CREATE TABLE submits (id TEXT PRIMARY KEY, made REAL NOT NULL, has_left INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE jobs (
        submit TEXT, cluster INTEGER, proc INTEGER, ad TEXT, attempt_ended REAL,
        PRIMARY KEY (submit, cluster, proc)
    );
    CREATE TABLE logs (
        submit TEXT, name TEXT, path BLOB, start INTEGER, is_factory INTEGER, PRIMARY KEY (submit, name)
    );
    CREATE TABLE edits (id TEXT PRIMARY KEY, made REAL NOT NULL, ad TEXT NOT NULL);
    CREATE TABLE done (nonce INTEGER PRIMARY KEY, position INTEGER NOT NULL, made REAL NOT NULL);
    CREATE TABLE failures (nonce INTEGER, position INTEGER, failure BLOB, PRIMARY KEY (nonce, position));
    CREATE TABLE unlogged (path BLOB PRIMARY KEY, start INTEGER NOT NULL, text BLOB NOT NULL)
"""
_STREAMS = ("StreamOut", "StreamErr")
_KEPT_SECONDS = 30 * 86400
"""How long a record is kept at least, in case a restored queue runs a job or offers an item again."""
_FROM_THE_QUEUE = (
    "jobstatus",
    "jobprio",
    "jobruncount",
    "jobstartdate",
    "qdate",
    "entered",
    "num",
    "exit",
    "dag",
)
"""How the names begin of the numbers that the head may add to a job that runs here."""


class Log(NamedTuple):
    """A user log that a submit named."""

    path: str
    start: int
    """Its size at the submit."""
    is_factory: bool


class LoggedSubmit(NamedTuple):
    clusters: set[int]
    logs: dict[str, int]
    """By path, each log's size at the submit."""


class Submit:
    """The record of a submit that is being made."""

    def __init__(self, id: str = "") -> None:
        self.id = id or secrets.token_hex(12)
        self.jobs: list[tuple[int, int, str]] = []
        self.logs: dict[str, Log] = {}

    def add(self, job: ClassAd) -> None:
        if is_of_local_universe(job):
            kept = job.flattened()
        else:
            kept = ClassAd(
                signatures.signed_values(job) | {name: True for name in _STREAMS if job.boolean(name)}
            )
        self.jobs.append((*id_of(job), encode(kept)))
        for path in user_logs(job):
            if (name := log_name(path)) not in self.logs:
                is_factory = "JobMaterializeLimit" in job or "JobMaterializeMaxIdle" in job
                self.logs[name] = Log(path, os.path.getsize(path) if os.path.isfile(path) else 0, is_factory)


class Records:
    """The database in a shadow's folder. Commands and the shadow have it open at once."""

    def __init__(self, folder: ShadowFolder) -> None:
        with folder.turn():
            self._db = open_database(
                folder.database, FORMAT, _SCHEMA, connect=lambda path: sqlite3.connect(path, timeout=60)
            )
            if not (row := self._db.execute("SELECT id FROM shadow").fetchone()):
                self._db.execute("INSERT INTO shadow VALUES (?, 0)", row := (secrets.token_hex(8),))
        self.shadow: str = row[0]
        """The shadow's id. It ends with the records, since without them nothing can be delivered."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def add(self, submit: Submit) -> None:
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO submits VALUES (?, ?, 0)", (submit.id, wall_time()))
            db.executemany(
                "INSERT INTO jobs VALUES (?, ?, ?, ?, NULL)"
                " ON CONFLICT (submit, cluster, proc) DO UPDATE SET ad = excluded.ad",
                [(submit.id, *job) for job in submit.jobs],
            )
            logs = [(submit.id, name, os.fsencode(log.path), *log[1:]) for name, log in submit.logs.items()]
            db.executemany("INSERT OR IGNORE INTO logs VALUES (?, ?, ?, ?, ?)", logs)

    def begin_edit(self, values: ClassAd) -> str:
        """Keep the values of an edit that this machine is about to ask for. Returns its id."""
        id = secrets.token_hex(12)
        with self._transaction() as db:
            db.execute("INSERT INTO edits VALUES (?, ?, ?)", (id, wall_time(), encode(values)))
        return id

    def edit(self, id: str, edited: Iterable[ShadowedJobs], *, is_whole: bool = False) -> None:
        """Give these jobs the values of an edit, if it was made on this machine.

        If they are all that it changed, the outbox's word of it is not needed, unless that must follow
        the word of an earlier edit.
        """
        with self._transaction() as db:
            if not (row := db.execute("SELECT ad FROM edits WHERE id = ?", (id,)).fetchone()):
                return
            values = decode(row[0])
            submits: dict[str, Submit] = {}
            for jobs in edited:
                for proc in jobs.procs:
                    if (kept := self.job(jobs.submit, jobs.cluster, proc)) is not None:
                        kept.update(values)
                        kept["ProcId"] = proc
                        submits.setdefault(jobs.submit, Submit(jobs.submit)).add(kept)
            for submit in submits.values():
                self.add(submit)
            if is_whole:
                db.execute("DELETE FROM edits WHERE (SELECT count(*) FROM edits) = 1")

    def job(self, submit: str, cluster: int, proc: int) -> ClassAd | None:
        """Where the job's output goes or, for one that runs here, its whole ad."""
        query = "SELECT ad FROM jobs WHERE submit = ? AND cluster = ? AND proc = ?"
        row = self._db.execute(query, (submit, cluster, proc)).fetchone()
        return decode(row[0]) if row else None

    def attempt_ended(self, submit: str, cluster: int, proc: int) -> float:
        """When the latest of the job's attempts that have been dealt with ended, on the head's clock."""
        query = "SELECT attempt_ended FROM jobs WHERE submit = ? AND cluster = ? AND proc = ?"
        row = self._db.execute(query, (submit, cluster, proc)).fetchone()
        return float(row[0]) if row and row[0] else 0.0

    def local_job(self, queued: ClassAd) -> ClassAd | None:
        """The ad of a job that is to run here: as it was submitted, with the queue's counts."""
        job = self.job(queued.string(SHADOW_SUBMIT), *id_of(queued))
        if job is None or not is_of_local_universe(job):
            return None
        for name, value in queued.items():
            is_text_here = isinstance(job.get(name), str)
            if (
                name.lower().startswith(_FROM_THE_QUEUE)
                and isinstance(value, int | float)
                and not is_text_here
            ):
                job[name] = value
        job["GlobalJobId"] = queued.string("GlobalJobId")
        return job

    def log(self, submit: str, name: str) -> Log | None:
        query = "SELECT path, start, is_factory FROM logs WHERE submit = ? AND name = ?"
        row = self._db.execute(query, (submit, name)).fetchone()
        return Log(os.fsdecode(row[0]), row[1], bool(row[2])) if row else None

    def receipt(self, item: OutboxItem) -> Receipt | None:
        """What became of the item; None if it is new. The items of one nonce are dealt with in order."""
        key = (item.nonce, item.position)
        if not self._db.execute("SELECT 1 FROM done WHERE nonce = ? AND position >= ?", key).fetchone():
            return None
        row = self._db.execute(
            "SELECT failure FROM failures WHERE nonce = ? AND position = ?", key
        ).fetchone()
        return Receipt(nonce=key[0], position=key[1], failure=Failure.FromString(row[0]) if row else None)

    def commit(
        self, done: Iterable[tuple[OutboxItem, Receipt]], unlogged: Mapping[str, tuple[int, bytes] | None]
    ) -> None:
        """Note that these items are done, together with the text that is still to be appended for them."""
        with self._transaction() as db:
            for item, receipt in done:
                if item.attempt and not item.is_last:
                    db.execute(
                        "UPDATE jobs SET attempt_ended = ? WHERE submit = ? AND cluster = ? AND proc = ?",
                        (item.written, item.submit, item.job.cluster, item.job.proc),
                    )
                key = receipt.nonce, receipt.position
                db.execute("REPLACE INTO done VALUES (?, ?, ?)", (*key, wall_time()))
                if receipt.HasField("failure"):
                    failure = receipt.failure.SerializeToString()
                    db.execute("REPLACE INTO failures VALUES (?, ?, ?)", (*key, failure))
            for path, entry in unlogged.items():
                db.execute("DELETE FROM unlogged WHERE path = ?", (os.fsencode(path),))
                if entry:
                    db.execute("INSERT INTO unlogged VALUES (?, ?, ?)", (os.fsencode(path), *entry))

    def unlogged(self) -> dict[str, tuple[int, bytes]]:
        rows = self._db.execute("SELECT * FROM unlogged")
        return {os.fsdecode(path): (start, text) for path, start, text in rows}

    def next_incarnation(self) -> int:
        """A number that is greater than any before, even if this folder has been restored."""
        with self._transaction() as db:
            db.execute("UPDATE shadow SET incarnation = max(incarnation + 1, ?)", (int(wall_time() * 1e6),))
            return int(db.execute("SELECT incarnation FROM shadow").fetchone()[0])

    def open_submits(self) -> set[str]:
        """The submits that are not known to have left the queue."""
        return {id for (id,) in self._db.execute("SELECT id FROM submits WHERE NOT has_left")}

    def logged(self, submit: str) -> LoggedSubmit:
        clusters = self._db.execute("SELECT DISTINCT cluster FROM jobs WHERE submit = ?", (submit,))
        logs = self._db.execute("SELECT path, start FROM logs WHERE submit = ?", (submit,))
        return LoggedSubmit({id for (id,) in clusters}, {os.fsdecode(path): start for path, start in logs})

    def note_left(self, submits: Iterable[str], unlogged: Mapping[str, tuple[int, bytes] | None]) -> None:
        """Note that these submits have left the queue, together with the last text for their logs."""
        with self._transaction() as db:
            db.executemany("UPDATE submits SET has_left = 1 WHERE id = ?", [(id,) for id in submits])
            self.commit((), unlogged)

    def prune(self, queued: Container[str]) -> None:
        """Forget what is old, but for the `queued` submits. Call it only when the outbox is empty."""
        before = (wall_time() - _KEPT_SECONDS,)
        with self._transaction() as db:
            old = [
                row
                for row in db.execute("SELECT id FROM submits WHERE made < ?", before)
                if row[0] not in queued
            ]
            for table, column in (("jobs", "submit"), ("logs", "submit"), ("submits", "id")):
                db.executemany(f"DELETE FROM {table} WHERE {column} = ?", old)
            db.execute("DELETE FROM edits WHERE made < ?", before)
            db.execute("DELETE FROM done WHERE made < ?", before)
            # No sooner: an item that is done and has no failure counts as delivered.
            db.execute("DELETE FROM failures WHERE nonce NOT IN (SELECT nonce FROM done)")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if self._db.in_transaction:
            yield self._db
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db
