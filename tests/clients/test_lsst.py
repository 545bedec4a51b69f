"""LSST's `bps` with lsst-ctrl-bps-htcondor, unpatched, on our stand-in for htcondor2."""

import errno
import os
import re
import time
from pathlib import Path

import pytest

from condorlet.testing import Exit, Pool, Signal, Uses

POOL_CONFIG = Path(__file__).parents[2] / "examples/lsst/pool.conf"

# Each of LSST's programs takes seconds to import its packages, and the workflow starts about twenty.
PATIENCE = 400
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def bps(copy_example, environ, run, tmp_path):
    copy_example("lsst")
    environ["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    environ["DEMO_DIR"] = environ["ASTROPY_CONFIG_DIR"] = str(tmp_path)
    environ["_CONDOR_DAGMAN_MANAGER_JOB_APPEND_GETENV"] = "true"
    run("python", "make_repo.py")
    return lambda *arguments: run("bps", *arguments)


def states(report):
    """The state of the run in a `bps report`, and that of each label's one job."""
    rows = [line.split() for line in report.splitlines()]
    head = next(n for n, row in enumerate(rows) if row[:1] == ["UNKNOWN"] and "SUCCEEDED" in row)
    jobs = {
        row[0]: rows[head][row[1:].index("1")]
        for row in rows[head + 1 :]
        if len(row) == len(rows[head]) + 1 and "1" in row[1:] and row[0] != "TOTAL"
    }
    return re.search(r"([A-Z]+) +\d+ +\d+\.0 ", report)[1], jobs


def opened_by_a_job(fifo, manager):
    """The writing end of a named pipe, once a job of the manager's has opened the other."""
    while True:
        try:
            return open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "w")
        except OSError as error:
            assert error.errno == errno.ENXIO
        assert manager.status != "completed"
        time.sleep(0.2)


def test_prepare_writes_jobs_that_get_more_memory_after_a_signal(condor_pool, bps, tmp_path, monkeypatch):
    assert "Ping successful" in bps("ping")
    bps("prepare", "bps.yaml")
    assert condor_pool.jobs == []
    [measure] = tmp_path.glob("submit/**/jobs/measure/*.sub")
    monkeypatch.chdir(measure.parent)

    def attempts(*outcomes, config=""):
        with Pool(engine="simulated", config=config) as pool:
            [job] = pool.submit(measure.read_text(), outcomes=outcomes)
            pool.advance(hours=1)
            return [(each.memory, each.ending) for each in job.attempts]

    assert attempts(Signal(9), Exit(0)) == [(512, "held"), (1024, "completed")]
    # LSST does not know hold 34/102, which is why the example has a pool.conf.
    assert attempts(Uses(memory=1500)) == [(512, "held")]
    assert [memory for memory, _ in attempts(Uses(memory=1500), config=POOL_CONFIG)] == [512, 1024, 2048]


@pytest.mark.condor_pool(config=POOL_CONFIG)
def test_a_workflow_is_reported_cancelled_and_restarted_until_it_succeeds(condor_pool, bps, run, tmp_path):
    def jobs(label):
        return [job for job in condor_pool.jobs if job.ad.get("bps_job_label") == label]

    def manager(said):
        [job] = [job for job in condor_pool.jobs if f"Run Id: {job.id}\n" in said]
        return job

    # The second task reads this, and so runs for as long as the test likes.
    os.mkfifo(threshold := tmp_path / "threshold.txt")
    first = manager(bps("submit", "bps.yaml"))
    [folder] = tmp_path.glob("submit/u/*/demo/*")
    with opened_by_a_job(threshold, first) as pipe:
        # The report comes from this file, which DAGMan rewrites at most once a minute.
        [node_status] = folder.glob("*.node_status")
        while "NodesDone = 2;" not in node_status.read_text():
            assert first.status == "running"
            time.sleep(0.2)
        running = bps("report", "--id", first.id)
        pipe.write("not a number")
    first.wait(timeout=PATIENCE)
    failed = bps("report", "--id", folder)

    second = manager(bps("restart", "--id", folder))
    with opened_by_a_job(threshold, second):
        cancelled = bps("cancel", "--id", second.id)
        second.wait(timeout=PATIENCE)

    threshold.unlink()
    threshold.write_text("100")
    third = manager(bps("restart", "--id", folder))
    third.wait(timeout=PATIENCE)
    succeeded = bps("report", "--id", folder)
    datasets = run("butler", "query-datasets", "repo", "selection", "--collections", "u/*")

    done = {"pipetaskInit": "SUCCEEDED", "measure": "SUCCEEDED"}
    assert states(running) == ("RUNNING", done | {"select": "RUNNING", "finalJob": "UNREADY"})
    assert states(failed) == ("FAILED", done | {"select": "FAILED", "finalJob": "SUCCEEDED"})
    assert "Successfully canceled" in cancelled
    assert states(succeeded) == ("SUCCEEDED", done | {"select": "SUCCEEDED", "finalJob": "SUCCEEDED"})
    assert [job.status for job in (first, second, third)] == ["completed", "removed", "completed"]
    [measure] = jobs("measure")
    assert [(each.memory, each.ending) for each in measure.attempts] == [(512, "held"), (1024, "completed")]
    assert [job.status for job in jobs("select")] == ["completed", "removed", "completed"]
    assert re.search(r"selection +u/\S+/demo/", datasets)
