"""Each scripted outcome, taking the real path from the startd to the job's record."""

import asyncio

import pytest

from condorlet.classad import ClassAd, unparse
from condorlet.errors import CondorletError
from condorlet.model.outcomes import Evicted, Exit, Held, NodeLost, Runs, Signal, Uses, script
from condorlet.pool.control import operations
from condorlet.startd.scripted.launcher import ScriptedLauncher
from support import local
from support.simulated import Simulated

HOLD = ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")
HOUR = 3600


@pytest.fixture
def pool():
    with Simulated() as pool:
        yield pool


def test_an_exit_and_a_signal_are_recorded(pool):
    names = ("JobStatus", "ExitBySignal", "ExitCode", "ExitSignal")
    assert pool.values(pool.submit("", Exit(3)), *names) == [4, False, 3, None]
    assert pool.values(pool.submit("", Signal(11)), *names) == [4, True, None, 11]


def test_the_last_outcome_repeats(pool):
    job = pool.submit("max_retries = 3", Exit(1), Exit(2))
    assert [event.exit.code for event in pool.events(job, "EVICTED", "TERMINATED")] == [1, 2, 2, 2]


def test_each_job_of_a_cluster_plays_from_the_start(pool):
    cluster = pool.submit("max_retries = 3", Exit(1), Exit(0), count=20)
    assert {pool.ad(cluster, proc)["NumJobStarts"] for proc in range(20)} == {2}


def test_a_placement_that_never_started_takes_an_outcome(pool):
    job = pool.submit("periodic_release = true", Held(13, 2), Exit(7))
    assert pool.values(job, "ExitCode", "NumJobStarts", "NumShadowStarts") == [7, 1, 2]


@pytest.mark.parametrize("transfer", ["YES", "NO"])
@pytest.mark.parametrize(("code", "starts"), [(13, 0), (7, 0), (14, 0), (32, 0), (6, 1), (12, 1), (34, 1)])
def test_only_a_hold_after_execution_counts_a_start(pool, transfer, code, starts):
    job = pool.submit(f"should_transfer_files = {transfer}", Held(code, 2, "out of luck"))
    assert pool.values(job, *HOLD, "NumJobStarts") == [5, code, 2, starts]
    assert "out of luck" in pool.ad(job)["HoldReason"]


def test_a_failed_output_transfer_follows_an_exit(pool):
    job = pool.submit("should_transfer_files = YES", Held(12, 2))
    assert pool.values(job, "ExitCode", "NumOutputTransferStarts") == [0, 1]


def test_use_within_the_slot_is_recorded(pool):
    job = pool.submit("request_memory = 2G\nrequest_disk = 2G", Uses(memory="2G", disk="1G"))
    assert pool.values(job, "ExitCode", "ResidentSetSize_RAW", "DiskUsage_RAW") == [0, 2 << 20, 1 << 20]


@pytest.mark.parametrize(
    ("config", "uses", "ending"),
    [
        ("", Uses(memory="3G"), [5, 34, 102]),
        ("", Uses(disk="3G"), [5, 34, 104]),
        ("use POLICY : Hold_If_Memory_Exceeded\nCGROUP_MEMORY_LIMIT_POLICY = none", Uses("3G"), [5, 21, 102]),
        (
            "use POLICY : Hold_If_Disk_Exceeded\nSTARTD_ENFORCE_DISK_LIMITS = false",
            Uses(disk="3G"),
            [5, 21, 104],
        ),
        ("CGROUP_MEMORY_LIMIT_POLICY = none", Uses(memory="3G"), [4, None, None]),
        ("STARTD_ENFORCE_DISK_LIMITS = false", Uses(disk="3G"), [4, None, None]),
        (
            "CGROUP_MEMORY_LIMIT_POLICY = none\nSYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory",
            Uses(memory="3G"),
            [5, 26, 0],
        ),
    ],
)
def test_use_beyond_the_slot_meets_whatever_limit_the_pool_has(config, uses, ending):
    with Simulated(config) as pool:
        job = pool.submit("request_memory = 2G\nrequest_disk = 2G", uses)
        pool.advance(5)
        assert pool.values(job, *HOLD) == ending


