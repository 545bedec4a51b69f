"""A head that is restored from a backup gives out numbers again. No job gets another's things for that."""

import asyncio
import itertools
import shutil
import sqlite3
from contextlib import closing

import pytest

from condorlet.model.transfer.spooled import log_name
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Usage
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.internal.spool_pb2 import LogPlace, LogRequest, SpoolPart
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.runtime.rpc.errors import Refused
from condorlet.runtime.rpc.streams import each_of
from support.local import CENTRAL, LocalPool
from support.schedd import job, with_schedd

WAITS = "until [ -e go ]; do /bin/sleep 0.05; done"


def back_up(pool):
    with (
        closing(sqlite3.connect(pool.root / "daemons/schedd/queue.sqlite")) as live,
        closing(sqlite3.connect(pool.root / "backup.sqlite")) as copy,
    ):
        live.backup(copy)


async def restore(pool):
    """The head's daemons start as they first did, while the nodes run on."""
    head = [name for name in CENTRAL if name in pool.services]
    for name in reversed(head):
        await pool.stop(name)
    shutil.rmtree(pool.root / "daemons/schedd")
    (pool.root / "daemons/schedd").mkdir()
    shutil.copy(pool.root / "backup.sqlite", pool.root / "daemons/schedd/queue.sqlite")
    pool._incarnations = itertools.count(1)
    for name in head:
        await pool.start(name)
    for node in pool.nodes:
        pool.services[node]._node.advertiser.changed()


def marked(mark, then=":"):
    return f"shell = echo {mark} $MARK; {then}\nenvironment = MARK={mark}\noutput = {mark}.out\nqueue"


def test_a_job_with_a_reused_number_runs_its_own_command(tmp_path):
    async def main():
        async with LocalPool(tmp_path) as pool:
            back_up(pool)
            await pool.finish(await pool.submit(marked("first")))
            await restore(pool)
            assert await pool.submit(marked("second")) == 1
            await pool.finish(1)
            assert pool.read("second.out") == ["second second"]

    asyncio.run(main())


def test_a_job_that_the_restored_head_does_not_know_is_killed_and_gives_its_successor_nothing(tmp_path):
    async def main():
        async with LocalPool(tmp_path) as pool:
            back_up(pool)
            await pool.submit(marked("first", f"{WAITS}; exit 7"))
            (first,) = await pool.reach("NumJobStarts == 1")
            pool.cut_off.add("node1")
            await restore(pool)
            await pool.submit(marked("second", WAITS))
            pool.cut_off.clear()
            (second,) = await pool.reach("NumJobStarts == 1")
            assert second["PublicClaimId"] != first["PublicClaimId"]
            await pool.until(lambda: len(pool.services["node1"]._node.claims) == 1)
            pool.write("go", "")
            (done,) = await pool.finish(1)
            assert (done["ExitCode"], pool.read("second.out")) == (0, ["second second"])

    asyncio.run(main())


@with_schedd()
async def test_an_attempt_that_one_node_still_holds_is_never_given_to_another(schedd):
    back_up(schedd)
    await schedd.submit(job())
    await schedd.run()
    (earlier,) = schedd.attempts
    await restore(schedd)
    schedd.claims, schedd.attempts = [], {}
    await schedd.submit(job())
    await schedd.run()
    assert earlier not in schedd.attempts


@with_schedd()
async def test_a_job_that_has_run_on_since_the_backup_keeps_its_result(schedd):
    await schedd.submit(job())
    await schedd.run()
    back_up(schedd)
    await schedd.sync(schedd.report(usage=Usage(resident_kib=1)))
    await restore(schedd)
    await schedd.exit(3)
    assert await schedd.values("JobStatus ExitCode NumJobStarts") == [4, 3, 1]


def part(cluster, command, log="/a.log"):
    shared = Ad(json=f'{{"Owner": "ann", "JobStatus": 1, "Cmd": "{command}", "UserLog": "{log}"}}')
    return SubmitPart(cluster=cluster, shared=shared, jobs=[Ad(json='{"ProcId": 0}')], last=True)


@with_schedd()
async def test_a_submit_whose_number_has_gone_to_another_is_not_taken_for_a_repeat(schedd):
    back_up(schedd)
    cluster = (await schedd.schedd.new_cluster(Empty())).cluster
    await restore(schedd)
    assert await schedd.submit(job()) == cluster
    with pytest.raises(Refused, match="Cluster 1 already holds other jobs"):
        await schedd.schedd.submit(each_of([part(cluster, "/bin/mine")]))


@with_schedd()
async def test_a_reader_of_a_spooled_log_is_not_given_the_events_of_a_later_job_of_that_number(schedd):
    spool = schedd.connect(services.Spool, "schedd")

    async def submit(log):
        cluster = (await schedd.schedd.new_cluster(Empty())).cluster
        await spool.submit(each_of([SpoolPart(jobs=part(cluster, "/bin/true", log))]))

    async def read(place):
        return [page async for page in spool.read_logs(LogRequest(logs=[place]))]

    back_up(schedd)
    await submit("/a.log")
    (page,) = await read(start := LogPlace(cluster=1, log=log_name("/a.log")))
    assert await read(page.place) == []
    await restore(schedd)
    await submit("/b.log")
    assert [each.gone for each in await read(start)] == [True]
    await restore(schedd)
    await schedd.advance(60)
    await submit("/a.log")
    assert [(each.rewound, each.text) for each in await read(page.place)] == [(True, b"")]
