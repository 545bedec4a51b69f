"""Times the testing kit: a clean real pool, a simulated week of retries, and `condorlet check`.

Run it on an idle machine: python benchmarks/kit.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from condorlet.testing import Exit, Pool, Uses, keep_ray

POLICY = """\
executable = /bin/true
request_memory = 1024 * pow(2, NumJobStarts)
periodic_release = HoldReasonCode == 34 && NumJobStarts < 5 && time() - EnteredCurrentStatus >= 42 * 3600
periodic_remove = JobStatus == 5 && NumJobStarts >= 5
queue
"""


def clean_pool() -> None:
    with Pool(nodes=2, config="MEMORY = 16384"):
        pass


def clean_pool_and_job() -> None:
    with Pool(nodes=2, config="MEMORY = 16384") as pool:
        (job,) = pool.submit({"executable": "/bin/true"}, outcomes=[Exit(0)])
        job.wait()


def simulated_week() -> float:
    """Returns the seconds from the submit until the attempts are read."""
    with Pool(engine="simulated") as pool:
        began = time.perf_counter()
        (job,) = pool.submit(POLICY, outcomes=[Uses(memory="12G")])
        pool.advance(days=7, minutes=1)
        job.wait()
        attempts = job.attempts
        seconds = time.perf_counter() - began
    assert [attempt.memory for attempt in attempts] == [1024, 2048, 4096, 8192, 16384]
    assert attempts[-1].succeeded and attempts[-1].started - attempts[0].started > 7 * 86400 - 60
    return seconds


def simulated_week_in_a_new_pool() -> None:
    simulated_week()


def check(file: Path) -> None:
    subprocess.run([sys.executable, "-m", "condorlet", "check", file], check=True, capture_output=True)


def report(what: str, run: Callable[[], float | None], repeats: int, goal: float | None = None) -> None:
    """The first run pays for imports, or for Ray's start, so it is shown apart. A run may time itself."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        times.append(1000 * (run() or time.perf_counter() - began))
    first, *rest = times
    figures = (first, statistics.median(rest), max(rest))
    print(f"{what:<52}" + "".join(f"{figure:8.0f}" for figure in figures) + f"{goal or '':>8}", flush=True)


def main() -> None:
    print(f"{'Milliseconds':<52}{'first':>8}{'median':>8}{'worst':>8}{'goal':>8}")
    report("Simulated: five attempts over a week", simulated_week, 100, 50)
    report("The same, with the pool's start and stop", simulated_week_in_a_new_pool, 100)
    with keep_ray():
        report("Ray: start and stop a clean pool of two nodes", clean_pool, 20, 500)
        report("Ray: the same, with one scripted job", clean_pool_and_job, 20)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "policy.sub")).write_text(POLICY)
        report("condorlet check, as a new process", lambda: check(file), 10, 1000)


if __name__ == "__main__":
    main()
