"""What the kit promises, on both engines."""

import signal
from pathlib import Path

import pytest

from condorlet.testing import (
    CondorletError,
    DeadEnd,
    Evicted,
    Exit,
    Held,
    InputError,
    NodeLost,
    Overuses,
    Runs,
    Signal,
    Uses,
    WaitTimeout,
)

PLAIN = {"executable": "absent.sh"}
BACKOFF = PLAIN | {
    "on_exit_hold": "ExitCode != 0",
    "periodic_release": "time() - EnteredCurrentStatus > 3600",
}
LONG = [Runs(days=30)]
DRIFT = 60
"""Real time passes too on Ray: a moment is right if it is within this many seconds."""


@pytest.fixture(
    autouse=True,
    params=[pytest.param(name, marks=pytest.mark.condor_pool(engine=name)) for name in ("simulated", "ray")],
)
def engine(request):
    return request.param


def endings(job):
    return [attempt.ending for attempt in job.attempts]


def kinds(job):
    return [event.kind for event in job.story.events]


def moments(job, kind):
    first, *rest = job.story.events
    return [event.time - first.time for event in rest if event.kind == kind]


@pytest.mark.condor_pool(nodes=2, config="MEMORY = 16384")
def test_memory_doubles_after_an_hour(condor_pool):
    (job,) = condor_pool.submit(Path("fit.sub"), outcomes=[Uses(memory="3G")])
    job.wait("held")
    condor_pool.advance(hours=1, seconds=1)
    job.wait()  # until it leaves the queue
    assert [attempt.memory for attempt in job.attempts] == [2048, 4096]
    assert job.ad["ExitCode"] == 0


@pytest.mark.condor_pool(config="STARTD_ENFORCE_DISK_LIMITS = true")
def test_each_outcome_has_taken_effect_when_submit_returns(condor_pool):
    small = PLAIN | {"request_memory": 1024, "request_disk": "1G"}
    expected = {
        Exit(3): ("completed", 3, None, 0, 0),
        Signal(signal.SIGSEGV): ("completed", None, 11, 0, 0),
        Uses(memory=1000): ("completed", 0, None, 0, 0),
        Uses(memory=1025): ("held", None, None, 34, 102),
        Uses(disk="2G"): ("held", None, None, 34, 104),
        Overuses("memory"): ("held", None, None, 34, 102),
        Held(13, 2): ("held", None, None, 13, 2),
        Runs(hours=1): (None, None, None, 0, 0),
    }
    for outcome, ending in expected.items():
        (job,) = condor_pool.submit(small, outcomes=[outcome])
        assert [(a.ending, a.exit_code, a.signal, a.code, a.subcode) for a in job.attempts] == [ending]


def test_outcomes_are_played_in_turn_and_the_last_repeats(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"max_retries": 2}, outcomes=[Evicted(), NodeLost(), Exit(1)])
    assert endings(job) == ["evicted", "lost", "retried", "retried", "completed"]
    assert (job.status, job.story.failure, job.ad["NumJobStarts"]) == ("completed", "exited with code 1", 5)


def test_timers_fire_in_order_each_at_its_own_moment(condor_pool):
    (retried,) = condor_pool.submit(BACKOFF, outcomes=[Runs(hours=2, then=Exit(1))] * 2 + [Exit(0)])
    (limited,) = condor_pool.submit(PLAIN | {"allowed_execute_duration": 4 * 3600}, outcomes=LONG)
    began = condor_pool.now
    condor_pool.advance(days=1)
    assert moments(retried, "held") == pytest.approx([2 * 3600, 5 * 3600], abs=DRIFT)
    assert moments(retried, "released") == pytest.approx([3 * 3600, 6 * 3600], abs=DRIFT)
    assert moments(limited, "held") == pytest.approx([4 * 3600], abs=DRIFT)
    assert (retried.status, condor_pool.now - began) == ("completed", pytest.approx(86400, abs=DRIFT))


def test_a_timer_does_not_fire_early_and_a_jump_costs_a_healthy_job_nothing(condor_pool):
    (held,) = condor_pool.submit(BACKOFF, outcomes=[Exit(1), Exit(0)])
    (running,) = condor_pool.submit(PLAIN | {"job_lease_duration": 60}, outcomes=LONG)
    condor_pool.advance(minutes=58)
    assert (held.status, kinds(running)) == ("held", ["submitted", "placed", "executing"])


def test_a_job_is_stamped_and_evaluated_in_pool_time(condor_pool):
    condor_pool.advance(days=3)
    commands = PLAIN | {"+Age": "time() - QDate", "+Asked": "$(SUBMIT_TIME)"}
    (job,) = condor_pool.submit(commands, outcomes=LONG)
    condor_pool.advance(hours=1)
    assert (job.ad["age"], condor_pool.now - job.ad["Asked"]) == pytest.approx((3600, 3600), abs=DRIFT)


