"""The startd's half of the protocol with the schedd."""

import asyncio

from condorlet.codes import Reason
from condorlet.startd import link
from condorlet.startd.launcher import Use
from support.startd import Rig, on_node, until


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
async def test_only_the_job_whose_lease_ran_out_is_killed(rig):
    short, long = await rig.start(JobLeaseDuration=1), await rig.start()
    await rig.advance(86400)
    assert "ended" not in short.kinds
    rig.reachable = False
    await rig.shows("slot1", "Cpus == 3")
    rig.reachable = True
    assert (await short.ended()).evicted.code == Reason.ReconnectFailed
    assert list(rig.requests[-1].attempts) == [long.number]


@on_node()
async def test_a_short_lease_quickens_the_heartbeat(rig):
    run = await rig.start(JobLeaseDuration=1)
    seen = len(rig.requests)
    await until(lambda: len(rig.requests) >= seen + 5)
    assert "ended" not in run.kinds


@on_node()
async def test_a_short_job_is_reported_in_one_request(rig):
    run = rig.place()
    await rig.startd.wake(None)
    while not rig.launcher.jobs or not run.process.runs:
        await asyncio.sleep(0)
    run.process.watcher.used(Use(resident_kib=5))
    run.process.exit()
    assert (await run.ended()).usage.resident_kib == 5
    assert [len(request.reports) for request in rig.requests if request.reports] == [3]


def test_reports_that_do_not_fit_follow_and_keep_their_attempts_listed(monkeypatch):
    async def scenario():
        async with Rig() as rig:
            runs = [await rig.start() for _ in range(3)]
            rig.requests.clear()
            for run in runs:
                run.process.exit()
            await runs[-1].ended()
            assert [(len(r.reports), list(r.attempts)) for r in rig.requests] == [
                (1, [2, 3]),
                (1, [3]),
                (1, []),
            ]

    monkeypatch.setattr(link, "_MAX_REPORT_BYTES", 1)
    asyncio.run(scenario())
