"""The machine's policy, on a clock that moves only when told."""

import math
import signal

import pytest

from condorlet.classad import ClassAd, encode
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.startd_pb2 import DrainRequest, VacateRequest
from condorlet.startd.site.plugins import rules_from
from condorlet.startd.slots import layout, settings
from condorlet.startd.slots.policy import Activation, PolicyCheck, signal_number
from condorlet.startd.slots.states import MOVES, Phase
from condorlet.startd.starter.messages import Measurement
from support.startd import EPOCH, MACHINE, node_config, on_node

MIB = 1024


def review(text, now):
    config = node_config(text)
    read = settings.read(config, layout.plan(config, MACHINE).slots[0], [], "", rules_from(config, None))
    return PolicyCheck("node1", read, ClassAd({"JobStart": 0}, read.attributes), now, tick=now + 1)


@pytest.mark.parametrize(
    ("policy", "again"),
    [
        ("", math.inf),
        ("PREEMPT = TARGET.Fragile", math.inf),
        ("PREEMPT = time() - JobStart > 3600", 3601),
        ("PREEMPT = random() > 2", 11),
    ],
)
def test_a_policy_is_looked_at_again_only_when_it_could_have_changed(policy, again):
    look = review(policy, now=10)
    assert look.transition(Phase.BUSY, Activation(ClassAd(), began=0, started=True), None) is None
    assert look.again == again


def test_every_phase_can_be_reached_and_left():
    assert set(MOVES) == set(Phase) == {phase for ways in MOVES.values() for phase in ways}


@pytest.mark.parametrize(
    ("written", "number"), [("SIGUSR1", 10), ("int", 2), (3, 3), (999, None), ("x", None)]
)
def test_a_signal_may_be_named_or_numbered(written, number):
    assert signal_number(ClassAd({"KillSig": written}), "KillSig") == number


@on_node("PREEMPT = time() - JobStart > 60\nMachineMaxVacateTime = 10")
async def test_preempt_signals_the_job_and_kills_it_after_the_vacate_time(rig):
    run = await rig.start(KillSig="SIGUSR1")
    await rig.advance(60)
    assert not run.process.signals
    await rig.advance(10)
    assert run.process.signals == [signal.SIGUSR1]
    await rig.shows("slot1_1", 'State == "Preempting" && Activity == "Vacating"')
    assert "ended" not in run.kinds
    await rig.advance(1)
    ended = await run.ended()
    assert (ended.evicted.code, ended.process.signal) == (Reason.StartdPreemptExpression, 9)
    assert (ended.evicted.cause.rule, ended.evicted.cause.values["JobStart"]) == ("PREEMPT", str(int(EPOCH)))
    assert ended.claim_closed


@pytest.mark.parametrize(
    ("job", "signalled", "killed"),
    [
        ({}, 90, 100),
        ({"MaxJobRetirementTime": 50}, 40, 50),
        ({"MaxJobRetirementTime": 500}, 90, 100),
        ({"JobMaxVacateTime": 4}, 96, 100),
        ({"JobMaxVacateTime": 30}, 70, 100),
        ({"JobMaxVacateTime": 30, "MaxJobRetirementTime": 0}, 1, 11),
    ],
)
@on_node("PREEMPT = true\nMaxJobRetirementTime = 100\nMachineMaxVacateTime = 10")
async def test_vacating_is_timed_to_end_with_the_retirement(rig, job, signalled, killed):
    run = await rig.start(**job)
    await rig.advance(signalled - 0.5)
    assert not run.process.signals
    await rig.advance(0.5)
    assert run.process.signals == [signal.SIGTERM]
    await rig.advance(killed - signalled - 0.5)
    assert "ended" not in run.kinds
    await rig.advance(0.5)
    assert (await run.ended()).HasField("evicted")


@on_node("PREEMPT = true\nMaxJobRetirementTime = 1000")
async def test_a_job_that_finishes_in_retirement_has_finished(rig):
    run = await rig.start()
    await rig.advance(5)
    await rig.shows("slot1_1", 'Activity == "Retiring" && RetirementTimeRemaining == 995')
    run.process.exit()
    ended = await run.ended()
    assert ended.HasField("exited")
    assert ended.claim_closed


