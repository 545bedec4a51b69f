"""What a test is told of a job that is idle, held or going round."""

import pytest

from condorlet.testing import DeadEnd, Exit, Overuses, Pool, WaitTimeout

pytestmark = pytest.mark.condor_pool(engine="simulated")

PLAIN = {"executable": "absent.sh"}


def test_the_change_that_would_let_a_job_fit_is_shown(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"request_memory": "100G"}, outcomes=[Exit(0)])
    assert job.explain().endswith("would fit slot1@node1:\n  RequestMemory = 32768")


@pytest.mark.condor_pool(config="SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 13")
def test_a_held_job_shows_each_release_rule_that_did_not_fire(condor_pool):
    (job,) = condor_pool.submit(
        "executable = x\nperiodic_release = NumJobStart < 3\nqueue", outcomes=[Overuses()]
    )
    with pytest.raises(DeadEnd) as caught:
        job.wait()
    assert str(caught.value).splitlines()[-2:] == [
        "PeriodicRelease = NumJobStart < 3 (<submit>:2) is undefined, with NumJobStart = undefined",
        "SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 13 is false, with HoldReasonCode = 34",
    ]


@pytest.mark.condor_pool(config="SYSTEM_MAX_RELEASES = 1")
def test_a_true_release_rule_that_is_overruled_says_by_what(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"periodic_release": "true"}, outcomes=[Overuses()])
    assert job.explain().endswith("as often as SYSTEM_MAX_RELEASES allows.")


def test_draining_and_cut_off_nodes_are_named(condor_pool):
    condor_pool.cut_off(condor_pool.add_node())
    condor_pool.drain("node1")
    (job,) = condor_pool.submit(PLAIN | {"requirements": 'Machine == "node1"'}, outcomes=[Exit(0)])
    text = job.explain()
    assert text.count("node1 is draining") == 1 and "node2 is cut off" in text and "failing false" not in text


def test_an_endless_retry_is_called_a_loop_in_a_few_lines(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"on_exit_remove": "false"}, outcomes=[Exit(1)])
    with pytest.raises(WaitTimeout, match="It is in a loop: OnExitRemove = false") as caught:
        job.wait(timeout=1)
    assert len(str(caught.value).splitlines()) < 25


@pytest.mark.parametrize("slots", ["", "NUM_SLOTS_TYPE_1 = 2"])
def test_a_slot_of_any_kind_refuses_a_job_that_needs_more_disk(slots):
    with Pool(engine="simulated", config=f"DISK = 1000000\n{slots}") as pool:
        (job,) = pool.submit({"executable": "x", "request_disk": "100G"}, outcomes=[Exit(0)])
        assert job.attempts == []
        assert "It asks for 104857600 KB of disk" in pool.explain()
