"""Work that survives only through checkpoints, and programs that trap their signal."""

import signal
from datetime import timedelta

import pytest

from condorlet.model.outcomes import BadOutcome
from condorlet.testing import Evicted, Exit, NodeLost, Runs, Trap, Work
from condorlet.testing.access import OwnAccess

pytestmark = pytest.mark.condor_pool(engine="simulated")

HOUR = 3600
LIMITED = {"executable": "x", "periodic_vacate": "time() - JobCurrentStartDate >= 3 * 3600"}
EXITS = {"checkpoint_exit_code": 85}
ON_EVICT = {"should_transfer_files": "YES", "when_to_transfer_output": "ON_EXIT_OR_EVICT"}
STAYS = "CHECK_REACTIVATE_AFTER_CHECKPOINT = false"


def hours(job):
    return [round((each.ended - each.started) / HOUR, 1) for each in job.attempts if each.ending]


@pytest.mark.parametrize(
    "outcomes",
    [
        [Work(hours=10, checkpoint_every="4h")],
        [Work(hours=10, checkpoint_every="4h"), Exit(0)],
        [Runs(hours=4, then=Exit(85)), Runs(hours=4, then=Exit(85)), Runs(hours=2)],
        [Exit(85), Runs(hours=1, then=Exit(85)), Runs(hours=4, then=Exit(85)), Exit(0)],
    ],
)
def test_a_job_that_cannot_reach_its_checkpoint_never_completes(condor_pool, outcomes):
    (job,) = condor_pool.submit(LIMITED | EXITS, outcomes=outcomes)
    condor_pool.advance(days=2)
    assert job.status == "running"
    assert hours(job)[2:12] == [3] * 10


@pytest.mark.parametrize("every", ["2h", 2 * HOUR, timedelta(hours=2)])
def test_an_old_claim_moves_the_job_at_each_checkpoint(condor_pool, every):
    (job,) = condor_pool.submit(LIMITED | EXITS, outcomes=[Work(hours=9, checkpoint_every=every)])
    condor_pool.advance(days=1)
    assert (job.status, hours(job), job.attempts[0].code) == ("completed", [2, 2, 2, 2, 1], 1025)


@pytest.mark.condor_pool(config=STAYS)
@pytest.mark.parametrize(
    ("lines", "is_kept"),
    [
        (EXITS, True),
        (EXITS | {"should_transfer_files": "YES"}, True),
        (ON_EVICT, True),
        ({"should_transfer_files": "NO"}, True),
        (ON_EVICT | {"+SpoolOnEvict": "false"}, False),
        ({"should_transfer_files": "YES"}, False),
        ({}, False),
    ],
)
def test_work_since_the_last_kept_checkpoint_is_lost(condor_pool, lines, is_kept):
    (job,) = condor_pool.submit(LIMITED | lines, outcomes=[Work(hours=6.5, checkpoint_every="2h")])
    condor_pool.advance(hours=13)
    assert hours(job) == ([3, 3, 2.5] if is_kept else [3, 3, 3, 3])


@pytest.mark.condor_pool(config=STAYS)
@pytest.mark.parametrize(("lines", "left"), [(EXITS, 3), (ON_EVICT, 5)])
def test_a_crash_keeps_only_what_was_sent(condor_pool, lines, left):
    (job,) = condor_pool.submit({"executable": "x"} | lines, outcomes=[Work(hours=5, checkpoint_every="2h")])
    condor_pool.advance(hours=3)
    condor_pool.kill("schedd")
    condor_pool.kill("node1")
    condor_pool.advance(hours=6)
    assert hours(job)[-1] == left


@pytest.mark.condor_pool(config=STAYS)
def test_the_list_goes_on_once_the_work_is_done(condor_pool):
    work = Runs(minutes=30, then=Work(hours=3, checkpoint_every="1h", then=Exit(1)))
    outcomes = [Evicted(), NodeLost(), work, Exit(2), Exit(0)]
    (job,) = condor_pool.submit(LIMITED | EXITS | {"max_retries": 5}, outcomes=outcomes)
    condor_pool.advance(days=1)
    assert [each.exit_code for each in job.attempts if each.ending != "evicted"] == [None, 1, 2, 0]


