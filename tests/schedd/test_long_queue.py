"""However long the queue, each commit does a bounded amount of work, and the outcome is the same."""

import asyncio
import re
import shutil

import pytest

from condorlet.classad import ClassAd, parse
from condorlet.proto.schedd_pb2 import ActRequest, JobQuery, Selection
from condorlet.runtime.rpc.callers import THE_POOL, calling_as
from condorlet.schedd import upkeep
from condorlet.schedd.effects import Transaction
from condorlet.schedd.job import Cluster, Job, job_key
from condorlet.schedd.queue import factories
from condorlet.schedd.queue.idle import IdleJobs
from condorlet.schedd.requests import pages, turns
from condorlet.schedd.service import ScheddService
from condorlet.schedd.state import journal
from condorlet.schedd.state.store import Store
from condorlet.schedd.userlog import entries as log_entries
from condorlet.schedd.userlog import submit_events
from support.schedd import job, with_schedd

TURN = 10


@pytest.fixture(autouse=True)
def commits(monkeypatch):
    """The changes of every commit, with turns that are small."""
    for module, name in [
        (submit_events, "_JOBS_PER_TURN"),
        (log_entries, "_SUBMIT_EVENTS_PER_COMMIT"),
        (factories, "_MATERIALIZED_AT_ONCE"),
        (turns, "_JOBS_PER_TURN"),
        (upkeep, "_LOG_CHECKS_PER_COMMIT"),
    ]:
        monkeypatch.setattr(module, name, TURN)
    seen, commit = [], Store.commit

    def noting(store, changes, *rest):
        seen.append(changes)
        commit(store, changes, *rest)

    monkeypatch.setattr(Store, "commit", noting)
    return seen


def entries(schedd):
    """The code and the proc of each."""
    found = re.findall(r"^(\d{3}) \(\d+\.(\d+)\.", "\n".join(schedd.read("job.log")), re.MULTILINE)
    return [(int(code), int(proc)) for code, proc in found]


@with_schedd()
async def test_a_large_submit_is_logged_bit_by_bit_and_wholly_before_its_answer(schedd, commits):
    await schedd.submit(job(count=95))
    assert entries(schedd) == [(0, proc) for proc in range(95)]
    assert max(len(changes.log_entries.get(f"{schedd.work}/job.log", ())) for changes in commits) == TURN


@with_schedd()
async def test_a_log_for_each_job_is_written_bit_by_bit_too(schedd, commits):
    await schedd.submit(job("log = $(Process).log", count=35))
    assert [schedd.events(f"{proc}.log") for proc in range(35)] == ["000"] * 35
    assert max(len(changes.log_entries) for changes in commits) == TURN


@pytest.mark.parametrize("action", ["HOLD", "REMOVE"])
@pytest.mark.parametrize("restart", [False, True])
@with_schedd()
async def test_a_job_that_is_moved_before_its_turn_is_announced_first_and_once(
    schedd, monkeypatch, action, restart
):
    with monkeypatch.context() as paused:
        paused.setattr(log_entries.LogEntries, "add_owed", lambda _: None)
        submit = asyncio.create_task(schedd.submit(job(count=45)))
        await schedd.reach("true", 45)
        request = ActRequest(action=action, selection=Selection(jobs=[{"cluster": 1, "proc": 30}]))
        assert [page async for page in schedd.schedd.act(request)]
        submit.cancel()
        if restart:
            await schedd.restart()
    await schedd.until(lambda: (0, 44) in entries(schedd))
    await schedd.restart()
    moved = [(0, 30), (12 if action == "HOLD" else 9, 30)]
    submitted = [(0, proc) for proc in range(45) if proc != 30]
    assert entries(schedd) == submitted[:TURN] + moved + submitted[TURN:]


@with_schedd()
async def test_waiting_jobs_are_edited_and_removed_bit_by_bit(schedd, commits):
    await schedd.submit(job("max_materialize = 2", count=45))
    assert await schedd.edit(1, Tag="7") == 2
    await schedd.run()
    await schedd.exit(0)
    assert [ad["Tag"] for ad in await schedd.reach("ProcId == 2")] == [7]
    await schedd.act("REMOVE", 1)
    for kind, total in (("waiting", 43), ("dropped", 42)):
        sizes = [len(getattr(changes, kind)) for changes in commits]
        assert (max(sizes), sum(sizes)) == (TURN, total)


@with_schedd()
async def test_a_factory_lets_in_all_that_it_may_and_counts_none_of_them_again(schedd, monkeypatch):
    await schedd.submit(job("max_idle = 200", count=300))
    await schedd.reach("true", 200)

    async def is_settled():
        return not (await schedd.story(1)).policy_pending

    await schedd.until(is_settled)
    await schedd.demand()
    looks, status = [], Job.status
    monkeypatch.setattr(ScheddService, "validate", lambda _: [])  # it looks at every job
    monkeypatch.setattr(Job, "status", property(lambda job: looks.append(job) or status.fget(job)))
    await schedd.run()
    assert len(await schedd.reach("true", 201)) == 201
    assert len(set(looks)) == 2


