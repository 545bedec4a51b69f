"""Parsl's CondorProvider, unpatched."""


def test_the_provider_submits_polls_and_cancels(condor_pool, run_example):
    lines = run_example("parsl", "squares.py")
    assert lines == ["sum of squares: 328350", "job 1.0: RUNNING", "job 1.0: CANCELLED"]
    (job,) = condor_pool.jobs
    # It has leave_in_queue, so only -forcex can have taken it out.
    job.wait()
    assert (job.status, job.ad["LeaveJobInQueue"], job.ad["ProjectName"]) == ("removed", True, None)
