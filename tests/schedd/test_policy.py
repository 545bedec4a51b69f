"""Job policy and the attributes that it reads, on a clock that moves only when told."""

import pytest

from condorlet.classad import UNDEFINED
from condorlet.proto.claims_pb2 import Exit, Interruption, Resumed, Suspended, Usage
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, JobEvent
from support.schedd import START, job, with_schedd

OUT_OF_MEMORY = Interruption(reason="too much", code=34, subcode=102)


@with_schedd()
async def test_a_release_comes_at_the_very_second_that_its_rule_turns_true(schedd):
    await schedd.submit(
        job("on_exit_hold = ExitCode != 0", "periodic_release = time() - EnteredCurrentStatus > 3600")
    )
    await schedd.run()
    await schedd.exit(1)
    assert (await schedd.story(1)).policy_pending
    await schedd.advance(3600)
    assert await schedd.values("JobStatus LastJobStatus") == [5, 2]
    await schedd.advance(1)
    assert await schedd.values("JobStatus HoldReasonCode LastHoldReasonCode") == [1, UNDEFINED, 3]


@with_schedd()
async def test_the_record_has_the_rule_that_fired_and_the_values_it_read(schedd):
    await schedd.submit(job("on_exit_hold = ExitCode > 2", "periodic_release = NumJobStarts < 1"))
    await schedd.run()
    await schedd.exit(7)
    story = await schedd.story(1)
    cause = story.events[-1].cause
    assert (cause.rule, cause.expression, dict(cause.values)) == (
        "OnExitHold",
        "ExitCode > 2",
        {"ExitCode": "7"},
    )
    assert not story.policy_pending


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        (["on_exit_remove = Missing"], [4, UNDEFINED]),
        (["on_exit_remove = 0"], [1, UNDEFINED]),
        (["on_exit_hold = Missing"], [4, UNDEFINED]),
        (["on_exit_hold = 2048", "on_exit_hold_subcode = 5"], [5, 5]),
        (["on_exit_hold = true", "max_retries = 3", "on_exit_hold_subcode = 5"], [5, 5]),
        (["on_exit_hold = true", "periodic_hold = ExitCode == 1", "periodic_hold_subcode = 9"], [5, 9]),
        (["max_retries = 3", "periodic_remove = ExitCode == 1"], [3, UNDEFINED]),
        (["max_retries = 3", "periodic_remove = NumJobCompletions == 1"], [4, UNDEFINED]),
    ],
)
@with_schedd()
async def test_the_first_rule_to_fire_at_an_exit_wins(schedd, lines, outcome):
    await schedd.submit(job(*lines))
    await schedd.run()
    await schedd.exit(1)
    assert await schedd.values("JobStatus HoldReasonSubCode") == outcome


@with_schedd("SYSTEM_PERIODIC_RELEASE = true")
async def test_policy_never_releases_a_hold_made_by_the_user(schedd):
    await schedd.submit(job("periodic_release = true"))
    await schedd.act("HOLD", 1)
    await schedd.advance(3600)
    assert await schedd.values("JobStatus HoldReasonCode") == [5, 1]


@with_schedd()
async def test_a_persons_hold_takes_over_one_that_policy_would_release(schedd):
    await schedd.submit(job("hold = true", "periodic_release = time() - QDate > 60"))
    assert await schedd.act("HOLD", 1) == [ActResult.DONE]
    await schedd.advance(3600)
    assert await schedd.values("JobStatus HoldReasonCode") == [5, 1]


@with_schedd("""
    SYSTEM_PERIODIC_HOLD_NAMES = Big, Old
    SYSTEM_PERIODIC_HOLD_Big = RequestMemory > 9000
    SYSTEM_PERIODIC_HOLD_Old = time() - QDate >= 2 * $(HOUR)
    SYSTEM_PERIODIC_HOLD_Old_REASON = strcat("waited since ", QDate)
    SYSTEM_PERIODIC_HOLD_Old_SUBCODE = 4
    SYSTEM_PERIODIC_HOLD = time() - QDate >= 2 * $(HOUR)
    HOUR = 3600
""")
async def test_named_site_rules_come_before_the_plain_one(schedd):
    await schedd.submit(job())
    await schedd.advance(7200)
    assert await schedd.values("HoldReasonCode HoldReasonSubCode HoldReason") == [
        26,
        4,
        f"waited since {START:.0f}",
    ]


