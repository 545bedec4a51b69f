"""`condorlet run`. What it makes of each fate is tested in the shared Ray; its own Ray, a few times."""

import contextlib
import os
import pty
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from condorlet.pool.daemons.processes import is_alive
from condorlet.pool.supervisor.shutdown import stop_pool
from support.dags import write
from support.pools import MACHINE, clean_environment, run_in_process, until

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO = ["run", "examples/memory-retry/retry.sub", "--config", "examples/memory-retry/pool.conf"]


@pytest.fixture
def run(ray_host, tmp_path, monkeypatch):
    @contextlib.contextmanager
    def borrowed(_nodes):
        started = []

        class Borrowed:
            def start(self, pool, **options):
                started.append(pool.folder)
                ray_host.start(pool, **options)

        try:
            yield Borrowed()
        finally:
            for folder in started:
                stop_pool(folder)

    def run(text, script=""):
        (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "job.sh").chmod(0o755)
        (tmp_path / "job.sub").write_text(f"executable = job.sh\n{text}\n")
        (tmp_path / "pool.conf").write_text(MACHINE)
        command = ["condorlet", "run", "job.sub", "--config", "pool.conf", "--nodes", 1]
        return run_in_process(command, tmp_path, clean_environment())

    monkeypatch.setattr("condorlet.commands.standalone.run.SupervisorProcess", borrowed)
    return run


@pytest.mark.parametrize(
    ("lines", "script", "status", "attempt", "reason"),
    [
        ("", "exit 3", 1, "exit 3", "Job 1.0 exited with code 3\n"),
        ("success_exit_code = 3", "exit 3", 0, "exit 3", ""),
        ("success_exit_code = 3\nmax_retries = 0", "exit 0", 1, "exit 0", "its success_exit_code is 3"),
        ("", "kill -9 $$", 1, "killed by SIGKILL", "was killed by SIGKILL"),
        ("on_exit_hold = true", "exit 2", 1, "exit 2, held", "is held (3/0), and no policy will release it"),
        ("on_exit_hold = true\nperiodic_release = Tries < 3", "", 1, "held", "with Tries = undefined"),
        ("periodic_remove = JobStatus == 2", "sleep 600", 1, "removed", "was removed"),
        ("leave_in_queue = true", "", 0, "1 of 1 job succeeded.", ""),
        ("leave_in_queue = time() - CompletionDate < 864000", "", 0, "exit 0", ""),
        ("leave_in_queue = true", "exit 3", 1, "exit 3", "Job 1.0 exited with code 3\n"),
        (
            "request_memory = NumJobStarts == 0 ? 1024 : 99999\nmax_retries = 1",
            "exit 1",
            1,
            "1024 MB  exit 1, to be retried",
            "Job 1.0 will never start",
        ),
    ],
)
def test_run_says_how_a_job_ended(run, lines, script, status, attempt, reason):
    done = run(f"{lines}\nqueue", script)
    assert (done.returncode, attempt in done.stdout, reason in done.stderr) == (status, True, True), done
    assert bool(done.stderr) == bool(reason)


def test_run_waits_for_a_policy_that_time_will_set_off(run):
    done = run(
        "on_exit_hold = NumJobStarts == 1\nperiodic_release = time() - EnteredCurrentStatus > 1\nqueue"
    )
    assert (done.returncode, done.stdout.count("node1")) == (0, 2), done


def test_run_lets_the_other_jobs_finish_before_it_gives_up_on_one(run):
    done = run("hold = $(Process) == 0 ? true : false\nqueue 3", "sleep 0.5")
    assert done.stdout.splitlines()[-1] == "2 of 3 jobs succeeded; 1 can make no progress."


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ([], 0, "The DAG flow.dag succeeded. Its nodes: 4 done."),
        (["--outcomes", "large=oom,2"], 1, "it depends on large, which failed"),
    ],
)
def test_run_takes_a_dag_and_leaves_none_of_its_files(flags, status, said):
    before = sorted((EXAMPLES / "dag").iterdir())
    config = ["--config", EXAMPLES / "memory-retry" / "pool.conf"]
    command = ["condorlet", "run", "flow.dag", *config, *flags]
    done = run_in_process(command, EXAMPLES / "dag", clean_environment())
    assert (done.returncode, said in done.stdout) == (status, True)
    assert sorted((EXAMPLES / "dag").iterdir()) == before


