"""Short jobs beside two ways of running them that keep no durable queue: xargs and HyperQueue."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gauges import Figures, expect, scaled, timed
from pools import BULK, NO_OP, Condorlet

CPUS = 8


def peers(scale: float) -> Figures:
    jobs = scaled(2000, scale)
    with Condorlet(BULK) as pool:
        ours = timed(pool.run_jobs, NO_OP, jobs)
    yield f"condorlet: {jobs:,} no-op jobs on {CPUS} cpus, s", ours
    yield f"`xargs -P {CPUS}`, s", (floor := timed(_xargs, jobs))
    yield "condorlet as a multiple of `xargs`", ours / floor
    yield "HyperQueue, through its Python API, s", (theirs := _hyperqueue(jobs))
    yield "HyperQueue as a multiple of condorlet", theirs / ours


def _xargs(jobs: int) -> None:
    subprocess.run(["xargs", "-P", str(CPUS), "-n", "1", "/bin/true"], input=b"x\n" * jobs, check=True)


def _hyperqueue(jobs: int) -> float:
    """It listens on every address and calls its host by name, so it gets a network and a name of its own."""
    alone = ["unshare", "--map-root-user", "--net", "--uts"]
    said = subprocess.check_output([*alone, sys.executable, Path(__file__).resolve(), str(jobs)])
    return float(said.split()[-1])  # after its server's own report


def _time_hyperqueue(jobs: int) -> float:
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("localhost")
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(folder, WorkerConfig(cores=CPUS)) as cluster,
    ):
        client = cluster.client()

        def run(tasks: int) -> None:
            job = Job(default_workdir=folder)
            for _ in range(tasks):
                job.program(["/bin/true"], stdout=None, stderr=None)
            expect("success", client.wait_for_jobs([client.submit(job)]), True)

        run(1)  # its worker is up, as a pool's nodes are
        began = time.perf_counter()
        run(jobs)
        return time.perf_counter() - began


if __name__ == "__main__":
    print(_time_hyperqueue(int(sys.argv[1])))
