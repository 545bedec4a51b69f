"""A queue that any release wrote opens, whole, in this one. Each format has a dump beside this file."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from condorlet.proto.claims_pb2 import Interruption
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.store import MIGRATIONS
from support.schedd import LoneSchedd, job


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_the_history_a_stopping_attempt_and_waiting_jobs_all_come_back(tmp_path, version):
    (folder := tmp_path / "daemons/schedd").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "queue.sqlite")) as database:
        database.executescript((Path(__file__).parent / f"queue-{version}.sql").read_text())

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