@with_schedd()
async def test_a_failing_log_holds_all_its_jobs_after_one_search_of_the_queue(schedd, commits, monkeypatch):
    (schedd.work / "logs").mkdir()
    await schedd.submit(job(count=30))
    await schedd.submit(job("log = logs/job.log", count=25))
    shutil.rmtree(schedd.work / "logs")
    request = ActRequest(action="HOLD", selection=Selection(jobs=[{"cluster": 2, "proc": 0}]))
    assert [page async for page in schedd.schedd.act(request)]
    await schedd.reach("HoldReasonCode == 22", 24)
    assert max(len(changes.events) for changes in commits) <= TURN

    looked_at, hold = set(), upkeep._hold_unlogged
    monkeypatch.setattr(
        upkeep, "_hold_unlogged", lambda q, keys, *rest: looked_at.update(keys) or hold(q, keys, *rest)
    )
    await schedd.act("RELEASE", 2)
    await schedd.reach("HoldReasonCode == 22", 25)
    assert looked_at == {job_key(2, proc) for proc in range(25)}


@with_schedd()
async def test_the_counts_are_those_of_the_ads(schedd):
    async def counts():
        (page,) = [
            p async for p in schedd.schedd.queue(JobQuery(counts_only=True, selection={"clusters": [1, 3]}))
        ]
        return dict(page.statuses), dict(page.cluster_sizes), len(page.jobs)

    await schedd.submit(job(count=4))
    await schedd.submit(job("hold = true", count=2))
    await schedd.submit(job("max_materialize = 5", count=9))
    await schedd.run()
    await schedd.act("RELEASE", 2)
    await schedd.act("HOLD", 3)
    assert await counts() == ({1: 5, 2: 1, 5: 5}, {1: 4, 3: 5}, 0)
    await schedd.restart()
    await schedd.act("REMOVE", 3)
    assert await counts() == ({1: 5, 2: 1}, {1: 4}, 0)


def idle_jobs(*own):
    cluster = Cluster(1, ClassAd({"Owner": "ann", "JobPrio": 0, "Requirements": parse("true")}), "", [])
    jobs = {key: Job(cluster, key, ClassAd(values, cluster.ad)) for key, values in enumerate(own)}
    idle = IdleJobs(Transaction(), jobs, "test")
    for each in jobs.values():
        idle.add(each)
    idle.sort(lambda: False)
    return idle, jobs


def test_a_new_significant_attribute_splits_the_classes_bit_by_bit():
    idle, _ = idle_jobs(*({"Colour": n % 3} for n in range(30)))
    idle.distinguish(["colour"])
    turns = 1
    while idle.sort(lambda: True):
        turns += 1
        assert sum(autocluster.size for autocluster in idle.autoclusters.values()) == 30
    assert (turns, [autocluster.size for autocluster in idle.autoclusters.values()]) == (30, [10, 10, 10])


def test_classes_stay_in_order_as_their_jobs_come_and_go():
    idle, jobs = idle_jobs(*({"RequestMemory": n % 3, "JobPrio": int(n == 7)} for n in range(9)))

    def order():
        return [first.key for _, first in idle.in_order("ann@test", set())]

    assert order() == [7, 0, 1, 2]
    for key in (7, 0, 2, 5):
        idle.discard(jobs[key])
    assert order() == [1, 3, 8]
    idle.add(jobs[2])
    idle.sort(lambda: False)
    assert order() == [1, 2, 3]


def test_finding_the_next_job_looks_at_no_class_that_has_not_changed(monkeypatch):
    idle, jobs = idle_jobs(*({"RequestMemory": n % 100} for n in range(200)))
    kind, looks = type(jobs[0].autocluster), []
    first = kind.first
    monkeypatch.setattr(kind, "first", lambda *arguments: looks.append(1) or first(*arguments))
    idle.discard(jobs[0])
    assert next(idle.in_order("ann@test", set()))[1] is jobs[1]
    assert len(looks) == 1


@with_schedd()
async def test_a_backlog_gets_shorter_turns_while_a_query_is_under_way_and_only_then(schedd, monkeypatch):
    monkeypatch.setattr(pages, "_JOBS_PER_TURN", 1)
    await schedd.submit(job(count=3))
    slices = []
    monkeypatch.setattr(journal, "time_slice", lambda seconds=None: slices.append(seconds) or (lambda: False))

    async def is_short():
        await schedd.demand()
        return slices[-1] is not None

    with calling_as(THE_POOL):  # the network would hand over all the pages at once
        reply = schedd.services["schedd"].schedd.queue(JobQuery())
    await anext(reply)
    assert await is_short()
    assert [page async for page in reply]
    assert not await is_short()
