"""A job's attributes appear when HTCondor 25.14 sets them, with true values."""

import pytest

from condorlet import testing
from condorlet.classad import UNDEFINED, decode
from condorlet.proto.claims_pb2 import (
    Accepted,
    Checkpointed,
    Exit,
    Interruption,
    Resumed,
    Started,
    Suspended,
    Transfer,
    Usage,
)
from support.schedd import START, job, with_schedd

TIMES = "ActivationSetupDuration ActivationExecutionDuration ActivationTeardownDuration ActivationDuration"


async def place(schedd):
    if not schedd.attempts:
        await schedd.match()
        await schedd.sync()
    await schedd.sync(schedd.accepted())


async def transfer(schedd, seconds, *, output, files=2, size=100):
    await schedd.sync(schedd.report(transfer=Transfer(output=output)))
    await schedd.advance(seconds)
    await schedd.sync(schedd.report(transfer=Transfer(output=output, finished=True, files=files, size=size)))


@with_schedd()
async def test_each_stage_of_a_run_has_its_duration(schedd):
    await schedd.submit(job())
    await schedd.advance(7)
    await place(schedd)
    await transfer(schedd, 3, output=False)
    await schedd.sync(schedd.report(started=Started()))
    assert await schedd.values(f"InitialWaitDuration {TIMES}") == [7, 3, *[UNDEFINED] * 3]
    assert await schedd.values("TransferInFinished JobCurrentStartTransferInputDate") == [
        START + 10,
        UNDEFINED,
    ]
    await schedd.advance(60)
    await transfer(schedd, 5, output=True)
    await schedd.exit(0)
    assert await schedd.values(TIMES) == [3, 60, 5, 68]
    dates = "JobCurrentStartTransferInputDate JobCurrentStartTransferOutputDate JobFinishedHookDone"
    assert await schedd.values(dates) == [START + 7, START + 70, START + 75]
    assert await schedd.values("TransferringInput TransferQueued ToE") == [UNDEFINED] * 3


@with_schedd()
async def test_transfer_statistics_have_the_last_run_and_the_total(schedd):
    await schedd.submit(job("max_retries = 1", "transfer_input_files = job.log"))
    for size in (100, 30):
        await place(schedd)
        await transfer(schedd, 1, output=False, size=size)
        await schedd.sync(schedd.report(started=Started()))
        await schedd.restart()
        await schedd.exit(1)
    ad = await schedd.job()
    assert dict(ad["TransferInputStats"].items()) == {
        "CedarFilesCountLastRun": 2,
        "CedarFilesCountTotal": 4,
        "CedarSizeBytesLastRun": 30,
        "CedarSizeBytesTotal": 130,
    }
    assert (len(ad["TransferOutputStats"]), ad["TransferInputFileCounts"]["CEDAR"]) == (0, 2)
    assert await schedd.values("InitialWaitDuration TotalJobReconnectAttempts") == [0, 2]