def test_a_wait_sees_each_stay_once_even_after_it_is_over(condor_pool):
    (job,) = condor_pool.submit(BACKOFF, outcomes=[Exit(1), Exit(1), Exit(0)])
    job.wait("held")
    condor_pool.advance(minutes=5)
    with pytest.raises(WaitTimeout, match="not anew since the last wait"):
        job.wait("held", timeout=0)
    condor_pool.advance(days=1)
    job.wait("held", timeout=0)
    with pytest.raises(DeadEnd, match="will never be held: it completed, and has left the queue"):
        job.wait("held")
    job.wait("completed")
    job.wait("completed")


def test_a_wait_that_cannot_end_fails_at_once_with_the_reason(condor_pool):
    for commands, outcome, words in [
        ({"request_memory": "1T"}, Exit(0), "(?s)will never start.*Why it is idle.*1048576 MB of memory"),
        ({}, Held(21, 7, "too hot"), r"is held \(21/7\), and no policy will release it: .*too hot"),
        ({"leave_in_queue": True}, Exit(0), "leave_in_queue keeps it"),
    ]:
        (job,) = condor_pool.submit(PLAIN | commands, outcomes=[outcome])
        with pytest.raises(DeadEnd, match=words):
            job.wait(timeout=200)


@pytest.mark.condor_pool(config="NUM_CPUS = 1")
def test_a_wait_that_times_out_tells_the_story_and_the_analysis(condor_pool):
    _, waiting = condor_pool.submit(PLAIN | {"queue": 2}, outcomes=LONG)
    with pytest.raises(WaitTimeout, match=r"(?s)submitted.*Why it is idle: \w+") as caught:
        waiting.wait("running", timeout=0.1)
    assert str(caught.value).startswith("Job 1.1 was not running within 0.1 s.")


def test_a_job_that_is_retried_for_ever_does_not_hang_the_test(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"on_exit_remove": "ExitCode == 0"}, outcomes=[Exit(1)])
    assert endings(job)[:101] == ["retried"] * 101
    condor_pool.advance(minutes=10)
    with pytest.raises(WaitTimeout, match="exit 1, to be retried"):
        job.wait(timeout=0.1)
    assert 130 < len(job.attempts) < 150


def test_time_passes_at_its_own_pace_during_a_wait(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Runs(seconds=0.5)])
    job.wait()
    assert job.attempts[0].succeeded


def test_actions_have_taken_effect_when_they_return(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=LONG)
    job.hold("for a look")
    assert (job.status, job.ad["HoldReason"], endings(job)) == ("held", "for a look", ["held"])
    job.edit(RequestMemory="2 * 512", Note='"big"')
    job.release()
    assert (job.status, job.attempts[-1].memory, job.ad["note"]) == ("running", 1024, "big")
    job.evict()
    job.remove()
    assert (job.story.in_queue, endings(job)) == (False, ["held", "evicted", "removed"])
    with pytest.raises(CondorletError, match=r"Cannot release job 1\.0: it is not in the queue"):
        job.release()


@pytest.mark.parametrize("daemon", ["schedd", "negotiator", "collector"])
def test_a_killed_daemon_keeps_the_jobs_and_the_time(condor_pool, daemon):
    condor_pool.advance(days=2)
    (job,) = condor_pool.submit(PLAIN, outcomes=[Runs(hours=1)])
    condor_pool.kill(daemon)
    (later,) = condor_pool.submit(PLAIN, outcomes=[Exit(0)])
    assert (job.status, later.status) == ("running", "completed")
    assert later.ad["QDate"] == pytest.approx(condor_pool.now, abs=DRIFT)
    condor_pool.advance(hours=1)
    assert endings(job) == ["completed"]


def test_a_killed_startd_loses_its_job_which_runs_again(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[*LONG, Exit(0)])
    condor_pool.kill("node1")
    assert endings(job) == ["lost", "completed"]


@pytest.mark.condor_pool(config="MEMORY = 1024")
def test_an_added_node_takes_the_job_that_only_it_fits(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"request_memory": 3000}, outcomes=[Exit(0)])
    assert condor_pool.add_node("MEMORY = 4 * $(MEMORY)") == "node2"
    assert ([attempt.node for attempt in job.attempts], condor_pool.nodes) == (["node2"], ["node1", "node2"])
    with pytest.raises(CondorletError, match="MEMORY"):
        condor_pool.add_node("MEMORY = plenty")
    assert condor_pool.nodes == ["node1", "node2"]


@pytest.mark.condor_pool(nodes=2)
def test_the_job_of_a_lost_node_runs_again_elsewhere(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"rank": 'Machine == "node1"'}, outcomes=LONG)
    condor_pool.lose_node("node1")
    assert [(a.node, a.ending) for a in job.attempts] == [("node1", "lost"), ("node2", None)]
    for fault in (condor_pool.lose_node, condor_pool.drain, condor_pool.cut_off, condor_pool.heal):
        with pytest.raises(CondorletError, match=r"no node 'node1'\. Its nodes are: node2"):
            fault("node1")


@pytest.mark.condor_pool(config="MAXJOBRETIREMENTTIME = 3600")
def test_a_drained_node_lets_its_job_retire_and_takes_none_until_cancelled(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=LONG)
    condor_pool.drain("node1")
    assert job.status == "running"
    condor_pool.advance(hours=2)
    assert (job.status, endings(job)) == ("idle", ["evicted"])
    condor_pool.cancel_drain("node1")
    assert job.status == "running"