def test_a_retry_with_more_memory_gets_through(pool):
    job = pool.submit("request_memory = 2G\nretry_request_memory = 4G", Uses(memory="3G"))
    assert [event.provisioned["Memory"] for event in pool.events(job, "PLACED")] == [2048, 4096]
    assert pool.values(job, "ExitCode") == [0]


def test_a_run_lasts_its_pool_time(pool):
    job = pool.submit("", Runs(hours=2, then=Exit(5)))
    pool.advance(2 * HOUR - 1)
    assert pool.values(job, "JobStatus") == [2]
    pool.advance(HOUR)
    assert pool.values(job, "ExitCode", "RemoteWallClockTime", "RemoteUserCpu") == [5, 2 * HOUR, 2 * HOUR]


@pytest.mark.parametrize(
    ("config", "commands"),
    [
        ("", "+Spent = RemoteUserCpu\nperiodic_hold = Spent > 3600"),
        ("SCHEDD.SYSTEM_PERIODIC_HOLD_NAMES = cpu\nSYSTEM_PERIODIC_HOLD_cpu = RemoteUserCpu > 3600", ""),
        ("PREEMPT = TARGET.RemoteUserCpu > 3600\nWANT_HOLD = true", ""),
    ],
)
def test_any_policy_sees_cpu_time_grow_within_a_jump(config, commands):
    with Simulated(config) as pool:
        job = pool.submit(commands, Runs(hours=5))
        pool.advance(6 * HOUR)
        assert pool.values(job, "JobStatus", "RemoteUserCpu") == [5, pytest.approx(HOUR + 150, abs=151)]


def test_a_run_whose_cpu_time_nothing_reads_does_not_stop_a_jump(pool, monkeypatch):
    job, stops = pool.submit("periodic_hold = NumJobStarts > 5", Runs(days=7)), []
    apply = operations._apply
    monkeypatch.setattr(operations, "_apply", lambda *arguments: stops.append(1) or apply(*arguments))
    pool.advance(8 * 24 * HOUR)
    assert pool.values(job, "JobStatus") == [4] and len(stops) < 10


def test_a_run_may_hang_partway_or_outgrow_its_slot(pool):
    job = pool.submit("", Runs(hours=1, then=Runs(hours=1, cpus=0, then=Runs(hours=9, memory="3G"))))
    pool.advance(1.5 * HOUR)
    assert pool.values(job, "JobStatus", "RemoteUserCpu") == [2, HOUR]
    pool.advance(HOUR)
    assert pool.values(job, *HOLD) == [5, 34, 102]


def test_a_suspended_run_makes_no_progress():
    config = """
        WANT_SUSPEND = true
        SUSPEND = time() - JobStart >= 600 && TotalJobSuspendTime =?= undefined
        CONTINUE = time() - EnteredCurrentActivity >= 1800
    """
    with Simulated(config) as pool:
        job = pool.submit("", Runs(hours=1))
        pool.advance(2 * HOUR)
        wall, suspended = pool.values(job, "RemoteWallClockTime", "CumulativeSuspensionTime")
        assert (wall, suspended) == (pytest.approx(HOUR + 1800, abs=1), 1800)


def test_a_run_dies_of_its_soft_signal(pool):
    pool.act("HOLD", job := pool.submit("kill_sig = SIGINT", Runs(hours=1)))
    assert pool.values(job, "JobStatus", "ExitSignal") == [5, 2]


def test_a_run_outlives_a_harmless_signal_until_it_is_killed(pool):
    pool.act("REMOVE", job := pool.submit("kill_sig = SIGWINCH\njob_max_vacate_time = 60", Runs(hours=1)))
    assert pool.story(job).in_queue
    pool.advance(61)
    assert not pool.story(job).in_queue
    assert pool.values(job, "ExitSignal") == [9]


def test_an_eviction_ends_the_claim_and_the_job_runs_again(pool):
    job = pool.submit("", Runs(minutes=5, then=Evicted()), Exit(0))
    claim = pool.ad(job)["PublicClaimId"]
    pool.advance(301)
    assert pool.values(job, "JobStatus", "NumVacates", "VacateReasonCode") == [4, 1, None]
    assert pool.ad(job)["LastPublicClaimId"] != claim


