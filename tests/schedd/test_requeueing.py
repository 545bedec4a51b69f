"""When a job runs again in place of a hold, and how long it waits first. The values are HTCondor 25.14's."""

import pytest

from condorlet.testing import Evicted, Exit, Held, Overuses, PoolWarning, Runs, Signal

pytestmark = pytest.mark.condor_pool(engine="simulated")

COOLING = pytest.mark.condor_pool(config="SYSTEM_ON_VACATE_COOL_DOWN = Cool")
CHECKPOINTS = [Runs(minutes=15, then=Exit(85))] * 3 + [Exit(0)]


def submit(pool, lines, *outcomes):
    (job,) = pool.submit(f"executable = x\n{lines}\nqueue", outcomes=outcomes)
    return job


def endings(job):
    return [(attempt.ending, attempt.code) for attempt in job.attempts]


@pytest.mark.parametrize(("code", "subcode"), [(1024, 28), (1000, 0), (13, -1000), (12, -1002)])
@pytest.mark.condor_pool(nodes=2)
def test_a_node_s_own_failure_sends_the_job_to_another(condor_pool, code, subcode):
    job = submit(condor_pool, "should_transfer_files = YES", Held(code, subcode), Exit(0))
    job.wait()
    assert endings(job) == [("evicted", code), ("completed", 0)]
    assert job.attempts[0].node != job.attempts[1].node
    assert "NumHolds" not in job.ad


def test_a_subcode_above_minus_1000_and_a_rule_s_own_subcode_hold(condor_pool):
    assert submit(condor_pool, "", Held(21, -999)).status == "held"
    assert submit(condor_pool, "on_exit_hold = true\non_exit_hold_subcode = -1000", Exit(0)).status == "held"


@pytest.mark.parametrize("lines", ["", "request_memory = 100 + (NumVacates ?: 0)"])
def test_a_job_whose_only_node_keeps_failing_slows_down_and_says_why(condor_pool, lines):
    job = submit(condor_pool, lines, Held(1024, 28, "No space left on device"))
    with pytest.raises(TimeoutError, match=r"(?s)in a loop.*last attempt failed \(1024/28\).*No space left"):
        job.wait(timeout=600)
    assert 20 < len(job.attempts) < 30


def test_a_job_beside_the_schedd_has_no_other_node_and_is_held(condor_pool):
    assert submit(condor_pool, "universe = local", Held(1024)).ad["HoldReasonCode"] == 1024


@pytest.mark.parametrize("code", [1007, 1012])
def test_a_job_that_breaks_its_starter_or_startd_five_times_is_held(condor_pool, code):
    job = submit(condor_pool, "", Held(code))
    job.wait("held")
    assert endings(job) == [("evicted", code)] * 4 + [("held", code)]


@COOLING
@pytest.mark.parametrize(
    ("lines", "first", "wait"),
    [
        ("+Cool = 100", Evicted(), 100),
        ("+Cool = 3", Evicted(), 20),
        ("+Cool = 100\nmax_retries = 1", Exit(1), 100),
        ("+Cool = 100\nuniverse = local\non_exit_remove = ExitCode == 0", Exit(1), 100),
        ("+Cool = VacateReasonCode == 13 ? 100 : 0", Held(13, 2), 100),
        ("+Cool = 100\nperiodic_vacate = NumJobStarts == 1", Runs(seconds=5), 100),
        ("universe = scheduler\non_exit_remove = ExitCode == 0", Exit(1), 300),
    ],
)
def test_a_job_cools_down(condor_pool, lines, first, wait):
    job = submit(condor_pool, lines, first, Exit(0))
    assert (job.status, job.ad["NumJobCoolDowns"]) == ("idle", 1)
    assert job.ad["JobCoolDownExpiration"] == int(job.attempts[0].ended) + wait
    assert "Why it is idle: The job is cooling down until" in job.explain()
    condor_pool.kill("schedd")
    job.wait(timeout=400)
    assert int(job.attempts[1].started) == job.ad["JobCoolDownExpiration"] + 1


@COOLING
@pytest.mark.parametrize(
    ("lines", "first", "status"),
    [
        ("+Cool = 0", Evicted(), "completed"),
        ('+Cool = "long"', Evicted(), "completed"),
        ("+Cool = 100\non_exit_hold = true", Exit(1), "held"),
        ("+Cool = 100\nrequest_memory = 1G, 4G", Held(34, 102), "completed"),
        ("+Cool = 100\nuniverse = scheduler\non_exit_remove = NumJobStarts > 1", Signal(9), "completed"),
    ],
)
def test_a_job_does_not_cool_down(condor_pool, lines, first, status):
    job = submit(condor_pool, lines, first, Exit(0))
    assert (job.status, "NumJobCoolDowns" in job.ad) == (status, False)


