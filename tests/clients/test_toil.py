"""Toil, unpatched, on our stand-in for version 1 of the bindings."""


def test_a_job_that_outgrows_its_memory_is_retried_with_double(condor_pool, run_example):
    lines = run_example("toil", "fit.py")
    assert lines[-1] == "megabytes: 300"
    assert any("HTCondor job 1 was held" in line and "256" in line for line in lines)
    for job in condor_pool.jobs:
        # Each has leave_in_queue, and Toil removes it once it has read how it ended.
        job.wait()
    assert [[(each.memory, each.ending) for each in job.attempts] for job in condor_pool.jobs] == [
        [(256, "held")],
        [(512, "completed")],
    ]