def test_a_lost_node_takes_its_other_jobs_with_it_and_comes_back(pool):
    neighbour = pool.submit("", Runs(hours=1))
    job = pool.submit("", NodeLost(), Exit(0))
    once = ["PLACED", "EXECUTING"]
    assert pool.kinds(job) == ["SUBMITTED", *once, "DISCONNECTED", "LOST", *once, "TERMINATED"]
    assert pool.values(neighbour, "JobStatus", "NumJobStarts") == [2, 2]


def test_a_job_runs_on_in_its_slot_after_a_checkpoint(pool):
    job = pool.submit("checkpoint_exit_code = 85", Exit(85), Exit(85), Evicted(), Exit(3))
    kinds = [kind for kind in pool.kinds(job) if kind != "TRANSFER"]
    once = ["PLACED", "EXECUTING"]
    assert kinds == ["SUBMITTED", *once, "CHECKPOINTED", "CHECKPOINTED", "EVICTED", *once, "TERMINATED"]
    assert pool.values(job, "ExitCode") == [3]


def test_checkpoints_without_end_let_time_pass(pool):
    job = pool.submit("checkpoint_exit_code = 85", Exit(85))
    pool.advance(5.5)
    assert len(pool.events(job, "CHECKPOINTED")) == 6


def test_a_scripted_job_touches_no_files(pool, tmp_path):
    lines = (
        f"initialdir = {tmp_path}\noutput = out\nshould_transfer_files = YES\ntransfer_output_files = result"
    )
    description = pool.describe(lines)
    pool.client.submit(description, [Exit(0)])
    before = list(tmp_path.iterdir())
    pool.advance(0)
    assert pool.values(1, "JobStatus") == [4]
    assert list(tmp_path.iterdir()) == before
    assert not pool.client.folder.path.exists()


def test_a_job_with_no_script_is_refused_at_submit(pool):
    with pytest.raises(CondorletError, match=r"(?s)cannot run a job's program.*outcomes=\[Exit\(0\)\]"):
        pool.submit("")
    assert pool.queue() == []


def test_a_job_whose_script_is_spoilt_is_held(pool):
    job = pool.submit("hold = true", Exit(0))
    pool.edit(job, ScriptedOutcomes='"fly"')
    pool.act("RELEASE", job)
    assert "ScriptedOutcomes is no list of outcomes" in pool.ad(job)["HoldReason"]


def test_scripted_and_real_jobs_share_a_node(tmp_path, monkeypatch):
    def launcher(_, context):
        return ScriptedLauncher(context, local.ProcessLauncher(context.folder), pytest.fail)

    async def scenario():
        script(ad := ClassAd(), [Exit(7)])
        async with local.LocalPool(tmp_path) as pool:
            real = await pool.submit("executable = /bin/false\nqueue")
            scripted = await pool.submit(
                f"executable = /bin/false\n+ScriptedOutcomes = {unparse(ad['ScriptedOutcomes'])}\nqueue"
            )
            return [(await pool.finish(cluster))[0]["ExitCode"] for cluster in (real, scripted)]

    monkeypatch.setattr(local.LocalPool, "launcher", launcher)
    assert asyncio.run(scenario()) == [1, 7]


@pytest.mark.parametrize(("wait", "is_slowed"), [(0, True), (60, False)])
def test_only_endless_retries_with_no_wait_are_slowed(monkeypatch, pool, wait, is_slowed):
    monkeypatch.setattr("condorlet.startd.scripted.runtime._INSTANT_REPEATS", 2)
    lines = f"on_exit_hold = true\nperiodic_release = time() - EnteredCurrentStatus >= {wait}"
    job = pool.submit(lines + " && NumJobStarts < 8", Exit(1))
    pool.advance(HOUR)
    assert pool.values(job, "NumJobStarts") == [8]
    assert (pool.ad(job)["LastRemoteWallClockTime"] > 1) == is_slowed
