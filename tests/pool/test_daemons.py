"""Pools in the shared Ray: restarts, configuration, launchers, and life side by side."""

import contextlib
import os
import subprocess

import psutil
import pytest

from condorlet.errors import CondorletError
from condorlet.pool.daemons.processes import is_alive
from support.jobs import WAITS
from support.pools import CONDORLET, RUNNING, Pool, clean_environment

TRUE = "executable = /bin/true\nqueue"


def test_every_node_is_advertised_as_soon_as_the_pool_is_up(start_pool):
    pool = start_pool("node2.MEMORY = 1024", nodes=2)
    assert pool.status("Machine Memory") == ["node1 16384", "node2 1024"]
    assert pool.warnings == []
    daemons = pool.daemons()
    assert list(daemons) == ["collector", "negotiator", "schedd", "node1", "node2"]
    for field in ("pid", "address", "actor_id"):
        assert len({daemon[field] for daemon in daemons.values()}) == 5
    table = pool.run("condorlet", "ps").stdout.splitlines()
    assert table[3].split()[:4] == [
        "schedd",
        "running",
        str(daemons["schedd"]["pid"]),
        daemons["schedd"]["address"],
    ]


@pytest.mark.parametrize("name", ["collector", "negotiator", "schedd", "node1"])
def test_a_killed_daemon_comes_back_at_its_address_each_time(pool, name):
    address = pool.daemons()[name]["address"]
    for _ in range(2):
        killed = pool.crash(name)
        pool.until(lambda killed=killed: pool.daemons()[name]["pid"] not in (None, killed))
    assert (pool.daemons()[name]["address"], pool.daemons()[name]["restarts"]) == (address, 2)
    assert pool.finish(pool.submit(TRUE), "ExitCode") == ["0"]


def test_pools_in_one_ray_are_separate(start_pool):
    first, second = start_pool("MEMORY = 1000"), start_pool("MEMORY = 2000")
    first.submit("executable = /bin/true\nhold = true\nqueue 2")
    assert (first.status("Memory"), second.status("Memory")) == (["1000"], ["2000"])
    assert (first.queue("ProcId"), second.queue("ProcId")) == (["0", "1"], [])
    assert "has stopped" in first.run("condorlet", "down").stdout
    assert "No pool is running" in first.run("condor_q", check=False).stderr
    assert second.finish(second.submit(TRUE), "ExitCode") == ["0"]


def test_the_next_pool_reuses_the_actors_and_nothing_else(start_pool):
    first = start_pool()
    first.finish(first.submit(TRUE))
    supervisor = first.supervisor()
    secret = first.folder.endpoints().secret
    first.stop()
    workers = {process.pid for process in supervisor.children(recursive=True)}
    second = start_pool()
    assert {daemon["pid"] for daemon in second.daemons().values()} <= workers
    assert second.folder.endpoints().secret != secret
    assert (second.run("condor_history", "-af", "ClusterId").stdout, second.submit(TRUE)) == ("", 1)


def test_down_records_the_eviction_and_the_job_resumes(pool, ray_host):
    pool.write("job.sh", "#!/bin/sh\necho $$ >>@WORK@/pids.txt\n[ -e @WORK@/go ] || exec sleep 600\n")
    cluster = pool.submit("executable = job.sh\nlog = job.log\nqueue")
    job = psutil.Process(int(pool.until(lambda: pool.read("pids.txt"))[0]))
    pool.run("condorlet", "down")
    assert (is_alive(job), pool.events()) == (False, "000 001 004")
    pool.write("go", "")
    pool.start(ray_host, resume=True)
    assert pool.finish(cluster, "ExitCode NumJobStarts") == ["0 2"]


def test_a_job_sees_no_secret_and_none_of_rays_settings(pool):
    pool.write(
        "job.sh",
        "#!/bin/sh\nenv\necho nice $(nice)\ngrep SigBlk /proc/self/status\ncat /proc/self/oom_score_adj\n",
    )
    pool.finish(pool.submit("executable = job.sh\ngetenv = true\noutput = out.txt\nqueue"))
    *environment, nice, blocked, oom = pool.read("out.txt")
    assert (nice, int(blocked.split()[1], 16)) == (f"nice {os.nice(0)}", 0)
    assert oom != "1000"
    assert [
        line for line in environment if line.startswith("RAY_") and line.split("=")[0] not in pool.env
    ] == []
    secret = pool.folder.endpoints().secret
    command_lines = pool.supervisor().cmdline()
    for child in pool.supervisor().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            command_lines += child.cmdline()
    assert secret not in "".join([*environment, *command_lines, pool.run("condorlet", "logs").stdout])


