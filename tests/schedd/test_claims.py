"""Claims, their reuse, and the protocol under lost, late and repeated messages."""

import pytest

from condorlet.classad import decode
from condorlet.proto.claims_pb2 import Ended, Exit, Interruption, Refused
from condorlet.proto.common_pb2 import Ad
from condorlet.proto.schedd_pb2 import DemandRequest, EditRequest, MatchRequest
from condorlet.runtime.rpc.errors import RpcError
from support.schedd import job, with_schedd


def started(reply):
    return [(start.job.cluster, start.job.proc, start.HasField("new_claim")) for start in reply.start]


@with_schedd()
async def test_a_claim_is_reused_for_a_job_of_the_same_size_and_then_released(schedd):
    await schedd.submit(job("request_memory = 2048", count=2))
    await schedd.run()
    assert started(await schedd.exit(0)) == [(1, 1, False)]
    await schedd.run()
    (claim,) = schedd.claims
    assert (await schedd.exit(0)).release == [claim]


@pytest.mark.parametrize("second", [8192, 128])
@with_schedd()
async def test_a_retry_that_asks_for_another_size_never_runs_in_the_old_slot(schedd, second):
    await schedd.submit(job(f"request_memory = NumJobStarts == 0 ? 2048 : {second}", "max_retries = 1"))
    await schedd.run()
    reply = await schedd.exit(1)
    assert (started(reply), len(reply.release)) == ([], 1)
    (wanted,) = (await schedd.demand()).autoclusters
    assert decode(wanted.ad.json).evaluate("RequestMemory") == second


@pytest.mark.parametrize(
    "difference",
    ["accounting_group_user = bob", "concurrency_limits = solver", 'requirements = Machine == "x"'],
)
@with_schedd()
async def test_a_claim_is_not_reused_for_a_job_that_it_was_not_granted_for(schedd, difference):
    await schedd.submit(job())
    await schedd.run()
    await schedd.submit(job(difference))
    assert started(await schedd.exit(0)) == []


@with_schedd()
async def test_reuse_takes_the_most_urgent_job_that_matches(schedd):
    await schedd.submit(job("request_memory = 1024", count=2))
    await schedd.run()
    await schedd.submit(job("request_memory = 9000", "priority = 9"))
    await schedd.submit(job("request_memory = 1024", "priority = 5"))
    assert started(await schedd.exit(0)) == [(3, 0, False)]


@with_schedd()
async def test_a_retired_claim_ends_with_its_job_even_if_the_round_is_stale(schedd):
    await schedd.submit(job(count=2))
    await schedd.run()
    page = await schedd.demand()
    await schedd.schedd.match(MatchRequest(epoch=page.epoch, round=page.round - 1, retire=schedd.claims))
    assert started(await schedd.exit(0)) == []


@with_schedd()
async def test_jobs_share_a_class_until_they_differ_in_something_that_matching_reads(schedd):
    await schedd.submit(job("+Tier = $(Process)", "arguments = $(Process)", count=2))
    await schedd.submit(job("+Tier = 0"))
    assert [c.idle for c in (await schedd.demand()).autoclusters] == [3]
    assert sorted(c.idle for c in (await schedd.demand("tier")).autoclusters) == [1, 2]


@with_schedd()
async def test_a_repeated_match_makes_one_claim(schedd):
    await schedd.submit(job(count=5))
    await schedd.schedd.match(await schedd.match())
    page = await schedd.demand()
    assert (len(page.claims), page.autoclusters[0].idle) == (1, 4)


@with_schedd()
async def test_an_order_whose_reply_was_lost_is_given_again_as_the_same_attempt(schedd):
    await schedd.submit(job())
    await schedd.match()
    lost = await schedd.schedd.sync(schedd.request())
    assert (await schedd.sync()).start == lost.start
    assert not (await schedd.sync()).start


@with_schedd()
async def test_repeated_and_late_reports_count_once(schedd):
    await schedd.submit(job("max_retries = 3"))
    await schedd.run()
    late = schedd.request()
    ended = schedd.report(ended=Ended(exited=Exit(code=1)))
    await schedd.schedd.sync(schedd.request(ended))
    await schedd.sync(ended)
    with pytest.raises(RpcError, match="overtaken"):
        await schedd.schedd.sync(late)
    assert await schedd.values("NumJobStarts NumJobCompletions") == [1, 1]
    assert schedd.events() == "000 001 004"


@with_schedd()
async def test_a_refusal_leaves_no_mark_on_the_job_and_is_not_retried_at_once(schedd):
    await schedd.submit(job())
    before = await schedd.job()
    await schedd.match()
    await schedd.sync()
    await schedd.sync(schedd.report(refused=Refused(reason="full")))
    page = await schedd.demand()
    assert set(await schedd.job()) - set(before) == {"FirstJobMatchDate", "AutoClusterId"}
    assert [(a.node, a.autocluster) for a in page.avoid] == [("node1", page.autoclusters[0].id)]
    assert not page.claims


