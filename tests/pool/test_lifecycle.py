"""`up` and `down` with a Ray of their own: whatever happens, nothing is lost and nothing is left."""

import contextlib
import os
import signal

import psutil
import pytest

from condorlet.pool.daemons.processes import is_alive
from support.pools import Pool, until

SLEEPER = "#!/bin/sh\n[ -e @WORK@/go ] && exit\nsleep 600 &\necho $$ $! >>@WORK@/pids.txt\nwait\n"


def start_sleeper(pool, lines=""):
    pool.write("job.sh", SLEEPER)
    cluster = pool.submit(f"executable = job.sh\nlog = job.log\n{lines}\nqueue")
    pids = pool.until(lambda: pool.read("pids.txt"))[0].split()
    pool.until(lambda: "001" in pool.events())
    return cluster, [psutil.Process(int(pid)) for pid in pids]


def up(machine, pool, *flags):
    return machine.condorlet("up", "--dir", pool.folder.path, *flags)


def kill_all_but_the_jobs(machine, jobs):
    """Frozen first, so that none of them can tidy up after another."""
    victims = [process for process in machine.processes() if process not in jobs]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.send_signal(number)
    until(lambda: not any(map(is_alive, victims)))
    assert all(map(is_alive, jobs))


def test_up_down_and_up_again_resumes_with_the_same_nodes_and_config(machine, tmp_path):
    pool = Pool(tmp_path, "MEMORY = 3000\nthis is no assignment")
    first = up(machine, pool, "--nodes", 2, "--config", pool.config)
    assert first.stderr.count("site.conf:5") == 1
    pool.config.write_text("MEMORY = 3000\n")
    cluster, jobs = start_sleeper(pool)
    for words in ("has stopped", "No pool is running"):
        assert words in machine.condorlet("down", "--dir", pool.folder.path).stdout
        assert (machine.leftovers(), list(filter(is_alive, jobs))) == ([], [])
    pool.write("go", "")
    assert up(machine, pool).stderr == ""
    assert pool.finish(cluster, "ExitCode NumJobStarts") == ["0 2"]
    assert set(pool.status("Machine TotalMemory")) == {"node1 3000", "node2 3000"}


def test_after_everything_is_killed_up_sweeps_and_reruns_the_jobs_of_a_node_that_is_gone(machine, tmp_path):
    pool = Pool(tmp_path)
    up(machine, pool, "--nodes", 2, "--config", pool.config)
    cluster, jobs = start_sleeper(pool, 'requirements = NumJobStarts > 0 || TARGET.Machine == "node2"')
    earlier = os.listdir(machine.temporary)
    kill_all_but_the_jobs(machine, jobs)
    pool.write("go", "")
    up(machine, pool, "--nodes", 1)
    assert list(filter(is_alive, jobs)) == []
    assert not set(earlier) & set(os.listdir(machine.temporary))
    assert pool.finish(cluster, "ExitCode NumJobStarts LastRemoteHost") == ["0 2 slot1_1@node1"]


def test_down_sweeps_after_everything_is_killed(machine, tmp_path):
    pool = Pool(tmp_path)
    up(machine, pool, "--config", pool.config)
    _, jobs = start_sleeper(pool)
    kill_all_but_the_jobs(machine, jobs)
    machine.condorlet("down", "--dir", pool.folder.path)
    assert (machine.leftovers(), list(filter(is_alive, jobs))) == ([], [])


@pytest.mark.parametrize("victim", ["supervisor", "raylet", "gcs_server"])
def test_the_pool_ends_with_its_supervisor_or_ray(machine, tmp_path, victim):
    pool = Pool(tmp_path)
    up(machine, pool, "--config", pool.config)
    start_sleeper(pool)
    everything, supervisor = machine.processes(), pool.supervisor()
    next((child for child in supervisor.children() if child.name() == victim), supervisor).kill()
    until(lambda: not any(map(is_alive, everything)), lambda: list(filter(is_alive, everything)))
    assert "No pool is running" in pool.run("condor_q", check=False).stderr


@pytest.mark.parametrize(
    ("number", "awaited"), [(signal.SIGINT, "gcs_server"), (signal.SIGTERM, "ray::")], ids=["early", "late"]
)
def test_an_interrupted_up_leaves_nothing(machine, number, awaited):
    def started():
        with contextlib.suppress(psutil.NoSuchProcess):
            return any(process.name().startswith(awaited) for process in machine.processes())

    process = machine.spawn("up", "--dir", "pool")
    until((machine.work / "pool/run/supervisor.json").exists)
    process.send_signal(signal.SIGSTOP)  # so that it cannot finish first
    until(started)
    os.killpg(process.pid, number)
    process.send_signal(signal.SIGCONT)
    assert (process.communicate(), process.returncode) == (("", ""), 128 + number)
    assert machine.leftovers() == []


def test_up_with_a_config_that_a_daemon_refuses_leaves_nothing(machine, tmp_path):
    (tmp_path / "bad.conf").write_text("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=lots\n")
    said = machine.condorlet("up", "--dir", "pool", "--config", "bad.conf", status=1).stderr
    assert ("bad.conf:2: " in said, "Traceback" in said, machine.leftovers()) == (True, False, [])


def test_two_ups_at_once_start_one_pool(machine):
    both = [machine.spawn("up", "--dir", "pool") for _ in range(2)]
    said = sorted(process.communicate()[0].split(", with")[0].split("pool ")[-1] for process in both)
    assert said == ["is already running", "is up"]
    assert len(os.listdir(machine.temporary)) == 1
