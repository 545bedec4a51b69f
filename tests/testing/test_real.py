"""What only a real pool has: programs, commands, and the same controls from a shell."""

import json
import subprocess
import time

import psutil
import pytest

from condorlet.pool.daemons.processes import is_alive
from condorlet.testing import CondorletError, Exit, Runs
from support.pools import CONDORLET, HELD, RUNNING, run_in_process, until

DAY = 86400
DRIFT = 600
SLEEPER = "executable = /bin/sleep\narguments = 600\n"


@pytest.fixture
def shell(condor_pool, tmp_path):
    def run(*argv, status=0):
        done = run_in_process(["condorlet", *argv], tmp_path, condor_pool.environ)
        assert done.returncode == status, done
        return done.stderr if status else done.stdout

    return run


def test_with_no_outcomes_the_program_runs_beside_its_submit_file(condor_pool, tmp_path):
    (tmp_path / "fit.sh").write_text("#!/bin/sh\ncat data\nexit 3\n")
    (tmp_path / "fit.sh").chmod(0o755)
    (tmp_path / "data").write_text("42\n")
    (tmp_path / "fit.sub").write_text("executable = fit.sh\noutput = fit.out\nqueue")
    (job,) = condor_pool.submit(tmp_path / "fit.sub")
    job.wait("running")
    assert job.ad["NumJobStarts"] == 1
    job.wait()
    assert (job.ad["ExitCode"], (tmp_path / "fit.out").read_text()) == (3, "42\n")


def test_a_wait_for_a_hold_lets_the_program_end(condor_pool, tmp_path):
    script = "trap 'sleep 0.2; exit' TERM; touch ready; while true; do sleep 0.05; done"
    (job,) = condor_pool.submit({"shell": script}, cwd=tmp_path)
    until((tmp_path / "ready").exists)
    job.hold()
    job.wait("held")
    assert job.attempts[0].ending == "held"


def test_the_condor_commands_work_on_a_test_s_pool_and_in_its_time(condor_pool, tmp_path):
    condor_pool.advance(days=10)
    text = "executable = /bin/true\n+Asked = $(SUBMIT_TIME)\nqueue"
    subprocess.run(
        ["condor_submit"], input=text, text=True, env=condor_pool.environ, cwd=tmp_path, check=True
    )
    (job,) = condor_pool.jobs
    job.wait()
    told = subprocess.check_output(["classad_eval", "time()"], env=condor_pool.environ, text=True)
    assert (job.ad["Asked"], int(told.split()[-1])) == pytest.approx((condor_pool.now,) * 2, abs=DRIFT)


def test_a_lost_node_s_processes_are_gone_and_ps_follows(condor_pool, shell, tmp_path):
    (job,) = condor_pool.submit({"shell": "echo $$ > draft; mv draft pid; exec sleep 600"}, cwd=tmp_path)
    until((tmp_path / "pid").exists)
    program = psutil.Process(int((tmp_path / "pid").read_text()))
    assert shell("fault", "add", "MEMORY=512", "NUM_CPUS=1") == "node2\n"
    assert shell("fault", "lose", "node1") == "node1 is gone.\n"
    assert not is_alive(program)
    names = [daemon["name"] for daemon in json.loads(shell("ps", "--json"))["daemons"]]
    assert (names[3:], condor_pool.nodes) == (["node2"], ["node2"])
    shell("reconfig")
    shell("fault", "kill", "node2")
    slots = shell("status", "-constraint", "PartitionableSlot", "-af", "Machine", "TotalMemory")
    assert (slots, job.attempts[0].ending) == ("node2 512\n", "lost")


def test_the_other_faults_and_the_story_from_a_shell(condor_pool, shell):
    (job,) = condor_pool.submit({"executable": "x", "job_lease_duration": 600}, outcomes=[Runs(days=1)])
    shell("fault", "evict", "1.0")
    shell("fault", "cut", "node1")
    assert shell("advance", "1h30m").endswith(", 1h30m ahead.\n")
    shell("fault", "heal", "node1")
    shell("fault", "drain", "node1")
    told = json.loads(shell("story", "1", "--json"))
    assert [attempt["ending"] for attempt in told["attempts"]] == ["evicted", "lost", "evicted"]
    assert told["analysis"] in shell("story", "1.0").partition("Why it is idle: ")[2]
    shell("fault", "drain", "node1", "--cancel")
    assert job.status == "running"


def test_mistakes_in_a_shell_are_named(shell):
    for argv, words in [
        (["advance", "90"], "Give each number a unit"),
        (["advance", "99999w"], "at most 100 years"),
        (["fault", "explode"], "name one of the faults"),
        (["fault", "kill"], "takes one daemon"),
        (["fault", "lose", "schedd"], "no node 'schedd'"),
        (["fault", "add", "node7"], "settings such as MEMORY=4096"),
        (["fault", "evict", "3.0"], "it is not in the queue"),
        (["story", "3.0"], "There is no job 3.0"),
        (["story", "ann"], "name one job"),
    ]:
        assert words in shell(*argv, status=1)


def test_jumps_from_several_shells_at_once_add_up(condor_pool):
    commands = {"executable": "x", "max_retries": 99}
    condor_pool.submit(commands, outcomes=[Runs(hours=4, then=Exit(1))])
    shells = [subprocess.Popen([*CONDORLET, "advance", "1d"], env=condor_pool.environ) for _ in range(3)]
    condor_pool.advance(days=1)
    assert [shell.wait() for shell in shells] == [0, 0, 0]
    assert condor_pool.now - time.time() == pytest.approx(4 * DAY, abs=DRIFT)


def test_the_time_outlasts_down_and_up_and_the_faults_do_not(pool, ray_host):
    cluster = pool.submit(f"{SLEEPER}periodic_hold = time() - QDate > {3 * DAY}\nqueue")
    pool.run("condorlet", "advance", "2d")
    pool.run("condorlet", "fault", "add")
    pool.run("condorlet", "fault", "cut", "node1")
    pool.stop()
    pool.start(ray_host, resume=True)
    assert (list(pool.daemons())[3:], pool.reach(cluster, RUNNING)) == (["node1"], ["2"])
    assert "3d1h ahead" in pool.run("condorlet", "advance", "25h").stdout
    assert pool.queue("JobStatus") == [str(HELD)]


@pytest.mark.parametrize(("content", "words"), [('{"format": 2}', "newer condorlet"), ("[", "is damaged")])
def test_conditions_that_cannot_be_read_keep_the_pool_from_starting(pool, ray_host, content, words):
    pool.stop()
    pool.folder.conditions_file.write_text(content)
    with pytest.raises(CondorletError, match=f"conditions.json: .*{words}"):
        pool.start(ray_host, resume=True)
    assert pool.folder.conditions_file.read_text() == content