@with_schedd()
async def test_a_failure_before_execution_is_counted_apart_even_in_the_second_of_an_earlier_run(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.end(evicted=Interruption(code=1011))
    assert await schedd.values("NumVacates NumVacatesPreExecution VacateReasonCode") == [1, UNDEFINED, 1011]
    await place(schedd)
    assert await schedd.values("VacateReasonCode") == [UNDEFINED]
    await schedd.end(failed=Interruption(code=13))
    assert await schedd.values("NumVacates NumVacatesPreExecution") == [2, 1]
    tally = (await schedd.job())["NumVacatesByReasonPreExecution"]
    assert dict(tally.items()) == {"TransferInputError": 1, "TransferInputErrorCedar": 1}


@with_schedd()
async def test_a_job_that_lacks_a_match_time_value_was_never_placed(schedd):
    await schedd.submit(job())
    await schedd.match()
    await schedd.sync()
    await schedd.sync(schedd.report(accepted=Accepted(slot="slot1@node1", unfit=True)))
    await schedd.end(failed=Interruption(reason="Cannot expand"))
    names = "JobStatus LastJobStatus NumSystemHolds NumShadowStarts NumVacates"
    assert (await schedd.values(names), schedd.events()) == ([5, 1, 1, UNDEFINED, UNDEFINED], "000 012")


@pytest.mark.parametrize("in_site_rule", [False, True])
def test_the_first_match_is_known_to_the_clusters_idle_jobs(tmp_path, in_site_rule):
    rule = "JobStatus == 1 && time() - FirstJobMatchDate > 100"

    @with_schedd(f"SYSTEM_PERIODIC_HOLD = {rule}" * in_site_rule)
    async def play(schedd):
        await schedd.submit(job(f"periodic_hold = {rule}" * (not in_site_rule), count=2))
        await schedd.advance(5)
        await schedd.run()
        await schedd.advance(101)
        assert await schedd.values("JobStatus", proc=1) == [5]
        await schedd.restart()
        assert await schedd.values("FirstJobMatchDate", proc=1) == [START + 5]

    play(tmp_path)


@with_schedd()
async def test_slots_that_read_the_first_match_are_shown_it(schedd):
    await schedd.submit(job(count=3))
    await schedd.demand("firstjobmatchdate")
    await schedd.run()
    (waiting,) = (await schedd.demand("firstjobmatchdate")).autoclusters
    assert (waiting.idle, decode(waiting.ad.json)["FirstJobMatchDate"]) == (2, START)


@with_schedd()
async def test_a_quiet_jobs_lease_counts_as_renewed(schedd):
    await schedd.submit(job("periodic_hold = time() - LastJobLeaseRenewal > 600"))
    await schedd.run()
    await schedd.advance(5000)
    assert await schedd.values("JobStatus LastJobLeaseRenewal") == [2, START + 5000]


@with_schedd()
async def test_time_up_to_a_checkpoint_is_committed_though_the_run_is_lost(schedd):
    await schedd.submit(job("checkpoint_exit_code = 85"))
    await schedd.run()
    await schedd.sync(schedd.report(suspended=Suspended()))
    await schedd.advance(10)
    await schedd.sync(schedd.report(resumed=Resumed()))
    await schedd.advance(30)
    await schedd.sync(schedd.report(checkpointed=Checkpointed()))
    await schedd.advance(25)
    await schedd.end(evicted=Interruption(code=1011))
    names = "CheckpointNumber ExitCode CommittedTime CommittedSuspensionTime RemoteWallClockTime"
    assert await schedd.values(names) == [0, 85, 40, 10, 65]


@with_schedd()
async def test_a_rule_that_stops_a_running_job_is_not_its_vacate_reason(schedd):
    await schedd.submit(job("periodic_hold = MemoryUsage > 1"))
    await schedd.run()
    await schedd.sync(schedd.report(usage=Usage(resident_kib=4096, blocks_written=10)))
    await schedd.end(evicted=Interruption(), process=Exit(signal=15))
    names = "HoldReasonCode VacateReasonCode ExitReason BlockWriteKbytes"
    assert await schedd.values(names) == [3, 1009, "died on signal 15 (Terminated)", 5]


@with_schedd("SYSTEM_JOB_MACHINE_ATTRS = Memory")
async def test_the_sites_machine_attributes_replace_the_default_ones(schedd):
    await schedd.submit(job())
    await schedd.run()
    assert await schedd.values("MachineAttrMemory0 MachineAttrCpus0") == [2048, UNDEFINED]


@pytest.mark.parametrize(("universe", "shadows"), [("local", 1), ("scheduler", None)])
def test_a_job_beside_the_schedd_has_nothing_of_a_slot(condor_pool, universe, shadows):
    (done,) = condor_pool.submit({"executable": "x", "universe": universe}, outcomes=[testing.Exit(0)])
    done.wait()
    of_a_slot = {"LastRemoteHost", "NumJobMatches", "MemoryProvisioned", "ActivationDuration", "BytesSent"}
    assert (of_a_slot & set(done.ad), done.ad.get("NumShadowStarts")) == (set(), shadows)


def test_a_local_job_that_is_held_for_its_exit_keeps_no_exit_code(condor_pool):
    rules = {"on_exit_hold": "ExitCode == 3", "on_exit_hold_subcode": "ExitCode"}
    (held,) = condor_pool.submit(
        {"executable": "x", "universe": "local", **rules}, outcomes=[testing.Exit(3)]
    )
    condor_pool.advance(seconds=1)
    assert (held.ad["HoldReasonSubCode"], "ExitCode" in held.ad) == (3, False)


@pytest.mark.parametrize("rule", ["periodic_hold", "on_exit_hold"])
def test_a_running_jobs_rules_read_the_request_that_it_was_matched_with(condor_pool, rule):
    commands = {"executable": "x", "request_memory": "200 * (NumJobStarts + 1)"}
    commands |= {rule: "NumJobStarts == 1", f"{rule}_subcode": "RequestMemory"}
    (held,) = condor_pool.submit(commands, outcomes=[testing.Runs(seconds=5)])
    condor_pool.advance(seconds=10)
    assert (held.ad["HoldReasonSubCode"], held.ad["RequestMemory"]) == (200, 400)
