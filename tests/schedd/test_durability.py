"""What is acknowledged survives, what is refused leaves nothing, and the user log has each event once."""

import resource
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from condorlet.errors import CondorletError
from condorlet.proto.claims_pb2 import Ended, Exit, Interruption
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.schedd_pb2 import NewClustersRequest, SubmitEachRequest, SubmitPart
from condorlet.runtime.rpc.callers import THE_POOL, calling_as
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.schedd.queue.policy import Policy
from condorlet.schedd.userlog.writer import Pending, UserLogs
from support.schedd import job, with_schedd


@contextmanager
def full_disk():
    """No file may grow past its first byte."""
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


async def parts(cluster, jobs, last=True):
    shared = Ad(json='{"Owner": "ann", "JobStatus": 1}')
    yield SubmitPart(cluster=cluster, shared=shared, jobs=[Ad(json=text) for text in jobs], last=last)


@with_schedd()
async def test_a_running_job_reconnects_after_a_restart_and_its_claim_is_still_reused(schedd):
    await schedd.submit(job(count=2))
    await schedd.run()
    await schedd.restart()
    assert len((await schedd.exit(0)).start) == 1
    assert schedd.events() == "000 000 001 022 023 005"
    assert await schedd.submit(job()) == 2


@with_schedd()
async def test_a_removal_under_way_is_finished_after_a_restart(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.act("REMOVE", 1)
    await schedd.restart()
    assert (await schedd.sync()).stop
    await schedd.end(evicted=Interruption())
    assert (await schedd.queue(), schedd.events()) == ([], "000 001 022 023 004 009")


@with_schedd()
async def test_a_submit_that_breaks_off_or_has_a_bad_job_queues_nothing(schedd):
    cluster = (await schedd.schedd.new_cluster(Empty())).cluster
    for stream in (
        parts(cluster, ['{"ProcId": 0}'], last=False),
        parts(cluster, ['{"ProcId": 0}', '{"ProcId": 1, "JobStatus": 2}']),
        parts(cluster, ['{"ProcId": 0}', "not an ad"]),
        parts(cluster + 1, ['{"ProcId": 0}']),
    ):
        with pytest.raises(Refused):
            await schedd.schedd.submit(stream)
    assert await schedd.queue() == []


@with_schedd()
async def test_a_repeated_submit_queues_its_jobs_once_even_after_they_have_left(schedd):
    cluster = (await schedd.schedd.new_cluster(Empty())).cluster
    await schedd.schedd.submit(parts(cluster, ['{"ProcId": 0}']))
    await schedd.schedd.submit(parts(cluster, ['{"ProcId": 0}']))
    assert len(await schedd.queue()) == 1
    await schedd.act("REMOVE", cluster)
    await schedd.schedd.submit(parts(cluster, ['{"ProcId": 0}']))
    assert await schedd.queue() == []


@with_schedd("MAX_JOBS_PER_OWNER = 3")
async def test_a_limit_refuses_the_whole_submit_by_name(schedd):
    await schedd.submit(job(count=2))
    with pytest.raises(Refused, match="4 jobs, and MAX_JOBS_PER_OWNER is 3"):
        await schedd.submit(job(count=2))
    await schedd.submit(job(count=2), owner="bob")
    assert len(await schedd.queue()) == 4


@with_schedd("MAX_JOBS_PER_OWNER = 3")
async def test_submits_that_share_a_call_are_refused_one_by_one_and_never_queued_twice(schedd):
    reserved = (await schedd.schedd.new_clusters(NewClustersRequest(count=3))).clusters
    request = SubmitEachRequest()
    for reply, count in zip(reserved, (2, 2, 1), strict=True):
        jobs = [f'{{"ProcId": {proc}}}' for proc in range(count)]
        request.submits.append(await anext(parts(reply.cluster, jobs)))
    for _ in range(2):  # as when the first answer is lost
        outcomes = (await schedd.schedd.submit_each(request)).outcomes
        assert [each.WhichOneof("what") for each in outcomes] == ["queued", "refusal", "queued"]
        assert "MAX_JOBS_PER_OWNER" in outcomes[1].refusal
        assert [ad["ClusterId"] for ad in await schedd.queue()] == [1, 1, 3]
        await schedd.restart()
    with pytest.raises(Refused, match="at most 100"):
        await schedd.schedd.new_clusters(NewClustersRequest(count=101))


@with_schedd()
async def test_on_a_full_disk_nothing_is_acknowledged_and_nothing_is_lost(schedd):
    await schedd.submit(job())
    await schedd.run()
    ended = schedd.report(ended=Ended(exited=Exit(code=3)))
    with full_disk():
        with pytest.raises(Refused, match=r"cannot write .*queue\.sqlite"):
            await schedd.submit(job())
        with pytest.raises(Refused):
            await schedd.sync(ended)
        assert await schedd.values("JobStatus") == [2]
    await schedd.sync(ended)
    assert await schedd.values("JobStatus ExitCode") == [4, 3]
    assert (await schedd.queue(), schedd.events()) == ([], "000 001 005")


@with_schedd()
async def test_a_job_whose_log_cannot_be_written_is_held_with_the_cause(schedd):
    (schedd.work / "logs").mkdir()
    await schedd.submit(job("log = logs/job.log", "hold = true"))
    shutil.rmtree(schedd.work / "logs")
    await schedd.act("RELEASE", 1)
    (held,) = await schedd.reach("HoldReasonCode == 22")
    assert held["HoldReason"].endswith("logs/job.log: No such file or directory")


@with_schedd()
async def test_a_newer_queue_is_refused_untouched(schedd):
    await schedd.stop("schedd")
    path = schedd.root / "daemons/schedd/queue.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(CondorletError, match=r"has format 99.*\n.*newer condorlet"):
        await schedd.start("schedd")
    assert path.read_bytes() == before


TEXT = b"001 (1.0) started\n...\n004 (1.0) evicted\n...\n001 (1.0) started\n...\n"


def test_an_append_cut_off_at_any_byte_is_completed_exactly(tmp_path):
    log = tmp_path / "job.log"
    for written in range(len(TEXT) + 1):
        log.write_bytes(TEXT + TEXT[:written])
        assert UserLogs({str(log): Pending(len(TEXT), TEXT)}).append(0) == {}
        assert log.read_bytes() == TEXT * 2


def test_events_that_another_writer_has_followed_are_not_written_again(tmp_path):
    log = tmp_path / "job.log"
    log.write_bytes(TEXT + b"000 (7.0) other\n...\n")
    UserLogs({str(log): Pending(0, TEXT)}).append(0)
    assert log.read_bytes().count(b"evicted") == 1


def test_events_wait_for_a_full_disk_to_clear(tmp_path):
    log, logs = tmp_path / "job.log", UserLogs({})
    logs.prepare({str(log): ["000 first\n...\n"]})
    with full_disk():
        assert logs.append(0) == {str(log): "File too large"}
    logs.prepare({str(log): ["001 second\n...\n"]})
    logs.append(0)
    assert log.read_text() == "000 first\n...\n001 second\n...\n"


def test_events_wait_for_a_missing_folder_but_not_for_ever(tmp_path):
    for back_after, written in [(100, True), (4000, False)]:
        log, logs = tmp_path / str(back_after) / "job.log", UserLogs({})
        logs.prepare({str(log): ["000 first\n...\n"]})
        tries = 0
        for alive in range(back_after):
            tries += logs.next_attention(alive) <= alive
            logs.append(alive)
            logs.prepare({})
        log.parent.mkdir()
        logs.append(back_after + 30)
        assert log.exists() == written
        assert 0 < tries < back_after / 10


@with_schedd()
async def test_a_job_that_trips_a_bug_is_held_and_stops_no_other(schedd, monkeypatch):
    await schedd.submit(job("periodic_release = true"))
    await schedd.run()
    monkeypatch.setattr(Policy, "after_exit", lambda *_: 1 / 0)
    ended = schedd.report(ended=Ended(exited=Exit(code=0)))
    with pytest.raises(Unavailable):
        await schedd.sync(ended)
    await schedd.sync(ended)
    assert await schedd.values("JobStatus HoldReasonCode") == [5, 1002]
    assert "ZeroDivisionError" in (await schedd.job())["HoldReason"]
    assert await schedd.submit(job()) == 2


@with_schedd("CONDORLET_MAX_HISTORY_JOBS = 3")
async def test_the_history_keeps_its_latest_jobs_and_nothing_of_the_rest(schedd):
    for _ in range(4):
        await schedd.act("REMOVE", await schedd.submit(job(count=2)))
    assert [(ad["ClusterId"], ad["ProcId"]) for ad in await schedd.history()] == [(3, 1), (4, 0), (4, 1)]
    with closing(sqlite3.connect(schedd.root / "daemons/schedd/queue.sqlite")) as database:
        counts = "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM clusters)"
        assert database.execute(counts).fetchone() == (3, 2)


@pytest.mark.parametrize("restart", [False, True])
@with_schedd()
async def test_the_stored_parts_of_a_submit_that_breaks_off_never_count_and_are_cleared(schedd, restart):
    async def broken(cluster):
        async for part in parts(cluster, [f'{{"ProcId": {n}}}' for n in range(3000)], last=False):
            yield part

    def stored():
        with closing(sqlite3.connect(schedd.root / "daemons/schedd/queue.sqlite")) as database:
            return database.execute("SELECT count(*) FROM jobs").fetchone()[0]

    with pytest.raises(Refused):
        await schedd.schedd.submit(broken((await schedd.schedd.new_cluster(Empty())).cluster))
    if restart:
        await schedd.restart()
    assert (stored(), await schedd.queue()) == (3000, [])
    await schedd.submit(job())
    assert stored() == 1


@with_schedd()
async def test_a_submit_in_several_parts_is_whole_after_a_restart(schedd):
    cluster = (await schedd.schedd.new_cluster(Empty())).cluster

    async def whole():
        for first in (0, 3000):
            async for part in parts(
                cluster, [f'{{"ProcId": {first + n}}}' for n in range(3000)], bool(first)
            ):
                yield part

    with calling_as(THE_POOL):  # the network would hand over all the parts at once
        await schedd.services["schedd"].schedd.submit(whole())
    await schedd.restart()
    assert [ad["ProcId"] for ad in await schedd.queue()] == list(range(6000))
