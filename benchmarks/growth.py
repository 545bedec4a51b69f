"""Real pools at size: a million jobs queued, many nodes, and many jobs passing through."""

import os
import signal
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from condorlet.client.client import Client
from condorlet.client.folder import PoolFolder
from condorlet.proto.common_pb2 import JobId
from gauges import Figures, expect, megabytes, open_files, scaled, timed, until
from pools import DISCONNECTED, NO_OP, SLEEPER, STARTED, SUBMITTED, UNLIMITED, Condorlet

# No node is so large, so these stay idle. Each differs from its cluster in one attribute.
WAITING = f"{NO_OP}request_memory = 100000\narguments = $(Process)\n"


def queue(scale: float) -> Figures:
    for jobs in (scaled(100_000, scale), scaled(1_000_000, scale)):
        for label, figure in _queue_of(jobs):
            yield f"{jobs:,} jobs: {label}", figure


def _queue_of(jobs: int) -> Figures:
    with Condorlet(UNLIMITED) as pool:
        pool.run_jobs(NO_OP)
        schedd = pool.daemons()["schedd"]
        empty = megabytes([schedd], "Rss")
        client = Client(PoolFolder(pool.home))

        def bytes_per_job() -> float:
            return (megabytes([pool.daemons()["schedd"]], "Rss") - empty) * 2**20 / jobs

        began = time.perf_counter()
        cluster = pool.submit(f"{WAITING}queue {jobs}")
        seconds = time.perf_counter() - began
        yield "submit, s", seconds
        yield "submit, µs per job", 1e6 * seconds / jobs
        started = _all_idle(client, jobs)
        yield "submit until the schedd advertises all as idle, s", time.perf_counter() - began
        # A job that is matched after that shows that the idle ones have been classed and negotiated.
        pool.run_jobs(NO_OP)
        yield "schedd's memory, bytes per job", bytes_per_job()

        def has_last_job() -> bool:
            return bool(pool.run("condor_q", f"{cluster}.{jobs - 1}", "-af", "ProcId", check=False))

        began = time.perf_counter()
        os.kill(schedd, signal.SIGKILL)
        until(has_last_job, "the schedd to restart")
        yield "SIGKILL until the schedd answers, s", time.perf_counter() - began
        pool.run_jobs(NO_OP)
        yield "SIGKILL until a new job is done, s", time.perf_counter() - began
        _all_idle(client, jobs, started_after=started)
        yield "SIGKILL until the schedd advertises all as idle, s", time.perf_counter() - began
        pool.run_jobs(NO_OP)
        yield "schedd's memory after that, bytes per job", bytes_per_job()


def _all_idle(client: Client, jobs: int, started_after: int = 0) -> int:
    """Wait for the schedd to work off its backlog, which a new job would jump. Returns when it started.

    A killed schedd's ad stays in the collector, with the right count, so the start tells them apart.
    """
    started = 0

    def is_advertised() -> bool:
        nonlocal started
        ads = [ad for ad in client.ads("Scheduler") if ad.integer("TotalIdleJobs") == jobs]
        started = max((ad.integer("DaemonStartTime") for ad in ads), default=0)
        return started > started_after

    until(is_advertised, f"the schedd's ad to count {jobs} idle jobs", every=0.1)
    return started


def stalls(scale: float) -> Figures:
    jobs = scaled(1_000_000, scale)
    with Condorlet(UNLIMITED) as pool, pool.logged(SLEEPER) as long_job:
        long_job.wait(STARTED)
        log = pool.work / "large.log"
        held = JobId(cluster=pool.submit(f"{NO_OP}hold = true\nqueue"), proc=0)
        schedd = Client(PoolFolder(pool.home)).schedd
        probes = {"small RPC": lambda: schedd.story(held), "short job": lambda: pool.run_jobs(NO_OP)}
        for probe in probes.values():
            probe()

        def submit() -> None:
            cluster = pool.submit(f"{WAITING}log = {log}\nqueue {jobs}")
            last = f"({cluster:03}.{jobs - 1:03}."
            # Reading all of the log here would hold up the probes' threads.
            until(lambda: last.encode() in _tail(log), "the last job's submit event")

        def query() -> None:
            rows = pool.run("condor_q", "-constraint", "RequestMemory == 100000", "-af", "ProcId", "Args")
            expect("rows", rows.count("\n"), jobs)

        yield from _beside("At rest", lambda: time.sleep(scaled(5, scale)), probes)
        yield from _beside(f"Submit of {jobs:,} jobs with a user log", submit, probes)
        yield from _beside("`condor_q -af` over them", query, probes)
        expect("submit events", (b"\n" + log.read_bytes()).count(f"\n{SUBMITTED} (".encode()), jobs)
        expect("running jobs", pool.running(), 1)
        expect("the long job's starts", long_job.count(STARTED), 1)
        expect("the long job's disconnections", long_job.count(DISCONNECTED), 0)


