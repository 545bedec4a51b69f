"""The bound on what each person's ads and events take of the head."""

import pytest

from condorlet.proto.internal.spool_pb2 import ShadowSubmit
from condorlet.proto.schedd_pb2 import ActRequest, Selection
from condorlet.runtime.rpc.callers import calling_as
from condorlet.runtime.rpc.errors import Refused
from support.people import ANN, BOB
from support.schedd import job, with_schedd

ONE_MB = "CONDORLET_MAX_QUEUE_MB_PER_OWNER = 1"
FULL = "ann's ads and events in the queue would take more than 1 MB"
BULK = "x" * 400_000


@with_schedd(ONE_MB)
async def test_a_full_share_refuses_its_owners_submits_until_jobs_leave(schedd):
    first = await schedd.spool(ANN, Bulk=BULK)
    await schedd.spool(ANN, Bulk=BULK)
    for _ in ("as added up", "as stored"):
        with pytest.raises(Refused, match=FULL):
            await schedd.spool(ANN, Bulk=BULK)
        await schedd.restart()
    await schedd.spool(BOB, Bulk=BULK)
    await schedd.submit(job(f'+Bulk = "{BULK}"', "+Proc = $(Process)", count=3))
    await schedd.act("REMOVE", first)
    await schedd.spool(ANN, Bulk=BULK)


@with_schedd(ONE_MB)
async def test_each_edit_counts_since_its_event_is_kept(schedd):
    cluster = await schedd.spool(ANN, {"Bulk": BULK * 2 + BULK[:200_000]})
    with calling_as(ANN), pytest.raises(Refused, match=FULL):
        for letter in "ab" * 100:
            await schedd.edit(cluster, Note=f'"{letter * 1000}"')


@with_schedd(ONE_MB)
async def test_an_owners_oldest_history_goes_and_nobody_elses(schedd):
    await schedd.act("REMOVE", await schedd.spool(BOB))
    for _ in range(15):
        await schedd.act("REMOVE", last := await schedd.spool(ANN, Bulk=BULK))
    await schedd.advance(0)
    kept = sorted(ad["ClusterId"] for ad in await schedd.history())
    assert kept == [1, *range(kept[1], last + 1)] and 10 <= len(kept[1:]) <= 12


@with_schedd(ONE_MB)
async def test_jobs_are_held_when_their_events_grow_far_past_the_limit(schedd):
    looping, quiet, others = [await schedd.spool(caller, UserLog="log") for caller in (ANN, ANN, BOB)]
    for _ in range(2000):
        for action in (ActRequest.HOLD, ActRequest.RELEASE):
            request = ActRequest(action=action, selection=Selection(clusters=[looping]), reason="x" * 2000)
            assert [page async for page in schedd.schedd.act(request)]
        if await schedd.values("JobStatus", quiet) == [5]:
            break
    assert "over twice CONDORLET_MAX_QUEUE_MB_PER_OWNER" in (await schedd.values("HoldReason", quiet))[0]
    assert await schedd.values("JobStatus", others) == [1]


@with_schedd(ONE_MB)
async def test_events_that_wait_for_a_shadow_count_after_their_jobs_have_left(schedd):
    shadow, notes = ShadowSubmit(shadow="a", submit="1"), {"UserLog": "log"}
    cluster = await schedd.spool(ANN, notes, shadow)
    for action in (ActRequest.HOLD, ActRequest.RELEASE) * 30 + (ActRequest.REMOVE,):
        request = ActRequest(action=action, selection=Selection(clusters=[cluster]), reason="x" * 2000)
        assert [page async for page in schedd.schedd.act(request)]
    await schedd.restart()
    assert await schedd.queue() == []
    with pytest.raises(Refused, match=FULL):
        await schedd.spool(ANN, Bulk="x" * 1_000_000)
    await schedd.spool(BOB, Bulk="x" * 1_000_000)
