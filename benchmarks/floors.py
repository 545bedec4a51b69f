"""What a pool costs when it does nothing, and what any program on Python and Ray would pay."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from condorlet.pool.ray.settings import ray_environment, short_temporary_folder
from condorlet.pool.supervisor.shutdown import SupervisorRecord
from gauges import Figures, cpu_seconds, expect, family, megabytes, scaled, timed
from pools import NO_OP, Condorlet

ACTORS = 5


def floors(scale: float) -> Figures:
    """Ours and the floor take turns, so that both meet the same machine."""
    with Condorlet() as pool:
        pairs = [
            (timed(pool.run, sys.executable, "-c", "import grpc"), timed(pool.run, "condor_q"))
            for _ in range(scaled(21, scale, least=3))
        ]
    floor, ours = map(statistics.median, zip(*pairs, strict=True))
    yield '`python -c "import grpc"`, s', floor
    yield "`condor_q` on an empty queue, s", ours
    yield "`condor_q` as a multiple of that floor", ours / floor

    starts = [(*_bare_ray(), _cold_start()) for _ in range(scaled(3, scale))]
    floor, memory, ours = map(statistics.median, zip(*starts, strict=True))
    yield "Bare Ray, trimmed as condorlet trims it, to five actors answering, s", floor
    yield "The same, MB", memory
    yield "Cold start to first job done, s", ours
    yield "Cold start beyond that floor, s", ours - floor

    jobs = scaled(2000, scale)
    yield f"Spawning {jobs:,} no-op programs, 8 at a time, s", timed(_spawn, jobs, 8)


def idle(scale: float) -> Figures:
    seconds = scaled(30, scale, least=3)
    with Condorlet() as pool:
        pool.run_jobs(NO_OP)
        time.sleep(2)
        daemons, processes = pool.daemons(), pool.processes()
        before = {pid: cpu_seconds(pid) for pid in processes}
        time.sleep(seconds)
        used = {pid: 100 * (cpu_seconds(pid) - before[pid]) / seconds for pid in processes}
        ours = {name: sum(used[member] for member in family(pid)) for name, pid in daemons.items()}
    for name, share in ours.items():
        yield f"{name}, % of a core", share
    yield "The five daemons, % of a core", sum(ours.values())
    yield "Ray's own processes and the supervisor, % of a core", sum(used.values()) - sum(ours.values())


def _cold_start() -> float:
    began = time.perf_counter()
    with Condorlet() as pool:
        pool.run_jobs(NO_OP)
        return time.perf_counter() - began


def _bare_ray() -> tuple[float, float]:
    """Seconds and megabytes. The pool's own settings keep this Ray off the network."""
    temporary = short_temporary_folder()
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, Path(__file__).resolve()],
        cwd=temporary,
        env=ray_environment(os.environ, temporary),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as host:
        try:
            expect("actors", host.stdout.readline().strip(), b"%d" % ACTORS)
            return time.perf_counter() - began, megabytes(family(host.pid))
        finally:
            SupervisorRecord(host.pid, str(temporary)).clean_up()


def _host_bare_ray() -> None:
    import ray

    from condorlet.pool.ray.node import RayNode

    @ray.remote(num_cpus=0)
    class Empty:
        def pid(self) -> int:
            return os.getpid()

    RayNode(Path.cwd(), workers=ACTORS)
    actors = [Empty.remote() for _ in range(ACTORS)]
    print(len(set(ray.get([actor.pid.remote() for actor in actors]))), flush=True)
    sys.stdin.read()


def _spawn(programs: int, at_once: int) -> None:
    for number in range(programs):
        if number >= at_once:
            os.wait()
        os.posix_spawn("/bin/true", ["true"], {})
    for _ in range(min(programs, at_once)):
        os.wait()


if __name__ == "__main__":
    _host_bare_ray()
