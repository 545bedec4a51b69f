"""The "htcondor" engine as a guest in someone's pool: what it declines to do, and what it leaves behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from condorlet.model.userlog.reader import UserLog
from condorlet.testing import (
    CondorletError,
    Evicted,
    Exit,
    Held,
    NeedsOwnPool,
    NodeLost,
    Overuses,
    Pool,
    Runs,
    Signal,
    WaitTimeout,
)
from condorlet.testing.htcondor import session
from condorlet.testing.htcondor.commands import Commands
from support.pools import until

pytestmark = pytest.mark.usefixtures("outside")
HEAD = "import os, pathlib, pytest\nfrom condorlet.testing import *\n"
ENGINE = ("--condor-engine", "htcondor")


def run(*argv, text=""):
    return subprocess.run(argv, input=text, capture_output=True, text=True, check=True).stdout


def workspaces():
    return list(Path(os.environ["XDG_CACHE_HOME"]).glob("condorlet/tests/*"))


@pytest.fixture
def bystander():
    """The cluster of a job that the same user has submitted by hand."""
    cluster = run("condor_submit", "-terse", "-", text="shell = true\nhold = true\nqueue").partition(".")[0]
    yield cluster
    run("condor_rm", cluster)


def test_what_needs_a_pool_of_the_test_s_own_is_skipped_with_the_reason(pytester):
    pytester.makepyfile(f"""{HEAD}
def test_clock(condor_pool): condor_pool.advance(hours=1)
def test_fault(condor_pool): condor_pool.kill("schedd")
def test_commands(condor_pool): condor_pool.environ
def test_outcome(condor_pool): condor_pool.submit({{"executable": "x"}}, outcomes=[Evicted()])
def test_wait(condor_pool):
    condor_pool.submit({{"executable": "x"}}, outcomes=[Exit(0)])[0].wait(timeout=9999)
@pytest.mark.condor_pool(config="MEMORY = 1")
def test_config(condor_pool): pass
@pytest.mark.condor_pool(nodes=200)
def test_nodes(condor_pool): pass
@pytest.mark.condor_pool(bindings=True)
def test_bindings(): pass
@pytest.mark.condor_pool(engine="simulated")
def test_its_own_choice(condor_pool): condor_pool.advance(hours=1)
""")
    result = pytester.runpytest_subprocess(*ENGINE, "-rs")
    result.assert_outcomes(skipped=8, passed=1)
    reasons = (
        "move the clock.",
        "kill a daemon",
        "lend a test the commands",
        "play Evicted()",
        "wait of 9999 s",
    )
    for reason in (*reasons, "its own config", "200 nodes, as the pool has 1", "serve the bindings"):
        assert reason in result.stdout.str()


@pytest.mark.parametrize(
    "outcome",
    [
        NodeLost(),
        Held(21),
        Held(13),
        Overuses("disk"),
        Signal(signal.SIGSTOP),
        Runs(cpus=0.5),
        Runs(then=Evicted()),
    ],
)
def test_an_outcome_that_no_program_can_bring_about_is_not_faked(outcome):
    with Pool(engine="htcondor") as pool, pytest.raises(NeedsOwnPool, match="cannot play"):
        pool.submit({"executable": "x"}, outcomes=[Exit(0), outcome])


def test_it_sees_and_removes_only_its_own_jobs(bystander):
    with Pool(engine="htcondor", patience=0) as pool:
        (kept,) = pool.submit({"shell": "echo real >made", "leave_in_queue": True})
        until(lambda: kept.status == "completed")
        (running,) = pool.submit({"executable": "x"}, outcomes=[Runs(hours=1, cpus=0)])
        with pytest.raises(WaitTimeout, match="did not leave the queue within 0 s"):
            running.wait(timeout=0)
        assert pool.jobs == [kept, running]
    assert (run("condor_q", "-af", "ClusterId").split(), workspaces()) == ([bystander], [])
    assert Path("made").read_text() == "real\n"
    with pytest.raises(CondorletError, match="has been closed"):
        running.hold()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_jobs_are_removed_when_the_test_s_process_group_is_signalled(number, bystander):
    program = f"""{HEAD}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with Pool(engine="htcondor") as pool:
    (job,) = pool.submit({{"executable": "x"}}, outcomes=[Runs(hours=1, cpus=0)])
    print(job.status, job.ad["TimerRemove"] > pool.now, flush=True)
    job.wait(timeout=600)
"""
    argv = [sys.executable, "-c", program]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, start_new_session=True) as test:
        assert test.stdout.readline() == "running True\n"
        os.killpg(test.pid, number)
    until(lambda: not workspaces())
    assert run("condor_q", "-af", "ClusterId").split() == [bystander]


def test_a_failed_test_tells_its_story_and_keeps_its_logs(pytester):
    pytester.makepyfile(f"""{HEAD}
def test_fails(condor_pool):
    assert condor_pool.submit({{"executable": "x"}}, outcomes=[Exit(7)])[0].ad["ExitCode"] == 0
""")
    result = pytester.runpytest_subprocess(*ENGINE, "--condor-logs", "kept")
    result.stdout.fnmatch_lines(["*- condor_pool -*", "Job * (1 attempt) exited with code 7"])
    (log,) = (pytester.path / "kept").rglob("events.log")
    assert "return value 7" in log.read_text()


def test_with_no_pool_the_message_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("CONDOR_CONFIG", str(tmp_path / "absent"))
    with pytest.raises(CondorletError, match=r"No pool is reached: condor_q says: .+"):
        Pool(engine="htcondor")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CondorletError, match="No pool is reached: condor_submit is not on PATH"):
        Pool(engine="htcondor")


def test_a_running_job_s_start_counts_though_the_queue_has_yet_to_learn_of_it(monkeypatch):
    current = Commands.ads

    def lagging(self, *argv):
        ads = current(self, *argv)
        for ad in ads:
            if ad.integer("JobStatus") == 2:
                ad["NumJobStarts"] = max(ad.integer("NumJobStarts") - 1, 0)
        return ads

    monkeypatch.setattr(Commands, "ads", lagging)
    with Pool(engine="htcondor", patience=30) as pool:
        (job,) = pool.submit({"executable": "x"}, outcomes=[Runs(hours=1, cpus=0)])
        assert (job.status, job.ad["NumJobStarts"]) == ("running", 1)
        job.evict()
        assert (job.status, job.ad["NumJobStarts"]) == ("running", 2)


def test_an_evicted_job_is_awaited_though_the_queue_shows_it_idle_before_the_log_does(monkeypatch):
    ads, events, unread, looks = Commands.ads, UserLog.new_events, [], 0

    def idle_at_first(self, *argv):
        nonlocal looks
        found = ads(self, *argv)
        looks += argv[0] == "condor_q"
        if argv[0] == "condor_q" and looks < 5:
            found[0]["JobStatus"] = 1
        return found

    def behind(log):
        """Nothing at the first look, then up to the eviction, and the rest once the job shows as running."""
        unread.extend(events(log))
        kinds = [event.kind for event in unread]
        shown = len(kinds) if looks >= 5 else kinds.index(4) + 1 if looks and 4 in kinds else 0
        return [unread.pop(0) for _ in range(shown)]

    with Pool(engine="htcondor", patience=30) as pool:
        (job,) = pool.submit({"executable": "x"}, outcomes=[Runs(hours=1, cpus=0)])
        job.evict()
        monkeypatch.setattr(session, "_QUERY_INTERVAL", 0)
        monkeypatch.setattr(Commands, "ads", idle_at_first)
        monkeypatch.setattr(UserLog, "new_events", behind)
        assert job.status == "running"
