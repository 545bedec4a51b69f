"""A queue that any release wrote opens, whole, in this one. Each format has a dump beside this file."""

import asyncio
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from condorlet.errors import CondorletError
from condorlet.proto.claims_pb2 import Interruption
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.runtime.daemon.database import open_database
from condorlet.schedd.state.store import FORMAT, Store
from support.schedd import LoneSchedd, job

FIRST_RELEASED = 3


def restore(root, version, more=""):
    (folder := root / "daemons/schedd").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "queue.sqlite")) as database:
        database.executescript((Path(__file__).parent / f"queue-{version}.sql").read_text() + more)


@pytest.mark.parametrize("version", range(FIRST_RELEASED, FORMAT + 1))
def test_the_history_a_stopping_attempt_and_waiting_jobs_all_come_back(tmp_path, version):
    restore(tmp_path, version)

    async def main():
        async with LoneSchedd(tmp_path) as schedd:
            assert await schedd.values("JobStatus NumJobStarts RequestMemory") == [4, 2, 3072]
            placed = [e for e in (await schedd.story(1)).events if e.kind == JobEvent.PLACED]
            assert [event.requested["Memory"] for event in placed] == [1024, 2048]

            schedd.claims, schedd.attempts = ["c11"], {3: 2}
            assert [stop.attempt for stop in (await schedd.sync()).stop] == [3]
            await schedd.end(evicted=Interruption(), claim_closed=True)
            assert await schedd.values("JobStatus Label", cluster=2) == [5, "a b"]
            assert (await schedd.story(2)).events[-1].kind == JobEvent.HELD

            await schedd.run()
            await schedd.exit(0)
            assert await schedd.values("Args", cluster=3, proc=1) == ["1"]
            assert await schedd.submit(job()) == 4

    asyncio.run(main())


@pytest.mark.parametrize("version", range(FIRST_RELEASED, FORMAT + 1))
def test_submit_events_that_were_still_owed_are_logged_once(tmp_path, version):
    """Of four jobs, the first has had its turn, and the third was announced early with another event."""
    log = tmp_path / "owed.log"
    jobs = ", ".join(f"((4 << 32) + {proc}, json_object('ProcId', {proc}), NULL, 0)" for proc in range(4))
    rows = f"""
        INSERT INTO clusters
            SELECT 4, json_set(ad, '$.ClusterId', 4, '$.TotalSubmitProcs', 4, '$.UserLog', '{log}'), origins
            FROM clusters WHERE id = 1;
        INSERT INTO jobs VALUES {jobs};
        INSERT INTO events SELECT (4 << 32) + 2, attempt, event FROM events LIMIT 1;
        REPLACE INTO counters VALUES ('cluster', 4);
        INSERT INTO unannounced VALUES (4, 1);
    """
    restore(tmp_path, version, rows)

    async def main():
        async with LoneSchedd(tmp_path) as schedd:
            await schedd.until(log.exists)
            await schedd.restart()

    asyncio.run(main())
    assert re.findall(r"^000 \(004\.(\d+)", log.read_text(), re.MULTILINE) == ["001", "003"]


def test_a_queue_that_this_release_has_opened_is_refused_by_the_first(tmp_path):
    restore(tmp_path, FIRST_RELEASED)
    Store(path := tmp_path / "daemons/schedd/queue.sqlite").close()
    with pytest.raises(CondorletError, match="newer condorlet"):
        open_database(path, FIRST_RELEASED, "")