def _tail(path: Path) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        return file.read()


def _beside(label: str, work: Callable[[], object], probes: dict[str, Callable[[], object]]) -> Figures:
    """Repeat each probe, on a thread of its own, for as long as the work takes."""
    done = threading.Event()

    def repeat(probe: Callable[[], object]) -> list[float]:
        times = [timed(probe)]
        while not done.wait(max(statistics.median(times[-9:]), 0.01)):
            times.append(timed(probe))
        return times

    with ThreadPoolExecutor(len(probes)) as threads:
        running = {name: threads.submit(repeat, probe) for name, probe in probes.items()}
        try:
            seconds = timed(work)
        finally:
            done.set()
    yield f"{label}, s", seconds
    for name, times in running.items():
        yield f"{label}: median {name}, ms", 1000 * statistics.median(times.result())
        yield f"{label}: worst {name}, ms", 1000 * max(times.result())


def nodes(scale: float) -> Figures:
    count, jobs = scaled(32, scale, least=2), scaled(2000, scale, least=8)
    began = time.perf_counter()
    with Condorlet(nodes=count) as pool:
        yield f"Start {count} nodes, s", time.perf_counter() - began
        yield "Idle pool, MB", pool.megabytes()
        yield f"{jobs:,} no-op jobs on {4 * count} cpus, s", timed(pool.run_jobs, NO_OP, jobs)
        slots = pool.run("condor_history", "-af", "LastRemoteHost").split()
        expect("nodes that ran a job", {slot.partition("@")[2] for slot in slots}, set(pool.nodes))


def churn(scale: float) -> Figures:
    """The first batch is not counted: it loads code, opens connections and fills caches."""
    batch, batches = scaled(5000, scale), 20
    kept = batch * batches  # at full scale, the default; the first batch takes the history past it
    with Condorlet(f"CONDORLET_MAX_HISTORY_JOBS = {kept}") as pool:
        daemons = pool.daemons()

        def after(count: int) -> dict[str, float]:
            for _ in range(count):
                pool.run_jobs(NO_OP, batch)
            time.sleep(2)
            memory = {f"{name}, MB": megabytes([pid], "Rss") for name, pid in daemons.items()}
            files = {f"{name}, open files": open_files(pid) for name, pid in daemons.items()}
            return memory | files

        fresh, warm = after(0), after(1)
        began = time.perf_counter()
        used = after(batches)
        yield f"{batch * batches:,} no-op jobs, in batches of {batch:,}, s", time.perf_counter() - began - 2
        expect("the daemons' processes", pool.daemons(), daemons)
        for label in fresh:
            yield f"{label}: new", fresh[label]
            yield f"{label}: after a batch to warm up", warm[label]
            yield f"{label}: after {batch * batches:,} more", used[label]
        size = sum(file.stat().st_size for file in pool.home.rglob("*") if file.is_file())
        yield "The pool's folder at the end, MB", size / 2**20
        yield from _history(pool, kept, passed=kept + batch)


def _history(pool: Condorlet, kept: int, passed: int) -> Figures:
    rows = pool.run("condor_history", "-af", "ClusterId", "ProcId").splitlines()
    expect("jobs in the history", len(rows), kept)
    yield f"History after {passed:,} jobs, with `CONDORLET_MAX_HISTORY_JOBS = {kept}`, jobs", len(rows)
    size = sum(file.stat().st_size for file in pool.home.rglob("queue.sqlite*"))
    yield "The database that holds it, MB", size / 2**20

    def look_up(row: str) -> None:
        found = pool.run("condor_history", ".".join(row.split()), "-af", "ClusterId", "ProcId")
        expect("the job looked up", found.strip(), row)

    for age, row in (("newest", rows[0]), ("oldest", rows[-1])):
        yield (
            f"`condor_history` of its {age} job, s",
            statistics.median(timed(look_up, row) for _ in range(3)),
        )
