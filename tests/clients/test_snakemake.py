"""Snakemake's HTCondor executor, unpatched, on our stand-in for htcondor2."""

import pytest

WITHOUT_LOGS = """
JOB_TRANSFORM_NAMES = NoLog
JOB_TRANSFORM_NoLog = DELETE UserLog
"""
"""When its log does not appear, the executor asks the queue and the history."""


@pytest.mark.parametrize(
    "has_log", [True, pytest.param(False, marks=pytest.mark.condor_pool(config=WITHOUT_LOGS))]
)
def test_a_rule_that_fails_once_is_retried(condor_pool, run_example, tmp_path, has_log):
    output = "\n".join(run_example("snakemake", "-m", "snakemake", "--profile", "."))
    assert (tmp_path / "fit.txt").read_text() == "converged\n"
    assert [(job.ad["ExitCode"], job.ad["RequestMemory"]) for job in condor_pool.jobs] == [
        (1, 512),
        (0, 1024),
    ]
    assert "Cluster ID 1 completed but failed with ExitCode 1" in output
    assert ("Using batch fallback" in output) != has_log
    assert "Error in batch" not in output