@with_schedd()
async def test_a_held_job_that_is_released_at_once_waits_for_its_attempt_to_end(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.act("HOLD", 1)
    await schedd.act("RELEASE", 1)
    assert not (await schedd.demand()).autoclusters
    assert [stop.hard for stop in (await schedd.sync()).stop] == [False]
    await schedd.end(evicted=Interruption(), claim_closed=True)
    assert len((await schedd.demand()).autoclusters) == 1
    assert schedd.events() == "000 001 004 012 013"


@with_schedd()
async def test_a_job_removed_before_its_order_arrived_is_never_started(schedd):
    await schedd.submit(job())
    await schedd.match()
    await schedd.schedd.sync(schedd.request())
    await schedd.act("REMOVE", 1)
    assert not (await schedd.sync()).start
    assert (await schedd.queue(), schedd.events()) == ([], "000 009")


@with_schedd()
async def test_an_edit_reaches_the_running_job_until_it_is_acknowledged(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.edit(1, Tier="7")
    assert (await schedd.schedd.sync(schedd.request())).refresh
    (refresh,) = (await schedd.sync()).refresh
    assert decode(refresh.ad.json)["Tier"] == 7
    assert not (await schedd.sync()).refresh


@with_schedd()
async def test_a_restarted_startd_has_lost_its_jobs(schedd):
    await schedd.submit(job())
    await schedd.run()
    schedd.incarnation, schedd.claims, schedd.attempts = 2, [], {}
    await schedd.sync()
    assert await schedd.values("JobStatus NumJobStarts LastRemoteHost") == [1, 1, "slot1_1@node1"]
    assert schedd.events() == "000 001 022 024"


@with_schedd()
async def test_a_silent_node_keeps_its_job_until_the_lease_has_run_out(schedd):
    await schedd.submit(job("job_lease_duration = 100"))
    await schedd.run()
    schedd.contexts["schedd"].node_clocks["node1"].advance(90)
    await schedd.until(lambda: schedd.events() == "000 001 022")
    assert await schedd.values("JobStatus") == [2]
    schedd.contexts["schedd"].node_clocks["node1"].advance(15)
    await schedd.reach("JobStatus == 1")
    assert [stop.hard for stop in (await schedd.sync()).stop] == [True]


@with_schedd()
async def test_a_match_on_a_node_that_does_not_answer_is_given_up_until_it_calls(schedd):
    await schedd.submit(job())
    schedd.cut_off.add("node1")
    await schedd.match()

    async def avoided():
        return (await schedd.demand()).avoid

    await schedd.until(avoided)
    page = await schedd.demand()
    assert (page.avoid[0].node, len(page.claims), page.autoclusters[0].idle) == ("node1", 0, 1)
    await schedd.sync()
    assert not await avoided()


@with_schedd("MAX_JOBS_RUNNING = 1")
async def test_max_jobs_running_hides_the_idle_jobs(schedd):
    await schedd.submit(job(count=2))
    await schedd.run()
    assert not (await schedd.demand()).autoclusters


@with_schedd()
async def test_the_lease_is_evaluated_once_and_sent_with_the_order(schedd):
    await schedd.submit(job("+JobLeaseDuration = 30 + 600 * NumJobStarts"))
    await schedd.match()
    assert [start.lease for start in (await schedd.sync()).start] == [30]


@with_schedd()
async def test_a_running_attempt_that_its_startd_no_longer_lists_is_lost(schedd):
    await schedd.submit(job())
    await schedd.run()
    schedd.attempts.clear()
    await schedd.sync()
    assert await schedd.values("JobStatus") == [1]


@with_schedd()
async def test_demand_is_paged_by_size(schedd):
    hosts = "h" * 100_000
    await schedd.submit(job(f'requirements = Machine != "{hosts}"', "request_memory = 1$(Process)", count=40))
    pages = [page async for page in schedd.schedd.demand(DemandRequest())]
    assert sum(len(page.autoclusters) for page in pages) == 40
    assert max(page.ByteSize() for page in pages) < 2 << 20


@with_schedd()
async def test_a_class_does_not_grow_as_its_jobs_are_looked_at_again(schedd):
    await schedd.submit(job(count=50))
    for turn in range(10):
        await schedd.schedd.edit(EditRequest(constraint="ProcId > 0", values=Ad(json=f'{{"Turn": {turn}}}')))
        await schedd.demand()
    (only,) = schedd.services["schedd"].schedd._journal.state.queue.idle.autoclusters.values()
    assert only.size == 50
    assert len(only._keys) < 200


@with_schedd()
async def test_a_queue_from_a_backup_does_not_take_a_later_attempt_for_its_own(schedd):
    await schedd.submit(job())
    schedd.attempts[1] = 0
    await schedd.match()
    reply = await schedd.sync()
    assert [(stop.attempt, stop.hard) for stop in reply.stop] == [(1, True)]
    assert [start.attempt != 1 for start in reply.start] == [True]
