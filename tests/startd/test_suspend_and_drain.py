"""condor_suspend, condor_continue and condor_drain -start. The expected values are HTCondor's."""

import pytest

from condorlet.model.outcomes import Runs
from condorlet.pool.control.controls import Controls
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, JobId
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, Selection
from condorlet.proto.startd_pb2 import DrainRequest
from support.simulated import Simulated

SUSPEND, CONTINUE = ActRequest.SUSPEND, ActRequest.CONTINUE
NAPS = "WANT_SUSPEND = true\nSUSPEND = TARGET.Nap =?= true\nCONTINUE = TARGET.Nap =!= true"


def outcome(pool, action, cluster):
    (result,) = pool.client.act(action, Selection(jobs=[JobId(cluster=cluster)]))
    pool.advance(0)
    return result.outcome


def slots(pool, *names):
    pool.advance(5)
    ads = sorted(pool.client.ads("Machine"), key=lambda ad: ad.string("Name"))
    return [tuple(ad.get(name) for name in names) for ad in ads]


@pytest.mark.parametrize("config", ["", NAPS])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_suspended_job_stands_still_until_it_is_continued(config, crashes):
    with Simulated(config) as pool:
        job = pool.submit("", Runs(seconds=100))
        pool.advance(40)
        assert outcome(pool, CONTINUE, job) == ActResult.WRONG_STATUS
        assert outcome(pool, SUSPEND, job) == ActResult.DONE
        if crashes:
            Controls(pool).kill("schedd")
        assert ("Suspended",) in slots(pool, "Activity")
        pool.advance(1000)
        assert pool.values(job, "JobStatus", "TotalSuspensions") == [7, 1]
        assert outcome(pool, SUSPEND, job) == outcome(pool, ActRequest.VACATE, job) == ActResult.WRONG_STATUS
        assert outcome(pool, CONTINUE, job) == ActResult.DONE
        pool.advance(55)
        assert pool.values(job, "JobStatus") == [2]
        pool.advance(10)
        assert pool.values(job, "JobStatus", "NumJobStarts") == [4, 1]
        assert pool.ad(job)["CumulativeSuspensionTime"] >= 1005
        rules = [event.cause.rule for event in pool.events(job, "SUSPENDED", "RESUMED")]
        assert rules == ["condor_suspend", "condor_continue"]


def test_continue_leaves_alone_a_job_that_the_machine_has_suspended():
    with Simulated(NAPS) as pool:
        job = pool.submit("+Nap = true", Runs(seconds=100))
        pool.advance(10)
        assert outcome(pool, CONTINUE, job) == ActResult.DONE
        pool.advance(10)
        assert pool.values(job, "JobStatus", "TotalSuspensions") == [7, 1]


def test_a_job_that_is_held_while_suspended_leaves_and_its_next_run_is_not_suspended():
    with Simulated() as pool:
        job = pool.submit("", Runs(seconds=100))
        pool.act(SUSPEND, job)
        pool.advance(50)
        pool.act(ActRequest.HOLD, job)
        assert pool.kinds(job)[-3:] == ["SUSPENDED", "EVICTED", "HELD"]
        assert pool.values(job, "CumulativeSuspensionTime", "LastSuspensionTime") == [0, 0]
        pool.act(ActRequest.RELEASE, job)
        pool.advance(200)
        assert pool.values(job, "JobStatus", "TotalSuspensions") == [4, 1]


def test_a_job_beside_the_schedd_is_not_suspended():
    with Simulated() as pool:
        job = pool.submit("universe = local", Runs(seconds=100))
        assert outcome(pool, SUSPEND, job) == ActResult.DONE
        assert pool.values(job, "JobStatus") == [2]


SIZES = ["NUM_CPUS = 4", "NUM_CPUS = 4\nuse FEATURE : StaticSlots"]
RETIRES = "\nMAXJOBRETIREMENTTIME = 3600\n"


def drain(pool, **fields):
    startd = pool.client.connect(services.BlockingStartd, "node1")
    startd.drain(DrainRequest(**fields))
    pool.advance(0)
    return startd


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("by_knob", [False, True])
def test_a_draining_node_takes_what_start_allows_until_its_own_jobs_have_left(size, by_knob):
    start = "TARGET.Short =?= true"
    with Simulated(size + RETIRES + f"DEFAULT_DRAINING_START_EXPR = {start}" * by_knob) as pool:
        first = pool.submit("", Runs(seconds=600))
        drain(pool, start="" if by_knob else start)
        short, other = pool.submit("+Short = true", Runs(hours=9)), pool.submit("", Runs(hours=9))
        found = slots(pool, "State", "Activity", "AcceptedWhileDraining")
        assert {("Claimed", "Busy", True), ("Claimed", "Retiring", False)} <= set(found)
        assert [pool.ad(job)["JobStatus"] for job in (first, short, other)] == [2, 2, 1]
        assert "Short" in pool.client.analyze(JobId(cluster=other)).summary
        pool.advance(600)
        assert [pool.ad(job)["JobStatus"] for job in (first, short, other)] == [4, 1, 1]
        assert pool.values(short, "VacateReason", "VacateReasonCode") == ["Startd was draining", 1014]
        assert set(slots(pool, "State", "Activity")) == {("Drained", "Idle")}


def test_a_job_taken_during_a_drain_is_like_any_other_once_that_is_cancelled():
    with Simulated(SIZES[0] + RETIRES) as pool:
        pool.submit("", Runs(seconds=600))
        startd = drain(pool, start="true")
        short = pool.submit("", Runs(hours=9))
        startd.cancel_drain(Empty())
        pool.advance(7200)
        assert pool.values(short, "JobStatus", "NumJobStarts") == [2, 1]


@pytest.mark.parametrize(("seconds", "speed"), [(0, DrainRequest.GRACEFUL), (600, DrainRequest.QUICK)])
def test_start_counts_only_while_a_graceful_drain_waits_for_a_job(seconds, speed):
    with Simulated(SIZES[0] + RETIRES) as pool:
        pool.submit("", Runs(seconds=seconds))
        drain(pool, start="true", speed=speed)
        assert pool.values(pool.submit("", Runs(hours=9)), "JobStatus", "NumJobStarts") == [1, 0]
