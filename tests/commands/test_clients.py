"""What workflow tools write, and the output that they parse. tests/clients/ runs four of the tools."""

import re

import pytest

from support.pools import HELD, REMOVED, RUNNING
from support.threaded import threaded_pool


@pytest.fixture
def pool(tmp_path):
    with threaded_pool(tmp_path) as pool:
        yield pool


def submitted(pool, text, *flags):
    """With no warning but the one that HTCondor gives too."""
    pool.write("job.sub", text)
    done = pool.run("condor_submit", *flags, "job.sub")
    assert [
        line for line in done.stderr.splitlines() if not re.search("machine_count|^To monitor", line)
    ] == []
    return done.stdout


def test_a_job_as_dask_writes_it_uses_its_id_before_defining_it(pool):
    output = submitted(
        pool,
        """
        #!/usr/bin/env condor_submit
        MY.WorkerName = "w--$F(MY.JobId)--"
        RequestMemory = floor(MY.WorkerMemory / 1048576)
        MY.JobId = "$(ClusterId).$(ProcId)"
        MY.WorkerMemory = 268435456
        Output = worker-$F(MY.JobId).out
        Stream_Output = True
        Arguments = "-c 'echo up; exec sleep 600'"
        Executable = /bin/sh
        Queue
        """,
    )
    assert re.search(r"submitted to cluster (\d+)", output)[1] == "1"
    assert pool.reach(1, RUNNING, "WorkerName RequestMemory") == ["w--1.0-- 256"]
    assert pool.until(lambda: pool.read("worker-1.0.out")) == ["up"]


def test_a_job_as_parsl_writes_it_is_polled_and_stays_until_forced_out(pool):
    output = submitted(
        pool,
        """
        executable = /bin/sleep
        arguments = 600
        machine_count = 1
        requirements =
        +projectname =
        leave_in_queue = TRUE
        RequestMemory = 512.0
        queue
        """,
    )
    # Parsl takes the sixth word, full stop included, and appends the proc.
    assert [line.split(" ")[5] for line in output.splitlines() if line[0].isdigit()] == ["1."]
    pool.reach(1, RUNNING)
    assert pool.run("condor_q", "1.0", "7.0", "-af:jr", "JobStatus").stdout == "1.0 2\n"
    pool.run("condor_rm", "1.0")
    assert pool.queue("JobStatus ProjectName") == [f"{REMOVED} undefined"]
    pool.run("condor_rm", "-forcex", "1.0")
    assert pool.queue("JobStatus") == []


def test_a_macro_defined_as_itself_keeps_the_value_that_it_was_given(pool):
    submitted(pool, "shell = true\noutput = $(job_name).out\njob_name = $(job_name)\nqueue", "job_name=fit")
    assert pool.finish(1, "Out") == ["fit.out"]


def test_nextflow_finds_the_id_and_each_status(pool):
    text = """
        executable = /bin/sleep
        arguments = 600
        getenv = true
        request_cpus = 2
        machine_count = 1
        request_memory = 1.5 GB
        periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 3600
    """
    extras = ("", "hold = true", "requirements = false")
    outputs = [submitted(pool, f"{text}\n{extra}\nqueue", "--terse") for extra in extras]
    assert [re.split("[ -]", output)[0] for output in outputs] == ["1.0", "2.0", "3.0"]
    pool.reach(1, RUNNING)
    lines = pool.run("condor_q", "-nobatch").stdout.splitlines()
    rows = lines[next(number for number, line in enumerate(lines) if line.startswith(" ID ")) + 1 :]
    statuses = {row.split()[0]: row.split()[5] for row in rows[: rows.index("")]}
    assert statuses == {"1.0": "R", "2.0": "H", "3.0": "I"}


def test_law_finds_a_block_of_assignments_for_each_job(pool):
    submitted(pool, "shell = exit 3\nhold = $(held)\nqueue held in (true true false)")
    pool.finish(1)

    def blocks(command, *ids):
        wanted = ("ProcId", "JobStatus", "ExitCode", "HoldReason")
        output = pool.run(command, *ids, "-af:lng", *wanted, "-limit", len(ids)).stdout
        return [dict(re.findall(r"(\w+) = (.*)", block)) for block in output.strip().split("\n\n")]

    held = {
        "JobStatus": str(HELD),
        "ExitCode": "undefined",
        "HoldReason": "submitted on hold at user's request",
    }
    assert blocks("condor_q", "1.0", "1.1", "1.2") == [{"ProcId": "0", **held}, {"ProcId": "1", **held}]
    assert blocks("condor_history", "1.2") == [
        {"ProcId": "2", "JobStatus": "4", "ExitCode": "3", "HoldReason": "undefined"}
    ]
    assert re.match(r"\$CondorVersion: \d+\.\d+\.\d+ .+\n", pool.run("condor_version").stdout)
