"""One claim taking the place of others."""

import random
import signal

from condorlet.lang.codes import Reason
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.startd_pb2 import DrainRequest
from support.startd import on_node

TIERS = "RANK = TARGET.Tier\nMachineMaxVacateTime = 10\n"
STATIC = TIERS + "NUM_SLOTS_TYPE_1 = 1\n"
RETIREMENT = "MaxJobRetirementTime = 100\n"


@on_node(STATIC + RETIREMENT)
async def test_a_preempting_claim_waits_out_the_victims_retirement(rig):
    victim = await rig.start()
    preempting = await rig.start(preempts=[victim], Tier=5)
    await rig.shows("slot1", 'Activity == "Retiring" && PreemptingRank == 5 && PreemptingUser == "ann@test"')
    await rig.advance(99)
    assert preempting.claim in rig.requests[-1].claims
    assert preempting.number in rig.requests[-1].attempts
    assert not preempting.reports
    await rig.advance(1)
    evicted = (await victim.ended()).evicted
    assert (evicted.code, evicted.cause.daemon) == (Reason.StartdPreemptingClaimRank, "negotiator")
    await preempting.hears("started")
    await rig.shows("slot1", "CurrentRank == 5 && PreemptingRank =?= undefined")


@on_node(STATIC)
async def test_a_lower_rank_cannot_preempt_and_an_equal_one_is_a_matter_of_priority(rig):
    victim = await rig.start(Tier=5)
    assert "ranks" in (await (await rig.start(preempts=[victim], Tier=4)).hears("refused")).reason
    assert not victim.process.signals
    await rig.start(preempts=[victim], Tier=5)
    victim.process.exit()
    assert (await victim.ended()).evicted.code == Reason.StartdPreemptingClaimUserPrio


@on_node(TIERS + "MACHINE_RESOURCE_ids = a, b, c")
async def test_what_victims_free_is_kept_for_the_preempting_claim(rig):
    first, second = await rig.start(RequestIds=1), await rig.start(RequestIds=1)
    preempting = await rig.start(preempts=[first, second], RequestCpus=3, RequestIds=3, Tier=1)
    await rig.shows("slot1", "Cpus == 1 && ids == 0")
    first.process.exit()
    await first.ended()
    await (await rig.start(RequestCpus=2)).hears("refused")
    await (await rig.start(RequestCpus=1)).hears("started")
    second.process.exit()
    await preempting.hears("started")
    assert preempting.process.command.environment["_CONDOR_Assignedids"] == "a,b,c"
    await rig.shows("slot1", "Cpus == 0 && NumDynamicSlots == 2")


@on_node(TIERS)
async def test_nobody_is_evicted_for_a_job_that_would_not_fit_anyway(rig):
    victim, _ = await rig.start(), await rig.start()
    await (await rig.start(preempts=[victim], RequestCpus=4, Tier=1)).hears("refused")
    assert not victim.process.signals


@on_node(TIERS)
async def test_a_victim_with_no_job_gives_way_at_once(rig):
    victim = await rig.start(RequestCpus=4)
    victim.process.exit()
    await victim.ended()
    await (await rig.start(preempts=[victim], Tier=1)).hears("started")
    assert victim.claim not in rig.requests[-1].claims


@on_node(TIERS + RETIREMENT)
async def test_stopping_a_preempting_claim_spares_victims_that_were_not_yet_signalled(rig):
    patient, hasty = await rig.start(), await rig.start(MaxJobRetirementTime=0)
    preempting = await rig.start(preempts=[patient, hasty], RequestCpus=4, Tier=1)
    await rig.order(stop=[pb.Stop(attempt=preempting.number)])
    assert preempting.kinds == ["refused"]
    await rig.shows("slot1", "Cpus == 2")
    await rig.shows("slot1_1", 'Activity == "Busy" && PreemptingRank =?= undefined')
    await rig.advance(1000)
    assert (patient.process.signals, hasty.process.signals) == ([], [signal.SIGTERM])
    await hasty.ended()


@on_node(STATIC + RETIREMENT)
async def test_a_waiting_preempting_claim_gives_way_only_to_a_claim_that_names_it(rig):
    victim = await rig.start()
    first = await rig.start(preempts=[victim], Tier=1)
    assert "waiting" in (await (await rig.start(preempts=[victim], Tier=2)).hears("refused")).reason
    best = await rig.start(preempts=[first], Tier=3)
    await first.hears("refused")
    await rig.advance(100)
    await best.hears("started")


@on_node(TIERS + "MaxJobRetirementTime = 30\nMACHINE_RESOURCE_ids = a, b, c\nNUM_CPUS = 6")
async def test_no_order_of_events_overcommits_a_slot_or_leaks_from_it(rig):
    dice = random.Random(1)
    for step in range(150):
        live = [run for run in rig.runs.values() if not {"ended", "refused"} & set(run.kinds)]
        running = [run for run in live if "started" in run.kinds]
        roll = dice.random()
        if roll < 0.5 or not running:
            victims = dice.sample(live, min(len(live), dice.randrange(3)))
            asks = {"RequestCpus": dice.randint(1, 3), "RequestIds": dice.randrange(3)}
            rig.place(preempts=victims, Tier=step + dice.randrange(3), **asks)
        elif roll < 0.65:
            dice.choice(running).process.exit()
        elif roll < 0.8:
            idle = [run.claim for run in rig.runs.values() if "ended" in run.kinds]
            await rig.order(release=[*idle, dice.choice(live).claim])
        elif roll < 0.83:
            await rig.startd.drain(DrainRequest())
            await rig.startd.cancel_drain(Empty())
        await rig.advance(dice.randrange(15))
        running = [run for run in rig.runs.values() if "started" in run.kinds and "ended" not in run.kinds]
        assert sum(run.reports[0].accepted.provisioned["Cpus"] for run in running) <= 6
        ids = "".join(run.process.command.environment.get("_CONDOR_Assignedids", "") for run in running)
        assert all(ids.count(name) <= 1 for name in "abc")
    await rig.order(release=[run.claim for run in rig.runs.values()])
    await rig.shows("slot1", "Cpus == 6 && Memory == 4096 && size(AvailableIds) == 3 && NumDynamicSlots == 0")
    assert all(run.kinds == ["refused"] or run.kinds[-1] == "ended" for run in rig.runs.values())
    assert sum(run.reports[-1].ended.evicted.cause.rule == "RANK" for run in rig.runs.values()) > 5
