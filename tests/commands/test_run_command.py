"""condor_run, on one pool that the tests share."""

import signal
import subprocess

import pytest

from support.pools import CONDORLET, REMOVED, RUNNING
from support.threaded import threaded_pool


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with threaded_pool(tmp_path_factory.mktemp("run")) as pool:
        yield pool


@pytest.fixture(autouse=True)
def leaves_nothing(pool):
    yield
    pool.until(lambda: not pool.queue("ProcId"))
    assert list(pool.work.glob(".condor_*")) == []


def said(pool, *argv):
    done = pool.run("condor_run", *argv, check=False)
    return done.returncode, done.stdout, done.stderr


def started(pool, *argv):
    command = [*CONDORLET, "condor_run", *argv]
    return subprocess.Popen(command, cwd=pool.work, env=pool.env, stderr=subprocess.PIPE, text=True)


def test_the_output_and_the_status_are_the_commands(pool):
    pool.write("data", "b\na\n")
    assert said(pool, "sort < data; echo $(echo oops) >&2; exit 3") == (3, "a\nb\n", "oops\n")


def test_words_that_are_no_flags_of_its_own_are_the_commands(pool):
    assert said(pool, "-ulocal", "printf", "%s,", "-l", "--", "--x") == (0, "-l,--,--x,", "")


def test_flags_and_variables_reach_the_job(pool, monkeypatch):
    monkeypatch.setitem(pool.env, "CONDOR_REQUIREMENTS", "(Cpus > 0)")
    monkeypatch.setitem(pool.env, "CONDOR_OPSYS", "LINUX")
    assert said(pool, "-getenv", "-a", "request_memory = 300", "echo $CONDOR_OPSYS") == (0, "LINUX\n", "")
    pool.until(lambda: not pool.queue("ProcId"))
    last = pool.run("condor_history", "-limit", "1", "-af:r", "RequestMemory", "Requirements").stdout
    assert last.startswith("300 ")
    assert '(Cpus > 0) && OpSys == "LINUX"' in last


def test_it_waits_for_the_last_retry(pool):
    command = "[ -e tried ] && echo again || { touch tried; exit 1; }"
    assert said(pool, "-a", "max_retries = 1", command) == (0, "again\n", "")


def test_a_job_that_is_killed_is_a_failure(pool):
    assert said(pool, "echo so far; kill -9 $$") == (137, "so far\n", "Condor job killed by signal 9.\n")


@pytest.mark.parametrize("line", ["request_memory = 1 +", "queue 2", "log =", "initialdir = /"])
def test_a_line_that_cannot_work_queues_nothing(pool, line):
    status, output, complaint = said(pool, "-a", line, "true")
    assert (status, output, "condor_run" in complaint) == (1, "", True)


def test_a_signal_removes_the_job(pool):
    with started(pool, "sleep 600") as process:
        (cluster,) = pool.until(lambda: pool.count(RUNNING) and pool.queue("ClusterId"))
        process.terminate()
        assert process.stderr.read() == "Killed by SIGTERM.\n"
    assert process.returncode == 128 + signal.SIGTERM
    assert pool.finish(cluster) == [str(REMOVED)]


def test_a_hold_is_told_and_a_removal_is_a_failure(pool):
    with started(pool, "-a", "periodic_hold = true", "sleep 600") as process:
        assert "is held, and condor_run waits" in process.stderr.readline()
        pool.run("condor_rm", "-all")
        assert process.stderr.read() == "The job was aborted\n"
    assert process.returncode == 1