def test_a_dag_s_retry_starts_the_work_afresh_and_then_takes_the_next_outcome(condor_pool):
    text = "JOB A {\nexecutable = x\ncheckpoint_exit_code = 85\n}\nRETRY A 3"
    outcomes = [Work(hours=3, checkpoint_every="1h", then=Exit(1)), Exit(2), Exit(0)]
    dag = condor_pool.submit_dag(text, outcomes={"A": outcomes})
    condor_pool.advance(hours=2.5)
    dag.nodes["A"].jobs[0].remove()
    condor_pool.advance(days=1)
    jobs = dag.nodes["A"].jobs[1:]
    assert [(job.ad["ExitCode"], sum(hours(job))) for job in jobs] == [(1, 3), (2, 0), (0, 0)]


@pytest.mark.parametrize(
    ("lines", "trap", "leaves_in", "saved"),
    [
        (ON_EVICT, Trap(minutes=2), 120, HOUR),
        (ON_EVICT, Trap(minutes=11), 600, 0),
        (ON_EVICT | {"job_max_vacate_time": 60}, Trap(minutes=2), 60, 0),
        (ON_EVICT | {"kill_sig": "SIGUSR1"}, Trap(minutes=2), 120, HOUR),
        (ON_EVICT | {"kill_sig": "SIGUSR1"}, Trap(minutes=2, signal=signal.SIGTERM), 0, 0),
        (ON_EVICT | {"kill_sig": "SIGKILL"}, Trap(minutes=2), 0, 0),
        (EXITS | {"should_transfer_files": "YES"}, Trap(minutes=2, then=Exit(85)), 120, 0),
        (EXITS | ON_EVICT, Trap(minutes=2, then=Exit(85)), 120, HOUR),
    ],
)
def test_a_trap_saves_if_it_has_the_time_and_the_files_are_sent(condor_pool, lines, trap, leaves_in, saved):
    (job,) = condor_pool.submit({"executable": "x"} | lines, outcomes=[Work(hours=5, trap=trap)])
    condor_pool.advance(hours=1)
    job.evict()
    condor_pool.advance(hours=6)
    first, second = job.attempts
    assert first.ending == "evicted"
    assert first.ended - first.started == pytest.approx(HOUR + leaves_in, abs=2)
    assert second.ended - second.started == pytest.approx(5 * HOUR - saved, abs=2)


def test_a_run_with_a_trap_keeps_its_slot_after_a_hold(condor_pool):
    (job,) = condor_pool.submit({"executable": "x"}, outcomes=[Runs(days=1, trap=Trap(minutes=5))])
    job.hold()
    condor_pool.advance(minutes=6)
    assert job.attempts[0].ended - job.attempts[0].started == pytest.approx(300, abs=2)
    assert job.status == "held"


@pytest.mark.parametrize(("size", "subcode"), [({"memory": "3G"}, 102), ({"disk": "3G"}, 104)])
def test_a_run_of_no_length_is_stopped_at_its_limit(condor_pool, size, subcode):
    lines = {"executable": "x", "request_memory": "1G", "request_disk": "1G"}
    (job,) = condor_pool.submit(lines, outcomes=[Runs(**size)])
    assert (job.status, job.ad["HoldReasonSubCode"]) == ("held", subcode)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Work(hours=10, checkpoint_every=4), "Give the unit"),
        (lambda: Work(hours=1, checkpoint_every="soon"), "must be a time"),
        (lambda: Work(hours=1, checkpoint_every=0), "must be a time"),
        (lambda: Work(hours=-1), "no length of time"),
        (lambda: Work(hours=1, then=Runs(then=Work(hours=1))), "no more Work"),
        (lambda: Runs(trap=5), "takes a Trap"),
        (lambda: Runs(then=Trap()), "trap=Trap"),
        (lambda: Trap(signal=9), "No program can trap"),
        (lambda: Trap(then=Evicted()), "an Exit or a Signal"),
    ],
)
def test_a_malformed_one_is_refused(make, said):
    with pytest.raises(BadOutcome, match=said):
        make()


def test_a_long_wait_looks_seldom_and_still_returns_as_the_job_ends(condor_pool, monkeypatch):
    looks, record = [], OwnAccess.record
    monkeypatch.setattr(OwnAccess, "record", lambda self, job: looks.append(job) or record(self, job))
    (job,) = condor_pool.submit({"executable": "x"}, outcomes=[Work(seconds=1000)])
    job.wait(timeout=HOUR)
    assert len(looks) < 150
    assert condor_pool.now - job.attempts[0].ended <= 1
