"""Times the testing kit: a clean real pool, a simulated week of retries, and `condorlet check`."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from condorlet.testing import Exit, Pool, Uses, keep_ray
from gauges import Figures, scaled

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


def median_ms(run: Callable[[], float | None], repeats: int) -> float:
    """The first run pays for imports, or for Ray's start, and is left out. A run may time itself."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        times.append(1000 * (run() or time.perf_counter() - began))
    return statistics.median(times[1:])


def kit(scale: float) -> Figures:
    many, some, few = (scaled(repeats, scale) for repeats in (100, 20, 10))
    yield "A simulated policy of five attempts over a week, ms", median_ms(simulated_week, many)
    yield "The same, with the pool's start and stop, ms", median_ms(simulated_week_in_a_new_pool, many)
    with keep_ray():
        yield "A clean pool of two nodes once Ray is up, start and stop, ms", median_ms(clean_pool, some)
        yield "The same, with one scripted job, ms", median_ms(clean_pool_and_job, some)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "policy.sub")).write_text(POLICY)
        yield "`condorlet check`, as a new process, ms", median_ms(lambda: check(file), few)
