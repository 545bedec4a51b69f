"""What a job costs on the simulated pool, over a month on 100 nodes, beside a no-op job on a real pool."""

import contextlib
import gc
import math
import time
from collections import Counter
from pathlib import Path
from random import Random

from condorlet.classad import ClassAd
from condorlet.client.requests import ClusterAds
from condorlet.lang.config import from_text
from condorlet.lang.submit import read_submit
from condorlet.model.outcomes import Runs, script
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto.schedd_pb2 import JobEvent
from gauges import Figures, expect, scaled, timed
from pools import BULK, NO_OP, Condorlet

MONTH = 30 * 86400
NODES, SIZES = 100, range(1024, 8193, 1024)
NO_RECORDS = "CONDORLET_MAX_HISTORY_JOBS = 1\nJOB_EPOCH_HISTORY =\n"
RUNNING = 6
"""How many jobs a node runs on average. Its 8 cpus and 32 GB have room for about 7."""
MOST_PLAYED = 10_000
"""How many of a month's jobs are played to their end. All of 300,000 would take over twenty minutes."""


def month(scale: float) -> Figures:
    yield from simulated_month(scale)
    jobs = scaled(2000, scale)
    with Condorlet(BULK) as pool:
        yield "A no-op job on a real pool, ms", 1000 * timed(pool.run_jobs, NO_OP, jobs) / jobs


def simulated_month(scale: float) -> Figures:
    gc.set_threshold(100_000)  # as in `condorlet replay`
    most = scaled(MOST_PLAYED, scale)
    for singly, how in ((False, "queued at once"), (True, "submitted one at a time")):
        for jobs in (scaled(size, scale) for size in (3000, 30_000, 300_000)):
            part = f", the first {most:,} to end" if most < jobs else ""
            yield f"{jobs:,} jobs {how}{part}, ms a job", 1000 * play(jobs, singly=singly, most=most)


def play(jobs: int, *, singly: bool, nodes: int = NODES, most: float = math.inf) -> float:
    """Returns the seconds that a job costs, from its submit to its end. Stops once the `most` have ended."""
    limits = f"MAX_JOBS_PER_OWNER = {jobs}\nMAX_JOBS_PER_SUBMISSION = {jobs}"
    chance, config = Random(0), from_text(NO_RECORDS + limits)
    kinds: Counter[int] = Counter()
    mean = MONTH * RUNNING * nodes / max(jobs, RUNNING * nodes)
    submitted, submitting = 0, 0.0

    def is_over() -> bool:
        return kinds[JobEvent.TERMINATED] >= most

    with contextlib.closing(SimulatedEngine(config, nodes, faultless=True)) as engine:
        client, shared, clusters = engine.client, _shared_ad(engine), engine.client.cluster_ids()
        engine.watch(lambda events: kinds.update(event.kind for _, event in events))
        began = time.perf_counter()
        for count in [1] * jobs if singly else [jobs]:
            engine.run_to(engine.now() + chance.expovariate(jobs / MONTH))
            if is_over():
                break
            before, ad = time.perf_counter(), shared.copy()
            ad["ClusterId"] = cluster = next(clusters)
            ad["QDate"] = ad["EnteredCurrentStatus"] = int(engine.now())
            own = [_job(proc, chance, mean) for proc in range(count)]
            client.submit_clusters([ClusterAds(cluster, ad, own, ())])
            engine.run_to(engine.now())  # so that what the schedd does once for each new job counts here
            submitted, submitting = submitted + count, submitting + time.perf_counter() - before
        engine.run_to(engine.now() + 12 * MONTH, is_over)
        playing = time.perf_counter() - began - submitting
    if most >= jobs:
        expect(
            "attempts, and jobs completed", (kinds[JobEvent.PLACED], kinds[JobEvent.TERMINATED]), (jobs, jobs)
        )
    else:
        expect("enough jobs completed", is_over(), True)
    return submitting / submitted + playing / kinds[JobEvent.TERMINATED]


def _shared_ad(engine: SimulatedEngine) -> ClassAd:
    text, config = "executable = /bin/true\nrequest_memory = 1024\nqueue", engine.config.scoped("SUBMIT")
    description = read_submit(text, config, cwd=Path.cwd(), environ={}, owner="ann", now=engine.now())
    (cluster,) = description.clusters(lambda: 1)
    (job,) = cluster.jobs
    return job.flattened()


def _job(proc: int, chance: Random, mean: float) -> ClassAd:
    job = ClassAd({"ProcId": proc, "RequestMemory": chance.choice(SIZES)})
    script(
        job, [Runs(seconds=round(chance.uniform(0.1, 1.9) * mean), memory=job.integer("RequestMemory") / 2)]
    )
    return job
