"""Scheduler and local universe jobs, which run beside the schedd."""

import asyncio

import pytest

from condorlet.pool.simulation import host
from condorlet.pool.simulation.network import Peers
from condorlet.proto.schedd_pb2 import JobQuery
from condorlet.proto.services import Startd
from condorlet.schedd.queue.idle_local import IdleLocalJobs
from condorlet.testing import Exit, Pool, Runs
from support.local import LocalPool

HOUR = [Runs(hours=1)]


def submit(pool, universe, lines="", outcomes=HOUR, count=1):
    return pool.submit(f"universe = {universe}\nexecutable = x\n{lines}\nqueue {count}", outcomes=outcomes)


@pytest.mark.parametrize("universe", ["scheduler", "local"])
def test_such_a_job_needs_no_slot_and_keeps_its_policy(universe):
    with Pool(engine="simulated", config="START = false") as pool:
        lines = "request_memory = 1T\non_exit_remove = ExitCode == 0"
        (job,) = submit(pool, universe, lines, [Exit(1), Exit(0)])
        job.wait(timeout=400)
        assert [(each.node, each.exit_code) for each in job.attempts] == [("schedd", 1), ("schedd", 0)]
        client = pool._controls().engine.client
        assert [slot.string("Machine") for slot in client.ads("Machine")] == ["node1"]


def test_it_does_not_count_against_max_jobs_running():
    with Pool(engine="simulated", config="MAX_JOBS_RUNNING = 1") as pool:
        both = submit(pool, "scheduler") + submit(pool, "vanilla")
        assert [job.status for job in both] == ["running", "running"]


@pytest.mark.parametrize(
    ("config", "universe", "lines"),
    [
        ("START_LOCAL_UNIVERSE = TotalLocalJobsRunning < 2", "local", ""),
        ("MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 2", "scheduler", ""),
        ("", "local", "requirements = TARGET.TotalLocalJobsRunning < 2"),
    ],
)
def test_the_config_and_its_requirements_decide_when_it_starts(config, universe, lines):
    with Pool(engine="simulated", config=config) as pool:
        three = submit(pool, universe, lines, count=3)
        assert [job.status for job in three] == ["running", "running", "idle"]
        assert "START_LOCAL_UNIVERSE" in three[2].explain()
        pool.advance(minutes=61)
        assert [job.status for job in three] == ["completed", "completed", "running"]


def test_a_start_that_reads_the_job_passes_over_those_that_it_refuses():
    config = "START_LOCAL_UNIVERSE = TARGET.ProcId > 0 && TotalLocalJobsRunning < 2"
    with Pool(engine="simulated", config=config) as pool:
        four = submit(pool, "local", "priority = $(Process) / 3", count=4)
        assert [job.status for job in four] == ["idle", "running", "idle", "running"]


def test_starting_one_takes_no_look_at_the_many_that_wait(monkeypatch):
    looked_at, in_order = [], IdleLocalJobs.in_order
    monkeypatch.setattr(
        IdleLocalJobs, "in_order", lambda *given: (looked_at.append(job) or job for job in in_order(*given))
    )
    with Pool(engine="simulated", config="START_LOCAL_UNIVERSE = TotalLocalJobsRunning < 1") as pool:
        many = submit(pool, "local", count=100)
        pool.advance(hours=2.5)
        assert [job.status for job in many[:4]] == ["completed", "completed", "running", "idle"]
    assert len(looked_at) == 3


def test_it_dies_with_the_schedd_and_runs_again(sim):
    (job,) = submit(sim, "scheduler")
    sim.kill("schedd")
    assert [each.ending for each in job.attempts] == ["lost", None]


def test_removing_a_job_removes_those_that_it_names(sim):
    (job,) = submit(sim, "vanilla", '+OtherJobRemoveRequirements = "Chief =?= $(cluster)"')
    named = submit(sim, "vanilla", "+Chief = 1\nmax_materialize = 1", count=3)
    (other,) = submit(sim, "vanilla", "+Chief = 7")
    job.remove()
    assert (named[0].status, other.status) == ("removed", "running")
    assert [ad.integer("ClusterId") for ad in queued(sim)] == [3]


@pytest.mark.parametrize("lines", ["", "leave_in_queue = true"])
def test_a_job_that_completes_removes_those_that_it_names(sim, lines):
    (named,) = submit(sim, "vanilla", "+Chief = 2", [Runs(hours=9)])
    (job,) = submit(sim, "vanilla", f'+OtherJobRemoveRequirements = "Chief =?= $(cluster)"\n{lines}')
    sim.advance(hours=2)
    assert (job.status, named.status) == ("completed", "removed")


def queued(pool):
    return pool._controls().engine.client.query(JobQuery())


def test_it_runs_again_when_the_schedd_comes_back_at_another_address(sim, monkeypatch):
    (job,) = submit(sim, "scheduler")
    connect = Peers.connect

    def refusing_the_old_one(self, interface, address):
        return connect(self, interface, "nowhere:1" if (interface, address) == (Startd, old) else address)

    old = host.address_of("schedd")
    monkeypatch.setattr(Peers, "connect", refusing_the_old_one)
    monkeypatch.setattr(host, "address_of", lambda daemon: f"{daemon}:1")
    sim.kill("schedd")
    assert [each.ending for each in job.attempts] == ["lost", None]


def test_a_real_one_runs_in_its_folder_and_gets_its_remove_kill_sig(tmp_path):
    async def scenario():
        async with LocalPool(tmp_path) as pool:
            assert not (tmp_path / "daemons/schedd/execute").exists()
            pool.write(
                "job.sh", "#!/bin/sh\ntrap 'echo usr1 >>seen; exit' USR1\npwd >seen\nsleep 200 & wait\n"
            )
            cluster = await pool.submit(
                "universe = scheduler\nexecutable = job.sh\nremove_kill_sig = SIGUSR1\n"
                "should_transfer_files = YES\nqueue"
            )
            await pool.until(lambda: pool.read("seen"))
            await pool.act("REMOVE", cluster)
            await pool.finish(cluster)
            assert pool.read("seen") == [str(pool.work), "usr1"]

    asyncio.run(scenario())
