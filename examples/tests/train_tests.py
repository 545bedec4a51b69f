"""Tests of a checkpointing job and of a POST script. Run them with `pytest train_tests.py`."""

from pathlib import Path

import pytest

from condorlet.testing import Exit, Work

pytestmark = pytest.mark.condor_pool(engine="simulated")


@pytest.mark.parametrize(("every", "status"), [("2h", "completed"), ("4h", "removed")])
def test_it_must_checkpoint_within_the_time_limit(condor_pool, every, status):
    (job,) = condor_pool.submit(Path("train.sub"), outcomes=[Work(hours=10, checkpoint_every=every)])
    condor_pool.advance(days=3)
    assert job.status == status


def test_the_dag_retries_with_more_memory(condor_pool):
    def needs_5_gb(job, attempt, node):
        return Exit(137 if job["MemoryProvisioned"] < 5000 else 0)

    dag = condor_pool.submit_dag(Path("train.dag"), outcomes={"train": needs_5_gb}, run_scripts=True)
    assert dag.exit_code == 0
    assert [job.attempts[0].memory for job in dag.nodes["train"].jobs] == [2048, 4096, 6144]


def test_the_dag_does_not_retry_a_bug(condor_pool):
    dag = condor_pool.submit_dag(Path("train.dag"), outcomes={"train": [Exit(1)]}, run_scripts=True)
    assert (dag.exit_code, dag.nodes["train"].retries) == (1, 0)
