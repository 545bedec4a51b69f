"""law's HTCondorWorkflow, unpatched."""


def test_a_branch_that_outgrows_its_memory_is_submitted_again_with_more(condor_pool, run_example, tmp_path):
    run_example("law", "-m", "law", "run", "fit.Fit", first_on_path=tmp_path)
    assert [(tmp_path / f"out/{branch}.txt").read_text() for branch in (0, 1)] == ["10", "300"]
    assert [(job.id, job.status, job.ad["RequestMemory"]) for job in condor_pool.jobs] == [
        ("1.0", "completed", 256),
        ("1.1", "removed", 256),
        ("2.0", "completed", 512),
    ]
    assert condor_pool.jobs[1].ad["LastHoldReasonCode"] == 34