@COOLING
def test_condor_vacate_job_has_the_schedd_s_code(condor_pool):
    job = submit(condor_pool, "+Cool = VacateReasonCode == 1022 ? 60 : 0", Runs(hours=1))
    job.evict()
    assert (job.status, job.ad["VacateReason"]) == ("idle", "Job vacated by schedd")


def test_jobs_beside_the_schedd_count_no_completions(condor_pool):
    with pytest.warns(PoolWarning, match="does not count completions"):
        job = submit(condor_pool, "universe = local\nmax_retries = 1", *[Exit(1)] * 3, Exit(0))
    assert (job.ad["NumJobStarts"], job.ad["NumJobCompletions"]) == (4, 0)


@pytest.mark.parametrize(("universe", "starts"), [("vanilla", 2), ("scheduler", 2), ("local", 3)])
def test_a_local_job_s_rules_do_not_see_its_present_start(condor_pool, universe, starts):
    job = submit(condor_pool, f"universe = {universe}\non_exit_remove = NumJobStarts >= 2", Exit(0))
    assert (job.status, job.ad["NumJobStarts"]) == ("completed", starts)


def test_a_checkpoint_ends_the_attempt_once_the_claim_is_old(condor_pool):
    job = submit(condor_pool, "checkpoint_exit_code = 85", *CHECKPOINTS)
    condor_pool.advance(hours=1)
    assert endings(job) == [("evicted", 1025), ("completed", 0)]
    assert [round((attempt.ended - attempt.started) / 60) for attempt in job.attempts] == [30, 15]


@pytest.mark.condor_pool(nodes=2, config="MaxJobRetirementTime = 86400\nCLAIM_WORKLIFE = -1")
def test_a_job_leaves_a_draining_node_at_its_next_checkpoint(condor_pool):
    job = submit(condor_pool, "checkpoint_exit_code = 85", *CHECKPOINTS)
    condor_pool.drain(job.attempts[0].node)
    condor_pool.advance(hours=1)
    assert endings(job) == [("evicted", 1025), ("completed", 0)]
    assert [round((attempt.ended - attempt.started) / 60) for attempt in job.attempts] == [15, 30]


@pytest.mark.condor_pool(config="CHECK_REACTIVATE_AFTER_CHECKPOINT = false")
def test_the_site_may_let_a_checkpointing_job_keep_an_old_claim(condor_pool):
    job = submit(condor_pool, "checkpoint_exit_code = 85", *CHECKPOINTS)
    condor_pool.advance(hours=1)
    assert endings(job) == [("completed", 0)]


GROW = (
    "request_memory = 128\non_evict_checks = grow\ntransform_body_grow @=end\nSET RequestMemory 256\n@end\n"
)


@pytest.mark.parametrize(
    ("lines", "first", "holds"),
    [
        ("", Held(21, 7), None),
        ("on_exit_hold = RequestMemory < 256", Exit(0), 1),
        ("periodic_hold = JobStatus == 2 && RequestMemory < 256", Runs(hours=1), 1),
    ],
)
def test_the_job_s_own_transform_takes_the_place_of_a_hold(condor_pool, tmp_path, lines, first, holds):
    job = submit(condor_pool, f"{GROW}{lines}\nlog = {tmp_path}/log", first, Exit(0))
    job.wait()
    assert [attempt.memory for attempt in job.attempts] == [128, 256]
    assert job.ad.get("NumHolds") == holds
    assert "Job was held" not in (tmp_path / "log").read_text()


def test_it_has_no_say_in_an_eviction_or_a_person_s_hold(condor_pool):
    job = submit(condor_pool, GROW, Evicted(), Runs(hours=1))
    job.hold()
    assert (job.status, job.ad["RequestMemory"], len(job.attempts)) == ("held", 128, 2)


def test_a_transform_s_own_macros_are_left_for_the_schedd_and_the_first_to_raise_a_request_wins(condor_pool):
    body = "transform_body_a = EVALSET RequestMemory $(MY.RequestMemory) + $(more)"
    job = submit(
        condor_pool, f"more = 128\non_evict_checks = a\n{body}\nrequest_memory = 128, 4G", Overuses(), Exit(0)
    )
    job.wait()
    assert [attempt.memory for attempt in job.attempts] == [128, 256]


@pytest.mark.condor_pool(config="ON_EVICT_CHECK_RequestMemory_REQUIREMENTS = VacateReasonCode == 21")
def test_the_site_says_which_holds_earn_more_memory(condor_pool):
    job = submit(condor_pool, "request_memory = 1G, 2G, 4G", Held(21, 7), Overuses())
    job.wait("held")
    assert [attempt.memory for attempt in job.attempts] == [1024, 2048]
