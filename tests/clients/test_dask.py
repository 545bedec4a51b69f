"""dask-jobqueue's HTCondorCluster, unpatched."""


def test_a_cluster_scales_up_computes_and_scales_down(condor_pool, run_example, tmp_path):
    lines = run_example("dask", "squares.py")
    assert lines == ["workers: 2", "sum of squares: 328350", "workers: 0"]
    assert [job.id for job in condor_pool.jobs] == ["1.0", "2.0"]
    for job in condor_pool.jobs:
        job.wait()
        # The name uses $F(MY.JobId) before that is defined, and the request is an expression.
        assert (job.ad["DaskWorkerName"], job.ad["RequestMemory"]) == (f"htcondor--{job.id}--", 512)
        assert (len(job.attempts), job.ad["MemoryProvisioned"]) == (1, 512)
        assert "Registered to" in (tmp_path / f"logs/worker-{job.id}.err").read_text()