@on_node("PREEMPT = true\nWANT_VACATE = TARGET.Polite\nKILL = time() - EnteredCurrentActivity >= 5")
async def test_want_vacate_and_kill_cut_the_vacate_time_short(rig):
    polite, other = await rig.start(Polite=True), await rig.start()
    await rig.advance(5)
    assert (other.process.signals, other.kinds[-1]) == ([], "ended")
    assert (polite.process.signals, polite.kinds[-1]) == ([signal.SIGTERM], "started")
    await rig.advance(1)
    await polite.ended()


@on_node("PREEMPT = true")
async def test_a_job_that_exits_cleanly_on_its_signal_is_still_evicted(rig):
    run = await rig.start()
    await rig.advance(1)
    run.process.exit(code=0)
    assert (await run.ended()).HasField("evicted")


@on_node("""
    WANT_SUSPEND = true
    SUSPEND = TotalJobRunTime >= 10 && TotalJobSuspendTime =?= undefined
    CONTINUE = time() - EnteredCurrentActivity >= 20
""")
async def test_a_job_is_suspended_and_resumed(rig):
    run = await rig.start()
    await rig.advance(29)
    assert run.process.is_suspended
    assert (await run.hears("suspended")).cause.rule == "SUSPEND"
    await rig.shows("slot1_1", 'Activity == "Suspended" && TotalJobRunTime == 10')
    await rig.advance(100)
    assert not run.process.is_suspended
    assert run.kinds == ["accepted", "started", "suspended", "resumed"]
    await rig.shows("slot1_1", "TotalJobSuspendTime == 20 && TotalJobRunTime == 109")


@on_node("WANT_SUSPEND = true\nSUSPEND = time() - JobStart > 9\nCONTINUE = false\nPREEMPT = true")
async def test_a_machine_that_wants_to_suspend_preempts_only_from_suspension(rig):
    run = await rig.start()
    await rig.advance(9)
    assert not run.process.signals
    await rig.advance(1)
    assert run.kinds[2:] == ["suspended", "resumed"]
    assert run.process.signals == [signal.SIGTERM]


@on_node("WANT_SUSPEND = true\nSUSPEND = true\nCONTINUE = true")
async def test_rules_that_undo_each_other_take_turns_each_second(rig):
    run = await rig.start()
    await rig.advance(3)
    assert run.kinds[2:] == ["suspended", "resumed", "suspended"]


@on_node("CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded")
async def test_the_memory_template_holds_on_this_attempts_usage_only(rig):
    run = await rig.start(MemoryUsage=4000)
    await rig.advance(5)
    run.process.listener.used(Measurement(resident_kib=128 * MIB))
    assert not run.process.signals
    run.process.listener.used(Measurement(resident_kib=128 * MIB + 1))
    assert run.process.signals == [signal.SIGTERM]
    run.process.exit(signal=15)
    failed = (await run.ended()).failed
    assert (failed.code, failed.subcode, failed.cause.values["MemoryUsage"]) == (21, 102, "129")
    assert failed.reason == "Error from slot1_1@node1: memory usage exceeded request_memory"


@on_node("use POLICY : Hold_If_Disk_Exceeded\nWANT_VACATE = false")
async def test_the_disk_template_holds(rig):
    run = await rig.start()
    run.process.listener.used_disk(1025)
    await rig.advance(1)
    failed = (await run.ended()).failed
    assert (failed.code, failed.subcode) == (21, 104)


@on_node("STARTD_ENFORCE_DISK_LIMITS = true\nMaxJobRetirementTime = 1000")
async def test_overuse_kills_at_once_and_holds_with_the_true_figure_as_the_cause(rig):
    memory, disk = await rig.start(), await rig.start()
    memory.process.listener.used(Measurement(resident_kib=300 * MIB))
    disk.process.listener.used_disk(5000)
    for run, subcode, numbers in ((memory, 102, ("128", "300")), (disk, 104, ("1024", "5000"))):
        failed = (await run.ended()).failed
        assert (failed.code, failed.subcode) == (34, subcode)
        assert set(failed.cause.values.values()) == set(numbers)


@on_node("CGROUP_MEMORY_LIMIT_POLICY = none")
async def test_with_the_limits_off_usage_is_only_reported(rig):
    run = await rig.start()
    run.process.listener.used(Measurement(resident_kib=300 * MIB))
    run.process.listener.used_disk(5000)
    await rig.order()
    usage = run.reports[-1].usage
    assert (usage.resident_kib, usage.disk_kib) == (300 * MIB, 5000)
    assert "ended" not in run.kinds


