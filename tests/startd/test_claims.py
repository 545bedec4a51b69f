"""Slots, their ads, and the claims on them."""

import gc
import time
import weakref

import pytest

from condorlet.classad import ClassAd, decode, parse
from condorlet.errors import InputError
from condorlet.model.resources import consumption
from condorlet.proto import claims_pb2 as pb
from support.startd import CLUSTER, EPOCH, node_config, on_node

STATIC = "SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\n"


@on_node("MACHINE_RESOURCE_lic = 3\nMACHINE_RESOURCE_ids = a, b, c")
async def test_a_dynamic_slot_is_carved_and_given_back(rig):
    run = await rig.start(RequestMemory=1000, RequestLic=0.5, RequestIds=2)
    accepted = await run.hears("accepted")
    assert accepted.slot == "slot1_1@node1"
    assert accepted.provisioned == {"Cpus": 1, "Memory": 1024, "Disk": 1024, "ids": 2, "lic": 0.5}
    assert decode(accepted.recorded.json)["Assignedids"] == "a,b"
    await rig.shows("slot1", 'Cpus == 3 && Memory == 3072 && lic == 2.5 && AssignedIds == "a,b,c"')
    await rig.shows("slot1", 'size(AvailableIds) == 1 && AvailableIds[0].Id == "c"')
    await rig.shows("slot1", "TotalSlotMemory == 4096 && NumDynamicSlots == 1 && ChildMemory[0] == 1024")
    child = await rig.shows("slot1_1", 'DynamicSlot && Activity == "Busy" && RemoteUser == "ann@test"')
    assert (child["PublicClaimId"], child["SlotID"], child["JobId"]) == (run.claim, 1, "1.1")
    assert "PartitionableSlot" not in child

    run.process.exit()
    assert not (await run.ended()).claim_closed
    await rig.order(release=[run.claim])
    await rig.shows("slot1", "Memory == 4096 && lic =?= 3 && size(AvailableIds) == 3")
    assert "slot1_1@node1" not in rig.ads
    assert not rig.requests[-1].claims


@on_node("RANK = TARGET.Worth")
async def test_a_partitionable_slot_follows_its_children_from_job_to_job(rig):
    run = await rig.start(Worth=3)
    await rig.shows("slot1", 'ChildActivity[0] == "Busy" && ChildCurrentRank[0] == 3')
    run.process.exit()
    await run.ended()
    await rig.shows("slot1", 'ChildActivity[0] == "Idle" && ChildRemoteUser[0] == "ann@test"')
    await rig.start(reuse=run, Worth=5)
    await rig.shows("slot1", 'ChildActivity[0] == "Busy" && ChildCurrentRank[0] == 5')


@on_node("MEMORY = 1000\nMODIFY_REQUEST_EXPR_REQUESTCPUS = quantize(RequestCpus, {3})")
async def test_requests_are_all_rounded_or_none_is(rig):
    slot = await rig.shows("slot1")
    for memory, expected in ((100, (3, 128)), (990, (1, 990))):
        wanted = consumption(ClassAd(CLUSTER | {"RequestMemory": memory}), slot, 0)
        assert (wanted["Cpus"], wanted["Memory"]) == expected


@on_node("MACHINE_RESOURCE_GPUs = CUDA0, CUDA1\nSTARTD_ATTRS = GPUs_CUDA1\nGPUs_CUDA1 = [Capability = 8.0]")
async def test_a_job_gets_a_gpu_with_the_properties_that_it_requires(rig):
    wants = {"RequestGPUs": 1, "RequireGPUs": parse("Capability >= 7")}
    wants["Requirements"] = parse("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs")
    run = await rig.start(**wants)
    await run.hears("started")
    assert run.process.command.environment["CUDA_VISIBLE_DEVICES"] == "1"
    assert "GPUs" in (await (await rig.start(**wants)).hears("refused")).reason


@on_node("MACHINE_RESOURCE_ids = a, a, b")
async def test_a_name_listed_twice_is_handed_out_twice(rig):
    first, second = await rig.start(RequestIds=1), await rig.start(RequestIds=1)
    await rig.shows("slot1", 'size(AvailableIds) == 1 && AvailableIds[0].Id == "b"')
    await rig.order(release=[first.claim])
    await rig.shows("slot1", 'size(AvailableIds) == 2 && AvailableIds[0].Id == "a"')
    assert second.process.command.environment["_CONDOR_Assignedids"] == "a"


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"RequestCpus": 5}, "needs 5 Cpus"),
        ({"RequestMemory": "much"}, "not an amount"),
        ({"Banned": True}, "Requirements of slot1@node1"),
        ({"Requirements": parse("TARGET.HasWings")}, "job's Requirements"),
        ({"slot": "slot7"}, "no slot slot7"),
    ],
)
@on_node("START = TARGET.Banned =!= true")
async def test_a_job_that_does_not_match_is_refused(rig, job, reason):
    run = await rig.start(**job)
    assert reason in (await run.hears("refused")).reason
    assert run.kinds == ["refused"]
    assert not rig.requests[-1].claims


