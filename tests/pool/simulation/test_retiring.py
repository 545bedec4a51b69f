"""The daemons' part in a peaceful shutdown: no job starts, and none is evicted."""

import pytest

from condorlet.errors import CondorletError
from condorlet.model.outcomes import Runs
from condorlet.pool.control.controls import Controls
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, Retirement
from condorlet.proto.startd_pb2 import RetireRequest
from support.simulated import Simulated


def retire(pool, daemon):
    interface = services.BlockingSchedd if daemon == "schedd" else services.BlockingStartd
    request = Empty() if daemon == "schedd" else RetireRequest()
    left = pool.client.retry(lambda: pool.client.connect(interface, daemon).retire(request))
    pool.advance(0)
    return left


@pytest.mark.parametrize("daemon", ["schedd", "node1"])
def test_running_jobs_finish_and_no_other_is_even_placed(daemon):
    with Simulated("NUM_CPUS = 3") as pool:
        short, long = (pool.submit("", Runs(seconds=seconds)) for seconds in (100, 5000))
        assert retire(pool, daemon).jobs == 2
        waiting = pool.submit("", Runs(seconds=1))
        pool.advance(200)
        assert retire(pool, daemon).jobs == 1
        pool.advance(5000)
        assert retire(pool, daemon) == Retirement()
        assert [pool.values(job, "JobStatus", "NumJobStarts") for job in (short, long)] == [[4, 1]] * 2
        assert pool.kinds(waiting) == ["SUBMITTED"]


def test_a_node_that_is_cut_off_says_that_it_still_has_a_result():
    with Simulated() as pool:
        job = pool.submit("", Runs(seconds=10))
        Controls(pool).cut_off("node1")
        pool.advance(20)
        assert retire(pool, "node1") == Retirement(has_reports=True)
        Controls(pool).heal("node1")
        pool.advance(30)
        assert (retire(pool, "node1"), pool.values(job, "JobStatus")) == (Retirement(), [4])


def test_cancelling_a_drain_does_not_undo_it():
    with Simulated() as pool:
        retire(pool, "node1")
        with pytest.raises(CondorletError, match="shutting down"):
            pool.client.connect(services.BlockingStartd, "node1").cancel_drain(Empty())


def test_the_schedd_waits_for_a_job_beside_it_and_starts_no_other():
    with Simulated() as pool:
        pool.submit("universe = local", Runs(seconds=100))
        assert retire(pool, "schedd").jobs == 1
        waiting = pool.submit("universe = local", Runs(seconds=1))
        pool.advance(200)
        assert (retire(pool, "schedd").jobs, pool.values(waiting, "JobStatus")) == (0, [1])