@on_node("PREEMPT = TARGET.Doomed")
async def test_policy_sees_an_edit_of_the_running_job(rig):
    run = await rig.start()
    await rig.advance(5)
    await rig.order(refresh=[pb.Refresh(attempt=run.number, ad=Ad(json=encode(ClassAd({"Doomed": True}))))])
    assert run.process.signals == [signal.SIGTERM]


@on_node("WANT_VACATE = false\nMaxJobRetirementTime = 1000")
async def test_a_stop_from_the_schedd_skips_retirement_and_can_be_hardened(rig):
    run = await rig.start()
    removed = Ad(json=encode(ClassAd({"JobStatus": 3, "KillSig": "SIGINT", "RemoveKillSig": "SIGUSR2"})))
    await rig.order(stop=[pb.Stop(attempt=run.number)], refresh=[pb.Refresh(attempt=run.number, ad=removed)])
    await rig.order(stop=[pb.Stop(attempt=run.number)])
    assert run.process.signals == [signal.SIGUSR2]
    await rig.order(stop=[pb.Stop(attempt=run.number, hard=True)])
    assert (await run.ended()).HasField("evicted")


@on_node()
async def test_a_job_that_the_schedd_holds_gets_its_remove_kill_sig_too(rig):
    run = await rig.start()
    held = Ad(json=encode(ClassAd({"JobStatus": 5, "HoldKillSig": "SIGHUP", "RemoveKillSig": "SIGUSR2"})))
    await rig.order(stop=[pb.Stop(attempt=run.number)], refresh=[pb.Refresh(attempt=run.number, ad=held)])
    assert run.process.signals == [signal.SIGUSR2]


@on_node("IS_OWNER = time() - DaemonStartTime < 3600")
async def test_a_slot_in_its_owners_use_takes_no_job(rig):
    await rig.shows("slot1", 'State == "Owner" && !Requirements')
    await (await rig.start()).hears("refused")
    await rig.advance(3600)
    await rig.shows("slot1", 'State == "Unclaimed"')
    await (await rig.start()).hears("started")


@on_node()
async def test_vacate_ends_the_named_slots_claim(rig):
    first, second = await rig.start(), await rig.start()
    await rig.startd.vacate(VacateRequest(slot="slot1_2@node1", fast=True))
    assert (await second.ended()).evicted.code == Reason.StartdVacateCommand
    assert not first.process.signals
    await rig.startd.vacate(VacateRequest())
    assert first.process.signals == [signal.SIGTERM]
    with pytest.raises(CondorletError, match="no slot slot9"):
        await rig.startd.vacate(VacateRequest(slot="slot9@node1"))


@on_node("MaxJobRetirementTime = 1000")
async def test_a_drain_can_be_cancelled_while_jobs_retire(rig):
    run = await rig.start()
    await rig.startd.drain(DrainRequest(reason="new fan"))
    await rig.shows("slot1", 'State == "Drained" && Activity == "Retiring" && DrainReason == "new fan"')
    await rig.shows("slot1_1", 'Activity == "Retiring" && !Requirements')
    assert "draining" in (await (await rig.start()).hears("refused")).reason
    await rig.startd.cancel_drain(Empty())
    await rig.shows("slot1_1", 'Activity == "Busy" && Draining =?= undefined')
    await rig.advance(5000)
    assert not run.process.signals


@pytest.mark.parametrize(("resume", "state"), [(False, "Drained"), (True, "Unclaimed")])
@on_node("MaxJobRetirementTime = 1000")
async def test_a_quick_drain_skips_retirement(rig, resume, state):
    run = await rig.start()
    await rig.startd.drain(DrainRequest(speed=DrainRequest.QUICK, resume_on_completion=resume))
    assert run.process.signals == [signal.SIGTERM]
    run.process.exit()
    assert (await run.ended()).evicted.code == Reason.StartdDraining
    await rig.shows("slot1", f'State == "{state}" && Activity == "Idle" && Cpus == 4')


@on_node("MaxJobRetirementTime = 1000")
async def test_stopping_evicts_reports_and_withdraws_the_ads(rig):
    run = await rig.start()
    await rig.startd.stop()
    assert run.process.signals == [signal.SIGTERM]
    assert run.reports[-1].ended.evicted.code == Reason.StartdShutdown
    assert not rig.ads