@with_schedd("SYSTEM_MAX_RELEASES = 2")
async def test_system_max_releases_stops_policy_and_one_release_later_people(schedd):
    await schedd.submit(job("on_exit_hold = true", "periodic_release = true"))
    for _ in range(2):
        await schedd.run()
        await schedd.exit(0)
    assert await schedd.act("RELEASE", 1) == [ActResult.DONE]
    await schedd.run()
    await schedd.exit(0)
    assert await schedd.act("RELEASE", 1) == [ActResult.TOO_MANY_RELEASES]
    assert await schedd.values("JobStatus NumHolds NumHoldsByReason.JobPolicy") == [5, 3, 3]


@with_schedd()
async def test_rules_that_undo_each_other_slow_down_instead_of_spinning(schedd):
    await schedd.submit(job("periodic_hold = true", "periodic_release = true"))
    for _ in range(600):
        await schedd.advance(1)
    (holds,) = await schedd.values("NumHolds")
    assert 25 < holds < 40


@with_schedd()
async def test_a_running_jobs_policy_sees_the_present_run_in_its_wall_clock_time(schedd):
    await schedd.submit(job("periodic_remove = RemoteWallClockTime > 100", "max_retries = 1"))
    await schedd.run()
    await schedd.advance(60)
    await schedd.exit(1)
    await schedd.run()
    await schedd.advance(40)
    assert await schedd.values("JobStatus RemoteWallClockTime") == [2, 60]
    await schedd.advance(1)
    await schedd.end(evicted=Interruption())
    assert await schedd.values("JobStatus RemoteWallClockTime CommittedTime") == [3, 101, 0]
    assert schedd.events() == "000 001 004 001 009"


@with_schedd()
async def test_a_watchdog_does_not_mistake_the_last_runs_dates_for_this_ones(schedd):
    await schedd.submit(job("periodic_vacate = time() - JobCurrentStartExecutingDate > 600"))
    await schedd.run()
    await schedd.advance(601)
    assert (await schedd.sync()).stop
    await schedd.end(evicted=Interruption())
    assert await schedd.values("VacateReasonCode NumVacatesByReason.VacateBase") == [1000, 1]
    assert not (await schedd.sync(schedd.accepted())).stop


@pytest.mark.parametrize(("limit", "seconds", "code"), [("job", 90, 46), ("execute", 91, 47)])
@with_schedd()
async def test_allowed_durations_hold_the_job(schedd, limit, seconds, code):
    await schedd.submit(job(f"allowed_{limit}_duration = 90"))
    await schedd.run()
    await schedd.advance(seconds - 1)
    assert await schedd.values("JobStatus") == [2]
    await schedd.advance(1)
    reason = f"The job exceeded allowed {limit} duration of 01:30"
    assert await schedd.values("HoldReasonCode HoldReason") == [code, reason]


@with_schedd()
async def test_usage_is_exact_while_running_then_rounded_and_a_peak_over_all_runs(schedd):
    await schedd.submit(job("+MemoryUsage = 400", "max_retries = 1"))
    await schedd.run()
    await schedd.sync(schedd.report(usage=Usage(resident_kib=310 * 1024, user_cpu=2)))
    assert await schedd.values("MemoryUsage RemoteUserCpu") == [310, 2]
    await schedd.exit(1)
    await schedd.run()
    await schedd.end(exited=Exit(code=0), usage=Usage(resident_kib=1024, user_cpu=3))
    assert await schedd.values("ResidentSetSize MemoryUsage RemoteUserCpu CumulativeRemoteUserCpu") == [
        325000,
        318,
        3,
        5,
    ]