@on_node(STATIC)
async def test_a_static_slot_takes_one_claim_at_a_time(rig):
    first = await rig.start("slot2")
    assert (await first.hears("accepted")).provisioned["Memory"] == 2048
    assert "already claimed" in (await (await rig.start("slot2")).hears("refused")).reason
    await rig.order(release=[first.claim])
    free = await rig.shows("slot2", 'State == "Unclaimed" && CurrentRank == 0')
    assert not {"RemoteUser", "JobId", "PublicClaimId", "MemoryUsage"} & set(free)


@on_node()
async def test_a_claim_is_reused_only_by_a_job_that_fits_its_slot(rig):
    first = await rig.start()
    first.process.exit()
    await first.ended()
    second = await rig.start(reuse=first)
    assert first.reports[0].accepted.HasField("slot_ad")
    assert not (await second.hears("accepted")).HasField("slot_ad")
    second.process.exit()
    await second.ended()
    await (await rig.start(reuse=first, RequestMemory=256)).hears("refused")
    await rig.shows("slot1", "Memory == 4096")
    assert "gone" in (await (await rig.start(reuse=first)).hears("refused")).reason


@on_node("CLAIM_WORKLIFE = 100")
async def test_an_old_claim_ends_with_its_job(rig):
    run = await rig.start()
    await rig.advance(100)
    assert "ended" not in run.kinds
    run.process.exit()
    assert (await run.ended()).claim_closed


@on_node(
    STATIC
    + """
Colour = "red"
SLOT2_Colour = "blue"
Index = 7
STARTD_ATTRS = Colour, Missing
SLOT2_STARTD_ATTRS = Index
SLOT_TYPE_1_START = TARGET.Tier > 1
SLOT1_START = true
STARTD_JOB_ATTRS = Tier
"""
)
async def test_knobs_apply_by_slot_and_by_type(rig):
    await rig.shows("slot1", 'Colour == "red" && Index =?= undefined && Start')
    await rig.shows("slot2", 'Colour == "blue" && Index == 7')
    await (await rig.start("slot2", Tier=1)).hears("refused")
    await rig.start("slot2", Tier=2, submitter="physics.ann@test")
    await rig.shows("slot2", 'Tier == 2 && AccountingGroup == "physics.ann@test"')


@on_node()
async def test_the_clock_attributes_follow_pool_time(rig):
    slot, later = await rig.shows("slot1"), EPOCH + 100_000
    local = time.localtime(later)
    assert slot.evaluate("ClockMin", now=later) == local.tm_hour * 60 + local.tm_min
    assert slot.evaluate("ClockDay", now=later) == (local.tm_wday + 1) % 7


@on_node()
async def test_values_from_the_slot_reach_the_arguments_and_are_recorded(rig):
    run = await rig.start(Args="$$(Memory) $$([TARGET.Cpus + 1])")
    assert decode((await run.hears("accepted")).recorded.json)["MATCH_Memory"] == 128
    assert run.process.command.argv == ["/bin/true", "128", "2"]
    failed = (await (await rig.start(Args="$$(Nope)")).ended()).failed
    assert (failed.code, failed.reason) == (0, "Cannot expand $$ expression (Nope).")


@on_node()
async def test_a_reconfig_changes_policy_and_attributes_but_no_size(rig):
    run = await rig.start()
    with pytest.raises(InputError):
        rig.startd.reconfigure(node_config("STARTD_ATTRS = A\nA = 1\nSTART = ("))
    rig.startd.reconfigure(node_config("MEMORY = 999\nSTARTD_ATTRS = B\nB = 2\nPREEMPT = true"))
    await rig.shows("slot1_1", "B == 2 && A =?= undefined && TotalMemory == 4096")
    await rig.advance(1)
    assert run.process.signals == [15]


@on_node()
async def test_a_checkpoint_exit_restarts_the_job_in_place(rig):
    run = await rig.start(SuccessCheckpointExitCode=85, WantFTOnCheckpoint=True)
    run.process.exit(code=85)
    await run.hears("checkpointed")
    assert run.process.runs == 2
    assert run.process.command.append
    run.process.exit(code=3)
    assert (await run.ended()).exited == pb.Exit(code=3)
    assert run.kinds == ["accepted", "started", "checkpointed", "ended"]


@on_node()
async def test_an_ended_attempt_is_freed_without_a_garbage_collection(rig):
    run = await rig.start()
    attempt = weakref.ref(run.process.listener)
    del run.process.listener
    gc.disable()
    try:
        run.process.exit()
        await run.ended()
        assert attempt() is None
    finally:
        gc.enable()
