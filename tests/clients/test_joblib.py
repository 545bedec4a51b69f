"""joblib-htcondor, unpatched."""


def test_a_call_that_outgrows_its_memory_is_retried_with_more(condor_pool, run_example):
    assert run_example("joblib", "fit.py") == ["megabytes: [10, 300]"]
    for job in condor_pool.jobs:
        job.wait()
    assert [[each.memory for each in job.attempts] for job in condor_pool.jobs] == [[256], [256, 512]]
    assert [job.ad["ExitCode"] for job in condor_pool.jobs] == [0, 0]