@with_schedd()
async def test_even_a_run_too_short_to_measure_defines_memory_usage(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.end(exited=Exit(code=0), usage=Usage())
    assert await schedd.values("MemoryUsage") == [0]


@with_schedd()
async def test_a_signal_leaves_an_earlier_exit_code_in_place(schedd):
    await schedd.submit(job("max_retries = 2"))
    await schedd.run()
    await schedd.exit(1)
    await schedd.run()
    await schedd.end(exited=Exit(signal=9))
    assert await schedd.values("ExitBySignal ExitSignal ExitCode") == [True, 9, 1]


@with_schedd()
async def test_suspension_is_a_status_and_its_time_adds_up(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.sync(schedd.report(suspended=Suspended()))
    await schedd.advance(30)
    assert await schedd.values("JobStatus") == [7]
    await schedd.sync(schedd.report(resumed=Resumed()))
    assert await schedd.values("JobStatus TotalSuspensions CumulativeSuspensionTime") == [2, 1, 30]


@pytest.mark.parametrize(
    ("lines", "steps"),
    [
        (["retry_request_memory = 900MB, 3GB"], [300, 900, 3072]),
        (["retry_request_memory = 1GB"], [300, 1024]),
        (
            ["retry_request_memory_increase = RequestMemory * 2", "retry_request_memory_max = 1000"],
            [300, 600, 1000],
        ),
        (["retry_request_memory_increase = 500", "retry_request_memory_max = 1300"], [300, 800, 1300]),
    ],
)
@with_schedd()
async def test_retry_request_memory_holds_only_when_its_steps_run_out(schedd, lines, steps):
    await schedd.submit(job("request_memory = 300MB", *lines))
    asked = []
    while await schedd.values("JobStatus") == [1]:
        asked += await schedd.values("RequestMemory")
        await schedd.run()
        await schedd.end(failed=OUT_OF_MEMORY)
    assert asked == steps
    assert await schedd.values("HoldReasonCode HoldReasonSubCode NumHolds") == [34, 102, 1]


@with_schedd()
async def test_retry_request_disk_answers_only_to_disk(schedd):
    await schedd.submit(job("request_disk = 1M", "retry_request_disk = 5M"))
    await schedd.run()
    await schedd.end(failed=Interruption(code=34, subcode=104))
    assert await schedd.values("JobStatus RequestDisk") == [1, 5120]
    assert (await schedd.story(1)).events[-1].kind == JobEvent.EDITED
    await schedd.run()
    await schedd.end(failed=OUT_OF_MEMORY)
    assert await schedd.values("JobStatus") == [5]


@pytest.mark.parametrize(
    ("code", "starts", "events"), [(13, 0, "000 021 004 012"), (6, 1, "000 001 021 004 012")]
)
@with_schedd()
async def test_a_failed_exec_counts_as_a_start_and_a_failed_transfer_does_not(schedd, code, starts, events):
    await schedd.submit(job())
    await schedd.match()
    await schedd.sync()
    await schedd.sync(schedd.accepted())
    await schedd.end(failed=Interruption(reason="no", code=code, subcode=2))
    assert await schedd.values("HoldReasonCode NumJobStarts JobRunCount") == [code, starts, 1]
    assert schedd.events() == events


@with_schedd()
async def test_a_completed_job_leaves_when_leave_in_queue_turns_false(schedd):
    await schedd.submit(job("leave_in_queue = time() - CompletionDate < 50"))
    await schedd.run()
    await schedd.exit(0)
    await schedd.advance(49)
    assert (len(await schedd.queue()), len(await schedd.history())) == (1, 0)
    await schedd.advance(1)
    assert (len(await schedd.queue()), len(await schedd.history())) == (0, 1)


@with_schedd()
async def test_max_materialize_lets_jobs_in_as_others_leave_and_survives_a_restart(schedd):
    await schedd.submit(job("max_materialize = 2", count=5))
    await schedd.restart()
    await schedd.run()
    assert [ad["ProcId"] for ad in await schedd.queue()] == [0, 1]
    await schedd.end(exited=Exit(code=0), claim_closed=True)
    assert [ad["ProcId"] for ad in await schedd.queue()] == [1, 2]
    await schedd.sync()
    await schedd.act("REMOVE", 1)
    await schedd.restart()
    assert (await schedd.queue(), len(await schedd.history())) == ([], 3)
    assert schedd.events() == "035 000 000 001 005 000 009 009 036"
    assert "\tMaterialized 3 jobs from 0 items.\tComplete" in schedd.read("job.log")


@with_schedd()
async def test_max_idle_lets_a_job_in_as_another_starts(schedd):
    await schedd.submit(job("max_idle = 1", count=5))
    await schedd.run()
    assert [ad["JobStatus"] for ad in await schedd.queue()] == [2, 1]


@with_schedd()
async def test_a_constraint_removes_only_the_waiting_jobs_that_it_matches(schedd):
    await schedd.submit(job("max_materialize = 1", "+Sample = $(Process)", count=4))
    request = ActRequest(action="REMOVE", constraint="Sample % 2 == 0")
    assert [page async for page in schedd.schedd.act(request)]
    await schedd.run()
    await schedd.exit(0)
    assert [ad["ProcId"] for ad in await schedd.queue()] == [3]


@with_schedd()
async def test_a_jobs_own_transform_cannot_change_its_status(schedd):
    await schedd.submit(job('+TransformOnEvict = "x"', '+TransformBody_x = "DELETE JobStatus"'))
    await schedd.run()
    await schedd.end(failed=OUT_OF_MEMORY)
    assert await schedd.values("JobStatus HoldReasonCode") == [5, 34]


@with_schedd()
async def test_an_edit_of_a_cluster_reaches_the_jobs_that_are_still_waiting(schedd):
    await schedd.submit(job("max_materialize = 1", "request_memory = 64", count=2))
    await schedd.edit(1, RequestMemory="512")
    await schedd.restart()
    await schedd.run()
    await schedd.exit(0)
    assert await schedd.values("RequestMemory", proc=1) == [512]