def test_launchers_select_their_own_pool_from_an_awkward_path(ray_host, tmp_path):
    pool = Pool(tmp_path / "it's $(here) now", "MEMORY = 1234")
    pool.start(ray_host)
    try:
        # A module in the current folder must not be taken for one of ours.
        pool.write("grpc.py", "raise SystemExit('shadowed')")

        def launch(name, *argv):
            command = [pool.folder.bin / name, *argv]
            return subprocess.check_output(command, cwd=pool.work, env=clean_environment(), text=True)

        assert launch("condor_status", "-af", "Memory") == "1234\n"
        assert launch("condor_config_val", "LOG") == f"{pool.folder.logs}\n"
    finally:
        pool.stop()


def test_a_config_that_a_daemon_refuses_is_named_and_forgotten(pool, ray_host, tmp_path):
    pool.stop()
    good, pool.config = pool.config, tmp_path / "bad.conf"
    pool.config.write_text("NUM_CPUS = 2\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=lots\n")
    with pytest.raises(CondorletError, match=r"bad\.conf:3: "):
        pool.start(ray_host, nodes=2)
    assert not pool.folder.is_running()
    pool.start(ray_host, resume=True)
    assert pool.status("Machine Cpus") == ["node1 4"]
    assert str(good) in pool.folder.config.read_text()


def test_reconfig_sees_both_files_and_up_keeps_what_was_appended(start_pool, ray_host):
    pool = start_pool("STARTD_ATTRS = Site, Extra\nSite = 1\nExtra = 1")
    with pool.config.open("a") as site, pool.folder.config.open("a") as own:
        site.write("Site = 2\nExtra = 2\n")
        own.write("Extra = 3\n")
    pool.run("condor_reconfig")
    pool.until(lambda: pool.status("Site Extra") == ["2 3"])
    pool.stop()
    pool.start(ray_host, resume=True)
    assert pool.status("Site Extra") == ["2 3"]


def test_a_pool_outlives_its_config_file(start_pool, ray_host):
    pool = start_pool("MEMORY = 777")
    pool.config.unlink()
    pool.run("condor_reconfig")
    assert pool.run("condor_config_val", "MEMORY").stdout == "777\n"
    pool.stop()
    pool.start(ray_host, resume=True)
    assert pool.status("Memory") == ["777"]
    assert [f"{pool.config} is gone" in warning for warning in pool.warnings] == [True]


def test_a_daemon_comes_back_though_its_config_has_been_spoilt(pool):
    pool.write("job.sh", WAITS)
    cluster = pool.submit("executable = job.sh\nqueue")
    pool.reach(cluster, RUNNING)
    good = pool.config.read_text()
    pool.config.write_text("if true\n")
    killed = pool.crash("schedd")
    pool.until(lambda: pool.daemons()["schedd"]["pid"] not in (None, killed))
    assert "site.conf:1" in pool.run("condorlet", "logs", "schedd").stdout
    pool.config.write_text(good)
    pool.write("go", "")
    assert pool.finish(cluster, "NumJobStarts") == ["1"]


def test_up_on_a_running_pool_says_so_and_changes_nothing(pool):
    before = pool.daemons()
    assert "is already running, with 1 node." in pool.run("condorlet", "up", "--config", pool.config).stdout
    other = pool.run("condorlet", "up", "--nodes", 3, check=False)
    assert (other.returncode, "condorlet down" in other.stderr) == (1, True)
    assert pool.daemons() == before


def test_following_a_log_ends_with_the_pool(pool):
    command = [*CONDORLET, "logs", "-f", "schedd"]
    with subprocess.Popen(command, env=pool.env, stdout=subprocess.PIPE, text=True) as follower:
        assert "schedd starts" in follower.stdout.readline()
        pool.stop()
        assert follower.stdout.read().endswith("schedd has stopped\n")