@pytest.mark.usefixtures("run")
def test_run_tells_which_try_of_which_node_each_attempt_is(tmp_path):
    files = {
        "flow.dag": "JOB A a.sub\nRETRY A 2\nSCRIPT PRE A x\nSUBDAG EXTERNAL S inner.dag\nRETRY S 1",
        "inner.dag": "JOB X a.sub",
        "a.sub": "executable = x\nqueue",
    }
    write(tmp_path, files)
    outcomes = [word for each in ("A:PRE=1,0", "A=1,evicted,0", "S+X=1,0") for word in ("--outcomes", each)]
    done = run_in_process(["condorlet", "run", "flow.dag", *outcomes], tmp_path, clean_environment())
    rows = [line.split()[:3] for line in done.stdout.splitlines() if " MB " in line or "ATTEMPT" in line]
    assert rows[0] == ["JOB", "TRY", "ATTEMPT"]
    assert sorted(map(" ".join, rows[1:])) == ["A 2 1", "A 3 1", "A 3 2", "S+X 1+1 1", "S+X 2+1 1"]


@pytest.mark.usefixtures("run")
def test_run_shows_the_attempt_of_a_node_that_stays_held(tmp_path):
    write(tmp_path, {"flow.dag": "JOB A a.sub\nRETRY A 3", "a.sub": "executable = x\nqueue"})
    command = ["condorlet", "run", "flow.dag", "--outcomes", "A=1,oom"]
    done = run_in_process(command, tmp_path, clean_environment())
    rows = [line.split() for line in done.stdout.splitlines() if re.match(r"A +\d", line)]
    assert (done.returncode, [(row[1], row[6]) for row in rows]) == (1, [("1", "exit"), ("2", "held:")])


def test_run_waits_for_jobs_that_are_made_late(run):
    done = run("max_materialize = 1\nqueue 4")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "4 of 4 jobs succeeded.")


def test_run_stays_short_with_many_jobs_and_still_shows_the_one_that_failed(run):
    done = run("arguments = $(Process)\nrequest_memory = 128\nqueue 300", '[ "$1" != 250 ]')
    rows = [line.split() for line in done.stdout.splitlines()]
    assert len(rows) < 70
    assert ["1.250", "1", "node1", "128", "MB", "exit", "1"] in rows
    assert ["299", "node1", "128", "MB", "exit", "0"] in rows
    assert (done.returncode, done.stderr) == (1, "Job 1.250 exited with code 1\n")


@pytest.mark.parametrize(
    ("text", "words"), [("request_memory = 2 +\nqueue", "job.sub:2: "), ("queue 0", "queues no job")]
)
def test_a_bad_file_is_refused_before_ray_starts(run, monkeypatch, text, words):
    monkeypatch.setattr("condorlet.commands.standalone.run.SupervisorProcess", None)
    done = run(text)
    assert (done.returncode, done.stdout, words in done.stderr) == (1, "", True)


def test_the_demo_moves_to_the_large_node_and_leaves_nothing(machine, tmp_path):
    shutil.copytree(EXAMPLES / "memory-retry", tmp_path / "examples/memory-retry")
    before = set(tmp_path.rglob("*"))
    done = machine.condorlet(*DEMO)
    assert [" ".join(line.split()) for line in done.stdout.splitlines() if " MB " in line] == [
        "1.0 1 node1 2048 MB exit 1, to be retried",
        "1.0 2 node2 8192 MB exit 0",
    ]
    assert (done.stderr, machine.leftovers(), set(tmp_path.rglob("*"))) == ("", [], before)


def start_endless_job(machine, **options):
    (machine.work / "job.sub").write_text(
        "executable = /bin/sh\narguments = \"-c 'echo $$; exec sleep 600'\"\noutput = pid\nqueue\n"
    )
    process = machine.spawn("run", "job.sub", "--nodes", 1, **options)
    pid = machine.work / "pid"
    return process, psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))


def test_ctrl_c_on_a_terminal_ends_the_run_and_its_job(machine):
    ours, theirs = pty.openpty()
    machine.env["TERM"] = "xterm"
    process, job = start_endless_job(machine, stdout=theirs)
    os.close(theirs)
    shown = b""
    while b"1 running" not in shown:
        shown += os.read(ours, 1 << 16)
    os.killpg(process.pid, signal.SIGINT)
    with contextlib.suppress(OSError):
        while piece := os.read(ours, 1 << 16):
            shown += piece
    os.close(ours)
    assert (process.communicate()[1], process.returncode) == ("", 130)
    assert (machine.leftovers(), is_alive(job)) == ([], False)
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l"), "the cursor is shown again"


def test_run_says_so_if_its_pool_is_killed(machine):
    process, job = start_endless_job(machine)
    (supervisor,) = psutil.Process(process.pid).children()
    supervisor.kill()
    assert ("killed before the jobs had finished" in process.communicate()[1], process.returncode) == (
        True,
        1,
    )
    until(lambda: not machine.leftovers() and not is_alive(job), machine.leftovers)


def test_even_a_killed_run_leaves_nothing(machine):
    process, job = start_endless_job(machine)
    process.kill()
    process.communicate()
    until(lambda: not machine.leftovers() and not is_alive(job), machine.leftovers)