def test_a_node_healed_within_the_lease_keeps_its_job(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"job_lease_duration": 1200}, outcomes=[Runs(minutes=5)])
    condor_pool.cut_off("node1")
    condor_pool.advance(minutes=15)
    assert (job.status, kinds(job)[-1]) == ("running", "disconnected")
    condor_pool.heal("node1")
    assert (endings(job), job.ad["NumJobReconnects"]) == (["completed"], 1)


@pytest.mark.condor_pool(nodes=2)
def test_a_job_runs_again_elsewhere_once_its_lease_has_run_out(condor_pool):
    commands = PLAIN | {"job_lease_duration": 1200, "rank": 'Machine == "node1"'}
    (job,) = condor_pool.submit(commands, outcomes=LONG)
    condor_pool.cut_off("node1")
    condor_pool.advance(hours=1)
    assert moments(job, "lost") == pytest.approx([1200], abs=DRIFT)
    condor_pool.heal("node1")
    assert [(a.node, a.ending) for a in job.attempts] == [("node1", "lost"), ("node2", None)]
    (other,) = condor_pool.submit(commands | {"request_cpus": 8}, outcomes=[Exit(0)])
    assert [attempt.node for attempt in other.attempts] == ["node1"]


def test_a_cut_outlasts_a_restart(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[*LONG, Exit(0)])
    condor_pool.cut_off("node1")
    condor_pool.kill("node1")
    assert endings(job) == [None]
    condor_pool.heal("node1")
    assert endings(job) == ["lost", "completed"]


def test_jobs_that_max_materialize_holds_back_are_idle(condor_pool):
    jobs = condor_pool.submit(PLAIN | {"max_materialize": 1, "queue": 3}, outcomes=[Runs(hours=1)])
    assert [(job.id, job.status) for job in jobs] == [("1.0", "running"), ("1.1", "idle"), ("1.2", "idle")]
    condor_pool.advance(hours=4)
    assert [job.status for job in jobs] == ["completed"] * 3


def test_a_faulty_description_queues_nothing(condor_pool):
    with pytest.raises(InputError, match="<submit>:2"):
        condor_pool.submit("executable = x\nrequest_memory = 2 +\nqueue", outcomes=[Exit(0)])
    assert condor_pool.jobs == []


def test_the_user_log_is_written(condor_pool, tmp_path):
    condor_pool.submit(PLAIN | {"log": "job.log"}, outcomes=[Exit(0)], cwd=tmp_path)
    assert "Job terminated" in (tmp_path / "job.log").read_text()


def test_a_job_whose_program_never_started_has_not_been_running(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Held(13)])
    with pytest.raises(DeadEnd, match="will never be running"):
        job.wait("running")


@pytest.mark.condor_pool(
    config="""
    SCHEDD_CLASSAD_USER_MAP_NAMES = Groups
    CLASSAD_USER_MAPDATA_Groups = * ann physics
    JOB_TRANSFORM_NAMES = Group
    JOB_TRANSFORM_Group = EVALSET Group userMap("Groups", "ann")
    START = userMap("Groups", "ann") is undefined
    """
)
def test_each_daemon_has_the_user_maps_that_are_named_for_it(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Exit(0)])
    assert (job.ad["Group"], job.status) == ("physics", "completed")


def test_a_limit_on_cpu_time_fires_while_the_job_runs(condor_pool):
    limit = {"periodic_hold": "JobStatus == 2 && RemoteUserCpu > 3600"}
    (job,) = condor_pool.submit(PLAIN | limit, outcomes=[Runs(hours=5)])
    condor_pool.advance(hours=6)
    assert 3600 <= moments(job, "held")[0] <= 3900 + DRIFT


def test_a_stall_detector_tells_a_hung_job_from_a_busy_one(condor_pool):
    stall = {"periodic_hold": "time() - EnteredCurrentStatus > 3600 && RemoteUserCpu < 60"}
    (busy,) = condor_pool.submit(PLAIN | stall, outcomes=[Runs(minutes=70)])
    (hung,) = condor_pool.submit(PLAIN | stall, outcomes=[Runs(minutes=70, cpus=0)])
    condor_pool.advance(hours=2)
    assert (busy.status, hung.status) == ("completed", "held")


def test_a_running_job_s_use_is_current_after_a_jump(condor_pool):
    (job,) = condor_pool.submit(
        PLAIN | {"request_memory": "4G"}, outcomes=[Runs(days=7, memory="3G", cpus=2)]
    )
    condor_pool.advance(days=1)
    assert job.ad["RemoteUserCpu"] == pytest.approx(2 * 86400, abs=2 * DRIFT)
    assert (job.status, job.ad["ResidentSetSize_RAW"]) == ("running", 3 << 20)


def test_a_refused_node_uses_up_no_name(condor_pool):
    with pytest.raises(CondorletError, match="MEMORY"):
        condor_pool.add_node("MEMORY = plenty")
    assert condor_pool.add_node() == "node2"
