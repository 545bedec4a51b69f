"""The startd's half of the protocol with the schedd."""

import asyncio
import math

import pytest

from condorlet.lang.codes import Reason
from condorlet.startd import sync
from condorlet.startd.starter.messages import Measurement
from support.startd import on_node, until


@on_node()
async def test_a_repeated_order_starts_one_process(rig):
    run = await rig.start()
    process = run.process
    await rig.order(start=[run.order])
    assert (run.process, run.kinds) == (process, ["accepted", "started"])


@on_node()
async def test_reports_are_repeated_until_a_request_with_them_is_answered(rig):
    run = await rig.start()
    rig.requests.clear()
    rig.loses_replies = 2
    run.process.exit()
    await rig.order()
    assert [len(request.reports) for request in rig.requests[:4]] == [1, 1, 1, 0]
    assert rig.requests[2].answered < rig.requests[0].sequence
    assert rig.requests[3].answered == rig.requests[2].sequence


@on_node()
async def test_a_result_waits_for_a_schedd_that_is_away(rig):
    run = await rig.start()
    rig.reachable = False
    run.process.exit(code=7)
    await rig.shows("slot1_1", 'Activity == "Idle"')
    rig.reachable = True
    assert (await run.ended()).exited.code == 7


@on_node()
async def test_a_job_is_dead_by_the_end_of_its_lease_and_other_jobs_go_on(rig):
    short, long = await rig.start(JobLeaseDuration=20), await rig.start()
    await rig.advance(86400)
    rig.reachable = False
    await asyncio.sleep(18)
    assert short.process.is_running
    await asyncio.sleep(1.5)
    assert not short.process.is_running
    rig.reachable = True
    assert (await short.ended()).evicted.code == Reason.ReconnectFailed
    assert list(rig.requests[-1].attempts) == [long.number]


@on_node()
async def test_time_that_passes_for_a_cut_off_node_ages_its_leases(rig):
    run = await rig.start()
    rig.reachable = False
    rig.context.node_clocks["node1"].advance(2400)
    assert not run.process.is_running


@pytest.mark.parametrize(("lease", "calls"), [(2400, 10), (1, 100)])
@on_node()
async def test_a_claim_is_kept_alive_by_heartbeats(rig, lease, calls):
    run = await rig.start(JobLeaseDuration=lease)
    rig.requests.clear()
    await asyncio.sleep(31)
    assert len(rig.requests) >= calls
    assert run.process.is_running


@on_node()
async def test_a_call_that_hangs_is_repeated_within_the_lease(rig):
    run = await rig.start(JobLeaseDuration=9)
    rig.hangs = 1
    await asyncio.sleep(30)
    assert not rig.hangs
    assert run.process.is_running


@on_node()
async def test_an_idle_node_leaves_the_schedd_alone_and_sets_no_timer(rig):
    await rig.order(release=[(await rig.start()).claim])
    await asyncio.sleep(5)
    rig.requests.clear()
    await asyncio.sleep(600)
    assert not rig.requests
    assert rig.clock.next_timer() == math.inf


@on_node()
async def test_cpu_time_is_reported_every_few_seconds_and_does_not_pile_up(rig):
    async def work(seconds):
        for second in seconds:
            run.process.listener.used(Measurement(user_cpu=second))
            await asyncio.sleep(1)

    run = await rig.start()
    await work(range(1, 11))
    assert run.reports[-1].usage.user_cpu >= 6
    before, rig.reachable = len(run.reports), False
    await work(range(11, 101))
    rig.reachable = True
    await until(lambda: run.reports[-1].usage.user_cpu == 100)
    assert len(run.reports) == before + 2


@on_node()
async def test_a_short_job_is_reported_in_one_request(rig):
    run = rig.place()
    await rig.startd.wake(None)
    while not rig.launcher.jobs or not run.process.runs:
        await asyncio.sleep(0)
    run.process.listener.used(Measurement(resident_kib=5))
    run.process.exit()
    assert (await run.ended()).usage.resident_kib == 5
    assert [len(request.reports) for request in rig.requests if request.reports] == [4]


@on_node()
async def test_reports_that_do_not_fit_follow_and_keep_their_attempts_listed(rig, monkeypatch):
    monkeypatch.setattr(sync, "_MAX_REPORT_BYTES", 1)
    runs = [await rig.start() for _ in range(3)]
    rig.requests.clear()
    for run in runs:
        run.process.exit()
    await runs[-1].ended()
    assert [(len(r.reports), list(r.attempts)) for r in rig.requests] == [(1, [2, 3]), (1, [3]), (1, [])]
