"""The same work for either kind of pool. Every figure is a cost."""

import statistics
import time
from collections.abc import Callable

from gauges import PATIENCE, Figures, expect, scaled, timed
from pools import BULK, ENDED, NO_OP, SLEEPER, STARTED, UNLIMITED, Condorlet, Pool, UserLog

LONGEST_WAIT = 60
"""For a job behind a long queue, which HTCondor 25.14 may not start for many minutes."""

NEEDS_MEMORY = """\
#!/bin/sh
memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
echo "$memory" >>"$2"
[ "$memory" -ge "$1" ]
"""
COPY = """\
executable = /bin/cp
transfer_executable = false
arguments = in.txt out$(Process).txt
should_transfer_files = YES
transfer_input_files = in.txt
output = $(Process).out
"""


def median_of(pool: Pool, runs: int, description: str, patience: float = PATIENCE) -> float:
    """Seconds from submit to done."""
    times = []
    for run in range(runs):
        time.sleep(2 + run / runs)  # lets the last claim go, and keeps out of step with a 1 s timer
        times.append(timed(pool.run_jobs, description, 1, patience))
    return statistics.median(times)


def start(kind: type[Pool], _scale: float) -> Figures:
    began = time.perf_counter()
    with kind() as pool:
        pool.run_jobs(NO_OP)
        yield "Cold start to first job done, s", time.perf_counter() - began
        time.sleep(2)
        yield "Idle pool of two nodes, MB", pool.megabytes()


def latency(kind: type[Pool], scale: float) -> Figures:
    with kind() as pool:
        yield "One job, submit to done, s", median_of(pool, scaled(7, scale), NO_OP)
        script, tries, runs = pool.work / "job.sh", pool.work / "tries", scaled(5, scale)
        script.write_text(NEEDS_MEMORY)
        script.chmod(0o755)
        ladder = (
            f"executable = job.sh\narguments = 8192 {tries}\n"
            "request_memory = 1024 * pow(2, NumJobStarts)\nmax_retries = 5"
        )
        yield "Four-try memory ladder, s", median_of(pool, runs, ladder)
        expect("the slots' memory", tries.read_text().split(), ["1024", "2048", "4096", "8192"] * runs)
        yield (
            "`condor_q` on an empty queue, s",
            statistics.median(timed(pool.run, "condor_q") for _ in range(9)),
        )


def throughput(kind: type[Pool], scale: float) -> Figures:
    jobs = scaled(2000, scale)
    with kind(BULK) as pool:
        yield f"{jobs:,} no-op jobs on 8 cpus, s", timed(pool.run_jobs, NO_OP, jobs)


def wide(kind: type[Pool], scale: float) -> Figures:
    cpus = scaled(100, scale)
    jobs = 3 * cpus
    with kind(
        f"{BULK}NUM_CPUS = {cpus}\nMEMORY = {1000 * cpus}\nMAX_JOBS_RUNNING = {4 * jobs}", nodes=3
    ) as pool:
        before, began = pool.megabytes(), time.perf_counter()
        with pool.logged(SLEEPER, jobs) as log:
            log.wait(STARTED, jobs)
            seconds, after = time.perf_counter() - began, pool.megabytes()
            expect("jobs running after the sample", pool.running(), jobs)
            expect("starts", log.count(STARTED), jobs)
        yield f"{jobs:,} jobs all running, s", seconds
        yield "Memory per running job, MB", (after - before) / jobs


def deep(kind: type[Pool], scale: float) -> Figures:
    jobs = scaled(50_000, scale)
    too_large = "arguments = $(Process)\nsize = 20000 + $(Process) % 500\nrequest_memory = $INT(size)"
    with kind(BULK + UNLIMITED) as pool:
        yield f"Submit {jobs:,} jobs, s", timed(pool.submit, f"{NO_OP}{too_large}\nqueue {jobs}")
        began = time.perf_counter()
        rows = pool.run("condor_q", "-allusers", "-af", "ProcId", "JobStatus", "RequestMemory")
        yield f"`condor_q -af` over {jobs:,}, s", time.perf_counter() - began
        expect("rows", rows.count("\n"), jobs)
        try:
            seconds = median_of(pool, scaled(3, scale), NO_OP, LONGEST_WAIT)
        except TimeoutError:
            if kind is Condorlet:
                raise
            yield f"One job behind {jobs:,} idle ones: not done after, s", LONGEST_WAIT
        else:
            yield f"One job behind {jobs:,} idle ones, s", seconds


def workflow(kind: type[Pool], scale: float) -> Figures:
    """As workflow tools drive a pool: a command for each job, and files with each job."""
    submits, jobs = scaled(200, scale), scaled(500, scale)
    with kind(BULK) as pool:
        (pool.work / "one.sub").write_text(f"{NO_OP}log = one.log\nqueue")
        yield (
            f"{submits:,} separate submits, s",
            timed(_repeat, submits, pool.run, "condor_submit", "one.sub"),
        )
        with (pool.work / "one.log").open("rb") as file:
            UserLog(file).wait(ENDED, submits)
        (pool.work / "in.txt").write_text(content := "x" * 1000)
        yield f"{jobs:,} jobs with files, s", timed(pool.run_jobs, COPY, jobs)
        expect("the copies", [file.read_text() for file in pool.work.glob("out*.txt")], [content] * jobs)


def _repeat(times: int, action: Callable[..., object], *arguments: object) -> None:
    for _ in range(times):
        action(*arguments)


def dag(kind: type[Pool], scale: float) -> Figures:
    width, depth = scaled(20, scale), 10
    nodes = width * depth
    with kind() as pool:
        (pool.work / "one.sub").write_text(f"{NO_OP}queue")
        lines = [f"JOB n{n} one.sub" for n in range(nodes)]
        lines += [f"PARENT n{n - width} CHILD n{n}" for n in range(width, nodes)]
        (pool.work / "flow.dag").write_text("\n".join(lines) + "\n")
        began = time.perf_counter()
        pool.run("condor_submit_dag", "flow.dag")
        with (pool.work / "flow.dag.dagman.log").open("rb") as file:
            UserLog(file).wait(ENDED)
        yield f"DAG of {nodes:,} nodes, {depth} deep, s", time.perf_counter() - began
        with (pool.work / "flow.dag.nodes.log").open("rb") as file:
            expect("nodes that ran", UserLog(file).count(ENDED), nodes)
