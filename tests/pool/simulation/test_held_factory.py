"""A cluster that is submitted on hold, and that enters the queue bit by bit."""

import pytest

from condorlet.testing import Exit, Pool


@pytest.mark.parametrize("limit", ["max_idle", "max_materialize"])
def test_one_release_of_the_cluster_frees_all_its_jobs(limit):
    with Pool(engine="simulated") as pool, pool.bindings():
        import htcondor2

        jobs = pool.submit(f"executable = x\n{limit} = 2\nhold = true\nqueue 6", outcomes=[Exit(0)])
        htcondor2.Schedd().act(htcondor2.JobAction.Release, 1)
        assert [(job.status, job.ad.get("HoldReason")) for job in jobs] == [("completed", None)] * 6
