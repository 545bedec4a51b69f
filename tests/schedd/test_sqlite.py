"""The oldest SQLite that the databases work on, and a schedd that says why it cannot commit.

scripts/on_oldest_sqlite.py runs this and the other tests of the databases on that SQLite.
"""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from condorlet.errors import CondorletError
from condorlet.runtime.daemon.database import open_database
from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.state.store import Store
from condorlet.schedd.userlog.writer import UserLogs
from support.schedd import job, with_schedd


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_an_older_sqlite_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    with pytest.raises(CondorletError, match=r"uses SQLite 3\.7\.17, and condorlet needs 3\.26\.0 or later"):
        open_database(tmp_path / "queue.sqlite", 1, "CREATE TABLE t (a)")
    assert not list(tmp_path.iterdir())


@with_schedd()
async def test_each_cause_of_a_refusal_is_logged_once_and_so_is_the_recovery(schedd, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Store, "commit", failing(sqlite3.OperationalError("database or disk is full")))
        patch.setattr(Store, "probe", failing(sqlite3.OperationalError("disk I/O error")))
        for _ in range(4):
            with pytest.raises(Refused, match="cannot write"):
                await schedd.submit(job())
        assert schedd.services["schedd"].schedd.trouble().endswith("disk I/O error.")
    assert await schedd.submit(job()) == 1
    assert not schedd.services["schedd"].schedd.trouble()
    said = [each.getMessage() for each in caplog.records if each.name.endswith("journal")]
    assert [line.rpartition("queue.sqlite")[2] for line in said] == [
        ": database or disk is full.",
        ": disk I/O error.",
        " takes changes again",
    ]


@with_schedd()
async def test_a_queue_that_cannot_be_read_back_is_an_answer_and_not_a_wait(schedd, monkeypatch, caplog):
    await schedd.submit(job())
    with closing(sqlite3.connect(schedd.root / "daemons/schedd/queue.sqlite", isolation_level=None)) as db:
        (sound,) = db.execute("SELECT origins FROM clusters").fetchone()
        db.execute("UPDATE clusters SET origins = 'spoilt'")
        with monkeypatch.context() as patch:
            patch.setattr(Store, "commit", failing(sqlite3.OperationalError("disk I/O error")))
            with pytest.raises(Refused, match=r"cannot read .*queue\.sqlite back"):
                await asyncio.wait_for(schedd.submit(job()), 30)
        assert "cannot read" in caplog.text
        db.execute("UPDATE clusters SET origins = ?", (sound,))
    assert await schedd.submit(job()) == 2


@with_schedd()
async def test_a_fault_after_the_commit_is_logged_and_the_caller_is_answered(schedd, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(UserLogs, "append", failing(MemoryError()))
        assert await asyncio.wait_for(schedd.submit(job()), 30) == 1
    assert "failed after a commit" in caplog.text
    await schedd.until(lambda: schedd.events() == "000")


@pytest.mark.parametrize(("found", "way_out"), [(2, "No release has written"), (4, "upgrade to open it")])
def test_a_database_of_another_format_is_refused_and_left_as_it_is(tmp_path, found, way_out):
    path = tmp_path / "queue.sqlite"
    open_database(path, found, "CREATE TABLE t (a)").close()
    before = path.read_bytes()
    with pytest.raises(CondorletError, match=f"(?s)has format {found}.*{way_out}"):
        open_database(path, 3, "CREATE TABLE u (a)")
    assert path.read_bytes() == before
